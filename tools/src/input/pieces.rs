//! The parts of blocks whose records are read in one go.

use std::ops::Range;

use caliper_format::Records;
use caliper_format::read::{self, Problem};

use super::nodes::count_lines;
use super::trouble;

/// Lines whose ids all mean the same throughout.
pub(super) struct Piece<'a> {
    pub source: usize,
    pub text: &'a [u8],
    pub first_line: u64,
    /// Where it begins in its block, and the block's stretches of node lines that it touches.
    pub offset: usize,
    pub node_lines: &'a [Range<usize>],
    /// The size of the other lines.
    pub record_bytes: usize,
}

impl<'a> Piece<'a> {
    /// A part of a block, unless it has only node lines, as it often does between two of a concatenated stream.
    pub fn new(
        source: usize,
        block: &'a [u8],
        stretches: &'a [Range<usize>],
        place: Range<usize>,
        first_line: u64,
    ) -> Option<Self> {
        let node_lines = &stretches[stretches.partition_point(|lines| lines.end <= place.start)..];
        let node_lines = &node_lines[..node_lines.partition_point(|lines| lines.start < place.end)];
        let inside = |lines: &Range<usize>| lines.end.min(place.end) - lines.start.max(place.start);
        let (offset, record_bytes) = (place.start, place.len() - node_lines.iter().map(inside).sum::<usize>());
        (record_bytes > 0).then(|| Piece { source, text: &block[place], first_line, offset, node_lines, record_bytes })
    }

    /// The size of the lines at its start, none of which is a globals record.
    pub fn before_globals(&self) -> usize {
        let first = memchr::memmem::find(self.text, b"__rec=globals");
        first.map_or(self.text.len(), |first| memchr::memrchr(b'\n', &self.text[..first]).map_or(0, |end| end + 1))
    }
}

/// What a piece held besides its snapshots.
#[derive(Default)]
pub(super) struct Found {
    pub globals: Records,
    /// The first problems with their lines, and how many more there were.
    pub problems: Vec<(u64, Problem)>,
    pub more_problems: u64,
    /// Foreign lines before the first record: how many, and the first.
    pub leading: (u64, u64),
    /// Foreign lines that follow a globals record.
    pub trailing: u64,
    /// Whether the last record, if there is one, leaves a stream unfinished.
    pub is_inside: Option<bool>,
}

impl Found {
    /// Takes in the problem of the line at `offset`.
    #[cold]
    pub fn note(&mut self, problem: Problem, piece: &Piece<'_>, offset: usize, is_pipe: bool) {
        // What follows a node line is inside a stream.
        let is_chatter = || {
            let before = piece.text[..offset].trim_ascii_end();
            is_pipe && read::definitions(&before[memchr::memrchr(b'\n', before).unwrap_or(0)..]).next().is_none()
        };
        let line = || piece.first_line + count_lines(&piece.text[..offset]);
        match (problem, self.is_inside) {
            (Problem::Foreign, None) if is_chatter() => {
                self.leading = (self.leading.0 + 1, if self.leading.0 == 0 { line() } else { self.leading.1 });
            }
            (Problem::Foreign, Some(false)) if is_chatter() => self.trailing += 1,
            (problem, _) if self.problems.len() < trouble::SHOWN => self.problems.push((line(), problem)),
            _ => self.more_problems += 1,
        }
    }
}
