//! What a thread keeps for a channel in place of snapshots: tallies for a profile, and a journal for a trace. Only the
//! holder of the thread's state uses them.
//!
//! Both know an event by its [`EventKey`], from which the channel's plan can make the snapshot later.

mod journal;
mod key;
mod loops;
mod replay;
mod tallies;

pub(crate) use journal::Journal;
pub use journal::Segment;
pub(crate) use key::{EventKey, Hint, Mark, TipSource, Word};
pub(crate) use loops::{IntervalStep, LoopEvent, LoopKind, LoopStep, Loops, OpenLoop};
pub use replay::{RecordSink, Replay};
pub(crate) use tallies::Tallies;
pub use tallies::tally_ticks;
