//! Follows a blackboard's loops for a channel whose plan has triggers in them.
//!
//! [`Loops::step`] only works out what an event comes to, so that the quick path can leave it to the slow one.

use caliper_format::NodeId;

use crate::clock::{Rate, Ticks};
use crate::plan::{IntervalTrigger, IterationTrigger, Plan};
use crate::tree::Node;

/// An open loop. Its node changes when a value outside it is set, so it goes by its name and its depth.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OpenLoop {
    node: &'static Node,
    /// How many loops are around it.
    depth: usize,
}

impl OpenLoop {
    /// Those of a branch, innermost first.
    #[inline]
    pub fn all(tip: &'static Node, attribute: NodeId) -> impl Iterator<Item = OpenLoop> {
        let nodes = tip.branch().filter(move |node| node.attribute == attribute);
        (0..nodes.clone().count()).rev().zip(nodes).map(|(depth, node)| OpenLoop { node, depth })
    }
}

impl PartialEq for OpenLoop {
    #[inline(always)]
    fn eq(&self, other: &OpenLoop) -> bool {
        self.depth == other.depth && (self.node.id == other.node.id || self.node.value == other.node.value)
    }
}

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
    pub around: Option<OpenLoop>,
    pub is_clipped: bool,
}

impl LoopEvent {
    #[inline(always)]
    fn begun(&self, node: &'static Node) -> OpenLoop {
        OpenLoop { node, depth: self.around.map_or(0, |around| around.depth + 1) }
    }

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
    target: Option<OpenLoop>,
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
    /// A loop, and its iterations from now on.
    count: Option<(OpenLoop, u64)>,
    pub interval: Option<IntervalStep>,
    /// The value for a snapshot of an [`IterationTrigger`].
    pub amount: Option<(NodeId, i64)>,
}

#[derive(Debug, Default)]
pub(crate) struct Loops {
    /// The channel's id.
    pub channel: u64,
    /// The time of the previous [`IntervalStep`], less all for which the channel had been inactive.
    pub previous: Ticks,
    intervals: Option<IntervalTrigger>,
    iterations: Option<IterationTrigger>,
    stretch: Stretch,
    /// When the stretch has lasted long enough.
    due: Ticks,
    /// How long that is, once it has been worked out.
    period: Option<Ticks>,
    /// By depth: the latest loop, with its iterations so far.
    counts: Vec<Option<(OpenLoop, u64)>>,
}

fn is_watched(trigger: &IntervalTrigger, node: &Node) -> bool {
    trigger.loops.is_empty() || trigger.loops.iter().any(|start| node.value.parts().2.starts_with(start.as_bytes()))
}

impl Loops {
    pub fn new(channel: u64, plan: &Plan, previous: Ticks) -> Loops {
        Loops { channel, previous, intervals: plan.intervals.clone(), iterations: plan.iterations, ..Loops::default() }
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
        let so_far = |open: OpenLoop| match self.counts.get(open.depth) {
            Some(&Some((known, count))) if known == open => count,
            _ => 0,
        };
        match (event.kind, event.around) {
            (LoopKind::LoopBegin(node), _) => step.count = Some((event.begun(node), 0)),
            (LoopKind::LoopEnd, Some(open)) => {
                (step.count, step.amount) = (Some((open, 0)), Some((trigger.count, so_far(open) as i64)));
            }
            _ if event.is_clipped => {}
            (LoopKind::IterationBegin(_), Some(open)) => {
                // The end needs the time of the begin.
                now();
                step.count = Some((open, so_far(open) + 1));
            }
            (LoopKind::IterationEnd(began @ 2..), Some(open)) if so_far(open) > 0 => {
                step.amount = Some((trigger.duration, now().saturating_sub(began) as i64));
            }
            _ => {}
        }
    }

    /// Whether [`Loops::apply`] can take a step.
    #[inline(always)]
    pub fn has_room(&self, step: &LoopStep) -> bool {
        step.count.is_none_or(|(open, _)| open.depth < self.counts.len())
    }

    pub fn make_room(&mut self, step: &LoopStep) {
        while !self.has_room(step) {
            self.counts.push(None);
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, step: &LoopStep) {
        self.stretch = step.stretch;
        if let Some(count) = step.count.and_then(|(open, _)| self.counts.get_mut(open.depth)) {
            *count = step.count;
        }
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
        let is_in_target = self.target.is_some() && event.around == self.target;
        match event.kind {
            LoopKind::LoopBegin(node) => {
                // A target that is no longer open has ended while the channel was stopped.
                let is_open = |target| OpenLoop::all(node, node.attribute).skip(1).any(|open| open == target);
                (!self.target.is_some_and(is_open) && is_watched(trigger, node)).then_some(())?;
                *self = Stretch { target: Some(event.begun(node)), ..Stretch::default() };
                self.end()
            }
            LoopKind::LoopEnd => self.target.take_if(|_| is_in_target).and_then(|_| self.end()),
            LoopKind::IterationBegin(number) => {
                // The loop may have begun before the channel did.
                let adopted = event.around.filter(|open| self.target.is_none() && is_watched(trigger, open.node));
                if is_in_target || adopted.is_some() {
                    self.target = event.around;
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
