//! One record, as the clauses of a query see it.

use caliper_format::{Metadata, Record, Value};

use crate::finder::{Finder, ValueLocation};

/// A record with the places of the values that the query names.
pub(crate) struct Variables<'a> {
    pub record: Record<'a>,
    pub metadata: &'a Metadata,
    pub finder: &'a Finder,
    /// By slot.
    pub places: &'a mut [ValueLocation],
    /// By slot: whether LET put the value there.
    pub computed: &'a mut [bool],
}

impl<'a> Variables<'a> {
    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Value<'a>> {
        self.places[slot].value(self.record, self.metadata)
    }

    /// The slot's value, unless that is a level of the record's own branches.
    #[inline]
    pub fn outside_tree(&self, slot: usize) -> Option<Value<'a>> {
        self.get(slot).filter(|_| self.computed[slot] || !matches!(self.places[slot], ValueLocation::Node(_)))
    }
}
