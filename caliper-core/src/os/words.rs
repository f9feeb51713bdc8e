//! The library's thread-local words. A signal handler may use them.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which is a call and can allocate. On x86-64
//! the words use the initial-exec model instead. That takes the library's whole TLS segment from a small reserve
//! when it is loaded with `dlopen`, so the segment must stay small.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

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

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".balign {alignment}",
    ".globl caliper_thread_words",
    ".hidden caliper_thread_words",
    ".type caliper_thread_words,@object",
    "caliper_thread_words:",
    ".zero {size}",
    ".size caliper_thread_words,{size}",
    ".popsection",
    size = const size_of::<Words>(),
    alignment = const align_of::<Words>(),
);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn with_words<R>(act: impl FnOnce(&Words) -> R) -> R {
    let words: *const Words;
    // SAFETY: this is the ABI's sequence for the address of a thread's own copy, which starts as zeros.
    unsafe {
        std::arch::asm!(
            "mov {words}, qword ptr fs:0",
            "add {words}, qword ptr [rip + caliper_thread_words@GOTTPOFF]",
            words = out(reg) words,
            options(nostack, pure, readonly),
        );
        act(&*words)
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn with_words<R>(act: impl FnOnce(&Words) -> R) -> R {
    // SAFETY: all zeros is valid for each word.
    thread_local!(static WORDS: Words = const { unsafe { std::mem::zeroed() } });
    WORDS.with(act)
}

/// [`Words::thread`].
#[inline(always)]
pub(crate) fn thread_word() -> *const () {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this reads that word of the thread's own copy, in one instruction less than it takes to have its address.
    unsafe {
        let thread: *const ();
        std::arch::asm!(
            "mov {thread}, qword ptr [rip + caliper_thread_words@GOTTPOFF]",
            "mov {thread}, qword ptr fs:[{thread} + {offset}]",
            thread = out(reg) thread,
            offset = const std::mem::offset_of!(Words, thread),
            options(nostack, pure, readonly, preserves_flags),
        );
        thread
    }
    #[cfg(not(target_arch = "x86_64"))]
    with_words(|words| words.thread.get())
}
