//! Lines of `.cali` text on their way out, in large writes.
//!
//! SIGKILL can end a write between any two pages. So where a file grows under its name, a line ends at the end of each
//! page: blanks fill the gap, after a line's last number, where all readers pass over them. In a page without such a
//! line, an unused node does.

use std::io::{self, Write};

use caliper_core::SharedTree;
use caliper_format::{NodeId, Type};

/// The bytes of one write. A power of two lets the kernel keep the file in folios of that size, which saves a third of
/// its time. Larger ones mostly come from untouched memory, which a virtual machine first has to get from its host.
pub(super) const BLOCK: usize = 32 << 10;
/// The smallest page of any machine.
const PAGE: usize = 4 << 10;

/// Takes whole blocks off the front of some text.
pub(super) struct Blocks<W> {
    pub out: W,
    pub status: io::Result<()>,
    /// Where in the output the text begins.
    pub offset: u64,
    /// Where in the text the next page or block ends.
    end: usize,
    /// Knows the types of values, if lines are to end with pages.
    tree: Option<&'static SharedTree>,
}

/// Whether a line is a snapshot whose last value is a number.
fn ends_in_number(line: &[u8], tree: &SharedTree) -> Option<bool> {
    let ids = line.strip_prefix(b"__rec=ctx")?;
    // No key before `data` has a `d`.
    let ids = ids[..memchr::memchr(b'd', ids)?].strip_suffix(b",")?;
    let id = std::str::from_utf8(&ids[memchr::memrchr(b'=', ids)? + 1..]).ok()?.parse().ok()?;
    Some(matches!(tree.attribute(NodeId(id)).value_type, Type::Int | Type::Uint | Type::Double))
}

/// A line of this length that changes nothing, unless none is so short. No node of the tree has its id, and lines with
/// different numbers have different ids.
pub(super) fn unused_node(number: u64, length: usize) -> Option<Vec<u8>> {
    let line = format!("__rec=node,id={},attr=10,data=0", (1 << 29) + number);
    (line.len() < length).then(|| format!("{line:0<0$}\n", length - 1).into_bytes())
}

/// Fills the page with this number, which ends at `end`, so that the line which crosses that comes to lie behind it.
fn end_page(text: &mut Vec<u8>, (number, end): (u64, usize), tree: &SharedTree) {
    let line_starts = || memchr::memrchr_iter(b'\n', &text[..end]).map(|line_end| line_end + 1).chain([0]);
    let gap = line_starts().next().map_or(0, |start| end - start);
    if gap == 0 {
        return;
    }
    let mut lines = line_starts().skip(1).zip(line_starts()).take_while(|(_, next)| next + PAGE > end);
    if let Some((_, next)) = lines.find(|&(start, next)| ends_in_number(&text[start..next], tree) == Some(true)) {
        let length = text.len();
        text.resize(length + gap, 0);
        text.copy_within(next - 1..length, next - 1 + gap);
        text[next - 1..][..gap].fill(b' ');
        return;
    }
    let mut starts = line_starts().take_while(|start| start + PAGE > end);
    if let Some((start, line)) = starts.find_map(|start| Some((start, unused_node(number, end - start)?))) {
        text.splice(start..start, line);
    }
}

impl<W: Write> Blocks<W> {
    /// For a stream, or a file that gets its name when it is whole.
    pub fn new(out: W) -> Blocks<W> {
        Blocks { out, status: Ok(()), offset: 0, end: BLOCK, tree: None }
    }

    /// Takes nothing until [`Blocks::grow_from`].
    pub fn held(out: W) -> Blocks<W> {
        Blocks { end: usize::MAX, ..Blocks::new(out) }
    }

    /// From now on the text is for a file that grows, and has this many bytes so far.
    pub fn grow_from(&mut self, offset: u64, tree: &'static SharedTree) {
        (self.offset, self.end, self.tree) = (offset, PAGE - (offset % PAGE as u64) as usize, Some(tree));
    }

    /// Call it between lines.
    #[inline(always)]
    pub fn drain(&mut self, text: &mut Vec<u8>) {
        if text.len() > self.end {
            self.advance(text);
        }
    }

    #[inline(never)]
    fn advance(&mut self, text: &mut Vec<u8>) {
        let mut whole = 0;
        while text.len() > self.end {
            if let Some(tree) = self.tree {
                end_page(text, ((self.offset + self.end as u64) / PAGE as u64, self.end), tree);
            }
            if (self.offset + self.end as u64).is_multiple_of(BLOCK as u64) {
                whole = self.end;
            }
            self.end += if self.tree.is_some() { PAGE } else { BLOCK };
        }
        if whole > 0 {
            self.write(&text[..whole]);
            text.drain(..whole);
            self.end -= whole;
        }
    }

    /// Writes at once.
    pub fn write(&mut self, bytes: &[u8]) {
        if self.status.is_ok() {
            self.status = self.out.write_all(bytes);
        }
        self.offset += bytes.len() as u64;
    }
}
