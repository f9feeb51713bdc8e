//! A copy of the launcher that finishes its work if SIGKILL ends it, as `mpirun` does when another rank has failed.
//!
//! The standby has a session of its own, so a signal for the process group misses it. It sleeps on a pipe, which the
//! launcher's death closes.
#![allow(unsafe_code, reason = "processes")]

use std::io::{PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use caliper_core::os::signal_action;
use libc::{c_int, pid_t};

/// The descriptor of the pipe to the standby, while there is one.
static PIPE: AtomicI32 = AtomicI32::new(-1);

/// The launcher's hold on its standby, which ends with this.
pub(super) struct Standby {
    pid: pid_t,
    pipe: PipeWriter,
}

pub(super) enum Role {
    /// With its standby, if the system has given it one.
    Launcher(Option<Standby>),
    /// The launcher has been killed or interrupted, after it started the program with this id, or else before, with 0.
    Successor { program: u32, is_interrupted: bool },
}

/// Returns in the launcher at once, and in the standby if that has work. The process must have only one thread.
pub(super) fn split() -> Role {
    let Ok((mut reader, pipe)) = std::io::pipe() else { return Role::Launcher(None) };
    // SAFETY: with no flags this is `fork`, and there is no other thread whose locks the child would inherit. The child
    // sends no signal when it ends, so the launcher's waits for the program's descendants pass over it.
    match unsafe { libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize) } as pid_t {
        ..0 => return Role::Launcher(None),
        0 => drop(pipe),
        pid => return Role::Launcher(Some(Standby { pid, pipe })),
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
    let (program, rest) = told.split_first_chunk().unwrap_or((&[0; 4], &[]));
    Role::Successor { program: u32::from_ne_bytes(*program), is_interrupted: !rest.is_empty() }
}

/// A user who interrupts the launcher does not want its work to go on.
extern "C" fn on_interrupt(signal: c_int) {
    // SAFETY: the text has one byte, and the default is always a valid handler.
    unsafe {
        libc::write(PIPE.load(Ordering::SeqCst), c"!".as_ptr().cast(), 1);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

impl Standby {
    /// The program has started, with the launcher's actions for signals as they were.
    pub fn tell_of(&mut self, program: u32) {
        PIPE.store(self.pipe.as_raw_fd(), Ordering::SeqCst);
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
        PIPE.store(-1, Ordering::SeqCst);
        // SAFETY: it has not been waited for, so its id is still its own.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), libc::__WALL);
        }
    }
}
