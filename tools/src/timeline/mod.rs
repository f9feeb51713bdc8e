//! Traces as a timeline, of any size in bounded memory.
//!
//! Reading sorts the records into a [spool](spool) by process and thread. Only then are the globals known, which put each
//! stream on the common axis of time. Each format then gets one [walk](walk) over the spool.

pub(crate) mod activity;
mod clocks;
mod clues;
mod domain;
mod import;
mod layout;
mod meaning;
mod messages;
pub(crate) mod mpi;
mod pairing;
pub(crate) mod roles;
mod samples;
mod sink;
mod sorted;
mod sorting;
pub(crate) mod spool;
pub(crate) mod tables;
mod walk;

use std::path::PathBuf;

pub(crate) use activity::Activity;
use anyhow::{Result, bail};
use caliper_format::{Metadata, Record};
pub(crate) use clues::marked;
pub(crate) use domain::Domain;
use indicatif::ProgressBar;
use layout::Numbers;
pub(crate) use layout::Process;
pub(crate) use meaning::Name;
pub(crate) use sink::{Arguments, Message, Sink, Track, TrackKind};
use sorted::Sorted;
pub(crate) use sorting::Sorter;
use spool::{Chunk, Spool};
use tables::Tables;

use crate::command::say;
use crate::input::{self, Source};

/// How far clocks are put forward, so that no message arrives before it was sent.
struct Corrections {
    /// By process: from which time on by how much in all.
    steps: Sorted<u64>,
    /// The last step of each.
    totals: Vec<u64>,
}

impl Corrections {
    fn greatest(&self) -> u64 {
        self.totals.iter().copied().max().unwrap_or(0)
    }
}

pub(crate) struct Timeline {
    /// Where all waits that does not fit in memory.
    folder: PathBuf,
    corrections: Option<Corrections>,
    /// The greatest of any process.
    clock_error: u64,
    metadata: Metadata,
    spool: Spool,
    numbers: Numbers,
    pub processes: Vec<Process>,
    /// The rows that the imported ones are made of.
    pub tables: Tables,
    /// The times of the first and the last event.
    pub span: [u64; 2],
    /// Whether times count from 1970.
    pub has_epoch: bool,
    pub record_count: u64,
    /// How many ids of calls to a GPU's runtime each process may have.
    ids_per_process: u64,
    /// Whether some of the input could not be read.
    pub has_errors: bool,
}

/// No machine has been up for thirty years.
fn has_epoch(time: u64) -> bool {
    time > 30 * 365 * 86_400 * 1_000_000_000
}

impl Timeline {
    /// What does not fit in memory waits in `folder`.
    pub fn read(sources: &[Source], options: &input::Options, folder: PathBuf) -> Result<Timeline> {
        let (mut metadata, mut sorter) = (Metadata::default(), Sorter::new(Spool::new(folder.clone())));
        let (tables, streams): (Vec<_>, Vec<_>) = sources.iter().cloned().partition(Source::is_table);
        let has_errors =
            !streams.is_empty() && input::read_all(&streams, options, &mut metadata, &mut sorter)?.has_errors;
        let (tables, has_bad_rows) =
            import::read_all(&tables, options.tool, folder.clone(), &mut metadata, &mut sorter)?;
        let (has_errors, [timed, inclusive, untimed]) = (has_errors || has_bad_rows, sorter.counts);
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
        let mut timeline = Timeline { tables, ..Timeline::of(sorter, metadata, folder, has_errors) };
        if has_epoch(timeline.span[1]) && !timeline.has_epoch {
            say(
                options.tool,
                "rocprofv3's times count from the machine's start, so they lie decades before the others",
            );
        }
        if let correction @ mpi::LARGE_CORRECTION.. = mpi::put_in_order(&mut timeline)? {
            let seconds = correction as f64 / 1e9;
            say(
                options.tool,
                format_args!(
                    "clocks are put forward by up to {seconds:.3} s, so that no message arrives before it was sent"
                ),
            );
        }
        Ok(timeline)
    }

    /// That of the records which a sorter has got, with the times that their globals give them.
    pub fn of(sorter: Sorter, metadata: Metadata, folder: PathBuf, has_errors: bool) -> Timeline {
        let (Sorter { mut spool, parts, counts, greatest_correlation, .. }, mut numbers) = (sorter, Numbers::default());
        let processes = layout::processes(parts, &mut spool, &mut numbers);
        let lines = || processes.iter().flat_map(|process| &process.lines);
        let [first, last] = layout::span(lines().flat_map(|line| &line.chunks)).unwrap_or_default();
        let span = [lines().filter_map(|line| line.sampling).map(|sampling| sampling.from).fold(first, u64::min), last];
        Timeline {
            tables: Tables::new(folder.clone()),
            folder,
            corrections: None,
            clock_error: processes.iter().filter_map(|process| process.clock_error).max().unwrap_or(0),
            metadata,
            spool,
            numbers,
            processes,
            span,
            has_epoch: has_epoch(span[0]),
            ids_per_process: greatest_correlation.min(activity::GREATEST_ID),
            record_count: counts.iter().sum(),
            has_errors,
        }
    }

    fn correct(&mut self, corrections: Option<Corrections>) {
        self.corrections = corrections;
        self.span[1] = (0..self.processes.len()).map(|process| self.span_of(process)[1]).max().unwrap_or(0);
    }

    /// The times of the first and the last record of a process.
    fn span_of(&self, process: usize) -> [u64; 2] {
        let [first, last] =
            layout::span(self.processes[process].lines.iter().flat_map(|line| &line.chunks)).unwrap_or_default();
        [first, last.saturating_add(self.corrections.as_ref().map_or(0, |corrections| corrections.totals[process]))]
    }

    /// Calls `act` with the records of some chunks of a process, in the order of their corrected times.
    #[inline]
    fn records<'a>(
        &'a self,
        process: usize,
        chunks: impl IntoIterator<Item = &'a Chunk>,
        mut act: impl FnMut(u64, Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut steps, mut total) = (self.corrections.as_ref().map(|own| own.steps.read(process)).transpose()?, 0);
        self.spool.read(chunks, |time, record| {
            while let Some(steps) = &mut steps
                && let Some((_, step)) = steps.take_if(|from| from <= time)?
            {
                total = step;
            }
            act(time.saturating_add(total), record)
        })
    }

    /// Those that it may have slices of.
    pub fn domains(&self) -> impl Iterator<Item = Domain> {
        let is_defined = |name: &str| {
            [name.to_owned(), format!("event.begin#{name}")]
                .iter()
                .any(|name| self.metadata.find_attribute(name).is_some())
        };
        let has = move |domain| match domain {
            Domain::Marker => true,
            Domain::Samples => [samples::PC, domain::SAMPLED].into_iter().any(is_defined),
            Domain::Copy => ["rocm.bytes", "rocm.src.agent", "cupti.memcpy.kind"].into_iter().any(is_defined),
            _ => domain::CATEGORIES.iter().any(|(name, own, _)| *own == domain && is_defined(name)),
        };
        Domain::ALL.into_iter().filter(move |domain| has(*domain))
    }

    /// No call to a GPU's runtime has a greater id.
    pub fn greatest_id(&self) -> u64 {
        self.ids_per_process * self.processes.len() as u64
    }

    /// Gives all to a format, and finishes that. `progress` counts the records.
    pub fn walk(&self, sink: &mut dyn Sink, progress: &ProgressBar) -> Result<()> {
        walk::Walk::run(self, sink, progress)
    }
}
