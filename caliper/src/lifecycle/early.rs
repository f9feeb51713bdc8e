//! Other runtimes look for their tools once, and may do so before the program's first mark.

use caliper_core::settings::{self, Sources};
use caliper_services::gpu::rocm::{MARKERS, Markers, STARTS_EARLY};
use caliper_services::runtimes::ompt;

use super::{PROCESS, guarded, init, is_initialized, pause, resume};
use crate::{config, markers};

/// The services that the environment asks for, if any of its settings has one of these words or loads specs. Without
/// that test, every program would read its recipes twice.
fn configured_services(words: &[&str]) -> Vec<String> {
    let (given, _) = Sources::new().resolve();
    let matters = |text: &&str| words.iter().chain(&["load"]).any(|word| text.to_lowercase().contains(word));
    let recipes = settings::RECIPES.iter().map(|recipes| given.text(recipes)).filter(matters);
    let early = given.flag(&STARTS_EARLY).then(|| "rocprofiler".to_owned());
    recipes.flat_map(config::services).chain(given.services()).chain(early).collect()
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    guarded(|| {
        configured_services(&["rocm", "hip", "hsa", "kokkos"])
            .iter()
            .for_each(|service| caliper_services::start_early(service))
    });
}

/// When the runtime starts.
pub(super) fn provide_markers() {
    std::hint::black_box(&AT_LOAD);
    MARKERS.get_or_init(|| Markers {
        push: |name| _ = markers::push(markers::ROCTX, name),
        pop: || _ = markers::pop(markers::ROCTX),
        mark: markers::mark,
        start: markers::start,
        stop: markers::stop,
        pause,
        resume,
    });
}

/// What `ompt_start_tool` answers, unless nobody wants to measure OpenMP.
pub fn openmp_tool() -> Option<&'static ompt::Tool> {
    let is_configured =
        || guarded(|| configured_services(&["openmp"]).iter().any(|service| service == "ompt")) == Some(true);
    let start = |is_forced| {
        if !is_initialized() && (is_forced || is_configured()) {
            init();
        }
        PROCESS.get().map(|process| process.runtime)
    };
    guarded(|| ompt::tool(start)).flatten()
}
