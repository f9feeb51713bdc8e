//! What the command-line tools are made of.
#![deny(unsafe_code)]

mod command;
pub mod diff;
pub mod export;
mod input;
mod json;
pub mod query;
pub mod run;
pub mod stat;
mod timeline;
pub mod traceevent;

pub use command::conclude;

/// Threads hand most of their memory to another to free, which glibc's allocator pays for with locks and page faults.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;
