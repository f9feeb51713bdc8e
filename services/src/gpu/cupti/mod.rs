//! The cupti and cuptitrace services, for NVIDIA's GPUs.

mod buffers;
mod library;
mod records;
mod search;

use caliper_core::settings::{Setting, split_list};
use caliper_core::{Service, Setup, Topic, log, settings, warn};
use library::obstacle;

use super::activity::Names;
use super::calls::Api;
use super::device::{Device, Shared};
use super::service::{self, COPIES, Gpu, KERNELS, PATIENCE, Wishes};
use crate::ServiceSpec;

settings! { SETTINGS:
    DOMAINS = "CALI_CUPTI_CALLBACK_DOMAINS", "runtime", "The calls that become regions: runtime for cupti.runtimeAPI, driver for cupti.driverAPI, or none.";
    LIBRARY = "CALI_CUPTI_LIBRARY", "", "In the environment: the file of libcupti.";
    ACTIVITIES = "CALI_CUPTITRACE_ACTIVITIES", "kernel,memcpy", "Either or both of these. What correlation, device, runtime and driver ask for is always done.";
    TIMESTAMPS = "CALI_CUPTITRACE_SNAPSHOT_TIMESTAMPS", "false", "Adds cupti.timestamp, by the clock of the activities.";
    DURATION = "CALI_CUPTITRACE_SNAPSHOT_DURATION", "false", "Adds cupti.host.duration, the time since the previous snapshot.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "cupti",
    description: "Makes each call to CUDA a region.",
    settings: SETTINGS.split_at(2).0,
    obstacle,
    create: |setup| {
        let calls = wanted_calls(setup);
        library::listen(CALLS.each_ref().map(|api| calls.iter().any(|own| std::ptr::eq(*own, api))))?;
        Ok(Box::new(Gpu::new(setup, &DEVICE, Wishes { calls, ..Wishes::default() })))
    },
    ..ServiceSpec::PLAIN
};

pub(crate) const TRACE_SPEC: ServiceSpec = ServiceSpec {
    name: "cuptitrace",
    description: "Records the kernels and copies of CUDA, with cupti.activity.kind.",
    settings: &[ACTIVITIES, TIMESTAMPS, DURATION, KERNELS, COPIES, PATIENCE],
    create: create_trace,
    measures: &["cupti.activity.", "cupti.memcpy.", "cupti.kernel."],
    obstacle,
    ..ServiceSpec::PLAIN
};

/// By CUPTI's domain, from 1 on.
pub(super) static CALLS: [Api; 2] = [Api::new("cupti.driverAPI"), Api::new("cupti.runtimeAPI")];

pub(super) static DEVICE: Device = Device {
    names: Names {
        span: ["cupti.activity.start", "cupti.activity.end"],
        duration: "cupti.activity.duration",
        count: None,
        amounts: ["cupti.dispatch.id", "cupti.memcpy.bytes"],
        places: ["cupti.device.id", "cupti.stream.id", "cupti.src.device", "cupti.dst.device"],
        host: ["cupti.timestamp", "cupti.host.duration"],
        describe: records::describe,
    },
    topics: [Topic("the kernels of NVIDIA's GPUs"), Topic("their copies")],
    flush: buffers::flush,
    now: library::now,
    state: Shared::new(),
};

/// Which of two words a list has. Any but those and the `harmless` ones gets a warning.
fn chosen(setup: &Setup<'_>, setting: &Setting, words: [&str; 2], harmless: &[&str]) -> [bool; 2] {
    let listed = setup.settings.text(setting).to_lowercase();
    let listed: Vec<_> = split_list(&listed, &[',', ':']).collect();
    for word in listed.iter().filter(|word| !words.contains(word) && !harmless.contains(word) && log::is_first(word)) {
        warn!("{}: \"{word}\" in {} is not available, and is left out", setup.channel, setting.name);
    }
    words.map(|word| listed.contains(&word))
}

pub(super) fn wanted_calls(setup: &Setup<'_>) -> Vec<&'static Api> {
    let wanted = if SPEC.is_in(setup) { chosen(setup, &DOMAINS, ["driver", "runtime"], &["none"]) } else { [false; 2] };
    CALLS.iter().zip(wanted).filter(|(_, is_wanted)| *is_wanted).map(|(api, _)| api).collect()
}

fn create_trace(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let listed = chosen(setup, &ACTIVITIES, ["kernel", "memcpy"], &["correlation", "device", "runtime", "driver"]);
    let (kinds, host) =
        (service::kinds(setup, listed), [TIMESTAMPS, DURATION].map(|setting| setup.settings.flag(&setting)));
    let service = Gpu::new(setup, &DEVICE, Wishes { kinds, host, ..Wishes::default() });
    library::record(setup.runtime, kinds)?;
    Ok(Box::new(service))
}
