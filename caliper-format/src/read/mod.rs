//! Reads `.cali` text.
//!
//! Reading has three steps, so that a large stream can be spread over threads. Only the second needs the order.
//!
//! 1. [`definitions`] finds and parses the node lines in a block of text.
//! 2. [`Stream::define`] adds them to a [`Metadata`], in order.
//! 3. [`Stream::records`] parses the other lines.
//!
//! [`read_all`] does all three for text that is in memory.

mod cursor;
mod definition;
mod records;
mod stream;

pub use definition::{Definition, definitions, find_definition, first_definition};
pub use records::{Hints, Line};
pub use stream::Stream;

use crate::{Metadata, Records, Type};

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

/// Reads a whole text on the calling thread.
pub fn read_all(text: &[u8], metadata: &mut Metadata) -> Contents {
    let (mut contents, mut stream) = (Contents::default(), Stream::default());
    let mut done = 0;
    for definition in definitions(text).map(Some).chain([None]) {
        let line = definition.as_ref().map_or(text.len()..text.len(), |(line, _)| line.clone());
        stream.records(&text[done..line.start], metadata, |offset, read| match read {
            Ok(Line::Snapshot { record, .. }) => contents.snapshots.push(record),
            Ok(Line::Globals(record)) => contents.globals.push(record),
            Err(problem) => contents.problems.push(((done + offset) as u64, problem)),
        });
        match definition {
            Some((_, Ok(definition))) => stream.define(definition, line.start as u64, metadata, |position, added| {
                contents.problems.extend(added.err().map(|problem| (position, problem)))
            }),
            Some((_, Err(problem))) => contents.problems.push((line.start as u64, problem)),
            None => contents.problems.extend(stream.finish()),
        }
        done = line.end;
    }
    contents
}
