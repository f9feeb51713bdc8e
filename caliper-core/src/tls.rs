//! The library's thread-local words. A signal handler may use them.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which is a call and can allocate. On x86-64
//! the words use the initial-exec model instead. That takes the library's whole TLS segment from a small reserve
//! when it is loaded with `dlopen`, so the segment must stay small.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::Thread;
use crate::os::KeepErrno;

#[repr(C)]
struct Words {
    thread: Cell<Option<&'static Thread>>,
    /// While a hook is at work: an address in its frame.
    hook: Cell<usize>,
    /// How many calls into the library are under way, apart from those on the quick path.
    depth: Cell<u32>,
    is_controlling: Cell<bool>,
    is_unobserved: Cell<bool>,
}

#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".balign 8",
    ".globl caliper_thread_words",
    ".hidden caliper_thread_words",
    ".type caliper_thread_words,@object",
    "caliper_thread_words:",
    ".zero 24",
    ".size caliper_thread_words,24",
    ".popsection",
);

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn with_words<R>(act: impl FnOnce(&Words) -> R) -> R {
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
fn with_words<R>(act: impl FnOnce(&Words) -> R) -> R {
    // SAFETY: all zeros is valid for each word.
    thread_local!(static WORDS: Words = const { unsafe { std::mem::zeroed() } });
    WORDS.with(act)
}

/// The calling thread's part of the runtime, once it has one.
#[inline(always)]
pub fn thread() -> Option<&'static Thread> {
    with_words(|words| words.thread.get())
}

/// Gives the calling thread its part of the runtime, or takes it away.
pub(crate) fn set_thread(thread: Option<&'static Thread>) {
    with_words(|words| words.thread.set(thread));
}

/// Whether the calling thread is in a call to the library. In a signal handler: whether it interrupted one.
#[inline]
pub fn is_inside() -> bool {
    with_words(|words| words.depth.get() > 0 || words.hook.get() != 0) || thread().is_some_and(Thread::is_busy)
}

/// Whether the calling thread is flushing or changing the channels.
#[inline]
pub fn is_controlling() -> bool {
    with_words(|words| words.is_controlling.get())
}

/// See [`is_controlling`].
pub fn set_controlling(is_controlling: bool) {
    with_words(|words| words.is_controlling.set(is_controlling));
}

/// Whether hooks leave the calling thread alone: it is forking, or has ended as far as the library knows.
#[inline]
pub fn is_unobserved() -> bool {
    with_words(|words| words.is_unobserved.get())
}

/// See [`is_unobserved`]. Returns what held before.
pub fn set_unobserved(is_unobserved: bool) -> bool {
    with_words(|words| words.is_unobserved.replace(is_unobserved))
}

/// Runs a step of the library so that the program notices nothing: no panic, and no change to `errno`.
#[inline]
pub fn guarded<R>(act: impl FnOnce() -> R) -> Option<R> {
    let (_errno, _inside) = (KeepErrno::now(), Inside::enter());
    catch_unwind(AssertUnwindSafe(act)).ok()
}

/// [`guarded`] for a hook, which a signal handler may leave by `longjmp`, as it may the function that is hooked.
#[inline]
pub(crate) fn guarded_hook<R>(act: impl FnOnce() -> R) -> Option<R> {
    let errno = KeepErrno::now();
    with_words(|words| words.hook.set((&raw const errno).addr()));
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    let result = catch_unwind(AssertUnwindSafe(act)).ok();
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
    with_words(|words| words.hook.set(0));
    result
}

/// For a call from the program: gets over a hook that has been left that way.
#[inline]
pub fn recover() {
    /// The kernel puts more than this between a handler and the frames that it interrupts.
    const SIGNAL_FRAME: usize = 960;
    let hook = with_words(|words| words.hook.get());
    if hook != 0 && (&raw const hook).addr() + SIGNAL_FRAME > hook && !crate::os::is_on_signal_stack() {
        with_words(|words| words.hook.set(0));
        thread().into_iter().for_each(|thread| thread.gate.forget_owner());
    }
}

/// Marks the calling thread as inside the library until it is dropped.
#[derive(Debug)]
struct Inside(std::marker::PhantomData<*const ()>);

impl Inside {
    /// Starts the mark.
    #[inline]
    fn enter() -> Inside {
        with_words(|words| words.depth.set(words.depth.get() + 1));
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        Inside(std::marker::PhantomData)
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        with_words(|words| words.depth.set(words.depth.get() - 1));
    }
}

/// For a long wait in which the library holds nothing: a signal then finds the calling thread outside it.
pub fn outside(wait: impl FnOnce()) {
    let (depth, is_controlling) = with_words(|words| (words.depth.replace(0), words.is_controlling.replace(false)));
    wait();
    with_words(|words| (words.depth.set(depth), words.is_controlling.set(is_controlling)));
}
