//! A channel's plan: when it takes snapshots, what they have, and how they are kept.
//!
//! Each service gives a [`Declaration`], and the channel compiles them into one [`Plan`], which never changes. A
//! snapshot is then taken in one of three [modes](SnapshotMode), and all get its fields from [`Plan::values`].

use std::time::Duration;

use caliper_format::{NodeId, Properties, Record, RecordBuf, Value};

use crate::clock::Ticks;
use crate::event::{Event, EventKind};
use crate::tree::{Attribute, NodeCache, SharedTree};

type Test<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;
type EventTest = Box<dyn Fn(&Attribute, Option<Value<'_>>) -> bool + Send + Sync>;

/// A snapshot at each begin, set and end that a filter passes.
pub struct EventTrigger {
    /// Without a value, the question is about every number. The answer is cached.
    pub passes: EventTest,
    /// If there is one, only the names that it passes trigger, and all inside regions with those.
    pub branches: Option<Test<[u8]>>,
}

/// A snapshot at the begin and the end of a thread's outermost loop, and after each stretch of its iterations.
#[derive(Clone, Debug)]
pub struct IntervalTrigger {
    /// A stretch ends after so many, unless it is 0.
    pub iterations: u64,
    /// It also ends with the first iteration that ends so long after it began.
    pub time: Option<Duration>,
    /// If there are any, only loops whose names start with one of these count.
    pub loops: Vec<String>,
    /// The attribute for the number of iterations in a stretch.
    pub count: NodeId,
    /// The attribute for the first of them.
    pub first: NodeId,
    /// The attribute for the ticks since its previous snapshot, whatever others have come between.
    pub duration: NodeId,
}

/// A snapshot at the end of each iteration and of each loop.
#[derive(Clone, Copy, Debug)]
pub struct IterationTrigger {
    /// The attribute for an iteration's ticks.
    pub duration: NodeId,
    /// The attribute for the number of a loop's iterations.
    pub count: NodeId,
}

/// Where a time is measured from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The clock's own zero.
    Clock,
    /// The channel's creation.
    Channel,
    /// The thread's previous snapshot in the channel, less any time for which that was inactive.
    Previous,
    /// The begin of the value that ends. Other snapshots lack the field.
    Begin {
        /// Whether a set counts as the end of the value that it replaces.
        of_sets: bool,
        /// Whether only the ends of visits count, and not those of calls or of a runtime's constructs.
        of_visits_only: bool,
    },
}

impl Start {
    pub(crate) fn position(self) -> usize {
        match self {
            Start::Clock => 0,
            Start::Channel => 1,
            Start::Previous => 2,
            Start::Begin { .. } => 3,
        }
    }
}

/// Something that a service adds to each snapshot, and that the runtime can work out itself.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    /// The event, as `event.begin#name=value` or the like.
    Event,
    /// 1 at the end of each visit.
    Visit(&'static Attribute),
    /// The ticks since a start.
    Time(&'static Attribute, Start),
    /// What the service's [`crate::ThreadService::level`] gives.
    Level(&'static Attribute),
}

/// How a service keeps the snapshots of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Keeping {
    /// Not at all.
    #[default]
    Nothing,
    /// As statistics, so it can take many at once: [`crate::ThreadService::keep_many`].
    Statistics,
    /// In order, and it can take them as a journal: [`crate::ThreadService::keep_segment`].
    Trace,
    /// It has to see each as it is taken.
    Each,
}

/// Whether a service has [samples](crate::ThreadService::next_sample).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Samples {
    /// It has none.
    #[default]
    None,
    /// It calls [`crate::Thread::wake`] when there is one.
    Announced,
    /// It cannot tell when there is one, so it is asked before each event.
    Polled,
}

/// Something that a channel is to hear of or take part in, such as the heap's blocks. Its module has it as a static, and
/// asks each channel whether it [has](Plan::has) it. The text only describes it.
#[derive(Debug)]
pub struct Topic(pub &'static str);

/// All that a service does in its channel. The default is nothing.
#[derive(Default)]
pub struct Declaration {
    /// It triggers at events.
    pub events: Option<EventTrigger>,
    /// It triggers after stretches of iterations.
    pub intervals: Option<IntervalTrigger>,
    /// It triggers after each iteration.
    pub iterations: Option<IterationTrigger>,
    /// It triggers by sampling.
    pub samples: Samples,
    /// What it adds to each snapshot.
    pub fields: Vec<Field>,
    /// Whether its `measure` has to run at each snapshot. That rules the quick path out.
    pub measures: bool,
    /// How it keeps snapshots.
    pub keeps: Keeping,
    /// For statistics: the attributes that are stored as values and tell snapshots apart.
    pub keys: Option<Test<Attribute>>,
    /// Whether its records are the snapshots themselves, so that those of no thread go to it too.
    pub is_buffer: bool,
    /// Whether a later flush can give other records in place of those that an earlier one gave.
    pub revises_records: bool,
    /// Whether it writes output at a flush.
    pub writes: bool,
    /// Whether it implements [`crate::ThreadService::on_hook_event`].
    pub hears_hooks: bool,
    /// What the channel is to hear of for it.
    pub topics: Vec<&'static Topic>,
    /// How often [`crate::Service::tick`] is due.
    pub tick: Option<Duration>,
}

impl Declaration {
    /// That of a service which only makes its channel hear of something.
    pub fn of_topics(topics: impl IntoIterator<Item = &'static Topic>) -> Declaration {
        Declaration { topics: topics.into_iter().collect(), ..Declaration::default() }
    }
}

/// How a channel's snapshots at events are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SnapshotMode {
    /// As statistics in the thread's tallies.
    Tally,
    /// As entries in the thread's journal, which a flush replays.
    Journal,
    /// One by one, through every service.
    General,
}

/// The blackboards that a channel's snapshots show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Scopes {
    pub thread: bool,
    pub process: bool,
    pub channel: bool,
}

/// The innermost node of the regions and of the unaligned values, first of the thread and then of the process. An
/// empty branch has [`NO_NODE`].
pub(crate) type Tips = [NodeId; 4];

/// The tree's first node is that of a type, and so is in no branch of a blackboard.
pub const NO_NODE: NodeId = NodeId(0);

/// What a field's value is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Quantity {
    One,
    Since(Start),
    /// That of the service at this position.
    Level(usize),
}

/// The declarations of a channel's services, compiled.
pub struct Plan {
    /// The time of offset 0.
    pub origin: Ticks,
    pub(crate) mode: SnapshotMode,
    pub(crate) scopes: Scopes,
    pub(crate) events: Option<EventTrigger>,
    pub(crate) intervals: Option<IntervalTrigger>,
    pub(crate) iterations: Option<IterationTrigger>,
    pub(crate) samples: Samples,
    pub(crate) marks_events: bool,
    fields: Vec<(&'static Attribute, Quantity)>,
    keys: Option<Test<Attribute>>,
    topics: Vec<&'static Topic>,
    /// What is left of each service's own.
    pub(crate) declarations: Vec<Declaration>,
}

impl Plan {
    pub(crate) fn compile(mut declarations: Vec<Declaration>, scopes: Scopes, origin: Ticks) -> Plan {
        let all_fields =
            || (0..).zip(&declarations).flat_map(|(at, own)| own.fields.iter().map(move |field| (at, field)));
        let fields = all_fields().filter_map(|(service, field)| match *field {
            Field::Event => None,
            Field::Visit(attribute) => Some((attribute, Quantity::One)),
            Field::Time(attribute, start) => Some((attribute, Quantity::Since(start))),
            Field::Level(attribute) => Some((attribute, Quantity::Level(service))),
        });
        let mut plan = Plan {
            origin,
            mode: SnapshotMode::General,
            scopes,
            marks_events: all_fields().any(|(_, field)| matches!(field, Field::Event)),
            fields: fields.collect(),
            samples: declarations.iter().map(|own| own.samples).max().unwrap_or_default(),
            topics: declarations.iter().flat_map(|own| own.topics.iter().copied()).collect(),
            events: declarations.iter_mut().find_map(|own| own.events.take()),
            intervals: declarations.iter_mut().find_map(|own| own.intervals.take()),
            iterations: declarations.iter_mut().find_map(|own| own.iterations.take()),
            keys: declarations.iter_mut().find_map(|own| own.keys.take()),
            declarations,
        };
        plan.mode = plan.cheapest_mode();
        plan
    }

    fn cheapest_mode(&self) -> SnapshotMode {
        let keeps = |how| self.declarations.iter().any(|own| own.keeps == how);
        let can_be_tallied = |&(attribute, quantity): &(&Attribute, Quantity)| match quantity {
            Quantity::Since(Start::Clock | Start::Channel) => !self.matters(attribute),
            _ => !self.is_key(attribute),
        };
        match (keeps(Keeping::Statistics), keeps(Keeping::Trace), self.levels().count()) {
            _ if keeps(Keeping::Each) || self.declarations.iter().any(|own| own.measures) => SnapshotMode::General,
            (true, false, 0 | 1) if self.fields.iter().all(can_be_tallied) => SnapshotMode::Tally,
            // A journal's reader takes each value from the snapshots before.
            (false, true, 0) if self.scopes.thread && self.scopes.process => SnapshotMode::Journal,
            _ => SnapshotMode::General,
        }
    }

    /// Whether a service has asked for this.
    #[inline]
    pub fn has(&self, topic: &'static Topic) -> bool {
        self.topics.iter().any(|own| std::ptr::eq(*own, topic))
    }

    /// Whether it has a service that writes output.
    pub fn writes(&self) -> bool {
        self.declarations.iter().any(|own| own.writes)
    }

    pub(crate) fn is_profile(&self) -> bool {
        self.declarations.iter().any(|own| own.keeps == Keeping::Statistics)
    }

    pub(crate) fn is_trace(&self) -> bool {
        self.declarations.iter().any(|own| own.keeps == Keeping::Trace)
    }

    /// Whether its records only ever grow in number, so that a flush can go on where an earlier one stopped.
    pub fn only_appends(&self) -> bool {
        !self.declarations.iter().any(|own| own.revises_records)
    }

    /// For each service that has ticks: its position, and how often they are due.
    pub fn ticks(&self) -> impl Iterator<Item = (usize, Duration)> {
        (0..).zip(&self.declarations).filter_map(|(service, own)| Some((service, own.tick?)))
    }

    /// The positions of the services that have a level.
    pub(crate) fn levels(&self) -> impl Iterator<Item = usize> {
        self.fields.iter().filter_map(|field| if let Quantity::Level(service) = field.1 { Some(service) } else { None })
    }

    pub(crate) fn has_times(&self) -> bool {
        self.fields.iter().any(|(_, quantity)| matches!(quantity, Quantity::Since(_)))
    }

    pub(crate) fn has_durations(&self) -> bool {
        self.fields.iter().any(|(_, quantity)| matches!(quantity, Quantity::Since(Start::Previous)))
    }

    pub(crate) fn has_inclusive_times(&self) -> bool {
        self.fields.iter().any(|(_, quantity)| matches!(quantity, Quantity::Since(Start::Begin { .. })))
    }

    pub(crate) fn has_loop_trigger(&self) -> bool {
        self.intervals.is_some() || self.iterations.is_some()
    }

    fn is_key(&self, attribute: &Attribute) -> bool {
        self.keys.as_ref().is_some_and(|is_key| is_key(attribute))
    }

    #[inline]
    pub(crate) fn has_key_in(&self, record: Record<'_>, tree: &SharedTree) -> bool {
        self.keys.is_some() && record.value_types().any(|(id, _)| self.is_key(tree.attribute(id)))
    }

    /// Whether statistics depend on an attribute that is stored as a value.
    pub(crate) fn matters(&self, attribute: &Attribute) -> bool {
        attribute.has(Properties::AGGREGATABLE) || self.is_key(attribute)
    }

    /// Makes `snapshot` what the channel shows of the blackboards. `rest` has the values, and the channel's own nodes.
    /// Returns whether the thread's own regions lie inside others.
    #[inline]
    pub(crate) fn capture(&self, tips: Tips, outer: NodeId, rest: Record<'_>, snapshot: &mut RecordBuf) -> bool {
        let (Scopes { thread, process, .. }, [regions, unaligned, shared_regions, shared_unaligned]) =
            (self.scopes, tips);
        let push = |snapshot: &mut RecordBuf, id, is_shown| {
            if is_shown && id != NO_NODE {
                snapshot.nodes.push(id);
            }
        };
        snapshot.clear();
        push(snapshot, regions, thread);
        push(snapshot, outer, true);
        push(snapshot, shared_regions, process);
        push(snapshot, shared_unaligned, process);
        snapshot.extend(rest);
        push(snapshot, unaligned, thread);
        outer != NO_NODE || process && shared_regions != NO_NODE
    }

    /// Adds the event to its snapshot, if that is a field. `is_nested` is what [`Plan::capture`] has returned.
    #[inline]
    pub(crate) fn mark(
        &self,
        event: &Event<'_>,
        is_nested: bool,
        tree: &SharedTree,
        nodes: &mut NodeCache,
        snapshot: &mut RecordBuf,
    ) {
        if self.marks_events {
            let branch = event.branch.filter(|_| self.scopes.thread || event.is_call);
            Event { branch, ..*event }.push_marker(is_nested, tree, nodes, snapshot);
        }
    }

    /// Makes one branch of the thread's regions and its outer context, once the snapshot has its event. Other readers
    /// than ours take a path from one branch only.
    #[inline]
    pub(crate) fn join(outer: NodeId, tree: &SharedTree, nodes: &mut NodeCache, snapshot: &mut RecordBuf) {
        if outer != NO_NODE && snapshot.nodes.get(1) == Some(&outer) && !crate::memory::is_short() {
            snapshot.nodes[1] = nodes.join(tree, tree.get(snapshot.nodes[0]), tree.get(outer)).id;
            snapshot.nodes.remove(0);
        }
    }

    /// Whether an event is of something that is visited. Anything else would add to the region around it.
    #[inline]
    fn has_visits(event: &Event<'_>) -> bool {
        !event.is_call && event.attribute.has_visits()
    }

    /// The other fields that the snapshot of an event has, or one with no event.
    #[inline]
    pub(crate) fn values(&self, event: Option<&Event<'_>>) -> impl Iterator<Item = (&'static Attribute, Quantity)> {
        self.fields.iter().copied().filter(move |(_, quantity)| match *quantity {
            Quantity::One => {
                event.is_some_and(|event| event.kind == EventKind::End && !event.is_clipped && Self::has_visits(event))
            }
            Quantity::Since(Start::Begin { of_sets, of_visits_only }) => event.is_some_and(|event| {
                event.began >= self.origin
                    && !event.is_yield
                    && (event.kind == EventKind::End || of_sets)
                    && (!of_visits_only || Self::has_visits(event))
            }),
            _ => true,
        })
    }

    /// The times that fields count from, by [`Start::position`].
    #[inline(always)]
    pub(crate) fn starts(&self, previous: Ticks, began: Ticks) -> [Ticks; 4] {
        [0, self.origin, previous, began]
    }
}
