//! The env service: the command line, the system and chosen environment variables.

use caliper_core::process::{self, System};
use caliper_core::settings::split_list;
use caliper_core::{Declaration, Service, Setup, settings};
use caliper_format::{Properties, Type, Value};

use crate::ServiceSpec;

settings! { SETTINGS:
    EXTRA = "CALI_ENV_EXTRA", "", "Environment variables to record, each as the global `env.NAME`.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "env",
    description: "Adds env.hostname to each record, and the globals env.cmdline, env.starttime, env.machine and env.os.*.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

struct Env;

impl Service for Env {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let provide = |name: &str, scope: Properties, values: &[&[u8]]| {
        let (name, properties) = (format!("env.{name}"), scope | Properties::UNALIGNED | Properties::SKIP_EVENTS);
        let attribute = setup.runtime.tree.create_attribute(name.as_bytes(), Type::String, properties, &[]);
        setup.runtime.provide(attribute, values.iter().map(|value| Value::String(value)));
    };
    provide("cmdline", Properties::GLOBAL, &process::arguments().iter().map(Vec::as_slice).collect::<Vec<_>>());
    let (system, time) = (System::now(), process::LocalTime::now().to_string());
    for (name, text) in [
        ("os.sysname", system.name),
        ("os.release", system.release),
        ("os.version", system.version),
        ("machine", system.machine),
        ("starttime", time),
    ] {
        provide(name, Properties::GLOBAL, &[text.as_bytes()]);
    }
    for name in split_list(setup.settings.text(&EXTRA), &[',', ':']) {
        std::env::var_os(name).iter().for_each(|value| provide(name, Properties::GLOBAL, &[value.as_encoded_bytes()]));
    }
    provide("hostname", Properties::PROCESS, &[system.host.as_bytes()]);
    Ok(Box::new(Env))
}
