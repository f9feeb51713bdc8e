//! What `cali::Log` is made of.

use std::ffi::{c_char, c_int};

use caliper::on_own_stack;
use caliper_core::{log, warn};

use crate::convert::array;

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_log_init() {
    if !log::is_configured() {
        caliper::inspect::configure_log();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_log_is_initialized() -> bool {
    log::is_configured()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_log_verbosity() -> c_int {
    log::verbosity().try_into().unwrap_or(c_int::MAX)
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_log_set_verbosity(verbosity: c_int) {
    // The settings would replace it if they were read later.
    cali_impl_log_init();
    log::set_verbosity(verbosity.try_into().unwrap_or(0));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_log(text: *const c_char, length: usize) {
    // SAFETY: the caller has that many bytes.
    on_own_stack(|| warn!("{}", String::from_utf8_lossy(unsafe { array(text.cast(), length) })));
}
