//! The time that each rank has spent outside MPI, in the whole run and in each region.

use std::collections::BTreeMap;

use caliper_profile::ranks::{Efficiency, Useful, block_size};
use caliper_profile::report::{Ranks, UsefulTime};

use super::calls::{Calls, Region};
use super::job::{Job, Rank};

/// Nanoseconds: all, and those in MPI.
type Times = [u64; 2];

fn add(sums: &mut Times, times: Times) {
    *sums = [sums[0].saturating_add(times[0]), sums[1].saturating_add(times[1])];
}

/// The times of one rank.
pub(super) struct RankTimes {
    /// From the end of `MPI_Init` to the begin of `MPI_Finalize`, as far as the trace has those.
    span: [u64; 2],
    /// Of the main thread, and the sum over the others.
    in_mpi: [u64; 2],
    /// By region: its own, as sums over threads.
    regions: BTreeMap<u32, Times>,
}

impl RankTimes {
    pub fn new(rank: &Rank, job: &Job<'_>) -> RankTimes {
        let [first, last] = job.timeline.span_of(rank.process);
        // A trace that starts after `MPI_Init` first waits for the alignment, which is over by the first record of any rank.
        let start = job.process(rank).start.unwrap_or(first).max(job.timeline.span[0]).min(first);
        let span = [rank.initialized.unwrap_or(start), rank.finalized.unwrap_or(last)];
        RankTimes { span, in_mpi: [0; 2], regions: BTreeMap::new() }
    }

    /// Adds a stretch of a thread. A trace does not show the wait in `MPI_Finalize` as a part of that call, so regions
    /// count only up to its begin.
    pub fn add(&mut self, [from, until]: [u64; 2], region: u32, is_in_mpi: bool, is_main: bool) {
        let until = until.min(self.span[1]);
        if from > until {
            return;
        }
        add(self.regions.entry(region).or_default(), [until - from, if is_in_mpi { until - from } else { 0 }]);
        if is_in_mpi {
            self.in_mpi[usize::from(!is_main)] += until.saturating_sub(from.max(self.span[0]));
        }
    }
}

#[derive(Default)]
pub(super) struct Balance {
    /// By the first rank of the block.
    blocks: BTreeMap<u32, Useful>,
    regions: BTreeMap<u32, Useful>,
    /// Whether a rank's other threads were in MPI for longer than its main one.
    pub has_busier_threads: bool,
}

impl Balance {
    pub fn add(&mut self, rank: u32, mut times: RankTimes, size: u32, regions: &[Region]) {
        let merge = |all: &mut BTreeMap<u32, Useful>, key, [elapsed, in_mpi]: Times| {
            let own = Useful::of_rank(rank, elapsed as f64 / 1e9, in_mpi as f64 / 1e9);
            all.entry(key).and_modify(|known| known.merge(&own)).or_insert(own);
        };
        merge(
            &mut self.blocks,
            rank - rank % block_size(size),
            [times.span[1].saturating_sub(times.span[0]), times.in_mpi[0]],
        );
        self.has_busier_threads |= times.in_mpi[1] > times.in_mpi[0];
        while let Some((region @ 1.., total)) = times.regions.pop_last() {
            add(times.regions.entry(regions[region as usize].parent).or_default(), total);
            merge(&mut self.regions, region, total);
        }
    }

    /// Fills in the figures of the whole run, and returns those of the regions by their paths.
    pub fn fill_in(&self, ranks: &mut Ranks, job: &Job<'_>, calls: &Calls<'_>) -> BTreeMap<Vec<String>, Efficiency> {
        let host = |rank: u32| job.host(rank);
        let whole = self.blocks.values().copied().reduce(|mut all, block| {
            all.merge(&block);
            all
        });
        ranks.elapsed = whole.map(|whole| whole.elapsed);
        ranks.efficiency = whole.map(|whole| whole.efficiency(job.size)).unwrap_or_default();
        ranks.slowest_host = ranks.efficiency.slowest.and_then(host);
        let useful = |(&rank, block): (&u32, &Useful)| UsefulTime {
            rank,
            count: block.ranks,
            mean: block.sum / f64::from(block.ranks),
            least: block.least,
            greatest: block.greatest,
            slowest: block.slowest,
            host: host(block.slowest),
        };
        ranks.useful = self.blocks.iter().map(useful).collect();
        self.regions.iter().map(|(&region, useful)| (calls.path(region), useful.efficiency(job.size))).collect()
    }
}
