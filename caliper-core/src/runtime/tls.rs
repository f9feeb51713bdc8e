//! What the calling thread is doing in the library, and the two ways to enter it. A signal handler may call.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Thread;
use crate::os::{self, Inside, KeepErrno, with_words};
use crate::sanitizer::Ignored;

/// The calling thread's part of the runtime, once it has one.
#[inline(always)]
pub fn thread() -> Option<&'static Thread> {
    // SAFETY: the word is null, or what `set_thread` was given.
    unsafe { os::thread_word().cast::<Thread>().as_ref() }
}

/// Gives the calling thread its part of the runtime, or takes it away.
pub(super) fn set_thread(thread: Option<&'static Thread>) {
    with_words(|words| {
        words.thread.set(thread.map_or(std::ptr::null(), std::ptr::from_ref).cast());
        words.set_holds_signals(words.holds_signals.get());
    });
}

/// Whether the calling thread is in a call to the library. In a signal handler: whether it interrupted one.
///
/// During a mark on the quick path this calls the system's unwinder, which can lock and allocate.
#[inline]
pub fn is_inside() -> bool {
    with_words(|words| words.depth.get() > 0) || thread().is_some_and(Thread::is_busy)
}

/// [`is_inside`] with no call to anything, for code that interrupts the program at any point. A mark on the quick path
/// counts only `with_quick_marks`, and then also if a signal handler has left it by `longjmp`.
#[inline]
pub fn seems_inside(with_quick_marks: bool) -> bool {
    with_words(|words| words.depth.get() > 0) || with_quick_marks && thread().is_some_and(|own| own.gate.is_busy())
}

/// Uses the words that the sampler has for the calling thread. They start as zeros. Unlike `thread_local!`, this never
/// calls the program's `malloc`.
#[inline]
pub fn with_sampler_words<R>(act: impl FnOnce(&Cell<[u32; 6]>) -> R) -> R {
    with_words(|words| act(&words.of_sampler))
}

/// The same for the words by which the program's heap is sampled.
#[inline(always)]
pub fn with_heap_words<R>(act: impl FnOnce(&[Cell<u64>; 5]) -> R) -> R {
    with_words(|words| act(&words.of_heap))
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

/// glibc's `struct _pthread_cleanup_buffer`. musl's is smaller.
#[repr(C)]
struct CleanupBuffer([usize; 4]);

unsafe extern "C" {
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, routine: extern "C" fn(*mut c_void), argument: *mut c_void);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, executes: c_int);
}

/// After a signal handler has left a call by `longjmp`, as it may the program's own code around it.
extern "C" fn on_longjmp(_: *mut c_void) {
    let holds_signals = with_words(|words| {
        words.depth.set(0);
        words.is_controlling.set(false);
        words.holds_signals.get()
    });
    if let Some(thread) = thread().filter(|thread| thread.gate.quick_mark().is_none()) {
        thread.has_jumped_out();
    }
    if holds_signals {
        os::release_signals();
    }
}

/// Runs a step of the library so that the program notices nothing: no panic, and no change to `errno`.
#[inline]
pub fn guarded<R>(act: impl FnOnce() -> R) -> Option<R> {
    let (_errno, _ignored) = (KeepErrno::now(), Ignored::now());
    let (is_outermost, mut buffer) = (with_words(|words| words.depth.get() == 0), MaybeUninit::uninit());
    if is_outermost {
        // SAFETY: the buffer stays in place until it is popped. glibc's `longjmp` runs the routines that it passes.
        unsafe { _pthread_cleanup_push(buffer.as_mut_ptr(), on_longjmp, std::ptr::null_mut()) };
    }
    let inside = Inside::enter();
    let result = catch_unwind(AssertUnwindSafe(act)).ok();
    drop(inside);
    if is_outermost {
        // SAFETY: it is the latest that was pushed.
        unsafe { _pthread_cleanup_pop(buffer.as_mut_ptr(), 0) };
    }
    result
}

/// The same for a step that is not a mark: it runs on a stack of ours, and holds signals.
#[inline]
pub fn on_own_stack<R>(act: impl FnOnce() -> R) -> Option<R> {
    guarded(|| os::on_own_stack(act))
}

/// For a long wait in which the library holds nothing: a signal that ends the program finds the calling thread outside.
pub fn outside(wait: impl FnOnce()) {
    let (depth, is_controlling) = with_words(|words| (words.depth.replace(0), words.is_controlling.replace(false)));
    os::open_to_handlers(wait);
    with_words(|words| (words.depth.set(depth), words.is_controlling.set(is_controlling)));
}
