//! Which frames of a call stack are inside a call to MPI, and what the program calls that. Not for a signal handler.
//!
//! MPI's functions often end by jumping to an internal one, and then have no frame. The instruction that called them
//! still tells which it was.

use std::ops::Range;

use caliper_core::os;
use hashbrown::HashMap;

use super::headers::SYSTEM;
use super::memory::OtherStack;
use super::modules::{has_file, with_loaded};
use super::unwind::{callee_before, function_range};
use super::{hooks, placeless};

/// How the names of the files with MPI's interface start: those of Open MPI, of MPICH and of its descendants from Intel,
/// Cray, IBM and MVAPICH. Other libraries start with `libmpi` too.
const INTERFACES: &str = "\
    libmpi. libmpi- libmpich libfmpich libmpifort libmpicxx libmpi_mpifh libmpi_usempi libmpi_cxx libmpi_f77 libmpi_f90 \
    libmpi_abi libmpi_mt libmpi_dbg libmpi_ilp64 libmpi_ibm libmpi_cray libmpi_gnu libmpi_intel libmpi_nvidia \
    libmpi_aocc libmpi_amd libmpi_pgi";
/// The same for those that only MPI uses.
const INTERNALS: [&str; 5] = ["mca_", "libmca_", "libopen-pal", "libopen-rte", "libpmix"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Library {
    Interface,
    Internal,
    /// The dynamic linker, which may still be looking for the function that was called.
    Linker,
    System,
    Other,
}

fn library_named(file: &[u8]) -> Library {
    let is = |start: &str| file.starts_with(start.as_bytes());
    match () {
        () if (is("libmpi") || is("libfmpi")) && INTERFACES.split(' ').any(is) => Library::Interface,
        () if INTERNALS.into_iter().any(is) => Library::Internal,
        () if is("ld-linux") => Library::Linker,
        () if SYSTEM.into_iter().any(is) => Library::System,
        () => Library::Other,
    }
}

/// The addresses and the kind of the loaded module that has one.
fn module_of(address: u64) -> Option<(Range<usize>, Library)> {
    with_loaded(address, |loaded| {
        let file = loaded.module.name.file_name().unwrap_or_default();
        Some((loaded.module.range.clone(), library_named(file.as_encoded_bytes())))
    })
}

/// Open MPI's `mpirun` and daemons are built on its internal libraries, and make no call to MPI.
fn can_call_mpi() -> bool {
    crate::mpi::world().is_some() || has_file(|file| library_named(file) == Library::Interface)
}

/// The function that the call which ends at an address leads to, past any hook, if the instructions tell.
#[cold]
fn callee_at(site: u64) -> Option<(u64, Library)> {
    // The caller may be a mark on a small stack.
    let callee = os::on_own_stack(|| callee_before(site + 1, &mut OtherStack::default()))??;
    let callee = hooks::behind_trampoline(callee as usize).map_or(callee, |original| original as u64);
    Some((callee, module_of(callee)?.1))
}

/// A call to MPI on a stack.
#[derive(Clone, Copy, Debug)]
pub struct MpiCall {
    /// How many of the innermost frames are inside it.
    pub frames: usize,
    /// The start of the function that was called, or else of the outermost one that has a frame.
    pub function: u64,
}

/// What is known of the calls from one module into another, by their last bytes.
#[derive(Debug, Default)]
pub struct CallSites(HashMap<u64, Option<(u64, Library)>>);

impl CallSites {
    /// The outermost call to MPI on a stack, which has its innermost frame first.
    pub fn find_mpi(&mut self, stack: &[u64]) -> Option<MpiCall> {
        let mut module = 0..0;
        for (position, &pc) in stack.iter().enumerate().rev().filter(|(_, pc)| placeless::name(**pc).is_none()) {
            let library;
            (module, library) = match (!module.contains(&(pc as usize))).then(|| module_of(pc)).flatten() {
                Some(next) => next,
                None => continue,
            };
            let site = stack.get(position + 1).filter(|_| library != Library::Linker);
            let function = match site.and_then(|&site| *self.0.entry(site).or_insert_with(|| callee_at(site))) {
                Some((function, Library::Interface)) => function,
                // Open MPI patches `munmap` and its relatives, whoever calls them.
                Some((_, Library::System)) if library == Library::Internal => return None,
                _ if library == Library::Internal && !can_call_mpi() => return None,
                _ if matches!(library, Library::Interface | Library::Internal) => {
                    function_range(pc).map_or(pc, |code| code.start)
                }
                _ => continue,
            };
            return Some(MpiCall { frames: position + 1, function });
        }
        None
    }
}

/// Whether the path of a module is that of a library with MPI's interface.
pub fn is_interface(module: &str) -> bool {
    library_named(module.rsplit('/').next().unwrap_or(module).as_bytes()) == Library::Interface
}

/// The name that the standard has for a function of a module, if that is one of MPI's in C or Fortran.
pub fn standard_name(module: &str, symbol: &str) -> Option<String> {
    is_interface(module).then_some(())?;
    let (prefix, name) = symbol.split_once('_')?;
    let prefix = match prefix.to_ascii_uppercase().as_str() {
        "MPI" | "PMPI" => "MPI",
        "MPIX" | "PMPIX" => "MPIX",
        "OMPI" if name.ends_with("_f") => "MPI",
        _ => return None,
    };
    let name = name.to_ascii_lowercase();
    let name = name.split("_f08").next()?.trim_end_matches('_');
    let (first, rest) = name.strip_suffix("_f").or(name.strip_suffix("_c")).unwrap_or(name).split_at_checked(1)?;
    Some(format!("{prefix}_{}{rest}", first.to_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    use super::standard_name;

    #[test]
    fn a_function_has_one_name_in_all_bindings() {
        let symbols = "MPI_Comm_dup PMPI_Comm_dup MPI_COMM_DUP pmpi_comm_dup__ mpi_comm_dup_f08_ mpi_comm_dup_f08ts_ \
            PMPI_Comm_dup_f08 ompi_comm_dup_f";
        for symbol in symbols.split(' ') {
            assert_eq!(standard_name("/lib/libmpi_gnu_123.so.12", symbol).as_deref(), Some("MPI_Comm_dup"), "{symbol}");
        }
        assert_eq!(standard_name("libmpi.so", "PMPI_T_init_thread").as_deref(), Some("MPI_T_init_thread"));
        assert_eq!(standard_name("libmpi_abi.so.1", "PMPI_Send_c").as_deref(), Some("MPI_Send"));
        assert_eq!(standard_name("libmpi.so", "ompi_mpi_finalize"), None);
        assert_eq!(standard_name("/lib/libmpir.so.23", "mpi_add"), None);
    }
}
