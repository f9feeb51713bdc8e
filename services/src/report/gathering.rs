//! A report's last queries with the rows of some ranks. It can be sent, merged with others, and printed.

use std::io::{self, Write};
use std::sync::Arc;

use caliper_core::Flush;
use caliper_format::read::read_all;
use caliper_format::{Metadata, Properties, Record, RecordBuf, Records, Type, Value, Writer};
use caliper_profile::overview::Overview;
use caliper_profile::report::Report;
use caliper_query::{Decoder, Encoder, Position, Run};
use serde::{Deserialize, Serialize};

use super::pipeline::{Work, add_host, add_rank, tag_record};
use super::plan::{self, Plan};
use super::run::RunTotals;
use super::summary::{Remarks, Summary};
use super::unmeasured::Gaps;
use super::{overview, series};
use crate::mpi::{Bytes, attach, detach};

/// The loop of a row that belongs to a time series.
const SERIES: &str = "cali.series";

/// What one rank has for a report: the groups of its first queries, or its records. They are [encoded](Encoder).
pub(crate) struct Rows {
    pub(super) records: Vec<u8>,
    pub(super) globals: Vec<u8>,
    pub(super) facts: Facts,
    pub(super) remarks: Remarks,
}

/// What some ranks have besides their rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub has_unfinished: bool,
    pub run: RunTotals,
    pub gaps: Gaps,
}

impl Facts {
    pub fn merge(&mut self, other: &Facts) {
        self.has_unfinished |= other.has_unfinished;
        self.run.merge(&other.run);
        self.gaps.merge(&other.gaps);
    }
}

impl Rows {
    pub(super) fn new(records: Vec<u8>, globals: &Records, metadata: &Metadata, has_unfinished: bool) -> Rows {
        let facts = Facts { has_unfinished, run: RunTotals::of_rank(globals, metadata), gaps: Gaps::default() };
        Rows { records, globals: Encoder::all(globals, metadata), facts, remarks: Remarks::default() }
    }

    pub(super) fn of(plan: &Plan, flush: &Flush<'_>, position: Position) -> io::Result<Rows> {
        if plan.is_overview {
            let mut metadata = Metadata::default();
            let (records, globals) = overview::rows(flush, &mut metadata);
            return Ok(Rows::new(Encoder::all(&records, &metadata), &globals, &metadata, flush.has_unfinished()));
        }
        // Ranks differ in what is unfinished, so all gather as if they had some.
        let (pipeline, mut nowhere, mut records) = (&plan.pipelines[1], io::sink(), Encoder::default());
        let mut work = Work::new(flush, &mut nowhere);
        let mut more = tag_record(&pipeline.tag, &mut work.metadata);
        if pipeline.local.is_some() {
            add_rank(position, &mut more, &mut work.metadata);
            add_host(&pipeline.last, &mut more, &mut work.metadata);
        }
        let (mut copy, mut gaps) = (RecordBuf::default(), Gaps::default());
        let mut add = |row: Record<'_>, more: &RecordBuf, metadata: &Metadata| {
            copy.copy_from(row);
            copy.extend(more.view());
            records.push(copy.view(), metadata);
        };
        match pipeline.local.as_ref() {
            _ if plan.title.is_none() => {}
            Some(local) => {
                let mut run = Run::new(local, &mut work.metadata);
                work.feed(&mut run, flush, |_, _| true)?;
                gaps = work.gaps(pipeline, flush);
                let notes = run.into_groups(&mut work.metadata, |groups, metadata| {
                    let groups = gaps.clean(groups, local, pipeline.rule.as_ref(), metadata);
                    groups.iter().for_each(|row| add(row, &more, metadata));
                    Ok(())
                })?;
                work.remarks.notes.extend(notes);
            }
            None => work.each_record(flush, |record, metadata| add(record, &more, metadata)),
        }
        let companion = flush.of_companion();
        let loops =
            plan.series.as_ref().map(|series| series.local_groups(companion.as_ref().unwrap_or(flush), &mut work));
        for (name, groups) in loops.transpose()?.into_iter().flatten() {
            more.clear();
            add_rank(position, &mut more, &mut work.metadata);
            more.push(
                work.metadata.create_attribute(SERIES, Type::String, Properties::AS_VALUE, &[]),
                Value::String(name),
            );
            groups.iter().for_each(|row| add(row, &more, &work.metadata));
        }
        let mut rows = Rows::new(records.bytes, &work.globals(flush), &work.metadata, flush.has_unfinished());
        (rows.facts.gaps, rows.remarks) = (gaps, work.remarks);
        Ok(rows)
    }

    /// A gathering that has only these.
    pub(super) fn gathering(&self, plan: &Arc<Plan>) -> io::Result<Gathering> {
        let mut gathering = Gathering::new(plan, Metadata::default());
        gathering.facts.clone_from(&self.facts);
        gathering.add_encoded(&self.records).map(|()| gathering)
    }

    /// What a rank without children sends. The groups of a first query are no more than the last would make of them, or
    /// not many times more, and have fewer values. So the rank is spared the last query.
    pub(super) fn export(&self, plan: &Arc<Plan>) -> io::Result<Vec<u8>> {
        if plan.is_overview || plan.pipelines[1].local.is_some() {
            return Ok(attach(&(&self.facts, Payload::Rows), self.records.clone()));
        }
        self.gathering(plan).map(Gathering::export)
    }
}

/// Prints the report of a job that is only this process.
pub(super) fn print_alone(plan: &Arc<Plan>, flush: &Flush<'_>, out: &mut dyn Write) -> io::Result<Remarks> {
    let rows = Rows::of(plan, flush, Position { rank: 0, size: 1 })?;
    rows.gathering(plan)?.print(&rows.globals, out)
}

/// What the payload of a message is, which also has [`Facts`].
#[derive(Serialize, Deserialize)]
enum Payload {
    Rows,
    /// With the groups of each loop.
    Summary(Vec<(Vec<u8>, Bytes)>),
}

pub(crate) struct Gathering {
    plan: Arc<Plan>,
    pub(super) metadata: Metadata,
    summary: Run,
    /// For a summary with no operator: its records as `.cali` text.
    passing: Option<(Writer, Vec<u8>)>,
    /// It takes the place of all queries.
    overview: Option<Overview>,
    loops: Vec<(Vec<u8>, Run)>,
    pub(super) facts: Facts,
}

impl Gathering {
    pub(super) fn new(plan: &Arc<Plan>, mut metadata: Metadata) -> Gathering {
        let aggregates = !plan.pipelines[0].last.aggregations.is_empty();
        let summary = Run::new(&plan.pipelines[usize::from(aggregates)].last, &mut metadata);
        Gathering {
            plan: plan.clone(),
            metadata,
            summary,
            passing: (!aggregates).then(Default::default),
            overview: plan.is_overview.then(Overview::default),
            loops: Vec::new(),
            facts: Facts::default(),
        }
    }

    pub fn for_plan(text: &str) -> Result<Gathering, String> {
        Ok(Gathering::new(&Arc::new(Plan::from_text(text)?), Metadata::default()))
    }

    fn loop_named(&mut self, name: &[u8]) -> io::Result<usize> {
        let series = self.plan.series.as_ref().ok_or_else(|| io::Error::other("the report has no time series"))?;
        Ok(self.loops.iter().position(|(known, _)| known == name).unwrap_or_else(|| {
            self.loops.push((name.to_vec(), Run::new(&series.last, &mut self.metadata)));
            self.loops.len() - 1
        }))
    }

    /// Adds a rank's [`Rows::records`].
    pub(super) fn add(&mut self, records: &Records) -> io::Result<()> {
        if let Some(overview) = &mut self.overview {
            records.iter().for_each(|record| overview.add(record, &mut self.metadata));
            return Ok(());
        }
        let attribute = self.metadata.find_attribute(SERIES).map(|attribute| attribute.id);
        let loop_of = |record| {
            attribute
                .and_then(|wanted| Record::values(record).find(|(id, _)| *id == wanted))
                .map(|(_, name)| name.parts().2)
        };
        let mut next = 0;
        while next < records.len() {
            let (name, first) = (loop_of(records.get(next)), next);
            next += (first..records.len()).take_while(|&position| loop_of(records.get(position)) == name).count();
            let records = (first..next).map(|position| records.get(position));
            match (name, &mut self.passing) {
                (Some(name), _) => {
                    let position = self.loop_named(name)?;
                    self.loops[position].1.add_all(records, &mut self.metadata, &mut io::sink())?;
                }
                (None, Some((writer, text))) => {
                    records.for_each(|record| writer.snapshot(&self.metadata, record, text))
                }
                (None, None) => self.summary.add_all(records, &mut self.metadata, &mut io::sink())?,
            }
        }
        Ok(())
    }

    fn add_encoded(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut decoder = Decoder::new(bytes);
        while let Some(records) = decoder.next_batch(&mut self.metadata)? {
            self.add(records)?;
        }
        Ok(())
    }

    /// The same with only what its result needs, and the size of that. Its tree also has all that has passed through.
    pub(super) fn compacted(self) -> io::Result<(Gathering, usize)> {
        let (mut new, message) = (Gathering::new(&self.plan, Metadata::default()), self.export());
        let size = message.len();
        new.import(message).map(|()| (new, size))
    }

    pub fn export(mut self) -> Vec<u8> {
        let text =
            self.overview.map(|overview| overview.export(&mut self.metadata)).or(self.passing.map(|(_, text)| text));
        let summary = text.unwrap_or_else(|| self.summary.export(&mut self.metadata));
        let loops =
            self.loops.into_iter().map(|(name, mut run)| (name, Bytes(run.export(&mut self.metadata)))).collect();
        attach(&(self.facts, Payload::Summary(loops)), summary)
    }

    pub fn import(&mut self, message: Vec<u8>) -> io::Result<()> {
        let ((facts, payload), summary) = &detach(message).ok_or(io::ErrorKind::InvalidData)?;
        self.facts.merge(facts);
        let Payload::Summary(loops) = payload else { return self.add_encoded(summary) };
        match &mut self.passing {
            _ if self.overview.is_some() => {
                let rows = read_all(summary, &mut self.metadata).snapshots;
                self.add(&rows)?;
            }
            Some((writer, text)) => {
                text.extend_from_slice(summary);
                // That has given the ids other meanings.
                *writer = Writer::default();
            }
            None => self.summary.import(summary, &mut self.metadata)?,
        }
        loops.iter().try_for_each(|(name, Bytes(groups))| {
            let position = self.loop_named(name)?;
            self.loops[position].1.import(groups, &mut self.metadata)
        })
    }

    /// `own` has the encoded globals of one rank.
    pub(super) fn print(self, own: &[u8], out: &mut dyn Write) -> io::Result<Remarks> {
        let Gathering { plan, mut metadata, mut summary, passing, overview, mut loops, facts } = self;
        let (Facts { has_unfinished, run, gaps }, own) = (facts, Decoder::all(own, &mut metadata)?);
        let (facts, globals) = (run.in_globals(&own, &mut metadata), &mut Records::default());
        globals.push(facts.view());
        if let Some(overview) = overview {
            let text = overview.write_job(facts.view(), &mut metadata);
            let is_page = plan.pipelines[0].last.has_format("html");
            if is_page { Report::of_cali(&text).write_html(out) } else { out.write_all(&text) }?;
            return Ok(Remarks::default());
        }
        let (pipeline, mut remarks) =
            (&plan.pipelines[usize::from(has_unfinished && passing.is_none())], Remarks::default());
        if let Some(title) = &plan.title {
            plan::print_title(title, out)?;
            summary.print_as(&pipeline.last);
            if let Some((_, text)) = passing {
                let records = read_all(&text, &mut metadata).snapshots;
                // What LET gives has the unit of its inputs, which are known only now.
                summary = Run::new(&pipeline.last, &mut metadata);
                summary.add_all(records.iter(), &mut metadata, out)?;
            }
            if pipeline.last.has_format("cali") {
                series::append(
                    std::mem::take(&mut loops),
                    &mut summary,
                    &pipeline.tag,
                    &mut metadata,
                    &mut remarks.notes,
                )?;
            }
            Summary::new(pipeline, summary, gaps, run.ranks).print(facts, &mut metadata, out, &mut remarks)?;
        }
        // Nothing can follow a page.
        for (name, run) in loops.into_iter().filter(|_| !pipeline.last.has_format("html")) {
            series::print_title(&name, out)?;
            remarks.notes.extend(run.finish(&mut metadata, globals, out)?);
        }
        Ok(remarks)
    }
}
