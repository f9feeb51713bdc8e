//! Finds the values of a row by the names of their attributes.

use caliper_format::{Metadata, Value};
use caliper_query::{Finder, ValueLocation, Wanted};

use crate::frames::Row;

#[derive(Debug)]
pub(super) struct Lookup<const N: usize>(Finder);

impl<const N: usize> Lookup<N> {
    /// For each value, the names that it may have. No two lists may be the same.
    pub fn any_of(names: [&[&str]; N]) -> Self {
        let mut finder = Finder::default();
        for names in names {
            finder.slot(Wanted::AnyOf(names.iter().map(|name| name.to_string()).collect()));
        }
        Lookup(finder)
    }

    pub fn new(names: [&str; N]) -> Self {
        Self::any_of(names.each_ref().map(std::slice::from_ref))
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.0.catch_up(metadata);
    }

    pub fn find<'a>(&self, Row { record, metadata }: Row<'a>) -> [Option<Value<'a>>; N] {
        let mut places = [ValueLocation::Missing; N];
        self.0.locate(record, metadata, &mut places);
        places.map(|place| place.value(record, metadata))
    }
}

/// A time, size or count. There is none that is negative or not finite.
pub(super) fn amount(value: Option<Value<'_>>) -> Option<f64> {
    value?.as_double().filter(|number| number.is_finite() && *number >= 0.0)
}

pub(super) fn text(value: Option<Value<'_>>) -> Option<String> {
    value.map(|value| value.to_string())
}

/// The nearest whole number of a mean.
pub(super) fn whole(number: f64) -> u64 {
    (number + 0.5) as u64
}
