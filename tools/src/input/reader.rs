//! The work on each round: its nodes, its records, and what to say of each source that ends.

use std::sync::OnceLock;

use anyhow::Result;
use caliper_format::read::{Definition, Hints, Line, Problem, Stream};
use caliper_format::{Metadata, NodeId};
use hashbrown::HashMap;
use indicatif::ProgressBar;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::blocks::Round;
use super::nodes::{self, Outline};
use super::pieces::{Found, Piece};
use super::trouble::{SHOWN, Trouble};
use super::{Consumer, Options, Outcome, Source};

/// A round has no work for more.
const MOST_THREADS: usize = 16;
/// Fewer bytes of records are read in about the time that it takes to wake another thread and wait for it.
const WORTH_SHARING: usize = 160 << 10;

/// It is started once there is work to share. It serves all readings, since the thread that starts it cannot join another.
static POOL: OnceLock<ThreadPool> = OnceLock::new();

/// The state of one source.
#[derive(Default)]
struct Open {
    stream: Stream,
    lines: u64,
    trouble: Trouble,
}

pub(super) struct Reader<'a, C> {
    sources: &'a [Source],
    options: &'a Options,
    progress: &'a ProgressBar,
    metadata: &'a mut Metadata,
    pub consumer: &'a mut C,
    /// The sources that have begun and are not yet reported on, from the one with the number `first_open`.
    open: Vec<Open>,
    first_open: usize,
    /// The ids and nodes of each passage that does no more than add nodes.
    passages: HashMap<usize, Vec<(u64, NodeId)>>,
    outcome: Outcome,
}

impl<'r, C: Consumer + Send> Reader<'r, C> {
    pub fn new(
        sources: &'r [Source],
        options: &'r Options,
        progress: &'r ProgressBar,
        metadata: &'r mut Metadata,
        consumer: &'r mut C,
    ) -> Self {
        let (open, first_open, passages, outcome) = Default::default();
        Reader { sources, options, progress, metadata, consumer, open, first_open, passages, outcome }
    }

    /// Also reports on a source that was not read to its end.
    pub fn finish(mut self) -> Outcome {
        if let Some(unfinished) = self.open.pop().filter(|open| open.trouble.count > 0) {
            self.report(&unfinished.trouble, None);
        }
        self.outcome
    }

    fn say(&self, message: &str) {
        if !C::IS_PREVIEW {
            self.progress.suspend(|| crate::command::say(self.options.tool, message));
        }
    }

    pub fn round(&mut self, round: &Round, outlines: &[Outline<'_>]) -> Result<()> {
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
        for (block, outline) in round.blocks.iter().zip(outlines) {
            if block.source - self.first_open == self.open.len() {
                self.open.push(Open::default());
                if self.options.is_verbose {
                    self.say(&format!("Reading {}", self.sources[block.source].name()));
                }
            }
            self.define_block(block.source, &round.text[block.place.clone()], outline, &mut pieces)?;
        }
        Ok(pieces)
    }

    fn define_block<'a>(
        &mut self,
        source: usize,
        text: &'a [u8],
        outline: &'a Outline<'a>,
        pieces: &mut Vec<Piece<'a>>,
    ) -> Result<()> {
        let (open, piece) =
            (source - self.first_open, |place, line| Piece::new(source, text, &outline.stretches, place, line));
        let first_line = self.open[open].lines + 1;
        let (mut start, mut start_line) = (0, first_line);
        for group in &outline.groups {
            if let Some(nodes) = group.passage.and_then(|number| self.passages.get(&number)) {
                for &(id, node) in nodes {
                    self.open[open].stream.assign(id, node, self.metadata);
                    self.consumer.node(node);
                }
                continue;
            }
            let mut again = Vec::new();
            if group.parsed.is_empty() {
                nodes::parse_group(&text[group.place.clone()], &mut again);
            }
            let (mut offset, mut nodes) = (group.place.start, group.passage.map(|_| Vec::new()));
            let lines = outline.parsed[group.parsed.clone()].iter().chain(&again);
            for (line, (length, definition)) in (first_line + group.lines_before..).zip(lines) {
                if definition.as_ref().is_ok_and(|definition| self.open[open].stream.is_redefined_by(definition)) {
                    pieces.extend(piece(start..offset, start_line));
                    self.read_pieces(pieces)?;
                    (start, start_line, nodes) = (offset, line, None);
                }
                match (self.define_line(open, definition, line), &mut nodes) {
                    (Some(node), Some(nodes)) => nodes.push(node),
                    _ => nodes = None,
                }
                offset += length;
            }
            self.passages.extend(group.passage.zip(nodes));
        }
        pieces.extend(piece(start..text.len(), start_line));
        self.open[open].lines += outline.lines;
        Ok(())
    }

    /// Returns the line's id and node, if that node is all that has come of it.
    #[inline(always)]
    fn define_line(
        &mut self,
        open: usize,
        definition: &Result<Definition<'_>, Problem>,
        line: u64,
    ) -> Option<(u64, NodeId)> {
        let Open { stream, trouble, .. } = &mut self.open[open];
        let definition = definition.as_ref().inspect_err(|&problem| trouble.add(line, problem.clone())).ok()?;
        let (is_alone, mut node) = (!stream.has_waiting(), None);
        stream.define(definition.borrowed(), line, self.metadata, |line, added| match added {
            Ok(id) => self.consumer.node(*node.insert(id)),
            Err(problem) => trouble.add(line, problem),
        });
        Some((definition.id(), node.filter(|_| is_alone)?))
    }

    fn report(&mut self, trouble: &Trouble, stop: Option<&String>) {
        let (errors, remark) = trouble.messages(&self.sources[self.first_open], stop);
        errors.iter().chain(&remark).for_each(|message| self.say(message));
        self.outcome.has_errors |= !errors.is_empty();
        let (name, losses) = (|| self.sources[self.first_open].name(), &mut self.outcome.losses);
        if let Some(loss) = trouble.loss(!errors.is_empty()).filter(|_| losses.len() <= SHOWN) {
            losses.push(if losses.len() < SHOWN {
                format!("{} {loss}.", name())
            } else {
                "More files are not whole.".to_owned()
            });
        }
    }

    fn read_pieces(&mut self, pieces: &mut Vec<Piece<'_>>) -> Result<()> {
        self.consumer.catch_up(self.metadata);
        let is_shared =
            pieces.len() > 1 && pieces.iter().map(|piece| piece.record_bytes).sum::<usize>() > WORTH_SHARING;
        if is_shared && POOL.get().is_none() {
            let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            let threads = self.options.threads.map_or_else(cores, usize::from);
            _ = POOL.set(ThreadPoolBuilder::new().num_threads(threads).use_current_thread().build()?);
        }
        let read = |piece: &Piece<'_>| self.read_piece(piece);
        let parts: Vec<_> = match POOL.get().filter(|_| is_shared) {
            Some(pool) => pool.install(|| pieces.par_iter().with_max_len(1).map(read).collect()),
            None => pieces.iter().map(read).collect(),
        };
        for (piece, (part, found)) in pieces.drain(..).zip(parts) {
            self.consumer.enter(piece.source);
            self.consumer.absorb(part, self.metadata)?;
            found.globals.iter().for_each(|record| self.outcome.globals.push(record));
            let trouble = &mut self.open[piece.source - self.first_open].trouble;
            found.globals.iter().for_each(|record| trouble.note_globals(record, self.metadata));
            let (mut more, (leading, line)) = (found.more_problems, found.leading);
            if leading > 0 && trouble.is_inside {
                trouble.add(line, Problem::Foreign);
                more += leading - 1;
            } else {
                trouble.chatter += leading;
            }
            found.problems.into_iter().for_each(|(line, problem)| trouble.add(line, problem));
            (trouble.count, trouble.chatter) = (trouble.count + more, trouble.chatter + found.trailing);
            trouble.has_records |= found.is_inside.is_some();
            trouble.is_inside = found.is_inside.unwrap_or(trouble.is_inside);
        }
        Ok(())
    }

    fn read_piece(&self, piece: &Piece<'_>) -> (C::Part, Found) {
        let (mut batch, mut found) = (self.consumer.batch(self.metadata), Found::default());
        C::locate(&mut batch, (piece.source, piece.first_line));
        let is_pipe = matches!(self.sources[piece.source], Source::StandardInput);
        let stream = &self.open[piece.source - self.first_open].stream;
        let is_wanted = |attribute| self.consumer.reads(attribute, self.metadata);
        let skipped = if C::IS_PREVIEW { piece.before_globals() } else { 0 };
        stream.records_with(
            &piece.text[skipped..],
            self.metadata,
            Hints { is_wanted: &is_wanted, node_lines: piece.node_lines, offset: piece.offset + skipped },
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
                Err(problem) => found.note(problem, piece, skipped + offset, is_pipe),
            },
        );
        (C::finish(batch), found)
    }
}
