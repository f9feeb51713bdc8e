//! Reads any amount of `.cali` text on all cores, in bounded memory.
//!
//! One thread reads ahead and cuts the text into rounds of blocks. For each round, the node lines are parsed in
//! parallel and meanwhile defined in order; then the records are read in parallel, and their parts absorbed in order.

mod blocks;
mod sources;
mod trouble;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::Result;
use blocks::{Block, Cutter, Round};
use caliper_format::read::{self, Definition, Line, Problem, Stream};
use caliper_format::{Metadata, NodeId, Record, Records};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rayon::prelude::*;
pub(crate) use sources::Source;
use trouble::Trouble;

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

/// Lines whose ids all mean the same throughout.
struct Piece<'a> {
    source: usize,
    text: &'a [u8],
    first_line: u64,
}

/// What a piece held besides its snapshots.
#[derive(Default)]
struct Found {
    globals: Records,
    /// The first problems with their lines, and how many more there were.
    problems: Vec<(u64, Problem)>,
    more_problems: u64,
    /// Foreign lines before the first record: how many, and the first.
    leading: (u64, u64),
    /// Foreign lines that follow a globals record.
    trailing: u64,
    /// Whether the last record, if there is one, leaves a stream unfinished.
    is_inside: Option<bool>,
}

impl Found {
    /// Takes in the problem of the line at `offset`.
    #[cold]
    fn note(&mut self, problem: Problem, piece: &Piece<'_>, offset: usize, is_pipe: bool) {
        // What follows a node line is inside a stream.
        let is_chatter = || {
            let before = piece.text[..offset].trim_ascii_end();
            is_pipe && read::definitions(&before[memchr::memrchr(b'\n', before).unwrap_or(0)..]).next().is_none()
        };
        let line = || piece.first_line + count_lines(&piece.text[..offset]);
        match (problem, self.is_inside) {
            (Problem::Foreign, None) if is_chatter() => {
                self.leading = (self.leading.0 + 1, if self.leading.0 == 0 { line() } else { self.leading.1 });
            }
            (Problem::Foreign, Some(false)) if is_chatter() => self.trailing += 1,
            (problem, _) if self.problems.len() < trouble::SHOWN => self.problems.push((line(), problem)),
            _ => self.more_problems += 1,
        }
    }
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
    /// The sources that have begun and are not yet reported on, from the one with the number `first_open`.
    open: Vec<Open>,
    first_open: usize,
    outcome: Outcome,
}

type Definitions<'a> = Vec<(usize, u64, Result<Definition<'a>, Problem>)>;

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

/// A block's node lines, each with its offset and the number of lines before it, and the block's count of lines.
fn definitions(text: &[u8]) -> (Definitions<'_>, u64) {
    let (mut counted, mut lines) = (0, 0);
    let found = read::definitions(text).map(|(place, definition)| {
        let before = lines + if place.start > counted { count_lines(&text[counted..place.start]) } else { 0 };
        (counted, lines) = (place.end, before + 1);
        (place.start, before, definition)
    });
    let mut all = Vec::new();
    for definition in found {
        // Where there are a few there are mostly many, and growing would copy them each time.
        if all.len() == 16 {
            all.reserve((text.len() - definition.0).min(1 << 16) / 64);
        }
        all.push(definition);
    }
    (all, lines + count_lines(&text[counted..]))
}

impl<C: Consumer + Send> Reader<'_, C> {
    fn say(&self, message: &str) {
        self.progress.suspend(|| crate::command::say(self.options.tool, message));
    }

    fn round(&mut self, round: &Round) -> Result<()> {
        let text = |block: &Block| &round.text[block.place.clone()];
        let parsed: Vec<_> = round.blocks.iter().map(|block| LazyLock::new(move || definitions(text(block)))).collect();
        let taken = AtomicUsize::new(0);
        let parse_next = || parsed.get(taken.fetch_add(1, Ordering::Relaxed)).map(LazyLock::force).is_some();
        // This thread defines each block's nodes as soon as they are parsed, and parses too where it would have to wait.
        let in_order = parsed.iter().map(|block| {
            while LazyLock::get(block).is_none() && parse_next() {}
            &**block
        });
        let help = || parsed.par_iter().with_max_len(1).for_each(|_| _ = parse_next());
        let mut pieces = rayon::join(|| self.define(round, in_order), help).0?;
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
    fn define<'a>(
        &mut self,
        round: &'a Round,
        parsed: impl Iterator<Item = &'a (Definitions<'a>, u64)>,
    ) -> Result<Vec<Piece<'a>>> {
        let text = |block: &Block| &round.text[block.place.clone()];
        let mut pieces = Vec::new();
        for (block, (definitions, lines)) in round.blocks.iter().zip(parsed) {
            let (source, open) = (block.source, block.source - self.first_open);
            if open == self.open.len() {
                self.open.push(Open::default());
                if self.options.is_verbose {
                    self.say(&format!("Reading {}", self.sources[source].name()));
                }
            }
            let first_line = self.open[open].lines + 1;
            let (mut start, mut start_line) = (0, first_line);
            for &(offset, lines_before, ref definition) in definitions {
                let line = first_line + lines_before;
                if definition.as_ref().is_ok_and(|definition| self.open[open].stream.is_redefined_by(definition)) {
                    pieces.push(Piece { source, text: &text(block)[start..offset], first_line: start_line });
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
            pieces.push(Piece { source, text: &text(block)[start..], first_line: start_line });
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
        // Between two node lines of a concatenated stream there is often nothing else.
        pieces.retain(|piece| {
            !piece.text.is_empty()
                && read::definitions(piece.text).next().is_none_or(|(line, _)| line.len() < piece.text.len())
        });
        self.consumer.catch_up(self.metadata);
        let read = |piece: &Piece<'_>| self.read_piece(piece);
        let parts: Vec<_> = match &pieces[..] {
            [piece] => vec![read(piece)],
            _ => pieces.par_iter().with_max_len(1).map(read).collect(),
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
            &is_wanted,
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
    /// A round has no work for more.
    const MOST_THREADS: usize = 16;
    let (progress, started) = (ProgressBar::hidden(), Instant::now());
    let ((send_full, full), (send_empty, empty)) = (mpsc::sync_channel(0), mpsc::channel());
    let mut cutter = Cutter::new(sources, &progress);
    // The thread is not joined: after LIMIT or an error it may be waiting for a pipe.
    std::thread::Builder::new().spawn(move || {
        while cutter.next(empty.try_recv().ok()).is_some_and(|round| send_full.send(round).is_ok()) {}
    })?;
    let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(options.threads.map_or_else(cores, usize::from))
        .use_current_thread()
        .build()?;
    let mut reader = Reader {
        sources,
        options,
        progress: &progress,
        metadata,
        consumer,
        open: Vec::new(),
        first_open: 0,
        outcome: Outcome::default(),
    };
    let mut shows_progress = false;
    let outcome = full.iter().try_for_each(|round| {
        pool.install(|| reader.round(&round)).map_err(Some)?;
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
