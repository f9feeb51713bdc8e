//! For the C++ headers: callbacks on a channel, and services of the program's own.

use caliper_core::{Callback, Subscriber, Subscription, warn};
use caliper_services::added::{self, Register};

use crate::Channel;
use crate::config::service_spec;
use crate::lifecycle::{self, control, is_initialized};

/// A channel's subscription. If it has none yet, it gets the subscriber that is made.
pub fn subscribe(channel: &Channel, make: impl FnOnce() -> Box<dyn Subscriber>) -> Option<&'static Subscription> {
    control(|process| {
        lifecycle::finish_at_exit();
        process.runtime.subscribe(&channel.0, make)
    })
}

/// A channel's subscription, if it has one.
pub fn subscription(channel: &Channel) -> Option<&'static Subscription> {
    channel.0.subscription.get().copied()
}

/// From now on, the subscriber is called for the callbacks of the kind with this number.
pub fn connect(subscription: &Subscription, callback: u32) {
    control(|process| process.runtime.connect(subscription, callback));
}

/// Calls `act` with the subscription of each started channel that has this callback.
pub fn for_each(callback: Callback, act: impl FnMut(&Subscription)) {
    if let Some(runtime) = lifecycle::running() {
        runtime.for_each_subscription(callback, true, act);
    }
}

/// The settings that were given to a channel.
pub fn settings(channel: &Channel) -> impl Iterator<Item = (&str, &str)> {
    channel.0.settings.iter()
}

/// The name in a service's spec, and each of its settings with the default. A bare name is a spec too.
pub fn read_spec(spec: &str) -> Option<(String, Vec<(String, String)>)> {
    service_spec(spec).inspect_err(|error| warn!("A service is left out: {error}")).ok()
}

/// Makes a service available. The channels that already ask for it get it now.
pub fn add_service(spec: &str, register: Register) {
    let Some((name, _)) = read_spec(spec) else { return };
    match added::add(&name, register) {
        Ok(true) if is_initialized() => {
            let wants = |channel: &Channel| {
                channel.0.settings.services().iter().any(|own| own.eq_ignore_ascii_case(name.trim()))
            };
            Channel::all().into_iter().filter(wants).for_each(|channel| lifecycle::register(&channel.0, &[register]));
        }
        Ok(_) => {}
        Err(cause) => warn!("The service \"{name}\" is left out, because {cause}"),
    }
}

/// Whether the runtime exists, even if it is still starting.
pub fn has_runtime() -> bool {
    lifecycle::running().is_some()
}
