//! Which of a thread's blocks are samples. Only that thread calls, also in a signal handler.
//!
//! The small blocks of a thread are laid end to end, and that line is cut into intervals. Each interval has one point at a
//! random place, and a block with a point in it stands for the whole interval. So a block's expected weight is its size,
//! whatever pattern the program repeats, and a run of blocks is wrong by less than an interval at each of its ends.

use std::cell::Cell;

use caliper_core::{clock, os};
use fastrand::Rng;

/// A block takes up this share of an interval besides its size, so that the smallest are sampled often enough too.
const LEAST_SHARE: u64 = 128;

/// How blocks are sampled at present.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// In bytes, and below 4 GiB. With 0 each block is exact.
    pub interval: u64,
    /// The size from which a block is exact.
    pub threshold: u64,
}

/// What a sample stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight {
    pub bytes: u64,
    pub blocks: f64,
    /// By how much the bytes exceed those of the block itself.
    pub excess: u64,
}

impl Weight {
    pub fn exact(bytes: u64) -> Weight {
        Weight { bytes, blocks: 1.0, excess: 0 }
    }
}

/// A thread's place on its line. It starts as zeros.
#[derive(Clone, Copy)]
pub struct Countdown<'a> {
    /// The distance to the next point.
    left: &'a Cell<u64>,
    /// The size from which blocks are not on the line.
    exact_from: &'a Cell<u64>,
    /// The length of that point's interval, and in the upper half how much of it lies after the point.
    interval: &'a Cell<u64>,
    seed: &'a Cell<u64>,
}

impl<'a> Countdown<'a> {
    #[inline(always)]
    pub fn new([left, exact_from, interval, seed]: &'a [Cell<u64>; 4]) -> Self {
        Countdown { left, exact_from, interval, seed }
    }

    #[inline(always)]
    fn length(self) -> u64 {
        u64::from(self.interval.get() as u32)
    }

    /// Goes past a block, unless that may be a sample. Then [`Countdown::weigh`] has to follow.
    #[inline(always)]
    pub fn skips(self, size: u64) -> bool {
        let left = self.left.get().checked_sub(size.wrapping_add(self.length() / LEAST_SHARE));
        left.filter(|_| size < self.exact_from.get()).map(|left| self.left.set(left)).is_some()
    }

    /// From a point, goes on to that of the next interval.
    fn draw(self, Rate { interval, threshold }: Rate) {
        let seed = Some(self.seed.get()).filter(|&seed| seed != 0);
        let mut random = Rng::with_seed(seed.unwrap_or_else(|| clock::monotonic() ^ (os::thread_id() as u64) << 40));
        let point = random.u64(..interval);
        self.seed.set(random.get_seed());
        self.left.set((self.interval.get() >> 32) + point);
        self.interval.set((interval - point) << 32 | interval);
        self.exact_from.set(threshold.min(interval - interval / LEAST_SHARE));
    }

    /// Goes past a block, and says what it stands for if it is a sample.
    pub fn weigh(self, size: u64, rate: Rate) -> Option<Weight> {
        // Blocks that are not on the line never lead to a point, where the interval would change.
        if rate.interval == 0 || rate.interval != self.length() && size >= self.exact_from.get() {
            [self.left, self.exact_from, self.interval].into_iter().for_each(|word| word.set(0));
            if rate.interval != 0 {
                self.draw(rate);
            }
        }
        if size >= self.exact_from.get() {
            return Some(Weight::exact(size));
        }
        let span = (size + self.length() / LEAST_SHARE).max(1);
        let (mut rest, mut covered) = (span, 0);
        while let Some(beyond @ 1..) = rest.checked_sub(self.left.get()) {
            (rest, covered) = (beyond, covered + self.length());
            self.draw(rate);
        }
        self.left.set(self.left.get().saturating_sub(rest));
        let bytes = (size * covered + span / 2) / span;
        (covered > 0).then(|| Weight {
            bytes,
            blocks: covered as f64 / span as f64,
            excess: bytes.saturating_sub(size),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The estimated bytes and blocks of each of some sizes that come in turn, as shares of the true ones.
    fn shares<const N: usize>(sizes: [u64; N], rounds: u64, interval: impl Fn(u64) -> u64) -> [[f64; 2]; N] {
        let (words, mut sums) = ([0, 0, 0, 7].map(Cell::new), [[0.0; 2]; N]);
        let countdown = Countdown::new(&words);
        for round in 0..rounds {
            for (size, [bytes, blocks]) in sizes.into_iter().zip(&mut sums) {
                let rate = Rate { interval: interval(round), threshold: 20_000 };
                if let Some(weight) = (!countdown.skips(size)).then(|| countdown.weigh(size, rate)).flatten() {
                    *bytes += weight.bytes as f64 / (size * rounds) as f64;
                    *blocks += weight.blocks / rounds as f64;
                }
            }
        }
        sums
    }

    fn are_near_one(shares: &[f64], error: f64) -> bool {
        shares.iter().all(|share| (share - 1.0).abs() < error)
    }

    #[test]
    fn a_pattern_that_repeats_with_the_interval_has_no_bias() {
        // Each takes 512 bytes more on the line, so a round is one interval.
        let shares = shares([1, 31, 15_360, 15_872, 15_872, 15_328], 1_000_000, |_| 65_536);
        assert!(are_near_one(shares.as_flattened(), 0.04), "{shares:?}");
    }

    #[test]
    fn a_growing_interval_has_no_bias() {
        let shares =
            shares([8, 700, 3000], 600_000, |round| [0, 256, 1024, 4096, 16_384, 65_536][round as usize / 100_000]);
        assert!(are_near_one(shares.as_flattened(), 0.03), "{shares:?}");
    }

    #[test]
    fn blocks_that_were_exact_are_sampled_once_the_interval_has_grown() {
        let words = [0, 0, 0, 7].map(Cell::new);
        let weigh = |interval| Countdown::new(&words).weigh(1000, Rate { interval, threshold: 20_000 });
        assert_eq!(weigh(256), Some(Weight::exact(1000)));
        assert!((22..=24).contains(&(0..1000).filter_map(|_| weigh(65_536)).count()));
    }

    #[test]
    fn a_run_of_blocks_is_wrong_by_less_than_an_interval() {
        assert!(are_near_one(shares([1000], 20_000, |_| 65_536).as_flattened(), 65_536.0 / 20e6));
    }

    #[test]
    fn blocks_from_the_threshold_on_are_exact() {
        assert!(are_near_one(&shares([100, 20_000], 1000, |_| 1 << 20)[1], 1e-9));
    }
}
