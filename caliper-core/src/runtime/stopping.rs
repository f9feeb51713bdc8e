//! Stopping other threads outside their gates, to use their states. The caller has `control`.
//!
//! A thread can be held inside a mark for any time, by a garbage collector's signal for one. The collector may be
//! marking too, so no thread is kept waiting at its own gate for more than a moment on account of another.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{CallContext, Cause, Runtime, State, Thread};
use crate::gate::Visit;
use crate::os;

/// How long a thread is given to finish a mark, and how long if it is known to be [held](Thread::is_held).
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_IF_HELD: Duration = Duration::from_secs(1);
/// How long the others wait for it.
const MOMENT: Duration = Duration::from_millis(20);

/// A thread that is stopped, with the claim on it.
pub(super) type Stopped = (Visit<'static, State>, &'static Thread);

/// A test of whether to go on waiting for a thread to finish its mark, which gives up sooner if that is held.
pub(super) fn patience_with(thread: &Thread, start: Instant, if_held: Duration) -> impl Fn() -> bool {
    let checked = std::cell::Cell::new(None);
    move || {
        let waited = start.elapsed();
        let is_held = match checked.get() {
            None if waited > if_held => {
                checked.set(Some((waited, thread.id().and_then(os::cpu_time_of))));
                false
            }
            Some((latest, cpu_time)) if waited > latest + Duration::from_millis(2) => {
                checked.set(Some((waited, cpu_time)));
                thread.is_held(cpu_time)
            }
            _ => false,
        };
        waited < PATIENCE && !is_held && !thread.has_stopped.load(Ordering::SeqCst)
    }
}

/// Waits for a thread for a moment, counted from `start`.
fn leaves_soon((visit, thread): &Stopped, start: Instant, moment: Duration) -> bool {
    let is_given_up = || thread.has_stopped.load(Ordering::SeqCst) || thread.is_stuck.load(Ordering::SeqCst);
    let has_left = visit.wait(|| !thread.is_calling() && !is_given_up() && start.elapsed() < moment);
    if has_left {
        thread.is_stuck.store(false, Ordering::SeqCst);
    }
    has_left || thread.has_stopped.load(Ordering::SeqCst)
}

/// Waits for a thread for as long as it may need, the first time that it is stuck. All count from one `start`.
fn leaves_at_last((visit, thread): &Stopped, start: Instant, if_held: Duration) -> bool {
    let is_known = thread.is_calling() || thread.is_stuck.load(Ordering::SeqCst);
    let has_left = !is_known && visit.wait(patience_with(thread, start, if_held));
    thread.is_stuck.store(!has_left, Ordering::SeqCst);
    // It says itself when it has gone on.
    thread.gate.mark_stale();
    has_left || thread.has_stopped.load(Ordering::SeqCst)
}

impl Runtime {
    /// Claims each thread that `is_wanted`, which may still be inside its gate.
    fn announce(&self, is_wanted: &dyn Fn(&Thread) -> bool) -> Vec<Stopped> {
        let wanted = self.threads.iter().filter(|(_, thread)| is_wanted(thread));
        let visits: Vec<_> = wanted.map(|(_, &thread)| (thread.gate.announce(), thread)).collect();
        let is_other =
            |thread: &Thread| thread.is_owned.load(Ordering::SeqCst) && !thread.is_calling() && thread.id().is_some();
        if self.can_fence && visits.iter().any(|(_, thread)| is_other(thread)) {
            os::fence_all_threads();
        }
        // The calling thread may have left a mark by `longjmp`.
        _ = super::tls::thread().map(Thread::is_busy);
        visits
    }

    /// Stops all threads at one moment. Returns them, and those that are stuck. A `fork` only needs them to have no
    /// lock, so it waits neither for the quick path nor for one that is held.
    pub(super) fn stop_together(&self, is_fork: bool) -> [Vec<Stopped>; 2] {
        let may_stay = |thread: &Thread| is_fork && thread.gate.quick_mark().is_some();
        let (mut moment, if_held) = if is_fork { (MOMENT / 20, Duration::ZERO) } else { (MOMENT, PATIENCE_IF_HELD) };
        loop {
            let (visits, start) = (self.announce(&|_| true), Instant::now());
            let (stopped, late): (Vec<_>, Vec<_>) =
                visits.into_iter().partition(|visit| may_stay(visit.1) || leaves_soon(visit, start, moment));
            if late.iter().all(|(_, thread)| thread.is_stuck.load(Ordering::SeqCst) || thread.is_calling()) {
                return [stopped, late];
            }
            // The others go on while those are waited for. With far more threads than CPUs, each try gets longer.
            drop(stopped);
            late.into_iter().for_each(|visit| _ = leaves_at_last(&visit, start, if_held));
            moment *= 2;
        }
    }

    /// Stops all that are in use. The first stands for the process's regions: the one that marks them, or else the
    /// calling one. At the run's `end`, one that is stuck with no lock is taken as it is. After a signal any is,
    /// since it may be waiting for a lock of `malloc` that the interrupted thread has.
    pub(super) fn stop_all(&self, end: Option<Cause>) -> Vec<Stopped> {
        let [mut stopped, stuck] = self.stop_together(false);
        for (visit, thread) in stuck {
            let has_no_lock = thread.is_interruptible();
            if end.is_some_and(|cause| has_no_lock || matches!(cause, Cause::Signal { .. })) {
                if !has_no_lock {
                    crate::lock::abandon();
                }
                thread.has_stopped.store(true, Ordering::SeqCst);
                stopped.push((visit, thread));
            }
        }
        stopped.retain(|(_, thread)| thread.is_owned.load(Ordering::SeqCst));
        let marker = self.process.marker().map_or(std::ptr::null(), std::ptr::from_ref);
        stopped
            .sort_by_key(|&(_, thread)| (!std::ptr::eq(thread, marker), !thread.is_calling(), thread.id().is_none()));
        stopped
    }

    /// Calls `act` with the state of each thread, and whether that is the calling one.
    pub(super) fn visit_threads(&self, act: impl FnMut(&mut State, bool)) {
        self.visit_some(|_| true, act);
    }

    /// The same for each thread that `is_wanted`. Each goes on as soon as it has been visited, and late ones come last.
    pub(super) fn visit_some(&self, is_wanted: impl Fn(&Thread) -> bool, mut act: impl FnMut(&mut State, bool)) {
        let (visits, start, mut late) = (self.announce(&is_wanted), Instant::now(), Vec::new());
        let mut visit_if_owned = |mut stopped: Stopped| {
            if stopped.1.is_owned.load(Ordering::SeqCst) {
                visit(&mut stopped, &mut act);
            }
        };
        for stopped in visits {
            if leaves_soon(&stopped, start, MOMENT) { visit_if_owned(stopped) } else { late.push(stopped) }
        }
        late.into_iter().filter(|stopped| leaves_at_last(stopped, start, PATIENCE_IF_HELD)).for_each(visit_if_owned);
    }

    /// Whether the latest visit has had to leave a thread out.
    pub(super) fn has_stuck_thread(&self) -> bool {
        let is_left_out =
            |thread: &Thread| thread.is_stuck.load(Ordering::SeqCst) && !thread.has_stopped.load(Ordering::SeqCst);
        self.threads.iter().any(|(_, thread)| is_left_out(thread))
    }
}

/// Calls `act` with a thread's state, and whether that is the calling one.
pub(super) fn visit((visit, thread): &mut Stopped, act: impl FnOnce(&mut State, bool)) {
    let act = |state: &mut State| {
        state.context = if thread.is_calling() { CallContext::Hook } else { CallContext::Visitor };
        act(state, thread.is_calling());
    };
    // SAFETY: only threads that have left, or have stopped for good, are given out.
    unsafe { visit.with(act) };
}
