//! `cali::CaliReader`: one stream, which C++ hands over block by block.

use std::ffi::c_char;

use caliper::{guarded, on_own_stack};
use caliper_format::read::{Item, LONGEST_LINE, Line, Problem, Stream};
use caliper_format::text::printable;
use caliper_format::{NodeId, Records};

use super::database::{Contents, Database};
use super::{Kind, Outcome, Results};
use crate::convert::array;
use crate::node::Entry;

#[derive(Debug, Default)]
pub struct Reader {
    stream: Stream,
    /// The line that has no end yet, and the bytes and lines before it.
    rest: Vec<u8>,
    offset: u64,
    lines: usize,
    /// The first problem, and how many there are.
    problems: Option<(String, u64)>,
    items: Vec<(Kind, NodeId)>,
    records: Records,
    results: Results,
}

fn line_ends(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}

impl Reader {
    fn note(problems: &mut Option<(String, u64)>, describe: impl FnOnce() -> String) {
        problems.get_or_insert_with(|| (printable(&describe()).into_owned(), 0)).1 += 1;
    }

    /// Reads the first `length` bytes of `rest`.
    fn parse(&mut self, length: usize, db: &Database) {
        let Reader { stream, rest, offset, lines, problems, items, records, results } = self;
        let (text, Contents { metadata, strings, .. }) = (&rest[..length], &mut *db.lock());
        let describe = |position: u64, problem: Problem| match position.checked_sub(*offset) {
            Some(place) => format!("line {}: {problem}", *lines + line_ends(&text[..place as usize]) + 1),
            None => format!("byte {position}: {problem}"),
        };
        stream.read(text, *offset, metadata, |position, read| {
            let (kind, record) = match read {
                Ok(Item::Line(Line::Snapshot { record, .. })) => (Kind::Snapshot, record),
                Ok(Item::Line(Line::Globals(record))) => (Kind::Globals, record),
                Ok(Item::Node(id)) => return items.push((Kind::Node, id)),
                Err(problem) => return Reader::note(problems, || describe(position, problem)),
            };
            items.push((kind, NodeId::NAME));
            records.push(record);
        });
        db.mirror.catch_up(metadata, strings);
        let mut turns = 0..records.len();
        for (kind, id) in items.drain(..) {
            match kind {
                Kind::Node => results.entries.push(Entry::branch(db.mirror.get(id))),
                _ => db.mirror.entries(
                    records.get(turns.next().expect("each has its record")),
                    strings,
                    &mut results.entries,
                ),
            }
            results.end_row(kind);
        }
        records.clear();
        (*offset, *lines) = (*offset + length as u64, *lines + line_ends(text));
        rest.drain(..length);
    }

    /// No bytes mean the end. Returns whether it wants more.
    fn feed(&mut self, bytes: &[u8], db: &Database) -> bool {
        self.results.clear();
        let whole_lines = memchr::memrchr(b'\n', bytes).map(|last| self.rest.len() + last + 1);
        self.rest.extend_from_slice(bytes);
        if let Some(length) = if bytes.is_empty() { Some(self.rest.len()) } else { whole_lines } {
            self.parse(length, db);
        }
        if self.rest.len() > LONGEST_LINE {
            let message =
                format!("line {} is longer than {LONGEST_LINE} bytes, so reading stops there", self.lines + 1);
            self.problems = Some((message, 1 + self.problems.take().map_or(0, |(_, count)| count)));
        } else if !bytes.is_empty() {
            return true;
        }
        for (position, problem) in self.stream.finish() {
            Reader::note(&mut self.problems, || format!("byte {position}: {problem}"));
        }
        self.results.text = match self.problems.take() {
            Some((first, count @ 2..)) => format!("{first} ({count} problems in all)").into(),
            problems => problems.unwrap_or_default().0.into(),
        };
        false
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_reader_new() -> Option<Box<Reader>> {
    guarded(Box::default)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_reader_delete(reader: Option<Box<Reader>>) {
    guarded(|| drop(reader));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_reader_feed(
    reader: &mut Reader,
    db: &Database,
    bytes: *const c_char,
    length: usize,
    outcome: &mut Outcome,
) -> bool {
    // SAFETY: the caller has that many bytes.
    let wants_more = on_own_stack(|| reader.feed(unsafe { array(bytes.cast(), length) }, db));
    if wants_more.is_none() {
        guarded(|| reader.results = Results { text: "the reader has failed".into(), ..Results::default() });
    }
    *outcome = reader.results.outcome();
    wants_more == Some(true)
}
