//! What a config string asks for, sorted by kind. The order of its parts makes no difference.

use std::sync::Arc;

use caliper_format::spelling::hint;

use super::grammar::{self, Argument, Pairs};
use super::remarks::Remarks;
use super::spec::RecipeSpec;
use super::specs::Specs;
use super::{metadata, values};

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

/// Adds the specs of the files that `load` names.
fn load(argument: &Argument<'_>, specs: &mut Specs, remarks: &mut Remarks) -> Result<(), String> {
    match argument {
        Argument::Nested(list) => grammar::words(list)?.iter().try_for_each(|file| specs.load(file, remarks)),
        Argument::Value(file) => specs.load(file, remarks),
        _ => Err("load needs a file, as in load(recipes.json)".to_owned()),
    }
}

/// Whether LLNL Caliper keeps an item from the program. It matches names exactly.
fn is_reserved(name: &str, argument: &Argument<'_>, specs: &Specs) -> bool {
    let is_alias = |alias: &String| alias == name && !matches!(argument, Argument::Value(_));
    name == "metadata"
        || specs.recipes.iter().any(|recipe| recipe.name == name || recipe.aliases.iter().any(is_alias))
        || specs.all_options().any(|option| option.name == name && !option.is_extension)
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
            } else {
                let offered = specs.options_of(recipe).map(|option| option.name.as_str());
                let known = offered.chain(["metadata"]);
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
        let mut items = items(text, remarks);
        for (name, argument) in items.iter().filter(|(name, _)| name.eq_ignore_ascii_case("load")) {
            if name == "load" || !allows_extra {
                let loaded = load(argument, specs, remarks);
                remarks.keep(loaded);
            } else if let Argument::Nested(_) = argument {
                // The word is the program's, so it need not name a file.
                _ = load(argument, specs, remarks);
            }
        }
        items.retain(|(name, _)| name != "load");
        for (name, argument) in items {
            if allows_extra && !is_reserved(&name, &argument, specs) {
                request.add_extra(name, argument, specs, remarks);
            } else if !name.eq_ignore_ascii_case("load") {
                request.add(name, argument, specs, remarks);
            }
        }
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

    /// Gives an item to the program. If it is also right for this library, it counts here too. But an option in another
    /// letter case never does: a program's `OUTPUT=mesh.vtk` must not become the report's file.
    fn add_extra(&mut self, name: String, argument: Argument<'_>, specs: &Specs, remarks: &mut Remarks) {
        let (text, value) = (argument.text(), argument.clone().into_value());
        self.extra.push((name.clone(), text.to_owned()));
        let is_recipe = !matches!(argument, Argument::Value(_))
            && specs.recipe(&name).is_some_and(|recipe| {
                let mut trial = Remarks::default();
                Given::read(text, recipe, specs, &mut trial);
                trial.errors.is_empty()
            });
        if is_recipe
            || name.eq_ignore_ascii_case("metadata") && matches!(argument, Argument::Nested(_))
            || name == "help" && (text.is_empty() || specs.recipe(text.trim()).is_some())
            || specs.all_options().any(|option| option.name == name && values::checked(option, &value).is_ok())
        {
            self.add(name, argument, specs, remarks);
        }
    }

    fn add(&mut self, name: String, argument: Argument<'_>, specs: &Specs, remarks: &mut Remarks) {
        let recipe_names = || specs.recipes.iter().map(|recipe| recipe.name.as_str());
        let text = argument.text();
        if let Some(recipe) = specs.recipe(&name) {
            if let Argument::Value(_) = argument {
                remarks
                    .errors
                    .push(format!("{0} takes its options in parentheses, as in {0}(output=stdout)", recipe.name));
            } else {
                self.recipes.push((recipe.clone(), Given::read(text, recipe, specs, remarks)));
            }
        } else if name.eq_ignore_ascii_case("metadata") {
            self.shared.globals.extend(metadata::read(text, remarks));
        } else if name.eq_ignore_ascii_case("help") {
            match specs.recipe(text.trim()) {
                Some(recipe) => self.help.push(recipe.name.clone()),
                None if text.is_empty() => self.help = recipe_names().map(str::to_owned).collect(),
                None => self.unknown.push(format!("Unknown config: {text}{}", hint(text, recipe_names()))),
            }
        } else if specs.all_options().any(|option| option.name.eq_ignore_ascii_case(&name)) {
            self.shared.options.push((name, argument.into_value()));
        } else {
            let aliases = specs.recipes.iter().flat_map(|recipe| &recipe.aliases);
            let ours = aliases.chain(specs.all_options().map(|option| &option.name)).map(String::as_str);
            let known = recipe_names().chain(ours).chain(["metadata", "load", "help"]);
            self.unknown.push(format!("Unknown config or parameter: {name}{}", hint(&name, known)));
        }
    }
}
