//! What the C++ reader classes are made of. Nothing here starts the runtime.
//!
//! No function calls back into the program while it works. Each leaves its results in its object, where C++ reads them
//! after the call. So the program's callbacks run on its own stack and under no lock of ours, and may throw.

mod database;
mod file;
mod import;
mod regions;
mod spec;
mod stage;

use crate::node::Entry;

/// What a function returns for entries that have nodes of the program, whose attributes C++ has yet to look up.
const NEEDS_KEYS: i32 = -1;

/// `cali_impl_result`. It points into the object that has filled it, until the next call with that.
#[repr(C)]
pub struct Outcome {
    text: *const u8,
    length: usize,
    entries: *const Entry,
    rows: *const Row,
    row_count: usize,
}

/// `cali_impl_row`: what some entries are, and where they end.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
struct Row {
    kind: Kind,
    end: usize,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
enum Kind {
    Snapshot,
    Globals,
    /// One entry, which has a node.
    Node,
}

/// The room behind an [`Outcome`].
#[derive(Debug, Default)]
struct Results {
    text: Vec<u8>,
    entries: Vec<Entry>,
    rows: Vec<Row>,
}

impl Results {
    fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
        self.rows.clear();
    }

    fn end_row(&mut self, kind: Kind) {
        self.rows.push(Row { kind, end: self.entries.len() });
    }

    fn outcome(&self) -> Outcome {
        let Results { text, entries, rows } = self;
        Outcome {
            text: text.as_ptr(),
            length: text.len(),
            entries: entries.as_ptr(),
            rows: rows.as_ptr(),
            row_count: rows.len(),
        }
    }
}
