//! Makes a report of the rows of any number of streams.

use std::collections::BTreeSet;
use std::io::{self, Write};

use caliper_format::measure::Measure;
use caliper_format::read::{Item, Line, Stream, Streams};
use caliper_format::{Metadata, Record, globals};
use caliper_query::Query;

use super::columns::{Column, Columns};
use super::details::Details;
use super::places::Places;
use super::shares::Shares;
use super::{Memory, Process, Ranks, Report, Samples, Time, findings, functions, ranks, regions};
use crate::facts::Origin;
use crate::frames::Row;
use crate::overview::Part;
use crate::overview::names::heap;
use crate::ranks::Efficiency;
use crate::{Facts, Page, Profile, Profiler, Purpose, Runs, rounded};

const VERSION: u32 = 1;

/// The mean of a number over the runs, if all have it.
#[derive(Debug, Default)]
struct MeanOfRuns {
    sum: f64,
    is_lacking: bool,
}

impl MeanOfRuns {
    fn add(&mut self, number: Option<f64>) {
        self.sum += number.unwrap_or(0.0);
        self.is_lacking |= number.is_none();
    }

    fn of(&self, runs: usize) -> Option<f64> {
        (runs > 0 && !self.is_lacking).then(|| rounded(self.sum / runs as f64, 0.0))
    }
}

/// See the module. It is used as a [`Profiler`] is.
#[derive(Debug)]
pub struct Reporter {
    profiler: Profiler,
    runs: Runs,
    shares: Shares,
    details: Details,
    facts: Facts,
    /// The globals of the last stream, and how many streams there have been that do not continue another.
    origin: Origin,
    streams: usize,
    /// Whether rows have come since then.
    has_rows: bool,
    /// What the globals tell of the processes, for as long as they may be of one run.
    processes: Vec<Process>,
    run_count: usize,
    rank_counts: BTreeSet<usize>,
    elapsed: MeanOfRuns,
    cpu: MeanOfRuns,
    lacks_outside: bool,
}

impl Default for Reporter {
    fn default() -> Reporter {
        let (runs, shares, details, facts, origin, streams, has_rows) = Default::default();
        let (processes, run_count, rank_counts, elapsed, cpu, lacks_outside) = Default::default();
        Reporter {
            profiler: Profiler::new(&Query::default(), None, None, Purpose::Showing),
            runs,
            shares,
            details,
            facts,
            origin,
            streams,
            has_rows,
            processes,
            run_count,
            rank_counts,
            elapsed,
            cpu,
            lacks_outside,
        }
    }
}

/// The program with its arguments. Adiak writes those as `[./app,-n,5]`.
fn command(facts: &Facts) -> Option<String> {
    let words = |line: &String| Some(line.strip_prefix('[')?.strip_suffix(']')?.replace(',', " "));
    let line = facts.values("cmdline").first().map(|line| words(line).unwrap_or_else(|| line.clone()));
    line.or_else(|| ["executable", "executablepath"].iter().find_map(|name| facts.values(name).first().cloned()))
}

impl Reporter {
    /// Learns the nodes that were added to the tree. Call it before it gets rows that use them.
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.profiler.catch_up(metadata);
        self.shares.catch_up(metadata);
        self.details.catch_up(metadata);
    }

    /// Says that the next rows are from another file. Files must come in the order of a walk through their folders.
    pub fn begin_source(&mut self, name: &str) {
        self.end_rows(true);
        self.profiler.begin_source(name);
        self.gather();
    }

    /// Takes in a row.
    pub fn add(&mut self, record: Record<'_>, metadata: &Metadata) {
        let row = Row { record, metadata };
        self.has_rows = true;
        let Some(frame) = self.profiler.add_row(row) else { return self.details.add(row, &mut self.profiler.frames) };
        let own_time = self.profiler.readings.iter().find(|reading| {
            let metric = &self.profiler.metrics.all[reading.metric];
            metric.is_region_time() && !metric.measure.is_inclusive && !metric.is(Measure::MARKED_TIME)
        });
        self.shares.add(frame, row, own_time.map(|reading| reading.value));
    }

    /// Says that a stream ends with these globals.
    pub fn end_stream(&mut self, globals: Record<'_>, metadata: &Metadata) {
        let origin = Origin::of(globals, metadata);
        self.facts.add(globals, metadata);
        if !origin.is_early {
            self.has_rows = true;
            self.details.ranks.end_stream(&origin);
            self.end_rows(!self.origin.is_continued_by(&origin) || origin.is_overview);
            if self.run_count <= 1 && origin.cpu.is_some() && origin.processes() == 1.0 {
                let mut facts = Facts::default();
                facts.add(globals, metadata);
                // An earlier flush of the same process has only a part of its time.
                self.processes.pop_if(|before| before.pid == origin.pid && self.origin.is_continued_by(&origin));
                self.processes.push(Process {
                    command: command(&facts).unwrap_or_default(),
                    cpu: origin.cpu,
                    elapsed: origin.elapsed,
                    count: 1,
                    pid: origin.pid,
                    rank: origin.rank.and_then(|rank| rank.try_into().ok()),
                    host: facts.values("hostname").first().cloned(),
                    ..Process::default()
                });
            }
        }
        self.origin = origin.clone();
        self.profiler.end_with(origin);
        self.gather();
    }

    fn end_rows(&mut self, is_new: bool) {
        if std::mem::take(&mut self.has_rows) {
            self.details.end_stream(is_new);
            self.streams += usize::from(is_new);
        }
    }

    fn gather(&mut self) {
        for run in self.profiler.take_runs() {
            if self.runs.fits(&run) {
                self.run_count += 1;
                self.rank_counts.insert(run.ranks);
                self.elapsed.add(run.elapsed);
                self.cpu.add(run.cpu);
                self.lacks_outside |= !run.is_whole;
            }
            self.runs.add(run, &self.profiler);
        }
    }

    /// The report of all that it has got.
    pub fn finish(mut self) -> Report {
        self.end_rows(true);
        self.profiler.end_runs();
        self.gather();
        let Reporter { profiler, runs, shares, mut details, facts, origin, run_count, .. } = self;
        let places = Places::new(profiler.frames().to_vec(), &profiler.frames.mpi_calls, &shares.in_mpi);
        let meaning = runs.headline_meaning();
        let mut profile = runs.into_profile(profiler, None);
        profile.warnings.splice(..0, facts.warnings());
        let mut report = Report {
            version: VERSION,
            command: command(&facts),
            run_count,
            rank_count: self.rank_counts.last().copied().unwrap_or(1),
            elapsed: self.elapsed.of(run_count),
            cpu: self.cpu.of(run_count),
            warnings: profile.warnings.clone(),
            processes: if run_count == 1 { self.processes } else { Vec::new() },
            ..Report::default()
        };
        let mut columns = Columns::of(&profile, meaning, places.all.len());
        (report.ranks, columns.of_ranks) = match details.ranks.finish(run_count) {
            Some((ranks, of_regions)) => (Some(ranks), of_regions),
            None => (
                ranks::of_globals(&facts, report.rank_count).filter(|_| run_count == 1),
                ranks::of_columns(&mut columns),
            ),
        };
        let known = Known { places: &places, shares: &shares, facts: &facts, origin: &origin };
        known.fill_in(&mut report, &profile, &mut columns, !self.lacks_outside);
        details.fill_in(&mut report, &places, self.streams);
        report.processes.sort_by(|one, other| other.cpu.unwrap_or(0.0).total_cmp(&one.cpu.unwrap_or(0.0)));
        // The global cannot tell a comma in an argument from those between arguments.
        let is_whole = |own: &&Process| report.command.as_ref() == Some(&own.command.replace(',', " "));
        report.command = report.processes.iter().find(is_whole).map(|own| own.command.clone()).or(report.command);
        if known.has_option("io") {
            report.files.get_or_insert_default();
        }
        if known.has_option("memory") {
            report.memory.get_or_insert_default();
        }
        if let Some(Memory { end, process, .. }) = &mut report.memory {
            *process = facts.values(heap::PROCESS).first().cloned();
            *end = facts.values(globals::END_REASON).iter().min_by_key(|reason| *reason == "exit").cloned();
        }
        report.notes = notes(&report, origin.is_overview, self.rank_counts.len() > 1);
        report.findings = findings::of(&report);
        report.page = Page::of(profile, facts);
        report.describe_tree(origin.is_overview);
        report
    }
}

/// What the sections of the profile are made from.
struct Known<'a> {
    places: &'a Places,
    shares: &'a Shares,
    facts: &'a Facts,
    origin: &'a Origin,
}

impl Known<'_> {
    fn has_option(&self, name: &str) -> bool {
        self.facts.values(&format!("opts:{name}")).iter().any(|value| value == "true")
    }

    /// Makes times of the samples of a file that has only counted them.
    fn time_samples(&self, columns: &mut Columns) -> Option<Column> {
        let (frequency, mut counts) = (self.origin.frequency?, columns.take(&["count", "records"])?);
        let seconds =
            |(frame, count): (usize, &f64)| if self.shares.has_samples(frame) { count / frequency } else { 0.0 };
        counts.own = counts.own.iter().enumerate().map(seconds).collect();
        Some(counts)
    }

    fn fill_in(&self, report: &mut Report, profile: &Profile, columns: &mut Columns, is_whole: bool) {
        let Known { places, shares, .. } = *self;
        let has_samples = shares.tells_cpu || shares.lacks_cpu;
        let is_counted = has_samples && columns.time.is_none();
        if is_counted {
            columns.time = self.time_samples(columns);
        }
        let is_sampled = is_counted || profile.headline.is_sampled;
        // These only say how the rows were made.
        if columns.time.is_some() {
            columns.take(&["count", "records"]);
        }
        // A report across ranks may have only the sum over them.
        let divisor = if profile.headline.sums_ranks { report.rank_count as f64 } else { 1.0 };
        columns.time.iter_mut().flat_map(|time| &mut time.own).for_each(|own| *own /= divisor);
        let of_regions = columns.marked.as_ref().or(columns.time.as_ref());
        report.regions = regions::regions(places, profile, columns, of_regions);
        let sampled = is_sampled && columns.marked.is_none();
        report.region_time =
            of_regions.and_then(|time| regions::region_time(places, time, sampled, is_whole || sampled));
        report.kernels = regions::kernels(places, columns);
        report.metrics = regions::metrics(places, columns);
        let Some(time) = &columns.time else { return };
        let seconds = Vec::from_iter(time.own.iter().map(|own| own.max(0.0)));
        report.waits = functions::waits(places, shares, &seconds);
        let by_cpu_clock = self.facts.values("opts:sample.clock") == ["cpu"];
        let [_, mpi, io, ..] = Part::ALL.map(|part| {
            let times = report.waits.iter().filter(|wait| wait.part == part.name()).map(|wait| wait.time);
            times.reduce(|sum, time| sum + time).map(|sum| rounded(sum, 0.0))
        });
        report.time = (mpi.or(io).is_some() && !by_cpu_clock).then_some(Time { mpi, io, ..Time::default() });
        if has_samples {
            report.functions = functions::functions(places, shares, &seconds);
            report.samples = Some(Samples {
                cpu_time: !shares.lacks_cpu || by_cpu_clock,
                call_stacks: shares.has_stacks,
                total: rounded(report.functions.iter().fold(0.0, |sum, function| sum + function.own), 0.0),
                frequency: self.origin.frequency,
            });
        }
    }
}

fn notes(report: &Report, is_overview: bool, differ_in_ranks: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if report.run_count > 1 {
        let sizes = if differ_in_ranks { ", which differ in their number of ranks" } else { "" };
        let first = match (is_overview, &report.ranks) {
            (true, Some(_)) => " The processes, efficiencies and messages are those of the first.",
            (true, None) => " The processes are those of the first.",
            _ => "",
        };
        let tool =
            if differ_in_ranks { "`cali-report --scaling` compares their sizes" } else { "cali-diff compares runs" };
        notes.push(format!("The numbers are means over {} runs{sizes}.{first} {tool}.", report.run_count));
    }
    let lacks_parts = report.time.is_none_or(|time| time.compute.is_none());
    let lacking = match (is_overview, &report.memory, &report.files) {
        (false, ..) if lacks_parts && report.functions.is_empty() => {
            "For the functions, and for where the elapsed time went, run the program with `cali-run -o NAME`."
        }
        (false, ..) if lacks_parts => "For where the elapsed time went, run the program with `cali-run -o NAME`.",
        // No process has written its data, so no option would add any.
        (true, None, None) if report.processes.iter().all(|own| own.pid.is_none()) && report.regions.is_empty() => "",
        (_, None, None) => "For memory and files, add --memory and --io to cali-run, or memory and io to the recipe.",
        (_, None, _) => "For memory, add --memory to cali-run, or memory to the recipe.",
        (.., None) => "For files, add --io to cali-run, or io to the recipe.",
        _ => "",
    };
    notes.extend(
        (is_overview && report.samples.is_none()).then(|| "There are no samples, and so no functions.".to_owned()),
    );
    notes.extend((!lacking.is_empty()).then(|| lacking.to_owned()));
    notes
}

impl Report {
    /// That of the streams in a text. A line that cannot be read is left out, with a warning.
    pub fn of_cali(text: &[u8]) -> Report {
        let (mut metadata, mut reporter) = (Metadata::default(), Reporter::default());
        let (mut records, mut problems) = (Streams::default(), 0);
        Stream::default().read(text, 0, &mut metadata, |_, read| match read {
            Ok(Item::Line(Line::Snapshot { record, .. })) => records.push(record, false),
            Ok(Item::Line(Line::Globals(record))) => records.push(record, true),
            Ok(Item::Node(_)) => {}
            Err(_) => problems += 1,
        });
        reporter.catch_up(&metadata);
        for (record, is_globals) in records.iter() {
            if is_globals { reporter.end_stream(record, &metadata) } else { reporter.add(record, &metadata) }
        }
        let mut report = reporter.finish();
        if problems > 0 {
            report.warn("The data is cut off or damaged, and only what could be read is here.".to_owned());
            report.findings.clear();
        }
        report
    }

    /// Takes in what a trace says of the ranks. `of_region` has the efficiencies of a path, and its slowest rank's host.
    pub fn set_ranks(&mut self, ranks: Ranks, of_region: impl Fn(&[String]) -> Option<(Efficiency, Option<String>)>) {
        let mut path = Vec::new();
        for region in &mut self.regions {
            path.truncate(region.depth);
            path.push(region.name.clone());
            (region.efficiency, region.slowest_host) = of_region(&path).unwrap_or_default();
        }
        self.ranks = Some(ranks);
        self.findings = findings::of(self);
    }

    /// Puts a warning before the others, in all formats.
    pub fn warn(&mut self, warning: String) {
        self.page.warnings.insert(0, warning.clone());
        self.warnings.insert(0, warning);
    }

    /// Writes it as one object of JSON.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }
}
