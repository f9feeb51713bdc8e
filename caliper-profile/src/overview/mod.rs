//! The file of the recipe `overview`: one stream that has all that is known of a job or a tree of processes.
//!
//! Its rows are of several kinds, which [`names::KIND`] tells apart. Those without it are a profile like any other.

mod activity;
pub mod files;
pub mod names;

pub use activity::{Activity, Interval, Part};
