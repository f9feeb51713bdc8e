//! What the command-line tools are made of.
#![deny(unsafe_code)]

mod command;
pub mod diff;
pub mod export;
mod input;
mod json;
pub mod query;
pub mod report;
pub mod run;
mod scaling;
pub mod stat;
pub mod status;
mod terminal;
mod timeline;
pub mod traceevent;

pub use command::conclude;
