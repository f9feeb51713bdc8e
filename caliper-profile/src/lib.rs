//! One model of a profile, for all that shows or compares one.
//!
//! A profile is a tree of [`Frame`]s (regions, functions and kernels) with numbers for each. What a number means comes
//! from its attribute's [`Measure`](caliper_format::measure::Measure), and decides how it is combined at each step:
//!
//! | step | from | to | sums become |
//! | --- | --- | --- | --- |
//! | [`Profiler::add`] | rows, of any threads | a process | their sum |
//! | [`Profiler::end_stream`] | processes | a [`Run`] | the mean over its ranks |
//! | [`Runs`] | runs | a [`Profile`] | the mean over the runs |
//!
//! Levels and extremes stay extremes throughout, and an identity such as a rank is kept only where all agree. What lies
//! outside all regions has a frame too, so the root is the whole run. Memory grows with the frames and with the ranks of
//! one stream, and not with rows or runs.
#![forbid(unsafe_code)]

mod facts;
mod folded;
mod formatter;
mod frames;
mod mean;
mod metrics;
pub mod overview;
mod page;
mod process;
mod profile;
mod profiler;
pub mod ranks;
pub mod report;
mod run;
mod stream;
mod table;

pub use facts::Facts;
pub use frames::{Frame, Kind};
pub use page::{Base, Page};
pub use profile::{Column, Profile, Runs, Spread};
pub use profiler::{Profiler, Purpose};
pub use run::{Amount, Headline, Run};
pub use stream::Extent;
pub use table::rounded;

pub use folded::SPEC as FOLDED;
pub use page::SPEC as HTML;
