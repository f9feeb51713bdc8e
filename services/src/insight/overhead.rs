//! The overhead service: what the marks have cost.
//!
//! The quick path is too short to time, so each snapshot counts as much as that took in a trial. For a snapshot on the
//! general path, the time from its event until it is kept is added.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};

use caliper_core::clock::Ticks;
use caliper_core::lock::Lock;
use caliper_core::{
    Cause, Declaration, Description, Flush, Keeping, Moment, RecordSink, Runtime, Service, Setup, Statistic,
    ThreadService, process, tally_ticks, warn,
};
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type, Value};

use super::regions::{self, ByPath, Figures, Regions};
use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "overhead",
    description: "With timer, gives a record for each region with overhead.time and overhead.percent, and prints the total and the regions that are too short to measure well.",
    create,
    ..ServiceSpec::PLAIN
};

/// A region is too short if a visit lasts less than so many times the cost of its own two marks.
const SHORTEST: f64 = 10.0;
const MOST_NAMED: usize = 10;

struct Shared {
    runtime: &'static Runtime,
    only: Option<NodeId>,
    /// Those of each region, and those of none: mostly the begins of the outermost.
    figures: Lock<(ByPath, Figures)>,
}

struct Overhead {
    shared: Arc<Shared>,
    /// The ticks of one mark on the quick path.
    quick: OnceLock<f64>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, only) = (setup.runtime, crate::pthread::only(setup));
    let shared = Shared { runtime, only, figures: Lock::default() };
    Ok(Box::new(Overhead { shared: Arc::new(shared), quick: OnceLock::new() }))
}

impl Overhead {
    fn figures(&self) -> (ByPath, Figures) {
        self.shared.figures.unless_abandoned().map(|figures| figures.clone()).unwrap_or_default()
    }

    /// What some snapshots have cost, in seconds.
    fn cost(&self, flush: &Flush<'_>, figures: &Figures) -> f64 {
        let quick = self.quick.get_or_init(|| tally_ticks(&self.shared.runtime.clock));
        seconds(flush, figures.cost + (figures.snapshots as f64 * quick) as Ticks)
    }

    fn total(&self) -> Figures {
        let (all, outside) = self.figures();
        let mut total = Figures { time: 0, ..outside };
        all.into_values().for_each(|figures| total += figures);
        total
    }
}

fn seconds(flush: &Flush<'_>, ticks: Ticks) -> f64 {
    flush.rate.nanoseconds(ticks) as f64 / 1e9
}

fn percent(cost: f64, time: f64) -> f64 {
    (100.0 * cost / time).min(100.0)
}

impl Service for Overhead {
    fn declare(&self) -> Declaration {
        Declaration { keeps: Keeping::Statistics, revises_records: true, ..Declaration::default() }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let regions = Regions::new(self.shared.runtime, self.shared.only);
        Some(Box::new(Keeper { shared: self.shared.clone(), regions, event: None }))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let attribute = |name| flush.runtime.tree.create_measurement(name, Type::Double, Properties::DEFAULT).id();
        let (attributes, mut record) = (["overhead.time", "overhead.percent"].map(attribute), RecordBuf::default());
        for (path, figures) in self.figures().0 {
            let cost = self.cost(flush, &figures);
            record.clear();
            record.nodes.extend([path].into_iter().chain(self.shared.only));
            let values = [cost, percent(cost, seconds(flush, figures.time))];
            attributes.into_iter().zip(values).for_each(|(id, value)| record.push(id, Value::Double(value)));
            sink.record(record.view());
        }
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        description.add("overhead.total", Value::Double(self.cost(flush, &self.total())), &[]);
    }

    fn write(&self, flush: &Flush<'_>) {
        let (all, total) = (self.figures().0, self.total());
        let rank = process::launched_rank();
        if flush.cause == Cause::Checkpoint || all.is_empty() || rank.is_some_and(|rank| rank > 0) {
            return;
        }
        let (cost, time) = (self.cost(flush, &total), seconds(flush, total.time));
        let each = |figures: &Figures| self.cost(flush, figures) / figures.snapshots as f64;
        let mut text = format!(
            "measuring cost about {cost:.6} s{}, or {:.2} % of the {time:.6} s in regions: {} marks of {:.0} ns",
            if rank.is_some() { " on rank 0" } else { "" },
            percent(cost, time),
            total.snapshots,
            each(&total) * 1e9,
        );
        let visits = regions::inclusive(flush.runtime, &all).into_iter().filter(|(path, _)| all[path].visits > 0);
        let mut short: Vec<_> = visits
            .map(|(path, time)| (path, seconds(flush, time) / all[&path].visits as f64))
            .filter(|(path, visit)| *visit < SHORTEST * 2.0 * each(&all[path]))
            .collect();
        short.sort_unstable_by_key(|&(path, _)| (Reverse(all[&path].visits), path));
        if !short.is_empty() {
            text += "\n  Too short to measure well:";
        }
        for (path, visit) in short.iter().take(MOST_NAMED) {
            let mut names: Vec<_> = flush.runtime.tree.get(*path).branch().map(|node| node.value.to_string()).collect();
            names.reverse();
            text += &format!("\n    {}: {} x {:.0} ns", names.join("/"), all[path].visits, visit * 1e9);
        }
        if short.len() > MOST_NAMED {
            text += &format!("\n    and {} more", short.len() - MOST_NAMED);
        }
        warn!("{}: {text}", flush.channel.name);
    }

    fn clear(&self) {
        *self.shared.figures.lock() = Default::default();
    }

    fn forked(&self) {
        self.clear();
    }
}

struct Keeper {
    shared: Arc<Shared>,
    regions: Regions,
    /// The time of the event whose snapshot is being taken on the general path.
    event: Option<Ticks>,
}

impl ThreadService for Keeper {
    fn measure(&mut self, moment: &mut Moment<'_>, _: &mut RecordBuf) {
        self.event = (moment.event.is_some() && !moment.is_late).then_some(moment.now);
    }

    fn keep(&mut self, snapshot: Record<'_>) {
        let figures = self.regions.keep(snapshot);
        figures.cost += self.event.map_or(0, |taken| self.shared.runtime.clock.now().saturating_sub(taken));
    }

    fn keep_many(&mut self, context: Record<'_>, count: u64, metrics: &[Statistic]) {
        self.regions.keep_many(context, count, metrics);
    }

    fn hand_over(&mut self) {
        if let Some((all, outside)) = self.shared.figures.unless_abandoned().as_deref_mut() {
            *outside += self.regions.move_to(all);
        }
    }
}
