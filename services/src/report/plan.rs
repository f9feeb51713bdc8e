//! The queries that a report's settings come to.

use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_core::settings::{Setting, Settings, Sources};
use caliper_core::{Flush, Setup};
use caliper_query::Format;

use super::pipeline::{Pipeline, Work};
use super::series::{self, Series};
use super::unmeasured::{self, Rule};
use super::{
    CONFIG, EMPTY_IF, LOCAL_CONFIG, NO_ROWS, OVERVIEW, SERIAL_CONFIG, SERIES, SERIES_CONFIG, SERIES_LOCAL_CONFIG,
    SERIES_ROWS, SUMMARY, TAG, TITLE, UNFINISHED_CONFIG, parse_query,
};

/// What the settings ask to be printed.
pub(super) struct Plan {
    /// Without and with the clauses for unfinished regions.
    pub pipelines: [Pipeline; 2],
    /// The same for a process on its own.
    serial: [Pipeline; 2],
    /// The summary's heading, unless that is left out.
    pub title: Option<String>,
    pub series: Option<Series>,
    /// Whether it writes an overview, so that only the format of its queries counts.
    pub is_overview: bool,
    /// Its settings as JSON, from which another process can make it.
    pub text: String,
}

impl Plan {
    pub fn new(settings: &Settings) -> Result<Plan, String> {
        let pair =
            |text: &str| text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
        let tag = settings
            .is_set(&TAG)
            .then(|| pair(settings.text(&TAG)).ok_or("CALI_REPORT_TAG is not name=value"))
            .transpose()?;
        let malformed = "CALI_REPORT_EMPTY_IF is not INPUTS if RESULT > LIMIT because CAUSE";
        let rule =
            settings.is_set(&EMPTY_IF).then(|| Rule::parse(settings.text(&EMPTY_IF)).ok_or(malformed)).transpose()?;
        let parsed = |setting: &Setting, more: &str| {
            let text = [settings.text(setting), more].join("\n");
            let mut query = parse_query(text.trim()).map_err(|error| format!("{}: {error}", setting.name))?;
            query.format = query.format.or_else(|| Format::named("table"));
            Ok::<_, String>(query)
        };
        let aggregating = |setting: &Setting, more: &str| {
            let query = Some(parsed(setting, more)?).filter(|query| !query.aggregations.is_empty());
            query.ok_or_else(|| format!("{} has no operator, such as count()", setting.name))
        };
        let pipeline = |is_serial: bool, more: &str| {
            let mut local =
                (!is_serial && settings.is_set(&LOCAL_CONFIG)).then(|| parsed(&LOCAL_CONFIG, more)).transpose()?;
            let mut last = parsed(if is_serial { &SERIAL_CONFIG } else { &CONFIG }, more)?;
            // Without an operator, the first query only computes and chooses records for the last.
            if let Some(mut first) = local.take_if(|local| local.aggregations.is_empty()) {
                first.lets.retain(|computed| last.lets.iter().all(|own| own.target != computed.target));
                last.lets.splice(..0, first.lets);
                last.conditions.extend(first.conditions);
                last.warnings.extend(first.warnings);
            }
            last.joins_ranks = local.is_some() && !last.group_by.iter().flatten().any(|key| key == "mpi.rank");
            if let (Some((name, _)), Some(keys)) = (&tag, &mut last.group_by) {
                keys.push(name.clone());
            }
            let if_empty = settings.text(&NO_ROWS).to_owned();
            Ok::<_, String>(Pipeline { local, tag: tag.clone(), last, rule: rule.clone(), absent: None, if_empty })
        };
        let series = || {
            let (local, last) = (aggregating(&SERIES_LOCAL_CONFIG, "")?, aggregating(&SERIES_CONFIG, "")?);
            Ok::<_, String>(Series { local, last, most_rows: settings.number(&SERIES_ROWS) })
        };
        let both = |is_serial| {
            Ok::<_, String>([pipeline(is_serial, "")?, pipeline(is_serial, settings.text(&UNFINISHED_CONFIG))?])
        };
        let kept = [
            CONFIG,
            LOCAL_CONFIG,
            UNFINISHED_CONFIG,
            TAG,
            TITLE,
            NO_ROWS,
            SUMMARY,
            SERIES,
            SERIES_LOCAL_CONFIG,
            SERIES_CONFIG,
            OVERVIEW,
        ];
        let given = kept
            .iter()
            .filter(|setting| settings.is_set(setting))
            .map(|setting| (setting.name, settings.text(setting)));
        let pipelines = both(false)?;
        Ok(Plan {
            serial: if settings.is_set(&SERIAL_CONFIG) { both(true)? } else { pipelines.clone() },
            pipelines,
            text: serde_json::Value::from_iter(given).to_string(),
            title: settings.flag(&SUMMARY).then(|| settings.text(&TITLE).to_owned()),
            series: settings.flag(&SERIES).then(series).transpose()?,
            is_overview: settings.flag(&OVERVIEW),
        })
    }

    /// What is wrong in its queries, and costs only itself.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        let pipelines = [&self.pipelines[0], &self.serial[0]].into_iter();
        let queries = pipelines.flat_map(|pipeline| pipeline.local.iter().chain([&pipeline.last]));
        queries
            .chain(self.series.iter().flat_map(|series| [&series.local, &series.last]))
            .flat_map(|query| &query.warnings)
    }

    /// Has the report say why a column is empty, if it is a recipe's. A user's own query gets warnings instead.
    pub fn explain_gaps(&mut self, setup: &Setup<'_>) {
        if setup.settings.is_recipe {
            let absent = unmeasured::of_absent_services(
                setup,
                [&self.pipelines[0], &self.serial[0]].map(Pipeline::first).into_iter(),
            );
            self.pipelines
                .iter_mut()
                .chain(&mut self.serial)
                .for_each(|pipeline| pipeline.absent = Some(absent.clone()));
        }
    }

    /// Whether the report of a process on its own is a table or a tree.
    pub fn prints_text(&self) -> bool {
        ["table", "tree"].iter().any(|name| self.serial[0].last.has_format(name))
    }

    /// Prints the report of a process on its own.
    pub fn print(&self, flush: &Flush<'_>, work: &mut Work<'_>) -> io::Result<()> {
        let (pipeline, companion) = (&self.serial[usize::from(flush.has_unfinished())], flush.of_companion());
        let (mut series, of_loops) = (self.series.as_ref(), companion.as_ref().unwrap_or(flush));
        if let Some(title) = &self.title {
            print_title(title, work.out)?;
            let mut result = pipeline.run(flush, work)?;
            if let Some(series) = series.take_if(|_| pipeline.last.has_format("cali")) {
                let loops = series.runs(of_loops, work)?;
                series::append(loops, &mut result.run, &pipeline.tag, &mut work.metadata, &mut work.remarks.notes)?;
            }
            work.print(result, flush)?;
        }
        for (name, run) in series.map(|series| series.runs(of_loops, work)).transpose()?.into_iter().flatten() {
            series::print_title(&name, work.out)?;
            work.finish(run, of_loops)?;
        }
        Ok(())
    }

    /// The plan that has this [`Plan::text`].
    pub fn from_text(text: &str) -> Result<Plan, String> {
        let (given, mut sources) = (serde_json::from_str::<BTreeMap<String, String>>(text), Sources::new());
        given.map_err(|error| error.to_string())?.iter().for_each(|(name, value)| sources.set(name, value));
        Plan::new(&sources.as_set())
    }
}

pub(super) fn print_title(title: &str, out: &mut dyn Write) -> io::Result<()> {
    if title.is_empty() { Ok(()) } else { write!(out, "\n{title}:\n{}\n\n", "-".repeat(title.chars().count())) }
}
