//! What LLNL Caliper has and this library lacks.

/// The names of those services.
pub(crate) fn services() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("recipes/unavailable.txt").lines();
    lines.filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}
