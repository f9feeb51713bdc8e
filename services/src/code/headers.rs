//! The library's code that is compiled into the program: the C and C++ headers, the inline functions of the crate
//! `caliper`, and a `caliper_mod` that the user has compiled. LLNL Caliper has all that in its library.
//!
//! A function that has a frame of its own is told by its symbol, when a call path is recorded. One that is inlined,
//! or is in a library that was loaded later, is told by its name or its file at a flush. Programs have
//! their own functions in the namespace `cali` and their own folders called `caliper`, so ours are listed, and a test
//! compares the lists with the headers. Those that call the program's code are left out, since that may be inlined in
//! them: the reader's, and those of callbacks.

use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use object::{Object as _, ObjectSymbol, SymbolKind};

use super::object::{Object, with_all};
use super::symbols::files::Files;
use super::{modules, own};

/// How the symbols of `caliper_mod` start with GNU's, Intel's, NVIDIA's and LLVM's compilers.
const FORTRAN: [&str; 4] = ["__caliper_mod_MOD_", "caliper_mod_mp_", "caliper_mod_cali_", "_QMcaliper_modP"];
/// How those of the namespace `cali` start: of a function, of a const method, and of a lambda in either.
const MANGLED: [&str; 4] = ["_ZN4cali", "_ZNK4cali", "_ZZN4cali", "_ZZNK4cali"];
/// The headers that have code, in the folder `caliper`.
const HEADERS: &str = "\
    Annotation.h AsyncEvent.h BufferedRegionProfile.h Caliper.h ChannelController.h CollectiveOutputChannel.h \
    ConfigManager.h MpiChannelManager.h RegionProfile.h SnapshotRecord.h cali.h cali_impl.h common/Attribute.h \
    common/CaliperMetadataAccessInterface.h common/Entry.h common/Log.h common/Node.h common/OutputStream.h \
    common/RuntimeConfig.h common/StringConverter.h common/Variant.h common/lockfree-tree.hpp";
/// Their classes and functions, in the namespace `cali` or one of the [`INNER`] ones.
const NAMES: &str = "\
    Annotation Attribute BufferedRegionProfile Caliper CaliperMetadataAccessInterface Channel ChannelController \
    CollectiveOutputChannel ConfigEntries ConfigManager ConfigSet ContextGuard Entry EntryLimits FixedAttributes \
    FixedSizeSnapshotRecord Function LockfreeIntrusiveTree Log LogLines Loop MpiChannelManager NamesCommunicators \
    Node Nodes OutputStream RegionProfile RuntimeConfig Scope ScopeAnnotation SnapshotBuilder SnapshotView \
    StringConverter TimedAsyncEvent Variant add_global_config_specs collect create_channel create_configset first \
    get_path_entry make_collective_output_channel paired setting_name write_report_for_query";
const INNER: [&str; 2] = ["impl", "util"];
/// The files in `caliper/src` with functions that are inlined in Rust programs.
const OF_CRATE: &str = "attribute.rs mark.rs region.rs";
/// How the names of the libraries start that any thread may have on its stack.
pub const SYSTEM: [&str; 8] =
    ["libc.so", "libfaketime", "libpthread.so", "ld-linux", "linux-vdso", "libstdc++", "libc++", "libgcc_s"];
/// What the compiler of Rust makes for `catch_unwind`.
const CATCH: &str = "__rust_try";
const STANDARD: [&str; 9] =
    ["std::", "__gnu_cxx::", "operator new", "operator delete", "core::", "alloc::", "hashbrown::", "psm::", CATCH];

fn starts_with_any(name: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start))
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|listed| listed == name)
}

/// Whether the parts of a qualified name that follow `cali` are those of one of the [`NAMES`].
fn is_of_our_names<'a>(mut parts: impl Iterator<Item = &'a str>) -> bool {
    parts.find(|part| !INNER.contains(part)).is_some_and(|name| is_listed(NAMES, name))
}

/// The same for a symbol, in which each part follows its length.
fn is_mangled_of_headers(symbol: &str) -> bool {
    let Some(mut rest) = MANGLED.iter().find_map(|start| symbol.strip_prefix(start)) else { return false };
    is_of_our_names(std::iter::from_fn(|| {
        let (length, tail) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
        let part;
        (part, rest) = tail.split_at_checked(length.parse().ok()?)?;
        Some(part)
    }))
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
    let name = without_result(function);
    let parts = name
        .strip_prefix("cali::")
        .map(|rest| rest.split("::").filter_map(|part| part.split(['<', '(', '[', ' ']).next()));
    parts.is_some_and(is_of_our_names)
        || name.starts_with("cali_impl_")
        || name.strip_suffix("@plt").is_some_and(own::is_of_c_interface)
        || is_of_fortran_module(function)
        || own::is_in_our_crates(function)
}

/// Whether a source file is a header of the library's, or of the crate `caliper`. With line tables alone, as from `-g1`,
/// an inlined function's name has no namespace.
pub fn is_header(file: &str) -> bool {
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
    }
    let (folder, list) = if file.ends_with(".rs") { ("caliper/src", OF_CRATE) } else { ("caliper", HEADERS) };
    let mut folders = path.ancestors().skip(1).take(2).filter(|above| above.ends_with(folder));
    folders.any(|folder| path.strip_prefix(folder).is_ok_and(|name| is_listed(list, &name.to_string_lossy())))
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
            let calls_us = |object: Object<'_>| object.tables().is_some_and(|tables| tables.imports("cali_"));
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
        let Some(file) = Files::at_start_up(&module) else { return };
        let symbols = file.symbols().filter(|_| !is_own).chain(file.dynamic_symbols());
        for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0) {
            let (name, start) = (symbol.name().unwrap_or_default(), symbol.address() + module.bias as u64);
            if name.starts_with("cali_") || is_of_fortran_module(name) {
                self.entries.push((start, name.to_owned()));
            }
            if own::contains(start) {
                continue;
            }
            if is_mangled_of_headers(name) || name.contains("cali_impl_mark_") || is_of_fortran_module(name) {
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
    use super::{is_header, is_mangled_of_headers, is_of_headers, is_standard};

    #[test]
    fn only_a_functions_own_name_makes_it_the_headers() {
        for name in [
            "cali::Function::Function(char const*)",
            "cali::Annotation& cali::Annotation::begin<int>(int)",
            "std::pair<int, long> cali::impl::paired<unsigned int>(unsigned int)",
            "cali::Variant::operator bool() const",
            "cali::Variant::operator<(cali::Variant const&)",
            "cali_impl_begin [a.c]",
            "cali_end@plt",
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
            "cali::app::solve()",
            "cali::solve(cali::Variant)",
            "cali::LoopNest::run()",
            "cali::app::Loop::run()",
            "cali_solve",
            "caliper_demo::main",
            "__caliper_mod_extras_MOD_timed_solve",
            "core::ptr::drop_in_place<app::Timed<caliper::region::Loop>>",
        ] {
            assert!(!is_of_headers(name), "{name}");
        }
    }

    #[test]
    fn symbols_and_files_are_matched_whole() {
        assert!(["_ZN4cali4impl5ScopeILj1EED2Ev", "_ZNK4cali4Loop9iterationEi"].into_iter().all(is_mangled_of_headers));
        assert!(
            !["_ZN4cali3app5solveEv", "_ZN4cali8LoopNest3runEv", "_ZN4cali99"].into_iter().any(is_mangled_of_headers)
        );
        assert!(["/opt/include/caliper/common/Variant.h", "caliper/reader/../Caliper.h"].into_iter().all(is_header));
        let others = ["include/caliper/timed.h", "include/caliper/mesh/Node.h", "caliper/src/kernel.rs", "Caliper.h"];
        assert!(!others.into_iter().any(is_header));
    }

    #[test]
    fn only_a_functions_own_name_makes_it_standard() {
        assert!(is_standard("void std::vector<int>::emplace_back<int>(int&&)"));
        assert!(is_standard("operator new(unsigned long)"));
        assert!(is_standard("<core::option::Option<T> as core::clone::Clone>::clone"));
        assert!(!is_standard("std::vector<int> refine<int>(int)"));
    }
}
