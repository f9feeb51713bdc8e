//! The rows of the heap.

use std::collections::BTreeMap;
use std::iter::successors;

use caliper_format::Metadata;

use super::places::Places;
use super::rows::{Lookup, amount, text, whole};
use super::{Holder, Memory, Stack};
use crate::frames::Row;
use crate::overview::names::heap;

/// How many of a holder's call stacks a report has.
const MOST_STACKS: usize = 20;
const NO_FUNCTION: &str = "(no call stack)";

#[derive(Debug)]
pub(super) struct Heap {
    lookup: Lookup<5>,
    /// By frame and source: the bytes at the peak, at the end and in all, and the blocks.
    sums: BTreeMap<(usize, Option<String>), [f64; 4]>,
}

impl Default for Heap {
    fn default() -> Heap {
        let lookup = Lookup::new([heap::SOURCE, heap::PEAK, heap::UNFREED, heap::ALLOCATED, heap::BLOCKS]);
        Heap { lookup, sums: BTreeMap::new() }
    }
}

impl Heap {
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.lookup.catch_up(metadata);
    }

    pub fn add(&mut self, frame: usize, row: Row<'_>) {
        let [source, numbers @ ..] = self.lookup.find(row);
        let sums = self.sums.entry((frame, text(source))).or_default();
        sums.iter_mut().zip(numbers).for_each(|(sum, number)| *sum += amount(number).unwrap_or(0.0));
    }

    /// Those of one of the numbers.
    fn holders(&self, number: usize, places: &Places, divisor: f64) -> Vec<Holder> {
        // Frames that differ only inside a library are one stack.
        let mut by_name = BTreeMap::<_, BTreeMap<_, f64>>::new();
        for ((frame, source), sums) in self.sums.iter().filter(|(_, sums)| sums[number] > 0.0) {
            let (owner, place) = (places.owner(*frame), places.all[*frame]);
            let key = (owner, place.region, places.name(place.call).filter(|_| place.call != owner), source.as_deref());
            let stacks = by_name.entry(places.name(owner).unwrap_or(NO_FUNCTION)).or_default();
            *stacks.entry(key).or_default() += sums[number] / divisor;
        }
        let stack = |((owner, region, call, source), bytes): ((usize, _, Option<&str>, Option<&str>), _)| {
            let callers = successors(Some(places.all[owner].caller), |&inner| Some(places.all[inner].caller));
            Stack {
                bytes: whole(bytes),
                source: source.map(str::to_owned),
                call: call.map(str::to_owned),
                callers: callers.map_while(|caller| places.name(caller).map(str::to_owned)).collect(),
                region: places.path(region),
            }
        };
        let holders = by_name.into_iter().map(|(function, stacks)| {
            let (bytes, mut stacks) = (whole(stacks.values().sum()), Vec::from_iter(stacks));
            stacks.sort_by(|one, other| other.1.total_cmp(&one.1));
            Holder {
                function: function.to_owned(),
                bytes,
                stacks: stacks.into_iter().take(MOST_STACKS).map(stack).collect(),
            }
        });
        let mut holders = Vec::from_iter(holders.filter(|holder| holder.bytes > 0));
        holders.sort_by_key(|holder| std::cmp::Reverse(holder.bytes));
        holders
    }

    /// The mean of so many streams, without its levels.
    pub fn mean(&self, places: &Places, streams: f64) -> Memory {
        let [peak_bytes, unfreed_bytes, allocated_bytes, allocations] =
            [0, 1, 2, 3].map(|number| whole(self.sums.values().map(|sums| sums[number]).sum::<f64>() / streams));
        let [peak, unfreed] = [0, 1].map(|number| self.holders(number, places, streams));
        Memory { peak_bytes, unfreed_bytes, allocated_bytes, allocations, peak, unfreed, ..Memory::default() }
    }
}
