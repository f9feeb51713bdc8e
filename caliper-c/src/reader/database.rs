//! `cali::CaliperMetadataDB`: a tree with its mirror. Any thread may use it, and finding a node by its id takes no lock.

use std::ffi::{c_char, c_int};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use caliper::guarded;
use caliper_format::{Metadata, NodeId, Record, RecordBuf, Tree, Type, Value};
use hashbrown::HashSet;

use super::NEEDS_KEYS;
use super::import::Importer;
use crate::convert::{INVALID_ID, Id, array};
use crate::node::{Entry, Node, OF_RUNTIME, push_entries};
use crate::variant::Variant;

/// The bytes of strings and blobs, each with a NUL after it. They stay where they are.
#[derive(Debug, Default)]
pub struct Strings {
    all: HashSet<Box<[u8]>>,
    wanted: Vec<u8>,
}

impl Strings {
    #[inline]
    fn keep<'a>(&'a mut self, value: Value<'a>) -> Value<'a> {
        let (value_type @ (Type::String | Type::Usr), _, bytes) = value.parts() else { return value };
        self.wanted.clear();
        self.wanted.extend(bytes.iter().chain(&[0]));
        let kept = self.all.get_or_insert_with(&self.wanted[..], |wanted| wanted.into());
        Value::from_parts(value_type, 0, &kept[..bytes.len()])
    }
}

/// The nodes that C++ sees, by their ids in a [`Metadata`].
#[derive(Debug)]
pub struct Mirror {
    root: Box<Node>,
    nodes: boxcar::Vec<Node>,
}

impl Default for Mirror {
    fn default() -> Mirror {
        static NEXT: AtomicU32 = AtomicU32::new(OF_RUNTIME + 1);
        Mirror { root: Box::new(Node::root(NEXT.fetch_add(1, Ordering::Relaxed))), nodes: boxcar::Vec::new() }
    }
}

impl Mirror {
    /// Adds the nodes that `metadata` has got since the last call.
    #[inline]
    pub fn catch_up(&self, metadata: &Metadata, strings: &mut Strings) {
        for id in (self.nodes.count()..metadata.node_count()).map(|index| NodeId(index as u32)) {
            let caliper_format::Node { attribute, parent, value } = metadata.node(id);
            let parent = parent.map_or(&*self.root, |parent| self.get(parent));
            let previous = metadata.try_attribute(id).and_then(|own| metadata.attributes()[..own.index].last());
            let key = previous.map_or(attribute, |previous| previous.id);
            let key = (key > NodeId::PROPERTIES).then(|| self.get(key));
            self.nodes.push(Node::new((id.0.into(), id), attribute.0.into(), key, strings.keep(value), parent));
            self.get(id).link();
        }
    }

    #[inline]
    pub fn get(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }

    /// Appends the entries of a record, whose nodes it has caught up with.
    #[inline]
    pub fn entries(&self, record: Record<'_>, strings: &mut Strings, entries: &mut Vec<Entry>) {
        let immediate = |attribute, value: Value<'_>| Entry::immediate(self.get(attribute), strings.keep(value));
        push_entries(record, |id| Entry::branch(self.get(id)), immediate, entries);
    }
}

#[derive(Debug, Default)]
pub struct Contents {
    pub metadata: Metadata,
    pub strings: Strings,
    importer: Importer,
    record: RecordBuf,
    entries: Vec<Entry>,
}

#[derive(Debug, Default)]
pub struct Database {
    pub mirror: Mirror,
    contents: Mutex<Contents>,
}

impl Database {
    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The node that `find` chooses, or adds.
    fn node(&self, find: impl FnOnce(&mut Metadata) -> Option<NodeId>) -> Option<&Node> {
        let found = || {
            let Contents { metadata, strings, .. } = &mut *self.lock();
            let id = find(metadata);
            self.mirror.catch_up(metadata, strings);
            id.map(|id| self.mirror.get(id))
        };
        guarded(found).flatten()
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_db_new() -> Option<Box<Database>> {
    let db = guarded(Box::<Database>::default)?;
    db.node(|_| None);
    Some(db)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_db_delete(db: Option<Box<Database>>) {
    guarded(|| drop(db));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_db_node(db: &Database, id: Id) -> Option<&Node> {
    db.mirror.nodes.get(u32::try_from(id).ok().filter(|&id| id < u32::MAX >> 1)? as usize)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_db_attribute(db: &Database, name: *const c_char, length: usize) -> Option<&Node> {
    // SAFETY: the caller has that many bytes.
    let name = unsafe { array(name.cast(), length) };
    db.node(|metadata| {
        let found = std::str::from_utf8(name).map(|name| metadata.find_attribute(name));
        Some(found.unwrap_or_else(|_| metadata.find_attribute(&Value::String(name).to_string()))?.id)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_db_attribute_at(db: &Database, position: usize) -> Option<&Node> {
    db.node(|metadata| Some(metadata.attributes().get(position)?.first))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_db_child(db: &Database, parent: Id, attribute: Id, value: Variant) -> Option<&Node> {
    let existing = |id| cali_impl_db_node(db, id).map(|node| NodeId(node.index));
    db.node(|metadata| {
        let parent = if parent == INVALID_ID { None } else { Some(existing(parent)?) };
        let attribute = metadata.try_attribute(existing(attribute)?)?.id;
        // SAFETY: the caller's variant is valid.
        Some(metadata.intern(caliper_format::Node { attribute, parent, value: unsafe { value.value() }? }))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_db_keep(db: &Database, value: Variant) -> Variant {
    // SAFETY: the caller's variant is valid.
    let given = unsafe { value.value() };
    guarded(|| Some(Variant::from(db.lock().strings.keep(given?)))).flatten().unwrap_or_default()
}

/// `merged` has room for `count` entries. Returns how many it has got.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_db_merge(
    db: &Database,
    given: *const Entry,
    count: usize,
    merged: *mut Entry,
) -> c_int {
    let merge = || {
        let Contents { metadata, strings, importer, record, entries } = &mut *db.lock();
        // SAFETY: the caller has these entries.
        let is_whole = unsafe { importer.record(array(given, count), metadata, record) };
        db.mirror.catch_up(metadata, strings);
        entries.clear();
        db.mirror.entries(record.view(), strings, entries);
        // SAFETY: no entry has become more than one.
        (0..).zip(&*entries).for_each(|(position, entry)| unsafe { merged.add(position).write(*entry) });
        if is_whole { entries.len() as c_int } else { NEEDS_KEYS }
    };
    guarded(merge).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_db_sizes(db: &Database, sizes: &mut [usize; 2]) {
    const FIXED_NAMES: usize = 3;
    *sizes = [db.mirror.nodes.count(), db.lock().strings.all.len() - FIXED_NAMES];
}
