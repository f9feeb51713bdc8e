//! Node lines that an earlier source had too.
//!
//! Runs of one program have the same node lines in the same order, up to the metadata in which they differ. So far
//! the lines come to the same nodes, and need only be compared. They are kept as a tree of *passages*: each is a few
//! lines in a row, and its parent is the passage before it.

/// The most lines of a passage. Those that it has before a difference are parsed again.
pub(super) const MOST_LINES: u64 = 16;
/// These bound the memory, and the time that a difference costs.
const MOST_BYTES: usize = 1 << 20;
const MOST_CHILDREN: usize = 32;

#[derive(Default)]
pub(super) struct Passage {
    pub text: Box<[u8]>,
    pub lines: u64,
    children: Vec<usize>,
}

/// Number 0 is the start of a source.
pub(super) struct Passages {
    all: Vec<Passage>,
    bytes: usize,
}

impl Default for Passages {
    fn default() -> Self {
        Passages { all: vec![Passage::default()], bytes: 0 }
    }
}

impl Passages {
    /// The passage after `parent` that the text begins with, after its number.
    pub fn find(&self, parent: usize, text: &[u8]) -> Option<(usize, &Passage)> {
        let mut children = self.all[parent].children.iter().map(|&number| (number, &self.all[number]));
        children.find(|(_, passage)| text.starts_with(&passage.text))
    }

    /// Returns its number, if there is room for it.
    pub fn add(&mut self, parent: usize, text: &[u8], lines: u64) -> Option<usize> {
        let has_room = self.bytes + text.len() <= MOST_BYTES && self.all[parent].children.len() < MOST_CHILDREN;
        // A line that is cut off would match any that begins so.
        (has_room && text.ends_with(b"\n")).then(|| {
            let number = self.all.len();
            self.all.push(Passage { text: text.into(), lines, children: Vec::new() });
            self.all[parent].children.push(number);
            self.bytes += text.len();
            number
        })
    }
}
