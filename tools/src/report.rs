//! `cali-report`: explains a run.

use std::path::PathBuf;

use anyhow::{Result, bail};
use caliper_format::read::Streams;
use caliper_format::{Metadata, Record, names};
use caliper_profile::report::{Report, Reporter};
use clap::{CommandFactory, Parser, ValueEnum};

use crate::command::{Common, Usage};
use crate::export::spool_folder;
use crate::input::{self, Consumer, Source};
use crate::scaling;
use crate::timeline::spool::Spool;
use crate::timeline::{Sorter, Timeline, mpi};

const TOOL: &str = "cali-report";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A screen or two, for a terminal
    #[value(alias = "txt")]
    Text,
    /// One object, with all rows. Times are seconds
    Json,
    /// A page with charts, the tree of calls and a flame graph
    #[value(alias = "htm")]
    Html,
}

/// Explains a run: what stands out, where the time went, and its regions, functions, processes, memory and files.
#[derive(Debug, Parser)]
#[command(name = TOOL, version = caliper::VERSION)]
#[command(after_help = "Example: cali-run -o job -- ./app && cali-report -o job.html job.cali

It shows whatever a profile or a trace has. The files of single ranks are one run, and of several runs it shows the mean.
With --scaling it compares runs of different sizes: cali-report --scaling n1/ n2/ n4/")]
pub struct Arguments {
    /// Without it, the end of the output's name decides, or else it is text
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<Format>,
    /// Show so many rows in the main tables of the text, and not 10
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    #[command(flatten)]
    scaling: scaling::Flags,
    #[command(flatten)]
    common: Common,
}

struct Reader {
    sources: Vec<Source>,
    /// How many of them have begun.
    begun: usize,
    /// The last, until it has given a record.
    entered: Option<usize>,
    has_records: bool,
    reporter: Reporter,
    /// Where the records of a trace wait.
    folder: PathBuf,
    /// From when the input is seen to be a trace that may be needed, until there is no room for it.
    trace: Option<Result<Sorter>>,
    /// Whether the sources are files. Only then can a trace wait for its first call to MPI before it is kept.
    can_read_again: bool,
    /// Whether records of files have come before that, so that it takes another reading.
    has_missed_records: bool,
}

fn has_offsets(metadata: &Metadata) -> bool {
    [names::OFFSET.current, names::OFFSET.classic].iter().any(|name| metadata.find_attribute(name).is_some())
}

impl Consumer for Reader {
    type Batch<'a> = (Streams, Option<<Sorter as Consumer>::Batch<'a>>);
    type Part = (Streams, Option<<Sorter as Consumer>::Part>);

    fn catch_up(&mut self, metadata: &mut Metadata) {
        let is_wanted = !self.can_read_again || mpi::has_calls(metadata) && !self.has_missed_records;
        if self.trace.is_none() && is_wanted && has_offsets(metadata) {
            self.trace = Some(Ok(Sorter::new(Spool::new(self.folder.clone()))));
        }
        if let Some(Ok(sorter)) = &mut self.trace {
            sorter.catch_up(metadata);
        }
    }

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Self::Batch<'a> {
        (Streams::default(), self.trace.iter().flatten().next().map(|sorter| sorter.batch(metadata)))
    }

    fn add((streams, of_trace): &mut Self::Batch<'_>, record: Record<'_>, shape: Option<usize>) {
        streams.push(record, false);
        if let Some(batch) = of_trace {
            Sorter::add(batch, record, shape);
        }
    }

    fn add_globals((streams, of_trace): &mut Self::Batch<'_>, record: Record<'_>) {
        streams.push(record, true);
        if let Some(batch) = of_trace {
            Sorter::add_globals(batch, record);
        }
    }

    fn finish((streams, of_trace): Self::Batch<'_>) -> Self::Part {
        (streams, of_trace.map(Sorter::finish))
    }

    fn absorb(&mut self, (part, of_trace): Self::Part, metadata: &mut Metadata) -> Result<()> {
        if self.can_read_again && self.trace.is_none() && part.iter().next().is_some() {
            self.has_missed_records = true;
        }
        if let (Some(Ok(sorter)), Some(block)) = (&mut self.trace, of_trace)
            && let Err(error) = sorter.absorb(block, metadata)
        {
            self.trace = Some(Err(error));
        }
        self.reporter.catch_up(metadata);
        for (record, is_globals) in part.iter() {
            // A file that has no records is no run.
            if let Some(source) = self.entered.take() {
                self.reporter.begin_source(&self.sources[source].name());
            }
            self.has_records = true;
            if is_globals { self.reporter.end_stream(record, metadata) } else { self.reporter.add(record, metadata) }
        }
        Ok(())
    }

    fn enter(&mut self, source: usize) {
        if let Some(Ok(sorter)) = &mut self.trace {
            sorter.enter(source);
        }
        if std::mem::replace(&mut self.begun, source + 1) <= source {
            self.entered = Some(source);
        }
    }
}

impl Arguments {
    /// Also returns whether all input was whole.
    fn report(&self, sources: &[Source], options: &input::Options) -> Result<(Report, bool)> {
        let (reporter, mut metadata, folder) =
            (Reporter::default(), Metadata::default(), spool_folder(self.common.output.as_deref()));
        let is_file = |source: &Source| {
            !matches!(source, Source::StandardInput) && source.metadata().ok().is_none_or(|file| file.is_file())
        };
        let mut reader = Reader {
            sources: sources.to_vec(),
            begun: 0,
            entered: None,
            has_records: false,
            reporter,
            folder,
            trace: None,
            can_read_again: sources.iter().all(is_file),
            has_missed_records: false,
        };
        let read = input::read_all(sources, options, &mut metadata, &mut reader)?;
        if !reader.has_records {
            bail!("there is nothing to report");
        }
        let mut report = reader.reporter.finish();
        if mpi::has_calls(&metadata) && has_offsets(&metadata) {
            let trace = reader.trace.unwrap_or_else(|| {
                let mut sorter = Sorter::new(Spool::new(reader.folder.clone()));
                metadata = Metadata::default();
                input::read_all(sources, options, &mut metadata, &mut sorter).map(|_| sorter)
            });
            let timeline = trace.map(|sorter| Timeline::of(sorter, metadata, reader.folder, read.has_errors));
            if let Err(error) = timeline.and_then(|timeline| mpi::explain(timeline, &mut report)) {
                report.warn(format!("What the trace says of the ranks is left out: {error:#}."));
            }
        }
        read.losses.into_iter().rev().for_each(|loss| report.warn(loss));
        // A region whose inner rows are missing would seem to have their time.
        if read.has_errors {
            report.findings.clear();
        }
        Ok((report, !read.has_errors))
    }

    fn write_scaling(&self, format: Format) -> Result<bool> {
        let (scaling, mut output) =
            self.scaling.study(TOOL, &self.common, |sources, options| Ok(self.report(sources, options)?.0))?;
        output.with(|out| match format {
            Format::Text => scaling.write_text(self.top.map(|top| top as usize), out),
            Format::Json => scaling.write_json(out),
            Format::Html => scaling.write_html(out),
        })?;
        output.finish(&[]).map(|()| true)
    }

    /// Returns whether all input was whole.
    pub fn run(&self) -> Result<bool> {
        if self.common.documents.print(Self::command())? {
            return Ok(true);
        }
        let by_name = || Format::from_str(self.common.output.as_ref()?.extension()?.to_str()?, true).ok();
        let format = self.format.or_else(by_name).unwrap_or(Format::Text);
        if self.top.is_some() && format != Format::Text {
            bail!(Usage("--top is only for the text: the JSON and the page have all rows".to_owned()));
        }
        if self.scaling.is_on() {
            return self.write_scaling(format);
        }
        let sources = Source::list(&self.common.inputs)?;
        let mut output = self.common.open_output(sources.iter().map(Source::metadata))?;
        let options =
            input::Options { tool: TOOL, threads: self.common.threads, is_verbose: false, allows_progress_bar: true };
        let (report, is_whole) = self.report(&sources, &options)?;
        output.with(|out| match format {
            Format::Text => report.write_text_with(self.top.map(|top| top as usize), out),
            Format::Json => report.write_json(out),
            Format::Html => report.write_html(out),
        })?;
        output.finish(&[])?;
        Ok(is_whole)
    }
}
