//! What LLNL Caliper has and this library lacks.

fn section(name: &str) -> impl Iterator<Item = &'static str> {
    let sections = include_str!("recipes/unavailable.txt").split("\n# ");
    sections.filter_map(move |section| section.strip_prefix(name)).flat_map(str::split_whitespace)
}

/// The names of those options.
pub(crate) fn options() -> impl Iterator<Item = &'static str> {
    section("Options")
}

/// The names of those services.
pub(crate) fn services() -> impl Iterator<Item = &'static str> {
    section("Services")
}
