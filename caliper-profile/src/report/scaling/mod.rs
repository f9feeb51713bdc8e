//! Runs of different sizes, compared: speed-up, efficiency, and what loses time against ideal scaling.
//!
//! The input is read twice. A [`Survey`] finds the runs and their metadata, from which a [`Study`] works out each run's
//! size. Then a [`RunReader`] takes the rows of one run at a time, and only sums are kept of them. The result is a
//! [`Scaling`], from which all formats are written.

mod axis;
mod clock;
mod findings;
mod functions;
mod model;
mod page;
mod reader;
mod study;
mod survey;
mod text;

pub use axis::{Axis, AxisError};
pub use model::*;
pub use reader::RunReader;
pub use study::Study;
pub use survey::{FoundRun, Survey};
