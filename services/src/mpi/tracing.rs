//! A thread's snapshots of messages: one for each, or one with their sums for each region of communication.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::{Attribute, EventKind, HookNotice, Moment, Node, Notice, Runtime, ThreadService};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashSet;

use super::messages::{Gap, Kind, Message};
use super::shapes::Pattern;
use super::table::Choice;

/// Each array of three is for what is sent, received and collective.
pub(super) struct Attributes {
    peers: [NodeId; 3],
    counts: [NodeId; 3],
    tag: NodeId,
    size: NodeId,
    call: NodeId,
    calls: AtomicU64,
    total_counts: [NodeId; 3],
    total_sizes: [NodeId; 3],
    total_peers: [NodeId; 2],
    gap: [NodeId; 2],
}

impl Attributes {
    pub fn new(runtime: &Runtime) -> Attributes {
        let tree = runtime.tree;
        let plain = |name| tree.create_measurement(name, Type::Int, Properties::DEFAULT).id();
        let metric = |name| tree.create_measurement(name, Type::Int, Properties::AGGREGATABLE).id();
        let ending =
            tree.create_attribute(b"async.end", Type::String, Properties::THREAD | Properties::SKIP_EVENTS, &[]);
        Attributes {
            peers: ["mpi.msg.dst", "mpi.msg.src", "mpi.coll.root"].map(plain),
            counts: ["mpi.send.count", "mpi.recv.count", "mpi.coll.count"].map(metric),
            tag: plain("mpi.msg.tag"),
            size: metric("mpi.msg.size"),
            call: tree.create_measurement("mpi.call.id", Type::Uint, Properties::DEFAULT).id(),
            calls: 0.into(),
            total_counts: ["total.send.count", "total.recv.count", "total.coll.count"].map(metric),
            total_sizes: ["mpi.send.size", "mpi.recv.size", "mpi.coll.size"].map(metric),
            total_peers: ["total.dest.ranks", "total.src.ranks"].map(metric),
            gap: [
                tree.child(None, ending.id(), "irecv.req_wait_gap".into()).id,
                tree.create_measurement("event.duration.ns", Type::Uint, Properties::AGGREGATABLE).id(),
            ],
        }
    }
}

#[derive(Default)]
pub(super) struct Totals {
    counts: [i64; 3],
    sizes: [i64; 3],
    peers: [HashSet<i32>; 2],
}

pub(super) struct Tracer {
    pub attributes: Arc<Attributes>,
    pub choice: Choice,
    pub traces: bool,
    pub numbers_calls: bool,
    /// If totals are wanted: the index of `comm.region`, and one for each open region of that.
    pub totals: Option<(u32, Vec<Totals>)>,
    /// The number of the call that the thread is in.
    pub call: Option<u64>,
}

impl Tracer {
    fn take(&mut self, &Message { kind, communicator, peer, tag, bytes, .. }: &Message, snapshot: &mut RecordBuf) {
        let (node, column, attributes) = match kind {
            Kind::Sent => (communicator.node, 0, &*self.attributes),
            Kind::Received => (communicator.node, 1, &*self.attributes),
            Kind::Collective(pattern) => (communicator.collectives[pattern as usize - 1], 2, &*self.attributes),
        };
        for totals in self.totals.iter_mut().flat_map(|(_, open)| open) {
            totals.counts[column] += 1;
            totals.sizes[column] += bytes;
            if let Some(peers) = totals.peers.get_mut(column) {
                _ = peers.insert(communicator.in_world(peer));
            }
        }
        if self.traces {
            snapshot.nodes.push(node.id);
            if !matches!(kind, Kind::Collective(Pattern::Barrier | Pattern::AllToAll)) {
                snapshot.push(attributes.peers[column], peer.into());
            }
            if column < 2 {
                snapshot.push(attributes.tag, tag.into());
            }
            if kind != Kind::Collective(Pattern::Barrier) {
                snapshot.push(attributes.size, bytes.into());
            }
            snapshot.push(attributes.counts[column], Value::Int(1));
        }
    }
}

impl ThreadService for Tracer {
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let (news, snapshot) = (notice.news, &mut *notice.snapshot);
        if let Some(message) = news.downcast_ref::<Message>().filter(|message| self.choice.has(message.function)) {
            self.take(message, snapshot);
        } else if let Some(Gap(time, _)) =
            news.downcast_ref().filter(|Gap(_, message)| self.totals.is_some() && self.choice.has(message.function))
        {
            snapshot.nodes.push(self.attributes.gap[0]);
            snapshot.push(self.attributes.gap[1], Value::Uint(*time));
        }
    }

    fn listens_to(&self, attribute: &Attribute, _: Option<&'static Node>) -> bool {
        self.numbers_calls && attribute.name == super::FUNCTION
            || self.totals.as_ref().is_some_and(|(region, _)| *region == attribute.index)
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let (event, attributes) = (notice.event, &*self.attributes);
        if self.numbers_calls && event.attribute.name == super::FUNCTION {
            notice.must_be_measured = true;
            if event.kind == EventKind::Begin {
                self.call = Some(attributes.calls.fetch_add(1, Ordering::Relaxed) + 1);
            }
        }
        match (self.totals.as_mut().filter(|(region, _)| event.attribute.index == *region), event.kind) {
            (Some((_, open)), EventKind::Begin) => open.push(Totals::default()),
            (Some((_, open)), EventKind::End) => {
                let Some(Totals { counts, sizes, peers }) = open.pop() else { return };
                let (snapshot, peers) = (notice.snapshot(), peers.map(|peers| peers.len() as i64));
                let ids =
                    attributes.total_counts.into_iter().chain(attributes.total_sizes).chain(attributes.total_peers);
                ids.zip(counts.into_iter().chain(sizes).chain(peers))
                    .for_each(|(id, total)| snapshot.push(id, total.into()));
            }
            _ => {}
        }
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if let Some(call) = self.call {
            snapshot.push(self.attributes.call, call.into());
        }
        if moment.event.is_some_and(|event| event.kind == EventKind::End) {
            self.call = None;
        }
    }
}
