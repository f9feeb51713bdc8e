//! The queries of a report at work: one over the process's own records, and one over the groups of that.

use std::io::{self, Write};

use caliper_core::{Flush, Unmeasured};
use caliper_format::{Metadata, Node, Properties, Record, RecordBuf, Records, Type};
use caliper_query::{Position, Query, Run};

use super::import::Importer;
use super::summary::{Remarks, Summary};
use super::unmeasured::{Gaps, Rule};

/// What the queries of one flush share.
pub(super) struct Work<'a> {
    pub metadata: Metadata,
    pub out: &'a mut dyn Write,
    pub remarks: Remarks,
    importer: Importer<'static>,
}

impl<'a> Work<'a> {
    const BATCH: usize = 256;

    pub fn new(flush: &Flush<'_>, out: &'a mut dyn Write) -> Work<'a> {
        Work {
            metadata: Metadata::default(),
            out,
            remarks: Remarks::default(),
            importer: Importer::new(flush.runtime.tree),
        }
    }

    /// Gives a run the records of a flush that `amend` accepts. That sees each, and can add to its copy.
    pub fn feed(
        &mut self,
        run: &mut Run,
        flush: &Flush<'_>,
        mut amend: impl FnMut(Record<'_>, &mut RecordBuf) -> bool,
    ) -> io::Result<()> {
        let (mut waiting, mut status) = (Records::default(), Ok(()));
        flush.records(&mut 0, &mut |record| {
            let copy = self.importer.record(record, &mut self.metadata);
            if status.is_ok() && amend(record, copy) {
                waiting.push(copy.view());
                if waiting.len() == Self::BATCH {
                    status = run.add_all(waiting.iter(), &mut self.metadata, self.out);
                    waiting.clear();
                }
            }
        });
        status.and_then(|()| run.add_all(waiting.iter(), &mut self.metadata, self.out))
    }

    /// The globals of a flush, as one record.
    pub fn globals(&mut self, flush: &Flush<'_>) -> Records {
        let mut globals = Records::default();
        globals.push(self.importer.record(flush.globals().view(), &mut self.metadata).view());
        globals
    }

    /// What a pipeline's first query cannot give, once it has been fed.
    pub fn gaps(&self, pipeline: &Pipeline, flush: &Flush<'_>) -> Gaps {
        let mut gaps = Gaps::default();
        if let Some(absent) = &pipeline.absent {
            let reasons = Vec::from_iter(flush.unmeasured().chain(absent.iter().cloned()));
            gaps.add_missing(pipeline.first(), &reasons, |name| self.importer.has_seen(name));
        }
        gaps
    }

    /// Prints the rest of a pipeline's result, with the globals of the flush.
    pub fn print(&mut self, summary: Summary<'_>, flush: &Flush<'_>) -> io::Result<()> {
        let globals = self.importer.record(flush.globals().view(), &mut self.metadata).clone();
        summary.print(globals, &mut self.metadata, self.out, &mut self.remarks)
    }

    /// Shows `each` a copy of each record of a flush.
    pub fn each_record(&mut self, flush: &Flush<'_>, mut each: impl FnMut(Record<'_>, &Metadata)) {
        flush.records(&mut 0, &mut |record| {
            each(self.importer.record(record, &mut self.metadata).view(), &self.metadata)
        });
    }

    /// Prints the rest of a run's result, with the globals of the flush.
    pub fn finish(&mut self, run: Run, flush: &Flush<'_>) -> io::Result<()> {
        let globals = self.globals(flush);
        run.finish(&mut self.metadata, &globals, self.out).map(|notes| self.remarks.notes.extend(notes))
    }
}

/// A name and a value that each record of a result gets.
pub(super) type Tag = Option<(String, String)>;

/// What to add to a record for a tag.
pub(super) fn tag_record(tag: &Tag, metadata: &mut Metadata) -> RecordBuf {
    let mut record = RecordBuf::default();
    record.nodes.extend(tag.as_ref().map(|(name, value)| {
        let attribute = metadata.create_attribute(name, Type::String, Properties::SKIP_EVENTS, &[]);
        metadata.intern(Node { attribute, parent: None, value: value.as_str().into() })
    }));
    record
}

/// Adds `rank.number` and `rank.count`, which the groups of a first query have for the last to read.
pub(super) fn add_rank(position: Position, record: &mut RecordBuf, metadata: &mut Metadata) {
    let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::HIDDEN;
    for (name, number) in [(caliper_query::RANK_NUMBER, position.rank), ("rank.count", position.size)] {
        record.push(metadata.create_attribute(name, Type::Uint, properties, &[]), number.into());
    }
}

/// Adds `rank.host` in the same way, if the last query reads it.
pub(super) fn add_host(last: &Query, record: &mut RecordBuf, metadata: &mut Metadata) {
    const NAME: &str = "rank.host";
    if last.inputs().into_iter().any(|name| name == NAME) {
        let attribute =
            metadata.create_attribute(NAME, Type::String, Properties::SKIP_EVENTS | Properties::HIDDEN, &[]);
        let host = caliper_core::process::System::now().host;
        record.nodes.push(metadata.intern(Node { attribute, parent: None, value: host.as_str().into() }));
    }
}

/// Copies of records, each with `more`.
pub(super) fn extended(records: &Records, more: &RecordBuf) -> Records {
    let (mut copies, mut copy) = (Records::default(), RecordBuf::default());
    for record in records.iter() {
        copy.copy_from(record);
        copy.extend(more.view());
        copies.push(copy.view());
    }
    copies
}

/// What is done to the records.
#[derive(Clone, Debug, Default)]
pub(super) struct Pipeline {
    pub local: Option<Query>,
    pub tag: Tag,
    pub last: Query,
    /// For the groups of the first query.
    pub rule: Option<Rule>,
    /// For a recipe: what its queries read and none of its services measures.
    pub absent: Option<Vec<Unmeasured>>,
    /// What it means if there are no rows.
    pub if_empty: String,
}

impl Pipeline {
    /// The query that reads the process's records.
    pub fn first(&self) -> &Query {
        self.local.as_ref().unwrap_or(&self.last)
    }

    /// Whether no two groups of the first query fall into one of the last.
    fn keeps_groups(&self) -> bool {
        let keys = self.local.as_ref().and_then(|local| local.group_by.as_ref()).zip(self.last.group_by.as_ref());
        self.last.lets.is_empty() && keys.is_some_and(|(first, last)| first.iter().all(|key| last.contains(key)))
    }

    /// The last query, after it has been given all its records.
    pub fn run(&self, flush: &Flush<'_>, work: &mut Work<'_>) -> io::Result<Summary<'_>> {
        let mut tag = tag_record(&self.tag, &mut work.metadata);
        add_rank(Position { rank: 0, size: 1 }, &mut tag, &mut work.metadata);
        if self.local.is_some() {
            add_host(&self.last, &mut tag, &mut work.metadata);
        }
        let mut first = Run::new(self.first(), &mut work.metadata);
        work.feed(&mut first, flush, |_, copy| {
            copy.nodes.extend(tag.nodes.iter().filter(|_| self.local.is_none()));
            true
        })?;
        let gaps = work.gaps(self, flush);
        let Some(local) = &self.local else { return Ok(Summary::new(self, first, gaps, 1)) };
        let mut summary = Summary::new(self, Run::new(&self.last, &mut work.metadata), gaps, 1);
        let passes_early = self.keeps_groups() && summary.run.has_independent_groups();
        let notes = first.into_groups(&mut work.metadata, |groups, metadata| {
            let groups = summary.gaps.clean(groups, local, self.rule.as_ref(), metadata);
            summary.run.add_all(extended(&groups, &tag).iter(), metadata, work.out)?;
            if passes_early { summary.pass_groups(metadata, work.out) } else { Ok(()) }
        })?;
        work.remarks.notes.extend(notes);
        Ok(summary)
    }
}
