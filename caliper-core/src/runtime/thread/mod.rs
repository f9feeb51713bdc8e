//! A thread's part of the runtime. The thread itself uses it, or a visitor that has stopped the thread at its gate.
//!
//! An annotation takes the quick path if all that it needs is there, and else the slow one:
//!
//! - `quick` changes a blackboard, and adds to the tallies and journals of the channels that the event's route names.
//! - `annotate` makes the frames and routes that are missing, and `events` then does the same for each channel. Where a
//!   channel's plan or the event rules that out, `snapshots` builds a snapshot and passes it through every service.
//!
//! Tallies and journals are *settled*, that is handed to the channel's services, before a snapshot that follows them.
//! So services see the same, in the same order, whichever path was taken.

mod annotate;
mod backlog;
mod channels;
mod clipping;
mod closing;
mod events;
mod flows;
mod generators;
mod halves;
mod hooks;
mod leaving_out;
mod names;
mod nodes;
mod outer;
mod outside;
mod progress;
mod quick;
mod recording;
mod routing;
mod snapshots;
mod tasks;

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

pub use annotate::Target;
use backlog::Backlog;
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use channels::ThreadChannel;
pub(super) use closing::inherit;
pub(super) use flows::Flow;
pub use generators::Generator;
pub use hooks::Call;
use names::Names;
pub use progress::Progress;
pub use quick::{Ending, Marks, QuickMarks, Which, tier};
use routing::Routing;

use super::process_blackboard::{Locked, Ownership};
use super::{CallContext, Channel, Runtime, longjmp, tls};
use crate::anchor::CurrentCall;
use crate::blackboard::{Blackboard, REGIONS, UNBUILT};
use crate::clock::Ticks;
use crate::gate::Gate;
use crate::plan::{NO_NODE, Tips};
use crate::recording::{OpenLoop, TipSource};
use crate::tree::{Attribute, Node, NodeCache};
use crate::{Stopwatch, memory, os};

/// The [`Tips`] that a thread's snapshots show. Only the holder of its state changes them.
#[derive(Debug, Default)]
struct SharedTips([AtomicU32; 4]);

impl SharedTips {
    #[inline(always)]
    fn get(&self) -> Tips {
        self.0.each_ref().map(|id| NodeId(id.load(Ordering::Relaxed)))
    }

    #[inline(always)]
    fn set(&self, position: usize, id: NodeId) {
        self.0[position % 4].store(id.0, Ordering::Release);
    }
}

impl TipSource for SharedTips {
    #[inline(always)]
    fn tip(&self, position: usize) -> NodeId {
        NodeId(self.0[position].load(Ordering::Relaxed))
    }
}

/// A thread's state behind the handshake. It is never freed: when its thread ends, the next new one takes it over.
///
/// It shares no cache line with other data. Those of the A64FX have 256 bytes.
#[repr(C, align(256))]
pub struct Thread {
    /// It comes first, where [`os::hold_signals`] finds it.
    holds_signals: AtomicBool,
    tips: SharedTips,
    /// While its tip of regions is [`UNBUILT`]: what that was before.
    built_regions: AtomicU32,
    /// See [`QuickMarks::likely_tier`].
    tier: AtomicU8,
    pub(super) is_owned: AtomicBool,
    /// Whether it has failed to leave its gate in time, so that nobody waits for it again until it has.
    pub(super) is_stuck: AtomicBool,
    /// Whether its state is taken as it is, because it will never finish the call that it is in.
    pub(super) has_stopped: AtomicBool,
    has_jumped: AtomicBool,
    /// Whether callbacks are due when it leaves its gate, and whether those of a new thread are among them.
    pub(super) has_backlog: AtomicBool,
    pub(super) is_new: AtomicBool,
    pub(super) runs_callback: AtomicBool,
    has_one_listener: AtomicBool,
    halves: halves::Halves,
    id: AtomicI32,
    identity: AtomicUsize,
    /// For a hook that times some of the thread's calls.
    pub stopwatch: Stopwatch,
    /// For a hook that tells which call it is in.
    pub call: CurrentCall,
    slow_marks: progress::SlowMarks,
    runtime: &'static Runtime,
    pub(super) gate: Gate<State>,
}

impl std::fmt::Debug for Thread {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Thread").finish_non_exhaustive()
    }
}

impl Thread {
    pub(super) fn leak(runtime: &'static Runtime) -> &'static Thread {
        let (
            (holds_signals, tips, built_regions, tier, is_owned, is_stuck, has_stopped, has_jumped, id, identity),
            gate,
        ) = (Default::default(), Gate::new(State::new(runtime), runtime.can_fence));
        let (has_backlog, is_new, runs_callback, has_one_listener, halves) = Default::default();
        let thread = &*Box::leak(Box::new(Thread {
            holds_signals,
            tips,
            built_regions,
            tier,
            is_owned,
            is_stuck,
            has_stopped,
            has_jumped,
            has_backlog,
            is_new,
            runs_callback,
            has_one_listener,
            halves,
            id,
            identity,
            stopwatch: Stopwatch::new(),
            call: CurrentCall::default(),
            slow_marks: Default::default(),
            runtime,
            gate,
        }));
        thread.gate.enter(|state, _| state.thread = Some(thread));
        thread.add_to_anchor();
        thread
    }

    /// Makes it the calling thread's, or else the stand-in's.
    pub(super) fn take_over(&self, is_stand_in: bool) {
        self.id.store(if is_stand_in { 0 } else { os::thread_id() }, Ordering::Relaxed);
        self.identity.store(os::thread_identity(), Ordering::Relaxed);
        self.call.name.store(0, Ordering::Relaxed);
        self.is_owned.store(true, Ordering::SeqCst);
        let has_subscriptions = self.runtime.has_subscriptions.load(Ordering::Relaxed);
        self.has_backlog.store(has_subscriptions, Ordering::Relaxed);
        self.is_new.store(has_subscriptions, Ordering::Relaxed);
        self.runs_callback.store(false, Ordering::Relaxed);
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

    /// Whether it is the calling thread's.
    pub fn is_calling(&self) -> bool {
        tls::thread().is_some_and(|own| std::ptr::eq(own, self))
    }

    /// For any thread: the tip of this one's own branch of regions.
    pub fn innermost(&self) -> Option<&'static Node> {
        let id = NodeId(self.tips.0[REGIONS].load(Ordering::Acquire));
        let id = if id == UNBUILT { NodeId(self.built_regions.load(Ordering::Acquire)) } else { id };
        self.runtime.tree.try_get(id).filter(|_| id != NO_NODE)
    }

    /// The tip of the process's branch of regions, as this thread last saw or left it.
    pub(super) fn process_regions(&self) -> NodeId {
        NodeId(self.tips.0[2 + REGIONS].load(Ordering::Acquire))
    }

    /// Has the thread catch up before its blackboard next changes. A signal handler may call it.
    pub fn wake(&self) {
        self.gate.mark_stale();
    }

    /// Whether it has yet to catch up with something.
    #[inline(always)]
    pub fn is_stale(&self) -> bool {
        self.gate.is_stale()
    }

    /// For the thread itself: whether it is using its state, as a signal handler may find.
    #[inline]
    pub fn is_busy(&self) -> bool {
        self.gate.is_busy() && !self.recover()
    }

    /// Whether the thread has left the quick path by `longjmp`, and is now outside its gate.
    #[cold]
    fn recover(&self) -> bool {
        self.gate.quick_mark().filter(|&mark| longjmp::has_left(mark)).map(|_| self.has_jumped_out()).is_some()
    }

    /// For the thread itself: opens the gate again, and has what it left half done put in order.
    pub(super) fn has_jumped_out(&self) {
        self.has_jumped.store(true, Ordering::Relaxed);
        self.gate.mark_stale();
        self.gate.forget_owner();
    }

    /// For another thread: whether this one is in a mark that has no lock, and that a signal handler may interrupt.
    pub(super) fn is_interruptible(&self) -> bool {
        self.gate.quick_mark().is_some() || self.gate.is_busy() && !self.holds_signals.load(Ordering::Acquire)
    }

    /// For another thread, which has waited for this one's mark since that had used so much CPU time: whether a signal
    /// handler or a debugger holds it there, or it has left by `longjmp`. Else it only waits for a CPU.
    pub(super) fn is_held(&self, cpu_time: Option<Duration>) -> bool {
        let Some(id) = self.id().filter(|_| self.is_interruptible()) else { return false };
        let has_run = cpu_time.zip(os::cpu_time_of(id)).is_none_or(|(then, now)| now > then + Duration::from_millis(5));
        let sleeps = || {
            let status = crate::descriptors::read(format!("/proc/self/task/{id}/stat")).unwrap_or_default();
            matches!(status.rsplit(|&byte| byte == b')').next(), Some([b' ', b'S' | b'T' | b't', ..]))
        };
        (has_run || sleeps()) && self.is_interruptible()
    }

    /// Uses the state, which is up to date. Fails in a signal handler that has interrupted another use.
    #[inline]
    pub(super) fn enter<R>(&self, act: impl FnOnce(&mut State) -> R) -> Option<R> {
        if self.is_busy() {
            return self.runtime.drop_call();
        }
        self.gate.enter(|state, is_stale| {
            state.catch_up(CallContext::Caller, is_stale);
            act(state)
        })
    }
}

/// What a thread has of the process's blackboard, besides its tips.
#[derive(Default)]
struct ProcessView {
    ownership: Option<Ownership>,
    /// While the thread changes it on the slow path.
    locked: Option<Locked<'static>>,
    /// A copy of its values, unless the thread's own changes may have outdated that.
    values: RecordBuf,
    is_copied: bool,
}

/// All that belongs to one thread. The fields that the quick path uses come first.
#[repr(C)]
pub struct State {
    routing: Routing,
    /// Counts the changes to the values that snapshots show.
    values_version: u64,
    /// The active ones come first, and of those the ones that trigger at events.
    channels: Vec<ThreadChannel>,
    active: usize,
    /// The positions of the active ones that have triggers in loops.
    loop_channels: Vec<usize>,
    /// A tip of the branch that has the loops, and the innermost in that.
    latest_loop: (NodeId, Option<OpenLoop>),
    process: ProcessView,
    blackboard: Blackboard,
    names: Names,
    runtime: &'static Runtime,
    thread: Option<&'static Thread>,
    pub(super) context: CallContext,
    /// Whether its blackboard, and the process's, had open values that were left out.
    has_left_out: [bool; 2],
    /// Whether any channel has [`crate::Samples::Polled`].
    polls_samples: bool,
    /// The runtime's count of changes to its channels, as of `channels`.
    channels_version: u64,
    /// When the thread made its first call.
    started: Ticks,
    outer: Option<&'static Node>,
    /// The task or job that runs, or else the thread's own code.
    flow: Box<Flow>,
    #[allow(clippy::vec_box, reason = "a switch moves only the boxes")]
    spare_flows: Vec<Box<Flow>>,
    extensions: Vec<Box<dyn Any + Send>>,
    backlog: Backlog,
    nodes: NodeCache,
    /// This and the next three are scratch space.
    snapshot: RecordBuf,
    rest: RecordBuf,
    extra: RecordBuf,
    bytes: Vec<u8>,
}

// SAFETY: the cells that it refers to are its own or its blackboard's, which goes with it. It has the process's
// blackboard locked only within one use.
unsafe impl Send for State {}

impl State {
    fn new(runtime: &'static Runtime) -> State {
        let (channels, process, names, extensions, nodes, snapshot, rest, extra, bytes) = Default::default();
        State {
            routing: Routing::new(&runtime.builtin),
            values_version: 0,
            channels,
            active: 0,
            loop_channels: Vec::new(),
            latest_loop: (NO_NODE, None),
            process,
            blackboard: Blackboard::new(runtime.tree),
            names,
            runtime,
            thread: None,
            context: CallContext::Caller,
            has_left_out: [false; 2],
            polls_samples: false,
            channels_version: 0,
            started: 0,
            outer: None,
            flow: Box::default(),
            spare_flows: Vec::new(),
            extensions,
            backlog: Backlog::default(),
            nodes,
            snapshot,
            rest,
            extra,
            bytes,
        }
    }

    /// The runtime that the thread belongs to.
    #[inline]
    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }

    /// The thread whose state this is.
    #[inline]
    pub fn thread(&self) -> &'static Thread {
        self.thread.expect("a state is made with its thread")
    }

    pub(super) fn frame_count(&self) -> usize {
        self.blackboard.frames.count()
    }

    /// What a service keeps for the thread apart from any channel. It goes when the thread does.
    pub fn extension<T: Any + Send + Default>(&mut self) -> &mut T {
        let known = self.extensions.iter().position(|extension| extension.is::<T>());
        let position = known.unwrap_or_else(|| {
            self.extensions.push(Box::<T>::default());
            self.extensions.len() - 1
        });
        self.extensions[position].downcast_mut().expect("it has that type")
    }

    /// The node for a value inside `parent`.
    #[inline]
    pub fn node(&mut self, parent: Option<&'static Node>, attribute: &Attribute, value: Value<'_>) -> &'static Node {
        let (tree, may_be_left_out) = (self.runtime.tree, memory::is_short() && matches!(value, Value::String(_)));
        let is_left_out = may_be_left_out && !tree.has_child(parent, attribute.id(), value);
        self.nodes.child(tree, parent, attribute.id(), if is_left_out { self.stand_in_value() } else { value })
    }

    /// The attribute with this name, if there is one. Takes no lock once it has been found.
    pub fn find_attribute(&mut self, name: &[u8]) -> Option<&'static Attribute> {
        self.names.attributes.find(name).or_else(|| {
            let attribute = self.runtime.tree.find_attribute(name)?;
            Some(self.names.attributes.add(name.len(), attribute))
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
        self.find_attribute(name).unwrap_or_else(|| match memory::is_short() && !properties.has(Properties::GLOBAL) {
            true => self.stand_in_attribute(value_type),
            false => {
                let attribute = self.runtime.tree.create_attribute(name, value_type, properties, metadata);
                self.queue_new_attributes();
                attribute
            }
        })
    }

    /// `iteration#name`, the attribute of a loop's iterations.
    pub fn iteration_attribute(&mut self, loop_name: &[u8]) -> &'static Attribute {
        self.names.iterations.find(loop_name).unwrap_or_else(|| {
            let (name, class) = ([b"iteration#", loop_name].concat(), self.runtime.builtin.iteration_class);
            let attribute = self.attribute(&name, Type::Int, Properties::AS_VALUE, &[(class, true.into())]);
            let is_stand_in = attribute.node.value != Value::String(&name);
            if is_stand_in { attribute } else { self.names.iterations.add(loop_name.len(), attribute) }
        })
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
        self.channels.iter().find(|own| own.channel.id == id).map(|own| own.channel.clone())
    }

    /// Each active channel, with when its present collection window opened, or 0 if that was not at an edge.
    #[inline]
    pub fn active_channels(&self) -> impl Iterator<Item = (&Channel, Ticks)> {
        self.channels[..self.active].iter().map(|own| (&*own.channel, own.resumed))
    }

    /// Who is using it.
    pub fn call_context(&self) -> CallContext {
        self.context
    }

    /// Leaves the state as a new thread should find it.
    pub(super) fn retire(&mut self) {
        self.backlog.is_closed = true;
        self.take_samples(crate::plan::Samples::Announced);
        self.close_regions();
        self.charge_at_end();
        self.hand_over(|_| true);
        self.forget_channels();
        self.forget_values();
    }

    /// In the child of a `fork`: drops what was measured. Open regions stay, as the parent's.
    pub(super) fn forked(&mut self, is_survivor: bool) {
        self.forget_channels();
        self.flow.is_apart = false;
        self.flow.given.clear();
        if is_survivor { inherit(&mut self.blackboard) } else { self.forget_values() }
    }

    fn forget_values(&mut self) {
        self.blackboard.clear();
        self.extensions.clear();
        *self.flow = Flow::default();
        self.backlog = Backlog::default();
        [false, true].into_iter().for_each(|is_shared| self.follow_left_out(is_shared, false));
        (self.outer, self.process.ownership) = (None, None);
        self.runtime.process.give_up(self.thread());
        self.publish_tips();
    }
}
