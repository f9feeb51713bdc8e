//! Finds and parses the node lines of a round. The thread that has read the text does that, while it is in its cache.

use std::ops::Range;

use caliper_format::read::{self, Definition, Problem};

use super::blocks::{Block, Round};
use super::passages::{MOST_LINES, Passages};

/// A node line, with its length.
pub(super) type NodeLine<'a> = (usize, Result<Definition<'a>, Problem>);

/// Node lines in a row.
pub(super) struct Group {
    /// In the block.
    pub place: Range<usize>,
    pub lines_before: u64,
    /// Their positions in [`Outline::parsed`]. It is empty for a passage that has been seen before.
    pub parsed: Range<usize>,
    pub passage: Option<usize>,
}

/// What is known of a block before its records are read.
#[derive(Default)]
pub(super) struct Outline<'a> {
    pub groups: Vec<Group>,
    pub parsed: Vec<NodeLine<'a>>,
    /// The places of groups that follow one another.
    pub stretches: Vec<Range<usize>>,
    pub lines: u64,
}

type Outlines<'a> = Vec<Outline<'a>>;

self_cell::self_cell!(
    /// A round with an outline of each block.
    pub(super) struct Outlined {
        owner: Round,
        #[covariant]
        dependent: Outlines,
    }
);

pub(super) fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// Parses the group that a text begins with, and returns its length.
pub(super) fn parse_group<'a>(text: &'a [u8], parsed: &mut Vec<NodeLine<'a>>) -> usize {
    let mut length = 0;
    for _ in 0..MOST_LINES {
        let Some(line) = read::first_definition(&text[length..]) else { break };
        length += line.0;
        parsed.push(line);
    }
    length
}

#[derive(Default)]
pub(super) struct Outliner {
    passages: Passages,
    /// How many sources have begun.
    begun: usize,
}

impl Outliner {
    pub fn outline(&mut self, round: Round) -> Outlined {
        Outlined::new(round, |round| round.blocks.iter().map(|block| self.block(round, block)).collect())
    }

    fn block<'a>(&mut self, round: &'a Round, block: &Block) -> Outline<'a> {
        let (text, mut outline, mut done) = (&round.text[block.place.clone()], Outline::default(), 0);
        // Later blocks are cut at other lines in each source.
        let mut passage = (std::mem::replace(&mut self.begun, block.source + 1) <= block.source).then_some(0);
        while let Some(start) = read::find_definition(&text[done..]).map(|distance| done + distance) {
            // Where there are a few there are mostly many, and growing would copy them each time.
            if outline.groups.len() == 4 {
                outline.groups.reserve(96);
                outline.stretches.reserve(64);
            }
            let lines_before = outline.lines + if start > done { count_lines(&text[done..start]) } else { 0 };
            let (first, rest, length, lines);
            (first, rest) = (outline.parsed.len(), &text[start..]);
            if let Some((number, known)) = passage.and_then(|parent| self.passages.find(parent, rest)) {
                (passage, length, lines) = (Some(number), known.text.len(), known.lines);
            } else {
                length = parse_group(rest, &mut outline.parsed);
                lines = (outline.parsed.len() - first) as u64;
                passage = passage.and_then(|parent| self.passages.add(parent, &rest[..length], lines));
            }
            (done, outline.lines) = (start + length, lines_before + lines);
            outline.groups.push(Group {
                place: start..done,
                lines_before,
                parsed: first..outline.parsed.len(),
                passage,
            });
            match outline.stretches.last_mut() {
                Some(stretch) if stretch.end == start => stretch.end = done,
                _ => outline.stretches.push(start..done),
            }
        }
        outline.lines += count_lines(&text[done..]);
        outline
    }
}
