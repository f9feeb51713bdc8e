//! `cali2traceevent`: the flags and the output of Caliper's script of that name.

mod events;
mod parts;
mod reading;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail};
use caliper_format::{Metadata, names};
use clap::CommandFactory;
use reading::Reader;

use crate::command::{Documents, Output, check_apart, refuse_page, say};
use crate::export::spool_folder;
use crate::input::{self, Source};
use crate::timeline::spool::Spool;

/// Converts traces to Chrome's trace-event format, as Caliper's cali2traceevent.py does. cali-export does more.
#[derive(Debug, clap::Parser)]
#[command(name = "cali2traceevent", version = caliper::VERSION)]
pub struct Arguments {
    /// Traces, and last the output if its name ends in .json. Without that, standard output is written
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write to this file. All of the other files are then traces
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Make a counter of these attributes' values
    #[arg(long, value_name = "GROUP=ATTRIBUTE,...")]
    counters: Vec<String>,
    /// Indent the output
    #[arg(long)]
    pretty: bool,
    /// Shift the processes so that their records with ts.sync have one time
    #[arg(long)]
    sync: bool,
    /// Sort the records by time, which is always done
    #[arg(long)]
    sort: bool,
    /// Attributes that number processes, before mpi.rank
    #[arg(long, value_name = "ATTRIBUTE,...", value_delimiter = ',')]
    pid_attributes: Vec<String>,
    /// Attributes that number threads, before omp.thread.id and pthread.id
    #[arg(long, value_name = "ATTRIBUTE,...", value_delimiter = ',')]
    tid_attributes: Vec<String>,
    /// Name each file as it is read
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    documents: Documents,
}

impl Arguments {
    /// Does what the flags say. Returns whether all input was whole.
    pub fn run(mut self) -> Result<bool> {
        if self.documents.print(Self::command())? {
            return Ok(true);
        }
        refuse_page(self.output.as_deref().or(self.files.last().map(PathBuf::as_path)))?;
        let (started, has_several) = (Instant::now(), self.files.len() > 1);
        let is_output =
            |last: &mut PathBuf| has_several && last.extension().is_some_and(|end| end.eq_ignore_ascii_case("json"));
        let path = self.output.take().or_else(|| self.files.pop_if(is_output));
        let sources = Source::list(&self.files)?;
        path.as_ref().map_or(Ok(()), |path| check_apart(path, sources.iter().map(Source::metadata)))?;
        let options = input::Options {
            tool: "cali2traceevent",
            threads: None,
            is_verbose: self.verbose,
            allows_progress_bar: true,
        };
        let (mut metadata, mut reader) = (Metadata::default(), Reader::new(Spool::new(spool_folder(path.as_deref()))));
        let read = input::read_all(&sources, &options, &mut metadata, &mut reader)?;
        if read.has_errors && reader.files.iter().all(|file| file.is_empty) {
            bail!("nothing could be read, so nothing is written");
        }
        if reader.files.iter().all(|file| file.is_empty) && metadata.find_attribute(names::DURATION.classic).is_some() {
            say(options.tool, format_args!("warning: no record has time.offset: {}", names::WHY_NO_OFFSET));
        }
        let count = events::write(&self, reader, &read.globals, &metadata, Output::open(path.as_deref())?)?;
        eprintln!("Done. {count} records written. Total {:.2}s.", started.elapsed().as_secs_f64());
        Ok(!read.has_errors)
    }
}
