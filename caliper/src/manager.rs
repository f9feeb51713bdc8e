//! Recipes under the program's control. [`crate::config`] reads the strings, and each [`Recipe`] owns its channel.

use caliper_core::warn;

use crate::config::{ConfigError, Remarks, Rules, Specs, help};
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
    /// The words and `name=value` pairs that are no option, if those were allowed. A word has an empty value.
    pub extra: Vec<(String, String)>,
    /// A message for each part that cannot be served, and is left out.
    pub warnings: Vec<String>,
    /// What `help` in it asks for.
    pub help: String,
    /// From [`ConfigManager::parse_known`]: an error for each word that is no recipe or option.
    pub unknown: Vec<ConfigError>,
    /// The user's mistakes that get only a warning.
    mistakes: Vec<String>,
}

impl Parsed {
    fn without_unknown(self) -> Result<Parsed, ConfigError> {
        self.unknown.first().cloned().map_or(Ok(self), Err)
    }
}

/// Reads specs, and prints the warnings about them.
fn define<T>(read: impl FnOnce(&mut Remarks) -> Result<T, String>) -> Result<T, ConfigError> {
    let mut remarks = Remarks::default();
    let outcome = read(&mut remarks);
    remarks.warnings.iter().for_each(|warning| warn!("{warning}"));
    outcome.map_err(ConfigError)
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

    /// Reads a config string that has no error but unknown words. Also returns the rules that it leaves.
    fn read(&self, config: &str, allows_extra: bool) -> Result<(Parsed, Rules), ConfigError> {
        let mut rules = self.rules.clone();
        let reading = rules.read(config, allows_extra, lifecycle::generation());
        let Remarks { errors, warnings, mistakes } = reading.remarks;
        if let Some(error) = errors.into_iter().next() {
            return Err(ConfigError(error));
        }
        let recipes = reading.choices.into_iter().map(Recipe::new).collect();
        let unknown = reading.unknown.into_iter().map(ConfigError).collect();
        Ok((Parsed { recipes, extra: reading.extra, warnings, help: reading.help, unknown, mistakes }, rules))
    }

    /// Goes on with the rules that a string has left.
    fn accept(&mut self, parsed: Parsed, rules: Rules) -> Parsed {
        parsed
            .warnings
            .iter()
            .chain(Some(&parsed.help).filter(|help| !help.is_empty()))
            .for_each(|text| warn!("{text}"));
        self.rules = rules;
        if parsed.recipes.iter().any(|recipe| recipe.choice.meets_ranks(lifecycle::generation())) {
            lifecycle::expect_mpi_finalize();
        }
        parsed.recipes.iter().for_each(|recipe| lifecycle::expect_recipe(&recipe.choice));
        parsed
    }

    /// Reads a config string, and changes and prints nothing. With `allows_extra`, unknown words are no error.
    pub fn check(&self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        self.read(config, allows_extra)?.0.without_unknown()
    }

    /// For a check before the run: also fails on a mistake that would only get a warning, such as a wrong value.
    pub fn check_strictly(&self, config: &str) -> Result<Parsed, ConfigError> {
        let parsed = self.check(config, false)?;
        parsed.mistakes.first().cloned().map_or(Ok(parsed), |mistake| Err(ConfigError(mistake)))
    }

    /// As [`ConfigManager::add`], but leaves the recipes to the caller.
    pub fn parse(&mut self, config: &str, allows_extra: bool) -> Result<Parsed, ConfigError> {
        let (parsed, rules) = self.read(config, allows_extra)?;
        Ok(self.accept(parsed.without_unknown()?, rules))
    }

    /// As [`ConfigManager::parse`], but an unknown word costs only itself.
    pub fn parse_known(&mut self, config: &str) -> Result<Parsed, ConfigError> {
        let (parsed, rules) = self.read(config, false)?;
        Ok(self.accept(parsed, rules))
    }

    /// Adds the recipes of a config string, such as `runtime-report(output=stdout),spot`. On an error, nothing changes.
    ///
    /// Options and metadata outside parentheses also hold for the recipes that are added later.
    pub fn add(&mut self, config: &str) -> Result<(), ConfigError> {
        self.parse(config, false).map(|parsed| self.added.extend(parsed.recipes))
    }

    /// As [`ConfigManager::add`], but after an unknown word the rest of the string has been added, as in LLNL Caliper.
    pub fn add_known(&mut self, config: &str) -> Result<(), ConfigError> {
        let parsed = self.parse_known(config)?;
        self.added.extend(parsed.recipes);
        parsed.unknown.into_iter().next().map_or(Ok(()), Err)
    }

    /// As [`ConfigManager::add`], and returns the words and `name=value` pairs that are no option, for the program's own use.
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
        self.define_recipes(spec).map(drop)
    }

    /// The same, and returns their names. One that has the name of a built-in or a global recipe takes its place.
    pub fn define_recipes(&mut self, spec: &str) -> Result<Vec<String>, ConfigError> {
        define(|remarks| self.rules.specs.add(spec, remarks))
    }

    /// Defines recipes for all managers that are made from now on, and for `CALI_CONFIG` unless the library has started.
    /// Returns the names that were free. With `has_controller`, the caller runs them if `CALI_CONFIG` names them.
    pub fn define_global_recipes(spec: &str, has_controller: bool) -> Result<Vec<String>, ConfigError> {
        define(|remarks| Specs::add_global(spec, has_controller, remarks))
    }

    /// Defines an option, or a list of them, from JSON.
    pub fn add_option_spec(&mut self, spec: &str) -> Result<(), ConfigError> {
        define(|remarks| self.rules.specs.add_option_spec(spec, remarks))
    }

    /// Defines the recipes and options of a JSON file.
    pub fn load(&mut self, file: &str) -> Result<(), ConfigError> {
        define(|remarks| self.rules.specs.load(file, remarks))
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
