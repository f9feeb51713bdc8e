//! Keeps the records of each file that have a time, to be read back in its order.

use anyhow::Result;
use caliper_core::codec;
use caliper_format::{Metadata, Record};

use crate::input::Consumer;
use crate::timeline::roles::{Roles, global, nanoseconds, prefer};
use crate::timeline::spool::Spool;

/// The attributes that give a record its time, by preference, with the nanoseconds of their units.
const TIMES: [(&str, f64); 7] = [
    ("cupti.timestamp", 1.0),
    ("rocm.host.timestamp", 1.0),
    ("time.offset.ns", 1.0),
    ("time.offset", 1e3),
    ("gputrace.timestamp", 1.0),
    ("cupti.activity.start", 1.0),
    ("rocm.starttime", 1.0),
];

#[derive(Debug)]
pub(super) struct File {
    pub strand: usize,
    pub is_empty: bool,
    /// The kernel's number for the process.
    pub pid: Option<i128>,
}

pub(super) struct Reader {
    /// With the position in [`TIMES`].
    times: Roles<u8>,
    pub spool: Spool,
    pub files: Vec<File>,
    source: Option<usize>,
}

impl Reader {
    pub fn new(spool: Spool) -> Reader {
        Reader { times: Roles::default(), spool, files: Vec::new(), source: None }
    }
}

#[derive(Default)]
pub(super) struct Block {
    /// The time of each record, and its end in `bytes`.
    heads: Vec<(u64, usize)>,
    bytes: Vec<u8>,
    pid: Option<i128>,
}

impl Consumer for Reader {
    type Batch<'a> = (&'a Roles<u8>, &'a Metadata, Block);
    type Part = Block;

    fn catch_up(&mut self, metadata: &mut Metadata) {
        self.times.catch_up(metadata, |attribute| {
            (0..).zip(TIMES).find(|(_, (name, _))| *name == attribute.name).map(|(rank, _)| rank)
        });
    }

    fn batch<'a>(&'a self, metadata: &'a Metadata) -> Self::Batch<'a> {
        (
            &self.times,
            metadata,
            Block { heads: Vec::with_capacity(1500), bytes: Vec::with_capacity(96 << 10), pid: None },
        )
    }

    fn add((times, metadata, block): &mut Self::Batch<'_>, record: Record<'_>, _: Option<usize>) {
        let mut best = None;
        times.each(record, metadata, |rank, field| {
            prefer(&mut best, rank, nanoseconds(field.value, TIMES[usize::from(rank)].1))
        });
        if let Some((_, time)) = best {
            codec::encode(record, &mut block.bytes);
            block.heads.push((time, block.bytes.len()));
        }
    }

    fn add_globals((_, metadata, block): &mut Self::Batch<'_>, record: Record<'_>) {
        block.pid = global(record, metadata, "os.pid").and_then(|pid| pid.as_integer());
    }

    fn finish((.., block): Self::Batch<'_>) -> Block {
        block
    }

    fn enter(&mut self, source: usize) {
        if self.source.replace(source) != Some(source) {
            self.files.push(File { strand: self.spool.new_strand(), is_empty: true, pid: None });
        }
    }

    fn absorb(&mut self, block: Block, _: &mut Metadata) -> Result<()> {
        let (Some(file), mut start) = (self.files.last_mut(), 0) else { return Ok(()) };
        (file.pid, file.is_empty) = (file.pid.or(block.pid), file.is_empty && block.heads.is_empty());
        let mut heads = block.heads.into_iter();
        heads.try_for_each(|(time, end)| {
            self.spool.push(file.strand, time, &block.bytes[std::mem::replace(&mut start, end)..end])
        })
    }
}
