//! The spec of a service that the program adds: `{"name": ..., "config": [{"name": ..., "value": ...}]}`.

use super::json;

/// The service's name, and each of its settings with the default. A bare name is a spec too.
pub(crate) fn service_spec(spec: &str) -> Result<(String, Vec<(String, String)>), String> {
    if !spec.trim_start().starts_with('{') {
        return Ok((spec.to_owned(), Vec::new()));
    }
    let spec = json::parse(spec, json::Lists::Items)?.0.into_iter().next().unwrap_or_default();
    let settings = json::items(&spec["config"]).iter();
    let settings = settings.map(|setting| (json::string(&setting["name"]), json::string(&setting["value"])));
    Ok((json::string(&spec["name"]), settings.collect()))
}
