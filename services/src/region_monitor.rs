//! The region_monitor service: snapshots of only those regions that have turned out to be long.
//!
//! A region is measured from its second visit on, if the one before was long and spent less than half of its time in
//! long regions inside it. While one is measured, none inside it is.

use caliper_core::{Attribute, Declaration, EventKind, Node, Notice, Service, Setup, ThreadService, clock, settings};
use caliper_format::{NodeId, Properties};
use hashbrown::HashSet;

use crate::ServiceSpec;

settings! { SETTINGS:
    TIME = "CALI_REGION_MONITOR_TIME_INTERVAL", "0.01", "The seconds from which a region counts as long.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "region_monitor",
    description: "Takes a snapshot at the end of each region that was long on its last visit, measured from its begin.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

#[derive(Clone, Copy)]
struct Visit {
    region: NodeId,
    began: u64,
    in_long_children: u64,
}

#[derive(Clone, Default)]
struct RegionMonitor {
    nanoseconds: u64,
    open: Vec<Visit>,
    worthwhile: HashSet<NodeId>,
    /// The position in `open` of the region that is being measured.
    measured: Option<usize>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let nanoseconds = setup.settings.seconds(&TIME).unwrap_or_default().as_nanos() as u64;
    Ok(Box::new(RegionMonitor { nanoseconds, ..RegionMonitor::default() }))
}

impl Service for RegionMonitor {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(self.clone()))
    }
}

impl RegionMonitor {
    fn end(&mut self, position: usize, notice: &mut Notice<'_>) {
        let visit = self.open[position];
        self.open.truncate(position);
        if self.measured.take_if(|measured| *measured >= position) == Some(position) {
            notice.snapshot();
        }
        let duration = clock::monotonic() - visit.began;
        if duration > self.nanoseconds
            && let Some(outer) = self.open.last_mut()
        {
            outer.in_long_children += duration;
        }
        if duration > self.nanoseconds.max(2 * visit.in_long_children) {
            self.worthwhile.insert(visit.region);
        } else {
            self.worthwhile.remove(&visit.region);
        }
    }
}

impl ThreadService for RegionMonitor {
    fn listens_to(&self, attribute: &Attribute, _: Option<&'static Node>) -> bool {
        attribute.has(Properties::NESTED)
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let Some(region) = notice
            .event
            .node
            .filter(|_| notice.event.attribute.has(Properties::NESTED) && notice.event.kind != EventKind::Set)
        else {
            return;
        };
        if notice.event.kind == EventKind::Begin {
            if self.measured.is_none() && self.worthwhile.contains(&region.id) {
                self.measured = Some(self.open.len());
                notice.restart();
            }
            self.open.push(Visit { region: region.id, began: clock::monotonic(), in_long_children: 0 });
        } else if let Some(position) = self.open.iter().rposition(|visit| visit.region == region.id) {
            self.end(position, notice);
        }
    }
}
