//! The library's thread-local words. A signal handler may use them.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which is a call and can allocate. The
//! words use the initial-exec model instead. That takes the library's whole TLS segment from a small reserve
//! when it is loaded with `dlopen`, so the segment must stay small.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cpu::{self, ThreadWords};

#[repr(C)]
pub(crate) struct Words {
    /// The thread's part of the runtime, or null.
    pub thread: Cell<*const ()>,
    /// How many calls into the library are under way, apart from those on the quick path.
    pub depth: Cell<u32>,
    pub is_controlling: Cell<bool>,
    pub is_unobserved: Cell<bool>,
    pub holds_signals: Cell<bool>,
    /// The bottom of the stack of ours that it is on, or 0. A thread of ours has the greatest number.
    pub own_stack: Cell<usize>,
    /// While it holds signals: those that the program had not blocked, and its state of cancellation.
    pub blocked: Cell<u64>,
    pub cancellation: Cell<libc::c_int>,
    /// Of those, the ones without a handler of the program's, or 0 until that is asked.
    pub unhandled: Cell<u64>,
    /// Whether it is in a step that uses the library's files.
    pub uses_files: Cell<bool>,
    /// See [`crate::tls::with_sampler_words`].
    pub of_sampler: Cell<[u32; 6]>,
    /// See [`crate::tls::with_heap_words`].
    pub of_heap: [Cell<u64>; 5],
}

impl Words {
    /// Other threads can see it too, in the first byte of the thread's part of the runtime.
    pub fn set_holds_signals(&self, holds_signals: bool) {
        self.holds_signals.set(holds_signals);
        // SAFETY: that is never freed.
        if let Some(shown) = unsafe { self.thread.get().cast::<AtomicBool>().as_ref() } {
            shown.store(holds_signals, Ordering::Release);
        }
    }
}

const _: () = assert!(size_of::<Words>() <= size_of::<ThreadWords>() && std::mem::offset_of!(Words, thread) == 0);

#[inline(always)]
pub(crate) fn with_words<R>(act: impl FnOnce(&Words) -> R) -> R {
    // SAFETY: they are the thread's own, and all zeros is valid for each.
    act(unsafe { &*cpu::thread_words().cast() })
}

/// [`Words::thread`].
#[inline(always)]
pub(crate) fn thread_word() -> *const () {
    cpu::first_thread_word()
}
