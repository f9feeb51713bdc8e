//! The run's times over the ranks of a report: the greatest elapsed time, and the means of the others.

use caliper_format::globals::{CPU, ELAPSED, RANK, RANKS, UNRECORDED};
use caliper_format::{Metadata, Properties, RecordBuf, Records, Type, Value};
use caliper_profile::ranks::{self, UsefulAt};
use serde::{Deserialize, Serialize};

const TIMES: [&str; 3] = [ELAPSED, CPU, UNRECORDED];

/// What some ranks come to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RunTotals {
    pub ranks: u32,
    /// For each of [`TIMES`]: the seconds, and how many ranks they are of. The files of earlier releases have none.
    times: [(f64, u32); 3],
    useful: Option<UsefulAt>,
}

impl RunTotals {
    /// Those of one rank, from the globals of each of its streams.
    pub fn of_rank(globals: &Records, metadata: &Metadata) -> RunTotals {
        let times = TIMES.map(|name| {
            let values = globals.iter().flat_map(|record| record.values());
            let each =
                values.filter(|(id, _)| metadata.attribute(*id).name == name).filter_map(|(_, own)| own.as_double());
            let seconds = each.reduce(|one, other| if name == UNRECORDED { one + other } else { one.max(other) });
            seconds.map_or((0.0, 0), |seconds| (seconds, 1))
        });
        let useful = globals.iter().last().and_then(|facts| super::efficiency::of_rank(facts, metadata));
        RunTotals { ranks: 1, times, useful }
    }

    pub fn merge(&mut self, other: &RunTotals) {
        self.ranks += other.ranks;
        self.useful = UsefulAt::of_all(self.useful.iter().chain(&other.useful));
        for ((name, (seconds, count)), (more, others)) in TIMES.into_iter().zip(&mut self.times).zip(other.times) {
            *seconds = if name == ELAPSED { seconds.max(more) } else { *seconds + more };
            *count += others;
        }
    }

    /// One rank's globals, with these times in place of its own.
    pub fn in_globals(&self, own: &Records, metadata: &mut Metadata) -> RecordBuf {
        let mut globals = RecordBuf::default();
        if let Some(first) = own.iter().next() {
            let is_of_one =
                |name: &str| TIMES.contains(&name) || ranks::globals::has(name) || name == RANK && self.ranks > 1;
            globals.assign(first, |id| !is_of_one(&metadata.attribute(id).name));
        }
        let mut add = |name, value_type: Type, value: Value<'_>| {
            let properties = Properties::GLOBAL | Properties::AS_VALUE | Properties::SKIP_EVENTS;
            globals.push(metadata.create_attribute(name, value_type, properties, &[]), value);
        };
        for (name, (seconds, count)) in TIMES.into_iter().zip(self.times).filter(|(_, (_, count))| *count > 0) {
            add(name, Type::Double, Value::Double(if name == ELAPSED { seconds } else { seconds / f64::from(count) }));
        }
        self.useful.iter().flat_map(UsefulAt::globals).for_each(|(name, value)| add(name, value.value_type(), value));
        add(RANKS, Type::Uint, Value::Uint(self.ranks.into()));
        globals
    }
}
