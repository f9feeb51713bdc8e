//! What to tell a user whose settings are mistyped, or cannot lead to any output.

use caliper_core::settings::{self, Settings};
use caliper_format::spelling::{hint, nearest};
use caliper_services::{SERVICES, added};

use crate::config::unavailable;

/// Each kind of service that is of no use without one of another kind.
const NEEDS: [(&[&str], &[&str]); 3] = [
    (
        &["event", "loop_monitor", "region_monitor", "sampler", "memtimeline", "io"],
        &["trace", "aggregate", "textlog", "statistics", "debug"],
    ),
    (&["trace", "aggregate"], &["recorder", "report", "mpireport"]),
    (
        &["recorder", "report", "mpireport"],
        &["trace", "aggregate", "timeseries", "allocstats", "heap_profile", "io_profile"],
    ),
];

/// Why a channel with these settings would write nothing, if it would.
pub(crate) fn on_services(settings: &Settings) -> Option<String> {
    let enabled = settings.services();
    // One of the program's own may be of any kind.
    enabled.iter().all(|name| added::find(name).is_none()).then_some(())?;
    let find = |kind: &[&'static str]| kind.iter().copied().find(|service| enabled.iter().any(|name| name == service));
    NEEDS.iter().find_map(|(kind, needed)| {
        let service = find(kind).filter(|_| find(needed).is_none())?;
        Some(format!("there will be no output: {service} needs {} in CALI_SERVICES_ENABLE", needed[..2].join(" or ")))
    })
}

/// A message for each name that is no setting.
///
/// Users have variables of their own, such as `CALI_ROOT`. So one from the environment is mentioned only if it is
/// much like a setting, or starts as those of a service do. Those of a service that this library lacks are left to the
/// warning about that service, and those of one that the program has added to that.
pub(crate) fn on_names(given: &Settings) -> Vec<String> {
    const PREFIX: &str = "CALI_";
    let lists =
        [settings::OF_PROCESS, settings::OF_CHANNEL].into_iter().chain(SERVICES.iter().map(|spec| spec.settings));
    let known: Vec<_> = lists.flatten().map(|setting| setting.name).collect();
    let advise = |name: &str| {
        let rest = name.strip_prefix(PREFIX).unwrap_or(name).to_lowercase();
        let is_of = |group: &str| rest.strip_prefix(group).is_some_and(|rest| rest.starts_with('_'));
        let is_ours = SERVICES.iter().map(|spec| spec.name).chain(["channel", "caliper", "log"]).any(is_of);
        let is_near = nearest(&rest, known.iter().map(|name| &name[PREFIX.len()..]), 0.7).is_some();
        let is_meant = is_ours || is_near || std::env::var_os(name).is_none();
        (is_meant && !unavailable::services().any(is_of) && !added::names().iter().any(|name| is_of(name)))
            .then(|| format!("{name} is not a setting, and has no effect{}", hint(name, known.iter().copied())))
    };
    given.iter().map(|(name, _)| name).filter(|name| !known.contains(name)).filter_map(advise).collect()
}
