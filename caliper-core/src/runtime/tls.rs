//! The library's thread-local words. A signal handler may use them.
//!
//! `thread_local!` in a shared library goes through `__tls_get_addr`, which is a call and can allocate. On x86-64
//! the words use the initial-exec model instead. That takes the library's whole TLS segment from a small reserve
//! when it is loaded with `dlopen`, so the segment must stay small.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Thread;
use crate::os::KeepErrno;

#[repr(C)]
struct Words {
    thread: Cell<Option<&'static Thread>>,
    /// How many calls into the library are under way, apart from those on the quick path.
    depth: Cell<u32>,
    is_controlling: Cell<bool>,
    is_unobserved: Cell<bool>,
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
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this reads that word of the thread's own copy, in one instruction less than it takes to have its address.
    unsafe {
        let thread: *const Thread;
        std::arch::asm!(
            "mov {thread}, qword ptr [rip + caliper_thread_words@GOTTPOFF]",
            "mov {thread}, qword ptr fs:[{thread} + {offset}]",
            thread = out(reg) thread,
            offset = const std::mem::offset_of!(Words, thread),
            options(nostack, pure, readonly, preserves_flags),
        );
        thread.as_ref()
    }
    #[cfg(not(target_arch = "x86_64"))]
    with_words(|words| words.thread.get())
}

/// Gives the calling thread its part of the runtime, or takes it away.
pub(super) fn set_thread(thread: Option<&'static Thread>) {
    with_words(|words| words.thread.set(thread));
}

/// Whether the calling thread is in a call to the library. In a signal handler: whether it interrupted one.
#[inline]
pub fn is_inside() -> bool {
    with_words(|words| words.depth.get() > 0) || thread().is_some_and(Thread::is_busy)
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

/// glibc's `struct _pthread_cleanup_buffer`. musl's is smaller.
#[repr(C)]
struct CleanupBuffer([usize; 4]);

unsafe extern "C" {
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, routine: extern "C" fn(*mut c_void), argument: *mut c_void);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, executes: c_int);
}

/// [`guarded`] for a hook, which is never called inside the library. A signal handler may leave it by `longjmp`, as it may
/// the function that is hooked. glibc's `longjmp` runs the cleanup routines of the frames that it leaves.
#[inline]
pub(super) fn guarded_hook<R>(act: impl FnOnce() -> R) -> Option<R> {
    extern "C" fn on_longjmp(_: *mut c_void) {
        with_words(|words| words.depth.set(0));
        if let Some(thread) = thread() {
            thread.gate.forget_owner();
        }
    }
    let mut buffer = MaybeUninit::uninit();
    // SAFETY: the buffer stays in place until it is popped, since `guarded` does not unwind.
    unsafe { _pthread_cleanup_push(buffer.as_mut_ptr(), on_longjmp, std::ptr::null_mut()) };
    let result = guarded(act);
    // SAFETY: it is the latest that was pushed.
    unsafe { _pthread_cleanup_pop(buffer.as_mut_ptr(), 0) };
    result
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
