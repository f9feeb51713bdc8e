//! CUPTI's functions, and its callbacks for calls and for its own failure.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::{Runtime, tls};

use super::super::activity::Kind;
use super::super::{field, origin, text};
use super::{CALLS, DEVICE, buffers, records, search};
use crate::library::functions;

pub(super) type Status = c_int;
pub(super) type Pointer = *mut c_void;

functions! {
    pub(super) struct Functions {
        subscribe = c"cuptiSubscribe": fn(&mut usize, extern "C" fn(Pointer, c_int, u32, *const u8), Pointer) -> Status;
        enable_domain = c"cuptiEnableDomain": fn(u32, usize, c_int) -> Status;
        register = c"cuptiActivityRegisterCallbacks": fn(extern "C" fn(&mut *mut u8, &mut usize, &mut usize), extern "C" fn(Pointer, u32, *mut u8, usize, usize)) -> Status;
        enable = c"cuptiActivityEnable": fn(c_int) -> Status;
        next_record = c"cuptiActivityGetNextRecord": fn(*mut u8, usize, &mut *const u8) -> Status;
        dropped = c"cuptiActivityGetNumDroppedRecords": fn(Pointer, u32, &mut usize) -> Status;
        flush_all = c"cuptiActivityFlushAll": fn(u32) -> Status;
        timestamp = c"cuptiGetTimestamp": fn(&mut u64) -> Status;
    }
}

// Kernels are recorded without these two.
functions! { struct Version { version = c"cuptiGetVersion": fn(&mut u32) -> Status; } }
functions! { struct Clock { set = c"cuptiActivityRegisterTimestampCallback": fn(extern "C" fn() -> u64) -> Status; } }
static EXTRAS: OnceLock<(Option<Version>, Option<Clock>)> = OnceLock::new();

/// The domain in which CUPTI tells of its own errors.
const STATE: c_int = 6;

/// With the subscriber.
static LOADED: OnceLock<Result<(Functions, usize), String>> = OnceLock::new();

fn check(status: Status) -> Result<(), String> {
    Err(match status {
        0 => return Ok(()),
        15 | 999 => "CUPTI cannot start: this machine has no GPU from NVIDIA, or no driver that fits".to_owned(),
        33 | 41..=45 => format!("CUPTI does not support this GPU in its present mode, and gives status {status}"),
        35 | 40 => "CUPTI needs rights that this user lacks".to_owned(),
        39 => "another tool is using CUPTI".to_owned(),
        _ => format!("CUPTI has failed with status {status}"),
    })
}

fn load() -> Result<&'static (Functions, usize), String> {
    let load = || {
        let library = search::open()?;
        let (functions, mut subscriber) = (Functions::load(library).ok_or("libcupti lacks a function")?, 0);
        EXTRAS.get_or_init(|| (Version::load(library), Clock::load(library)));
        // SAFETY: the callback is never unloaded.
        check(unsafe { (functions.subscribe)(&mut subscriber, on_call, null_mut()) })?;
        // SAFETY: the subscriber exists. Earlier releases do not know this domain, and refuse it.
        unsafe { (functions.enable_domain)(1, subscriber, STATE) };
        Ok((functions, subscriber))
    };
    LOADED.get_or_init(load).as_ref().map_err(String::clone)
}

pub(super) fn functions() -> Option<&'static Functions> {
    LOADED.get()?.as_ref().ok().map(|(functions, _)| functions)
}

/// Why there is nothing to measure with.
pub(crate) fn obstacle() -> Option<String> {
    load().err()
}

/// Turns on the callbacks of each of [`CALLS`] that is wanted.
pub(super) fn listen(wanted: [bool; 2]) -> Result<(), String> {
    let (cupti, subscriber) = load()?;
    // SAFETY: the subscriber exists.
    let enable = |(domain, _)| check(unsafe { (cupti.enable_domain)(1, *subscriber, domain) });
    (1..).zip(wanted).filter(|(_, is_wanted)| *is_wanted).try_for_each(enable)
}

/// By [`Kind`]: whether its records are on.
static IS_RECORDED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

/// Turns on the records of kernels and of copies.
pub(super) fn record(runtime: &'static Runtime, kinds: [bool; 2]) -> Result<(), String> {
    let (cupti, _) = load()?;
    if buffers::is_cut_off() {
        return Err("CUPTI no longer gives its records to this library".to_owned());
    }
    // A CPU without hooks still has the records.
    _ = crate::code::watch(Some(runtime), buffers::TAKEOVER);
    if LAUNCHES.get().is_none()
        && let Some((_, Some(clock))) = EXTRAS.get()
        && crate::code::is_imported("cuptiActivityRegisterTimestampCallback")
    {
        // An earlier run of Kineto has left CUPTI counting the CPU's cycles.
        // SAFETY: the callback is never unloaded.
        check(unsafe { (clock.set)(default_clock) })?;
    }
    LAUNCHES.get_or_init(|| {
        // SAFETY: all zeros are valid. The pages stay untouched until they are used.
        unsafe { Box::from_raw(Box::into_raw(vec![0_u64; 1 << 20].into_boxed_slice()) as *mut [AtomicU64]) }
    });
    listen([true; 2])?;
    IS_RECORDED.iter().zip(kinds).for_each(|(flag, is_wanted)| _ = flag.fetch_or(is_wanted, Ordering::Relaxed));
    let mut wanted = records::KINDS.iter().filter(|(_, kind)| kinds[*kind as usize]);
    // SAFETY: the callbacks are never unloaded.
    unsafe {
        check((cupti.register)(buffers::provide, buffers::receive))?;
        wanted.try_for_each(|(number, _)| check((cupti.enable)(*number)))
    }
}

/// What CUPTI reads on Linux unless it is told otherwise.
extern "C" fn default_clock() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
}

pub(super) fn version() -> u32 {
    let mut version = 0;
    if let Some((Some(cupti), _)) = EXTRAS.get() {
        // SAFETY: the version can be written.
        unsafe { (cupti.version)(&mut version) };
    }
    version
}

pub(super) fn now() -> u64 {
    let mut time = 0;
    // SAFETY: the time can be written.
    functions().map(|cupti| unsafe { (cupti.timestamp)(&mut time) }).map_or(0, |_| time)
}

/// The id and the origin of the latest launches, each at the place of its id's last bits.
static LAUNCHES: OnceLock<Box<[AtomicU64]>> = OnceLock::new();

fn place(correlation: u32) -> Option<&'static AtomicU64> {
    LAUNCHES.get().map(|all| &all[correlation as usize & (all.len() - 1)])
}

#[inline]
pub(super) fn origin_of(correlation: u32) -> u32 {
    let launch = place(correlation).map_or(0, |place| place.load(Ordering::Acquire));
    if (launch >> 32) as u32 == correlation { launch as u32 } else { origin::UNKNOWN }
}

/// What a function may launch. A graph can have both kinds, and counts as kernels if those are recorded.
fn launched_by(function: &[u8]) -> Option<Kind> {
    let has = |word: &[u8]| function.windows(word.len()).any(|part| part == word);
    if has(b"Launch") {
        let is_for_copies = !is_recorded(Kind::Kernel) && has(b"Graph");
        (!has(b"HostFunc")).then_some(if is_for_copies { Kind::Copy } else { Kind::Kernel })
    } else {
        // Those such as `cudaGraphAddMemcpyNode` only describe a copy.
        (has(b"Memcpy") && !has(b"Graph")).then_some(Kind::Copy)
    }
}

fn is_recorded(kind: Kind) -> bool {
    IS_RECORDED[kind as usize].load(Ordering::Relaxed)
}

/// Notes where a call launches work, if it does. Returns whether a record will come.
#[inline]
fn note_launch(function: &[u8], correlation: u32) -> bool {
    let Some(place) = place(correlation).filter(|_| origin_of(correlation) == origin::UNKNOWN) else { return false };
    let Some(kind) = launched_by(function) else { return false };
    place.store(u64::from(correlation) << 32 | u64::from(DEVICE.launch(kind, correlation.into())), Ordering::Release);
    // CUPTI does not tell of its shutdown, so it is not asked for records after our exit handler.
    let is_lost = DEVICE.state.drainer.has_exited() || buffers::is_cut_off();
    if is_lost && is_recorded(kind) {
        DEVICE.state.dropped.fetch_add(1, Ordering::Relaxed);
    }
    !is_lost && is_recorded(kind)
}

/// `data` is a `CUpti_StateData`. After a fatal error CUPTI shuts itself down.
fn on_state(id: u32, data: *const u8) {
    const FATAL_ERROR: u32 = 1;
    if id == FATAL_ERROR {
        // SAFETY: these are its status and its message.
        let (status, message) = unsafe { (field::<Status>(data, 0), text(field(data, 8))) };
        tls::on_own_stack(|| {
            let cause = check(status).err().unwrap_or_default();
            buffers::cut_off(&format!("{cause} ({})", String::from_utf8_lossy(message).trim()));
        });
    }
}

/// For a call, `data` is a `CUpti_CallbackData`. A call to the driver inside one to the runtime has the same id.
extern "C" fn on_call(_: Pointer, domain: c_int, id: u32, data: *const u8) {
    const IS_BEGUN: u64 = 1;
    const IS_LAUNCH: u64 = 2;
    if domain == STATE {
        return on_state(id, data);
    }
    let Some(api) = CALLS.get((domain - 1) as usize) else { return };
    // SAFETY: these are its site, the function's name, the word that is kept until the exit, and the id.
    let (enters, name, kept, correlation) = unsafe {
        (field::<c_int>(data, 0) == 0, text(field(data, 8)), &mut *field::<*mut u64>(data, 56), field::<u32>(data, 64))
    };
    // The word is not ours at the exit of a call that was under way when the callbacks were turned on.
    let tag = u64::from(correlation) << 32 | 0xca11_0000;
    if enters {
        let begun = if api.begin(|| name) { IS_BEGUN } else { 0 };
        *kept = tag | begun | if note_launch(name, correlation) { IS_LAUNCH } else { 0 };
    } else if *kept & !(IS_BEGUN | IS_LAUNCH) == tag {
        if *kept & IS_BEGUN != 0 {
            api.end();
        }
        // Only now has CUDA surely registered its exit handlers, which must run after ours.
        if *kept & IS_LAUNCH != 0 {
            buffers::expect_records();
        }
    }
}
