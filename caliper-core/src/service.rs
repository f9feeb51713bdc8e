//! What a service is. `docs/architecture.md` shows how to add one.

use std::sync::Arc;

use caliper_format::{Record, RecordBuf, Value};

use crate::journal::Segment;
use crate::settings::{Setting, Settings};
use crate::{Attribute, Channel, Description, Flush, Moment, Notice, Runtime};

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
    /// The channel's name.
    pub channel: &'a str,
    /// The channel's settings.
    pub settings: &'a Settings,
    /// See [`Channel::companion`].
    pub companion: Option<&'a Arc<Channel>>,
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

/// A metric's values in several snapshots.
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

    /// Fixes what the threads have handed over so far as the data of the coming flush.
    fn seal(&self) {}

    /// Gives the sealed records to `sink`. One that only ever adds records starts at `mark`, and advances it.
    fn records(&self, flush: &Flush<'_>, mark: &mut u64, sink: &mut dyn FnMut(Record<'_>)) {}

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

    /// Keeps the snapshots of a segment of the thread's journal.
    fn keep_segment(&mut self, segment: &Segment<'_>) {}

    /// Moves what it has kept to the [`Service`].
    fn hand_over(&mut self) {}
}
