//! The section on ranks, from an overview's rows or from the globals of a profile with `efficiency`.

use std::collections::BTreeMap;

use caliper_format::Metadata;
use hashbrown::{HashMap, HashSet};

use super::columns::{Columns, OfRanks};
use super::rows::{Lookup, amount, text};
use super::{Ranks, UsefulTime};
use crate::facts::Origin;
use crate::frames::{Frames, Row};
use crate::overview::names::{messages, ranks};
use crate::ranks::{Efficiency, Messages, Traffic, UsefulAt, block_size, globals};
use crate::{Facts, rounded};

/// By frame.
type Regions = HashMap<usize, OfRanks>;

/// What the rows of some streams of one run have.
#[derive(Debug, Default)]
struct Sums {
    blocks: BTreeMap<u32, UsefulAt>,
    regions: BTreeMap<usize, UsefulAt>,
    traffic: Traffic,
}

impl Sums {
    fn merge(&mut self, other: Sums) {
        other.blocks.into_iter().for_each(|(first, more)| more.merge_into(&mut self.blocks, first));
        other.regions.into_iter().for_each(|(frame, more)| more.merge_into(&mut self.regions, frame));
        other.traffic.iter().for_each(|messages| self.traffic.add(messages, 1));
    }
}

/// Keeps the rows of the first run that has any.
#[derive(Debug)]
pub(super) struct RankRows {
    of_useful: Lookup<6>,
    of_place: Lookup<2>,
    of_messages: Lookup<4>,
    open: Sums,
    first_run: Sums,
    world_size: Option<usize>,
    /// If that run is in the files of single ranks: those that have come.
    lone_ranks: HashSet<u32>,
}

impl Default for RankRows {
    fn default() -> RankRows {
        let (open, first_run, world_size, lone_ranks) = Default::default();
        let (of_useful, of_messages) = (Lookup::new(ranks::NUMBERS), Lookup::new(messages::NUMBERS));
        let of_place = Lookup::new([ranks::FIRST, ranks::HOST]);
        RankRows { of_useful, of_place, of_messages, open, first_run, world_size, lone_ranks }
    }
}

impl RankRows {
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.of_useful.catch_up(metadata);
        self.of_place.catch_up(metadata);
        self.of_messages.catch_up(metadata);
    }

    pub fn add_useful(&mut self, row: Row<'_>, frames: &mut Frames) -> Option<()> {
        let [first, host] = self.of_place.find(row);
        let own = UsefulAt::read(self.of_useful.find(row).map(amount), text(host))?;
        match amount(first) {
            Some(first) => self.open.blocks.insert(first as u32, own),
            None => self.open.regions.insert(frames.region(row), own),
        };
        Some(())
    }

    pub fn add_messages(&mut self, row: Row<'_>) -> Option<()> {
        self.open.traffic.add(Messages::read(self.of_messages.find(row))?, 1);
        Some(())
    }

    pub fn end_stream(&mut self, origin: &Origin) {
        let open = std::mem::take(&mut self.open);
        let Some(UsefulAt { useful, .. }) = UsefulAt::of_all(open.blocks.values()) else { return };
        let is_first = self.first_run.blocks.is_empty();
        let may_join = is_first || !self.lone_ranks.is_empty() && self.world_size == origin.world_size;
        if may_join && useful.ranks == 1 && self.lone_ranks.insert(useful.slowest) || is_first {
            self.world_size = origin.world_size;
            self.first_run.merge(open);
        }
    }

    /// Of several runs, a region's totals are means, so the first one's greatest does not go with them.
    pub fn finish(&mut self, run_count: usize) -> Option<(Ranks, Regions)> {
        let Sums { blocks, regions, traffic } = std::mem::take(&mut self.first_run);
        let UsefulAt { useful: whole, host } = UsefulAt::of_all(blocks.values())?;
        let of_block = |(rank, UsefulAt { useful, host }): (u32, UsefulAt)| UsefulTime {
            rank,
            count: useful.ranks,
            mean: rounded(useful.sum / f64::from(useful.ranks), 0.0),
            least: useful.least,
            greatest: useful.greatest,
            slowest: useful.slowest,
            host,
        };
        let ranks = Ranks {
            count: whole.ranks,
            elapsed: Some(whole.elapsed),
            efficiency: whole.efficiency(whole.ranks),
            slowest_host: host,
            block: block_size(self.world_size.map_or(whole.ranks, |size| size as u32)),
            useful: blocks.into_iter().map(of_block).collect(),
            messages: traffic.iter().collect(),
            ..Ranks::default()
        };
        let of_region = |(frame, UsefulAt { useful, host }): (usize, UsefulAt)| {
            let greatest_total = (run_count == 1 && whole.ranks > 1).then_some(useful.elapsed);
            (frame, OfRanks { efficiency: useful.efficiency(whole.ranks), slowest_host: host, greatest_total })
        };
        Some((ranks, regions.into_iter().map(of_region).collect()))
    }
}

/// For one run with the option `efficiency`.
pub(super) fn of_globals(facts: &Facts, count: usize) -> Option<Ranks> {
    let number = |name| facts.values(name).first()?.parse::<f64>().ok().filter(|number| *number >= 0.0);
    let [load_balance, communication_efficiency, parallel_efficiency] = globals::EFFICIENCIES.map(number);
    let slowest = number(globals::SLOWEST).map(|rank| rank as u32);
    load_balance.map(|_| Ranks {
        count: count as u32,
        elapsed: number(globals::ELAPSED),
        efficiency: Efficiency { load_balance, communication_efficiency, parallel_efficiency, slowest },
        slowest_host: facts.values(globals::SLOWEST_HOST).first().cloned(),
        block: block_size(count as u32),
        ..Ranks::default()
    })
}

/// Takes out the columns of that option.
pub(super) fn of_columns(columns: &mut Columns) -> Regions {
    let mut take = |quantity: &str| {
        let position = columns.others.iter().position(|column| column.quantity.starts_with(quantity));
        position.map(|position| columns.others.remove(position).own).unwrap_or_default()
    };
    let all = ["load_balance", "max_ratio#inclusive#useful/", "parallel_efficiency", "argmax#inclusive#useful/"]
        .map(&mut take);
    let of_frame = |frame: usize| {
        let [load_balance, communication_efficiency, parallel_efficiency, slowest] =
            all.each_ref().map(|values| values.get(frame).copied().filter(|value| value.is_finite()));
        let slowest = slowest.map(|rank| rank as u32);
        let efficiency = Efficiency { load_balance, communication_efficiency, parallel_efficiency, slowest };
        (frame, OfRanks { efficiency, ..OfRanks::default() })
    };
    (0..all[0].len()).map(of_frame).collect()
}
