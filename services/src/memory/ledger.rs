//! The blocks that exist, by their first address. Any thread may use it.
//!
//! Most blocks go soon, on the thread that made them. So each thread has a *nursery* for its latest ones, which it uses
//! without a lock. A block that loses its place there moves to a shard. Whoever moves a block, or takes one from
//! another thread's nursery, holds the lock of the block's shard.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::BlockChange;
use caliper_core::lock::Lock;
use hashbrown::HashMap;

/// Threads seldom meet in one of so many.
const SHARDS: usize = 64;
const PLACES: usize = 256;

/// A block's size, and then what a service keeps of it.
pub(super) type Entry<const N: usize> = [u64; N];

#[repr(align(64))]
struct Shard<const N: usize>(Lock<HashMap<u64, Entry<N>>>);

struct Place<const N: usize> {
    /// 0 while it is free. Only the nursery's thread fills it.
    address: AtomicU64,
    entry: [AtomicU64; N],
}

type Nursery<const N: usize> = [Place<N>; PLACES];

impl<const N: usize> Place<N> {
    #[inline]
    fn take(&self, address: u64) -> Option<Entry<N>> {
        (self.address.load(Ordering::Acquire) == address).then(|| {
            let entry = self.entry.each_ref().map(|word| word.load(Ordering::Relaxed));
            self.address.store(0, Ordering::Release);
            entry
        })
    }
}

#[inline]
fn position(address: u64, count: usize) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - count.ilog2())) as usize
}

pub(super) struct Ledger<const N: usize> {
    shards: [Shard<N>; SHARDS],
    /// One that no account has goes to the next, with its blocks.
    nurseries: boxcar::Vec<Arc<Nursery<N>>>,
    opening: Lock<()>,
}

impl<const N: usize> Default for Ledger<N> {
    fn default() -> Self {
        let shards = std::array::from_fn(|_| Shard(Lock::default()));
        Ledger { shards, nurseries: boxcar::Vec::new(), opening: Lock::default() }
    }
}

impl<const N: usize> Ledger<N> {
    pub fn account(&self) -> Account<N> {
        let (_opening, empty) =
            (self.opening.unless_abandoned(), |_| Place { address: 0.into(), entry: [0; N].map(AtomicU64::new) });
        let spare = self.nurseries.iter().map(|(_, nursery)| nursery).find(|nursery| Arc::strong_count(nursery) == 1);
        let new = || &self.nurseries[self.nurseries.push(Arc::new(std::array::from_fn(empty)))];
        Account { nursery: spare.unwrap_or_else(new).clone(), last_gone: (0, [0; N]) }
    }

    #[inline(never)]
    fn take(&self, address: u64) -> Option<Entry<N>> {
        let mut blocks = self.shards[position(address, SHARDS)].0.unless_abandoned()?;
        let young = || self.nurseries.iter().find_map(|(_, nursery)| nursery[position(address, PLACES)].take(address));
        blocks.remove(&address).or_else(young)
    }

    #[inline(never)]
    fn move_to_shard(&self, place: &Place<N>, address: u64) {
        if let Some(mut blocks) = self.shards[position(address, SHARDS)].0.unless_abandoned() {
            blocks.extend(place.take(address).map(|entry| (address, entry)));
        }
    }
}

/// A thread's dealings with a ledger.
pub(super) struct Account<const N: usize> {
    nursery: Arc<Nursery<N>>,
    /// The address and the entry of the latest block that may have gone.
    last_gone: (u64, Entry<N>),
}

impl<const N: usize> Account<N> {
    /// Applies a change, given the entry of a block that comes. Returns the entries that go and that come.
    #[inline(always)]
    pub fn apply(
        &mut self,
        ledger: &Ledger<N>,
        address: u64,
        change: &BlockChange<'_>,
        new: Option<Entry<N>>,
    ) -> [Option<Entry<N>>; 2] {
        let place = &self.nursery[position(address, PLACES)];
        let (old, new) = match change {
            BlockChange::Comes(block) if block.is_fresh => (place.take(address), new),
            BlockChange::Stays => {
                (None, (std::mem::take(&mut self.last_gone.0) == address).then_some(self.last_gone.1))
            }
            _ => (place.take(address).or_else(|| ledger.take(address)), new),
        };
        if let Some(entry) = new {
            if let other @ 1.. = place.address.load(Ordering::Acquire) {
                ledger.move_to_shard(place, other);
            }
            place.entry.iter().zip(entry).for_each(|(word, value)| word.store(value, Ordering::Relaxed));
            place.address.store(address, Ordering::Release);
        } else if let (BlockChange::MayGo, Some(entry)) = (change, old) {
            self.last_gone = (address, entry);
        }
        [old, new]
    }
}

#[cfg(test)]
mod tests {
    use caliper_core::Block;

    use super::*;

    #[test]
    fn each_block_is_found_once_whichever_thread_frees_it() {
        let (ledger, (sender, receiver)) = (&Ledger::<1>::default(), std::sync::mpsc::sync_channel(300));
        let comes = BlockChange::Comes(Block { label: b"", size: 0, element_size: 1, details: None, is_fresh: true });
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut account = ledger.account();
                for address in (16..3_200_000).step_by(16) {
                    account.apply(ledger, address, &comes, Some([address + 1]));
                    sender.send(address).unwrap();
                }
            });
            let mut account = ledger.account();
            for address in receiver {
                assert_eq!(account.apply(ledger, address, &BlockChange::Goes, None), [Some([address + 1]), None]);
                assert_eq!(account.apply(ledger, address, &BlockChange::Goes, None), [None, None]);
            }
        });
    }
}
