//! Reads `.cali` text.
//!
//! Reading has three steps, so that a large stream can be spread over threads. Only the second needs the order.
//!
//! 1. [`definitions`] finds and parses the node lines in a block of text.
//! 2. [`Stream::define`] adds them to a [`Metadata`], in order.
//! 3. [`Stream::records`] parses the other lines.
//!
//! [`Stream::read`] does all three for a block, and [`read_all`] for text that is in memory.

mod cursor;
mod definition;
mod records;
mod stream;

pub use definition::{Definition, definitions, find_definition, first_definition};
pub use records::{Hints, Line};
pub use stream::Stream;

use crate::{Metadata, NodeId, Record, Records, Type};

/// What every line of a stream starts with.
pub const RECORD_START: &[u8] = b"__rec=";

/// The longest line that a reader has to accept, in bytes.
pub const LONGEST_LINE: usize = 1 << 28;

/// What is wrong with a line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages document the variants")]
pub enum Problem {
    #[error("this line is not a Caliper record")]
    Foreign,
    #[error("the record is malformed: expected {0}")]
    Malformed(&'static str),
    #[error("the record's attributes and values differ in number")]
    Uneven,
    #[error("node {0} is not defined")]
    UnknownNode(u64),
    #[error("node {0} is used as an attribute, but is not one")]
    NotAnAttribute(u64),
    #[error("node {0} depends on itself (a cycle)")]
    Cycle(u64),
    #[error("\"{text}\" is not a value of type {}", expected.name())]
    BadValue { text: String, expected: Type },
    #[error("the last line is cut off (it has no line end), so its record is left out")]
    Truncated,
}

/// All that a text holds.
#[derive(Debug, Default)]
pub struct Contents {
    /// The snapshot records.
    pub snapshots: Records,
    /// The globals record of each stream.
    pub globals: Records,
    /// What could not be read, with the byte offset of its line.
    pub problems: Vec<(u64, Problem)>,
}

/// The snapshots and the globals of some streams, in the order in which they came.
#[derive(Debug, Default)]
pub struct Streams {
    records: Records,
    are_globals: Vec<bool>,
}

impl Streams {
    /// Adds a copy of a snapshot, or of the globals that end a stream.
    pub fn push(&mut self, record: Record<'_>, is_globals: bool) {
        self.records.push(record);
        self.are_globals.push(is_globals);
    }

    /// Each record, and whether it is one of globals.
    pub fn iter(&self) -> impl Iterator<Item = (Record<'_>, bool)> {
        self.records.iter().zip(self.are_globals.iter().copied())
    }
}

/// What a line has given.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// A node, which is in the tree now.
    Node(NodeId),
    /// A record.
    Line(Line<'a>),
}

impl Stream {
    /// Takes all three steps for the next whole lines, which begin at the byte `start` of the stream. `each` gets what
    /// they have, in order, with the byte offset of its line.
    pub fn read(
        &mut self,
        text: &[u8],
        start: u64,
        metadata: &mut Metadata,
        mut each: impl FnMut(u64, Result<Item<'_>, Problem>),
    ) {
        let mut done = 0;
        for definition in definitions(text).map(Some).chain([None]) {
            let line = definition.as_ref().map_or(text.len()..text.len(), |(line, _)| line.clone());
            self.records(&text[done..line.start], metadata, |offset, read| {
                each(start + (done + offset) as u64, read.map(Item::Line))
            });
            match (definition, start + line.start as u64) {
                (Some((_, Ok(definition))), position) => {
                    self.define(definition, position, metadata, |position, added| each(position, added.map(Item::Node)))
                }
                (Some((_, Err(problem))), position) => each(position, Err(problem)),
                (None, _) => {}
            }
            done = line.end;
        }
    }
}

/// Reads a whole text on the calling thread.
pub fn read_all(text: &[u8], metadata: &mut Metadata) -> Contents {
    let (mut contents, mut stream) = (Contents::default(), Stream::default());
    stream.read(text, 0, metadata, |position, read| match read {
        Ok(Item::Line(Line::Snapshot { record, .. })) => contents.snapshots.push(record),
        Ok(Item::Line(Line::Globals(record))) => contents.globals.push(record),
        Ok(Item::Node(_)) => {}
        Err(problem) => contents.problems.push((position, problem)),
    });
    contents.problems.extend(stream.finish());
    contents
}
