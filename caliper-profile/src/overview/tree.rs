//! Adds the streams of all processes that one command has started up to the stream of the run.
//!
//! A job of MPI counts as one process, the mean of its ranks. The first process leads the [`Activity`].

use std::collections::BTreeSet;

use caliper_format::read::read_all;
use caliper_format::{Metadata, RecordBuf, Tree, Value, globals};
use hashbrown::HashMap;

use super::family::{Children, join_reports};
use super::fields::{self, Fields};
use super::names::{self, heap, sample};
use super::sums::{Key, Row};
use super::{Activity, Interval, Overview, Part, Process, WINDOWS};

/// The outer function of a process's CPU time that no sample has, such as all of a short one's. The inner one is its
/// program.
const UNSAMPLED: &str = "(not sampled)";
/// About the seconds of CPU time that the kernel takes to end a process, after that has told of its own.
const ENDING: f64 = 0.0005;

/// What the launcher knows of a run.
#[derive(Debug, Default)]
pub struct Launch {
    /// The arguments of the first process.
    pub arguments: Vec<String>,
    /// Its id.
    pub id: u32,
    /// The seconds until it ended.
    pub elapsed: f64,
    /// Its CPU time with that of the children that it has waited for, if that is known.
    pub cpu: Option<f64>,
    /// The name of the signal that has ended it, if one has.
    pub signal: Option<String>,
    /// What the processes have told of themselves as they ended, each with the id of its parent.
    pub processes: Vec<(Process, u32)>,
}

/// The globals of a stream, with what is needed of them.
#[derive(Debug, Default)]
struct Origin {
    globals: RecordBuf,
    cpu: f64,
    is_first: bool,
    /// When it ends, from the start of the run.
    end: f64,
}

/// See the module.
#[derive(Debug, Default)]
pub struct ProcessTree {
    launch: Launch,
    children: Children,
    metadata: Metadata,
    /// Its activity is that of the first process.
    all: Overview,
    others: Activity,
    /// By id: until when the streams so far have a process's activity.
    ends: HashMap<u32, f64>,
    /// The stream with the most CPU time, which gives the globals.
    busiest: Option<Origin>,
    /// What the heap held at the end of that. Of any other stream, it counts only if the process has exited.
    held: Vec<Row>,
    /// The greatest peak of any heap: its bytes, its command and its rows.
    peak: (f64, String, Vec<Row>),
    /// By id: the CPU time of a process's samples, if it has a stream.
    sampled: HashMap<u32, f64>,
    /// Sentences on what is missing.
    gaps: BTreeSet<String>,
    jobs: usize,
}

/// How likely a thread in this function waits for a child process. The least is the most likely.
fn rank_as_wait(function: &str) -> Option<u8> {
    let name = function.trim_start_matches(['_', 'G', 'I']);
    match name {
        _ if name.starts_with("wait") || name.starts_with("sigsuspend") => Some(0),
        _ if name.contains("sleep") => None,
        _ => Some(1),
    }
}

impl ProcessTree {
    /// One without streams.
    pub fn new(launch: Launch) -> ProcessTree {
        ProcessTree { children: Children::of(&launch.processes), launch, ..ProcessTree::default() }
    }

    /// Whether any stream was of the ranks of MPI.
    pub fn has_job(&self) -> bool {
        self.jobs > 0
    }

    /// Takes so many seconds of waiting for children out of a process's samples. The children's own samples have those.
    fn forget_waits(&self, rows: &mut [Row], mut seconds: f64) {
        let metadata = &self.metadata;
        let rank = |Row { key, .. }: &Row| {
            let is_blocked = key.get(sample::PART, metadata) == Some(Part::Blocked.name().into());
            let is_main = key.get(sample::IS_MAIN, metadata) == Some(true.into());
            rank_as_wait(&metadata.node(key.path.filter(|_| is_blocked && is_main)?).value.to_string())
        };
        for wanted in [0, 1] {
            let mut waits = Vec::from_iter(rows.iter_mut().filter(|row| rank(row) == Some(wanted)));
            let total: f64 = waits.iter().filter_map(|row| row.get(sample::TIME)).sum();
            // What samples miss of a wait is no wait of another kind.
            let kept = if seconds > 0.9 * total && wanted == 0 { 0.0 } else { (1.0 - seconds / total).max(0.0) };
            for row in &mut waits {
                row.set(sample::TIME, row.get(sample::TIME).map(|time| time * kept).filter(|time| *time > 0.0));
            }
            seconds = (seconds - total).max(0.0);
        }
    }

    /// Adds a process's activity, and returns for how long it was blocked while it had children.
    fn add_activity(&mut self, own: &Overview, id: u32, start: f64) -> f64 {
        // After `exec`, a stream begins with the life of the program before.
        let known = self.ends.insert(id, start + own.end).unwrap_or(0.0);
        let (all, mut waited) = (if id == self.launch.id { &mut self.all.activity } else { &mut self.others }, 0.0);
        for Interval { span, times } in own.activity.intervals(own.end) {
            let [from, until] = span.map(|time| time + start);
            let (span, share) = ([from.max(known), until], ((until - known) / (until - from)).min(1.0));
            Part::ALL.into_iter().zip(times).for_each(|(part, time)| all.add(span, part, time * share));
            waited += self.children.time_with(id, span).min(times[Part::Blocked as usize] * share).max(0.0);
        }
        waited
    }

    /// Peaks of different processes come at different times, so only the greatest stays.
    fn add_peak(&mut self, own: &mut Overview, rows: &mut [Row], start: f64) {
        let bytes: f64 = rows.iter().filter_map(|row| row.get(heap::PEAK)).sum();
        let rows = split_off(rows, heap::PEAK);
        if bytes > self.peak.0 {
            self.peak = (bytes, own.processes.first().map(|first| first.command.clone()).unwrap_or_default(), rows);
            self.all.levels.clear();
            for (span, bytes) in std::mem::take(&mut own.levels) {
                self.all.raise_level(span.map(|time| f64::from_bits(time) + start), bytes);
            }
        }
    }

    /// Adds the file of a process or a job, and returns whether all of that could be read. Those of one process must come
    /// in the order of their writing.
    pub fn add(&mut self, text: &[u8]) -> bool {
        let (contents, mut own) = (read_all(text, &mut self.metadata), Overview::default());
        contents.snapshots.iter().for_each(|record| own.add(record, &mut self.metadata));
        let Some(record) = contents.globals.iter().last() else { return false };
        let facts = Fields(record, &self.metadata);
        let (id, ranks) = (facts.number(globals::PID).unwrap_or(0.0) as u32, facts.number(globals::RANKS));
        // A library from before overviews has written a profile of regions or of samples.
        if facts.get(names::VERSION).is_none() {
            own.sums.divide(ranks.unwrap_or(1.0).max(1.0));
            own.drop_unmarked_time();
            let (elapsed, cpu) = (facts.number(globals::ELAPSED).unwrap_or(0.0), facts.number(globals::CPU));
            let (command, cpu) = (facts.text("executable").unwrap_or_default(), cpu.unwrap_or(0.0));
            own.processes.push(Process { command, id: Some(id), elapsed, cpu, count: 1, ..Process::default() });
            own.activity.add([0.0, elapsed], Part::Compute, cpu);
            own.end = elapsed;
        }
        let start = own.processes.iter().filter_map(|process| process.start).reduce(f64::min).unwrap_or(0.0);
        let (cpu, has_exited) =
            (facts.number(globals::CPU).unwrap_or(0.0), facts.get(globals::END_REASON) == Some("exit".into()));
        let end = start + facts.number(globals::ELAPSED).unwrap_or(own.end);
        self.jobs += usize::from(facts.get("mpi.world.size").is_some());
        let mut all_facts = crate::Facts::default();
        all_facts.add(record, &self.metadata);
        all_facts.0.remove(globals::END_REASON);
        self.gaps.extend(all_facts.warnings());

        let mut rows = own.sums.take();
        let waited = self.add_activity(&own, id, start);
        self.forget_waits(&mut rows, waited);
        self.add_peak(&mut own, &mut rows, start);
        let held = if has_exited { Vec::new() } else { split_off(&mut rows, heap::UNFREED) };
        *self.sampled.entry(id).or_default() += rows.iter().filter_map(|row| row.get(sample::CPU)).sum::<f64>();
        rows.into_iter().for_each(|row| self.all.sums.add(row));
        self.all.processes.append(&mut own.processes);
        if self.busiest.as_ref().is_none_or(|busiest| busiest.cpu <= cpu) {
            let mut globals = RecordBuf::default();
            globals.extend(record);
            (self.busiest, self.held) = (Some(Origin { globals, cpu, is_first: id == self.launch.id, end }), held);
        }
        contents.problems.is_empty()
    }

    /// Makes the list of processes, and gives their CPU time that no sample has a place, if they were measured all the
    /// time. Returns the CPU time of all.
    fn add_processes(&mut self, is_whole: bool) -> f64 {
        let told = std::mem::take(&mut self.launch.processes).into_iter().map(|(process, _)| process);
        self.all.processes = join_reports(std::mem::take(&mut self.all.processes).into_iter().chain(told).collect());
        for process in self.all.processes.iter().filter(|process| is_whole && process.rank.is_none()) {
            let (id, mut rest) = (process.id.unwrap_or(0), process.cpu);
            match self.sampled.get_mut(&id) {
                Some(sampled) => (rest, *sampled) = (rest - *sampled, (*sampled - rest).max(0.0)),
                None if id == self.launch.id => self.all.activity.add(process.span(), Part::Compute, rest),
                None => self.others.add(process.span(), Part::Compute, rest),
            }
            let mut row = Row::new(Key::default());
            [UNSAMPLED, process.program()].into_iter().for_each(|name| row.key.call(name, &mut self.metadata));
            row.key.set(sample::PART, Part::Compute.name().into(), &mut self.metadata);
            [sample::TIME, sample::CPU]
                .into_iter()
                .for_each(|name| row.set(name, Some(rest).filter(|rest| *rest > 0.0)));
            self.all.sums.add(row);
        }
        self.all.processes.iter().map(|process| process.cpu + ENDING).sum()
    }

    /// The stream of the run.
    pub fn finish(mut self) -> Vec<u8> {
        let busiest = self.busiest.take().unwrap_or_default();
        let has_windows = Fields(busiest.globals.view(), &self.metadata).get(WINDOWS).is_some();
        let (measured, (_, holder, peak)) = (self.add_processes(!has_windows), std::mem::take(&mut self.peak));
        peak.into_iter().chain(self.held).for_each(|row| self.all.sums.add(row));
        let ProcessTree { launch, mut metadata, mut all, mut others, mut gaps, jobs, .. } = self;
        let facts = Fields(busiest.globals.view(), &metadata);
        let is_finalized = facts.get(globals::END_REASON) == Some("MPI_Finalize".into());
        let is_much = |part: f64, whole: f64| part > (whole / 10.0).max(0.1);
        let elapsed = if is_finalized && busiest.is_first { busiest.end } else { launch.elapsed };
        if is_much(launch.elapsed - elapsed, launch.elapsed) {
            let rest = launch.elapsed - elapsed;
            gaps.insert(format!("The run went on for {rest:.3} s from the start of MPI_Finalize, which is left out."));
        }
        let unseen = launch.cpu.map(|cpu| cpu - measured).filter(|_| jobs == 0 && !has_windows).unwrap_or(0.0);
        if is_much(unseen, unseen + measured) {
            others.add([0.0, elapsed], Part::Compute, unseen);
            gaps.insert(format!(
                "{unseen:.3} s of CPU time have no place, because they were used by processes that could not be measured, such as static programs."
            ));
        }
        let ranks = facts.number(globals::RANKS).filter(|_| jobs == 1);
        let share = |process: &Process| if process.rank.is_some() { 1.0 / ranks.unwrap_or(1.0) } else { 1.0 };
        let cpu = all.processes.iter().map(|process| process.cpu * share(process)).sum::<f64>() + unseen.max(0.0);
        let mut pauses = Activity::default();
        if has_windows {
            let unmeasured = |Interval { span, times }| (span, span[1] - span[0] - times.iter().sum::<f64>());
            all.activity.add([0.0, elapsed], Part::Blocked, f64::MIN_POSITIVE);
            all.activity
                .intervals(elapsed)
                .map(unmeasured)
                .for_each(|(span, time)| pauses.add(span, Part::Blocked, time));
        }
        all.activity.lead_between(pauses, others, elapsed, Part::Blocked);
        all.end = elapsed;

        let mut replaced = vec![globals::ELAPSED, globals::CPU, globals::UNMEASURED];
        let mut values = vec![(globals::ELAPSED, Value::Double(elapsed)), (globals::CPU, Value::Double(cpu))];
        let command = format!("[{}]", launch.arguments.join(","));
        if !busiest.is_first {
            let program = launch.arguments.first().and_then(|first| first.rsplit('/').next()).unwrap_or_default();
            values.extend([("cmdline", command.as_str().into()), ("executable", program.into())]);
        }
        values.extend(launch.signal.as_deref().map(|signal| (globals::END_REASON, signal.into())));
        values.extend((all.processes.len() > 1 && !holder.is_empty()).then(|| (heap::PROCESS, holder.as_str().into())));
        replaced.extend(values.iter().map(|(name, _)| name).chain(ranks.is_none().then_some(&globals::RANKS)));
        let dropped =
            metadata.attributes().iter().map(|own| own.name.clone()).filter(|name| name.starts_with("cali.dropped."));
        let dropped = Vec::from_iter(dropped);
        replaced.extend(dropped.iter().map(String::as_str));
        let mut globals = fields::globals_without(busiest.globals.view(), &replaced, &mut metadata);
        values.extend(gaps.iter().map(|sentence| (globals::UNMEASURED, sentence.as_str().into())));
        values.into_iter().for_each(|(name, value)| fields::add_global(&mut globals, name, value, &mut metadata));
        all.write(globals.view(), &mut metadata)
    }
}

/// Moves the values of one metric into rows of their own.
fn split_off(rows: &mut [Row], metric: &str) -> Vec<Row> {
    let moved = |row: &mut Row| {
        let mut own = Row::new(row.key);
        own.set(metric, Some(row.get(metric)?));
        row.set(metric, None);
        Some(own)
    };
    rows.iter_mut().filter_map(moved).collect()
}
