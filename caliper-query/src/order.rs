//! ORDER BY.

use std::cmp::Ordering;

use caliper_format::{Metadata, NodeId, Record, Tree, Type, Value};
use hashbrown::HashMap;

use crate::Order;
use crate::finder::{Finder, ValueLocation, Wanted};

/// The bits of a value. For text, the lower half is its position in [`Column::texts`]. A path has its first level there,
/// and in the upper half its rank among all paths, so that its size does not grow with its depth.
type Key = Option<(Type, u64)>;

/// One key's value for each row. Text with several levels is compared level by level.
pub(crate) struct Column {
    keys: Vec<Key>,
    texts: Vec<Vec<u8>>,
    descending: bool,
}

/// The paths of some rows as a tree of texts. Number 0 is the root, and a parent comes before its children.
struct Paths {
    by_text: HashMap<(u32, String), u32>,
    by_node: HashMap<NodeId, u32>,
    /// By number: the position of the first level's text.
    first_texts: Vec<u32>,
}

impl Paths {
    fn number(&mut self, tip: NodeId, finder: &Finder, texts: &mut Vec<Vec<u8>>, metadata: &Metadata) -> u32 {
        let mut number = 0;
        let is_new = |level: &NodeId| self.by_node.get(level).map(|known| number = *known).is_none();
        for level in Vec::from_iter(finder.outward(tip, 0, metadata).take_while(is_new)).into_iter().rev() {
            let entry = self.by_text.entry((number, metadata.node(level).value.to_string()));
            number = *entry.or_insert_with_key(|(parent, text)| {
                self.first_texts.push(match parent {
                    0 => keep(texts, text.as_bytes()),
                    _ => self.first_texts[*parent as usize],
                });
                self.first_texts.len() as u32 - 1
            });
            self.by_node.insert(level, number);
        }
        number
    }

    /// By number: the position in a walk that takes a path before those inside it, and siblings by their text.
    fn ranks(self) -> Vec<u32> {
        let mut paths = Vec::from_iter(self.by_text);
        paths.sort_unstable();
        let mut sizes = vec![1; paths.len() + 1];
        paths.iter().rev().for_each(|&((parent, _), number)| sizes[parent as usize] += sizes[number as usize]);
        let mut ranks = vec![0; sizes.len()];
        for siblings in paths.chunk_by(|left, right| left.0.0 == right.0.0) {
            let mut next = ranks[siblings[0].0.0 as usize] + 1;
            for &(_, number) in siblings {
                ranks[number as usize] = next;
                next += sizes[number as usize];
            }
        }
        ranks
    }
}

fn keep(texts: &mut Vec<Vec<u8>>, text: &[u8]) -> u32 {
    texts.push(text.to_vec());
    texts.len() as u32 - 1
}

impl Column {
    #[inline]
    fn value(&self, (value_type, bits): (Type, u64)) -> Value<'_> {
        match value_type {
            Type::String | Type::Usr => Value::from_parts(value_type, 0, &self.texts[bits as u32 as usize]),
            _ => Value::from_parts(value_type, bits, &[]),
        }
    }

    /// A missing value is less than any other.
    #[inline]
    fn compare_keys(&self, left: Key, right: Key) -> Ordering {
        let ascending = match (left, right) {
            (Some((Type::String, left)), Some((Type::String, right))) => {
                let [left, right] = [left, right].map(|bits| (&self.texts[bits as u32 as usize], bits >> 32));
                left.cmp(&right)
            }
            (Some(left), Some(right)) => self.value(left).compare(self.value(right)),
            _ => left.is_some().cmp(&right.is_some()),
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

/// The keys of a query, for any number of sorts.
#[derive(Debug)]
pub(crate) struct Sorter {
    /// Each key's finder, and whether it descends.
    keys: Vec<(Finder, bool)>,
    /// How many levels of paths the last sort has looked at.
    pub levels: usize,
}

impl Sorter {
    pub fn new(order: &[Order]) -> Sorter {
        let key = |order: &Order| {
            let mut finder = Finder::default();
            finder.slot(Wanted::name(&order.name));
            (finder, order.descending)
        };
        Sorter { keys: order.iter().map(key).collect(), levels: 0 }
    }

    /// A column for each key, in the order of the query.
    pub fn columns(&mut self, rows: &[Record<'_>], metadata: &Metadata) -> impl Iterator<Item = Column> {
        self.levels = 0;
        self.keys.iter_mut().map(|(finder, descending)| {
            finder.catch_up(metadata);
            let mut paths = Paths { by_text: HashMap::new(), by_node: HashMap::new(), first_texts: vec![0] };
            let (mut texts, mut place) = (Vec::new(), [ValueLocation::Missing]);
            let key = |&row| {
                finder.locate(row, metadata, &mut place);
                Some(match (place[0].value(row, metadata)?.parts(), place[0]) {
                    ((Type::String, ..), ValueLocation::Node(id)) => {
                        let number = paths.number(id, finder, &mut texts, metadata);
                        (Type::String, u64::from(number) << 32 | u64::from(paths.first_texts[number as usize]))
                    }
                    ((value_type @ (Type::String | Type::Usr), _, bytes), _) => {
                        (value_type, keep(&mut texts, bytes).into())
                    }
                    ((value_type, bits, _), _) => (value_type, bits),
                })
            };
            let mut keys: Vec<Key> = rows.iter().map(key).collect();
            self.levels = self.levels.max(paths.by_node.len());
            let ranks = paths.ranks();
            for (_, bits) in keys.iter_mut().flatten().filter(|(value_type, _)| *value_type == Type::String) {
                *bits = u64::from(ranks[(*bits >> 32) as usize]) << 32 | u64::from(*bits as u32);
            }
            Column { keys, texts, descending: *descending }
        })
    }

    /// The rows in the order that the query asks for. Equal ones keep theirs.
    pub fn sorted<'a>(&mut self, rows: Vec<Record<'a>>, metadata: &Metadata) -> Vec<Record<'a>> {
        if self.keys.is_empty() {
            return rows;
        }
        let mut positions: Vec<_> = (0..rows.len()).collect();
        self.columns(&rows, metadata).for_each(|column| column.sort(&mut positions, Some));
        positions.into_iter().map(|position| rows[position]).collect()
    }
}
