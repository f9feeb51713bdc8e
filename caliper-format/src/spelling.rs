//! Suggestions for mistyped names.

/// The end of a message about `typed`: ` (did you mean "…"?)` with the nearest of `known`, or nothing if none is near.
pub fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    /// Comparing takes quadratic time, and nobody types a name of this length.
    const LONGEST: usize = 256;
    let lowered = typed.to_lowercase();
    known
        .into_iter()
        .filter(|name| *name != typed && name.len().max(typed.len()) <= LONGEST)
        .map(|name| (strsim::normalized_damerau_levenshtein(&lowered, &name.to_lowercase()), name))
        .filter(|(likeness, _)| *likeness >= 0.55)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map_or_else(String::new, |(_, name)| format!(" (did you mean \"{name}\"?)"))
}
