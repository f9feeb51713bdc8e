//! Groups on their way to another process, with all that merging them needs.
//!
//! The length of the keys comes first, then those as [records](crate::transfer), and then the cells of each group.

use caliper_format::{Metadata, RecordBuf};

use super::Aggregator;
use crate::Query;
use crate::transfer::{Encoder, take};

/// The keys and the cells of what [`Aggregator::export`] has written.
pub(crate) fn split(mut bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = u64::from_le_bytes(take(&mut bytes)?);
    bytes.split_at_checked(length.try_into().ok()?)
}

impl Aggregator {
    /// Returns `out` with the groups after what it had.
    pub fn export(&mut self, query: &Query, metadata: &mut Metadata, mut out: Vec<u8>) -> Vec<u8> {
        let (mut keys, mut record) = (Encoder::default(), RecordBuf::default());
        out.extend_from_slice(&[0; 8]);
        let start = out.len();
        // Most cells take 9 or 17 bytes. Room that is not used costs no memory.
        out.reserve(64 * self.groups.len() + 17 * self.groups.cells.len());
        keys.bytes = out;
        for group in 0..self.groups.len() {
            self.keys.decode(self.groups.key(group), query, metadata, &mut record);
            keys.push(record.view(), metadata);
        }
        let mut out = keys.bytes;
        let length = (out.len() - start) as u64;
        out[start - 8..start].copy_from_slice(&length.to_le_bytes());
        self.groups.cells.iter().for_each(|cell| cell.export(&mut out));
        out
    }

    /// Merges the next of the exported `cells` into the group whose key [`Aggregator::take_key`] has got.
    pub fn import(&mut self, cells: &mut &[u8], metadata: &mut Metadata) -> Option<()> {
        let (group, width) = (self.settle(metadata), self.blank.len());
        self.groups.cells[group * width..][..width].iter_mut().try_for_each(|cell| cell.import(cells))?;
        self.link_upward(group, metadata);
        Some(())
    }
}
