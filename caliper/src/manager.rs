//! Recipes under the program's control. [`crate::config`] reads the strings, and each [`Recipe`] owns its channel.

use crate::config::{ConfigError, Rules, help};
use crate::{Recipe, lifecycle};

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
    pub(crate) rules: Rules,
    added: Vec<Recipe>,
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
}

impl Default for ConfigManager {
    fn default() -> Self {
        Self::new()
    }
}

impl ConfigManager {
    /// A manager with no recipe added.
    pub fn new() -> ConfigManager {
        ConfigManager { rules: Rules::built_in(), added: Vec::new() }
    }

    /// Reads a config string that has no error. Also returns the rules that it leaves.
    fn read(&self, config: &str, allows_extra: bool, prints: bool) -> Result<(Parsed, Rules), ConfigError> {
        let mut rules = self.rules.clone();
        let reading = rules.read(config, allows_extra, lifecycle::generation());
        if let Some(error) = reading.remarks.errors.first() {
            return Err(ConfigError(error.clone()));
        }
        if prints {
            reading.print_warnings_and_help();
        }
        let recipes = reading.choices.into_iter().map(Recipe::new).collect();
        Ok((Parsed { recipes, extra: reading.extra, warnings: reading.remarks.warnings, help: reading.help }, rules))
    }

    /// Reads a config string, and changes and prints nothing. With `allows_extra`, unknown pairs are no error.
    pub fn check(&self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        self.read(config, allows_extra, false).map(|(parsed, _)| parsed)
    }

    /// As [`ConfigManager::add`], but leaves the recipes to the caller.
    pub fn parse(&mut self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        let (parsed, rules) = self.read(config, allows_extra, true)?;
        self.rules = rules;
        if parsed.recipes.iter().any(|recipe| recipe.choice.meets_ranks(lifecycle::generation())) {
            lifecycle::expect_mpi_finalize();
        }
        Ok(parsed)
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
        self.rules.specs.add_option_spec(spec).map_err(ConfigError)
    }

    /// Defines the recipes and options of a JSON file.
    pub fn load(&mut self, file: &str) -> Result<(), ConfigError> {
        self.rules.specs.load(file).map_err(ConfigError)
    }

    /// The name and description of each recipe that can be added.
    pub fn recipes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.rules.specs.recipes.iter().map(|recipe| (recipe.name.as_str(), recipe.description.as_str()))
    }

    /// The name and description of each option of a recipe, by name.
    pub fn options(&self, recipe: &str) -> Vec<(&str, &str)> {
        help::options(&self.rules.specs, recipe)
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
