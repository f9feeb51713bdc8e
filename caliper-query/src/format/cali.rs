//! The cali format: a stream that can be read again.

use std::io::{self, Write};

use caliper_format::{Metadata, Record, Writer};

use super::spec::{Ending, FormatSpec, Formatter, Intake};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "cali",
    description: "A .cali stream, which can be queried again",
    extension: "cali",
    options: &[],
    create: Ok(|_, _| Box::new(Cali::default())),
};

#[derive(Debug, Default)]
struct Cali(Writer);

impl Formatter for Cali {
    fn intake(&self) -> Intake {
        Intake::Rows
    }

    fn needs_globals(&self) -> bool {
        true
    }

    fn print(&mut self, row: Record<'_>, metadata: &Metadata, text: &mut Vec<u8>) -> io::Result<bool> {
        self.0.snapshot(metadata, row, text);
        Ok(true)
    }

    fn finish(mut self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        let mut text = Vec::new();
        if !ending.globals.is_empty() {
            self.0.globals(ending.metadata, ending.merged_globals().view(), &mut text);
        }
        out.write_all(&text)
    }
}
