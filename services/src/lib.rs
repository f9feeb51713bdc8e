//! Caliper's services. To add one, write its module and name it in [`SERVICES`].
#![deny(unsafe_code)]

mod activity;
pub mod added;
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
pub mod interpose;
mod io;
pub mod library;
mod loop_monitor;
mod loop_statistics;
mod measurement_template;
mod memory;
mod meter;
pub mod mpi;
mod output;
mod pcp;
mod pthread;
mod recorder;
mod region_monitor;
mod report;
pub mod runtimes;
mod sampler;
pub mod single_threaded;
mod spec;
mod statistics;
pub mod status;
mod symbollookup;
mod textlog;
mod timer;
pub mod timeseries;
mod trace;
mod umpire;
mod validator;
mod variorum;
pub mod words;

pub use async_event::ASYNC_EVENTS;
use caliper_core::settings::Settings;
use caliper_core::{Declaration, Service, Setup, Unmeasured, inform, warn};
use caliper_format::spelling::hint;
pub use code::{Inherited, is_imported, notice_libraries};
pub use event::RegionFilter;
pub use memory::block::{Block, BlockChange, BlockNews, LABELS};
pub use memory::heap_profile::profiles_heap;
pub use meter::exit::{before_earlier_handlers, before_main_thread_exits};
pub use output::receipts::{Receipt, with_receipts};
pub use output::{Draft, Place, Unwritten, backup, close, leave_names_to_children, storage, take_unwritten};
pub use report::{Merger, RankData, Reduction, check_queries, meets_ranks, own_process, parse_query, run_query};
pub use spec::ServiceSpec;

/// Every service. A channel's services add to a snapshot, and write, in this order.
pub const SERVICES: &[ServiceSpec] = &[
    event::SPEC,
    async_event::SPEC,
    loop_monitor::SPEC,
    loop_statistics::SPEC,
    region_monitor::SPEC,
    sampler::SPEC,
    activity::SPEC,
    memory::timeline::SPEC,
    pthread::SPEC,
    insight::nesting::SPEC,
    io::SPEC,
    io::profile::SPEC,
    mpi::SPEC,
    mpi::useful::SPEC,
    mpi::traffic::SPEC,
    gpu::rocm::SPEC,
    gpu::rocm::TRACER_SPEC,
    gpu::cupti::SPEC,
    gpu::cupti::TRACE_SPEC,
    runtimes::ompt::SPEC,
    runtimes::kokkos::SPEC,
    runtimes::kokkos_lookup::SPEC,
    runtimes::forward::NVTX,
    runtimes::forward::ROCTX,
    runtimes::forward::VTUNE,
    memory::sysalloc::SPEC,
    timer::TIMER,
    timer::TIMESTAMP,
    counters::papi::SPEC,
    counters::libpfm::SPEC,
    counters::topdown::SPEC,
    mpi::variables::SPEC,
    pcp::SPEC,
    pcp::MEMORY_SPEC,
    variorum::SPEC,
    umpire::SPEC,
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
    memory::heap_profile::SPEC,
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

fn find(name: &str) -> Option<&'static ServiceSpec> {
    SERVICES.iter().find(|spec| spec.name.eq_ignore_ascii_case(name))
}

/// Takes the place of a service that could not be made, and keeps the reason for the report.
struct Failed(Unmeasured);

impl Service for Failed {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        Some(self.0.clone())
    }
}

/// The services that a channel's settings ask for.
pub fn create(setup: &Setup<'_>) -> Vec<Box<dyn Service>> {
    let (channel, wanted) = (setup.channel, setup.settings.services());
    for name in wanted.iter().filter(|name| find(name).is_none() && added::find(name).is_none()) {
        warn!(
            "{channel}: the service \"{name}\" is not available{}",
            hint(name, SERVICES.iter().map(|spec| spec.name))
        );
    }
    let has = |specs: &[ServiceSpec]| specs.iter().any(|spec| spec.is_in(setup));
    let create = |spec: &ServiceSpec| {
        let created = (spec.create)(setup).inspect(|_| inform!("{channel}: Registered {} service", spec.name));
        let is_read_late =
            || has(&[sampler::SPEC]) && !has(&[event::SPEC]) && has(&[symbollookup::SPEC, callpath::SPEC]);
        if created.is_ok() && spec.reads_the_present && is_read_late() {
            warn!(
                "{channel}: the values of {} are right for regions, but not for functions, because they are read after the samples",
                spec.name
            );
        }
        created.unwrap_or_else(|cause| {
            warn!("{channel}: the {} service is off: {cause}", spec.name);
            Box::new(Failed(Unmeasured { attributes: spec.measures, cause, is_told: true }))
        })
    };
    SERVICES.iter().filter(|spec| wanted.iter().any(|name| name == spec.name)).map(create).collect()
}

/// Where a channel with these settings will write.
pub fn places(settings: &Settings) -> Vec<Place> {
    settings.services().iter().filter_map(|service| (find(service)?.place)(settings)).collect()
}

/// See [`ServiceSpec::obstacle`].
pub fn obstacle(service: &str) -> Option<String> {
    let unknown = || added::find(service).is_none().then(|| format!("the service {service} is not available"));
    find(service).map_or_else(unknown, |spec| (spec.obstacle)())
}

/// See [`ServiceSpec::start_early`].
pub fn start_early(service: &str) {
    if let Some(spec) = find(service) {
        (spec.start_early)();
    }
}
