//! One thread's figures for each path of regions.

use std::ops::AddAssign;

use caliper_core::clock::{Ticks, TimeUnit};
use caliper_core::os::HeldSignals;
use caliper_core::{Node, Runtime, Statistic};
use caliper_format::{NodeId, Properties, Record, Value, names};
use hashbrown::HashMap;

/// What the snapshots with one path come to.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Figures {
    pub time: Ticks,
    pub visits: u64,
    pub snapshots: u64,
    /// What the general path has taken for them.
    pub cost: Ticks,
}

impl AddAssign for Figures {
    fn add_assign(&mut self, more: Figures) {
        self.time += more.time;
        self.visits += more.visits;
        self.snapshots += more.snapshots;
        self.cost += more.cost;
    }
}

/// By the node of a branch that has regions and nothing else.
pub(super) type ByPath = HashMap<NodeId, Figures>;

/// For each of the paths, the time in it and in those inside it.
pub(super) fn inclusive(runtime: &Runtime, own: &ByPath) -> HashMap<NodeId, Ticks> {
    // A node is made after its parent, so the latest that is left has all of its children's time.
    let mut left: std::collections::BTreeMap<_, _> = own.iter().map(|(&path, figures)| (path, figures.time)).collect();
    let mut totals = HashMap::new();
    while let Some((path, time)) = left.pop_last() {
        if let Some(parent) = runtime.tree.get(path).parent {
            *left.entry(parent.id).or_default() += time;
        }
        totals.extend(own.contains_key(&path).then_some((path, time)));
    }
    totals
}

/// The whole number that a snapshot has for an attribute, or 0.
fn number(snapshot: Record<'_>, attribute: NodeId) -> u64 {
    match snapshot.value_types().position(|(own, _)| own == attribute).map(|place| snapshot.value(place)) {
        Some(Value::Uint(number)) => number,
        _ => 0,
    }
}

pub(super) struct Regions {
    runtime: &'static Runtime,
    duration: NodeId,
    only: Option<NodeId>,
    /// For the nodes of a snapshot, the position of its figures.
    positions: HashMap<Box<[NodeId]>, usize>,
    figures: Vec<(Account, Figures)>,
}

enum Account {
    Path(NodeId),
    NoRegion,
    LeftOut,
}

impl Regions {
    pub fn new(runtime: &'static Runtime, only: Option<NodeId>) -> Regions {
        let (name, unit) = (names::DURATION.current, TimeUnit::Nanoseconds);
        let duration = runtime.tree.create_time_attribute(name, unit, Properties::AGGREGATABLE).id();
        Regions { runtime, duration, only, positions: HashMap::new(), figures: Vec::new() }
    }

    fn of(&mut self, nodes: &[NodeId]) -> &mut Figures {
        let position = self.positions.get(nodes).copied().unwrap_or_else(|| {
            let (tree, _signals) = (self.runtime.tree, HeldSignals::all());
            let is_region = |node: &&Node| tree.attribute(node.attribute).has(Properties::NESTED);
            let regions: Vec<_> = nodes.iter().flat_map(|&id| tree.get(id).branch()).filter(is_region).collect();
            let path = regions.iter().rfold(None, |parent, node| Some(tree.child(parent, node.attribute, node.value)));
            let has = |wanted: &Node| {
                let mut all = nodes.iter().flat_map(|&id| tree.get(id).branch());
                all.any(|node| (node.attribute, node.value) == (wanted.attribute, wanted.value))
            };
            let counts = self.only.is_none_or(|id| has(tree.get(id)));
            let account = path.map_or(Account::NoRegion, |path| Account::Path(path.id));
            self.figures.push((if counts { account } else { Account::LeftOut }, Figures::default()));
            self.positions.insert(nodes.into(), self.figures.len() - 1);
            self.figures.len() - 1
        });
        &mut self.figures[position].1
    }

    /// Adds a snapshot, and returns the figures of its path.
    pub fn keep(&mut self, snapshot: Record<'_>) -> &mut Figures {
        let [time, visits] = [self.duration, self.runtime.builtin.region_count.id()].map(|id| number(snapshot, id));
        let figures = self.of(snapshot.nodes);
        *figures += Figures { time, visits, snapshots: 1, cost: 0 };
        figures
    }

    pub fn keep_many(&mut self, context: Record<'_>, snapshots: u64, metrics: &[Statistic]) {
        let sum = |id| metrics.iter().find(|(own, _)| *own == id).map_or(0, |(_, summary)| summary.sum as u64);
        let [time, visits] = [self.duration, self.runtime.builtin.region_count.id()].map(sum);
        *self.of(context.nodes) += Figures { time, visits, snapshots, cost: 0 };
    }

    /// Moves the figures, and returns those of no region.
    pub fn move_to(&mut self, all: &mut ByPath) -> Figures {
        let mut outside = Figures::default();
        for (account, figures) in self.figures.iter_mut().filter(|(_, figures)| figures.snapshots > 0) {
            match (account, std::mem::take(figures)) {
                (Account::Path(path), figures) => *all.entry(*path).or_default() += figures,
                (Account::NoRegion, figures) => outside += figures,
                (Account::LeftOut, _) => {}
            }
        }
        outside
    }
}
