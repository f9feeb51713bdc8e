//! What the elapsed time of a run was spent on, interval by interval.
//!
//! Threads and processes run side by side, so their times do not add up to the elapsed time. One of them leads: the main
//! thread in a process, and the first process in a tree. Where that is blocked, the time goes to what the others did in
//! the same interval.

/// What time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// On a CPU, outside MPI and I/O.
    Compute,
    /// Inside a call to MPI, in any state.
    Mpi,
    /// Inside a call that reads or writes, or waiting for a page of a file.
    Io,
    /// Blocked for any other reason.
    Blocked,
    /// Ready to run, without a CPU.
    WaitingForCpu,
}

impl Part {
    /// In the order of their numbers.
    pub const ALL: [Part; 5] = [Part::Compute, Part::Mpi, Part::Io, Part::Blocked, Part::WaitingForCpu];

    /// As files and JSON have it.
    pub fn name(self) -> &'static str {
        ["compute", "mpi", "io", "blocked", "waiting_for_cpu"][self as usize]
    }

    /// The one with this [`Part::name`].
    pub fn named(name: &str) -> Option<Part> {
        Part::ALL.into_iter().find(|part| part.name() == name)
    }
}

/// Seconds, by [`Part`].
type Times = [f64; Part::ALL.len()];

const BLOCKED: usize = Part::Blocked as usize;

/// A stretch of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interval {
    /// Its start and its end, in seconds from the start of the run.
    pub span: [f64; 2],
    /// The seconds of each [`Part`].
    pub times: Times,
}

/// Intervals of one length from the start of the run. The length doubles as the run goes on, so memory does not grow.
#[derive(Clone, Debug)]
pub struct Activity {
    /// A power of two, so that the intervals of different ranks have the same edges.
    length: f64,
    intervals: Vec<Times>,
}

impl Default for Activity {
    fn default() -> Activity {
        Activity { length: 1.0 / 256.0, intervals: Vec::new() }
    }
}

fn sum(one: Times, other: &Times) -> Times {
    std::array::from_fn(|part| one[part] + other[part])
}

impl Activity {
    const MOST_INTERVALS: usize = 128;

    fn double(&mut self) {
        self.intervals = self.intervals.chunks(2).map(|pair| pair.iter().fold(Times::default(), sum)).collect();
        self.length *= 2.0;
    }

    /// Makes intervals up to a time.
    fn reach(&mut self, time: f64) {
        while time > self.length * Self::MOST_INTERVALS as f64 {
            self.double();
        }
        let count = ((time / self.length).ceil() as usize).max(self.intervals.len()).max(1);
        self.intervals.resize(count, Times::default());
    }

    /// Spreads some seconds of a part evenly over a span of time. What is not a finite number is left out.
    pub fn add(&mut self, [from, until]: [f64; 2], part: Part, seconds: f64) {
        if !(seconds > 0.0 && (from + until + seconds).is_finite()) {
            return;
        }
        let (from, until) = (from.min(until).max(0.0), until.max(0.0));
        self.reach(until);
        let (length, last) = (self.length, self.intervals.len() - 1);
        let [first, last] = [from, until].map(|time| ((time / length) as usize).min(last));
        for (number, times) in self.intervals.iter_mut().enumerate().take(last + 1).skip(first) {
            let overlap = until.min((number + 1) as f64 * length) - from.max(number as f64 * length);
            times[part as usize] += if first == last { seconds } else { seconds * overlap / (until - from) };
        }
    }

    /// Adds all of another, which began at `start`.
    pub fn add_all(&mut self, other: &Activity, start: f64, end: f64) {
        for Interval { span, times } in other.intervals(end - start) {
            Part::ALL.into_iter().for_each(|part| self.add(span.map(|time| time + start), part, times[part as usize]));
        }
    }

    /// The intervals of a run that has taken `elapsed` seconds. The last has all that was added after that.
    pub fn intervals(&self, elapsed: f64) -> impl Iterator<Item = Interval> {
        let count = ((elapsed / self.length).ceil() as usize).clamp(1, self.intervals.len().max(1));
        (0..count.min(self.intervals.len())).map(move |number| {
            let own = if number + 1 < count { &self.intervals[number..=number] } else { &self.intervals[number..] };
            let span = [number, number + 1].map(|edge| (edge as f64 * self.length).min(elapsed));
            Interval { span, times: own.iter().fold(Times::default(), sum) }
        })
    }

    /// Makes the leader's parts add up to `elapsed`, and gives its blocked time to what the `others` did meanwhile.
    /// The time that it has no word of goes to `rest`.
    pub fn lead(&mut self, others: Activity, elapsed: f64, rest: Part) {
        self.lead_between(Activity::default(), others, elapsed, rest);
    }

    /// The same for a run that was not measured during some `pauses`. The parts add up to the rest of it.
    pub fn lead_between(&mut self, mut pauses: Activity, mut others: Activity, elapsed: f64, rest: Part) {
        if !(elapsed > 0.0 && elapsed.is_finite()) {
            return self.intervals.clear();
        }
        let mut all = [&mut *self, &mut others, &mut pauses];
        all.iter_mut().for_each(|activity| activity.reach(elapsed));
        let length = all.iter().fold(0.0, |longest, activity| activity.length.max(longest));
        for activity in all {
            while activity.length < length {
                activity.double();
            }
        }
        let measured = |Interval { span: [from, until], times }| (until - from - times.iter().sum::<f64>()).max(0.0);
        let rooms = Vec::from_iter(pauses.intervals(elapsed).map(measured));
        // A sample's moment is known less well than its time, so what does not fit an interval goes to the one before.
        let (mut own, mut excess) = (Vec::from_iter(self.intervals(elapsed)), Times::default());
        let count = own.len();
        for number in (0..count).rev().chain(0..count) {
            let times = &mut own[number].times;
            let all = sum(excess, times);
            let kept = (rooms[number] / all.iter().sum::<f64>()).min(1.0);
            (*times, excess) = (all.map(|time| time * kept), all.map(|time| time * (1.0 - kept)));
        }
        for ((Interval { times, .. }, others), room) in own.iter_mut().zip(others.intervals(elapsed)).zip(rooms) {
            times[rest as usize] += (room - times.iter().sum::<f64>()).max(0.0);
            let mut busy = others.times;
            busy[BLOCKED] = 0.0;
            let total = busy.iter().sum::<f64>();
            let share = if total > 0.0 { (times[BLOCKED] / total).min(1.0) } else { 0.0 };
            times[BLOCKED] = (times[BLOCKED] - share * total).max(0.0);
            *times = sum(busy.map(|time| time * share), times);
        }
        self.intervals = own.into_iter().map(|interval| interval.times).collect();
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn of(spans: &[(f64, f64, Part)]) -> Activity {
        let mut activity = Activity::default();
        spans.iter().for_each(|&(from, until, part)| activity.add([from, until], part, until - from));
        activity
    }

    fn totals(activity: &Activity, elapsed: f64) -> Times {
        let times = activity.intervals(elapsed).fold(Times::default(), |all, interval| sum(all, &interval.times));
        times.map(|time| (time * 1e6).round() / 1e6)
    }

    #[test]
    fn others_count_only_while_the_leader_is_blocked() {
        let mut leader = of(&[(0.0, 2.0, Part::Io), (2.0, 7.0, Part::Blocked)]);
        let others = of(&[(1.0, 4.0, Part::Compute), (3.0, 4.0, Part::Compute), (4.0, 8.0, Part::Blocked)]);
        leader.lead(others, 8.0, Part::Mpi);
        assert_eq!(totals(&leader, 8.0), [2.0, 1.0, 2.0, 3.0, 0.0]);
    }

    #[test]
    fn time_that_is_told_late_is_kept() {
        let mut leader = of(&[(0.0, 1.0, Part::Compute), (2.0, 3.0, Part::Io), (2.0, 3.0, Part::Compute)]);
        leader.lead(Activity::default(), 3.0, Part::Blocked);
        assert_eq!(totals(&leader, 3.0), [2.0, 0.0, 1.0, 0.0, 0.0]);
    }

    #[test]
    fn pauses_are_left_out() {
        let mut leader = of(&[(0.0, 1.0, Part::Compute), (4.5, 5.5, Part::Io)]);
        leader.lead_between(of(&[(2.0, 5.0, Part::Blocked)]), Activity::default(), 6.0, Part::Blocked);
        assert_eq!(totals(&leader, 6.0), [1.0, 0.0, 1.0, 1.0, 0.0]);
        assert!(leader.intervals(6.0).all(|it| !(2.0..5.0).contains(&it.span[0]) || it.times == Times::default()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]
        #[test]
        fn the_parts_add_up_to_the_elapsed_time(
            spans in prop::collection::vec((0.0..50.0, 0.0..9.0, 0..5_usize, any::<bool>()), 0..30),
            elapsed in 0.001..80.0_f64,
        ) {
            let [mut leader, others] = [true, false].map(|leads| {
                let own = spans.iter().filter(|span| span.3 == leads);
                of(&Vec::from_iter(own.map(|&(from, length, part, _)| (from, from + length, Part::ALL[part]))))
            });
            leader.lead(others, elapsed, Part::Blocked);
            prop_assert!((totals(&leader, elapsed).iter().sum::<f64>() - elapsed).abs() < 1e-4);
            prop_assert!(leader.intervals.len() <= Activity::MOST_INTERVALS);
        }
    }
}
