//! Running [tasks and jobs](crate::runtime::task) on a thread, and reaching those that do not run.

use std::sync::Arc;

use caliper_format::{NodeId, Properties, RecordBuf, Type, Value, names};

use super::State;
use super::annotate::Change;
use super::flows::Flow;
use super::snapshots::Occasion;
use crate::blackboard::REGIONS;
use crate::clock::Ticks;
use crate::memory;
use crate::runtime::Channel;
use crate::runtime::task::{Context, Task};

/// A context gets no deeper than this. A task that ends by starting the next would else add to the tree for ever.
const DEEPEST_CONTEXT: usize = 64;
/// So many flows of jobs that have ended are kept for later ones.
const MOST_SPARE: usize = 16;

impl State {
    /// The running flow's regions inside its outer context, for the tasks and jobs that it starts.
    pub fn current_context(&mut self) -> Context {
        let (place, is_thread) = (self.place(), self.flow.below.is_none());
        if let Some(known) = self.flow.given.get(&place) {
            return known.clone();
        } else if !is_thread && self.blackboard.tip(REGIONS).node.is_none() && self.outer_is_own() {
            return self.flow.context.clone();
        }
        let is_deep = self.outer.is_some_and(|outer| outer.branch().nth(DEEPEST_CONTEXT - 1).is_some());
        let regions = if is_deep || memory::is_short() && self.outer.is_some() { self.outer } else { self.regions() };
        let context = Context { regions, children: Some(Arc::default()) };
        self.flow.given.insert(place, context.clone());
        context
    }

    /// Whether the outer context is the running flow's own, and none that a service has given.
    fn outer_is_own(&self) -> bool {
        self.outer.map(|node| node.id) == self.flow.context.regions.map(|node| node.id)
    }

    /// Whether a task or a job is running.
    pub fn is_in_task_or_job(&self) -> bool {
        self.flow.below.is_some()
    }

    /// Begins a job.
    pub fn enter_context(&mut self, context: Context) {
        let mut flow = self.spare_flows.pop().unwrap_or_default();
        flow.renew(context);
        // On the thread's track its slices would cut those that are open there.
        flow.is_apart = self.is_in_task_or_job() || self.blackboard.tip(REGIONS).node.is_some();
        self.attach(flow, None, self.runtime.clock.now());
    }

    /// Ends the latest job, and any regions that it has left open.
    pub fn leave_context(&mut self) {
        let depth = self.flow.chain().position(|flow| flow.task.is_none() && flow.below.is_some());
        match depth {
            Some(depth) => self.under_later_tasks(depth, State::end_flow),
            None => self.runtime.misuse("context", || "A context is left that has not been entered".to_owned()),
        }
    }

    /// Runs a task. Returns false if it is running already, or has finished.
    pub fn resume_task(&mut self, task: &Task) -> bool {
        let Some(mut flows) = task.take(|_| true) else { return false };
        if flows.since == 0 {
            flows.is_apart = true;
            // The thread waits for a task that has no other parent.
            if flows.context.children.is_none() && flows.context.regions.is_none() {
                let context = self.current_context();
                flows.context.children = context.children.filter(|_| context.regions.is_none());
            }
        }
        self.attach(flows, Some(task.clone()), self.runtime.clock.now());
        true
    }

    /// How many flows lie on that of a task, if this thread runs it.
    fn depth_of(&self, task: &Task) -> Option<usize> {
        self.flow.chain().position(|flow| flow.task.as_ref() == Some(task))
    }

    /// Suspends a task, with the jobs that it has begun, if this thread runs it.
    pub fn suspend_task(&mut self, task: &Task) {
        if let Some(depth) = self.depth_of(task) {
            self.under_later_tasks(depth, State::suspend_latest);
        }
    }

    /// Ends a task, and any regions that it has left open. It is suspended, or this thread runs it.
    pub fn finish_task(&mut self, task: &Task) {
        let has_anything = |flow: &Flow| flow.chain().any(|flow| flow.has_regions || flow.number.is_some());
        if let Some(flows) = task.take(has_anything) {
            self.attach(flows, Some(task.clone()), self.runtime.clock.now());
        }
        if let Some(depth) = self.depth_of(task) {
            self.under_later_tasks(depth, |state| {
                while state.depth_of(task).is_some() {
                    state.end_flow();
                }
            });
        }
    }

    /// Calls `act` while the tasks among the top `depth` flows are suspended. Mostly there are none.
    fn under_later_tasks(&mut self, depth: usize, act: impl FnOnce(&mut State)) {
        let later: Vec<_> = self.flow.chain().take(depth).filter_map(|flow| flow.task.clone()).collect();
        later.iter().for_each(|_| self.suspend_latest());
        act(self);
        later.iter().rev().for_each(|task| _ = self.resume_task(task));
    }

    fn suspend_latest(&mut self) {
        let Some(depth) = self.flow.chain().position(|flow| flow.task.is_some()) else { return };
        let (mut flows, Some(task)) = self.detach(depth + 1, self.runtime.clock.now()) else { return };
        let has_regions = flows.chain().any(|flow| flow.has_regions);
        flows.is_waiting = has_regions;
        // With no channel there is nothing to flush.
        if flows.is_waiting && !self.channels.is_empty() && flows.down(depth).number.is_none() {
            flows.down(depth).number = self.runtime.tasks.add(Some(task.clone()), flows.since);
        }
        task.put(flows);
    }

    /// Ends the running task or job.
    fn end_flow(&mut self) {
        Change::own(self).close_all();
        let now = self.runtime.clock.now();
        let (mut flow, task) = self.detach(1, now);
        flow.count_as(false, now);
        if let Some(number) = flow.number {
            self.runtime.tasks.remove(number, now);
        }
        if task.is_none() && self.spare_flows.len() < MOST_SPARE {
            self.spare_flows.push(flow);
        }
    }

    /// At the end of the thread or of the run.
    pub(super) fn end_flows(&mut self) {
        while self.is_in_task_or_job() {
            self.end_flow();
        }
        self.discount_waiting(self.runtime.clock.now());
    }

    /// At the end of the run.
    pub(in crate::runtime) fn finish_waiting_tasks(&mut self) {
        self.runtime.tasks.all().iter().for_each(|task| self.finish_task(task));
    }

    /// Adds `cali.task` to `rest`, for a trace of a flow that has a track of its own.
    #[cold]
    pub(super) fn capture_task(&mut self) {
        let (flow, runtime) = (&mut *self.flow, self.runtime);
        // The event has its time already, and another thread may have ended a task since.
        flow.number = flow.number.or_else(|| runtime.tasks.add(flow.task.clone(), flow.since));
        if let Some(number) = self.flow.number {
            let attribute = self.task_attribute(names::TASK);
            self.rest.push(attribute, Value::Uint(number.into()));
        }
    }

    /// Gives a trace a record that has only the running flow's time: a wait, or a step outside its regions.
    pub(super) fn record_time(&mut self, position: usize, now: Ticks) {
        let attribute = self.task_attribute(names::TASK_RESUMED);
        self.extra.clear();
        self.extra.push(attribute, Value::Uint(1));
        self.snapshot_extra(position, now, true);
    }

    fn task_attribute(&mut self, name: &str) -> NodeId {
        let properties = Properties::AS_VALUE | Properties::THREAD | Properties::SKIP_EVENTS;
        self.attribute(name.as_bytes(), Type::Uint, properties, &[]).id()
    }

    /// Calls `act` as if each of the flows below the running one ran, down to `floor` flows from the bottom.
    fn visit_flows_below(&mut self, floor: usize, now: Ticks, act: &mut impl FnMut(&mut State)) {
        let mut above = Vec::new();
        for _ in floor + 1..self.flow.chain().count() {
            above.push(self.detach(1, now));
            act(self);
        }
        above.into_iter().rev().for_each(|(flow, task)| self.attach(flow, task, now));
    }

    /// Calls `act` as if each flow ran that this thread has interrupted, and `with_waiting` each of a suspended task.
    pub(in crate::runtime) fn visit_other_flows(
        &mut self,
        now: Ticks,
        with_waiting: bool,
        mut act: impl FnMut(&mut State),
    ) {
        self.discount_waiting(now);
        self.visit_flows_below(0, now, &mut act);
        let own = self.flow.chain().count();
        for task in if with_waiting { self.runtime.tasks.all() } else { Vec::new() } {
            task.borrow(|flows| {
                if !flows.is_waiting {
                    return Some(flows);
                }
                let count = flows.chain().count();
                // It may have run on another thread since.
                let now = now.max(flows.since);
                self.attach(flows, Some(task.clone()), now);
                act(self);
                self.visit_flows_below(own, now, &mut act);
                let (mut flows, _) = self.detach(count, now);
                flows.is_waiting = true;
                Some(flows)
            });
        }
    }

    /// Gives a profile the time of the flows that do not run, since their last events. With `peeked`, the snapshots go
    /// there and change nothing.
    pub(in crate::runtime) fn charge_other_flows(
        &mut self,
        channel: &Channel,
        with_waiting: bool,
        mut peeked: Option<&mut Vec<RecordBuf>>,
    ) {
        let (now, position) =
            (self.runtime.clock.now(), self.channels.iter().position(|own| own.channel.id == channel.id));
        let Some(position) = position.filter(|_| channel.plan.is_profile() && channel.plan.events.is_some()) else {
            return;
        };
        let until = channel.inactive_since().map_or(now, |since| since.min(now));
        self.visit_other_flows(now, with_waiting, |state| match &mut peeked {
            _ if !state.has_time_of_its_own(position) => {}
            Some(peeked) => peeked.push(state.peek(position, until)),
            None if state.channels[position].previous >= until => {}
            None => state.take_snapshot(position, Occasion { now: until, ..Occasion::default() }),
        });
    }
}
