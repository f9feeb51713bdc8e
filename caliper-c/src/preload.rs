//! What the library in `preload/` calls. No header declares these.

use std::ffi::{CStr, c_char, c_int};

use caliper::launched;
use caliper::markers::{self, ROCTX};

use crate::channel::{cali_pause, cali_resume};
use crate::nvtx::payload::cali_impl_attach_nvtx_extension;
use crate::nvtx::{cali_impl_attach_nvtx, narrow};

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_launch(sigaction: caliper_core::os::Sigaction, is_static: c_int) {
    launched::start(sigaction, is_static != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_signal_is_set(signal: c_int, changed: c_int, before: Option<&mut libc::sigaction>) {
    launched::on_signal_action(signal, changed != 0, before);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_exits() {
    launched::before_exit();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_before_exec(name: *const c_char, is_searched: c_int) -> c_int {
    // SAFETY: it is null or a C string.
    launched::before_exec(unsafe { launched::Executable::named(name, is_searched != 0) }).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_after_exec() {
    launched::after_exec();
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

/// What `dlsym` would give, if a program that is linked with the static library exported these.
#[allow(dead_code, reason = "some CPUs go without the note")]
unsafe extern "C" fn find(name: *const c_char) -> *const () {
    macro_rules! by_name {
        ($($function:ident)*) => { [$((stringify!($function), $function as *const ())),*] };
    }
    let all = by_name!(
        cali_impl_launch cali_impl_signal_is_set cali_impl_exits cali_impl_before_exec
        cali_impl_after_exec cali_impl_attach_nvtx cali_impl_range_push cali_impl_range_pop cali_impl_mark
        cali_impl_range_start cali_impl_range_stop cali_impl_attach_nvtx_extension cali_pause cali_resume
    );
    // SAFETY: it is a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_bytes();
    all.into_iter().find(|(known, _)| known.as_bytes() == name).map_or(std::ptr::null(), |(_, function)| function)
}

// An ELF note with the distance to that function, which `library.c` looks for in the program.
caliper_core::assemble_data!(
    ".pushsection .note.caliper, \"a\", %note",
    ".balign 4",
    ".long 8, 4, 1",
    ".asciz \"Caliper\"",
    ".long {find} - .",
    ".popsection",
    find = sym find,
);
