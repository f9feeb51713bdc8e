//! A table as columns that NumPy takes as they are. `pycaliper/_data_frame.py` reads it, and comes from the same build.
//!
//! | part | bytes |
//! | --- | --- |
//! | The header | A line of JSON: `rows`, and `columns` with `title`, `type` and `texts` |
//! | Each column | 8 for each row, which for text are a position in `texts`; then 1 for each row, which is 1 for no value |
//! | The classes | 8 for each row |

use std::io::{self, Write};

use caliper_format::{Metadata, Record, Type, Value};
use caliper_query::{Ending, FormatSpec, Formatter, Heading, Intake, Sheet};
use hashbrown::HashMap;
use serde_json::json;

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "columns",
    description: "For pycaliper.read",
    extension: "",
    options: &[],
    create: Ok(|_, query| Box::new(Classified { sheet: Sheet::formatter(query, write), classes: Vec::new() })),
};

/// A sheet, and the class of each of its rows. As a column, that would keep the rows that have nothing else.
#[derive(Debug)]
struct Classified {
    sheet: Box<dyn Formatter>,
    classes: Vec<u8>,
}

impl Formatter for Classified {
    fn intake(&self) -> Intake {
        self.sheet.intake()
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.sheet.catch_up(metadata);
    }

    fn shows(&mut self, row: Record<'_>, metadata: &Metadata) -> bool {
        self.sheet.shows(row, metadata)
    }

    fn print(&mut self, row: Record<'_>, metadata: &Metadata, text: &mut Vec<u8>) -> io::Result<bool> {
        let is_shown = self.sheet.print(row, metadata, text)?;
        if is_shown {
            let class = row.entries(metadata).find(|(id, _)| metadata.attribute(*id).name == super::CLASS);
            self.classes.extend(class.map_or(0, |(_, class)| class.parts().1).to_ne_bytes());
        }
        Ok(is_shown)
    }

    fn finish(self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        self.sheet.finish(ending, out)?;
        out.write_all(&self.classes)
    }
}

#[derive(Default)]
struct Column {
    values: Vec<u8>,
    is_missing: Vec<u8>,
    texts: Vec<String>,
    /// Of the texts, by their bytes, which need not be UTF-8.
    positions: HashMap<Vec<u8>, u64>,
}

impl Column {
    fn position(&mut self, bytes: &[u8]) -> u64 {
        *self.positions.entry_ref(bytes).or_insert_with(|| {
            self.texts.push(Value::String(bytes).to_string());
            self.texts.len() as u64 - 1
        })
    }

    fn push(&mut self, cell: Option<Value<'_>>, value_type: Type) {
        let bits = match (value_type, cell) {
            (_, None) => 0,
            (Type::String, Some(Value::String(bytes))) => self.position(bytes),
            (Type::String, Some(value)) => self.position(value.to_string().as_bytes()),
            (Type::Double, Some(value)) => value.as_double().unwrap_or(f64::NAN).to_bits(),
            (_, Some(value)) => value.parts().1,
        };
        self.values.extend(bits.to_ne_bytes());
        self.is_missing.push(cell.is_none().into());
    }
}

fn write(sheet: Sheet, out: &mut dyn Write) -> io::Result<()> {
    let (headings, mut rows) = (sheet.headings(), 0_u64);
    let mut columns = Vec::from_iter(headings.into_iter().map(|heading| (heading, Column::default())));
    sheet.each_row(|cells| {
        columns.iter_mut().zip(cells).for_each(|((heading, column), cell)| column.push(*cell, heading.value_type));
        rows += 1;
        Ok(())
    })?;
    let describe = |(Heading { title, value_type }, column): &(Heading, Column)| json!({"title": title, "type": value_type.name(), "texts": column.texts});
    writeln!(out, "{}", json!({"rows": rows, "columns": Vec::from_iter(columns.iter().map(describe))}))?;
    columns.iter().try_for_each(|(_, own)| out.write_all(&own.values).and_then(|()| out.write_all(&own.is_missing)))
}
