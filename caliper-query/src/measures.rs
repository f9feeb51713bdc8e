//! What the results of a query mean, from what its inputs do. Each result carries that as metadata.

use caliper_format::measure::{Combining, Measure, Reduction};
use caliper_format::{Attribute, Metadata};
use hashbrown::HashMap;

use crate::{Aggregation, Computation, Let, Query, Statistic};

/// The measures of the names that a query reads.
pub(crate) struct Measures<'a> {
    query: &'a Query,
    /// Those of LET's targets, and whether the input has what each is made of.
    computed: HashMap<&'a str, (Measure, bool)>,
}

/// The attribute that has a name, or is displayed under it.
fn attribute<'a>(name: &str, metadata: &'a Metadata) -> Option<&'a Attribute> {
    let has_alias = |attribute: &&Attribute| metadata.described(attribute.id, Metadata::ALIAS) == Some(name.into());
    let has_aliases = metadata.find_attribute(Metadata::ALIAS).is_some();
    metadata.find_attribute(name).or_else(|| metadata.attributes().iter().filter(|_| has_aliases).find(has_alias))
}

impl<'a> Measures<'a> {
    /// Call it once `metadata` has the attributes of the input.
    pub fn new(query: &'a Query, metadata: &Metadata) -> Measures<'a> {
        let mut measures = Measures { query, computed: HashMap::new() };
        for computed in &query.lets {
            let found = measures.compute(computed, metadata);
            measures.computed.insert(&computed.target, found);
        }
        measures
    }

    /// With whether the input has the name. If not, it may have its namesake in the other generation, which is converted.
    fn input(&self, name: &str, metadata: &Metadata) -> (Measure, bool) {
        let stored = || attribute(name, metadata).map(|attribute| (Measure::of(attribute, metadata), true));
        self.computed.get(name).cloned().or_else(stored).unwrap_or_else(|| (Measure::named(name, None), false))
    }

    fn compute(&self, computed: &Let, metadata: &Metadata) -> (Measure, bool) {
        let inputs = computed.inputs.iter().map(|name| self.input(name, metadata));
        let (input, is_there) = inputs.min_by_key(|(_, is_there)| !is_there).unwrap_or_default();
        let own = |input| Measure { quantity: computed.target.clone(), ..input };
        let measure = match computed.computation {
            Computation::Scale => input.scaled(computed.factor),
            Computation::First | Computation::Leaf => input,
            Computation::Sum => own(input),
            Computation::Ratio => Measure::new(&computed.target, Combining::Derived),
            Computation::Truncate => Measure::new(&computed.target, Combining::Identity),
        };
        // A part of the time is not the time.
        (if computed.condition.is_some() { own(measure) } else { measure }, is_there)
    }

    fn declared(&self, name: &str) -> Option<&str> {
        self.query.selection(name)?.unit.as_deref()
    }

    /// That of a target of LET.
    pub fn of_computed(&self, target: &str) -> Measure {
        self.computed[target].0.clone().declared_in(self.declared(target))
    }

    /// That of an operator's result.
    pub fn of_result(&self, aggregation: &Aggregation, metadata: &Metadata) -> Measure {
        let (operator, declared) = (aggregation.operator, self.declared(&aggregation.result));
        let (input, is_there) = aggregation.inputs.first().map(|name| self.input(name, metadata)).unwrap_or_default();
        let reduced = |reduction| match metadata.find_attribute(&aggregation.result) {
            // The records are results already, and the operator goes on from there.
            Some(result) if !is_there => Measure::of(result, metadata),
            _ => input.clone().reduced(reduction, operator.inclusive),
        };
        let figure =
            |quantity, combining| Measure { is_inclusive: operator.inclusive, ..Measure::new(quantity, combining) };
        let has_samples = || metadata.attributes().iter().any(|attribute| attribute.name.ends_with("cali.sampler.pc"));
        let measure = match operator.statistic {
            Statistic::Count => Measure::named(&aggregation.result, None),
            Statistic::ScaledCount => match Measure::new(Measure::SAMPLED_TIME, Combining::Sum).declared_in(declared) {
                Measure { unit: None, .. } if has_samples() => Measure::named(operator.prefix, None),
                time if time.seconds().is_some() => time,
                _ => Measure::new(&aggregation.result, Combining::Sum),
            },
            Statistic::Sum => reduced(Reduction::Sum),
            Statistic::Scale => input.clone().reduced(Reduction::Sum, operator.inclusive).scaled(aggregation.factor),
            Statistic::Min => reduced(Reduction::Least),
            Statistic::Max => reduced(Reduction::Greatest),
            Statistic::Average => reduced(Reduction::Mean),
            Statistic::Any => reduced(Reduction::Any),
            Statistic::MeanOver => Measure { combining: Combining::Derived, ..input.clone() },
            Statistic::PercentTotal => figure(&input.quantity, Combining::Derived),
            Statistic::Ratio
            | Statistic::Variance
            | Statistic::ValueCount
            | Statistic::Imbalance
            | Statistic::MaxRatio => figure(&aggregation.result, Combining::Derived),
            Statistic::ArgMax | Statistic::MinRank | Statistic::MaxRank => {
                figure(&aggregation.result, Combining::Identity)
            }
        };
        let joins_ranks = self.query.joins_ranks && measure.combining == Combining::Sum;
        Measure { combining: if joins_ranks { Combining::SumOverRanks } else { measure.combining }, ..measure }
            .declared_in(declared)
    }
}
