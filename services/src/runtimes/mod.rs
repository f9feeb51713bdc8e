//! Parallel runtimes that tell a tool what they do, and the vendors' tools that are told of our regions.
#![allow(unsafe_code, reason = "their interfaces are in C")]

pub(crate) mod forward;
mod itt;
pub mod kokkos;
pub mod kokkos_lookup;
mod nvtx;
pub mod ompt;
mod open;
pub mod team;
