//! The short way from a record to the cells of its group, for a shape that comes again.

use caliper_format::{Record, Value};

use super::results::Term;
use super::{Aggregator, Table};

/// What each record of a shape has for a slot or a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Nothing,
    One,
    /// The immediate value at this position.
    Value(usize),
    /// The same, which is a number, times a factor.
    Scaled(usize, f64),
}

impl Aggregator {
    /// A step for each cell, if they do all that [`Aggregator::add`] does. `record` is one of the shape.
    pub fn steps(&self, by_slot: &[Option<Step>], record: Record<'_>) -> Option<Vec<Step>> {
        let steps = self.inputs.iter().map(|input| match (input.partial, &input.term) {
            (Some(count), Term::Spread(..)) if by_slot[count] != Some(Step::Nothing) => None,
            (Some(slot), _) if by_slot[slot] != Some(Step::Nothing) => by_slot[slot],
            (_, &Term::Value(slot) | &Term::Spread(slot, _)) => by_slot[slot],
            (_, &Term::OneIf(slot)) => by_slot[slot].map(|step| match step {
                Step::Value(position) if record.value(position).as_double().is_none() => Step::Nothing,
                Step::Nothing => Step::Nothing,
                _ => Step::One,
            }),
            (_, Term::One) => Some(Step::One),
            (_, Term::Ranked(..)) => None,
        });
        steps.collect()
    }
}

impl Table {
    #[inline(always)]
    pub(crate) fn take_steps(&mut self, steps: &[Step], record: Record<'_>, group: usize) {
        for (step, cell) in steps.iter().zip(&mut self.cells[group * steps.len()..][..steps.len()]) {
            match *step {
                Step::Nothing => {}
                Step::One => cell.add(Value::Uint(1)),
                Step::Value(position) => cell.add(record.value(position)),
                Step::Scaled(position, factor) => {
                    cell.add(Value::Double(record.value(position).as_double().unwrap_or_default() * factor));
                }
            }
        }
    }
}
