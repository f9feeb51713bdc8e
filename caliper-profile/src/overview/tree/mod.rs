//! Adds the streams of all processes that one command has started up to the stream of the run.
//!
//! A job of MPI counts as one process, the mean of its ranks. The first process leads the [`Activity`].

mod unsampled;

use std::collections::BTreeSet;

use caliper_format::read::read_all;
use caliper_format::{Metadata, Record, RecordBuf, Tree, Value, globals};
use hashbrown::HashMap;

use super::family::{Children, Usage, join_reports};
use super::fields::{self, Fields};
use super::lone_ranks::{LoneRanks, Member};
use super::names::{self, heap, sample};
use super::sums::Row;
use super::{Activity, Interval, Overview, Part, Process, WINDOWS, WORLD_SIZE};

/// The outer function of a process's CPU time that no sample has, such as all of a short one's. The inner one is its
/// program.
pub(crate) const UNSAMPLED: &str = "(not sampled)";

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
    /// The seconds for which its main thread has waited for a CPU, if that is known.
    pub queued: Option<f64>,
    /// The name of the signal that has ended it, if one has.
    pub signal: Option<String>,
    /// What the processes have told of themselves as they ended.
    pub processes: Vec<Usage>,
    /// What the library has taken after that.
    pub writing: Vec<Writing>,
}

/// A time in which a process has written its output.
#[derive(Clone, Copy, Debug)]
pub struct Writing {
    /// The process.
    pub id: u32,
    /// In seconds from the start of the run.
    pub span: [f64; 2],
    /// The CPU time that it has used for that.
    pub cpu: f64,
}

/// The globals of a stream, with what is needed of them.
#[derive(Debug, Default)]
struct Origin {
    globals: RecordBuf,
    /// Whether it is of a job, and its CPU time.
    weight: (bool, f64),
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
    /// The job or else the process with the most CPU time, which gives the globals.
    busiest: Option<Origin>,
    /// What the heap held at the end of that. Of any other stream, it counts only if the process has exited.
    held: Vec<Row>,
    /// The greatest peak of any heap: its bytes, its command and its rows.
    peak: (f64, String, Vec<Row>),
    /// By id: the CPU time of a process's samples, if it has a stream.
    sampled: HashMap<u32, f64>,
    /// Sentences on what is missing.
    gaps: BTreeSet<String>,
    /// The mean CPU time of the ranks of each job.
    jobs: Vec<f64>,
    /// The jobs whose ranks have a stream each, until all of those have come.
    scattered: Vec<LoneRanks>,
    /// From when on no stream has the states of the first process, unless they have all.
    unwatched: Option<f64>,
    /// Where the backups of other processes end, if those have been killed.
    cuts: Vec<f64>,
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
    pub fn new(mut launch: Launch) -> ProcessTree {
        // What a process has taken before `exec` is in the usage of its next program.
        let ends =
            HashMap::<_, _>::from_iter(launch.processes.iter().map(|own| (own.process.id, own.process.span()[1])));
        launch.writing.retain(|own| ends.get(&Some(own.id)).is_none_or(|end| *end < own.span[1]));
        // The first process writes when the run is over.
        if let Some(position) = launch.writing.iter().position(|own| own.id == launch.id) {
            let Writing { span: [from, until], cpu, .. } = launch.writing.remove(position);
            (launch.elapsed, launch.cpu) = (launch.elapsed - (until - from), launch.cpu.map(|all| all - cpu));
        }
        launch.elapsed = ends.into_values().fold(launch.elapsed, f64::max);
        let children = Children::of(&launch.processes, &launch.writing);
        ProcessTree { children, launch, unwatched: Some(0.0), ..ProcessTree::default() }
    }

    /// Whether any stream was of the ranks of MPI.
    pub fn has_job(&self) -> bool {
        !self.jobs.is_empty() || !self.scattered.is_empty()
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
        self.read(text, true)
    }

    fn read(&mut self, text: &[u8], may_be_part: bool) -> bool {
        let (contents, mut own) = (read_all(text, &mut self.metadata), Overview::default());
        contents.snapshots.iter().for_each(|record| own.add(record, &mut self.metadata));
        let Some(record) = contents.globals.iter().last() else { return false };
        if let Some(member) = Member::of(&own, Fields(record, &self.metadata)).filter(|_| may_be_part) {
            let mut job = self.scattered.pop_if(|job| job.lacks(member)).unwrap_or_default();
            job.add(member, &contents.snapshots, record, &mut self.metadata);
            self.scattered.push(job);
        } else {
            self.add_stream(own, record);
        }
        contents.problems.is_empty()
    }

    /// `record` has its globals.
    fn add_stream(&mut self, mut own: Overview, record: Record<'_>) {
        let facts = Fields(record, &self.metadata);
        let (is_former, is_job) = (facts.get(names::VERSION).is_none(), facts.get(WORLD_SIZE).is_some());
        let (id, ranks) = (facts.number(globals::PID).unwrap_or(0.0) as u32, facts.number(globals::RANKS));
        // A library from before overviews has written a profile of regions or of samples.
        if is_former {
            own.sums.divide(ranks.unwrap_or(1.0).max(1.0));
            own.drop_unmarked_time();
            let (elapsed, cpu) = (facts.number(globals::ELAPSED).unwrap_or(0.0), facts.number(globals::CPU));
            let (command, cpu) = (facts.text("executable").unwrap_or_default(), cpu.unwrap_or(0.0));
            own.processes.push(Process { command, id: Some(id), elapsed, cpu, count: 1, ..Process::default() });
            own.activity.add([0.0, elapsed], Part::Compute, cpu);
            own.end = elapsed;
            if id != self.launch.id && is_much(elapsed - cpu, self.launch.elapsed) {
                let program = own.processes[own.processes.len() - 1].program();
                self.gaps.insert(format!(
                    "{program} has an earlier release of the library, which cannot tell being blocked from waiting for a CPU."
                ));
            }
        }
        let start = own.processes.iter().filter_map(|process| process.start).reduce(f64::min).unwrap_or(0.0);
        let cpu = facts.number(globals::CPU).unwrap_or(0.0);
        let has_exited = matches!(facts.text(globals::END_REASON).as_deref(), Some("exit" | "_exit"));
        let end = start + facts.number(globals::ELAPSED).unwrap_or(own.end);
        let reason = facts.text(globals::END_REASON).unwrap_or_default();
        if id == self.launch.id {
            self.unwatched = is_former.then_some(0.0).or(["checkpoint", "exec"].contains(&&*reason).then_some(end));
        } else if let Some(process) = own.processes.first().filter(|_| reason == "checkpoint" && !is_job) {
            let program = process.program();
            self.cuts.push(end);
            self.gaps
                .insert(format!("The data of {program} ends at a backup: it was killed after that, or is not over."));
        }
        // The row of a former library's job has no rank, and counts as a process's.
        self.jobs.extend(is_job.then_some(if is_former { 0.0 } else { cpu }));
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
        self.all.files.take_from(&mut own.files);
        self.all.processes.append(&mut own.processes);
        if self.busiest.as_ref().is_none_or(|busiest| busiest.weight <= (is_job, cpu)) {
            let mut globals = RecordBuf::default();
            globals.extend(record);
            self.all.ranks = own.ranks;
            (self.busiest, self.held) =
                (Some(Origin { globals, weight: (is_job, cpu), is_first: id == self.launch.id, end }), held);
        }
    }

    /// The globals of the busiest stream, with those of the whole run in place of its own.
    fn globals(&mut self, busiest: &Origin, [elapsed, cpu]: [f64; 2]) -> RecordBuf {
        let ProcessTree { launch, metadata, gaps, peak: (_, holder, _), .. } = self;
        let mut values = vec![(globals::ELAPSED, Value::Double(elapsed)), (globals::CPU, Value::Double(cpu))];
        let command = format!("[{}]", launch.arguments.join(","));
        if !busiest.is_first {
            let program = launch.arguments.first().and_then(|first| first.rsplit('/').next()).unwrap_or_default();
            values.extend([("cmdline", command.as_str().into()), ("executable", program.into())]);
        }
        values.extend(launch.signal.as_deref().map(|signal| (globals::END_REASON, signal.into())));
        values.extend((self.sampled.len() > 1 && !holder.is_empty()).then(|| (heap::PROCESS, holder.as_str().into())));
        values.extend(gaps.iter().map(|sentence| (globals::UNMEASURED, sentence.as_str().into())));
        let is_replaced = |name: &str| {
            values.iter().any(|(own, _)| *own == name)
                || name.starts_with("cali.dropped.")
                || name == globals::RANKS && self.jobs.len() != 1
        };
        let mut globals = fields::globals_without(busiest.globals.view(), is_replaced, metadata);
        values.into_iter().for_each(|(name, value)| fields::add_global(&mut globals, name, value, metadata));
        globals
    }

    /// The stream of the run.
    pub fn finish(mut self) -> Vec<u8> {
        for job in std::mem::take(&mut self.scattered) {
            let text = job.write(&mut self.metadata);
            self.read(&text, false);
        }
        let busiest = self.busiest.take().unwrap_or_default();
        let facts = Fields(busiest.globals.view(), &self.metadata);
        let (has_windows, reason) = (facts.get(WINDOWS).is_some(), facts.text(globals::END_REASON));
        let is_finalized = busiest.is_first && reason.is_some_and(|reason| reason == "MPI_Finalize");
        let elapsed = if is_finalized { busiest.end } else { self.launch.elapsed };
        let rest = self.launch.elapsed - elapsed;
        if is_much(rest, self.launch.elapsed) {
            self.gaps.insert(format!("The report ends at MPI_Finalize, and the run took {rest:.3} s more."));
        }
        if self.jobs.len() > 1 && !self.all.ranks.is_empty() {
            self.gaps.insert(
                "The efficiencies and the messages are those of the MPI job with the most CPU time.".to_owned(),
            );
        }
        let (late, jobs) = (self.split_off_late_usage(), self.jobs.len() as f64);
        let mut late_cpu = 0.0;
        for &(span, cpu) in late.iter().filter(|_| !is_finalized && !has_windows) {
            let share = cpu.max(0.0) * (jobs / late.len() as f64).min(1.0);
            self.others.add(span, Part::Compute, share);
            late_cpu += share;
        }
        self.add_unsampled(&[UNSAMPLED, "(after MPI_Finalize)"], Part::Compute, late_cpu);
        let told = self.launch.processes.iter().map(|usage| usage.process.clone());
        let processes = join_reports(std::mem::take(&mut self.all.processes).into_iter().chain(told).collect());
        if !has_windows {
            self.add_rest(&processes);
        }
        self.share_time(elapsed, has_windows);
        let own_cpu = processes.iter().filter(|process| process.rank.is_none()).map(|process| process.cpu);
        let cpu = own_cpu.chain(self.jobs.iter().copied()).sum::<f64>() + late_cpu;
        let cpu = self.launch.cpu.filter(|_| !self.has_job()).map_or(cpu, |counted| cpu.max(counted));
        let globals = self.globals(&busiest, [elapsed, cpu]);
        self.all.processes = processes;
        self.peak.2.into_iter().chain(self.held).for_each(|row| self.all.sums.add(row));
        self.all.write(globals.view(), &mut self.metadata)
    }
}

/// Whether so many seconds of a whole are worth a sentence.
fn is_much(part: f64, whole: f64) -> bool {
    part > (whole / 10.0).max(0.1)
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
