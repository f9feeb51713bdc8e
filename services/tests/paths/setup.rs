//! A runtime and channels of a test's own. Settings are `NAME=value`, without `CALI_`.

use std::sync::Arc;

use caliper_core::clock::Clock;
use caliper_core::settings::{Settings, Sources};
use caliper_core::{Callbacks, Channel, ChannelSpec, Runtime, Service, Setup};

fn settings<'a>(pairs: impl IntoIterator<Item = &'a str>) -> Settings {
    let mut sources = Sources::new();
    for (name, value) in pairs.into_iter().map(|pair| pair.split_once('=').unwrap()) {
        sources.set(&format!("CALI_{name}"), value);
    }
    sources.as_set()
}

pub fn runtime<'a>(pairs: impl IntoIterator<Item = &'a str>, clock: Clock) -> &'static Runtime {
    settings(["LOG_LOGFILE=none"]).configure_log();
    Runtime::new(&settings(pairs), clock, Callbacks { on_first: || (), on_refresh: || () })
}

/// An active channel.
pub fn channel(
    runtime: &'static Runtime,
    services: &str,
    more: &[&str],
    create_services: fn(&Setup<'_>) -> Vec<Box<dyn Service>>,
) -> Arc<Channel> {
    let settings = &settings([&*format!("SERVICES_ENABLE={services}")].iter().chain(more).copied());
    let channel = runtime.create_channel(ChannelSpec { name: "test", settings, create_services, companion: None });
    runtime.set_active(&channel, true);
    channel
}
