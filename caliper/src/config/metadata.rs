//! `metadata(...)`: globals from the config string, or from a JSON file that it names.
//!
//! Whatever is wrong with them costs only those globals. Sites name files here that only some of their machines have.

use caliper_core::settings::split_list;
use serde_json::Value;

use super::grammar::{self, Argument, Pairs};
use super::json::{self, Lists};
use super::remarks::Remarks;

fn flatten(prefix: &str, value: &Value, pairs: &mut Pairs) {
    for (key, value) in value.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(members) if !members.is_empty() => flatten(&format!("{prefix}{key}."), value, pairs),
            _ => pairs.push((format!("{prefix}{key}"), json::string(value))),
        }
    }
}

/// The values of a JSON file: all, or those at or under the listed `keys`.
fn read_file(file: &str, keys: &str, remarks: &mut Remarks) -> Result<Pairs, String> {
    let text = caliper_core::descriptors::read_to_string(file).map_err(|error| error.to_string())?;
    let ((values, flaws), mut found) = (json::parse(&text, Lists::Verbatim)?, Pairs::new());
    flatten("", values.first().filter(|value| value.is_object()).ok_or("it has no JSON object")?, &mut found);
    flaws.iter().for_each(|flaw| remarks.warn(format!("metadata: a part of {file} is left out: {}", flaw.message)));
    let is_under =
        |name: &str, key: &str| name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    for key in split_list(keys, &[',']).filter(|key| !found.iter().any(|(name, _)| is_under(name, key))) {
        remarks.warn(format!("metadata: {file} has no key {key}"));
    }
    found.retain(|(name, _)| keys.is_empty() || split_list(keys, &[',']).any(|key| is_under(name, key)));
    Ok(found)
}

/// The globals that `a=1,b=2` or `file=run.json,keys="host.name,size"` stands for.
pub(super) fn read(arguments: &str, remarks: &mut Remarks) -> Pairs {
    let (items, error) = grammar::items(arguments, remarks);
    if let Some(error) = error {
        remarks.tolerate(format!("metadata: {error}, so the rest is left out"));
    }
    // A script's variable that is not set leaves `name=`.
    let is_given = |(name, value): &(String, Argument<'_>)| !name.is_empty() && *value != Argument::Missing;
    let mut pairs: Pairs = items.into_iter().filter(is_given).map(|(name, value)| (name, value.into_value())).collect();
    let mut take = |wanted| pairs.iter().position(|(name, _)| name == wanted).map(|position| pairs.remove(position).1);
    if let Some(file) = take("file") {
        match read_file(&file, &take("keys").unwrap_or_default(), remarks) {
            Ok(found) => pairs.extend(found),
            Err(cause) => remarks.warn(format!("metadata: {file} is left out: {cause}")),
        }
    }
    pairs
}
