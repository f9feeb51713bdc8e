//! The blocks that exist, by their first address. Any thread may use it.
//!
//! Most blocks go soon, on the thread that made them. So each thread has a *nursery* for its latest ones, which it uses
//! without a lock. A block that loses its slot there moves to a shard. Whoever moves a block, or takes one from
//! another thread's nursery, holds the lock of the block's shard.
//!
//! A *directory* names, for each MiB of addresses, the few nurseries that may have blocks in it: its *homes*. The first
//! that ask become homes for good, and other threads put their blocks of that MiB straight in the shards. So a search
//! looks at one shard and at most [`HOMES`] slots, however many threads there are.

use std::sync::atomic::{AtomicU16, AtomicU64, Ordering, fence};
use std::sync::{Arc, MutexGuard};

use caliper_core::lock::Lock;
use caliper_core::{log, warn};
use hashbrown::HashMap;

use super::block::BlockChange;

/// Threads seldom meet in one of so many.
const SHARDS: usize = 64;
const SLOTS: usize = 256;
/// Addresses that differ only in so many low bits have the same homes.
const REGION_BITS: u32 = 20;
/// Regions that have the same hash share a row of the directory.
const ROWS: usize = 1 << 14;
/// With more than one, threads that share an arena of `malloc` or meet in a row still use their nurseries.
const HOMES: usize = 4;

/// A block's size, and then what a service keeps of it.
pub(super) type Entry<const N: usize> = [u64; N];

#[repr(align(64))]
struct Shard<const N: usize>(Lock<HashMap<u64, Entry<N>>>);

impl<const N: usize> Shard<N> {
    #[inline]
    fn lock(&self) -> Option<MutexGuard<'_, HashMap<u64, Entry<N>>>> {
        self.0.unless_stuck().or_else(|| {
            if log::is_first("stuck ledger") {
                warn!("Some blocks of memory are miscounted, because a thread was stopped inside malloc or free");
            }
            None
        })
    }
}

struct Slot<const N: usize> {
    /// 0 while it is free. Only the nursery's thread fills it.
    address: AtomicU64,
    entry: [AtomicU64; N],
}

type Nursery<const N: usize> = [Slot<N>; SLOTS];

impl<const N: usize> Slot<N> {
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

/// The homes of a region, each as a nursery's index plus 1. The free ones are 0, and come last.
#[derive(Default)]
struct Homes([AtomicU16; HOMES]);

impl Homes {
    /// Whether the nursery is one of them, which it becomes if there is room.
    #[inline(always)]
    fn admit(&self, nursery: usize) -> bool {
        usize::from(self.0[0].load(Ordering::Relaxed)) == nursery + 1 || self.find_or_claim(nursery)
    }

    #[inline(never)]
    fn find_or_claim(&self, nursery: usize) -> bool {
        let Ok(own) = u16::try_from(nursery + 1) else { return false };
        self.0.iter().any(|home| match home.load(Ordering::Relaxed) {
            0 => home.compare_exchange(0, own, Ordering::AcqRel, Ordering::Acquire).is_ok(),
            taken => taken == own,
        })
    }

    fn nurseries(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map_while(|home| usize::from(home.load(Ordering::Acquire)).checked_sub(1))
    }
}

pub(super) struct Ledger<const N: usize> {
    directory: Box<[Homes; ROWS]>,
    shards: [Shard<N>; SHARDS],
    /// One that no account has goes to the next, with its blocks and its regions.
    nurseries: boxcar::Vec<Arc<Nursery<N>>>,
    opening: Lock<()>,
}

impl<const N: usize> Default for Ledger<N> {
    fn default() -> Self {
        let shards = std::array::from_fn(|_| Shard(Lock::default()));
        // The directory is too large to pass through the stack.
        let rows: Box<[Homes]> = std::iter::repeat_with(Homes::default).take(ROWS).collect();
        let directory = rows.try_into().ok().expect("it has that many rows");
        Ledger { directory, shards, nurseries: boxcar::Vec::new(), opening: Lock::default() }
    }
}

impl<const N: usize> Ledger<N> {
    pub fn account(&self) -> Account<N> {
        let (_opening, empty) =
            (self.opening.unless_abandoned(), |_| Slot { address: 0.into(), entry: [0; N].map(AtomicU64::new) });
        let spare = self.nurseries.iter().find(|(_, nursery)| Arc::strong_count(nursery) == 1);
        // Reading the count orders nothing, and the slots must be seen as the last account has left them.
        fence(Ordering::Acquire);
        let index = spare.map_or_else(|| self.nurseries.push(Arc::new(std::array::from_fn(empty))), |(index, _)| index);
        Account { nursery: self.nurseries[index].clone(), index, last_gone: (0, [0; N]) }
    }

    #[inline(always)]
    fn homes(&self, address: u64) -> &Homes {
        &self.directory[position(address >> REGION_BITS, ROWS)]
    }

    #[inline(never)]
    fn take(&self, address: u64) -> Option<Entry<N>> {
        let mut blocks = self.shards[position(address, SHARDS)].lock()?;
        let from_nursery = |index| self.nurseries.get(index)?[position(address, SLOTS)].take(address);
        blocks.remove(&address).or_else(|| self.homes(address).nurseries().find_map(from_nursery))
    }

    /// Returns the entry that it replaces.
    #[inline(never)]
    fn put_in_shard(&self, address: u64, entry: Entry<N>) -> Option<Entry<N>> {
        self.shards[position(address, SHARDS)].lock()?.insert(address, entry)
    }

    #[inline(never)]
    fn move_to_shard(&self, slot: &Slot<N>, address: u64) {
        if let Some(mut blocks) = self.shards[position(address, SHARDS)].lock() {
            blocks.extend(slot.take(address).map(|entry| (address, entry)));
        }
    }
}

/// A thread's dealings with a ledger.
pub(super) struct Account<const N: usize> {
    nursery: Arc<Nursery<N>>,
    /// The nursery's index in the ledger.
    index: usize,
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
        change: &BlockChange,
        new: Option<Entry<N>>,
    ) -> [Option<Entry<N>>; 2] {
        let slot = &self.nursery[position(address, SLOTS)];
        let (old, new) = match change {
            BlockChange::Comes(block) if block.is_fresh => (slot.take(address), new),
            BlockChange::Stays => {
                (None, (std::mem::take(&mut self.last_gone.0) == address).then_some(self.last_gone.1))
            }
            _ => (slot.take(address).or_else(|| ledger.take(address)), new),
        };
        if let Some(entry) = new {
            if !ledger.homes(address).admit(self.index) {
                return [old.or(ledger.put_in_shard(address, entry)), new];
            }
            if let other @ 1.. = slot.address.load(Ordering::Acquire) {
                ledger.move_to_shard(slot, other);
            }
            slot.entry.iter().zip(entry).for_each(|(word, value)| word.store(value, Ordering::Relaxed));
            slot.address.store(address, Ordering::Release);
        } else if let (BlockChange::MayGo, Some(entry)) = (change, old) {
            self.last_gone = (address, entry);
        }
        [old, new]
    }
}

#[cfg(test)]
mod tests {
    use crate::memory::block::Block;

    use super::*;

    const REGION: u64 = 1 << REGION_BITS;
    const NOTHING: [Option<Entry<1>>; 2] = [None, None];

    fn comes(is_fresh: bool) -> BlockChange {
        BlockChange::Comes(Block { label: b"", size: 0, element_size: 1, details: None, is_fresh })
    }

    /// Accounts that have each made a block in the first region, in turn: the entry 0 at 16, 1 at 32, and so on.
    fn crowd(ledger: &Ledger<1>, count: usize) -> Vec<Account<1>> {
        let join = |number| {
            let mut account = ledger.account();
            account.apply(ledger, 16 * (number + 1), &comes(true), Some([number]));
            account
        };
        (0..count as u64).map(join).collect()
    }

    fn young_blocks(account: &Account<1>) -> usize {
        account.nursery.iter().filter(|slot| slot.address.load(Ordering::Relaxed) != 0).count()
    }

    /// Each producer makes blocks at `address_of(producer, number)`. It frees every third, and another thread the rest.
    fn each_block_is_found_once(producers: u64, address_of: fn(u64, u64) -> u64) {
        const BLOCKS: u64 = 30_000;
        let (ledger, (sender, receiver)) = (&Ledger::<1>::default(), std::sync::mpsc::sync_channel(300));
        let free = |account: &mut Account<1>, address: u64| {
            assert_eq!(account.apply(ledger, address, &BlockChange::Goes, None), [Some([address + 1]), None]);
            assert_eq!(account.apply(ledger, address, &BlockChange::Goes, None), NOTHING);
        };
        std::thread::scope(|scope| {
            for (producer, sender) in (0..producers).zip(std::iter::repeat_n(sender, producers as usize)) {
                let mut account = ledger.account();
                scope.spawn(move || {
                    for number in 0..BLOCKS {
                        let address = address_of(producer, number);
                        let entry = Some([address + 1]);
                        assert_eq!(account.apply(ledger, address, &comes(true), entry), [None, entry]);
                        if number % 3 == 0 { free(&mut account, address) } else { sender.send(address).unwrap() }
                    }
                });
            }
            let (mut account, mut freed) = (ledger.account(), 0);
            for address in receiver {
                free(&mut account, address);
                freed += 1;
            }
            assert_eq!(freed, producers * BLOCKS * 2 / 3);
        });
    }

    #[test]
    fn blocks_of_producers_in_separate_regions_are_found_once() {
        each_block_is_found_once(6, |producer, number| (producer + 1) * 64 * REGION + 112 * number);
    }

    #[test]
    fn blocks_of_producers_in_shared_regions_are_found_once() {
        const PRODUCERS: u64 = 2 * HOMES as u64;
        each_block_is_found_once(PRODUCERS, |producer, number| REGION + 16 * (number * PRODUCERS + producer));
    }

    #[test]
    fn only_the_first_threads_in_a_region_use_their_nurseries_for_it() {
        let ledger = &Ledger::default();
        let mut accounts = crowd(ledger, HOMES + 2);
        assert_eq!(accounts.iter().map(young_blocks).collect::<Vec<_>>(), [&[1; HOMES][..], &[0, 0]].concat());
        assert!(ledger.homes(REGION - 1).nurseries().eq(0..HOMES));
        accounts[HOMES].apply(ledger, REGION, &comes(true), Some([0]));
        assert_eq!(young_blocks(&accounts[HOMES]), 1);
    }

    #[test]
    fn freeing_an_untracked_block_changes_nothing() {
        let ledger = &Ledger::default();
        let (_producers, mut account) = (crowd(ledger, 20), ledger.account());
        for address in (8..3 * REGION).step_by(1040) {
            assert_eq!(account.apply(ledger, address, &BlockChange::Goes, None), NOTHING);
        }
        assert_eq!(ledger.homes(2 * REGION).nurseries().count(), 0);
        for number in 0..20 {
            assert_eq!(account.apply(ledger, 16 * (number + 1), &BlockChange::Goes, None), [Some([number]), None]);
        }
    }

    #[test]
    fn a_block_stays_when_realloc_fails() {
        for maker in [0, HOMES] {
            for resizer in [0, 1, HOMES, HOMES + 1] {
                let ledger = &Ledger::default();
                let (mut accounts, address) = (crowd(ledger, HOMES + 2), 16 * (maker as u64 + 1));
                let mut apply = |account: usize, change| accounts[account].apply(ledger, address, &change, None);
                let entry = Some([maker as u64]);
                assert_eq!(apply(resizer, BlockChange::MayGo), [entry, None]);
                assert_eq!(apply(resizer, BlockChange::Stays), [None, entry]);
                assert_eq!(apply(maker, BlockChange::Goes), [entry, None]);
                // Now it is untracked, and a failure does not bring it back.
                assert_eq!(apply(resizer, BlockChange::MayGo), NOTHING);
                assert_eq!(apply(resizer, BlockChange::Stays), NOTHING);
            }
        }
    }

    #[test]
    fn a_block_replaces_the_one_at_its_address() {
        for (first, second, is_fresh) in [(0, 0, true), (HOMES, HOMES, true), (0, HOMES, false), (HOMES, 0, false)] {
            let ledger = &Ledger::default();
            let (mut accounts, address) = (crowd(ledger, HOMES + 1), 16 * (first as u64 + 1));
            let replaced = accounts[second].apply(ledger, address, &comes(is_fresh), Some([99]));
            assert_eq!(replaced, [Some([first as u64]), Some([99])]);
            assert_eq!(accounts[1].apply(ledger, address, &BlockChange::Goes, None), [Some([99]), None]);
            assert_eq!(accounts[1].apply(ledger, address, &BlockChange::Goes, None), NOTHING);
        }
    }

    #[test]
    fn a_new_thread_inherits_the_blocks_and_regions_of_one_that_has_ended() {
        let ledger = &Ledger::default();
        let mut accounts = crowd(ledger, HOMES);
        drop(accounts.remove(1));
        let mut heir = ledger.account();
        heir.apply(ledger, 1600, &comes(true), Some([0]));
        assert_eq!(young_blocks(&heir), 2);
        assert_eq!(accounts[0].apply(ledger, 32, &BlockChange::Goes, None), [Some([1]), None]);
    }
}
