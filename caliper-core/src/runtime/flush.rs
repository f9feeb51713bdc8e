//! Flushes: collecting a channel's data from all threads, and writing it. Threads go on annotating meanwhile.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use caliper_format::{NodeId, Record, RecordBuf, Value, globals};

use super::coverage::Reading;
use super::stopping::visit;
use super::subscription::Supplied;
use super::{Amender, Arguments, Callback, Channel, Description, Runtime, Unmeasured};
use crate::clock::Rate;
use crate::plan::Samples;
use crate::recording::{RecordSink, Replay};
use crate::{inform, warn};

/// Why a channel is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The program asked for it.
    Request,
    /// The run goes on, but might be killed. Only files are written, and later flushes replace them.
    Checkpoint,
    /// MPI is being finalized. The program goes on, and its regions stay open.
    Finalize,
    /// The program is exiting.
    Exit,
    /// A signal, `MPI_Abort`, `_exit` or `exec` is ending the program.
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
    /// Whether it is a checkpoint that only `cali-run` sees, and that must leave the run's result as it is.
    pub is_backup: bool,
    /// For a backup of a profile: each thread's time since its last event, as a snapshot that no buffer has.
    pub open_regions: &'a [RecordBuf],
    /// Converts ticks to time.
    pub rate: Rate,
    reading: Reading,
    /// The blackboard of the thread that asked.
    context: RecordBuf,
    supplied: Option<&'a Supplied>,
}

/// Adds the rank to records that lack it, and what services have for them.
struct Amending<'a> {
    sink: &'a mut dyn RecordSink,
    amenders: Vec<Amender<'a>>,
    rank: Option<(NodeId, Value<'static>)>,
    copy: RecordBuf,
}

impl RecordSink for Amending<'_> {
    #[inline]
    fn record(&mut self, record: Record<'_>) {
        let lacking = self.rank.filter(|(attribute, _)| record.value_types().all(|(own, _)| own != *attribute));
        if self.amenders.is_empty() && lacking.is_none() {
            return self.sink.record(record);
        }
        self.copy.copy_from(record);
        if let Some((attribute, rank)) = lacking {
            self.copy.push(attribute, rank);
        }
        self.amenders.iter_mut().for_each(|amend| amend(&mut self.copy));
        self.sink.record(self.copy.view());
    }

    fn segment(&mut self, replay: &mut Replay<'_>, bytes: &mut &[u8], extra: Option<NodeId>) {
        match self.amenders.is_empty() {
            true => self.sink.segment(replay, bytes, extra),
            false => (|record: Record<'_>| self.record(record)).segment(replay, bytes, extra),
        }
    }
}

impl Flush<'_> {
    fn write(&self) {
        if ![0, crate::os::thread_identity()].contains(&self.runtime.only_writer.load(Ordering::SeqCst)) {
            return;
        }
        let (mut services, needs_findings) =
            (self.channel.family().flat_map(|member| &member.services), self.runtime.needs_findings());
        let has_records = !self.open_regions.is_empty()
            || self.supplied.is_some_and(|supplied| !supplied.records.is_empty())
            || services.any(|service| if needs_findings { service.has_findings() } else { service.has_records() });
        self.runtime.has_data.fetch_or(has_records, Ordering::Relaxed);
        self.runtime.has_covered.fetch_or(has_records && self.channel.covers_all, Ordering::Relaxed);
        if has_records || !self.runtime.skips_empty_output.load(Ordering::Relaxed) {
            self.channel.services.iter().for_each(|service| service.write(self));
        }
    }

    /// Whether it can go on where an earlier flush has stopped.
    pub fn only_appends(&self) -> bool {
        self.channel.plan.only_appends()
            && self.supplied.is_none()
            && self.channel.subscription(&[Callback::Flush, Callback::Postprocess]).is_none()
    }

    /// Gives the channel's records to `sink`. Where it [only appends](Flush::only_appends), they start at `mark`, which is
    /// 0 at first and then as the last call left it.
    pub fn records(&self, mark: &mut u64, mut sink: &mut dyn FnMut(Record<'_>)) {
        self.records_into(mark, &mut sink);
    }

    /// The same for any sink.
    pub fn records_into(&self, mark: &mut u64, sink: &mut dyn RecordSink) {
        // Records that callbacks have edited were amended before.
        let services = if self.supplied.is_some_and(|own| own.is_all) { &[] } else { &self.channel.services[..] };
        let amenders = services.iter().filter_map(|service| service.amender(self)).collect();
        let mut sink = Amending { sink, amenders, rank: self.runtime.rank.get().copied(), copy: RecordBuf::default() };
        services.iter().for_each(|service| service.records(self, mark, &mut sink));
        self.supplied.into_iter().flat_map(|own| own.records.iter()).for_each(|record| sink.record(record));
    }

    /// The same flush of the channel's companion, if it has one.
    pub fn of_companion(&self) -> Option<Flush<'_>> {
        Some(Flush {
            channel: self.channel.companion.as_deref()?,
            open_regions: &[],
            context: RecordBuf::default(),
            supplied: None,
            ..*self
        })
    }

    /// A value from a buffer as it is written: ticks become time.
    #[inline]
    pub fn finished<'v>(&self, attribute: NodeId, value: Value<'v>) -> Value<'v> {
        self.runtime.tree.attribute(attribute).finished(value, &self.rate)
    }

    /// What turns the segments of the channel's journals into records.
    pub fn replay(&self) -> Replay<'_> {
        Replay::new(&self.channel.plan, self.runtime.tree, self.rate, self.runtime.rank.get().copied())
    }

    /// Whether the time for writing is up.
    pub fn is_overdue(&self) -> bool {
        matches!(self.cause, Cause::Signal { deadline, .. } if Instant::now() > deadline)
    }

    /// The wall time and the CPU time before the channel's start, if its data stands for that and has no durations.
    pub fn time_before_start(&self) -> Option<[Duration; 2]> {
        (!self.channel.plan.has_durations()).then(|| self.lead_in())
    }

    /// The same whether or not it has durations. They are zero if its data does not stand for that time.
    pub fn lead_in(&self) -> [Duration; 2] {
        let wall = Duration::from_nanos(self.rate.nanoseconds(self.runtime.lead_in(self.channel, &self.rate)));
        [wall, self.channel.coverage.lead_in_cpu_time()]
    }

    /// The wall time and the CPU time that the process had had when the channel's run began. Mostly they are zero.
    pub fn origin(&self) -> [Duration; 2] {
        self.channel.coverage.origin()
    }

    /// The wall time and the CPU time of the run.
    pub fn run_times(&self) -> [Duration; 2] {
        self.channel.coverage.of_run([self.runtime.elapsed_at(self.reading.now, &self.rate), self.reading.cpu])
    }

    /// For how long the run has lasted.
    pub fn elapsed(&self) -> Duration {
        self.run_times()[0]
    }

    /// The stretches of the run that the channel's data stands for, counted from its start.
    pub fn collected(&self) -> Vec<[Duration; 2]> {
        let now = self.reading.now;
        let elapsed = self.runtime.elapsed_at(now, &self.rate).saturating_sub(self.origin()[0]);
        let at = |time| elapsed.saturating_sub(Duration::from_nanos(self.rate.nanoseconds(now.saturating_sub(time))));
        let lead_in = self.runtime.lead_in(self.channel, &self.rate);
        self.channel.kept_windows(now, lead_in).into_iter().map(|window| window.map(at)).collect()
    }

    /// What the channel's services have not been able to measure.
    pub fn unmeasured(&self) -> impl Iterator<Item = Unmeasured> {
        self.channel.services.iter().filter_map(|service| service.unmeasured())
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

    /// All values of the thread that asked for the flush, of the process and of the channel.
    pub fn context(&self) -> RecordBuf {
        let mut context = self.context.clone();
        self.runtime.capture(&mut context);
        self.channel.capture(&mut context);
        context
    }

    /// The values that describe the run. Ask after the records, so that it counts any that were dropped.
    pub fn globals(&self) -> RecordBuf {
        let (runtime, channel) = (self.runtime, self.channel);
        let mut description = Description::new(runtime, Some(channel));
        channel.services.iter().for_each(|service| service.describe(self, &mut description));
        description.add_run();
        let (reading, rate, [elapsed, cpu]) = (self.reading, &self.rate, self.run_times());
        for (name, time) in [
            (globals::ELAPSED, Some(elapsed)),
            (globals::CPU, Some(cpu)),
            (globals::UNRECORDED, runtime.unrecorded(channel, reading, rate)),
        ] {
            if let Some(time) = time {
                description.add_changing(name, Value::Double(time.as_secs_f64()));
            }
        }
        description.add_changing(globals::PID, Value::Uint(std::process::id().into()));
        if let Some(&(_, rank)) = runtime.rank.get() {
            description.add_changing(globals::RANK, rank);
        }
        let reason = match self.cause {
            Cause::Request => "flush",
            Cause::Checkpoint => "checkpoint",
            Cause::Finalize => "MPI_Finalize",
            Cause::Exit => "exit",
            Cause::Signal { name, .. } => name,
        };
        description.add(globals::END_REASON, reason.into(), &[]);
        if let Some(windows) = runtime.windows(channel, &self.rate) {
            let windows: Vec<_> = windows.iter().map(|[from, until]| format!("{from}-{until}")).collect();
            description.add("cali.collection.windows", windows.join(",").as_str().into(), &[]);
        }
        let snapshots = channel.family().map(|member| member.dropped.load(Ordering::Relaxed)).sum();
        let calls = runtime.interrupted_calls.load(Ordering::Relaxed);
        for (name, count) in [
            ("cali.dropped.snapshots", snapshots),
            ("cali.dropped.calls", calls),
            ("cali.dropped.marks", crate::memory::left_out()),
        ] {
            if count > 0 {
                description.add(name, count.into(), &[]);
            }
        }
        description.finish()
    }
}

impl Runtime {
    /// The global values of the process, and those that a channel has besides.
    pub fn globals(&'static self, channel: Option<&Channel>) -> RecordBuf {
        Description::new(self, channel).finish()
    }

    /// Collects all that threads have for a channel, and lets `act` read it.
    pub fn collect<R>(
        &'static self,
        channel: &Channel,
        cause: Cause,
        clear: bool,
        act: impl FnOnce(&Flush<'_>) -> R,
    ) -> R {
        let subscription = self.subscription_for(channel, cause);
        let supplied = subscription.and_then(|_| self.supplied_records(channel, cause));
        let supplied = supplied.as_ref().or_else(|| channel.subscription.get()?.last_records.get());
        let result = self.collect_for(channel, (cause, false), clear, supplied, act);
        if subscription.is_some() {
            self.call_at_flush(channel, Callback::PostFlush, None);
        }
        Self::tell_of_clearing(channel, clear);
        result
    }

    /// Empties a channel's buffers without writing them.
    pub fn clear(&'static self, channel: &Channel, cause: Cause) {
        self.collect_for(channel, (cause, false), true, None, |_| ());
        Self::tell_of_clearing(channel, true);
    }

    fn tell_of_clearing(channel: &Channel, clear: bool) {
        if let Some(subscription) = channel.subscription(&[Callback::Clear]).filter(|_| clear) {
            subscription.call(Callback::Clear, Arguments::default());
        }
    }

    pub(super) fn collect_for<R>(
        &'static self,
        channel: &Channel,
        (cause, is_backup): (Cause, bool),
        clear: bool,
        supplied: Option<&Supplied>,
        act: impl FnOnce(&Flush<'_>) -> R,
    ) -> R {
        channel.family().flat_map(|member| &member.services).for_each(|service| service.drain(cause));
        let _control = self.control.take();
        let (mut context, mut open_regions) = (RecordBuf::default(), Vec::new());
        if channel.family().any(|member| member.plan.samples != Samples::None) {
            self.collect_samples(|_| true);
        }
        let (covers_all, main) = (self.prepare_to_cover(channel), crate::os::main_thread_id());
        let (mut peeked, mut is_whole, mut is_first) = (0, false, true);
        let leaves_regions_open = match cause {
            Cause::Checkpoint | Cause::Finalize => true,
            Cause::Exit => !self.has_ended.load(Ordering::Relaxed),
            _ => false,
        };
        self.visit_threads(|state, is_caller| {
            state.prepare_for_flush();
            if covers_all || leaves_regions_open {
                state.refresh();
                state.charge_other_flows(
                    channel,
                    std::mem::take(&mut is_first),
                    is_backup.then_some(&mut open_regions),
                );
            }
            let before = open_regions.len();
            if covers_all {
                match is_backup {
                    true => open_regions.extend(state.peek_all(channel)),
                    false => state.charge_all(channel),
                }
            } else if leaves_regions_open {
                match is_backup {
                    true => open_regions.extend(state.peek_open_region(channel)),
                    false => state.charge_open_region(channel),
                }
            }
            is_whole |= covers_all && state.thread().id() == Some(main);
            if let Some([until_latest, until_now]) = state.recorded_time(channel, main) {
                channel.coverage.note_recorded(until_latest);
                peeked = peeked.max(if open_regions.len() > before { until_now } else { 0 });
            }
            state.hand_over(|other| channel.family().any(|member| member.id == other.id));
            if is_caller {
                state.capture_own(&mut context);
            }
        });
        if cause != Cause::Checkpoint && self.has_stuck_thread() {
            warn!("A thread is stuck inside an annotation, so its latest data is missing from this flush");
        }
        let services = || channel.family().flat_map(|member| &member.services);
        // What has come since the callbacks were given the records stays for the next flush.
        if !supplied.is_some_and(|supplied| supplied.is_all) {
            services().for_each(|service| service.seal());
        }
        let (open_regions, rate) = (&open_regions[..], self.clock.rate());
        let reading = self.read_clocks(channel, peeked, is_whole);
        let result =
            act(&Flush { runtime: self, channel, cause, is_backup, open_regions, rate, reading, context, supplied });
        if clear {
            channel.coverage.restart(reading);
            if let Some(companion) = channel.companion.as_deref() {
                companion.coverage.restart(self.read_clocks(companion, 0, false));
            }
            services().for_each(|service| service.clear());
        }
        result
    }

    /// Writes a [backup](Flush::is_backup) of a channel's output.
    pub fn back_up(&'static self, channel: &Channel) {
        self.collect_for(channel, (Cause::Checkpoint, true), false, None, |flush| flush.write());
    }

    /// Writes a channel's output. With `clear`, its buffers then start again.
    pub fn flush(&'static self, channel: &Channel, cause: Cause, clear: bool) {
        inform!("{}: Flushing Caliper data", channel.name);
        if self.subscription_for(channel, cause).is_some() {
            self.call_at_flush(channel, Callback::WriteOutput, None);
        }
        if channel.plan.writes() {
            self.collect(channel, cause, clear, |flush| flush.write());
        } else {
            // Nothing reads the records, so no callback is asked for any.
            self.collect_for(channel, (cause, false), clear, None, |flush| flush.write());
            Self::tell_of_clearing(channel, clear);
        }
        channel.is_written.store(cause != Cause::Checkpoint, Ordering::Relaxed);
        if let count @ 1.. = self.interrupted_calls.load(Ordering::Relaxed)
            && cause != Cause::Checkpoint
        {
            warn!(
                "{count} calls were dropped, because they came from a signal handler that had interrupted another, during a long fork, or while another thread was stuck in one"
            );
        }
    }

    /// Waits for a flush that is under way. From then on, those of other threads write nothing.
    pub fn keep_output_from_others(&self, is_kept: bool) {
        let _control = self.control.take();
        self.only_writer.store(if is_kept { crate::os::thread_identity() } else { 0 }, Ordering::SeqCst);
    }

    /// Closes the regions that are still open, on every thread, for the last flushes of the run, if any `will_write`.
    pub fn end_run(&'static self, will_write: bool, cause: Cause) {
        if !will_write && !self.is_strict {
            return;
        }
        let _control = self.control.take();
        let mut covering = self.channels();
        covering.retain(|channel| self.prepare_to_cover(channel));
        // All threads stay stopped until the end is known, or one would be warned about a region that was closed for it.
        let mut stopped = self.stop_all(Some(cause));
        for (position, thread) in stopped.iter_mut().enumerate() {
            visit(thread, |state, _| {
                state.refresh();
                if position == 0 {
                    state.finish_waiting_tasks();
                }
                state.close_regions();
                if position == 0 {
                    state.close_process_regions();
                }
                covering.iter().for_each(|channel| state.charge_all(channel));
            });
        }
        self.has_ended.store(true, Ordering::Relaxed);
        // What threads do from now on would only lengthen the last flush.
        self.change_channels(|channels| channels.iter().for_each(|channel| channel.end(self.clock.now())));
    }
}
