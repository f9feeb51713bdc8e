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
    index: HashTable<(u64, usize)>,
    /// The same number for each group.
    pub(super) cells: Vec<Cell>,
}

impl Table {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub(super) fn key(&self, group: usize) -> &[u8] {
        &self.keys[group.checked_sub(1).map_or(0, |previous| self.ends[previous])..self.ends[group]]
    }

    /// Frees what only [`Table::group`] needs.
    pub(super) fn drop_index(&mut self) {
        self.index = HashTable::new();
    }

    /// The number of the group with this key. A new one gets a copy of the `blank` cells.
    #[inline]
    pub(super) fn group(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        let hash = FixedState::default().hash_one(key);
        if let Some(&(_, group)) = self.index.find(hash, |&(other, group)| other == hash && self.key(group) == key) {
            return group;
        }
        self.index.insert_unique(hash, (hash, self.ends.len()), |&(hash, _)| hash);
        self.keys.extend_from_slice(key);
        self.ends.push(self.keys.len());
        self.cells.extend_from_slice(blank);
        self.ends.len() - 1
    }
}
