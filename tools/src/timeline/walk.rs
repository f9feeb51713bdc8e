//! Turns the records of each thread into the events of its tracks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use caliper_core::EventKind;
use caliper_format::{NodeId, Record, RecordBuf, Type};
use hashbrown::{HashMap, HashSet};
use indicatif::ProgressBar;

use super::activity::{self, Activity, Detail, GREATEST_ID};
use super::domain::CATEGORIES;
use super::layout::{Line, Numbers};
use super::meaning::{Branches, Meanings};
use super::messages::Messages;
use super::pairing::{Item, Stack, Step};
use super::roles::{Field, Roles};
use super::samples::{Chart, Edge};
use super::sorting::LineKey;
use super::{Arguments, Domain, Process, Sink, Timeline, Track, TrackKind};

/// So many records of calls to HSA wait for a launch at most.
const MOST_WAITING: usize = 1 << 12;

/// A track of the present line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Row {
    Main,
    Subject(u32),
    Lane(usize),
    /// The counter of a subject's sets, and that of a measurement.
    Set(u32),
    Counter(NodeId),
}

/// The slices of a line that are open.
#[derive(Default)]
struct Pairs {
    main: Stack,
    others: HashMap<u32, Stack>,
    /// The subjects whose numbers have been set. Their ends need no begin.
    counters: HashSet<u32>,
    steps: Vec<Step>,
    /// Of the record.
    number: u64,
}

impl Pairs {
    fn stack(&mut self, row: Row) -> (&mut Stack, &mut Vec<Step>) {
        match row {
            Row::Subject(subject) => (self.others.entry(subject).or_default(), &mut self.steps),
            _ => (&mut self.main, &mut self.steps),
        }
    }

    fn rows(&self) -> Vec<Row> {
        let mut rows: Vec<_> = self.others.keys().map(|&subject| Row::Subject(subject)).chain([Row::Main]).collect();
        rows.sort_unstable();
        rows
    }

    /// Adds the steps of an event, and returns their row.
    #[inline]
    fn pair(
        &mut self,
        meanings: &mut Meanings<'_>,
        time: u64,
        nodes: &[NodeId],
        event: (EventKind, u32, Field<'_>),
    ) -> Row {
        let ((kind, subject, field), number) = (event, self.number);
        let is_number = field.value.value_type().is_number();
        if kind == EventKind::Set && is_number {
            self.counters.insert(subject);
            return Row::Set(subject);
        }
        let (item, was_set) = (meanings.item(subject, field), is_number && self.counters.contains(&subject));
        let (row, nodes) = if meanings.subjects[subject as usize].is_main {
            (Row::Main, nodes)
        } else {
            (Row::Subject(subject), &[][..])
        };
        let (stack, steps) = self.stack(row);
        let ending = match kind {
            EventKind::End if !was_set => Some(item),
            EventKind::Begin => None,
            _ => stack.find(|name| meanings.names[name as usize].subject == subject),
        };
        let mut context = Branches(meanings, nodes);
        if let Some(ending) = ending {
            stack.end(ending, number, time, &mut context, steps);
        }
        if kind != EventKind::End {
            stack.begin(item, number, time, &mut context, steps);
        }
        row
    }
}

/// Where the walk of a line is.
#[derive(Default)]
struct Position {
    /// The begins that the line lacks, the last that is due first.
    openings: Vec<(u64, Row, Item)>,
    pairs: Pairs,
    /// The end of the last span of each.
    lanes: BinaryHeap<Reverse<(u64, usize)>>,
    /// Of the latest record that the sink has been told of.
    time: u64,
    /// The calls to HSA inside the innermost slice, with their times. See [`Walk::lift_launches`].
    waiting: Vec<(u64, RecordBuf)>,
}

pub(super) struct Walk<'a> {
    timeline: &'a Timeline,
    sink: &'a mut dyn Sink,
    progress: &'a ProgressBar,
    meanings: Meanings<'a>,
    numbers: Numbers,
    messages: Messages,
    process: &'a Process,
    /// The present line's key and thread.
    line: (LineKey, u32),
    /// The tracks that have not ended. The main one is found without a search.
    main: Option<Track>,
    tracks: HashMap<Row, Track>,
    track_count: usize,
    details: Roles<Detail>,
    /// What the present process's ids of calls are raised by.
    first_id: u64,
    none: RecordBuf,
    /// The time of the latest event on the present line's main track.
    latest: u64,
    /// Of the present line, if that has samples.
    chart: Option<Chart<'a>>,
}

impl<'a> Walk<'a> {
    pub fn run(timeline: &'a Timeline, sink: &'a mut dyn Sink, progress: &'a ProgressBar) -> Result<()> {
        let Some(process) = timeline.processes.first() else { return sink.finish() };
        let (meanings, numbers) = (Meanings::new(&timeline.metadata), timeline.numbers.clone());
        let (messages, main, tracks, track_count, none) = Default::default();
        let line = (LineKey::Shared, 0);
        let mut walk = Walk {
            timeline,
            sink,
            progress,
            meanings,
            numbers,
            messages,
            process,
            line,
            main,
            tracks,
            track_count,
            details: Roles::new(&timeline.metadata, activity::detail),
            first_id: 0,
            none,
            latest: 0,
            chart: None,
        };
        // In a gap a rank misses messages that another has, and counting would pair the wrong ones.
        let can_match = timeline.processes.iter().all(|process| !process.has_gaps);
        for (index, process) in timeline.processes.iter().enumerate() {
            (walk.process, walk.messages) = (process, Messages::new(process.rank.filter(|_| can_match)));
            walk.sink.process(process)?;
            let [_, end] = timeline.span_of(index);
            process.lines.iter().try_for_each(|line| walk.line(index, line, end))?;
            walk.first_id += timeline.ids_per_process;
        }
        walk.sink.finish()
    }

    fn new_track(&mut self, row: Row) -> Result<Track> {
        let ((key, thread), subject) = (self.line, |subject: u32| &self.meanings.subjects[subject as usize].name);
        let is_thread = matches!(key, LineKey::Thread(_) | LineKey::Unnamed(_));
        let is_other_thread = is_thread && thread != self.process.id;
        let own = |name: &str| match key {
            LineKey::Task(number) => format!("{name} (task {number})"),
            _ if is_other_thread => format!("{name} (thread {thread})"),
            _ => name.to_owned(),
        };
        let (kind, name) = match (row, key) {
            (Row::Main, LineKey::Task(number)) => (TrackKind::Thread, format!("task {number}")),
            (Row::Main, _) if is_thread => {
                (TrackKind::Thread, if is_other_thread { "thread" } else { "main thread" }.to_owned())
            }
            (Row::Main, _) => (TrackKind::Aside, "process".to_owned()),
            (Row::Subject(Meanings::SAMPLED), _) => (TrackKind::Aside, own("samples")),
            (Row::Subject(number), _) => (TrackKind::Aside, own(subject(number))),
            (Row::Lane(_), LineKey::Queue(queue)) => (TrackKind::Queue, queue.name()),
            (Row::Lane(_), _) => (TrackKind::Aside, "asynchronous".to_owned()),
            (Row::Set(number), _) => (TrackKind::Counter, own(subject(number))),
            (Row::Counter(attribute), _) => {
                (TrackKind::Counter, own(&self.timeline.metadata.attribute(attribute).name))
            }
        };
        let id = if kind == TrackKind::Thread { thread } else { self.numbers.take(None) };
        let track = Track { index: self.track_count, id, process: self.process.id, thread, kind, name };
        self.track_count += 1;
        self.sink.track(&track).map(|()| track)
    }

    #[inline]
    fn prepare(&mut self, row: Row) -> Result<()> {
        match row {
            Row::Main if self.main.is_none() => self.main = Some(self.new_track(row)?),
            Row::Main => {}
            _ if self.tracks.contains_key(&row) => {}
            _ => _ = self.new_track(row).map(|track| self.tracks.insert(row, track))?,
        }
        Ok(())
    }

    /// Calls `act` with the sink and a row's track, which is new if need be.
    #[inline]
    fn on(
        &mut self,
        row: Row,
        act: impl FnOnce(&mut dyn Sink, &Track, &Meanings<'_>, [Arguments<'_>; 3]) -> Result<()>,
    ) -> Result<()> {
        self.prepare(row)?;
        let track = self.main.as_ref().filter(|_| row == Row::Main).unwrap_or_else(|| &self.tracks[&row]);
        let lists = [&self.none, &self.meanings.arguments, &self.meanings.remarks];
        act(self.sink, track, &self.meanings, lists.map(|list| Arguments(list.view(), &self.timeline.metadata)))
    }

    #[inline]
    fn take_steps(&mut self, row: Row, time: u64, steps: &mut Vec<Step>) -> Result<()> {
        if steps.is_empty() {
            return Ok(());
        } else if row == Row::Main {
            self.latest = time;
        }
        self.on(row, |sink, track, meanings, [none, arguments, remarks]| {
            steps.drain(..).try_for_each(|step| match step {
                Step::Begin { name, is_own } => {
                    sink.begin(track, time, &meanings.names[name as usize], if is_own { arguments } else { none })
                }
                Step::End { name, began, is_own } => {
                    sink.end(track, [began, time], &meanings.names[name as usize], if is_own { remarks } else { none })
                }
            })
        })
    }

    /// Draws the samples whose places have become known.
    fn draw(&mut self, edges: Vec<Edge>) -> Result<()> {
        if edges.is_empty() {
            return Ok(());
        }
        self.on(Row::Subject(Meanings::SAMPLED), |sink, track, meanings, [none, ..]| {
            edges.into_iter().try_for_each(|edge| match edge {
                Edge::Begin(name, time) => sink.begin(track, time, &meanings.names[name as usize], none),
                Edge::End(name, span) => sink.end(track, span, &meanings.names[name as usize], none),
            })
        })
    }

    /// The begins that a line lacks, the last that is due first.
    fn openings(&mut self, line: &Line) -> Result<Vec<(u64, Row, Item)>> {
        let mut pairs = Pairs::default();
        self.timeline.spool.read(if line.is_whole { &[][..] } else { &line.chunks }, |time, record| {
            if let Some(event) = self.meanings.read(record, false).event {
                pairs.pair(&mut self.meanings, time, record.nodes, event);
                pairs.steps.clear();
            }
            pairs.number += 1;
            Ok(())
        })?;
        let rows = pairs.rows();
        let of_row = |row| {
            std::mem::take(&mut pairs.stack(row).0.openings).into_iter().map(move |(number, item)| (number, row, item))
        };
        let mut openings: Vec<_> = rows.into_iter().flat_map(of_row).collect();
        openings.sort_by_key(|(number, ..)| Reverse(*number));
        Ok(openings)
    }

    /// `end` is the time of the process's last record.
    fn line(&mut self, process: usize, line: &Line, end: u64) -> Result<()> {
        (self.line, self.latest) = ((line.key, line.thread), 0);
        let mut at = Position { openings: self.openings(line)?, ..Position::default() };
        let windows = self.process.windows.as_deref().unwrap_or_default();
        self.chart = line.sampling.map(|sampling| Chart::new(sampling, windows));
        let has_hsa = self.timeline.domains().any(|domain| domain == Domain::Hsa);
        self.timeline.records(process, &line.chunks, |time, record| {
            if has_hsa { self.lift_launches(time, record, &mut at) } else { self.advance(time, record, &mut at) }
        })?;
        self.release(&mut at)?;
        self.chart.take().map_or(Ok(()), |chart| self.draw(chart.finish()))?;
        let mut pairs = at.pairs;
        self.progress.inc(pairs.number % 65536);
        for row in pairs.rows() {
            let (stack, steps) = pairs.stack(row);
            stack.close(0, steps);
            self.take_steps(row, end, steps)?;
        }
        let mut tracks: Vec<_> =
            self.main.take().into_iter().chain(self.tracks.drain().map(|(_, track)| track)).collect();
        tracks.sort_by_key(|track| track.index);
        tracks.iter().try_for_each(|track| self.sink.track_ends(track))
    }

    #[inline]
    fn advance(&mut self, time: u64, record: Record<'_>, at: &mut Position) -> Result<()> {
        let Position { openings, pairs, lanes, .. } = at;
        while let Some((_, row, item)) = openings.pop_if(|(number, ..)| *number == pairs.number) {
            let (stack, steps) = pairs.stack(row);
            stack.push(item, time, false, steps);
            self.take_steps(row, time, steps)?;
        }
        self.record(time, record, pairs, lanes)?;
        pairs.number += 1;
        if pairs.number % 65536 == 0 {
            self.progress.inc(65536);
        }
        at.time = time;
        Ok(())
    }

    /// HIP launches work through HSA, so the record of a launch lies inside calls to HSA if those are traced. This moves it
    /// before them, where it belongs to the call to HIP.
    fn lift_launches(&mut self, time: u64, record: Record<'_>, at: &mut Position) -> Result<()> {
        let innermost = at.pairs.main.innermost().map(|(item, _)| self.meanings.names[item.name as usize].domain);
        let mut is_launch = false;
        if innermost == Some(Domain::Hip) {
            let meaning = self.meanings.read(record, true);
            let subject = meaning.event.map(|(_, subject, _)| &*self.meanings.subjects[subject as usize].name);
            let is_hsa = CATEGORIES.iter().any(|(name, domain, _)| *domain == Domain::Hsa && Some(*name) == subject);
            if (is_hsa || meaning.is_sample) && at.waiting.len() < MOST_WAITING {
                let mut copy = RecordBuf::default();
                copy.assign(record, |_| true);
                at.waiting.push((time, copy));
                return Ok(());
            }
            is_launch = meaning.call.is_some() && !at.waiting.is_empty();
        }
        if is_launch {
            self.advance(at.time, record, at)?;
            return self.release(at);
        }
        self.release(at)?;
        self.advance(time, record, at)
    }

    fn release(&mut self, at: &mut Position) -> Result<()> {
        std::mem::take(&mut at.waiting).iter().try_for_each(|(time, record)| self.advance(*time, record.view(), at))
    }

    /// `lanes` has the end of the last span of each.
    #[inline]
    fn record(
        &mut self,
        time: u64,
        record: Record<'_>,
        pairs: &mut Pairs,
        lanes: &mut BinaryHeap<Reverse<(u64, usize)>>,
    ) -> Result<()> {
        if let Some(event) = self.meanings.bare_event(record) {
            let row = pairs.pair(&mut self.meanings, time, record.nodes, event);
            return self.take_steps(row, time, &mut pairs.steps);
        }
        let meaning = self.meanings.read(record, true);
        for position in 0..self.meanings.counters.len() {
            let (attribute, value) = self.meanings.counters[position];
            self.on(Row::Counter(attribute), |sink, track, _, _| sink.counter(track, time, value))?;
        }
        if meaning.is_sample {
            let edges = self.chart.as_mut().map(|chart| chart.add(time, self.meanings.stack(record)));
            return self.draw(edges.unwrap_or_default());
        }
        if let Some(event @ (kind, subject, field)) = meaning.event {
            let row = pairs.pair(&mut self.meanings, time, record.nodes, event);
            if let (Row::Set(_), Some(value)) = (row, field.value.as_double()) {
                return self.on(row, |sink, track, _, _| sink.counter(track, time, value));
            }
            if kind != EventKind::End && field.value.value_type() != Type::String {
                self.meanings.add_own_value(subject, field.value);
            }
            return self.take_steps(row, time, &mut pairs.steps);
        }
        if let Some((id, launches)) = meaning.call {
            let (id, call) = (self.first_id + id.min(GREATEST_ID), pairs.main.innermost().map(|(_, began)| began));
            self.latest = time;
            return self.on(Row::Main, |sink, track, _, _| {
                sink.identify(track, id);
                if launches { sink.launch(track, time, id, call) } else { Ok(()) }
            });
        }
        if meaning.peer.is_some() {
            let mut messages = std::mem::take(&mut self.messages);
            let call = pairs
                .main
                .innermost()
                .filter(|(item, _)| &*self.meanings.names[item.name as usize].category == "mpi.function");
            if let Some(message) = messages.read(&meaning, time, pairs.main.innermost().map(|(_, began)| began)) {
                // A send is recorded when its call returns, and may have arrived by then.
                let time = call.filter(|_| message.is_sent).map_or(time, |(_, began)| self.latest.max(began));
                self.latest = time;
                self.on(Row::Main, |sink, track, _, _| sink.message(track, time, &message))?;
            }
            self.messages = messages;
            return Ok(());
        }
        if meaning.is_void
            || meaning.title.is_none() && meaning.span_length.is_none() && !self.meanings.counters.is_empty()
        {
            return Ok(());
        }
        let (subject, field) = meaning.title.map_or((Meanings::SNAPSHOT, None), |(_, title)| title);
        let name = self.meanings.name(subject, field) as usize;
        let Some(length) = meaning.span_length.filter(|_| matches!(self.line.0, LineKey::Spans(_) | LineKey::Queue(_)))
        else {
            self.latest = time;
            return self.on(Row::Main, |sink, track, meanings, [_, arguments, _]| {
                sink.instant(track, time, &meanings.names[name], arguments)
            });
        };
        let is_free = lanes.peek().is_some_and(|Reverse((end, _))| *end <= time);
        let lane = is_free.then(|| lanes.pop()).flatten().map_or(lanes.len(), |Reverse((_, lane))| lane);
        lanes.push(Reverse((time + length, lane)));
        let is_activity = matches!(self.line.0, LineKey::Queue(_));
        let activity =
            is_activity.then(|| Activity::read(record, &self.details, &self.timeline.metadata, self.first_id));
        self.on(Row::Lane(lane), |sink, track, meanings, [none, arguments, _]| {
            if let Some(activity) = &activity {
                return sink.activity(track, [time, time + length], &meanings.names[name], arguments, activity);
            }
            sink.begin(track, time, &meanings.names[name], arguments)?;
            sink.end(track, [time, time + length], &meanings.names[name], none)
        })
    }
}
