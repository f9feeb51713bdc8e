//! A set of ranks, as runs of numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The first and the last of each run, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RankSet(Vec<[u32; 2]>);

impl RankSet {
    /// Those of a job with so many.
    pub fn all(size: u32) -> RankSet {
        RankSet(Vec::from_iter(size.checked_sub(1).map(|last| [0, last])))
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = std::ops::RangeInclusive<u32>> {
        self.0.iter().filter(|[first, last]| first <= last).map(|&[first, last]| first..=last)
    }

    pub(super) fn count(&self) -> u64 {
        self.runs().map(|run| u64::from(run.end() - run.start()) + 1).sum()
    }

    /// `rank 3` or `ranks 0-2,5`.
    pub(super) fn named(&self) -> String {
        format!("rank{} {self}", if self.count() == 1 { "" } else { "s" })
    }
}

impl FromIterator<u32> for RankSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ranks: I) -> RankSet {
        let mut ranks = Vec::from_iter(ranks);
        ranks.sort_unstable();
        RankSet(ranks.chunk_by(|one, next| next - one <= 1).map(|run| [run[0], run[run.len() - 1]]).collect())
    }
}

impl fmt::Display for RankSet {
    /// As Slurm writes a list. A long one has its count in place of its end.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_RUNS: usize = 8;
        let spell =
            |&[first, last]: &[u32; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
        formatter.write_str(&Vec::from_iter(self.0.iter().take(MOST_RUNS).map(spell)).join(","))?;
        if self.0.len() > MOST_RUNS { write!(formatter, ",… ({} in all)", self.count()) } else { Ok(()) }
    }
}
