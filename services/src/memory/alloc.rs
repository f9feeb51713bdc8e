//! The alloc service: a snapshot for each block of memory that comes or goes, and the block that an address is in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, Declaration, HookNotice, Moment, Node, Service, Setup, SharedTree, ThreadService, settings,
};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashMap;

use super::block::{BlockChange, BlockNews, LABELS};
use super::ledger::{Account, Entry, Ledger};
use super::level::{self, Level, Share};
use crate::ServiceSpec;

settings! { SETTINGS:
    TRACK = "CALI_ALLOC_TRACK_ALLOCATIONS", "true",
        "Takes a snapshot with mem.alloc or mem.free, alloc.uid, alloc.address and alloc.total_size for each block.";
    RESOLVE = "CALI_ALLOC_RESOLVE_ADDRESSES", "false",
        "Adds alloc.label#NAME, alloc.uid#NAME and alloc.index#NAME for each value of class.memoryaddress that a snapshot is given.";
    RANGES = "CALI_ALLOC_TRACK_RANGES", "false", "Another name for that.";
    ACTIVE = "CALI_ALLOC_RECORD_ACTIVE_MEM", "false", "Adds mem.active, the bytes of all blocks.";
    HIGH_WATER_MARK = "CALI_ALLOC_RECORD_HIGHWATERMARK", "false",
        "Adds alloc.region.highwatermark, the most that was since the previous snapshot.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "alloc",
    description: "Tracks the blocks of memory that cali_datatracker.h names, and with sysalloc those of the heap.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

pub(crate) const CLASS: &[u8] = b"class.memoryaddress";

/// How many uids a thread takes at a time.
const UIDS: u64 = 256;

struct Shared {
    /// Each block has its size, its uid, the size of its elements, and its `mem.alloc` inside its details.
    ledger: Ledger<4>,
    level: Level,
    /// The same blocks in order, if addresses are resolved.
    ranges: Option<Lock<BTreeMap<u64, Entry<4>>>>,
    last_uid: AtomicU64,
    takes_snapshots: bool,
    /// `mem.alloc` and `mem.free`.
    labels: [NodeId; 2],
    /// `alloc.total_size`, `alloc.uid` and `alloc.address`.
    facts: [NodeId; 3],
    active: Option<NodeId>,
}

struct Alloc(Arc<Shared>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (tree, flag) = (setup.runtime.tree, |setting| setup.settings.flag(setting));
    let measurement = |name, value_type, properties| tree.create_measurement(name, value_type, properties).id();
    Ok(Box::new(Alloc(Arc::new(Shared {
        ledger: Ledger::default(),
        ranges: (flag(&RESOLVE) || flag(&RANGES)).then(Lock::default),
        last_uid: 0.into(),
        takes_snapshots: flag(&TRACK),
        labels: ["mem.alloc", "mem.free"].map(|name| label_attribute(tree, name)),
        facts: [
            measurement("alloc.total_size", Type::Int, Properties::AGGREGATABLE),
            measurement("alloc.uid", Type::Uint, Properties::DEFAULT),
            measurement("alloc.address", Type::Addr, Properties::DEFAULT),
        ],
        active: flag(&ACTIVE).then(|| measurement("mem.active", Type::Uint, Properties::DEFAULT)),
        level: Level::new(setup.runtime, flag(&HIGH_WATER_MARK)),
    }))))
}

fn label_attribute(tree: &SharedTree, name: &str) -> NodeId {
    tree.create_attribute(name.as_bytes(), Type::String, Properties::SKIP_EVENTS | Properties::THREAD, &[]).id()
}

impl Service for Alloc {
    fn declare(&self) -> Declaration {
        Declaration {
            fields: self.0.level.fields(),
            measures: self.0.active.is_some(),
            hears_hooks: true,
            ..Declaration::of_topics([&LABELS])
        }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let (shared, account, share) = (self.0.clone(), self.0.ledger.account(), Share::default());
        Some(Box::new(Tracker { shared, account, share, uids: 0..0, latest: [None; 2], results: HashMap::new() }))
    }
}

struct Tracker {
    shared: Arc<Shared>,
    account: Account<4>,
    share: Share,
    uids: std::ops::Range<u64>,
    /// The latest `mem.alloc` and `mem.free`. The next are mostly the same.
    latest: [Option<&'static Node>; 2],
    /// By attribute, if it holds addresses: those of the label, the uid and the index.
    results: HashMap<NodeId, Option<[NodeId; 3]>>,
}

fn results_for(attribute: &Attribute, tree: &SharedTree) -> Option<[NodeId; 3]> {
    attribute.described(tree.find_attribute(CLASS)?).filter(|value| *value == true.into())?;
    let name = |fact| format!("alloc.{fact}#{}", attribute.name);
    let number = |fact| tree.create_measurement(&name(fact), Type::Uint, Properties::DEFAULT).id();
    Some([label_attribute(tree, &name("label")), number("uid"), number("index")])
}

impl ThreadService for Tracker {
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let Some(&BlockNews { address, ref change }) = notice.news.downcast_ref() else { return };
        let (shared, tree, mut new) = (&*self.shared, notice.runtime.tree, None);
        let mut label = |kind: usize, details: Option<&'static Node>, text: Value<'_>| {
            let is_it =
                |node: &&Node| node.parent.map(|node| node.id) == details.map(|node| node.id) && node.value == text;
            let node = self.latest[kind]
                .filter(is_it)
                .unwrap_or_else(|| notice.nodes.child(tree, details, shared.labels[kind], text));
            self.latest[kind].insert(node).id
        };
        if let BlockChange::Comes(block) = change {
            let uid = self.uids.next().unwrap_or_else(|| {
                let first = shared.last_uid.fetch_add(UIDS, Ordering::Relaxed) + 1;
                self.uids = first + 1..first + UIDS;
                first
            });
            new = Some([
                block.size,
                uid,
                block.element_size,
                label(0, block.details, Value::String(block.label)).0.into(),
            ]);
        }
        let entries @ [old, new] = self.account.apply(&shared.ledger, address, change, new);
        let Some(entry @ [size, uid, _, node]) = new.or(old) else { return };
        shared.level.add(&mut self.share, level::growth(&entries));
        if let Some(mut ranges) = shared.ranges.as_ref().and_then(Lock::unless_abandoned) {
            if new.is_some() {
                ranges.insert(address, entry)
            } else {
                ranges.remove(&address)
            };
        }
        if shared.takes_snapshots {
            let (mut node, mut size) = (NodeId(node as u32), size as i64);
            if new.is_none() {
                (node, size) = (label(1, tree.get(node).parent, tree.get(node).value), size.wrapping_neg());
            }
            notice.tally_as = Some(node);
            notice.snapshot.nodes.push(node);
            let [total_size, id, start] = shared.facts;
            notice.snapshot.push(total_size, Value::Int(size));
            notice.snapshot.push(id, Value::Uint(uid));
            notice.snapshot.push(start, Value::Addr(address));
        }
    }

    fn level(&mut self, _: [caliper_core::clock::Ticks; 2]) -> u64 {
        self.shared.level.take_high_water_mark(&mut self.share)
    }

    fn hand_over(&mut self) {
        self.share.publish(&self.shared.level.sum);
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        let (shared, tree) = (&*self.shared, moment.runtime.tree);
        if let Some(attribute) = shared.active {
            self.share.publish(&shared.level.sum);
            snapshot.push(attribute, self.share.view(&shared.level.sum).into());
        }
        let Some((ranges, given)) = shared.ranges.as_ref().zip(moment.extra) else { return };
        let in_tree = given.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| (node.attribute, node.value));
        for (attribute, value) in given.values().chain(in_tree) {
            let results =
                *self.results.entry(attribute).or_insert_with(|| results_for(tree.attribute(attribute), tree));
            let address = value.parts().1;
            let found = results.and_then(|results| {
                let (&start, &entry) = ranges.unless_abandoned()?.range(..=address).next_back()?;
                (address - start < entry[0]).then_some((results, entry, address - start))
            });
            if let Some(([label, uid, index], [_, number, element_size, node], offset)) = found {
                let known = tree.get(NodeId(node as u32));
                snapshot.nodes.push(moment.nodes.child(tree, known.parent, label, known.value).id);
                snapshot.push(uid, number.into());
                snapshot.push(index, (offset / element_size.max(1)).into());
            }
        }
    }
}
