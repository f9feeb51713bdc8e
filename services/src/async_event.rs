//! The async_event service: a snapshot at the begin and the end of each timed asynchronous event.

use caliper_core::{Declaration, Service, Topic};

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "async_event",
    description: "Takes a snapshot with async.begin, or with async.end and event.duration.ns, for each TimedAsyncEvent.",
    create: |_| Ok(Box::new(AsyncEvents)),
    ..ServiceSpec::PLAIN
};

/// The program's asynchronous events become snapshots in a channel that has it.
pub static ASYNC_EVENTS: Topic = Topic("asynchronous events");

struct AsyncEvents;

impl Service for AsyncEvents {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&ASYNC_EVENTS])
    }
}
