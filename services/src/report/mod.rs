//! The report service: a channel's records through a CalQL query.

mod import;
mod pipeline;
mod series;

use std::io::{self, BufWriter, Write};
use std::path::Path;

use caliper_core::settings::{Setting, Settings};
use caliper_core::{Cause, Flush, Role, Service, ServiceSpec, Setup, log, settings, warn};
use caliper_query::{Format, Grid, Notes, Query};
use pipeline::{Pipeline, Work};
use series::Series;

use crate::output::{Content, Output, Place};

settings! { SETTINGS:
    CONFIG = "CALI_REPORT_CONFIG", "", "The query. Without FORMAT, it prints a table.";
    FILENAME = "CALI_REPORT_FILENAME", "stdout",
        "stdout, stderr, or a file name, in which %attribute% stands for a value. For * a new name is made.";
    DIRECTORY = "CALI_REPORT_DIRECTORY", "", "The file's folder, which is created if it is missing.";
    ADD_EXTENSION = "CALI_REPORT_ADD_EXTENSION", "false", "Ends the file's name with .cali, .json or .txt, as its format asks.";
    APPEND = "CALI_REPORT_APPEND", "false", "Adds to the file instead of replacing it.";
    TITLE = "CALI_REPORT_TITLE", "", "A heading for the result.";
    LOCAL_CONFIG = "CALI_REPORT_LOCAL_CONFIG", "", "A query that aggregates first. CALI_REPORT_CONFIG then reads its groups.";
    UNFINISHED_CONFIG = "CALI_REPORT_UNFINISHED_CONFIG", "", "Clauses that join both queries if any region was closed as unfinished.";
    TAG = "CALI_REPORT_TAG", "", "name=value, to add to each record that the last query reads.";
    SUMMARY = "CALI_REPORT_SUMMARY", "true", "Prints the result of CALI_REPORT_CONFIG.";
    SERIES = "CALI_REPORT_SERIES", "false",
        "Adds the snapshots of loop_monitor, in blocks of iterations: as tables, or in a .cali file as records tagged timeseries.";
    SERIES_LOCAL_CONFIG = "CALI_REPORT_SERIES_LOCAL_CONFIG", "select sum(time.duration.ns) group by loop,loop.block",
        "The query that aggregates those snapshots. loop.block is the first iteration of the block.";
    SERIES_CONFIG = "CALI_REPORT_SERIES_CONFIG", "select loop.block,max(sum#time.duration.ns) group by loop,loop.block",
        "The query that reads its groups.";
    SERIES_ROWS = "CALI_REPORT_SERIES_MAXROWS", "20", "The most blocks for each loop. 0 is no limit.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "report",
    description: "Prints the records through a CalQL query.",
    settings: SETTINGS,
    create,
};

/// What the settings ask to be printed.
struct Plan {
    /// Without and with the clauses for unfinished regions.
    pipelines: [Pipeline; 2],
    /// The summary's heading, unless that is left out.
    title: Option<String>,
    series: Option<Series>,
}

impl Plan {
    fn new(settings: &Settings) -> Result<Plan, String> {
        let pair =
            |text: &str| text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
        let tag = settings
            .is_set(&TAG)
            .then(|| pair(settings.text(&TAG)).ok_or("CALI_REPORT_TAG is not name=value"))
            .transpose()?;
        let parsed = |setting: &Setting, more: &str| {
            let text = [settings.text(setting), more].join("\n");
            let mut query = text.trim().parse::<Query>().map_err(|error| format!("{}: {error}", setting.name))?;
            query.format.get_or_insert(Format::Table(Grid::default()));
            Ok::<_, String>(query)
        };
        let aggregating = |setting: &Setting, more: &str| {
            let query = Some(parsed(setting, more)?).filter(|query| !query.aggregations.is_empty());
            query.ok_or_else(|| format!("{} has no operator, such as count()", setting.name))
        };
        let pipeline = |more: &str| {
            let local = settings.is_set(&LOCAL_CONFIG).then(|| aggregating(&LOCAL_CONFIG, more)).transpose()?;
            let mut last = parsed(&CONFIG, more)?;
            if let (Some((name, _)), Some(keys)) = (&tag, &mut last.group_by) {
                keys.push(name.clone());
            }
            Ok::<_, String>(Pipeline { local, tag: tag.clone(), last })
        };
        let series = || {
            let (local, last) = (aggregating(&SERIES_LOCAL_CONFIG, "")?, aggregating(&SERIES_CONFIG, "")?);
            Ok::<_, String>(Series { local, last, most_rows: settings.number(&SERIES_ROWS) })
        };
        Ok(Plan {
            pipelines: [pipeline("")?, pipeline(settings.text(&UNFINISHED_CONFIG))?],
            title: settings.flag(&SUMMARY).then(|| settings.text(&TITLE).to_owned()),
            series: settings.flag(&SERIES).then(series).transpose()?,
        })
    }

    fn print(&self, flush: &Flush<'_>, work: &mut Work<'_>) -> io::Result<()> {
        let (pipeline, companion) = (&self.pipelines[usize::from(flush.has_unfinished())], flush.of_companion());
        let (mut series, of_loops) = (self.series.as_ref(), companion.as_ref().unwrap_or(flush));
        if let Some(title) = &self.title {
            if !title.is_empty() {
                write!(work.out, "\n{title}:\n{}\n\n", "-".repeat(title.chars().count()))?;
            }
            let mut result = pipeline.run(flush, work)?;
            if let Some(series) = series.take_if(|_| pipeline.last.format == Some(Format::Cali)) {
                let tag = pipeline.tag.as_ref().map(|(name, _)| (name.clone(), "timeseries".to_owned()));
                series.append_to(&mut result, &tag, of_loops, work)?;
            }
            work.finish(result, flush)?;
        }
        series.map_or(Ok(()), |series| series.print(of_loops, work))
    }
}

/// What is wrong with the queries that the settings give to a report, if anything is.
pub fn check_queries(settings: &Settings) -> Result<(), String> {
    Plan::new(settings).map(drop)
}

pub(crate) fn place(settings: &Settings) -> Place {
    let extension = match settings.text(&CONFIG).parse::<Query>().ok().and_then(|query| query.format) {
        Some(Format::Cali) => "cali",
        Some(Format::Json(_) | Format::JsonSplit) => "json",
        _ => "txt",
    };
    let is_device = |path: &Path| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    let lacks_extension = |path: &Path| path.extension().is_none_or(|own| !own.eq_ignore_ascii_case(extension));
    match Place::named(settings.text(&DIRECTORY), settings.text(&FILENAME)) {
        _ if settings.text(&FILENAME) == "*" => Place::NewFile(settings.text(&DIRECTORY).into(), extension),
        Place::File(path) if settings.flag(&ADD_EXTENSION) && lacks_extension(&path) && !is_device(&path) => {
            Place::File(path.with_added_extension(extension))
        }
        place => place,
    }
}

struct Report {
    output: Output,
    plan: Plan,
    /// A recipe's queries name attributes that a run may well lack.
    shows_warnings: bool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (settings, plan) = (setup.settings, Plan::new(setup.settings)?);
    let output = Output::new(setup, &place(settings), settings.flag(&APPEND))?;
    Ok(Box::new(Report { output, plan, shows_warnings: !settings.is_recipe }))
}

/// Writes the result of a query over the records of a flush.
pub fn run_query(flush: &Flush<'_>, query: &Query, out: &mut dyn Write) -> io::Result<Notes> {
    let mut work = Work::new(flush, out);
    let result = Pipeline { last: query.clone(), ..Pipeline::default() }.run(flush, &mut work)?;
    work.finish(result, flush).map(|()| work.notes)
}

struct Printing<'a>(&'a Report, &'a Flush<'a>);

impl Content for Printing<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<u64> {
        let (Printing(report, flush), mut out) = (self, BufWriter::with_capacity(64 << 10, out));
        let mut work = Work::new(flush, &mut out);
        report.plan.print(flush, &mut work)?;
        let warnings = work.notes.warnings.iter().filter(|_| report.shows_warnings && flush.cause != Cause::Checkpoint);
        for note in work.notes.errors.iter().chain(warnings).filter(|note| log::is_first(note)) {
            warn!("{}: report: {note}", flush.channel.name);
        }
        out.flush().map(|()| 0)
    }
}

impl Service for Report {
    fn role(&self) -> Role {
        Role::Output
    }

    fn write(&self, flush: &Flush<'_>) {
        self.output.write(flush, &mut Printing(self, flush));
    }

    fn clear(&self) {
        self.output.cleared();
    }

    fn forked(&self) {
        self.output.forked();
    }
}
