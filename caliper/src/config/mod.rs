//! Recipes: ready-made measurements that a short config string chooses.
//!
//! This module turns strings and specs into settings. It knows nothing of the runtime and creates no channel, so it can
//! be used on any thread and before the runtime starts, but not in a signal handler.

mod choice;
mod columns;
mod conditions;
mod extensions;
mod first_release;
mod grammar;
pub(crate) mod help;
mod json;
mod metadata;
mod remarks;
mod request;
mod rules;
mod service;
mod spec;
mod specs;
mod translate;
pub(crate) mod unavailable;
mod values;

pub(crate) use choice::Choice;
pub use remarks::ConfigError;
pub(crate) use remarks::Remarks;
pub(crate) use rules::{Rules, choices, timeseries_profile};
pub(crate) use service::service_spec;
pub(crate) use specs::Specs;
