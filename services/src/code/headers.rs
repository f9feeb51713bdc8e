//! The library's code that is compiled into the program: the C and C++ headers, the inline functions of the crate
//! `caliper`, and a `caliper_mod` that the user has compiled. LLNL Caliper has all that in its library.
//!
//! A function that has a frame of its own is told by its symbol, when a call path is recorded. One that is inlined,
//! or is in a library that was loaded later, is told by its name or its file at a flush.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use object::{Object as _, ObjectSymbol, SymbolKind};

use super::object::{Object, with_all};
use super::symbols::files::Files;
use super::{modules, own};

/// How the symbols of `caliper_mod` start with GNU's, Intel's, NVIDIA's and LLVM's compilers.
const FORTRAN: [&str; 4] = ["__caliper_mod_MOD_", "caliper_mod_mp_", "caliper_mod_cali_", "_QMcaliper_modP"];
/// How those of the namespace `cali` start: of a function, of a const method, and of a lambda in either.
const MANGLED: [&str; 4] = ["_ZN4cali", "_ZNK4cali", "_ZZN4cali", "_ZZNK4cali"];
/// How the names of the libraries start that any thread may have on its stack.
pub const SYSTEM: [&str; 7] = ["libc.so", "libpthread.so", "ld-linux", "linux-vdso", "libstdc++", "libc++", "libgcc_s"];
/// What the compiler of Rust makes for `catch_unwind`.
const CATCH: &str = "__rust_try";
const STANDARD: [&str; 9] =
    ["std::", "__gnu_cxx::", "operator new", "operator delete", "core::", "alloc::", "hashbrown::", "psm::", CATCH];

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

/// A demangled name without the type of the result, which that of a template's instance starts with.
fn without_result(function: &str) -> &str {
    let (mut start, mut depth) = (0, 0_usize);
    for (at, character) in function.char_indices() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            '(' => break,
            ' ' if function[..at].ends_with("operator") || function[at..].starts_with(" [") => break,
            ' ' => start = at + 1,
            _ => {}
        }
    }
    &function[start..]
}

/// Whether a symbol is a procedure of `caliper_mod`.
pub fn is_of_fortran_module(symbol: &str) -> bool {
    starts_with_any(symbol, &FORTRAN)
}

/// Whether a function, by its demangled name, is one of the library's that is compiled into programs.
pub fn is_of_headers(function: &str) -> bool {
    starts_with_any(without_result(function), &["cali::", "cali_impl_"])
        || is_of_fortran_module(function)
        || own::is_in_our_crates(function)
}

/// Whether a source file is a header of the library's, or of the crate `caliper`. With line tables alone, as from `-g1`,
/// an inlined function's name has no namespace.
pub fn is_header(file: &str) -> bool {
    let sources = if file.ends_with(".rs") { "caliper/src" } else { "include/caliper" };
    Path::new(file).ancestors().skip(1).take(2).any(|folder| folder.ends_with(sources))
}

/// Whether a function, by its demangled name, is of the standard library of C++ or Rust, or of a crate like it.
pub fn is_standard(function: &str) -> bool {
    starts_with_any(without_result(function).trim_start_matches('<'), &STANDARD)
}

/// Whether the path of a module is that of one of the [`SYSTEM`] libraries.
pub fn is_of_system(module: &str) -> bool {
    starts_with_any(module.rsplit('/').next().unwrap_or(module), &SYSTEM)
}

/// What the symbols say of the code on the way from the program into the library.
#[derive(Default)]
pub struct Approach {
    /// Sorted, as is the next.
    headers: Vec<Range<u64>>,
    /// In a Rust program, the generic functions of its standard library, which may lie between two of our frames.
    standard: Vec<Range<u64>>,
    /// The start and the symbol of each function that a program can call in C or Fortran, sorted.
    entries: Vec<(u64, String)>,
}

fn has(ranges: &[Range<u64>], address: u64) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= address)).is_some_and(|range| range.contains(&address))
}

impl Approach {
    /// Reads the symbols of the library and of the modules that call it, the first time that it is called. It follows
    /// [`own::find`].
    pub fn find() -> &'static Approach {
        static FOUND: OnceLock<Approach> = OnceLock::new();
        if let Some(found) = FOUND.get() {
            return found;
        }
        let (mut approach, mut starts, here) = (Approach::default(), Vec::new(), (has as *const ()).addr());
        with_all(|_, list| {
            let calls_us = |object: Object<'_>| {
                object.tables().is_some_and(|tables| tables.slots().any(|slot| slot.name.starts_with(b"cali_")))
            };
            let objects = list().into_iter().filter(|&object| object.range().contains(&here) || calls_us(object));
            starts.extend(objects.map(|object| (object.range().start as u64, modules::is_own(object))));
        });
        for (start, is_own) in starts {
            approach.add(start, is_own);
        }
        approach.headers.sort_by_key(|range| range.start);
        approach.standard.sort_by_key(|range| range.start);
        approach.entries.sort_unstable();
        FOUND.get_or_init(|| approach)
    }

    fn add(&mut self, module: u64, is_own: bool) {
        let Some(module) = modules::find(module) else { return };
        let Some(file) = Files::default().of_module(&module, module.origin()) else { return };
        let symbols = file.symbols().filter(|_| !is_own).chain(file.dynamic_symbols());
        for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
            let (name, start) = (symbol.name().unwrap_or_default(), symbol.address() + module.bias as u64);
            if name.starts_with("cali_") || is_of_fortran_module(name) {
                self.entries.push((start, name.to_owned()));
            }
            if own::contains(start) {
                continue;
            }
            if starts_with_any(name, &MANGLED) || name.contains("cali_impl_mark_") || is_of_fortran_module(name) {
                self.headers.push(start..start + symbol.size());
            } else if own::is_rust(name) || name.starts_with(CATCH) {
                let name = addr2line::demangle(name, gimli::DW_LANG_Rust).unwrap_or_else(|| name.to_owned());
                // Threads start in `std::sys`, and the program's own closures are inlined there.
                if is_standard(&name) && !name.starts_with("std::sys::") {
                    self.standard.push(start..start + symbol.size());
                }
            }
        }
    }

    /// How many of a stack's innermost frames are the library's or its headers', with the standard ones between those.
    pub fn frames_inside(&self, stack: &[u64]) -> usize {
        let is_ours = |pc| own::contains(pc) || has(&self.headers, pc);
        let length = stack.iter().take_while(|&&pc| is_ours(pc) || has(&self.standard, pc)).count();
        stack[..length].iter().rposition(|&pc| is_ours(pc)).map_or(0, |outermost| outermost + 1)
    }

    /// The symbols of the function of the C or Fortran interface that starts at an address.
    pub fn entries_at(&self, address: u64) -> impl Iterator<Item = &str> {
        let from = &self.entries[self.entries.partition_point(|(start, _)| *start < address)..];
        from.iter().take_while(move |(start, _)| *start == address).map(|(_, name)| name.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::{is_of_headers, is_standard};

    #[test]
    fn only_a_functions_own_name_makes_it_the_headers() {
        for name in [
            "cali::Function::Function(char const*)",
            "cali::Annotation& cali::Annotation::begin<int>(int)",
            "std::pair<int, long> cali::split<unsigned int>(unsigned int)",
            "cali::Variant::operator bool() const",
            "cali::Variant::operator<(cali::Variant const&)",
            "cali_impl_begin [a.c]",
            "__caliper_mod_MOD_cali_begin_region",
            "<caliper::region::Region as core::ops::drop::Drop>::drop",
            "core::ptr::drop_in_place<caliper::region::Loop>",
        ] {
            assert!(is_of_headers(name), "{name}");
        }
        for name in [
            "cali::Variant solve<int>(int)",
            "cali::Variant const* (anonymous namespace)::solve<int>(int)",
            "cali::Box<int> Mesh<int, cali::Variant>::solve<int>",
            "Mesh::operator cali::Variant() const",
            "solve(int, cali::Variant)",
            "cali_solve",
            "caliper_demo::main",
            "__caliper_mod_extras_MOD_timed_solve",
            "core::ptr::drop_in_place<app::Timed<caliper::region::Loop>>",
        ] {
            assert!(!is_of_headers(name), "{name}");
        }
    }

    #[test]
    fn only_a_functions_own_name_makes_it_standard() {
        assert!(is_standard("void std::vector<int>::emplace_back<int>(int&&)"));
        assert!(is_standard("operator new(unsigned long)"));
        assert!(is_standard("<core::option::Option<T> as core::clone::Clone>::clone"));
        assert!(!is_standard("std::vector<int> refine<int>(int)"));
    }
}
