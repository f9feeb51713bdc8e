//! Under the classic names, `CALI_AGGREGATE_KEY` is the whole key. Settings that were written for Caliper 2.10 or later
//! expect it to be added to the regions, so the user is told when it leaves out what the output needs.

use caliper_core::{Attribute, Setup, settings};
use caliper_format::{Properties, names};
use caliper_query::{PATH, Query};

use super::KEY;
use crate::{recorder, report};

/// What a channel's output needs of the context tree.
#[derive(Debug, Default)]
pub(super) struct Needs {
    /// The attributes that its queries name, and `path`.
    names: Vec<String>,
    /// Whether it has all of each record, for a reader who will most likely look for regions.
    has_unknown_reader: bool,
}

impl Needs {
    pub fn new(setup: &Setup<'_>, key: &[String]) -> Needs {
        let queries = report::first_queries(setup);
        let has_all = recorder::SPEC.is_in(setup)
            || queries.iter().any(|query| query.group_by.is_none() && query.selects_everything());
        // Whoever has chosen the names, or has put regions into the key, knows what the key is.
        let is_of_regions = |name: &String| {
            name == PATH || name.rsplit('#').next() == Some(names::ANNOTATION.current) || names::is_classic_region(name)
        };
        let is_deliberate = setup.settings.is_set(&settings::NAMES) || key.iter().any(is_of_regions);
        Needs { names: queries.iter().flat_map(Query::inputs).collect(), has_unknown_reader: has_all && !is_deliberate }
    }

    /// The warning, if the key has `omitted` any attribute that is needed.
    pub fn warning<'a>(&self, omitted: impl Iterator<Item = &'a Attribute>) -> Option<String> {
        let needs_path = self.has_unknown_reader || self.names.iter().any(|name| name == PATH);
        let is_needed = |attribute: &&Attribute| {
            needs_path && attribute.has(Properties::NESTED)
                || self.names.iter().any(|name| names::means(name, &attribute.name))
        };
        let needed = Vec::from_iter(omitted.filter(is_needed).map(|attribute| attribute.name.as_str()));
        (!needed.is_empty()).then(|| {
            format!(
                "The output lacks {}, because {} is the whole key under the classic names. With CALI_NAMES=current it is \
                 added to the regions, as in Caliper 2.10 and later",
                needed.join(", "),
                KEY.name
            )
        })
    }
}
