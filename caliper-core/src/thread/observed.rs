//! What reaches a thread's channels other than annotations: samples, blocks of memory, and calls that hooks see.

use caliper_format::{NodeId, Properties, RecordBuf, Value};

use super::State;
use super::snapshots::Occasion;
use crate::blackboard::REGIONS;
use crate::clock::Ticks;
use crate::{Channel, Event, EventKind, Needs, Node, NodeCache, Runtime};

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
}

/// What happens at an address.
#[derive(Clone, Copy, Debug)]
pub enum BlockChange<'a> {
    /// A block starts there, in place of any other.
    Comes(Block<'a>),
    /// The block that starts there, if any does, goes.
    Goes,
    /// The block that this thread last said would go stays after all, as when `realloc` fails.
    Stays,
}

/// A change of memory as a channel's services hear of it.
#[derive(Debug)]
pub struct BlockNotice<'a> {
    /// Where the block starts.
    pub address: u64,
    /// What happens.
    pub change: BlockChange<'a>,
    /// The thread's innermost region, or else the process's.
    pub region: Option<NodeId>,
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The thread's way to nodes of the tree.
    pub nodes: &'a mut NodeCache,
    /// If it gets a node, a snapshot is taken with its values.
    pub snapshot: &'a mut RecordBuf,
}

/// The begin or the end of a call that a hook sees.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// The value that names it, inside those that describe it.
    pub node: &'static Node,
    /// For an end, the time of the begin.
    pub began: Option<Ticks>,
    /// One more value for the snapshot.
    pub amount: Option<(NodeId, Value<'a>)>,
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
        let mut sample = Sample::default();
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

    /// Tells each channel that `is_wanted` of a change of memory. One that is stopped only hears of blocks that go.
    #[inline]
    pub fn track(&mut self, is_wanted: impl Fn(&Channel) -> bool, address: u64, change: BlockChange<'_>) {
        // A sample may have an address in the block.
        self.take_samples(Needs::UNANNOUNCED_SAMPLES);
        let runtime = self.runtime;
        let is_region =
            |&&id: &&NodeId| !runtime.tree.attribute(runtime.tree.get(id).attribute).has(Properties::UNALIGNED);
        let own = self.blackboard.tips[REGIONS].node().map(|node| node.id);
        let region = own.or_else(|| self.process.nodes.first().filter(is_region).copied());
        for position in 0..self.lanes.len() {
            let lane = &mut self.lanes[position];
            let listens = lane.is_active || !matches!(change, BlockChange::Comes(_));
            if !listens || !lane.channel.needs.has(Needs::BLOCKS) || !is_wanted(&lane.channel) {
                continue;
            }
            self.extra.clear();
            let (nodes, snapshot) = (&mut self.nodes, &mut self.extra);
            let mut notice = BlockNotice { address, change, region, runtime, nodes, snapshot };
            lane.parts.iter_mut().for_each(|part| part.track(&mut notice));
            if lane.is_active && !self.extra.nodes.is_empty() {
                let (id, values) = (lane.channel.id, std::mem::take(&mut self.extra));
                self.snapshot_where(|channel| channel.id == id, Some(values.view()));
                self.extra = values;
            }
        }
    }

    /// Whether any active channel has these needs.
    #[inline]
    pub fn is_needed(&self, needs: Needs) -> bool {
        self.lanes.iter().any(|lane| lane.is_active && lane.channel.needs.has(needs))
    }

    /// Takes a snapshot of a call in each active channel that has these needs, and returns the time.
    pub fn mark_call(&mut self, needs: Needs, call: Call<'_>) -> Ticks {
        let (Call { node, began, amount }, now) = (call, self.runtime.clock.now());
        let (kind, branch) =
            if began.is_some() { (EventKind::End, Some(node)) } else { (EventKind::Begin, node.parent) };
        let (attribute, began) = (self.runtime.tree.attribute(node.attribute), began.unwrap_or(0));
        let event = Event {
            kind,
            attribute,
            value: node.value,
            began,
            is_unfinished: false,
            is_call: true,
            branch,
            tip: Some(node),
        };
        self.settle();
        let mut values = std::mem::take(&mut self.extra);
        values.clear();
        values.nodes.extend(branch.map(|branch| branch.id));
        amount.into_iter().for_each(|(attribute, value)| values.push(attribute, value));
        for lane in 0..self.lanes.len() {
            if self.lanes[lane].is_active && self.lanes[lane].channel.needs.has(needs) {
                let (event, extra) = (Some(event), Some(values.view()));
                self.take_snapshot(lane, Occasion { now, event, extra, ..Occasion::default() });
            }
        }
        self.extra = values;
        now
    }
}
