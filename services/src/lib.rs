//! Caliper's services. To add one, write its module and name it in [`SERVICES`].
#![deny(unsafe_code)]

mod adiak;
mod aggregate;
mod async_event;
mod debug;
mod env;
mod event;
mod fields;
mod loop_monitor;
mod loop_statistics;
mod output;
mod recorder;
mod region_monitor;
mod report;
mod statistics;
mod textlog;
mod timer;
pub mod timeseries;
mod trace;
mod validator;
pub mod words;

use caliper_core::ServiceSpec;
use caliper_core::settings::Settings;
pub use event::RegionFilter;
pub use output::Place;
pub use report::{check_queries, run_query};

/// Every service. A channel's services add to a snapshot, and write, in this order.
pub const SERVICES: &[ServiceSpec] = &[
    event::SPEC,
    async_event::SPEC,
    loop_monitor::SPEC,
    loop_statistics::SPEC,
    region_monitor::SPEC,
    timer::TIMER,
    timer::TIMESTAMP,
    env::SPEC,
    adiak::SPEC,
    aggregate::SPEC,
    trace::SPEC,
    timeseries::SPEC,
    recorder::SPEC,
    report::SPEC,
    textlog::SPEC,
    validator::SPEC,
    statistics::SPEC,
    debug::SPEC,
];

/// Where a channel with these settings will write.
pub fn places(settings: &Settings) -> Vec<Place> {
    let place = |service: String| match service.as_str() {
        "recorder" => Some(recorder::place(settings)),
        "report" => Some(report::place(settings)),
        "textlog" => Some(textlog::place(settings)),
        _ => None,
    };
    settings.services().into_iter().filter_map(place).collect()
}
