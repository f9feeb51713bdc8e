//! Reads any amount of `.cali` text on all cores, in bounded memory.
//!
//! One thread reads ahead, cuts the text into rounds of blocks, and parses the node lines. For each round, the nodes
//! are defined in order; then the records are read in parallel, and their parts absorbed in order.

mod blocks;
mod nodes;
mod passages;
mod pieces;
mod reader;
mod sources;
mod trouble;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use blocks::Cutter;
use caliper_format::{Metadata, NodeId, Record, Records};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use nodes::{Outlined, Outliner};
use reader::Reader;
pub(crate) use sources::Source;

/// What is done with the records.
pub(crate) trait Consumer: Sync {
    type Batch<'a>
    where
        Self: 'a;
    type Part: Send;
    /// Whether this is a quick look for the globals. It may miss snapshots, and leaves problems to the next reading.
    const IS_PREVIEW: bool = false;

    /// Hears of each node line.
    fn node(&mut self, _id: NodeId) {}
    fn catch_up(&mut self, _metadata: &mut Metadata) {}
    /// Whether snapshots need their immediate values of this attribute.
    fn reads(&self, _attribute: NodeId, _metadata: &Metadata) -> bool {
        true
    }
    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Self::Batch<'a>;
    /// Hears where the batch's records begin: the number of the source, and the line. Each reading cuts in the same places.
    fn locate(_batch: &mut Self::Batch<'_>, _start: (usize, u64)) {}
    fn add(batch: &mut Self::Batch<'_>, record: Record<'_>, shape: Option<usize>);
    /// Hears of the globals record that ends a stream.
    fn add_globals(_batch: &mut Self::Batch<'_>, _record: Record<'_>) {}
    fn finish(batch: Self::Batch<'_>) -> Self::Part;
    /// Hears which source the next part is of.
    fn enter(&mut self, _source: usize) {}
    fn absorb(&mut self, part: Self::Part, metadata: &mut Metadata) -> Result<()>;

    /// Whether more input would change nothing.
    fn is_satisfied(&self) -> bool {
        false
    }
}

/// How to read.
pub(crate) struct Options {
    pub tool: &'static str,
    pub threads: Option<u16>,
    pub is_verbose: bool,
    pub allows_progress_bar: bool,
}

/// What reading leaves behind.
#[derive(Default)]
pub(crate) struct Outcome {
    /// The globals record of each stream.
    pub globals: Records,
    pub has_errors: bool,
    /// A sentence for each of the first sources that are not whole.
    pub losses: Vec<String>,
}

fn show_progress(progress: &ProgressBar, sources: &[Source]) {
    let total: Option<u64> =
        sources.iter().map(|source| source.metadata().ok().filter(|file| file.is_file()).map(|file| file.len())).sum();
    let layout =
        if total.is_some() { "{wide_bar} {bytes}/{total_bytes}, {eta} left" } else { "{spinner} {bytes} read" };
    if let Some(total) = total {
        progress.set_length(total);
    }
    progress.set_style(ProgressStyle::with_template(layout).unwrap_or_else(|_| ProgressStyle::default_bar()));
    progress.set_draw_target(ProgressDrawTarget::stderr());
}

/// Gives the records of all sources to `consumer`. Their problems are printed, and do not stop the reading.
pub(crate) fn read_all<C: Consumer + Send>(
    sources: &[Source],
    options: &Options,
    metadata: &mut Metadata,
    consumer: &mut C,
) -> Result<Outcome> {
    let (progress, started) = (ProgressBar::hidden(), Instant::now());
    let ((send_full, full), (send_empty, empty)) = (mpsc::sync_channel(1), mpsc::channel());
    let (mut cutter, mut outliner) = (Cutter::new(sources, &progress), Outliner::default());
    // There is work while the thread starts, and a small input needs none.
    let first = cutter.next(None).map(|round| outliner.outline(round));
    let has_more = cutter.has_more();
    let read_ahead = move || {
        let old = || empty.try_recv().ok().map(Outlined::into_owner);
        while cutter.next(old()).is_some_and(|round| send_full.send(outliner.outline(round)).is_ok()) {}
    };
    // The thread is not joined: after LIMIT or an error it may be waiting for a pipe.
    has_more.then(|| std::thread::Builder::new().spawn(read_ahead)).transpose()?;
    let mut reader = Reader::new(sources, options, &progress, metadata, consumer);
    let mut shows_progress = false;
    let outcome = first.into_iter().chain(full).try_for_each(|round| {
        reader.round(round.borrow_owner(), round.borrow_dependent()).map_err(Some)?;
        // The reading thread may have finished.
        let _ = send_empty.send(round);
        if options.allows_progress_bar
            && started.elapsed() > Duration::from_secs(1)
            && !std::mem::replace(&mut shows_progress, true)
        {
            show_progress(&progress, sources);
        }
        if reader.consumer.is_satisfied() { Err(None) } else { Ok(()) }
    });
    progress.finish_and_clear();
    let read = reader.finish();
    outcome.err().flatten().map_or(Ok(read), Err)
}
