//! Groups in the order in which they were first seen, found by the bytes of their keys.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use hashbrown::HashTable;

use super::cell::Cell;

#[derive(Debug, Default)]
pub(crate) struct Table {
    keys: Vec<u8>,
    /// Where each key ends.
    ends: Vec<usize>,
    /// The groups, each with a part of its hash.
    index: HashTable<(u32, u32)>,
    /// For the groups of all the input: by node, 1 more than the first group with that path, which `index` lacks.
    by_path: Vec<u32>,
    /// The same number for each group.
    pub(super) cells: Vec<Cell>,
}

impl Table {
    /// With room for so many groups of a path alone, each of `width` cells.
    pub(super) fn with_capacity(groups: usize, width: usize) -> Table {
        Table {
            keys: Vec::with_capacity(12 * groups),
            ends: Vec::with_capacity(groups),
            index: HashTable::with_capacity(groups),
            by_path: Vec::new(),
            cells: Vec::with_capacity(groups * width),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn key(&self, group: usize) -> &[u8] {
        &self.keys[group.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[group]]
    }

    /// Frees what only [`Table::group`] needs.
    pub(super) fn drop_index(&mut self) {
        (self.index, self.by_path) = Default::default();
    }

    /// The number of the group with this key. A new one gets a copy of the `blank` cells.
    #[inline]
    pub(super) fn group(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        // The table looks at both ends of a hash.
        let (hash, spread) =
            (FixedState::default().hash_one(key) as u32, |hash: u32| u64::from(hash) << 32 | u64::from(hash));
        let is_it = |&(other, group): &(u32, u32)| other == hash && self.key(group as usize) == key;
        if let Some(&(_, group)) = self.index.find(spread(hash), is_it) {
            return group as usize;
        }
        self.index.insert_unique(spread(hash), (hash, self.ends.len() as u32), |&(hash, _)| spread(hash));
        self.push(key, blank)
    }

    /// The same for a settled key. A table is used in only one of the two ways.
    #[inline]
    pub(super) fn settled_group(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        let Some(path) = super::key::path(key) else { return self.group(key, blank) };
        if self.by_path.len() <= path.index() {
            self.by_path.resize((path.index() + 1).next_multiple_of(64), 0);
        }
        let Some(first) = (self.by_path[path.index()] as usize).checked_sub(1) else {
            self.by_path[path.index()] = self.len() as u32 + 1;
            return self.push(key, blank);
        };
        if self.key(first) == key { first } else { self.group(key, blank) }
    }

    #[inline]
    fn push(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        self.keys.extend_from_slice(key);
        self.ends.push(self.keys.len());
        self.cells.extend_from_slice(blank);
        self.ends.len() - 1
    }
}
