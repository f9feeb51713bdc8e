//! Statistics for each key, in the order in which the keys were first seen.

use std::hash::BuildHasher;
use std::ops::Range;

use caliper_core::{Summary, memory, os};
use caliper_format::{NodeId, Value};
use foldhash::fast::FixedState;
use hashbrown::HashTable;

/// The system is asked for memory once in so many rows, each of about so many bytes.
pub(super) const CHECKED_ROWS: usize = 4096;
pub(super) const ROW_BYTES: usize = 160;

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
struct Entry {
    /// Where its key ends, and the next begins.
    key_end: usize,
    count: u64,
    /// Its part of the table's metrics, which is sorted by attribute.
    metrics: Range<u32>,
}

impl Entry {
    fn metrics(&self) -> Range<usize> {
        self.metrics.start as usize..self.metrics.end as usize
    }
}

/// The statistics of one key.
pub(super) struct Row<'a> {
    entry: &'a mut Entry,
    metrics: &'a mut Vec<Metric>,
}

impl Row<'_> {
    #[inline]
    pub fn count(&mut self, snapshots: u64) {
        self.entry.count += snapshots;
    }

    /// Adds the same value `count` times, if it is a number.
    #[inline]
    pub fn add_repeated(&mut self, attribute: NodeId, value: Value<'_>, count: u64) {
        let whole =
            |number: i64| Some(Summary { count, sum: number.checked_mul(count as i64)?, min: number, max: number });
        let (number, exact) = match value {
            Value::Int(number) => match whole(number) {
                Some(summary) => return self.add(Metric::Int(attribute, summary)),
                None => (Value::Int(number), None),
            },
            Value::Uint(number) => match number.try_into().ok().and_then(whole) {
                Some(summary) => return self.add(Metric::Uint(attribute, summary)),
                None => (Value::Uint(number), number.checked_mul(count).map(Value::Uint)),
            },
            Value::Double(number) => (Value::Double(number), None),
            _ => return,
        };
        let sum = exact.unwrap_or_else(|| Value::Double(number.as_double().unwrap_or(0.0) * count as f64));
        let summary = Summary { count, sum, min: number, max: number };
        match self.find(attribute) {
            Some(metric) => metric.merge_values(summary),
            None => self.insert(Metric::Other(attribute, Box::new(summary))),
        }
    }

    #[inline]
    pub fn add(&mut self, new: Metric) {
        match self.find(new.attribute()) {
            Some(metric) => metric.merge(&new),
            None => self.insert(new),
        }
    }

    #[inline]
    fn find(&mut self, attribute: NodeId) -> Option<&mut Metric> {
        self.metrics[self.entry.metrics()].iter_mut().find(|metric| metric.attribute() == attribute)
    }

    /// A row grows at the end of the table, and leaves its old place unused.
    fn insert(&mut self, new: Metric) {
        let (old, metrics) = (self.entry.metrics(), &mut *self.metrics);
        os::hold_signals();
        if old.end != metrics.len() {
            metrics.extend_from_within(old.clone());
        }
        let start = metrics.len() - old.len();
        metrics.insert(start + metrics[start..].partition_point(|metric| metric.attribute() < new.attribute()), new);
        self.entry.metrics = start as u32..metrics.len() as u32;
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Table {
    keys: Vec<u8>,
    entries: Vec<Entry>,
    metrics: Vec<Metric>,
    index: HashTable<u32>,
    /// Whether it takes no more keys, and how many snapshots it lacks for that.
    is_full: bool,
    pub dropped: u64,
}

fn key_at<'a>(keys: &'a [u8], entries: &[Entry], position: usize) -> &'a [u8] {
    &keys[position.checked_sub(1).map_or(0, |before| entries[before].key_end)..entries[position].key_end]
}

impl Table {
    #[inline]
    pub fn at(&mut self, position: usize) -> Row<'_> {
        Row { entry: &mut self.entries[position], metrics: &mut self.metrics }
    }

    /// The position of a key's entry, which is added if need be. Fails if memory is short.
    #[inline]
    pub fn position(&mut self, key: &[u8]) -> Option<usize> {
        let (Table { keys, entries, index, is_full, .. }, hasher) = (self, FixedState::default());
        let hash = hasher.hash_one(key);
        if let Some(&position) = index.find(hash, |&position| key_at(keys, entries, position as usize) == key) {
            return Some(position as usize);
        }
        if !*is_full && entries.len() % CHECKED_ROWS == CHECKED_ROWS - 1 {
            let bytes = keys.len() + entries.len() * ROW_BYTES;
            *is_full = bytes > 4 * memory::limit() || !memory::has_room(2 * bytes);
        }
        (!*is_full).then_some(())?;
        os::hold_signals();
        keys.extend_from_slice(key);
        entries.push(Entry { key_end: keys.len(), count: 0, metrics: 0..0 });
        let rehash = |&position: &u32| hasher.hash_one(key_at(keys, entries, position as usize));
        Some(*index.insert_unique(hash, entries.len() as u32 - 1, rehash).get() as usize)
    }

    /// Each key, with its count and its metrics.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], u64, &[Metric])> {
        let key = |position| key_at(&self.keys, &self.entries, position);
        (0..)
            .zip(&self.entries)
            .map(move |(position, entry)| (key(position), entry.count, &self.metrics[entry.metrics()]))
    }

    pub fn merge(&mut self, other: Table) {
        if self.entries.is_empty() {
            return *self = other;
        }
        self.dropped += other.dropped;
        for (key, count, metrics) in other.iter() {
            let Some(position) = self.position(key) else {
                self.dropped += count;
                continue;
            };
            let mut row = self.at(position);
            row.count(count);
            metrics.iter().for_each(|metric| row.add(metric.clone()));
        }
    }
}
