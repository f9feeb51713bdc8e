//! What the command-line tools are made of.
#![forbid(unsafe_code)]

mod command;
mod input;
pub mod query;
pub mod stat;

pub use command::conclude;

/// Threads hand most of their memory to another to free, which glibc's allocator pays for with locks and page faults.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;
