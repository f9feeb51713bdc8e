//! What the specs say of their recipes, as text for `help` in a config string and for the tools.

use super::specs::Specs;

/// Lines of names and descriptions, with the descriptions aligned.
pub fn listing<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>, indent: &str) -> String {
    let entries: Vec<_> = entries.into_iter().collect();
    let width = entries.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    entries.iter().map(|(name, description)| format!("{indent}{name:width$}  {description}\n")).collect()
}

/// The name and description of each option of a recipe, by name.
pub(crate) fn options<'a>(specs: &'a Specs, recipe: &str) -> Vec<(&'a str, &'a str)> {
    let offered = specs.recipe(recipe).into_iter().flat_map(|recipe| specs.options_of(recipe));
    let mut options: Vec<_> = offered.map(|option| (option.name.as_str(), option.description.as_str())).collect();
    options.sort_unstable();
    options
}

/// A recipe's description and options, if there is one with this name or alias.
pub(crate) fn recipe(specs: &Specs, name: &str) -> Option<String> {
    let recipe = specs.recipe(name)?;
    let options = listing(options(specs, &recipe.name), "   ");
    Some(format!("{}\n {}\n  Options:\n{}", recipe.name, recipe.description, options.trim_end()))
}
