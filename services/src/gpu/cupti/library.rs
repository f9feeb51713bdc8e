//! CUPTI's functions, its callbacks for calls, and the buffers that it fills.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::tls;

use super::super::activity::Kind;
use super::super::ledger::Ticket;
use super::super::{Search, field, origin, text};
use super::{CALLS, DEVICE, LIBRARY, records};
use crate::library::functions;

type Status = c_int;
type Pointer = *mut c_void;

functions! {
    struct Functions {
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

/// With the subscriber.
static LOADED: OnceLock<Result<(Functions, usize), String>> = OnceLock::new();

fn check(status: Status) -> Result<(), String> {
    Err(match status {
        0 => return Ok(()),
        15 | 999 => "CUPTI cannot start: this machine has no GPU from NVIDIA, or no driver that fits".to_owned(),
        35 => "CUPTI needs rights that this user lacks".to_owned(),
        39 => "another tool is using CUPTI".to_owned(),
        _ => format!("CUPTI has failed with status {status}"),
    })
}

fn load() -> Result<&'static (Functions, usize), String> {
    const SEARCH: Search = Search {
        setting: LIBRARY,
        files: &["libcupti.so", "libcupti.so.13", "libcupti.so.12"],
        neighbour: c"cudaLaunchKernel",
        install: ("CUDA_HOME", "/usr/local/cuda", &["lib64", "extras/CUPTI/lib64"]),
    };
    let load = || {
        let (functions, mut subscriber) =
            (Functions::load(SEARCH.open(libc::RTLD_LOCAL)?).ok_or("libcupti lacks a function")?, 0);
        // SAFETY: the callback is never unloaded.
        check(unsafe { (functions.subscribe)(&mut subscriber, on_call, null_mut()) })?;
        Ok((functions, subscriber))
    };
    LOADED.get_or_init(load).as_ref().map_err(String::clone)
}

fn functions() -> Option<&'static Functions> {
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
pub(super) fn record(kinds: [bool; 2]) -> Result<(), String> {
    let (cupti, _) = load()?;
    LAUNCHES.get_or_init(|| {
        // SAFETY: all zeros are valid. The pages stay untouched until they are used.
        unsafe { Box::new_zeroed_slice(1 << 20).assume_init() }
    });
    listen([true; 2])?;
    IS_RECORDED.iter().zip(kinds).for_each(|(flag, is_wanted)| _ = flag.fetch_or(is_wanted, Ordering::Relaxed));
    let mut wanted = records::KINDS.iter().filter(|(_, kind)| kinds[*kind as usize]);
    // SAFETY: the callbacks are never unloaded.
    unsafe {
        check((cupti.register)(provide_buffer, receive_buffer))?;
        wanted.try_for_each(|(number, _)| check((cupti.enable)(*number)))
    }
}

pub(super) fn flush(is_forced: bool) {
    // SAFETY: it takes flags.
    functions().into_iter().for_each(|cupti| _ = unsafe { (cupti.flush_all)(is_forced.into()) });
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
    let launch = place(correlation).map_or(0, |place| place.load(Ordering::Relaxed));
    if (launch >> 32) as u32 == correlation { launch as u32 } else { origin::UNKNOWN }
}

/// What a function may launch. A graph can have both kinds, and counts as kernels.
fn launched_by(function: &[u8]) -> Option<Kind> {
    let has = |word: &[u8]| function.windows(word.len()).any(|part| part == word);
    if has(b"Launch") { Some(Kind::Kernel) } else { has(b"Memcpy").then_some(Kind::Copy) }
}

/// `data` is a `CUpti_CallbackData`. A call to the driver inside one to the runtime has the same id.
extern "C" fn on_call(_: Pointer, domain: c_int, _: u32, data: *const u8) {
    let Some(api) = CALLS.get((domain - 1) as usize) else { return };
    // SAFETY: these are its site, the function's name, the word that is kept until the exit, and the id.
    let (enters, name, is_begun, correlation) = unsafe {
        (field::<c_int>(data, 0) == 0, text(field(data, 8)), &mut *field::<*mut u64>(data, 56), field::<u32>(data, 64))
    };
    if !enters {
        return if *is_begun == 1 {
            api.end()
        };
    }
    *is_begun = api.begin(|| name).into();
    if let Some(place) = place(correlation).filter(|_| origin_of(correlation) == origin::UNKNOWN)
        && let Some(kind) = launched_by(name)
    {
        // CUPTI does not tell of its shutdown, so it is not asked for records after our exit handler.
        if DEVICE.state.drainer.has_exited() && IS_RECORDED[kind as usize].load(Ordering::Relaxed) {
            DEVICE.state.dropped.fetch_add(1, Ordering::Relaxed);
        }
        place.store(
            u64::from(correlation) << 32 | u64::from(DEVICE.launch(kind, correlation.into())),
            Ordering::Relaxed,
        );
    }
}

/// One more word after these holds the ticket.
const BUFFER_WORDS: usize = 1 << 17;
/// If CUPTI has so many buffers it gets no more, and counts what it drops. It takes one for each launching thread.
const MOST_BUFFERS: u64 = 512;

static SPARE_BUFFERS: Lock<Vec<Box<[u64]>>> = Lock::new(Vec::new());

extern "C" fn provide_buffer(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    let take = || {
        SPARE_BUFFERS.try_lock().and_then(|mut spare| spare.pop()).unwrap_or_else(|| vec![0; BUFFER_WORDS + 1].into())
    };
    let is_granted = DEVICE.state.ledger.open() < MOST_BUFFERS && !DEVICE.state.drainer.has_exited();
    let words = is_granted.then(|| tls::guarded(take)).flatten();
    (*buffer, *size, *most_records) = words.map_or((null_mut(), 0, 0), |mut words| {
        words[BUFFER_WORDS] = DEVICE.expect().0.into();
        (Box::into_raw(words).cast(), 8 * BUFFER_WORDS, 0)
    });
}

extern "C" fn receive_buffer(context: Pointer, stream: u32, buffer: *mut u8, _: usize, filled: usize) {
    const NO_MORE: Status = 12;
    let (Some(cupti), mut record, mut dropped) = (functions(), std::ptr::null(), 0) else { return };
    let mut status = NO_MORE;
    let next = || {
        // SAFETY: the buffer is filled that far, and the record is null or the last one that was given.
        status = if filled > 0 { unsafe { (cupti.next_record)(buffer, filled, &mut record) } } else { NO_MORE };
        (status == 0).then_some(record)
    };
    // SAFETY: each is a record of CUPTI.
    unsafe { records::deliver(std::iter::from_fn(next)) };
    // SAFETY: the count can be written. CUPTI starts it again.
    unsafe { (cupti.dropped)(context, stream, &mut dropped) };
    // An incomplete record ends the walk with another status, and hides how many follow it.
    DEVICE.state.dropped.fetch_add(dropped as u64 + u64::from(status != NO_MORE), Ordering::Relaxed);
    if !buffer.is_null() {
        // SAFETY: it is from `provide_buffer`, and CUPTI has done with it.
        let words =
            unsafe { Box::from_raw(std::ptr::slice_from_raw_parts_mut(buffer.cast::<u64>(), BUFFER_WORDS + 1)) };
        let ticket = Ticket(words[BUFFER_WORDS] as u32);
        tls::guarded(|| SPARE_BUFFERS.try_lock().filter(|spare| spare.len() < 4).map(|mut spare| spare.push(words)));
        DEVICE.state.ledger.keep([Some(ticket)].into_iter());
    }
}
