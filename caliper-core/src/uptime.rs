//! For how long the process has run, and how much CPU time it has used. Any thread may ask.
//!
//! The kernel gives the start in `/proc/self/stat`, rounded down to 10 ms. A thread cannot have used more CPU time than
//! has passed, so the time of loading less that CPU time is a second bound. It is exact unless the process had to wait.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use crate::clock;

/// The start by the monotonic clock, the process that this is of, and whether the kernel's value has been taken in.
static START: AtomicU64 = AtomicU64::new(0);
static PROCESS: AtomicU32 = AtomicU32::new(0);
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array.00001")]
static AT_LOAD: extern "C" fn() = note_start;

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` can be written.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Notes the latest time at which the process can have started, unless that has been done for it. It is closest when
/// the library is loaded, and right after a `fork`.
pub(crate) extern "C" fn note_start() {
    let process = std::process::id();
    if PROCESS.load(Ordering::Acquire) != process {
        let used = read(libc::CLOCK_THREAD_CPUTIME_ID);
        START.store(clock::monotonic().saturating_sub(used), Ordering::Relaxed);
        IS_SETTLED.store(false, Ordering::Relaxed);
        PROCESS.store(process, Ordering::Release);
    }
}

/// The same bound from the kernel's value.
fn latest_start_by_kernel() -> Option<u64> {
    const START_FIELD_AFTER_NAME: usize = 19;
    let status = crate::descriptors::read("/proc/self/stat").ok()?;
    let after_name = std::str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
    // Some sandboxes give 0 for every process.
    let ticks =
        after_name.split_whitespace().nth(START_FIELD_AFTER_NAME)?.parse().ok().filter(|&ticks: &u64| ticks > 0)?;
    // SAFETY: the call only reads a constant.
    let tick = 1_000_000_000_u64.checked_div(unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as u64)?;
    // The kernel counts by a clock that goes on while the machine is suspended.
    let suspended = read(libc::CLOCK_BOOTTIME).saturating_sub(clock::monotonic());
    (ticks + 1).checked_mul(tick)?.checked_sub(suspended)
}

/// The wall time since the start of the process. That of a child counts from its `fork`, and `exec` does not change it.
pub fn elapsed() -> Duration {
    // Naming the constructor keeps the linker from dropping it from a static link.
    std::hint::black_box(&AT_LOAD)();
    if !IS_SETTLED.load(Ordering::Acquire) {
        START.fetch_min(latest_start_by_kernel().unwrap_or(u64::MAX), Ordering::Relaxed);
        IS_SETTLED.store(true, Ordering::Release);
    }
    Duration::from_nanos(clock::monotonic().saturating_sub(START.load(Ordering::Relaxed)))
}

/// The user and system time of all its threads, without that of its children.
pub fn cpu_time() -> Duration {
    Duration::from_nanos(read(libc::CLOCK_PROCESS_CPUTIME_ID))
}
