//! The running statistics of one group.

use std::cmp::Ordering;

use caliper_format::{Type, Value};

/// A sum that is exact for integers, and for doubles carries along what rounding takes away.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sum {
    integers: i128,
    doubles: f64,
    lost: f64,
    /// The widest type that was added.
    kind: Kind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    #[default]
    Nothing,
    Unsigned,
    Signed,
    Double,
}

impl Sum {
    #[inline]
    pub fn add(&mut self, value: Value<'_>) {
        let kind = match value {
            Value::Double(number) => {
                self.add_double(number);
                Kind::Double
            }
            _ => {
                let Some(number) = value.as_integer() else { return };
                self.integers += number;
                if value.value_type() == Type::Int { Kind::Signed } else { Kind::Unsigned }
            }
        };
        self.kind = self.kind.max(kind);
    }

    #[inline]
    fn add_double(&mut self, number: f64) {
        let total = self.doubles + number;
        let taken = total - self.doubles;
        self.lost += (self.doubles - (total - taken)) + (number - taken);
        self.doubles = total;
    }

    pub fn merge(&mut self, other: &Sum) {
        self.integers += other.integers;
        self.add_double(other.doubles);
        self.lost += other.lost;
        self.kind = self.kind.max(other.kind);
    }

    pub fn double(&self) -> Option<f64> {
        let lost = if self.lost.is_finite() { self.lost } else { 0.0 };
        (self.kind != Kind::Nothing).then_some(self.doubles + lost + self.integers as f64)
    }

    /// The sum in the type of its terms. One that 64 bits cannot hold comes as a double, and sets `overflowed`.
    pub fn value(&self, overflowed: &mut bool) -> Option<Value<'static>> {
        let exact = match self.kind {
            Kind::Nothing | Kind::Double => return self.double().map(Value::Double),
            Kind::Unsigned => self.integers.try_into().map(Value::Uint),
            Kind::Signed => self.integers.try_into().map(Value::Int),
        };
        *overflowed |= exact.is_err();
        Some(exact.unwrap_or(Value::Double(self.integers as f64)))
    }
}

/// The count, the mean and the squared deviations from it. Unlike a sum of squares, these do not cancel out.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    pub count: u64,
    pub mean: f64,
    pub deviations: f64,
}

impl Moments {
    fn merge(&mut self, other: &Moments) {
        if other.count > 0 {
            let (distance, share) = (other.mean - self.mean, other.count as f64 / (self.count + other.count) as f64);
            self.deviations += other.deviations + distance * distance * self.count as f64 * share;
            self.mean += distance * share;
            self.count += other.count;
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Sum(Sum),
    Moments(Moments),
    /// One of the values. A new one replaces it if it compares to it as `wins`: never, for `None`.
    Chosen {
        wins: Option<Ordering>,
        kept: Option<(Type, u64, Box<[u8]>)>,
    },
}

impl Cell {
    #[inline]
    pub fn add(&mut self, value: Value<'_>) {
        match self {
            Cell::Sum(sum) => sum.add(value),
            Cell::Moments(moments) => {
                if let Some(mean) = value.as_double() {
                    moments.merge(&Moments { count: 1, mean, deviations: 0.0 });
                }
            }
            Cell::Chosen { wins, kept } => {
                let is_nan = |value: Value<'_>| matches!(value, Value::Double(number) if number.is_nan());
                let old = kept.as_ref().map(|(value_type, bits, bytes)| Value::from_parts(*value_type, *bits, bytes));
                if old.is_none_or(|old| !is_nan(value) && (Some(value.compare(old)) == *wins || is_nan(old))) {
                    let (value_type, bits, bytes) = value.parts();
                    *kept = Some((value_type, bits, bytes.into()));
                }
            }
        }
    }

    pub fn merge(&mut self, other: &Cell) {
        match (self, other) {
            (Cell::Sum(sum), Cell::Sum(other)) => sum.merge(other),
            (Cell::Moments(moments), Cell::Moments(other)) => moments.merge(other),
            (cell, other) => other.value(&mut false).into_iter().for_each(|value| cell.add(value)),
        }
    }

    pub fn value(&self, overflowed: &mut bool) -> Option<Value<'_>> {
        match self {
            Cell::Sum(sum) => sum.value(overflowed),
            Cell::Moments(moments) => {
                (moments.count > 0).then(|| Value::Double(moments.deviations / moments.count as f64))
            }
            Cell::Chosen { kept, .. } => {
                kept.as_ref().map(|(kind, bits, bytes)| Value::from_parts(*kind, *bits, bytes))
            }
        }
    }

    pub fn double(&self) -> Option<f64> {
        self.value(&mut false)?.as_double()
    }
}
