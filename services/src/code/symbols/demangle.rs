//! Turns a symbol's name into the name of its function. Anyone may call.

/// The suffixes that compilers give, with a number, to a part or a specialised copy of a function.
const CLONES: [&str; 8] = ["constprop", "isra", "part", "lto_priv", "llvm", "__uniq", "__part", "specialized"];
/// Those that need no number.
const PARTS: [&str; 2] = ["cold", "localalias"];

pub(super) fn is_mangled(name: &str) -> bool {
    // A name such as `f` or `i` would pass for that of a type.
    name.starts_with("_Z") || name.starts_with("_R")
}

/// Whether a name is of C++, and has the mark neither of `static` nor of an anonymous namespace.
pub(super) fn is_surely_external(name: &str) -> bool {
    let is_static = name.as_bytes().windows(2).any(|pair| pair[0] == b'L' && pair[1].is_ascii_digit());
    name.starts_with("_Z") && !is_static && !name.contains("_GLOBAL__N")
}

/// The hash at the end of a name in Rust's legacy mangling, and where that name ends.
fn rust_hash(name: &str) -> Option<(&str, usize)> {
    name.strip_prefix("_ZN")?;
    name.rmatch_indices("17h").find_map(|(start, _)| {
        let hash = name.get(start + 3..start + 20)?.strip_suffix('E')?;
        let is_last = matches!(name.as_bytes().get(start + 20), None | Some(b'.'));
        (is_last && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some((hash, start + 20))
    })
}

/// A symbol's name, and its suffixes, each of which starts with a dot.
pub(super) fn split_suffixes(symbol: &str) -> (&str, &str) {
    // Rust's names have dots of their own, and some of Clang's start with one.
    let from = rust_hash(symbol).map_or(usize::from(symbol.starts_with('.')), |(_, end)| end);
    symbol.split_at(symbol[from..].find('.').map_or(symbol.len(), |dot| from + dot))
}

/// Suffixes without those of [`CLONES`] and [`PARTS`]. Others, such as `._omp_fn.0`, stand for code of its own, and
/// Go has dots in all its names.
fn telling_suffixes(suffixes: &str) -> String {
    let (mut words, mut telling) = (suffixes.split('.').skip(1).peekable(), String::new());
    while let Some(word) = words.next() {
        let number = words.next_if(|next| !next.is_empty() && next.bytes().all(|byte| byte.is_ascii_digit()));
        if !(PARTS.contains(&word) || CLONES.contains(&word) && number.is_some()) {
            telling.extend([word].into_iter().chain(number).flat_map(|word| [".", word]));
        }
    }
    telling
}

/// cpp_demangle leaves a comma for a pack of no arguments.
fn without_empty_packs(name: &str) -> String {
    [(">, >", "> >"), (", >", ">"), (", )", ")")]
        .iter()
        .fold(name.to_owned(), |name, (old, new)| name.replace(old, new))
}

/// The name of the function that a symbol belongs to. One that cannot be demangled stays as it is.
pub fn demangled(symbol: &str) -> String {
    let (stem, suffixes) = split_suffixes(symbol);
    let suffixes = telling_suffixes(suffixes);
    let name =
        if is_mangled(stem) { without_empty_packs(&addr2line::demangle_auto(stem.into(), None)) } else { stem.into() };
    match suffixes.is_empty() || name == stem {
        true => format!("{name}{suffixes}"),
        false => format!("{name} [clone {suffixes}]"),
    }
}

/// What Rust's legacy mangling calls every closure.
pub(super) const RUST_CLOSURE: &str = "{{closure}}";

/// For a closure of Rust, all that tells it from the others in its function.
pub(super) fn closure_hash(symbol: &str) -> Option<&str> {
    rust_hash(symbol).map(|(hash, _)| hash).filter(|_| symbol.contains("$u7b$$u7b$closure$u7d$$u7d$17h"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_and_clones_have_the_name_of_their_function() {
        for (symbol, name) in [
            ("solve.part.0.cold", "solve"),
            ("_ZN4mesh4stepEi.constprop.0.isra.0", "mesh::step(int)"),
            ("_Z4stepv._omp_fn.1.cold", "step() [clone ._omp_fn.1]"),
            ("step._omp_fn.1.lto_priv.0", "step._omp_fn.1"),
            (".omp_outlined..12", ".omp_outlined..12"),
            ("mesh.part", "mesh.part"),
            ("_ZN4ViewIPdJEE4sizeEv", "View<double*>::size()"),
            ("inner.1", "inner.1"),
            ("_ZN3app14_$LT$a..b$GT$f17h0123456789abcdefE.llvm.77", "app::<a::b>f"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(demangled(symbol), name);
        }
    }
}
