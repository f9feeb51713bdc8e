//! What a channel's services have added to the snapshot of a region's begin or end, for the replay of later ones.

use caliper_format::{NodeId, Record, RecordBuf, Value};

use crate::clock::{Rate, Ticks, TimeUnit};
use crate::{Channel, Event, Moment};

/// The times that services measure from.
#[inline(always)]
pub(crate) fn starts(moment: &Moment<'_>, began: Ticks) -> [Ticks; 4] {
    [moment.origin, moment.previous, began, 0]
}

/// A value that is the time since one of [`starts`].
#[derive(Clone, Copy, Debug)]
struct Gap {
    position: usize,
    start: usize,
    unit: TimeUnit,
}

#[derive(Debug)]
pub(crate) struct Stencil {
    record: RecordBuf,
    gaps: Vec<Gap>,
}

impl Stencil {
    /// Shows the services the event of `moment` at made-up times, in ticks, to see which time goes where. That has to
    /// give what they add at the real ones. `nodes` are those that the snapshot has before, and `extra` follows.
    #[cold]
    pub fn learn(
        channel: &Channel,
        moment: &mut Moment<'_>,
        nodes: &[NodeId],
        extra: Option<NodeId>,
    ) -> Option<Stencil> {
        let (event, rate, real) = (moment.event?, moment.rate?, (moment.now, moment.previous));
        let measure = |moment: &mut Moment<'_>| {
            let mut record = RecordBuf::default();
            record.nodes.extend_from_slice(nodes);
            channel.measure(moment, &mut record);
            record.nodes.extend(extra);
            record
        };
        let (expected, began) = (measure(moment), moment.origin + 1);
        (moment.now, moment.previous, moment.rate) = (began + 2, began + 1, None);
        // A begin has no earlier one.
        moment.event = Some(Event { began: if event.began == 0 { 0 } else { began }, ..event });
        let (record, lengths) = (measure(moment), starts(moment, began).map(|start| Value::Uint(moment.now - start)));
        ((moment.now, moment.previous), moment.rate, moment.event) = (real, Some(rate), Some(event));
        let mut gaps = Vec::new();
        for (position, (id, value)) in record.view().values().enumerate() {
            if let Some(unit) = moment.runtime.tree.attribute(id).time_unit {
                gaps.push(Gap { position, start: lengths.iter().position(|length| *length == value)?, unit });
            }
        }
        let mut stencil = Stencil { record, gaps };
        let filled = stencil.fill(&rate, moment.now, starts(moment, event.began));
        (filled.nodes == expected.nodes && filled.values().eq(expected.view().values())).then_some(stencil)
    }

    /// The snapshot's nodes, and what the services add to its values.
    #[inline(always)]
    pub fn fill(&mut self, rate: &Rate, now: Ticks, starts: [Ticks; 4]) -> Record<'_> {
        for &Gap { position, start, unit } in &self.gaps {
            let ticks = now.saturating_sub(starts[start % 4]);
            // Most are told apart without a table of jumps.
            if unit == TimeUnit::Nanoseconds {
                self.record.set(position, rate.convert(ticks, TimeUnit::Nanoseconds));
            } else {
                self.record.set(position, rate.convert(ticks, unit));
            }
        }
        self.record.view()
    }
}

/// What is known of one event.
#[derive(Debug, Default)]
pub(crate) enum Knowledge {
    #[default]
    Nothing,
    /// Only an event that comes again is worth learning.
    Seen,
    Learned(Box<Stencil>),
    Irregular,
}
