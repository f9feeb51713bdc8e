//! A spec's `columns`: each metric once, with its titles, from which the clauses of both queries are made.
//!
//! The query across ranks reads the results of each rank's, by names such as `sum#x` that the operators give. Those
//! are worked out here, so a spec need not spell them.

use caliper_query::AGGREGATIONS;
use serde_json::Value;

use super::conditions::{Conditional, Queries};
use super::grammar::excerpt;
use super::json::{names, pairs};
use super::remarks::Remarks;

const KEYS: [&str; 8] = ["operator", "of", "as", "unit", "from", "ranks", "key", "at"];

#[derive(Clone, Debug)]
struct Clause {
    level: String,
    /// Whether it is of SELECT.
    shows: bool,
    text: String,
}

pub(super) fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// The clauses of one column. Anything with other keys, or without those that one needs, gives none.
fn clauses(column: &Value) -> Option<Vec<Clause>> {
    if column.as_object()?.keys().any(|key| !KEYS.contains(&key.as_str())) {
        return None;
    }
    let (key, operator, ranks) = (column["key"].as_str(), column["operator"].as_str(), pairs(&column["ranks"]));
    let of = key.or(column["of"].as_str()).or(operator.map(|_| ""))?;
    let arguments = Vec::from_iter(of.split(',').map(str::trim).filter(|argument| !argument.is_empty()));
    let (expression, result) = match operator {
        Some(name) => {
            let function = AGGREGATIONS.iter().find(|function| function.name == name)?;
            let inputs = arguments.get(..*function.inputs.end())?;
            (format!("{name}({of})"), function.meaning.result_name(inputs))
        }
        None => (of.to_owned(), of.to_owned()),
    };
    let select = |expression: &str, title: Option<&str>| {
        let unit = column["unit"].as_str().map(|unit| format!(" unit {}", quoted(unit))).unwrap_or_default();
        format!("select {expression}{} ", title.map(|title| format!(" as {}{unit}", quoted(title))).unwrap_or_default())
    };
    let mut levels = if column["at"].is_null() { vec!["local".to_owned()] } else { names(&column["at"]) };
    let across = levels.last()?.replace("local", "cross");
    levels.extend(key.map(|_| across.clone()));
    let mut all = Vec::new();
    let mut add = |level: &str, shows, text| all.push(Clause { level: level.to_owned(), shows, text });
    for level in &levels {
        if let Some((name, definition)) = arguments.first().zip(column["from"].as_str()) {
            add(level, false, format!("let {name}={definition} "));
        }
        if operator.is_some() || ranks.is_empty() {
            add(level, true, select(&expression, column["as"].as_str()));
        }
        if key.is_some() {
            add(level, false, format!("group by {of} "));
        }
    }
    ranks.iter().for_each(|(name, title)| add(&across, true, select(&format!("{name}({result})"), Some(title))));
    Some(all)
}

/// A spec's queries with its columns. These are shown first, and can be made from what the queries compute.
pub(super) fn added(name: &str, columns: &Value, queries: Queries, remarks: &mut Remarks) -> Queries {
    // LLNL Caliper passes over the key, so a spec may have it for something else.
    if !columns[0].is_object() {
        return queries;
    }
    let Ok(mut all) = Conditional::read(columns, clauses) else {
        remarks.tolerate(format!(
            "{name}: \"columns\" is left out. Each item must be a condition, or have \"of\", \"key\" or a known \"operator\", and no keys but {}: {}",
            KEYS.join(", "),
            excerpt(&columns.to_string())
        ));
        return queries;
    };
    let (mut first, mut last) = (Queries::new(), Queries::new());
    for (conditions, Clause { level, shows, text }) in all.items {
        let part = if shows { &mut first } else { &mut last };
        let position = part.iter().position(|(own, _)| *own == level).unwrap_or_else(|| {
            part.push((level, Conditional { items: Vec::new(), tests: std::mem::take(&mut all.tests) }));
            part.len() - 1
        });
        part[position].1.items.push((conditions, text));
    }
    [first, queries, last].concat()
}
