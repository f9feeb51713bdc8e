//! CUPTI's records of kernels and copies. The fields that are read have had the same places since CUDA 9.

use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_format::Value;
use hashbrown::HashMap;

use super::super::activity::{Activity, Kind, Work};
use super::super::{field, text};
use super::{DEVICE, library};

const COPY: c_int = 1;
const KERNEL: c_int = 10;
const PEER_COPY: c_int = 22;
pub(super) const KINDS: [(c_int, Kind); 3] = [(KERNEL, Kind::Kernel), (COPY, Kind::Copy), (PEER_COPY, Kind::Copy)];

/// From 1 on. H is the host, and the others are kinds of a device's memory.
const DIRECTIONS: [&str; 10] = ["HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"];

/// The names of kernels. The id of each is one more than its position.
static NAMES: boxcar::Vec<CString> = boxcar::Vec::new();

/// The ids by name, and by the address at which a name has been seen.
#[derive(Default)]
struct Ids(HashMap<Vec<u8>, u64>, HashMap<usize, (&'static CString, u64)>);

/// It is locked only during a delivery.
static IDS: Lock<Option<Ids>> = Lock::new(None);
static DISPATCHES: AtomicU64 = AtomicU64::new(0);

impl Ids {
    /// # Safety
    /// The name is null or a C string.
    #[inline]
    unsafe fn of(&mut self, name: *const c_char) -> u64 {
        // SAFETY: both are C strings.
        let is_same = |known: &CString| !name.is_null() && unsafe { libc::strcmp(known.as_ptr(), name) } == 0;
        if let Some((_, id)) = self.1.get(&name.addr()).filter(|(known, _)| is_same(known)) {
            return *id;
        }
        // SAFETY: the caller says so.
        let bytes = unsafe { text(name) };
        let id =
            *self.0.entry_ref(bytes).or_insert_with(|| NAMES.push(CString::new(bytes).unwrap_or_default()) as u64 + 1);
        self.1.insert(name.addr(), (&NAMES[id as usize - 1], id));
        id
    }
}

fn direction(number: u64) -> &'static str {
    DIRECTIONS.get((number as usize).wrapping_sub(1)).unwrap_or(&"unknown")
}

pub(super) fn describe(work: &Work, add: &mut dyn FnMut(&str, Value<'_>)) {
    let (kind, attribute, value) = match work.kind {
        Kind::Kernel => (
            "kernel",
            "cupti.kernel.name",
            crate::code::symbols::demangled(&NAMES[work.subject as usize - 1].to_string_lossy()),
        ),
        Kind::Copy => ("memcpy", "cupti.memcpy.kind", direction(work.subject).to_owned()),
    };
    add("cupti.activity.kind", kind.into());
    add(attribute, value.as_str().into());
}

/// # Safety
/// It is a record of CUPTI.
#[inline(always)]
unsafe fn read(record: *const u8, ids: &mut Ids) -> Option<Activity> {
    // SAFETY: the record's kind says which fields it has.
    let (word, half) =
        (|offset| unsafe { field::<u64>(record, offset) }, |offset| u64::from(unsafe { field::<u32>(record, offset) }));
    let (work, correlation, amount, sizes) = match half(0) as c_int {
        KERNEL => {
            let [x, y, z] = [64, 68, 72].map(half);
            let sizes = [x, y, z, x * half(52), y * half(56), z * half(60), half(84), half(76) + half(80)];
            // SAFETY: that is the kernel's name.
            let (subject, places) =
                (unsafe { ids.of(field(record, 104)) }, [half(40), half(48), Work::NOWHERE, Work::NOWHERE]);
            // Only a delivery counts them, and there is one at a time.
            DISPATCHES.store(DISPATCHES.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
            (Work { kind: Kind::Kernel, subject, places }, half(92), DISPATCHES.load(Ordering::Relaxed), sizes)
        }
        kind @ (COPY | PEER_COPY) => {
            let (subject, device) = (half(4) & 0xff, half(32));
            let end = |is_host: bool| if is_host { Work::NOWHERE } else { device };
            let own = [end(direction(subject).starts_with('H')), end(direction(subject).ends_with('H'))];
            let ([from, to], correlation) =
                if kind == COPY { (own, half(44)) } else { ([half(44), half(52)], half(60)) };
            (Work { kind: Kind::Copy, subject, places: [device, half(40), from, to] }, correlation, word(8), [0; 8])
        }
        _ => return None,
    };
    let span = [word(16), word(24)];
    if span.contains(&0) {
        DEVICE.state.dropped.fetch_add(1, Ordering::Relaxed);
        return None;
    }
    Some(Activity { work, origin: library::origin_of(correlation as u32), span, correlation, amount, sizes })
}

/// # Safety
/// Each is a record of CUPTI.
pub(super) unsafe fn deliver(records: impl Iterator<Item = *const u8>) {
    let mut ids = None;
    DEVICE.deliver(records.filter_map(move |record| {
        let ids = ids.get_or_insert_with(|| IDS.unless_abandoned()).as_mut()?;
        // SAFETY: the caller says so.
        unsafe { read(record, ids.get_or_insert_default()) }
    }));
}
