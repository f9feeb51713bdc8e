//! Recipes: ready-made measurements that a short config string chooses.

mod choice;
mod grammar;
mod json;
mod manager;
mod metadata;
mod recipe;
mod remarks;
mod request;
mod spec;
mod translate;
pub(crate) mod unavailable;

use caliper_core::settings::Settings;
use caliper_core::warn;
use choice::Choice;
pub use manager::{ConfigManager, Parsed};
pub use recipe::Recipe;
use remarks::Remarks;
use request::Given;
use spec::Specs;

use crate::Channel;
use crate::lifecycle::Process;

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

/// The channels of `CALI_CONFIG`. Nobody is there to mend the string, so a part that is wrong costs only itself.
pub(crate) fn channels_of_environment(process: &Process, config: &str) -> Vec<Channel> {
    let (parsed, _) = ConfigManager::new().read(config, false);
    parsed.errors.iter().for_each(|error| warn!("CALI_CONFIG: error: {error}"));
    parsed.tell_user();
    if parsed.recipes.is_empty() && parsed.errors.is_empty() && parsed.warnings.is_empty() && parsed.help.is_empty() {
        warn!("CALI_CONFIG names no recipe, such as runtime-report, so it measures nothing");
    }
    parsed.recipes.iter().map(|recipe| recipe.choice().channel(process)).collect()
}

/// Whether a config string has a report across the ranks of MPI.
pub(crate) fn meets_ranks(config: &str) -> bool {
    !config.is_empty() && ConfigManager::new().read(config, false).0.recipes.iter().any(Recipe::meets_ranks)
}

/// The services of a config string's recipes.
pub(crate) fn services(config: &str) -> Vec<String> {
    let recipes = ConfigManager::new().read(config, false).0.recipes;
    recipes.iter().flat_map(Recipe::channel_settings).flat_map(|(_, settings)| settings.services()).collect()
}

/// The companion that a channel needs if it has the timeseries service.
pub(crate) fn timeseries_profile(process: &Process, settings: &Settings) -> Option<Channel> {
    settings.services().iter().find(|service| *service == "timeseries")?;
    let (specs, mut remarks, setting) = (Specs::built_in(), Remarks::default(), &caliper_services::timeseries::OPTIONS);
    let recipe = specs.companions.iter().find(|recipe| recipe.name == "timeseries.profile")?;
    let choice =
        Choice::new(recipe, Given::read(settings.text(setting), recipe, &specs, &mut remarks), &specs, &mut remarks);
    remarks.errors.iter().chain(&remarks.warnings).for_each(|remark| warn!("{}: {remark}", setting.name));
    Some(choice.channel(process))
}
