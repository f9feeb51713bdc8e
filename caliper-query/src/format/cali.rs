//! The cali format: a stream that can be read again.

use std::io::{self, Write};

use caliper_format::{Metadata, Record, RecordBuf, Writer, globals};

use super::spec::{Ending, FormatSpec, Formatter, Intake};

pub(super) static SPEC: FormatSpec = FormatSpec {
    name: "cali",
    description: "A .cali stream, which can be queried again",
    extension: "cali",
    options: &[],
    create: Ok(|_, query| Box::new(Cali { writer: Writer::default(), chooses_ranks: query.chooses_ranks() })),
};

#[derive(Debug)]
struct Cali {
    writer: Writer,
    /// Whether the result is of fewer ranks than the globals of the input say.
    chooses_ranks: bool,
}

impl Formatter for Cali {
    fn intake(&self) -> Intake {
        Intake::Rows
    }

    fn needs_globals(&self) -> bool {
        true
    }

    fn print(&mut self, row: Record<'_>, metadata: &Metadata, text: &mut Vec<u8>) -> io::Result<bool> {
        self.writer.snapshot(metadata, row, text);
        Ok(true)
    }

    fn finish(mut self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        let (mut run, mut text) = (RecordBuf::default(), Vec::new());
        let still_holds = |id| !self.chooses_ranks || ending.metadata.attribute(id).name != globals::RANKS;
        run.assign(ending.merged_globals().view(), still_holds);
        if !ending.globals.is_empty() {
            self.writer.globals(ending.metadata, run.view(), &mut text);
        }
        out.write_all(&text)
    }
}
