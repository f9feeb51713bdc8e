//! Which channels are written, and in what order: on request, at a checkpoint, in `MPI_Finalize` and at the end.
//!
//! No checkpoint overlaps the end, or follows the final report across ranks. The callers are the guardian and threads
//! that are outside their own state, since a flush waits for all threads.

use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_core::lock::is_abandoned;
use caliper_core::{Cause, Channel, descriptors, fork, inform, os};
use caliper_services::{Receipt, backup, mpi, with_receipts};

use super::process::{LIFECYCLE_LOCK, Process};
use super::run_log;

/// Once it is set, the reports across ranks need no more checkpoints.
static IS_FINALIZING: AtomicBool = AtomicBool::new(false);

/// Writes channels because the program has asked for it.
pub(crate) fn flush_channels<'a>(process: &Process, channels: impl IntoIterator<Item = &'a Channel>, clear: bool) {
    mpi::notice(Some(process.runtime));
    channels.into_iter().for_each(|channel| process.runtime.flush(channel, Cause::Request, clear));
    mpi::meet(process.runtime);
}

fn is_final(channel: &Channel) -> bool {
    channel.plan.has(&mpi::RANKS) && IS_FINALIZING.load(Ordering::SeqCst)
}

/// Leaves for `cali-run` what a signal would make the process write now.
pub(super) fn back_up(process: &Process) {
    backup::keep_beside(run_log::path());
    for channel in process.runtime.channels().iter().filter(|channel| channel.plan.writes()) {
        let _lock = LIFECYCLE_LOCK.unless_abandoned();
        let has_news = channel.is_active() || !channel.is_written();
        if is_due(channel, Cause::Checkpoint)
            && has_news
            && !is_final(channel)
            && !process.has_ended.load(Ordering::SeqCst)
        {
            process.runtime.back_up(channel);
        }
    }
    run_log::report(process);
}

pub(super) fn checkpoint(process: &Process, channel: &Channel) {
    let _lock = LIFECYCLE_LOCK.unless_abandoned();
    if channel.is_started() && !is_final(channel) {
        // A checkpoint is never the last word.
        channel.flushes_on_exit.store(true, Ordering::Relaxed);
        process.runtime.flush(channel, Cause::Checkpoint, false);
    }
}

fn checkpoint_each(process: &Process, is_wanted: impl Fn(&Channel) -> bool) {
    for channel in process.runtime.channels().iter().filter(|channel| channel.plan.writes()) {
        let _lock = LIFECYCLE_LOCK.unless_abandoned();
        let has_news = channel.is_active() || !channel.is_written();
        if is_wanted(channel) && has_news && !is_final(channel) && !process.has_ended.load(Ordering::SeqCst) {
            process.runtime.flush(channel, Cause::Checkpoint, false);
        }
    }
}

/// For the channels that are written at the end and have no checkpoints of their own.
pub(super) fn checkpoint_all(process: &Process) {
    checkpoint_each(process, |channel| channel.checkpoint_interval.is_none() && is_due(channel, Cause::Exit));
}

/// For all that a signal would make the process write, because the user has asked for that.
pub(super) fn checkpoint_now(process: &Process) -> Vec<Receipt> {
    // Nothing would replace the checkpoint, so it would change the program's own result.
    let is_settled = |channel: &Channel| channel.is_written() && !channel.flushes_on_exit.load(Ordering::Relaxed);
    let is_wanted = |channel: &Channel| is_due(channel, Cause::Checkpoint) && !is_settled(channel);
    let mut receipts = descriptors::impatiently(|| with_receipts(|| checkpoint_each(process, is_wanted)));
    for channel in process.runtime.channels().iter().filter(|it| it.plan.writes() && it.is_active() && is_settled(it)) {
        receipts
            .push(Receipt::Failure(format!("the program has written {} itself, and that result stays", channel.name)));
    }
    run_log::report(process);
    receipts
}

/// Writes the channels that need MPI, while it still works.
pub(super) fn at_mpi_finalize(process: &Process) {
    IS_FINALIZING.store(true, Ordering::SeqCst);
    // A checkpoint that is under way must not come after the report.
    drop(LIFECYCLE_LOCK.unless_abandoned());
    mpi::align_unless_meeting();
    for channel in process.runtime.channels().iter().filter(|_| !process.is_idle_child()) {
        let is_configured = process.configured_channels().any(|configured| configured.id == channel.id);
        let (has_ranks, is_of_world) = (channel.plan.has(&mpi::RANKS), mpi::is_of_world(channel));
        let is_due = channel.flushes_on_exit.load(Ordering::Relaxed) && (is_configured || !channel.is_written());
        if is_of_world && is_due || channel.plan.has(&mpi::FINALIZE) && has_ranks == is_of_world {
            // The wait for the others may be long.
            if is_of_world && channel.checkpoint_interval.is_some() && mpi::has_other_ranks() {
                process.runtime.flush(channel, Cause::Checkpoint, false);
            }
            process.runtime.flush(channel, Cause::Finalize, false);
        }
    }
    mpi::meet_finally(process.runtime);
    for channel in
        process.runtime.channels().iter().filter(|channel| channel.plan.has(&mpi::RANKS) && channel.is_written())
    {
        channel.flushes_on_exit.store(false, Ordering::Relaxed);
        run_log::note_final_report();
    }
}

/// The lock of the lifecycle, for a thread that a `fork` may be waiting for.
pub(super) fn lock_for_end() -> Option<MutexGuard<'static, ()>> {
    let start = Instant::now();
    loop {
        let lock = LIFECYCLE_LOCK.try_lock();
        if lock.is_some() || is_abandoned() && start.elapsed() > Duration::from_millis(300) {
            return lock;
        }
        fork::take_over_if_stuck();
        os::sleep(Duration::from_micros(50));
    }
}

/// [`end_run`] for a process that is about to go. A flush of another thread would be cut off in the middle.
pub(super) fn end_process(process: &Process, cause: Cause) {
    let _lock = lock_for_end();
    write_last(process, cause);
    process.runtime.keep_output_from_others(true);
}

/// Closes what is open and writes the channels, once.
pub(super) fn end_run(process: &Process, cause: Cause) {
    let _lock = lock_for_end();
    write_last(process, cause);
}

fn write_last(process: &Process, cause: Cause) {
    if process.has_ended.swap(true, Ordering::SeqCst) && !is_abandoned() {
        return;
    } else if process.is_idle_child() {
        return run_log::report_usage(process);
    }
    let (channels, start) = (process.runtime.channels(), Instant::now());
    let mut due: Vec<_> = channels.iter().filter(|channel| is_due(channel, cause)).collect();
    if process.has_launcher && due.iter().any(|channel| channel.covers_all) {
        let is_only_one = run_log::is_only_one_to_cover();
        process.runtime.stands_for_run.store(is_only_one, Ordering::Relaxed);
        process.runtime.is_one_of_several.store(!is_only_one, Ordering::Relaxed);
    }
    process.runtime.end_run(!due.is_empty(), cause);
    if cause == Cause::Exit && !due.is_empty() {
        mpi::notice(Some(process.runtime));
    }
    run_log::around_writing(process, || {
        mpi::write_waiting(process.runtime, cause);
        // Where time or room is short, a long trace must not keep the profiles from being written.
        due.sort_by_key(|channel| channel.plan.only_appends());
        for channel in due {
            process.runtime.flush(channel, cause, false);
            channel.flushes_on_exit.store(false, Ordering::Relaxed);
        }
        if let Some(folder) = backup::discard() {
            run_log::append(&format!("written {folder}\n"));
        }
    });
    if cause == Cause::Exit {
        process.runtime.log_usage();
    }
    inform!("Finished");
    let_others_write(cause, start);
}

/// Whether a channel is written when the process ends for this cause.
pub(super) fn is_due(channel: &Channel, cause: Cause) -> bool {
    let is_own_choice = matches!(cause, Cause::Exit | Cause::Signal { name: "_exit" | "exec", .. });
    channel.flushes_on_exit.load(Ordering::Relaxed) || channel.is_started() && !is_own_choice
}

/// After the output has been written for a signal. Open MPI kills all ranks as soon as one has died of its SIGTERM, and
/// else after a second.
fn let_others_write(cause: Cause, since: Instant) {
    if matches!(cause, Cause::Signal { name: "SIGTERM", .. }) && mpi::has_other_ranks() {
        os::sleep(Duration::from_millis(900).saturating_sub(since.elapsed()));
    }
}
