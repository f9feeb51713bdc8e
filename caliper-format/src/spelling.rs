//! Suggestions for mistyped names.

/// The end of a message about `typed`: ` (did you mean "…"?)` with the nearest of `known`, or nothing if none is near.
pub fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, known, 0.55).map_or_else(String::new, |name| format!(" (did you mean \"{name}\"?)"))
}

/// The one of `known` that is most like `typed`, if that is at least `likeness`, from 0 to 1.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>, likeness: f64) -> Option<&'a str> {
    /// Comparing takes quadratic time, and nobody types a name of this length.
    const LONGEST: usize = 256;
    let lowered = typed.to_lowercase();
    known
        .into_iter()
        .filter(|name| *name != typed && name.len().max(typed.len()) <= LONGEST)
        .map(|name| (strsim::normalized_damerau_levenshtein(&lowered, &name.to_lowercase()), name))
        .filter(|(own, _)| *own >= likeness)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, name)| name)
}
