//! The handshake with rocprofiler-sdk, and its callbacks for calls.
//!
//! The SDK lets a tool create contexts only at its start, so all are created then, and each is started once it is wanted.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, Ordering};

use super::super::activity::{Kind, Work};
use super::super::calls::Api;
use super::super::{Search, field, text};
use super::{CALLS, DEVICE, LIBRARY, allocations, driver, markers, records, tables};
use crate::library::{Library, functions};

pub(super) type Status = c_int;
pub(super) type Handle = u64;
type Pointer = *mut c_void;

functions! {
    extern "C-unwind" struct Functions {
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

functions! {
    struct Interception {
        at_tables = c"rocprofiler_at_intercept_table_registration": fn(extern "C" fn(c_int, u64, u64, *const *const u8, u64, Pointer), c_int, Pointer) -> Status;
    }
}

const HIP_RUNTIME: c_int = 5;
/// The kinds of callback after those of [`CALLS`].
const MARKERS: [c_int; 2] = [7, 8];
const CODE_OBJECT: c_int = 10;
const ALLOCATION: c_int = 16;
const KERNEL_SYMBOL: c_int = 2;
/// The phase that is also that of loading.
const ENTER: c_int = 1;
/// The version of ROCm 6.4, the first that tells of allocations.
const WITH_ALLOCATIONS: u32 = 600;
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

/// `rocprofiler_client_id_t`: a name and a handle, from ROCm 7 on after a size.
#[derive(Clone, Copy)]
#[repr(C)]
struct Client<const WORDS: usize>([u64; WORDS]);

pub(super) struct Loaded {
    functions: Functions,
    library: Shared,
    /// Their handles, in the order of `logical_node_id`.
    pub agents: Vec<Handle>,
}

struct Shared(Library);

// SAFETY: any thread may look a symbol up, and the library is never unloaded.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Loaded {
    pub fn library(&self) -> Library {
        self.library.0
    }
}

pub(crate) struct Contexts {
    /// For each of [`CALLS`].
    calls: [Handle; 6],
    markers: Handle,
    activities: Handle,
    buffer: Handle,
    pub(super) allocations: Option<Handle>,
    pub(super) counters: Handle,
}

static LOADED: OnceLock<Result<Loaded, String>> = OnceLock::new();
static CONTEXTS: OnceLock<Result<Contexts, String>> = OnceLock::new();
static VERSION: AtomicU32 = AtomicU32::new(0);
/// Our id as the SDK keeps it, and the function that takes it to end our part.
static CLIENT: AtomicPtr<*const c_char> = AtomicPtr::new(null_mut());
static FINALIZER: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The id of the call to HIP that the thread is in, or 0.
    static HIP_CALL: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn check(status: Status) -> Result<(), String> {
    if status == 0 { Ok(()) } else { Err(format!("rocprofiler-sdk has failed with status {status}")) }
}

extern "C" fn list_agents(_: c_int, agents: *const *const u8, count: usize, list: &mut Vec<(u64, c_int)>) -> Status {
    // SAFETY: there are so many agents, and each has its id and its type there.
    list.extend(
        (0..count).map(|position| unsafe { (field(*agents.add(position), 8), field(*agents.add(position), 16)) }),
    );
    0
}

pub(super) fn load() -> Result<&'static Loaded, String> {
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
        let library = SEARCH.open(libc::RTLD_GLOBAL)?;
        let functions = Functions::load(library).ok_or("librocprofiler-sdk is older than ROCm 6.2")?;
        let list = || {
            let mut agents = Vec::new();
            // SAFETY: the callback gets the list.
            unsafe { (functions.agents)(AGENT.0, list_agents, AGENT.1, &mut agents) };
            Some(agents).filter(|agents| agents.iter().any(|(_, kind)| *kind == AGENT.2))
        };
        let is_whole = driver::is_whole(Path::new(driver::TOPOLOGY));
        let may_ask =
            is_whole.then_some(true).or_else(|| driver::try_in_child(|| list().is_some())).ok_or_else(|| {
                format!(
                    "no GPU from AMD can be used: the amdgpu driver is not loaded, or {} is unreadable",
                    driver::TOPOLOGY
                )
            })?;
        let mut agents = may_ask.then(list).flatten().ok_or("this machine has no GPU from AMD")?;
        agents.sort_unstable();
        Ok(Loaded {
            functions,
            library: Shared(library),
            agents: agents.into_iter().map(|(handle, _)| handle).collect(),
        })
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
    if has_ended() {
        return Err("rocprofiler-sdk has ended with HSA".to_owned());
    } else if CONTEXTS.get().is_none() {
        // SAFETY: the callback is never unloaded.
        unsafe { (functions.force_configure)(configure) };
    }
    let refused = || {
        Err("rocprofiler-sdk has already started, for another tool or for the HIP runtime. Run without that tool, or set CALI_ROCPROFILER_EARLY=true".to_owned())
    };
    CONTEXTS.get_or_init(refused).as_ref().map_err(String::clone)
}

extern "C" fn configure(version: u32, _: *const c_char, _: u32, client: *mut *const c_char) -> &'static Tool {
    static TOOL: Tool = Tool { size: size_of::<Tool>(), initialize, finalize, data: 0 };
    VERSION.store(version, Ordering::Relaxed);
    CLIENT.store(client, Ordering::SeqCst);
    // SAFETY: the client's name is its first field, or follows its size.
    unsafe { client.add(usize::from(version >= SECOND_GENERATION)).write(c"Caliper".as_ptr()) };
    &TOOL
}

pub(super) fn is_second_generation() -> bool {
    VERSION.load(Ordering::Relaxed) >= SECOND_GENERATION
}

extern "C" fn initialize(finalizer: Pointer, _: Pointer) -> c_int {
    FINALIZER.store(finalizer, Ordering::SeqCst);
    let wanted = tables::HSA | tables::HIP | tables::ROCTX;
    // SAFETY: the callback is never unloaded.
    let is_told = |sdk: Interception| unsafe { (sdk.at_tables)(tables::on_table, wanted, null_mut()) } == 0;
    if !loaded().and_then(|loaded| Interception::load(loaded.library())).is_some_and(is_told) {
        tables::go_untold();
    }
    c_int::from(CONTEXTS.get_or_init(|| create_contexts(&load()?.functions)).is_err())
}

/// The SDK calls it once all work has ended: from [`end`], or else from its exit handler.
extern "C" fn finalize(_: Pointer) {
    HAS_ENDED.store(true, Ordering::SeqCst);
    DEVICE.state.drainer.close(flush);
}

pub(super) fn has_ended() -> bool {
    HAS_ENDED.load(Ordering::SeqCst)
}

/// Has the SDK wait for all work, deliver it and let go of HSA.
pub(super) fn end() {
    /// # Safety
    /// The id has so many words.
    unsafe fn call<const WORDS: usize>(finalizer: Pointer) {
        // SAFETY: the SDK keeps the id until our part has ended, and the function takes it by value.
        unsafe {
            let client = CLIENT.load(Ordering::SeqCst).cast::<Client<WORDS>>().read();
            std::mem::transmute::<Pointer, extern "C" fn(Client<WORDS>)>(finalizer)(client);
        }
    }
    let finalizer = FINALIZER.swap(null_mut(), Ordering::SeqCst);
    if !finalizer.is_null() && !has_ended() {
        // SAFETY: the version says how long the id is.
        unsafe { if is_second_generation() { call::<3>(finalizer) } else { call::<2>(finalizer) } }
    }
}

fn create_contexts(sdk: &Functions) -> Result<Contexts, String> {
    /// The SDK keeps two of this size. When both are full, it waits.
    const BUFFER: usize = 1 << 20;
    const LOSSLESS: c_int = 2;
    let callback = if is_second_generation() { on_callback::<3> as *const () } else { on_callback::<2> as *const () };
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
            calls: [hsa, hsa, hsa, hsa, context(&[HIP_RUNTIME])?, context(&[6])?],
            markers: context(&MARKERS)?,
            activities,
            buffer,
            allocations: (VERSION.load(Ordering::Relaxed) >= WITH_ALLOCATIONS)
                .then(|| context(&[ALLOCATION]).ok())
                .flatten(),
            counters: context(&[])?,
        })
    }
}

impl Contexts {
    pub(super) fn start(&self, calls: &[&'static Api], has_activities: bool) -> Result<(), String> {
        let of_calls = CALLS.iter().zip(self.calls).filter(|(api, _)| calls.iter().any(|own| std::ptr::eq(*own, *api)));
        let mut contexts: Vec<_> = of_calls.map(|(_, context)| context).chain([self.markers]).collect();
        contexts.extend(has_activities.then_some(self.activities));
        contexts.dedup();
        contexts.into_iter().try_for_each(start_context)
    }
}

/// One that has started stays so.
pub(super) fn start_context(context: Handle) -> Result<(), String> {
    // SAFETY: the SDK checks the handle.
    check(unsafe { (load()?.functions.start_context)(context) })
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

/// An agent's `logical_node_id`, which rocprofv3 and LLNL Caliper give it too.
#[inline]
pub(super) fn agent_number(handle: Handle) -> u64 {
    let position = loaded().and_then(|loaded| loaded.agents.iter().position(|agent| *agent == handle));
    position.map_or(Work::NOWHERE, |position| position as u64)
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
    let (enters, Callback { kind, operation, payload, correlation, .. }) = (record.phase == ENTER, record);
    if kind == HIP_RUNTIME {
        if !tables::USES_HIP.load(Ordering::Relaxed) && !caliper_core::tls::is_inside() {
            tables::USES_HIP.store(true, Ordering::Relaxed);
        }
        HIP_CALL.set(if enters { correlation[0] } else { 0 });
        if !enters && !caliper_core::tls::is_inside() {
            tables::watch_exit();
        }
    }
    match CALLS.get((kind - 1) as usize) {
        Some(api) if enters => *is_begun = api.begin(|| operation_name(kind, operation)).into(),
        Some(api) if *is_begun == 1 => api.end(),
        // SAFETY: the payload is that of the kind and the operation.
        None if MARKERS.contains(&kind) => unsafe { markers::hear(operation_name(kind, operation), enters, payload) },
        // SAFETY: as above.
        None if kind == ALLOCATION => unsafe { allocations::hear(operation, enters, payload) },
        None if (kind, operation, enters) == (CODE_OBJECT, KERNEL_SYMBOL, true) => {
            DEVICE.state.is_heard.store(true, Ordering::Relaxed);
            // SAFETY: as above.
            unsafe { records::name_kernel(field(payload, 8), text(field(payload, 24))) }
        }
        _ => {}
    }
}

/// The SDK asks on the launching thread, and puts the answer in the record: the ticket above the origin.
///
/// `correlation` is the id of the innermost traced call, which with HSA traced is the store to a queue's doorbell.
extern "C" fn on_launch(
    _: u64,
    _: Handle,
    kind: c_int,
    _: c_int,
    correlation: u64,
    answer: &mut u64,
    _: Pointer,
) -> c_int {
    tables::watch_exit();
    DEVICE.state.drainer.reopen();
    let (ticket, kind) = (DEVICE.expect(), if kind == records::KINDS[0] { Kind::Kernel } else { Kind::Copy });
    let call = Some(HIP_CALL.get()).filter(|call| ![0, correlation].contains(call));
    if let Some(call) = call {
        records::name_launcher(ticket, call);
    }
    *answer = u64::from(ticket.0) << 32 | u64::from(DEVICE.launch(kind, call.unwrap_or(correlation)));
    0
}
