//! The report and mpireport services: a channel's records through a CalQL query.

pub(crate) mod across;
mod efficiency;
pub(crate) mod gathering;
mod import;
mod merge;
mod overview;
mod pipeline;
mod plan;
mod reduction;
mod run;
mod series;
mod summary;
mod unmeasured;

use std::ffi::OsStr;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use across::Across;
use caliper_core::settings::{Settings, Sources};
use caliper_core::{Amender, Cause, Declaration, Flush, Service, Setup, Topic, log, settings, warn};
use caliper_format::text::printable;
use caliper_format::{Properties, RecordBuf};
use caliper_query::{FormatSpec, NO_REGION, Notes, Query, SyntaxError};
pub use merge::Merger;
pub use overview::own_process;
use pipeline::{Pipeline, Work};
use plan::Plan;
pub use reduction::{RankData, Reduction};
use summary::Remarks;

use crate::ServiceSpec;
use crate::mpi::{FINALIZE, RANKS};
use crate::output::{Content, Output, Place};

settings! { SETTINGS:
    CONFIG = "CALI_REPORT_CONFIG", "", "The query. Without FORMAT, it prints a table.";
    FILENAME = "CALI_REPORT_FILENAME", "stdout",
        "stdout, stderr, or a file name, in which %attribute% stands for a value. For * a new name is made.";
    DIRECTORY = "CALI_REPORT_DIRECTORY", "", "The file's folder, which is created if it is missing.";
    ADD_EXTENSION = "CALI_REPORT_ADD_EXTENSION", "false", "Ends the file's name with .cali, .json, .csv, .html or .txt, as its format asks.";
    APPEND = "CALI_REPORT_APPEND", "false", "Adds to the file instead of replacing it.";
    TITLE = "CALI_REPORT_TITLE", "", "A heading for the result.";
    LOCAL_CONFIG = "CALI_REPORT_LOCAL_CONFIG", "", "A query that aggregates first. CALI_REPORT_CONFIG then reads its groups.";
    ACROSS_RANKS = "CALI_REPORT_ACROSS_RANKS", "false", "Under MPI, CALI_REPORT_CONFIG reads the records or groups of all ranks.";
    SERIAL_CONFIG = "CALI_REPORT_SERIAL_CONFIG", "", "A query that takes the place of both, except across ranks.";
    WAIT = "CALI_REPORT_WAIT", "10",
        "The seconds for which a flush waits for the other ranks. The report is then made when they have come.";
    UNFINISHED_CONFIG = "CALI_REPORT_UNFINISHED_CONFIG", "", "Clauses that join both queries if any region was closed as unfinished.";
    NAMES_OUTSIDE = "CALI_REPORT_NAME_OUTSIDE", "false", "Puts each record that has no region into one named (no region).";
    NO_ROWS = "CALI_REPORT_NO_ROWS", "", "The reason to print in place of the headings of a table or a tree that has no rows.";
    EMPTY_IF = "CALI_REPORT_EMPTY_IF", "",
        "INPUTS if RESULT > LIMIT because CAUSE: in such rows of the first query, the operators that read those inputs give nothing.";
    TAG = "CALI_REPORT_TAG", "", "name=value, to add to each record that the last query reads.";
    SUMMARY = "CALI_REPORT_SUMMARY", "true", "Prints the result of CALI_REPORT_CONFIG.";
    SERIES = "CALI_REPORT_SERIES", "false",
        "Adds the snapshots of loop_monitor, in blocks of iterations: as tables, or in a .cali file as records tagged timeseries.";
    SERIES_LOCAL_CONFIG = "CALI_REPORT_SERIES_LOCAL_CONFIG", "select sum(time.duration.ns) group by loop,loop.block",
        "The query that aggregates those snapshots. loop.block is the first iteration of the block.";
    SERIES_CONFIG = "CALI_REPORT_SERIES_CONFIG", "select loop.block,max(sum#time.duration.ns) group by loop,loop.block",
        "The query that reads its groups.";
    OVERVIEW = "CALI_REPORT_OVERVIEW", "false",
        "Writes the records as an overview, in place of a query's result. CALI_REPORT_CONFIG is format cali or format html.";
    EXPLAIN = "CALI_REPORT_EXPLAIN", "false", "Prints what cali-report would, whenever an overview is written to a .cali file.";
    SERIES_ROWS = "CALI_REPORT_SERIES_MAXROWS", "20", "The most blocks for each loop. 0 is no limit.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "report",
    description: "Prints the records through a CalQL query.",
    settings: SETTINGS,
    create: |setup| create(setup, None),
    place: |settings| Some(place(settings)),
    ..ServiceSpec::PLAIN
};

mod of_mpi {
    caliper_core::settings! { pub(super) SETTINGS:
        CONFIG = "CALI_MPIREPORT_CONFIG", "", "The query across ranks.";
        LOCAL_CONFIG = "CALI_MPIREPORT_LOCAL_CONFIG", "", "A query that aggregates on each rank first.";
        FILENAME = "CALI_MPIREPORT_FILENAME", "stdout", "stdout, stderr, or a file name, in which %attribute% stands for a value.";
        DIRECTORY = "CALI_MPIREPORT_DIRECTORY", "", "The file's folder, which is created if it is missing.";
        APPEND = "CALI_MPIREPORT_APPEND", "false", "Adds to the file instead of replacing it.";
        ON_FINALIZE = "CALI_MPIREPORT_WRITE_ON_FINALIZE", "true",
            "Writes when MPI is finalized, even after a flush or without CALI_CHANNEL_FLUSH_ON_EXIT.";
    }
}

pub(crate) const MPI_SPEC: ServiceSpec = ServiceSpec {
    name: "mpireport",
    place: |settings| Some(place(&of_mpireport(settings))),
    description: "Prints the records of all ranks through a CalQL query.",
    settings: of_mpi::SETTINGS,
    create: |setup| {
        let topic = setup.settings.flag(&of_mpi::ON_FINALIZE).then_some(&FINALIZE);
        let named = |cause: String| cause.replace("CALI_REPORT_", "CALI_MPIREPORT_");
        create(&Setup { settings: &of_mpireport(setup.settings), ..*setup }, topic).map_err(named)
    },
    ..ServiceSpec::PLAIN
};

/// The settings of a report that does what those of mpireport say.
pub(crate) fn of_mpireport(settings: &Settings) -> Settings {
    let mut sources = Sources::new();
    for setting in of_mpi::SETTINGS.iter().chain([&WAIT, &settings::CHECKPOINT]) {
        sources.set(&setting.name.replace("MPIREPORT", "REPORT"), settings.text(setting));
    }
    sources.set(ACROSS_RANKS.name, "true");
    let mut own = sources.as_set();
    own.is_recipe = settings.is_recipe;
    own
}

/// Whether a channel with these settings makes a report across ranks.
pub fn meets_ranks(settings: &Settings) -> bool {
    settings.services().iter().any(|name| name == MPI_SPEC.name || name == SPEC.name && settings.flag(&ACROSS_RANKS))
}

/// Parses a query that may have any format of the library.
pub fn parse_query(text: &str) -> Result<Query, SyntaxError> {
    // The crate that writes it is large.
    static PARQUET: FormatSpec = FormatSpec {
        name: "parquet",
        description: "",
        extension: "parquet",
        options: &[],
        create: Err("only cali-query writes parquet"),
    };
    static FORMATS: [&FormatSpec; 3] = [&PARQUET, &caliper_profile::FOLDED, &caliper_profile::HTML];
    caliper_query::register_formats(&FORMATS);
    text.parse()
}

/// The warnings about the queries that the settings give to a report, or what is wrong with them.
pub fn check_queries(settings: &Settings) -> Result<Vec<String>, String> {
    Plan::new(settings).map(|plan| plan.warnings().cloned().collect())
}

/// The query that reads the records, for each report of a channel.
pub(crate) fn first_queries(setup: &Setup<'_>) -> Vec<Query> {
    let of_report = SPEC.is_in(setup).then(|| Plan::new(setup.settings));
    let of_mpi = MPI_SPEC.is_in(setup).then(|| Plan::new(&of_mpireport(setup.settings)));
    of_report.into_iter().chain(of_mpi).flatten().map(|plan| plan.pipelines[0].first().clone()).collect()
}

pub(crate) fn place(settings: &Settings) -> Place {
    let format = parse_query(settings.text(&CONFIG)).ok().and_then(|query| query.format);
    let extension = format.map_or("txt", |format| format.spec.extension);
    let is_device = |path: &Path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    let fits =
        |own: &OsStr| own.eq_ignore_ascii_case(extension) || extension == "html" && own.eq_ignore_ascii_case("htm");
    let lacks_extension = |path: &Path| !path.extension().is_some_and(fits);
    match Place::named(settings.text(&DIRECTORY), settings.text(&FILENAME)) {
        _ if settings.text(&FILENAME) == "*" => Place::NewFile(settings.text(&DIRECTORY).into(), extension),
        Place::File(mut path) if settings.flag(&ADD_EXTENSION) && lacks_extension(&path) && !is_device(&path) => {
            path.as_mut_os_string().push(format!(".{extension}"));
            Place::File(path)
        }
        place => place,
    }
}

struct Report {
    output: Output,
    plan: Arc<Plan>,
    /// A recipe's queries name attributes that a run may well lack.
    shows_warnings: bool,
    /// Whether it is a table or a tree on a standard stream, which the processes of a run share.
    is_shared_text: bool,
    explains: bool,
}

struct Reporter {
    report: Arc<Report>,
    across: Option<Arc<Across>>,
    topics: Vec<&'static Topic>,
    names_outside: bool,
}

fn create(setup: &Setup<'_>, topic: Option<&'static Topic>) -> Result<Box<dyn Service>, String> {
    let (settings, mut plan) = (setup.settings, Plan::new(setup.settings)?);
    plan.explain_gaps(setup);
    plan.warnings().filter(|note| log::is_first(note)).for_each(|note| warn!("{}: report: {note}", setup.channel));
    let place = place(settings);
    let output = Output::new(setup, &place, settings.flag(&APPEND))?;
    let is_shared_text = matches!(place, Place::Stream(_)) && plan.prints_text();
    let is_file_of_user = !plan.pipelines[0].last.has_format("html") && !across::is_in_launchers_folder(&place);
    let explains = settings.flag(&EXPLAIN) && plan.is_overview && is_file_of_user;
    let shows_warnings = !settings.is_recipe;
    let report = Arc::new(Report { output, plan: Arc::new(plan), shows_warnings, is_shared_text, explains });
    let across = settings.flag(&ACROSS_RANKS).then(|| Across::new(setup, &report));
    let topics = topic.into_iter().chain(across.as_ref().map(|_| &RANKS)).collect();
    Ok(Box::new(Reporter { report, across, topics, names_outside: settings.flag(&NAMES_OUTSIDE) }))
}

impl Report {
    /// Writes a result that is complete.
    fn publish(&self, flush: &Flush<'_>, mut content: Text<'_>) {
        self.output.write(flush, &mut content);
        if let Some(file) = self.output.file().filter(|_| self.explains && flush.cause != Cause::Checkpoint) {
            // If the stream is closed, there is nobody to tell.
            let _ = overview::explain(content.bytes, &file);
        }
    }

    fn tell(&self, Remarks { notes, unmeasured }: &Remarks, flush: &Flush<'_>) {
        let warnings = notes.warnings.iter().filter(|_| self.shows_warnings).chain(unmeasured);
        let warnings = warnings.filter(|_| flush.cause != Cause::Checkpoint);
        for note in notes.errors.iter().chain(warnings).filter(|note| log::is_first(note)) {
            warn!("{}: report: {note}", flush.channel.name);
        }
    }
}

/// Writes the result of a query over the records of a flush.
pub fn run_query(flush: &Flush<'_>, query: &Query, out: &mut dyn Write) -> io::Result<Notes> {
    let mut work = Work::new(flush, out);
    let pipeline = Pipeline { last: query.clone(), ..Pipeline::default() };
    let summary = pipeline.run(flush, &mut work)?;
    work.finish(summary.run, flush).map(|()| work.remarks.notes)
}

struct Text<'a> {
    bytes: &'a [u8],
    is_of_all_ranks: bool,
}

impl Content for Text<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn is_of_all_ranks(&self) -> bool {
        self.is_of_all_ranks
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<()> {
        out.write_all(self.bytes)
    }
}

struct Printing<'a>(&'a Report, &'a Flush<'a>);

impl Content for Printing<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<()> {
        let (Printing(report, flush), mut out) = (self, BufWriter::with_capacity(64 << 10, out));
        if report.is_shared_text && flush.runtime.is_one_of_several.load(Ordering::Relaxed) {
            let program = caliper_core::mappings::program();
            let name = program.file_name().unwrap_or_default().as_encoded_bytes();
            writeln!(out, "{} (process {}):", printable(name), std::process::id())?;
        }
        let mut work = Work::new(flush, &mut out);
        report.plan.print(flush, &mut work)?;
        report.tell(&work.remarks, flush);
        out.flush()
    }
}

impl Service for Reporter {
    fn declare(&self) -> Declaration {
        Declaration { writes: true, topics: self.topics.clone(), ..Declaration::default() }
    }

    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        let (tree, region) = (flush.runtime.tree, flush.runtime.builtin.region);
        let outside = self.names_outside.then(|| tree.child(None, region.id(), NO_REGION.into()).id)?;
        Some(Box::new(move |record: &mut RecordBuf| {
            let in_tree = record.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| node.attribute);
            let mut attributes = in_tree.chain(record.view().value_types().map(|(id, _)| id));
            let has_region = attributes.any(|id| tree.attribute(id).has(Properties::NESTED));
            drop(attributes);
            record.nodes.extend((!has_region).then_some(outside));
        }))
    }

    fn write(&self, flush: &Flush<'_>) {
        let (report, mut text) = (&self.report, Vec::new());
        if self.across.as_ref().is_some_and(|across| across.write(flush)) {
        } else if !report.plan.is_overview {
            report.output.write(flush, &mut Printing(report, flush));
        } else if gathering::print_alone(&report.plan, flush, &mut text).is_ok() {
            report.publish(flush, Text { bytes: &text, is_of_all_ranks: false });
        }
    }

    fn clear(&self) {
        self.across.as_ref().map_or_else(|| self.report.output.cleared(), |across| across.cleared());
    }

    fn forked(&self) {
        self.report.output.forked();
    }
}
