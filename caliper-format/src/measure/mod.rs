//! What the numbers of an attribute mean: their unit, whether they are inclusive, and how several combine.
//!
//! A writer puts a [`Measure`] into the attribute's metadata, which older readers pass over. For a file without that,
//! the table in `known.rs` supplies it. Nothing else works out a meaning from a name.

mod known;

use crate::{Attribute, Metadata, Value};

/// How several values become one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Combining {
    /// What has come since the snapshot before, such as time or bytes. These add up.
    Increment,
    /// A sum of increments. These add up too.
    Sum,
    /// A reading, such as the memory in use. The greatest stands for all.
    Level,
    /// The least of some values.
    Least,
    /// The greatest of some values.
    Greatest,
    /// The mean of some values.
    Mean,
    /// The least of several sums, as those of the ranks.
    LeastOfSums,
    /// The greatest of them.
    GreatestOfSums,
    /// Their mean. Those of different regions add up.
    MeanOfSums,
    /// Their sum, in a report across ranks.
    SumOverRanks,
    /// A sum or a mean of those two, as over runs. It adds up over regions, but says nothing of ranks.
    Compound,
    /// A sum of what does not add up, such as levels.
    SumOfLevels,
    /// A ratio or other figure that cannot be worked out for a whole from those of its parts.
    Derived,
    /// A name for something, such as a rank. There is no sum or mean of these.
    Identity,
    /// A number of the program's own, which may be an increment or a level.
    #[default]
    Unknown,
}

/// As metadata has them.
const COMBININGS: [(Combining, &str); 15] = [
    (Combining::Increment, "increment"),
    (Combining::Sum, "sum"),
    (Combining::Level, "level"),
    (Combining::Least, "min"),
    (Combining::Greatest, "max"),
    (Combining::Mean, "mean"),
    (Combining::LeastOfSums, "min-of-sums"),
    (Combining::GreatestOfSums, "max-of-sums"),
    (Combining::MeanOfSums, "mean-of-sums"),
    (Combining::SumOverRanks, "sum-over-ranks"),
    (Combining::Compound, "compound"),
    (Combining::SumOfLevels, "sum-of-levels"),
    (Combining::Derived, "derived"),
    (Combining::Identity, "identity"),
    (Combining::Unknown, "unknown"),
];

/// What an operator does with the values of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Reduction {
    Sum,
    Least,
    Greatest,
    Mean,
    /// One stands for all.
    Any,
}

/// See the module.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Measure {
    /// What is measured. The results of operators keep that of their input, so it ties the columns of one thing together.
    pub quantity: String,
    /// A unit, and how many of that the value 1 is. All times have [`Measure::SECONDS`].
    pub unit: Option<(String, f64)>,
    /// Whether a region's value covers the regions inside it.
    pub is_inclusive: bool,
    /// How several values become one.
    pub combining: Combining,
}

impl Combining {
    /// Whether the values of different regions add up.
    pub fn is_additive(self) -> bool {
        use Combining::*;
        matches!(self, Increment | Sum | MeanOfSums | SumOverRanks | Compound)
    }
}

impl Measure {
    /// The quantity of the time in regions, from the clock.
    pub const TIME: &str = "time";
    /// That of the time that samples stand for.
    pub const SAMPLED_TIME: &str = "sampled time";
    /// That of the time in regions, from the clock, in a stream that may have samples beside it.
    pub const MARKED_TIME: &str = "marked time";
    /// That of the time from a begin to its end, which only the snapshot at the end has.
    pub const VISIT_TIME: &str = "visit time";
    /// That of the time for which any thread was in a region.
    pub const ELAPSED: &str = "elapsed";
    /// That of a row's position among the rows.
    pub const ORDER: &str = "order";
    /// The unit of times.
    pub const SECONDS: &str = "sec";

    const QUANTITY_KEY: &str = "measure.quantity";
    const UNIT_KEY: &str = "measure.unit";
    const SCALE_KEY: &str = "measure.scale";
    const INCLUSIVE_KEY: &str = "measure.inclusive";
    const COMBINING_KEY: &str = "measure.combine";

    /// One with no unit that is not inclusive.
    pub fn new(quantity: &str, combining: Combining) -> Measure {
        Measure { quantity: quantity.to_owned(), combining, ..Measure::default() }
    }

    /// What an attribute's metadata says, or else the table.
    pub fn of(attribute: &Attribute, metadata: &Metadata) -> Measure {
        Measure::from_metadata(&attribute.name, |key| metadata.described(attribute.id, key))
    }

    /// The same for an attribute with this name, and this `value` for each key of metadata.
    pub fn from_metadata<'a>(name: &str, value: impl Fn(&'static str) -> Option<Value<'a>>) -> Measure {
        let text = |key| value(key).map(|value| value.to_string());
        let Some(combining) = text(Self::COMBINING_KEY) else {
            return Measure::named(name, text("time.unit").as_deref()).declared_in(text(Metadata::UNIT).as_deref());
        };
        let known = COMBININGS.into_iter().find(|(_, name)| *name == combining);
        Measure {
            quantity: text(Self::QUANTITY_KEY).unwrap_or_else(|| name.to_owned()),
            unit: text(Self::UNIT_KEY).zip(value(Self::SCALE_KEY).map_or(Some(1.0), Value::as_double)),
            is_inclusive: value(Self::INCLUSIVE_KEY) == Some(Value::Bool(true)),
            combining: known.map_or(Combining::Derived, |(combining, _)| combining),
        }
    }

    /// What the table says of a name. `time_unit` is the metadata by which some classic files count microseconds.
    pub fn named(name: &str, time_unit: Option<&str>) -> Measure {
        known::measure(name, time_unit)
    }

    /// The keys and values of the metadata that [`Measure::of`] reads. What many attributes share comes first.
    pub fn described(&self) -> impl Iterator<Item = (&'static str, Value<'_>)> {
        let combining = COMBININGS.into_iter().find(|(combining, _)| *combining == self.combining);
        let (unit, scale) = self.unit.as_ref().map(|(unit, scale)| (unit.as_str(), *scale)).unzip();
        let pairs = [
            (Self::QUANTITY_KEY, Some(self.quantity.as_str().into())),
            (Self::UNIT_KEY, unit.map(Into::into)),
            (Self::SCALE_KEY, scale.filter(|scale| *scale != 1.0).map(Value::Double)),
            (Self::INCLUSIVE_KEY, self.is_inclusive.then_some(Value::Bool(true))),
            (Self::COMBINING_KEY, combining.map(|(_, name)| name.into())),
        ];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?)))
    }

    /// The seconds that the value 1 is, if it is a time.
    pub fn seconds(&self) -> Option<f64> {
        self.unit.as_ref().filter(|(unit, _)| unit == Self::SECONDS).map(|(_, scale)| *scale)
    }

    /// The same, with the unit that a query has declared if it has none.
    pub fn declared_in(self, unit: Option<&str>) -> Measure {
        let declared = |unit: &str| match known::seconds_of(unit) {
            Some(seconds) => (Self::SECONDS.to_owned(), seconds),
            None => (unit.to_owned(), 1.0),
        };
        Measure { unit: self.unit.or(unit.map(declared)), ..self }
    }

    /// That of the values times a factor.
    pub fn scaled(self, factor: f64) -> Measure {
        let unit = self.unit.map(|(unit, scale)| (unit, scale / factor)).filter(|(_, scale)| scale.is_finite());
        Measure { unit, ..self }
    }

    /// That of an operator's result. An `inclusive` operator takes in the regions inside.
    pub fn reduced(self, reduction: Reduction, inclusive: bool) -> Measure {
        use Combining::*;
        let combining = match (reduction, self.combining) {
            (_, kept @ (Identity | SumOfLevels)) => kept,
            // Each region would be in the sum once for every region around it.
            (Reduction::Sum, _) if inclusive && self.is_inclusive => SumOfLevels,
            (Reduction::Sum | Reduction::Mean, MeanOfSums | SumOverRanks | Compound) => Compound,
            (Reduction::Sum, Increment | Sum | Unknown) => Sum,
            (Reduction::Sum, _) => SumOfLevels,
            (Reduction::Least, Sum | LeastOfSums) if !inclusive => LeastOfSums,
            (Reduction::Least, _) => Least,
            (Reduction::Greatest, Sum | GreatestOfSums) if !inclusive => GreatestOfSums,
            (Reduction::Greatest, _) => Greatest,
            (Reduction::Mean, Sum) => MeanOfSums,
            (Reduction::Mean, _) => Mean,
            (Reduction::Any, _) => Derived,
        };
        Measure { combining, is_inclusive: self.is_inclusive || inclusive, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Properties, Type};

    #[test]
    fn metadata_goes_before_the_name() {
        let mut metadata = Metadata::default();
        for (combining, _) in COMBININGS {
            let unit = Some(("Byte".to_owned(), 1e6));
            let measure = Measure { unit, is_inclusive: true, ..Measure::new("heap", combining) };
            let described = measure.described().map(|(key, value)| (metadata.create_key(key, value), value));
            let described: Vec<_> = described.collect();
            let id = metadata.create_attribute("time.duration", Type::Double, Properties::AS_VALUE, &described);
            assert_eq!(Measure::of(metadata.attribute(id), &metadata), measure);
        }
    }

    #[test]
    fn the_table_follows_the_operators_in_a_name() {
        let of = |name| {
            let measure = Measure::named(name, None);
            (measure.combining, measure.is_inclusive, measure.seconds())
        };
        assert_eq!(of("avg#inclusive#sum#time.duration"), (Combining::MeanOfSums, true, Some(1.0)));
        assert_eq!(of("avg#time.duration.ns"), (Combining::Mean, false, Some(1e-9)));
        assert_eq!(of("max#iscale#cupti.activity.duration"), (Combining::GreatestOfSums, true, Some(1.0)));
        assert_eq!(of("sum#alloc.region.highwatermark"), (Combining::SumOfLevels, false, None));
        assert_eq!(of("avg#ratio#loop.iterations/time.duration.ns"), (Combining::Mean, false, None));
        assert_eq!(of("min#min#aggregate.slot"), (Combining::Identity, false, None));
        assert_eq!(of("iteration#time.duration"), (Combining::Unknown, false, None));
    }
}
