//! What the user should hear about a query, besides its result.

use caliper_format::measure::Measure;
use caliper_format::names;
use caliper_format::spelling::hint;
use caliper_format::{Attribute, Metadata};

use crate::aggregate::partial_names;
use crate::finder::{Finder, Wanted};
use crate::{Format, PATH, Query};

const MOST_WARNINGS: usize = 20;

/// Remarks on a finished query.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// Signs that the query does not say what its author meant.
    pub warnings: Vec<String>,
    /// Results that are not exact.
    pub errors: Vec<String>,
}

impl Notes {
    /// Adds those of another query.
    pub fn extend(&mut self, more: Notes) {
        self.warnings.extend(more.warnings);
        self.errors.extend(more.errors);
    }
}

/// A name that some record should have, or else one of its alternatives.
#[derive(Debug)]
pub(crate) struct Expectation {
    name: String,
    slots: Vec<usize>,
}

pub(crate) fn expectations(query: &Query, finder: &mut Finder) -> Vec<Expectation> {
    let mut alternatives: Vec<Vec<String>> = Vec::new();
    for computed in &query.lets {
        let takes_any = computed.inputs.len() > 1 && computed.computation != crate::Computation::Ratio;
        alternatives.extend(computed.inputs.chunks(if takes_any { usize::MAX } else { 1 }).map(<[String]>::to_vec));
    }
    for aggregation in &query.aggregations {
        let with_partials = |input: &String| [input.clone()].into_iter().chain(partial_names(aggregation)).collect();
        alternatives.extend(aggregation.inputs.iter().map(with_partials));
    }
    let conditions = query.lets.iter().filter_map(|computed| computed.condition.as_ref()).chain(&query.conditions);
    // `GROUP BY none` is the usual way to ask for one group.
    let keys = query.group_by.iter().flatten().filter(|key| *key != "none" && *key != crate::CONTEXT);
    let inputs = conditions.map(|condition| &condition.name).chain(keys);
    let of_format = query.format.iter().flat_map(Format::attributes);
    let columns =
        query.selected.iter().map(|selected| &selected.name).chain(query.order.iter().map(|order| &order.name));
    let is_made = |name: &str| {
        query.is_result(name)
            || query
                .selected
                .iter()
                .any(|s| s.alias.as_deref() == Some(name) && s.name != name && query.selection(name).is_none())
    };
    alternatives
        .extend(inputs.chain(columns.chain(of_format).filter(|name| !is_made(name))).map(|name| vec![name.clone()]));
    (alternatives.into_iter())
        .filter(|names| !names.iter().any(|name| name == PATH || query.is_computed(name)))
        .map(|names| Expectation {
            slots: names.iter().map(|name| finder.slot(Wanted::name(name))).collect(),
            name: names[0].clone(),
        })
        .collect()
}

/// Warns if a name is the displayed one of attributes with different units.
fn mixed_units(name: &str, metadata: &Metadata) -> Option<String> {
    let described = |attribute: &Attribute, key| metadata.described(attribute.id, key).map(|value| value.to_string());
    let unit = |attribute: &Attribute| {
        let is_in_nanoseconds = || Measure::of(attribute, metadata).seconds() == Some(1e-9);
        described(attribute, Metadata::UNIT).or_else(|| is_in_nanoseconds().then(|| "nsec".to_owned()))
    };
    let shown =
        metadata.attributes().iter().filter(|attribute| described(attribute, Metadata::ALIAS).as_deref() == Some(name));
    let mut with_units = shown.filter_map(|attribute| Some((&attribute.name, unit(attribute)?)));
    let (one, its_unit) = with_units.next()?;
    let (other, others_unit) = with_units.find(|(_, unit)| *unit != its_unit)?;
    Some(format!("\"{name}\" mixes {one} in {its_unit} with {other} in {others_unit}"))
}

/// `seen` says by slot whether any record had it.
pub(crate) fn warnings(query: &Query, expectations: &[Expectation], seen: &[bool], metadata: &Metadata) -> Vec<String> {
    let mut warnings = Vec::new();
    if query.aggregations.is_empty() && query.group_by.is_some() {
        warnings.push("GROUP BY groups nothing without an operator: add one, such as count(), to SELECT".to_owned());
    }
    let attributes = metadata.attributes();
    let aliases: Vec<_> =
        attributes.iter().filter_map(|a| Some(metadata.described(a.id, Metadata::ALIAS)?.to_string())).collect();
    for Expectation { name, slots } in expectations {
        // Each takes a search through all attributes.
        if warnings.len() >= MOST_WARNINGS {
            warnings.push("further warnings about the query are left out".to_owned());
            break;
        }
        let is_class = || attributes.iter().any(|attribute| metadata.described(attribute.id, name).is_some());
        warnings.extend(mixed_units(name, metadata).filter(|warning| !warnings.contains(warning)));
        if slots.iter().any(|&slot| seen[slot]) || is_class() {
            continue;
        }
        let known = attributes.iter().map(|attribute| &attribute.name).chain(&aliases);
        // What is made of the missing attribute cannot have been meant in its place.
        let results = query.aggregations.iter().filter(|own| !own.inputs.contains(name)).map(|own| &own.result);
        let remark = match metadata.find_attribute(name) {
            Some(attribute) if attribute.properties.has(caliper_format::Properties::GLOBAL) => {
                " (it is a global)".to_owned()
            }
            _ if query.is_result(name) => " (results exist only after the records are grouped)".to_owned(),
            None if names::means(name, names::OFFSET.classic)
                && metadata.find_attribute(names::DURATION.classic).is_some() =>
            {
                format!(" ({})", names::WHY_NO_OFFSET)
            }
            _ => hint(name, known.chain(results).map(String::as_str)),
        };
        let warning = format!("no record has the attribute \"{name}\"{remark}");
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}
