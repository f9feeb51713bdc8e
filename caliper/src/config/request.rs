//! What a config string asks for, sorted by kind. The order of its parts makes no difference.

use std::sync::Arc;

use caliper_format::spelling::hint;

use super::grammar::{self, Argument, Pairs};
use super::remarks::Remarks;
use super::spec::RecipeSpec;
use super::specs::Specs;
use super::{metadata, unavailable, values};

const LONGEST: usize = 256 << 10;
const MOST_RECIPES: usize = 256;

/// Options that LLNL Caliper lacks, and whose names a program may well have for arguments of its own.
const PLAIN_ADDITIONS: [&str; 3] = ["checkpoint", "overhead", "top"];

/// Values of options, and globals.
#[derive(Clone, Debug, Default)]
pub(super) struct Given {
    pub options: Pairs,
    pub globals: Pairs,
}

#[derive(Debug, Default)]
pub(super) struct Request {
    pub recipes: Vec<(Arc<RecipeSpec>, Given)>,
    /// What is outside any parentheses.
    pub shared: Given,
    /// What is for the program. A word alone has an empty value.
    pub extra: Pairs,
    /// A message for each word that is neither ours nor the program's.
    pub unknown: Vec<String>,
    /// The recipes that `help` asks about.
    pub help: Vec<String>,
}

/// The items that are right.
fn items<'a>(text: &'a str, remarks: &mut Remarks) -> Vec<(String, Argument<'a>)> {
    let (mut items, error) = grammar::items(text, remarks);
    let valueless = items.extract_if(.., |(_, argument)| *argument == Argument::Missing);
    remarks.errors.extend(valueless.map(|(name, _)| format!("Expected a value after \"{name}=\"")).chain(error));
    items
}

impl Given {
    /// Reads what lies between a recipe's parentheses.
    pub fn read(text: &str, recipe: &RecipeSpec, specs: &Specs, remarks: &mut Remarks) -> Given {
        let mut given = Given::default();
        for (name, argument) in items(text, remarks) {
            if name.eq_ignore_ascii_case("metadata") {
                given.globals.extend(metadata::read(argument.text(), remarks));
            } else if specs.option(recipe, &name).is_some() {
                given.options.push((name, argument.into_value()));
            } else if !remarks.is_unavailable(&name, &argument.into_value()) {
                let offered = specs.options_of(recipe).map(|option| option.name.as_str());
                let known = offered.chain(unavailable::options().map(|name| -> &str { name })).chain(["metadata"]);
                remarks.errors.push(format!("Unknown option: {name}{}", hint(&name, known)));
            }
        }
        given
    }
}

impl Request {
    /// The files that the string loads are added to `specs`.
    pub fn read(text: &str, specs: &mut Specs, allows_extra: bool, remarks: &mut Remarks) -> Request {
        let mut request = Request::default();
        if text.len() > LONGEST {
            remarks.errors.push(format!("The config string is longer than {} KiB", LONGEST >> 10));
            return request;
        }
        let is_load = |(name, argument): &(String, Argument<'_>)| {
            name == "load"
                || name.eq_ignore_ascii_case("load") && (!allows_extra || matches!(argument, Argument::Nested(_)))
        };
        let (loads, items): (Vec<_>, Vec<_>) = items(text, remarks).into_iter().partition(is_load);
        for (_, argument) in loads {
            let files = match argument {
                Argument::Nested(list) => grammar::words(list),
                Argument::Value(file) => Ok(vec![file]),
                _ => Err("load needs a file, as in load(recipes.json)".to_owned()),
            };
            let loaded = files.and_then(|files| files.iter().try_for_each(|file| specs.load(file, remarks)));
            remarks.keep(loaded);
        }
        items.into_iter().for_each(|(name, argument)| request.add(name, argument, specs, allows_extra, remarks));
        if request.recipes.len() > MOST_RECIPES {
            remarks.errors.push(format!("The config string has more than {MOST_RECIPES} recipes"));
            request.recipes.clear();
        }
        for (name, _) in &request.shared.options {
            if let Some((first, _)) = request.recipes.first()
                && request.recipes.iter().all(|(recipe, _)| specs.option(recipe, name).is_none())
                && request.extra.iter().all(|(extra, _)| extra != name)
            {
                remarks.warn(format!("{name} is not an option of {}, and is left out", first.name));
            }
        }
        request
    }

    fn add(&mut self, name: String, argument: Argument<'_>, specs: &Specs, allows_extra: bool, remarks: &mut Remarks) {
        let recipe_names = || specs.recipes.iter().map(|recipe| recipe.name.as_str());
        let (text, is_pair) = (argument.text(), matches!(argument, Argument::Value(_)));
        let is_option = |same: fn(&str, &str) -> bool| specs.all_options().any(|option| same(&option.name, &name));
        // The program gets each pair that it would get from LLNL Caliper, also one that means something here.
        let is_reserved = name == "metadata"
            || recipe_names().chain(unavailable::options().map(|name| -> &str { name })).any(|known| known == name)
            || is_option(|one, other| one == other) && !PLAIN_ADDITIONS.contains(&name.as_str());
        let is_for_program = allows_extra && is_pair && !is_reserved;
        if is_for_program {
            self.extra.push((name.clone(), text.to_owned()));
        }
        if let Some(recipe) = specs.recipe(&name).filter(|_| !is_for_program) {
            if is_pair {
                remarks
                    .errors
                    .push(format!("{0} takes its options in parentheses, as in {0}(output=stdout)", recipe.name));
            } else {
                self.recipes.push((recipe.clone(), Given::read(text, recipe, specs, remarks)));
            }
        } else if name.eq_ignore_ascii_case("metadata") && !is_for_program {
            self.shared.globals.extend(metadata::read(text, remarks));
        } else if name.eq_ignore_ascii_case("help") {
            match specs.recipe(text.trim()) {
                Some(recipe) => self.help.push(recipe.name.clone()),
                None if text.is_empty() => self.help = recipe_names().map(str::to_owned).collect(),
                None if allows_extra => {}
                None => self.unknown.push(format!("Unknown config: {text}{}", hint(text, recipe_names()))),
            }
            self.extra.extend((allows_extra && !is_for_program).then(|| (name, text.to_owned())));
        } else if is_option(str::eq_ignore_ascii_case) {
            let mut meant = specs.all_options().filter(|option| option.name.eq_ignore_ascii_case(&name));
            if !is_for_program || meant.any(|option| values::checked(option, text).is_ok()) {
                self.shared.options.push((name, argument.into_value()));
            }
        } else if is_for_program || remarks.is_unavailable(&name, &argument.clone().into_value()) {
        } else if allows_extra {
            self.extra.push((name, text.to_owned()));
        } else {
            let aliases = specs.recipes.iter().flat_map(|recipe| &recipe.aliases);
            let ours = aliases.chain(specs.all_options().map(|option| &option.name)).map(String::as_str);
            let others = unavailable::options().chain(["metadata", "load", "help"]);
            let known = recipe_names().chain(ours).chain(others.map(|name| -> &str { name }));
            self.unknown.push(format!("Unknown config or parameter: {name}{}", hint(&name, known)));
        }
    }
}
