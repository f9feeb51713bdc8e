//! The accounts of one thread's time: arithmetic on what the kernel counts, with no calls to it.
//!
//! Clocks say exactly *how long* a thread has run, yielded or been off its CPU. Observations say *where*. Time is owed
//! to an account until an observation of the same kind comes, so none is lost, however late or seldom those are.

use super::states::{State, Times};

/// At most so many nanoseconds that were taken for runnable, and that the kernel has not counted, offset later ones.
const MOST_OVERSTATED: i64 = 20_000_000;

/// What the hook of `sched_yield` has counted for a thread. Times are in nanoseconds, here and below.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Yields {
    pub time: u64,
    /// About how much of that was CPU time.
    pub cpu_time: u64,
    /// How many of the calls gave the CPU to another thread.
    pub switches: u64,
}

/// How often a thread has left its CPU.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Switches {
    /// To block.
    pub voluntary: u64,
    /// While it was still runnable. The kernel counts a yield as such.
    pub involuntary: u64,
}

/// A thread's counters at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reading {
    /// By the monotonic clock.
    pub time: u64,
    pub cpu_time: u64,
    pub yields: Yields,
    /// Another thread can only get them from a file, and mostly does without.
    pub switches: Option<Switches>,
}

/// What a thread has done since its switches were last known.
#[derive(Clone, Copy, Debug, Default)]
struct Stretch {
    running: i64,
    /// Off its CPU, for a reason that the switches will tell. Until then it is owed as blocked.
    undecided: i64,
    yield_switches: u64,
    was_blocked: bool,
}

/// The time that is owed to each kind of observation. An account is negative after it has paid too much.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    last: Reading,
    switches: Switches,
    stretch: Stretch,
    running: i64,
    /// Runnable after a preemption. It goes with the place where the thread runs.
    preempted: i64,
    /// What has been taken back for the next place where it runs.
    returned: Times,
    /// Blocked, or runnable after that, when the thread is still in the same call.
    blocked: i64,
    /// About how much of `blocked` is of the second kind, which no look can tell from running.
    waking: i64,
    /// How much of `blocked` is from before the last mark that the thread has told of.
    before_mark: i64,
    yielding: i64,
    /// How much of `yielding` is CPU time.
    yielding_cpu: i64,
    /// Runnable, at a place that no observation stands for.
    astray: i64,
    /// Of `blocked`, what may have been time after preemptions, if the kernel's count of the run queue bears that out.
    claim: i64,
    /// The time in the run queue that is not explained yet. It is negative until the kernel's count has been read.
    queued: i64,
    /// The kernel's count of the time in the run queue, less all that has been taken for runnable. What is left has
    /// followed wake-ups, so as much of the blocked time is paid as runnable.
    woken: i64,
    /// Whether that count has been read since the latest [`Ledger::skip_to`].
    pub knows_queue: bool,
    /// The mean time off the CPU for each time that it blocks, as far as it has been seen without preemptions.
    block_time: Option<i64>,
    /// The mean time for which the thread waits when it wants a CPU.
    pub queue_time: u64,
    /// Whether it has been both blocked and preempted in one stretch, which takes `queue_time` to tell apart.
    pub needs_queue_time: bool,
}

/// Pays for an observation that stands for `usual` on average. Paying all that is owed would favour the end of a long
/// stay over a brief one elsewhere, so up to as much again is left for later ones.
fn pay(owed: &mut i64, usual: u64) -> u64 {
    let amount = (*owed).min(usual as i64).max(*owed - usual as i64).max(0);
    *owed -= amount;
    amount as u64
}

fn take(owed: &mut i64) -> u64 {
    pay(owed, 0)
}

impl Ledger {
    /// Goes on from a reading, and leaves the time until then out.
    pub fn skip_to(&mut self, reading: Reading) {
        self.switches = reading.switches.unwrap_or(self.switches);
        (self.last, self.woken, self.knows_queue) = (reading, 0, false);
    }

    /// The latest reading.
    pub fn last(&self) -> &Reading {
        &self.last
    }

    /// For the CPU clock: owes only the time for which the thread has run.
    pub fn add_cpu_time(&mut self, now: Reading) {
        if now.time >= self.last.time {
            self.running += now.cpu_time.saturating_sub(self.last.cpu_time) as i64;
            self.last = now;
        }
    }

    /// Owes all the time until a reading. `has_slept` says that the thread has not left the call in which it was blocked.
    pub fn add_wall_time(&mut self, now: Reading, has_slept: bool) {
        if now.time < self.last.time {
            return;
        }
        let last = std::mem::replace(&mut self.last, now);
        let change = |of: fn(&Reading) -> u64| of(&now) as i64 - of(&last) as i64;
        let yielding = change(|reading| reading.yields.time);
        let rest = change(|reading| reading.time) - yielding;
        let cpu_time = change(|reading| reading.cpu_time);
        // The hook only estimates its CPU time. That of the thread is exact, and all of it is owed as such.
        let estimate = change(|reading| reading.yields.cpu_time);
        let yielding_cpu = estimate.max(cpu_time - rest).min(cpu_time).min(yielding).max(0);
        let running = cpu_time - yielding_cpu;
        self.yielding += yielding;
        self.yielding_cpu += yielding_cpu;
        self.explain_queue(yielding - yielding_cpu);
        self.running += running;
        self.blocked += rest - running;
        self.stretch.running += running;
        self.stretch.undecided += if has_slept { 0 } else { rest - running };
        self.stretch.yield_switches += now.yields.switches.saturating_sub(last.yields.switches);
        if let Some(switches) = now.switches {
            self.decide(switches);
        }
    }

    fn explain_queue(&mut self, runnable: i64) {
        self.queued -= runnable;
        self.woken -= runnable;
    }

    /// Moves the time after preemptions out of `blocked`. That is exact unless the thread has also blocked.
    fn decide(&mut self, now: Switches) {
        let (stretch, last) = (std::mem::take(&mut self.stretch), self.switches);
        // Those from a file may be older than the thread's own.
        self.switches.voluntary = now.voluntary.max(last.voluntary);
        self.switches.involuntary = now.involuntary.max(last.involuntary);
        let blocks = now.voluntary.saturating_sub(last.voluntary) as i64;
        let preemptions = now.involuntary.saturating_sub(last.involuntary + stretch.yield_switches) as i64;
        let mut runnable = stretch.undecided;
        if blocks > 0 || stretch.was_blocked {
            self.needs_queue_time = true;
            runnable = runnable.min(preemptions.saturating_mul(self.queue_time as i64));
            self.waking += (stretch.undecided - runnable).min(blocks.saturating_mul(self.queue_time as i64));
            self.claim += self.likely_preempted(stretch.undecided, blocks.max(1), preemptions) - runnable;
        }
        self.blocked -= runnable;
        self.explain_queue(runnable);
        // A thread that gets many turns and hardly uses them is polling, and not where it is next found running.
        const LEAST_TURN: i64 = 250_000;
        let is_polling = preemptions > 4 + stretch.running / LEAST_TURN && runnable > 4 * stretch.running;
        *(if is_polling { &mut self.astray } else { &mut self.preempted }) += runnable;
    }

    /// How much of a time off the CPU may have followed preemptions. It can be negative, so that errors cancel.
    fn likely_preempted(&mut self, time: i64, blocks: i64, preemptions: i64) -> i64 {
        if preemptions == 0 {
            self.block_time = Some(self.block_time.map_or(time / blocks, |mean| (3 * mean + time / blocks) / 4));
            return 0;
        }
        // A thread that wakes waits for a CPU about half as long as one that has been preempted.
        let by_counts = time / (2 * preemptions + blocks) * 2 * preemptions;
        self.block_time.map_or(by_counts, |mean| time - mean.saturating_mul(blocks).min(2 * time.max(0)))
    }

    /// The blocked time that [`Ledger::note_queue`] may find to have been otherwise.
    pub fn claim(&self) -> u64 {
        self.claim.max(0) as u64
    }

    /// Takes the kernel's count of the time in the run queue and of the turns on a CPU, since the last call.
    pub fn note_queue(&mut self, time: u64, turns: u64) {
        self.queue_time = time.checked_div(turns).unwrap_or(self.queue_time);
        self.needs_queue_time = false;
        let moved = std::mem::take(&mut self.claim).min(self.queued + time as i64).min(self.blocked).max(0);
        self.blocked -= moved;
        self.preempted += moved;
        let is_known = std::mem::replace(&mut self.knows_queue, true);
        // The first count also has what was before the ledger began.
        let most = if is_known { i64::MAX } else { self.blocked };
        self.woken = (self.woken + time as i64 - moved).min(most).max(-MOST_OVERSTATED);
        // The rest has followed wake-ups, unless the thread has yet to tell of it.
        self.queued = (self.queued + time as i64 - moved).clamp(0, time as i64);
    }

    /// The time off the CPU until a reading, for which it is not known yet whether the thread was blocked.
    pub fn undecided(&self, now: &Reading) -> u64 {
        let off_cpu = |at: &Reading| at.time as i64 - (at.cpu_time + at.yields.time) as i64 + at.yields.cpu_time as i64;
        (self.stretch.undecided + off_cpu(now) - off_cpu(&self.last)).max(0) as u64
    }

    /// The time for which the thread has surely been blocked, and that no look has been paid for.
    pub fn unseen(&self) -> u64 {
        (self.blocked - self.waking - self.stretch.undecided).max(0) as u64
    }

    /// All that is owed as blocked.
    pub fn unpaid_blocked(&self) -> u64 {
        self.blocked.max(0) as u64
    }

    /// The CPU time that has not been paid.
    pub fn unpaid_cpu_time(&self) -> u64 {
        self.running.max(0) as u64
    }

    /// Notes that the thread is blocked now, so that the coming time off its CPU is no preemption.
    pub fn note_blocked(&mut self) {
        self.stretch.was_blocked = true;
    }

    /// Says that up to so much of the blocked time was a stop of the process, in the middle of running.
    pub fn note_stop(&mut self, time: u64) {
        let times = self.pay_blocked_up_to(time);
        self.returned += times;
    }

    /// For a place where the thread was running. With a `usual` of 0 it pays all.
    pub fn pay_running(&mut self, usual: u64) -> Times {
        Times([pay(&mut self.running, usual), take(&mut self.preempted), 0]) + std::mem::take(&mut self.returned)
    }

    /// Takes time back that [`Ledger::pay_running`] has given, for the next place.
    pub fn owe_running(&mut self, times: Times) {
        self.returned += times;
    }

    /// The blocked time that is owed from before the last call of [`Ledger::note_mark`].
    pub fn before_mark(&self) -> u64 {
        self.before_mark.max(0) as u64
    }

    pub fn note_mark(&mut self) {
        self.before_mark = self.blocked;
    }

    /// Pays all but so much of the blocked time.
    pub fn pay_blocked_beyond(&mut self, kept: u64) -> Times {
        self.pay_blocked_up_to((self.blocked - kept as i64).max(0) as u64)
    }

    /// Pays blocked time, up to a limit.
    pub fn pay_blocked_up_to(&mut self, limit: u64) -> Times {
        let amount = self.blocked.clamp(0, limit as i64);
        self.blocked -= amount;
        self.waking = self.waking.min(self.blocked.max(0));
        self.before_mark = self.before_mark.min(self.blocked);
        let runnable = self.woken.clamp(0, amount);
        self.woken -= runnable;
        Times([0, runnable as u64, (amount - runnable) as u64])
    }

    /// For a call of `sched_yield`, which has counted its own periods.
    pub fn pay_yield(&mut self, time: u64) -> Times {
        let running = self.yielding_cpu.clamp(0, time as i64);
        self.yielding -= time as i64;
        self.yielding_cpu -= running;
        Times([running as u64, time - running as u64, 0])
    }

    /// Pays the yields that have not reported.
    pub fn pay_other_yields(&mut self) -> Times {
        self.pay_yield(self.yielding.max(0) as u64)
    }

    /// Pays the time in which the thread wanted a CPU at an unknown place.
    pub fn pay_astray(&mut self) -> Times {
        Times::of(State::Runnable, take(&mut self.astray))
    }
}

/// Turns times into whole numbers of periods, and carries the rest over.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Periods {
    rest: u64,
}

impl Periods {
    /// Threads differ in where their periods begin, so that short ones get their share of samples.
    pub fn with_phase(seed: u64, period: u64) -> Periods {
        Periods { rest: ((u128::from(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * u128::from(period)) >> 64) as u64 }
    }

    pub fn count(&mut self, time: u64, period: u64) -> u64 {
        let total = self.rest + time;
        self.rest = total % period;
        total / period
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const MS: u64 = 1_000_000;

    fn reading(time: u64, cpu_time: u64, voluntary: u64, involuntary: u64) -> Reading {
        let switches = Some(Switches { voluntary, involuntary });
        Reading { time: time * MS, cpu_time: cpu_time * MS, switches, ..Reading::default() }
    }

    fn pay_states(ledger: &mut Ledger) -> [Times; 4] {
        [ledger.pay_running(0), ledger.pay_blocked_beyond(0), ledger.pay_other_yields(), ledger.pay_astray()]
    }

    fn pay_all(ledger: &mut Ledger) -> [u64; 4] {
        pay_states(ledger).map(Times::total)
    }

    fn after(reading: Reading) -> [u64; 4] {
        let mut ledger = Ledger { queue_time: 3 * MS, ..Ledger::default() };
        ledger.add_wall_time(reading, false);
        pay_all(&mut ledger).map(|time| time / MS)
    }

    #[test]
    fn time_off_the_cpu_goes_by_the_kind_of_switch() {
        assert_eq!(after(reading(400, 4, 0, 1)), [400, 0, 0, 0]);
        assert_eq!(after(reading(400, 4, 1, 0)), [4, 396, 0, 0]);
        assert_eq!(after(reading(400, 4, 1, 2)), [10, 390, 0, 0]);
        assert_eq!(after(reading(400, 4, 0, 100)), [4, 0, 0, 396]);
        let yields = Yields { time: 390 * MS, cpu_time: MS, switches: 99 };
        assert_eq!(after(Reading { yields, ..reading(400, 4, 0, 100) }), [10, 0, 390, 0]);
    }

    #[test]
    fn a_rare_long_wait_is_told_from_sleep_by_the_run_queue() {
        for (queued, running) in [(0, 8), (80, 88)] {
            let mut ledger = Ledger::default();
            ledger.add_wall_time(reading(8, 4, 2, 0), false);
            ledger.add_wall_time(reading(96, 8, 4, 1), false);
            ledger.note_queue(queued * MS, 5);
            assert_eq!(pay_all(&mut ledger).map(|time| time / MS), [running, 96 - running, 0, 0]);
        }
    }

    #[test]
    fn the_run_queue_tells_the_wait_after_a_wake_up_from_sleep() {
        let mut ledger = Ledger::default();
        ledger.note_queue(900 * MS, 900);
        let yields = Yields { time: 20 * MS, cpu_time: MS, switches: 4 };
        ledger.add_wall_time(Reading { yields, ..reading(120, 11, 10, 4) }, false);
        ledger.note_queue(49 * MS, 14);
        let paid = pay_states(&mut ledger).map(|times| times.0.map(|time| time / MS));
        assert_eq!(paid, [[10, 0, 0], [0, 30, 60], [1, 19, 0], [0, 0, 0]]);
    }

    proptest! {
        #[test]
        fn what_is_paid_adds_up_to_the_time(steps in prop::collection::vec((0..50_u64, 0..50_u64, 0..3_u64, 0..30_u64), 0..50)) {
            let (mut ledger, mut paid) = (Ledger { queue_time: MS, ..Ledger::default() }, Times::default());
            let (mut time, mut cpu_time, mut voluntary, mut involuntary) = (0, 0, 0, 0);
            for (on, off, blocks, preemptions) in steps {
                (time, cpu_time) = (time + on + off, cpu_time + on);
                (voluntary, involuntary) = (voluntary + blocks, involuntary + preemptions);
                ledger.add_wall_time(reading(time, cpu_time, voluntary, involuntary), false);
                paid += if blocks > 1 { ledger.pay_blocked_up_to(5 * MS) } else { ledger.pay_running(4 * MS) };
            }
            let paid = pay_states(&mut ledger).into_iter().fold(paid, |all, more| all + more);
            prop_assert_eq!((paid.total(), paid.0[State::Running as usize]), (time * MS, cpu_time * MS));
        }
    }
}
