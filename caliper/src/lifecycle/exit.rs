//! The destructor that ends the run, on the thread that calls `exit`. It keeps the program's exit status, unless a
//! signal came first or `CALI_STRICT` asks for another.

use caliper_core::{Cause, tls, warn};

use super::process::{PROCESS, is_initialized};
use super::{flush, signals};

/// The exit status that `CALI_STRICT` gives: `EX_SOFTWARE`.
const STRICT_STATUS: libc::c_int = 70;

/// The lowest number runs last, so this follows the program's own destructors in a static link too.
#[used]
#[unsafe(link_section = ".fini_array.00001")]
pub(super) static AT_EXIT: extern "C" fn() = process_exits;

/// Libraries that come later in the order of loading have yet to run their destructors, and to free their blocks.
extern "C" fn process_exits() {
    let (nothing, waits) = (std::ptr::null_mut(), caliper_services::profiles_heap());
    // SAFETY: the handler is never unloaded. Registered now, and for no library, it runs after all destructors.
    if !waits || unsafe { __cxa_atexit(end_run, nothing, nothing) } != 0 {
        end_run(nothing);
    }
}

extern "C" fn end_run(_: *mut libc::c_void) {
    let Some(process) = PROCESS.get().filter(|process| is_initialized() && !process.runtime.is_stray_child()) else {
        return;
    };
    // A signal handler of the program may have called `exit` in the middle of a call to the library.
    caliper_core::stop_calling_thread();
    signals::die_if_signalled();
    tls::on_own_stack(|| {
        tls::set_controlling(true);
        flush::end_process(process, Cause::Exit);
        tls::set_controlling(false);
    });
    signals::die_if_signalled();
    if process.runtime.must_fail() {
        warn!("The exit status is {STRICT_STATUS}, because CALI_STRICT is set and annotations were wrong");
        // SAFETY: the handler is never unloaded. Registered now, and for no library, it runs after all destructors.
        unsafe { __cxa_atexit(fail, std::ptr::null_mut(), std::ptr::null_mut()) };
    }
}

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut libc::c_void),
        argument: *mut libc::c_void,
        library: *mut libc::c_void,
    ) -> libc::c_int;
}

extern "C" fn fail(_: *mut libc::c_void) {
    // SAFETY: this is what `exit` has left to do, with another status.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(STRICT_STATUS);
    }
}
