//! Cuts the input into blocks of whole lines, and those into rounds. Where the cuts fall depends on the bytes alone.

use std::io::{ErrorKind, Read};
use std::ops::{Range, RangeInclusive};

use caliper_format::read::{LONGEST_LINE, RECORD_START};
use indicatif::ProgressBar;

use super::Source;

/// A block is one thread's work at a time, and with its output it should fit that core's cache.
const BLOCK: usize = 64 << 10;
/// The first rounds are short, so that work starts early and a small input touches little memory.
const ROUND: RangeInclusive<usize> = 8 * BLOCK..=32 * BLOCK;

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
    pub blocks: Vec<Block>,
}

/// Says why text that should begin a file does not look like Caliper's.
fn refusal(start: &[u8]) -> Option<String> {
    let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii();
    let guess = if matches!(start.first(), Some(b'{' | b'[')) { " (it looks like JSON)" } else { "" };
    let is_ours = RECORD_START.starts_with(start) || memchr::memmem::find(start, RECORD_START).is_some();
    (!is_ours).then(|| format!("this is not a .cali file{guess}"))
}

pub(super) struct Cutter<Exchange> {
    round: Round,
    /// The end of what has been read. That past the last block is the start of a line.
    filled: usize,
    /// The size of the rounds so far.
    passed: usize,
    /// Passes on a full round and gives an empty one, or nothing if no more is wanted.
    exchange: Exchange,
}

impl<Exchange: FnMut(Round) -> Option<Round>> Cutter<Exchange> {
    pub fn cut_all(sources: &[Source], progress: &ProgressBar, exchange: Exchange) -> Option<()> {
        let mut cutter = Cutter { round: Round::default(), filled: 0, passed: 0, exchange };
        for (number, source) in sources.iter().enumerate() {
            match source.open(progress) {
                // A program's own output may come first on a pipe, at any length.
                Ok(reader) => cutter.cut(number, reader, !matches!(source, Source::StandardInput))?,
                Err(error) => cutter.push(number, cutter.filled, Some(Some(error.to_string())))?,
            }
        }
        (cutter.exchange)(cutter.round).map(drop)
    }

    fn round_size(&self) -> usize {
        (self.passed / 16).clamp(*ROUND.start(), *ROUND.end())
    }

    fn start(&self) -> usize {
        self.round.blocks.last().map_or(0, |block| block.place.end)
    }

    fn push(&mut self, source: usize, end_of_block: usize, end: Option<Option<String>>) -> Option<()> {
        self.round.blocks.push(Block { source, place: self.start()..end_of_block, end });
        if end_of_block + BLOCK > self.round_size() {
            self.passed += end_of_block;
            let rest = self.round.text[end_of_block..self.filled].to_vec();
            self.round = (self.exchange)(std::mem::take(&mut self.round))?;
            self.round.blocks.clear();
            self.round.text.resize(self.round.text.len().max(rest.len()), 0);
            self.round.text[..rest.len()].copy_from_slice(&rest);
            self.filled = rest.len();
        }
        Some(())
    }

    /// Reads a block's worth, and says whether there may be more.
    fn fill(&mut self, reader: &mut dyn Read) -> std::io::Result<bool> {
        let goal = self.filled + BLOCK;
        if self.round.text.len() < goal {
            self.round.text.reserve(self.round_size().saturating_sub(self.round.text.len()));
            self.round.text.resize(goal, 0);
        }
        while self.filled < goal {
            match reader.read(&mut self.round.text[self.filled..goal]) {
                Ok(0) => return Ok(false),
                Ok(count) => self.filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn cut(&mut self, source: usize, mut reader: Box<dyn Read>, mut checks_kind: bool) -> Option<()> {
        loop {
            let (start, searched) = (self.start(), self.filled);
            let outcome = self.fill(&mut reader);
            let whole_lines =
                memchr::memrchr(b'\n', &self.round.text[searched..self.filled]).map(|end| searched + end + 1);
            let refused =
                std::mem::take(&mut checks_kind).then(|| refusal(&self.round.text[start..self.filled])).flatten();
            let (end, why) = match (refused, outcome, whole_lines) {
                (Some(why), ..) => (start, Some(why)),
                (_, Ok(false), _) => (self.filled, None),
                (_, Err(error), end) => (end.unwrap_or(start), Some(error.to_string())),
                (_, Ok(true), None) if self.filled - start > LONGEST_LINE => {
                    (start, Some(format!("a line is longer than {} MiB", LONGEST_LINE >> 20)))
                }
                (_, Ok(true), end) => {
                    end.map_or(Some(()), |end| self.push(source, end, None))?;
                    continue;
                }
            };
            self.filled = end;
            return self.push(source, end, Some(why));
        }
    }
}
