//! The services for the counters of the CPU and the kernel.
#![allow(unsafe_code, reason = "C libraries and system calls")]

mod data_source;
mod encoding;
mod group;
mod history;
pub(crate) mod libpfm;
pub(crate) mod papi;
pub(crate) mod ring;
pub(crate) mod topdown;
