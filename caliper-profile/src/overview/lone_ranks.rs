//! Ranks that could not meet, as after `MPI_Abort`, have a stream each. This makes the stream of their job.

use std::collections::BTreeSet;

use caliper_format::{Metadata, Record, RecordBuf, Records, Value, globals};

use super::fields::{self, Fields};
use super::{Overview, WORLD_SIZE, names};

/// Which rank a stream is of, and of how many.
#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    rank: u32,
    size: u32,
}

impl Member {
    /// If an overview is of one rank among several.
    pub fn of(own: &Overview, facts: Fields<'_>) -> Option<Member> {
        let size = facts.number(WORLD_SIZE).filter(|size| *size > 1.0 && facts.get(names::VERSION).is_some())?;
        let [only] = &own.processes[..] else { return None };
        Some(Member { rank: only.rank?, size: size as u32 })
    }
}

/// Those of one job.
#[derive(Debug, Default)]
pub(super) struct LoneRanks {
    size: u32,
    ranks: BTreeSet<u32>,
    sum: Overview,
    /// Those of the first to write, which knows best why the job has ended.
    globals: RecordBuf,
    /// The greatest, and the sum.
    elapsed: f64,
    cpu: f64,
}

impl LoneRanks {
    /// Whether a rank can be of this job.
    pub fn lacks(&self, member: Member) -> bool {
        self.size == member.size && !self.ranks.contains(&member.rank)
    }

    pub fn add(&mut self, member: Member, rows: &Records, own: Record<'_>, metadata: &mut Metadata) {
        if self.ranks.is_empty() {
            self.globals.extend(own);
        }
        self.size = member.size;
        self.ranks.insert(member.rank);
        let [elapsed, cpu] = [globals::ELAPSED, globals::CPU].map(|name| Fields(own, metadata).number(name));
        (self.elapsed, self.cpu) = (self.elapsed.max(elapsed.unwrap_or(0.0)), self.cpu + cpu.unwrap_or(0.0));
        rows.iter().for_each(|row| self.sum.add(row, metadata));
    }

    /// The stream that they would have written together.
    pub fn write(self, metadata: &mut Metadata) -> Vec<u8> {
        let count = self.ranks.len();
        let values = [
            (globals::ELAPSED, Value::Double(self.elapsed)),
            (globals::CPU, Value::Double(self.cpu / count as f64)),
            (globals::RANKS, Value::Uint(count as u64)),
        ];
        let is_replaced = |name: &str| {
            values.iter().any(|(own, _)| *own == name) || count > 1 && [globals::RANK, "mpi.rank"].contains(&name)
        };
        let mut job = fields::globals_without(self.globals.view(), is_replaced, metadata);
        values.into_iter().for_each(|(name, value)| fields::add_global(&mut job, name, value, metadata));
        self.sum.write_job(job.view(), metadata)
    }
}
