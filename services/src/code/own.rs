//! Which addresses are the library's own code, so that they stay out of samples and call paths.
//!
//! That is `libcaliper.so`, the wrappers that `cali-run` preloads, and the MPI shim. Where the library is linked into
//! the program, its functions are told by their symbols. A signal handler may call [`contains`].

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use object::{Object as _, ObjectSymbol, SymbolKind};

use super::modules;
use super::object::{Object, with_all};

/// Sorted.
static RANGES: OnceLock<Vec<Range<u64>>> = OnceLock::new();
static SHIM: OnceLock<Range<u64>> = OnceLock::new();

/// Whether an address is in the library's code. It knows of none before [`find`].
#[inline]
pub fn contains(address: u64) -> bool {
    let ranges = RANGES.get().map_or(&[][..], Vec::as_slice);
    let next = ranges.get(ranges.partition_point(|range| range.end <= address));
    next.into_iter().chain(SHIM.get()).any(|range| range.contains(&address))
}

/// Whether a function, by its demangled name, is one of those that the library's headers define.
pub fn is_of_headers(function: &str) -> bool {
    let name = function.split(['(', '<']).next().unwrap_or(function);
    // The name of a template's instance starts with the type of its result.
    name.split(' ').any(|word| word.starts_with("cali::") || word.starts_with("cali_impl_"))
}

fn range_of(object: Object<'_>) -> Range<u64> {
    object.range().start as u64..object.range().end as u64
}

/// Counts the object that has an address, which is the MPI shim, as part of the library.
pub fn add_shim(address: usize) {
    with_all(|_, list| {
        if let Some(shim) = list().into_iter().find(|object| object.range().contains(&address)) {
            _ = SHIM.set(range_of(shim));
        }
    });
}

/// Finds the library's code, the first time that it is called. The modules have to be known by then.
pub fn find() {
    if RANGES.get().is_some() {
        return;
    }
    let (mut ranges, here) = (Vec::new(), (find as *const ()).addr() as u64);
    with_all(|_, list| {
        let is_own = |&object: &Object<'_>| modules::is_own(object) || object.file().starts_with(b"libcaliper-preload");
        ranges.extend(list().into_iter().filter(is_own).map(range_of));
    });
    if let Some(host) = modules::find(here).filter(|_| !ranges.iter().any(|range| range.contains(&here))) {
        let (functions, bias) = (linked_functions(&host.origin().path), host.bias as u64);
        ranges.extend(functions.into_iter().flatten().map(|range| range.start + bias..range.end + bias));
    }
    ranges.sort_by_key(|range| range.start);
    _ = RANGES.set(ranges);
}

fn is_of_c_interface(symbol: &str) -> bool {
    ["cali_", "_cali_", "__caliper_mod_"].iter().any(|start| symbol.starts_with(start))
}

fn is_of_our_crates(symbol: &str) -> bool {
    const CRATES: [&str; 6] =
        ["caliper", "caliper_c", "caliper_core", "caliper_format", "caliper_query", "caliper_services"];
    symbol.contains("caliper") && {
        let name = addr2line::demangle(symbol, gimli::DW_LANG_Rust).unwrap_or_default();
        name.trim_start_matches('<').split_once("::").is_some_and(|(first, _)| CRATES.contains(&first))
    }
}

/// Whether a symbol is Rust's, in either of its manglings. The older one ends in a hash of 16 digits.
fn is_rust(symbol: &str) -> bool {
    let symbol = symbol.split(".llvm.").next().unwrap_or(symbol);
    symbol.starts_with("_R") || symbol.len().checked_sub(20).and_then(|at| symbol.get(at..at + 3)) == Some("17h")
}

/// The library's functions in a file that it is linked into. In a program that uses the C interface, the Rust
/// functions between two of ours are from the crates that we use.
fn linked_functions(path: &Path) -> Option<Vec<Range<u64>>> {
    // SAFETY: programs and libraries are not changed in place while they run.
    let map = || unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok();
    let map = caliper_core::descriptors::try_privately(map).unwrap_or_else(map)?;
    let file = object::File::parse(&*map).ok()?;
    let symbols = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0);
    let mut functions: Vec<_> =
        symbols.filter_map(|symbol| Some((symbol.address(), symbol.size(), symbol.name().ok()?))).collect();
    functions.sort_unstable_by_key(|(start, ..)| *start);
    let has_c_interface = functions.iter().any(|(.., name)| is_of_c_interface(name));
    let (mut ranges, mut goes_on) = (Vec::<Range<u64>>::new(), false);
    for (start, size, name) in functions {
        let is_own = is_of_c_interface(name) || is_of_our_crates(name);
        match ranges.last_mut() {
            Some(last) if is_own && (goes_on || start < last.end) => last.end = last.end.max(start + size),
            _ if is_own => ranges.push(start..start + size),
            _ => {}
        }
        goes_on = is_own || goes_on && has_c_interface && is_rust(name);
    }
    Some(ranges)
}
