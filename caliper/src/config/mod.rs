//! Recipes: ready-made measurements that a short config string chooses.

mod choice;
mod grammar;
mod json;
mod metadata;
pub(crate) mod spec;

use std::sync::atomic::Ordering;

use caliper_core::{Cause, warn};
use caliper_format::spelling::hint;
use choice::Choice;
use grammar::Argument;
use spec::{RecipeSpec, Specs};

use crate::Channel;
use crate::lifecycle::{Process, control};

/// What is wrong with a config string, a spec or a query.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub(crate) String);

type Pairs = Vec<(String, String)>;

/// The start of the text where something went wrong.
fn excerpt(text: &str) -> String {
    match text.floor_char_boundary(32) {
        0 => "the end".to_owned(),
        end => format!("\"{}{}\"", &text[..end], if end < text.len() { "..." } else { "" }),
    }
}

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
    specs: Specs,
    /// Values for the options of recipes that are added from now on: the recipe, or none for all, and the value.
    defaults: Vec<(Option<String>, (String, String))>,
    shared_globals: Pairs,
    /// Each recipe that has been added, and its channel once it has started.
    recipes: Vec<(Choice, Option<Channel>)>,
}

/// What a config string says.
#[derive(Default)]
struct Parsed {
    recipes: Vec<(std::sync::Arc<RecipeSpec>, Pairs, Pairs)>,
    shared_options: Pairs,
    shared_globals: Pairs,
    unknown: Vec<(String, Option<String>)>,
    warnings: Vec<String>,
}

fn unavailable(name: &str) -> String {
    format!("{name} is not available in this library, and is left out")
}

impl Parsed {
    fn new(text: &str, specs: &mut Specs) -> Result<Parsed, String> {
        let (mut parsed, items) = (Parsed::default(), grammar::items(text)?);
        let (loads, items): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|(name, _)| name.eq_ignore_ascii_case("load"));
        for (_, files) in loads {
            grammar::items(&files.into_value())?.iter().try_for_each(|(file, _)| load(file, specs))?;
        }
        for (name, argument) in items {
            if let Some(recipe) = specs.recipe(&name) {
                parsed.add_recipe(recipe, argument, specs)?;
            } else if name.eq_ignore_ascii_case("metadata") {
                parsed.shared_globals.extend(metadata::read(&argument.into_value())?);
            } else if specs.all_options().any(|option| option.name.eq_ignore_ascii_case(&name)) {
                parsed.shared_options.push((name, argument.into_value()));
            } else if spec::is_unavailable(&name) {
                parsed.warnings.push(unavailable(&name));
            } else {
                parsed.unknown.push((name, (argument != Argument::None).then(|| argument.into_value())));
            }
        }
        for (name, _) in parsed.shared_options.iter().filter(|_| !parsed.recipes.is_empty()) {
            let offered = parsed.recipes.iter().flat_map(|(recipe, ..)| specs.options_of(recipe));
            if !offered.into_iter().any(|option| option.name.eq_ignore_ascii_case(name)) {
                parsed
                    .warnings
                    .push(format!("{name} is not an option of {}, and is left out", parsed.recipes[0].0.name));
            }
        }
        Ok(parsed)
    }

    fn add_recipe(
        &mut self,
        recipe: &std::sync::Arc<RecipeSpec>,
        argument: Argument<'_>,
        specs: &Specs,
    ) -> Result<(), String> {
        let inside = match argument {
            Argument::None => "",
            Argument::Nested(inside) => inside,
            Argument::Value(_) => {
                return Err(format!("{0} takes its options in parentheses, as in {0}(output=stdout)", recipe.name));
            }
        };
        let (mut values, mut globals) = (Vec::new(), Vec::new());
        let offered = || specs.options_of(recipe).map(|option| option.name.as_str());
        for (name, argument) in grammar::items(inside)? {
            if name.eq_ignore_ascii_case("metadata") {
                globals.extend(metadata::read(&argument.into_value())?);
            } else if offered().any(|known| known.eq_ignore_ascii_case(&name)) {
                values.push((name, argument.into_value()));
            } else if spec::is_unavailable(&name) {
                self.warnings.push(unavailable(&name));
            } else {
                return Err(format!("Unknown option: {name}{}", hint(&name, offered())));
            }
        }
        self.recipes.push((recipe.clone(), values, globals));
        Ok(())
    }
}

fn load(file: &str, specs: &mut Specs) -> Result<(), String> {
    let text = std::fs::read_to_string(file).map_err(|error| format!("Could not open file {file}: {error}"))?;
    specs.add(&text).map_err(|cause| format!("{file}: {cause}"))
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
            specs: Specs::built_in(),
            defaults: Vec::new(),
            shared_globals: Vec::new(),
            recipes: Vec::new(),
        }
    }

    /// What a config string would add, with the specs as it leaves them.
    fn plan(&self, config: &str, allows_extra: bool) -> Result<(Specs, Parsed, Vec<Choice>), String> {
        let mut specs = self.specs.clone();
        let parsed = Parsed::new(config, &mut specs)?;
        if let Some((name, _)) = parsed.unknown.iter().find(|(_, value)| !allows_extra || value.is_none()) {
            let known =
                specs.recipes.iter().map(|recipe| &recipe.name).chain(specs.all_options().map(|option| &option.name));
            return Err(format!("Unknown config or parameter: {name}{}", hint(name, known.map(String::as_str))));
        }
        let choose = |(recipe, own, globals): &(std::sync::Arc<RecipeSpec>, Pairs, Pairs)| {
            let defaults = |scope: Option<&String>| {
                let in_scope = self.defaults.iter().rev().filter(move |(own, _)| own.as_ref() == scope);
                in_scope.map(|(_, pair)| pair.clone()).collect::<Pairs>()
            };
            let values =
                [own.clone(), parsed.shared_options.clone(), defaults(Some(&recipe.name)), defaults(None)].concat();
            let mut choice = Choice::new(recipe, &values, &specs)?;
            choice.globals.extend([&self.shared_globals[..], &parsed.shared_globals, globals].concat());
            Ok(choice)
        };
        let choices = parsed.recipes.iter().map(choose).collect::<Result<_, String>>()?;
        Ok((specs, parsed, choices))
    }

    fn add_all(&mut self, config: &str, allows_extra: bool) -> Result<Pairs, ConfigError> {
        let (specs, parsed, choices) = self.plan(config, allows_extra).map_err(ConfigError)?;
        parsed.warnings.iter().for_each(|warning| warn!("{warning}"));
        self.specs = specs;
        self.recipes.extend(choices.into_iter().map(|choice| (choice, None)));
        self.defaults.extend(parsed.shared_options.into_iter().rev().map(|pair| (None, pair)));
        self.shared_globals.extend(parsed.shared_globals);
        Ok(parsed.unknown.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    /// Adds the recipes of a config string, such as `runtime-report(output=stdout),spot`. On an error, nothing changes.
    pub fn add(&mut self, config: &str) -> Result<(), ConfigError> {
        self.add_all(config, false).map(drop)
    }

    /// As [`ConfigManager::add`], and returns the `name=value` pairs that are no option, for the program's own use.
    pub fn add_with_extra(&mut self, config: &str) -> Result<Vec<(String, String)>, ConfigError> {
        self.add_all(config, true)
    }

    /// Checks a config string without adding it.
    pub fn check(&self, config: &str, allows_extra: bool) -> Result<(), ConfigError> {
        self.plan(config, allows_extra).map(drop).map_err(ConfigError)
    }

    /// Gives an option a value for the recipes that are added from now on, or only for those of one `recipe`.
    pub fn set_default(&mut self, recipe: Option<&str>, option: &str, value: &str) {
        self.defaults.push((recipe.map(str::to_owned), (option.to_owned(), value.to_owned())));
    }

    /// Defines recipes from JSON.
    pub fn add_recipe_spec(&mut self, spec: &str) -> Result<(), ConfigError> {
        self.specs.add(spec).map_err(ConfigError)
    }

    /// Defines an option, or a list of them, from JSON.
    pub fn add_option_spec(&mut self, spec: &str) -> Result<(), ConfigError> {
        json::parse(spec).and_then(|parsed| self.specs.add_options(&parsed)).map_err(ConfigError)
    }

    /// Defines the recipes and options of a JSON file.
    pub fn load(&mut self, file: &str) -> Result<(), ConfigError> {
        load(file, &mut self.specs).map_err(ConfigError)
    }

    /// The name and description of each recipe that can be added.
    pub fn recipes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.specs.recipes.iter().map(|recipe| (recipe.name.as_str(), recipe.description.as_str()))
    }

    /// The name and description of each option of a recipe, by name.
    pub fn options(&self, recipe: &str) -> Vec<(&str, &str)> {
        let offered = self.specs.recipe(recipe).into_iter().flat_map(|recipe| self.specs.options_of(recipe));
        let mut options: Vec<_> = offered.map(|option| (option.name.as_str(), option.description.as_str())).collect();
        options.sort_unstable();
        options
    }

    /// The channels of the recipes that have been started.
    pub fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.recipes.iter().filter_map(|(_, channel)| channel.as_ref())
    }

    pub(crate) fn into_channels(self, process: &Process) -> Vec<Channel> {
        self.recipes.iter().map(|(choice, _)| choice.channel(process)).collect()
    }

    /// Starts measuring, or goes on after [`ConfigManager::stop`].
    pub fn start(&mut self) {
        control(|process| {
            for (choice, channel) in &mut self.recipes {
                channel.get_or_insert_with(|| choice.channel(process));
            }
            self.channels().for_each(|channel| channel.activate(process));
        });
    }

    /// Stops measuring. The data stays.
    pub fn stop(&self) {
        self.channels().for_each(Channel::stop);
    }

    /// Writes each recipe's output, and goes on measuring.
    pub fn flush(&self) {
        for channel in self.channels() {
            channel.flush(false);
            channel.set_flush_on_exit(false);
        }
    }
}

impl Drop for ConfigManager {
    fn drop(&mut self) {
        for channel in self.channels() {
            control(|process| {
                process.runtime.set_active(&channel.0, false);
                if channel.0.flushes_on_exit.load(Ordering::Relaxed) && !process.is_silent() {
                    process.runtime.flush(&channel.0, Cause::Request, false);
                }
                process.runtime.delete_channel(&channel.0);
            });
        }
    }
}
