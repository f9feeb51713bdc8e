//! What the command-line tools are made of.
#![forbid(unsafe_code)]

mod command;
mod input;
pub mod query;
pub mod stat;

pub use command::conclude;
