//! What a channel has of a vendor's calls and activities.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::clock::TimeUnit;
use caliper_core::{
    Attribute, Cause, Declaration, Field, Flush, RecordSink, Service, Setup, Start, Topic, Unmeasured, log, settings,
    warn,
};
use caliper_format::Properties;

use super::calls::{Api, Subscription};
use super::device::Device;
use super::origin::{COUNTERS, LAUNCHES};

settings! { pub(super) SETTINGS:
    KERNELS = "CALI_GPU_KERNELS", "false", "Records kernels. If this or the next is on, no other activities are recorded.";
    COPIES = "CALI_GPU_COPIES", "false", "Records copies of memory.";
    PATIENCE = "CALI_GPU_PATIENCE", "5", "In the environment: the seconds for which a flush waits for work that has been launched.";
}

/// What a service's own settings ask for.
#[derive(Default)]
pub(super) struct Wishes {
    pub calls: Vec<&'static Api>,
    /// Kernels and copies.
    pub kinds: [bool; 2],
    /// See [`super::activity::Names::host`].
    pub host: [bool; 2],
    /// Why the vendor's library may never have called, if that needs saying.
    pub silence: Option<fn() -> Option<String>>,
    /// What else the channel hears of.
    pub topics: Vec<&'static Topic>,
    /// What is dropped with the service.
    pub held: Option<Box<dyn Send + Sync>>,
}

/// The kinds of activity that the neutral settings choose, or else `own`.
pub(super) fn kinds(setup: &Setup<'_>, own: [bool; 2]) -> [bool; 2] {
    Some([&KERNELS, &COPIES].map(|setting| setup.settings.flag(setting)))
        .filter(|kinds| kinds.contains(&true))
        .unwrap_or(own)
}

pub(super) struct Gpu {
    device: &'static Device,
    channel: u64,
    topics: Vec<&'static Topic>,
    host: [Option<&'static Attribute>; 2],
    silence: Option<fn() -> Option<String>>,
    has_activities: bool,
    /// How many of the device's lost activities were before its time, or have been reported.
    known_lost: AtomicU64,
    /// The child of a `fork` is not expected to use the GPU.
    is_child: AtomicBool,
    _calls: Vec<Subscription>,
    _held: Option<Box<dyn Send + Sync>>,
}

impl Gpu {
    pub fn new(setup: &Setup<'_>, device: &'static Device, wishes: Wishes) -> Gpu {
        let (runtime, Wishes { calls, kinds, host, silence, topics: more, held }) = (setup.runtime, wishes);
        device.serve(runtime);
        let is_trace = kinds.contains(&true) && crate::trace::SPEC.is_in(setup);
        device.state.is_traced.fetch_or(is_trace, Ordering::Relaxed);
        let topics = device.topics.iter().zip(kinds).chain([(&LAUNCHES, is_trace)]).filter(|(_, is_wanted)| *is_wanted);
        let time = |position: usize, properties| {
            host[position].then(|| {
                runtime.tree.create_time_attribute(device.names.host[position], TimeUnit::Nanoseconds, properties)
            })
        };
        Gpu {
            device,
            channel: setup.id,
            topics: topics.map(|(topic, _)| topic).chain(more).collect(),
            has_activities: kinds.contains(&true),
            host: [time(0, Properties::DEFAULT), time(1, Properties::AGGREGATABLE)],
            silence,
            known_lost: (device.state.dropped.load(Ordering::Relaxed) + device.state.ledger.abandoned()).into(),
            is_child: false.into(),
            _calls: calls.into_iter().map(|api| api.subscribe(runtime)).collect(),
            _held: held,
        }
    }

    fn gets_deliveries(&self) -> bool {
        self.has_activities || self.topics.iter().any(|topic| std::ptr::eq(*topic, &COUNTERS))
    }
}

impl Service for Gpu {
    fn declare(&self) -> Declaration {
        let times = self.host.into_iter().zip([Start::Channel, Start::Previous]);
        let fields = times.filter_map(|(attribute, start)| Some(Field::Time(attribute?, start))).collect();
        Declaration { fields, topics: self.topics.clone(), ..Declaration::default() }
    }

    fn drain(&self, cause: Cause) {
        if self.gets_deliveries() {
            self.device.state.drainer.drain(cause);
            self.device.hand_over(self.channel);
        }
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        let (state, is_last) = (&self.device.state, matches!(flush.cause, Cause::Exit | Cause::Signal { .. }));
        if self.gets_deliveries() {
            let missing = if is_last { state.ledger.open() } else { state.ledger.abandoned() };
            let lost = state.dropped.load(Ordering::Relaxed) + missing;
            let new = lost.saturating_sub(self.known_lost.swap(lost, Ordering::Relaxed));
            let why = "the work had not ended, or was launched during the exit, or the GPU's library had no room";
            flush.report_dropped(new, why);
        }
        let is_silent = !state.is_heard.load(Ordering::Relaxed)
            && matches!(flush.cause, Cause::Exit | Cause::Request | Cause::Finalize);
        if let Some(why) =
            self.silence.filter(|_| is_silent).and_then(|explain| explain()).filter(|why| log::is_first(why))
        {
            warn!("{}: {why}", flush.channel.name);
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        let attributes = std::slice::from_ref(&self.device.names.duration);
        (self.has_activities && !self.is_child.load(Ordering::Relaxed))
            .then(|| Unmeasured::new(attributes, "no work on a GPU was seen"))
    }

    fn forked(&self) {
        self.device.forked();
        self.is_child.store(true, Ordering::Relaxed);
        self.known_lost.store(0, Ordering::Relaxed);
    }
}
