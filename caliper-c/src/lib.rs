//! The C ABI, over the `caliper` crate. The headers in `include/` document each function.
//!
//! Every function trusts its pointers as far as C does: one that is not null points to what the header says. Null
//! pointers and invalid ids get a warning.
#![allow(missing_docs, clippy::missing_safety_doc, reason = "the headers are the documentation")]

mod annotate;
mod attribute;
mod capsule;
mod channel;
mod convert;
mod datatracker;
mod events;
mod fortran;
mod heap;
mod kokkos_args;
mod log;
mod manager;
mod mpi;
mod node;
mod nvtx;
mod preload;
mod reader;
mod recipe;
mod region_profile;
mod runtimes;
mod service;
mod snapshot;
mod tasks;
mod tree;
mod variant;
