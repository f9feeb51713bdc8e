//! A copy of the launcher that finishes its work if SIGKILL ends it, as `mpirun` does when another rank has failed.
//!
//! The standby has a session of its own, so a signal for the process group misses it. It sleeps on a pipe, which the
//! launcher's death closes.
#![allow(unsafe_code, reason = "processes")]

use std::io::{PipeWriter, Read, Write};
use std::sync::atomic::{AtomicI32, Ordering};

use caliper_core::os::signal_action;
use libc::{c_int, pid_t};

/// The standby's id, or 0.
static PID: AtomicI32 = AtomicI32::new(0);

/// The launcher's hold on its standby, which ends with this.
pub(super) struct Standby {
    pipe: PipeWriter,
}

pub(super) enum Role {
    /// With its standby, if the system has given it one.
    Launcher(Option<Standby>),
    /// The launcher has been killed after it started the program with this id, or else before, with 0.
    Successor { program: u32 },
}

/// Returns in the launcher at once, and in the standby if that has work. The process must have only one thread.
pub(super) fn split() -> Role {
    let Ok((mut reader, pipe)) = std::io::pipe() else { return Role::Launcher(None) };
    // SAFETY: with no flags this is `fork`, and there is no other thread whose locks the child would inherit. The child
    // sends no signal when it ends, so the launcher's waits for the program's descendants pass over it.
    match unsafe { libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize) } as pid_t {
        ..0 => return Role::Launcher(None),
        0 => drop(pipe),
        pid => {
            PID.store(pid, Ordering::SeqCst);
            return Role::Launcher(Some(Standby { pipe }));
        }
    }
    // SAFETY: the set is filled before it is used, and the name is a C string of at most 16 bytes.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
        libc::setsid();
        libc::prctl(libc::PR_SET_NAME, c"caliper-standby".as_ptr());
    }
    let mut told = Vec::new();
    // An error leaves too few bytes.
    let _ = reader.read_to_end(&mut told);
    Role::Successor { program: told.try_into().map_or(0, u32::from_ne_bytes) }
}

fn dismiss() {
    if let pid @ 1.. = PID.swap(0, Ordering::SeqCst) {
        // SAFETY: it has not been waited for, so its id is still its own.
        unsafe {
            libc::kill(pid, libc::SIGKILL);
            libc::waitpid(pid, std::ptr::null_mut(), libc::__WALL);
        }
    }
}

/// A user who interrupts the launcher does not want its work to go on.
extern "C" fn on_interrupt(signal: c_int) {
    dismiss();
    // SAFETY: the default is always a valid handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Standby {
    /// The program has started, with the launcher's actions for signals as they were.
    pub fn tell_of(&mut self, program: u32) {
        for signal in [libc::SIGINT, libc::SIGQUIT] {
            if signal_action(signal).sa_sigaction == libc::SIG_DFL {
                // SAFETY: the handler only makes system calls.
                unsafe { libc::signal(signal, on_interrupt as extern "C" fn(c_int) as libc::sighandler_t) };
            }
        }
        // Somebody may have killed it.
        let _ = self.pipe.write_all(&program.to_ne_bytes());
    }
}

impl Drop for Standby {
    fn drop(&mut self) {
        dismiss();
    }
}
