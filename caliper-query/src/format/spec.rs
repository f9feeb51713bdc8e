//! What a format declares, and what it does with the rows of a result.

use std::fmt::Debug;
use std::io::{self, Write};

use caliper_format::template::Piece;
use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records};
use hashbrown::HashSet;

use super::line::Line;
use crate::order::Sorter;
use crate::{Notes, OUTSIDE, Query};

/// All that there is to a format. Parsing, help and the names of files come from it.
#[derive(Debug)]
pub struct FormatSpec {
    /// Its name in FORMAT.
    pub name: &'static str,
    /// What it is, for the help.
    pub description: &'static str,
    /// How the name of such a file ends.
    pub extension: &'static str,
    /// Its options, in the order in which they may be given without their names.
    pub options: &'static [(&'static str, Parameter)],
    /// Starts to print the result of a query, or says why this program cannot.
    pub create: Result<Create, &'static str>,
}

type Create = fn(&Format, &Query) -> Box<dyn Formatter>;

/// What an option takes. See [`Argument`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`Argument` describes each")]
pub enum Parameter {
    Switch,
    Width,
    Attributes,
    Template,
    Text,
}

/// The value of an option.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// On or off.
    Switch(bool),
    /// The cells of a terminal. 0 is no limit.
    Width(usize),
    /// The names of attributes.
    Attributes(Vec<String>),
    /// A line with `%attribute%` fields. A format that has this option needs it.
    Template(Vec<Piece>),
    /// Anything.
    Text(String),
}

/// A format with the arguments that a query gives it.
#[derive(Clone, Debug)]
pub struct Format {
    /// Which it is.
    pub spec: &'static FormatSpec,
    arguments: Vec<(&'static str, Argument)>,
}

impl PartialEq for Format {
    fn eq(&self, other: &Format) -> bool {
        (self.spec.name, &self.arguments) == (other.spec.name, &other.arguments)
    }
}

impl Format {
    /// With no arguments. The format need not be one that a query can name.
    pub fn new(spec: &'static FormatSpec) -> Format {
        Format { spec, arguments: Vec::new() }
    }

    /// Gives an option its value. Returns whether the format has that option.
    pub fn set(&mut self, name: &'static str, argument: Argument) -> bool {
        self.arguments.retain(|(other, _)| *other != name);
        self.arguments.push((name, argument));
        self.spec.options.iter().any(|(known, _)| *known == name)
    }

    /// An option's value, if it was given.
    pub fn get(&self, name: &str) -> Option<&Argument> {
        self.arguments.iter().find(|(given, _)| *given == name).map(|(_, argument)| argument)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name) == Some(&Argument::Switch(true))
    }

    pub(super) fn column_width(&self) -> Option<usize> {
        if let Some(Argument::Width(width)) = self.get("column-width") { Some(*width) } else { None }
    }

    /// The value of `path-attributes`.
    pub fn path(&self) -> Option<&[String]> {
        if let Some(Argument::Attributes(names)) = self.get("path-attributes") { Some(names) } else { None }
    }

    /// The attributes that its arguments name.
    pub(crate) fn attributes(&self) -> Vec<&String> {
        let mut all = Vec::new();
        for (_, argument) in &self.arguments {
            match argument {
                Argument::Attributes(names) => all.extend(names.iter().filter(|name| *name != OUTSIDE)),
                Argument::Template(pieces) => all.extend(
                    pieces
                        .iter()
                        .filter_map(|piece| if let Piece::Field { name, .. } = piece { Some(name) } else { None }),
                ),
                _ => {}
            }
        }
        all
    }
}

/// How a format takes the rows of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    /// Each becomes a [`Formatter::line`], on any thread.
    Lines,
    /// Each goes to [`Formatter::print`], in order.
    Rows,
    /// [`Formatter::finish`] gets them all, in order.
    AllRows,
    /// The same, but it does the sorting, unless LIMIT has needed that before.
    UnsortedRows,
    /// It merges them in [`Formatter::notice`]. ORDER BY and LIMIT only choose which of them `finish` gets.
    Merged,
}

/// What there is at the end of the input.
#[derive(Debug)]
pub struct Ending<'a> {
    /// The rows that have waited.
    pub rows: &'a [Record<'a>],
    /// A record for each stream of the input.
    pub globals: &'a Records,
    /// A sentence for each part of the input that is missing or damaged.
    pub losses: &'a [String],
    /// The tree behind those.
    pub metadata: &'a Metadata,
    /// For the user.
    pub notes: &'a mut Notes,
    /// Attributes that the query has prepared and not needed.
    pub(super) unused: &'a [NodeId],
    pub(super) sorter: &'a mut Sorter,
}

impl Ending<'_> {
    /// The globals of all streams as one record, without repeats.
    pub(super) fn merged_globals(&self) -> RecordBuf {
        let (mut run, mut nodes, mut values) = (RecordBuf::default(), HashSet::new(), HashSet::new());
        for record in self.globals.iter() {
            run.nodes.extend(record.nodes.iter().filter(|&&id| nodes.insert(id)));
            let new = record.values().filter(|&pair| values.insert(pair));
            new.for_each(|(attribute, value)| run.push(attribute, value));
        }
        run
    }
}

/// A format at work on one result. Only the methods for its [`Intake`] are called.
pub trait Formatter: Debug + Send + Sync {
    /// How it takes the rows.
    fn intake(&self) -> Intake;

    /// Whether the input has to be read to its end for the globals, even after LIMIT.
    fn needs_globals(&self) -> bool {
        false
    }

    /// Learns the nodes that were added to the tree, before it gets rows that use them.
    fn catch_up(&mut self, _metadata: &Metadata) {}

    /// Sees a row that is not printed at once, before any sorting and LIMIT.
    fn notice(&mut self, _row: Record<'_>, _metadata: &Metadata) {}

    /// For merged rows that the query has not aggregated: hears that the next are from the file with this name.
    fn begin_source(&mut self, _name: &str) {}

    /// For the same: hears of the globals that end a stream.
    fn end_stream(&mut self, _globals: Record<'_>, _metadata: &Metadata) {}

    /// Whether a row has anything to show, and so counts for LIMIT.
    fn shows(&mut self, _row: Record<'_>, _metadata: &Metadata) -> bool {
        true
    }

    /// For merged rows: a number for what a row has become a part of. Only the first of each counts for LIMIT.
    fn merged_into(&mut self, _row: Record<'_>, _metadata: &Metadata) -> Option<usize> {
        None
    }

    /// What comes before the lines, and what each starts with that the first leaves out.
    fn opening(&self) -> (String, &'static str) {
        Default::default()
    }

    /// The line of every record with this one's shape.
    fn line(&self, _record: Record<'_>, _metadata: &Metadata) -> Line {
        Line::default()
    }

    /// Appends a row to `text`, or keeps it. Returns whether it had anything to show.
    fn print(&mut self, _row: Record<'_>, _metadata: &Metadata, _text: &mut Vec<u8>) -> io::Result<bool> {
        Ok(false)
    }

    /// Writes the rest.
    fn finish(self: Box<Self>, _ending: Ending<'_>, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// Writes `text` once it is worth a system call.
pub fn drain(text: &mut Vec<u8>, out: &mut dyn Write) -> io::Result<()> {
    if text.len() >= 1 << 16 {
        out.write_all(text)?;
        text.clear();
    }
    Ok(())
}
