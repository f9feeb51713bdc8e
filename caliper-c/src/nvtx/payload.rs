//! NVTX's payload extension, through which a range can begin or end as well as through the core. Any thread may call.
//!
//! NCCL pushes with the core and pops with this. Of a payload, only the entry that is the event's message is read.

use std::ffi::{c_int, c_void};

use caliper::markers;
use caliper_core::tls::on_own_stack;
use caliper_core::{log, warn};

use super::schema::{self, EnumAttributes, SchemaAttributes};
use super::{Name, UNNAMED};

/// `nvtxPayloadData_t`.
#[repr(C)]
pub(super) struct Payload {
    schema: u64,
    size: usize,
    bytes: *const u8,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

/// `nvtxExtModuleInfo_t`, as far as it is read.
#[repr(C)]
pub struct Module {
    version: u16,
    size: u16,
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// The last message in an event's payloads, which is the one that counts.
///
/// # Safety
/// The pointer is null, or there are so many payloads, each as its schema describes it.
pub(super) unsafe fn message<'a>(domain: usize, payloads: *const Payload, count: usize) -> Option<Name<'a>> {
    if payloads.is_null() || !schema::any_has_a_message() {
        return None;
    }
    // SAFETY: the caller says so.
    unsafe {
        let all = std::slice::from_raw_parts(payloads, count).iter().rev();
        // A size of `SIZE_MAX` is for the tool to work out, which it need do only for plain strings.
        all.filter(|payload| !payload.bytes.is_null() && payload.size <= isize::MAX as usize).find_map(|payload| {
            schema::message(domain, payload.schema, std::slice::from_raw_parts(payload.bytes, payload.size))
        })
    }
}

unsafe fn name<'a>(domain: usize, payloads: *const Payload, count: usize) -> Name<'a> {
    // SAFETY: the caller says so.
    unsafe { message(domain, payloads, count) }.unwrap_or(UNNAMED.to_bytes().into())
}

fn leave_out_deferred() {
    on_own_stack(|| {
        if log::is_first("nvtxEventSubmit") {
            warn!("NVTX's deferred events, from nvtxEventSubmit and nvtxEventBatchSubmit, are left out");
        }
    });
}

/// By their slots. NVTX turns the others into calls that do nothing, and takes each domain for enabled.
fn functions() -> [(usize, *const ()); 9] {
    type All = *const Payload;
    [
        (0, function!((domain: usize, it: *const SchemaAttributes) -> u64 { schema::register(domain, it) })),
        (1, function!((domain: usize, it: *const EnumAttributes) -> u64 { schema::register_enum(domain, it) })),
        (2, function!((domain: usize, all: All, count: usize) -> () { markers::mark(&name(domain, all, count)) })),
        (
            3,
            function!((domain: usize, all: All, count: usize) -> c_int { markers::push(domain, &name(domain, all, count)) }),
        ),
        (4, function!((domain: usize, _: All, _: usize) -> c_int { markers::pop(domain) })),
        (5, function!((domain: usize, all: All, count: usize) -> u64 { markers::start(&name(domain, all, count)) })),
        (6, function!((_: usize, id: u64, _: All, _: usize) -> () { markers::stop(id) })),
        (16, function!((_: usize, _: All, _: usize) -> () { leave_out_deferred() })),
        (17, function!((_: usize, _: *const c_void) -> () { leave_out_deferred() })),
    ]
}

/// For `InitializeInjectionNvtxExtension`. It succeeds also for the extensions that have no ranges, such as those for
/// memory and counters, since after a failure NVTX tells the program that no tool listens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_attach_nvtx_extension(module: Option<&Module>) -> c_int {
    const PAYLOAD: u16 = 2;
    /// The upper byte of the compatibility id changes with the ABI.
    const GENERATION: u16 = 1;
    /// The first release, in NCCL up to 2.21, has fewer slots and no ranges.
    const SLOTS: usize = 63;
    let is_served = |module: &&Module| {
        usize::from(module.size) >= size_of::<Module>()
            && (module.id, module.compatibility >> 8) == (PAYLOAD, GENERATION)
            && module.segment_count > 0
    };
    // SAFETY: NVTX gives its own segments, each with so many slots.
    unsafe {
        let segment = module.filter(is_served).and_then(|module| module.segments.as_ref());
        if let Some(segment) = segment.filter(|segment| segment.slot_count >= SLOTS) {
            for (slot, function) in functions() {
                *segment.slots.add(slot) = function;
            }
        }
    }
    1
}
