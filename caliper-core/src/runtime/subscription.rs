//! The program's own callbacks on a channel: `Channel::events` of C++.
//!
//! Rule: a callback is the program's code and may call any function of the library. So it runs on a thread of the
//! program, in a call that the program has made, and outside every gate and lock. Those of marks and snapshots wait in
//! the thread's backlog until it has left its gate. Those of a flush run before the flush takes `control`.

use std::any::Any;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering, compiler_fence, fence};
use std::time::{Duration, Instant};

use caliper_format::{Record, RecordBuf, Records, Value};

use super::{Cause, Channel, Runtime, tls};
use crate::event::EventKind;
use crate::lock::Lock;
use crate::os::{self, KeepErrno, NoCancellation};
use crate::tree::Attribute;
use crate::{log, warn};

/// How many snapshots of hooks and of the sampler can wait for [`Callback::ProcessSnapshot`].
const MOST_LATE_SNAPSHOTS: usize = 1 << 18;
/// How long [`Callback::Finish`] waits for other threads to return from their callbacks.
const PATIENCE: Duration = Duration::from_secs(1);

/// A kind of callback. `ChannelEvents.h` has the same numbers, and says when each is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the header describes them")]
pub enum Callback {
    CreateAttribute,
    PreBegin,
    PostBegin,
    PreSet,
    PreEnd,
    AsyncEvent,
    CreateThread,
    ReleaseThread,
    PostInit,
    PreFinish,
    Finish,
    Snapshot,
    ProcessSnapshot,
    PreFlush,
    Flush,
    PostFlush,
    Postprocess,
    WriteOutput,
    TrackMemory,
    UntrackMemory,
    Clear,
}

impl Callback {
    pub(super) const OF_MARKS: &[Callback] = &[Self::PreBegin, Self::PostBegin, Self::PreSet, Self::PreEnd];
    pub(super) const OF_SNAPSHOTS: &[Callback] = &[Self::Snapshot, Self::ProcessSnapshot];
    /// Those that take part in the output.
    pub const OF_FLUSHES: &[Callback] =
        &[Self::PreFlush, Self::Flush, Self::PostFlush, Self::Postprocess, Self::WriteOutput];

    /// The one that comes before a mark changes the blackboard.
    pub(super) fn before(kind: EventKind) -> Callback {
        [Self::PreBegin, Self::PreSet, Self::PreEnd][kind as usize]
    }

    const fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// What a callback is given. Each kind uses only some.
#[derive(Debug, Default)]
pub struct Arguments<'a> {
    /// The attribute that is new, or that a mark is of.
    pub attribute: Option<&'static Attribute>,
    /// The value of the mark. At the finish: whether another callback may still be under way.
    pub value: Option<Value<'a>>,
    /// What has triggered a snapshot, the values of an asynchronous event, or the context of a flush.
    pub info: Record<'a>,
    /// A snapshot, or a record of a flush.
    pub record: Record<'a>,
    /// Gets the values to add to the snapshot, the records to add to the flush, or the record as it is to be.
    pub results: Option<&'a mut Results>,
}

/// The records that callbacks give.
#[derive(Debug, Default)]
pub struct Results {
    /// Those so far.
    pub records: Records,
    next: RecordBuf,
}

impl Results {
    /// Adds the record that `fill` makes of an empty one.
    pub fn add(&mut self, fill: impl FnOnce(&mut RecordBuf)) {
        self.next.clear();
        fill(&mut self.next);
        self.records.push(self.next.view());
    }
}

/// Where a channel's callbacks are.
pub trait Subscriber: Any + Send + Sync {
    /// Runs those of one kind. It must not unwind.
    fn call(&self, callback: Callback, arguments: Arguments<'_>);
}

/// A channel's subscriber, and which of its callbacks exist. It is never freed, and any thread may use it.
pub struct Subscription {
    /// The [`Channel::id`].
    pub channel: u64,
    /// Where the callbacks are.
    pub subscriber: Box<dyn Subscriber>,
    connected: AtomicU32,
    /// The index of the first attribute that it has yet to hear of.
    next_attribute: AtomicU32,
    /// Each trigger with its snapshot, for those that were taken where no callback can run.
    late: Lock<Records>,
    missed: AtomicU32,
    /// What its callbacks have given for the flush at the program's end, which they do not live to see.
    pub(super) last_records: OnceLock<Supplied>,
}

impl std::fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Subscription").field("channel", &self.channel).finish_non_exhaustive()
    }
}

/// Runs the program's code from a step of the library that holds no lock.
#[inline]
pub fn as_program(act: impl FnOnce()) {
    let (_errno, _cancellation) = (KeepErrno::now(), NoCancellation::now());
    let (was_controlling, thread) = (tls::is_controlling(), tls::thread());
    tls::set_controlling(false);
    let was_running = thread.is_some_and(|thread| thread.runs_callback.load(Ordering::Relaxed));
    if let Some(thread) = thread {
        thread.runs_callback.store(true, Ordering::Relaxed);
        // As for a gate, the other side supplies the fence where it can.
        if thread.gate.allows_quick_entry() { compiler_fence(Ordering::SeqCst) } else { fence(Ordering::SeqCst) }
    }
    act();
    if let Some(thread) = thread {
        thread.runs_callback.store(was_running, Ordering::Release);
    }
    tls::set_controlling(was_controlling);
}

impl Subscription {
    /// Whether any of these is connected.
    #[inline]
    pub fn has(&self, callbacks: &[Callback]) -> bool {
        callbacks.iter().any(|callback| self.connected.load(Ordering::SeqCst) & callback.bit() != 0)
    }

    /// Runs the program's code if a callback of this kind is connected. The calling thread must hold no lock.
    pub fn run(&self, callback: Callback, act: impl FnOnce()) {
        // A hook that saw a callback of a snapshot would take another, without end.
        let was_unobserved = Callback::OF_SNAPSHOTS.contains(&callback).then(|| tls::set_unobserved(true));
        // Asked only once the thread counts as running one, so that none can start after the finish.
        as_program(|| _ = self.has(&[callback]).then(act));
        was_unobserved.map(tls::set_unobserved);
    }

    /// The same for the subscriber's own call.
    pub fn call(&self, callback: Callback, arguments: Arguments<'_>) {
        self.run(callback, || self.subscriber.call(callback, arguments));
    }

    /// The same, after which that kind counts as not connected.
    pub fn call_last_time(&self, callback: Callback, arguments: Arguments<'_>) {
        if self.connected.fetch_and(!callback.bit(), Ordering::SeqCst) & callback.bit() != 0 {
            as_program(|| self.subscriber.call(callback, arguments));
        }
    }

    pub(super) fn lacks_attributes(&self, runtime: &Runtime) -> bool {
        self.has(&[Callback::CreateAttribute])
            && runtime.tree.attribute_at(self.next_attribute.load(Ordering::Relaxed)).is_some()
    }

    pub(super) fn tell_of_attributes(&self, runtime: &Runtime) {
        let take = |index| runtime.tree.attribute_at(index).map(|_| index + 1);
        while let Ok(index) = self.next_attribute.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
            let attribute = runtime.tree.attribute_at(index).filter(|attribute| attribute.index == index);
            if attribute.is_some() {
                self.call(Callback::CreateAttribute, Arguments { attribute, ..Arguments::default() });
            }
        }
    }

    /// Keeps a snapshot for [`Callback::ProcessSnapshot`]. Returns whether it is the first that waits.
    pub(super) fn add_late(&self, trigger: Record<'_>, snapshot: Record<'_>) -> bool {
        match self.late.unless_abandoned().filter(|late| late.len() < 2 * MOST_LATE_SNAPSHOTS) {
            Some(mut late) => {
                late.push(trigger);
                late.push(snapshot);
                late.len() == 2
            }
            None => {
                self.missed.fetch_add(1, Ordering::Relaxed);
                false
            }
        }
    }

    pub(super) fn tell_of_late_snapshots(&self) {
        let late = tls::guarded(|| self.late.unless_abandoned().map(|mut late| std::mem::take(&mut *late)));
        let Some(late) = late.flatten() else { return };
        for position in (0..late.len()).step_by(2) {
            let (info, record) = (late.get(position), late.get(position + 1));
            self.call(Callback::ProcessSnapshot, Arguments { info, record, ..Arguments::default() });
        }
        tls::guarded(|| drop(late));
    }

    pub(super) fn forked(&self) {
        if let Some(mut late) = self.late.try_lock() {
            late.clear();
        }
    }
}

/// The records that a channel's callbacks give to one flush.
#[derive(Debug, Default)]
pub(super) struct Supplied {
    pub records: Records,
    /// Whether they have those of the channel's services among them, as edited.
    pub is_all: bool,
}

impl Runtime {
    /// The channel's subscription. If it has none yet, it gets the subscriber that is made.
    pub fn subscribe(&self, channel: &Channel, make: impl FnOnce() -> Box<dyn Subscriber>) -> &'static Subscription {
        channel.subscription.get_or_init(|| {
            let (connected, next_attribute, late, missed, last_records) = Default::default();
            let subscription = Subscription {
                channel: channel.id,
                subscriber: make(),
                connected,
                next_attribute,
                late,
                missed,
                last_records,
            };
            self.has_subscriptions.store(true, Ordering::Relaxed);
            Box::leak(Box::new(subscription))
        })
    }

    /// From now on, the subscriber is called for the callbacks of the kind with this number.
    pub fn connect(&self, subscription: &Subscription, callback: u32) {
        let bit = 1_u32.checked_shl(callback).unwrap_or(0);
        if bit == Callback::CreateAttribute.bit() && !subscription.has(&[Callback::CreateAttribute]) {
            let count = (0..).take_while(|&index| self.tree.attribute_at(index).is_some()).count();
            subscription.next_attribute.store(count as u32, Ordering::Relaxed);
        }
        if subscription.connected.fetch_or(bit, Ordering::SeqCst) & bit == 0 {
            self.change_channels(|_| ());
        }
    }

    /// Calls `act` with the subscription of each channel that has this callback, or of each that has been started.
    #[inline]
    pub fn for_each_subscription(&self, callback: Callback, must_be_started: bool, mut act: impl FnMut(&Subscription)) {
        let mut least = 0;
        let next = |least| {
            let channels = self.channels.unless_abandoned()?;
            let mut later =
                channels.iter().filter(|channel| channel.id >= least && (channel.is_started() || !must_be_started));
            later.find_map(|channel| channel.subscription(&[callback]))
        };
        while self.has_subscriptions.load(Ordering::Relaxed)
            && let Some(subscription) = tls::guarded(|| next(least)).flatten()
        {
            act(subscription);
            least = subscription.channel + 1;
        }
    }

    /// Runs a callback without arguments in each channel that has it.
    pub fn call_all(&self, callback: Callback) {
        self.for_each_subscription(callback, false, |subscription| subscription.call(callback, Arguments::default()));
    }

    /// When the program begins to exit: runs the callbacks of a channel's last flush. That itself comes at the very end,
    /// with what is marked until then, unless they edit each record.
    pub fn call_for_last_flush(&'static self, channel: &Channel) {
        let Some(subscription) = channel.subscription(Callback::OF_FLUSHES) else { return };
        if subscription.has(&[Callback::Postprocess]) {
            self.flush(channel, Cause::Exit, false);
            channel.flushes_on_exit.store(false, Ordering::Relaxed);
            return self.set_active(channel, false);
        }
        self.call_at_flush(channel, Callback::WriteOutput, None);
        if channel.plan.writes() {
            if let Some(records) = self.supplied_records(channel, Cause::Exit) {
                subscription.last_records.get_or_init(|| records);
            }
            self.call_at_flush(channel, Callback::PostFlush, None);
        }
    }

    /// Runs a channel's last callbacks. No other follows them, and none is under way on a thread that has answered.
    pub fn finish_callbacks(&'static self, channel: &Channel) {
        let Some(&subscription) = channel.subscription.get() else { return };
        self.tell_of_late_snapshots(channel);
        // A callback may itself delete the channel.
        subscription.call_last_time(Callback::PreFinish, Arguments::default());
        let (last, start) = (subscription.connected.swap(0, Ordering::SeqCst), Instant::now());
        self.change_channels(|_| ());
        if last & Callback::Finish.bit() == 0 {
            return;
        }
        if self.can_fence {
            os::fence_all_threads();
        }
        let running = || {
            let live = self.threads.iter().map(|(_, thread)| thread).filter(|own| own.is_owned.load(Ordering::SeqCst));
            live.filter(|thread| thread.runs_callback.load(Ordering::SeqCst))
        };
        while running().any(|thread| !thread.is_calling()) && start.elapsed() < PATIENCE {
            os::sleep(Duration::from_micros(50));
        }
        let value = Some(running().next().is_some().into());
        as_program(|| subscription.subscriber.call(Callback::Finish, Arguments { value, ..Arguments::default() }));
    }

    /// Brings in the samples that threads still have, and shows them to [`Callback::ProcessSnapshot`].
    fn tell_of_late_snapshots(&'static self, channel: &Channel) {
        let Some(subscription) = channel.subscription(&[Callback::ProcessSnapshot]) else { return };
        self.collect_for(channel, (Cause::Request, false), false, None, |_| ());
        subscription.tell_of_late_snapshots();
        if let missed @ 1.. = subscription.missed.swap(0, Ordering::Relaxed) {
            warn!(
                "{}: process_snapshot has missed {missed} snapshots, because {MOST_LATE_SNAPSHOTS} were waiting for the program's next mark",
                channel.name
            );
        }
    }

    /// The channel's subscription, if it takes part in a flush for this cause. A checkpoint is on a thread of ours, and
    /// a signal may have come in the middle of the program's `malloc`.
    pub(super) fn subscription_for(&self, channel: &Channel, cause: Cause) -> Option<&'static Subscription> {
        let subscription = channel.subscription(Callback::OF_FLUSHES)?;
        match cause {
            Cause::Request | Cause::Finalize => Some(subscription),
            Cause::Exit if !self.has_ended.load(Ordering::Relaxed) => Some(subscription),
            Cause::Signal { name, .. } if log::is_first((channel.id, name)) => {
                warn!(
                    "{}: the output lacks what its C++ callbacks add or write, since none can run at {name}",
                    channel.name
                );
                None
            }
            _ => None,
        }
    }

    /// The values of the calling thread, the process and the channel.
    fn flush_info(&'static self, channel: &Channel) -> RecordBuf {
        let mut info = RecordBuf::default();
        if let Some(thread) = tls::thread() {
            thread.enter(|state| state.capture_own(&mut info));
            thread.call_back();
        }
        self.capture(&mut info);
        channel.capture(&mut info);
        info
    }

    /// Runs a callback that is given the context of a flush.
    pub(super) fn call_at_flush(&'static self, channel: &Channel, callback: Callback, results: Option<&mut Results>) {
        if let Some(subscription) = channel.subscription(&[callback]) {
            self.tell_of_late_snapshots(channel);
            let info = self.flush_info(channel);
            subscription.call(callback, Arguments { info: info.view(), results, ..Arguments::default() });
        }
    }

    /// Runs the callbacks that come before a channel's records are read.
    pub(super) fn supplied_records(&'static self, channel: &Channel, cause: Cause) -> Option<Supplied> {
        self.call_at_flush(channel, Callback::PreFlush, None);
        channel.subscription(&[Callback::Flush, Callback::Postprocess])?;
        let (mut given, editor) = (Results::default(), channel.subscription(&[Callback::Postprocess]));
        if editor.is_some() {
            self.collect_for(channel, (cause, false), false, None, |flush| {
                flush.records(&mut 0, &mut |record| given.records.push(record));
            });
        }
        self.call_at_flush(channel, Callback::Flush, Some(&mut given));
        let Some(editor) = editor else { return Some(Supplied { records: given.records, is_all: false }) };
        let mut edited = Results::default();
        for record in given.records.iter() {
            let count = edited.records.len();
            editor
                .call(Callback::Postprocess, Arguments { record, results: Some(&mut edited), ..Arguments::default() });
            // The channel has been finished meanwhile.
            if edited.records.len() == count {
                edited.records.push(record);
            }
        }
        Some(Supplied { records: edited.records, is_all: true })
    }
}
