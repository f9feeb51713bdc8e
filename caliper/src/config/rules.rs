//! From a config string to its choices of recipes, under the specs and defaults that hold so far.

use caliper_core::os;
use caliper_core::settings::Settings;
use caliper_core::warn;
use caliper_format::names::Generation;

use super::choice::Choice;
use super::grammar::Pairs;
use super::remarks::Remarks;
use super::request::{Given, Request};
use super::spec::RecipeSpec;
use super::specs::Specs;
use super::{help, metadata, values};

/// What holds for the config strings that are still to come.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub specs: Specs,
    /// Values for options, with the recipe that each is for, or none for all. Later ones weigh more.
    pub defaults: Vec<(Option<String>, (String, String))>,
    globals: Pairs,
}

/// All that is right in a config string, and remarks on the rest.
pub(crate) struct Reading {
    pub choices: Vec<Choice>,
    /// What is for the program.
    pub extra: Pairs,
    /// A message for each word that is neither ours nor the program's.
    pub unknown: Vec<String>,
    pub help: String,
    pub remarks: Remarks,
}

impl Reading {
    pub fn print_warnings_and_help(&self) {
        let help = Some(&self.help).filter(|help| !help.is_empty());
        self.remarks.warnings.iter().chain(help).for_each(|text| warn!("{text}"));
    }
}

impl Rules {
    pub fn built_in() -> Rules {
        Rules { specs: os::on_own_stack(Specs::shared), defaults: Vec::new(), globals: Vec::new() }
    }

    /// Reads a config string, and keeps what it says for later ones, even if it has errors.
    pub fn read(&mut self, config: &str, allows_extra: bool, generation: Generation) -> Reading {
        os::on_own_stack(|| self.read_here(config, allows_extra, generation))
    }

    fn read_here(&mut self, config: &str, allows_extra: bool, generation: Generation) -> Reading {
        let (mut remarks, mut choices) = (Remarks::default(), Vec::new());
        let request = Request::read(config, &mut self.specs, allows_extra, &mut remarks);
        self.globals.extend(request.shared.globals);
        let accepts = |recipe: &RecipeSpec, (name, value): &(String, String)| {
            self.specs.option(recipe, name).is_some_and(|option| values::checked(option, value).is_ok())
        };
        let is_meant = Vec::from_iter(
            request.shared.options.iter().map(|pair| request.recipes.iter().any(|(recipe, _)| accepts(recipe, pair))),
        );
        for (recipe, own) in request.recipes {
            let defaults = |scope: Option<&str>| {
                let is_in_scope = |name: &Option<String>| {
                    name.as_ref().map(|name| self.specs.recipe(name).map_or("", |recipe| &recipe.name)) == scope
                };
                self.defaults.iter().rev().filter(|(name, _)| is_in_scope(name)).map(|(_, pair)| pair.clone()).collect()
            };
            // In `runtime-report,runtime-profile,output.format=json`, the format is for the recipe that has it.
            let is_for_another =
                |pair: &(String, String)| self.specs.option(&recipe, &pair.0).is_some() && !accepts(&recipe, pair);
            let shared = request
                .shared
                .options
                .iter()
                .zip(&is_meant)
                .filter(|(pair, is_meant)| !(**is_meant && is_for_another(pair)));
            let shared = shared.map(|(pair, _)| pair.clone()).collect();
            let options = [own.options, shared, defaults(Some(&recipe.name)), defaults(None)].concat();
            let preset = options.iter().chain(&recipe.defaults).rev().filter(|(name, _)| name == "metadata");
            let preset = Vec::from_iter(preset.flat_map(|(_, arguments)| metadata::read(arguments, &mut remarks)));
            let given = Given { options, globals: [&preset[..], &self.globals, &own.globals].concat() };
            let mut choice = Choice::new(&recipe, given, &self.specs, &mut remarks);
            choice.check_queries(generation, &mut remarks);
            choices.push(choice);
        }
        self.defaults.extend(request.shared.options.into_iter().rev().map(|pair| (None, pair)));
        let help: Vec<_> = request.help.iter().filter_map(|name| help::recipe(&self.specs, name)).collect();
        Reading { choices, extra: request.extra, unknown: request.unknown, help: help.join("\n\n"), remarks }
    }
}

/// The recipes that are right in a config string of the environment. Prints nothing.
pub(crate) fn choices(config: &str, generation: Generation) -> Vec<Choice> {
    Rules::built_in().read(config, false, generation).choices
}

/// The companion that a channel needs if it has the timeseries service.
pub(crate) fn timeseries_profile(settings: &Settings) -> Option<Choice> {
    settings.services().iter().find(|service| *service == "timeseries")?;
    let (specs, mut remarks, setting) = (Specs::built_in(), Remarks::default(), &caliper_services::timeseries::OPTIONS);
    let recipe = specs.companions.iter().find(|recipe| recipe.name == "timeseries.profile")?;
    let choice =
        Choice::new(recipe, Given::read(settings.text(setting), recipe, &specs, &mut remarks), &specs, &mut remarks);
    remarks.errors.iter().chain(&remarks.warnings).for_each(|remark| warn!("{}: {remark}", setting.name));
    Some(choice)
}
