//! What the library in `preload/` calls. No header declares these.

use std::ffi::{c_char, c_int};

use caliper::{launched, markers};

use crate::nvtx::narrow;

/// ROCTx has one stack of ranges. No domain of NVTX has this number.
const ROCTX: usize = usize::MAX;

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_launch(sigaction: caliper_core::os::Sigaction) {
    launched::start(sigaction);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_signal_is_set(signal: c_int, changed: c_int, before: Option<&mut libc::sigaction>) {
    launched::signal_is_set(signal, changed != 0, before);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_exits() {
    launched::exits();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_may_be_replaced() {
    launched::may_be_replaced();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_stays() {
    launched::stays();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_range_push(name: *const c_char) -> c_int {
    // SAFETY: it is null or a C string.
    markers::push(ROCTX, &unsafe { narrow(name) })
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_range_pop() -> c_int {
    markers::pop(ROCTX)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_mark(name: *const c_char) {
    // SAFETY: it is null or a C string.
    markers::mark(&unsafe { narrow(name) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_range_start(name: *const c_char) -> u64 {
    // SAFETY: it is null or a C string.
    markers::start(&unsafe { narrow(name) })
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_range_stop(id: u64) {
    markers::stop(id);
}
