//! Copies records from the runtime's tree into that of a query.

use caliper_core::SharedTree;
use caliper_format::{Metadata, Node, NodeId, Record, RecordBuf, Tree};

pub(super) struct Importer<'a> {
    source: &'a SharedTree,
    /// By the id in the source.
    copies: Vec<Option<NodeId>>,
    record: RecordBuf,
    waiting: Vec<NodeId>,
}

impl<'a> Importer<'a> {
    pub fn new(source: &'a SharedTree) -> Self {
        let fixed = (0..Node::bootstrap().len() as u32).map(|id| Some(NodeId(id)));
        Importer { source, copies: fixed.collect(), record: RecordBuf::default(), waiting: Vec::new() }
    }

    #[inline]
    fn copy_of(&self, id: NodeId) -> Result<NodeId, NodeId> {
        self.copies.get(id.index()).copied().flatten().ok_or(id)
    }

    /// Whether any record so far has had an attribute.
    pub fn has_seen(&self, name: &str) -> bool {
        self.source.find_attribute(name.as_bytes()).is_some_and(|attribute| self.copy_of(attribute.id()).is_ok())
    }

    /// Uses a list of its own, because branches are too deep for the call stack.
    #[inline(never)]
    fn node(&mut self, wanted: NodeId, metadata: &mut Metadata) -> NodeId {
        loop {
            let id = match self.copy_of(wanted) {
                Ok(copy) => return copy,
                Err(_) => self.waiting.pop().unwrap_or(wanted),
            };
            let node = self.source.node(id);
            let parent = node.parent.map(|parent| self.copy_of(parent)).transpose();
            match self.copy_of(node.attribute).and_then(|attribute| Ok(Node { attribute, parent: parent?, ..node })) {
                Ok(copy) => {
                    if self.copies.len() <= id.index() {
                        self.copies.resize((id.index() + 1).next_multiple_of(64), None);
                    }
                    self.copies[id.index()] = Some(metadata.intern(copy));
                }
                Err(needed) => self.waiting.extend((id != wanted).then_some(id).into_iter().chain([needed])),
            }
        }
    }

    pub fn record(&mut self, record: Record<'_>, metadata: &mut Metadata) -> &mut RecordBuf {
        let mut copy = std::mem::take(&mut self.record);
        copy.clear();
        copy.extend(record);
        copy.renumber(|id| self.copy_of(id).unwrap_or_else(|_| self.node(id, metadata)));
        self.record = copy;
        &mut self.record
    }
}
