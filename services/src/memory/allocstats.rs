//! The allocstats service: what each region allocates.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use caliper_core::lock::Lock;
use caliper_core::{
    CallContext, Declaration, Flush, HookNotice, RecordSink, Service, Setup, Summary, Thread, ThreadService, settings,
};
use caliper_format::{NodeId, Properties, RecordBuf, Type};
use hashbrown::HashMap;

use super::block::{BlockChange, BlockNews};
use super::ledger::{Account, Ledger};
use super::level::{self, Level, Share};
use crate::ServiceSpec;

settings! { SETTINGS:
    HIGH_WATER_MARK = "CALI_ALLOCSTATS_RECORD_HIGHWATERMARK", "false",
        "Adds alloc.region.highwatermark, the most bytes of all blocks since the previous snapshot.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "allocstats",
    description: "Gives a record for each region that allocates, with alloc.count, avg#alloc.size, max#alloc.size and alloc.tally, the most bytes of its own blocks at once.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

/// See [`HookNotice::regions`].
type Regions = [Option<NodeId>; 3];

/// The blocks of one region. Any thread may free one.
struct Holding {
    regions: Regions,
    bytes: AtomicI64,
}

/// It stands for all regions of the threads that do not count. No region has this node.
const LEFT_OUT: Regions = [Some(NodeId::NAME); 3];

#[derive(Clone, Copy, Default)]
struct Counts {
    sizes: Summary,
    most_at_once: u64,
}

#[derive(Default)]
struct Shared {
    /// Each block has the position of its holding.
    ledger: Ledger<2>,
    level: Level,
    holdings: boxcar::Vec<Holding>,
    positions: Lock<HashMap<Regions, usize>>,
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
    fn declare(&self) -> Declaration {
        Declaration {
            fields: self.0.level.fields(),
            hears_hooks: true,
            revises_records: true,
            ..Declaration::default()
        }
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

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let attribute = |name| flush.runtime.tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id();
        let attributes = ["alloc.tally", "alloc.count", "max#alloc.size", "avg#alloc.size"].map(attribute);
        let (all, mut record) = (self.0.counts.unless_abandoned().map(|counts| counts.clone()), RecordBuf::default());
        for (position, counts) in all.iter().flatten().enumerate().filter(|(_, counts)| counts.sizes.count > 0) {
            let holding = &self.0.holdings[position];
            if holding.regions == LEFT_OUT {
                continue;
            }
            record.clear();
            record.nodes.extend(holding.regions.into_iter().flatten().chain(self.0.only));
            let sizes = counts.sizes.map(|bytes| bytes as u64);
            let values = [counts.most_at_once, sizes.count, sizes.max, sizes.sum / sizes.count];
            attributes.into_iter().zip(values).for_each(|(attribute, value)| record.push(attribute, value.into()));
            sink.record(record.view());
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
    latest: Option<(Regions, usize)>,
    positions: HashMap<Regions, usize>,
    /// By the position of the holding.
    parts: Vec<(Share, Counts)>,
    is_left_out: bool,
}

impl Counter {
    #[inline(never)]
    fn position_of(&mut self, own: Regions) -> usize {
        let (shared, regions) = (&*self.shared, if self.is_left_out { LEFT_OUT } else { own });
        let new = || shared.holdings.push(Holding { regions, bytes: 0.into() });
        let known =
            || shared.positions.unless_abandoned().map_or_else(new, |mut all| *all.entry(regions).or_insert_with(new));
        self.latest.insert((own, *self.positions.entry(regions).or_insert_with(known))).1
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
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.is_left_out = self.shared.only.is_some() && thread.id() != Some(caliper_core::os::main_thread_id());
    }

    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let Some(&BlockNews { address, ref change }) = notice.news.downcast_ref() else { return };
        let mut new = None;
        if let BlockChange::Comes(block) = change {
            let latest = self.latest.filter(|(regions, _)| *regions == notice.regions);
            new =
                Some([block.size, latest.map_or_else(|| self.position_of(notice.regions), |(_, known)| known) as u64]);
        }
        let entries = self.account.apply(&self.shared.ledger, address, change, new);
        self.shared.level.add(&mut self.share, level::growth(&entries));
        if let Some([size, position]) = entries[0] {
            self.add(position as usize, (size as i64).wrapping_neg());
        }
        if let Some([size, position]) = entries[1] {
            let counts = self.add(position as usize, size as i64);
            if new.is_some() {
                counts.sizes.add(size.try_into().unwrap_or(i64::MAX));
            }
        }
    }

    fn level(&mut self, _: [caliper_core::clock::Ticks; 2]) -> u64 {
        self.shared.level.take_high_water_mark(&mut self.share)
    }

    fn hand_over(&mut self) {
        let Some(mut all) = self.shared.counts.unless_abandoned() else { return };
        let length = all.len().max(self.parts.len());
        all.resize(length, Counts::default());
        self.share.publish(&self.shared.level.sum);
        for (position, (share, counts)) in self.parts.iter_mut().enumerate() {
            if let Some(holding) = self.shared.holdings.get(position) {
                share.publish(&holding.bytes);
            }
            all[position].sizes.merge(std::mem::take(&mut counts.sizes));
            all[position].most_at_once = all[position].most_at_once.max(std::mem::take(&mut share.most));
        }
    }
}
