//! Leads the library's own calls of a few functions past ThreadSanitizer's interceptors, straight to the C library.
//!
//! The sampler's handler calls them, and may have interrupted the sanitizer, which holds back only the signals that it
//! knows of. A program with the static library shares its GOT with us, so there nothing is changed.

use std::ffi::CStr;

use super::{memory, modules, object};

const FUNCTIONS: [&CStr; 6] = [c"memcpy", c"memmove", c"memset", c"memcmp", c"bcmp", c"clock_gettime"];

/// Does nothing unless the sanitizer is loaded.
pub fn bypass_thread_sanitizer() {
    if !caliper_core::sanitizer::has_thread_sanitizer() {
        return;
    }
    // SAFETY: the names are C strings. The sanitizer is before this library in the order of search.
    let addresses = FUNCTIONS.map(|name| unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }.addr());
    object::with_all(|_, list| {
        let Some(own) = list().into_iter().find(|object| modules::is_own(*object)) else { return };
        for slot in own.tables().into_iter().flat_map(|tables| tables.slots()) {
            let position = FUNCTIONS.iter().position(|name| name.to_bytes() == slot.name);
            if let Some(new @ 1..) = position.map(|position| addresses[position]) {
                let is_protected = own.protected_range().contains(&slot.address);
                // SAFETY: the slot is a word of this library, and gets the function that the interceptor goes on to.
                unsafe { memory::replace_word(slot.address, *(slot.address as *const usize), new, is_protected) };
            }
        }
    });
}
