//! Snapshot and globals lines.

use super::cursor::{Cursor, with_value};
use super::definition::NODE_START;
use super::{Problem, RECORD_START, Stream};
use crate::{Metadata, NodeId, Properties, Record, RecordBuf, Tree, Type, Value};

/// A record and its kind.
#[derive(Clone, Copy, Debug)]
pub enum Line<'a> {
    /// A measurement.
    Snapshot(Record<'a>),
    /// The values that describe the whole run.
    Globals(Record<'a>),
}

impl Stream {
    /// Reads the records in `text`, and gives each line's offset and content to `each`.
    ///
    /// Node lines are passed over: they must have been defined before. `record` is scratch space.
    #[inline]
    pub fn records(
        &self,
        text: &[u8],
        metadata: &Metadata,
        record: &mut RecordBuf,
        mut each: impl FnMut(usize, Result<Line<'_>, Problem>),
    ) {
        let mut cursor = Cursor(text);
        let mut attributes = Vec::new();
        while !cursor.0.is_empty() {
            let offset = text.len() - cursor.0.len();
            let problem = if cursor.eat(b"__rec=ctx") {
                match self.fields(&mut cursor, &mut attributes, record) {
                    Ok(()) if cursor.eat_line_end() => {
                        each(offset, Ok(Line::Snapshot(record.view())));
                        continue;
                    }
                    unfinished => unfinished.err().unwrap_or(Problem::Malformed("the end of the line")),
                }
            } else if cursor.eat(b"__rec=globals") {
                match self.fields(&mut cursor, &mut attributes, record) {
                    Ok(()) if cursor.eat_line_end() || cursor.0.is_empty() && self.is_whole(record, metadata) => {
                        each(offset, Ok(Line::Globals(record.view())));
                        continue;
                    }
                    unfinished => unfinished.err().unwrap_or(Problem::Malformed("the end of the line")),
                }
            } else if cursor.eat(NODE_START) {
                cursor.skip_line();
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
    fn is_whole(&self, record: &RecordBuf, metadata: &Metadata) -> bool {
        let is_global = |id| metadata.attribute(metadata.node(id).attribute).properties.has(Properties::GLOBAL);
        let Some(&last) = record.nodes.last() else { return false };
        record.view().values().len() == 0 && is_global(last) && (self.newest == last || !is_global(self.newest))
    }

    #[inline(always)]
    fn fields(
        &self,
        cursor: &mut Cursor<'_>,
        attributes: &mut Vec<(NodeId, Type)>,
        record: &mut RecordBuf,
    ) -> Result<(), Problem> {
        record.clear();
        attributes.clear();
        let mut values = 0;
        while cursor.eat(b",") {
            if cursor.eat(b"ref") {
                while cursor.eat(b"=") {
                    record.nodes.push(self.node(cursor.id()?)?);
                }
            } else if cursor.eat(b"attr") {
                while cursor.eat(b"=") {
                    attributes.push(self.attribute(cursor.id()?)?);
                }
            } else if cursor.eat(b"data") {
                while cursor.eat(b"=") {
                    let &(attribute, value_type) = attributes.get(values).ok_or(Problem::Uneven)?;
                    values += 1;
                    read_value(cursor, attribute, value_type, record)?;
                }
            } else {
                return Err(Problem::Malformed("ref, attr or data"));
            }
        }
        if values == attributes.len() { Ok(()) } else { Err(Problem::Uneven) }
    }
}

#[inline(always)]
fn read_value(
    cursor: &mut Cursor<'_>,
    attribute: NodeId,
    value_type: Type,
    record: &mut RecordBuf,
) -> Result<(), Problem> {
    if matches!(value_type, Type::Uint | Type::Int)
        && let Some(number) = cursor.plain_integer()
    {
        let is_signed = value_type == Type::Int && i64::try_from(number).is_ok();
        record.push(attribute, if is_signed { Value::Int(number as i64) } else { Value::Uint(number) });
        return Ok(());
    }
    let field = cursor.field();
    // Caliper writes nothing for a statistic that had no input.
    if field.is_empty() && !matches!(value_type, Type::String | Type::Usr) {
        return Ok(());
    }
    with_value(&field, value_type, |value| record.push(attribute, value))
}
