//! The last query of a report, from when it has all its records until it is printed with its remarks.

use std::io::{self, Write};

use caliper_format::{Metadata, RecordBuf, Records};
use caliper_query::{Notes, Run};

use super::pipeline::Pipeline;
use super::unmeasured::{self, Gaps};

pub(super) struct Summary<'a> {
    pub pipeline: &'a Pipeline,
    pub run: Run,
    pub gaps: Gaps,
    /// How many ranks the records are of.
    pub ranks: u32,
    has_rows: bool,
}

/// What the user should hear besides a report.
#[derive(Default)]
pub(super) struct Remarks {
    pub notes: Notes,
    /// The sentences on its empty cells, if its format does not show them and their causes are news.
    pub unmeasured: Vec<String>,
}

impl<'a> Summary<'a> {
    pub fn new(pipeline: &'a Pipeline, run: Run, gaps: Gaps, ranks: u32) -> Summary<'a> {
        Summary { pipeline, run, gaps, ranks, has_rows: false }
    }

    /// Passes the groups that it has on to the printer. No later record may belong to one of them.
    pub fn pass_groups(&mut self, metadata: &mut Metadata, out: &mut dyn Write) -> io::Result<()> {
        let Pipeline { local, last, rule, .. } = self.pipeline;
        self.run.pass_groups(metadata, out, |groups, metadata| {
            self.has_rows |= !groups.is_empty();
            self.gaps.clean(groups, last, rule.as_ref().filter(|_| local.is_none()), metadata)
        })
    }

    /// Prints the rest. In a table or a tree, the sentences on empty cells follow the rows. Other formats have them
    /// among the globals.
    pub fn print(
        mut self,
        mut globals: RecordBuf,
        metadata: &mut Metadata,
        out: &mut dyn Write,
        remarks: &mut Remarks,
    ) -> io::Result<()> {
        self.pass_groups(metadata, out)?;
        let (Pipeline { local, last, if_empty, .. }, mut all) = (self.pipeline, Records::default());
        let mut sentences = self.gaps.sentences(last, local.is_some(), self.ranks);
        let is_text = last.has_format("table") || last.has_format("tree");
        if !is_text {
            unmeasured::describe(&sentences, &mut globals, metadata);
            remarks.unmeasured.extend(sentences.drain(..).filter(|(_, is_told)| !is_told).map(|(text, _)| text));
        }
        let of_run = super::efficiency::sentence(globals.view(), metadata).filter(|_| is_text);
        all.push(globals.view());
        if is_text && !self.has_rows && !if_empty.is_empty() && !last.aggregations.is_empty() {
            let mut text = Vec::new();
            remarks.notes.extend(self.run.finish(metadata, &all, &mut text)?);
            // The last line has the headings, and any before it have the globals.
            let headings = memchr::memrchr(b'\n', text.trim_ascii_end()).map_or(0, |end| end + 1);
            out.write_all(&text[..headings])?;
            sentences = vec![(format!("The report has no rows, because {if_empty}."), false)];
        } else {
            remarks.notes.extend(self.run.finish(metadata, &all, out)?);
        }
        of_run.iter().chain(sentences.iter().map(|(sentence, _)| sentence)).try_for_each(|line| writeln!(out, "{line}"))
    }
}
