//! Finds and parses the node lines of a round. The thread that has read the text does that, while it is in its cache.

use std::ops::Range;

use caliper_format::read::{self, Definition, Problem};

use super::blocks::Round;

/// A node line of a block.
pub(super) struct NodeLine<'a> {
    pub offset: usize,
    pub lines_before: u64,
    pub definition: Result<Definition<'a>, Problem>,
}

/// What is known of a block before its records are read.
pub(super) struct Outline<'a> {
    pub nodes: Vec<NodeLine<'a>>,
    /// The places of node lines that follow one another.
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

fn outline(text: &[u8]) -> Outline<'_> {
    let (mut counted, mut lines, mut nodes, mut stretches) = (0, 0, Vec::new(), Vec::<Range<usize>>::new());
    for (place, definition) in read::definitions(text) {
        // Where there are a few there are mostly many, and growing would copy them each time.
        if nodes.len() == 4 {
            nodes.reserve((text.len() - place.start).min(1 << 16) / 64);
            stretches.reserve(64);
        }
        let lines_before = lines + if place.start > counted { count_lines(&text[counted..place.start]) } else { 0 };
        (counted, lines) = (place.end, lines_before + 1);
        nodes.push(NodeLine { offset: place.start, lines_before, definition });
        match stretches.last_mut() {
            Some(stretch) if stretch.end == place.start => stretch.end = place.end,
            _ => stretches.push(place),
        }
    }
    Outline { nodes, stretches, lines: lines + count_lines(&text[counted..]) }
}

impl From<Round> for Outlined {
    fn from(round: Round) -> Outlined {
        Outlined::new(round, |round| {
            round.blocks.iter().map(|block| outline(&round.text[block.place.clone()])).collect()
        })
    }
}
