//! `metadata(...)`: globals from the config string, or from a JSON file that it names.

use caliper_core::settings::split_list;
use serde_json::Value;

use super::{grammar, json};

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

/// The globals that `a=1,b=2` or `file=run.json,keys="host.name,size"` stands for.
pub(super) fn read(arguments: &str) -> Result<Vec<(String, String)>, String> {
    let mut pairs: Vec<_> =
        grammar::items(arguments)?.into_iter().map(|(name, value)| (name, value.into_value())).collect();
    let mut take = |wanted| pairs.iter().position(|(name, _)| name == wanted).map(|position| pairs.remove(position).1);
    if let Some(file) = take("file") {
        let keys = take("keys").unwrap_or_default();
        let text = std::fs::read_to_string(&file).map_err(|error| error.to_string());
        let mut found = Vec::new();
        flatten(
            String::new(),
            &text.and_then(|text| json::parse(&text)).map_err(|cause| format!("{file}: {cause}"))?,
            &mut found,
        );
        let is_under =
            |name: &str, key: &str| name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        if let Some(key) = split_list(&keys, &[',']).find(|key| !found.iter().any(|(name, _)| is_under(name, key))) {
            caliper_core::warn!("metadata: {file} has no key {key}");
        }
        pairs.extend(
            found
                .into_iter()
                .filter(|(name, _)| keys.is_empty() || split_list(&keys, &[',']).any(|key| is_under(name, key))),
        );
    }
    Ok(pairs)
}
