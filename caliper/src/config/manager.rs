//! The manager of recipes.

use caliper_core::warn;

use super::choice::Choice;
use super::remarks::Remarks;
use super::request::{Given, Request, load};
use super::spec::Specs;
use super::{ConfigError, Pairs, Recipe, json};
use crate::{lifecycle, reference};

/// Runs the recipes that config strings name, as `CALI_CONFIG` does, under the program's control.
///
/// A manager that was started and never flushed writes when it is dropped, or when the program ends.
///
/// ```
/// let mut manager = caliper::ConfigManager::new();
/// manager.add("runtime-report,output=stdout")?;
/// manager.start();
/// drop(caliper::region("solve"));
/// manager.flush();
/// # Ok::<(), caliper::ConfigError>(())
/// ```
#[derive(Debug)]
pub struct ConfigManager {
    rules: Rules,
    added: Vec<Recipe>,
}

/// What holds for the config strings that are still to come.
#[derive(Clone, Debug)]
struct Rules {
    specs: Specs,
    /// Values for options, with the recipe that each is for, or none for all. Later ones weigh more.
    defaults: Vec<(Option<String>, (String, String))>,
    globals: Pairs,
}

/// What a config string comes to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Parsed {
    /// Its recipes, which have not been started.
    pub recipes: Vec<Recipe>,
    /// The `name=value` pairs that are no option, if those were allowed.
    pub extra: Vec<(String, String)>,
    /// A message for each part that cannot be served, and is left out.
    pub warnings: Vec<String>,
    /// What `help` in it asks for.
    pub help: String,
    pub(super) errors: Vec<String>,
}

impl Parsed {
    fn unless_wrong(self) -> Result<Parsed, ConfigError> {
        self.errors.first().cloned().map_or(Ok(self), |error| Err(ConfigError(error)))
    }

    pub(super) fn tell_user(&self) {
        self.warnings.iter().chain(Some(&self.help).filter(|help| !help.is_empty())).for_each(|text| warn!("{text}"));
    }
}

impl Default for ConfigManager {
    fn default() -> Self {
        Self::new()
    }
}

impl ConfigManager {
    /// A manager with no recipe added.
    pub fn new() -> ConfigManager {
        ConfigManager {
            rules: Rules { specs: Specs::built_in(), defaults: Vec::new(), globals: Vec::new() },
            added: Vec::new(),
        }
    }

    /// Reads all that is right in a config string. Also returns a manager with the rules that it leaves.
    pub(super) fn read(&self, config: &str, allows_extra: bool) -> (Parsed, ConfigManager) {
        let (mut rules, mut remarks, mut recipes) = (self.rules.clone(), Remarks::default(), Vec::new());
        let request = Request::read(config, &mut rules.specs, allows_extra, &mut remarks);
        rules.globals.extend(request.shared.globals);
        for (recipe, own) in request.recipes {
            let defaults = |scope: Option<&str>| {
                let is_in_scope = |name: &Option<String>| {
                    name.as_ref().map(|name| rules.specs.recipe(name).map_or("", |recipe| &recipe.name)) == scope
                };
                rules
                    .defaults
                    .iter()
                    .rev()
                    .filter(|(name, _)| is_in_scope(name))
                    .map(|(_, pair)| pair.clone())
                    .collect()
            };
            let options =
                [own.options, request.shared.options.clone(), defaults(Some(&recipe.name)), defaults(None)].concat();
            let given = Given { options, globals: [&rules.globals[..], &own.globals].concat() };
            let choice = Choice::new(&recipe, given, &rules.specs, &mut remarks);
            let checked = caliper_services::check_queries(&choice.sources(lifecycle::generation()).as_set());
            recipes.extend(
                remarks
                    .keep(checked.map(|()| Recipe::new(choice)).map_err(|cause| format!("{}: {cause}", recipe.name))),
            );
        }
        rules.defaults.extend(request.shared.options.into_iter().rev().map(|pair| (None, pair)));
        let after = ConfigManager { rules, added: Vec::new() };
        let help =
            request.help.iter().filter_map(|name| reference::recipe(&after, name)).collect::<Vec<_>>().join("\n\n");
        (Parsed { recipes, extra: request.extra, warnings: remarks.warnings, help, errors: remarks.errors }, after)
    }

    /// Reads a config string, and changes and prints nothing. With `allows_extra`, unknown pairs are no error.
    pub fn check(&self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        self.read(config, allows_extra).0.unless_wrong()
    }

    /// As [`ConfigManager::add`], but leaves the recipes to the caller.
    pub fn parse(&mut self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        let (parsed, after) = self.read(config, allows_extra);
        parsed.unless_wrong().inspect(|parsed| {
            parsed.tell_user();
            self.rules = after.rules;
            if parsed.recipes.iter().any(Recipe::meets_ranks) {
                lifecycle::mpi::expect_meeting();
            }
        })
    }

    /// Adds the recipes of a config string, such as `runtime-report(output=stdout),spot`. On an error, nothing changes.
    ///
    /// Options and metadata outside parentheses also hold for the recipes that are added later.
    pub fn add(&mut self, config: &str) -> Result<(), ConfigError> {
        self.parse(config, false).map(|parsed| self.added.extend(parsed.recipes))
    }

    /// As [`ConfigManager::add`], and returns the `name=value` pairs that are no option, for the program's own use.
    pub fn add_with_extra(&mut self, config: &str) -> Result<Vec<(String, String)>, ConfigError> {
        let parsed = self.parse(config, true)?;
        self.added.extend(parsed.recipes);
        Ok(parsed.extra)
    }

    /// Gives an option a value for the recipes that are added from now on, or only for those of one `recipe`.
    pub fn set_default(&mut self, recipe: Option<&str>, option: &str, value: &str) {
        self.rules.defaults.push((recipe.map(str::to_owned), (option.to_owned(), value.to_owned())));
    }

    /// Defines recipes from JSON.
    pub fn add_recipe_spec(&mut self, spec: &str) -> Result<(), ConfigError> {
        self.rules.specs.add(spec).map_err(ConfigError)
    }

    /// Defines an option, or a list of them, from JSON.
    pub fn add_option_spec(&mut self, spec: &str) -> Result<(), ConfigError> {
        json::parse(spec).and_then(|parsed| self.rules.specs.add_options(&parsed)).map_err(ConfigError)
    }

    /// Defines the recipes and options of a JSON file.
    pub fn load(&mut self, file: &str) -> Result<(), ConfigError> {
        load(file, &mut self.rules.specs).map_err(ConfigError)
    }

    /// The name and description of each recipe that can be added.
    pub fn recipes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.specs.recipes.iter().map(|recipe| (recipe.name.as_str(), recipe.description.as_str()))
    }

    /// The name and description of each option of a recipe, by name.
    pub fn options(&self, recipe: &str) -> Vec<(&str, &str)> {
        let offered =
            self.rules.specs.recipe(recipe).into_iter().flat_map(|recipe| self.rules.specs.options_of(recipe));
        let mut options: Vec<_> = offered.map(|option| (option.name.as_str(), option.description.as_str())).collect();
        options.sort_unstable();
        options
    }

    /// The other names of a recipe.
    pub fn aliases(&self, recipe: &str) -> &[String] {
        self.rules.specs.recipe(recipe).map_or(&[], |recipe| &recipe.aliases)
    }

    /// The recipes that have been added.
    pub fn added(&self) -> &[Recipe] {
        &self.added
    }

    /// Starts measuring, or goes on after [`ConfigManager::stop`].
    pub fn start(&self) {
        // None is charged with the time that it takes to create the others.
        self.added.iter().for_each(|recipe| _ = recipe.create());
        self.added.iter().for_each(Recipe::start);
    }

    /// Stops measuring. The data stays.
    pub fn stop(&self) {
        self.added.iter().for_each(Recipe::stop);
    }

    /// Writes each recipe's output, and goes on measuring.
    pub fn flush(&self) {
        self.added.iter().for_each(Recipe::flush);
    }
}
