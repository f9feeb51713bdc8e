//! What a format is told of a timeline. Times are nanoseconds since 1970, or since the start where that is not known.

use anyhow::Result;
use caliper_format::{Metadata, Record, RecordBuf, Value};

use super::{Activity, Name, Process};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TrackKind {
    /// The regions of a thread or a task.
    Thread,
    /// Other slices: those of an attribute that does not nest with regions, of the process, or of asynchronous events.
    Aside,
    /// A GPU's queue.
    Queue,
    Counter,
}

/// A row of the timeline. Its slices nest, and its times never go back.
#[derive(Clone, Debug)]
pub(crate) struct Track {
    /// They count from 0.
    pub index: usize,
    /// For a thread its number, and else a number that no thread has.
    pub id: u32,
    pub process: u32,
    /// The thread that it belongs to, or else the process.
    pub thread: u32,
    pub kind: TrackKind,
    pub name: String,
}

/// The values that describe an event.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a>(pub Record<'a>, pub &'a Metadata);

impl<'a> Arguments<'a> {
    pub fn iter(self) -> impl Iterator<Item = (&'a str, Value<'a>)> {
        self.0.values().map(|(attribute, value)| (self.1.attribute(attribute).name.as_str(), value))
    }
}

/// One end of a message of MPI.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Message<'a> {
    pub is_sent: bool,
    /// The rank at the other end, in the communicator.
    pub peer: u32,
    /// The communicator's ranks in the world, unless it is the world.
    pub members: Option<&'a [u32]>,
    pub tag: i64,
    pub size: u64,
    /// What both ends have, if they can be matched.
    pub flow: Option<u64>,
    /// When the call began, if there is a slice for it.
    pub call: Option<u64>,
    /// The time of its record. That of a send is when its call returns, and so later than the time that a sink is given.
    pub recorded: u64,
}

impl Message<'_> {
    /// As arguments.
    pub fn described(&self) -> [(&'static str, Value<'static>); 3] {
        let peer = if self.is_sent { "mpi.msg.dst" } else { "mpi.msg.src" };
        [(peer, self.peer.into()), ("mpi.msg.tag", self.tag.into()), ("mpi.msg.size", self.size.into())]
    }
}

/// A format. It gets one process after the other, and there one thread's tracks after the other's.
#[allow(unused_variables, reason = "the defaults leave out what a format has no place for")]
pub(crate) trait Sink {
    fn process(&mut self, process: &Process) -> Result<()> {
        Ok(())
    }

    /// Comes before the track's first event.
    fn track(&mut self, track: &Track) -> Result<()> {
        Ok(())
    }

    /// Comes after its last.
    fn track_ends(&mut self, track: &Track) -> Result<()> {
        Ok(())
    }

    fn begin(&mut self, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, track: &Track, span: [u64; 2], name: &Name, arguments: Arguments<'_>) -> Result<()>;

    fn instant(&mut self, track: &Track, time: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        Ok(())
    }

    fn counter(&mut self, track: &Track, time: u64, value: f64) -> Result<()> {
        Ok(())
    }

    fn message(&mut self, track: &Track, time: u64, message: &Message<'_>) -> Result<()> {
        Ok(())
    }

    /// The innermost slice has this id, if it is a call.
    fn identify(&mut self, track: &Track, id: u64) {}

    /// Work with this [`Activity::flow`] is launched, inside a slice that began at `call` if there is one.
    fn launch(&mut self, track: &Track, time: u64, id: u64, call: Option<u64>) -> Result<()> {
        Ok(())
    }

    /// A slice of a queue.
    fn activity(
        &mut self,
        track: &Track,
        span: [u64; 2],
        name: &Name,
        arguments: Arguments<'_>,
        activity: &Activity,
    ) -> Result<()> {
        self.begin(track, span[0], name, arguments)?;
        activity.flow().map_or(Ok(()), |id| self.arrival(track, span[0], id))?;
        self.end(track, span, name, Arguments(RecordBuf::default().view(), arguments.1))
    }

    /// Follows the begin of launched work.
    fn arrival(&mut self, track: &Track, time: u64, id: u64) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self) -> Result<()>;
}
