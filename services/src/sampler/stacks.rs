//! What a sampled call stack says: which part is the program's, and whether it is that of an idle helper thread.
//!
//! Stacks have their innermost frame first. Not for a signal handler.

use caliper_core::settings::split_list;

use crate::code::headers::SYSTEM;
use crate::code::own;
use crate::code::placeless::Reason;
use crate::code::unwind::{function_range, with_file_name};

fn is_in<T: AsRef<str>>(libraries: &[T], address: u64) -> bool {
    with_file_name(address, |file| libraries.iter().any(|start| file.starts_with(start.as_ref().as_bytes())))
        .unwrap_or(false)
}

/// Whether an address is in a function of the C library that we call on the way into a mark or a hook, or out of it.
/// No hook passes a call of the program's on to one of these.
fn is_called_for_us(address: u64) -> bool {
    unsafe extern "C" {
        fn _pthread_cleanup_push(buffer: *mut (), routine: extern "C" fn(*mut ()), argument: *mut ());
        fn _pthread_cleanup_pop(buffer: *mut (), executes: libc::c_int);
        fn pthread_setcancelstate(state: libc::c_int, old: *mut libc::c_int) -> libc::c_int;
    }
    let functions = [
        libc::strlen as *const (),
        libc::memcmp as _,
        libc::memcpy as _,
        libc::memmove as _,
        libc::memset as _,
        libc::syscall as _,
        libc::clock_gettime as _,
        libc::nanosleep as _,
        libc::clock_nanosleep as _,
        libc::__errno_location as _,
        libc::pthread_getspecific as _,
        _pthread_cleanup_push as _,
        _pthread_cleanup_pop as _,
        pthread_setcancelstate as _,
    ];
    function_range(address)
        .is_some_and(|code| functions.iter().any(|function| code.contains(&(function.addr() as u64))))
}

/// Takes the library's frames out. If the time was the library's, [`Reason::Library`] replaces them and all that they
/// have called. Otherwise they are hooks that have passed a call on. `is_inside` says that it surely was.
pub(super) fn without_library(mut stack: Vec<u64>, is_inside: bool) -> Vec<u64> {
    let first = stack.iter().position(|&pc| own::contains(pc));
    if is_inside || first.is_some_and(|first| first == 0 || is_called_for_us(stack[first - 1])) {
        // The C library may have called us back on the way, as `dl_iterate_phdr` does.
        let ours = stack.iter().enumerate().skip(first.unwrap_or(stack.len()));
        let ours = ours.take_while(|&(_, &pc)| own::contains(pc) || is_in(&SYSTEM, pc));
        let entry = ours.filter(|&(_, &pc)| own::contains(pc)).last();
        stack.splice(..entry.map_or(stack.len(), |(entry, _)| entry + 1), [Reason::Library.address()]);
    }
    stack.retain(|&pc| !own::contains(pc));
    stack
}

/// Keeps at most so many of the innermost frames, and then says that there were more.
pub(super) fn cut(stack: &mut Vec<u64>, frames: usize) {
    if stack.len() > frames {
        stack.splice(frames.., [Reason::CallersNotSeen.address()]);
    }
}

/// The libraries that keep threads of their own waiting for work, by how their files' names start.
pub(crate) struct Runtimes(Vec<String>);

impl Default for Runtimes {
    fn default() -> Self {
        Runtimes::new(super::RUNTIMES.default)
    }
}

impl Runtimes {
    pub fn new(list: &str) -> Runtimes {
        Runtimes(split_list(list, &[',', ':']).map(str::to_owned).collect())
    }

    /// Whether a frame is not the program's.
    pub fn may_be_idle(&self, address: u64) -> bool {
        let is_unknown = address == Reason::CallerNotSeen.address();
        is_unknown || own::contains(address) || is_in(&SYSTEM, address) || is_in(&self.0, address)
    }

    /// Whether a thread that waits with this stack is idle: it is in a runtime, and nothing of the program's has called
    /// that. A stack that does not end in the C library is cut short, and proves nothing.
    pub fn is_idle(&self, stack: &[u64]) -> bool {
        stack.iter().all(|&pc| self.may_be_idle(pc))
            && stack.iter().any(|&pc| is_in(&self.0, pc))
            && stack.last().is_some_and(|&pc| is_in(&SYSTEM[..2], pc))
    }
}
