//! Runs the program as a child that gets the launcher's signals, and ends the launcher as the program has ended.
//!
//! A terminal, `mpirun` or a batch system signals the whole process group, and the program must not get that twice. So a
//! second child, the *witness*, reports the signals that it gets, and only the others are passed on.
#![allow(unsafe_code, reason = "signals and waiting")]

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_core::os::signal_action;
use libc::{c_int, pid_t, sigset_t};

/// The name under which the launcher's own file is the witness.
pub(super) const WITNESS: &str = "caliper-signals";

/// The signals of job control.
const STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

static WAS_PIPE_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust ignores `SIGPIPE` before `main`, and the program is to inherit what the launcher did.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = note_pipe_action;

extern "C" fn note_pipe_action() {
    WAS_PIPE_IGNORED.store(signal_action(libc::SIGPIPE).sa_sigaction == libc::SIG_IGN, Ordering::Relaxed);
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: all zeros is the empty set.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

fn all_signals() -> sigset_t {
    set_of(1..=libc::SIGRTMAX())
}

/// Returns the mask before.
fn change_mask(how: c_int, set: &sigset_t) -> sigset_t {
    let mut before = set_of([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(how, set, &mut before) };
    before
}

/// The next signal that is blocked and arrives in time, with its sender.
fn next_signal(patience: Duration) -> Option<(c_int, pid_t)> {
    let time = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos().into() };
    // SAFETY: all zeros are valid details, and any may be read as having a sender.
    unsafe {
        let mut details = std::mem::zeroed();
        let signal = libc::sigtimedwait(&all_signals(), &mut details, &time);
        (signal > 0).then(|| (signal, details.si_pid()))
    }
}

/// Lets a signal do to the launcher what it does by default.
fn suffer(signal: c_int) {
    // SAFETY: the default is always a valid handler.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    change_mask(libc::SIG_SETMASK, &change_mask(libc::SIG_UNBLOCK, &set_of([signal])));
}

/// Starts a child that cannot outlive the launcher, and calls `prepare` in it first.
fn spawn(command: &mut Command, prepare: impl Fn() + Send + Sync + 'static) -> io::Result<Child> {
    // SAFETY: the closures only make system calls.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            prepare();
            Ok(())
        })
    }
    .spawn()
}

/// The witness's `main`. It has inherited a mask with all signals.
pub(super) fn witness() -> ExitCode {
    loop {
        if let Some((signal, _)) = next_signal(Duration::from_secs(1 << 24))
            && io::stdout().write_all(&[signal as u8]).and_then(|()| io::stdout().flush()).is_err()
        {
            return ExitCode::SUCCESS;
        }
    }
}

/// How the program has ended.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ending {
    pub status: ExitStatus,
    pub elapsed: Duration,
    /// The CPU time of the program and the children that it has waited for. Only its parent knows.
    pub cpu: Option<Duration>,
    /// How long its main thread has waited for a CPU, if the kernel counts that.
    pub queued: Option<Duration>,
}

/// A child that has ended or stopped. It is left to be waited for, so `/proc` still has it.
fn next_changed_child() -> Option<pid_t> {
    // SAFETY: all zeros are valid details, and have no child.
    unsafe {
        let mut details: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut details, libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT);
        Some(details.si_pid()).filter(|child| *child > 0)
    }
}

fn time_in_run_queue(process: pid_t) -> Option<Duration> {
    let counts = std::fs::read_to_string(format!("/proc/{process}/schedstat")).ok()?;
    counts.split(' ').nth(1)?.parse().ok().map(Duration::from_nanos)
}

pub(super) struct Supervisor {
    pub pid: pid_t,
    started: Instant,
    witness: Option<Child>,
    /// The signals that the witness has had, and the launcher has not yet seen.
    witnessed: Vec<u8>,
    is_asked_to_stop: bool,
}

impl Supervisor {
    pub fn start(command: &mut Command) -> io::Result<Supervisor> {
        std::hint::black_box(&AT_LOAD);
        let mask = change_mask(libc::SIG_BLOCK, &all_signals());
        // SAFETY: the default is always a valid handler, and `prctl` gets a number.
        let child_action = unsafe {
            libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
            libc::signal(libc::SIGCHLD, libc::SIG_DFL)
        };
        let pipe_action = if WAS_PIPE_IGNORED.load(Ordering::Relaxed) { libc::SIG_IGN } else { libc::SIG_DFL };
        let mut witness = Command::new("/proc/self/exe");
        // Without a witness every signal is passed on.
        let witness =
            spawn(witness.arg0(WITNESS).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()), || ()).ok();
        let restore = move || {
            // SAFETY: a new process has no handlers, so each action is the default or to ignore.
            unsafe {
                libc::signal(libc::SIGCHLD, child_action);
                libc::signal(libc::SIGPIPE, pipe_action);
            }
            change_mask(libc::SIG_SETMASK, &mask);
        };
        Ok(Supervisor {
            started: Instant::now(),
            pid: spawn(command, restore)?.id() as pid_t,
            witness,
            witnessed: Vec::new(),
            is_asked_to_stop: false,
        })
    }

    /// Whether the witness has had this signal too, or has it within a moment.
    fn is_witnessed(&mut self, signal: c_int) -> bool {
        /// A batch system signals one process after the other.
        const MOMENT: Duration = Duration::from_millis(5);
        const PATIENCE_MS: c_int = 1000;
        let Some((id, pipe)) = self.witness.as_mut().and_then(|witness| Some((witness.id(), witness.stdout.as_mut()?)))
        else {
            return false;
        };
        std::thread::sleep(MOMENT);
        // The highest signal is delivered last, so its report ends those of all others.
        let (mut ready, mut byte) = (libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 }, [0]);
        // SAFETY: the witness has not been waited for, so its id is still its own.
        unsafe { libc::kill(id as pid_t, libc::SIGRTMAX()) };
        // SAFETY: the array has one element.
        let mut is_ready = || unsafe { libc::poll(&mut ready, 1, PATIENCE_MS) } == 1;
        while is_ready() && pipe.read_exact(&mut byte).is_ok() && c_int::from(byte[0]) != libc::SIGRTMAX() {
            self.witnessed.extend(byte);
        }
        self.witnessed
            .iter()
            .position(|seen| *seen == signal as u8)
            .map(|position| self.witnessed.remove(position))
            .is_some()
    }

    fn pass_on(&mut self, signal: c_int, sender: pid_t) {
        // SAFETY: the program has not been waited for, so its id is still its own.
        unsafe {
            let has_it = self.is_witnessed(signal) && libc::getpgid(self.pid) == libc::getpgrp();
            if !has_it && sender != self.pid {
                libc::kill(self.pid, signal);
            }
        }
        self.is_asked_to_stop |= STOPS.contains(&signal);
    }

    /// Waits for the program. `meanwhile` is called a few times in a second, with the time so far.
    pub fn wait(&mut self, meanwhile: impl Fn(Duration)) -> Ending {
        loop {
            let changed = next_changed_child();
            let queued = changed.filter(|child| *child == self.pid).and_then(time_in_run_queue);
            // SAFETY: all zeros is a valid usage, and both can be written.
            let (ended, status, usage) = unsafe {
                let (mut status, mut usage) = (0, std::mem::zeroed());
                let wait = |child| libc::wait4(child, &mut status, libc::WNOHANG | libc::WUNTRACED, &mut usage);
                (changed.map_or(0, wait), status, usage)
            };
            if ended > 0 && libc::WIFSTOPPED(status) {
                // Whoever has stopped the program alone with SIGSTOP would not know to let the launcher go on.
                let signal = libc::WSTOPSIG(status);
                if ended == self.pid && (std::mem::take(&mut self.is_asked_to_stop) || STOPS.contains(&signal)) {
                    suffer(signal);
                }
                continue;
            } else if ended == self.pid {
                let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
                let (elapsed, cpu_time) = (self.started.elapsed(), time(usage.ru_utime) + time(usage.ru_stime));
                self.witness.take().iter_mut().for_each(|witness| _ = witness.kill().and_then(|()| witness.wait()));
                return Ending { status: ExitStatus::from_raw(status), elapsed, cpu: Some(cpu_time), queued };
            }
            self.witness.take_if(|witness| witness.id() as pid_t == ended);
            if ended <= 0 {
                match next_signal(Duration::from_millis(250)) {
                    Some((libc::SIGCHLD, _)) | None => meanwhile(self.started.elapsed()),
                    Some((signal, sender)) => self.pass_on(signal, sender),
                }
            }
        }
    }

    /// Waits for the processes that the program has left behind, and returns whether all have ended. After that the
    /// terminal can interrupt the launcher. Other signals stay blocked, so that it finishes the files.
    pub fn wait_for_descendants(self, patience: Duration) -> bool {
        let start = Instant::now();
        while next_signal(Duration::ZERO).is_some() {}
        let have_ended = loop {
            // SAFETY: the status is not asked for.
            match unsafe { libc::waitpid(-1, null_mut(), libc::WNOHANG) } {
                ..0 => break true,
                0 if !matches!(next_signal(patience.saturating_sub(start.elapsed())), Some((libc::SIGCHLD, _))) => {
                    break false;
                }
                _ => {}
            }
        };
        change_mask(libc::SIG_UNBLOCK, &set_of([libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP]));
        have_ended
    }
}

/// The launcher's status for the program's. If a signal has ended that, it ends the launcher here.
pub(super) fn end_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: it gets a number. The launcher's core must not replace the program's.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
        suffer(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
