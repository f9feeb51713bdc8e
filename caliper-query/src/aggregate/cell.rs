//! The running statistics of one group.

use std::cmp::Ordering;

use caliper_format::{Type, Value};
use serde::{Deserialize, Serialize};

/// A sum that is exact for integers, and for doubles carries along what rounding takes away.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) enum Sum {
    #[default]
    Nothing,
    /// The two halves of an `i128`, which itself would make every cell larger.
    Integers {
        low: u64,
        high: i64,
        is_signed: bool,
    },
    Doubles {
        total: f64,
        lost: f64,
    },
}

/// Each is a total and what rounding has taken from it.
#[inline(always)]
fn add_doubles((left, left_lost): (f64, f64), (right, right_lost): (f64, f64)) -> (f64, f64) {
    let total = left + right;
    let taken = total - left;
    (total, left_lost + right_lost + ((left - (total - taken)) + (right - taken)))
}

impl Sum {
    #[inline(always)]
    pub fn add(&mut self, value: Value<'_>) {
        match (&mut *self, value) {
            (Sum::Integers { low, high, .. }, Value::Uint(number)) => {
                let carry;
                (*low, carry) = low.overflowing_add(number);
                *high += i64::from(carry);
            }
            (Sum::Doubles { total, lost }, Value::Double(number)) => {
                (*total, *lost) = add_doubles((*total, *lost), (number, 0.0));
            }
            (Sum::Nothing, Value::Uint(number)) => *self = Sum::of_integer(number.into(), false),
            (Sum::Nothing, Value::Double(total)) => *self = Sum::Doubles { total, lost: 0.0 },
            _ => self.add_any(value),
        }
    }

    fn add_any(&mut self, value: Value<'_>) {
        match (value, value.as_integer()) {
            (Value::Double(total), _) => self.merge(&Sum::Doubles { total, lost: 0.0 }),
            (_, Some(number)) => self.merge(&Sum::of_integer(number, value.value_type() == Type::Int)),
            _ => {}
        }
    }

    fn of_integer(number: i128, is_signed: bool) -> Sum {
        Sum::Integers { low: number as u64, high: (number >> 64) as i64, is_signed }
    }

    fn integer(&self) -> Option<(i128, bool)> {
        let &Sum::Integers { low, high, is_signed } = self else { return None };
        Some((i128::from(high) << 64 | i128::from(low), is_signed))
    }

    /// The nearest double, and what that lacks.
    #[inline]
    fn doubles(&self) -> (f64, f64) {
        match *self {
            Sum::Doubles { total, lost } => (total, lost),
            _ => self.integer().map_or((0.0, 0.0), |(whole, _)| (whole as f64, (whole - whole as f64 as i128) as f64)),
        }
    }

    #[inline]
    pub fn merge(&mut self, other: &Sum) {
        *self = match (&*self, other) {
            (Sum::Nothing, only) | (only, Sum::Nothing) => *only,
            _ => match self.integer().zip(other.integer()) {
                Some((left, right)) => Sum::of_integer(left.0 + right.0, left.1 || right.1),
                None => {
                    let (total, lost) = add_doubles(self.doubles(), other.doubles());
                    Sum::Doubles { total, lost }
                }
            },
        };
    }

    pub fn double(&self) -> Option<f64> {
        self.value(&mut false)?.as_double()
    }

    /// The sum in the type of its terms. One that 64 bits cannot hold comes as a double, and sets `overflowed`.
    pub fn value(&self, overflowed: &mut bool) -> Option<Value<'static>> {
        if let &Sum::Doubles { total, lost } = self {
            return Some(Value::Double(if lost.is_finite() { total + lost } else { total }));
        }
        let (number, is_signed) = self.integer()?;
        let exact = if is_signed { number.try_into().map(Value::Int) } else { number.try_into().map(Value::Uint) };
        exact.ok().or_else(|| {
            *overflowed = true;
            Some(Value::Double(number as f64))
        })
    }
}

/// The count, the mean and the squared deviations from it. Unlike a sum of squares, these do not cancel out.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    /// How many numbers there are.
    pub count: u64,
    /// Their mean.
    pub mean: f64,
    /// The sum of their squared distances from it.
    pub deviations: f64,
}

impl Moments {
    /// Adds a number so many times.
    #[inline]
    pub fn add(&mut self, number: f64, count: u64) {
        self.merge(&Moments { count, mean: number, deviations: 0.0 });
    }

    pub(super) fn merge(&mut self, other: &Moments) {
        if other.count > 0 {
            let (distance, share) = (other.mean - self.mean, other.count as f64 / (self.count + other.count) as f64);
            self.deviations += other.deviations + distance * distance * self.count as f64 * share;
            self.mean += distance * share;
            self.count += other.count;
        }
    }
}

/// One of the values.
#[derive(Clone, Debug)]
pub(crate) struct Chosen {
    /// A new value replaces it if it compares to it like this: never, for `None`.
    wins: Option<Ordering>,
    kept: Kept,
}

#[derive(Clone, Debug)]
enum Kept {
    Nothing,
    Fixed(Type, u64),
    #[allow(clippy::box_collection, reason = "a thin pointer keeps every cell small")]
    Bytes(Type, Box<Vec<u8>>),
}

impl Chosen {
    pub fn new(wins: Option<Ordering>) -> Chosen {
        Chosen { wins, kept: Kept::Nothing }
    }

    #[inline(always)]
    fn value(&self) -> Option<Value<'_>> {
        match self.kept {
            Kept::Fixed(Type::Uint, bits) => Some(Value::Uint(bits)),
            Kept::Fixed(Type::Double, bits) => Some(Value::Double(f64::from_bits(bits))),
            Kept::Fixed(value_type, bits) => Some(Value::from_parts(value_type, bits, &[])),
            Kept::Bytes(value_type, ref bytes) => Some(Value::from_parts(value_type, 0, bytes)),
            Kept::Nothing => None,
        }
    }

    #[inline(always)]
    fn add(&mut self, value: Value<'_>) {
        let order = match (&self.kept, value) {
            (&Kept::Fixed(Type::Uint, bits), Value::Uint(number)) => Some(number.cmp(&bits)),
            (&Kept::Fixed(Type::Double, bits), Value::Double(number)) => number.partial_cmp(&f64::from_bits(bits)),
            _ => None,
        };
        if order.is_none() || order == self.wins {
            self.add_any(value);
        }
    }

    /// NaN stays only if there is nothing else.
    fn add_any(&mut self, value: Value<'_>) {
        let is_nan = |value: Value<'_>| matches!(value, Value::Double(number) if number.is_nan());
        if self.value().is_none_or(|old| !is_nan(value) && (Some(value.compare(old)) == self.wins || is_nan(old))) {
            self.kept = match value.parts() {
                (value_type @ (Type::String | Type::Usr), _, bytes) => {
                    Kept::Bytes(value_type, Box::new(bytes.to_vec()))
                }
                (value_type, bits, _) => Kept::Fixed(value_type, bits),
            };
        }
    }
}

#[derive(Debug)]
pub(crate) enum Cell {
    Sum(Sum),
    Moments(Box<Moments>),
    Chosen(Chosen),
}

impl Clone for Cell {
    /// Each new group gets copies of the blank cells.
    #[inline(always)]
    fn clone(&self) -> Cell {
        match self {
            Cell::Sum(sum) => Cell::Sum(*sum),
            Cell::Chosen(Chosen { wins, kept: Kept::Nothing }) => Cell::Chosen(Chosen::new(*wins)),
            Cell::Chosen(chosen) => Cell::Chosen(chosen.clone()),
            Cell::Moments(moments) => Cell::Moments(moments.clone()),
        }
    }
}

impl Cell {
    #[inline(always)]
    pub fn add(&mut self, value: Value<'_>) {
        match self {
            Cell::Sum(sum) => sum.add(value),
            Cell::Chosen(chosen) => chosen.add(value),
            Cell::Moments(moments) => {
                if let Some(number) = value.as_double() {
                    moments.add(number, 1);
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
            Cell::Chosen(chosen) => chosen.value(),
        }
    }

    pub fn double(&self) -> Option<f64> {
        self.value(&mut false)?.as_double()
    }
}
