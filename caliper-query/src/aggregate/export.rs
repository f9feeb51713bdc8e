//! Groups on their way to another process, with all that merging them needs.

use caliper_format::read::read_all;
use caliper_format::{Metadata, RecordBuf, Records, Type, Value, Writer};
use serde::{Deserialize, Serialize};

use super::cell::{Cell, Moments, Sum};
use super::{Aggregator, Table};
use crate::Query;
use crate::finder::{Finder, Place};
use crate::variables::Variables;

#[derive(Serialize, Deserialize)]
enum Saved {
    Nothing,
    Sum(Sum),
    Moments(Moments),
    Value(u8, [u8; 8], Box<[u8]>),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Groups {
    /// A `.cali` record for each, since ids mean something only in one process.
    keys: String,
    cells: Vec<Saved>,
}

impl Groups {
    pub fn read_keys(&self, metadata: &mut Metadata) -> Option<Records> {
        Some(read_all(self.keys.as_bytes(), metadata))
            .filter(|read| read.problems.is_empty())
            .map(|read| read.snapshots)
    }
}

impl Aggregator {
    pub fn export(&mut self, query: &Query, metadata: &mut Metadata) -> Groups {
        let (mut writer, mut record, mut keys) = (Writer::default(), RecordBuf::default(), Vec::new());
        for group in 0..self.groups.len() {
            self.keys.decode(self.groups.key(group), query, metadata, &mut record);
            writer.snapshot(metadata, record.view(), &mut keys);
        }
        let save = |cell: &Cell| match cell {
            Cell::Sum(sum) => Saved::Sum(*sum),
            Cell::Moments(moments) => Saved::Moments(**moments),
            Cell::Chosen(_) => {
                cell.value(&mut false).map(Value::parts).map_or(Saved::Nothing, |(kind, bits, bytes)| {
                    Saved::Value(kind as u8, bits.to_le_bytes(), bytes.into())
                })
            }
        };
        Groups {
            keys: String::from_utf8_lossy(&keys).into_owned(),
            cells: self.groups.cells.iter().map(save).collect(),
        }
    }

    /// `finder` has caught up with the `keys`.
    pub fn import(&mut self, groups: &Groups, keys: &Records, finder: &Finder, metadata: &mut Metadata) -> Option<()> {
        let (width, slots, mut table, mut key) = (self.blank.len(), finder.slot_count(), Table::default(), Vec::new());
        let (mut places, mut computed) = (vec![Place::Missing; slots], vec![false; slots]);
        (groups.cells.len() == keys.len() * width).then_some(())?;
        for (record, saved) in keys.iter().zip(groups.cells.chunks(width)) {
            finder.locate(record, metadata, &mut places);
            let variables = Variables { record, metadata, finder, places: &mut places, computed: &mut computed };
            let group = self.group(&variables, &mut table, &mut key);
            for (cell, saved) in table.cells[group * width..].iter_mut().zip(saved) {
                match saved {
                    Saved::Nothing => {}
                    Saved::Sum(sum) => cell.merge(&Cell::Sum(*sum)),
                    Saved::Moments(moments) => cell.merge(&Cell::Moments(Box::new(*moments))),
                    Saved::Value(kind, bits, bytes) => cell.add(Value::from_parts(
                        Type::from_number((*kind).into())?,
                        u64::from_le_bytes(*bits),
                        bytes,
                    )),
                }
            }
        }
        self.merge(&table, metadata);
        Some(())
    }
}
