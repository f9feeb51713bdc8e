//! The first reading: the globals of each run, and which run a line of the input belongs to.
//!
//! A record belongs to the next globals of its file. If none follow, as in a trace that was cut off, it belongs to the last.

use anyhow::Result;
use caliper_format::{Metadata, NodeId, Properties, Record, RecordBuf, Records, Type};

use crate::input::{self, Consumer, Options, Source};

/// The global that each run gets, with the name of its file.
const FILE: &str = "cali.file";

/// The number of a source, and a line in it.
type Start = (usize, u64);

/// Where each batch begins, and its globals.
#[derive(Default)]
struct Batches(Vec<(Start, Records)>);

impl Consumer for Batches {
    type Batch<'a> = (Start, Records);
    type Part = (Start, Records);
    const IS_PREVIEW: bool = true;

    fn reads(&self, _: NodeId, _: &Metadata) -> bool {
        false
    }

    fn batch(&self, _: &Metadata) -> (Start, Records) {
        Default::default()
    }

    fn locate(batch: &mut (Start, Records), start: Start) {
        batch.0 = start;
    }

    fn add(_: &mut (Start, Records), _: Record<'_>, _: Option<usize>) {}

    fn add_globals(batch: &mut (Start, Records), record: Record<'_>) {
        batch.1.push(record);
    }

    fn finish(batch: (Start, Records)) -> (Start, Records) {
        batch
    }

    fn absorb(&mut self, part: (Start, Records), _: &mut Metadata) -> Result<()> {
        self.0.extend(Some(part).filter(|(_, globals)| !globals.is_empty()));
        Ok(())
    }
}

/// Each source has at least one run.
#[derive(Default)]
pub(super) struct Runs {
    pub globals: Records,
    /// For each run, where the batch with its globals begins.
    ends: Vec<Start>,
}

impl Runs {
    pub fn read(sources: &[Source], options: &Options, metadata: &mut Metadata) -> Result<Runs> {
        let (mut batches, mut runs, mut record) = (Batches::default(), Runs::default(), RecordBuf::default());
        input::read_all(sources, options, metadata, &mut batches)?;
        let file = metadata.create_attribute(FILE, Type::String, Properties::GLOBAL | Properties::AS_VALUE, &[]);
        let mut found =
            batches.0.iter().flat_map(|(start, own)| own.iter().map(|globals| (*start, globals))).peekable();
        for (number, source) in sources.iter().enumerate() {
            let mut own = Vec::from_iter(std::iter::from_fn(|| found.next_if(|((source, _), _)| *source == number)));
            if own.is_empty() {
                own.push(((number, 0), Record::default()));
            }
            for (start, globals) in own {
                record.copy_from(globals);
                record.push(file, source.name().as_str().into());
                runs.globals.push(record.view());
                runs.ends.push(start);
            }
        }
        Ok(runs)
    }

    /// The run of a batch's first record, and the last run of its source.
    pub fn span_from(&self, start: Start) -> [usize; 2] {
        let last = self.ends.partition_point(|(source, _)| *source <= start.0) - 1;
        [self.ends.partition_point(|end| *end < start).min(last), last]
    }
}
