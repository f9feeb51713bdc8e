//! Statistics for each key, in the order in which the keys were first seen.

use std::hash::BuildHasher;

use caliper_core::Summary;
use caliper_core::os::HeldSignals;
use caliper_format::{NodeId, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// One attribute's numbers under one key. Most are whole, and have a sum that fits in 63 bits.
#[derive(Clone, Debug)]
pub(super) enum Metric {
    Uint(NodeId, Summary),
    Int(NodeId, Summary),
    Other(NodeId, Box<Summary<Value<'static>>>),
}

const _: () = assert!(size_of::<Metric>() == 40);

impl Metric {
    #[inline]
    pub fn attribute(&self) -> NodeId {
        let (Metric::Uint(attribute, _) | Metric::Int(attribute, _) | Metric::Other(attribute, _)) = *self;
        attribute
    }

    pub fn values(&self) -> Summary<Value<'static>> {
        match self {
            Metric::Uint(_, summary) => summary.map(|number| Value::Uint(number as u64)),
            Metric::Int(_, summary) => summary.map(Value::Int),
            Metric::Other(_, summary) => **summary,
        }
    }

    #[inline]
    fn merge(&mut self, other: &Metric) {
        match (&mut *self, other) {
            (Metric::Uint(_, own), Metric::Uint(_, other)) | (Metric::Int(_, own), Metric::Int(_, other))
                if own.sum.checked_add(other.sum).is_some() =>
            {
                own.merge(*other)
            }
            _ => self.merge_values(other.values()),
        }
    }

    fn merge_values(&mut self, mut other: Summary<Value<'static>>) {
        if let Metric::Other(_, own) = self {
            return own.merge(other);
        }
        other.merge(self.values());
        *self = Metric::Other(self.attribute(), Box::new(other));
    }
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    /// Where its key ends, and the next begins.
    key_end: usize,
    pub count: u64,
    /// Sorted by attribute.
    pub metrics: Box<[Metric]>,
}

impl Entry {
    /// Adds the same value `count` times, if it is a number.
    #[inline]
    pub fn add_repeated(&mut self, attribute: NodeId, value: Value<'_>, count: u64) {
        let whole =
            |number: i64| Some(Summary { count, sum: number.checked_mul(count as i64)?, min: number, max: number });
        let (number, exact) = match value {
            Value::Int(number) if let Some(summary) = whole(number) => {
                return self.add(Metric::Int(attribute, summary));
            }
            Value::Uint(number) if let Some(summary) = number.try_into().ok().and_then(whole) => {
                return self.add(Metric::Uint(attribute, summary));
            }
            Value::Uint(number) => (Value::Uint(number), number.checked_mul(count).map(Value::Uint)),
            Value::Int(number) => (Value::Int(number), None),
            Value::Double(number) => (Value::Double(number), None),
            _ => return,
        };
        let sum = exact.unwrap_or_else(|| Value::Double(number.as_double().unwrap_or(0.0) * count as f64));
        let summary = Summary { count, sum, min: number, max: number };
        match self.metrics.iter_mut().find(|metric| metric.attribute() == attribute) {
            Some(metric) => metric.merge_values(summary),
            None => self.insert(Metric::Other(attribute, Box::new(summary))),
        }
    }

    #[inline]
    pub fn add(&mut self, new: Metric) {
        match self.metrics.iter_mut().find(|metric| metric.attribute() == new.attribute()) {
            Some(metric) => metric.merge(&new),
            None => self.insert(new),
        }
    }

    fn insert(&mut self, new: Metric) {
        let mut metrics = std::mem::take(&mut self.metrics).into_vec();
        metrics.reserve_exact(1);
        metrics.insert(metrics.partition_point(|metric| metric.attribute() < new.attribute()), new);
        self.metrics = metrics.into();
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    keys: Vec<u8>,
    entries: Vec<Entry>,
    index: HashTable<u32>,
}

fn key_at<'a>(keys: &'a [u8], entries: &[Entry], position: usize) -> &'a [u8] {
    &keys[position.checked_sub(1).map_or(0, |before| entries[before].key_end)..entries[position].key_end]
}

impl Table {
    #[inline]
    pub fn at(&mut self, position: usize) -> &mut Entry {
        &mut self.entries[position]
    }

    /// The position of a key's entry, which is added if need be.
    #[inline]
    pub fn position(&mut self, key: &[u8]) -> usize {
        let (Table { keys, entries, index }, hasher) = (self, FixedState::default());
        let hash = hasher.hash_one(key);
        if let Some(&position) = index.find(hash, |&position| key_at(keys, entries, position as usize) == key) {
            return position as usize;
        }
        let will_move = entries.len() == entries.capacity() || keys.len() + key.len() > keys.capacity();
        let _signals = (will_move || index.len() == index.capacity()).then(HeldSignals::all);
        keys.extend_from_slice(key);
        entries.push(Entry { key_end: keys.len(), count: 0, metrics: Box::default() });
        let rehash = |&position: &u32| hasher.hash_one(key_at(keys, entries, position as usize));
        *index.insert_unique(hash, entries.len() as u32 - 1, rehash).get() as usize
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &Entry)> {
        self.entries.iter().enumerate().map(|(position, entry)| (key_at(&self.keys, &self.entries, position), entry))
    }

    pub fn merge(&mut self, other: Table) {
        if self.entries.is_empty() {
            return *self = other;
        }
        for (key, new) in other.iter() {
            let position = self.position(key);
            let entry = self.at(position);
            entry.count += new.count;
            new.metrics.iter().for_each(|metric| entry.add(metric.clone()));
        }
    }
}
