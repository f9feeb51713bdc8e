//! The rows of files in an overview. Ranks and processes together keep to the limit on files that each has kept to.

use caliper_format::{Metadata, NodeId, Records, Value};

use super::fields::{Fields, RowWriter};
use super::files::{Counts, Files, Operation, Request, USUAL_LIMIT};
use super::names::{self, file};
use super::sums::{Key, Row, Sums};

/// The caller is a row's path of regions and functions, and times are nanoseconds.
#[derive(Debug)]
pub(super) struct FileRows(Files<Option<NodeId>>);

impl Default for FileRows {
    fn default() -> FileRows {
        FileRows(Files::new(USUAL_LIMIT))
    }
}

impl FileRows {
    /// Takes in a record of this kind, and the row that has been made of it.
    pub fn add(&mut self, row: &Row, fields: Fields<'_>) {
        let key = |name| row.key.get(name, fields.1);
        let operation = Operation::ALL.into_iter().find(|own| key(file::OPERATION) == Some(own.name().into()));
        let Some((path, operation)) = key(file::PATH).zip(operation) else {
            self.0.limit = fields.number(file::LIMIT).map_or(self.0.limit, |limit| limit as usize);
            return;
        };
        let is_buffered = key(file::INTERFACE) == Some(Request::interface(true).into());
        let size = key(file::SIZE).and_then(Value::as_double).map(|size| size as u64);
        let [calls, bytes, time] = [(file::CALLS, 1.0), (file::BYTES, 1.0), (file::TIME, 1e9)]
            .map(|(name, factor)| (row.get(name).unwrap_or(0.0) * factor + 0.5) as u64);
        let request = Request::new(operation, is_buffered, size);
        self.0.add(path.parts().2, row.key.path, request, Counts { calls, bytes, time });
    }

    /// Moves all of another here.
    pub fn take_from(&mut self, other: &mut FileRows) {
        if other.0.limit != USUAL_LIMIT {
            self.0.limit = other.0.limit;
        }
        self.0.take_from(&mut other.0);
    }

    pub fn write(&self, records: &mut Records, metadata: &mut Metadata) {
        if self.0.limit != USUAL_LIMIT {
            RowWriter::new(records, metadata).write(file::KIND, &[], &[(file::LIMIT, Some(self.0.limit as f64))]);
        }
        let mut sums = Sums::default();
        for (name, rows) in self.0.clone().limited() {
            let mut of_file = Key::default();
            of_file.set(names::KIND, file::KIND.into(), metadata);
            of_file.set(file::PATH, Value::String(&name), metadata);
            for (path, request, counts) in rows {
                let mut row = Row::new(Key { path, ..of_file });
                row.key.set(file::OPERATION, request.operation.name().into(), metadata);
                row.key.set(file::INTERFACE, Request::interface(request.is_buffered).into(), metadata);
                if let Some(size) = request.size() {
                    row.key.set(file::SIZE, size.into(), metadata);
                }
                row.set(file::CALLS, Some(counts.calls as f64));
                row.set(file::BYTES, Some(counts.bytes as f64));
                row.set(file::TIME, Some(counts.time as f64 / 1e9));
                sums.add(row);
            }
        }
        sums.write(records, metadata);
    }
}
