//! The topics of `cali-query --help`.

use caliper::{ConfigManager, reference};
use caliper_format::spelling::hint;
use caliper_query::{AGGREGATIONS, COMPUTATIONS, FormatSpec, Signature};
use clap::CommandFactory;

use super::Arguments;

const CALQL: &str = "\
A CalQL query is any number of these clauses, in any order and any letter case. They apply in this order:

  LET name = operator(...) [IF condition], ...    computes new values for each record
  WHERE condition, ...                            keeps the records that meet them all
  GROUP BY attribute, ...                         says which records are aggregated together
  SELECT attribute | operator(...), ...           aggregates, and chooses the columns
  ORDER BY attribute [ASC | DESC], ...            sorts
  LIMIT count                                     keeps the first records
  FORMAT name[(options)]                          prints; without it, the output is .cali

Put a name with spaces or any of ,;=<>() in double quotes. The name path stands for all regions together. A name
also finds an attribute that is displayed under it, and its namesake from before or after Caliper 2.10.

More: --help=let, where, groupby, select, orderby or format.
";

const LET: &str = "\
LET name = operator(...) [IF condition], ...

Adds a value to each record that has the inputs and meets the condition. Later entries and clauses can use it.

";

const SELECT: &str = "\
SELECT * | attribute | operator(...) [AS title] [UNIT unit], ...

Chooses the columns. With any operator, each group of GROUP BY becomes one record. AGGREGATE operator(...), ...
computes the same without choosing columns. The result's name is on the right.

";

const WHERE: &str = "\
WHERE [NOT] condition, ...

  attribute            the record has it
  attribute = value    also != < <= > >=

For an attribute with several levels, any level will do. path = a/b means that region and all inside it.
";

const GROUP_BY: &str = "\
GROUP BY attribute, ...

Records with the same values of these attributes are aggregated together. path, or prop:nested, is all regions, and
class.iteration is all loop iterations. prop:context is all but metrics and results.
Without GROUP BY, the key is all that a record has in the context tree.
";

const ORDER_BY: &str = "\
ORDER BY attribute | operator(...) [ASC | DESC], ... [LIMIT count]

Sorts in every format. Each key sorts the result of those before it, so the last one weighs most. A missing value
is the least. In a tree, siblings go by the first value anywhere in their branch.
";

fn functions<T>(table: &[Signature<T>], describe: impl Fn(&Signature<T>) -> String) -> String {
    let lines: Vec<_> = table
        .iter()
        .map(|function| (format!("{}({})", function.name, function.parameters), describe(function)))
        .collect();
    reference::listing(lines.iter().map(|(call, description)| (call.as_str(), description.as_str())), "  ")
}

fn formats() -> String {
    let call = |spec: &FormatSpec| match Vec::from_iter(spec.options.iter().map(|(name, _)| *name)).join(", ") {
        options if options.is_empty() => spec.name.to_owned(),
        options => format!("{}({options})", spec.name),
    };
    let lines = caliper_query::formats().map(|spec| format!("  {}\n      {}\n", call(spec), spec.description));
    "FORMAT name[(option | option=value, ...)]\n\n".to_owned() + &lines.collect::<String>()
}

pub(super) fn topic(name: &str) -> Result<String, String> {
    const TOPICS: [&str; 10] =
        ["calql", "let", "select", "where", "groupby", "orderby", "format", "configs", "services", "reference"];
    let manager = ConfigManager::new();
    Ok(match name.to_lowercase().replace("p by", "pby").replace("r by", "rby").as_str() {
        "" => Arguments::command().render_help().to_string(),
        "calql" => CALQL.to_owned(),
        "let" => LET.to_owned() + &functions(&COMPUTATIONS, |function| function.description.to_owned()),
        "select" => {
            let result = |function: &Signature<caliper_query::Operator>| {
                function.meaning.result_name(&["x", "y"][..*function.inputs.end()])
            };
            SELECT.to_owned()
                + &functions(&AGGREGATIONS, |function| format!("{} -> {}", function.description, result(function)))
        }
        "where" => WHERE.to_owned(),
        "groupby" => GROUP_BY.to_owned(),
        "orderby" | "limit" => ORDER_BY.to_owned(),
        "format" => formats(),
        "configs" | "recipes" => "Available config recipes:\n".to_owned() + &reference::listing(manager.recipes(), " "),
        "services" => "Available services:\n".to_owned() + &reference::listing(reference::services(), " "),
        "reference" => reference::markdown(),
        other => reference::recipe(&manager, other)
            .map(|text| text + "\n")
            .or_else(|| reference::service(other))
            .ok_or_else(|| {
                let named = manager.recipes().map(|(name, _)| name).chain(reference::services().map(|(name, _)| name));
                format!("there is no help on \"{name}\"{}; --help lists the topics", hint(name, named.chain(TOPICS)))
            })?,
    })
}
