//! When the most memory was held, in the whole run and in each of its intervals.
//!
//! The greatest of many estimates is too high, by several times the error of one. So where estimates differ by no more than
//! chance, the moment is chosen by a count that has no sampling error, and only the value is the estimate's.

/// How much is held at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Level {
    /// The estimate, in bytes.
    pub bytes: u64,
    /// Its variance, which is 0 while all blocks are exact.
    pub variance: u128,
    /// The bytes by the allocator's count. That has its padding and an unknown offset, so it only ranks moments.
    pub gauge: i64,
}

/// The highest of some levels.
#[derive(Clone, Copy, Debug, Default)]
pub struct Peak {
    pub bytes: u64,
    /// The greatest estimate that has been taken, with the greatest gauge since.
    highest: Level,
}

impl Peak {
    /// Estimates that are more standard deviations apart than this do not differ by chance.
    const DEVIATIONS: u128 = 5;

    pub fn at(level: Level) -> Peak {
        Peak { bytes: level.bytes, highest: level }
    }

    /// Takes a level if it is the highest so far, and says whether it is.
    pub fn rises_to(&mut self, level: Level) -> bool {
        let highest = &mut self.highest;
        let (difference, variance) =
            (u128::from(level.bytes.abs_diff(highest.bytes)), level.variance + highest.variance);
        let is_clear = difference.pow(2) >= Self::DEVIATIONS.pow(2) * variance;
        let is_higher = if is_clear { level.bytes > highest.bytes } else { level.gauge > highest.gauge };
        highest.gauge = highest.gauge.max(level.gauge);
        if is_higher {
            self.bytes = level.bytes;
            if level.bytes > highest.bytes {
                *highest = level;
            }
        }
        is_higher
    }
}

/// The peaks of intervals of one length, which doubles as the run goes on. Times are those of the monotonic clock.
#[derive(Clone, Debug)]
pub struct Timeline {
    start: u64,
    length: u64,
    peaks: Vec<Peak>,
}

impl Timeline {
    const MOST_INTERVALS: u64 = 128;

    pub fn new(start: u64, level: Level) -> Timeline {
        Timeline { start, length: 1 << 18, peaks: vec![Peak::at(level)] }
    }

    /// Goes on to a time until which a level has held, and gives that time's peak.
    pub fn at(&mut self, time: u64, level: Level) -> &mut Peak {
        let age = time.saturating_sub(self.start);
        while age >= self.length * self.peaks.len() as u64 {
            if self.peaks.len() as u64 == Self::MOST_INTERVALS {
                let higher = |pair: &[Peak]| if pair[1].bytes > pair[0].bytes { pair[1] } else { pair[0] };
                (self.peaks, self.length) = (self.peaks.chunks(2).map(higher).collect(), 2 * self.length);
            } else {
                self.peaks.push(Peak::at(level));
            }
        }
        self.peaks.last_mut().expect("there is one from the start")
    }

    /// The span and the bytes of each interval, until the latest time.
    pub fn intervals(&self, end: u64) -> impl Iterator<Item = ([u64; 2], u64)> {
        let edge = move |number: u64| (self.start + number * self.length).min(end);
        (0..).zip(&self.peaks).map(move |(number, peak)| ([edge(number), edge(number + 1)], peak.bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peak_of(levels: &[(u64, u128, i64)]) -> u64 {
        let mut peak = Peak::default();
        for &(bytes, deviation, gauge) in levels {
            peak.rises_to(Level { bytes, variance: deviation.pow(2), gauge });
        }
        peak.bytes
    }

    #[test]
    fn the_gauge_decides_only_what_the_estimates_cannot() {
        assert_eq!(peak_of(&[(1000, 100, 1000), (1400, 100, 990), (980, 100, 1010), (1300, 100, 1010)]), 980);
        assert_eq!(peak_of(&[(1000, 10, 1000), (2000, 10, -5000), (500, 10, 9000)]), 2000);
        assert_eq!(peak_of(&[(1000, 0, 1000), (1001, 0, 0), (1000, 0, 2000)]), 1001);
    }

    #[test]
    fn a_level_holds_through_intervals_in_which_nothing_happens() {
        let level = |bytes| Level { bytes, ..Level::default() };
        let (mut timeline, hour) = (Timeline::new(5, level(10)), 3600 * 1_000_000_000);
        timeline.at(hour, level(10)).rises_to(level(90));
        timeline.at(2 * hour, level(20));
        let mut bytes = Vec::from_iter(timeline.intervals(2 * hour).map(|(_, bytes)| bytes));
        assert!((64..=128).contains(&bytes.len()));
        bytes.dedup();
        assert_eq!(bytes, [10, 90, 20]);
    }
}
