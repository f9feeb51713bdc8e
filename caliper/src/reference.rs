//! What recipes, services and settings there are, as text for `--help` and for the reference page.

use std::fmt::Write;

use caliper_core::settings::{self, Setting};
use caliper_services::SERVICES;

pub use crate::config::help::listing;
use crate::config::{help, unavailable};
use crate::{ConfigError, ConfigManager, advice, lifecycle};

/// A recipe's description and options, if the manager knows it.
pub fn recipe(manager: &ConfigManager, name: &str) -> Option<String> {
    help::recipe(&manager.rules.specs, name)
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

/// What a config string means: the services, settings, queries and files of each recipe. Warnings come second.
pub fn explain(manager: &ConfigManager, config: &str) -> Result<(String, Vec<String>), ConfigError> {
    let parsed = manager.check_strictly(config)?;
    let (mut blocks, mut warnings) =
        (Vec::from_iter(Some(parsed.help + "\n").filter(|help| help.len() > 1)), parsed.warnings);
    for recipe in &parsed.recipes {
        for (position, (name, given)) in recipe.choice.channel_settings(lifecycle::generation()).iter().enumerate() {
            let (services, places) = (given.services(), caliper_services::places(given));
            let mut lines = vec![("services", services.join(", "))];
            if position == 0 {
                lines.extend(recipe.options().map(|(name, value)| ("option", format!("{name}={value}"))));
                let metadata = recipe.globals().iter().filter(|(name, _)| !name.starts_with("opts:"));
                lines.extend(metadata.map(|(name, value)| ("metadata", format!("{name}={value}"))));
            }
            let is_unread = |name: &&str| {
                SERVICES.iter().any(|spec| spec.settings.iter().any(|own| own.name == *name))
                    && !SERVICES.iter().any(|spec| {
                        services.iter().any(|on| on == spec.name) && spec.settings.iter().any(|own| own.name == *name)
                    })
            };
            for (name, value) in given.iter().filter(|(name, _)| *name != settings::SERVICES.name && !is_unread(name)) {
                lines.push((
                    if name.ends_with("_CONFIG") { "query" } else { "setting" },
                    format!("{name}={}", value.replace('\n', " ")),
                ));
            }
            lines.extend(places.iter().map(|place| ("writes", place.to_string())));
            warnings.extend(
                places
                    .iter()
                    .filter_map(|place| Some(format!("{name}: cannot write {place}: {}", place.check().err()?))),
            );
            warnings.extend(advice::on_names(given));
            warnings
                .extend(advice::on_services(given).filter(|_| position == 0).map(|remark| format!("{name}: {remark}")));
            blocks
                .push(format!("{name}\n{}", listing(lines.iter().map(|(label, text)| (*label, text.as_str())), "  ")));
        }
    }
    if blocks.is_empty() {
        let reason = warnings.first().map_or("it names no recipe, such as runtime-report", String::as_str);
        return Err(ConfigError(format!("It would measure nothing: {reason}")));
    }
    Ok((blocks.join("\n"), warnings))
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
        let aliases: String = manager.aliases(name).iter().map(|alias| format!(" Also called `{alias}`.")).collect();
        let _ = write!(page, "\n### {name}\n\n{description}{aliases}\n\n| option | meaning |\n| --- | --- |\n");
        page.extend(manager.options(name).iter().map(|(name, description)| format!("| `{name}` | {description} |\n")));
    }
    let _ = write!(page, "\n## Settings of the process\n{}", settings_table(settings::OF_PROCESS));
    let _ = write!(page, "\n## Settings of a channel\n{}\n## Services\n", settings_table(settings::OF_CHANNEL));
    page.extend(
        SERVICES
            .iter()
            .map(|spec| format!("\n### {}\n\n{}\n{}", spec.name, spec.description, settings_table(spec.settings))),
    );
    page += "\n## Not available\n\nLLNL Caliper has these. Naming one gets a warning, and the rest of the configuration runs.\n\n";
    let services: Vec<_> = unavailable::services().map(|name| format!("`{name}`")).collect();
    page + &format!("- Services: {}\n", services.join(", "))
}
