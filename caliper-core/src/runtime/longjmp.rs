//! Finds out whether the calling thread has left a mark by `longjmp`. A signal handler may call it.
//!
//! The quick path calls nothing, so a thread that finds itself on it is either in a handler that has interrupted it, or
//! has jumped out of such a handler. The gate has the stack pointer of the mark, and the unwinder shows which it is.

use std::ffi::{c_int, c_void};

use crate::os;

/// More than the quick path ever has on the stack.
const QUICK_FRAMES: usize = 4 << 10;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Walk) -> c_int, walk: &mut Walk) -> c_int;
    fn _Unwind_GetIPInfo(frame: *mut c_void, is_interrupted: &mut c_int) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

#[repr(C)]
struct Walk {
    mark: usize,
    /// The stack pointer of the outermost frame so far.
    outermost: usize,
    /// Whether a signal has interrupted that frame.
    follows_signal: bool,
    is_interrupted: bool,
}

extern "C" fn visit(frame: *mut c_void, walk: &mut Walk) -> c_int {
    const END_OF_STACK: c_int = 5;
    let mut follows_signal = 0;
    // SAFETY: the unwinder has given the frame.
    walk.outermost = unsafe {
        _Unwind_GetIPInfo(frame, &mut follows_signal);
        _Unwind_GetCFA(frame)
    };
    // On aarch64, libgcc gives an interrupted frame the address of the saved registers, which may be far below its stack
    // pointer. That of its caller is right on every CPU.
    let is_near_signal = std::mem::replace(&mut walk.follows_signal, follows_signal != 0) || walk.follows_signal;
    walk.is_interrupted = is_near_signal && walk.outermost.abs_diff(walk.mark) < QUICK_FRAMES;
    if walk.is_interrupted { END_OF_STACK } else { 0 }
}

/// Whether all from one address up to another is the stack that the thread was started with, and no fiber's.
fn is_thread_stack(from: usize, until: usize) -> bool {
    let page = os::page_size() as usize;
    // SAFETY: the call cannot fail. The kernel puts those bytes at the top of the first stack, and glibc a thread's
    // descriptor at the top of the others.
    let first_top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    let top = if os::thread_id() == os::main_thread_id() { first_top } else { os::thread_identity() };
    until <= top && (from / page..top / page).rev().all(|number| os::is_readable(number * page))
}

/// Whether the mark that had this stack pointer will never go on. Where that cannot be told, it may.
#[cold]
pub(super) fn has_left(mark: usize) -> bool {
    let _errno = os::KeepErrno::now();
    let mut walk = Walk { mark, outermost: 0, follows_signal: false, is_interrupted: false };
    // SAFETY: the walk only reads the stack.
    unsafe { _Unwind_Backtrace(visit, &mut walk) };
    // A handler may have switched to another fiber, or have frames that cannot be unwound.
    let is_same_stack = || {
        let here = crate::cpu::stack_pointer();
        mark + QUICK_FRAMES > here && !os::is_on_signal_stack() || is_thread_stack(mark, walk.outermost)
    };
    !walk.is_interrupted && mark < walk.outermost && is_same_stack()
}
