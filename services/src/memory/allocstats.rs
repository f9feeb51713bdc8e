//! The allocstats service: what each region allocates.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use caliper_core::lock::Lock;
use caliper_core::{
    BlockChange, BlockNotice, Flush, Moment, Needs, Role, Service, ServiceSpec, Setup, Taker, Thread, ThreadService,
    settings,
};
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type};
use hashbrown::HashMap;

use super::ledger::{Account, Ledger};
use super::level::{self, Level, Share};

settings! { SETTINGS:
    HIGH_WATER_MARK = "CALI_ALLOCSTATS_RECORD_HIGHWATERMARK", "false",
        "Adds alloc.region.highwatermark, the most bytes of all blocks since the previous snapshot.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "allocstats",
    description: "Gives a record for each region that allocates, with alloc.count, avg#alloc.size, max#alloc.size and alloc.tally, the most bytes of its own blocks at once.",
    settings: SETTINGS,
    create,
};

/// The blocks of one region. Any thread may free one.
struct Holding {
    region: Option<NodeId>,
    bytes: AtomicI64,
}

/// It stands for all regions of the threads that do not count. No region has this node.
const LEFT_OUT: Option<NodeId> = Some(NodeId::NAME);

#[derive(Clone, Copy, Default)]
struct Counts {
    count: u64,
    total: u64,
    largest: u64,
    most_at_once: u64,
}

impl Counts {
    fn add(&mut self, more: Counts) {
        *self = Counts {
            count: self.count + more.count,
            total: self.total.saturating_add(more.total),
            largest: self.largest.max(more.largest),
            most_at_once: self.most_at_once.max(more.most_at_once),
        };
    }
}

#[derive(Default)]
struct Shared {
    /// Each block has the position of its holding.
    ledger: Ledger<2>,
    level: Level,
    holdings: boxcar::Vec<Holding>,
    positions: Lock<HashMap<Option<NodeId>, usize>>,
    /// What threads have handed over, by the position of the holding.
    counts: Lock<Vec<Counts>>,
    only: Option<NodeId>,
}

struct AllocStats(Arc<Shared>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let level = Level::new(setup.runtime, setup.settings.flag(&HIGH_WATER_MARK));
    Ok(Box::new(AllocStats(Arc::new(Shared { level, only: crate::pthread::only(setup), ..Shared::default() }))))
}

impl Service for AllocStats {
    fn role(&self) -> Role {
        if self.0.level.is_recorded() { Role::Other } else { Role::Aside }
    }

    fn needs(&self) -> Needs {
        Needs::BLOCKS
    }

    fn revises_records(&self) -> bool {
        true
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let (shared, account) = (self.0.clone(), self.0.ledger.account());
        let (positions, parts) = Default::default();
        Some(Box::new(Counter {
            shared,
            account,
            share: Share::default(),
            latest: None,
            positions,
            parts,
            is_left_out: false,
        }))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {
        let attribute = |name| flush.runtime.tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id();
        let attributes = ["alloc.tally", "alloc.count", "max#alloc.size", "avg#alloc.size"].map(attribute);
        let (all, mut record) = (self.0.counts.unless_abandoned().map(|counts| counts.clone()), RecordBuf::default());
        for (position, counts) in all.iter().flatten().enumerate().filter(|(_, counts)| counts.count > 0) {
            let holding = &self.0.holdings[position];
            if holding.region == LEFT_OUT {
                continue;
            }
            record.clear();
            record.nodes.extend(holding.region.into_iter().chain(self.0.only));
            let values = [counts.most_at_once, counts.count, counts.largest, counts.total / counts.count];
            attributes.into_iter().zip(values).for_each(|(attribute, value)| record.push(attribute, value.into()));
            sink(record.view());
        }
    }

    fn clear(&self) {
        self.0.counts.lock().clear();
    }

    fn forked(&self) {
        self.clear();
    }
}

struct Counter {
    shared: Arc<Shared>,
    account: Account<2>,
    share: Share,
    /// The region of the latest block, with the position of its holding.
    latest: Option<(Option<NodeId>, usize)>,
    positions: HashMap<Option<NodeId>, usize>,
    /// By the position of the holding.
    parts: Vec<(Share, Counts)>,
    is_left_out: bool,
}

impl Counter {
    #[inline(never)]
    fn position_of(&mut self, own: Option<NodeId>) -> usize {
        let (shared, region) = (&*self.shared, if self.is_left_out { LEFT_OUT } else { own });
        let new = || shared.holdings.push(Holding { region, bytes: 0.into() });
        let known =
            || shared.positions.unless_abandoned().map_or_else(new, |mut all| *all.entry(region).or_insert_with(new));
        self.latest.insert((own, *self.positions.entry(region).or_insert_with(known))).1
    }

    #[inline(always)]
    fn add(&mut self, position: usize, bytes: i64) -> &mut Counts {
        if self.parts.len() <= position {
            self.parts.resize(position + 1, Default::default());
        }
        let (share, counts) = &mut self.parts[position];
        share.add(&self.shared.holdings[position].bytes, bytes);
        counts
    }
}

impl ThreadService for Counter {
    fn start(&mut self, thread: &'static Thread, _: Taker) {
        self.is_left_out = self.shared.only.is_some() && !thread.id().is_some_and(caliper_core::os::is_main_thread);
    }

    fn track(&mut self, notice: &mut BlockNotice<'_>) {
        let mut new = None;
        if let BlockChange::Comes(block) = notice.change {
            let latest = self.latest.filter(|(region, _)| *region == notice.region);
            new = Some([block.size, latest.map_or_else(|| self.position_of(notice.region), |(_, known)| known) as u64]);
        }
        let entries = self.account.apply(&self.shared.ledger, notice.address, notice.change, new);
        self.shared.level.add(&mut self.share, level::growth(&entries));
        if let Some([size, position]) = entries[0] {
            self.add(position as usize, (size as i64).wrapping_neg());
        }
        if let Some([size, position]) = entries[1] {
            let counts = self.add(position as usize, size as i64);
            new.into_iter().for_each(|_| counts.add(Counts { count: 1, total: size, largest: size, most_at_once: 0 }));
        }
    }

    fn measure(&mut self, _: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.shared.level.measure(&mut self.share, snapshot);
    }

    fn hand_over(&mut self) {
        let Some(mut all) = self.shared.counts.unless_abandoned() else { return };
        let length = all.len().max(self.parts.len());
        all.resize(length, Counts::default());
        self.share.publish(&self.shared.level.sum);
        for (position, (share, counts)) in self.parts.iter_mut().enumerate() {
            self.shared.holdings.get(position).into_iter().for_each(|holding| share.publish(&holding.bytes));
            all[position].add(Counts { most_at_once: std::mem::take(&mut share.most), ..std::mem::take(counts) });
        }
    }
}
