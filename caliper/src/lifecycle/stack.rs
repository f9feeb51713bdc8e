//! A second stack for each thread that annotates, on which the handler for a stack overflow can run.
//!
//! It is set with `sigaltstack`, so each thread provides and releases its own.

use std::cell::Cell;
use std::ptr::null_mut;

/// The program's own handlers may come to run here too. Pages that nobody touches cost no memory.
const SIZE: usize = 256 << 10;
/// A stack of the program's stays if it has room for our handler on top of one of its own.
const LEAST: usize = 16 << 10;

thread_local! {
    /// Unset until the thread has been seen to, and then null if it has a stack of its own.
    static OURS: Cell<Option<*mut libc::c_void>> = const { Cell::new(None) };
}

fn current() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: `stack` can be written.
    unsafe { libc::sigaltstack(null_mut(), &mut stack) };
    stack
}

pub(super) fn provide() {
    if OURS.get().is_some() {
        return;
    }
    OURS.set(Some(null_mut()));
    let stack = current();
    if stack.ss_flags & libc::SS_DISABLE != 0 || stack.ss_size < LEAST && stack.ss_flags & libc::SS_ONSTACK == 0 {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the mapping is new, and stays until `release` has taken it out of use.
        unsafe {
            let memory = libc::mmap(null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if memory != libc::MAP_FAILED {
                libc::sigaltstack(&libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: SIZE }, null_mut());
                OURS.set(Some(memory));
            }
        }
    }
}

pub(super) fn release() {
    let Some(memory) = OURS.take().filter(|memory| !memory.is_null()) else { return };
    let disabled = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
    // SAFETY: the mapping is ours, and is removed only once the kernel no longer uses it.
    unsafe {
        if current().ss_sp != memory || libc::sigaltstack(&disabled, null_mut()) == 0 {
            libc::munmap(memory, SIZE);
        }
    }
}
