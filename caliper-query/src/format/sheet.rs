//! Rows as cells in typed columns. Which columns there are is known only after the last row, so the rows wait, beyond a
//! limit in a file with no name.

use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use caliper_format::text::push_exact;
use caliper_format::{Metadata, Record, Type, Value};
use hashbrown::{HashMap, HashSet};
use tempfile::SpooledTempFile;

use super::fields::{Content, Field, Selection, Shapes};
use super::spec::{Ending, Formatter, Intake};
use crate::{PATH, Query, Selected};

type SheetWriter = fn(Sheet, &mut dyn Write) -> io::Result<()>;

/// What the cells of a column have in common.
#[derive(Clone, Debug)]
pub struct Heading {
    /// No other column has it, in any letter case.
    pub title: String,
    /// `Bool`, `Int`, `Uint` if a number is too great for that, `Double` or `String`.
    pub value_type: Type,
}

#[derive(Debug)]
struct Column {
    name: String,
    title: String,
    is_selected: bool,
    /// A bit for each kind of value that it has had, from [`kind`].
    kinds: u8,
}

const FLAG: u8 = 1;
const SMALL: u8 = 2;
const NEGATIVE: u8 = 4;
const GREAT: u8 = 8;
const FRACTION: u8 = 16;
const TEXT: u8 = 32;

fn kind(value: Value<'_>) -> u8 {
    match value {
        Value::Bool(_) => FLAG,
        Value::Int(..0) => NEGATIVE,
        Value::Uint(number) if number > i64::MAX as u64 => GREAT,
        Value::Int(_) | Value::Uint(_) => SMALL,
        Value::Double(_) => FRACTION,
        _ => TEXT,
    }
}

/// Appends a cell: its column, its type, its bits or its length, and its text.
fn push_cell(out: &mut Vec<u8>, column: usize, value: Value<'_>) {
    let text = (kind(value) == TEXT && value.value_type() != Type::String).then(|| value.to_string());
    let (value_type, bits, bytes) = text.as_deref().map_or(value, Value::from).parts();
    out.extend((column as u32).to_ne_bytes());
    out.push(value_type as u8);
    out.extend((bits + bytes.len() as u64).to_ne_bytes());
    out.extend_from_slice(bytes);
}

fn take_cell<'a>(bytes: &mut &'a [u8]) -> Option<(usize, Value<'a>)> {
    let column = u32::from_ne_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize;
    let value_type = Type::from_number((*bytes.split_off_first()?).into())?;
    let bits = u64::from_ne_bytes(bytes.split_off(..8)?.try_into().ok()?);
    let text = bytes.split_off(..if value_type == Type::String { bits as usize } else { 0 })?;
    Some((column, Value::from_parts(value_type, bits, text)))
}

/// The cells of a shape that come from the tree, and where the others are.
type Plan = (Vec<u8>, Vec<(usize, Content)>);

/// See the module.
#[derive(Debug)]
pub struct Sheet {
    selection: Selection,
    columns: Vec<Column>,
    by_name: HashMap<(Option<usize>, String), usize>,
    shapes: Shapes<Plan>,
    /// Each is its length and its cells.
    rows: BufWriter<SpooledTempFile>,
    count: u64,
    row: Vec<u8>,
    write: SheetWriter,
}

impl Sheet {
    /// A format that gathers the rows, and has `write` print them.
    pub fn formatter(query: &Query, write: SheetWriter) -> Box<dyn Formatter> {
        let lacks_path = query.selects_everything() && query.selection(PATH).is_none();
        let named = query
            .selected
            .iter()
            .cloned()
            .chain(lacks_path.then(|| Selected { name: PATH.to_owned(), ..Selected::default() }));
        let selection = Selection::new(query, named.collect(), query.selects_everything(), &[]);
        let column = |(number, selected): (usize, &Selected)| Column {
            name: selected.name.clone(),
            title: selected.label().to_owned(),
            is_selected: number < query.selected.len(),
            kinds: 0,
        };
        Box::new(Sheet {
            columns: selection.named.iter().enumerate().map(column).collect(),
            by_name: selection
                .named
                .iter()
                .enumerate()
                .map(|(number, selected)| ((Some(number), selected.name.clone()), number))
                .collect(),
            selection,
            shapes: Shapes::default(),
            rows: BufWriter::with_capacity(1 << 16, SpooledTempFile::new(32 << 20)),
            count: 0,
            row: Vec::new(),
            write,
        })
    }

    /// Returns whether the record has any cell.
    fn add(&mut self, record: Record<'_>, metadata: &Metadata) -> io::Result<bool> {
        let Sheet { selection, columns, by_name, shapes, row, .. } = self;
        let mut column_of = |field: &Field<'_>, columns: &mut Vec<Column>| {
            *by_name.entry((field.selected, field.name.to_owned())).or_insert_with(|| {
                let alias = metadata.described(field.attribute.id, Metadata::ALIAS);
                let title = alias.map_or(field.label.to_owned(), |alias| alias.to_string());
                columns.push(Column { name: field.name.to_owned(), title, is_selected: false, kinds: 0 });
                columns.len() - 1
            })
        };
        let (fixed, others) = shapes.get(record, || {
            let mut plan = Plan::default();
            for field in selection.fields(record, metadata).into_iter().filter(|field| !selection.is_incidental(field))
            {
                let (column, mut text) = (column_of(&field, columns), Vec::new());
                if let Content::Immediate { .. } = field.content {
                    plan.1.push((column, field.content));
                    continue;
                }
                field.content.push(record, metadata, push_exact, &mut text);
                let value = field.content.single(record, metadata).unwrap_or(Value::String(&text));
                columns[column].kinds |= kind(value);
                push_cell(&mut plan.0, column, value);
            }
            let bytes = plan.0.len() + size_of_val(&plan.1[..]);
            (plan, bytes)
        });
        row.clone_from(fixed);
        for (column, value) in
            others.iter().filter_map(|(column, content)| Some((*column, content.single(record, metadata)?)))
        {
            columns[column].kinds |= kind(value);
            push_cell(row, column, value);
        }
        if row.is_empty() {
            return Ok(false);
        }
        self.count += 1;
        let kept = self.rows.write_all(&row.len().to_ne_bytes()).and_then(|()| self.rows.write_all(row));
        kept.map(|()| true).map_err(|error| io::Error::other(format!("the rows cannot wait in TMPDIR: {error}")))
    }

    fn shown(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| column.is_selected || column.kinds != 0)
    }

    /// From left to right.
    pub fn headings(&self) -> Vec<Heading> {
        let mut taken = HashSet::new();
        let heading = |(_, column): (usize, &Column)| {
            let numbered = (2..).map(|number| format!("{} {number}", column.title));
            let mut titles = [column.title.clone(), column.name.clone()].into_iter().chain(numbered);
            let value_type = match column.kinds {
                FLAG => Type::Bool,
                kinds if kinds == 0 || kinds & (FLAG | TEXT) != 0 => Type::String,
                kinds if kinds & (GREAT | FRACTION) == 0 => Type::Int,
                kinds if kinds & (NEGATIVE | FRACTION) == 0 => Type::Uint,
                _ => Type::Double,
            };
            Heading { title: titles.find(|title| taken.insert(title.to_lowercase())).unwrap_or_default(), value_type }
        };
        self.shown().map(heading).collect()
    }

    /// Calls `act` with the cells of each row. A value need not have its heading's type, but fits it.
    pub fn each_row(self, mut act: impl FnMut(&[Option<Value<'_>>]) -> io::Result<()>) -> io::Result<()> {
        let (mut places, width) = (vec![0; self.columns.len()], self.shown().count());
        self.shown().enumerate().for_each(|(place, (column, _))| places[column] = place);
        let mut file = self.rows.into_inner()?;
        file.rewind()?;
        let (mut file, mut length, mut row) =
            (BufReader::with_capacity(1 << 16, file), [0; size_of::<usize>()], self.row);
        (0..self.count).try_for_each(|_| {
            file.read_exact(&mut length)?;
            row.resize(usize::from_ne_bytes(length), 0);
            file.read_exact(&mut row)?;
            let (mut rest, mut cells) = (&row[..], vec![None; width]);
            std::iter::from_fn(|| take_cell(&mut rest))
                .for_each(|(column, value)| _ = cells[places[column]].get_or_insert(value));
            act(&cells)
        })
    }
}

impl Formatter for Sheet {
    fn intake(&self) -> Intake {
        Intake::Rows
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.selection.finder.catch_up(metadata);
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.selection.has_field(row, metadata, false)
    }

    fn print(&mut self, row: Record<'_>, metadata: &Metadata, _: &mut Vec<u8>) -> io::Result<bool> {
        self.add(row, metadata)
    }

    fn finish(self: Box<Self>, _: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        (self.write)(*self, out)
    }
}
