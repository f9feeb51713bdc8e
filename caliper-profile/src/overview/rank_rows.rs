//! The rows of an overview that say who holds the others up: useful times, and messages.
//!
//! A region has one row for all ranks. The run has one for each block of ranks, and one for each pair of those.

use std::collections::BTreeMap;

use caliper_format::{Metadata, NodeId, Tree};

use super::fields::{Fields, RowWriter};
use super::names::{messages, ranks};
use crate::ranks::{Messages, Traffic, Useful, UsefulAt};

#[derive(Debug, Default)]
pub(super) struct RankRows {
    /// By the first rank of the block.
    blocks: BTreeMap<u32, UsefulAt>,
    /// By the end of their paths. Their times are with the regions inside.
    regions: BTreeMap<NodeId, UsefulAt>,
    traffic: Traffic,
    /// For a process, until [`RankRows::close_rank`]: the time and the useful time of each region by itself.
    own: BTreeMap<NodeId, [f64; 2]>,
}

impl RankRows {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn add_own(&mut self, region: NodeId, [time, useful]: [f64; 2]) {
        let sums = self.own.entry(region).or_default();
        *sums = [sums[0] + time, sums[1] + useful];
    }

    /// Makes the rows of a process, whose block starts with the rank `first`.
    pub fn close_rank(&mut self, first: u32, whole: UsefulAt, metadata: &Metadata) {
        // A node's id is greater than those around it.
        while let Some((region, [time, useful])) = self.own.pop_last() {
            if let Some(outer) = metadata.node(region).parent {
                self.add_own(outer, [time, useful]);
            }
            let useful = Useful::of_rank(whole.useful.slowest, time, time - useful);
            self.regions.insert(region, UsefulAt { useful, host: whole.host.clone() });
        }
        self.blocks.insert(first, whole);
    }

    /// Adds a row of [`ranks::KIND`].
    pub fn add_useful(&mut self, region: Option<NodeId>, row: Fields<'_>) -> Option<()> {
        let more = UsefulAt::read(ranks::NUMBERS.map(|name| row.number(name)), row.text(ranks::HOST))?;
        match region {
            Some(region) => more.merge_into(&mut self.regions, region),
            None => more.merge_into(&mut self.blocks, row.number(ranks::FIRST)? as u32),
        }
        Some(())
    }

    /// Adds a row of [`messages::KIND`].
    pub fn add_messages(&mut self, row: Fields<'_>) -> Option<()> {
        self.traffic.add(Messages::read(messages::NUMBERS.map(|name| row.get(name)))?, 1);
        Some(())
    }

    /// That of all ranks between the start and the end of MPI.
    pub fn whole(&self) -> Option<UsefulAt> {
        UsefulAt::of_all(self.blocks.values())
    }

    pub fn write(&self, rows: &mut RowWriter<'_>) {
        let blocks = self.blocks.iter().map(|(&first, own)| (None, Some(f64::from(first)), own));
        for (region, first, own) in blocks.chain(self.regions.iter().map(|(&region, own)| (Some(region), None, own))) {
            let numbers = ranks::NUMBERS.into_iter().zip(own.numbers().map(Some)).chain([(ranks::FIRST, first)]);
            rows.write_at(region, ranks::KIND, &[(ranks::HOST, own.host.as_deref())], &Vec::from_iter(numbers));
        }
        for Messages { from, to, count, bytes } in self.traffic.iter() {
            let numbers = [from.into(), to.into(), count as f64, bytes as f64];
            rows.write(
                messages::KIND,
                &[],
                &std::array::from_fn::<_, 4, _>(|at| (messages::NUMBERS[at], Some(numbers[at]))),
            );
        }
    }
}
