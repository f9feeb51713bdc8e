//! A channel: one configuration of services, with its own data and output. Any thread may use one.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caliper_format::{Properties, RecordBuf, Type, Value};

use super::coverage::Coverage;
use super::windows::Windows;
use super::{Callback, Runtime, Service, Setup, Subscription, ThreadService};
use crate::blackboard::Blackboard;
use crate::clock::Ticks;
use crate::inform;
use crate::lock::Lock;
use crate::plan::{Plan, Scopes};
use crate::settings::{self, Settings};
use crate::tree::Attribute;

fn parse_scopes(text: &str) -> Option<Scopes> {
    settings::split_list(&text.to_lowercase(), &[',', ':']).try_fold(Scopes::default(), |scopes, word| match word {
        "thread" => Some(Scopes { thread: true, ..scopes }),
        "process" => Some(Scopes { process: true, ..scopes }),
        "channel" => Some(Scopes { channel: true, ..scopes }),
        _ => None,
    })
}

/// What a channel is created from.
#[derive(Clone, Copy, Debug)]
pub struct ChannelSpec<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its settings.
    pub settings: &'a Settings,
    /// Makes the services that those ask for.
    pub create_services: fn(&Setup<'_>) -> Vec<Box<dyn Service>>,
    /// See [`Channel::companion`].
    pub companion: Option<&'a Arc<Channel>>,
}

/// One configuration of services, with its own data and output.
pub struct Channel {
    /// Its number, which no other channel of the process ever has.
    pub id: u64,
    /// Its name.
    pub name: String,
    /// What it was created from.
    pub settings: Settings,
    /// How often it writes its files while the program runs.
    pub checkpoint_interval: Option<Duration>,
    /// After how long without progress the process counts as hung.
    pub hang_after: Option<Duration>,
    /// Whether it is written when the program ends.
    pub flushes_on_exit: AtomicBool,
    /// A second channel that measures in another way for this one's output. It starts, stops and ends with this one.
    pub companion: Option<Arc<Channel>>,
    /// What its services have declared.
    pub plan: Plan,
    /// Whether it is a profile that also has the time before the first mark, and all that follows each thread's last.
    pub covers_all: bool,
    /// Whether its run begins with the process, and not with its own first start.
    pub(super) is_of_whole_process: bool,
    pub(super) services: Vec<Box<dyn Service>>,
    /// The program's callbacks, once it has asked for any.
    pub subscription: OnceLock<&'static Subscription>,
    /// When it was created, since 1970.
    pub created: Duration,
    pub(super) windows: Windows,
    pub(super) coverage: Coverage,
    pub(super) is_started: AtomicBool,
    pub(super) blackboard: Lock<Blackboard>,
    /// Since when it is inactive, or 0 while it is active.
    inactive_since: AtomicU64,
    /// How long it was inactive before that.
    pub(super) paused: AtomicU64,
    /// How often it has become active.
    activations: AtomicU64,
    /// How many snapshots its services have lost.
    pub(super) dropped: AtomicU64,
    pub(super) has_unfinished: AtomicBool,
    pub(super) is_written: AtomicBool,
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Channel").field("id", &self.id).field("name", &self.name).finish_non_exhaustive()
    }
}

impl Channel {
    /// An inactive channel.
    pub(super) fn new(runtime: &'static Runtime, id: u64, spec: ChannelSpec<'_>) -> Channel {
        let ChannelSpec { name, settings, create_services, companion } = spec;
        inform!("Creating channel {name}");
        let services = create_services(&Setup { runtime, id, channel: name, settings, companion });
        let scopes = settings.parsed(&settings::SCOPES, "thread, process or channel", parse_scopes);
        let (origin, started) = (runtime.clock.now(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default());
        let plan = Plan::compile(services.iter().map(|service| service.declare()).collect(), scopes, origin);
        let channel = Channel {
            id,
            name: name.to_owned(),
            settings: settings.clone(),
            checkpoint_interval: settings.seconds(&settings::CHECKPOINT),
            hang_after: settings.seconds(&settings::HANG_AFTER),
            flushes_on_exit: settings.flag(&settings::FLUSH_ON_EXIT).into(),
            companion: companion.cloned(),
            covers_all: settings.flag(&settings::OUTSIDE) && plan.is_profile() && plan.events.is_some(),
            is_of_whole_process: settings.flag(&settings::WHOLE_PROCESS),
            plan,
            services,
            subscription: OnceLock::new(),
            created: started,
            windows: Windows::new(&runtime.switch, settings),
            coverage: Coverage::default(),
            is_started: false.into(),
            blackboard: Lock::new(Blackboard::new(runtime.tree)),
            inactive_since: origin.into(),
            paused: 0.into(),
            activations: 0.into(),
            dropped: 0.into(),
            has_unfinished: false.into(),
            is_written: false.into(),
        };
        channel.set_global(runtime, "cali.channel", name.into());
        channel.set_global(runtime, "starttime.sec", started.as_secs().into());
        channel.set_global(runtime, "starttime.nsec", started.subsec_nanos().into());
        channel
    }

    /// Sets a global that only this channel's output has. The program's own attribute of that name is not affected.
    pub fn describe(&self, runtime: &Runtime, name: &str, value: Value<'_>) {
        self.set_quietly(runtime, runtime.tree.create_unlisted_global(name.as_bytes(), value.value_type(), &[]), value);
    }

    fn set_global(&self, runtime: &Runtime, name: &str, value: Value<'_>) {
        let properties = Properties::GLOBAL | Properties::SKIP_EVENTS;
        let attribute = runtime.tree.create_attribute(name.as_bytes(), value.value_type(), properties, &[]);
        let text = value.to_string();
        let value = if attribute.value_type == Type::String { text.as_str().into() } else { value };
        self.set_quietly(runtime, attribute, value);
    }

    /// Sets a value on its own blackboard, without an event.
    pub fn set_quietly(&self, runtime: &Runtime, attribute: &'static Attribute, value: Value<'_>) {
        if let Some(mut blackboard) = self.blackboard.unless_abandoned() {
            blackboard.set(attribute, value, 0);
        }
        if self.plan.scopes.channel {
            runtime.mark_threads_stale(None);
        }
    }

    /// Ways into its buffers for records that are of no thread. Use them inside [`Runtime::feed`].
    pub fn buffers(&self) -> Vec<Box<dyn ThreadService>> {
        let buffers = self.services.iter().zip(&self.plan.declarations).filter(|(_, declared)| declared.is_buffer);
        buffers.filter_map(|(service, _)| service.for_thread()).collect()
    }

    /// Adds what snapshots show of its own blackboard.
    pub(super) fn capture(&self, record: &mut RecordBuf) {
        if let Some(mut blackboard) = self.blackboard.unless_abandoned() {
            blackboard.capture(record);
        }
    }

    /// Its subscription, if that has any of these callbacks.
    #[inline]
    pub fn subscription(&self, callbacks: &[Callback]) -> Option<&'static Subscription> {
        self.subscription.get().copied().filter(|subscription| subscription.has(callbacks))
    }

    /// It and its companion.
    pub fn family(&self) -> impl Iterator<Item = &Channel> {
        std::iter::once(self).chain(self.companion.as_deref())
    }

    /// Whether it has become active again after a pause.
    pub fn has_resumed(&self) -> bool {
        self.activations.load(Ordering::Relaxed) > 1
    }

    /// Whether it has been started, and not stopped.
    pub fn is_started(&self) -> bool {
        self.is_started.load(Ordering::Relaxed)
    }

    /// Whether it takes snapshots: it has been started, and is in a collection window.
    pub fn is_active(&self) -> bool {
        self.inactive_since.load(Ordering::Relaxed) == 0
    }

    /// Whether it has not been stopped since before this time.
    pub(super) fn was_active_at(&self, time: Ticks) -> bool {
        self.is_active() || time <= self.inactive_since.load(Ordering::Relaxed)
    }

    /// How long it was stopped before its latest start.
    pub fn paused(&self) -> Ticks {
        self.paused.load(Ordering::Relaxed)
    }

    /// For how long it has been active until `now`.
    pub(super) fn active_time(&self, now: Ticks) -> Ticks {
        self.inactive_since().map_or(now, |since| since.min(now)).saturating_sub(self.plan.origin + self.paused())
    }

    pub(super) fn inactive_since(&self) -> Option<Ticks> {
        Some(self.inactive_since.load(Ordering::Relaxed)).filter(|&since| since != 0)
    }

    /// Whether it has been flushed, other than by a checkpoint, since its last checkpoint.
    pub fn is_written(&self) -> bool {
        self.is_written.load(Ordering::Relaxed)
    }

    pub(super) fn set_active(&self, active: bool, now: Ticks) {
        match self.inactive_since.load(Ordering::Relaxed) {
            0 if !active => self.inactive_since.store(now, Ordering::Relaxed),
            since if active && since != 0 => {
                self.paused.fetch_add(now.saturating_sub(since), Ordering::Relaxed);
                self.activations.fetch_add(1, Ordering::Relaxed);
                self.inactive_since.store(0, Ordering::Relaxed);
            }
            _ => return,
        }
        self.windows.note_edge(now);
    }

    pub(super) fn stop(&self, now: Ticks) {
        self.is_started.store(false, Ordering::Relaxed);
        self.set_active(false, now);
    }
}
