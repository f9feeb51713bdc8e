//! Services that keep figures of each thread beside a profile, and add records about each region to that.

pub(crate) mod nesting;
pub(crate) mod overhead;
mod regions;
pub(crate) mod threads;
