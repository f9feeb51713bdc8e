//! The rows that are not of the profile: an overview's processes, activity, memory, files and ranks.

use caliper_format::{Metadata, Value};

use super::files::Files;
use super::memory::Heap;
use super::places::Places;
use super::ranks::RankRows;
use super::rows::{Lookup, amount, text, whole};
use super::{Level, Memory, Process, Report, Stretch, Time};
use crate::frames::{Frames, Row};
use crate::overview::Part;
use crate::overview::names::{KIND, activity, file, heap, heap_level, messages, process, ranks};
use crate::rounded;

type Times = [f64; Part::ALL.len()];

/// How many streams have had rows of a kind.
#[derive(Clone, Copy, Debug, Default)]
struct Streams {
    ended: usize,
    has_open: bool,
}

impl Streams {
    /// Notes a row, and returns whether it is of the first stream that has any.
    fn note(&mut self) -> bool {
        self.has_open = true;
        self.ended == 0
    }
}

#[derive(Debug)]
pub(super) struct Details {
    kind: Lookup<1>,
    of_process: Lookup<9>,
    of_activity: Lookup<4>,
    of_level: Lookup<3>,
    /// By the kinds in the order of [`KINDS`].
    streams: [Streams; KINDS.len()],
    /// Of all streams.
    times: Times,
    heap: Heap,
    files: Files,
    pub ranks: RankRows,
    /// Of the first.
    processes: Vec<Process>,
    intervals: Vec<([f64; 2], Part, f64)>,
    levels: Vec<([f64; 2], f64)>,
}

const KINDS: [&str; 7] =
    [process::KIND, activity::KIND, heap::KIND, heap_level::KIND, file::KIND, ranks::KIND, messages::KIND];

impl Default for Details {
    fn default() -> Details {
        use process::{COMMAND, COUNT, CPU, ELAPSED, HOST, ID, MEMORY, RANK, START};
        let (streams, times, heap, files, processes, intervals, levels) = Default::default();
        Details {
            kind: Lookup::new([KIND]),
            of_process: Lookup::new([COMMAND, HOST, CPU, MEMORY, START, ELAPSED, COUNT, ID, RANK]),
            of_activity: Lookup::new([activity::FROM, activity::UNTIL, activity::PART, activity::TIME]),
            of_level: Lookup::new([heap_level::FROM, heap_level::UNTIL, heap_level::BYTES]),
            streams,
            times,
            heap,
            files,
            ranks: RankRows::default(),
            processes,
            intervals,
            levels,
        }
    }
}

fn time_of(times: Times) -> Time {
    Time::new(times.map(|time| Some(rounded(time, 0.0))))
}

impl Details {
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.kind.catch_up(metadata);
        self.of_process.catch_up(metadata);
        self.of_activity.catch_up(metadata);
        self.of_level.catch_up(metadata);
        self.heap.catch_up(metadata);
        self.files.catch_up(metadata);
        self.ranks.catch_up(metadata);
    }

    fn add_process(&mut self, row: Row<'_>) {
        let [command, host, numbers @ ..] = self.of_process.find(row);
        let [cpu, memory, start, elapsed, count, pid, rank] = numbers.map(amount);
        let [memory, count, pid, rank] = [memory, count, pid, rank].map(|number| number.map(whole));
        let (command, host, count) = (text(command).unwrap_or_default(), text(host), count.unwrap_or(1).max(1));
        self.processes.push(Process { command, cpu, memory, start, elapsed, count, pid, rank, host });
    }

    fn add_activity(&mut self, row: Row<'_>, is_first: bool) -> Option<()> {
        let [from, until, part, time] = self.of_activity.find(row);
        let (span, part, time) = ([amount(from)?, amount(until)?], Part::named(&text(part)?)?, amount(time)?);
        self.times[part as usize] += time;
        self.intervals.extend(is_first.then_some((span, part, time)));
        Some(())
    }

    /// Takes in a row, if it is of a kind that it knows.
    pub fn add(&mut self, row: Row<'_>, frames: &mut Frames) {
        let [kind] = self.kind.find(row);
        let Some(number) = KINDS.iter().position(|&name| kind == Some(Value::from(name))) else { return };
        let is_first = self.streams[number].note();
        match KINDS[number] {
            process::KIND if is_first => self.add_process(row),
            activity::KIND => _ = self.add_activity(row, is_first),
            heap::KIND => self.heap.add(frames.place(row, false), row),
            file::KIND => self.files.add(frames.place(row, false), row),
            ranks::KIND => _ = self.ranks.add_useful(row, frames),
            messages::KIND => _ = self.ranks.add_messages(row),
            heap_level::KIND if is_first => {
                if let [Some(from), Some(until), Some(bytes)] = self.of_level.find(row).map(amount) {
                    self.levels.push(([from, until], bytes));
                }
            }
            _ => {}
        }
    }

    /// Unless the stream `is_new`, it has continued the one before, and is added to that.
    pub fn end_stream(&mut self, is_new: bool) {
        for Streams { ended, has_open } in &mut self.streams {
            *ended += usize::from(std::mem::take(has_open) && (is_new || *ended == 0));
        }
    }

    fn activity(&mut self) -> Vec<Stretch> {
        self.intervals.sort_by(|one, other| one.0[0].total_cmp(&other.0[0]).then(one.0[1].total_cmp(&other.0[1])));
        let stretch = |rows: &[([f64; 2], Part, f64)]| {
            let (mut times, [from, until]) = (Times::default(), rows[0].0);
            rows.iter().for_each(|&(_, part, time)| times[part as usize] += time);
            Stretch { from, until, time: time_of(times) }
        };
        self.intervals.chunk_by(|one, other| one.0 == other.0).map(stretch).collect()
    }

    /// Intervals that do not overlap, each with the greatest of the rows that cover it.
    fn levels(&mut self) -> Vec<Level> {
        let mut edges = Vec::from_iter(self.levels.iter().flat_map(|(span, _)| *span));
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        self.levels.sort_by(|one, other| other.0[0].total_cmp(&one.0[0]));
        let (mut begun, mut levels) = (std::collections::BinaryHeap::new(), Vec::new());
        for (&from, &until) in edges.iter().zip(edges.iter().skip(1)) {
            while let Some(([_, end], bytes)) = self.levels.pop_if(|(span, _)| span[0] <= from) {
                begun.push((whole(bytes), end.to_bits()));
            }
            while begun.peek().is_some_and(|&(_, end)| f64::from_bits(end) <= from) {
                begun.pop();
            }
            levels.extend(begun.peek().map(|&(bytes, _)| Level { from, until, bytes }));
        }
        levels
    }

    /// Fills in a report of so many streams.
    pub fn fill_in(mut self, report: &mut Report, places: &Places, streams: usize) {
        let [_, with_activity, with_heap, _, with_files, ..] = self.streams.map(|streams| streams.ended as f64);
        // The parts of only some runs would not add up to the mean of all.
        if with_activity > 0.0 && with_activity >= streams as f64 {
            report.time = Some(time_of(self.times.map(|time| time / with_activity)));
            report.activity = self.activity();
        }
        report.memory =
            (with_heap > 0.0).then(|| Memory { levels: self.levels(), ..self.heap.mean(places, with_heap) });
        // The files of single ranks are added up.
        let runs = (report.run_count as f64).min(with_files).max(1.0);
        report.files = (with_files > 0.0).then(|| self.files.mean(places, runs));
        if !self.processes.is_empty() {
            report.processes = self.processes;
        }
    }
}
