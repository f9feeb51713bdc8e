//! The report service: a channel's records through a CalQL query.

mod import;

use std::io::{self, BufWriter, Write};

use caliper_core::settings::Setting;
use caliper_core::{Flush, Role, Service, ServiceSpec, Setup, log, settings, warn};
use caliper_format::{Metadata, Node, Properties, RecordBuf, Records, Type};
use caliper_query::{Format, Grid, Notes, Query, Run};
use import::Importer;

use crate::output::{Content, Output, generated_name};

settings! { SETTINGS:
    CONFIG = "CALI_REPORT_CONFIG", "", "The query. Without FORMAT, it prints a table.";
    FILENAME = "CALI_REPORT_FILENAME", "stdout",
        "stdout, stderr, or a file name, in which %attribute% stands for a value. For * a new name is made.";
    DIRECTORY = "CALI_REPORT_DIRECTORY", "", "The file's folder, which is created if it is missing.";
    APPEND = "CALI_REPORT_APPEND", "false", "Adds to the file instead of replacing it.";
    LOCAL_CONFIG = "CALI_REPORT_LOCAL_CONFIG", "", "A query that aggregates first. CALI_REPORT_CONFIG then reads its groups.";
    UNFINISHED_CONFIG = "CALI_REPORT_UNFINISHED_CONFIG", "", "Clauses that join each query if any region was closed as unfinished.";
    TAG = "CALI_REPORT_TAG", "", "name=value, to add to each record that the last query reads.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "report",
    description: "Prints the records through a CalQL query.",
    settings: SETTINGS,
    create,
};

/// What is done to the records.
#[derive(Clone, Debug, Default)]
struct Pipeline {
    local: Option<Query>,
    tag: Option<(String, String)>,
    last: Query,
}

struct Report {
    output: Output,
    /// Without and with the clauses for unfinished regions.
    pipelines: [Pipeline; 2],
    /// A recipe's queries name attributes that a run may well lack.
    shows_warnings: bool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let settings = setup.settings;
    let pair = |text: &str| text.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let tag = settings
        .is_set(&TAG)
        .then(|| pair(settings.text(&TAG)).ok_or("CALI_REPORT_TAG is not name=value"))
        .transpose()?;
    let pipeline = |more: &str| -> Result<Pipeline, String> {
        let parsed = |setting: &Setting| {
            [settings.text(setting), more]
                .join("\n")
                .trim()
                .parse::<Query>()
                .map_err(|error| format!("{}: {error}", setting.name))
        };
        let (local, mut last) =
            (settings.is_set(&LOCAL_CONFIG).then(|| parsed(&LOCAL_CONFIG)).transpose()?, parsed(&CONFIG)?);
        if local.as_ref().is_some_and(|local| local.aggregations.is_empty()) {
            return Err(format!("{} has no operator, such as count()", LOCAL_CONFIG.name));
        }
        last.format.get_or_insert(Format::Table(Grid::default()));
        if let (Some((name, _)), Some(keys)) = (&tag, &mut last.group_by) {
            keys.push(name.clone());
        }
        Ok(Pipeline { local, tag: tag.clone(), last })
    };
    let pipelines = [pipeline("")?, pipeline(settings.text(&UNFINISHED_CONFIG))?];
    let name = Some(settings.text(&FILENAME)).filter(|name| *name != "*").map_or_else(generated_name, str::to_owned);
    let output = Output::new(setup, settings.text(&DIRECTORY), &name, settings.flag(&APPEND))?;
    Ok(Box::new(Report { output, pipelines, shows_warnings: !settings.is_recipe }))
}

/// Writes the result of a query over the records of a flush.
pub fn run_query(flush: &Flush<'_>, query: &Query, out: &mut dyn Write) -> io::Result<Notes> {
    Pipeline { last: query.clone(), ..Pipeline::default() }.run(flush, out)
}

impl Pipeline {
    const BATCH: usize = 1024;

    /// Whether no two groups of the first query fall into one of the last.
    fn keeps_groups(&self) -> bool {
        let keys = self.local.as_ref().and_then(|local| local.group_by.as_ref()).zip(self.last.group_by.as_ref());
        self.last.lets.is_empty() && keys.is_some_and(|(first, last)| first.iter().all(|key| last.contains(key)))
    }

    fn run(&self, flush: &Flush<'_>, out: &mut dyn Write) -> io::Result<Notes> {
        let (mut metadata, mut importer) = (Metadata::default(), Importer::new(&flush.runtime.tree));
        let tag = self.tag.as_ref().map(|(name, value)| {
            let attribute = metadata.create_attribute(name, Type::String, Properties::SKIP_EVENTS, &[]);
            metadata.intern(Node { attribute, parent: None, value: value.as_str().into() })
        });
        let mut tagged = RecordBuf::default();
        let mut add =
            |run: &mut Run, is_last: bool, records: &Records, metadata: &mut Metadata, out: &mut dyn Write| {
                run.catch_up(metadata);
                let mut batch = run.batch(metadata);
                for record in records.iter() {
                    tagged.assign(record, |_| true);
                    tagged.nodes.extend(tag.filter(|_| is_last));
                    batch.add(tagged.view());
                }
                let part = batch.finish();
                run.absorb(part, metadata, out)
            };
        let mut run = Run::new(self.local.as_ref().unwrap_or(&self.last), &mut metadata);
        let (mut waiting, mut status, mut notes) = (Records::default(), Ok(()), Notes::default());
        flush.records(&mut 0, &mut |record| {
            if status.is_ok() {
                waiting.push(importer.record(record, &mut metadata));
                if waiting.len() == Self::BATCH {
                    status = add(&mut run, self.local.is_none(), &std::mem::take(&mut waiting), &mut metadata, out);
                }
            }
        });
        status.and_then(|()| add(&mut run, self.local.is_none(), &waiting, &mut metadata, out))?;
        if self.local.is_some() {
            let local = std::mem::replace(&mut run, Run::new(&self.last, &mut metadata));
            notes = local.into_groups(&mut metadata, |groups, metadata| {
                add(&mut run, true, &groups, metadata, out)?;
                if self.keeps_groups() { run.complete_groups(metadata, out) } else { Ok(()) }
            })?;
        }
        let mut globals = Records::default();
        globals.push(importer.record(flush.globals().view(), &mut metadata));
        let last = run.finish(&mut metadata, &globals, out)?;
        Ok(Notes { warnings: [notes.warnings, last.warnings].concat(), errors: [notes.errors, last.errors].concat() })
    }
}

struct Printing<'a>(&'a Report, &'a Flush<'a>);

impl Content for Printing<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<u64> {
        let (Printing(report, flush), mut out) = (self, BufWriter::with_capacity(64 << 10, out));
        let notes = report.pipelines[usize::from(flush.has_unfinished())].run(flush, &mut out)?;
        let shows_warnings = report.shows_warnings && flush.cause != caliper_core::Cause::Checkpoint;
        for note in notes
            .errors
            .iter()
            .chain(notes.warnings.iter().filter(|_| shows_warnings))
            .filter(|note| log::is_first(note))
        {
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
