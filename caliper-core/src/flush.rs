//! Flushes: collecting a channel's data from all threads, and writing it. Threads go on annotating meanwhile.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use caliper_format::{Properties, Record, RecordBuf, Value};

use crate::clock::Rate;
use crate::gate::Visit;
use crate::os::{self, HeldSignals};
use crate::{Channel, Runtime, State, Thread, inform, tls, warn};

/// How long a flush waits for a thread to finish an annotation. Only one that is stopped takes longer.
const PATIENCE: Duration = Duration::from_secs(5);

/// Why a channel is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The program asked for it.
    Request,
    /// The run goes on, but might be killed. Only files are written, and later flushes replace them.
    Checkpoint,
    /// The program is exiting.
    Exit,
    /// A signal is ending the program.
    Signal {
        /// Such as `SIGTERM`.
        name: &'static str,
        /// When writing has to stop, so that the files can still be completed.
        deadline: Instant,
    },
}

/// One flush of one channel, as its services see it.
#[derive(Debug)]
pub struct Flush<'a> {
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The channel.
    pub channel: &'a Channel,
    /// Why it is written.
    pub cause: Cause,
    /// Converts ticks to time.
    pub rate: Rate,
    /// The blackboard of the thread that asked.
    context: RecordBuf,
}

impl Flush<'_> {
    /// Gives the channel's records to `sink`. Where the channel [only appends](Channel::only_appends), they start at
    /// `mark`, which is 0 at first and then as the last call left it.
    pub fn records(&self, mark: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {
        self.channel.services.iter().for_each(|service| service.records(self, mark, sink));
    }

    /// A value from a buffer as it is written: ticks become time.
    #[inline]
    pub fn finished<'v>(&self, attribute: caliper_format::NodeId, value: Value<'v>) -> Value<'v> {
        match (value, self.runtime.tree.attribute(attribute).time_unit) {
            (Value::Uint(ticks), Some(unit)) => self.rate.convert(ticks, unit),
            _ => value,
        }
    }

    /// Whether the time for writing is up.
    pub fn is_overdue(&self) -> bool {
        matches!(self.cause, Cause::Signal { deadline, .. } if Instant::now() > deadline)
    }

    /// Whether any region had to be closed for the program.
    pub fn has_unfinished(&self) -> bool {
        self.channel.has_unfinished.load(Ordering::Relaxed)
    }

    /// Counts snapshots that the output lacks, and tells the user why.
    pub fn report_dropped(&self, count: u64, why: &str) {
        if count > 0 {
            self.channel.dropped.fetch_add(count, Ordering::Relaxed);
            warn!("{}: {count} snapshots were dropped, because {why}", self.channel.name);
        }
    }

    /// All values of the process's and the channel's blackboards, and of the thread that asked for the flush.
    pub fn context(&self) -> RecordBuf {
        let mut context = self.context.clone();
        for blackboard in [&self.runtime.process, &self.channel.blackboard] {
            blackboard.unless_abandoned().into_iter().for_each(|blackboard| blackboard.capture(&mut context));
        }
        context
    }

    /// The values that describe the run. Ask after the records, so that it counts any that were dropped.
    pub fn globals(&self) -> RecordBuf {
        let (runtime, channel) = (self.runtime, self.channel);
        let reason = match self.cause {
            Cause::Request => "flush",
            Cause::Checkpoint => "checkpoint",
            Cause::Exit => "exit",
            Cause::Signal { name, .. } => name,
        };
        channel.set_global(runtime, "cali.end.reason", reason.into());
        for (name, count) in
            [("cali.dropped.snapshots", &channel.dropped), ("cali.dropped.calls", &runtime.interrupted_calls)]
        {
            if let count @ 1.. = count.load(Ordering::Relaxed) {
                channel.set_global(runtime, name, count.into());
            }
        }
        runtime.globals_of(self.context().view())
    }
}

impl Runtime {
    /// The global values of the process.
    pub fn globals(&self) -> RecordBuf {
        let mut context = RecordBuf::default();
        self.process.unless_abandoned().into_iter().for_each(|process| process.capture(&mut context));
        self.globals_of(context.view())
    }

    fn globals_of(&self, record: Record<'_>) -> RecordBuf {
        let is_global = |id| self.tree.attribute(id).has(Properties::GLOBAL);
        let mut globals = RecordBuf::default();
        globals.assign(record, is_global);
        globals.nodes.retain_mut(|id| {
            let nodes: Vec<_> = self.tree.get(*id).branch().filter(|node| is_global(node.attribute)).collect();
            let tip =
                nodes.into_iter().rfold(None, |parent, node| Some(self.tree.child(parent, node.attribute, node.value)));
            tip.map(|tip| *id = tip.id).is_some()
        });
        globals
    }

    /// Stops every thread outside its gate, and returns the claims on those that could be stopped. Needs `control`.
    pub(crate) fn stop_threads(&self) -> impl Iterator<Item = (Visit<'static, State>, &'static Thread)> + use<> {
        let visits: Vec<_> = self.threads.iter().map(|(_, &thread)| (thread.gate.announce(), thread)).collect();
        let is_other = |thread: &Thread| thread.is_owned.load(Ordering::SeqCst) && !is_own(thread);
        if self.can_fence && visits.iter().any(|(_, thread)| is_other(thread)) {
            os::fence_all_threads();
        }
        let start = Instant::now();
        visits.into_iter().filter(move |(visit, thread)| {
            let is_stopped = || crate::control::has_stopped(thread);
            let has_left =
                visit.wait(|| !is_own(thread) && !is_stopped() && start.elapsed() < PATIENCE) || is_stopped();
            if !has_left {
                warn!("A thread is stuck inside an annotation, so its latest data is missing from this flush");
            }
            has_left
        })
    }

    /// Calls `act` with the state of each thread, and whether that is the calling one. Needs `control`.
    pub(crate) fn visit_threads(&self, mut act: impl FnMut(&mut State, bool)) {
        let _signals = HeldSignals::all();
        for (mut visit, thread) in self.stop_threads().filter(|(_, thread)| thread.is_owned.load(Ordering::SeqCst)) {
            // SAFETY: `stop_threads` gives only threads that have left or have stopped for good.
            unsafe { visit.with(|state| act(state, is_own(thread))) };
        }
    }

    /// Collects all that threads have for a channel, and lets `act` read it.
    pub fn collect<R>(
        &'static self,
        channel: &Channel,
        cause: Cause,
        clear: bool,
        act: impl FnOnce(&Flush<'_>) -> R,
    ) -> R {
        let _control = self.control.take();
        let mut context = RecordBuf::default();
        let signals = HeldSignals::all();
        self.visit_threads(|state, is_caller| {
            if cause == Cause::Checkpoint {
                state.refresh();
                state.charge_open_region(channel);
            }
            state.hand_over(|other| other.id == channel.id);
            if is_caller {
                state.capture_own(&mut context);
            }
        });
        channel.services.iter().for_each(|service| service.seal());
        drop(signals);
        let _signals = HeldSignals::for_writing();
        let result = act(&Flush { runtime: self, channel, cause, rate: self.clock.rate(), context });
        if clear {
            let _signals = HeldSignals::all();
            channel.services.iter().for_each(|service| service.clear());
        }
        result
    }

    /// Writes a channel's output. With `clear`, its buffers then start again.
    pub fn flush(&'static self, channel: &Channel, cause: Cause, clear: bool) {
        inform!("{}: Flushing Caliper data", channel.name);
        self.collect(channel, cause, clear, |flush| channel.services.iter().for_each(|service| service.write(flush)));
        if let count @ 1.. = self.interrupted_calls.load(Ordering::Relaxed)
            && cause != Cause::Checkpoint
        {
            warn!("{count} calls were dropped, because they came from a signal handler that had interrupted another");
        }
    }

    /// Closes the regions that are still open, on every thread, for the last flushes of the run, if any `will_write`.
    pub fn end_run(&self, will_write: bool) {
        if !will_write && !self.is_strict {
            return;
        }
        let _control = self.control.take();
        let mut has_closed_process = false;
        // All threads stay stopped until the end is known, or one would be warned about a region that was closed for it.
        let _signals = HeldSignals::all();
        let mut stopped: Vec<_> =
            self.stop_threads().filter(|(_, thread)| thread.is_owned.load(Ordering::SeqCst)).collect();
        for (visit, _) in &mut stopped {
            let close = |state: &mut State| {
                state.refresh();
                state.close_regions();
                if !std::mem::replace(&mut has_closed_process, true) {
                    state.close_process_regions();
                }
            };
            // SAFETY: `stop_threads` gives only threads that have left or have stopped for good.
            unsafe { visit.with(close) };
        }
        self.has_ended.store(true, Ordering::Relaxed);
        // What threads do from now on would only lengthen the last flush.
        self.change_plan(|channels| channels.iter().for_each(|channel| channel.set_active(false, self.clock.now())));
    }
}

pub(crate) fn is_own(thread: &Thread) -> bool {
    tls::thread().is_some_and(|own| std::ptr::eq(own, thread))
}
