//! Signals that wait while the library has a lock or changes its heap. Any thread or signal handler may call.
//!
//! Rule: a thread that is stopped, or leaves by `longjmp`, inside the library does not stop the others. A program does
//! either from a signal handler. So a call blocks signals before its first lock or allocation, and unblocks them when it
//! returns. A call that needs neither, as a mark in steady state, makes no system call.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence};

use libc::c_int;

use super::words::with_words;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

const DISABLED: c_int = 1;

/// Puts off `pthread_cancel` until it is dropped. A thread that was cancelled inside the library would abort the program.
#[derive(Debug)]
pub struct NoCancellation(c_int);

impl NoCancellation {
    /// Starts putting it off.
    pub fn now() -> Self {
        let mut before = 0;
        // SAFETY: `before` can be written.
        unsafe { pthread_setcancelstate(DISABLED, &mut before) };
        NoCancellation(before)
    }
}

impl Drop for NoCancellation {
    fn drop(&mut self) {
        // Whoever had put it off before may have finished first.
        if self.0 != DISABLED {
            // SAFETY: the old state can be written.
            unsafe { pthread_setcancelstate(self.0, &mut self.0) };
        }
    }
}

/// A set of signals, as the kernel has it.
const fn set_of(mut signals: &[c_int]) -> u64 {
    let mut set = 0;
    while let [signal, rest @ ..] = signals {
        (set, signals) = (set | 1 << (*signal - 1), rest);
    }
    set
}

/// glibc's own, for `pthread_cancel` and `setuid`. A thread that calls `setuid` waits for all others to take the second.
pub(super) const OF_LIBC: u64 = set_of(&[32, 33]);
/// The kernel kills a thread that blocks its own.
const FAULTS: u64 = set_of(&[libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSYS, libc::SIGTRAP]);
/// Those by which users and batch systems end a program.
const TERMINATING: u64 =
    set_of(&[libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGXCPU, libc::SIGABRT]);
const OF_WRITES: u64 = set_of(&[libc::SIGPIPE, libc::SIGXFSZ]);

/// Changes the calling thread's mask, and returns the old one.
pub(super) fn change_mask(how: c_int, set: u64) -> u64 {
    let mut before = 0_u64;
    // SAFETY: both sets have the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &set, &mut before, size_of_val(&set)) };
    before
}

/// Holds signals and cancellation back until the present call to the library returns. Outside one it does nothing.
#[inline]
pub fn hold_signals() {
    #[cold]
    fn block() {
        const HELD: u64 = !(OF_LIBC | FAULTS);
        let (blocked, cancellation) = (HELD & !change_mask(libc::SIG_BLOCK, HELD), NoCancellation::now());
        with_words(|words| {
            words.blocked.set(blocked);
            words.unhandled.set(0);
            words.cancellation.set(std::mem::ManuallyDrop::new(cancellation).0);
            words.set_holds_signals(true);
        });
    }
    if with_words(|words| !words.holds_signals.get() && words.depth.get() > 0) {
        block();
    }
}

/// Undoes [`hold_signals`].
#[cold]
pub(crate) fn release_signals() {
    let (blocked, cancellation) = with_words(|words| {
        words.set_holds_signals(false);
        (words.blocked.get(), NoCancellation(words.cancellation.get()))
    });
    drop(cancellation);
    change_mask(libc::SIG_UNBLOCK, blocked);
}

/// A call to the library, from now until it is dropped.
#[derive(Debug)]
pub(crate) struct Inside {
    held_signals: bool,
    _thread: PhantomData<*const ()>,
}

impl Inside {
    #[inline]
    pub fn enter() -> Inside {
        let held_signals = with_words(|words| {
            words.depth.set(words.depth.get() + 1);
            words.holds_signals.get()
        });
        compiler_fence(Ordering::SeqCst);
        Inside { held_signals, _thread: PhantomData }
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        let holds_signals = with_words(|words| {
            words.depth.set(words.depth.get() - 1);
            words.holds_signals.get()
        });
        if holds_signals && !self.held_signals {
            release_signals();
        }
    }
}

/// A step that counts as a call to the library, and holds signals from its start until it is dropped.
#[derive(Debug)]
pub struct HeldSignals {
    /// Signals to discard, because only our own writes can have raised them.
    swallowed: u64,
    _inside: Inside,
}

fn pending() -> u64 {
    let mut set = 0_u64;
    // SAFETY: the set has the size that is given.
    unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut set, size_of::<u64>()) };
    set
}

impl HeldSignals {
    /// For a step that a handler must not interrupt, because it might call `exit` and find the step half done.
    #[inline]
    pub fn all() -> Self {
        let _inside = Inside::enter();
        hold_signals();
        HeldSignals { swallowed: 0, _inside }
    }

    /// For writing: a closed pipe or a limit on file size gives an error, and does not kill the program.
    pub fn for_writing() -> Self {
        let mut held = Self::all();
        held.swallowed = OF_WRITES & !pending();
        held
    }
}

impl Drop for HeldSignals {
    #[inline]
    fn drop(&mut self) {
        while self.swallowed != 0 && self.swallowed & pending() != 0 {
            let (now, nothing) = (libc::timespec { tv_sec: 0, tv_nsec: 0 }, std::ptr::null_mut::<libc::siginfo_t>());
            // SAFETY: the set and the time are initialised, and the signal's details are not asked for.
            match unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, &self.swallowed, nothing, &now, size_of::<u64>()) }
            {
                signal @ 1.. => self.swallowed &= !set_of(&[signal as c_int]),
                _ => break,
            }
        }
    }
}

/// The library's handler that stands in for a signal's default action.
static STAND_IN: AtomicUsize = AtomicUsize::new(0);

/// Says which handler that is.
pub fn set_stand_in_handler(handler: usize) {
    STAND_IN.store(handler, Ordering::SeqCst);
}

/// Those of a set for which the program has no handler.
fn unhandled(set: u64) -> u64 {
    let is_unhandled = |&signal: &c_int| {
        // The kernel's action starts with the handler.
        let mut action = [0_usize; 4];
        // SAFETY: the action can be written.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, 0_usize, &mut action, size_of::<u64>()) };
        [libc::SIG_DFL, STAND_IN.load(Ordering::SeqCst)].contains(&action[0])
    };
    (1..=64).filter(|&signal| set & set_of(&[signal]) != 0).filter(is_unhandled).map(|signal| set_of(&[signal])).sum()
}

fn letting_through<R>(others: u64, wait: impl FnOnce() -> R) -> R {
    let set = with_words(|words| {
        words.holds_signals.get().then(|| {
            if words.unhandled.get() == 0 {
                words.unhandled.set(unhandled(words.blocked.get() & !OF_WRITES));
            }
            words.unhandled.get() | others & words.blocked.get()
        })
    });
    let Some(set @ 1..) = set else { return wait() };
    change_mask(libc::SIG_UNBLOCK, set);
    let result = wait();
    change_mask(libc::SIG_BLOCK, set);
    result
}

/// For a wait that may never end: lets the signals through that end or stop the program. Its handlers still wait, since
/// one might jump out, and a garbage collector's must not find the thread on a stack of ours.
pub fn interruptibly<R>(wait: impl FnOnce() -> R) -> R {
    letting_through(0, wait)
}

/// The same for a caller that holds nothing, so that handlers for a request to end can run too.
pub(crate) fn open_to_handlers(wait: impl FnOnce()) {
    letting_through(TERMINATING, wait);
}
