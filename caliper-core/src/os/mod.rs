//! System calls that keep the program from noticing the library. Any thread may call these, and so may a signal handler.

mod held;
mod stack;
mod threads;
mod words;

use std::io;
use std::sync::OnceLock;

pub use held::{HeldSignals, NoCancellation, hold_signals, interruptibly, set_stand_in_handler};
pub(crate) use held::{Inside, open_to_handlers, release_signals};
pub use stack::{is_on_signal_stack, on_own_stack};
pub use threads::{
    OwnThread, ThreadRole, at_fork, cpu_time_of, futex_wait, futex_wake, own_threads_have_callers_rights,
};
pub(crate) use words::{thread_word, with_words};

/// Puts `errno` back when it is dropped.
#[derive(Debug)]
pub struct KeepErrno(*mut libc::c_int, libc::c_int);

impl KeepErrno {
    /// Notes the present value.
    #[inline]
    pub fn now() -> Self {
        // SAFETY: the pointer is to the calling thread's errno.
        unsafe {
            let place = libc::__errno_location();
            KeepErrno(place, *place)
        }
    }
}

impl Drop for KeepErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the pointer is to the calling thread's errno.
        unsafe { *self.0 = self.1 };
    }
}

/// Sleeps, and cannot be cancelled meanwhile.
pub fn sleep(time: std::time::Duration) {
    let _cancellation = NoCancellation::now();
    std::thread::sleep(time);
}

/// Whether the eight bytes at an address can be read.
pub fn is_readable(address: usize) -> bool {
    let _errno = KeepErrno::now();
    // SAFETY: the kernel reads the set before it refuses the operation, so nothing changes.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address, 0, 8) };
    io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT)
}

/// A number that no other live thread has.
pub fn thread_identity() -> usize {
    // SAFETY: the call cannot fail.
    unsafe { libc::pthread_self() as usize }
}

/// The kernel's number for the first thread of the process.
pub fn main_thread_id() -> libc::pid_t {
    std::process::id() as libc::pid_t
}

/// The kernel's number for the calling thread.
pub fn thread_id() -> libc::pid_t {
    // SAFETY: the call cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as libc::pid_t }
}

/// The bytes of a page of memory.
pub fn page_size() -> u64 {
    // SAFETY: the call cannot fail.
    unsafe { libc::getauxval(libc::AT_PAGESZ) }
}

/// The type of `sigaction`.
pub type Sigaction = unsafe extern "C" fn(libc::c_int, *const libc::sigaction, *mut libc::sigaction) -> libc::c_int;

static SIGACTION: OnceLock<Sigaction> = OnceLock::new();

/// Names the C library's `sigaction`, where the name leads to a wrapper that hides our handlers.
pub fn use_sigaction(function: Sigaction) {
    SIGACTION.get_or_init(|| function);
}

/// The `sigaction` that hides nothing.
pub fn sigaction() -> Sigaction {
    SIGACTION.get().copied().unwrap_or(libc::sigaction)
}

/// What a signal does now.
pub fn signal_action(signal: libc::c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid action, and the call only writes to it.
    unsafe {
        let mut action = std::mem::zeroed();
        sigaction()(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Calls the handler of an action, if it has one, as its flags say.
///
/// # Safety
/// The action came from [`signal_action`], and the arguments are those of a handler.
pub unsafe fn call_handler(
    action: &libc::sigaction,
    signal: libc::c_int,
    details: *mut libc::siginfo_t,
    context: *mut libc::c_void,
) {
    type WithDetails = extern "C" fn(libc::c_int, *mut libc::siginfo_t, *mut libc::c_void);
    // SAFETY: as for the caller.
    unsafe {
        match action.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {}
            handler if action.sa_flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, WithDetails>(handler)(signal, details, context)
            }
            handler => std::mem::transmute::<usize, extern "C" fn(libc::c_int)>(handler)(signal),
        }
    }
}

fn membarrier(command: libc::c_int) -> libc::c_long {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether [`fence_all_threads`] works here.
pub fn can_fence_all_threads() -> bool {
    let commands = membarrier(libc::MEMBARRIER_CMD_QUERY);
    commands > 0 && commands & libc::c_long::from(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0
}

/// Makes every thread of the process pass a full memory fence.
pub fn fence_all_threads() {
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) == 0;
    // Registering takes milliseconds once there are threads, so it waits until it is needed.
    let is_fenced = fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 && fence();
    if !is_fenced {
        // The program has since forbidden the call. Stores do not stay in a core's buffer for this long.
        sleep(std::time::Duration::from_millis(10));
    }
}
