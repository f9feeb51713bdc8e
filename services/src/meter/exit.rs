//! Handlers that run at `exit` before another library shuts down. Our own last flush comes after all have.
#![allow(unsafe_code, reason = "the C library's lists of handlers")]

use std::ffi::{c_int, c_void};

use caliper_core::os;

use crate::code::memory::OwnStack;
use crate::code::unwind::{Rules, function_range};

unsafe extern "C" {
    fn __cxa_thread_atexit_impl(handler: extern "C" fn(), argument: *mut c_void, library: *const c_void) -> c_int;
}

/// Runs it first of all if the main thread calls `exit` or returns. Other threads cannot ask for that.
pub fn before_main_thread_exits(handler: extern "C" fn()) {
    if os::thread_id() == os::main_thread_id() {
        // SAFETY: the handler takes no notice of its argument, and any address in this library stands for the library.
        unsafe { __cxa_thread_atexit_impl(handler, std::ptr::null_mut(), handler as *const c_void) };
    }
}

/// Runs it before the handlers and static destructors that have been registered so far, whichever thread calls `exit`.
pub fn before_earlier_handlers(handler: extern "C" fn()) {
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Whether the calling thread is inside `exit`, so that static objects may have been destroyed. It walks the stack,
/// which needs [`crate::code::keep_addresses_unique`].
pub(crate) fn has_begun() -> bool {
    // In a program that is not position-independent, the address that the linker gives may be a stub's.
    let start = crate::code::definition("exit").map_or((libc::exit as *const ()).addr(), |(start, _)| start);
    let (Some(exit), mut is_inside) = (function_range(start as u64), false) else { return false };
    Rules::boxed().walk_own(&mut OwnStack::default(), |pc| is_inside |= exit.contains(&pc));
    is_inside
}
