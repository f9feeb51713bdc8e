//! `metadata(...)`: globals from the config string, or from a JSON file that it names.

use caliper_core::settings::split_list;
use serde_json::Value;

use super::grammar::{self, Pairs};
use super::json;
use super::remarks::Remarks;

fn flatten(name: String, value: &Value, pairs: &mut Vec<(String, String)>) {
    match value {
        Value::Object(members) => {
            let prefix = if name.is_empty() { name } else { name + "." };
            members.iter().for_each(|(key, value)| flatten(format!("{prefix}{key}"), value, pairs));
        }
        Value::String(text) => pairs.push((name, text.clone())),
        other => pairs.push((name, other.to_string())),
    }
}

/// The values of a JSON file: all, or those at or under the listed `keys`.
fn read_file(file: &str, keys: &str, remarks: &mut Remarks) -> Result<Pairs, String> {
    let (text, mut found) =
        (caliper_core::descriptors::read_to_string(file).map_err(|error| error.to_string()), Vec::new());
    flatten(
        String::new(),
        &text.and_then(|text| json::parse(&text)).map_err(|cause| format!("{file}: {cause}"))?,
        &mut found,
    );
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
    let items = remarks.keep(grammar::items(arguments)).into_iter().flatten();
    let mut pairs: Pairs = items.map(|(name, value)| (name, value.into_value())).collect();
    let mut take = |wanted| pairs.iter().position(|(name, _)| name == wanted).map(|position| pairs.remove(position).1);
    if let Some(file) = take("file") {
        let found = read_file(&file, &take("keys").unwrap_or_default(), remarks);
        pairs.extend(remarks.keep(found).into_iter().flatten());
    }
    pairs
}
