//! LET: new values from those that a record has.

use caliper_format::measure::Measure;
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Type, Value};

use crate::aggregate::{Step, Sum, describe};
use crate::filter::Test;
use crate::finder::{Finder, ValueLocation, Wanted};
use crate::variables::Variables;
use crate::{Computation, Let, PATH, Query};

#[derive(Debug)]
pub(crate) struct Formula {
    pub target: usize,
    computation: Computation,
    inputs: Vec<usize>,
    factor: f64,
    test: Option<Test>,
    /// The attribute that carries the result, for each type that it can have. Empty where no record is printed.
    pub attributes: Vec<NodeId>,
}

impl Formula {
    pub fn new(
        computed: &Let,
        measure: &Measure,
        query: &Query,
        finder: &mut Finder,
        metadata: &mut Metadata,
    ) -> Formula {
        let mut inputs: Vec<_> = computed.inputs.iter().map(|name| finder.slot(Wanted::name(name))).collect();
        if inputs.is_empty() {
            inputs.push(finder.slot(Wanted::name(PATH)));
        }
        let types = if query.aggregations.is_empty() { &Type::ALL[..] } else { &[] };
        let mut attribute =
            |&value_type| describe((&computed.target, value_type, Properties::DEFAULT), Some(measure), query, metadata);
        Formula {
            target: finder.slot(Wanted::name(&computed.target)),
            computation: computed.computation,
            inputs,
            factor: computed.factor,
            test: computed.condition.as_ref().map(|condition| Test::new(condition, finder)),
            attributes: types.iter().map(&mut attribute).collect(),
        }
    }

    pub fn catch_up(&mut self, finder: &Finder, metadata: &Metadata) {
        if let Some(test) = &mut self.test {
            test.catch_up(finder, metadata);
        }
    }

    /// Computes the value, if the condition holds and the inputs are there. Sets `overflowed` if a sum was too large.
    #[inline]
    pub fn apply(&self, variables: &mut Variables<'_>, overflowed: &mut bool) {
        let is_due = self.test.as_ref().is_none_or(|test| test.passes(variables));
        let place = if is_due { self.evaluate(variables, overflowed) } else { None };
        variables.computed[self.target] = place.is_some();
        if let Some(place) = place {
            variables.places[self.target] = place;
        }
    }

    #[inline]
    fn evaluate(&self, variables: &Variables<'_>, overflowed: &mut bool) -> Option<ValueLocation> {
        let number = |position: usize| variables.get(self.inputs[position])?.as_double();
        Some(ValueLocation::Computed(match self.computation {
            Computation::First | Computation::Leaf => {
                return self
                    .inputs
                    .iter()
                    .map(|&slot| variables.places[slot])
                    .find(|place| *place != ValueLocation::Missing);
            }
            Computation::Scale => Value::Double(number(0)? * self.factor),
            Computation::Ratio => {
                Value::Double(self.factor * (number(0)? / number(1).filter(|divisor| *divisor != 0.0)?))
            }
            Computation::Truncate => truncated(variables.get(self.inputs[0])?, self.factor)?,
            Computation::Sum => {
                let mut sum = Sum::default();
                self.inputs.iter().filter_map(|&slot| variables.get(slot)).for_each(|value| sum.add(value));
                sum.value(overflowed)?
            }
        }))
    }

    /// What the target is in each record of a shape, if a step can say that. `record` is one of them.
    pub fn step(&self, by_slot: &[Option<Step>], record: Record<'_>) -> Option<Step> {
        match (self.computation, &self.test, by_slot[self.inputs[0]]?) {
            (Computation::Scale, None, Step::Value(position)) if record.value(position).as_double().is_some() => {
                Some(Step::Scaled(position, self.factor))
            }
            (Computation::Scale, None, Step::Nothing) => by_slot[self.target],
            _ => None,
        }
    }

    /// Adds the result to a record that will be printed, and returns its attribute.
    pub fn append(&self, variables: &Variables<'_>, record: &mut RecordBuf) -> Option<NodeId> {
        let value = variables.get(self.target).filter(|_| variables.computed[self.target])?;
        let attribute = self.attributes[value.value_type() as usize - 1];
        record.push(attribute, value);
        Some(attribute)
    }
}

fn truncated(value: Value<'_>, step: f64) -> Option<Value<'static>> {
    let whole_step = (step.fract() == 0.0).then_some(step as i128);
    Some(match (value, whole_step) {
        (Value::Int(number), Some(step)) => Value::Int((i128::from(number) / step * step) as i64),
        (Value::Uint(number), Some(step)) => Value::Uint((i128::from(number) / step * step) as u64),
        _ => value.as_double().map(|number| Value::Double(number - number % step))?,
    })
}
