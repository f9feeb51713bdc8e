//! Printing. Each format is one file with a [`FormatSpec`] and a [`Formatter`]. The layouts of those that Caliper has are
//! Caliper's, because scripts depend on them.

mod abridge;
mod cali;
mod columns;
mod csv;
mod expand;
mod fields;
mod grid;
mod held;
mod json;
mod json_split;
mod json_text;
mod line;
mod printer;
mod sheet;
mod spec;
mod table;
mod template;
mod tree;

use std::sync::OnceLock;

pub use csv::as_text;
pub use grid::{drop_arguments, shortened, width};
pub use line::Line;
pub(crate) use printer::{Lines, Printer};
pub use sheet::{Heading, Sheet};
pub use spec::{Argument, Ending, Format, FormatSpec, Formatter, Intake, Parameter, drain};

static OWN: [&FormatSpec; 8] = [
    &cali::SPEC,
    &expand::SPEC,
    &table::SPEC,
    &tree::SPEC,
    &json::SPEC,
    &json_split::SPEC,
    &csv::SPEC,
    &template::SPEC,
];

static REGISTERED: OnceLock<&[&FormatSpec]> = OnceLock::new();

/// Adds the formats of the layers above, for the queries that are parsed from now on. The first call counts.
pub fn register_formats(formats: &'static [&'static FormatSpec]) {
    REGISTERED.get_or_init(|| formats);
}

/// All formats that a query can name.
pub fn formats() -> impl Iterator<Item = &'static FormatSpec> + Clone {
    OWN.iter().chain(REGISTERED.get().copied().unwrap_or_default()).copied()
}

impl Format {
    /// The format with this name in any letter case, with no arguments.
    pub fn named(name: &str) -> Option<Format> {
        formats().find(|spec| spec.name.eq_ignore_ascii_case(name)).map(Format::new)
    }
}
