//! Caliper's services. To add one, write its module and name it in [`SERVICES`].
#![deny(unsafe_code)]

mod adiak;
mod aggregate;
mod async_event;
mod callpath;
mod code;
mod counters;
mod cpuinfo;
mod debug;
mod descriptor;
mod env;
mod event;
mod fields;
pub mod gpu;
mod insight;
mod io;
pub mod library;
mod loop_monitor;
mod loop_statistics;
mod measurement_template;
mod memory;
pub mod mpi;
mod output;
mod pthread;
mod recorder;
mod region_monitor;
mod report;
pub mod runtimes;
mod sampler;
mod statistics;
mod symbollookup;
mod textlog;
mod timer;
pub mod timeseries;
mod trace;
mod validator;
pub mod words;

use caliper_core::ServiceSpec;
use caliper_core::settings::Settings;
pub use code::{is_imported, notice_libraries};
pub use event::RegionFilter;
pub use output::{Place, leave_names_to_children};
pub use report::{Merger, check_queries, meets_ranks, run_query};
pub use sampler::{sampling_signal, share_sampling_signal};

/// Every service. A channel's services add to a snapshot, and write, in this order.
pub const SERVICES: &[ServiceSpec] = &[
    event::SPEC,
    async_event::SPEC,
    loop_monitor::SPEC,
    loop_statistics::SPEC,
    region_monitor::SPEC,
    sampler::SPEC,
    memory::timeline::SPEC,
    pthread::SPEC,
    insight::nesting::SPEC,
    io::SPEC,
    mpi::SPEC,
    gpu::rocm::SPEC,
    gpu::rocm::TRACER_SPEC,
    gpu::cupti::SPEC,
    gpu::cupti::TRACE_SPEC,
    runtimes::ompt::SPEC,
    runtimes::kokkos::SPEC,
    runtimes::forward::NVTX,
    runtimes::forward::ROCTX,
    memory::sysalloc::SPEC,
    timer::TIMER,
    timer::TIMESTAMP,
    counters::papi::SPEC,
    counters::libpfm::SPEC,
    counters::topdown::SPEC,
    memory::alloc::SPEC,
    memory::memstat::SPEC,
    memory::memusage::SPEC,
    cpuinfo::SPEC,
    measurement_template::SPEC,
    symbollookup::SPEC,
    callpath::SPEC,
    env::SPEC,
    adiak::SPEC,
    aggregate::SPEC,
    trace::SPEC,
    memory::allocstats::SPEC,
    insight::threads::SPEC,
    timeseries::SPEC,
    recorder::SPEC,
    report::SPEC,
    report::MPI_SPEC,
    mpi::FLUSH_SPEC,
    textlog::SPEC,
    insight::overhead::SPEC,
    validator::SPEC,
    statistics::SPEC,
    debug::SPEC,
];

/// Where a channel with these settings will write.
pub fn places(settings: &Settings) -> Vec<Place> {
    let place = |service: String| match service.as_str() {
        "recorder" => Some(recorder::place(settings)),
        "report" => Some(report::place(settings)),
        "mpireport" => Some(report::place(&report::of_mpireport(settings))),
        "textlog" => Some(textlog::place(settings)),
        _ => None,
    };
    settings.services().into_iter().filter_map(place).collect()
}

/// Why a service cannot work in this build or on this machine, where that is known without its settings.
pub fn obstacle(service: &str) -> Option<String> {
    match SERVICES.iter().find(|spec| spec.name.eq_ignore_ascii_case(service)).map(|spec| spec.name) {
        None => Some(format!("the service {service} is not available")),
        Some("perf_topdown") => counters::topdown::obstacle(),
        Some("rocprofiler" | "roctracer") => gpu::rocm::obstacle(),
        Some("cupti" | "cuptitrace") => gpu::cupti::obstacle(),
        Some("ompt") => runtimes::ompt::obstacle(),
        Some(_) => None,
    }
}

/// Does what a service needs done before the program first uses its GPU or Kokkos, which may be before its first mark.
pub fn start_early(service: &str) {
    match service {
        // The service says what has failed.
        "rocprofiler" | "roctracer" => _ = gpu::rocm::attach(),
        "kokkostime" => runtimes::kokkos::offer(),
        _ => {}
    }
}
