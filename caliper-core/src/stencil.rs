//! What a channel's services have added to the snapshot of a region's begin or end, for the replay of later ones.

use caliper_format::{NodeId, RecordBuf, Value};

use crate::clock::{Rate, Ticks, TimeUnit};
use crate::{Channel, Event, Moment};

#[derive(Clone, Copy, Debug)]
enum Source {
    Fixed(Value<'static>),
    /// The time since one of [`starts`], by its position.
    Since(usize, TimeUnit),
}

/// The times that services measure from.
#[inline(always)]
pub(crate) fn starts(moment: &Moment<'_>, began: Ticks) -> [Ticks; 4] {
    [moment.origin, moment.previous, began, 0]
}

#[derive(Debug)]
pub(crate) struct Stencil {
    nodes: Vec<NodeId>,
    values: Vec<(NodeId, Source)>,
}

impl Stencil {
    /// Shows the services the event of `moment` at made-up times, in ticks, to see which time goes where. That has to
    /// give what they add at the real ones. `nodes` are those that the snapshot has before.
    #[cold]
    pub fn learn(channel: &Channel, moment: &mut Moment<'_>, nodes: &[NodeId]) -> Option<Stencil> {
        let (event, rate, real) = (moment.event?, moment.rate?, (moment.now, moment.previous));
        let (mut trial, began) = (RecordBuf::default(), moment.origin + 1);
        trial.nodes.extend_from_slice(nodes);
        let mut added = trial.clone();
        channel.measure(moment, &mut added);
        (moment.now, moment.previous, moment.rate) = (began + 2, began + 1, None);
        // A begin has no earlier one.
        moment.event = Some(Event { began: if event.began == 0 { 0 } else { began }, ..event });
        channel.measure(moment, &mut trial);
        let lengths = starts(moment, began).map(|start| Value::Uint(moment.now - start));
        ((moment.now, moment.previous), moment.rate, moment.event) = (real, Some(rate), Some(event));
        let source =
            |(id, value): (NodeId, Value<'_>)| match (moment.runtime.tree.attribute(id).time_unit, value.parts()) {
                (Some(unit), _) => Some((id, Source::Since(lengths.iter().position(|length| *length == value)?, unit))),
                (None, (kind, bits, [])) => Some((id, Source::Fixed(Value::from_parts(kind, bits, &[])))),
                _ => None,
            };
        let stencil = Stencil { values: trial.view().values().map(source).collect::<Option<_>>()?, nodes: trial.nodes };
        let mut replayed = RecordBuf::default();
        stencil.fill(&rate, moment.now, starts(moment, event.began), &mut replayed);
        (replayed.nodes == added.nodes && replayed.view().values().eq(added.view().values())).then_some(stencil)
    }

    /// Replaces the snapshot's nodes, and adds to its values.
    #[inline(always)]
    pub fn fill(&self, rate: &Rate, now: Ticks, starts: [Ticks; 4], snapshot: &mut RecordBuf) {
        snapshot.nodes.clear();
        self.nodes.iter().for_each(|&id| snapshot.nodes.push(id));
        for &(id, source) in &self.values {
            match source {
                Source::Since(start, TimeUnit::Nanoseconds) => {
                    snapshot.push(id, Value::Uint(rate.nanoseconds(now.saturating_sub(starts[start % 4]))));
                }
                Source::Since(start, unit) => {
                    snapshot.push(id, rate.convert(now.saturating_sub(starts[start % 4]), unit))
                }
                Source::Fixed(value) => snapshot.push(id, value),
            }
        }
    }
}

/// What is known of one event.
#[derive(Debug, Default)]
pub(crate) enum Knowledge {
    #[default]
    Nothing,
    /// Only an event that comes again is worth learning.
    Seen,
    Learned(Stencil),
    Irregular,
}
