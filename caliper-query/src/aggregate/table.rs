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
    /// For the groups of all the input: by node, 1 more than the group whose key is that path alone.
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
        let hash = FixedState::default().hash_one(key);
        if let Some(&(_, group)) = self.index.find(hash, |&(other, group)| other == hash && self.key(group) == key) {
            return group;
        }
        self.index.insert_unique(hash, (hash, self.ends.len()), |&(hash, _)| hash);
        self.push(key, blank)
    }

    /// The same for a settled key. A table is used in only one of the two ways.
    #[inline]
    pub(super) fn settled_group(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        let Some(path) = super::key::path_alone(key) else { return self.group(key, blank) };
        if self.by_path.len() <= path.index() {
            self.by_path.resize(path.index() + 1, 0);
        }
        if self.by_path[path.index()] == 0 {
            self.by_path[path.index()] = self.push(key, blank) as u32 + 1;
        }
        self.by_path[path.index()] as usize - 1
    }

    #[inline]
    fn push(&mut self, key: &[u8], blank: &[Cell]) -> usize {
        self.keys.extend_from_slice(key);
        self.ends.push(self.keys.len());
        self.cells.extend_from_slice(blank);
        self.ends.len() - 1
    }
}
