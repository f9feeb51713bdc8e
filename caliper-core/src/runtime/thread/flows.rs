//! Switching a thread between *flows*: its own code, [tasks and jobs](crate::runtime::task).
//!
//! The blackboard always has the regions of the flow that runs, so marks know nothing of this. The flows that it has
//! interrupted lie below it. Unaligned values stay with the thread, and a flow sees the values of those below it that
//! are held as they are.
//!
//! Each flow has its own time since its previous snapshot, which a switch sets aside with its regions:
//!
//! - The thread's time belongs to the flow that runs. Outside that flow's regions it goes to its outer context.
//! - A task that is suspended in a region is charged for the wait, less the time for which its children there were busy.
//! - Between the steps of tasks a thread waits for them, so the same is taken off its own time.
//!
//! A *main task*, such as the one that `asyncio.run` is given, goes on with the thread's own code. So it has no flow.

use caliper_format::NodeId;
use hashbrown::HashMap;

use super::State;
use super::closing::INHERITED;
use super::routing::TRIGGERS;
use crate::blackboard::{Aside, Frame, REGIONS};
use crate::clock::Ticks;
use crate::plan::{NO_NODE, Samples, SnapshotMode};
use crate::recording::{Loops, Word};
use crate::runtime::task::{Context, Task};
use crate::tree::Node;

/// What a flow that is set aside has of one channel.
#[derive(Clone, Copy)]
struct Share {
    channel: u64,
    outer: NodeId,
    /// Its ticks since its previous snapshot.
    owed: i64,
    /// For how long the channel had been active.
    active: Ticks,
    is_idle: bool,
}

#[derive(Default)]
pub(crate) struct Flow {
    /// The flow that it has interrupted. A thread's own has none, and nor has the lowest of a suspended task.
    pub(super) below: Option<Box<Flow>>,
    /// While it is on a thread, if it is a task's own.
    pub(super) task: Option<Task>,
    pub(super) context: Context,
    /// Whether it has a track of its own, and the number of that.
    pub(super) is_apart: bool,
    pub(super) number: Option<u32>,
    /// How many of the blackboard's values belong to the flows below.
    pub(super) floor: usize,
    /// The contexts that it has given out, by its tip and its outer context.
    pub(super) given: HashMap<[NodeId; 2], Context>,
    /// The time of one context's children at its latest switch.
    seen: Option<([NodeId; 2], Ticks)>,
    /// Whether its parent counts it among its busy children.
    is_counted: bool,
    /// Whether it is a thread's own and in a step of a main task, and so does not wait.
    is_in_main_task: bool,
    /// The time of its latest switch, or 0 if it has never run.
    pub(super) since: Ticks,
    /// The rest holds while it is set aside.
    pub(super) has_regions: bool,
    pub(super) is_waiting: bool,
    forks: u32,
    outer: Option<&'static Node>,
    aside: Aside,
    shares: Vec<Share>,
    loops: Vec<Loops>,
    left_out: HashMap<u32, (u64, bool)>,
}

impl Flow {
    pub fn new(context: Context) -> Flow {
        Flow { context, ..Flow::default() }
    }

    /// Makes one that has ended as new, but for its buffers.
    pub(super) fn renew(&mut self, context: Context) {
        let Flow { mut aside, mut shares, mut given, .. } = std::mem::replace(self, Flow::new(context));
        aside.clear();
        shares.clear();
        given.clear();
        (self.aside, self.shares, self.given) = (aside, shares, given);
    }

    /// It and those below.
    pub(super) fn chain(&self) -> impl Iterator<Item = &Flow> {
        std::iter::successors(Some(self), |flow| flow.below.as_deref())
    }

    pub(super) fn down(&mut self, steps: usize) -> &mut Flow {
        (0..steps).fold(self, |flow, _| flow.below.as_mut().expect("there are so many"))
    }

    pub(super) fn count_as(&mut self, is_busy: bool, now: Ticks) {
        if let Some(children) = self.context.children.as_ref().filter(|_| self.is_counted != is_busy)
            && children.count(is_busy, now)
        {
            self.is_counted = is_busy;
        }
    }

    /// For how long its children in this place have been busy since its previous switch, if it was there then too.
    fn look_at_children(&mut self, place: [NodeId; 2], now: Ticks) -> Ticks {
        let time = self.given.get(&place).and_then(|context| context.children.as_ref()).map(|own| own.time(now));
        let before = std::mem::replace(&mut self.seen, time.map(|time| (place, time)));
        before.zip(time).map_or(0, |((known, then), time)| if known == place { time.saturating_sub(then) } else { 0 })
    }

    /// Whether it has run between the steps of tasks that it has started.
    pub(super) fn has_children(&self) -> bool {
        self.seen.is_some()
    }
}

impl State {
    /// The key of [`Flow::given`].
    pub(super) fn place(&mut self) -> [NodeId; 2] {
        [self.blackboard.tip(REGIONS).id, self.outer.map_or(NO_NODE, |node| node.id)]
    }

    /// Whether a channel is active, and its filters do not leave out the region.
    fn is_recorded(&mut self, position: usize, tip: &Frame) -> bool {
        let attribute = tip.node.filter(|_| tip.is_region).map(|node| self.runtime.tree.attribute(node.attribute));
        let route = attribute.map_or(TRIGGERS, |attribute| self.route_of_frame(tip, attribute) & TRIGGERS);
        let own = &self.channels[position];
        own.is_active && own.is_inside && route >> position.min(63) & 1 == 1
    }

    /// Takes a snapshot of no event in a profile.
    fn charge(&mut self, position: usize, tip: &Frame, now: Ticks) {
        if self.channels[position].channel.plan.is_profile() && self.is_recorded(position, tip) {
            self.extra.clear();
            self.tally_extra(position, now, Word::of_branch(NO_NODE));
        }
    }

    /// Takes the running flow off the blackboard and the channels, but for its values.
    fn set_aside(&mut self, now: Ticks, is_for_task: bool) {
        if self.polls_samples {
            self.take_samples(Samples::Polled);
        }
        let (tip, place, is_thread) = (self.blackboard.tip(REGIONS), self.place(), self.flow.below.is_none());
        let has_regions = tip.open().any(|(frame, _)| frame.is_region);
        let has_waited = is_thread && is_for_task && !self.flow.is_in_main_task;
        let waited = Some(self.flow.look_at_children(place, now)).filter(|_| has_waited).unwrap_or(0);
        self.flow.shares.clear();
        for position in 0..self.channels.len() {
            self.settle_journal(position);
            let (own, mut owed) = (&mut self.channels[position], 0);
            if own.channel.plan.events.is_some() {
                let until = own.channel.inactive_since().map_or(now, |since| since.min(now));
                own.previous += waited.min(until.saturating_sub(own.previous));
                // What services read of the thread has to go to this flow. Time alone can wait for its next mark.
                let has_readings = own.mode == SnapshotMode::General || own.channel.plan.levels().next().is_some();
                if is_thread {
                    self.skip_idle_time(position, until);
                }
                let is_of_outer = !is_thread && !has_regions && place != [NO_NODE; 2];
                if is_of_outer && self.channels[position].channel.plan.is_trace() {
                    if self.is_recorded(position, tip) {
                        self.record_time(position, now);
                    }
                } else if has_readings || is_of_outer {
                    self.charge(position, tip, now);
                }
                // Any other time of a task outside its regions stays with the thread.
                if is_thread || has_regions {
                    owed = until.wrapping_sub(std::mem::replace(&mut self.channels[position].previous, until)) as i64;
                }
            }
            let own = &self.channels[position];
            let (channel, active) = (own.channel.id, own.channel.active_time(now));
            self.flow.shares.push(Share { channel, outer: own.outer, owed, active, is_idle: own.outside.is_idle });
        }
        let (flow, blackboard) = (&mut *self.flow, &mut self.blackboard);
        flow.count_as(has_regions, now);
        (flow.since, flow.has_regions, flow.outer) = (now, has_regions, self.outer);
        flow.forks = self.runtime.tasks.forks();
        for (frame, node) in tip.open() {
            flow.aside.nodes.push((node, frame.began.get()));
            blackboard.tips[REGIONS] = frame.parent.unwrap_or(frame);
        }
        std::mem::swap(&mut flow.loops, &mut blackboard.loops);
        std::mem::swap(&mut flow.left_out, &mut blackboard.left_out);
    }

    /// Undoes that, for the flow that is now on top.
    fn take_up(&mut self, now: Ticks, have_values_changed: bool) {
        let (flow, blackboard) = (&mut *self.flow, &mut self.blackboard);
        let is_inherited = flow.since != 0 && flow.forks != self.runtime.tasks.forks();
        if is_inherited {
            (flow.is_waiting, flow.seen) = (false, None);
            flow.shares.clear();
            flow.given.clear();
            flow.loops.clear();
        }
        for (node, began) in flow.aside.nodes.drain(..).rev() {
            let frame =
                blackboard.child(blackboard.tips[REGIONS], blackboard.tree.attribute(node.attribute), node.value);
            frame.began.set(if is_inherited { INHERITED } else { began });
            blackboard.tips[REGIONS] = frame;
        }
        std::mem::swap(&mut flow.loops, &mut blackboard.loops);
        std::mem::swap(&mut flow.left_out, &mut blackboard.left_out);
        self.outer = flow.outer.or(flow.context.regions);
        flow.count_as(true, now);
        let (place, tip) = (self.place(), self.blackboard.tips[REGIONS]);
        let (covered, flow) = (self.flow.look_at_children(place, now), &mut *self.flow);
        let away = if std::mem::take(&mut flow.is_waiting) { now.saturating_sub(flow.since) } else { 0 };
        flow.since = now;
        for own in &mut self.channels {
            let share = flow.shares.iter().find(|share| share.channel == own.channel.id);
            own.outer = share.map_or(flow.context.regions.map_or(NO_NODE, |node| node.id), |share| share.outer);
            match share {
                Some(share) => own.outside.is_idle = share.is_idle,
                None if flow.below.is_none() => own.note_idle(),
                None => own.outside.is_idle = false,
            }
            if own.channel.plan.events.is_some() {
                let active = own.channel.active_time(now).saturating_sub(share.map_or(0, |share| share.active));
                let owed = share.map_or(0, |share| share.owed) + active.min(away).saturating_sub(covered) as i64;
                own.previous = own.previous.saturating_add_signed(-owed);
            }
            own.parts.iter_mut().for_each(|part| part.on_switch(self.runtime, tip.node));
        }
        self.publish_tips();
        self.follow_left_out(false, !self.blackboard.left_out.is_empty());
        self.follow_branch_filters();
        if have_values_changed {
            self.values_version += 1;
            self.follow_values();
        }
        // Or the next sample would stand for the wait too.
        for position in 0..if away > covered { self.active } else { 0 } {
            let plan = &self.channels[position].channel.plan;
            match plan.events.is_some() && plan.samples != Samples::None {
                true if plan.is_trace() => self.record_time(position, now),
                true => self.charge(position, tip, now),
                false => {}
            }
        }
    }

    /// Runs some flows on top of the present one. The lowest of them is that of `task`, if one is given.
    pub(super) fn attach(&mut self, flows: Box<Flow>, task: Option<Task>, now: Ticks) {
        self.set_aside(now, task.is_some());
        let (count, held) = (flows.chain().count(), self.blackboard.values.held().len());
        let below = std::mem::replace(&mut self.flow, flows);
        let lowest = self.flow.down(count - 1);
        let floor = lowest.floor;
        (lowest.below, lowest.task) = (Some(below), task);
        for steps in 0..count {
            let flow = self.flow.down(steps);
            flow.floor = flow.floor.saturating_sub(floor) + held;
        }
        let has_values = self.blackboard.move_values_in(&mut self.flow.aside);
        self.take_up(now, has_values);
    }

    /// Takes so many flows off the top, and goes on with the one below. Also returns the task of the lowest.
    pub(super) fn detach(&mut self, count: usize, now: Ticks) -> (Box<Flow>, Option<Task>) {
        self.set_aside(now, false);
        let lowest = self.flow.down(count - 1);
        let (floor, task, below) = (lowest.floor, lowest.task.take(), lowest.below.take());
        let mut flows = std::mem::replace(&mut self.flow, below.expect("a thread's own flow stays"));
        let has_values = self.blackboard.move_values_out(floor, &mut flows.aside);
        self.take_up(now, has_values);
        (flows, task)
    }

    /// Takes off the thread's own time what it has waited for tasks since the last of their steps.
    pub(super) fn discount_waiting(&mut self, now: Ticks) {
        if self.flow.below.is_none() && self.flow.has_children() {
            self.set_aside(now, true);
            self.take_up(now, false);
        }
    }

    /// Before and after each step of a main task.
    pub fn set_in_main_task(&mut self, is_running: bool) {
        if is_running && self.flow.has_children() {
            self.discount_waiting(self.runtime.clock.now());
            if self.blackboard.tip(REGIONS).node.is_some() {
                self.runtime.tasks.note_main_task();
            }
        } else if !is_running && self.flow.below.is_none() && !self.flow.given.is_empty() {
            let place = self.place();
            self.flow.look_at_children(place, self.runtime.clock.now());
        }
        let steps = self.flow.chain().count() - 1;
        self.flow.down(steps).is_in_main_task = is_running;
    }
}
