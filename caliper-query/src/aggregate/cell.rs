//! The running statistics of one group.

use std::cmp::Ordering;

use caliper_format::{Type, Value};
use serde::{Deserialize, Serialize};

use crate::transfer::{put_value, take, take_type, take_value};

/// A sum that is exact for integers, and for doubles carries along what rounding takes away.
#[derive(Clone, Copy, Debug, Default)]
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
    #[inline(always)]
    pub fn value(&self, overflowed: &mut bool) -> Option<Value<'static>> {
        match *self {
            Sum::Doubles { total, lost } => Some(Value::Double(if lost.is_finite() { total + lost } else { total })),
            Sum::Integers { low, high: 0, is_signed: false } => Some(Value::Uint(low)),
            _ => self.whole_value(overflowed),
        }
    }

    fn whole_value(&self, overflowed: &mut bool) -> Option<Value<'static>> {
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

/// So many bytes of a blob fit in a cell.
pub(super) const SHORT: usize = 13;

/// How a new value must compare to the one that is kept in order to replace it: never, for `None`.
type Wins = Option<Ordering>;

/// One of the values. Each variant has [`Wins`] for itself, which keeps every cell small.
#[derive(Clone, Debug)]
pub(crate) enum Chosen {
    Nothing(Wins),
    Fixed(Wins, Type, u64),
    Short(Wins, [u8; SHORT]),
    #[allow(clippy::box_collection, reason = "a thin pointer keeps every cell small")]
    Bytes(Wins, Type, Box<Vec<u8>>),
}

impl Chosen {
    #[inline(always)]
    fn value(&self) -> Option<Value<'_>> {
        match *self {
            Chosen::Fixed(_, Type::Uint, bits) => Some(Value::Uint(bits)),
            Chosen::Fixed(_, Type::Double, bits) => Some(Value::Double(f64::from_bits(bits))),
            Chosen::Fixed(_, value_type, bits) => Some(Value::from_parts(value_type, bits, &[])),
            Chosen::Short(_, ref bytes) => Some(Value::Usr(bytes)),
            Chosen::Bytes(_, value_type, ref bytes) => Some(Value::from_parts(value_type, 0, bytes)),
            Chosen::Nothing(_) => None,
        }
    }

    #[inline(always)]
    fn add(&mut self, value: Value<'_>) {
        match (&mut *self, value) {
            (Chosen::Fixed(wins, Type::Uint, bits), Value::Uint(number)) => {
                *bits = if Some(number.cmp(bits)) == *wins { number } else { *bits };
            }
            (Chosen::Fixed(wins, Type::Double, bits), Value::Double(number))
                if !number.is_nan() && !f64::from_bits(*bits).is_nan() =>
            {
                *bits = if number.partial_cmp(&f64::from_bits(*bits)) == *wins { number.to_bits() } else { *bits };
            }
            (&mut Chosen::Nothing(wins), Value::Uint(number)) => *self = Chosen::Fixed(wins, Type::Uint, number),
            (&mut Chosen::Nothing(wins), Value::Double(number)) => {
                *self = Chosen::Fixed(wins, Type::Double, number.to_bits());
            }
            (_, Value::Usr(bytes)) => match bytes.try_into() {
                Ok(short) => self.add_short(short),
                Err(_) => self.add_any(value),
            },
            _ => self.add_any(value),
        }
    }

    #[inline]
    fn add_short(&mut self, new: [u8; SHORT]) {
        // That is the order of the bytes, without a call of `memcmp`.
        let number = |short: [u8; SHORT]| {
            let mut bytes = [0; 16];
            bytes[..SHORT].copy_from_slice(&short);
            u128::from_be_bytes(bytes)
        };
        match *self {
            Chosen::Short(wins, old) if Some(number(new).cmp(&number(old))) != wins => {}
            Chosen::Nothing(wins) | Chosen::Short(wins, _) => *self = Chosen::Short(wins, new),
            _ => self.add_any(Value::Usr(&new)),
        }
    }

    /// NaN stays only if there is nothing else.
    fn add_any(&mut self, value: Value<'_>) {
        let (Chosen::Nothing(wins) | Chosen::Fixed(wins, ..) | Chosen::Short(wins, _) | Chosen::Bytes(wins, ..)) =
            *self;
        let is_nan = |value: Value<'_>| matches!(value, Value::Double(number) if number.is_nan());
        if self.value().is_none_or(|old| !is_nan(value) && (Some(value.compare(old)) == wins || is_nan(old))) {
            *self = match value.parts() {
                (value_type @ (Type::String | Type::Usr), _, bytes) => {
                    Chosen::Bytes(wins, value_type, Box::new(bytes.to_vec()))
                }
                (value_type, bits, _) => Chosen::Fixed(wins, value_type, bits),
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

const _: () = assert!(size_of::<Cell>() == 24);

/// What an exported cell begins with, unless that is the type of the one value that it comes to.
const NOTHING: u8 = 0;
const INTEGERS: u8 = 128;
const SIGNED_INTEGERS: u8 = 129;
const DOUBLES: u8 = 130;
const MOMENTS: u8 = 131;

impl Clone for Cell {
    /// Each new group gets copies of the blank cells.
    #[inline(always)]
    fn clone(&self) -> Cell {
        match self {
            Cell::Sum(sum) => Cell::Sum(*sum),
            Cell::Chosen(Chosen::Nothing(wins)) => Cell::Chosen(Chosen::Nothing(*wins)),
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

    #[inline(always)]
    pub fn value(&self, overflowed: &mut bool) -> Option<Value<'_>> {
        match self {
            Cell::Sum(sum) => sum.value(overflowed),
            Cell::Moments(moments) => {
                (moments.count > 0).then(|| Value::Double(moments.deviations / moments.count as f64))
            }
            Cell::Chosen(chosen) => chosen.value(),
        }
    }

    #[inline(always)]
    pub fn double(&self) -> Option<f64> {
        self.value(&mut false)?.as_double()
    }

    /// Appends all that [`Cell::import`] needs.
    #[inline]
    pub fn export(&self, out: &mut Vec<u8>) {
        let mut put = |tag: u8, words: &[u64]| {
            out.push(tag);
            words.iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
        };
        match self {
            Cell::Sum(Sum::Nothing) => put(NOTHING, &[]),
            &Cell::Sum(Sum::Integers { low, high: 0, is_signed: false }) => put(Type::Uint as u8, &[low]),
            &Cell::Sum(Sum::Integers { low, high, is_signed }) => {
                put(if is_signed { SIGNED_INTEGERS } else { INTEGERS }, &[low, high as u64])
            }
            Cell::Sum(Sum::Doubles { total, lost }) => put(DOUBLES, &[total.to_bits(), lost.to_bits()]),
            Cell::Moments(own) => put(MOMENTS, &[own.count, own.mean.to_bits(), own.deviations.to_bits()]),
            Cell::Chosen(chosen) => match chosen.value() {
                None => put(NOTHING, &[]),
                Some(value) => {
                    put(value.value_type() as u8, &[]);
                    put_value(value, out);
                }
            },
        }
    }

    /// Merges the exported cell at the front of `bytes` into this one.
    #[inline]
    pub fn import(&mut self, bytes: &mut &[u8]) -> Option<()> {
        let tag = *bytes.first()?;
        if tag != NOTHING && tag < INTEGERS {
            self.add(take_value(take_type(bytes)?, bytes)?);
            return Some(());
        }
        *bytes = &bytes[1..];
        let mut word = || take(bytes).map(u64::from_le_bytes);
        match (tag, self) {
            (NOTHING, _) => {}
            (INTEGERS | SIGNED_INTEGERS, Cell::Sum(sum)) => {
                sum.merge(&Sum::Integers { low: word()?, high: word()? as i64, is_signed: tag == SIGNED_INTEGERS })
            }
            (DOUBLES, Cell::Sum(sum)) => {
                sum.merge(&Sum::Doubles { total: f64::from_bits(word()?), lost: f64::from_bits(word()?) })
            }
            (MOMENTS, Cell::Moments(moments)) => moments.merge(&Moments {
                count: word()?,
                mean: f64::from_bits(word()?),
                deviations: f64::from_bits(word()?),
            }),
            _ => return None,
        }
        Some(())
    }
}
