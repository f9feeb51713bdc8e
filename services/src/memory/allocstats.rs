//! The allocstats service: what each region allocates.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{
    BlockChange, BlockNotice, Flush, Moment, Needs, Role, Service, ServiceSpec, Setup, ThreadService, settings,
};
use caliper_format::{NodeId, Properties, Record, RecordBuf, Type};
use hashbrown::HashMap;

use super::ledger::{self, Account, Ledger};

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
    bytes: AtomicU64,
    most: AtomicU64,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    count: u64,
    total: u64,
    largest: u64,
}

impl Counts {
    fn add(&mut self, more: Counts) {
        *self = Counts {
            count: self.count + more.count,
            total: self.total.saturating_add(more.total),
            largest: self.largest.max(more.largest),
        };
    }
}

#[derive(Default)]
struct Shared {
    /// Each block has the position of its holding.
    ledger: Ledger<u32>,
    holdings: boxcar::Vec<Holding>,
    positions: Lock<HashMap<Option<NodeId>, u32>>,
    /// What threads have handed over, by the position of the holding.
    counts: Lock<Vec<Counts>>,
    high_water_mark: Option<NodeId>,
}

struct AllocStats(Arc<Shared>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let high_water_mark = setup.settings.flag(&HIGH_WATER_MARK).then(|| ledger::high_water_mark(setup.runtime));
    Ok(Box::new(AllocStats(Arc::new(Shared { high_water_mark, ..Shared::default() }))))
}

impl Service for AllocStats {
    fn role(&self) -> Role {
        if self.0.high_water_mark.is_some() { Role::Other } else { Role::Aside }
    }

    fn needs(&self) -> Needs {
        Needs::BLOCKS
    }

    fn revises_records(&self) -> bool {
        true
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let account = Account::new(self.0.high_water_mark);
        Some(Box::new(Counter { shared: self.0.clone(), account, counts: HashMap::new() }))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {
        let attribute = |name| flush.runtime.tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id();
        let attributes = ["alloc.tally", "alloc.count", "max#alloc.size", "avg#alloc.size"].map(attribute);
        let (all, mut record) = (self.0.counts.unless_abandoned().map(|counts| counts.clone()), RecordBuf::default());
        for (position, counts) in all.iter().flatten().enumerate().filter(|(_, counts)| counts.count > 0) {
            let holding = &self.0.holdings[position];
            record.clear();
            record.nodes.extend(holding.region);
            let values =
                [holding.most.load(Ordering::Relaxed), counts.count, counts.largest, counts.total / counts.count];
            attributes.into_iter().zip(values).for_each(|(attribute, value)| record.push(attribute, value.into()));
            sink(record.view());
        }
    }

    fn clear(&self) {
        self.0.counts.lock().clear();
        self.0
            .holdings
            .iter()
            .for_each(|(_, holding)| holding.most.store(holding.bytes.load(Ordering::Relaxed), Ordering::Relaxed));
    }

    fn forked(&self) {
        self.clear();
    }
}

struct Counter {
    shared: Arc<Shared>,
    account: Account<u32>,
    /// By region, with the position of its holding.
    counts: HashMap<Option<NodeId>, (u32, Counts)>,
}

impl Shared {
    #[cold]
    fn position_of(&self, region: Option<NodeId>) -> u32 {
        let new = || self.holdings.push(Holding { region, bytes: 0.into(), most: 0.into() }) as u32;
        self.positions.unless_abandoned().map_or_else(new, |mut positions| *positions.entry(region).or_insert_with(new))
    }
}

impl ThreadService for Counter {
    fn track(&mut self, notice: &mut BlockNotice<'_>) {
        let (shared, mut new) = (&*self.shared, None);
        if let BlockChange::Comes(block) = &notice.change {
            let (position, counts) = self
                .counts
                .entry(notice.region)
                .or_insert_with(|| (shared.position_of(notice.region), Counts::default()));
            counts.add(Counts { count: 1, total: block.size, largest: block.size });
            new = Some((block.size, *position));
        }
        let [old, new] = self.account.apply(&shared.ledger, notice.address, &notice.change, new);
        if let Some((size, position)) = old {
            shared.holdings[position as usize].bytes.fetch_sub(size, Ordering::Relaxed);
        }
        if let Some((size, position)) = new {
            let holding = &shared.holdings[position as usize];
            ledger::raise(&holding.most, holding.bytes.fetch_add(size, Ordering::Relaxed).wrapping_add(size));
        }
    }

    fn measure(&mut self, _: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        self.account.measure(&self.shared.ledger, snapshot);
    }

    fn hand_over(&mut self) {
        let Some(mut all) = self.shared.counts.unless_abandoned() else { return };
        for (position, counts) in self.counts.values_mut() {
            let length = all.len().max(*position as usize + 1);
            all.resize(length, Counts::default());
            all[*position as usize].add(std::mem::take(counts));
        }
    }
}
