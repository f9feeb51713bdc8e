//! The second reading of a run. The rows that tell their thread also go to a report of the main thread or of the others.

use caliper_format::{Metadata, Record, Value};
use hashbrown::HashMap;

use crate::frames::Row;
use crate::overview::names::sample::IS_MAIN;
use crate::report::rows::Lookup;
use crate::report::{Report, Reporter};

/// Takes the rows of one run. It is used as a [`Reporter`] is.
#[derive(Debug)]
pub struct RunReader {
    /// For a trace of MPI: its report with the efficiencies, which takes the place of that of these rows.
    pub explained: Option<Report>,
    traces_mpi: bool,
    all: Reporter,
    /// Of the main thread, and of the others.
    by_thread: [Reporter; 2],
    lookup: Lookup<4>,
    /// By rank: the first thread of the present file, which stands for the main thread if no row says which that is.
    first_threads: HashMap<Option<i128>, i128>,
    /// Whether any row has told its thread, and whether any was not the main one.
    tells_threads: bool,
    has_workers: bool,
}

/// What a run comes to.
pub(super) struct Reports {
    pub all: Report,
    pub tells_threads: bool,
    /// If there are other threads than the main one: of that, and of those.
    pub by_thread: Option<[Report; 2]>,
}

impl Default for RunReader {
    fn default() -> RunReader {
        let (all, by_thread, first_threads, tells_threads, has_workers) = Default::default();
        let lookup = Lookup::any_of([&[IS_MAIN], &["omp.thread.type"], &["os.tid", "pthread.id"], &["mpi.rank"]]);
        RunReader {
            explained: None,
            traces_mpi: false,
            all,
            by_thread,
            lookup,
            first_threads,
            tells_threads,
            has_workers,
        }
    }
}

impl RunReader {
    fn reporters(&mut self) -> impl Iterator<Item = &mut Reporter> {
        std::iter::once(&mut self.all).chain(&mut self.by_thread)
    }

    /// Learns the nodes that were added to the tree. Call it before it gets rows that use them.
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.traces_mpi = metadata.find_attribute("event.begin#mpi.function").is_some();
        self.lookup.catch_up(metadata);
        self.reporters().for_each(|reporter| reporter.catch_up(metadata));
    }

    /// Whether the rows are of a trace with calls to MPI.
    pub fn traces_mpi(&self) -> bool {
        self.traces_mpi
    }

    /// Says that the next rows are from another file.
    pub fn begin_source(&mut self, name: &str) {
        self.first_threads.clear();
        self.reporters().for_each(|reporter| reporter.begin_source(name));
    }

    fn is_worker(&mut self, row: Row<'_>) -> Option<bool> {
        let [is_main, role, thread, rank] = self.lookup.find(row);
        let said = is_main.map(|is_main| is_main == Value::Bool(false) || is_main == "false".into());
        said.or(role.map(|role| role == "worker".into())).or_else(|| {
            let thread = thread?.as_integer()?;
            Some(*self.first_threads.entry(rank.and_then(Value::as_integer)).or_insert(thread) != thread)
        })
    }

    /// Takes in a row, or the globals that end a stream.
    pub fn add(&mut self, record: Record<'_>, is_globals: bool, metadata: &Metadata) {
        if is_globals {
            return self.reporters().for_each(|reporter| reporter.end_stream(record, metadata));
        }
        self.all.add(record, metadata);
        if let Some(is_worker) = self.is_worker(Row { record, metadata }) {
            self.tells_threads = true;
            self.has_workers |= is_worker;
            self.by_thread[usize::from(is_worker)].add(record, metadata);
        }
    }

    pub(super) fn finish(self) -> Reports {
        let by_thread = self.has_workers.then(|| self.by_thread.map(Reporter::finish));
        Reports {
            all: self.explained.unwrap_or_else(|| self.all.finish()),
            tells_threads: self.tells_threads,
            by_thread,
        }
    }
}
