//! `cali-report --scaling`: its flags, and the two readings of the input.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use caliper_format::read::Streams;
use caliper_format::{Metadata, Record};
use caliper_profile::Extent;
use caliper_profile::report::Report;
use caliper_profile::report::scaling::{Axis, Mode, RunReader, Scaling, Study, Survey};
use clap::ValueEnum;

use crate::command::{Common, Output, Usage, say};
use crate::input::{self, Consumer, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Kind {
    /// The problem stays the same, so ideally the time falls
    Strong,
    /// The problem grows with the size, so ideally the time stays
    Weak,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Compare runs of different sizes: speed-up, efficiency, and what stops the scaling. It is strong unless you say weak
    #[arg(long, value_name = "KIND", num_args = 0..=1, require_equals = true, ignore_case = true)]
    scaling: Option<Option<Kind>>,
    /// What the sizes are of: ranks, threads, cores (their product), or any metadata. Without it, ranks or threads
    #[arg(long, value_name = "NAME", requires = "scaling")]
    axis: Option<String>,
    /// The size of each input's runs, in the order of the inputs, for files that do not tell it
    #[arg(long, value_name = "SIZE,...", value_delimiter = ',', requires = "scaling")]
    sizes: Vec<String>,
}

/// What a reading does with the records.
enum Reading<'a> {
    Survey(&'a mut Survey),
    /// It takes only these extents, whose files are numbered as those that are read.
    Run(&'a mut RunReader, Vec<Extent>),
}

struct Reader<'a> {
    sources: &'a [Source],
    reading: Reading<'a>,
    extent: Extent,
    /// Whether the present file has given a record. One that has none is no run.
    has_begun: bool,
}

impl Consumer for Reader<'_> {
    type Batch<'a>
        = Streams
    where
        Self: 'a;
    type Part = Streams;

    fn batch(&self, _: &Metadata) -> Streams {
        Streams::default()
    }

    fn add(batch: &mut Streams, record: Record<'_>, _: Option<usize>) {
        batch.push(record, false);
    }

    fn add_globals(batch: &mut Streams, record: Record<'_>) {
        batch.push(record, true);
    }

    fn finish(batch: Streams) -> Streams {
        batch
    }

    fn enter(&mut self, source: usize) {
        if source != self.extent.source {
            (self.extent, self.has_begun) = (Extent { source, index: 0 }, false);
        }
    }

    fn absorb(&mut self, part: Streams, metadata: &mut Metadata) -> Result<()> {
        match &mut self.reading {
            Reading::Survey(survey) => survey.catch_up(metadata),
            Reading::Run(reader, _) => reader.catch_up(metadata),
        }
        let (name, extent) = (self.sources[self.extent.source].name(), &mut self.extent);
        for (record, is_globals) in part.iter() {
            match &mut self.reading {
                Reading::Survey(survey) => {
                    if !std::mem::replace(&mut self.has_begun, true) {
                        survey.begin_source(&name);
                    }
                    survey.add(*extent, record, is_globals, metadata);
                }
                Reading::Run(reader, extents) if extents.binary_search(extent).is_ok() => {
                    if !std::mem::replace(&mut self.has_begun, true) {
                        reader.begin_source(&name);
                    }
                    reader.add(record, is_globals, metadata);
                }
                Reading::Run(..) => {}
            }
            extent.index += usize::from(is_globals);
        }
        Ok(())
    }
}

/// Returns a sentence for each file that is not whole.
fn read(sources: &[Source], reading: Reading<'_>, options: &input::Options) -> Result<Vec<String>> {
    let mut reader = Reader { sources, reading, extent: Extent::default(), has_begun: false };
    let outcome = input::read_all(sources, options, &mut Metadata::default(), &mut reader)?;
    if outcome.has_errors {
        bail!("nothing is compared, because a part of the input could not be read");
    }
    Ok(outcome.losses)
}

/// The files, each once and with the position of its argument. Those of one folder follow each other.
fn files(inputs: &[PathBuf]) -> Result<(Vec<Source>, Vec<usize>)> {
    let (mut files, mut known) = (Vec::new(), hashbrown::HashSet::new());
    for (position, input) in inputs.iter().enumerate() {
        for source in Source::list(std::slice::from_ref(input))? {
            let file = source.metadata().ok();
            let is_stream = file.as_ref().is_some_and(|file| !file.is_file() && !file.is_dir());
            if is_stream || matches!(source, Source::StandardInput) {
                bail!(Usage(format!(
                    "--scaling reads its input twice, and cannot do so with {}: name files",
                    source.name()
                )));
            }
            if file.is_none_or(|file| known.insert((file.dev(), file.ino()))) {
                files.push((source, position));
            }
        }
    }
    files.sort_by_cached_key(|(source, _)| PathBuf::from(source.name()));
    Ok(files.into_iter().unzip())
}

impl Flags {
    pub fn is_on(&self) -> bool {
        self.scaling.is_some()
    }

    /// The kind and the inputs. In `--scaling weak n1 n2`, the first word is the kind unless a file has that name.
    fn kind<'a>(&self, inputs: &'a [PathBuf]) -> (Option<Kind>, &'a [PathBuf]) {
        let named = |word: &Path| Kind::from_str(word.to_str().filter(|_| !word.exists())?, true).ok();
        match (self.scaling.flatten(), inputs.first().and_then(|word| named(word))) {
            (None, Some(kind)) => (Some(kind), &inputs[1..]),
            (kind, _) => (kind, inputs),
        }
    }

    /// Reads the input, and opens the output. `explain` makes a report that has what a trace says of its ranks.
    pub fn study(
        &self,
        tool: &'static str,
        common: &Common,
        explain: impl Fn(&[Source], &input::Options) -> Result<Report>,
    ) -> Result<(Scaling, Output)> {
        let (kind, inputs) = self.kind(&common.inputs);
        if inputs.is_empty() {
            bail!(Usage("--scaling needs the files or folders of the runs, as in --scaling n1/ n2/ n4/".to_owned()));
        }
        if !self.sizes.is_empty()
            && (self.sizes.len() != inputs.len() || self.sizes.iter().any(|size| size.trim().is_empty()))
        {
            bail!(Usage(format!("--sizes needs one size for each input, and there are {}", inputs.len())));
        }
        let (sources, arguments) = files(inputs)?;
        let output = common.open_output(sources.iter().map(Source::metadata))?;
        let options = input::Options { tool, threads: common.threads, is_verbose: false, allows_progress_bar: true };
        let mut survey = Survey::default();
        let losses = read(&sources, Reading::Survey(&mut survey), &options)?;
        let axis = Axis { name: self.axis.clone(), arguments, sizes: self.sizes.clone() };
        let mode = if kind == Some(Kind::Weak) { Mode::Weak } else { Mode::Strong };
        let mut study = Study::new(survey, &axis, mode, |warning| say(tool, format_args!("warning: {warning}")))?;
        for number in 0..study.runs().len() {
            let mut numbers = BTreeMap::new();
            let renumbered = |extent: &Extent| {
                let next = numbers.len();
                Extent { source: *numbers.entry(extent.source).or_insert(next), ..*extent }
            };
            let (extents, mut reader) =
                (study.runs()[number].extents.iter().map(renumbered).collect(), RunReader::default());
            let own = Vec::from_iter(numbers.keys().map(|&source| sources[source].clone()));
            read(&own, Reading::Run(&mut reader, extents), &options)?;
            if reader.traces_mpi() {
                reader.explained = Some(explain(&own, &options)?).filter(|report| report.run_count == 1);
            }
            study.add(number, reader);
        }
        Ok((study.finish(losses), output))
    }
}
