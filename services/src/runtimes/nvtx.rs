//! The program's side of NVTX, which has no library: a tool is named by a variable, and fills in tables of functions.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::hash::BuildHasher;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::library::{Library, functions};

const VARIABLE: &str = "NVTX_INJECTION64_PATH";
const VERSION: u16 = 3;
/// The highest id in each module, from module 1 on.
const LAST_IDS: [c_uint; 6] = [15, 8, 14, 6, 15, 6];
/// The ids of `nvtxRangePushEx` and `nvtxRangePop` in the first.
const PUSH: usize = 8;
const POP: usize = 11;

/// The tool's functions, by module and id.
static FUNCTIONS: [[AtomicPtr<c_void>; 16]; 6] = [const { [const { AtomicPtr::new(null_mut()) }; 16] }; 6];

functions! {
    struct Tool {
        initialize = c"InitializeInjectionNvtx2": fn(extern "C" fn(u32) -> *const c_void) -> c_int;
    }
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks(
    usize,
    extern "C" fn(c_int, Option<&mut *const *const AtomicPtr<c_void>>, Option<&mut c_uint>) -> c_int,
);

/// `NvtxExportTableVersionInfo`.
#[repr(C)]
struct Version(usize, u32, u32, extern "C" fn(u32));

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    colour: [u32; 2],
    payload: [u64; 2],
    message_type: i32,
    message: *const c_char,
}

extern "C" fn table(
    module: c_int,
    places: Option<&mut *const *const AtomicPtr<c_void>>,
    last: Option<&mut c_uint>,
) -> c_int {
    let Some((functions, &last_id)) = FUNCTIONS.iter().zip(&LAST_IDS).nth((module - 1) as usize) else { return 0 };
    let all =
        [null()].into_iter().chain(functions[1..=last_id as usize].iter().map(std::ptr::from_ref)).chain([null()]);
    if let Some(places) = places {
        *places = Vec::from_iter(all.clone()).leak().as_ptr();
    }
    if let Some(last) = last {
        *last = last_id + 1;
    }
    1
}

extern "C" fn export(id: u32) -> *const c_void {
    extern "C" fn hear_version(_: u32) {}
    static CALLBACKS: Callbacks = Callbacks(size_of::<Callbacks>(), table);
    static OWN_VERSION: Version = Version(size_of::<Version>(), VERSION as u32, 0, hear_version);
    match id {
        1 => (&raw const CALLBACKS).cast(),
        3 => (&raw const OWN_VERSION).cast(),
        _ => null(),
    }
}

/// Loads and starts the tool, the first time.
pub(super) fn attach() -> Result<(), String> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let attach = || {
        let path = std::env::var_os(VARIABLE).ok_or(format!("no tool such as Nsight Systems has set {VARIABLE}"))?;
        if path.as_encoded_bytes().ends_with(b"libcaliper-preload.so") {
            return Err("cali-run is itself the tool that NVTX reports to".to_owned());
        }
        let tool = Library::open([path.as_encoded_bytes()]).and_then(Tool::load);
        // SAFETY: the tables are static.
        let has_started = tool.is_some_and(|tool| unsafe { (tool.initialize)(export) } != 0);
        has_started.then_some(()).ok_or(format!("{}, which {VARIABLE} names, does not start as a tool", path.display()))
    };
    OUTCOME.get_or_init(attach).clone()
}

pub(super) fn push(name: &CStr) {
    const ARGB: u32 = 1;
    const ASCII: i32 = 1;
    // Each name keeps its colour, which is light enough for black text.
    let colour = [ARGB, foldhash::quality::FixedState::default().hash_one(name) as u32 | 0xff60_6060];
    let size = size_of::<Attributes>() as u16;
    let range = Attributes {
        version: VERSION,
        size,
        category: 0,
        colour,
        payload: [0; 2],
        message_type: ASCII,
        message: name.as_ptr(),
    };
    // SAFETY: the tool has left the place empty, or filled it with this function.
    unsafe {
        let push: Option<unsafe extern "C" fn(&Attributes) -> c_int> =
            std::mem::transmute(FUNCTIONS[0][PUSH].load(Ordering::Acquire));
        if let Some(push) = push {
            _ = push(&range);
        }
    }
}

pub(super) fn pop() {
    // SAFETY: as above.
    unsafe {
        let pop: Option<unsafe extern "C" fn() -> c_int> =
            std::mem::transmute(FUNCTIONS[0][POP].load(Ordering::Acquire));
        if let Some(pop) = pop {
            _ = pop();
        }
    }
}
