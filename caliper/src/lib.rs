//! Mark regions in a program, and choose at run time what to measure.
//!
//! ```
//! fn solve(steps: i32) {
//!     caliper::function!();
//!     let timesteps = caliper::Loop::begin("timesteps");
//!     for step in 0..steps {
//!         let _iteration = timesteps.iteration(step);
//!         caliper::region!("assemble");
//!     }
//! }
//! # solve(3);
//! ```
//!
//! Run that with `CALI_CONFIG=runtime-report` for a profile, or with `CALI_CONFIG=event-trace` for a trace. Without
//! a configuration the marks cost a few nanoseconds and do nothing that can be seen. A program can also make the
//! choice itself, with a [`ConfigManager`].
//!
//! A guard belongs to its thread. For a future use [`AnnotateFuture::in_region`], and for a thread pool a [`Context`].
//! With the feature `tracing`, `TracingLayer` makes regions of the spans of that crate.
//!
//! Every function may be called on any thread and at any time, and none panics. Wrong use gets one warning on
//! standard error, and measuring goes on.

mod advice;
mod async_event;
mod attribute;
#[doc(hidden)]
pub mod callbacks;
mod channel;
mod config;
mod context;
mod future;
#[doc(hidden)]
pub mod inspect;
#[cfg(feature = "tracing")]
mod layer;
mod lifecycle;
mod manager;
mod mark;
#[doc(hidden)]
pub mod markers;
mod memory;
mod recipe;
pub mod reference;
mod region;
mod region_times;
mod roctx;
mod snapshot;
#[doc(hidden)]
pub mod tasks;

pub use async_event::{AsyncEvent, push_async_event};
pub use attribute::{Attribute, ValueGuard, globals, set_global};
pub use caliper_core::RegionKind;
pub use caliper_format::{Properties, Type, Value};
pub use channel::{Channel, ChannelOptions, flush, push_snapshot};
pub use config::ConfigError;
pub use context::{Context, Entered};
pub use future::{AnnotateFuture, Annotated};
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
pub use lifecycle::{
    finish, guarded, init, is_initialized, pause, preset, read_environment, resume, set, warn_of_misuse,
};
#[doc(hidden)]
pub use lifecycle::{launched, on_own_stack, openmp_tool};
pub use manager::{ConfigManager, Parsed};
pub use memory::MemoryBlock;
pub use recipe::Recipe;
pub use region::{
    Loop, NO_SCOPE, Region, begin, begin_scope, current_region, end, end_innermost, end_loop, end_scope, phase, region,
};
pub use region_times::RegionTimes;
pub use snapshot::Snapshot;

/// The Caliper release that this library matches, and its own version.
pub const VERSION: &str = caliper_core::Runtime::VERSION;
