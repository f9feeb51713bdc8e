//! What reaches a thread's channels other than annotations: samples, blocks of memory, and news from hooks.

use caliper_format::{NodeId, Properties, RecordBuf};

use super::State;
use super::snapshots::Occasion;
use crate::blackboard::REGIONS;
use crate::clock::Ticks;
use crate::{Channel, Needs, Node, NodeCache, Runtime};

/// A look at a thread, which becomes snapshots later.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// How many snapshots it stands for.
    pub count: u64,
    /// The time over which they are spread.
    pub span: [Ticks; 2],
    /// What to add to them.
    pub values: RecordBuf,
    /// An address in each frame of the call stack, innermost first, as far as that is known.
    pub stack: Vec<u64>,
    /// The CPU and the NUMA node, if the thread was running.
    pub cpu: Option<[u32; 2]>,
    /// When a service is asked for the first: the thread's innermost region.
    pub region: Option<NodeId>,
}

/// A block of memory.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// Its name.
    pub label: &'a [u8],
    /// Its bytes.
    pub size: u64,
    /// The bytes of each of its elements.
    pub element_size: u64,
    /// More values that describe it.
    pub details: Option<&'static Node>,
    /// Whether it has just been allocated, so that no other can start at its address.
    pub is_fresh: bool,
}

/// What happens at an address.
#[derive(Clone, Copy, Debug)]
pub enum BlockChange<'a> {
    /// A block starts there, in place of any other.
    Comes(Block<'a>),
    /// The block that starts there, if any does, goes.
    Goes,
    /// The same, unless [`BlockChange::Stays`] follows.
    MayGo,
    /// The block stays after all, as when `realloc` fails.
    Stays,
}

/// A change of memory as a channel's services hear of it.
#[derive(Debug)]
pub struct BlockNotice<'a> {
    /// Where the block starts.
    pub address: u64,
    /// What happens.
    pub change: &'a BlockChange<'a>,
    /// The thread's innermost region, or else the process's.
    pub region: Option<NodeId>,
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The thread's way to nodes of the tree.
    pub nodes: &'a mut NodeCache,
    /// If it gets a node, a snapshot is taken with its values. The first is a metric, and no other may be.
    pub snapshot: &'a mut RecordBuf,
}

impl State {
    /// Turns the samples that have come in into snapshots.
    #[inline]
    pub(crate) fn take_samples(&mut self, needs: Needs) {
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].channel.needs.has(needs) {
                self.take_samples_of(lane);
            }
        }
    }

    fn take_samples_of(&mut self, lane: usize) {
        let region = self.blackboard.tips[REGIONS].node().map(|node| node.id);
        let mut sample = Sample { region, ..Sample::default() };
        while self.lanes[lane].parts.iter_mut().any(|part| part.next_sample(&mut sample)) {
            let [from, until] = sample.span;
            if !self.lanes[lane].channel.was_active_at(until) {
                continue;
            }
            self.settle();
            if self.thread().id().is_none() {
                self.lanes[lane].previous = from;
            }
            let from = from.max(self.lanes[lane].previous);
            let step = until.saturating_sub(from) / sample.count.max(1);
            for number in 1..=sample.count {
                let (now, extra) = (from + step * number, Some(sample.values.view()));
                self.take_snapshot(lane, Occasion { now, extra, sample: Some(&sample), ..Occasion::default() });
            }
        }
    }

    /// Gives news to the services of each active channel that has these needs.
    pub fn tell(&mut self, needs: Needs, news: &dyn std::any::Any) {
        let mut values = std::mem::take(&mut self.extra);
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].is_active && self.lanes[lane].channel.needs.has(needs) {
                values.clear();
                self.lanes[lane].parts.iter_mut().for_each(|part| part.hear(news, &mut values));
                if !values.nodes.is_empty() {
                    self.settle();
                    let (now, extra) = (self.runtime.clock.now(), Some(values.view()));
                    self.take_snapshot(lane, Occasion { now, extra, ..Occasion::default() });
                }
            }
        }
        self.extra = values;
    }

    /// Tells each channel that `is_wanted` of a change of memory. One that is stopped only hears of blocks that go.
    #[inline(always)]
    pub fn track(&mut self, is_wanted: impl Fn(&Channel) -> bool, address: u64, change: &BlockChange<'_>) {
        // A sample may have an address in the block.
        if self.has_unannounced_samples {
            self.take_samples(Needs::UNANNOUNCED_SAMPLES);
        }
        let runtime = self.runtime;
        let is_region =
            |&&id: &&NodeId| !runtime.tree.attribute(runtime.tree.get(id).attribute).has(Properties::UNALIGNED);
        let own = Some(self.blackboard.tips[REGIONS].id).filter(|id| id.0 != 0);
        let region = own.or_else(|| self.process.nodes.first().filter(is_region).copied());
        for position in 0..self.lanes.len() {
            let lane = &mut self.lanes[position];
            let listens = lane.is_active || !matches!(change, BlockChange::Comes(_));
            if !listens || lane.trackers.is_empty() || !is_wanted(&lane.channel) {
                continue;
            }
            self.extra.clear();
            let (nodes, snapshot) = (&mut self.nodes, &mut self.extra);
            let mut notice = BlockNotice { address, change, region, runtime, nodes, snapshot };
            lane.trackers.iter().for_each(|&part| lane.parts[part].track(&mut notice));
            if lane.is_active && !self.extra.nodes.is_empty() {
                self.snapshot_of_block(position);
            }
        }
    }

    #[inline(never)]
    fn snapshot_of_block(&mut self, lane: usize) {
        let channel = &self.lanes[lane].channel;
        let now = if channel.measuring.is_empty() { 0 } else { self.runtime.clock.now() };
        let (id, view) = (channel.id, self.extra.view());
        let amount = view.value_types().next().map(|(attribute, _)| (attribute, view.value(0).parts().1 as i64));
        if let &[branch] = view.nodes
            && self.tally(|channel| channel.id == id, Some(branch), amount, now).is_some()
        {
            return;
        }
        let values = std::mem::take(&mut self.extra);
        self.settle();
        self.take_snapshot(lane, Occasion { now, extra: Some(values.view()), ..Occasion::default() });
        self.extra = values;
    }
}
