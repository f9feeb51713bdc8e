//! Traces as a timeline, of any size in bounded memory.
//!
//! Reading sorts the records into a [spool](spool) by process and thread. Only then are the globals known, which put each
//! stream on the common axis of time. Each format then gets one [walk](walk) over the spool.

mod clues;
mod layout;
mod meaning;
mod messages;
mod pairing;
pub(crate) mod roles;
mod sink;
mod sorting;
pub(crate) mod spool;
mod walk;

use std::path::PathBuf;

use anyhow::{Result, bail};
use caliper_format::Metadata;
pub(crate) use clues::marked;
use indicatif::ProgressBar;
use layout::Numbers;
pub(crate) use layout::Process;
pub(crate) use meaning::Name;
pub(crate) use sink::{Arguments, Message, Sink, Track, TrackKind};
use sorting::Sorter;
use spool::Spool;

use crate::command::say;
use crate::input::{self, Source};

pub(crate) struct Timeline {
    metadata: Metadata,
    spool: Spool,
    numbers: Numbers,
    pub processes: Vec<Process>,
    /// The times of the first and the last record.
    pub span: [u64; 2],
    /// Whether times count from 1970.
    pub has_epoch: bool,
    pub record_count: u64,
    /// Whether some of the input could not be read.
    pub has_errors: bool,
}

impl Timeline {
    /// What does not fit in memory waits in `folder`.
    pub fn read(sources: &[Source], options: &input::Options, folder: PathBuf) -> Result<Timeline> {
        let (mut metadata, mut sorter) = (Metadata::default(), Sorter::new(Spool::new(folder)));
        let has_errors = input::read_all(sources, options, &mut metadata, &mut sorter)?.has_errors;
        let Sorter { mut spool, parts, counts: [timed, inclusive, untimed], .. } = sorter;
        if timed + inclusive == 0 && untimed > 0 {
            bail!(
                "no record has a time: this is a profile, or a trace without a timer. Record one with CALI_CONFIG=event-trace"
            );
        } else if timed + inclusive == 0 && has_errors {
            bail!("nothing could be read, so nothing is written");
        } else if inclusive > 0 {
            say(
                options.tool,
                "a trace has only the lengths of its regions, so each is placed as early as it can have been",
            );
        } else if untimed > 0 {
            say(options.tool, format_args!("{untimed} records have no time, so they are left out or take none"));
        }
        let (has_epoch, mut numbers) = (parts.iter().any(|part| part.facts.start.is_some()), Numbers::default());
        let processes = layout::processes(parts, &mut spool, &mut numbers);
        let span = layout::span(processes.iter().flat_map(|process| &process.lines).flat_map(|line| &line.chunks))
            .unwrap_or_default();
        Ok(Timeline {
            metadata,
            spool,
            numbers,
            processes,
            span,
            has_epoch,
            record_count: timed + inclusive + untimed,
            has_errors,
        })
    }

    /// Whether it has calls to MPI.
    pub fn has_mpi(&self) -> bool {
        self.metadata.find_attribute(meaning::MPI_FUNCTION).is_some()
    }

    /// Gives all to a format, and finishes that. `progress` counts the records.
    pub fn walk(&self, sink: &mut dyn Sink, progress: &ProgressBar) -> Result<()> {
        walk::Walk::run(self, sink, progress)
    }
}
