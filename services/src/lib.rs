//! Caliper's services. To add one, write its module and name it in [`SERVICES`].
#![forbid(unsafe_code)]

mod aggregate;
mod event;
mod output;
mod recorder;
mod report;
mod timer;
mod trace;
mod validator;
pub mod words;

use caliper_core::ServiceSpec;
pub use event::RegionFilter;
pub use report::run_query;

/// Every service. A channel's services add to a snapshot, and write, in this order.
pub const SERVICES: &[ServiceSpec] = &[
    event::SPEC,
    timer::TIMER,
    timer::TIMESTAMP,
    aggregate::SPEC,
    trace::SPEC,
    recorder::SPEC,
    report::SPEC,
    validator::SPEC,
];
