//! Gives high numbers to the descriptors that PAPI keeps: those of perf_event, and the files of rapl and powercap.
//!
//! A program that closes all descriptors gets the low numbers again, and PAPI would then read from its files. So PAPI's
//! own GOT entries lead here. Calls that the program has caused stay as they are.

use std::ffi::{c_char, c_int, c_long};

use caliper_core::os::KeepErrno;
use caliper_core::tls;

use crate::descriptor::high_copy;
use crate::library::file_of;

fn raised(opened: c_int) -> c_int {
    let _errno = KeepErrno::now();
    let Some(copy) = (opened >= 0 && tls::seems_inside(false)).then(|| high_copy(opened)).flatten() else {
        return opened;
    };
    // SAFETY: nobody has been told the first number.
    unsafe { libc::syscall(libc::SYS_close, opened) };
    copy
}

unsafe extern "C" fn syscall(call: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    // SAFETY: it is PAPI's call.
    let result = unsafe { libc::syscall(call, a, b, c, d, e, f) };
    if call == libc::SYS_perf_event_open { raised(result as c_int).into() } else { result }
}

unsafe extern "C-unwind" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: it is PAPI's call.
    raised(unsafe { libc::open(path, flags, mode) })
}

/// For the library that has this function. Where PAPI is linked statically, the entries are the program's, and stay.
pub(super) fn keep_high(function: usize) {
    let is_libpapi = || Some(file_of(function as *const _)?.file_name()?.as_encoded_bytes().starts_with(b"libpapi"));
    if is_libpapi() == Some(true) {
        // SAFETY: Linux passes whole numbers to a variadic function as it does to any other.
        unsafe { crate::code::rebind(function, &[("syscall", syscall as _), ("open", open as _)]) };
    }
}
