//! The quick path of a mark whose callbacks are all of one channel, as those of a bridge are.
//!
//! The [two halves](super::backlog) are the same step of [`tier::HALVES`], made twice. The first time it records the
//! event and fails, so the blackboard stays as it is. The second time it records nothing and succeeds. Between them the
//! backlog has the second half, for the slow path or the end of the run to make if this cannot.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use caliper_format::{NodeId, Value};

use super::backlog::{Annotation, Step};
use super::quick::{Marks, QuickMarks, tier};
use super::routing::HEARD;
use super::{SharedTips, State};
use crate::clock::Ticks;
use crate::event::EventKind;
use crate::recording::Mark;
use crate::runtime::{Arguments, Callback, Subscription};

/// What the two steps and their caller tell each other.
#[derive(Clone, Copy, Debug, Default)]
enum Progress {
    #[default]
    None,
    /// The first half has been made. The backlog's stack had so many steps before.
    Recorded(&'static Subscription, Annotation, NodeId, usize),
    /// The second is due.
    Completing(usize),
}

#[derive(Debug, Default)]
pub(super) struct Halves(Cell<Progress>);

// SAFETY: only its own thread uses it, and a signal handler there puts back what it has found.
unsafe impl Sync for Halves {}

impl State {
    /// In place of the recording of a quick step. An end has the bits of the number that goes.
    #[inline(never)]
    pub(super) fn record_half(&mut self, tips: &SharedTips, route: u64, mark: &Mark) -> Option<Ticks> {
        let (progress, depth) = (&self.thread().halves.0, self.backlog.stack.len());
        if let Progress::Completing(floor) = progress.get() {
            let &Step::Complete(_, now) = self.backlog.stack.get(floor).filter(|_| depth == floor + 1)? else {
                return None;
            };
            self.backlog.stack.truncate(floor);
            return Some(now);
        }
        let subscription = self.backlog.only_listener.filter(|_| route & !(HEARD - 1) == HEARD)?;
        (depth < self.backlog.stack.capacity() && !self.thread().has_backlog.load(Ordering::Relaxed)).then_some(())?;
        let (tree, node) = (self.runtime.tree, self.runtime.tree.try_get(mark.word.id())?);
        let attribute = tree.attribute(if mark.tip.is_some() { node.attribute } else { node.id });
        let value =
            if mark.tip.is_some() { node.value } else { Value::from_parts(attribute.value_type, mark.bits, &[]) };
        let bits = if mark.kind == EventKind::End { 0 } else { mark.bits };
        let now = if route == HEARD { 0 } else { self.record_quickly(tips, route ^ HEARD, &Mark { bits, ..*mark })? };
        let annotation = Annotation { kind: mark.kind, attribute, value: Some(value), channel: None };
        self.backlog.stack.push(Step::Complete(annotation, now));
        self.expect_other_values(attribute);
        progress.set(Progress::Recorded(subscription, annotation, node.id, depth));
        None
    }
}

impl QuickMarks {
    /// Makes a mark around its callbacks, if it has any and `step` can. Returns the node that comes or goes.
    #[inline(always)]
    pub fn in_halves(self, step: impl Fn(Marks<{ tier::HALVES }>) -> bool) -> Option<NodeId> {
        self.thread().has_one_listener.load(Ordering::Relaxed).then(|| self.around_callbacks(&step))?
    }

    #[inline(never)]
    fn around_callbacks(self, step: &dyn Fn(Marks<{ tier::HALVES }>) -> bool) -> Option<NodeId> {
        let progress = &self.thread().halves.0;
        let make = |given| {
            let interrupted = progress.replace(given);
            (step(self.at()), progress.replace(interrupted))
        };
        let (_, Progress::Recorded(subscription, annotation, node, floor)) = make(Progress::None) else { return None };
        let call = |callback| {
            let Annotation { attribute, value, .. } = annotation;
            if subscription.has(&[callback]) {
                subscription.call(callback, Arguments { attribute: Some(attribute), value, ..Arguments::default() });
            }
        };
        call(Callback::before(annotation.kind));
        if !make(Progress::Completing(floor)).0 {
            self.thread().work_off_backlog(Some(floor));
        }
        if annotation.kind == EventKind::Begin {
            call(Callback::PostBegin);
        }
        Some(node)
    }
}
