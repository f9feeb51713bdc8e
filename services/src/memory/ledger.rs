//! The blocks that exist, by their first address, and the bytes that they have together. Any thread may use it.

use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{BlockChange, Runtime};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashMap;

/// Threads seldom meet in one of so many.
const SHARDS: usize = 64;

/// A block's size, with what a service keeps of it.
pub(super) type Entry<T> = (u64, T);

#[repr(align(64))]
struct Shard<T>(Lock<HashMap<u64, Entry<T>>>);

pub(super) struct Ledger<T> {
    shards: [Shard<T>; SHARDS],
    active: AtomicU64,
    /// The most that was active since the last snapshot of any thread.
    peak: AtomicU64,
}

impl<T> Default for Ledger<T> {
    fn default() -> Self {
        Ledger { shards: std::array::from_fn(|_| Shard(Lock::default())), active: 0.into(), peak: 0.into() }
    }
}

impl<T> Ledger<T> {
    pub fn active(&self) -> u64 {
        self.active.load(Ordering::Relaxed)
    }
}

/// Raises a number that seldom needs it.
#[inline]
pub(super) fn raise(number: &AtomicU64, least: u64) {
    if number.load(Ordering::Relaxed) < least {
        number.fetch_max(least, Ordering::Relaxed);
    }
}

/// A thread's dealings with a ledger.
pub(super) struct Account<T> {
    /// The most that this thread's blocks have made active since its last snapshot.
    peak: u64,
    last_gone: Option<Entry<T>>,
    high_water_mark: Option<NodeId>,
}

/// The attribute for the most bytes since the previous snapshot.
pub(super) fn high_water_mark(runtime: &Runtime) -> NodeId {
    runtime.tree.create_measurement("alloc.region.highwatermark", Type::Uint, Properties::AGGREGATABLE).id()
}

impl<T: Copy> Account<T> {
    pub fn new(high_water_mark: Option<NodeId>) -> Self {
        Account { peak: 0, last_gone: None, high_water_mark }
    }

    /// Applies a change, given the entry of a block that comes. Returns the entries that go and that come.
    #[inline]
    pub fn apply(
        &mut self,
        ledger: &Ledger<T>,
        address: u64,
        change: &BlockChange<'_>,
        new: Option<Entry<T>>,
    ) -> [Option<Entry<T>>; 2] {
        let new = if matches!(change, BlockChange::Stays) { self.last_gone.take() } else { new };
        let shard = &ledger.shards
            [(address >> 4).wrapping_mul(0x9e37_79b9_7f4a_7c15) as usize >> (usize::BITS - SHARDS.ilog2())];
        let Some(mut blocks) = shard.0.unless_abandoned() else { return [None; 2] };
        let old = match (new, change) {
            (Some(new), _) => blocks.insert(address, new),
            (None, BlockChange::Goes) => blocks.remove(&address),
            (None, _) => None,
        };
        drop(blocks);
        self.last_gone = old;
        let size = |entry: Option<Entry<T>>| entry.map_or(0, |(size, _)| size);
        let growth = size(new).wrapping_sub(size(old));
        if growth != 0 {
            let active = ledger.active.fetch_add(growth, Ordering::Relaxed).wrapping_add(growth);
            self.peak = self.peak.max(active);
            raise(&ledger.peak, active);
        }
        [old, new]
    }

    /// Adds the high-water mark, if that is wanted.
    pub fn measure(&mut self, ledger: &Ledger<T>, snapshot: &mut RecordBuf) {
        if let Some(attribute) = self.high_water_mark {
            let active = ledger.active();
            let peak = ledger.peak.swap(active, Ordering::Relaxed).max(std::mem::replace(&mut self.peak, active));
            snapshot.push(attribute, Value::Uint(peak));
        }
    }
}
