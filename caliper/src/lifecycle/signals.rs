//! Output on the signals that end a program.
//!
//! The program's masks, flags and waits stay as they are. Our handler stands in for a signal's default action, and the
//! program finds the default when it asks. Its own handlers are called by the kernel directly, wherever a hook will tell
//! us that they have restored the default.
//!
//! The handler writes nothing itself. It wakes the guardian thread, waits for it until a deadline, and then lets the
//! signal take its course. Apart from [`install`] and [`serve`], all here is safe in a signal handler.
//!
//! A signal that interrupts the library would keep the guardian from that thread's state, so the handler returns, and a
//! timer repeats the signal until the thread is outside. A fault cannot return: its thread's state is taken as it is.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use caliper_core::Cause;
use caliper_core::clock::monotonic;
use caliper_core::cpu::TRAP_IS_FAULT;
use caliper_core::descriptors::StandardStream;
use caliper_core::os::{self, KeepErrno, signal_action as action};
use caliper_core::tls::{self, guarded};
use libc::{c_int, c_void, siginfo_t};

use super::process::{LAUNCHED_PID, PROCESS, Process, is_launched};
use super::{flush, wakeup};

/// How many of the signals are always handled. The others are only where our handlers are concealed, since programs look
/// for one that has its default action.
const ALWAYS: usize = if TRAP_IS_FAULT { 11 } else { 10 };

const SIGNALS: [(c_int, &str); 22] = [
    (libc::SIGTERM, "SIGTERM"),
    (libc::SIGINT, "SIGINT"),
    (libc::SIGQUIT, "SIGQUIT"),
    (libc::SIGHUP, "SIGHUP"),
    (libc::SIGXCPU, "SIGXCPU"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGPIPE, "SIGPIPE"),
    (libc::SIGALRM, "SIGALRM"),
    (libc::SIGUSR1, "SIGUSR1"),
    (libc::SIGUSR2, "SIGUSR2"),
    (libc::SIGSYS, "SIGSYS"),
    (libc::SIGXFSZ, "SIGXFSZ"),
    (libc::SIGVTALRM, "SIGVTALRM"),
    (libc::SIGPROF, "SIGPROF"),
    (libc::SIGIO, "SIGIO"),
    (libc::SIGPWR, "SIGPWR"),
    (libc::SIGSTKFLT, "SIGSTKFLT"),
];

/// What each signal would do without the library, by its number: the handler, and in the top byte a bit for each of
/// [`FLAGS`].
static EARLIER: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];
/// The flags that our handlers change or have to know.
const FLAGS: [c_int; 5] = [libc::SA_SIGINFO, libc::SA_ONSTACK, libc::SA_RESTART, libc::SA_RESETHAND, SA_RESTORER];
/// glibc adds it to every action.
const SA_RESTORER: c_int = 0x0400_0000;
/// The process that has the handlers, or 0. The child of a `vfork` shares this memory, and has another id.
static OWNER: AtomicU32 = AtomicU32::new(0);
/// Whether [`on_signal_action`] hears of the program's calls.
static IS_CONCEALED: AtomicBool = AtomicBool::new(false);
/// The signal that is ending the program, or 0.
static ENDING: AtomicI32 = AtomicI32::new(0);
/// When it does so regardless, by the monotonic clock.
static DEADLINE: AtomicU64 = AtomicU64::new(u64::MAX);
static IS_WRITTEN: AtomicBool = AtomicBool::new(false);
static IS_REPEATING: AtomicBool = AtomicBool::new(false);

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

fn set_handler(signal: c_int, handler: libc::sighandler_t, flags: c_int, like: libc::sigaction) {
    // SAFETY: the handler is the default, or one of ours, which are never unloaded.
    unsafe { os::sigaction()(signal, &libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..like }, null_mut()) };
}

/// The place for a signal's action, if the signal is one that we handle.
fn earlier(signal: c_int) -> Option<&'static AtomicU64> {
    let named = if IS_CONCEALED.load(Ordering::SeqCst) { &SIGNALS[..] } else { &SIGNALS[..ALWAYS] };
    // Libraries pick a free real-time signal when they are loaded, which is before they get their GOT hooks.
    let is_handled = named.iter().any(|(known, _)| *known == signal) || is_launched() && signal >= libc::SIGRTMIN();
    EARLIER.get(signal as usize).filter(|_| is_handled)
}

fn is_ours(action: &libc::sigaction) -> bool {
    [in_place_of_default as Handler as usize, around_earlier as Handler as usize].contains(&action.sa_sigaction)
}

/// An action with the handler and the flags that the signal would have without the library.
fn without_library(signal: c_int, like: libc::sigaction) -> libc::sigaction {
    let packed = earlier(signal).map_or(0, |earlier| earlier.load(Ordering::SeqCst));
    let flags = (56..)
        .zip(FLAGS)
        .fold(like.sa_flags, |all, (bit, flag)| if packed >> bit & 1 == 1 { all | flag } else { all & !flag });
    libc::sigaction { sa_sigaction: (packed << 8 >> 8) as usize, sa_flags: flags, ..like }
}

/// Whether the calling process is the one that the library's memory belongs to, as far as hooks and wrappers go.
pub(super) fn is_owner() -> bool {
    let own = std::process::id();
    OWNER.load(Ordering::SeqCst) == own || LAUNCHED_PID.load(Ordering::SeqCst) == own
}

/// After the program has asked what a signal did `before`, and perhaps `changed` that: conceals our handler, and puts
/// it back where it is needed.
pub fn on_signal_action(signal: c_int, changed: bool, before: Option<&mut libc::sigaction>) {
    if let Some(before) = before.filter(|before| is_ours(before)) {
        *before = without_library(signal, *before);
    }
    if changed && are_installed() && is_owner() {
        let _errno = KeepErrno::now();
        adopt(signal);
    }
}

/// Puts a handler of ours around what the signal does now. One that is ignored stays so.
fn adopt(signal: c_int) {
    let Some((place, now)) = earlier(signal).map(|place| (place, action(signal))).filter(|(_, now)| !is_ours(now))
    else {
        return;
    };
    // No hook tells that the kernel or `abort` has restored the default.
    let resets_unseen = now.sa_flags & libc::SA_RESETHAND != 0 || signal == libc::SIGABRT;
    if now.sa_sigaction != libc::SIG_DFL && IS_CONCEALED.load(Ordering::SeqCst) && !resets_unseen {
        return;
    }
    let flags = (56..).zip(FLAGS).map(|(bit, flag)| u64::from(now.sa_flags & flag != 0) << bit);
    place.store(now.sa_sigaction as u64 | flags.sum::<u64>(), Ordering::SeqCst);
    match now.sa_sigaction {
        libc::SIG_IGN => {}
        // The first process of a container ignores what others send it unless it has a handler.
        libc::SIG_DFL if std::process::id() == 1 && !can_be_fault(signal) => {}
        libc::SIG_DFL => {
            let flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            set_handler(signal, in_place_of_default as Handler as usize, flags, now);
        }
        _ => set_handler(signal, around_earlier as Handler as usize, now.sa_flags | libc::SA_SIGINFO, now),
    }
}

pub(super) fn are_installed() -> bool {
    OWNER.load(Ordering::SeqCst) != 0
}

/// Installs the handlers. Returns false if that was done before.
pub(super) fn install(is_concealed: bool) -> bool {
    IS_CONCEALED.store(is_concealed, Ordering::SeqCst);
    os::set_stand_in_handler(in_place_of_default as Handler as usize);
    let is_first = OWNER.compare_exchange(0, std::process::id(), Ordering::SeqCst, Ordering::SeqCst).is_ok();
    if is_first {
        (1..EARLIER.len() as c_int).for_each(adopt);
    }
    is_first
}

pub(super) fn forked() {
    if are_installed() {
        OWNER.store(std::process::id(), Ordering::SeqCst);
    }
    ENDING.store(0, Ordering::SeqCst);
    DEADLINE.store(u64::MAX, Ordering::SeqCst);
    IS_WRITTEN.store(false, Ordering::SeqCst);
    IS_REPEATING.store(false, Ordering::SeqCst);
}

fn can_be_fault(signal: c_int) -> bool {
    matches!(signal, libc::SIGSEGV | libc::SIGBUS | libc::SIGFPE | libc::SIGILL)
        || TRAP_IS_FAULT && signal == libc::SIGTRAP
}

/// Whether the thread raises the signal again by going on: it comes from an instruction, or from `abort`.
fn is_own_doing(signal: c_int, details: *const siginfo_t) -> bool {
    /// Arm's memory tagging has found a wrong access some time ago.
    const SEGV_MTEAERR: c_int = 8;
    // SAFETY: the kernel passes valid details.
    let code = unsafe { details.as_ref() }.map_or(0, |details| details.si_code);
    let comes_once = matches!((signal, code), (libc::SIGSEGV, SEGV_MTEAERR) | (libc::SIGBUS, libc::BUS_MCEERR_AO))
        || signal == libc::SIGTRAP && code != libc::TRAP_BRKPT;
    can_be_fault(signal) && code > 0 && !comes_once || signal == libc::SIGABRT && code == libc::SI_TKILL
}

extern "C" fn in_place_of_default(signal: c_int, details: *mut siginfo_t, _: *mut c_void) {
    let _errno = KeepErrno::now();
    // A handler that the program installed later may pass the signal on to the one that it found. Without the library
    // that would have been none, so only a fault, which nobody has repaired, ends the program here.
    let is_passed_on = action(signal).sa_sigaction != in_place_of_default as Handler as usize;
    if is_passed_on {
        if can_be_fault(signal) {
            end_program(signal, true, false);
        } else if SIGNALS[..ALWAYS].iter().any(|(known, _)| *known == signal) {
            request_checkpoint();
        }
        return;
    }
    let is_own_doing = is_own_doing(signal, details);
    end_program(signal, is_own_doing, is_own_doing && can_be_fault(signal));
}

extern "C" fn around_earlier(signal: c_int, details: *mut siginfo_t, context: *mut c_void) {
    let now = action(signal);
    let earlier = without_library(signal, now);
    // The details are valid only if the kernel is the caller, and not a later handler that passes the signal on.
    let is_raised = now.sa_sigaction == around_earlier as Handler as usize && is_own_doing(signal, details);
    if now.sa_sigaction == libc::SIG_DFL {
        // The handler was for one signal only, and may raise the next.
        adopt(signal);
    }
    // SAFETY: this is the program's handler.
    unsafe { os::call_handler(&earlier, signal, details, context) };
    let _errno = KeepErrno::now();
    // Many handlers print something, restore the default, and raise the signal again or let the fault recur.
    if action(signal).sa_sigaction == libc::SIG_DFL {
        adopt(signal);
    } else if signal == libc::SIGABRT && is_raised {
        // If this is `abort`, it restores the default itself once we return. If not, the program lives on.
        request_checkpoint();
    }
}

/// How long a handler waits for the guardian, if that can help.
fn time_for_guardian() -> Option<Duration> {
    PROCESS.get().and_then(|process| process.signal_deadline).filter(|_| wakeup::has_guardian())
}

fn request_end(signal: c_int, time: Duration) {
    DEADLINE.fetch_min(monotonic() + time.as_nanos() as u64, Ordering::SeqCst);
    if ENDING.compare_exchange(0, signal, Ordering::SeqCst, Ordering::SeqCst).is_ok() {
        wakeup::wake();
    }
}

/// Has the output written, and then ends the program with the signal, at once or when the handler returns.
fn end_program(signal: c_int, cannot_go_on: bool, recurs: bool) {
    if !cannot_go_on && wakeup::IS_PAUSED.load(Ordering::SeqCst) && is_owner() {
        return repeat(signal);
    }
    if let Some(time) = time_for_guardian() {
        if cannot_go_on {
            caliper_core::stop_calling_thread();
        }
        request_end(signal, time);
        if !cannot_go_on && tls::is_inside() && is_waiting() {
            return repeat(signal);
        }
        wait();
    }
    match ENDING.load(Ordering::SeqCst) {
        // The instruction faults again, so that a core dump has the fault's own details.
        first if recurs && [0, signal].contains(&first) => set_handler(signal, libc::SIG_DFL, 0, action(signal)),
        0 => raise_default(signal),
        first => raise_default(first),
    }
}

fn is_waiting() -> bool {
    !IS_WRITTEN.load(Ordering::SeqCst) && monotonic() < DEADLINE.load(Ordering::SeqCst)
}

fn wait() {
    while is_waiting() {
        caliper_core::fork::take_over_if_stuck();
        os::sleep(Duration::from_micros(500));
    }
    if !IS_WRITTEN.load(Ordering::SeqCst) {
        let message = b"== CALIPER: The output is incomplete, because CALI_SIGNAL_DEADLINE has passed\n";
        StandardStream::Error.write_at_once(message);
    }
}

fn raise_default(signal: c_int) {
    set_handler(signal, libc::SIG_DFL, 0, action(signal));
    // SAFETY: the set is initialised before it is used.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
    }
}

/// Sends the calling thread the signal every 200 microseconds. These are raw calls, because those of libc may allocate.
fn repeat(signal: c_int) {
    if IS_REPEATING.swap(true, Ordering::SeqCst) {
        return;
    }
    let interval = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
    // SAFETY: all zeros is a valid event, and the pointers are to initialised values.
    unsafe {
        let (mut event, mut timer): (libc::sigevent, c_int) = (std::mem::zeroed(), 0);
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
        event.sigev_notify_thread_id = os::thread_id();
        if libc::syscall(libc::SYS_timer_create, libc::CLOCK_MONOTONIC, &event, &mut timer) == 0 {
            libc::syscall(
                libc::SYS_timer_settime,
                timer,
                0,
                &libc::itimerspec { it_interval: interval, it_value: interval },
                0_usize,
            );
        }
    }
}

/// How many checkpoints of every channel have been asked for, and how many written.
static CHECKPOINTS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// Has the files written without ending the run, and waits for that.
fn request_checkpoint() {
    if let Some(time) = time_for_guardian().filter(|_| !tls::is_inside()) {
        let (number, deadline) =
            (CHECKPOINTS[0].fetch_add(1, Ordering::SeqCst) + 1, monotonic() + time.as_nanos() as u64);
        wakeup::wake();
        while CHECKPOINTS[1].load(Ordering::SeqCst) < number && monotonic() < deadline {
            os::sleep(Duration::from_micros(500));
        }
    }
}

/// A signal that the program is about to end itself with, as the cause of a flush.
pub(super) fn cause(process: &Process, signal: c_int) -> Option<Cause> {
    let (_, name) = SIGNALS.into_iter().find(|(known, _)| *known == signal)?;
    Some(Cause::Signal { name, deadline: Instant::now() + process.signal_deadline? })
}

/// For a thread that calls `exit`: if a signal came first, the program still has to end by it.
pub(super) fn die_if_signalled() {
    if let signal @ 1.. = ENDING.load(Ordering::SeqCst) {
        wait();
        raise_default(signal);
    }
}

/// For the guardian: does what handlers have asked for.
pub(super) fn serve(process: &'static Process) {
    let requested = CHECKPOINTS[0].load(Ordering::SeqCst);
    if requested > CHECKPOINTS[1].load(Ordering::SeqCst) {
        guarded(|| process.runtime.channels().iter().for_each(|channel| flush::checkpoint(process, channel)));
        CHECKPOINTS[1].store(requested, Ordering::SeqCst);
    }
    let signal = ENDING.load(Ordering::SeqCst);
    let name = match SIGNALS.into_iter().find(|(known, _)| *known == signal) {
        Some((_, name)) => name,
        None if signal == 0 => return,
        None => format!("SIGRTMIN+{}", signal - libc::SIGRTMIN()).leak(),
    };
    // A fifth of the time is left for completing the files.
    let left = Duration::from_nanos(DEADLINE.load(Ordering::SeqCst).saturating_sub(monotonic()));
    guarded(|| flush::end_process(process, Cause::Signal { name, deadline: Instant::now() + left * 4 / 5 }));
    IS_WRITTEN.store(true, Ordering::SeqCst);
    // The thread that took the signal ends the program, unless it has gone.
    os::sleep(Duration::from_millis(500));
    raise_default(signal);
}
