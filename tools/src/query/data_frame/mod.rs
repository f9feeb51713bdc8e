//! The result of a query together with the metadata of its runs, for `pycaliper.read`.
//!
//! A *run* is a stream of the input. Its globals follow its records, so the input is read twice: first for the runs, and
//! then for the query, whose records get those globals that it names. Each record also gets its run's *class*. The runs
//! of a class are those that one row of the result can join: a single one, unless the query aggregates.
//!
//! The output is two tables of [`columns`]: the rows of the result, and a row for each run.

mod columns;
mod runs;

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;

use anyhow::{Result, bail};
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Records, Type, Value};
use caliper_query::{Batch, Format, Part, Query, Run, Selected};
use hashbrown::HashMap;
use runs::Runs;

use crate::command::{Output, Usage, say};
use crate::input::{self, Consumer, Source};

/// The name of the attribute for a record's class.
const CLASS: &str = "cali.data_frame.class";

/// Gives each record what its run adds, and passes it to the query.
struct Joining<'a> {
    query: &'a mut Run,
    runs: &'a Runs,
    /// By run.
    additions: &'a Records,
    out: &'a mut (dyn Write + Send + Sync),
}

struct JoiningBatch<'a> {
    inner: Batch<'a>,
    runs: &'a Runs,
    additions: &'a Records,
    /// The present run, and the last of its source.
    span: [usize; 2],
    /// Records of one shape no longer have the same attributes once a second run has begun.
    keeps_shapes: bool,
    joined: RecordBuf,
}

impl Consumer for Joining<'_> {
    type Batch<'a>
        = JoiningBatch<'a>
    where
        Self: 'a;
    type Part = Part;

    fn catch_up(&mut self, metadata: &mut Metadata) {
        self.query.catch_up(metadata);
    }

    fn reads(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        self.query.reads(attribute, metadata)
    }

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> JoiningBatch<'a> {
        let (inner, joined) = (self.query.batch(metadata), RecordBuf::default());
        JoiningBatch { inner, runs: self.runs, additions: self.additions, span: [0; 2], keeps_shapes: true, joined }
    }

    fn locate(batch: &mut JoiningBatch<'_>, start: (usize, u64)) {
        batch.span = batch.runs.span_from(start);
    }

    fn add(batch: &mut JoiningBatch<'_>, record: Record<'_>, shape: Option<usize>) {
        batch.joined.copy_from(record);
        batch.joined.extend(batch.additions.get(batch.span[0]));
        batch.inner.add_shaped(batch.joined.view(), shape.filter(|_| batch.keeps_shapes));
    }

    fn add_globals(batch: &mut JoiningBatch<'_>, _: Record<'_>) {
        if batch.span[0] < batch.span[1] {
            batch.span[0] += 1;
            batch.keeps_shapes = false;
        }
    }

    fn finish(batch: JoiningBatch<'_>) -> Part {
        batch.inner.finish()
    }

    fn absorb(&mut self, part: Part, metadata: &mut Metadata) -> Result<()> {
        Ok(self.query.absorb(part, metadata, self.out)?)
    }

    fn is_satisfied(&self) -> bool {
        self.query.is_satisfied()
    }
}

/// A command line would not hold the names of 100,000 files.
fn sources() -> Result<Vec<Source>> {
    let mut list = Vec::new();
    io::stdin().read_to_end(&mut list)?;
    let names = list.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let sources = Source::list(&Vec::from_iter(names.map(|name| PathBuf::from(OsStr::from_bytes(name)))))?;
    if let Some(pipe) = sources.iter().find(|source| source.metadata().is_ok_and(|file| file.file_type().is_fifo())) {
        bail!(Usage(format!("{} is a pipe, and cannot be read twice", pipe.name())));
    }
    Ok(sources)
}

/// The innermost value of each global that one of the names stands for.
fn named<'a>(globals: Record<'a>, names: &[String], metadata: &'a Metadata) -> Vec<(NodeId, Value<'a>)> {
    let value_of = |name: &String| globals.entries(metadata).find(|(id, _)| metadata.attribute(*id).name == *name);
    names.iter().filter_map(value_of).collect()
}

/// The class of each run.
fn classes(query: &Query, globals: &Records, metadata: &Metadata) -> Vec<u64> {
    if query.aggregations.is_empty() {
        return (0..globals.len() as u64).collect();
    }
    let (keys, mut known) = (query.group_by.as_deref().unwrap_or_default(), HashMap::new());
    let class_of = |run| {
        let (key, next) = (named(run, keys, metadata).into_iter(), known.len() as u64);
        *known.entry(Vec::from_iter(key.map(|(id, value)| (metadata.attribute(id).first, value)))).or_insert(next)
    };
    globals.iter().map(class_of).collect()
}

/// A data frame is of no use without the keys of its groups, so they are columns whether or not SELECT has them.
fn select_keys(query: &mut Query) {
    let is_attribute =
        |key: &&String| *key != "none" && !["prop:", "class."].iter().any(|start| key.starts_with(start));
    let is_new = |key: &&String| query.selected.iter().all(|own| own.name != **key && own.label() != *key);
    let keys = query.group_by.iter().flatten().filter(is_attribute).filter(is_new);
    let keys = Vec::from_iter(keys.map(|key| Selected { name: key.clone(), ..Selected::default() }));
    if !query.selects_everything() {
        query.selected.splice(..0, keys);
    }
}

/// Returns whether all input was whole and all results exact.
pub(super) fn write(mut query: Query, options: &input::Options) -> Result<bool> {
    let (sources, mut metadata, mut output) = (sources()?, Metadata::default(), Output::open(None)?);
    let runs = Runs::read(&sources, options, &mut metadata)?;
    let class = metadata.create_attribute(CLASS, Type::Uint, Properties::AS_VALUE | Properties::HIDDEN, &[]);
    query.format = Some(Format::new(&columns::SPEC));
    select_keys(&mut query);
    let mut names = query.inputs();
    names.extend(query.order.iter().map(|order| order.name.clone()));
    names.sort();
    names.dedup();

    let (mut additions, mut described, mut record) = (Records::default(), Records::default(), RecordBuf::default());
    for (globals, number) in runs.globals.iter().zip(classes(&query, &runs.globals, &metadata)) {
        record.clear();
        named(globals, &names, &metadata).into_iter().for_each(|(id, value)| record.push(id, value));
        record.push(class, number.into());
        additions.push(record.view());
        record.copy_from(globals);
        record.push(class, number.into());
        described.push(record.view());
    }
    query.group_by.iter_mut().for_each(|keys| keys.push(CLASS.to_owned()));

    let mut run = Run::new(&query, &mut metadata);
    let mut joining = Joining { query: &mut run, runs: &runs, additions: &additions, out: &mut output.stream };
    let read = input::read_all(&sources, options, &mut metadata, &mut joining)?;
    let notes = output.with(|out| run.finish(&mut metadata, &read.globals, out))?;

    let mut run = Run::new(&Query { shows_globals: true, format: query.format, ..Query::default() }, &mut metadata);
    output.with(|out| run.add_all(described.iter(), &mut metadata, out))?;
    output.with(|out| run.finish(&mut metadata, &read.globals, out))?;
    output.finish(&[])?;
    notes.warnings.iter().chain(&notes.errors).for_each(|message| say(options.tool, message));
    Ok(!read.has_errors && notes.errors.is_empty())
}
