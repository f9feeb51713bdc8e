//! Cuts the input into blocks of whole lines, and those into rounds. Where the cuts fall depends on the bytes alone.

use std::io::{ErrorKind, Read};
use std::ops::{Range, RangeInclusive};

use caliper_format::read::{LONGEST_LINE, RECORD_START};
use indicatif::ProgressBar;

use super::Source;

/// A block is one thread's work at a time, and with its output it should fit that core's cache.
const BLOCK: usize = 64 << 10;
/// The first rounds are short, so that work starts early and a small input touches little memory.
const ROUND: RangeInclusive<usize> = 2 * BLOCK..=16 * BLOCK;

#[derive(Debug)]
pub(super) struct Block {
    /// The position among the sources.
    pub source: usize,
    /// The place in the round's text.
    pub place: Range<usize>,
    /// For a source's last block: why reading stopped, if not because the source had ended.
    pub end: Option<Option<String>>,
}

#[derive(Debug, Default)]
pub(super) struct Round {
    /// It is reused, so it may have old bytes after the last block.
    pub text: Vec<u8>,
    /// The end of what has been read. That past the last block is the start of a line.
    filled: usize,
    pub blocks: Vec<Block>,
}

/// Says why text that should begin a file does not look like Caliper's.
fn refusal(start: &[u8]) -> Option<String> {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii();
    let guess = if matches!(start.first(), Some(b'{' | b'[')) { " (it looks like JSON)" } else { "" };
    let is_ours = RECORD_START.starts_with(start) || memchr::memmem::find(start, RECORD_START).is_some();
    (!is_ours).then(|| format!("this is not a .cali file{guess}"))
}

pub(super) struct Cutter {
    sources: Vec<Source>,
    progress: ProgressBar,
    /// The position of the source that is being cut, and its text once it is open.
    source: usize,
    reader: Option<Box<dyn Read + Send>>,
    /// What has been read past the last round: the start of a line.
    rest: Vec<u8>,
    /// The size of the rounds so far.
    passed: usize,
}

impl Round {
    fn end_of_blocks(&self) -> usize {
        self.blocks.last().map_or(0, |block| block.place.end)
    }

    /// Reads a block's worth, and says whether there may be more.
    fn fill(&mut self, reader: &mut dyn Read) -> std::io::Result<bool> {
        let goal = self.filled + BLOCK;
        self.text.resize(goal.max(self.text.len()), 0);
        while self.filled < goal {
            match reader.read(&mut self.text[self.filled..goal]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Reads the next block. Returns where it ends, and its [`Block::end`].
    fn cut(&mut self, reader: &mut dyn Read, mut checks_kind: bool) -> (usize, Option<Option<String>>) {
        loop {
            let (start, searched) = (self.end_of_blocks(), self.filled);
            let outcome = self.fill(reader);
            let whole_lines = memchr::memrchr(b'\n', &self.text[searched..self.filled]).map(|end| searched + end + 1);
            let refused = std::mem::take(&mut checks_kind).then(|| refusal(&self.text[start..self.filled])).flatten();
            let (end, why) = match (refused, outcome, whole_lines) {
                (Some(why), ..) => (start, Some(why)),
                (_, Ok(false), _) => (self.filled, None),
                (_, Err(error), end) => (end.unwrap_or(start), Some(error.to_string())),
                (_, Ok(true), Some(end)) => return (end, None),
                (_, Ok(true), None) if self.filled - start > LONGEST_LINE => {
                    (start, Some(format!("a line is longer than {} MiB", LONGEST_LINE >> 20)))
                }
                (_, Ok(true), None) => continue,
            };
            self.filled = end;
            return (end, Some(why));
        }
    }
}

impl Cutter {
    pub fn new(sources: &[Source], progress: &ProgressBar) -> Cutter {
        let (sources, progress) = (sources.to_vec(), progress.clone());
        Cutter { sources, progress, source: 0, reader: None, rest: Vec::new(), passed: 0 }
    }

    pub fn has_more(&self) -> bool {
        self.source < self.sources.len()
    }

    /// The next round, in the memory of an `old` one if there is any.
    pub fn next(&mut self, old: Option<Round>) -> Option<Round> {
        if !self.has_more() {
            return None;
        }
        let mut round = old.unwrap_or_else(|| Round { text: vec![0; ROUND.end() + BLOCK], ..Round::default() });
        round.blocks.clear();
        round.text.resize(round.text.len().max(self.rest.len()), 0);
        round.text[..self.rest.len()].copy_from_slice(&self.rest);
        round.filled = self.rest.len();
        let size = (self.passed / 16).clamp(*ROUND.start(), *ROUND.end()).min(self.passed + 2 * BLOCK);
        while self.has_more() && round.end_of_blocks() + BLOCK <= size {
            self.add_block(&mut round);
        }
        round.text[round.end_of_blocks()..round.filled].clone_into(&mut self.rest);
        self.passed += round.end_of_blocks();
        Some(round)
    }

    fn add_block(&mut self, round: &mut Round) {
        let (source, start) = (&self.sources[self.source], round.end_of_blocks());
        // A program's own output may come first on a pipe, at any length.
        let checks_kind = self.reader.is_none() && !matches!(source, Source::StandardInput);
        let (stop, end) = match self.reader.take().map_or_else(|| source.open(&self.progress), Ok) {
            Ok(reader) => round.cut(self.reader.insert(reader), checks_kind),
            Err(error) => (start, Some(Some(error.to_string()))),
        };
        let is_last = end.is_some();
        round.blocks.push(Block { source: self.source, place: start..stop, end });
        if is_last {
            (self.source, self.reader) = (self.source + 1, None);
        }
    }
}
