//! What a config string asks for, sorted by kind. The order of its parts makes no difference.

use std::sync::Arc;

use caliper_format::spelling::hint;

use super::grammar::{self, Argument, Pairs};
use super::remarks::Remarks;
use super::spec::{RecipeSpec, Specs};
use super::{metadata, unavailable};

const LONGEST: usize = 256 << 10;
const MOST_RECIPES: usize = 256;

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
    /// Pairs that are no option.
    pub extra: Pairs,
    /// The recipes that `help` asks about.
    pub help: Vec<String>,
}

impl Given {
    /// Reads what lies between a recipe's parentheses.
    pub fn read(text: &str, recipe: &RecipeSpec, specs: &Specs, remarks: &mut Remarks) -> Given {
        let mut given = Given::default();
        for (name, argument) in remarks.keep(grammar::items(text)).into_iter().flatten() {
            let value = argument.into_value();
            if name.eq_ignore_ascii_case("metadata") {
                given.globals.extend(metadata::read(&value, remarks));
            } else if specs.option(recipe, &name).is_some() {
                given.options.push((name, value));
            } else if !remarks.is_unavailable(&name, &value) {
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
        let too_long = || format!("The config string is longer than {} KiB", LONGEST >> 10);
        let items = remarks.keep(if text.len() > LONGEST { Err(too_long()) } else { grammar::items(text) });
        let (loads, items): (Vec<_>, Vec<_>) =
            items.into_iter().flatten().partition(|(name, _)| name.eq_ignore_ascii_case("load"));
        for (_, argument) in loads {
            let files = match argument {
                Argument::Nested(list) => {
                    grammar::items(list).map(|files| files.into_iter().map(|(file, _)| file).collect())
                }
                Argument::Value(file) => Ok(vec![file]),
                Argument::None => Err("load needs a file, as in load(recipes.json)".to_owned()),
            };
            remarks.keep(files.and_then(|files| files.iter().try_for_each(|file| specs.load(file))));
        }
        let mut request = Request::default();
        items.into_iter().for_each(|(name, argument)| request.add(name, argument, specs, allows_extra, remarks));
        if request.recipes.len() > MOST_RECIPES {
            remarks.errors.push(format!("The config string has more than {MOST_RECIPES} recipes"));
            request.recipes.clear();
        }
        for (name, _) in &request.shared.options {
            if let Some((first, _)) = request.recipes.first()
                && request.recipes.iter().all(|(recipe, _)| specs.option(recipe, name).is_none())
            {
                remarks.warn(format!("{name} is not an option of {}, and is left out", first.name));
            }
        }
        request
    }

    fn add(&mut self, name: String, argument: Argument<'_>, specs: &Specs, allows_extra: bool, remarks: &mut Remarks) {
        let recipe_names = || specs.recipes.iter().map(|recipe| recipe.name.as_str());
        let (has_value, value) = (argument != Argument::None, argument.clone().into_value());
        if let Some(recipe) = specs.recipe(&name) {
            if let Argument::Value(_) = argument {
                remarks
                    .errors
                    .push(format!("{0} takes its options in parentheses, as in {0}(output=stdout)", recipe.name));
            } else {
                self.recipes
                    .push((recipe.clone(), Given::read(if has_value { &value } else { "" }, recipe, specs, remarks)));
            }
        } else if name.eq_ignore_ascii_case("metadata") {
            self.shared.globals.extend(metadata::read(&value, remarks));
        } else if name.eq_ignore_ascii_case("help") {
            match specs.recipe(&value) {
                Some(recipe) => self.help.push(recipe.name.clone()),
                None if has_value => {
                    remarks.errors.push(format!("Unknown config: {value}{}", hint(&value, recipe_names())))
                }
                None => self.help = recipe_names().map(str::to_owned).collect(),
            }
        } else if specs.all_options().any(|option| option.name.eq_ignore_ascii_case(&name)) {
            self.shared.options.push((name, value));
        } else if remarks.is_unavailable(&name, &value) {
        } else if allows_extra && has_value {
            self.extra.push((name, value));
        } else {
            let aliases = specs.recipes.iter().flat_map(|recipe| &recipe.aliases);
            let ours = aliases.chain(specs.all_options().map(|option| &option.name)).map(String::as_str);
            let others = unavailable::options().chain(["metadata", "load", "help"]);
            let known = recipe_names().chain(ours).chain(others.map(|name| -> &str { name }));
            remarks.errors.push(format!("Unknown config or parameter: {name}{}", hint(&name, known)));
        }
    }
}
