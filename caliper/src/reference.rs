//! What recipes, services and settings there are, as text for `--help` and for the reference page.

use std::fmt::Write;

use caliper_core::settings::{self, Setting};
use caliper_services::SERVICES;

use crate::ConfigManager;

/// Lines of names and descriptions, with the descriptions aligned.
pub fn listing<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>, indent: &str) -> String {
    let entries: Vec<_> = entries.into_iter().collect();
    let width = entries.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    entries.iter().map(|(name, description)| format!("{indent}{name:width$}  {description}\n")).collect()
}

/// A recipe's description and options, if the manager knows it.
pub fn recipe(manager: &ConfigManager, name: &str) -> Option<String> {
    let (name, description) = manager.recipes().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(format!("{name}\n {description}\n  Options:\n{}", listing(manager.options(name), "   ").trim_end()))
}

/// The name and description of each service.
pub fn services() -> impl Iterator<Item = (&'static str, &'static str)> {
    SERVICES.iter().map(|spec| (spec.name, spec.description))
}

/// A service's description and settings, if there is one of this name.
pub fn service(name: &str) -> Option<String> {
    let spec = SERVICES.iter().find(|spec| spec.name.eq_ignore_ascii_case(name))?;
    let described =
        |setting: &Setting| format!("  {}={}\n    {}\n", setting.name, setting.default, setting.description);
    Some(format!(
        "{} service:\n {}\n{}",
        spec.name,
        spec.description,
        spec.settings.iter().map(described).collect::<String>()
    ))
}

fn settings_table(settings: &[Setting]) -> String {
    let row = |setting: &Setting| {
        let default = if setting.default.is_empty() { String::new() } else { format!("`{}`", setting.default) };
        format!("| `{}` | {default} | {} |\n", setting.name, setting.description)
    };
    let rows: String = settings.iter().map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| setting | default | meaning |\n| --- | --- | --- |\n{rows}") }
}

/// The whole reference, in Markdown.
pub fn markdown() -> String {
    let mut page = "# Reference\n\nThis page is the output of `cali-query --help=reference`. \
                    [Configuration](configuration.md) explains how to use it.\n\n## Recipes\n"
        .to_owned();
    let manager = ConfigManager::new();
    // Writing to a string cannot fail.
    for (name, description) in manager.recipes() {
        let _ = write!(page, "\n### {name}\n\n{description}\n\n| option | meaning |\n| --- | --- |\n");
        page.extend(manager.options(name).iter().map(|(name, description)| format!("| `{name}` | {description} |\n")));
    }
    let _ = write!(page, "\n## Settings of the process\n{}", settings_table(settings::OF_PROCESS));
    let _ = write!(page, "\n## Settings of a channel\n{}\n## Services\n", settings_table(settings::OF_CHANNEL));
    page.extend(
        SERVICES
            .iter()
            .map(|spec| format!("\n### {}\n\n{}\n{}", spec.name, spec.description, settings_table(spec.settings))),
    );
    page
}
