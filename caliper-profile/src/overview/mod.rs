//! The file of the recipe `overview`: one stream that has all that is known of a job or a tree of processes.
//!
//! Its rows are of several kinds, which [`names::KIND`] tells apart. Those without it are a profile like any other. An
//! [`Overview`] adds such rows up, in three steps:
//!
//! | from | to | by |
//! | --- | --- | --- |
//! | The records of a process's services | Its rows | The library, at a flush |
//! | Those of all ranks | A job's stream, with means over the ranks | [`Overview::write_job`] |
//! | The streams of processes and jobs | The stream of a run, with their sums | [`ProcessTree`], in `cali-run` |
//!
//! Memory grows with the distinct call paths, and not with ranks, processes or time.

mod activity;
mod family;
mod fields;
mod file_rows;
pub mod files;
mod lone_ranks;
pub mod names;
mod processes;
mod rank_rows;
mod schema;
mod sums;
mod tree;

use std::collections::BTreeMap;

pub use activity::{Activity, Interval, Part};
use caliper_format::{Metadata, Record, RecordBuf, Records, Value, Writer, globals};
pub use family::Usage;
use fields::{Fields, RowWriter};
pub use processes::Process;
pub(crate) use tree::UNSAMPLED;
pub use tree::{Launch, ProcessTree, Writing};

use crate::ranks::{self, UsefulAt, block_size};

/// The most spans of time that the heap has a level for.
const MOST_LEVELS: usize = 2048;

/// See the module. All its calls take the same [`Metadata`].
#[derive(Debug, Default)]
pub struct Overview {
    sums: sums::Sums,
    files: file_rows::FileRows,
    processes: Vec<Process>,
    ranks: rank_rows::RankRows,
    activity: Activity,
    /// The end of the last interval of activity.
    end: f64,
    /// The heap's greatest level in spans of time, by the bits of their edges.
    levels: BTreeMap<[u64; 2], f64>,
    reader: sums::Reader,
    /// The seconds that a sample of the sampler's own rows stands for.
    period: f64,
}

/// The `.cali` text of records, and of any globals.
fn text_of(records: &Records, globals: Option<Record<'_>>, metadata: &Metadata) -> Vec<u8> {
    let (mut writer, mut text) = (Writer::default(), Vec::new());
    records.iter().for_each(|record| writer.snapshot(metadata, record, &mut text));
    if let Some(globals) = globals {
        writer.globals(metadata, globals, &mut text);
    }
    text
}

impl Overview {
    /// One for the records of a process that has taken a sample every `period` seconds.
    pub fn of_process(process: Process, period: f64) -> Overview {
        Overview { processes: vec![process], period, ..Overview::default() }
    }

    fn raise_level(&mut self, span: [f64; 2], bytes: f64) {
        let level = self.levels.entry(span.map(|time| time.max(0.0).to_bits())).or_default();
        *level = level.max(bytes);
        if self.levels.len() > MOST_LEVELS {
            self.coarsen_levels();
        }
    }

    /// Ranks differ in the edges of their spans. Those become steps of a power of two, each with the greatest level in it.
    fn coarsen_levels(&mut self) {
        const STEPS: usize = MOST_LEVELS / 4;
        let end = self.levels.keys().flatten().map(|&bits| f64::from_bits(bits)).fold(1e-6, f64::max);
        // That keeps only the exponent.
        let (width, mut steps) = (f64::from_bits((end / STEPS as f64 * 2.0).to_bits() >> 52 << 52), [None; STEPS]);
        for (span, bytes) in std::mem::take(&mut self.levels) {
            let [from, until] = span.map(|bits| f64::from_bits(bits) / width);
            for (step, level) in steps.iter_mut().enumerate().skip(from as usize) {
                if step > from as usize && step as f64 >= until {
                    break;
                }
                *level = Some(bytes.max(level.unwrap_or(0.0)));
            }
        }
        let span = |step: usize| [step, step + 1].map(|edge| (edge as f64 * width).min(end).to_bits());
        self.levels = steps.into_iter().enumerate().filter_map(|(step, level)| Some((span(step), level?))).collect();
    }

    /// Takes in a record of a service, or a row of another overview.
    pub fn add(&mut self, record: Record<'_>, metadata: &mut Metadata) {
        use names::{activity, heap_level, process};
        let row = self.reader.row(record, self.period, metadata);
        let (fields, kind) = (Fields(record, metadata), row.key.get(names::KIND, metadata));
        let span = |edges: [&str; 2]| Some([fields.number(edges[0])?, fields.number(edges[1])?]);
        if kind == Some(process::KIND.into()) {
            self.processes.push(Process::read(fields));
        } else if kind == Some(activity::KIND.into()) {
            let part = fields.text(activity::PART).as_deref().and_then(Part::named);
            if let Some((span, part)) = span([activity::FROM, activity::UNTIL]).zip(part) {
                self.activity.add(span, part, fields.number(activity::TIME).unwrap_or(0.0));
                self.end = self.end.max(span[1]);
            }
        } else if kind == Some(heap_level::KIND.into()) {
            if let Some((span, bytes)) =
                span([heap_level::FROM, heap_level::UNTIL]).zip(fields.number(heap_level::BYTES))
            {
                self.raise_level(span, bytes);
            }
        } else if kind == Some(names::file::KIND.into()) {
            self.files.add(&row, fields);
        } else if kind == Some(names::ranks::KIND.into()) {
            self.ranks.add_useful(row.key.path, fields);
        } else if kind == Some(names::messages::KIND.into()) {
            self.ranks.add_messages(fields);
        } else {
            if let Some(((region, time), useful)) = row.key.path.zip(row.get(names::region::TIME)).zip(row.useful) {
                self.ranks.add_own(region, [time, useful]);
            }
            self.sums.add(row);
        }
    }

    /// For a rank that has added all its records: makes the rows of its useful times. `whole` is that of the run.
    pub fn close_rank(&mut self, whole: UsefulAt, world_size: u32, metadata: &Metadata) {
        let rank = whole.useful.slowest;
        self.ranks.close_rank(rank - rank % block_size(world_size), whole, metadata);
    }

    /// For a process: takes out the clock's time outside all regions if there are no regions, since samples have that.
    pub fn drop_unmarked_time(&mut self) {
        let is_marked = |row: &sums::Row| row.get(names::region::TIME).is_some();
        if !self.sums.rows().iter().any(|row| is_marked(row) && row.key.path.is_some()) {
            self.sums.take().into_iter().filter(|row| !is_marked(row)).for_each(|row| self.sums.add(row));
        }
    }

    /// All its rows.
    pub fn records(&mut self, metadata: &mut Metadata) -> Records {
        use names::{activity, heap_level};
        let mut records = Records::default();
        self.sums.write(&mut records, metadata);
        self.files.write(&mut records, metadata);
        processes::bound(&mut self.processes);
        let mut rows = RowWriter::new(&mut records, metadata);
        self.processes.iter().for_each(|process| process.write(&mut rows));
        self.ranks.write(&mut rows);
        for Interval { span: [from, until], times } in self.activity.intervals(self.end) {
            for (part, time) in Part::ALL.into_iter().zip(times).filter(|(_, time)| *time >= 1e-9) {
                let numbers = [(activity::FROM, from), (activity::UNTIL, until), (activity::TIME, time)];
                let numbers = numbers.map(|(name, seconds)| (name, Some(crate::rounded(seconds, 0.0))));
                rows.write(activity::KIND, &[(activity::PART, Some(part.name()))], &numbers);
            }
        }
        for (span, &bytes) in &self.levels {
            let [from, until] = span.map(f64::from_bits);
            let numbers = [(heap_level::FROM, from), (heap_level::UNTIL, until), (heap_level::BYTES, bytes)];
            rows.write(heap_level::KIND, &[], &numbers.map(|(name, own)| (name, Some(own))));
        }
        records
    }

    /// Its rows as text, for another overview to add.
    pub fn export(mut self, metadata: &mut Metadata) -> Vec<u8> {
        text_of(&self.records(metadata), None, metadata)
    }

    fn write(mut self, globals: Record<'_>, metadata: &mut Metadata) -> Vec<u8> {
        // A process reads the clock for its row a moment after the run's end.
        let elapsed = Fields(globals, metadata).number(globals::ELAPSED).unwrap_or(f64::MAX);
        self.processes.iter_mut().filter(|own| own.count == 1).for_each(|own| own.elapsed = own.elapsed.min(elapsed));
        let mut globals: RecordBuf =
            fields::globals_without(globals, |name| name == names::VERSION || ranks::globals::has(name), metadata);
        for (name, value) in self.ranks.whole().iter().flat_map(UsefulAt::globals) {
            fields::add_global(&mut globals, name, value, metadata);
        }
        fields::add_global(&mut globals, names::VERSION, Value::Uint(1), metadata);
        text_of(&self.records(metadata), Some(globals.view()), metadata)
    }

    /// The stream of a process, or of all the ranks whose rows it has. The globals say how many those are.
    pub fn write_job(mut self, job: Record<'_>, metadata: &mut Metadata) -> Vec<u8> {
        let (facts, mut all) = (Fields(job, metadata), RecordBuf::default());
        all.extend(job);
        if let Some(ranks) = facts.number(globals::RANKS).filter(|ranks| *ranks > 1.0) {
            self.sums.divide(ranks);
            let sum = std::mem::take(&mut self.activity);
            for Interval { span, times } in sum.intervals(self.end) {
                Part::ALL.into_iter().zip(times).for_each(|(part, time)| self.activity.add(span, part, time / ranks));
            }
            // A rank that is done waits for the others there.
            if facts.get(globals::END_REASON) == Some("MPI_Finalize".into()) && facts.get(WINDOWS).is_none() {
                self.end = facts.number(globals::ELAPSED).unwrap_or(self.end);
                self.activity.lead(Activity::default(), self.end, Part::Mpi);
            }
            if let Some(size) = facts.number(WORLD_SIZE).filter(|size| *size > ranks) {
                let sentence = format!("Of the {size} ranks of the run, there are only {ranks}.");
                fields::add_global(&mut all, globals::UNMEASURED, sentence.as_str().into(), metadata);
            }
        }
        self.write(all.view(), metadata)
    }
}

/// The global of a job, with the number of its ranks.
const WORLD_SIZE: &str = "mpi.world.size";
/// The global of a run that has not collected all the time.
const WINDOWS: &str = "cali.collection.windows";
