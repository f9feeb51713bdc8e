//! `cali-query`: applies a CalQL query to `.cali` input.

mod data_frame;
mod flags;
mod help;
mod page;
mod parallel;
mod parquet;

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use caliper::ConfigManager;
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Records, Tree, Type};
use caliper_query::{Batch, FormatSpec, Part, Query, Run};
use clap::CommandFactory;
pub use flags::Arguments;
pub(crate) use page::write_page;
use parallel::Team;
pub use parallel::run_with_mpi;

use crate::command::{Usage, say};
use crate::input::{self, Consumer, Outcome, Source};

const TOOL: &str = "cali-query";

/// The formats that the tools add to CalQL's own.
pub static FORMATS: [&FormatSpec; 3] = [&parquet::SPEC, &caliper_profile::FOLDED, &caliper_profile::HTML];

struct Querying<'a> {
    run: &'a mut Run,
    sources: &'a [Source],
    /// The number of the one that is being read.
    source: Option<usize>,
    out: &'a mut (dyn Write + Send + Sync),
}

impl Consumer for Querying<'_> {
    type Batch<'a>
        = Batch<'a>
    where
        Self: 'a;
    type Part = Part;

    fn catch_up(&mut self, metadata: &mut Metadata) {
        self.run.catch_up(metadata);
    }

    fn reads(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        self.run.reads(attribute, metadata)
    }

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Batch<'a> {
        self.run.batch(metadata)
    }

    #[inline(always)]
    fn add(batch: &mut Batch<'_>, record: Record<'_>, shape: Option<usize>) {
        batch.add_shaped(record, shape);
    }

    fn add_globals(batch: &mut Batch<'_>, record: Record<'_>) {
        batch.end_stream(record);
    }

    fn finish(batch: Batch<'_>) -> Part {
        batch.finish()
    }

    fn enter(&mut self, source: usize) {
        if self.source.replace(source) != Some(source) {
            self.run.begin_source(|| self.sources[source].name());
        }
    }

    fn absorb(&mut self, part: Part, metadata: &mut Metadata) -> Result<()> {
        Ok(self.run.absorb(part, metadata, self.out)?)
    }

    fn is_satisfied(&self) -> bool {
        self.run.is_satisfied()
    }
}

fn read_into(
    run: &mut Run,
    sources: &[Source],
    options: &input::Options,
    metadata: &mut Metadata,
    out: &mut (dyn Write + Send + Sync),
) -> Result<Outcome> {
    input::read_all(sources, options, metadata, &mut Querying { run, sources, source: None, out })
}

/// For the listings, which need only the nodes and the globals.
struct Skipping;

impl Consumer for Skipping {
    type Batch<'a> = ();
    type Part = ();

    fn reads(&self, _: NodeId, _: &Metadata) -> bool {
        false
    }

    fn batch(&self, _: &Metadata) {}
    fn add((): &mut (), _: Record<'_>, _: Option<usize>) {}
    fn finish((): ()) {}

    fn absorb(&mut self, (): (), _: &mut Metadata) -> Result<()> {
        Ok(())
    }
}

/// A record for each attribute of the input, with all that defines it.
fn attribute_records(metadata: &mut Metadata) -> Records {
    let defined: Vec<_> =
        metadata.attributes().iter().map(|attribute| attribute.id).filter(|id| *id > NodeId::PROPERTIES).collect();
    let number = metadata.create_attribute("attribute.id", Type::Uint, Properties::AS_VALUE, &[]);
    let (mut records, mut record) = (Records::default(), RecordBuf::default());
    for id in defined {
        record.clear();
        record.push(number, id.0.into());
        metadata.branch(id).for_each(|(_, node)| record.push(node.attribute, node.value));
        records.push(record.view());
    }
    records
}

impl Arguments {
    /// Does what the flags say. Returns whether all input was whole and all results exact.
    pub fn run(self) -> Result<bool> {
        self.run_as(Self::command(), None)
    }

    fn run_as(self, command: clap::Command, team: Option<&mut Team>) -> Result<bool> {
        let manager = self.start_profiling()?;
        let help = self.help.as_deref().map(help::topic).transpose().map_err(Usage)?.map(String::into_bytes);
        if let Some(text) = help.or(self.common.documents.generated(command)?) {
            return self.common.open_output(std::iter::empty())?.finish(&text).map(|()| true);
        }
        if let Some(config) = &self.explain {
            let (text, warnings) =
                caliper::reference::explain(&ConfigManager::new(), config).map_err(|error| Usage(error.to_string()))?;
            warnings.iter().for_each(|warning| say(TOOL, format_args!("warning: {warning}")));
            return self.common.open_output(std::iter::empty())?.finish(text.as_bytes()).map(|()| true);
        }
        if self.merge {
            return self.merge_ranks();
        }
        let query = self.query().map_err(Usage)?;
        if self.data_frame {
            return data_frame::write(query, &self.reading(TOOL, false));
        }
        self.apply(&query, team, |step| manager.as_ref().map(|_| caliper::region(step)))
    }

    fn start_profiling(&self) -> Result<Option<ConfigManager>> {
        let Some(config) = &self.caliper_config else { return Ok(None) };
        // The variables in the environment are meant for the program whose output this reads.
        caliper::read_environment(false);
        caliper::set("CALI_CONFIG_FILE", "/dev/null");
        let mut manager = ConfigManager::new();
        manager.add(config).map_err(|error| Usage(format!("--caliper-config: {error}")))?;
        manager.start();
        Ok(Some(manager))
    }

    fn merge_ranks(&self) -> Result<bool> {
        let mut sources = Source::list(&self.common.inputs)?;
        // The names differ only in the rank.
        sources.sort_by_cached_key(|source| (source.name().len(), source.name()));
        let (mut merger, text) = (caliper_services::Merger::new(self.common.asks_for_page()), Source::whole_text);
        for source in &sources {
            text(source)
                .and_then(|text| merger.look_at(&text).map_err(io::Error::other))
                .with_context(|| source.name())?;
        }
        for source in &sources {
            if !text(source)
                .and_then(|text| merger.add(&text).map_err(io::Error::other))
                .with_context(|| source.name())?
            {
                say(TOOL, format_args!("warning: {} is of an earlier run, and is left out", source.name()));
            }
        }
        let mut output = self.common.open_output(sources.iter().map(Source::metadata))?;
        let notes = output.with(|out| merger.finish(out))?;
        notes.errors.iter().for_each(|error| say(TOOL, error));
        output.finish(&[]).map(|()| notes.errors.is_empty())
    }

    /// Ranks mostly have one core each.
    fn reading(&self, tool: &'static str, is_rank: bool) -> input::Options {
        let threads = self.common.threads.or(is_rank.then_some(1));
        input::Options { tool, threads, is_verbose: self.verbose, allows_progress_bar: !is_rank }
    }

    fn apply(
        &self,
        query: &Query,
        team: Option<&mut Team>,
        mark: impl Fn(&str) -> Option<caliper::Region>,
    ) -> Result<bool> {
        let sources = Source::list(&self.common.inputs)?;
        let inputs = sources.iter().map(Source::metadata).chain(self.query_file.iter().map(std::fs::metadata));
        let (mut output, mut metadata) = (self.common.open_output(inputs)?, Metadata::default());
        if query.has_format("parquet") && output.is_terminal() {
            bail!(Usage("parquet is not text: name a file with -o".to_owned()));
        }
        // The user's own line may have colours, and its values are printable anyway. What a rank takes for a terminal
        // is the launcher, which may well pass it on to a file.
        if team.is_some() || query.has_format("format") {
            output.keep_exact();
        }
        let mut team = team.filter(|_| !query.aggregations.is_empty() && !self.list_attributes && !self.list_globals);
        let mut options = self.reading(TOOL, team.is_some());
        let processing = mark("Processing");
        let (mut run, read) = if self.list_attributes || self.list_globals {
            let read = input::read_all(&sources, &options, &mut metadata, &mut Skipping)?;
            let attributes = self.list_attributes.then(|| attribute_records(&mut metadata));
            let mut run = Run::new(query, &mut metadata);
            output.with(|out| run.add_all(attributes.as_ref().unwrap_or(&read.globals).iter(), &mut metadata, out))?;
            (run, read)
        } else {
            let mut run = Run::new(query, &mut metadata);
            options.allows_progress_bar &= !(run.streams() && output.is_terminal());
            let sources = team.as_mut().map_or_else(|| sources.clone(), |team| team.share(sources.clone()));
            let read = read_into(&mut run, &sources, &options, &mut metadata, &mut output.stream);
            let mut read = output.named(read)?;
            team.map(|team| team.gather(&mut run, &mut read, &mut metadata)).transpose()?;
            (run, read)
        };
        drop(processing);
        run.losses = read.losses;
        let _writing = mark("Writing");
        let notes = output.with(|out| run.finish(&mut metadata, &read.globals, out))?;
        output.finish(&[])?;
        notes.warnings.iter().for_each(|warning| say(TOOL, format_args!("warning: {warning}")));
        notes.errors.iter().for_each(|error| say(TOOL, error));
        // The process is about to end, which frees a large tree faster.
        std::mem::forget(metadata);
        Ok(!read.has_errors && notes.errors.is_empty())
    }
}
