//! The timeseries service: a whole region profile for the time between each two snapshots of a channel.
//!
//! The profile is the channel's companion. The number of the present interval is on that one's blackboard and in its
//! key, so every thread's time falls into the right interval, and regions stay on the quick path.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use caliper_core::lock::Lock;
use caliper_core::{Attribute, Channel, Declaration, Flush, Moment, RecordSink, Runtime, Service, Setup, settings};
use caliper_format::{Properties, RecordBuf, Records, Type, Value};

use crate::ServiceSpec;

settings! { pub SETTINGS:
    OPTIONS = "CALI_TIMESERIES_PROFILE_OPTIONS", "", "Options for the profile, as a recipe takes them.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "timeseries",
    description: "Adds a region profile of the time since the previous snapshot to each, numbered by timeseries.snapshot.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

struct Intervals {
    /// What the records of each finished interval get, from that with the number `first` on.
    finished: Records,
    first: u64,
    /// When the present one began, in seconds since 1970.
    since: f64,
}

struct Timeseries {
    runtime: &'static Runtime,
    profile: Arc<Channel>,
    number: &'static Attribute,
    start: &'static Attribute,
    duration: &'static Attribute,
    intervals: Lock<Intervals>,
}

fn unix_seconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, profile) = (setup.runtime, setup.companion.ok_or("it has no profile")?.clone());
    let number = runtime.tree.create_measurement("timeseries.snapshot", Type::Uint, Properties::DEFAULT);
    profile.set_quietly(runtime, number, Value::Uint(0));
    Ok(Box::new(Timeseries {
        runtime,
        profile,
        number,
        start: runtime.tree.create_measurement("timeseries.starttime", Type::Double, Properties::DEFAULT),
        duration: runtime.tree.create_measurement("timeseries.duration", Type::Double, Properties::AGGREGATABLE),
        intervals: Lock::new(Intervals { finished: Records::default(), first: 0, since: unix_seconds() }),
    }))
}

impl Service for Timeseries {
    fn declare(&self) -> Declaration {
        Declaration { measures: true, revises_records: true, ..Declaration::default() }
    }

    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        let Some(mut intervals) = self.intervals.unless_abandoned().filter(|_| moment.is_kept) else { return };
        let (now, number) = (unix_seconds(), intervals.first + intervals.finished.len() as u64);
        let (start, mut shared) = (std::mem::replace(&mut intervals.since, now), RecordBuf::default());
        if let Some(extra) = moment.extra {
            shared.extend(extra);
        }
        shared.push(self.start.id(), start.into());
        intervals.finished.push(shared.view());
        self.profile.set_quietly(self.runtime, self.number, (number + 1).into());
        snapshot.push(self.start.id(), start.into());
        snapshot.push(self.number.id(), number.into());
        snapshot.push(self.duration.id(), (now - start).into());
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let copy = self.intervals.unless_abandoned().map(|all| (all.finished.clone(), all.first, all.since));
        let (Some(profile), Some((finished, first, since))) = (flush.of_companion(), copy) else { return };
        let mut joined = RecordBuf::default();
        profile.records(&mut 0, &mut |record| {
            joined.assign(record, |_| true);
            let number = record.values().find(|(id, _)| *id == self.number.id()).map(|(_, number)| number.parts().1);
            match number.and_then(|number| number.checked_sub(first)).map(|position| position as usize) {
                Some(position) if position < finished.len() => {
                    let shared = finished.get(position);
                    joined.nodes.extend(shared.nodes);
                    shared.values().for_each(|(id, value)| joined.push(id, flush.finished(id, value)));
                }
                _ => joined.push(self.start.id(), since.into()),
            }
            sink.record(joined.view());
        });
    }

    fn clear(&self) {
        let mut intervals = self.intervals.lock();
        intervals.first += std::mem::take(&mut intervals.finished).len() as u64;
    }

    fn forked(&self) {
        self.clear();
    }
}
