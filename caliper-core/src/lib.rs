//! The Caliper runtime.
//!
//! An annotation changes a *blackboard*, which holds the current value of each attribute. Each active *channel* may
//! answer with a *snapshot*: a copy of the blackboards, to which its services add measurements, and which one of them
//! keeps until a *flush*. `docs/architecture.md` explains how the parts fit.
//!
//! Programs use the `caliper` crate. This one is for it and for services.

mod attribute;
mod blackboard;
mod channel;
pub mod clock;
pub mod codec;
mod control;
mod description;
mod entry;
mod event;
mod flush;
mod fork;
mod gate;
pub mod journal;
pub mod lock;
pub mod log;
pub mod os;
pub mod process;
pub mod rows;
mod runtime;
mod service;
pub mod settings;
mod stencil;
mod thread;
mod tick;
pub mod tls;
mod tree;
pub mod windows;

pub use attribute::{Attribute, Builtin, FIXED_ATTRIBUTES, RegionKind};
pub use channel::{Channel, ChannelPlan};
pub use control::stop_calling_thread;
pub use description::Description;
pub use event::{Event, EventKind, Moment, Notice, Taker};
pub use flush::{Cause, Flush};
pub use fork::Paused;
pub use runtime::{Callbacks, Runtime};
pub use service::{Amender, Needs, Role, Service, ServiceSpec, Setup, Statistic, ThreadService, Verdict};
pub use thread::{Block, BlockChange, BlockNotice, Call, Sample, State, Target, Team, Thread, Which};
pub use tree::{Node, NodeCache, SharedTree};
