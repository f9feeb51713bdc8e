//! `cali-query`: applies a CalQL query to `.cali` input.

mod flags;
mod help;

use anyhow::Result;
use caliper::ConfigManager;
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Records, Tree, Type};
use caliper_query::{Batch, Part, Query, Run};
use clap::CommandFactory;
pub use flags::Arguments;

use crate::command::{Output, Usage, say};
use crate::input::{self, Consumer, Source};

const TOOL: &str = "cali-query";

struct Querying<'a> {
    run: Run,
    output: &'a mut Output,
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

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Batch<'a> {
        self.run.batch(metadata)
    }

    #[inline(always)]
    fn add(batch: &mut Batch<'_>, record: Record<'_>, shape: Option<usize>) {
        batch.add_shaped(record, shape);
    }

    fn finish(batch: Batch<'_>) -> Part {
        batch.finish()
    }

    fn absorb(&mut self, part: Part, metadata: &mut Metadata) -> Result<()> {
        self.output.with(|out| self.run.absorb(part, metadata, out))
    }

    fn is_satisfied(&self) -> bool {
        self.run.is_satisfied()
    }
}

/// For the listings, which need only the nodes and the globals.
struct Skipping;

impl Consumer for Skipping {
    type Batch<'a> = ();
    type Part = ();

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
        let help = self.help.as_deref().map(help::topic).transpose().map_err(Usage)?.map(String::into_bytes);
        if let Some(text) = help.or(self.common.generated(Self::command())?) {
            return self.common.open_output(std::iter::empty())?.finish(&text).map(|()| true);
        }
        if let Some(config) = &self.explain {
            let (text, warnings) =
                caliper::reference::explain(&ConfigManager::new(), config).map_err(|error| Usage(error.to_string()))?;
            warnings.iter().for_each(|warning| say(TOOL, format_args!("warning: {warning}")));
            return self.common.open_output(std::iter::empty())?.finish(text.as_bytes()).map(|()| true);
        }
        let query = self.query().map_err(Usage)?;
        let Some(config) = &self.caliper_config else { return self.apply(&query, |_| None) };
        // The variables in the environment are meant for the program whose output this reads.
        caliper::read_environment(false);
        caliper::set("CALI_CONFIG_FILE", "/dev/null");
        let mut manager = ConfigManager::new();
        manager.add(config).map_err(|error| Usage(format!("--caliper-config: {error}")))?;
        manager.start();
        self.apply(&query, |step| Some(caliper::region(step)))
    }

    fn apply(&self, query: &Query, mark: impl Fn(&str) -> Option<caliper::Region>) -> Result<bool> {
        let sources = Source::list(&self.common.inputs)?;
        let inputs = sources.iter().map(Source::metadata).chain(self.query_file.iter().map(std::fs::metadata));
        let (mut output, mut metadata) = (self.common.open_output(inputs)?, Metadata::default());
        let mut options = input::Options {
            tool: TOOL,
            threads: self.common.threads,
            is_verbose: self.verbose,
            allows_progress_bar: true,
        };
        let processing = mark("Processing");
        let (run, read) = if self.list_attributes || self.list_globals {
            let read = input::read_all(&sources, &options, &mut metadata, &mut Skipping)?;
            let attributes = self.list_attributes.then(|| attribute_records(&mut metadata));
            let mut run = Run::new(query, &mut metadata);
            output.with(|out| run.add_all(attributes.as_ref().unwrap_or(&read.globals).iter(), &mut metadata, out))?;
            (run, read)
        } else {
            let run = Run::new(query, &mut metadata);
            options.allows_progress_bar = !(run.streams() && output.is_terminal());
            let mut querying = Querying { run, output: &mut output };
            let read = input::read_all(&sources, &options, &mut metadata, &mut querying)?;
            (querying.run, read)
        };
        drop(processing);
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
