//! The program's code: the objects that are loaded, the hooks in them, call stacks, and the names of addresses.
#![allow(unsafe_code, reason = "this is about the process's own memory")]

mod bypass;
mod eh_frame;
pub mod foreign;
pub mod generated;
pub mod headers;
pub mod hooks;
pub mod jit;
mod linkage;
pub mod memory;
mod modules;
pub mod mpi;
mod object;
mod origin;
pub mod own;
pub mod placeless;
pub mod python;
mod rules;
mod search;
pub mod symbols;
pub mod unwind;
mod watch;
pub mod wrappers;

pub use bypass::bypass_thread_sanitizer;
pub use linkage::{SymbolSearch, rebind};
pub use object::{Inherited, definition, is_imported};
pub use watch::{keep_addresses_unique, notice_libraries, observe, watch};
