//! Another tool's wrappers of MPI's functions, and which of its object's calls come from inside one.
//!
//! If a tool is linked into the executable, the program reaches its `MPI_Send` past no hook. Its call of `PMPI_Send`
//! then stands for the program's, while one from inside its `MPI_Finalize` is its own. The stack tells which it is, once
//! for each call instruction.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use caliper_core::cpu::{self, Target};
use caliper_core::lock::Lock;
use caliper_core::{os, tls};
use hashbrown::HashMap;

use super::table::{FUNCTIONS, Function, Symbol};
use crate::code::hooks::Caller;
use crate::code::memory::OtherStack;

struct Tool {
    range: Range<usize>,
    /// By its address, the number of a wrapper's function.
    wrappers: HashMap<usize, usize>,
}

static TOOLS: boxcar::Vec<Tool> = boxcar::Vec::new();
/// By [`Function::number`]: whether the executable has a wrapper.
static IN_EXECUTABLE: OnceLock<Vec<bool>> = OnceLock::new();

/// Whether an object has wrappers. It is no part of MPI, and has slots with these names.
pub(super) fn find(object: &Caller<'_>, names: &[&[u8]], symbols: &[Option<Symbol>]) -> bool {
    let profiled = || symbols.iter().flatten().filter(|symbol| symbol.is_profiling);
    if profiled().next().is_none() && !names.iter().any(|name| object.defines(name)) {
        return false;
    }
    let wrapper = |(name, address)| Some((address, Symbol::parse(name)?.function.number));
    let tool = Tool { range: object.range(), wrappers: object.mpi_functions().filter_map(wrapper).collect() };
    let mut wrapped = Vec::from_iter(tool.wrappers.values().copied());
    // The linker exports a wrapper only if a library has its name too, and the binding may not have been needed at all.
    let has = |is_turn| profiled().any(|symbol| symbol.function.shape.is_turn() == is_turn);
    if wrapped.is_empty() && object.is_executable() && has(true) && has(false) {
        wrapped.extend(profiled().map(|symbol| symbol.function.number));
    }
    if wrapped.is_empty() {
        return false;
    }
    if object.is_executable() {
        IN_EXECUTABLE.get_or_init(|| (0..FUNCTIONS.len()).map(|number| wrapped.contains(&number)).collect());
    }
    if !TOOLS.iter().any(|(_, known)| known.range == tool.range) {
        TOOLS.push(tool);
    }
    true
}

pub(super) fn are_in_executable() -> bool {
    IN_EXECUTABLE.get().is_some()
}

pub(super) fn executable_wraps(function: &Function) -> bool {
    IN_EXECUTABLE.get().is_some_and(|wraps| wraps[function.number])
}

/// Where a call of a function comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// From inside a wrapper of that function.
    Wrapper,
    OtherWrapper,
    /// From an object with a tool, and inside no wrapper that has a frame.
    Program,
    /// By a jump, from a function that another object has called.
    Unknown,
}

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int, walk: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> usize;
}

struct Walk {
    tool: &'static Tool,
    site: usize,
    has_reached_site: bool,
    /// The function of the innermost wrapper.
    found: Option<usize>,
}

extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
    const END_OF_STACK: c_int = 5;
    // SAFETY: the unwinder has given the frame, and passes on the walk.
    let (address, start, walk) =
        unsafe { (_Unwind_GetIP(frame), _Unwind_GetRegionStart(frame), &mut *walk.cast::<Walk>()) };
    walk.has_reached_site |= address == walk.site;
    if !walk.has_reached_site {
        return 0;
    } else if !walk.tool.range.contains(&address) {
        return END_OF_STACK;
    }
    // A wrapper that has ended with a jump has no frame, and shows by the instruction that has called it.
    let called = match os::on_own_stack(|| cpu::call_before(address as u64, &mut OtherStack::default())) {
        Some(Target::Code(callee)) => callee as usize,
        _ => 0,
    };
    walk.found = [called, start].iter().find_map(|address| walk.tool.wrappers.get(address).copied());
    if walk.found.is_some() { END_OF_STACK } else { 0 }
}

/// For a call that the thread is in, and that returns to `site`.
pub(super) fn origin(site: usize, function: &Function) -> Origin {
    static KNOWN: Lock<Option<HashMap<usize, Option<usize>>>> = Lock::new(None);
    let Some((_, tool)) = TOOLS.iter().filter(|(_, tool)| tool.range.contains(&site)).last() else {
        return Origin::Unknown;
    };
    let search = || {
        let mut walk = Walk { tool, site, has_reached_site: false, found: None };
        // SAFETY: the walk only reads the stack.
        unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        // The unwinder takes the dynamic linker's lock, so ours is free meanwhile.
        KNOWN.unless_abandoned()?.get_or_insert_default().insert(site, walk.found);
        Some(walk.found)
    };
    let known = || KNOWN.unless_abandoned()?.as_ref()?.get(&site).copied();
    match tls::guarded(|| known().or_else(search)).flatten().flatten() {
        Some(number) if number == function.number => Origin::Wrapper,
        Some(_) => Origin::OtherWrapper,
        None => Origin::Program,
    }
}
