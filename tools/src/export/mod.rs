//! `cali-export`: traces as timelines for other tools.

mod csv;
mod ctf;
mod json;
mod otf2;
mod pftrace;
pub(crate) mod statistics;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::PossibleValue;
use clap::{CommandFactory, ValueEnum};
pub(crate) use csv::Csv;
use indicatif::{ProgressBar, ProgressStyle};

use crate::command::{Common, Output, Usage, check_apart};
use crate::input::{self, Source};
use crate::timeline::{Sink, Timeline};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// Perfetto's protobuf, for ui.perfetto.dev
    Pftrace,
    /// Chrome's trace-event format, for Perfetto, chrome://tracing and Speedscope
    Json,
    /// The Open Trace Format 2, for Vampir and Scalasca. It needs libotf2
    Otf2,
    /// The Common Trace Format 1.8, a folder for babeltrace2 and Trace Compass
    Ctf,
    /// A row for each region, with the columns of rocprofv3
    Csv,
}

/// What `cali-export` can write.
#[derive(Clone, Copy, Debug)]
enum Target {
    Timeline(Format),
    Page,
}

impl ValueEnum for Target {
    fn value_variants<'a>() -> &'a [Target] {
        use {Format::*, Target::*};
        &[Timeline(Pftrace), Timeline(Json), Timeline(Otf2), Timeline(Ctf), Timeline(Csv), Page]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self {
            Target::Timeline(format) => format.to_possible_value(),
            Target::Page => {
                Some(PossibleValue::new("html").alias("htm").help("No timeline, but the page of the profile"))
            }
        }
    }
}

impl Format {
    /// Fails if the format cannot be written on this machine.
    pub fn check(self) -> Result<()> {
        if self == Format::Otf2 { otf2::check() } else { Ok(()) }
    }

    /// Creates the output. Without a path it is standard output.
    pub fn create(self, path: Option<&Path>, timeline: &Timeline) -> Result<Box<dyn Sink>> {
        let named = || path.ok_or_else(|| Usage("this format is several files, so it needs -o PATH".to_owned()));
        Ok(match self {
            Format::Pftrace => Box::new(pftrace::Pftrace::new(Output::open(path)?)),
            Format::Json => Box::new(json::Json::new(Output::open(path)?, timeline)),
            Format::Otf2 => Box::new(otf2::Otf2::create(named()?, timeline)?),
            Format::Ctf => Box::new(ctf::Ctf::create(named()?, timeline)?),
            Format::Csv => Box::new(Csv::new(Output::open(path)?, None, timeline)?),
        })
    }
}

/// Writes one format, with a progress bar on a terminal if that will take a while.
pub(crate) fn write(timeline: &Timeline, sink: &mut dyn Sink, allows_progress_bar: bool) -> Result<()> {
    let progress = match timeline.record_count {
        count @ 2_000_000.. if allows_progress_bar => ProgressBar::new(count),
        _ => ProgressBar::hidden(),
    };
    progress.set_style(ProgressStyle::with_template("{wide_bar} {percent}% written, {eta} left")?);
    let outcome = timeline.walk(sink, &progress);
    progress.finish_and_clear();
    outcome
}

/// The folder for what does not fit in memory: the output's, since the temporary one is often memory itself.
pub(crate) fn spool_folder(output: Option<&Path>) -> PathBuf {
    let is_file = |path: &&Path| path.metadata().map_or(true, |found| found.is_file() || found.is_dir());
    let around = output.filter(is_file).and_then(|path| std::path::absolute(path).ok());
    let existing = around.and_then(|path| path.ancestors().skip(1).find(|folder| folder.is_dir()).map(Path::to_owned));
    existing.filter(|folder| caliper_core::process::may_write(folder).is_ok()).unwrap_or_else(std::env::temp_dir)
}

/// Converts the traces of Caliper's event-trace recipe, and the CSV files of rocprofv3, to timelines, with all ranks and threads on one axis of time.
#[derive(Debug, clap::Parser)]
#[command(name = "cali-export", version = caliper::VERSION)]
#[command(after_help = "Example: cali-export --to pftrace -o run.pftrace trace*.cali")]
pub struct Arguments {
    /// The format. Without it, the end of the output's name decides
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    to: Option<Target>,
    #[command(flatten)]
    common: Common,
}

impl Arguments {
    /// Does what the flags say. Returns whether all input was whole.
    pub fn run(self) -> Result<bool> {
        if self.common.documents.print(Self::command())? {
            return Ok(true);
        }
        let path = self.common.output.as_deref().filter(|path| path.as_os_str() != "-");
        let Some(target) = self.to.or_else(|| Target::from_str(path?.extension()?.to_str()?, true).ok()) else {
            bail!(Usage("name a format with --to: pftrace, json, otf2, ctf, csv or html".to_owned()));
        };
        let options = input::Options {
            tool: "cali-export",
            threads: self.common.threads,
            is_verbose: false,
            allows_progress_bar: true,
        };
        let Target::Timeline(format) = target else { return self.write_page(&options) };
        let is_text = matches!(format, Format::Json | Format::Csv);
        if path.is_none() && !is_text && (format != Format::Pftrace || std::io::stdout().is_terminal()) {
            bail!(Usage("name the output with -o PATH".to_owned()));
        }
        format.check()?;
        let sources = Source::list_with_tables(&self.common.inputs)?;
        path.map_or(Ok(()), |path| check_apart(path, sources.iter().map(Source::metadata)))?;
        let timeline = Timeline::read(&sources, &options, spool_folder(path))?;
        write(&timeline, &mut *format.create(path, &timeline)?, path.is_some() || !std::io::stdout().is_terminal())?;
        Ok(!timeline.has_errors)
    }

    fn write_page(&self, options: &input::Options) -> Result<bool> {
        let sources = Source::list_with_tables(&self.common.inputs)?;
        if let Some(table) = sources.iter().find(|source| source.is_table()).map(Source::name) {
            bail!(Usage(format!("a page is made of .cali files, and {table} is CSV. --to pftrace makes its timeline")));
        }
        crate::query::write_page(&sources, options, self.common.open_output(sources.iter().map(Source::metadata))?)
    }
}
