//! The hook of `sched_yield`, in which a thread samples itself. It runs on any thread, also in a signal handler.
//!
//! A thread that polls with that call, as MPI does on a shared CPU, stays runnable and hardly runs. So the kernel does
//! not tell where it is, and its timer does not expire. The hook times each call, and answers when a period ends in one.
//!
//! An allocator may yield while it holds its lock. So nothing here waits, allocates or uses `thread_local!`, which can.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use caliper_core::os::{self, HeldSignals};
use caliper_core::{clock, tls};

use super::ledger::Periods;
use super::mailbox::{ASSIGNMENTS, MAILBOXES, Mailbox};
use crate::code::hooks::{Caught, Demand, Hook, hooks};
use crate::code::unwind::with_own_registers;

pub(super) static HOOKS: &[&Hook] = hooks! { "sched_yield" | "pthread_yield" | "thrd_yield" => around_yield; };
/// Counts the samplers with the wall clock.
pub(super) static DEMAND: Demand = Demand::new();

/// A call takes at most about so many nanoseconds of CPU time. One that takes twice as long has given the CPU away.
const CPU_TIME: u64 = 2_000;

/// The calling thread's mailboxes, one for each channel that samples. Further channels know nothing of its yields.
#[derive(Clone, Copy)]
struct Own {
    thread: libc::pid_t,
    /// Their positions in [`MAILBOXES`], counted from 1.
    numbers: [u32; 4],
}

impl Own {
    /// They are kept in the thread's words, after [`ASSIGNMENTS`] as of when they were looked for.
    fn get() -> Own {
        let (assignments, [known, thread, numbers @ ..]) =
            (ASSIGNMENTS.load(Acquire), tls::with_sampler_words(Cell::get));
        if known == assignments {
            return Own { thread: thread.cast_signed(), numbers };
        }
        let mut own = Own { thread: os::thread_id(), numbers: [0; 4] };
        let is_own = |mailbox: &Mailbox| mailbox.thread.load(Acquire) == own.thread && mailbox.period.load(Relaxed) > 0;
        let found = MAILBOXES.iter().filter(|(_, mailbox)| is_own(mailbox));
        own.numbers.iter_mut().zip(found).for_each(|(place, (number, _))| *place = number as u32 + 1);
        let [a, b, c, d] = own.numbers;
        tls::with_sampler_words(|words| words.set([assignments, own.thread.cast_unsigned(), a, b, c, d]));
        own
    }

    fn mailboxes(self) -> impl Iterator<Item = &'static Mailbox> {
        let all = self.numbers.into_iter().map_while(|number| MAILBOXES.get(number.checked_sub(1)? as usize));
        all.filter(move |mailbox| mailbox.thread.load(Relaxed) == self.thread)
    }
}

fn around_yield(call: Caught) -> usize {
    if !DEMAND.exists() {
        return call.proceed();
    }
    let (own, start) = (Own::get(), clock::monotonic());
    own.mailboxes().for_each(|mailbox| mailbox.yield_start.store(start, Release));
    let result = call.proceed();
    let time = clock::monotonic() - start;
    for mailbox in own.mailboxes() {
        mailbox.yield_start.store(0, Release);
        let before = mailbox.yields[0].load(Relaxed);
        for (counter, more) in mailbox.yields.iter().zip([time, time.min(CPU_TIME), (time > 2 * CPU_TIME).into()]) {
            counter.store(counter.load(Relaxed) + more, Release);
        }
        let period = mailbox.period.load(Relaxed).max(1);
        let mut periods = Periods::with_phase(own.thread as u64, period);
        periods.count(before, period);
        if let count @ 1.. = periods.count(time, period) {
            answer(mailbox, call.hook.original() as u64, count);
        }
    }
    result
}

#[cold]
#[inline(never)]
fn answer(mailbox: &Mailbox, function: u64, periods: u64) {
    let is_inside = tls::seems_inside(false);
    tls::guarded(|| {
        let _signals = HeldSignals::all();
        with_own_registers(|at| mailbox.answer(Some(function), at, is_inside, periods));
    });
}
