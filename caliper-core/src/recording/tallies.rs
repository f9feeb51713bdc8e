//! Tallies: the statistics of all snapshots with one key, which a profile gets at once when they are *settled*.

use caliper_format::{NodeId, Properties, Record, RecordBuf};

use super::key::{Entry, EventKey, EventTable, Hint, TipSource, Word};
use crate::clock::{Clock, Ticks};
use crate::plan::{NO_NODE, Plan, Quantity, Start};
use crate::summary::{Statistic, Summary};
use crate::tree::{NodeCache, SharedTree};

#[derive(Debug, Default)]
#[repr(C)]
pub(crate) struct Tally {
    /// The ticks since the previous snapshot.
    pub durations: Summary,
    /// For a snapshot with no event: the attribute of the amounts.
    pub attribute: Option<NodeId>,
    /// For an event: the ticks since the begin.
    pub amounts: Summary,
    pub levels: Summary,
}

const _: () = assert!(size_of::<Entry<Tally>>() == 128);

impl Tally {
    /// Counts a snapshot, and makes it the previous one.
    #[inline(always)]
    pub fn count(&mut self, previous: &mut Ticks, now: Ticks) {
        self.durations.add(now.saturating_sub(std::mem::replace(previous, now)) as i64);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Tallies {
    table: EventTable<Tally>,
    /// How many have been settled at least once.
    introduced: usize,
    /// The values that matter to the profile, which are the same for all.
    pub rest: RecordBuf,
    statistics: Vec<Statistic>,
}

impl Tallies {
    #[inline(always)]
    pub fn position(&self, hint: &Hint, tips: &impl TipSource, outer: NodeId, word: Word) -> Option<usize> {
        self.table.position(hint, tips, outer, word)
    }

    #[inline(always)]
    pub fn at(&mut self, position: usize) -> Option<&mut Tally> {
        self.table.entries.get_mut(position).map(|entry| &mut entry.value)
    }

    pub fn is_empty(&self) -> bool {
        self.table.entries.is_empty()
    }

    pub fn is_full(&mut self) -> bool {
        self.table.is_full()
    }

    pub fn insert(&mut self, hint: &Hint, key: EventKey) -> usize {
        self.table.insert(hint, key, Tally::default())
    }

    /// Gives `keep` the context, the count and the metrics of each. With `all` the table is then empty. Otherwise only
    /// the new ones are settled, which is enough for a profile to have its rows in the order of their first snapshots.
    pub fn settle(
        &mut self,
        all: bool,
        plan: &Plan,
        (tree, nodes, snapshot): (&SharedTree, &mut NodeCache, &mut RecordBuf),
        mut keep: impl FnMut(Record<'_>, u64, &[Statistic]),
    ) {
        for Entry { key, value } in &mut self.table.entries[if all { 0 } else { self.introduced }..] {
            let Tally { durations, attribute, amounts, levels } = std::mem::take(value);
            if durations.count == 0 {
                continue;
            }
            let is_nested = plan.capture(key.tips, key.outer, self.rest.view(), snapshot);
            let event = key.event(tree, 0, plan.origin);
            match &event {
                _ if key.word.is_of_attribute() => {}
                Some(event) => plan.mark(event, is_nested, tree, nodes, snapshot),
                None if key.word.id() == NO_NODE => {}
                None => match tree.get(key.word.id()) {
                    constant if tree.attribute(constant.attribute).has(Properties::AS_VALUE) => {
                        snapshot.nodes.extend(constant.parent.map(|branch| branch.id));
                        snapshot.push(constant.attribute, constant.value);
                    }
                    branch => snapshot.nodes.push(branch.id),
                },
            }
            Plan::join(key.outer, tree, nodes, snapshot);
            let fields = plan.values(event.as_ref()).map(|(attribute, quantity)| match quantity {
                Quantity::One => (attribute, Summary::ones(durations.count)),
                Quantity::Since(Start::Begin { .. }) => (attribute, amounts),
                Quantity::Since(_) => (attribute, durations),
                Quantity::Level(_) => (attribute, levels),
            });
            let metrics = fields
                .chain(attribute.map(|id| (tree.attribute(id), amounts)))
                .filter(|(attribute, summary)| attribute.has(Properties::AGGREGATABLE) && summary.count > 0);
            self.statistics.clear();
            self.statistics.extend(metrics.map(|(attribute, summary)| (attribute.id(), summary)));
            keep(snapshot.view(), durations.count, &self.statistics);
        }
        if all {
            self.table.clear();
        }
        self.introduced = self.table.entries.len();
    }
}

/// The ticks that it takes here to read the clock and to tally a mark, from a trial.
pub fn tally_ticks(clock: &Clock) -> f64 {
    const MARKS: u32 = 1000;
    let (mut tallies, hint, mut previous) = (Tallies::default(), Hint::default(), 0);
    let key = EventKey { tips: [NO_NODE; 4], outer: NO_NODE, word: Word(0) };
    tallies.insert(&hint, key);
    let mut trial = || {
        let start = clock.now();
        for _ in 0..MARKS {
            let tallies = std::hint::black_box(&mut tallies);
            if let Some(tally) =
                tallies.position(&hint, &key.tips, key.outer, key.word).and_then(|position| tallies.at(position))
            {
                tally.count(&mut previous, clock.now());
            }
        }
        clock.now() - start
    };
    (0..8).map(|_| trial()).min().unwrap_or(0) as f64 / f64::from(MARKS)
}
