//! What went wrong in one source, in words.

use caliper_format::read::Problem;
use caliper_format::{Metadata, Record, Value, globals};

use super::Source;

/// How many problems of one source are spelled out.
pub(super) const SHOWN: usize = 5;

#[derive(Debug, Default)]
pub(super) struct Trouble {
    /// The first problems, with their lines.
    shown: Vec<(u64, Problem)>,
    /// How many there are in all.
    pub count: u64,
    /// Lines on standard input that lie outside any stream, and so are probably a program's own output.
    pub chatter: u64,
    pub has_records: bool,
    /// Whether the last record was a snapshot, and not the globals that end a stream.
    pub is_inside: bool,
    /// Whether its last globals say that it was still being written.
    pub is_incomplete: bool,
}

impl Trouble {
    pub fn note_globals(&mut self, record: Record<'_>, metadata: &Metadata) {
        let says_so = |(id, value): (_, Value<'_>)| {
            value == globals::INCOMPLETE.into() && metadata.attribute(id).name == globals::END_REASON
        };
        self.is_incomplete = record.entries(metadata).any(says_so);
    }

    /// The rest of a sentence about a source that is not whole.
    pub fn loss(&self, has_errors: bool) -> Option<&'static str> {
        Some(match (has_errors, self.is_incomplete, self.is_inside) {
            (true, ..) if !self.has_records => "could not be read",
            (true, ..) => "is cut off or damaged, and only what could be read is here",
            (_, true, _) => "is cut off: its run is not over, or was killed",
            (_, _, true) => "does not end with its globals, so it may be cut off",
            _ => return None,
        })
    }

    pub fn add(&mut self, line: u64, problem: Problem) {
        self.count += 1;
        self.shown.insert(self.shown.partition_point(|(earlier, _)| *earlier <= line), (line, problem));
        self.shown.truncate(SHOWN);
    }

    /// The errors, and then any remark.
    pub fn messages(&self, source: &Source, stop: Option<&String>) -> (Vec<String>, Option<String>) {
        let name = || source.name();
        let mut errors: Vec<_> =
            self.shown.iter().map(|(line, problem)| format!("{}:{line}: {problem}", name())).collect();
        if let more @ 1.. = self.count - self.shown.len() as u64 {
            errors.push(format!("{}: {more} more lines could not be read", name()));
        }
        errors.extend(stop.map(|why| format!("{}: {why}", name())));
        let remark = match self.chatter {
            _ if !self.has_records && !errors.is_empty() => None,
            _ if self.is_incomplete => Some(format!(
                "{}: the run is not over, or was killed while this was written, so its end is missing",
                name()
            )),
            0 => (!self.has_records).then(|| format!("{}: there are no records", name())),
            _ if !self.has_records => {
                errors.push(format!("{}: this is not a .cali stream; was the program run with output=stdout?", name()));
                None
            }
            1 => Some(format!("{}: 1 line that is not Caliper's was passed over", name())),
            lines => Some(format!("{}: {lines} lines that are not Caliper's were passed over", name())),
        };
        (errors, remark)
    }
}
