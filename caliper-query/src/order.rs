//! ORDER BY.

use std::cmp::Ordering;

use caliper_format::text::push_exact;
use caliper_format::{Metadata, NodeId, Record, Tree, Type, Value};
use hashbrown::HashMap;

use crate::Order;
use crate::finder::{Finder, ValueLocation, Wanted};

/// One key's value for each row. Text with several levels is compared as it is shown.
pub(crate) struct Column {
    /// The bits of a value, or the position of its bytes in `texts`.
    keys: Vec<Option<(Type, u64)>>,
    texts: Vec<Vec<u8>>,
    pub descending: bool,
}

impl Column {
    pub fn new(order: &Order, rows: &[Record<'_>], metadata: &Metadata) -> Column {
        let mut finder = Finder::default();
        let slot = finder.slot(Wanted::name(&order.name));
        finder.catch_up(metadata);
        let (mut texts, mut of_node, mut place) = (Vec::new(), HashMap::<NodeId, u64>::new(), [ValueLocation::Missing]);
        let mut keep = |text| {
            texts.push(text);
            texts.len() as u64 - 1
        };
        let mut key = |&row| {
            finder.locate(row, metadata, &mut place);
            Some(match (place[0].value(row, metadata)?.parts(), place[0]) {
                ((Type::String, ..), ValueLocation::Node(id)) => {
                    let joined = || {
                        let mut text = Vec::new();
                        for level in finder.levels(id, slot, metadata) {
                            push_exact(&mut text, metadata.node(level).value);
                            text.push(0);
                        }
                        keep(text)
                    };
                    (Type::String, *of_node.entry(id).or_insert_with(joined))
                }
                ((value_type @ (Type::String | Type::Usr), _, bytes), _) => (value_type, keep(bytes.to_vec())),
                ((value_type, bits, _), _) => (value_type, bits),
            })
        };
        let keys = rows.iter().map(&mut key).collect();
        Column { keys, texts, descending: order.descending }
    }

    #[inline]
    fn value(&self, key: Option<(Type, u64)>) -> Option<Value<'_>> {
        key.map(|(value_type, bits)| match value_type {
            Type::String | Type::Usr => Value::from_parts(value_type, 0, &self.texts[bits as usize]),
            _ => Value::from_parts(value_type, bits, &[]),
        })
    }

    /// A missing value is less than any other.
    #[inline]
    fn compare_keys(&self, left: Option<(Type, u64)>, right: Option<(Type, u64)>) -> Ordering {
        let ascending = match (self.value(left), self.value(right)) {
            (Some(left), Some(right)) => left.compare(right),
            (left, right) => left.is_some().cmp(&right.is_some()),
        };
        if self.descending { ascending.reverse() } else { ascending }
    }

    pub fn has_value(&self, row: usize) -> bool {
        self.keys[row].is_some()
    }

    /// Sorts `items` by the rows that they stand for, and keeps the order of equal ones.
    pub fn sort(&self, items: &mut [usize], row_of: impl Fn(usize) -> Option<usize>) {
        // With the keys beside the items, a comparison does not wait for memory.
        let mut keyed: Vec<_> = items.iter().map(|&item| (row_of(item).and_then(|row| self.keys[row]), item)).collect();
        keyed.sort_by(|left, right| self.compare_keys(left.0, right.0));
        items.iter_mut().zip(keyed).for_each(|(item, (_, sorted))| *item = sorted);
    }

    /// Whether one row goes before another.
    pub fn precedes(&self, left: usize, right: usize) -> bool {
        self.compare_keys(self.keys[left], self.keys[right]) == Ordering::Less
    }
}

/// The rows in the order that a query asks for.
pub(crate) fn sorted<'a>(rows: Vec<Record<'a>>, order: &[Order], metadata: &Metadata) -> Vec<Record<'a>> {
    if order.is_empty() {
        return rows;
    }
    let mut positions: Vec<_> = (0..rows.len()).collect();
    for key in order {
        Column::new(key, &rows, metadata).sort(&mut positions, Some);
    }
    positions.into_iter().map(|position| rows[position]).collect()
}
