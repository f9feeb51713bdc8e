//! From a config string to its choices of recipes, under the specs and defaults that hold so far.

use caliper_core::os;
use caliper_core::settings::Settings;
use caliper_core::warn;
use caliper_format::names::Generation;

use super::choice::Choice;
use super::grammar::Pairs;
use super::help;
use super::remarks::Remarks;
use super::request::{Given, Request};
use super::spec::Specs;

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
    /// Pairs that are no option.
    pub extra: Pairs,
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
        Rules { specs: os::on_own_stack(Specs::built_in), defaults: Vec::new(), globals: Vec::new() }
    }

    /// Reads a config string, and keeps what it says for later ones, even if it has errors.
    pub fn read(&mut self, config: &str, allows_extra: bool, generation: Generation) -> Reading {
        os::on_own_stack(|| self.read_here(config, allows_extra, generation))
    }

    fn read_here(&mut self, config: &str, allows_extra: bool, generation: Generation) -> Reading {
        let (mut remarks, mut choices) = (Remarks::default(), Vec::new());
        let request = Request::read(config, &mut self.specs, allows_extra, &mut remarks);
        self.globals.extend(request.shared.globals);
        for (recipe, own) in request.recipes {
            let defaults = |scope: Option<&str>| {
                let is_in_scope = |name: &Option<String>| {
                    name.as_ref().map(|name| self.specs.recipe(name).map_or("", |recipe| &recipe.name)) == scope
                };
                self.defaults.iter().rev().filter(|(name, _)| is_in_scope(name)).map(|(_, pair)| pair.clone()).collect()
            };
            let options =
                [own.options, request.shared.options.clone(), defaults(Some(&recipe.name)), defaults(None)].concat();
            let given = Given { options, globals: [&self.globals[..], &own.globals].concat() };
            let choice = Choice::new(&recipe, given, &self.specs, &mut remarks);
            let checked = caliper_services::check_queries(&choice.sources(generation).as_set());
            choices.extend(remarks.keep(checked.map(|()| choice).map_err(|cause| format!("{}: {cause}", recipe.name))));
        }
        self.defaults.extend(request.shared.options.into_iter().rev().map(|pair| (None, pair)));
        let help: Vec<_> = request.help.iter().filter_map(|name| help::recipe(&self.specs, name)).collect();
        Reading { choices, extra: request.extra, help: help.join("\n\n"), remarks }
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
