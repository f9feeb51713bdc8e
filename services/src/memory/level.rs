//! Sums of bytes that many threads change.
//!
//! A locked instruction costs as much as `malloc`, so a thread keeps small changes to itself until its next snapshot.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use caliper_core::{Attribute, Field, Runtime};
use caliper_format::{Properties, Type};

/// The most bytes that a thread keeps to itself.
const SLACK: u64 = 16 << 10;

/// A thread's part in a sum.
#[derive(Clone, Copy, Default)]
pub(super) struct Share {
    unpublished: i64,
    /// The greatest sum that it has made.
    pub most: u64,
}

impl Share {
    /// Returns whether the other threads now know of it.
    #[inline]
    pub fn add(&mut self, sum: &AtomicI64, bytes: i64) -> bool {
        self.unpublished = self.unpublished.wrapping_add(bytes);
        self.most = self.most.max(self.view(sum));
        let is_much = self.unpublished.unsigned_abs() > SLACK;
        if is_much {
            self.publish(sum);
        }
        is_much
    }

    pub fn publish(&mut self, sum: &AtomicI64) {
        if self.unpublished != 0 {
            sum.fetch_add(std::mem::take(&mut self.unpublished), Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn view(&self, sum: &AtomicI64) -> u64 {
        sum.load(Ordering::Relaxed).wrapping_add(self.unpublished).max(0) as u64
    }
}

/// The bytes of all blocks.
#[derive(Default)]
pub(super) struct Level {
    pub sum: AtomicI64,
    /// The most since the last snapshot of any thread.
    peak: AtomicU64,
    high_water_mark: Option<&'static Attribute>,
}

impl Level {
    pub fn new(runtime: &Runtime, records_high_water_mark: bool) -> Level {
        let create =
            || runtime.tree.create_measurement("alloc.region.highwatermark", Type::Uint, Properties::AGGREGATABLE);
        Level { high_water_mark: records_high_water_mark.then(create), ..Level::default() }
    }

    pub fn fields(&self) -> Vec<Field> {
        self.high_water_mark.map(Field::Level).into_iter().collect()
    }

    #[inline]
    pub fn add(&self, share: &mut Share, bytes: i64) {
        if share.add(&self.sum, bytes) && self.peak.load(Ordering::Relaxed) < share.view(&self.sum) {
            self.peak.fetch_max(share.view(&self.sum), Ordering::Relaxed);
        }
    }

    /// The most since the thread's previous snapshot.
    #[inline]
    pub fn take_high_water_mark(&self, share: &mut Share) -> u64 {
        share.publish(&self.sum);
        let now = share.view(&self.sum);
        let shared =
            if self.peak.load(Ordering::Relaxed) == now { now } else { self.peak.swap(now, Ordering::Relaxed) };
        shared.max(std::mem::replace(&mut share.most, now)).max(now)
    }
}

/// How a change of the ledger changes the bytes.
#[inline]
pub(super) fn growth<const N: usize>([old, new]: &[Option<[u64; N]>; 2]) -> i64 {
    new.map_or(0, |entry| entry[0]).wrapping_sub(old.map_or(0, |entry| entry[0])) as i64
}
