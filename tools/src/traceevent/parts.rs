//! The values of a record that become part of an event.

use caliper_core::EventKind;
use caliper_format::{Attribute, Metadata, NodeId, Record, Value, names};

use super::Arguments;
use crate::timeline::marked;
use crate::timeline::roles::{Field, Roles, prefer};

/// An attribute that is known by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    CudaKind,
    CudaKernel,
    CudaStart,
    CudaLength,
    RocmKind,
    RocmKernel,
    RocmStart,
    RocmLength,
    Allocator,
    Allocated,
    Sampled,
    Cpu,
    BlockBegin,
    BlockEnd,
    Block,
    BlockRegion,
    BlockTime,
    Sync,
}

const KEYS: [(&str, Key); 18] = [
    ("cupti.activity.kind", Key::CudaKind),
    ("cupti.kernel.name", Key::CudaKernel),
    ("cupti.activity.start", Key::CudaStart),
    ("cupti.activity.duration", Key::CudaLength),
    ("rocm.activity", Key::RocmKind),
    ("rocm.kernel.name", Key::RocmKernel),
    ("rocm.starttime", Key::RocmStart),
    ("rocm.activity.duration", Key::RocmLength),
    ("umpire.alloc.name", Key::Allocator),
    ("umpire.alloc.current.size", Key::Allocated),
    ("source.function#cali.sampler.pc", Key::Sampled),
    ("cpuinfo.cpu", Key::Cpu),
    ("gputrace.begin", Key::BlockBegin),
    ("gputrace.end", Key::BlockEnd),
    ("gputrace.block", Key::Block),
    ("gputrace.region", Key::BlockRegion),
    ("gputrace.timestamp", Key::BlockTime),
    ("ts.sync", Key::Sync),
];

/// An attribute can be several of these. The numbers rank those for processes and for threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Role {
    process: Option<u8>,
    thread: Option<u8>,
    is_task: bool,
    is_counted: bool,
    key: Option<Key>,
    is_call: bool,
    /// With the first attribute that is named like its begins.
    event: Option<(EventKind, NodeId)>,
}

/// The groups of `--counters`, each with its attributes. A later one replaces an earlier of its name.
pub(super) fn counters(arguments: &Arguments) -> Vec<(&str, Vec<&str>)> {
    let mut groups = Vec::<(&str, Vec<&str>)>::new();
    for text in &arguments.counters {
        let (group, names) = text.split_once('=').map_or(("counter", &**text), |(group, names)| (group.trim(), names));
        groups.retain(|(earlier, _)| *earlier != group);
        groups.push((group, names.split(',').map(str::trim).collect()));
    }
    groups
}

pub(super) fn roles(arguments: &Arguments, metadata: &Metadata) -> Roles<Role> {
    let counters = counters(arguments);
    Roles::new(metadata, |Attribute { name, id, .. }| {
        let rank = |given: &[String], built_in: &[&str]| {
            let position =
                given.iter().map(|given| given.trim()).chain(built_in.iter().copied()).position(|known| known == name);
            position.map(|position| position.min(254) as u8)
        };
        let begins =
            |subject| metadata.find_attribute(&format!("event.begin#{subject}")).map_or(*id, |begins| begins.id);
        let role = Role {
            process: rank(&arguments.pid_attributes, &["mpi.rank"]),
            thread: rank(&arguments.tid_attributes, &["omp.thread.id", "pthread.id"])
                .or((name == "os.tid").then_some(u8::MAX)),
            is_task: name == names::TASK,
            is_counted: counters.iter().any(|(_, names)| names.contains(&name.as_str())),
            key: KEYS.iter().find(|(known, _)| known == name).map(|(_, key)| *key),
            is_call: name == "source.function#callpath.address",
            event: marked(name)
                .filter(|(kind, _)| *kind != EventKind::Set)
                .map(|(kind, subject)| (kind, begins(subject))),
        };
        (role != Role::default()).then_some(role)
    })
}

#[derive(Debug, Default)]
pub(super) struct Parts<'a> {
    pub process: i64,
    pub thread: i64,
    pub event: Option<(EventKind, NodeId, Field<'a>)>,
    pub keyed: Vec<(Key, Value<'a>)>,
    pub counted: Vec<(&'a str, f64)>,
    /// Innermost first.
    pub calls: Vec<Value<'a>>,
}

impl<'a> Parts<'a> {
    /// The thread with the number `pid` is thread 0, as is any that has no number.
    #[inline]
    pub fn read(record: Record<'a>, roles: &Roles<Role>, metadata: &'a Metadata, pid: Option<i128>) -> Parts<'a> {
        /// A task stands for a thread. Linux gives none a number this high.
        const FIRST_TASK: i128 = 1 << 22;
        let (mut parts, mut process, mut thread, mut task) = (Parts::default(), None, None, None);
        roles.each(record, metadata, |role, field| {
            let number = || field.value.as_integer().or_else(|| field.value.to_string().parse().ok());
            if let Some(rank) = role.process {
                prefer(&mut process, rank, number());
            }
            if let Some(rank) = role.thread {
                prefer(&mut thread, rank, number().filter(|id| rank < u8::MAX || Some(*id) != pid));
            }
            if role.is_task {
                task = number().map(|number| (0, FIRST_TASK + number));
            }
            parts.event = parts.event.or(role.event.map(|(kind, begins)| (kind, begins, field)));
            if let Some(key) = role.key {
                parts.keyed.push((key, field.value));
            }
            if role.is_call {
                parts.calls.push(field.value);
            }
            if role.is_counted {
                parts.counted.extend(
                    field.value.as_double().map(|value| (metadata.attribute(field.attribute).name.as_str(), value)),
                );
            }
        });
        [parts.process, parts.thread] =
            [process, task.or(thread)].map(|best| best.map_or(0, |(_, number)| number as i64));
        parts
    }

    pub fn get(&self, wanted: Key) -> Option<Value<'a>> {
        self.keyed.iter().find(|(key, _)| *key == wanted).map(|(_, value)| *value)
    }
}
