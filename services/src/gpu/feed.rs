//! Turns activities into the records of one channel.

use caliper_core::clock::Ticks;
use caliper_core::rows::Rows;
use caliper_core::{Attribute, Channel, Runtime, Summary, ThreadService};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};
use hashbrown::HashMap;

use super::activity::{Activity, CounterValue, Kind, Names, SIZES, Work};
use super::origin::{self, Origin};
use super::timebase::Conversion;
use crate::trace::spans::Lane;

/// A trace keeps so many different sizes of kernels in the tree, which never shrinks, and further ones in the records.
const MOST_SHAPES: usize = 1 << 14;

/// The work of one kind from one origin.
struct Group {
    key: (u32, Work),
    /// The origin's branches, after the one that describes the work. It is empty if the channel does not want it.
    nodes: Vec<NodeId>,
    /// For a trace: the latest sizes, and their pattern in the present rows.
    pattern: Option<([u64; 8], usize)>,
    /// The position of its queue.
    lane: usize,
    /// For a profile: of the durations and of the amounts, since the last flush.
    tallies: [Summary; 2],
}

struct Attributes {
    span: [NodeId; 2],
    duration: &'static Attribute,
    count: Option<&'static Attribute>,
    amounts: [&'static Attribute; 2],
    correlation: NodeId,
    sizes: [NodeId; 8],
}

pub(super) struct Feed {
    runtime: &'static Runtime,
    pub channel: u64,
    names: &'static Names,
    attributes: Attributes,
    buffers: Vec<Box<dyn ThreadService>>,
    /// Whether each activity is a record.
    is_trace: bool,
    /// By kind: whether the channel wants it.
    kinds: [bool; 2],
    has_counters: bool,
    /// The time of offset 0.
    start: Ticks,
    /// The places of each queue, and when its latest work has ended by the vendor's clock.
    lanes: Vec<([u64; 4], u64)>,
    positions: HashMap<(u32, Work), usize>,
    /// Positions by a hash that is quick to make.
    recent: [usize; 256],
    groups: Vec<Group>,
    rows: Rows,
    /// The groups that have patterns.
    patterned: Vec<usize>,
    shapes: HashMap<(NodeId, [u64; 8]), NodeId>,
    record: RecordBuf,
}

fn describing(runtime: &Runtime, name: &str, value_type: Type) -> NodeId {
    runtime.tree.create_attribute(name.as_bytes(), value_type, Properties::SKIP_EVENTS | Properties::THREAD, &[]).id()
}

impl Feed {
    pub fn new(runtime: &'static Runtime, channel: &Channel, names: &'static Names, kinds: [bool; 2]) -> Feed {
        let value = |name| runtime.tree.create_measurement(name, Type::Uint, Properties::DEFAULT);
        let metric = |name| runtime.tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE);
        let attributes = Attributes {
            span: names.span.map(|name| value(name).id()),
            duration: metric(names.duration),
            count: names.count.map(metric),
            amounts: [value(names.amounts[0]), metric(names.amounts[1])],
            correlation: value("gpu.correlation.id").id(),
            sizes: SIZES.map(|name| describing(runtime, name, Type::Uint)),
        };
        let (is_trace, buffers) = (channel.plan.has(&origin::LAUNCHES), channel.buffers());
        let (lanes, positions, groups, shapes, record, rows, patterned) = Default::default();
        Feed {
            runtime,
            channel: channel.id,
            names,
            attributes,
            buffers,
            is_trace,
            kinds,
            has_counters: channel.plan.has(&origin::COUNTERS),
            start: channel.plan.origin,
            lanes,
            positions,
            recent: [0; 256],
            groups,
            rows,
            patterned,
            shapes,
            record,
        }
    }

    fn has(&self, origin: Option<&Origin>) -> bool {
        origin.is_none_or(|origin| origin.channels.contains(&self.channel))
    }

    /// The branches of some work: the one that describes it, and those of its launch.
    fn branches(&self, origin: Option<&Origin>, work: Work) -> Vec<NodeId> {
        let (runtime, mut description) = (self.runtime, None);
        let mut add = |name: &str, value: Value<'_>| {
            let attribute = describing(runtime, name, value.value_type());
            description = Some(runtime.tree.child(description, attribute, value));
        };
        (self.names.describe)(&work, &mut add);
        let places = self.names.places.iter().zip(work.places).filter(|(_, place)| *place != Work::NOWHERE);
        places.for_each(|(name, place)| add(name, place.into()));
        if self.is_trace && work.kind == Kind::Kernel {
            add("gpu.kernel.id", work.subject.into());
        }
        if let Some(origin) = origin.filter(|_| self.is_trace) {
            add("os.tid", Value::Int(origin.thread.into()));
        }
        let context = origin.into_iter().flat_map(|origin| &origin.context).copied();
        let main = origin.filter(|_| !self.is_trace).and_then(|origin| crate::pthread::if_main(runtime, origin.thread));
        description.map(|node| node.id).into_iter().chain(context).chain(main).collect()
    }

    #[cold]
    fn add_group(&mut self, number: u32, work: Work) -> usize {
        let origin = origin::get(number);
        let nodes =
            if self.kinds[work.kind as usize] && self.has(origin) { self.branches(origin, work) } else { Vec::new() };
        let lane = self.lanes.iter().position(|(places, _)| *places == work.places).unwrap_or(self.lanes.len());
        self.lanes.extend((lane == self.lanes.len()).then_some((work.places, 0)));
        let group = Group { key: (number, work), nodes, pattern: None, lane, tallies: Default::default() };
        self.groups.push(group);
        *self.positions.entry((number, work)).or_insert(self.groups.len() - 1)
    }

    /// Defines the pattern of a group's rows with these sizes.
    #[cold]
    fn add_pattern(&mut self, position: usize, sizes: [u64; 8]) -> usize {
        let (tree, group, attributes) = (self.runtime.tree, &mut self.groups[position], &self.attributes);
        let (kind, key, named) = (group.key.1.kind, (group.nodes[0], sizes), attributes.sizes.into_iter().zip(sizes));
        self.record.clear();
        self.record.nodes.extend_from_slice(&group.nodes);
        if kind == Kind::Kernel && (self.shapes.len() < MOST_SHAPES || self.shapes.contains_key(&key)) {
            let add = || {
                named
                    .fold(tree.get(key.0), |outer, (attribute, size)| tree.child(Some(outer), attribute, size.into()))
                    .id
            };
            self.record.nodes[0] = *self.shapes.entry(key).or_insert_with(add);
        } else if kind == Kind::Kernel {
            named.for_each(|(attribute, size)| self.record.push(attribute, size.into()));
        }
        if let Some(count) = attributes.count {
            self.record.push(count.id(), Value::Uint(1));
        }
        let ([start, end], amount) = (attributes.span, attributes.amounts[kind as usize].id());
        let pattern = self
            .rows
            .define(self.record.view(), &[start, end, attributes.duration.id(), amount, attributes.correlation]);
        self.patterned.push(position);
        group.pattern.insert((sizes, pattern)).1
    }

    fn give_rows(&mut self) {
        if let (rows, count @ 1..) = self.rows.written() {
            self.buffers.iter_mut().for_each(|buffer| buffer.keep_rows(rows, count));
        }
        self.rows.clear();
        self.patterned.drain(..).for_each(|position| self.groups[position].pattern = None);
    }

    #[inline]
    pub fn take(&mut self, activity: &Activity, conversion: &mut Conversion<'_>) {
        let Activity { origin, work, span: [began, ended], .. } = *activity;
        let hash = (u64::from(origin) << 24 ^ work.subject << 12 ^ work.places[1]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = (hash >> 56) as usize;
        if self.groups.get(self.recent[slot]).is_none_or(|group| group.key.0 != origin || group.key.1 != work) {
            self.recent[slot] =
                self.positions.get(&(origin, work)).copied().unwrap_or_else(|| self.add_group(origin, work));
        }
        let (position, duration) = (self.recent[slot], ended.saturating_sub(began));
        let group = &mut self.groups[position];
        if group.nodes.is_empty() {
            return;
        } else if !self.is_trace {
            group.tallies[0].add(duration as i64);
            return group.tallies[1].add(activity.amount as i64);
        }
        let latest = group.pattern.as_ref().filter(|(sizes, _)| *sizes == activity.sizes).map(|(_, pattern)| *pattern);
        let pattern = latest.unwrap_or_else(|| self.add_pattern(position, activity.sizes));
        let (start, number) = (conversion.ticks(began).saturating_sub(self.start), self.groups[position].lane);
        let lane = Lane { number, follows: std::mem::replace(&mut self.lanes[number].1, ended) <= began };
        self.rows.push(pattern, [start, lane.packed(), duration, activity.amount, activity.correlation]);
        if self.rows.written().0.len() > 15 << 10 {
            self.give_rows();
        }
    }

    /// Makes a record of each value.
    pub fn take_counters(&mut self, origin: u32, work: Work, dispatch: u64, values: &[CounterValue<'_>]) {
        let (tree, origin) = (self.runtime.tree, origin::get(origin));
        if !self.has_counters || !self.has(origin) {
            return;
        }
        let branches = self.branches(origin, work);
        for CounterValue { attribute, dimensions, value } in values {
            let within = |outer, &(name, place): &(&str, u64)| {
                tree.child(Some(outer), describing(self.runtime, name, Type::Uint), place.into())
            };
            let attribute = tree.create_measurement(attribute, Type::Double, Properties::AGGREGATABLE);
            self.record.clear();
            self.record.nodes.extend_from_slice(&branches);
            self.record.nodes[0] = dimensions.iter().fold(tree.get(branches[0]), within).id;
            self.record.push(self.attributes.amounts[0].id(), dispatch.into());
            self.record.push(attribute.id(), Value::Double(*value));
            self.buffers.iter_mut().for_each(|buffer| buffer.keep(self.record.view()));
        }
    }

    /// Gives the channel's buffers all that has been taken.
    pub fn hand_over(&mut self) {
        self.give_rows();
        for group in self.groups.iter_mut().filter(|group| group.tallies[0].count > 0) {
            let [durations @ Summary { count, .. }, amounts] = std::mem::take(&mut group.tallies);
            let statistics = [
                Some((self.attributes.duration.id(), durations)),
                self.attributes.count.map(|attribute| (attribute.id(), Summary::ones(count))),
                (group.key.1.kind == Kind::Copy).then_some((self.attributes.amounts[1].id(), amounts)),
            ];
            let statistics: Vec<_> = statistics.into_iter().flatten().collect();
            self.record.clear();
            self.record.nodes.extend_from_slice(&group.nodes);
            self.buffers.iter_mut().for_each(|buffer| buffer.keep_many(self.record.view(), count, &statistics));
        }
        self.buffers.iter_mut().for_each(|buffer| buffer.hand_over());
    }
}
