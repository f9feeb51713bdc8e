//! Events that need not nest in regions, and can end on another thread than they began on.

use caliper_core::{Channel, State, clock};
use caliper_format::{Properties, Type, Value};

use crate::Attribute;
use crate::channel::push;
use crate::lifecycle::with_state;

/// An event that has begun, such as a message on its way. The option `async_events` and event traces record them.
///
/// ```
/// let transfer = caliper::AsyncEvent::begin("transfer");
/// std::thread::spawn(move || transfer.end()).join().unwrap();
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "only its end records the event's duration"]
pub struct AsyncEvent {
    /// The library's copy of its name.
    pub name: &'static [u8],
    /// When it began, in nanoseconds of the monotonic clock.
    pub began: u64,
}

fn takes_async_events(channel: &Channel) -> bool {
    channel.plan.has(&caliper_services::ASYNC_EVENTS)
}

fn name_attribute(state: &mut State, name: &str) -> &'static caliper_core::Attribute {
    state.attribute(name.as_bytes(), Type::String, Properties::THREAD | Properties::SKIP_EVENTS, &[])
}

impl AsyncEvent {
    /// Begins an event.
    pub fn begin(name: impl AsRef<[u8]>) -> AsyncEvent {
        let name = with_state(|state| {
            let attribute = name_attribute(state, "async.begin");
            let name = state.lasting(attribute, Value::String(name.as_ref()));
            state.push_async_event(takes_async_events, [(attribute.index, name)].into_iter());
            name.parts().2
        });
        AsyncEvent { name: name.unwrap_or_default(), began: clock::monotonic() }
    }

    /// Ends it.
    pub fn end(self) {
        let duration = clock::monotonic().saturating_sub(self.began);
        with_state(|state| {
            let metric = Properties::AS_VALUE | Properties::AGGREGATABLE | Properties::SKIP_EVENTS;
            let attributes =
                [name_attribute(state, "async.end"), state.attribute(b"event.duration.ns", Type::Uint, metric, &[])];
            let attributes = attributes.map(|attribute| Attribute::from_index(attribute.index));
            let (clock, takers) =
                (state.runtime().clock, state.active_channels().filter(|(channel, _)| takes_async_events(channel)));
            let clipped: Vec<_> =
                takers.filter(|(_, resumed)| *resumed != 0).map(|(channel, resumed)| (channel.id, resumed)).collect();
            let values = |duration: u64| attributes.into_iter().zip([Value::String(self.name), duration.into()]);
            state.push_async_event(
                |channel| takes_async_events(channel) && clipped.iter().all(|(id, _)| *id != channel.id),
                values(duration).map(|(attribute, value)| (attribute.index(), value)),
            );
            for (id, resumed) in clipped {
                let in_window = clock.rate().nanoseconds(clock.now().saturating_sub(resumed));
                push(state, |channel| channel.id == id, values(duration.min(in_window)));
            }
        });
    }
}

/// Takes a snapshot with these extra values in every active channel that has the async_event service.
pub fn push_async_event<'a>(extra: impl IntoIterator<Item = (Attribute, Value<'a>)>) {
    let extra = extra.into_iter().map(|(attribute, value)| (attribute.index(), value));
    with_state(|state| state.push_async_event(takes_async_events, extra));
}
