//! What says when and where a record was taken, in the traces of every generation.

use std::hash::BuildHasher;

use caliper_core::EventKind;
use caliper_format::{Attribute, Metadata, NodeId, Record, Scope, Value, names};
use foldhash::fast::FixedState;

use super::roles::{Roles, nanoseconds, prefer};

/// A unit is its nanoseconds.
#[derive(Clone, Copy, Debug)]
pub(super) enum Clue {
    /// The time since the channel was created. Lower numbers are preferred.
    Offset(u8, f64),
    /// The time since the thread's previous record.
    Duration(u8, f64),
    Inclusive(f64),
    /// The time by a GPU library's clock.
    DeviceClock,
    DeviceStart,
    /// Both say whether it is of CUDA.
    Device(bool),
    Queue(bool),
    Correlation,
    SpanLength,
    Thread(u8),
    Task,
    Rank,
    Sample,
    /// It says nothing that a timeline shows.
    Needless,
    Event {
        kind: EventKind,
        subject: u64,
        is_shared: bool,
    },
}

/// What an attribute such as `event.begin#region` marks, and of which attribute.
pub(crate) fn marked(name: &str) -> Option<(EventKind, &str)> {
    let (verb, subject) = name.strip_prefix("event.")?.split_once('#')?;
    let kinds = [("begin", EventKind::Begin), ("set", EventKind::Set), ("end", EventKind::End)];
    kinds.into_iter().find(|(known, _)| *known == verb).map(|(_, kind)| (kind, subject))
}

pub(super) fn clue(attribute: &Attribute, metadata: &Metadata) -> Option<Clue> {
    // Before 2.0, durations were whole microseconds and had no unit.
    let classic_unit = match metadata.described(attribute.id, "time.unit") {
        Some(Value::String(b"usec")) => 1e3,
        None if attribute.value_type != caliper_format::Type::Double => 1e3,
        _ => 1e9,
    };
    Some(match attribute.name.as_str() {
        name if name == names::OFFSET.current => Clue::Offset(0, 1.0),
        name if name == names::OFFSET.classic => Clue::Offset(1, 1e3),
        name if name == names::DURATION.current => Clue::Duration(0, 1.0),
        name if name == names::DURATION.classic => Clue::Duration(1, classic_unit),
        name if name == names::INCLUSIVE_DURATION.current => Clue::Inclusive(1.0),
        name if name == names::INCLUSIVE_DURATION.classic => Clue::Inclusive(classic_unit),
        "cupti.timestamp" | "rocm.host.timestamp" => Clue::DeviceClock,
        "cupti.activity.start" | "rocm.starttime" => Clue::DeviceStart,
        name @ ("cupti.stream.id" | "rocm.activity.queue") => Clue::Queue(name.starts_with("cupti")),
        name @ ("cupti.device.id" | "rocm.agent" | "rocm.activity.device") => Clue::Device(name.starts_with("cupti")),
        "gpu.correlation.id" | "gpu.launch.id" | "gpu.call.id" => Clue::Correlation,
        "event.duration.ns" => Clue::SpanLength,
        "os.tid" => Clue::Thread(0),
        "pthread.id" | "event.begin#pthread.id" | "event.set#pthread.id" => Clue::Thread(1),
        names::TASK => Clue::Task,
        "mpi.rank" => Clue::Rank,
        super::samples::PC => Clue::Sample,
        "region.count" => Clue::Needless,
        name => {
            let (kind, subject) = marked(name)?;
            let subject = FixedState::default().hash_one(subject);
            Clue::Event { kind, subject, is_shared: attribute.properties.scope() == Some(Scope::Process) }
        }
    })
}

/// A thread's number, and whether that is the kernel's.
pub(super) type ThreadId = (u64, bool);

/// The track that a record is not on its thread's for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Elsewhere {
    /// It is about an attribute of the whole process.
    Shared,
    /// It ends a span of this length.
    Span(u64),
    /// A GPU's activity in a queue, from a time by its clock.
    Device(Queue, u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Queue {
    is_of_cuda: bool,
    device: Option<u16>,
    number: Option<u32>,
}

impl Queue {
    pub fn name(self) -> String {
        let [device, queue] = if self.is_of_cuda { ["device", "stream"] } else { ["agent", "queue"] };
        let parts = [self.device.map(|id| format!("{device} {id}")), self.number.map(|id| format!("{queue} {id}"))];
        if parts == [None, None] {
            "GPU copies".to_owned()
        } else {
            format!("GPU {}", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
        }
    }
}

/// The clues of one record.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Head {
    pub offset: Option<u64>,
    /// With whether it is exact.
    pub duration: Option<(u64, bool)>,
    pub inclusive: Option<u64>,
    pub device_clock: Option<u64>,
    pub thread: Option<ThreadId>,
    /// The number of its task, or 0.
    pub task: u32,
    pub rank: Option<u32>,
    pub is_sample: bool,
    /// With a hash of its attribute, and one of that with the value.
    pub event: Option<(EventKind, u64, u64)>,
    pub elsewhere: Option<Elsewhere>,
    /// The id of a call to a GPU's runtime, or 0.
    pub correlation: u64,
}

/// What the records of one shape have in common, and the positions and units of their times.
#[derive(Clone, Copy, Debug)]
pub(super) struct Timing {
    head: Head,
    offset: (usize, f64),
    duration: Option<(usize, f64)>,
    rank: Option<usize>,
}

impl Timing {
    #[inline(always)]
    pub fn apply(&self, record: Record<'_>, heads: &mut Vec<Head>) {
        let time = |(position, unit)| nanoseconds(record.value(position), unit);
        let mut head = self.head;
        head.offset = time(self.offset);
        if let Some(position) = self.rank {
            head.rank = record.value(position).as_integer().and_then(|rank| rank.try_into().ok());
        }
        if let (Some(place), Some((duration, _))) = (self.duration, &mut head.duration) {
            *duration = time(place).unwrap_or(0);
        }
        heads.push(head);
    }
}

impl Roles<Clue> {
    #[inline]
    pub(super) fn head(&self, record: Record<'_>, metadata: &Metadata) -> Head {
        let (mut head, mut offset, mut duration, mut thread) = (Head::default(), None, None, None);
        let (mut device_start, mut queue) = (None, Queue::default());
        self.each(record, metadata, |clue, field| {
            let (time, number) = (|unit| nanoseconds(field.value, unit), || field.value.as_integer());
            match clue {
                Clue::Offset(rank, unit) => prefer(&mut offset, rank, time(unit)),
                Clue::Duration(rank, unit) => prefer(&mut duration, rank, time(unit)),
                Clue::Inclusive(unit) => head.inclusive = time(unit),
                Clue::DeviceClock => head.device_clock = time(1.0),
                Clue::DeviceStart => device_start = time(1.0),
                Clue::Device(is_of_cuda) => queue = Queue { is_of_cuda, device: number().map(|id| id as u16), ..queue },
                Clue::Queue(is_of_cuda) => queue = Queue { is_of_cuda, number: number().map(|id| id as u32), ..queue },
                Clue::Correlation => head.correlation = number().unwrap_or(0) as u64,
                Clue::SpanLength => head.elsewhere = time(1.0).map(Elsewhere::Span),
                Clue::Thread(rank) => prefer(&mut thread, rank, number()),
                Clue::Task => head.task = number().unwrap_or(0) as u32,
                Clue::Rank => head.rank = head.rank.or(number().and_then(|rank| rank.try_into().ok())),
                Clue::Sample => head.is_sample = true,
                Clue::Needless => {}
                Clue::Event { kind, subject, is_shared } => {
                    let text = FixedState::default().hash_one(field.value.parts().2);
                    head.event = Some((kind, subject, subject ^ text));
                    head.elsewhere = is_shared.then_some(Elsewhere::Shared);
                }
            }
        });
        Head {
            offset: offset.map(|(_, time)| time),
            duration: duration.map(|(rank, time)| (time, rank == 0)),
            thread: thread.map(|(rank, id)| (id as u64, rank == 0)),
            elsewhere: device_start.map(|start| Elsewhere::Device(queue, start)).or(head.elsewhere),
            ..head
        }
    }

    /// The timing of a record, if its immediate values are times, a rank and nothing else.
    pub(super) fn timing(&self, record: Record<'_>, metadata: &Metadata) -> Option<Timing> {
        let (mut offset, mut duration, mut rank) = (None, None, None);
        for (position, (attribute, _)) in record.value_types().enumerate() {
            match self.of(attribute, metadata)? {
                Clue::Offset(rank, unit) => prefer(&mut offset, rank, Some((position, unit))),
                Clue::Duration(rank, unit) => prefer(&mut duration, rank, Some((position, unit))),
                // A length is not used where there is an offset.
                Clue::Inclusive(_) | Clue::Needless => {}
                Clue::Rank => rank = Some(position),
                _ => return None,
            }
        }
        Some(Timing {
            head: self.head(record, metadata),
            offset: offset?.1,
            duration: duration.map(|(_, place)| place),
            rank,
        })
    }

    /// Whether an immediate value still matters once its record has been placed.
    #[inline]
    pub(super) fn is_kept(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        matches!(
            self.of(attribute, metadata),
            None | Some(
                Clue::Event { .. }
                    | Clue::SpanLength
                    | Clue::Device(_)
                    | Clue::Queue(_)
                    | Clue::Correlation
                    | Clue::Sample
            )
        )
    }
}
