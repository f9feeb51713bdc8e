//! An alternate signal stack for each thread, so that our handlers take nothing of the program's stacks, and can run
//! after one has overflowed.
//!
//! A thread's own signal stack stays in use unless it is small. The program sees only its own when it calls `sigaltstack`.
//! Each thread sets up and releases its own, and a signal handler may call the hook.

use std::ptr::{NonNull, null, null_mut};
use std::sync::OnceLock;

use caliper_core::os::KeepErrno;
use caliper_core::tls;
use libc::{SS_DISABLE, SS_ONSTACK, c_void, stack_t};

use crate::code::hooks::Caught;

/// The program's own handlers may come to run here too. Pages that nobody touches cost no memory.
const SIZE: usize = 256 << 10;
const NONE: stack_t = stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

/// One mapping. The notes are at the end where the stack begins, so that both use one page.
#[repr(C)]
pub(super) struct SignalStack {
    room: [u8; SIZE - 64],
    /// What the thread would have without the library, while ours is in use.
    replaced: stack_t,
    /// For a new thread: its function and the argument.
    pub start: [usize; 2],
}

/// A stack of this size may have no room for the kernel's frame for our handler on top of one of the program's. Those
/// frames grow with the CPU's vectors.
fn small() -> usize {
    const AT_MINSIGSTKSZ: libc::c_ulong = 51;
    let _errno = KeepErrno::now();
    // SAFETY: the call gives 0 if the kernel does not tell.
    (2 * unsafe { libc::getauxval(AT_MINSIGSTKSZ) } as usize + (4 << 10)).max(16 << 10)
}

/// Its value is the thread's [`SignalStack`].
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

fn key() -> Option<libc::pthread_key_t> {
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the key can be written, and the destructor is never unloaded.
        (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
    })
}

fn own() -> Option<NonNull<SignalStack>> {
    // SAFETY: the key exists.
    NonNull::new(unsafe { libc::pthread_getspecific(KEY.get().copied()??) }.cast())
}

/// This and [`set`] are raw calls, which no hook sees.
fn current() -> stack_t {
    let mut stack = NONE;
    // SAFETY: `stack` can be written.
    unsafe { libc::syscall(libc::SYS_sigaltstack, null::<stack_t>(), &mut stack) };
    stack
}

/// # Safety
/// The memory stays mapped while it is in use.
unsafe fn set(stack: &stack_t) -> bool {
    // SAFETY: as for the caller.
    unsafe { libc::syscall(libc::SYS_sigaltstack, stack, null::<stack_t>()) == 0 }
}

/// A stack for some thread to [`take`], or to [`release`].
pub(super) fn map() -> Option<NonNull<SignalStack>> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the mapping is new.
    let memory =
        key().map(|_| unsafe { libc::mmap(null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) });
    NonNull::new(memory.filter(|memory| *memory != libc::MAP_FAILED)?.cast())
}

/// Makes a stack from [`map`] the calling thread's, until that ends.
pub(super) fn take(stack: NonNull<SignalStack>) {
    // SAFETY: the key exists.
    if own().is_none() && key().is_some_and(|key| unsafe { libc::pthread_setspecific(key, stack.as_ptr().cast()) } == 0)
    {
        use_if_needed(stack);
    } else {
        release(stack.as_ptr().cast());
    }
}

fn use_if_needed(stack: NonNull<SignalStack>) {
    let (now, ours) = (current(), stack_t { ss_sp: stack.as_ptr().cast(), ss_flags: 0, ss_size: SIZE - 64 });
    // SAFETY: the mapping is this thread's, and stays until `release` has taken it out of use.
    unsafe {
        if now.ss_size <= small() && set(&ours) {
            (*stack.as_ptr()).replaced = now;
        }
    }
}

/// Gives the calling thread a signal stack, if it has not been given one.
pub fn provide_signal_stack() {
    if let Some(stack) = own().is_none().then(map).flatten() {
        take(stack);
    }
}

pub(super) extern "C" fn release(memory: *mut c_void) {
    let _errno = KeepErrno::now();
    // SAFETY: the mapping is ours, and is removed only once the kernel no longer uses it.
    unsafe {
        if current().ss_sp != memory || set(&NONE) {
            libc::munmap(memory, SIZE);
        }
    }
}

fn replace_mask(mut mask: u64) -> u64 {
    // SAFETY: the kernel's set is one word, which it reads before it writes.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, &raw const mask, &raw mut mask, 8_usize) };
    mask
}

/// The hook of `sigaltstack`.
pub(super) fn exchange(call: Caught) -> usize {
    // No sample may come while a small stack is in use. Only the raw call blocks the sampler's signal.
    let (mask, [new, old, ..]) = (replace_mask(u64::MAX), call.arguments);
    let result = call.proceed();
    if result as libc::c_int == 0 {
        // SAFETY: the call has written the old stack, if there is a place for it, and ours is mapped.
        unsafe {
            let old = (old as *mut stack_t).as_mut();
            if let Some((old, ours)) = old.zip(own()).filter(|(old, ours)| old.ss_sp == ours.as_ptr().cast()) {
                let replaced = (*ours.as_ptr()).replaced;
                let is_on_it = if replaced.ss_size > 0 { old.ss_flags & SS_ONSTACK } else { 0 };
                *old = stack_t { ss_flags: replaced.ss_flags | is_on_it, ..replaced };
            }
        }
        match own().filter(|_| new != 0) {
            Some(ours) => drop(tls::guarded(|| use_if_needed(ours))),
            None if new != 0 && (1..=small()).contains(&current().ss_size) => drop(tls::guarded(provide_signal_stack)),
            None => {}
        }
    }
    replace_mask(mask);
    result
}
