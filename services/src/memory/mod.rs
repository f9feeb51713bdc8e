//! The services for memory: blocks that the program names or allocates, and the process's totals.

pub(crate) mod alloc;
pub(crate) mod allocstats;
pub(crate) mod block;
mod calls;
pub(crate) mod heap_profile;
mod ledger;
mod level;
pub(crate) mod memstat;
pub(crate) mod memusage;
mod sampled;
pub(crate) mod sysalloc;
pub(crate) mod timeline;
