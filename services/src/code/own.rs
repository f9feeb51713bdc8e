//! Which addresses are the library's own code, so that they stay out of samples and call paths.
//!
//! That is `libcaliper.so`, the wrappers that `cali-run` preloads, and the MPI shim. Where the library is linked into
//! the program, its functions are told by their symbols. A signal handler may call [`contains`].

use std::ops::Range;
use std::sync::OnceLock;

use object::{Object as _, ObjectSymbol, SymbolKind};

use super::modules;
use super::object::{Object, with_all};
use super::symbols::files::{Elf, Files};

/// How the names of whole families of our C and Fortran functions start.
const FAMILIES: [&str; 7] = [
    "cali_impl_",
    "_cali_variant_",
    "__caliper_mod_",
    "cali_Annotation_",
    "cali_ScopeAnnotation_",
    "cali_BufferedRegionProfile_",
    "cali_ConfigManager_",
];
/// The rest of the C interface, without `cali_`. The program may have functions that start so too.
const FUNCTIONS: &str = "\
    SHROUD_memory_destructor ShroudCopyStringAndFree activate_channel attribute_name attribute_properties \
    attribute_type begin begin_byname begin_comm_region begin_double begin_double_byname begin_int begin_int_byname \
    begin_phase begin_region begin_string begin_string_byname caliper_version channel_flush channel_get \
    channel_is_active channel_pull_snapshot channel_push_snapshot config_allow_read_env config_preset config_set \
    configset_set create_attribute create_attribute_with_metadata create_channel create_configset current_context \
    datatracker_allocate datatracker_allocate_dimensional datatracker_free datatracker_track \
    datatracker_track_dimensional datatracker_untrack deactivate_channel delete_channel delete_configset end \
    end_byname end_comm_region end_phase end_region enter_context find_all_in_snapshot find_attribute \
    find_first_in_snapshot flush get get_current_region_or init is_initialized leave_context make_empty_variant \
    make_loop_iteration_attribute make_variant make_variant_from_bool make_variant_from_double make_variant_from_int \
    make_variant_from_int64 make_variant_from_ptr make_variant_from_string make_variant_from_type \
    make_variant_from_uint mpi_init pause prop2string push_snapshot resume safe_end_string set set_double \
    set_double_byname set_global_double_byname set_global_int_byname set_global_string_byname set_global_uint_byname \
    set_int set_int_byname set_string set_string_byname string2prop string2type type2string unpack_snapshot \
    variant_compare variant_eq variant_get_data variant_get_ptr variant_get_size variant_get_type variant_is_empty \
    variant_pack variant_to_bool variant_to_double variant_to_int variant_to_int64 variant_to_type variant_to_uint \
    variant_unpack";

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

/// Whether [`contains`] knows the library's code. It does not in a stripped program with the static library.
pub fn is_known() -> bool {
    RANGES.get().is_some_and(|ranges| !ranges.is_empty())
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
        let (functions, bias) = (Files::at_start_up(&host).map(linked_functions), host.bias as u64);
        ranges.extend(functions.into_iter().flatten().map(|range| range.start + bias..range.end + bias));
    }
    ranges.sort_by_key(|range| range.start);
    _ = RANGES.set(ranges);
}

pub(super) fn is_of_c_interface(symbol: &str) -> bool {
    FAMILIES.iter().any(|start| symbol.starts_with(start))
        || symbol.strip_prefix("cali_").is_some_and(|rest| FUNCTIONS.split(' ').any(|name| name == rest))
}

/// Whether a function of Rust, by its demangled name, is in one of our crates, or drops one of their types.
pub(super) fn is_in_our_crates(function: &str) -> bool {
    const CRATES: [&str; 6] =
        ["caliper", "caliper_c", "caliper_core", "caliper_format", "caliper_query", "caliper_services"];
    let name = function.trim_start_matches("core::ptr::").strip_prefix("drop_in_place").unwrap_or(function);
    name.trim_start_matches([':', '<']).split_once("::").is_some_and(|(first, _)| CRATES.contains(&first))
}

fn is_of_our_crates(symbol: &str) -> bool {
    symbol.contains("caliper")
        && addr2line::demangle(symbol, gimli::DW_LANG_Rust).is_some_and(|name| is_in_our_crates(&name))
}

/// Whether a symbol is Rust's, in either of its manglings. The older one ends in a hash of 16 digits.
pub(super) fn is_rust(symbol: &str) -> bool {
    let symbol = symbol.split(".llvm.").next().unwrap_or(symbol);
    symbol.starts_with("_R") || symbol.len().checked_sub(20).and_then(|at| symbol.get(at..at + 3)) == Some("17h")
}

/// The library's functions in a file that it is linked into. In a program that uses the C interface, the Rust
/// functions between two of ours are from the crates that we use.
fn linked_functions(file: Elf<'_>) -> Vec<Range<u64>> {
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
    ranges
}
