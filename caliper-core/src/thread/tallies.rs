//! The quick way for a snapshot that adds one branch and one metric to the blackboards, in channels that profile.

use caliper_format::NodeId;
use hashbrown::HashMap;

use super::State;
use crate::blackboard::{Frame, REGIONS, Route};
use crate::channel::Pace;
use crate::clock::Ticks;
use crate::{Attribute, Channel, Statistic};

#[derive(Clone, Copy)]
struct Figures {
    count: u64,
    sum: i64,
    min: i64,
    max: i64,
}

impl Figures {
    const NONE: Figures = Figures { count: 0, sum: 0, min: i64::MAX, max: i64::MIN };

    #[inline]
    fn add(&mut self, value: i64) {
        let (min, max) = (self.min.min(value), self.max.max(value));
        *self = Figures { count: self.count + 1, sum: self.sum.saturating_add(value), min, max };
    }

    fn of(self, attribute: &'static Attribute) -> Statistic {
        Statistic { attribute, count: self.count, sum: self.sum as u64, min: self.min as u64, max: self.max as u64 }
    }
}

/// Snapshots that have the same context, and are not yet in the channels' own tables.
struct Tally {
    region: &'static Frame,
    branch: Option<NodeId>,
    durations: Figures,
    amounts: Option<(NodeId, Figures)>,
}

#[derive(Default)]
pub(super) struct Tallies {
    all: Vec<Tally>,
    positions: HashMap<u64, usize>,
}

impl Tallies {
    #[inline]
    fn of(&mut self, region: &'static Frame, branch: Option<NodeId>) -> &mut Tally {
        let key = u64::from(region.id.0) << 32 | u64::from(branch.map_or(0, |branch| branch.0));
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.all.push(Tally { region, branch, durations: Figures::NONE, amounts: None });
            self.all.len() - 1
        });
        &mut self.all[position]
    }

    fn take(&mut self) -> Vec<Tally> {
        self.positions.clear();
        std::mem::take(&mut self.all)
    }
}

impl State {
    /// Counts a snapshot for the active channels that `take` it, if those are just the ones that profile.
    #[inline(always)]
    pub(super) fn tally(
        &mut self,
        takes: impl Fn(&Channel) -> bool,
        branch: Option<NodeId>,
        amount: Option<(NodeId, i64)>,
        now: Ticks,
    ) -> Option<()> {
        let (region, mut active) = (self.blackboard.tips[REGIONS], self.lanes.iter().filter(|lane| lane.is_active));
        active.all(|lane| (lane.channel.pace == Pace::Profile) == takes(&lane.channel)).then_some(())?;
        if !region.tally.is_listed.get() {
            self.prepare(Route::Profile);
            region.tally.is_listed.get().then_some(())?;
        }
        let tally = self.extras.of(region, branch);
        tally.durations.add(now.saturating_sub(std::mem::replace(&mut self.tallied_until, now)) as i64);
        if let Some((attribute, amount)) = amount {
            tally.amounts.get_or_insert((attribute, Figures::NONE)).1.add(amount);
        }
        Some(())
    }

    /// Hands the tallies to the channels that profile.
    pub(super) fn settle_extras(&mut self) {
        for tally in self.extras.take() {
            for lane in 0..self.lanes.len() {
                if !self.lanes[lane].is_active || self.lanes[lane].channel.pace != Pace::Profile {
                    continue;
                }
                self.capture_for(lane, tally.region);
                self.snapshot.nodes.extend(tally.branch);
                let lane = &mut self.lanes[lane];
                let durations = lane.channel.durations.iter().map(|&attribute| (attribute, tally.durations));
                let amounts = tally.amounts.map(|(id, figures)| (self.runtime.tree.attribute(id), figures));
                self.statistics.clear();
                self.statistics.extend(durations.chain(amounts).map(|(attribute, figures)| figures.of(attribute)));
                let (context, count) = (self.snapshot.view(), tally.durations.count);
                lane.parts.iter_mut().for_each(|part| part.keep_many(context, count, &self.statistics));
            }
        }
    }
}
