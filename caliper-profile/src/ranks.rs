//! What the ranks of a job add up to: the POP efficiencies, and who has sent how much to whom.
//!
//! A rank's *useful time* is that outside MPI. All here can be merged in any order, and has a size that does not grow
//! beyond [`MOST_BLOCKS`] with the number of ranks.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::rounded;

/// With more ranks than this, neighbouring ranks are taken together as a *block*.
pub const MOST_BLOCKS: u32 = 256;

/// How many ranks a block has in a world of this size. The last may have fewer.
pub fn block_size(world_size: u32) -> u32 {
    world_size.div_ceil(MOST_BLOCKS).max(1)
}

/// The useful times of some ranks, in a region or in the whole run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Useful {
    /// How many ranks they are.
    pub ranks: u32,
    /// The sum of their seconds.
    pub sum: f64,
    /// The fewest seconds of a rank.
    pub least: f64,
    /// The most.
    pub greatest: f64,
    /// The first rank that has the most.
    pub slowest: u32,
    /// The longest that a rank took, with its time in MPI.
    pub elapsed: f64,
}

impl Useful {
    /// Of one rank, which was in MPI for a part of the elapsed seconds.
    pub fn of_rank(rank: u32, elapsed: f64, in_mpi: f64) -> Useful {
        let useful = (elapsed - in_mpi).max(0.0);
        Useful { ranks: 1, sum: useful, least: useful, greatest: useful, slowest: rank, elapsed }
    }

    /// Takes in other ranks.
    pub fn merge(&mut self, other: &Useful) {
        if (other.greatest, self.slowest) > (self.greatest, other.slowest) {
            (self.greatest, self.slowest) = (other.greatest, other.slowest);
        }
        self.ranks = self.ranks.saturating_add(other.ranks);
        self.sum += other.sum;
        self.least = self.least.min(other.least);
        self.elapsed = self.elapsed.max(other.elapsed);
    }

    /// In a job of so many ranks. Those that are not among these have had no useful time here.
    pub fn efficiency(&self, rank_count: u32) -> Efficiency {
        let ratio = |part: f64, whole: f64| (whole > 0.0).then(|| rounded((part / whole).min(1.0), 0.0));
        let mean = self.sum / f64::from(rank_count.max(self.ranks).max(1));
        Efficiency {
            load_balance: ratio(mean, self.greatest),
            communication_efficiency: ratio(self.greatest, self.elapsed),
            parallel_efficiency: ratio(mean, self.elapsed),
            slowest: (self.greatest > 0.0).then_some(self.slowest),
        }
    }
}

/// The efficiencies of the POP Centre of Excellence, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Efficiency {
    /// The mean useful time over the greatest.
    pub load_balance: Option<f64>,
    /// The greatest useful time over the elapsed time.
    pub communication_efficiency: Option<f64>,
    /// Their product.
    pub parallel_efficiency: Option<f64>,
    /// The rank with the most useful time.
    pub slowest: Option<u32>,
}

/// The point-to-point messages from one block of ranks to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Messages {
    /// The first rank of the senders' block, in `MPI_COMM_WORLD`.
    pub from: u32,
    /// The same for the receivers.
    pub to: u32,
    /// How many there were.
    pub count: u64,
    /// What they carried.
    pub bytes: u64,
}

/// The [`Messages`] of each pair of blocks that has any.
#[derive(Clone, Debug, Default)]
pub struct Traffic(BTreeMap<(u32, u32), [u64; 2]>);

impl Traffic {
    /// Adds messages between ranks, or between blocks, to blocks of so many ranks.
    pub fn add(&mut self, Messages { from, to, count, bytes }: Messages, block: u32) {
        let first = |rank: u32| rank - rank % block.max(1);
        let sums = self.0.entry((first(from), first(to))).or_default();
        *sums = [sums[0].saturating_add(count), sums[1].saturating_add(bytes)];
    }

    /// By sender, and then by receiver.
    pub fn iter(&self) -> impl Iterator<Item = Messages> {
        self.0.iter().map(|(&(from, to), &[count, bytes])| Messages { from, to, count, bytes })
    }
}
