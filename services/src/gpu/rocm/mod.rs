//! The rocprofiler service, for AMD's GPUs, and its earlier name roctracer.

mod allocations;
mod counters;
mod driver;
mod markers;
mod records;
mod sdk;
mod tables;

use caliper_core::settings::{RUN_LOG, Setting, Sources, split_list};
use caliper_core::{Service, Setup, Topic, settings, warn};
pub use markers::{MARKERS, Markers};
use sdk::{attach, obstacle};

use super::activity::Names;
use super::calls::Api;
use super::device::{Device, Shared};
use super::origin;
use super::service::{self, COPIES, Gpu, KERNELS, PATIENCE, Wishes};
use crate::ServiceSpec;

settings! { SETTINGS:
    CALLBACKS = "CALI_ROCPROFILER_ENABLE_API_CALLBACKS", "true", "Makes each call to the HIP runtime a region with rocm.api.";
    ALL_HIP = "CALI_ROCPROFILER_TRACE_HIP", "false", "The same whatever that says, and the compiler's calls with rocm.hip.compiler.";
    HSA = "CALI_ROCPROFILER_TRACE_HSA", "false", "The same for HSA, with rocm.hsa.core, .amd_ext, .image_ext and .finalize_ext.";
    ACTIVITIES = "CALI_ROCPROFILER_ENABLE_ACTIVITY_TRACING", "false", "Records kernels and copies, with rocm.activity.";
    TIMESTAMPS = "CALI_ROCPROFILER_ENABLE_SNAPSHOT_TIMESTAMPS", "false", "Adds rocm.host.timestamp, by the clock of the activities.";
    ALLOCATIONS = "CALI_ROCPROFILER_ENABLE_ALLOCATION_TRACING", "false", "Tracks the memory that HIP and HSA allocate, for alloc and allocstats. It needs ROCm 6.4.";
    COUNTERS = "CALI_ROCPROFILER_COUNTERS", "", "The hardware counters of each kernel, separated by commas. Each NAME gives records with rocm.NAME. It needs ROCm 7.0.";
    LIBRARY = "CALI_ROCPROFILER_LIBRARY", "", "In the environment: the file of librocprofiler-sdk.";
    EARLY = "CALI_ROCPROFILER_EARLY", "false", "In the environment: starts that library with the program, for a recipe that comes after MPI_Init or the first call to HIP.";
}

settings! { OF_TRACER:
    TRACER_ACTIVITIES = "CALI_ROCTRACER_TRACE_ACTIVITIES", "true", "Records kernels and copies, with rocm.activity.";
    TRACER_TIMESTAMPS = "CALI_ROCTRACER_SNAPSHOT_TIMESTAMPS", "false", "Adds rocm.host.timestamp.";
    TRACER_DURATION = "CALI_ROCTRACER_SNAPSHOT_DURATION", "false", "Adds rocm.host.duration, the time since the previous snapshot.";
}

/// The setting that asks for [`ServiceSpec::start_early`].
pub const STARTS_EARLY: Setting = EARLY;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "rocprofiler",
    description: "Measures HIP, HSA and ROCTx calls, kernels and copies on AMD's GPUs, with rocprofiler-sdk.",
    settings: &[
        CALLBACKS,
        ALL_HIP,
        HSA,
        ACTIVITIES,
        TIMESTAMPS,
        ALLOCATIONS,
        COUNTERS,
        KERNELS,
        COPIES,
        PATIENCE,
        LIBRARY,
        EARLY,
    ],
    create,
    obstacle,
    measures: &["rocm.activity", "rocm.kernel.", "rocm.bytes"],
    start_early,
    ..ServiceSpec::PLAIN
};

pub(crate) const TRACER_SPEC: ServiceSpec = ServiceSpec {
    name: "roctracer",
    description: "Another name for rocprofiler, which records activities by default.",
    settings: OF_TRACER,
    measures: SPEC.measures,
    obstacle,
    start_early,
    create: |setup| {
        if SPEC.is_in(setup) { Ok(Box::new(Gpu::new(setup, &DEVICE, Wishes::default()))) } else { create(setup) }
    },
    ..ServiceSpec::PLAIN
};

/// By the SDK's kind of callback, from 1 on.
pub(super) static CALLS: [Api; 6] = [
    Api::new("rocm.hsa.core"),
    Api::new("rocm.hsa.amd_ext"),
    Api::new("rocm.hsa.image_ext"),
    Api::new("rocm.hsa.finalize_ext"),
    Api::new("rocm.api"),
    Api::new("rocm.hip.compiler"),
];

pub(super) static DEVICE: Device = Device {
    names: Names {
        span: ["rocm.starttime", "rocm.endtime"],
        duration: "rocm.activity.duration",
        count: Some("rocm.activity.count"),
        amounts: ["rocm.dispatch_id", "rocm.bytes"],
        places: ["rocm.agent", "rocm.activity.queue", "rocm.src.agent", "rocm.dst.agent"],
        host: ["rocm.host.timestamp", "rocm.host.duration"],
        describe: records::describe,
    },
    topics: [Topic("the kernels of AMD's GPUs"), Topic("their copies")],
    flush: |_| sdk::flush(),
    now: sdk::now,
    state: Shared::new(),
};

pub(super) fn wanted_calls(setup: &Setup<'_>) -> Vec<&'static Api> {
    if !SPEC.is_in(setup) && !TRACER_SPEC.is_in(setup) {
        return Vec::new();
    }
    let [hsa, all_hip, runtime] = [HSA, ALL_HIP, CALLBACKS].map(|setting| setup.settings.flag(&setting));
    let wanted = [hsa, hsa, hsa, hsa, all_hip || runtime, all_hip];
    CALLS.iter().zip(wanted).filter(|(_, is_wanted)| *is_wanted).map(|(api, _)| api).collect()
}

pub(crate) fn wants_allocations(setup: &Setup<'_>) -> bool {
    setup.settings.flag(&ALLOCATIONS)
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (flag, calls) = (|setting: &Setting| setup.settings.flag(setting), wanted_calls(setup));
    let of_tracer = |setting: &Setting| TRACER_SPEC.is_in(setup) && flag(setting);
    let kinds = service::kinds(setup, [flag(&ACTIVITIES) || of_tracer(&TRACER_ACTIVITIES); 2]);
    let listed = setup.settings.text(&COUNTERS);
    let names: Vec<_> = split_list(listed, &[',', ' ']).map(str::to_owned).collect();
    let (contexts, has_queues) = (attach()?, tables::has(tables::HSA | tables::HIP));
    let is_traced = |apis: &[Api]| apis.iter().any(|api| calls.iter().any(|own| std::ptr::eq(*own, api)));
    let needs_hsa = kinds.contains(&true) || flag(&ALLOCATIONS) || !names.is_empty() || is_traced(&CALLS[..4]);
    let needed = [(tables::HSA, needs_hsa), (tables::HIP, is_traced(&CALLS[4..])), (tables::ROCTX, true)];
    tables::catch_up(
        setup.channel,
        needed.into_iter().filter(|(_, is_needed)| *is_needed).map(|(table, _)| table).sum(),
    );
    contexts.start(&calls, kinds.contains(&true))?;
    // cali-run starts its channels before `main`, and an exit handler of that time runs after HIP's destructors.
    if std::env::var_os(RUN_LOG.name).is_none() {
        tables::watch_exit_early();
    }
    let host = [flag(&TIMESTAMPS) || of_tracer(&TRACER_TIMESTAMPS), of_tracer(&TRACER_DURATION)];
    let mut wishes = Wishes { calls, kinds, host, silence: Some(tables::explain_silence), ..Wishes::default() };
    if flag(&ALLOCATIONS) {
        match contexts.allocations.ok_or_else(|| "that needs ROCm 6.4 or later".to_owned()).and_then(sdk::start_context)
        {
            Ok(()) => wishes.topics.push(&allocations::TOPIC),
            Err(why) => warn!("{}: the allocations of ROCm are not tracked: {why}", setup.channel),
        }
    }
    if !names.is_empty() {
        match counters::start(setup.channel, names, has_queues) {
            Ok(collection) => {
                wishes.topics.push(&origin::COUNTERS);
                wishes.held = Some(Box::new(collection));
            }
            Err(why) => warn!("{}: the counters of ROCm are left out: {why}", setup.channel),
        }
    }
    Ok(Box::new(Gpu::new(setup, &DEVICE, wishes)))
}

/// The service says what has failed.
fn start_early() {
    let (given, _) = Sources::new().resolve();
    let counts = given.is_set(&COUNTERS) || given.config_strings().any(|(text, _)| text.contains("rocm.counters"));
    if attach().is_err() {
        return;
    }
    tables::fetch_early();
    if counts {
        _ = counters::prepare();
    }
}
