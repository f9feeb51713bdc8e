//! Statistics for each key, in the order in which the keys were first seen.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::ops::Range;

use caliper_core::os::HeldSignals;
use caliper_format::{NodeId, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// One attribute's numbers under one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Metric {
    pub attribute: NodeId,
    pub count: u64,
    pub sum: Value<'static>,
    pub min: Value<'static>,
    pub max: Value<'static>,
}

/// A sum that 64 bits cannot hold goes on as a double.
#[inline]
fn plus(left: Value<'static>, right: Value<'static>) -> Value<'static> {
    let exact = match (left, right) {
        (Value::Uint(left), Value::Uint(right)) => left.checked_add(right).map(Value::Uint),
        (Value::Int(left), Value::Int(right)) => left.checked_add(right).map(Value::Int),
        _ => None,
    };
    exact.unwrap_or_else(|| Value::Double(left.as_double().unwrap_or(0.0) + right.as_double().unwrap_or(0.0)))
}

impl Metric {
    /// The same number `count` times. Other values are not metrics.
    #[inline]
    pub fn repeated(attribute: NodeId, value: Value<'_>, count: u64) -> Option<Metric> {
        let (number, exact) = match value {
            Value::Uint(number) => (Value::Uint(number), number.checked_mul(count).map(Value::Uint)),
            Value::Int(number) => (Value::Int(number), number.checked_mul(count as i64).map(Value::Int)),
            Value::Double(number) => (Value::Double(number), None),
            _ => return None,
        };
        let sum = exact.or_else(|| Some(Value::Double(number.as_double()? * count as f64)))?;
        Some(Metric { attribute, count, sum, min: number, max: number })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    key: Range<usize>,
    pub count: u64,
    /// Sorted by attribute.
    pub metrics: Vec<Metric>,
}

impl Entry {
    /// Adds one value, if it is a number.
    #[inline]
    pub fn add_value(&mut self, attribute: NodeId, value: Value<'_>) {
        macro_rules! add_exactly {
            ($kind:ident) => {
                if let (Value::$kind(number), Some(metric)) =
                    (value, self.metrics.iter_mut().find(|metric| metric.attribute == attribute))
                    && let Metric {
                        count, sum: Value::$kind(sum), min: Value::$kind(min), max: Value::$kind(max), ..
                    } = metric
                    && let Some(total) = sum.checked_add(number)
                {
                    return (*count, *sum, *min, *max) = (*count + 1, total, number.min(*min), number.max(*max));
                }
            };
        }
        add_exactly!(Uint);
        add_exactly!(Int);
        Metric::repeated(attribute, value, 1).into_iter().for_each(|metric| self.add(metric));
    }

    #[inline]
    pub fn add(&mut self, new: Metric) {
        match self.metrics.iter_mut().find(|metric| metric.attribute == new.attribute) {
            Some(metric) => {
                (metric.count, metric.sum) = (metric.count + new.count, plus(metric.sum, new.sum));
                if new.min.compare(metric.min) == Ordering::Less {
                    metric.min = new.min;
                }
                if new.max.compare(metric.max) == Ordering::Greater {
                    metric.max = new.max;
                }
            }
            None => {
                // Most have a time and a count.
                self.metrics.reserve_exact(if self.metrics.is_empty() { 2 } else { 1 });
                self.metrics.insert(self.metrics.partition_point(|metric| metric.attribute < new.attribute), new);
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    keys: Vec<u8>,
    entries: Vec<Entry>,
    index: HashTable<(u64, usize)>,
}

impl Table {
    #[inline]
    pub fn at(&mut self, position: usize) -> &mut Entry {
        &mut self.entries[position]
    }

    /// The position of a key's entry, which is added if need be.
    #[inline]
    pub fn position(&mut self, key: &[u8]) -> usize {
        let hash = FixedState::default().hash_one(key);
        let is_it =
            |&(other, position): &(u64, usize)| other == hash && self.keys[self.entries[position].key.clone()] == *key;
        if let Some(&(_, position)) = self.index.find(hash, is_it) {
            return position;
        }
        let will_move =
            self.entries.len() == self.entries.capacity() || self.keys.len() + key.len() > self.keys.capacity();
        let _signals = (will_move || self.index.len() == self.index.capacity()).then(HeldSignals::all);
        self.keys.extend_from_slice(key);
        self.entries.push(Entry { key: self.keys.len() - key.len()..self.keys.len(), count: 0, metrics: Vec::new() });
        let position = self.entries.len() - 1;
        self.index.insert_unique(hash, (hash, position), |&(hash, _)| hash);
        position
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Entry)> {
        self.entries.iter().map(|entry| (&self.keys[entry.key.clone()], entry))
    }

    pub fn merge(&mut self, other: Table) {
        if self.entries.is_empty() {
            return *self = other;
        }
        for (key, new) in other.iter() {
            let position = self.position(key);
            let entry = self.at(position);
            entry.count += new.count;
            new.metrics.iter().for_each(|&metric| entry.add(metric));
        }
    }
}
