//! The count, sum, least and greatest of some numbers.

use crate::cpu::cold_path;

use caliper_format::{NodeId, Value};

/// What a [`Summary`] can be of.
pub trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn is_below(self, other: Self) -> bool;
}

impl Number for i64 {
    #[inline(always)]
    fn plus(self, other: i64) -> i64 {
        self.checked_add(other).unwrap_or_else(|| {
            cold_path();
            self.saturating_add(other)
        })
    }

    #[inline(always)]
    fn is_below(self, other: i64) -> bool {
        self < other
    }
}

impl Number for Value<'static> {
    /// A sum that 64 bits cannot hold goes on as a double.
    fn plus(self, other: Self) -> Self {
        let exact = match (self, other) {
            (Value::Uint(left), Value::Uint(right)) => left.checked_add(right).map(Value::Uint),
            (Value::Int(left), Value::Int(right)) => left.checked_add(right).map(Value::Int),
            _ => None,
        };
        exact.unwrap_or_else(|| Value::Double(self.as_double().unwrap_or(0.0) + other.as_double().unwrap_or(0.0)))
    }

    fn is_below(self, other: Self) -> bool {
        self.compare(other).is_lt()
    }
}

/// The count, sum, least and greatest of some numbers. The default is that of none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Summary<T = i64> {
    pub count: u64,
    pub sum: T,
    pub min: T,
    pub max: T,
}

impl Default for Summary {
    fn default() -> Summary {
        Summary { count: 0, sum: 0, min: i64::MAX, max: i64::MIN }
    }
}

impl Summary {
    /// That of so many ones.
    pub fn ones(count: u64) -> Summary {
        Summary { count, sum: count as i64, min: 1, max: 1 }
    }
}

impl<T: Number> Summary<T> {
    /// Adds one number.
    #[inline(always)]
    pub fn add(&mut self, number: T) {
        self.merge(Summary { count: 1, sum: number, min: number, max: number });
    }

    /// Adds the numbers of another.
    #[inline(always)]
    pub fn merge(&mut self, other: Summary<T>) {
        (self.count, self.sum) = (self.count.wrapping_add(other.count), self.sum.plus(other.sum));
        // New extremes soon become rare, and a branch that is not taken costs less than a store.
        if other.min.is_below(self.min) {
            cold_path();
            self.min = other.min;
        }
        if self.max.is_below(other.max) {
            cold_path();
            self.max = other.max;
        }
    }

    /// The same numbers in another form, which keeps their order.
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Summary<U> {
        Summary { count: self.count, sum: convert(self.sum), min: convert(self.min), max: convert(self.max) }
    }
}

/// An attribute, and its values in several snapshots.
pub type Statistic = (NodeId, Summary);
