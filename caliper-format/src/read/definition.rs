//! Node lines.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::arch::all::packedpair::HeuristicFrequencyRank;
use memchr::memmem;

use super::Problem;
use super::cursor::Cursor;

pub(super) const NODE_START: &[u8; 11] = b"__rec=node,";

/// The search stops wherever the two bytes of the least rank match. Most of `NODE_START` also begins every other line.
struct Rarity;

impl HeuristicFrequencyRank for Rarity {
    fn rank(&self, byte: u8) -> u8 {
        u8::from(!matches!(byte, b'n' | b'o'))
    }
}

static FINDER: LazyLock<memmem::Finder<'static>> =
    LazyLock::new(|| memmem::FinderBuilder::new().build_forward_with_ranker(Rarity, NODE_START));

/// A node as its line gives it, with the ids of its stream.
#[derive(Clone, Debug)]
pub struct Definition<'a> {
    pub(super) id: u64,
    pub(super) attribute: u64,
    pub(super) parent: Option<u64>,
    pub(super) data: Cow<'a, [u8]>,
}

impl Definition<'_> {
    /// The id that the stream gives the node.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The same, with no copy of its data.
    pub fn borrowed(&self) -> Definition<'_> {
        Definition { data: Cow::Borrowed(&self.data), ..*self }
    }
}

/// The node lines of a text, each with its place.
///
/// One is also found in the middle of a line, where a stream follows a program's output or a stream that was cut off.
pub fn definitions(text: &[u8]) -> impl Iterator<Item = (Range<usize>, Result<Definition<'_>, Problem>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = done + find_definition(&text[done..])?;
        let (length, definition) = first_definition(&text[start..])?;
        done = start + length;
        Some((start..done, definition))
    })
}

/// Where the first of [`definitions`] begins.
#[inline]
pub fn find_definition(text: &[u8]) -> Option<usize> {
    if text.first_chunk() == Some(NODE_START) { Some(0) } else { FINDER.find(text) }
}

/// The node line that a text begins with, if it does, after its length.
#[inline(always)]
pub fn first_definition(text: &[u8]) -> Option<(usize, Result<Definition<'_>, Problem>)> {
    let cursor = Cursor(text.strip_prefix(NODE_START)?);
    let (definition, rest) = match parse_usual(cursor) {
        Some((definition, rest)) => (Ok(definition), rest),
        None => parse_any(cursor),
    };
    Some((text.len() - rest.0.len(), definition))
}

/// For a line with its keys in the order that all writers use. Also returns what follows it.
#[inline(always)]
fn parse_usual(mut cursor: Cursor<'_>) -> Option<(Definition<'_>, Cursor<'_>)> {
    let id = if cursor.eat(b"id=") { cursor.id().ok()? } else { return None };
    let attribute = if cursor.eat(b",attr=") { cursor.id().ok()? } else { return None };
    let data = if cursor.eat(b",data=") { cursor.field() } else { return None };
    let parent = if cursor.eat(b",parent=") { Some(cursor.id().ok()?) } else { None };
    cursor.eat_line_end().then_some((Definition { id, attribute, parent, data }, cursor))
}

#[cold]
fn parse_any(mut cursor: Cursor<'_>) -> (Result<Definition<'_>, Problem>, Cursor<'_>) {
    (parse(&mut cursor).map_err(|problem| if cursor.skip_line() { problem } else { Problem::Truncated }), cursor)
}

fn parse<'a>(cursor: &mut Cursor<'a>) -> Result<Definition<'a>, Problem> {
    let (mut id, mut attribute, mut parent, mut data) = (None, None, None, Cow::default());
    loop {
        if cursor.eat(b"id=") {
            id = Some(cursor.id()?);
        } else if cursor.eat(b"attr=") {
            attribute = Some(cursor.id()?);
        } else if cursor.eat(b"data=") {
            data = cursor.field();
        } else if cursor.eat(b"parent=") {
            parent = Some(cursor.id()?);
        } else {
            return Err(Problem::Malformed("id, attr, data or parent"));
        }
        if !cursor.eat(b",") {
            break;
        }
    }
    let (id, attribute) = id.zip(attribute).ok_or(Problem::Malformed("both id and attr"))?;
    if !cursor.eat_line_end() {
        return Err(Problem::Malformed("the end of the line"));
    }
    Ok(Definition { id, attribute, parent, data })
}
