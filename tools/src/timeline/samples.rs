//! The flame chart of a thread: samples that follow each other and share their outer frames become one slice of each.
//!
//! A sample stands for the time since the one before. If that is much longer than the sampler's period, the thread was
//! not sampled meanwhile, and the chart has a gap.

/// The attribute that makes a record a sample.
pub(super) const PC: &str = "cali.sampler.pc";

/// The attributes that can give a sample's frames, the best first.
pub(super) const FRAMES: [&str; 5] =
    ["source.function#callpath.address", "callpath.regname", "source.function#cali.sampler.pc", "callpath.address", PC];

/// Samples may come so many periods late, and a tick of the kernel, before there is a gap.
const SLACK: (u64, u64) = (2, 10_000_000);

/// The callers that are the same on both sides of a gap go on through it, if it has at most so many nanoseconds. On a
/// shared CPU such gaps are frequent, since their samples are recorded later.
const BRIEF_GAP: u64 = 250_000_000;

/// A burst is drawn once it has so many different stacks.
const LONGEST_BURST: usize = 1 << 10;

/// How a thread was sampled.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sampling {
    /// No slice begins earlier.
    pub from: u64,
    /// The time that a sample stands for, if the trace says so.
    period: Option<u64>,
}

impl Sampling {
    /// For a stream that began at `start`, and has its first sample at this offset.
    pub fn new(start: u64, first: u64, period: Option<u64>) -> Sampling {
        Sampling { from: start + first.saturating_sub(period.unwrap_or(0)), period }
    }
}

/// An end of a slice, with the number of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Edge {
    Begin(u32, u64),
    End(u32, [u64; 2]),
}

pub(super) struct Chart<'a> {
    period: Option<u64>,
    /// The collection windows.
    windows: &'a [[u64; 2]],
    /// The frames of the latest sample that has been drawn, each with its begin, and where that sample ends.
    open: Vec<(u32, u64)>,
    drawn_until: u64,
    /// Samples that were recorded at about one moment, for a time in which the thread could not record. Each stack has
    /// its count.
    burst: Vec<(Vec<u32>, u64)>,
    /// The times of the first and the last of those.
    burst_span: [u64; 2],
}

impl<'a> Chart<'a> {
    pub fn new(Sampling { from, period }: Sampling, windows: &'a [[u64; 2]]) -> Chart<'a> {
        Chart { period, windows, open: Vec::new(), drawn_until: from, burst: Vec::new(), burst_span: [from; 2] }
    }

    /// Takes the next sample, with its outermost frame first. Returns the edges that are now known.
    pub fn add(&mut self, time: u64, stack: Vec<u32>) -> Vec<Edge> {
        let time = time.max(self.burst_span[1]);
        let is_apart = time - self.burst_span[0] > self.period.unwrap_or(0) / 4 || self.burst.len() == LONGEST_BURST;
        let edges = if is_apart { self.draw_burst() } else { Vec::new() };
        self.burst_span = [if self.burst.is_empty() { time } else { self.burst_span[0] }, time];
        match self.burst.last_mut().filter(|(latest, _)| *latest == stack) {
            Some((_, count)) => *count += 1,
            None => self.burst.push((stack, 1)),
        }
        edges
    }

    /// Returns the rest.
    pub fn finish(mut self) -> Vec<Edge> {
        let mut edges = self.draw_burst();
        self.close(0, &mut edges);
        edges
    }

    fn shared_with(&self, stack: &[u32]) -> usize {
        self.open.iter().zip(stack).take_while(|((open, _), name)| open == *name).count()
    }

    fn close(&mut self, depth: usize, edges: &mut Vec<Edge>) {
        edges.extend(self.open.drain(depth..).rev().map(|(name, began)| Edge::End(name, [began, self.drawn_until])));
    }

    /// Where so many samples begin that end at `until`, and whether they go on from those that have been drawn.
    fn begin_of(&self, count: u64, until: u64) -> (u64, bool) {
        let is_gap = |period: &u64| until - self.drawn_until > (count + SLACK.0) * period + SLACK.1;
        let from = self.period.filter(is_gap).map_or(self.drawn_until, |period| until - count * period);
        let begun = &self.windows[..self.windows.partition_point(|[from, _]| *from < until)];
        let opened = begun.last().map_or(0, |[opened, _]| *opened);
        (from.max(opened), opened <= self.drawn_until && from - self.drawn_until <= BRIEF_GAP)
    }

    fn draw_burst(&mut self) -> Vec<Edge> {
        let (mut edges, until) = (Vec::new(), self.burst_span[1]);
        let count = self.burst.iter().map(|(_, count)| count).sum();
        if count == 0 {
            return edges;
        }
        let ((from, goes_on), mut done) = (self.begin_of(count, until), 0);
        if from > self.drawn_until {
            let callers = self.burst[0].0.split_last().filter(|_| goes_on).map_or(&[][..], |(_, callers)| callers);
            self.close(self.shared_with(callers), &mut edges);
            self.drawn_until = from;
        }
        for (stack, own) in std::mem::take(&mut self.burst) {
            let shared = self.shared_with(&stack);
            self.close(shared, &mut edges);
            self.open.extend(stack[shared..].iter().map(|&name| (name, self.drawn_until)));
            edges.extend(stack[shared..].iter().map(|&name| Edge::Begin(name, self.drawn_until)));
            done += own;
            self.drawn_until = from + (u128::from(until - from) * u128::from(done) / u128::from(count)) as u64;
        }
        edges
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), ..ProptestConfig::default() })]

        #[test]
        fn slices_nest_and_never_go_back_or_into_a_pause(
            samples in prop::collection::vec((0_u64..40_000_000, prop::collection::vec(0_u32..2, 0..4)), 1..40),
            period in prop::option::of(0_u64..20_000_000),
            opened in 0_u64..200_000_000,
        ) {
            let (windows, mut edges, mut time) = ([[0, 0], [opened, u64::MAX]], Vec::new(), opened + 1);
            let mut chart = Chart::new(Sampling::new(0, time + samples[0].0, period), &windows);
            for (step, stack) in samples {
                time += step;
                edges.extend(chart.add(time, stack));
            }
            let (mut open, mut latest) = (Vec::new(), opened);
            for edge in edges.into_iter().chain(chart.finish()) {
                let (Edge::Begin(_, now) | Edge::End(_, [_, now])) = edge;
                prop_assert!((latest..=time).contains(&now));
                latest = now;
                match edge {
                    Edge::Begin(name, _) => open.push((name, now)),
                    Edge::End(name, [began, _]) => prop_assert_eq!(open.pop(), Some((name, began))),
                }
            }
            prop_assert!(open.is_empty());
        }
    }
}
