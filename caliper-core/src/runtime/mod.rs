//! The runtime: all that threads share. It is never freed, and any thread may use it.
//!
//! Locks are taken in this order: `control`, `feeding`, `idle_threads`, a thread's gate, `process` or a channel's blackboard,
//! `channels`, the tree's. A thread never asks for `control` from inside its gate.

mod channel;
mod control;
mod coverage;
mod description;
mod entry;
mod flush;
pub mod fork;
mod longjmp;
mod process_blackboard;
mod service;
mod stopping;
mod subscription;
mod task;
mod thread;
mod tick;
pub mod tls;
mod usage;
mod windows;

use std::hash::Hash;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use caliper_format::names::Generation;
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
pub use channel::{Channel, ChannelSpec};
use control::Control;
pub use control::stop_calling_thread;
pub use description::Description;
pub use flush::{Cause, Flush};
use process_blackboard::ProcessBlackboard;
pub use service::{
    Amender, CallContext, HookNotice, Moment, Notice, Sample, Service, Setup, ThreadService, Unmeasured,
};
pub use subscription::{Arguments, Callback, Results, Subscriber, Subscription, as_program};
use task::Tasks;
pub use task::{Context, Task};
pub use thread::{Call, Ending, Generator, Marks, Progress, QuickMarks, State, Target, Thread, Which, tier};
use windows::Switch;

use crate::blackboard::Blackboard;
use crate::clock::Clock;
use crate::lock::Lock;
use crate::os;
use crate::settings::{self, Settings};
use crate::tree::{Attribute, Builtin, SharedTree};
use crate::{inform, log, memory, warn};

/// What the runtime tells its owner, on the thread that it is about.
#[derive(Clone, Copy, Debug)]
pub struct Callbacks {
    /// The thread has got a state, so [`Runtime::release_thread`] is due when it ends.
    pub on_first: fn(),
    /// The thread has caught up with a change.
    pub on_refresh: fn(),
}

/// All that the threads of a process share: the tree, the channels, and each thread's state.
pub struct Runtime {
    /// The context tree and the attributes.
    pub tree: &'static SharedTree,
    /// The attributes that every run has.
    pub builtin: Builtin,
    /// The clock.
    pub clock: Clock,
    /// Which built-in names are in use.
    pub generation: Generation,
    /// Whether regions that are left open count as misuse.
    is_strict: bool,
    describes_run: bool,
    process: ProcessBlackboard,
    channels: Lock<Vec<Arc<Channel>>>,
    /// Counts the changes to `channels` and to which of them are active, from 1.
    channels_version: AtomicU64,
    active_channels: AtomicUsize,
    next_channel: AtomicU64,
    control: Control,
    feeding: Lock<()>,
    switch: Switch,
    threads: boxcar::Vec<&'static Thread>,
    idle_threads: Lock<Vec<&'static Thread>>,
    tasks: Tasks,
    clipped: OnceLock<&'static Attribute>,
    can_fence: bool,
    callbacks: Callbacks,
    /// Whether the program has ever asked for a channel's callbacks.
    has_subscriptions: AtomicBool,
    /// Whether this is the child of a `fork` that has not annotated. Hooks leave it alone.
    pub is_dormant: AtomicBool,
    is_own_process: &'static AtomicBool,
    /// Whether a channel without records writes nothing, as in a script that `cali-run` has reached on its way.
    pub skips_empty_output: AtomicBool,
    /// Whether a channel that [covers all](Channel::covers_all) writes in spite of that, since no other process has.
    pub stands_for_run: AtomicBool,
    /// Whether other processes of the run may print reports too, so that each has to name its program.
    pub is_one_of_several: AtomicBool,
    /// Whether any flush has had a record.
    pub has_data: AtomicBool,
    /// Whether one of a channel that covers all has.
    pub has_covered: AtomicBool,
    /// By the monotonic clock, when the `fork` that is under way began, or 0.
    forking_since: AtomicU64,
    /// By the monotonic clock, when samples were last collected.
    collected: AtomicU64,
    /// Whether the process's blackboard has changed since.
    has_process_changed: AtomicBool,
    /// Annotations that were lost because they came from a signal handler that had interrupted another.
    interrupted_calls: AtomicU64,
    misuses: AtomicU64,
    has_ended: AtomicBool,
    /// The identity of the thread that is ending the process, or 0.
    only_writer: AtomicUsize,
    /// `mpi.rank`, which a flush adds to each record that lacks it.
    rank: OnceLock<(NodeId, Value<'static>)>,
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Runtime").finish_non_exhaustive()
    }
}

impl Runtime {
    /// The Caliper release that this library matches, and its own version.
    pub const VERSION: &str = concat!("2.14.0-rs.", env!("CARGO_PKG_VERSION"));

    /// A runtime with no channel. A process has one, because threads find their part of it without being told which.
    pub fn new(settings: &Settings, clock: Clock, callbacks: Callbacks) -> &'static Runtime {
        let mebibytes = |text: &str| text.parse().ok().filter(|size: &usize| (1..=16384).contains(size));
        memory::set_limit(settings.parsed(&settings::MEMORY_LIMIT, "1 to 16384", mebibytes) << 20);
        let tree = &*Box::leak(Box::new(SharedTree::new(settings.attribute_presets(), settings.default_scope())));
        let generation = settings.generation();
        let builtin = Builtin::new(tree, generation);
        let mut process = Blackboard::new(tree);
        let version = tree.create_attribute(
            b"cali.caliper.version",
            Type::String,
            Properties::GLOBAL | Properties::SKIP_EVENTS,
            &[],
        );
        process.set(version, Self::VERSION.into(), 0);
        inform!("Initialized");
        Box::leak(Box::new(Runtime {
            tree,
            builtin,
            clock,
            generation,
            is_strict: settings.flag(&settings::STRICT),
            describes_run: settings.flag(&settings::RUN_METADATA),
            process: ProcessBlackboard::new(process),
            channels: Lock::default(),
            channels_version: 1.into(),
            active_channels: 0.into(),
            next_channel: 0.into(),
            control: Control::default(),
            feeding: Lock::default(),
            switch: Switch::new(settings),
            threads: boxcar::Vec::new(),
            idle_threads: Lock::default(),
            tasks: Tasks::default(),
            clipped: OnceLock::new(),
            can_fence: os::can_fence_all_threads(),
            callbacks,
            has_subscriptions: false.into(),
            is_dormant: false.into(),
            is_own_process: fork::cleared_at_fork(),
            skips_empty_output: false.into(),
            stands_for_run: false.into(),
            is_one_of_several: false.into(),
            has_data: false.into(),
            has_covered: false.into(),
            forking_since: 0.into(),
            collected: 0.into(),
            has_process_changed: false.into(),
            interrupted_calls: 0.into(),
            misuses: 0.into(),
            has_ended: false.into(),
            only_writer: 0.into(),
            rank: OnceLock::new(),
        }))
    }

    /// Counts a call that is lost, such as one from a signal handler that has interrupted another.
    #[cold]
    pub fn drop_call<R>(&self) -> Option<R> {
        self.interrupted_calls.fetch_add(1, Ordering::Relaxed);
        None
    }

    /// `region.clipped`: 1 in the snapshot of a begin or an end at the edge of a collection window, or at a yield.
    fn clipped_attribute(&self) -> &'static Attribute {
        let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::AGGREGATABLE;
        self.clipped.get_or_init(|| self.tree.create_attribute(b"region.clipped", Type::Uint, properties, &[]))
    }

    /// Has all threads but one catch up.
    fn mark_threads_stale(&self, except: Option<&Thread>) {
        let others = self.threads.iter().filter(|(_, thread)| except.is_none_or(|own| !std::ptr::eq(own, **thread)));
        others.for_each(|(_, thread)| thread.gate.mark_stale());
    }

    /// Adds what snapshots show of the process's blackboard.
    fn capture(&self, record: &mut RecordBuf) {
        if let Some(mut process) = self.process.lock() {
            process.capture(record);
        }
    }

    fn has_active_channel(&self) -> bool {
        self.active_channels.load(Ordering::SeqCst) > 0
    }

    fn change_channels(&self, change: impl FnOnce(&mut Vec<Arc<Channel>>)) {
        let mut channels = self.channels.lock();
        change(&mut channels);
        self.active_channels.store(channels.iter().filter(|channel| channel.is_active()).count(), Ordering::SeqCst);
        self.channels_version.fetch_add(1, Ordering::AcqRel);
        self.mark_threads_stale(None);
    }

    /// Gives an attribute these nested values on the process's blackboard, without an event, unless it has a value.
    pub fn provide<'a>(&self, attribute: &'static Attribute, values: impl IntoIterator<Item = Value<'a>>) {
        if let Some(mut process) = self.process.lock()
            && process.get(attribute).is_none()
        {
            values.into_iter().for_each(|value| process.begin(attribute, value));
        }
        self.mark_threads_stale(None);
    }

    /// For [`Sample::process_regions`]. A signal handler may call it.
    pub fn process_regions(&self) -> Option<caliper_format::NodeId> {
        self.process.regions()
    }

    /// From now on, output has `mpi.rank` and `mpi.world.size`. Values that the program has set stay.
    pub fn provide_rank(&self, rank: u32, size: u32) {
        // The other ranks wait for this one's share.
        self.skips_empty_output.store(false, Ordering::Relaxed);
        let of_rank = Properties::PROCESS | Properties::AS_VALUE;
        for (name, properties, number) in [("mpi.rank", of_rank, rank), ("mpi.world.size", Properties::GLOBAL, size)] {
            let attribute =
                self.tree.create_attribute(name.as_bytes(), Type::Int, properties | Properties::SKIP_EVENTS, &[]);
            let Some(value) = Value::from(number).converted(attribute.value_type) else { continue };
            if attribute.is_process_wide() {
                self.provide(attribute, [value]);
            }
            if properties == of_rank && attribute.has(Properties::AS_VALUE) {
                self.rank.get_or_init(|| (attribute.id(), value));
            }
        }
    }

    /// Creates an inactive channel.
    pub fn create_channel(&'static self, spec: ChannelSpec<'_>) -> Arc<Channel> {
        let _control = self.control.take();
        let channel = Arc::new(Channel::new(self, self.next_channel.fetch_add(1, Ordering::Relaxed), spec));
        self.change_channels(|channels| channels.push(channel.clone()));
        channel
    }

    /// Starts or stops a channel's snapshots. The time for which it is stopped is charged to no region.
    pub fn set_active(&'static self, channel: &Channel, active: bool) {
        let _control = self.control.take();
        if channel.is_started() != active {
            // A polled sample has the time at which it is read, so none may wait across the edge.
            if channel.family().any(|member| member.plan.samples == crate::Samples::Polled) {
                self.collect_samples(|_| true);
            }
            if channel.is_active() && self.prepare_to_cover(channel) {
                self.visit_threads(|state, _| {
                    state.refresh();
                    state.prepare_for_flush();
                    state.charge_all(channel);
                });
            }
            let edge = (!channel.is_of_whole_process).then(|| [crate::uptime::elapsed(), crate::uptime::cpu_time()]);
            let (is_in_window, now) = (self.is_in_window(channel), self.clock.now());
            self.change_channels(|_| {
                for member in channel.family() {
                    member.is_started.store(active, Ordering::Relaxed);
                    member.set_active(active && is_in_window, now);
                    member.coverage.note_start(now, is_in_window && edge.is_none());
                    if let Some(times) = edge {
                        member.coverage.note_edge(active, times);
                    }
                }
            });
        }
    }

    /// Removes a channel, with the data that it has not written.
    pub fn delete_channel(&'static self, channel: &Channel) {
        self.finish_callbacks(channel);
        let _control = self.control.take();
        inform!("Releasing channel {}", channel.name);
        self.change_channels(|channels| {
            for member in channel.family() {
                member.stop(self.clock.now());
                channels.retain(|other| other.id != member.id);
            }
        });
        self.visit_threads(|state, _| state.refresh());
    }

    /// The channels that have not been deleted, oldest first.
    pub fn channels(&self) -> Vec<Arc<Channel>> {
        self.channels.lock().clone()
    }

    /// The channel with this id, unless it has been deleted.
    pub fn channel(&self, id: u64) -> Option<Arc<Channel>> {
        self.channels.unless_abandoned()?.iter().find(|channel| channel.id == id).cloned()
    }

    /// The state of the thread with this [`Thread::id`], if it has one.
    pub fn thread_with_id(&self, id: libc::pid_t) -> Option<&'static Thread> {
        let mut threads = self.threads.iter().map(|(_, thread)| *thread);
        threads.find(|thread| thread.id() == Some(id) && thread.is_owned.load(Ordering::SeqCst))
    }

    /// Whether several tasks have waited in regions at once, so that a thread's times can add up to more than its life.
    pub fn has_concurrent_tasks(&self) -> bool {
        self.tasks.have_overlapped()
    }

    /// Reports wrong use of the API, once for each `subject`.
    #[cold]
    pub fn misuse(&self, subject: impl Hash, message: impl FnOnce() -> String) {
        // Threads that outlive the run still end the regions that were closed for them, and so does a program those
        // that were left out.
        if self.has_ended.load(Ordering::Relaxed) || memory::left_out() > 0 {
            return;
        }
        self.misuses.fetch_add(1, Ordering::Relaxed);
        if log::is_first(subject) {
            let message = message();
            warn!("{message}");
            for channel in self.channels() {
                channel.services.iter().for_each(|service| service.misuse(&message));
            }
        }
    }

    /// Reports a region that was open when its thread or the run ended, unless nobody is measuring.
    fn left_open(&self, name: impl FnOnce() -> String) {
        if self.is_strict || self.has_active_channel() {
            let message = format!("{} was left open, and is closed as unfinished", name());
            self.misuse(&message, || message.clone());
        }
    }

    fn forget_misuses(&self) {
        self.misuses.store(0, Ordering::Relaxed);
    }

    /// Whether `CALI_STRICT` asks for a failing exit status.
    pub fn must_fail(&self) -> bool {
        self.is_strict && self.misuses.load(Ordering::Relaxed) > 0
    }
}
