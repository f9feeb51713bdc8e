//! CalQL, the query language of Caliper.
//!
//! A [`Query`] is parsed from text, and a [`Run`] applies it to records: LET computes values, WHERE drops records,
//! the operators of SELECT aggregate over the groups of GROUP BY, and the rest orders and prints the result.
//!
//! ```
//! use caliper_format::{Metadata, read::read_all};
//! use caliper_query::{Query, Run};
//!
//! let text = "__rec=node,id=20,attr=8,data=bytes,parent=2\n__rec=ctx,attr=20,data=5\n__rec=ctx,attr=20,data=7\n";
//! let mut metadata = Metadata::default();
//! let contents = read_all(text.as_bytes(), &mut metadata);
//!
//! let query: Query = "select sum(bytes) format expand".parse()?;
//! let (mut run, mut out) = (Run::new(&query, &mut metadata), Vec::new());
//! run.add_all(contents.snapshots.iter(), &mut metadata, &mut out)?;
//! run.finish(&mut metadata, &contents.globals, &mut out)?;
//! assert_eq!(out, b"sum#bytes=12\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod aggregate;
mod batch;
mod compute;
mod feed;
mod filter;
mod finder;
mod format;
mod measures;
mod notes;
mod operators;
mod order;
mod parse;
mod query;
mod reduction;
mod run;
mod transfer;
mod variables;

pub use aggregate::Moments;
pub use batch::{Batch, Part};
pub use feed::Feed;
pub use finder::{Finder, ValueLocation, Wanted};
pub use format::{
    Argument, Ending, Format, FormatSpec, Formatter, Heading, Intake, Line, Parameter, Sheet, as_text, drain,
    drop_arguments, formats, register_formats, shortened, width,
};
pub use notes::Notes;
pub use operators::{AGGREGATIONS, COMPUTATIONS, Computation, Operator, Signature, Statistic};
pub use parse::{SyntaxError, parse_aggregations};
pub use query::{
    Aggregation, CONTEXT, Comparison, Condition, Let, NO_REGION, OUTSIDE, Order, PATH, Query, RANK_NUMBER, Selected,
};
pub use reduction::Position;
pub use run::Run;
pub use transfer::{Decoder, Encoder};
