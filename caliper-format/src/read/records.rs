//! Snapshot and globals lines.
//!
//! What a line has before its values is its *shape*. A trace repeats few shapes, mostly in the same order, so each is
//! parsed once, and later lines are only compared with the one that came next last time.

use std::ops::Range;

use hashbrown::HashMap;

use super::cursor::{Cursor, with_value};
use super::definition::NODE_START;
use super::{Problem, RECORD_START, Stream};
use crate::{Metadata, NodeId, Properties, Record, RecordBuf, Tree, Type, Value};

/// A record and its kind.
#[derive(Clone, Copy, Debug)]
pub enum Line<'a> {
    /// A measurement.
    Snapshot {
        /// Its content.
        record: Record<'a>,
        /// A small number. Within one call, records that share it have the same branches, attributes and types.
        shape: Option<usize>,
    },
    /// The values that describe the whole run.
    Globals(Record<'a>),
}

/// What a caller knows that spares the reader work.
#[derive(Clone, Copy)]
pub struct Hints<'a> {
    /// Snapshots get only the immediate values of these attributes. The others are only checked.
    pub is_wanted: &'a dyn Fn(NodeId) -> bool,
    /// Places that have nothing but node lines, in order.
    pub node_lines: &'a [Range<usize>],
    /// The place at which the text begins.
    pub offset: usize,
}

#[derive(Debug)]
struct Shape<'a> {
    /// The line up to its values.
    text: &'a [u8],
    nodes: Range<usize>,
    attributes: Range<usize>,
    /// The shape that followed last time.
    next: usize,
}

/// How the value at one position of a line is read.
#[derive(Clone, Copy, Debug)]
struct Column {
    attribute: NodeId,
    value_type: Type,
    is_wanted: bool,
    /// Whether it is a number that is not wanted.
    is_skipped: bool,
}

#[derive(Debug, Default)]
struct Shapes<'a> {
    all: Vec<Shape<'a>>,
    by_text: HashMap<&'a [u8], usize>,
    nodes: Vec<NodeId>,
    attributes: Vec<Column>,
    latest: usize,
    /// The last list of attributes that was parsed, up to the values. A profile's records differ only in their nodes.
    listed: (&'a [u8], Range<usize>),
}

/// What the ids mean, and which attributes matter.
#[derive(Clone, Copy)]
struct Scope<'a> {
    stream: &'a Stream,
    is_wanted: &'a dyn Fn(NodeId) -> bool,
}

impl<'a> Shapes<'a> {
    /// Reads a line up to its values.
    #[inline(always)]
    fn read(&mut self, cursor: &mut Cursor<'a>, scope: Scope<'_>) -> Result<usize, Problem> {
        let expected = self.all.get(self.latest).map_or(0, |latest| latest.next);
        let shape = self.all.get(expected).filter(|shape| {
            // Text that ends in an id could go on with more ids.
            let follower = if shape.text.last() == Some(&b'a') { b'=' } else { b'\n' };
            cursor.0.get(shape.text.len()) == Some(&follower) && cursor.0.starts_with(shape.text)
        });
        self.latest = match shape {
            Some(shape) => cursor.0.split_off(..shape.text.len()).map_or(0, |_| expected),
            None => {
                // With a copy, the caller's cursor can stay in registers.
                let mut ahead = *cursor;
                let number = self.look_up(&mut ahead, scope);
                *cursor = ahead;
                number?
            }
        };
        Ok(self.latest)
    }

    #[inline(never)]
    fn look_up(&mut self, cursor: &mut Cursor<'a>, scope: Scope<'_>) -> Result<usize, Problem> {
        let line = cursor.0;
        // No key but `data` has a `d`.
        let length =
            memchr::memchr2(b'd', b'\n', line).map(|end| if line[end] == b'd' { end + b"data".len() } else { end });
        let number = match length.and_then(|length| self.by_text.get_key_value(line.get(..length)?)) {
            Some((text, &number)) => cursor.0.split_off(..text.len()).map_or(0, |_| number),
            None => {
                let (nodes, attributes) = (self.nodes.len(), self.parse(cursor, scope)?);
                let (text, next) = (&line[..line.len() - cursor.0.len()], self.all.len());
                self.all.push(Shape { text, nodes: nodes..self.nodes.len(), attributes, next });
                self.by_text.insert(text, next);
                next
            }
        };
        self.all[self.latest].next = number;
        Ok(number)
    }

    /// Returns the place of the attributes.
    fn parse(&mut self, cursor: &mut Cursor<'a>, scope: Scope<'_>) -> Result<Range<usize>, Problem> {
        let first = self.attributes.len();
        while cursor.eat(b",") && !cursor.eat(b"data") {
            if cursor.eat(b"ref") {
                while cursor.eat(b"=") {
                    self.nodes.push(scope.stream.node(cursor.id()?)?);
                }
            } else if cursor.eat(b"attr") {
                let (start, is_first) = (cursor.0, self.attributes.len() == first);
                if let Some(rest) = start.strip_prefix(self.listed.0).filter(|_| is_first && !self.listed.0.is_empty())
                {
                    cursor.0 = rest;
                    return Ok(self.listed.1.clone());
                }
                while cursor.eat(b"=") {
                    let (attribute, value_type) = scope.stream.attribute(cursor.id()?)?;
                    let is_wanted = (scope.is_wanted)(attribute);
                    let is_skipped = !is_wanted && value_type.is_number();
                    self.attributes.push(Column { attribute, value_type, is_wanted, is_skipped });
                }
                if is_first && cursor.eat(b",data") {
                    self.listed = (&start[..start.len() - cursor.0.len()], first..self.attributes.len());
                    break;
                }
            } else {
                return Err(Problem::Malformed("ref, attr or data"));
            }
        }
        Ok(first..self.attributes.len())
    }

    /// Reads a line after its kind and up to its end. Returns its shape, if each value has its attribute's type.
    #[inline(always)]
    fn record<'b>(
        &'b mut self,
        cursor: &mut Cursor<'a>,
        scope: Scope<'_>,
        keeps_all: bool,
        values: &'b mut RecordBuf,
    ) -> Result<(Record<'b>, Option<usize>), Problem> {
        let number = self.read(cursor, scope)?;
        let (shape, mut is_regular) = (&self.all[number], true);
        values.clear();
        for &Column { attribute, value_type, is_wanted, is_skipped } in &self.attributes[shape.attributes.clone()] {
            if is_skipped && !keeps_all && cursor.skip_decimal() {
                continue;
            }
            if !cursor.eat(b"=") {
                return Err(Problem::Uneven);
            }
            if !(is_wanted || keeps_all) {
                *cursor = read_value(*cursor, value_type, |_| ())?.1;
            } else if value_type == Type::Uint
                && let Some(number) = cursor.plain_integer()
            {
                values.push(attribute, Value::Uint(number));
            } else if value_type == Type::Double
                && let Some(number) = cursor.plain_double()
            {
                values.push(attribute, Value::Double(number));
            } else {
                let (has_own_type, rest) = read_value(*cursor, value_type, |value| values.push(attribute, value))?;
                (is_regular, *cursor) = (is_regular && has_own_type, rest);
            }
        }
        if cursor.0.first() == Some(&b'=') {
            return Err(Problem::Uneven);
        }
        let mut record = values.view();
        record.nodes = &self.nodes[shape.nodes.clone()];
        Ok((record, is_regular.then_some(number)))
    }
}

/// Returns whether there was a value of the attribute's own type, and what follows it.
#[inline(never)]
fn read_value(
    mut cursor: Cursor<'_>,
    value_type: Type,
    keep: impl FnOnce(Value<'_>),
) -> Result<(bool, Cursor<'_>), Problem> {
    let keep = |value: Value<'_>| {
        keep(value);
        value.value_type() == value_type
    };
    if let Some(number) = (value_type == Type::Int).then(|| cursor.plain_integer()).flatten() {
        return Ok((keep(number.try_into().map_or(Value::Uint(number), Value::Int)), cursor));
    }
    let field = cursor.field();
    // Caliper writes nothing for a statistic that had no input.
    let is_missing = field.is_empty() && !matches!(value_type, Type::String | Type::Usr);
    Ok((!is_missing && with_value(&field, value_type, keep)?, cursor))
}

impl Stream {
    /// Reads the records in `text`, and gives each line's offset and content to `each`.
    ///
    /// Node lines are passed over: they must have been defined before.
    #[inline]
    pub fn records(&self, text: &[u8], metadata: &Metadata, each: impl FnMut(usize, Result<Line<'_>, Problem>)) {
        self.records_with(text, metadata, Hints { is_wanted: &|_| true, node_lines: &[], offset: 0 }, each);
    }

    /// The same, with less work.
    #[inline]
    pub fn records_with(
        &self,
        text: &[u8],
        metadata: &Metadata,
        Hints { is_wanted, mut node_lines, offset: start }: Hints<'_>,
        mut each: impl FnMut(usize, Result<Line<'_>, Problem>),
    ) {
        let (mut cursor, mut shapes, mut values) = (Cursor(text), Shapes::default(), RecordBuf::default());
        let expected = (text.len() / 256).min(128);
        shapes.all.reserve(expected);
        shapes.by_text.reserve(expected);
        shapes.nodes.reserve(2 * expected);
        shapes.attributes.reserve(expected);
        while !cursor.0.is_empty() {
            let offset = text.len() - cursor.0.len();
            let is_snapshot = cursor.eat(b"__rec=ctx");
            let problem = if is_snapshot || cursor.eat(b"__rec=globals") {
                match shapes.record(&mut cursor, Scope { stream: self, is_wanted }, !is_snapshot, &mut values) {
                    Ok((record, shape)) if is_snapshot && cursor.eat_line_end() => {
                        each(offset, Ok(Line::Snapshot { record, shape }));
                        continue;
                    }
                    Ok((record, _))
                        if !is_snapshot
                            && (cursor.eat_line_end() || cursor.0.is_empty() && self.is_whole(record, metadata)) =>
                    {
                        each(offset, Ok(Line::Globals(record)));
                        continue;
                    }
                    unfinished => unfinished.err().unwrap_or(Problem::Malformed("the end of the line")),
                }
            } else if cursor.eat(NODE_START) {
                while node_lines.first().is_some_and(|lines| lines.end <= start + offset) {
                    node_lines = &node_lines[1..];
                }
                match node_lines.first().filter(|lines| lines.start <= start + offset) {
                    Some(lines) => cursor.0 = text.get(lines.end - start..).unwrap_or_default(),
                    None => _ = cursor.skip_line(),
                }
                continue;
            } else if cursor.eat(b"\xEF\xBB\xBF")
                || [b"\n", b"\r", b" ", b"\t"].into_iter().any(|blank| cursor.eat(blank))
            {
                continue;
            } else if cursor.0.starts_with(RECORD_START) || RECORD_START.starts_with(cursor.0) {
                Problem::Malformed("node, ctx or globals")
            } else {
                Problem::Foreign
            };
            let is_cut = !cursor.skip_line() && problem != Problem::Foreign;
            each(offset, Err(if is_cut { Problem::Truncated } else { problem }));
        }
    }

    /// Whether a globals record with no line end is complete, as it is when an editor has dropped the last newline.
    ///
    /// A writer defines nodes just before the record that needs them, so the newest node is the record's last.
    fn is_whole(&self, record: Record<'_>, metadata: &Metadata) -> bool {
        let is_global = |id| metadata.attribute(metadata.node(id).attribute).properties.has(Properties::GLOBAL);
        let Some(&last) = record.nodes.last() else { return false };
        record.values().len() == 0 && is_global(last) && (self.newest == last || !is_global(self.newest))
    }
}
