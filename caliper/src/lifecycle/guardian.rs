//! The library's one thread. It sleeps until a checkpoint, a tick or a window's edge is due, or a signal is ending the program.
//!
//! It exists only while the process has had an active channel that needs it, and it takes none of the program's signals.
//! Any thread may call, but a signal handler only uses [`wakeup`].

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_core::os::{self, HeldSignals};
use caliper_core::tls::guarded;
use caliper_core::{Channel, warn};

use super::process::{PROCESS, Process, register_thread_destructor};
use super::schedule::{Schedule, has_jobs, keep_schedule};
use super::wakeup::{self, GUARDIAN_PID, GUARDIAN_THREAD};
use super::{signals, stack};

/// Whether the main thread has ended with `pthread_exit`, or could do so unseen.
static MAY_BE_LAST: AtomicBool = AtomicBool::new(false);

fn is_main_thread() -> bool {
    os::thread_id() as u32 == std::process::id()
}

/// Sees to it that an active channel's data survives a signal, and that it gets its checkpoints, ticks and windows.
pub(super) fn watch(process: &Process, channel: &Channel) {
    let survives_signals = channel.plan.writes() && process.signal_deadline.is_some();
    if survives_signals || has_jobs(channel) {
        start();
        register_thread_destructor();
    }
    if survives_signals {
        signals::install();
        stack::provide();
    }
}

fn start() {
    if GUARDIAN_PID.swap(std::process::id(), Ordering::SeqCst) == std::process::id() {
        return wakeup::wake();
    }
    MAY_BE_LAST.store(!is_main_thread(), Ordering::SeqCst);
    // The thread inherits the mask. It has the faults too, which `kill` can send, since nobody could write for this thread.
    let (_signals, mut thread) = (HeldSignals::all(), 0);
    // SAFETY: the set and the attributes are initialised before they are used, and the function is never unloaded.
    let error = unsafe {
        let (mut attributes, mut everything) = std::mem::zeroed();
        libc::sigfillset(&mut everything);
        libc::pthread_sigmask(libc::SIG_BLOCK, &everything, std::ptr::null_mut());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&mut thread, &attributes, run, std::ptr::null_mut());
        libc::pthread_attr_destroy(&mut attributes);
        error
    };
    GUARDIAN_THREAD.store(thread as usize, Ordering::SeqCst);
    if error != 0 {
        GUARDIAN_PID.store(0, Ordering::SeqCst);
        warn!(
            "There will be no samples, no checkpoints and no output on a signal, because no thread can be started: {}",
            std::io::Error::from_raw_os_error(error)
        );
    }
}

pub(super) fn thread_exits() {
    if is_main_thread() {
        MAY_BE_LAST.store(true, Ordering::SeqCst);
        wakeup::wake();
    }
}

/// Whether the main thread is a zombie and this is the only other one.
fn is_last_thread() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    field("State:").is_some_and(|state| state.starts_with('Z')) && field("Threads:") == Some("2")
}

extern "C" fn run(_: *mut libc::c_void) -> *mut libc::c_void {
    // SAFETY: the name is a C string of at most 16 bytes.
    unsafe { libc::prctl(libc::PR_SET_NAME, c"caliper".as_ptr()) };
    let (process, mut schedule, mut counted) = (PROCESS.wait(), Schedule::new(), Instant::now());
    loop {
        let wakeups = wakeup::count();
        signals::serve(process);
        let mut wait =
            guarded(|| keep_schedule(process, &mut schedule)).flatten().unwrap_or(Duration::from_secs(1 << 24));
        if MAY_BE_LAST.load(Ordering::SeqCst) {
            let is_due = wait > Duration::from_millis(100) || counted.elapsed() > Duration::from_millis(100);
            counted = if is_due { Instant::now() } else { counted };
            if is_due && guarded(is_last_thread) == Some(true) {
                // SAFETY: the process would have done this when its last thread ended, had this one not been there.
                unsafe { libc::exit(0) };
            }
            wait = wait.min(Duration::from_millis(250));
        }
        wakeup::sleep_unless_woken(wakeups, wait);
    }
}
