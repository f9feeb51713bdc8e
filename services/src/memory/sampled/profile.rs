//! One channel's account of the samples and mappings that are held, by the site that has allocated them.
//!
//! A new peak only counts up an epoch. A site that has not changed since holds what it held then, and any other has noted
//! that at its first change. So a peak costs the same with any number of sites.

use std::collections::BTreeMap;
use std::ops::Range;

use caliper_core::clock;
use caliper_format::NodeId;
use hashbrown::HashMap;

use super::countdown::Weight;
use super::filter::Filter;
use super::peak::{Level, Peak, Timeline};

/// How memory was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Malloc,
    Mmap,
}

/// What tells the rows of a profile apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    /// See [`caliper_core::HookNotice::regions`].
    pub regions: [Option<NodeId>; 3],
    /// The tip of its call stack.
    pub stack: Option<NodeId>,
    pub source: Source,
    /// Whether a runtime keeps these blocks for itself, so that the program cannot free them.
    pub is_kept_by_runtime: bool,
}

/// A site's figures.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub site: Site,
    pub held: u64,
    pub at_peak: u64,
    pub allocated: u64,
    pub blocks: f64,
    /// That of the peak which `at_peak` is of.
    epoch: u64,
}

/// Orders what a profile is told. A call that frees an address passes that from before the call, since another thread may
/// have got the address, and have been counted, by the time that it returns.
pub type Serial = u64;

#[derive(Clone, Copy)]
struct Sample {
    bytes: u64,
    serial: Serial,
    excess: u32,
    row: u32,
}

impl Sample {
    fn variance(self) -> u128 {
        u128::from(self.bytes) * u128::from(self.excess)
    }
}

#[derive(Clone, Copy)]
struct Mapping {
    end: usize,
    serial: Serial,
    /// It has none while it is only reserved.
    row: Option<u32>,
}

/// A profile as of one moment.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub rows: Vec<Row>,
    /// The span of each interval by the monotonic clock, and the most that was held in it.
    pub levels: Vec<([u64; 2], u64)>,
    /// See [`Profile::left_out`].
    pub left_out: u64,
    /// See [`Sites::shortened`].
    pub shortened: u64,
}

/// The sites that are known, by their positions among the rows.
#[derive(Default)]
pub struct Sites {
    rows: Vec<Row>,
    positions: HashMap<Site, u32>,
    /// By a hash of the regions and of the call stack as it was walked.
    pub by_hash: HashMap<u64, u32>,
    /// How much of the limit on call stacks they have used.
    pub stacks: usize,
    /// How many samples have lost frames to that limit.
    pub shortened: u64,
}

impl Sites {
    pub fn position(&mut self, site: Site) -> u32 {
        *self.positions.entry(site).or_insert_with(|| {
            self.rows.push(Row { site, held: 0, at_peak: 0, allocated: 0, blocks: 0.0, epoch: 0 });
            self.rows.len() as u32 - 1
        })
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }
}

pub struct Profile {
    pub sites: Sites,
    samples: HashMap<usize, Sample>,
    /// By their starts. They do not overlap.
    mappings: BTreeMap<usize, Mapping>,
    most_blocks: usize,
    /// How many samples and mappings there was no room for.
    left_out: u64,
    level: Level,
    /// The part of the level's gauge that the allocator has counted, if it does.
    heap_gauge: Option<i64>,
    peak: Peak,
    epoch: u64,
    timeline: Timeline,
}

impl Profile {
    pub fn new(most_blocks: usize) -> Profile {
        let (sites, samples, mappings, level, peak) = Default::default();
        let timeline = Timeline::new(clock::monotonic(), level);
        Profile {
            sites,
            samples,
            mappings,
            most_blocks,
            left_out: 0,
            level,
            heap_gauge: None,
            peak,
            epoch: 0,
            timeline,
        }
    }

    /// Takes in the allocator's count of its bytes, if it has one.
    pub fn set_gauge(&mut self, gauge: Option<i64>) {
        let growth = gauge.unwrap_or(0).wrapping_sub(self.heap_gauge.unwrap_or(0));
        (self.level.gauge, self.heap_gauge) = (self.level.gauge.wrapping_add(growth), gauge);
    }

    fn change(&mut self, row: u32, bytes: i64) -> &mut Row {
        self.timeline.at(clock::monotonic(), self.level);
        let row = &mut self.sites.rows[row as usize];
        if row.epoch != self.epoch {
            (row.at_peak, row.epoch) = (row.held, self.epoch);
        }
        row.held = row.held.wrapping_add_signed(bytes);
        self.level.bytes = self.level.bytes.wrapping_add_signed(bytes);
        if row.site.source == Source::Mmap || self.heap_gauge.is_none() {
            self.level.gauge = self.level.gauge.wrapping_add(bytes);
        }
        row
    }

    fn grow(&mut self, row: u32, weight: Weight, variance: u128) {
        let row = self.change(row, weight.bytes as i64);
        (row.allocated, row.blocks) = (row.allocated.saturating_add(weight.bytes), row.blocks + weight.blocks);
        self.level.variance += variance;
        let present = self.timeline.at(0, self.level);
        present.rises_to(self.level);
        if self.peak.rises_to(self.level) {
            (self.epoch, *present) = (self.epoch + 1, self.peak);
        }
    }

    fn has_room(&mut self) -> bool {
        let has_room = self.samples.len() + self.mappings.len() < self.most_blocks;
        self.left_out += u64::from(!has_room);
        has_room
    }

    /// Counts a sample at an address that has none.
    pub fn add(&mut self, address: usize, weight: Weight, (row, serial): (u32, Serial), filter: &Filter) {
        if self.samples.try_reserve(1).is_err() {
            self.left_out += 1;
        } else if self.has_room() {
            let sample = Sample { bytes: weight.bytes, serial, excess: weight.excess as u32, row };
            if self.samples.try_insert(address, sample).is_ok() {
                filter.add(address);
                self.grow(row, weight, sample.variance());
            }
        }
    }

    /// Drops the sample at an address, if there is one that is not later than `serial`.
    pub fn remove(&mut self, address: usize, serial: Serial, filter: &Filter) {
        let Some(&sample) = self.samples.get(&address).filter(|sample| sample.serial <= serial) else { return };
        self.samples.remove(&address);
        filter.remove(address);
        self.change(sample.row, -(sample.bytes as i64));
        self.level.variance -= sample.variance();
    }

    /// Takes all its samples out of the filter.
    pub fn discard(self, filter: &Filter) {
        self.samples.keys().for_each(|&address| filter.remove(address));
    }

    /// Whether the mapping that has an address counts, if it is known.
    pub fn counts_mapping(&self, address: usize) -> Option<bool> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping.row.is_some())
    }

    /// Counts a mapping of addresses that have none, or without a row only reserves them.
    pub fn map(&mut self, range: Range<usize>, row: Option<u32>, serial: Serial) {
        if self.has_room() {
            self.mappings.insert(range.start, Mapping { end: range.end, serial, row });
            if let Some(row) = row {
                self.grow(row, Weight::exact(range.len() as u64), 0);
            }
        }
    }

    /// Drops what lies in a range of the mappings that are `wanted`, and gives `each` of those parts.
    fn cut(
        &mut self,
        range: Range<usize>,
        wanted: impl Fn(&Mapping) -> bool,
        mut each: impl FnMut(&mut Self, Range<usize>),
    ) {
        let mut below = range.end;
        while let Some((&start, &mapping)) = self.mappings.range(..below).next_back()
            && mapping.end > range.start
        {
            below = start;
            if !wanted(&mapping) {
                continue;
            }
            let part = start.max(range.start)..mapping.end.min(range.end);
            self.mappings.remove(&start);
            for rest in [start..part.start, part.end..mapping.end].into_iter().filter(|rest| !rest.is_empty()) {
                self.mappings.insert(rest.start, Mapping { end: rest.end, ..mapping });
            }
            if let Some(row) = mapping.row {
                self.change(row, -(part.len() as i64));
            }
            each(self, part);
        }
    }

    /// Drops what lies in a range of the mappings that are not later than `serial`.
    pub fn unmap(&mut self, range: Range<usize>, serial: Serial) {
        self.cut(range, |mapping| mapping.serial <= serial, |_, _| ());
    }

    /// Makes what counts in a range a reservation.
    pub fn release(&mut self, range: Range<usize>, serial: Serial) {
        self.cut(range, |mapping| mapping.row.is_some(), |profile, part| profile.map(part, None, serial));
    }

    /// Makes the reservations in a range count.
    pub fn commit(&mut self, range: Range<usize>, mut row: impl FnMut(&mut Sites) -> u32, serial: Serial) {
        let count = |profile: &mut Self, part| {
            let row = row(&mut profile.sites);
            profile.map(part, Some(row), serial);
        };
        self.cut(range, |mapping| mapping.row.is_none(), count);
    }

    /// Its figures until now. What it gives later stays the same.
    pub fn read(&self) -> Reading {
        let (now, mut timeline) = (clock::monotonic(), self.timeline.clone());
        // By chance the estimate of the present can be above that of the peak, which a reader could not understand.
        let is_at_peak = self.level.bytes > self.peak.bytes;
        let present = timeline.at(now, self.level);
        present.bytes = present.bytes.max(self.level.bytes);
        let settled = |row: &Row| Row {
            at_peak: if is_at_peak || row.epoch != self.epoch { row.held } else { row.at_peak },
            ..*row
        };
        let most = self.level.bytes.max(self.peak.bytes);
        Reading {
            rows: self.sites.rows.iter().map(settled).collect(),
            levels: timeline.intervals(now).map(|(span, bytes)| (span, bytes.min(most))).collect(),
            left_out: self.left_out,
            shortened: self.sites.shortened,
        }
    }

    /// Forgets the peak and the sums of a reading. What is held stays.
    pub fn restart(&mut self, reading: &Reading) {
        for (row, read) in self.sites.rows.iter_mut().zip(&reading.rows) {
            (row.allocated, row.blocks) = (row.allocated - read.allocated, row.blocks - read.blocks);
        }
        self.sites.shortened -= reading.shortened;
        (self.peak, self.epoch) = (Peak::at(self.level), self.epoch + 1);
        self.timeline = Timeline::new(clock::monotonic(), self.level);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const PAGES: usize = 24;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]
        #[test]
        fn mappings_agree_with_a_table_of_pages(
            steps in prop::collection::vec((0..5, 0..PAGES, 1..PAGES, 0..3_u32), 0..40),
        ) {
            let mut profile = Profile::new(usize::MAX);
            for row in 0..3 {
                let stack = Some(NodeId(row));
                profile.sites.position(Site { regions: [None; 3], stack, source: Source::Mmap, is_kept_by_runtime: false });
            }
            let (mut pages, mut at_peak) = ([None::<Option<u32>>; 2 * PAGES], [0; 3]);
            for (kind, start, length, row) in steps {
                let (range, new) = (start..start + length, (kind == 0).then_some(row));
                match kind {
                    0 | 1 => {
                        profile.unmap(range.clone(), 0);
                        profile.map(range.clone(), new, 0);
                    }
                    2 => profile.unmap(range.clone(), 0),
                    3 => profile.release(range.clone(), 0),
                    _ => profile.commit(range.clone(), |_| row, 0),
                }
                for page in &mut pages[range] {
                    *page = match kind {
                        0 | 1 => Some(new),
                        2 => None,
                        3 => page.map(|_| None),
                        _ => page.map(|old| old.or(Some(row))),
                    };
                }
                let held = [0, 1, 2].map(|row| pages.iter().filter(|page| **page == Some(Some(row))).count() as u64);
                if held.iter().sum::<u64>() > at_peak.iter().sum() {
                    at_peak = held;
                }
                let rows = profile.read().rows;
                prop_assert_eq!(Vec::from_iter(rows.iter().map(|row| row.held)), held);
                prop_assert_eq!(Vec::from_iter(rows.iter().map(|row| row.at_peak)), at_peak);
            }
        }
    }
}
