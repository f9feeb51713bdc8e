//! Where the program's part of an allocation's call stack ends, and whose block it is to free.

use crate::code::headers::{Approach, SYSTEM};
use crate::code::memory::OwnStack;
use crate::code::mpi::CallSites;
use crate::code::unwind::{callee_before, function_range, with_file_name};
use crate::code::{definition, own, placeless};

/// How the names of the libraries start whose frames are taken off, besides the [`SYSTEM`] ones.
const LANGUAGES: [&str; 9] = [
    "libdl.so",
    "libgfortran",
    "libquadmath",
    "libifcore",
    "libflang",
    "libnvf.so",
    "libjemalloc",
    "libtcmalloc",
    "libmimalloc",
];
const C_LIBRARY: [&str; 3] = ["libc.so", "libpthread.so", "libdl.so"];
const OPENMP: [&str; 5] = ["libgomp", "libomp.so", "libomp-", "libiomp5", "libnvomp"];

/// The functions of the C library and of OpenMP whose blocks the program has to free. The others keep theirs.
const HANDING_OVER: &str = "\
    strdup strndup wcsdup asprintf vasprintf __asprintf_chk __vasprintf_chk getline getdelim reallocarray realpath \
    canonicalize_file_name getcwd get_current_dir_name tempnam scandir glob wordexp regcomp tsearch hcreate hcreate_r \
    fopen fopen64 fdopen popen tmpfile fmemopen fopencookie open_memstream opendir fdopendir getaddrinfo getifaddrs \
    backtrace_symbols __sched_cpualloc _obstack_begin _obstack_newchunk omp_alloc omp_calloc omp_realloc \
    omp_aligned_alloc omp_aligned_calloc omp_target_alloc";
/// Those that keep a buffer or a state, whoever has called them.
const KEEPING: &str = "\
    _IO_doallocbuf _IO_wdoallocbuf _gfortran_st_read _gfortran_st_read_done _gfortran_st_write _gfortran_st_write_done \
    _gfortran_st_open _gfortran_random_r4 _gfortran_random_r8 _gfortran_arandom_r4 _gfortran_arandom_r8 \
    MPI_Init MPI_Init_thread mpi_init_ mpi_init_thread_ mpi_init_f08_ mpi_init_thread_f08_";

fn is_in(pc: u64, libraries: &[&[&str]]) -> bool {
    let has = |file: &[u8]| libraries.iter().copied().flatten().any(|start| file.starts_with(start.as_bytes()));
    with_file_name(pc, has).unwrap_or(false)
}

/// What is known of the code that lies between the program and a hook.
pub struct Runtimes {
    approach: &'static Approach,
    /// The addresses of the [`HANDING_OVER`] functions, and of the [`KEEPING`] ones.
    handing_over: Vec<u64>,
    keeping: Vec<u64>,
}

impl Runtimes {
    /// It follows [`own::find`].
    pub fn find() -> Runtimes {
        let addresses =
            |names: &str| names.split(' ').filter_map(definition).map(|(address, _)| address as u64).collect();
        Runtimes { approach: Approach::find(), handing_over: addresses(HANDING_OVER), keeping: addresses(KEEPING) }
    }

    /// Takes the library's frames off a stack, innermost first, and the runtimes' unless it has no others. A call to MPI
    /// becomes one frame. Returns whether a runtime keeps the block for itself.
    pub fn trim(&self, stack: &mut Vec<u64>, memory: &mut OwnStack, sites: &mut CallSites) -> bool {
        stack.drain(..self.approach.frames_inside(stack));
        stack.retain(|&pc| !own::contains(pc));
        let is_of_program = |&pc: &u64| placeless::name(pc).is_none() && !is_in(pc, &[&SYSTEM, &LANGUAGES, &OPENMP]);
        if let Some(call) = sites.find_mpi(stack) {
            stack.splice(..call.frames, [call.function]);
            return self.keeping.contains(&call.function) || !stack[1..].iter().any(is_of_program);
        }
        let Some(inside @ 1..) = stack.iter().position(is_of_program) else {
            // The function of a thread may have jumped to `malloc`, so the C library's frame says nothing.
            return stack.first().is_some_and(|&pc| is_in(pc, &[&OPENMP]));
        };
        // The library may call such a function for itself, so the one by which it was entered decides. If that has ended
        // in a jump it has no frame, and is told by the call.
        let start = |&pc: &u64| function_range(pc).map(|range| range.start);
        let hands_over = |caller: usize, memory| {
            let mut entries =
                start(&stack[caller - 1]).into_iter().chain(callee_before(stack[caller] + 1, memory).flatten());
            entries.any(|entry| self.handing_over.contains(&entry))
        };
        let caller = stack[..inside].iter().take_while(|&&pc| is_in(pc, &[&C_LIBRARY, &OPENMP])).count();
        let is_kept = stack[..inside].iter().filter_map(start).any(|start| self.keeping.contains(&start))
            || caller > 0 && !hands_over(caller, memory);
        stack.drain(..inside);
        is_kept
    }
}
