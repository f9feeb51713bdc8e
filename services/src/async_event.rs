//! The async_event service: a snapshot at the begin and the end of each timed asynchronous event.

use caliper_core::{Role, Service, ServiceSpec};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "async_event",
    description: "Takes a snapshot with async.begin, or with async.end and event.duration.ns, for each TimedAsyncEvent.",
    settings: &[],
    create: |_| Ok(Box::new(AsyncEvents)),
};

struct AsyncEvents;

impl Service for AsyncEvents {
    fn role(&self) -> Role {
        Role::Aside
    }

    fn takes_async_events(&self) -> bool {
        true
    }
}
