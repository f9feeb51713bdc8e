//! Follows a thread's loops for a channel whose plan has triggers in them.
//!
//! [`Loops::step`] only works out what an event comes to, so that the quick path can leave it to the slow one.

use caliper_format::NodeId;

use crate::clock::{Rate, Ticks};
use crate::plan::{IntervalTrigger, IterationTrigger, Plan};
use crate::tree::Node;

#[derive(Clone, Copy, Debug)]
pub(crate) enum LoopKind {
    LoopBegin(&'static Node),
    LoopEnd,
    IterationBegin(Option<i64>),
    /// With when it began, or 0.
    IterationEnd(Ticks),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LoopEvent {
    pub kind: LoopKind,
    /// The innermost loop that is open.
    pub around: Option<&'static Node>,
    pub is_clipped: bool,
}

impl LoopEvent {
    /// As a channel sees it whose collection window has been open since `resumed`.
    #[inline(always)]
    pub fn since(&self, resumed: Ticks) -> LoopEvent {
        match self.kind {
            LoopKind::IterationEnd(began) => LoopEvent { kind: LoopKind::IterationEnd(began.max(resumed)), ..*self },
            _ => *self,
        }
    }
}

/// The loop that an [`IntervalTrigger`] watches, and its present stretch.
#[derive(Clone, Copy, Debug, Default)]
struct Stretch {
    target: Option<NodeId>,
    count: u64,
    first: Option<i64>,
}

/// What an [`IntervalTrigger`] asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum IntervalStep {
    /// The next snapshot's measurements start here.
    Restart,
    /// A snapshot, with the number of iterations and the first of them.
    Snapshot(u64, Option<i64>),
}

/// What an event comes to.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LoopStep {
    stretch: Stretch,
    /// A loop, and its iterations from now on unless it ends.
    count: Option<(NodeId, Option<u64>)>,
    pub interval: Option<IntervalStep>,
    /// The value for a snapshot of an [`IterationTrigger`].
    pub amount: Option<(NodeId, i64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Loops {
    intervals: Option<IntervalTrigger>,
    iterations: Option<IterationTrigger>,
    stretch: Stretch,
    /// When the stretch has lasted long enough.
    due: Ticks,
    /// How long that is, once it has been worked out.
    period: Option<Ticks>,
    /// The open loops, with their iterations so far.
    counts: Vec<(NodeId, u64)>,
}

fn is_watched(trigger: &IntervalTrigger, node: &Node) -> bool {
    trigger.loops.is_empty() || trigger.loops.iter().any(|start| node.value.parts().2.starts_with(start.as_bytes()))
}

impl Loops {
    pub fn new(plan: &Plan) -> Loops {
        Loops { intervals: plan.intervals.clone(), iterations: plan.iterations, ..Loops::default() }
    }

    /// `now` is asked only where the time matters.
    #[inline(always)]
    pub fn step(&self, event: &LoopEvent, mut now: impl FnMut() -> Ticks) -> LoopStep {
        let mut step = LoopStep { stretch: self.stretch, ..LoopStep::default() };
        if let Some(trigger) = &self.intervals {
            step.interval = step.stretch.follow(trigger, event, || trigger.time.is_some() && now() > self.due);
        }
        if let Some(trigger) = &self.iterations {
            self.count(trigger, event, now, &mut step);
        }
        step
    }

    #[inline(always)]
    fn count(
        &self,
        trigger: &IterationTrigger,
        event: &LoopEvent,
        mut now: impl FnMut() -> Ticks,
        step: &mut LoopStep,
    ) {
        let so_far = |node: &Node| self.counts.iter().rfind(|(id, _)| *id == node.id).map_or(0, |(_, count)| *count);
        match (event.kind, event.around) {
            (LoopKind::LoopBegin(node), _) => step.count = Some((node.id, Some(0))),
            (LoopKind::LoopEnd, Some(node)) => {
                (step.count, step.amount) = (Some((node.id, None)), Some((trigger.count, so_far(node) as i64)));
            }
            _ if event.is_clipped => {}
            (LoopKind::IterationBegin(_), Some(node)) => {
                // The end needs the time of the begin.
                now();
                step.count = Some((node.id, Some(so_far(node) + 1)));
            }
            (LoopKind::IterationEnd(began @ 2..), Some(node)) if so_far(node) > 0 => {
                step.amount = Some((trigger.duration, now().saturating_sub(began) as i64));
            }
            _ => {}
        }
    }

    /// Whether [`Loops::apply`] needs no memory.
    #[inline(always)]
    pub fn has_room(&self, step: &LoopStep) -> bool {
        step.count.is_none() || self.counts.len() < self.counts.capacity()
    }

    #[inline(always)]
    pub fn apply(&mut self, step: &LoopStep) {
        self.stretch = step.stretch;
        let Some((id, count)) = step.count else { return };
        match (self.counts.iter().rposition(|(other, _)| *other == id), count) {
            (Some(position), Some(count)) => self.counts[position].1 = count,
            (Some(position), None) => _ = self.counts.swap_remove(position),
            (None, count) => self.counts.extend(count.map(|count| (id, count))),
        }
    }

    pub fn make_room(&mut self) {
        self.counts.reserve(2);
    }

    /// After an [`IntervalStep`]. The rate becomes more exact as the run goes on, so it is asked again after each period.
    pub fn start_period(&mut self, now: Ticks, rate: impl FnOnce() -> Rate) {
        if let Some(time) = self.intervals.as_ref().and_then(|trigger| trigger.time) {
            let period = self.period.filter(|_| now <= self.due).unwrap_or_else(|| rate().ticks(time));
            (self.period, self.due) = (Some(period), now.saturating_add(period));
        }
    }
}

impl Stretch {
    fn end(&mut self) -> Option<IntervalStep> {
        Some(IntervalStep::Snapshot(std::mem::take(&mut self.count), self.first.take()))
    }

    #[inline(always)]
    fn follow(
        &mut self,
        trigger: &IntervalTrigger,
        event: &LoopEvent,
        mut is_due: impl FnMut() -> bool,
    ) -> Option<IntervalStep> {
        let is_in_target = self.target.is_some() && event.around.map(|node| node.id) == self.target;
        match event.kind {
            LoopKind::LoopBegin(node) => {
                // A target that is no longer open has ended while the channel was stopped.
                let mut open = event.around.into_iter().flat_map(Node::branch);
                (!open.any(|node| Some(node.id) == self.target) && is_watched(trigger, node)).then_some(())?;
                *self = Stretch { target: Some(node.id), ..Stretch::default() };
                self.end()
            }
            LoopKind::LoopEnd => self.target.take_if(|_| is_in_target).and_then(|_| self.end()),
            LoopKind::IterationBegin(number) => {
                // The loop may have begun before the channel did.
                let adopted = event.around.filter(|node| self.target.is_none() && is_watched(trigger, node));
                if is_in_target || adopted.is_some() {
                    self.target = event.around.map(|node| node.id);
                    (self.count, self.first) = (self.count + u64::from(!event.is_clipped), self.first.or(number));
                }
                adopted.map(|_| IntervalStep::Restart)
            }
            LoopKind::IterationEnd(_) => {
                (is_in_target && self.count > 0 && (self.count == trigger.iterations || is_due()))
                    .then(|| self.end())?
            }
        }
    }
}
