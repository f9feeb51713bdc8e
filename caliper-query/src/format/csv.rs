//! The csv format, as RFC 4180 has it but with plain line feeds.

use std::borrow::Cow;
use std::io::{self, Write};

use caliper_format::Value;
use caliper_format::text::push_exact;

use super::sheet::Sheet;
use super::spec::{FormatSpec, drain};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "csv",
    description: "A row for each record, for spreadsheets",
    extension: "csv",
    options: &[],
    create: Ok(|_, query| Sheet::formatter(query, print)),
};

/// A cell that a spreadsheet takes for text, and not for a formula.
pub fn as_text(name: &str) -> Cow<'_, str> {
    let is_formula = name.starts_with(['\t', '\r']) || name.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula { format!("'{name}").into() } else { name.into() }
}

fn push_row<'a>(out: &mut Vec<u8>, cells: impl IntoIterator<Item = Option<Value<'a>>>) {
    for (position, cell) in cells.into_iter().enumerate() {
        out.extend((position > 0).then_some(b','));
        match cell {
            // Quotes also keep a spreadsheet that splits at semicolons from finding a formula after one.
            Some(text @ Value::String(_)) => {
                out.push(b'"');
                out.extend_from_slice(as_text(&text.to_string()).replace('"', "\"\"").as_bytes());
                out.push(b'"');
            }
            Some(number) => push_exact(out, number),
            None => {}
        }
    }
    out.push(b'\n');
}

fn print(sheet: Sheet, out: &mut dyn Write) -> io::Result<()> {
    let (headings, mut text) = (sheet.headings(), Vec::new());
    if !headings.is_empty() {
        push_row(&mut text, headings.iter().map(|heading| Some(heading.title.as_str().into())));
    }
    sheet.each_row(|cells| {
        push_row(&mut text, cells.iter().copied());
        drain(&mut text, out)
    })?;
    out.write_all(&text)
}
