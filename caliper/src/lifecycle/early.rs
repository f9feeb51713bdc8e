//! What the environment asks of other runtimes, which look for their tools once and may do so before the first mark.
//!
//! Nothing here starts our runtime, since the program may have settings to give first. Any thread may call.

use caliper_core::settings::Sources;
use caliper_core::tls::on_own_stack;
use caliper_services::gpu::rocm::STARTS_EARLY;
use caliper_services::mpi;

use super::process::generation;
use crate::config;

/// The services that the environment asks for, if any of its settings has one of these words or loads specs. Without
/// that test, every program would read its recipes twice.
pub(super) fn configured_services(words: &[&str]) -> Vec<String> {
    let (given, _) = Sources::new().resolve();
    let matters = |text: &&str| words.iter().chain(&["load"]).any(|word| text.to_lowercase().contains(word));
    let recipes = given.config_strings().map(|(text, _)| text).filter(matters);
    let early = given.flag(&STARTS_EARLY).then(|| "rocprofiler".to_owned());
    let mut services = Vec::new();
    for choice in recipes.flat_map(|text| config::choices(text, generation())) {
        services.extend(choice.channel_settings(generation()).iter().flat_map(|(_, settings)| settings.services()));
    }
    services.into_iter().chain(given.services()).chain(early).collect()
}

#[used]
#[unsafe(link_section = ".init_array")]
pub(super) static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    on_own_stack(|| start_services(&["rocm", "hip", "hsa", "kokkos"]));
}

/// Does what those of [`configured_services`] need done before the first mark.
fn start_services(words: &[&str]) {
    configured_services(words).iter().for_each(|service| caliper_services::start_early(service));
}

/// For a runtime that starts only at the first mark: the time in MPI until then is no useful time.
pub(super) fn start_timing_mpi() {
    if mpi::is_expected() {
        start_services(&["overview", "efficiency"]);
    }
}

/// For a recipe that a manager has got. MPI or HIP may start HSA before the manager starts, and HSA looks for tools once.
pub(crate) fn expect_recipe(choice: &config::Choice) {
    let services = choice.channel_settings(generation()).into_iter().flat_map(|(_, settings)| settings.services());
    services.filter(|service| ["rocprofiler", "roctracer"].contains(&service.as_str())).for_each(|service| {
        on_own_stack(|| caliper_services::start_early(&service));
    });
}

/// Once MPI has started: tells the other ranks if this one has a report across them, or a trace.
pub(super) fn announce_rank() {
    mpi::notice(None);
    if !mpi::has_other_ranks() {
        return;
    }
    let (given, _) = Sources::new().resolve();
    let choices = Vec::from_iter(given.config_strings().flat_map(|(text, _)| config::choices(text, generation())));
    if caliper_services::meets_ranks(&given) || choices.iter().any(|choice| choice.meets_ranks(generation())) {
        mpi::expect_meeting(true);
    }
    mpi::expect_trace(&given);
    for (_, settings) in choices.iter().flat_map(|choice| choice.channel_settings(generation())) {
        mpi::expect_trace(&settings);
    }
    mpi::notice(None);
}
