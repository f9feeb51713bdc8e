//! What reaches a thread's channels from hooks, and is on no blackboard.

use std::any::Any;

use caliper_format::NodeId;

use super::State;
use super::snapshots::Occasion;
use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::plan::{NO_NODE, Samples, SnapshotMode, Topic};
use crate::recording::Word;
use crate::runtime::{Channel, HookNotice};
use crate::tree::Node;

/// The begin or the end of a call that a hook sees.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// The value that names it, inside those that describe it.
    pub node: &'static Node,
    /// For an end, the time of the begin.
    pub began: Option<Ticks>,
    /// One more metric for the snapshot.
    pub amount: Option<(NodeId, u64)>,
}

impl State {
    /// Whether any active channel has this topic.
    #[inline]
    pub fn is_wanted(&self, topic: &'static Topic) -> bool {
        self.active_channels().any(|(channel, _)| channel.plan.has(topic))
    }

    /// Takes a snapshot of a call in each active channel that has this topic, and returns the time.
    #[inline]
    pub fn mark_call(&mut self, topic: &'static Topic, call: Call) -> Ticks {
        let (now, branch) =
            (self.runtime.clock.now(), if call.began.is_some() { Some(call.node) } else { call.node.parent });
        self.extra.clear();
        self.extra.nodes.extend(branch.map(|branch| branch.id));
        if let Some((attribute, amount)) = call.amount {
            self.extra.push(attribute, amount.into());
        }
        for position in 0..self.active {
            if call.began.is_none() {
                self.skip_idle_time(position, now);
            }
            let plan = &self.channels[position].channel.plan;
            match plan.has(topic) {
                true if plan.mode == SnapshotMode::Tally && !plan.marks_events && !plan.has_inclusive_times() => {
                    self.tally_extra(position, now, Word::of_branch(branch.map_or(NO_NODE, |branch| branch.id)))
                }
                true => self.snapshot_of_call(position, call, branch, now),
                false => {}
            }
        }
        now
    }

    #[inline(never)]
    fn snapshot_of_call(&mut self, position: usize, call: Call, branch: Option<&'static Node>, now: Ticks) {
        let (kind, attribute) = (call.began.map_or(EventKind::Begin, |_| EventKind::End), call.node.attribute);
        let event = Event::new(kind, self.runtime.tree.attribute(attribute), call.node.value, call.began.unwrap_or(0));
        let (event, values) =
            (Event { is_call: true, branch, node: Some(call.node), ..event }, std::mem::take(&mut self.extra));
        self.take_snapshot(
            position,
            Occasion { now, event: Some(event), extra: Some(values.view()), ..Occasion::default() },
        );
        self.extra = values;
    }

    /// Gives news to the services of each channel that `is_wanted`, which is also told whether that is active.
    #[inline(always)]
    pub fn notify(&mut self, is_wanted: impl Fn(&Channel, bool) -> bool, news: &dyn Any) {
        // A sample may depend on what the news changes.
        if self.polls_samples {
            self.take_samples(Samples::Polled);
        }
        let ([regions, _, shared_regions, _], runtime) = (self.tips(), self.runtime);
        for position in 0..self.channels.len() {
            let own = &mut self.channels[position];
            if own.hearing.is_empty() || !is_wanted(&own.channel, own.is_active) {
                continue;
            }
            self.extra.clear();
            let regions = [regions, own.outer, shared_regions].map(|id| (id != NO_NODE).then_some(id));
            let (is_active, nodes, snapshot) = (own.is_active, &mut self.nodes, &mut self.extra);
            let mut notice = HookNotice { news, regions, runtime, nodes, snapshot, tally_as: None };
            own.hearing.iter().for_each(|&part| own.parts[part].on_hook_event(&mut notice));
            if is_active && !notice.snapshot.nodes.is_empty() {
                let tally_as = notice.tally_as;
                self.snapshot_of_news(position, tally_as);
            }
        }
    }

    #[inline(never)]
    fn snapshot_of_news(&mut self, position: usize, tally_as: Option<NodeId>) {
        let plan = &self.channels[position].channel.plan;
        let now = if plan.mode == SnapshotMode::Tally && !plan.has_times() { 0 } else { self.runtime.clock.now() };
        match tally_as {
            Some(node) => self.tally_extra(position, now, Word::of_branch(node)),
            None => self.snapshot_extra(position, now, true),
        }
    }
}
