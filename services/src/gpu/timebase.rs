//! Turns times by a vendor's clock into ticks of ours. Any thread may use it.
//!
//! NTP changes the rate of the vendor's clock while the program runs, so no one factor fits the whole run. Both clocks
//! are read together at launches and deliveries, and a time between two such readings is interpolated.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use caliper_core::clock::{Clock, Ticks, paired_reading};
use caliper_core::lock::Lock;

/// Launches that follow each other faster than this share a reading.
const INTERVAL: Duration = Duration::from_micros(200);
/// At so many readings, every other one of the older half is forgotten.
const MOST_READINGS: usize = 1 << 14;

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    theirs: u64,
    ours: Ticks,
}

pub(super) struct Timebase {
    /// Both clocks rise from each to the next.
    readings: Lock<Vec<Reading>>,
    due: AtomicU64,
}

impl Timebase {
    pub const fn new() -> Timebase {
        Timebase { readings: Lock::new(Vec::new()), due: AtomicU64::new(0) }
    }

    #[inline]
    pub fn is_due(&self, clock: &Clock) -> bool {
        clock.now() >= self.due.load(Ordering::Relaxed)
    }

    /// Reads both clocks, and gives `act` the conversion for all times so far.
    pub fn read(&self, clock: &Clock, theirs: fn() -> u64, act: impl FnOnce(Conversion<'_>)) {
        let Some(mut readings) = self.readings.unless_abandoned() else { return };
        act(self.add(&mut readings, clock, theirs));
    }

    /// As [`Timebase::read`], but a launch does not wait for a delivery, which has just read them itself.
    pub fn note_launch(&self, clock: &Clock, theirs: fn() -> u64) {
        if let Some(mut readings) = self.readings.try_lock() {
            self.add(&mut readings, clock, theirs);
        }
    }

    fn add<'a>(&self, readings: &'a mut Vec<Reading>, clock: &Clock, theirs: fn() -> u64) -> Conversion<'a> {
        let (ours, theirs) = paired_reading(|| clock.now(), theirs);
        let (reading, rate) = (Reading { theirs, ours }, clock.rate());
        self.due.store(ours + rate.ticks(INTERVAL), Ordering::Relaxed);
        // CUPTI's clock can be set back.
        readings.truncate(readings.partition_point(|old| old.theirs < reading.theirs && old.ours < reading.ours));
        if readings.len() >= MOST_READINGS {
            let mut positions = 0..;
            readings
                .retain(|_| positions.next().is_some_and(|position| position % 2 == 0 || position > MOST_READINGS / 2));
        }
        readings.push(reading);
        Conversion::new(readings, rate.ticks(Duration::from_secs(1)) as f64 / 1e9)
    }
}

pub(super) struct Conversion<'a> {
    readings: &'a [Reading],
    /// The ticks of a nanosecond before the first reading and after the last.
    mean_slope: f64,
    /// The times that the next two are for.
    range: std::ops::Range<u64>,
    base: Reading,
    slope: f64,
}

impl<'a> Conversion<'a> {
    fn new(readings: &'a [Reading], mean_slope: f64) -> Self {
        Conversion { readings, mean_slope, range: 0..0, base: Reading::default(), slope: mean_slope }
    }

    #[inline]
    pub fn ticks(&mut self, time: u64) -> Ticks {
        if !self.range.contains(&time) {
            self.seek(time);
        }
        self.base.ours.saturating_add_signed((time.wrapping_sub(self.base.theirs) as i64 as f64 * self.slope) as i64)
    }

    fn seek(&mut self, time: u64) {
        let (earlier, later) = self.readings.split_at(self.readings.partition_point(|reading| reading.theirs <= time));
        let (from, to) = (earlier.last(), later.first());
        self.range = from.map_or(0, |from| from.theirs)..to.map_or(u64::MAX, |to| to.theirs);
        self.base = from.or(to).copied().unwrap_or_default();
        let between =
            |(from, to): (&Reading, &Reading)| (to.ours - from.ours) as f64 / (to.theirs - from.theirs) as f64;
        self.slope = from.zip(to).map_or(self.mean_slope, between);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_gets_the_rate_of_its_own_stretch() {
        let readings = [(1000, 5000), (2000, 7000), (3000, 11000)].map(|(theirs, ours)| Reading { theirs, ours });
        let mut conversion = Conversion::new(&readings, 3.0);
        let ticks = [2500, 1500, 900, 2000, 3100].map(|time| conversion.ticks(time));
        assert_eq!(ticks, [9000, 6000, 4700, 7000, 11300]);
    }
}
