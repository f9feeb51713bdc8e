//! The sampler's signal: number 33, which glibc keeps for itself as SIGSETXID, to apply `setuid` on every thread.
//!
//! The program's masks, flags and waits stay as they are, and no signal of ours can be taken for one of its own. glibc's
//! functions refuse to block, await or handle this signal, so it reaches every thread at once and is never left pending.
//! As a real-time signal it merges with no other, and the kernel discards those of timers at `exec`.
//!
//! glibc installs its handler when the first thread is created, if not before. Until then [`take`] fails.

use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{c_int, c_void, siginfo_t};

pub(super) const NUMBER: c_int = 33;

pub(super) type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// The kernel's `struct sigaction`.
#[repr(C)]
#[derive(Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

static GLIBC_HANDLER: AtomicUsize = AtomicUsize::new(0);

/// Puts a handler in front of glibc's, unless it is there already. Fails if a runtime such as Go's has replaced glibc's.
pub(super) fn take(handler: Handler) -> bool {
    let mut found = Action::default();
    // SAFETY: the action can be written.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, NUMBER, 0_usize, &mut found, 8_usize) };
    // That of glibc holds no signal back. A second copy of glibc, from `dlmopen`, has one of its own.
    if [libc::SIG_DFL, libc::SIG_IGN].contains(&found.handler) || found.mask != 0 {
        return found.handler == handler as usize;
    }
    GLIBC_HANDLER.store(found.handler, Ordering::SeqCst);
    // With all signals held back, nothing can leave the handler by `longjmp`. Debuggers know glibc's restorer.
    let flags = found.flags | (libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK) as u64;
    let ours = Action { handler: handler as usize, flags, mask: u64::MAX, ..found };
    // SAFETY: the handler is never unloaded.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, NUMBER, &ours, 0_usize, 8_usize) == 0 }
}

/// For the handler: gives glibc a signal that is not from a timer.
pub(super) fn pass_on(details: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: it was stored before our handler was installed, and takes these arguments.
    unsafe { std::mem::transmute::<usize, Handler>(GLIBC_HANDLER.load(Ordering::SeqCst))(NUMBER, details, context) }
}
