//! The run's times over the ranks of a report: the greatest elapsed time, and the means of the others.

use caliper_core::RUN_TIMES;
use caliper_format::{Metadata, Properties, RecordBuf, Records, Type, Value};
use serde::{Deserialize, Serialize};

const RANKS: &str = "cali.run.ranks";

/// What some ranks come to.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct RunTotals {
    ranks: u32,
    /// How many of them have times. The files of earlier releases have none.
    timed: u32,
    elapsed: f64,
    cpu: f64,
    covered: f64,
}

impl RunTotals {
    /// Those of one rank, from the globals of each of its streams.
    pub fn of_rank(globals: &Records, metadata: &Metadata) -> RunTotals {
        let [elapsed, cpu, covered] = RUN_TIMES.map(|name| {
            let values = globals.iter().flat_map(|record| record.values());
            let named = values.filter(|(id, _)| metadata.attribute(*id).name == name);
            Vec::from_iter(named.filter_map(|(_, value)| value.as_double()))
        });
        let latest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
        let timed = (!elapsed.is_empty()).into();
        RunTotals { ranks: 1, timed, elapsed: latest(&elapsed), cpu: latest(&cpu), covered: covered.iter().sum() }
    }

    pub fn merge(&mut self, other: &RunTotals) {
        self.ranks += other.ranks;
        self.timed += other.timed;
        self.elapsed = self.elapsed.max(other.elapsed);
        self.cpu += other.cpu;
        self.covered += other.covered;
    }

    /// One rank's globals, with these times in place of its own.
    pub fn in_globals(&self, own: &Records, metadata: &mut Metadata) -> RecordBuf {
        let mut globals = RecordBuf::default();
        if let Some(first) = own.iter().next() {
            globals.assign(first, |id| !RUN_TIMES.contains(&metadata.attribute(id).name.as_str()));
        }
        let mut add = |name, value_type: Type, value: Value<'_>| {
            let properties = Properties::GLOBAL | Properties::AS_VALUE | Properties::SKIP_EVENTS;
            globals.push(metadata.create_attribute(name, value_type, properties, &[]), value);
        };
        let count = f64::from(self.timed);
        if self.timed > 0 {
            for (name, seconds) in RUN_TIMES.into_iter().zip([self.elapsed, self.cpu / count, self.covered / count]) {
                add(name, Type::Double, Value::Double(seconds));
            }
        }
        add(RANKS, Type::Uint, Value::Uint(self.ranks.into()));
        globals
    }
}
