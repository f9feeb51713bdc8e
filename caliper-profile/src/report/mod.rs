//! A report: one run explained, as text, as JSON or as a page.
//!
//! A [`Reporter`] takes the rows of any streams. Those of the profile go to a [`Profiler`](crate::Profiler), which makes
//! the means over ranks and runs, and an overview's other rows are added up beside it. Memory grows with the frames,
//! files and processes, and not with the rows. The result is a [`Report`], from which all formats are written.

mod columns;
mod details;
mod files;
mod findings;
mod functions;
mod layout;
mod memory;
mod model;
mod names;
mod page;
mod places;
mod ranks;
mod regions;
mod reporter;
mod rows;
pub mod scaling;
mod shares;
pub mod status;
mod text;

pub use model::*;
pub use reporter::Reporter;
