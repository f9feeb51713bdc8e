//! The handshake with rocprofiler-sdk, and its callbacks for calls.
//!
//! The SDK lets a tool create contexts only at its start, so all are created then, and each is started once it is wanted.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::super::activity::Kind;
use super::super::calls::Api;
use super::super::ledger::Ticket;
use super::super::{Search, field, text};
use super::{CALLS, DEVICE, LIBRARY, markers, records};
use crate::library::functions;

type Status = c_int;
type Handle = u64;
type Pointer = *mut c_void;

functions! {
    struct Functions {
        force_configure = c"rocprofiler_force_configure": fn(extern "C" fn(u32, *const c_char, u32, *mut *const c_char) -> &'static Tool) -> Status;
        agents = c"rocprofiler_query_available_agents": fn(c_int, extern "C" fn(c_int, *const *const u8, usize, &mut Vec<(u64, c_int)>) -> Status, usize, &mut Vec<(u64, c_int)>) -> Status;
        create_context = c"rocprofiler_create_context": fn(&mut Handle) -> Status;
        start_context = c"rocprofiler_start_context": fn(Handle) -> Status;
        trace_callbacks = c"rocprofiler_configure_callback_tracing_service": fn(Handle, c_int, *const c_int, usize, *const (), Pointer) -> Status;
        create_buffer = c"rocprofiler_create_buffer": fn(Handle, usize, usize, c_int, records::Receiver, Pointer, &mut Handle) -> Status;
        trace_buffered = c"rocprofiler_configure_buffer_tracing_service": fn(Handle, c_int, *const c_int, usize, Handle) -> Status;
        request_ids = c"rocprofiler_configure_external_correlation_id_request_service": fn(Handle, *const c_int, usize, extern "C" fn(u64, Handle, c_int, c_int, u64, &mut u64, Pointer) -> c_int, Pointer) -> Status;
        flush_buffer = c"rocprofiler_flush_buffer": fn(Handle) -> Status;
        timestamp = c"rocprofiler_get_timestamp": fn(&mut u64) -> Status;
        operation_name = c"rocprofiler_query_callback_tracing_kind_operation_name": fn(c_int, c_int, &mut *const c_char, &mut u64) -> Status;
    }
}

/// The kinds of callback after those of [`CALLS`].
const MARKERS: [c_int; 2] = [7, 8];
const CODE_OBJECT: c_int = 10;
const KERNEL_SYMBOL: c_int = 2;
/// The phase that is also that of loading.
const ENTER: c_int = 1;
/// The first version with the layouts of ROCm 7.
const SECOND_GENERATION: u32 = 10000;

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
struct Tool {
    size: usize,
    initialize: extern "C" fn(Pointer, Pointer) -> c_int,
    finalize: extern "C" fn(Pointer),
    data: usize,
}

/// `rocprofiler_callback_tracing_record_t`, whose correlation id has two words or three.
#[repr(C)]
struct Callback<const WORDS: usize> {
    context_and_thread: [u64; 2],
    correlation: [u64; WORDS],
    kind: c_int,
    operation: c_int,
    phase: c_int,
    payload: *const u8,
}

struct Loaded {
    functions: Functions,
    /// Their handles, in the order in which `rocminfo` numbers them from 1.
    agents: Vec<u64>,
}

pub(crate) struct Contexts {
    /// For each of [`CALLS`].
    calls: [Handle; 6],
    markers: Handle,
    activities: Handle,
    buffer: Handle,
}

static LOADED: OnceLock<Result<Loaded, String>> = OnceLock::new();
static CONTEXTS: OnceLock<Result<Contexts, String>> = OnceLock::new();
static VERSION: AtomicU32 = AtomicU32::new(0);

fn check(status: Status) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("rocprofiler-sdk has failed with status {status}")) }
}

extern "C" fn list_agents(_: c_int, agents: *const *const u8, count: usize, list: &mut Vec<(u64, c_int)>) -> Status {
    // SAFETY: there are so many agents, and each has its id and its type there.
    list.extend(
        (0..count).map(|position| unsafe { (field(*agents.add(position), 8), field(*agents.add(position), 16)) }),
    );
    0
}

fn load() -> Result<&'static Loaded, String> {
    const SEARCH: Search = Search {
        setting: LIBRARY,
        files: &["librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"],
        neighbour: c"hipLaunchKernel",
        install: ("ROCM_PATH", "/opt/rocm", &["lib"]),
    };
    /// The version of an agent's description, how much of that is read, and the type of a GPU.
    const AGENT: (c_int, usize, c_int) = (1, 24, 2);
    let load = || {
        // The runtimes look for the SDK among the global symbols.
        let functions =
            Functions::load(SEARCH.open(libc::RTLD_GLOBAL)?).ok_or("librocprofiler-sdk is older than ROCm 6.2")?;
        let mut agents = Vec::new();
        // SAFETY: the callback gets the list.
        check(unsafe { (functions.agents)(AGENT.0, list_agents, AGENT.1, &mut agents) })?;
        agents.iter().find(|(_, kind)| *kind == AGENT.2).ok_or("this machine has no GPU from AMD")?;
        agents.sort_unstable();
        Ok(Loaded { functions, agents: agents.into_iter().map(|(handle, _)| handle).collect() })
    };
    LOADED.get_or_init(load).as_ref().map_err(String::clone)
}

fn loaded() -> Option<&'static Loaded> {
    LOADED.get()?.as_ref().ok()
}

/// Why there is nothing to measure with.
pub(crate) fn obstacle() -> Option<String> {
    load().err()
}

/// Makes this library a tool of the SDK, the first time.
pub(crate) fn attach() -> Result<&'static Contexts, String> {
    let functions = &load()?.functions;
    if CONTEXTS.get().is_none() {
        // SAFETY: the callback is never unloaded.
        unsafe { (functions.force_configure)(configure) };
    }
    let refused = || Err("rocprofiler-sdk has already started, for another tool or for the HIP runtime".to_owned());
    CONTEXTS.get_or_init(refused).as_ref().map_err(String::clone)
}

extern "C" fn configure(version: u32, _: *const c_char, _: u32, client: *mut *const c_char) -> &'static Tool {
    static TOOL: Tool = Tool { size: size_of::<Tool>(), initialize, finalize, data: 0 };
    VERSION.store(version, Ordering::Relaxed);
    // SAFETY: the client's name is its first field, or follows its size.
    unsafe { client.add(usize::from(version >= SECOND_GENERATION)).write(c"Caliper".as_ptr()) };
    &TOOL
}

extern "C" fn initialize(_: Pointer, _: Pointer) -> c_int {
    c_int::from(CONTEXTS.get_or_init(|| create_contexts(&load()?.functions)).is_err())
}

extern "C" fn finalize(_: Pointer) {
    DEVICE.state.drainer.close(flush);
}

fn create_contexts(sdk: &Functions) -> Result<Contexts, String> {
    /// The SDK keeps two of this size. When both are full, it waits.
    const BUFFER: usize = 1 << 20;
    const LOSSLESS: c_int = 2;
    let is_second = VERSION.load(Ordering::Relaxed) >= SECOND_GENERATION;
    let callback = if is_second { on_callback::<3> as *const () } else { on_callback::<2> as *const () };
    // SAFETY: the callbacks are never unloaded, and each list has the length that goes with it.
    unsafe {
        let context = |kinds: &[c_int]| {
            let mut context = 0;
            check((sdk.create_context)(&mut context))?;
            kinds
                .iter()
                .try_for_each(|&kind| check((sdk.trace_callbacks)(context, kind, null(), 0, callback, null_mut())))?;
            Ok::<_, String>(context)
        };
        check((sdk.start_context)(context(&[CODE_OBJECT])?))?;
        let (hsa, activities, mut buffer) = (context(&[1, 2, 3, 4])?, context(&[])?, 0);
        check((sdk.create_buffer)(
            activities,
            BUFFER,
            BUFFER / 2,
            LOSSLESS,
            records::receive,
            null_mut(),
            &mut buffer,
        ))?;
        records::KINDS.iter().try_for_each(|&kind| check((sdk.trace_buffered)(activities, kind, null(), 0, buffer)))?;
        check((sdk.request_ids)(activities, records::KINDS.as_ptr(), records::KINDS.len(), on_launch, null_mut()))?;
        Ok(Contexts {
            calls: [hsa, hsa, hsa, hsa, context(&[5])?, context(&[6])?],
            markers: context(&MARKERS)?,
            activities,
            buffer,
        })
    }
}

impl Contexts {
    pub(super) fn start(&self, calls: &[&'static Api], has_activities: bool) -> Result<(), String> {
        let sdk = &load()?.functions;
        let of_calls = CALLS.iter().zip(self.calls).filter(|(api, _)| calls.iter().any(|own| std::ptr::eq(*own, *api)));
        let mut contexts: Vec<_> = of_calls.map(|(_, context)| context).chain([self.markers]).collect();
        contexts.extend(has_activities.then_some(self.activities));
        contexts.dedup();
        // SAFETY: the contexts exist. One that has started stays so.
        contexts.into_iter().try_for_each(|context| check(unsafe { (sdk.start_context)(context) }))
    }
}

pub(super) fn flush() {
    if let (Some(loaded), Some(Ok(contexts))) = (loaded(), CONTEXTS.get()) {
        // SAFETY: the buffer exists.
        unsafe { (loaded.functions.flush_buffer)(contexts.buffer) };
    }
}

pub(super) fn now() -> u64 {
    let mut time = 0;
    // SAFETY: the time can be written.
    loaded().map(|loaded| unsafe { (loaded.functions.timestamp)(&mut time) }).map_or(0, |_| time)
}

/// The handles of all agents.
pub(super) fn agents() -> &'static [u64] {
    loaded().map_or(&[], |loaded| &loaded.agents)
}

/// The numbers of operations differ between releases.
fn operation_name(kind: c_int, operation: c_int) -> &'static [u8] {
    let (mut name, mut length) = (null(), 0);
    // SAFETY: both can be written, and the name is static.
    unsafe {
        if let Some(loaded) = loaded() {
            _ = (loaded.functions.operation_name)(kind, operation, &mut name, &mut length);
        }
        text(name)
    }
}

/// `is_begun` is kept from the entry of a call to its exit.
extern "C" fn on_callback<const WORDS: usize>(record: Callback<WORDS>, is_begun: &mut u64, _: Pointer) {
    let (enters, Callback { kind, operation, payload, .. }) = (record.phase == ENTER, record);
    if !DEVICE.state.is_heard.load(Ordering::Relaxed) && kind != 6 && !MARKERS.contains(&kind) {
        DEVICE.state.is_heard.store(true, Ordering::Relaxed);
    }
    match CALLS.get((kind - 1) as usize) {
        Some(api) if enters => *is_begun = api.begin(|| operation_name(kind, operation)).into(),
        Some(api) if *is_begun == 1 => api.end(),
        // SAFETY: the payload is that of the kind and the operation.
        None if MARKERS.contains(&kind) => unsafe { markers::hear(operation_name(kind, operation), enters, payload) },
        None if (kind, operation, enters) == (CODE_OBJECT, KERNEL_SYMBOL, true) => {
            // SAFETY: as above.
            unsafe { records::name_kernel(field(payload, 8), text(field(payload, 24))) }
        }
        _ => {}
    }
}

/// The SDK asks on the launching thread, and puts the answer in the record: the ticket above the origin.
extern "C" fn on_launch(
    _: u64,
    _: Handle,
    kind: c_int,
    _: c_int,
    correlation: u64,
    answer: &mut u64,
    _: Pointer,
) -> c_int {
    DEVICE.state.drainer.reopen();
    let (Ticket(ticket), kind) = (DEVICE.expect(), if kind == records::KINDS[0] { Kind::Kernel } else { Kind::Copy });
    *answer = u64::from(ticket) << 32 | u64::from(DEVICE.launch(kind, correlation));
    0
}
