//! A report's last queries with the rows of some ranks. It can be sent, merged with others, and printed.

use std::io::{self, Write};
use std::sync::Arc;

use caliper_core::Flush;
use caliper_format::read::read_all;
use caliper_format::{Metadata, Properties, Record, RecordBuf, Records, Type, Value, Writer};
use caliper_profile::overview::Overview;
use caliper_profile::report::Report;
use caliper_query::{Position, Run};
use serde::{Deserialize, Serialize};

use super::pipeline::{Work, add_host, add_rank, tag_record};
use super::plan::{self, Plan};
use super::run::RunTotals;
use super::summary::{Remarks, Summary};
use super::unmeasured::Gaps;
use super::{overview, series};
use crate::mpi::Bytes;

/// The loop of a row that belongs to a time series.
const SERIES: &str = "cali.series";

/// What one rank has for a report: the groups of its first queries, or its records.
pub(crate) struct Rows {
    pub metadata: Metadata,
    pub records: Records,
    pub globals: Records,
    pub has_unfinished: bool,
    pub(super) gaps: Gaps,
    pub(super) remarks: Remarks,
}

impl Rows {
    pub(super) fn of(plan: &Plan, flush: &Flush<'_>, position: Position) -> io::Result<Rows> {
        if plan.is_overview {
            let (mut metadata, has_unfinished) = (Metadata::default(), flush.has_unfinished());
            let ((records, globals), (gaps, remarks)) = (overview::rows(flush, &mut metadata), Default::default());
            return Ok(Rows { metadata, records, globals, has_unfinished, gaps, remarks });
        }
        // Ranks differ in what is unfinished, so all gather as if they had some.
        let (pipeline, mut nowhere, mut records) = (&plan.pipelines[1], io::sink(), Records::default());
        let mut work = Work::new(flush, &mut nowhere);
        let mut more = tag_record(&pipeline.tag, &mut work.metadata);
        if pipeline.local.is_some() {
            add_rank(position, &mut more, &mut work.metadata);
            add_host(&pipeline.last, &mut more, &mut work.metadata);
        }
        let (mut copy, mut gaps) = (RecordBuf::default(), Gaps::default());
        let mut add = |rows: &Records, more: &RecordBuf| {
            for row in rows.iter() {
                copy.assign(row, |_| true);
                copy.extend(more.view());
                records.push(copy.view());
            }
        };
        match pipeline.local.as_ref() {
            _ if plan.title.is_none() => {}
            Some(local) => {
                let mut run = Run::new(local, &mut work.metadata);
                work.feed(&mut run, flush, |_, _| true)?;
                gaps = work.gaps(pipeline, flush);
                let notes = run.into_groups(&mut work.metadata, |groups, metadata| {
                    add(&gaps.clean(groups, local, pipeline.rule.as_ref(), metadata), &more);
                    Ok(())
                })?;
                work.remarks.notes.extend(notes);
            }
            None => add(&work.records(flush), &more),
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
            add(&groups, &more);
        }
        let globals = work.globals(flush);
        Ok(Rows {
            metadata: work.metadata,
            records,
            globals,
            has_unfinished: flush.has_unfinished(),
            gaps,
            remarks: work.remarks,
        })
    }

    /// A gathering that has only these.
    pub(super) fn gathering(&self, plan: &Arc<Plan>) -> io::Result<Gathering> {
        let mut gathering = Gathering::new(plan, self.metadata.clone());
        gathering.has_unfinished = self.has_unfinished;
        gathering.run = RunTotals::of_rank(&self.globals, &self.metadata);
        gathering.gaps.clone_from(&self.gaps);
        gathering.add(&self.records).map(|()| gathering)
    }
}

/// Prints the report of a job that is only this process.
pub(super) fn print_alone(plan: &Arc<Plan>, flush: &Flush<'_>, out: &mut dyn Write) -> io::Result<Remarks> {
    let rows = Rows::of(plan, flush, Position { rank: 0, size: 1 })?;
    rows.gathering(plan)?.print(&rows.globals, out)
}

#[derive(Serialize, Deserialize)]
struct Exported {
    summary: Bytes,
    loops: Vec<(Vec<u8>, Bytes)>,
    has_unfinished: bool,
    run: RunTotals,
    gaps: Gaps,
}

pub(crate) struct Gathering {
    plan: Arc<Plan>,
    pub(super) metadata: Metadata,
    summary: Run,
    /// For a summary with no operator: its records as `.cali` text.
    passing: Option<Vec<u8>>,
    /// It takes the place of all queries.
    overview: Option<Overview>,
    loops: Vec<(Vec<u8>, Run)>,
    pub(super) has_unfinished: bool,
    pub(super) run: RunTotals,
    pub(super) gaps: Gaps,
}

impl Gathering {
    pub(super) fn new(plan: &Arc<Plan>, mut metadata: Metadata) -> Gathering {
        let aggregates = !plan.pipelines[0].last.aggregations.is_empty();
        let summary = Run::new(&plan.pipelines[usize::from(aggregates)].last, &mut metadata);
        Gathering {
            plan: plan.clone(),
            metadata,
            summary,
            passing: (!aggregates).then(Vec::new),
            overview: plan.is_overview.then(Overview::default),
            loops: Vec::new(),
            has_unfinished: false,
            run: RunTotals::default(),
            gaps: Gaps::default(),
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
        let all: Vec<_> = records.iter().map(|record| (loop_of(record), record)).collect();
        for stretch in all.chunk_by(|one, other| one.0 == other.0) {
            let records = stretch.iter().map(|(_, record)| *record);
            match (stretch[0].0, &mut self.passing) {
                (Some(name), _) => {
                    let position = self.loop_named(name)?;
                    self.loops[position].1.add_all(records, &mut self.metadata, &mut io::sink())?;
                }
                (None, Some(text)) => {
                    let mut writer = Writer::default();
                    records.for_each(|record| writer.snapshot(&self.metadata, record, text));
                }
                (None, None) => self.summary.add_all(records, &mut self.metadata, &mut io::sink())?,
            }
        }
        Ok(())
    }

    pub fn export(mut self) -> Vec<u8> {
        let text = self.overview.map(|overview| overview.export(&mut self.metadata)).or(self.passing);
        let summary = Bytes(text.unwrap_or_else(|| self.summary.export(&mut self.metadata)));
        let loops =
            self.loops.into_iter().map(|(name, mut run)| (name, Bytes(run.export(&mut self.metadata)))).collect();
        postcard::to_stdvec(&Exported {
            summary,
            loops,
            has_unfinished: self.has_unfinished,
            run: self.run,
            gaps: self.gaps,
        })
        .unwrap_or_default()
    }

    pub fn import(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Exported { summary: Bytes(summary), loops, has_unfinished, run, gaps } =
            postcard::from_bytes(bytes).map_err(io::Error::other)?;
        self.has_unfinished |= has_unfinished;
        self.run.merge(&run);
        self.gaps.merge(&gaps);
        match &mut self.passing {
            _ if self.overview.is_some() => {
                let rows = read_all(&summary, &mut self.metadata).snapshots;
                self.add(&rows)?;
            }
            Some(text) => text.extend(summary),
            None => self.summary.import(&summary, &mut self.metadata)?,
        }
        loops.into_iter().try_for_each(|(name, Bytes(groups))| {
            let position = self.loop_named(&name)?;
            self.loops[position].1.import(&groups, &mut self.metadata)
        })
    }

    /// `own` has the globals of one rank.
    pub(super) fn print(self, own: &Records, out: &mut dyn Write) -> io::Result<Remarks> {
        let Gathering { plan, mut metadata, mut summary, passing, overview, mut loops, has_unfinished, run, gaps } =
            self;
        let (facts, globals) = (run.in_globals(own, &mut metadata), &mut Records::default());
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
            if let Some(text) = passing {
                summary.add_all(read_all(&text, &mut metadata).snapshots.iter(), &mut metadata, out)?;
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
