//! What the ranks of a job add up to: the POP efficiencies, and who has sent how much to whom.
//!
//! A rank's *useful time* is that outside MPI. All here can be merged in any order, and has a size that does not grow
//! beyond [`MOST_BLOCKS`] with the number of ranks.

use std::collections::BTreeMap;

use caliper_format::Value;
use serde::{Deserialize, Serialize};

use crate::rounded;

/// The globals of a channel that has the mpi_time service. Times are seconds.
pub mod globals {
    /// The time between `MPI_Init` and `MPI_Finalize` that the data stands for. A job has the greatest.
    pub const ELAPSED: &str = "mpi.elapsed";
    /// Of a rank: how much of that was outside MPI.
    pub const USEFUL: &str = "mpi.useful";
    /// Of a rank: where it ran.
    pub const HOST: &str = "mpi.host";
    /// Of a job: the first three fields of an [`Efficiency`](super::Efficiency).
    pub const EFFICIENCIES: [&str; 3] = ["mpi.load_balance", "mpi.communication_efficiency", "mpi.parallel_efficiency"];
    /// Of a job: the rank with the most useful time.
    pub const SLOWEST: &str = "mpi.slowest_rank";
    /// Of a job: where that ran.
    pub const SLOWEST_HOST: &str = "mpi.slowest_host";

    /// Whether a name is one of these.
    pub fn has(name: &str) -> bool {
        [ELAPSED, USEFUL, HOST, SLOWEST, SLOWEST_HOST].contains(&name) || EFFICIENCIES.contains(&name)
    }
}

/// With more ranks than this, neighbouring ranks are taken together as a *block*.
pub const MOST_BLOCKS: u32 = 256;

/// How many ranks a block has in a world of this size. The last may have fewer.
pub fn block_size(world_size: u32) -> u32 {
    world_size.div_ceil(MOST_BLOCKS).max(1)
}

/// The useful times of some ranks, in a region or in the whole run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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

/// A [`Useful`] with the host of its slowest rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct UsefulAt {
    pub useful: Useful,
    pub host: Option<String>,
}

impl UsefulAt {
    /// Takes in other ranks.
    pub fn merge(&mut self, other: &UsefulAt) {
        self.useful.merge(&other.useful);
        if self.useful.slowest == other.useful.slowest {
            self.host.clone_from(&other.host);
        }
    }

    /// Adds it to what a map has for a key.
    pub(crate) fn merge_into<Key: Ord>(self, all: &mut BTreeMap<Key, UsefulAt>, key: Key) {
        all.entry(key).and_modify(|known| known.merge(&self)).or_insert(self);
    }

    /// All of these together, if there are any.
    pub fn of_all<'a>(parts: impl IntoIterator<Item = &'a UsefulAt>) -> Option<UsefulAt> {
        let mut parts = parts.into_iter();
        let mut all = parts.next()?.clone();
        parts.for_each(|part| all.merge(part));
        Some(all)
    }

    /// The values of a row, in the order of [`NUMBERS`](crate::overview::names::ranks::NUMBERS).
    pub(crate) fn numbers(&self) -> [f64; 6] {
        let Useful { ranks, sum, least, greatest, slowest, elapsed } = self.useful;
        [ranks.into(), sum, least, greatest, slowest.into(), elapsed].map(|number| rounded(number, 0.0))
    }

    /// The other way round.
    pub(crate) fn read(numbers: [Option<f64>; 6], host: Option<String>) -> Option<UsefulAt> {
        let [ranks, sum, least, greatest, slowest, elapsed] = numbers;
        let (ranks, slowest) = (ranks.filter(|ranks| *ranks >= 1.0)? as u32, slowest? as u32);
        let useful = Useful { ranks, sum: sum?, least: least?, greatest: greatest?, slowest, elapsed: elapsed? };
        Some(UsefulAt { useful, host })
    }

    /// The [`globals`] of a job that has these ranks.
    pub fn globals(&self) -> impl Iterator<Item = (&'static str, Value<'_>)> {
        let Efficiency { load_balance, communication_efficiency, parallel_efficiency, slowest } =
            self.useful.efficiency(self.useful.ranks);
        let ratios = [load_balance, communication_efficiency, parallel_efficiency].map(|own| own.map(Value::Double));
        let others = [
            (globals::ELAPSED, Some(Value::Double(self.useful.elapsed))),
            (globals::SLOWEST, slowest.map(|rank| Value::Uint(rank.into()))),
            (globals::SLOWEST_HOST, slowest.and(self.host.as_deref()).map(Value::from)),
        ];
        globals::EFFICIENCIES.into_iter().zip(ratios).chain(others).filter_map(|(name, value)| Some((name, value?)))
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

impl Messages {
    /// From the values of a row, in the order of [`NUMBERS`](crate::overview::names::messages::NUMBERS).
    pub(crate) fn read(values: [Option<Value<'_>>; 4]) -> Option<Messages> {
        let [from, to, count, bytes] = values.map(|value| u64::try_from(value?.as_integer()?).ok());
        Some(Messages { from: from?.try_into().ok()?, to: to?.try_into().ok()?, count: count?, bytes: bytes? })
    }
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
