//! The runtime's tree and records as nodes and entries.
//!
//! The mirror of the tree is made as it is asked for, so a program that asks for no node has none. It takes no lock, and
//! is never freed. A node that defines an attribute has that attribute's id, the first eight have their own, and all
//! others have theirs plus 2^32.

use std::ffi::c_int;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use caliper::inspect::{self, Found, Wanted};
use caliper::{Channel, Snapshot, guarded};
use caliper_core::SharedTree;
use caliper_format::{NodeId, RecordBuf, Type, Value};

use crate::convert::{INVALID_ID, Id, array, attribute, channel, id};
use crate::node::{Content, Entry, Node, OF_RUNTIME};
use crate::snapshot::{packed, unpacked};
use crate::variant::Variant;

const PLAIN_IDS: Id = 1 << 32;

static ROOT: Node = Node::root(OF_RUNTIME);
/// Table `n` has the nodes whose id plus 1 has `n + 1` bits.
static TABLES: [AtomicPtr<AtomicPtr<Node>>; 33] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 33];

fn slot(id: NodeId) -> &'static AtomicPtr<Node> {
    let (number, length) = ((id.index() + 1).ilog2() as usize, 1 << (id.index() + 1).ilog2());
    if TABLES[number].load(Ordering::Acquire).is_null() {
        // If another thread was quicker, pages that were never touched are left over.
        let table = vec![0_usize; length].leak().as_mut_ptr().cast();
        let _ = TABLES[number].compare_exchange(std::ptr::null_mut(), table, Ordering::AcqRel, Ordering::Acquire);
    }
    // SAFETY: the table has that length, is never freed, and zeros are null pointers.
    unsafe { &*TABLES[number].load(Ordering::Acquire).add(id.index() + 1 - length) }
}

fn known(id: NodeId) -> Option<&'static Node> {
    // SAFETY: nodes are never freed.
    unsafe { slot(id).load(Ordering::Acquire).as_ref() }
}

/// The id that C has for an attribute of the tree.
#[inline]
pub fn attribute_id(tree: &SharedTree, attribute: NodeId) -> Id {
    id(caliper::Attribute::from_index(tree.attribute(attribute).index))
}

/// The mirror of a node.
#[inline]
pub fn mirror(tree: &SharedTree, id: NodeId) -> &'static Node {
    known(id).unwrap_or_else(|| make(tree, id))
}

/// Uses a list of its own, because branches are too deep for the call stack.
#[cold]
fn make(tree: &SharedTree, wanted: NodeId) -> &'static Node {
    let (mut waiting, mut made) = (vec![wanted], &ROOT);
    while let Some(&index) = waiting.last() {
        let source = tree.get(index);
        let needed =
            [source.parent.map(|parent| parent.id), Some(source.attribute).filter(|id| *id > NodeId::PROPERTIES)];
        if let Some(missing) = needed.into_iter().flatten().find(|&id| known(id).is_none()) {
            waiting.push(missing);
            continue;
        }
        let [parent, key] = needed.map(|id| known(id?));
        let id = match tree.try_attribute(index) {
            Some(_) => attribute_id(tree, index),
            None => Id::from(index.0) + if index < NodeId::NAME { 0 } else { PLAIN_IDS },
        };
        let node =
            Node::new((id, index), attribute_id(tree, source.attribute), key, source.value, parent.unwrap_or(&ROOT));
        let node = Box::leak(Box::new(node));
        if slot(index).compare_exchange(std::ptr::null_mut(), node, Ordering::AcqRel, Ordering::Acquire).is_ok() {
            node.link();
        }
        made = waiting.pop().and_then(known).unwrap_or(made);
    }
    made
}

/// The node with this id of C.
pub fn find(id: Id) -> Option<&'static Node> {
    let tree = inspect::tree()?;
    let index = match id {
        _ if id < Id::from(NodeId::NAME.0) => NodeId(id as u32),
        ..PLAIN_IDS => tree.attribute_at(attribute(id).index())?.id(),
        _ => tree.try_get(NodeId((id - PLAIN_IDS).try_into().ok()?))?.id,
    };
    Some(mirror(tree, index))
}

/// Appends entries to a record of the runtime. Those of other trees, and of attributes that do not exist, are left out.
#[inline]
pub unsafe fn extend_record(tree: &SharedTree, entries: &[Entry], record: &mut RecordBuf) {
    // SAFETY: the caller's entries are valid.
    for content in entries.iter().filter_map(|entry| unsafe { entry.content() }) {
        let (id, value) = match content {
            Content::Branch(tip) => {
                record.nodes.extend((tip.tree == OF_RUNTIME).then_some(NodeId(tip.index)));
                continue;
            }
            Content::Immediate(key, value) => (if key.tree == OF_RUNTIME { key.id } else { INVALID_ID }, value),
            Content::OfRuntime(id, value) => (id, value),
        };
        if let Some(key) = tree.attribute_at(attribute(id).index()) {
            record.push(key.id(), value.converted(key.value_type).unwrap_or(value));
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_node(id: Id) -> Option<&'static Node> {
    guarded(|| find(id)).flatten()
}

/// The parent stays the tip if the value cannot be added.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_child_node(parent: Option<&Node>, key: Id, value: Variant) -> Option<&Node> {
    let outer =
        parent.filter(|parent| parent.tree == OF_RUNTIME && !parent.is_root()).map(|parent| NodeId(parent.index));
    // SAFETY: the caller's variant is valid.
    let child = || Some(mirror(inspect::tree()?, inspect::child(outer, attribute(key), unsafe { value.value() }?)?));
    guarded(child).flatten().or(parent)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_make_all_nodes() {
    static MADE: AtomicU32 = AtomicU32::new(0);
    guarded(|| {
        let tree = inspect::tree()?;
        for node in (MADE.load(Ordering::Acquire)..).map_while(|id| tree.try_get(NodeId(id))) {
            mirror(tree, node.id);
            MADE.fetch_max(node.id.0 + 1, Ordering::Release);
        }
        Some(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_blackboard_entry(channel_id: Id, key: Id, which: c_int, entry: &mut Entry) {
    let look_up = || {
        let own = if channel_id == INVALID_ID { None } else { Some(channel(channel_id)?) };
        let wanted = match which {
            0 => Wanted::Value(attribute(key)),
            1 => Wanted::Branch(attribute(key)),
            _ => Wanted::Path,
        };
        Some(match inspect::look_up(own.as_ref(), wanted)? {
            Found::Node(id) => Entry::branch(mirror(inspect::tree()?, id)),
            Found::Value(value) => Entry::of_runtime(key, value),
        })
    };
    *entry = guarded(look_up).flatten().unwrap_or(Entry::EMPTY);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_push_replacing(id: Id, extra: *const Entry, count: usize, replaced: &Entry) {
    guarded(|| {
        let (tree, [mut added, mut removed]) = (inspect::tree()?, [RecordBuf::default(), RecordBuf::default()]);
        // SAFETY: the caller has these entries.
        unsafe {
            extend_record(tree, array(extra, count), &mut added);
            extend_record(tree, &[*replaced], &mut removed);
        }
        let left_out = removed.nodes.first().copied().or(removed.view().values().next().map(|(key, _)| key));
        channel(id).map(|channel| inspect::push_replacing(&channel, added.view(), left_out))
    });
}

/// `cali_impl_records`: snapshots as `cali_channel_pull_snapshot` packs them, and the entries of the latest.
#[derive(Default)]
pub struct Records {
    packed: Vec<u8>,
    position: usize,
    entries: Vec<Entry>,
}

impl Records {
    fn add(&mut self, Snapshot(entries): Snapshot) {
        self.packed.extend(packed(entries.len() as u64).chain(entries.into_iter().flatten().flat_map(packed)));
    }

    fn advance(&mut self) -> Option<()> {
        let tree = inspect::tree().filter(|_| self.position < self.packed.len())?;
        // SAFETY: a whole snapshot is there.
        let mut next = || unsafe { unpacked(self.packed.as_ptr(), &mut self.position) };
        self.entries.clear();
        for _ in 0..next() {
            let (id, value_type, bits) = (NodeId(next() as u32), Type::from_number(next()), next());
            let immediate = |value| Entry::of_runtime(attribute_id(tree, id), value);
            self.entries.push(match value_type {
                None => Entry::branch(mirror(tree, id)),
                Some(Type::String | Type::Usr) => immediate(tree.get(NodeId(bits as u32)).value),
                Some(value_type) => immediate(Value::from_parts(value_type, bits, &[])),
            });
        }
        Some(())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_records_new(channel_id: Id, which: c_int) -> Option<Box<Records>> {
    guarded(|| {
        let mut records = Box::<Records>::default();
        match which {
            0 => records.add(Channel::find(channel_id).map_or_else(caliper::globals, |channel| channel.globals())),
            1 => records.add(inspect::context()),
            2 => records.add(channel(channel_id)?.pull_snapshot()),
            _ => inspect::buffered(&channel(channel_id)?, &mut |snapshot| records.add(snapshot)),
        }
        Some(records)
    })
    .flatten()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_records_next(
    records: Option<&mut Records>,
    first: &mut *const Entry,
    count: &mut usize,
) -> bool {
    let Some(records) = records else { return false };
    let has_more = guarded(|| records.advance()).flatten().is_some();
    (*first, *count) = (records.entries.as_ptr(), if has_more { records.entries.len() } else { 0 });
    has_more
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_records_delete(records: Option<Box<Records>>) {
    guarded(|| drop(records));
}
