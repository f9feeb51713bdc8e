//! Reads any amount of `.cali` text on all cores, in bounded memory.
//!
//! One thread reads ahead, cuts the text into rounds of blocks, and parses the node lines. For each round, the nodes
//! are defined in order; then the records are read in parallel, and their parts absorbed in order.

mod blocks;
mod nodes;
mod pieces;
mod sources;
mod trouble;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use blocks::{Cutter, Round};
use caliper_format::read::{Hints, Line, Problem, Stream};
use caliper_format::{Metadata, NodeId, Record, Records};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use nodes::{NodeLine, Outline, Outlined};
use pieces::{Found, Piece};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
pub(crate) use sources::Source;
use trouble::Trouble;

/// A round has no work for more.
const MOST_THREADS: usize = 16;
/// Fewer bytes of records are read in about the time that it takes to wake another thread and wait for it.
const WORTH_SHARING: usize = 200 << 10;

/// What is done with the records.
pub(crate) trait Consumer: Sync {
    type Batch<'a>
    where
        Self: 'a;
    type Part: Send;

    /// Hears of each node line.
    fn node(&mut self, _id: NodeId) {}
    fn catch_up(&mut self, _metadata: &mut Metadata) {}
    /// Whether snapshots need their immediate values of this attribute.
    fn reads(&self, _attribute: NodeId, _metadata: &Metadata) -> bool {
        true
    }
    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Self::Batch<'a>;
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
}

/// The state of one source.
#[derive(Default)]
struct Open {
    stream: Stream,
    lines: u64,
    is_inside: bool,
    trouble: Trouble,
}

struct Reader<'a, C> {
    sources: &'a [Source],
    options: &'a Options,
    progress: &'a ProgressBar,
    metadata: &'a mut Metadata,
    consumer: &'a mut C,
    /// It is started once there is work to share.
    pool: Option<ThreadPool>,
    /// The sources that have begun and are not yet reported on, from the one with the number `first_open`.
    open: Vec<Open>,
    first_open: usize,
    outcome: Outcome,
}

impl<C: Consumer + Send> Reader<'_, C> {
    fn say(&self, message: &str) {
        self.progress.suspend(|| crate::command::say(self.options.tool, message));
    }

    fn round(&mut self, round: &Round, outlines: &[Outline<'_>]) -> Result<()> {
        let mut pieces = self.define(round, outlines)?;
        self.read_pieces(&mut pieces)?;
        let ended: Vec<_> = round.blocks.iter().filter_map(|block| block.end.as_ref()).collect();
        for (stop, mut open) in ended.iter().zip(self.open.drain(..ended.len()).collect::<Vec<_>>()) {
            open.stream.finish().into_iter().for_each(|(line, problem)| open.trouble.add(line, problem));
            self.report(&open.trouble, stop.as_ref());
            self.first_open += 1;
        }
        Ok(())
    }

    /// Defines a round's nodes, and returns the pieces that are still to be read.
    fn define<'a>(&mut self, round: &'a Round, outlines: &'a [Outline<'a>]) -> Result<Vec<Piece<'a>>> {
        let mut pieces = Vec::new();
        for (block, Outline { nodes, stretches, lines }) in round.blocks.iter().zip(outlines) {
            let (source, open) = (block.source, block.source - self.first_open);
            if open == self.open.len() {
                self.open.push(Open::default());
                if self.options.is_verbose {
                    self.say(&format!("Reading {}", self.sources[source].name()));
                }
            }
            let piece =
                |place, first_line| Piece::new(source, &round.text[block.place.clone()], stretches, place, first_line);
            let first_line = self.open[open].lines + 1;
            let (mut start, mut start_line) = (0, first_line);
            for &NodeLine { offset, lines_before, ref definition } in nodes {
                let line = first_line + lines_before;
                if definition.as_ref().is_ok_and(|definition| self.open[open].stream.is_redefined_by(definition)) {
                    pieces.extend(piece(start..offset, start_line));
                    self.read_pieces(&mut pieces)?;
                    (start, start_line) = (offset, line);
                }
                let Open { stream, trouble, .. } = &mut self.open[open];
                let mut report = |line, added| match added {
                    Ok(id) => self.consumer.node(id),
                    Err(problem) => trouble.add(line, problem),
                };
                match definition {
                    Ok(definition) => stream.define(definition.borrowed(), line, self.metadata, report),
                    Err(problem) => report(line, Err(problem.clone())),
                }
            }
            pieces.extend(piece(start..block.place.len(), start_line));
            self.open[open].lines += lines;
        }
        Ok(pieces)
    }

    fn report(&mut self, trouble: &Trouble, stop: Option<&String>) {
        let (errors, remark) = trouble.messages(&self.sources[self.first_open], stop);
        errors.iter().chain(&remark).for_each(|message| self.say(message));
        self.outcome.has_errors |= !errors.is_empty();
    }

    fn read_pieces(&mut self, pieces: &mut Vec<Piece<'_>>) -> Result<()> {
        self.consumer.catch_up(self.metadata);
        let is_shared =
            pieces.len() > 1 && pieces.iter().map(|piece| piece.record_bytes).sum::<usize>() > WORTH_SHARING;
        if is_shared && self.pool.is_none() {
            let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            let threads = self.options.threads.map_or_else(cores, usize::from);
            self.pool = Some(ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build()?);
        }
        let read = |piece: &Piece<'_>| self.read_piece(piece);
        let parts: Vec<_> = match self.pool.as_ref().filter(|_| is_shared) {
            Some(pool) => pool.install(|| pieces.par_iter().with_max_len(1).map(read).collect()),
            None => pieces.iter().map(read).collect(),
        };
        for (piece, (part, found)) in pieces.drain(..).zip(parts) {
            self.consumer.enter(piece.source);
            self.consumer.absorb(part, self.metadata)?;
            found.globals.iter().for_each(|record| self.outcome.globals.push(record));
            let Open { is_inside, trouble, .. } = &mut self.open[piece.source - self.first_open];
            let (mut more, (leading, line)) = (found.more_problems, found.leading);
            if leading > 0 && *is_inside {
                trouble.add(line, Problem::Foreign);
                more += leading - 1;
            } else {
                trouble.chatter += leading;
            }
            found.problems.into_iter().for_each(|(line, problem)| trouble.add(line, problem));
            (trouble.count, trouble.chatter) = (trouble.count + more, trouble.chatter + found.trailing);
            trouble.has_records |= found.is_inside.is_some();
            *is_inside = found.is_inside.unwrap_or(*is_inside);
        }
        Ok(())
    }

    fn read_piece(&self, piece: &Piece<'_>) -> (C::Part, Found) {
        let (mut batch, mut found) = (self.consumer.batch(self.metadata), Found::default());
        let is_pipe = matches!(self.sources[piece.source], Source::StandardInput);
        let stream = &self.open[piece.source - self.first_open].stream;
        let is_wanted = |attribute| self.consumer.reads(attribute, self.metadata);
        stream.records_with(
            piece.text,
            self.metadata,
            Hints { is_wanted: &is_wanted, node_lines: piece.node_lines, offset: piece.offset },
            #[inline(always)]
            |offset, read| match read {
                Ok(Line::Snapshot { record, shape }) => {
                    C::add(&mut batch, record, shape);
                    found.is_inside = Some(true);
                }
                Ok(Line::Globals(record)) => {
                    C::add_globals(&mut batch, record);
                    found.globals.push(record);
                    found.is_inside = Some(false);
                }
                Err(problem) => found.note(problem, piece, offset, is_pipe),
            },
        );
        (C::finish(batch), found)
    }
}

fn show_progress(progress: &ProgressBar, sources: &[Source]) {
    let total: Option<u64> =
        sources.iter().map(|source| source.metadata().ok().filter(|file| file.is_file()).map(|file| file.len())).sum();
    let layout =
        if total.is_some() { "{wide_bar} {bytes}/{total_bytes}, {eta} left" } else { "{spinner} {bytes} read" };
    total.into_iter().for_each(|total| progress.set_length(total));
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
    let ((send_full, full), (send_empty, empty)) = (mpsc::sync_channel(0), mpsc::channel());
    let mut cutter = Cutter::new(sources, &progress);
    // The thread is not joined: after LIMIT or an error it may be waiting for a pipe.
    std::thread::Builder::new().spawn(move || {
        let old = || empty.try_recv().ok().map(Outlined::into_owner);
        while cutter.next(old()).is_some_and(|round| send_full.send(Outlined::from(round)).is_ok()) {}
    })?;
    let mut reader = Reader {
        sources,
        options,
        progress: &progress,
        metadata,
        consumer,
        pool: None,
        open: Vec::new(),
        first_open: 0,
        outcome: Outcome::default(),
    };
    let mut shows_progress = false;
    let outcome = full.iter().try_for_each(|round| {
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
    if let Some(unfinished) = reader.open.pop().filter(|open| open.trouble.count > 0) {
        reader.report(&unfinished.trouble, None);
    }
    outcome.err().flatten().map_or(Ok(reader.outcome), Err)
}
