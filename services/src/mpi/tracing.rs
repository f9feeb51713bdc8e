//! A thread's snapshots of messages: one for each, or one with their sums for each region of communication.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::{Attribute, EventKind, HookNotice, Moment, Node, Notice, Runtime, ThreadService, clock};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashSet;

use super::messages::{Awaited, Gap, Kind, Message};
use super::presence;
use super::shapes::Pattern;
use super::table::Choice;

/// Each array of three is for what is sent, received and collective.
pub(super) struct Attributes {
    peers: [NodeId; 3],
    peers_in_world: [NodeId; 3],
    counts: [NodeId; 3],
    tag: NodeId,
    size: NodeId,
    call: NodeId,
    calls: AtomicU64,
    total_counts: [NodeId; 3],
    total_sizes: [NodeId; 3],
    total_peers: [NodeId; 2],
    gap: [NodeId; 2],
    order: NodeId,
    age: NodeId,
    /// The source in the world, and the tag.
    probe: [NodeId; 2],
    completed: NodeId,
}

impl Attributes {
    pub fn new(runtime: &Runtime) -> Attributes {
        let tree = runtime.tree;
        let plain = |name| tree.create_measurement(name, Type::Int, Properties::DEFAULT).id();
        let metric = |name| tree.create_measurement(name, Type::Int, Properties::AGGREGATABLE).id();
        let unsigned = |name| tree.create_measurement(name, Type::Uint, Properties::DEFAULT).id();
        let ending =
            tree.create_attribute(b"async.end", Type::String, Properties::THREAD | Properties::SKIP_EVENTS, &[]);
        Attributes {
            peers: ["mpi.msg.dst", "mpi.msg.src", "mpi.coll.root"].map(plain),
            peers_in_world: ["mpi.msg.dst.world", "mpi.msg.src.world", "mpi.coll.root.world"].map(plain),
            counts: ["mpi.send.count", "mpi.recv.count", "mpi.coll.count"].map(metric),
            tag: plain("mpi.msg.tag"),
            size: metric("mpi.msg.size"),
            call: unsigned("mpi.call.id"),
            order: unsigned("mpi.order"),
            age: unsigned("mpi.recv.age.ns"),
            probe: ["mpi.probe.src.world", "mpi.probe.tag"].map(plain),
            completed: unsigned("mpi.coll.completed"),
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
    /// Whether the snapshots go to a trace, whose readers match them with those of other ranks.
    pub is_matched: bool,
    /// If totals are wanted: the index of `comm.region`, and one for each open region of that.
    pub totals: Option<(u32, Vec<Totals>)>,
    /// The number of the call that the thread is in.
    pub call: Option<u64>,
    /// For tallies: some nodes with a message's count inside its communicator's.
    pub counted: [Option<&'static Node>; 16],
}

/// The rank in `MPI_COMM_WORLD` of a message's peer or root, if it has one.
fn peer_in_world(&Message { kind, communicator, peer, .. }: &Message) -> Option<Value<'static>> {
    let is_own_root =
        || matches!(kind, Kind::Collective(_)) && Some(peer) == presence::shim_in_call().map(|shim| shim.facts.root);
    match communicator.in_world(peer) {
        rank @ 0.. => Some(rank.into()),
        _ => presence::world().filter(|_| is_own_root()).map(|world| Value::Int(world.rank.into())),
    }
}

impl Tracer {
    fn take_awaited(&self, message: &Message, snapshot: &mut RecordBuf) {
        let attributes = &*self.attributes;
        if message.kind != Kind::Received {
            snapshot.push(attributes.completed, message.order.into());
        } else if let Some(source) = peer_in_world(message) {
            snapshot.push(attributes.probe[0], source);
            snapshot.push(attributes.probe[1], message.tag.into());
            snapshot.push(attributes.order, message.order.into());
        } else {
            return;
        }
        snapshot.nodes.push(message.communicator.node.id);
    }

    fn take(&mut self, message: &Message, notice: &mut HookNotice<'_>) {
        let &Message { kind, communicator, peer, tag, bytes, .. } = message;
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
        let (snapshot, count) = (&mut *notice.snapshot, attributes.counts[column]);
        if self.traces && !self.numbers_calls {
            // Only a profile keeps it, and so only its nodes and its metrics.
            snapshot.nodes.push(node.id);
            notice.tally_as = Some(node.id);
            if kind != Kind::Collective(Pattern::Barrier) {
                snapshot.push(attributes.size, bytes.into());
                let place = &mut self.counted[(3 * node.id.index() + column) % 16];
                let is_it = |own: &&Node| own.attribute == count && own.parent.is_some_and(|outer| outer.id == node.id);
                let new = || notice.nodes.child(notice.runtime.tree, Some(node), count, Value::Int(1));
                notice.tally_as = Some(place.insert(place.filter(is_it).unwrap_or_else(new)).id);
            }
            snapshot.push(count, Value::Int(1));
        } else if self.traces {
            snapshot.nodes.push(node.id);
            if !matches!(kind, Kind::Collective(Pattern::Barrier | Pattern::AllToAll)) {
                snapshot.push(attributes.peers[column], peer.into());
                if let Some(rank) = peer_in_world(message) {
                    snapshot.push(attributes.peers_in_world[column], rank);
                }
            }
            if self.is_matched && kind != Kind::Sent {
                snapshot.push(attributes.order, message.order.into());
                if let Some(posted) = message.posted {
                    snapshot.push(attributes.age, clock::monotonic().saturating_sub(posted).into());
                }
            }
            if column < 2 {
                snapshot.push(attributes.tag, tag.into());
            }
            if kind != Kind::Collective(Pattern::Barrier) {
                snapshot.push(attributes.size, bytes.into());
            }
            snapshot.push(count, Value::Int(1));
        }
    }
}

impl ThreadService for Tracer {
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let news = notice.news;
        if let Some(message) = news.downcast_ref::<Message>().filter(|message| self.choice.has(message.function)) {
            self.take(message, notice);
        } else if let Some(Awaited(message)) =
            news.downcast_ref().filter(|Awaited(message)| self.is_matched && self.choice.has(message.function))
        {
            self.take_awaited(message, notice.snapshot);
        } else if let Some(Gap(time, _)) =
            news.downcast_ref().filter(|Gap(_, message)| self.totals.is_some() && self.choice.has(message.function))
        {
            notice.tally_as = Some(self.attributes.gap[0]);
            notice.snapshot.nodes.push(self.attributes.gap[0]);
            notice.snapshot.push(self.attributes.gap[1], Value::Uint(*time));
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
