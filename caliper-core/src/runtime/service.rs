//! What a service is, and what it is told. `docs/services.md` shows how to add one.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use caliper_format::{NodeId, Record, RecordBuf};

use super::{Cause, Channel, Description, Flush, Runtime, State, Thread};
use crate::clock::Ticks;
use crate::event::Event;
use crate::plan::Declaration;
use crate::recording::{RecordSink, Segment};
use crate::settings::Settings;
use crate::summary::Statistic;
use crate::tree::{Attribute, Node, NodeCache};

/// What a service is created from.
#[derive(Clone, Copy, Debug)]
pub struct Setup<'a> {
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The channel's [`Channel::id`].
    pub id: u64,
    /// The channel's name.
    pub channel: &'a str,
    /// The channel's settings.
    pub settings: &'a Settings,
    /// See [`Channel::companion`].
    pub companion: Option<&'a Arc<Channel>>,
}

/// Adds to the records of one flush, just before they are written.
pub type Amender<'a> = Box<dyn FnMut(&mut RecordBuf) + 'a>;

/// Attributes that a channel's records may lack because they could not be measured.
#[derive(Clone, Debug)]
pub struct Unmeasured {
    /// The starts of their names.
    pub attributes: &'static [&'static str],
    /// What follows "because" in a sentence.
    pub cause: String,
    /// Whether the user has had a warning with that cause.
    pub is_told: bool,
}

impl Unmeasured {
    /// One that the user has not heard of.
    pub fn new(attributes: &'static [&'static str], cause: impl Into<String>) -> Unmeasured {
        Unmeasured { attributes, cause: cause.into(), is_told: false }
    }
}

/// Who is using a thread's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallContext {
    /// The thread itself, in a call that the program has made to the library.
    Caller,
    /// The thread itself, at any point of the program. It must not call C code that allocates.
    Hook,
    /// Another thread.
    Visitor,
}

/// A look at a thread, which becomes snapshots later.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// How many snapshots it stands for.
    pub count: u64,
    /// The time over which they are spread.
    pub span: [Ticks; 2],
    /// What to add to them.
    pub values: RecordBuf,
    /// An address in each frame of the call stack, innermost first, as far as that is known.
    pub stack: Vec<u64>,
    /// The CPU and the NUMA node, if the thread was running.
    pub cpu: Option<[u32; 2]>,
    /// The process's regions at that moment, which another thread may have changed since.
    pub process_regions: Option<NodeId>,
    /// When a service is asked for the first: the thread's innermost region.
    pub region: Option<NodeId>,
}

/// An event as a service that listens hears of it, with what the service asks for in answer.
#[derive(Debug)]
pub struct Notice<'a> {
    /// The annotation.
    pub event: Event<'a>,
    /// The runtime.
    pub runtime: &'static Runtime,
    /// Set it if the event's snapshot has to pass [`ThreadService::measure`].
    pub must_be_measured: bool,
    /// Set it to give the thread this [outer context](State::set_outer) after the event, in this channel.
    pub next_outer: Option<Option<&'static Node>>,
    /// What the channel shows now.
    pub outer: Option<&'static Node>,
    /// Whether a snapshot is to come before the event's own, and whether that is kept.
    pub(super) request: Option<bool>,
    pub(super) values: &'a mut RecordBuf,
}

impl Notice<'_> {
    /// Asks for a snapshot apart from any that the event triggers, and returns the values to add to it.
    pub fn snapshot(&mut self) -> &mut RecordBuf {
        self.request = Some(true);
        self.values
    }

    /// Makes the next snapshot's measurements start here.
    pub fn restart(&mut self) {
        self.request.get_or_insert(false);
    }
}

/// What a hook has to [tell](State::notify) a channel's services.
#[derive(Debug)]
pub struct HookNotice<'a> {
    /// Its type is the hook's own.
    pub news: &'a dyn Any,
    /// The branches of regions that the channel's snapshots show, innermost first.
    pub regions: [Option<NodeId>; 3],
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The thread's way to nodes of the tree.
    pub nodes: &'a mut NodeCache,
    /// If it gets a node and the channel is active, a snapshot is taken with its values.
    pub snapshot: &'a mut RecordBuf,
    /// Set it to that snapshot's node if it has one, which always comes with the same attributes, and only the first is a
    /// metric. One more metric that never changes is given as a node inside that.
    pub tally_as: Option<NodeId>,
}

/// The moment of a snapshot that passes through every service.
#[derive(Debug)]
pub struct Moment<'a> {
    /// The one reading of the clock that all channels share.
    pub now: Ticks,
    /// Whether that is from before the call which takes the snapshot, as the edge of a window is.
    pub is_late: bool,
    /// The annotation that triggered the snapshot, if one did.
    pub event: Option<Event<'a>>,
    /// The values that whoever asked for the snapshot has added to it.
    pub extra: Option<Record<'a>>,
    /// The earlier sample that the snapshot stands for, if it is not of the present.
    pub sample: Option<&'a Sample>,
    /// Whether a service should leave its readings to the next event, since this is an earlier sample. In a channel
    /// without events it is false, and they are right for the sample's region but not for its function.
    pub defers_readings: bool,
    /// Who takes it.
    pub context: CallContext,
    /// Whether it goes to the channel's buffers.
    pub is_kept: bool,
    /// The runtime.
    pub runtime: &'static Runtime,
    /// The thread's way to nodes of the tree.
    pub nodes: &'a mut NodeCache,
    /// Add one to have a record of its own kept beside the snapshot, such as one for each allocator. It gets the same
    /// context and time of day, and no other measurement.
    pub side_records: Vec<RecordBuf>,
}

/// A channel's instance of a service. Any thread may call it.
#[allow(unused_variables, reason = "the defaults do nothing")]
pub trait Service: Send + Sync {
    /// Asked once. The default is right for a service that reads the system at each snapshot.
    fn declare(&self) -> Declaration {
        Declaration { measures: true, ..Declaration::default() }
    }

    /// Runs on the library's own thread while the channel is active. It may ask for a longer time than it has
    /// declared until the next.
    fn tick(&self, channel: &Channel) -> Option<Duration> {
        None
    }

    /// Sees a thread's state when that first finds the channel active, or active again.
    fn on_thread_activate(&self, state: &mut State) {}

    /// Sees a thread's state before its data goes to a flush, and before its open regions are closed for it.
    fn on_thread_flush(&self, state: &mut State) {}

    /// Adds to a snapshot, if the service has declared that it measures.
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {}

    /// The part that works on one thread, if the service has one.
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        None
    }

    /// Before a flush, and outside all locks of the runtime: brings in what a device or another library still has.
    fn drain(&self, cause: Cause) {}

    /// Fixes what the threads have handed over so far as the data of the coming flush.
    fn seal(&self) {}

    /// Whether there are any sealed records.
    fn has_records(&self) -> bool {
        false
    }

    /// Whether they have anything for which a process should write that `cali-run` has only reached on its way.
    fn has_findings(&self) -> bool {
        self.has_records()
    }

    /// Gives the sealed records to `sink`. One that only ever adds records starts at `mark`, and advances it.
    fn records(&self, flush: &Flush<'_>, mark: &mut u64, sink: &mut dyn RecordSink) {}

    /// What it adds to the records of a flush, if anything.
    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        None
    }

    /// Adds facts about the run to the output's globals.
    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {}

    /// What it has not been able to measure, so that a report can say why a column is empty.
    fn unmeasured(&self) -> Option<Unmeasured> {
        None
    }

    /// Drops the sealed records.
    fn clear(&self) {}

    /// Writes output.
    fn write(&self, flush: &Flush<'_>) {}

    /// Hears of annotations that do not pair up, or are otherwise wrong.
    fn misuse(&self, message: &str) {}

    /// In the child of a `fork`: forgets all that belongs to the parent.
    fn forked(&self) {}
}

/// A service's state for one thread. That thread calls it, or a flush that has stopped the thread.
#[allow(unused_variables, reason = "the defaults do nothing")]
pub trait ThreadService: Send {
    /// Hears that the thread has found the channel active, or active again.
    fn start(&mut self, thread: &'static Thread, context: CallContext) {}

    /// Hears that the thread has found it inactive. It may miss a pause in which it has not entered the library.
    fn pause(&mut self) {}

    /// Asked after `start`, since it has heard of no event meanwhile: the outer context to show in place of the present one.
    fn outer_at_start(&mut self, thread: &Thread, shown: Option<&'static Node>) -> Option<&'static Node> {
        shown
    }

    /// Gives the oldest sample that is to become a snapshot, if there is one. The blackboard has not changed since.
    /// The [stand-in](Thread::id) may be asked without a `start`, since it can be made after the channel has stopped.
    fn next_sample(&mut self, sample: &mut Sample, is_stand_in: bool) -> bool {
        false
    }

    /// Hears what a hook tells, if the service has declared that it does.
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {}

    /// Whether it has to hear of an attribute's events inside this node. They leave the quick path. The answer is cached.
    fn listens_to(&self, attribute: &Attribute, parent: Option<&'static Node>) -> bool {
        false
    }

    /// Hears of the events that it listens to, and perhaps of others.
    fn on_event(&mut self, notice: &mut Notice<'_>) {}

    /// Hears that the thread goes on with a task, a job or its own code, whose regions end in `tip`.
    fn on_switch(&mut self, runtime: &Runtime, tip: Option<&'static Node>) {}

    /// The value of its [`crate::Field::Level`] for a snapshot, with the times of the previous one and of this. The quick
    /// path asks, so it must not allocate, wait or panic.
    fn level(&mut self, span: [Ticks; 2]) -> u64 {
        0
    }

    /// The same for a snapshot that leaves its time to the next, if the level belongs to that time.
    fn peek_level(&self, span: [Ticks; 2]) -> Option<u64> {
        None
    }

    /// Adds to a snapshot that passes through every service, after each [`Service::measure`].
    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {}

    /// Keeps a snapshot.
    fn keep(&mut self, snapshot: Record<'_>) {}

    /// Keeps `count` snapshots that are `context` plus these metrics.
    fn keep_many(&mut self, context: Record<'_>, count: u64, metrics: &[Statistic]) {}

    /// Keeps the records of some [`crate::rows`], of at most 16 KiB.
    fn keep_rows(&mut self, rows: &[u8], count: u64) {
        crate::rows::read(rows, |record| self.keep(record));
    }

    /// Keeps the snapshots of a segment of the thread's journal.
    fn keep_segment(&mut self, segment: &Segment<'_>) {}

    /// Moves what it has kept to the [`Service`].
    fn hand_over(&mut self) {}
}
