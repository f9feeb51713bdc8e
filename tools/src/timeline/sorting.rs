//! Reads traces, and sorts their records into strands: by process, and there by thread or other place.

use std::ops::Range;

use anyhow::Result;
use caliper_core::{EventKind, codec};
use caliper_format::{Metadata, Record, RecordBuf, Value, globals};
use hashbrown::HashMap;

use super::clocks::Alignment;
use super::clues::{self, Clue, Elsewhere, Head, Queue, ThreadId, Timing};
use super::roles::{Roles, global};
use super::spool::Spool;
use crate::input::Consumer;

/// Records that name no thread are cut into at most so many runs in a process. The rest are sorted as one.
const MOST_RUNS: usize = 1 << 14;

/// Which line of a process a record belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum LineKey {
    Shared,
    Thread(ThreadId),
    /// A thread that has no number in the trace.
    Unnamed(usize),
    /// The tasks that have had this number, on whichever thread.
    Task(u32),
    Spans(Option<ThreadId>),
    Queue(Queue),
}

/// Records of one thread that follow each other.
#[derive(Debug, Default)]
pub(super) struct Run {
    pub strand: usize,
    pub span: [u64; 2],
    /// The time of the thread's record before the first, where that is known exactly. 0 means that there is none.
    pub link: Option<u64>,
    /// Where only inclusive times are known: when the open values of each attribute began.
    begun: HashMap<u64, Vec<u64>>,
    /// The values that are open, until an end comes that is not for the innermost.
    open: Vec<u64>,
    pub is_tangled: bool,
    /// The time of its earliest sample.
    pub first_sample: Option<u64>,
    /// Whether it has any record that is no sample.
    pub has_others: bool,
}

/// What the globals of a stream say.
#[derive(Clone, Debug, Default)]
pub(super) struct Facts {
    /// The time of offset 0, since 1970.
    pub start: Option<u64>,
    pub alignment: Option<Alignment>,
    pub pid: Option<u32>,
    pub rank: Option<u32>,
    pub world_size: Option<u32>,
    pub host: Option<String>,
    pub program: Option<String>,
    /// The time that a sample stands for.
    pub period: Option<u64>,
    /// In offsets.
    pub windows: Option<Vec<[u64; 2]>>,
    /// Whether they are from the beginning of a trace, whose writer may have been killed before its end.
    pub are_early: bool,
    /// Whether the program has ended it, and no signal or checkpoint.
    pub has_end: bool,
    /// Whether it lacks records from its middle, and whether it lacks the calls of some of MPI's functions.
    pub has_gaps: bool,
    pub lacks_functions: bool,
    /// Whether the stream is made of rocprofv3's rows.
    pub is_imported: bool,
}

/// The records that one stream has of one process.
#[derive(Debug, Default)]
pub(super) struct Part {
    pub facts: Facts,
    pub rank: Option<u32>,
    pub named: HashMap<LineKey, Run>,
    pub unnamed: Vec<Run>,
    /// What turns a time by the GPU library's clock into an offset.
    pub device_shift: Option<i64>,
}

impl Facts {
    fn read(record: Record<'_>, metadata: &Metadata) -> Facts {
        let text = |name| global(record, metadata, name).as_ref().map(Value::to_string);
        let number = |name| text(name)?.parse::<u32>().ok();
        let window =
            |text: &str| text.split_once('-').and_then(|(from, until)| Some([from.parse().ok()?, until.parse().ok()?]));
        let start = number("starttime.sec")
            .map(|seconds| u64::from(seconds) * 1_000_000_000 + u64::from(number("starttime.nsec").unwrap_or(0)));
        let (reason, lacks) = (text(globals::END_REASON), text(globals::MPI_LACKS));
        let losses = ["cali.dropped.snapshots", "cali.dropped.calls", "cali.dropped.marks", "cali.collection.windows"];
        Facts {
            start,
            alignment: text(globals::CLOCK).and_then(|readings| Alignment::parse(&readings, start?)),
            world_size: number("mpi.world.size"),
            are_early: reason.as_deref() == Some(globals::INCOMPLETE),
            has_end: reason.is_none_or(|reason| ["exit", "flush", "MPI_Finalize"].contains(&&*reason)),
            has_gaps: lacks.as_deref() == Some("stretches") || losses.iter().any(|name| text(name).is_some()),
            lacks_functions: lacks.is_some_and(|lacks| lacks == "functions"),
            is_imported: false,
            pid: number("os.pid"),
            rank: number("mpi.rank").or(number(globals::RANK)),
            host: text("hostname"),
            program: text("executable"),
            period: number("sample.frequency").and_then(|frequency| 1_000_000_000_u64.checked_div(frequency.into())),
            windows: text("cali.collection.windows").map(|windows| windows.split(',').filter_map(window).collect()),
        }
    }
}

impl Run {
    #[inline]
    fn follow(&mut self, head: &Head, time: u64) {
        self.is_tangled |= time < self.span[1] && !head.is_sample;
        self.span[1] = self.span[1].max(time);
        if head.is_sample {
            self.first_sample = Some(self.first_sample.map_or(time, |first| first.min(time)));
            return;
        }
        self.has_others = true;
        match head.event.filter(|_| !self.is_tangled && head.elsewhere.is_none()) {
            Some((EventKind::Begin, _, value)) => self.open.push(value),
            Some((EventKind::End, _, value)) => self.is_tangled = self.open.pop() != Some(value),
            _ => {}
        }
    }

    /// The time of a record that has no offset.
    fn reckon(&mut self, head: &Head) -> u64 {
        let mut time = self.span[1];
        if let Some((duration, _)) = head.duration {
            return (time + duration).min(1 << 62);
        }
        if let Some((kind, subject, _)) = head.event {
            let begun = self.begun.entry(subject).or_default();
            let began = (kind != EventKind::Begin).then(|| begun.pop()).flatten();
            time = time.max(began.unwrap_or(0) + head.inclusive.unwrap_or(0)).min(1 << 62);
            begun.extend((kind != EventKind::End).then_some(time));
        }
        time
    }
}

impl Part {
    /// The run that a record of a thread belongs to.
    #[inline]
    fn run(&mut self, head: &Head, spool: &mut Spool) -> &mut Run {
        let link = head
            .offset
            .zip(head.duration.filter(|(_, is_exact)| *is_exact))
            .map(|(time, (duration, _))| time.saturating_sub(duration));
        let mut new =
            || Run { strand: spool.new_strand(), span: [head.offset.unwrap_or(0); 2], link, ..Run::default() };
        // A sample is of the thread, whatever that runs.
        if head.task != 0 && !head.is_sample {
            return self.named.entry(LineKey::Task(head.task)).or_insert_with(new);
        } else if let Some(thread) = head.thread {
            return self.named.entry(LineKey::Thread(thread)).or_insert_with(new);
        }
        let count = self.unnamed.len();
        // Ticks are rounded, so a link can be off by one.
        let is_broken = |run: &Run| link.is_some_and(|link| link.abs_diff(run.span[1]) > 1) && count < MOST_RUNS / 2;
        let goes_back = |run: &Run| head.offset.is_some_and(|time| time < run.span[1]) && count < MOST_RUNS;
        if self.unnamed.last().is_none_or(|run| is_broken(run) || goes_back(run)) {
            self.unnamed.push(new());
        }
        self.unnamed.last_mut().expect("there is one")
    }

    /// The strand and the time of a record.
    #[inline]
    fn place(&mut self, head: &Head, spool: &mut Spool) -> (usize, u64) {
        let (key, time) = if let Some(Elsewhere::Device(queue, start)) = head.elsewhere {
            (LineKey::Queue(queue), start)
        } else {
            let run = self.run(head, spool);
            let time = head.offset.unwrap_or_else(|| run.reckon(head));
            run.follow(head, time);
            let strand = run.strand;
            self.device_shift = self.device_shift.or(head.device_clock.map(|clock| time as i64 - clock as i64));
            match head.elsewhere {
                Some(Elsewhere::Span(length)) => (LineKey::Spans(head.thread), time.saturating_sub(length)),
                Some(_) => (LineKey::Shared, time),
                None => return (strand, time),
            }
        };
        (
            self.named
                .entry(key)
                .or_insert_with(|| Run {
                    strand: spool.new_strand(),
                    is_tangled: true,
                    has_others: true,
                    ..Run::default()
                })
                .strand,
            time,
        )
    }
}

pub(crate) struct Sorter {
    clues: Roles<Clue>,
    pub spool: Spool,
    pub(super) parts: Vec<Part>,
    /// The first part of the present stream, those of its ranks, and the part of the latest record.
    first: usize,
    by_rank: HashMap<u32, usize>,
    latest: usize,
    source: usize,
    /// How many records have a time or a duration, an inclusive time alone, and no time.
    pub counts: [u64; 3],
    pub greatest_correlation: u64,
}

impl Sorter {
    pub fn new(spool: Spool) -> Sorter {
        let (clues, parts, by_rank) = Default::default();
        Sorter { clues, spool, parts, first: 0, by_rank, latest: 0, source: 0, counts: [0; 3], greatest_correlation: 0 }
    }

    /// Once all streams have been read: a part for records that come from elsewhere.
    pub(super) fn add_part(&mut self, facts: Facts) -> usize {
        self.parts.push(Part { facts, ..Part::default() });
        self.parts.len() - 1
    }

    /// Adds a record with a time to such a part.
    pub fn import(&mut self, part: usize, record: Record<'_>, metadata: &mut Metadata) -> Result<()> {
        self.catch_up(metadata);
        let (head, mut kept, mut bytes) = (self.clues.head(record, metadata), RecordBuf::default(), Vec::new());
        kept.assign(record, |attribute| self.clues.is_kept(attribute, metadata));
        codec::encode(kept.view(), &mut bytes);
        self.counts[0] += 1;
        self.push(part, &head, &bytes)
    }

    #[inline]
    fn push(&mut self, part: usize, head: &Head, record: &[u8]) -> Result<()> {
        self.greatest_correlation = self.greatest_correlation.max(head.correlation);
        let (strand, time) = self.parts[part].place(head, &mut self.spool);
        self.spool.push(strand, time, record)
    }

    fn take_globals(&mut self, facts: &Facts) {
        self.parts[self.first..].iter_mut().for_each(|part| part.facts = facts.clone());
        if !facts.are_early {
            self.begin_stream();
        }
    }

    fn begin_stream(&mut self) {
        (self.first, self.latest) = (self.parts.len(), self.parts.len());
        self.by_rank.clear();
    }

    /// Records from before `MPI_Init` have no rank, and belong to the first that follows.
    #[inline]
    fn follow_rank(&mut self, rank: Option<u32>) {
        if self.latest == self.parts.len() {
            self.parts.push(Part::default());
        }
        if let Some(rank) = rank.filter(|_| rank != self.parts[self.latest].rank) {
            self.latest = *self.by_rank.entry(rank).or_insert_with(|| {
                self.parts.extend(self.parts[self.latest].rank.map(|_| Part::default()));
                self.parts.len() - 1
            });
            self.parts[self.latest].rank = Some(rank);
        }
    }
}

/// The records of one block of text.
#[derive(Default)]
pub(crate) struct Block {
    heads: Vec<Head>,
    /// Where each record is in `bytes`.
    places: Vec<Range<u32>>,
    bytes: Vec<u8>,
    /// With how many records come before.
    globals: Vec<(usize, Facts)>,
}

pub(crate) struct Batch<'a> {
    clues: &'a Roles<Clue>,
    metadata: &'a Metadata,
    kept: RecordBuf,
    /// By shape, where all its records are kept as the same bytes.
    shapes: Vec<Option<(Timing, Range<u32>)>>,
    block: Block,
}

impl Consumer for Sorter {
    type Batch<'a> = Batch<'a>;
    type Part = Block;

    fn catch_up(&mut self, metadata: &mut Metadata) {
        self.clues.catch_up(metadata, |attribute| clues::clue(attribute, metadata));
    }

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Batch<'a> {
        let block = Block { heads: Vec::with_capacity(1100), places: Vec::with_capacity(1100), ..Block::default() };
        Batch { clues: &self.clues, metadata, kept: RecordBuf::default(), shapes: Vec::new(), block }
    }

    #[inline]
    fn add(Batch { clues, metadata, kept, shapes, block }: &mut Batch<'_>, record: Record<'_>, shape: Option<usize>) {
        if let Some(Some((timing, place))) = shape.and_then(|shape| shapes.get(shape)) {
            timing.apply(record, &mut block.heads);
            return block.places.push(place.clone());
        }
        let start = block.bytes.len() as u32;
        kept.assign(record, |attribute| clues.is_kept(attribute, metadata));
        codec::encode(kept.view(), &mut block.bytes);
        let place = start..block.bytes.len() as u32;
        if let Some(shape) = shape.filter(|shape| *shape >= shapes.len()) {
            shapes.resize(shape, None);
            shapes.push(clues.timing(record, metadata).map(|timing| (timing, place.clone())));
        }
        block.heads.push(clues.head(record, metadata));
        block.places.push(place);
    }

    fn add_globals(batch: &mut Batch<'_>, record: Record<'_>) {
        batch.block.globals.push((batch.block.heads.len(), Facts::read(record, batch.metadata)));
    }

    fn finish(batch: Batch<'_>) -> Block {
        batch.block
    }

    fn enter(&mut self, source: usize) {
        if std::mem::replace(&mut self.source, source) != source {
            self.begin_stream();
        }
    }

    fn absorb(&mut self, block: Block, _: &mut Metadata) -> Result<()> {
        let mut globals = block.globals.iter().peekable();
        for (number, (head, place)) in block.heads.iter().zip(&block.places).enumerate() {
            while let Some((_, facts)) = globals.next_if(|(position, _)| *position == number) {
                self.take_globals(facts);
            }
            let record = &block.bytes[place.start as usize..place.end as usize];
            let is_activity = matches!(head.elsewhere, Some(Elsewhere::Device(..)));
            let is_timed = head.offset.is_some() || head.duration.is_some() || is_activity;
            self.counts[if is_timed {
                0
            } else if head.event.and(head.inclusive).is_some() {
                1
            } else {
                2
            }] += 1;
            if is_timed || head.event.is_some() {
                self.follow_rank(head.rank);
                self.push(self.latest, head, record)?;
            }
        }
        globals.for_each(|(_, facts)| self.take_globals(facts));
        Ok(())
    }
}
