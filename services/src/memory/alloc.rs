//! The alloc service: a snapshot for each block of memory that comes or goes, and the block that an address is in.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, BlockChange, BlockNotice, Moment, Needs, Node, Role, Service, ServiceSpec, Setup, SharedTree,
    ThreadService, settings,
};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashMap;

use super::ledger::{self, Account, Entry, Ledger};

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
};

pub(crate) const CLASS: &[u8] = b"class.memoryaddress";

#[derive(Clone, Copy)]
struct Known {
    uid: u64,
    element_size: u64,
    /// Its `mem.alloc`, inside its details.
    label: &'static Node,
}

struct Shared {
    ledger: Ledger<Known>,
    /// The same blocks in order, if addresses are resolved.
    ranges: Option<Lock<BTreeMap<u64, Entry<Known>>>>,
    last_uid: AtomicU64,
    takes_snapshots: bool,
    /// `mem.alloc` and `mem.free`.
    labels: [NodeId; 2],
    /// `alloc.total_size`, `alloc.uid` and `alloc.address`.
    facts: [NodeId; 3],
    active: Option<NodeId>,
    high_water_mark: Option<NodeId>,
}

struct Alloc(Arc<Shared>);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (tree, flag) = (&setup.runtime.tree, |setting| setup.settings.flag(setting));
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
        high_water_mark: flag(&HIGH_WATER_MARK).then(|| ledger::high_water_mark(setup.runtime)),
    }))))
}

fn label_attribute(tree: &SharedTree, name: &str) -> NodeId {
    tree.create_attribute(name.as_bytes(), Type::String, Properties::SKIP_EVENTS | Properties::THREAD, &[]).id()
}

impl Service for Alloc {
    fn role(&self) -> Role {
        // Only snapshots that are given values have addresses to resolve, but they must meet this service.
        let measures = self.0.ranges.is_some() || self.0.active.or(self.0.high_water_mark).is_some();
        if measures { Role::Other } else { Role::Aside }
    }

    fn needs(&self) -> Needs {
        Needs::BLOCKS
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let account = Account::new(self.0.high_water_mark);
        Some(Box::new(Tracker { shared: self.0.clone(), account, results: HashMap::new() }))
    }
}

struct Tracker {
    shared: Arc<Shared>,
    account: Account<Known>,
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
    fn track(&mut self, notice: &mut BlockNotice<'_>) {
        let (shared, address, tree, mut new) = (&*self.shared, notice.address, &notice.runtime.tree, None);
        if let BlockChange::Comes(block) = &notice.change {
            let label = notice.nodes.child(tree, block.details, shared.labels[0], Value::String(block.label));
            let uid = shared.last_uid.fetch_add(1, Ordering::Relaxed) + 1;
            new = Some((block.size, Known { uid, element_size: block.element_size, label }));
        }
        let [old, new] = self.account.apply(&shared.ledger, address, &notice.change, new);
        let Some((size, known)) = new.or(old) else { return };
        if let Some(mut ranges) = shared.ranges.as_ref().and_then(Lock::unless_abandoned) {
            if new.is_some() {
                ranges.insert(address, (size, known))
            } else {
                ranges.remove(&address)
            };
        }
        if shared.takes_snapshots {
            let (label, size) = match new {
                Some(_) => (known.label, size as i64),
                None => (
                    notice.nodes.child(tree, known.label.parent, shared.labels[1], known.label.value),
                    (size as i64).wrapping_neg(),
                ),
            };
            notice.snapshot.nodes.push(label.id);
            let values = [Value::Int(size), Value::Uint(known.uid), Value::Addr(address)];
            shared.facts.into_iter().zip(values).for_each(|(attribute, value)| notice.snapshot.push(attribute, value));
        }
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        let (shared, tree) = (&*self.shared, &moment.runtime.tree);
        shared.active.into_iter().for_each(|attribute| snapshot.push(attribute, shared.ledger.active().into()));
        self.account.measure(&shared.ledger, snapshot);
        let Some((ranges, given)) = shared.ranges.as_ref().zip(moment.extra) else { return };
        let in_tree = given.nodes.iter().flat_map(|&id| tree.get(id).branch()).map(|node| (node.attribute, node.value));
        for (attribute, value) in given.values().chain(in_tree) {
            let results =
                *self.results.entry(attribute).or_insert_with(|| results_for(tree.attribute(attribute), tree));
            let address = value.parts().1;
            let found = results.and_then(|results| {
                let (&start, &(size, known)) = ranges.unless_abandoned()?.range(..=address).next_back()?;
                (address - start < size).then_some((results, known, address - start))
            });
            if let Some(([label, uid, index], known, offset)) = found {
                snapshot.nodes.push(moment.nodes.child(tree, known.label.parent, label, known.label.value).id);
                snapshot.push(uid, known.uid.into());
                snapshot.push(index, (offset / known.element_size.max(1)).into());
            }
        }
    }
}
