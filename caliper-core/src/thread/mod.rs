//! A thread's part of the runtime.
//!
//! An annotation takes the first of three paths that can serve it:
//!
//! 1. `quick`: the frame was foreseen and its route is known. No call, no lookup, no lock.
//! 2. `annotate`: finds the frame and its route, prepares what the quick steps need, and then takes those.
//! 3. `snapshots`: builds a snapshot and passes it through every service.
//!
//! The first two leave their results in frames and in the journal. These are *settled*, that is handed to the
//! channels' services, before anything else changes: a snapshot on the third path, the other blackboards, the set of
//! channels. So services see the same, in the same order, whichever path was taken.

mod annotate;
mod calls;
mod clipping;
mod closing;
mod nesting;
mod observed;
mod quick;
mod snapshots;
mod tallies;
mod team;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};

pub use annotate::Target;
use caliper_format::{Properties, RecordBuf, Type, Value};
pub use calls::Call;
use hashbrown::HashMap;
pub(crate) use nesting::MainThread;
pub use observed::{Block, BlockChange, BlockNotice, Sample};
pub use quick::Which;
pub use team::Team;

use crate::blackboard::{Blackboard, Frame, REGIONS, Route};
use crate::clock::Ticks;
use crate::event::Request;
use crate::gate::Gate;
use crate::journal::Journal;
use crate::{Attribute, Channel, Needs, Node, NodeCache, Runtime, Statistic, Taker, ThreadService, os};

/// A thread's state behind the handshake. It is never freed: when its thread ends, the next new one takes it over.
pub struct Thread {
    pub(crate) gate: Gate<State>,
    pub(crate) is_owned: AtomicBool,
    id: AtomicI32,
    identity: AtomicUsize,
    runtime: &'static Runtime,
}

impl std::fmt::Debug for Thread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Thread").finish_non_exhaustive()
    }
}

impl Thread {
    pub(crate) fn leak(runtime: &'static Runtime) -> &'static Thread {
        let gate = Gate::new(State::new(runtime), runtime.can_fence && runtime.clock.is_counter());
        let thread =
            &*Box::leak(Box::new(Thread { gate, is_owned: false.into(), id: 0.into(), identity: 0.into(), runtime }));
        thread.gate.enter(|state, _| state.thread = Some(thread));
        thread
    }

    /// Makes it the calling thread's, or else the stand-in's.
    pub(crate) fn take_over(&self, is_stand_in: bool) {
        self.id.store(if is_stand_in { 0 } else { os::thread_id() }, Ordering::Relaxed);
        self.identity.store(os::thread_identity(), Ordering::Relaxed);
        self.is_owned.store(true, Ordering::SeqCst);
        self.gate.mark_stale();
    }

    /// The kernel's number for the thread. It is `None` for the *stand-in*, a state that no thread owns, which takes
    /// the samples of threads that have none.
    pub fn id(&self) -> Option<libc::pid_t> {
        Some(self.id.load(Ordering::Relaxed)).filter(|&id| id != 0)
    }

    /// The thread's `pthread_t`.
    pub fn identity(&self) -> usize {
        self.identity.load(Ordering::Relaxed)
    }

    /// Has the thread catch up before its blackboard next changes. A signal handler may call it.
    pub fn wake(&self) {
        self.gate.mark_stale();
    }

    /// For the thread itself: whether it is using its state, as a signal handler may find.
    pub fn is_busy(&self) -> bool {
        self.gate.is_busy()
    }

    /// Uses the state, which is up to date. Fails in a signal handler that has interrupted another use.
    #[inline]
    pub(crate) fn enter<R>(&self, act: impl FnOnce(&mut State) -> R) -> Option<R> {
        let result = self.gate.enter(|state, is_stale| {
            state.catch_up(Taker::Caller, is_stale);
            act(state)
        });
        result.or_else(|| self.runtime.drop_call())
    }
}

/// A thread's share of one channel.
struct Lane {
    channel: Arc<Channel>,
    is_active: bool,
    /// Whether the channel's services have yet to hear that it is active.
    is_starting: bool,
    /// Whether the event at hand triggers a snapshot here.
    is_triggered: bool,
    request: Request,
    /// A copy of the channel's own blackboard, if its snapshots show that.
    own: RecordBuf,
    previous: Ticks,
    /// How much of the channel's inactive time `previous` has been moved by.
    paused: Ticks,
    /// When the latest collection window opened, if the thread was there.
    resumed: Ticks,
    parts: Vec<Box<dyn ThreadService>>,
    /// The positions of those that hear of blocks of memory.
    trackers: Vec<usize>,
}

impl Lane {
    fn new(channel: &Arc<Channel>, previous: Ticks, paused: Ticks) -> Lane {
        let parts = channel.services.iter().filter_map(|service| Some((service.for_thread()?, service.needs())));
        let (parts, needs): (_, Vec<_>) = parts.unzip();
        Lane {
            channel: channel.clone(),
            is_active: false,
            is_starting: false,
            is_triggered: false,
            request: Request::default(),
            own: RecordBuf::default(),
            previous,
            paused,
            resumed: 0,
            parts,
            trackers: (0..needs.len()).filter(|&part| needs[part].has(Needs::BLOCKS)).collect(),
        }
    }
}

/// All that belongs to one thread. The fields that the quick path uses come first.
#[repr(C)]
pub struct State {
    /// The time of the latest event in the tallies.
    tallied_until: Ticks,
    /// The indexes of [`crate::Builtin::regions`].
    region_indexes: [u32; 6],
    blackboard: Blackboard,
    journal: Journal,
    runtime: &'static Runtime,
    thread: Option<&'static Thread>,
    pub(crate) taker: Taker,
    /// The frames with tallies, in the order of their first events.
    tallied: Vec<&'static Frame>,
    /// The frames whose route is known.
    routed: Vec<&'static Frame>,
    lanes: Vec<Lane>,
    has_active_lane: bool,
    has_unannounced_samples: bool,
    extras: tallies::Tallies,
    /// The runtime's count of changes to its channels, as of `lanes`.
    plan_version: u64,
    /// When the thread made its first call.
    started: Ticks,
    /// A copy of what snapshots show of the process's blackboard.
    process: RecordBuf,
    /// The team that it works for, with its own innermost region when it joined.
    team: Option<(Arc<Team>, &'static Frame)>,
    /// Whether it is a worker, and a channel shows its regions inside the main thread's.
    is_nesting: bool,
    /// What those are.
    outer: Option<&'static Node>,
    /// This and the next three are scratch space.
    snapshot: RecordBuf,
    statistics: Vec<Statistic>,
    bytes: Vec<u8>,
    extra: RecordBuf,
    nodes: NodeCache,
    by_name: HashMap<&'static [u8], &'static Attribute>,
}

// SAFETY: the frames that it lists are those of its own blackboard, which goes with it.
unsafe impl Send for State {}

impl State {
    fn new(runtime: &'static Runtime) -> State {
        State {
            tallied_until: 0,
            region_indexes: runtime.builtin.regions.map(|attribute| attribute.index),
            blackboard: Blackboard::default(),
            journal: Journal::default(),
            runtime,
            thread: None,
            taker: Taker::Caller,
            tallied: Vec::new(),
            routed: Vec::new(),
            lanes: Vec::new(),
            has_active_lane: false,
            has_unannounced_samples: false,
            extras: tallies::Tallies::default(),
            plan_version: 0,
            started: 0,
            process: RecordBuf::default(),
            team: None,
            is_nesting: false,
            outer: None,
            snapshot: RecordBuf::default(),
            statistics: Vec::new(),
            bytes: Vec::new(),
            extra: RecordBuf::default(),
            nodes: NodeCache::default(),
            by_name: HashMap::new(),
        }
    }

    /// The runtime that the thread belongs to.
    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    /// The thread whose state this is.
    pub fn thread(&self) -> &'static Thread {
        self.thread.expect("a state is made with its thread")
    }

    /// The node for a value inside `parent`.
    #[inline]
    pub fn node(&mut self, parent: Option<&'static Node>, attribute: &Attribute, value: Value<'_>) -> &'static Node {
        self.nodes.child(&self.runtime.tree, parent, attribute.id(), value)
    }

    /// The attribute with this name, if there is one. Takes no lock once it has been found.
    pub fn find_attribute(&mut self, name: &[u8]) -> Option<&'static Attribute> {
        self.by_name.get(name).copied().or_else(|| {
            let attribute = self.runtime.tree.find_attribute(name)?;
            self.by_name.insert(attribute.node.value.parts().2, attribute);
            Some(attribute)
        })
    }

    /// The attribute with this name, which is created if it is new.
    pub fn attribute(
        &mut self,
        name: &[u8],
        value_type: Type,
        properties: Properties,
        metadata: &[(&Attribute, Value<'_>)],
    ) -> &'static Attribute {
        self.find_attribute(name)
            .unwrap_or_else(|| self.runtime.tree.create_attribute(name, value_type, properties, metadata))
    }

    /// `iteration#name`, the attribute of a loop's iterations.
    pub fn iteration_attribute(&mut self, loop_name: &[u8]) -> &'static Attribute {
        let mut name = std::mem::take(&mut self.bytes);
        name.clear();
        name.extend_from_slice(b"iteration#");
        name.extend_from_slice(loop_name);
        let attribute = self.attribute(
            &name,
            Type::Int,
            Properties::AS_VALUE,
            &[(self.runtime.builtin.iteration_class, true.into())],
        );
        self.bytes = name;
        attribute
    }

    /// The attribute with this index. Any other number is reported as misuse.
    #[inline]
    pub fn attribute_at(&self, index: u32) -> Option<&'static Attribute> {
        self.runtime.tree.attribute_at(index).or_else(|| {
            self.runtime.misuse(("attribute", index), || "An invalid attribute id is ignored".to_owned());
            None
        })
    }

    /// A copy of a value that is never freed.
    pub fn lasting(&mut self, attribute: &Attribute, value: Value<'_>) -> Value<'static> {
        self.node(None, attribute, value).value
    }

    /// The channel with this id, unless it has been deleted.
    pub fn channel(&self, id: u64) -> Option<Arc<Channel>> {
        self.lanes.iter().find(|lane| lane.channel.id == id).map(|lane| lane.channel.clone())
    }

    /// For the thread itself, when it enters.
    #[inline]
    pub(crate) fn catch_up(&mut self, taker: Taker, is_stale: bool) {
        self.taker = taker;
        if is_stale {
            self.refresh();
            (self.runtime.callbacks.on_refresh)();
        }
    }

    /// Catches up with the runtime's channels and the blackboards that threads share.
    #[cold]
    pub(crate) fn refresh(&mut self) {
        self.settle();
        if self.started == 0 {
            self.started = self.runtime.clock.now();
        }
        self.take_samples(Needs::SAMPLES);
        let has_new_plan = self.runtime.plan_version.load(Ordering::Acquire) != self.plan_version;
        if has_new_plan {
            self.follow_plan();
        }
        if let Some(process) = self.has_active_lane.then(|| self.runtime.process.unless_abandoned()).flatten() {
            self.mirror_process(&process);
        }
        for Lane { channel, own, .. } in self.lanes.iter_mut().filter(|lane| lane.channel.scopes.channel) {
            own.clear();
            channel.blackboard.unless_abandoned().into_iter().for_each(|blackboard| blackboard.capture(own));
        }
        if has_new_plan {
            self.start_lanes();
            self.take_samples(Needs::SAMPLES);
        }
    }

    fn start_lanes(&mut self) {
        let (thread, taker, mut started) = (self.thread(), self.taker, Vec::new());
        for lane in self.lanes.iter_mut().filter(|lane| lane.is_starting && lane.is_active) {
            lane.parts.iter_mut().for_each(|part| part.start(thread, taker));
            started.push(lane.channel.clone());
        }
        started.iter().flat_map(|channel| &channel.services).for_each(|service| service.greet(self));
    }

    fn follow_plan(&mut self) {
        let _signals = crate::os::HeldSignals::all();
        let channels = self.runtime.channels.lock();
        self.plan_version = self.runtime.plan_version.load(Ordering::Acquire);
        self.lanes.retain(|lane| channels.iter().any(|channel| channel.id == lane.channel.id));
        for channel in channels.iter() {
            let paused = channel.paused.load(Ordering::Relaxed);
            let known = self.lanes.iter().position(|lane| lane.channel.id == channel.id);
            let lane = match known {
                Some(position) => &mut self.lanes[position],
                None => self.lanes.push_mut(Lane::new(channel, self.started.max(channel.origin + paused), paused)),
            };
            lane.is_starting = !lane.is_active || lane.paused != paused;
            lane.previous += paused - std::mem::replace(&mut lane.paused, paused);
            lane.is_active = channel.is_active();
        }
        self.has_active_lane = self.lanes.iter().any(|lane| lane.is_active);
        self.has_unannounced_samples = self.lanes.iter().any(|lane| lane.channel.needs.has(Needs::UNANNOUNCED_SAMPLES));
        self.plan_nesting();
        self.routed.drain(..).for_each(|frame| frame.route.set(Route::Unknown));
        self.blackboard.values.entries.iter_mut().for_each(|entry| entry.route = Route::Unknown);
    }

    /// Gives a channel's services all that this thread has for them.
    pub(crate) fn hand_over(&mut self, is_wanted: impl Fn(&Channel) -> bool) {
        self.settle();
        for lane in self.lanes.iter_mut().filter(|lane| is_wanted(&lane.channel)) {
            lane.parts.iter_mut().for_each(|part| part.hand_over());
        }
    }

    /// Leaves the state as a new thread should find it.
    pub(crate) fn retire(&mut self) {
        self.take_samples(Needs::SAMPLES);
        self.close_regions();
        self.hand_over(|_| true);
        self.blackboard.clear();
        (self.team, self.outer) = (None, None);
        self.forget_channels();
    }

    fn forget_channels(&mut self) {
        self.lanes.clear();
        self.settle();
        self.forget_nesting();
        (self.has_active_lane, self.plan_version, self.started) = (false, 0, 0);
    }

    /// In the child of a `fork`: drops what was measured. Open regions stay, as the parent's.
    pub(crate) fn forked(&mut self, is_survivor: bool) {
        self.forget_channels();
        self.blackboard.tips[REGIONS].open().for_each(|(frame, ..)| frame.began.set(closing::INHERITED));
        self.blackboard.values.stack.iter_mut().for_each(|held| held.began = closing::INHERITED);
        if !is_survivor {
            (self.team, self.outer) = (None, None);
            self.blackboard.clear();
        }
    }
}
