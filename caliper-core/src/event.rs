//! What services are told about an annotation, and about a snapshot that is being taken.

use caliper_format::{NodeId, Properties, Record, RecordBuf, Type, Value};

use crate::clock::{Rate, Ticks, TimeUnit};
use crate::{Attribute, Node, NodeCache, Runtime, Sample};

/// What an annotation does to an attribute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// It adds a value inside the present one.
    Begin,
    /// It replaces the present value.
    Set,
    /// It removes the present value.
    End,
}

/// An annotation that is about to change a blackboard.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// What happens.
    pub kind: EventKind,
    /// To which attribute.
    pub attribute: &'static Attribute,
    /// The value that comes or goes.
    pub value: Value<'a>,
    /// When the value that goes came, or 0 if nobody read the clock then.
    pub began: Ticks,
    /// Whether the library ends a region that the program left open.
    pub is_unfinished: bool,
    /// Whether the library ends or begins a region at the edge of a collection window.
    pub is_clipped: bool,
    /// Whether it is a call that a hook has seen, which no blackboard holds and no region counts.
    pub is_call: bool,
    /// The branch that changes.
    pub(crate) branch: Option<&'static Node>,
    /// The node that is added to the tip of that branch, or taken from it.
    pub tip: Option<&'static Node>,
}

impl Event<'_> {
    /// Whether [`Event::began`] is a reading of the clock.
    pub fn has_begin_time(&self) -> bool {
        self.began > 1
    }

    /// As a channel sees it whose window has been open since `resumed`.
    #[inline]
    pub(crate) fn since(self, resumed: Ticks) -> Self {
        let goes = self.kind == EventKind::End || self.began != 0;
        Event { began: if goes { self.began.max(resumed) } else { 0 }, ..self }
    }
}

/// A snapshot that a channel's services have asked for, to come before that of the event itself.
#[derive(Debug, Default)]
pub(crate) struct Request {
    /// Whether it is to be kept, if there is one.
    pub is_kept: Option<bool>,
    pub values: RecordBuf,
}

/// An event as a channel's services hear of it.
#[derive(Debug)]
pub struct Notice<'a> {
    /// The annotation.
    pub event: Event<'a>,
    /// The thread's innermost region before it.
    pub region: Option<&'static Node>,
    /// The branches of another thread that the channel shows around the thread's own.
    pub around: &'a [NodeId],
    /// Whether its time has passed already, as that of a window's edge or of a team's end has.
    pub is_late: bool,
    /// The runtime.
    pub runtime: &'static Runtime,
    pub(crate) now: &'a mut Ticks,
    pub(crate) request: &'a mut Request,
}

impl Notice<'_> {
    /// The time of the event. Asking at a begin gives the end its [`Event::began`].
    pub fn now(&mut self) -> Ticks {
        if *self.now == 0 {
            *self.now = self.runtime.clock.now();
        }
        *self.now
    }

    /// Asks for a snapshot apart from any that the event triggers, and returns the values to add to it.
    pub fn snapshot(&mut self) -> &mut RecordBuf {
        self.now();
        self.request.is_kept = Some(true);
        &mut self.request.values
    }

    /// Makes the next snapshot's measurements start here.
    pub fn restart(&mut self) {
        self.now();
        self.request.is_kept.get_or_insert(false);
    }
}

/// Who is using a thread's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taker {
    /// The thread itself, in a call that the program has made to the library.
    Caller,
    /// The thread itself, at any point of the program. It must not call C code that allocates.
    Hook,
    /// Another thread, or a flush that replays the journal.
    Visitor,
}

/// The moment of a snapshot.
#[derive(Debug)]
pub struct Moment<'a> {
    /// The one reading of the clock that all channels share.
    pub now: Ticks,
    /// The time of the thread's previous snapshot in this channel, less any time for which that was inactive.
    pub previous: Ticks,
    /// When the channel was created.
    pub origin: Ticks,
    /// The annotation that triggered the snapshot, if one did.
    pub event: Option<Event<'a>>,
    /// The values that whoever asked for the snapshot has added to it.
    pub extra: Option<Record<'a>>,
    /// The earlier sample that the snapshot stands for, if it is not of the present.
    pub sample: Option<&'a Sample>,
    /// Who takes it.
    pub taker: Taker,
    /// Whether it goes to the channel's buffers.
    pub is_kept: bool,
    /// The runtime.
    pub runtime: &'static Runtime,
    /// Known where the snapshot goes straight to the output.
    pub(crate) rate: Option<Rate>,
    /// The thread's way to nodes of the tree.
    pub nodes: &'a mut NodeCache,
}

impl Moment<'_> {
    /// Adds a value of an attribute that has a [`Attribute::time_unit`].
    #[inline(always)]
    pub fn push_time(&self, attribute: &Attribute, ticks: Ticks, snapshot: &mut RecordBuf) {
        match (&self.rate, attribute.time_unit) {
            (Some(rate), Some(TimeUnit::Nanoseconds)) => {
                snapshot.push(attribute.id(), rate.convert(ticks, TimeUnit::Nanoseconds))
            }
            (Some(rate), Some(TimeUnit::Seconds)) => {
                snapshot.push(attribute.id(), rate.convert(ticks, TimeUnit::Seconds))
            }
            (Some(rate), Some(unit)) => push_converted(attribute, rate, ticks, unit, snapshot),
            _ => snapshot.push(attribute.id(), Value::Uint(ticks)),
        }
    }

    /// Adds the event as `event.begin#name=value` or the like. In the tree, that extends the branch that changes.
    #[inline]
    pub fn push_marker(&mut self, snapshot: &mut RecordBuf) {
        let Some(event) = &self.event else { return };
        let attribute = || event_attribute(event.attribute, event.kind, self.runtime).id();
        if event.attribute.has(Properties::AS_VALUE) {
            return snapshot.push(attribute(), event.value);
        }
        let mut make = || -> NodeId { self.nodes.child(&self.runtime.tree, event.branch, attribute(), event.value).id };
        let marker = match event.tip.map(|tip| &tip.markers[usize::from(event.kind == EventKind::End)]) {
            Some(known) => known.get().copied().unwrap_or_else(|| {
                let marker = make();
                *known.get_or_init(|| marker)
            }),
            None => make(),
        };
        // The marker takes the place of its branch, and goes last.
        let (mut carried, branch) = (marker, event.branch.map(|branch| branch.id));
        for id in snapshot.nodes.iter_mut().rev().filter(|_| branch.is_some()) {
            std::mem::swap(id, &mut carried);
            if Some(carried) == branch {
                return;
            }
        }
        snapshot.nodes.insert(if branch.is_some() { 0 } else { snapshot.nodes.len() }, carried);
    }
}

/// Out of line, so that the common units are told apart without a table of jumps.
#[inline(never)]
fn push_converted(attribute: &Attribute, rate: &Rate, ticks: Ticks, unit: TimeUnit, snapshot: &mut RecordBuf) {
    snapshot.push(attribute.id(), rate.convert(ticks, unit));
}

#[inline]
fn event_attribute(attribute: &'static Attribute, kind: EventKind, runtime: &Runtime) -> &'static Attribute {
    let known = &attribute.event_attributes[kind as usize];
    known.get().copied().unwrap_or_else(|| {
        let verb = ["begin", "set", "end"][kind as usize];
        let hidden = Properties::SKIP_EVENTS | Properties::HIDDEN;
        let source = runtime.tree.create_attribute(format!("cali.event.{verb}").as_bytes(), Type::Uint, hidden, &[]);
        let name = [b"event.", verb.as_bytes(), b"#", attribute.node.value.parts().2].concat();
        let properties =
            attribute.properties.without(Properties::NESTED | Properties::GLOBAL) | Properties::SKIP_EVENTS;
        let made = runtime.tree.create_attribute(
            &name,
            attribute.value_type,
            properties,
            &[(source, attribute.id().0.into())],
        );
        known.get_or_init(|| made)
    })
}
