//! What a record means on a timeline, and the names of slices.

use std::rc::Rc;

use caliper_core::EventKind;
use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, RecordBuf, Tree, Type, Value, names};
use hashbrown::HashMap;

use super::clues::{self, marked};
use super::domain::{Domain, SAMPLED};
use super::pairing::{Context, Item};
use super::roles::{Field, Roles, nanoseconds, prefer};
use super::samples;

/// The name of a slice or of an instant.
#[derive(Debug)]
pub(crate) struct Name {
    /// They count from 0.
    pub id: u32,
    pub text: String,
    /// The attribute that it is a value of.
    pub category: Rc<str>,
    pub domain: Domain,
    /// The first cell of its rows.
    pub label: &'static str,
    pub(super) subject: u32,
}

/// An attribute that has events, or names spans or instants.
#[derive(Debug)]
pub(super) struct Subject {
    pub name: Rc<str>,
    pub is_region: bool,
    /// Whether it nests with the thread's regions, so that it needs no track of its own.
    pub is_main: bool,
    /// The name of its slices that have a number for a value.
    numbered: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Role {
    Event(EventKind, u32),
    /// It names a span or an instant. Lower numbers are preferred.
    Title(u8, u32),
    /// It is the text of such a name, whatever its value.
    Fixed(u8, u32),
    SpanLength,
    Sample,
    /// Whether the message is sent.
    Peer(bool),
    Tag,
    Size,
    Members,
    Communicator,
    /// The id of a call to a GPU's runtime, and whether that launches work.
    Call(bool),
    /// The record adds nothing to what a later one says.
    Void,
    Counter,
    Argument,
    /// It is an argument at an end too.
    Remark,
}

/// What a whole branch means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tip {
    Silent,
    /// With the subject, and the node that has its text.
    Event(EventKind, u32, NodeId),
    Other,
}

impl Tip {
    fn of(tip: NodeId, roles: &Roles<Role>, metadata: &Metadata) -> Tip {
        let mut telling = roles.branch(tip, metadata);
        let Some(id) = telling.next() else { return Tip::Silent };
        let node = metadata.node(id);
        match (roles.of(node.attribute, metadata), node.value, telling.next()) {
            (Some(Role::Event(kind, subject)), Value::String(_), None) => Tip::Event(kind, subject, id),
            _ => Tip::Other,
        }
    }
}

/// The parts of a record. Its arguments and counters are kept in [`Meanings`].
#[derive(Default)]
pub(super) struct Meaning<'a> {
    pub event: Option<(EventKind, u32, Field<'a>)>,
    pub title: Option<(u8, (u32, Option<Field<'a>>))>,
    pub span_length: Option<u64>,
    pub peer: Option<(bool, i64)>,
    pub tag: i64,
    pub size: u64,
    pub members: Option<&'a [u8]>,
    /// The id that all its ranks have for it.
    pub communicator: Option<i64>,
    pub call: Option<(u64, bool)>,
    pub is_void: bool,
    pub is_sample: bool,
}

pub(super) struct Meanings<'a> {
    metadata: &'a Metadata,
    roles: Roles<Role>,
    /// By node.
    tips: Vec<Tip>,
    /// With the subject.
    regions: Roles<u32>,
    /// With the position in [`samples::FRAMES`].
    frames: Roles<usize>,
    pub subjects: Vec<Subject>,
    pub names: Vec<Name>,
    by_text: HashMap<(u32, String), u32>,
    /// One more than the name of each node, or 0.
    by_node: Vec<u32>,
    /// Of the latest record.
    pub arguments: RecordBuf,
    pub remarks: RecordBuf,
    pub counters: Vec<(NodeId, f64)>,
}

fn role(attribute: &Attribute, metadata: &Metadata, subject: &mut impl FnMut(&str) -> u32) -> Option<Role> {
    let (name, has) = (attribute.name.as_str(), |flags| attribute.properties.has(flags));
    Some(match name {
        "event.duration.ns" | "cupti.activity.duration" | "rocm.activity.duration" => Role::SpanLength,
        "async.end" | "cupti.kernel.name" | "cupti.memcpy.kind" | "rocm.kernel.name" => Role::Title(0, subject(name)),
        "cupti.activity.kind" | "rocm.activity" => Role::Title(1, subject(name)),
        samples::PC => Role::Sample,
        "mpi.coll.type" => Role::Fixed(1, subject("collective")),
        "mpi.msg.dst" | "mpi.msg.src" => Role::Peer(name == "mpi.msg.dst"),
        "mpi.msg.tag" => Role::Tag,
        "mpi.msg.size" => Role::Size,
        "mpi.comm.list" => Role::Members,
        "mpi.comm.id" => Role::Communicator,
        "async.begin" | "mpi.probe.src.world" | "mpi.coll.completed" | names::TASK_RESUMED => Role::Void,
        "mpi.order" | "mpi.recv.age.ns" => return None,
        "gpu.launch.id" | "gpu.call.id" => Role::Call(name == "gpu.launch.id"),
        "rocm.bytes" | "cupti.memcpy.bytes" | "gpu.correlation.id" => Role::Argument,
        "rocm.activity.count"
        | "rocm.endtime"
        | "cupti.activity.end"
        | "rocm.host.duration"
        | "cupti.host.duration" => return None,
        "region.unfinished" | "region.clipped" => Role::Remark,
        "mpi.call.id" | "mpi.send.count" | "mpi.recv.count" | "mpi.coll.count" | "pthread.is_master" => return None,
        _ if marked(name).is_some() => match marked(name)? {
            (_, "pthread.id" | "pthread.is_master" | "mpi.rank") => Role::Void,
            (kind, marked) => Role::Event(kind, subject(marked)),
        },
        _ if name.starts_with("cali.")
            || name.ends_with("callpath.address")
            || clues::clue(attribute, metadata).is_some() =>
        {
            return None;
        }
        _ if has(Properties::GLOBAL)
            || has(Properties::HIDDEN)
            || has(Properties::NESTED) && !has(Properties::AS_VALUE) =>
        {
            return None;
        }
        _ if !has(Properties::AS_VALUE) || !attribute.value_type.is_number() => Role::Argument,
        _ if ["mem.rss", "memstat.", "malloc.total"].iter().any(|start| name.starts_with(start)) => Role::Counter,
        // The program's own values stay in every record once they are set, and their events tell when they change.
        _ if has(Properties::AGGREGATABLE) && has(Properties::SKIP_EVENTS) => Role::Counter,
        _ => Role::Argument,
    })
}

impl<'a> Meanings<'a> {
    /// The subject of records that nothing else describes.
    pub const SNAPSHOT: u32 = 0;
    /// That of the functions in samples.
    pub const SAMPLED: u32 = 1;

    pub fn new(metadata: &'a Metadata) -> Self {
        let (mut subjects, mut known) = (Vec::new(), HashMap::<String, u32>::new());
        let mut subject = |name: &str| {
            *known.entry_ref(name).or_insert_with(|| {
                // An attribute whose values only began is not defined.
                let own = metadata.find_attribute(name).map(|own| own.properties);
                let is_nested = own.is_none_or(|own| own.has(Properties::NESTED));
                let is_region = is_nested && own.is_some_and(|own| !own.has(Properties::AS_VALUE));
                subjects.push(Subject {
                    name: name.into(),
                    is_region,
                    is_main: is_nested && name != SAMPLED || name.starts_with("iteration#"),
                    numbered: None,
                });
                subjects.len() as u32 - 1
            })
        };
        subject("snapshot");
        subject(SAMPLED);
        let roles = Roles::new(metadata, |attribute| role(attribute, metadata, &mut subject));
        let regions = Roles::new(metadata, |attribute| {
            attribute.properties.has(Properties::NESTED).then(|| subject(&attribute.name))
        });
        let (names, by_text, arguments, remarks, counters) = Default::default();
        Meanings {
            metadata,
            tips: (0..metadata.node_count() as u32).map(|id| Tip::of(NodeId(id), &roles, metadata)).collect(),
            roles,
            regions,
            frames: Roles::new(metadata, |attribute| samples::FRAMES.iter().position(|name| *name == attribute.name)),
            subjects,
            names,
            by_text,
            by_node: vec![0; metadata.node_count()],
            arguments,
            remarks,
            counters,
        }
    }

    /// The event of a record that has a text for its value, and nothing besides. Most have.
    #[inline]
    pub fn bare_event(&mut self, record: Record<'_>) -> Option<(EventKind, u32, Field<'a>)> {
        let mut telling = record.nodes.iter().map(|tip| self.tips[tip.index()]).filter(|tip| *tip != Tip::Silent);
        let (Some(Tip::Event(kind, subject, id)), None, 0) = (telling.next(), telling.next(), record.values().len())
        else {
            return None;
        };
        self.clear();
        let node = self.metadata.node(id);
        Some((kind, subject, Field { attribute: node.attribute, value: node.value, node: Some(id) }))
    }

    #[inline]
    fn clear(&mut self) {
        self.arguments.clear();
        self.remarks.clear();
        self.counters.clear();
    }

    /// Without `with_values`, only the event is read.
    #[inline]
    pub fn read<'r>(&mut self, record: Record<'r>, with_values: bool) -> Meaning<'r>
    where
        'a: 'r,
    {
        let mut meaning = Meaning::default();
        self.clear();
        self.roles.each(record, self.metadata, |role, field| {
            let number = || field.value.as_integer().unwrap_or(0) as i64;
            match role {
                Role::Event(kind, subject) => meaning.event = meaning.event.or(Some((kind, subject, field))),
                _ if !with_values => {}
                Role::Title(rank, subject) => prefer(&mut meaning.title, rank, Some((subject, Some(field)))),
                Role::Fixed(rank, subject) => prefer(&mut meaning.title, rank, Some((subject, None))),
                Role::SpanLength => meaning.span_length = nanoseconds(field.value, 1.0),
                Role::Peer(is_sent) => meaning.peer = Some((is_sent, number())),
                Role::Tag => meaning.tag = number(),
                Role::Size => {
                    meaning.size = number().max(0) as u64;
                    self.arguments.push(field.attribute, field.value);
                }
                Role::Members => meaning.members = Some(field.value.parts().2),
                Role::Communicator => meaning.communicator = Some(number()),
                Role::Call(launches) => meaning.call = Some((number() as u64, launches)),
                Role::Sample => meaning.is_sample = true,
                Role::Void => meaning.is_void = true,
                Role::Counter => self.counters.extend(field.value.as_double().map(|value| (field.attribute, value))),
                Role::Argument if self.arguments.view().value_types().any(|(known, _)| known == field.attribute) => {}
                Role::Argument => self.arguments.push(field.attribute, field.value),
                Role::Remark => [&mut self.arguments, &mut self.remarks]
                    .into_iter()
                    .for_each(|list| list.push(field.attribute, field.value)),
            }
        });
        meaning
    }

    fn intern(&mut self, subject: u32, text: String) -> u32 {
        *self.by_text.entry((subject, text)).or_insert_with_key(|(_, text)| {
            let (id, category) = (self.names.len() as u32, self.subjects[subject as usize].name.clone());
            let ((domain, label), start) =
                (Domain::of(&category, text), if &*category == "cupti.memcpy.kind" { "memcpy " } else { "" });
            self.names.push(Name { id, text: format!("{start}{text}"), category, domain, label, subject });
            id
        })
    }

    /// A text is its own name. Any other value, or none, goes by the name of the subject.
    #[inline]
    pub fn name(&mut self, subject: u32, field: Option<Field<'_>>) -> u32 {
        let Some(field) = field.filter(|field| field.value.value_type() == Type::String) else {
            let own = &self.subjects[subject as usize];
            let name =
                own.numbered.ok_or_else(|| own.name.to_string()).unwrap_or_else(|text| self.intern(subject, text));
            return *self.subjects[subject as usize].numbered.insert(name);
        };
        if let Some(known @ 1..) = field.node.map(|node| self.by_node[node.index()]) {
            return known - 1;
        }
        let name = self.intern(subject, field.value.to_string());
        if let Some(node) = field.node {
            self.by_node[node.index()] = name + 1;
        }
        name
    }

    #[inline]
    pub fn item(&mut self, subject: u32, field: Field<'_>) -> Item {
        Item { name: self.name(subject, Some(field)), is_region: self.subjects[subject as usize].is_region }
    }

    /// The names in a sample's call stack, outermost first.
    pub fn stack(&mut self, record: Record<'_>) -> Vec<u32> {
        let mut frames = Vec::new();
        self.frames.each(record, self.metadata, |kind, field| frames.push((kind, field)));
        let best = frames.iter().map(|(kind, _)| *kind).min();
        let name = |(_, field): (_, Field<'_>)| match field.value {
            Value::Addr(address) => self.intern(Self::SAMPLED, format!("{address:#x}")),
            _ => self.name(Self::SAMPLED, Some(field)),
        };
        frames.into_iter().rev().filter(|(kind, _)| Some(*kind) == best).map(name).collect()
    }

    /// Makes the number that an event begins an argument, in place of the attribute's outer value.
    pub fn add_own_value(&mut self, subject: u32, value: Value<'_>) {
        if let Some(own) = self.metadata.find_attribute(&self.subjects[subject as usize].name) {
            std::mem::swap(&mut self.arguments, &mut self.remarks);
            self.arguments.assign(self.remarks.view(), |other| self.metadata.attribute(other).first != own.id);
            self.arguments.push(own.id, value);
        }
    }

    fn region_name(&mut self, id: NodeId) -> u32 {
        let node = self.metadata.node(id);
        let subject = self.regions.of(node.attribute, self.metadata).unwrap_or(Self::SNAPSHOT);
        self.name(subject, Some(Field { attribute: node.attribute, value: node.value, node: Some(id) }))
    }
}

/// The branches of a record.
pub(super) struct Branches<'a, 'm>(pub &'a mut Meanings<'m>, pub &'a [NodeId]);

impl Context for Branches<'_, '_> {
    #[inline]
    fn is_innermost(&mut self, name: u32) -> bool {
        self.1.iter().any(|&tip| {
            let innermost = self.0.regions.branch(tip, self.0.metadata).next();
            innermost.is_some_and(|id| self.0.region_name(id) == name)
        })
    }

    fn path(&mut self) -> Vec<u32> {
        let nodes: Vec<_> = self.1.iter().rev().flat_map(|&tip| self.0.regions.branch(tip, self.0.metadata)).collect();
        nodes.into_iter().rev().map(|id| self.0.region_name(id)).collect()
    }
}
