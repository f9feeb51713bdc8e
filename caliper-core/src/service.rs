//! What a service is. `docs/services.md` shows how to add one.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use caliper_format::{Record, RecordBuf, Value};

use crate::journal::Segment;
use crate::settings::{Setting, Settings};
use crate::{
    Attribute, BlockNotice, Cause, Channel, Description, Flush, Moment, Notice, Runtime, Sample, State, Taker, Thread,
};

/// A service's entry in the registry.
#[derive(Clone, Copy, Debug)]
pub struct ServiceSpec {
    /// Its name in `CALI_SERVICES_ENABLE`.
    pub name: &'static str,
    /// One sentence for the reference.
    pub description: &'static str,
    /// The settings that it reads.
    pub settings: &'static [Setting],
    /// Makes one for a channel, or says why it cannot.
    pub create: fn(&Setup<'_>) -> Result<Box<dyn Service>, String>,
}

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

impl Setup<'_> {
    /// Whether the channel's settings ask for another service.
    pub fn has(&self, service: &ServiceSpec) -> bool {
        self.settings.services().iter().any(|name| name == service.name)
    }
}

/// What a service promises about itself. A channel gets a quick path if all its services' promises allow one.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// It triggers as its [`Service::verdict`] says. Its [`Service::measure`] depends on the [`Moment`] alone, and
    /// adds `region.count` at each end and, unless it `marks` events, nothing more.
    Trigger {
        /// Whether it adds the event to the snapshot.
        marks: bool,
    },
    /// Its [`Service::measure`] depends on the [`Moment`] alone.
    Timer {
        /// The attribute that gets the time since the previous snapshot.
        duration: Option<&'static Attribute>,
        /// Whether it adds any other value that is aggregated.
        adds_metrics: bool,
    },
    /// It keeps statistics, and implements [`ThreadService::keep_many`].
    Profile,
    /// It keeps each snapshot, and implements [`ThreadService::keep_segment`].
    Trace,
    /// It writes at a flush, and does nothing else.
    Output,
    /// It neither adds to the snapshots of other services nor keeps them.
    Aside,
    /// No promise: it sees every snapshot as it is taken.
    Other,
}

/// What a service asks for besides annotations and snapshots. A channel has the needs of all its services.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs(u32);

impl Needs {
    /// It implements [`ThreadService::track`].
    pub const BLOCKS: Needs = Needs(1);
    /// The channel is to hear of the heap's blocks too, and not only of those that the program names.
    pub const HEAP: Needs = Needs(2);
    /// The channel is to hear of input and output.
    pub const IO: Needs = Needs(4);
    /// It implements [`ThreadService::next_sample`], and calls [`Thread::wake`] when there is one.
    pub const SAMPLES: Needs = Needs(8);
    /// The same, but it cannot tell when there is one, so it is asked before each event that its verdict lets through.
    pub const UNANNOUNCED_SAMPLES: Needs = Needs(8 | 16);
    /// It implements [`ThreadService::hear`] for the messages of MPI.
    pub const MESSAGES: Needs = Needs(32);
    /// Its output is made with the other ranks of MPI, so it cannot wait for the exit.
    pub const RANKS: Needs = Needs(64);
    /// The channel is to be written when MPI is finalized.
    pub const FINALIZE: Needs = Needs(128);
    /// The snapshots of a thread in a [`crate::Team`] are to show the regions around that.
    pub const TEAMS: Needs = Needs(256);
    /// The channel is to hear of the kernels of AMD's GPUs, and of their copies.
    pub const ROCM: [Needs; 2] = [Needs(1 << 9), Needs(1 << 10)];
    /// The same for NVIDIA's.
    pub const CUDA: [Needs; 2] = [Needs(1 << 11), Needs(1 << 12)];
    /// The channel is to have a snapshot of each launch of those.
    pub const LAUNCHES: Needs = Needs(1 << 13);
    /// The snapshots of a worker are to show the main thread's regions around its own.
    pub const NESTING: Needs = Needs(1 << 14);

    /// Whether all of these are among them.
    #[inline]
    pub fn has(self, needs: Needs) -> bool {
        self.0 & needs.0 == needs.0
    }

    /// Both together.
    pub fn with(self, needs: Needs) -> Needs {
        Needs(self.0 | needs.0)
    }
}

/// Adds to the records of one flush, just before they are written.
pub type Amender<'a> = Box<dyn FnMut(&mut RecordBuf) + 'a>;

/// What a service does about the events of one attribute and value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Nothing.
    Ignore,
    /// It triggers a snapshot at each.
    Trigger,
    /// It depends, so each must take the general path.
    Ask,
}

/// A metric's values in several snapshots. For a signed attribute, the numbers are their bits.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct Statistic {
    pub attribute: &'static Attribute,
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
}

/// A channel's instance of a service. Any thread may call it.
#[allow(unused_variables, reason = "the defaults do nothing")]
pub trait Service: Send + Sync {
    /// See [`Role`].
    fn role(&self) -> Role {
        Role::Other
    }

    /// See [`Needs`].
    fn needs(&self) -> Needs {
        Needs::default()
    }

    /// How often [`Service::tick`] is due.
    fn tick_interval(&self) -> Option<Duration> {
        None
    }

    /// Runs on the library's own thread while the channel is active.
    fn tick(&self, channel: &Channel) {}

    /// Sees a thread's state when that first finds the channel active, or active again.
    fn greet(&self, state: &mut State) {}

    /// See [`Verdict`]. The answer is cached. Without a value, the question is about every integer.
    fn verdict(&self, attribute: &Attribute, value: Option<Value<'_>>) -> Verdict {
        Verdict::Ignore
    }

    /// Whether the program's asynchronous events become snapshots.
    fn takes_async_events(&self) -> bool {
        false
    }

    /// Whether a later flush can give other records in place of those that an earlier one gave.
    fn revises_records(&self) -> bool {
        false
    }

    /// Adds to a snapshot.
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {}

    /// The part that works on one thread, if the service has one.
    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        None
    }

    /// Whether it keeps snapshots for a flush. See [`Channel::buffers`].
    fn is_buffer(&self) -> bool {
        matches!(self.role(), Role::Profile | Role::Trace)
    }

    /// Before a flush, and outside all locks of the runtime: brings in what a device or another library still has.
    fn drain(&self, cause: Cause) {}

    /// Fixes what the threads have handed over so far as the data of the coming flush.
    fn seal(&self) {}

    /// Whether there are any sealed records.
    fn has_records(&self) -> bool {
        false
    }

    /// Gives the sealed records to `sink`. One that only ever adds records starts at `mark`, and advances it.
    fn records(&self, flush: &Flush<'_>, mark: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {}

    /// What it adds to the records of a flush, if anything.
    fn amender<'a>(&'a self, flush: &'a Flush<'_>) -> Option<Amender<'a>> {
        None
    }

    /// Adds facts about the run to the output's globals.
    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {}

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
    fn start(&mut self, thread: &'static Thread, taker: Taker) {}

    /// Gives the oldest sample that is to become a snapshot, if there is one. The blackboard has not changed since.
    fn next_sample(&mut self, sample: &mut Sample) -> bool {
        false
    }

    /// Hears that a block of memory comes or goes. It can ask for a snapshot by filling in that of the notice.
    fn track(&mut self, notice: &mut BlockNotice<'_>) {}

    /// Hears what a hook has to [tell](State::tell). It can ask for a snapshot by adding values for it.
    fn hear(&mut self, news: &dyn Any, snapshot: &mut RecordBuf) {}

    /// Hears of an event, unless all verdicts on it allow a quick path. Returns whether it triggers a snapshot.
    fn triggers(&mut self, notice: &mut Notice<'_>) -> bool {
        false
    }

    /// Adds to a snapshot, after every [`Service::measure`]. Only for [`Role::Other`].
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
