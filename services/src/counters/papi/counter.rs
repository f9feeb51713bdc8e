//! Turns the values that PAPI gives for one event into a total that never starts again, or into a level.

use caliper_core::{log, warn};
use caliper_format::Value;

use super::components::{Behavior, Scope};
use super::library::{DataType, Event};

/// How many resets in a row have to show the same of a [`Behavior::Undeclared`]. Another thread may change it meanwhile.
const PROOFS: u8 = 3;

/// A sum of whole numbers, which may wrap, and one of doubles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Total(i64, f64);

pub(super) struct Counter {
    pub event: Event,
    /// What it has been seen to be, if the event is undeclared.
    behavior: Behavior,
    proofs: u8,
    data_type: DataType,
    /// The value that the next is compared with.
    previous: i64,
    /// The value at the start, for as long as the event repeats that.
    first: Option<i64>,
    /// As of the last reading, if that has worked.
    latest: Option<i64>,
    total: Total,
    /// For powercap's energy: the position of the event that says where it wraps.
    pub range: Option<usize>,
}

fn double(bits: i64) -> f64 {
    f64::from_bits(bits.cast_unsigned())
}

impl Counter {
    pub fn new(event: &Event) -> Counter {
        let behavior = if event.behavior == Behavior::Undeclared { Behavior::Total } else { event.behavior };
        let (data_type, total, event) = (event.data_type, Total::default(), event.clone());
        Counter { event, behavior, proofs: 0, data_type, previous: 0, first: None, latest: None, total, range: None }
    }

    pub fn is_level(&self) -> bool {
        self.behavior == Behavior::Level
    }

    /// Takes the first value after `PAPI_start`.
    pub fn start(&mut self, value: i64) {
        self.previous = 0;
        match self.event.behavior {
            // Until the energy first changes, powercap gives the raw counter, and from then on the difference.
            Behavior::Total if self.event.is_powercap_energy() => self.first = Some(value),
            Behavior::Total => self.previous = value,
            _ => self.take(value, None),
        }
    }

    /// Takes a later value.
    pub fn take(&mut self, value: i64, range: Option<i64>) {
        self.first.take_if(|first| *first != value);
        let value = if self.first.is_some() { 0 } else { value };
        let is_undeclared = self.event.behavior == Behavior::Undeclared;
        // An event of sde is -1 until the program registers it.
        self.latest = Some(value).filter(|&value| !(is_undeclared && value == -1 && self.proofs == 0));
        // No count is above 10^18, where the bits of doubles of a usual size are.
        if self.event.component.scope == Scope::Process && (1e-30..1e30).contains(&double(value).abs()) {
            self.data_type = DataType::Double;
        }
        if self.latest.is_none() || self.event.behavior == Behavior::Level {
            return;
        }
        let previous = std::mem::replace(&mut self.previous, value);
        let growth = match self.data_type {
            DataType::Double => Total(0, double(value) - double(previous)),
            _ => Total(value.wrapping_sub(previous), 0.0),
        };
        if self.event.behavior != Behavior::Total || growth.0 >= 0 && growth.1 >= 0.0 {
            self.total = Total(self.total.0.wrapping_add(growth.0), self.total.1 + growth.1);
        } else if self.event.component.scope == Scope::Thread {
            // An estimate of a multiplexed event, or the difference of two, can fall. It has to make that up first.
            self.previous = previous;
        } else if let Some(range) = range.filter(|range| value >= 0 && (0..range / 2).contains(&(range + growth.0))) {
            self.total.0 += range + growth.0;
        } else if log::is_first(&self.event.name) {
            warn!(
                "papi: Some counts of {} are missing, because it has been reset or has wrapped. If it is a level, name it in {}.",
                self.event.name,
                super::LEVELS.name
            );
        }
    }

    /// Hears that a reading has failed.
    pub fn miss(&mut self) {
        self.latest = None;
    }

    /// Whether the latest value has to be followed by `PAPI_reset`.
    pub fn needs_reset(&self) -> bool {
        matches!(self.behavior, Behavior::Interval | Behavior::Statistic) || self.needs_proof()
    }

    /// Whether the value after that reset would show what the event is.
    pub fn needs_proof(&self) -> bool {
        self.event.behavior == Behavior::Undeclared && self.proofs < PROOFS && self.latest.is_some_and(|bits| bits != 0)
    }

    /// Hears of `PAPI_reset`, which does nothing to the totals of the components that get one.
    pub fn reset(&mut self) {
        if self.event.behavior != Behavior::Total {
            self.previous = 0;
        }
    }

    /// Takes the value that follows a reset at once.
    pub fn prove(&mut self, after: i64) {
        let Some(before) = self.latest.filter(|_| self.needs_proof()) else { return };
        let seen = if after.abs_diff(before) < after.unsigned_abs() { Behavior::Level } else { Behavior::Total };
        let is_exact = after == 0 || after == before;
        self.proofs = if seen == self.behavior { self.proofs + u8::from(is_exact) } else { is_exact.into() };
        self.behavior = seen;
    }

    /// The level, or else the growth since `seen`, which then becomes the present total.
    #[inline]
    pub fn since(&self, seen: &mut Total) -> Option<Value<'static>> {
        let (latest, before) = (self.latest?, std::mem::replace(seen, self.total));
        let (whole, real) = match self.is_level() {
            true => (latest, double(latest)),
            false => (self.total.0.wrapping_sub(before.0), self.total.1 - before.1),
        };
        Some(match self.data_type {
            DataType::Double => Value::Double(real),
            DataType::Signed if self.event.behavior != Behavior::Total => Value::Int(whole),
            _ => Value::Uint(whole.cast_unsigned()),
        })
    }

    pub fn total(&self) -> Total {
        self.total
    }
}
