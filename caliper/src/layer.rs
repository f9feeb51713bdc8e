//! The spans of the `tracing` crate as regions.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use tracing_core::Subscriber;
use tracing_core::span::{Attributes, Id};
use tracing_subscriber::layer::{self, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::tasks::Task;
use crate::{Context, Entered, RegionKind, begin, end};

/// A layer for `tracing_subscriber` that makes each span a region with the span's name. It needs the feature `tracing`.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(caliper::TracingLayer::new()).init();
/// ```
///
/// A region lasts from when its span is first entered until that is closed, so a future's waits count. It lies inside
/// the span's explicit parent, or else inside the spans and regions that were open where the span was made. Fields and
/// events are not recorded.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TracingLayer;

impl TracingLayer {
    /// The layer.
    pub fn new() -> TracingLayer {
        TracingLayer
    }
}

/// What the layer keeps of a span. Any span may turn out to be a future's, so each is a task.
struct Region {
    name: &'static str,
    task: Task,
    /// The context inside it, once it has begun.
    inside: OnceLock<Context>,
}

impl Region {
    /// Returns whether this thread now runs its task.
    fn resume(&self) -> bool {
        let runs = self.task.resume();
        if runs {
            self.inside.get_or_init(|| {
                begin(RegionKind::Annotation, self.name);
                Context::current()
            });
        }
        runs
    }

    /// A span that is only ever a parent begins with its first child.
    fn inside(&self) -> Context {
        if self.inside.get().is_none() && self.resume() {
            self.task.suspend();
        }
        self.inside.get().cloned().unwrap_or_default()
    }
}

thread_local! {
    /// The spans that this thread has entered while a thread was in them already. It does a job for each.
    static JOINED: RefCell<Vec<(Id, Entered)>> = const { RefCell::new(Vec::new()) };
}

fn region_of<S>(id: &Id, spans: &layer::Context<'_, S>) -> Option<Arc<Region>>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    spans.span(id)?.extensions().get().cloned()
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, spans: layer::Context<'_, S>) {
        let Some(span) = spans.span(id) else { return };
        crate::init();
        let context = match attributes.is_contextual() {
            true => Context::current(),
            // A filter may hide the parent from this layer, and then the next one counts.
            false => (span.scope().skip(1).find_map(|parent| region_of(&parent.id(), &spans)))
                .map(|parent| parent.inside())
                .unwrap_or_default(),
        };
        let region = Region { name: span.name(), task: Task::new(context), inside: OnceLock::new() };
        span.extensions_mut().replace(Arc::new(region));
    }

    fn on_enter(&self, id: &Id, spans: layer::Context<'_, S>) {
        if let Some(region) = region_of(id, &spans).filter(|region| !region.resume()) {
            _ = JOINED.try_with(|joined| joined.borrow_mut().push((id.clone(), region.inside().enter())));
        }
    }

    fn on_exit(&self, id: &Id, spans: layer::Context<'_, S>) {
        let leave_job = |joined: &RefCell<Vec<(Id, Entered)>>| {
            let position = joined.borrow().iter().rposition(|(other, _)| other == id)?;
            Some(joined.borrow_mut().remove(position))
        };
        if JOINED.try_with(leave_job).ok().flatten().is_none()
            && let Some(region) = region_of(id, &spans)
        {
            region.task.suspend();
        }
    }

    fn on_close(&self, id: Id, spans: layer::Context<'_, S>) {
        let region = spans.span(&id).and_then(|span| span.extensions_mut().remove::<Arc<Region>>());
        if let Some(region) = region.filter(|region| region.inside.get().is_some() && region.task.resume()) {
            end(RegionKind::Annotation, region.name);
        }
    }
}
