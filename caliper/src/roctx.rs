//! Gives the rocprofiler service the functions that ROCTx's calls lead to.
//!
//! They lie above the runtime's start, so a constructor hands them over. The service calls none without a channel.

use caliper_services::gpu::rocm::{MARKERS, Markers};

use crate::lifecycle::{pause, resume};
use crate::markers;

/// The lowest number runs first, so this precedes the program's own constructors in a static link too. Nothing names
/// it: rustc keeps it for a Rust program, and LTO puts it in the same object of `libcaliper.a` as the whole C API.
#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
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
