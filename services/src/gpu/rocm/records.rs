//! The SDK's records of kernels and copies. The fields that are read have the same places before and after ROCm 7.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::tls;
use caliper_format::Value;
use hashbrown::HashMap;

use super::super::activity::{Activity, Kind, Work};
use super::super::field;
use super::super::ledger::Ticket;
use super::{DEVICE, sdk};

/// Those of a kernel and of a copy, both in a buffer and in a request for an id.
pub(super) const KINDS: [c_int; 2] = [11, 10];
const TRACING: u32 = 1;

/// `rocprofiler_record_header_t`.
#[repr(C)]
pub(super) struct Header {
    category: u32,
    kind: c_int,
    payload: *const u8,
}

pub(super) type Receiver = extern "C" fn(u64, u64, *const &Header, usize, *mut c_void, u64);

/// By id, as the code object has them.
static KERNELS: Lock<Option<HashMap<u64, Vec<u8>>>> = Lock::new(None);

/// By ticket: the id of the call to HIP, for work that the SDK gives that of a call to HSA inside it.
static LAUNCHERS: Lock<Option<HashMap<u32, u64>>> = Lock::new(None);

pub(super) fn name_launcher(Ticket(ticket): Ticket, call: u64) {
    tls::guarded(|| LAUNCHERS.unless_abandoned().map(|mut all| all.get_or_insert_default().insert(ticket, call)));
}

pub(super) fn name_kernel(id: u64, name: &[u8]) {
    tls::guarded(|| KERNELS.unless_abandoned().map(|mut all| all.get_or_insert_default().insert(id, name.to_vec())));
}

pub(super) fn describe(work: &Work, add: &mut dyn FnMut(&str, Value<'_>)) {
    const DIRECTIONS: [&str; 4] = ["HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"];
    if work.kind == Kind::Copy {
        let direction = DIRECTIONS.get((work.subject as usize).wrapping_sub(1)).unwrap_or(&"NONE");
        return add("rocm.activity", format!("MEMORY_COPY_{direction}").as_str().into());
    }
    let symbol = KERNELS.unless_abandoned().and_then(|all| all.as_ref()?.get(&work.subject).cloned());
    let symbol = symbol
        .map_or_else(|| format!("kernel {}", work.subject), |symbol| String::from_utf8_lossy(&symbol).into_owned());
    add("rocm.activity", "KERNEL_DISPATCH_COMPLETE".into());
    add(
        "rocm.kernel.name",
        crate::code::symbols::demangled(symbol.strip_suffix(".kd").unwrap_or(&symbol)).as_str().into(),
    );
}

#[inline(always)]
fn read(header: &Header, launcher: Option<u64>) -> Option<Activity> {
    const INFO: usize = 56;
    let kind =
        [Kind::Kernel, Kind::Copy][KINDS.iter().position(|kind| (TRACING, *kind) == (header.category, header.kind))?];
    // SAFETY: the kind says which record it is.
    let (word, half) = (
        |offset| unsafe { field::<u64>(header.payload, offset) },
        |offset| unsafe { field::<u32>(header.payload, offset) },
    );
    let agent = |offset| sdk::agent_number(word(offset));
    let common = Activity {
        correlation: launcher.unwrap_or(word(16)),
        origin: word(24) as u32,
        span: [word(40), word(48)],
        ..Activity::default()
    };
    Some(match kind {
        Kind::Kernel => Activity {
            work: Work {
                kind,
                subject: word(INFO + 24),
                places: [agent(INFO + 8), word(INFO + 16), Work::NOWHERE, Work::NOWHERE],
            },
            amount: word(INFO + 32),
            sizes: [48, 52, 56, 60, 64, 68, 40, 44].map(|offset| half(INFO + offset).into()),
            ..common
        },
        Kind::Copy => Activity {
            work: Work { kind, subject: half(12).into(), places: [Work::NOWHERE, Work::NOWHERE, agent(64), agent(56)] },
            amount: word(72),
            ..common
        },
    })
}

fn ticket(header: &Header) -> Option<Ticket> {
    // SAFETY: both kinds of record have the answer to their launch there.
    let read = || Ticket((unsafe { field::<u64>(header.payload, 24) } >> 32) as u32);
    (header.category == TRACING && KINDS.contains(&header.kind)).then(read)
}

/// `dropped` counts from the buffer's creation on.
pub(super) extern "C" fn receive(_: u64, _: u64, headers: *const &Header, count: usize, _: *mut c_void, dropped: u64) {
    static KNOWN_DROPPED: AtomicU64 = AtomicU64::new(0);
    // SAFETY: there are so many headers.
    let headers = (0..count).map(|position| unsafe { *headers.add(position) });
    let take_launchers = || {
        let mut all = LAUNCHERS.unless_abandoned()?;
        let all = all.as_mut()?;
        Some(headers.clone().map(|header| all.remove(&ticket(header)?.0)).collect::<Vec<_>>())
    };
    let mut launchers = tls::guarded(take_launchers).flatten().unwrap_or_default().into_iter();
    DEVICE.deliver(headers.clone().filter_map(|header| read(header, launchers.next().flatten())));
    let new = dropped.saturating_sub(KNOWN_DROPPED.fetch_max(dropped, Ordering::Relaxed));
    DEVICE.state.dropped.fetch_add(new, Ordering::Relaxed);
    DEVICE.state.ledger.keep(headers.filter_map(ticket).map(Some).chain((0..new).map(|_| None)));
}
