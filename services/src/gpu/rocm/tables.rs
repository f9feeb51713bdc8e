//! The tables of functions that HSA, HIP and ROCTx hand to the SDK, and the SDK's end.
//!
//! Each library offers its table once, at its first call, and the SDK gets it only if it has a tool by then. From ROCm 7
//! on, those that it has missed can be fetched. The SDK needs HSA to end, so it is ended before HSA is.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, Ordering::SeqCst};

use caliper_core::{Cause, log, tls, warn};

use super::super::{field, loaded_runtimes, runtime_with};
use super::{DEVICE, sdk};
use crate::library::{Library, functions};

/// Bits of `rocprofiler_intercept_table_t`.
pub(super) const HSA: c_int = 1;
pub(super) const HIP: c_int = 2;
pub(super) const ROCTX: c_int = 8;

functions! { struct Hsa { system_info = c"hsa_system_get_info": fn(c_int, &mut u64) -> c_int; } }
functions! { struct Hip { api_name = c"hipApiName": fn(u32) -> *const c_char; } }
functions! { struct Roctx { thread_id = c"roctxGetThreadId": fn(&mut u64) -> c_int; } }
functions! { struct Register { hand_over = c"rocprofiler_register_invoke_nonpropagated_registrations": fn() -> c_int; } }

/// The tables that the SDK has.
static HANDED_OVER: AtomicI32 = AtomicI32::new(0);
/// Whether it has refused to tell of them, and whether HSA was running by then.
static IS_UNTOLD: AtomicBool = AtomicBool::new(false);
static WAS_HSA_RUNNING: AtomicBool = AtomicBool::new(false);
/// Whether it has got HSA's only after HSA had started, and whether HIP had been used by then.
static IS_HSA_LATE: AtomicBool = AtomicBool::new(false);
static HAS_UNSEEN_QUEUES: AtomicBool = AtomicBool::new(false);
/// Whether a warning has said that a table is missing.
static IS_EXPLAINED: AtomicBool = AtomicBool::new(false);
/// Whether the program has made a traced call to HIP.
pub(super) static USES_HIP: AtomicBool = AtomicBool::new(false);

/// The calls to `hsa_init` that no `hsa_shut_down` has answered. Of those before a late table, one is known.
static HSA_USERS: AtomicI32 = AtomicI32::new(0);
/// What the table had for those two.
static NEXT: [AtomicPtr<c_void>; 2] = [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub(super) fn has(tables: c_int) -> bool {
    HANDED_OVER.load(SeqCst) & tables == tables
}

/// For the SDK's start, if it will not call [`on_table`].
pub(super) fn go_untold() {
    WAS_HSA_RUNNING.store(has_started(HSA), SeqCst);
    IS_UNTOLD.store(true, SeqCst);
}

/// The SDK has got a table, and has put its own functions in.
pub(super) extern "C" fn on_table(table: c_int, _: u64, _: u64, tables: *const *const u8, _: u64, _: *mut c_void) {
    /// Each of HSA's tables starts with its version.
    const VERSION: usize = 16;
    HANDED_OVER.fetch_or(table, SeqCst);
    // The library has been loaded by now, so this runs before its destructors.
    // SAFETY: the handler is never unloaded.
    unsafe { libc::atexit(at_exit) };
    if table != HSA {
        return;
    } else if sdk::has_ended() {
        tls::guarded(|| warn!("HSA has started again after its shutdown, and further work on the GPU is not recorded"));
        return;
    }
    DEVICE.state.is_heard.store(true, SeqCst);
    HSA_USERS.store(1, SeqCst);
    // SAFETY: HSA's table leads to that of its core first.
    let core = unsafe { tables.as_ref().filter(|all| !all.is_null()).map(|all| field::<*mut u8>(*all, VERSION)) };
    let Some(core) = core.filter(|core| !core.is_null()) else { return };
    for (position, ours) in [hsa_init as *mut c_void, hsa_shut_down as *mut c_void].into_iter().enumerate() {
        // SAFETY: that one starts with these two, and is a tool's to change.
        let entry = unsafe { AtomicPtr::from_ptr(core.add(VERSION + 8 * position).cast()) };
        if entry.load(SeqCst) != ours {
            NEXT[position].store(entry.load(SeqCst), SeqCst);
            entry.store(ours, SeqCst);
        }
    }
}

/// Has [`at_exit`] run before the destructors of a HIP that has been loaded by now.
#[inline]
pub(super) fn watch_exit() {
    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHED.load(SeqCst) && !IS_WATCHED.swap(true, SeqCst) {
        // SAFETY: the handler is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

/// For a channel that the program starts. The earlier the exit is watched, the more of its handlers may launch work.
pub(super) fn watch_exit_early() {
    if IS_UNTOLD.load(SeqCst) && is_hip_loaded() {
        watch_exit();
    }
}

extern "C" fn at_exit() {
    IS_EXITING.store(true, SeqCst);
    // Without HSA's table, nothing tells of its shutdown.
    if NEXT[1].load(SeqCst).is_null() && (has(HSA) || IS_UNTOLD.load(SeqCst)) {
        tls::guarded(|| DEVICE.state.drainer.drain(Cause::Exit));
        sdk::end();
    }
}

fn proceed(position: usize) -> c_int {
    // SAFETY: it was stored before the table led here, and both functions have this type.
    unsafe { std::mem::transmute::<*mut c_void, extern "C" fn() -> c_int>(NEXT[position].load(SeqCst))() }
}

extern "C" fn hsa_init() -> c_int {
    let status = proceed(0);
    HSA_USERS.fetch_add((status == 0).into(), SeqCst);
    status
}

/// MPI may start HSA and shut it down only to look for GPUs, and the SDK cannot start twice.
extern "C" fn hsa_shut_down() -> c_int {
    let is_last = HSA_USERS.fetch_sub(1, SeqCst) <= 1;
    let is_done = IS_EXITING.load(SeqCst) || DEVICE.state.drainer.has_started() && !IS_HSA_LATE.load(SeqCst);
    if is_last && is_done {
        sdk::end();
    }
    proceed(1)
}

/// HIP and ROCTx get a call that does nothing but offer their tables, unless they have done so before.
fn has_started(table: c_int) -> bool {
    /// `HSA_SYSTEM_INFO_VERSION_MAJOR`, which HSA refuses unless it is running.
    const VERSION: c_int = 0;
    // SAFETY: each has the arguments of its header.
    let ask = || unsafe {
        match table {
            HSA => Some((Hsa::load(runtime_with(c"hsa_system_get_info")?)?.system_info)(VERSION, &mut 0) == 0),
            HIP => Hip::load(runtime_with(c"hipApiName")?).map(|hip| (hip.api_name)(0)).and(Some(true)),
            _ => Some((Roctx::load(runtime_with(c"roctxGetThreadId")?)?.thread_id)(&mut 0) == 0),
        }
    };
    ask() == Some(true)
}

/// Whether a library has started without the SDK.
fn is_missed(table: c_int) -> bool {
    match () {
        () if has(table) => false,
        () if IS_UNTOLD.load(SeqCst) => table == HSA && WAS_HSA_RUNNING.load(SeqCst),
        () => has_started(table) && !has(table),
    }
}

/// Has the missed tables handed over, where that can be done. Returns those that are still missing.
fn fetch() -> c_int {
    let had_hip = has(HIP);
    let missed: c_int = [HSA, HIP, ROCTX].into_iter().filter(|table| is_missed(*table)).sum();
    let register = (missed != 0).then(|| runtime_with(c"rocprofiler_register_invoke_nonpropagated_registrations"));
    if let Some(register) = register.flatten().and_then(Register::load) {
        // SAFETY: it has no conditions.
        if unsafe { (register.hand_over)() } == 0 && IS_UNTOLD.load(SeqCst) {
            HANDED_OVER.fetch_or(missed, SeqCst);
        }
        if missed & HSA != 0 && has(HSA) {
            IS_HSA_LATE.store(true, SeqCst);
            HAS_UNSEEN_QUEUES.store(had_hip || missed & HIP != 0, SeqCst);
        }
    }
    missed & !HANDED_OVER.load(SeqCst)
}

/// Fetches HSA's table before HIP makes its queues.
pub(super) fn fetch_early() {
    if is_missed(HSA) {
        fetch();
    }
}

fn remedy() -> &'static str {
    let is = |name, values: &[&str]| std::env::var(name).is_ok_and(|value| values.contains(&&*value.to_lowercase()));
    if is("ROCPROFILER_REGISTER_ENABLED", &["0", "off", "false", "no", "n", "f"]) {
        "Unset ROCPROFILER_REGISTER_ENABLED"
    } else if is("HSA_TOOLS_DISABLE_REGISTER", &["1"]) {
        "Unset HSA_TOOLS_DISABLE_REGISTER"
    } else {
        "Set CALI_ROCPROFILER_EARLY=true, or add the recipe before MPI_Init and the first call to HIP or ROCTx"
    }
}

/// Fetches the tables that the SDK has missed, and says what stays unmeasured of the `wanted` ones.
pub(super) fn catch_up(channel: &str, wanted: c_int) {
    let lost = fetch() & wanted;
    let losses = [
        (HSA, "HSA", "kernels, copies, allocations and calls to HSA"),
        (HIP, "HIP", "calls to HIP"),
        (ROCTX, "ROCTx", "ranges of ROCTx"),
    ];
    let (libraries, losses): (Vec<_>, Vec<_>) =
        losses.into_iter().filter(|(table, ..)| lost & table != 0).map(|(_, library, loss)| (library, loss)).unzip();
    let message = if lost != 0 {
        format!(
            "{} started without rocprofiler-sdk, so these are not recorded: {}",
            libraries.join(" and "),
            losses.join("; ")
        )
    } else if wanted & HSA != 0 && HAS_UNSEEN_QUEUES.load(SeqCst) {
        // The SDK sees only the queues that it has made itself.
        "HIP started without rocprofiler-sdk, so the kernels of the streams that it had used by then are not recorded"
            .to_owned()
    } else {
        return;
    };
    IS_EXPLAINED.store(true, SeqCst);
    if log::is_first(&message) {
        warn!("{channel}: {message}. {}", remedy());
    }
}

fn is_hip_loaded() -> bool {
    let is_hip = |file: &Vec<u8>| String::from_utf8_lossy(file).contains("libamdhip64");
    loaded_runtimes().iter().any(is_hip) || Library::with(c"hipLaunchKernel").is_some()
}

/// For a flush before which HSA has not been heard of.
pub(super) fn explain_silence() -> Option<String> {
    let what = match () {
        () if IS_EXPLAINED.load(SeqCst) => return None,
        () if USES_HIP.load(SeqCst) => "HSA has not reported to rocprofiler-sdk, so no work on the GPU is recorded",
        () if !has(HIP) && is_hip_loaded() => "No call to HIP was seen",
        () => return None,
    };
    Some(format!("{what}. {}", remedy()))
}
