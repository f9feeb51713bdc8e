//! The Caliper runtime.
//!
//! An annotation changes a *blackboard*, which holds the current value of each attribute. Each active *channel* may
//! answer with a *snapshot*: a copy of the blackboards, with the fields that its services have declared, which one of
//! them keeps until a *flush*. `docs/architecture.md` explains how the parts fit.
//!
//! Programs use the `caliper` crate. This one is for it and for services.

pub mod anchor;
mod blackboard;
pub mod clock;
pub mod codec;
pub mod cpu;
pub mod descriptors;
mod event;
mod gate;
pub mod launch;
pub mod lock;
pub mod log;
pub mod mappings;
pub mod memory;
pub mod os;
mod plan;
mod proc_status;
pub mod process;
mod recording;
mod repeats;
pub mod rows;
mod runtime;
pub mod sanitizer;
pub mod schedule;
pub mod settings;
mod stopwatch;
mod summary;
mod tree;
pub mod uptime;

pub use event::{Event, EventKind};
pub use plan::{
    Declaration, EventTrigger, Field, IntervalTrigger, IterationTrigger, Keeping, NO_NODE, Plan, Samples, Start, Topic,
};
pub use proc_status::ProcStatus;
pub use recording::{RecordSink, Replay, Segment, tally_ticks};
pub use runtime::{
    Amender, Arguments, Call, CallContext, Callback, Callbacks, Cause, Channel, ChannelSpec, Context, Description,
    Ending, Flush, Generator, HookNotice, Marks, Moment, Notice, Progress, QuickMarks, Results, Runtime, Sample,
    Service, Setup, State, Subscriber, Subscription, Target, Task, Thread, ThreadService, Unmeasured, Which,
    as_program, fork, stop_calling_thread, tier, tls,
};
pub use stopwatch::Stopwatch;
pub use summary::{Statistic, Summary};
pub use tree::{Attribute, Builtin, FIXED_ATTRIBUTES, Node, NodeCache, RegionKind, SharedTree};
