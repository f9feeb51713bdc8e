//! The start and the end of the process's runtime, and the ways into it.
//!
//! The first call starts it, whichever thread makes it and however early. It ends after the program's own exit
//! handlers and destructors. Nothing is freed then, so later calls are harmless.
//!
//! Each file uses only those before it: `process`, `wakeup`, `run_log`, `flush`, `callbacks`, `hang`,
//! `schedule`, `signals`, `leave`, `interpose`, `guardian`, `threads`, `fork`, `exit`, `channels`, `early`, `start`,
//! `early_tasks`, `entry`, `launched`. Only `channels` and `early` read recipes.

mod callbacks;
mod channels;
mod early;
pub(crate) mod early_tasks;
mod entry;
mod exit;
mod flush;
mod fork;
mod guardian;
mod hang;
mod interpose;
pub mod launched;
mod leave;
mod process;
mod run_log;
mod schedule;
mod signals;
mod start;
mod threads;
mod wakeup;

pub use caliper_core::tls::{guarded, on_own_stack};
pub(crate) use callbacks::{finish_at_exit, register};
pub(crate) use channels::{activate, create_channel, create_recipe_channel};
pub(crate) use early::expect_recipe;
pub(crate) use entry::{configure_log, control, expect_mpi_finalize, runtime, with_state};
pub use entry::{finish, init, openmp_tool, pause, preset, read_environment, resume, set, warn_of_misuse};
pub(crate) use flush::flush_channels;
pub use process::is_initialized;
pub(crate) use process::{Process, generation, running};
