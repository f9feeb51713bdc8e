//! The tool's side of NVTX. Each copy of NVTX in the process lets the tool fill in its tables of functions.
//!
//! The handle of a domain or of a registered string is the address of the library's copy of its name.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use caliper::markers;
use libc::wchar_t;

/// The address of a C function with this signature and body.
macro_rules! function {
    (($($argument:tt: $kind:ty),*) -> $result:ty $body:block) => {{
        #[allow(unused_unsafe, reason = "not all take a pointer")]
        unsafe extern "C" fn function($($argument: $kind),*) -> $result {
            // SAFETY: the arguments are as NVTX describes them.
            unsafe { $body }
        }
        function as *const ()
    }};
}

pub(crate) mod payload;
mod schema;

type Name<'a> = Cow<'a, [u8]>;

const UNNAMED: &CStr = c"(unnamed)";

/// `nvtxEventAttributes_t`, as far as it is read.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    unread: [u32; 3],
    payload_type: u32,
    /// This and the next are what they say only if the type is `EXTENDED`.
    payload_count: u32,
    payloads: *const payload::Payload,
    message_type: i32,
    message: *const c_void,
}

/// `NvtxExportTableCallbacks`.
#[repr(C)]
pub struct Callbacks {
    size: usize,
    /// Gives the places of a module's functions by their ids, and the highest id.
    table: unsafe extern "C" fn(module: c_int, places: &mut *const *mut *const (), last: &mut c_uint) -> c_int,
}

pub(crate) unsafe fn narrow<'a>(text: *const c_char) -> Name<'a> {
    // SAFETY: it is null or a C string.
    if text.is_null() { UNNAMED } else { unsafe { CStr::from_ptr(text) } }.to_bytes().into()
}

unsafe fn wide<'a>(text: *const wchar_t) -> Name<'a> {
    if text.is_null() {
        return UNNAMED.to_bytes().into();
    }
    // SAFETY: it is a wide string.
    let letters = unsafe { std::slice::from_raw_parts(text.cast::<u32>(), libc::wcslen(text)) };
    let letters = letters.iter().map(|&letter| char::from_u32(letter).unwrap_or(char::REPLACEMENT_CHARACTER));
    letters.collect::<String>().into_bytes().into()
}

/// A message in a payload weighs more than the event's own.
unsafe fn message<'a>(domain: usize, attributes: *const Attributes) -> Name<'a> {
    const EXTENDED: u32 = 0xdfbd_0009;
    // SAFETY: it is null or as NVTX describes it, and its types say what its payload and its message are.
    unsafe {
        let extended = attributes.as_ref().filter(|attributes| attributes.payload_type == EXTENDED);
        if let Some(name) = extended.and_then(|it| payload::message(domain, it.payloads, it.payload_count as usize)) {
            return name;
        }
        match attributes.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
            Some((1 | 3, text)) => narrow(text.cast()),
            Some((2, text)) => wide(text.cast()),
            _ => UNNAMED.to_bytes().into(),
        }
    }
}

/// PyTorch's `emit_nvtx` numbers each call, as in `aten::mm, seq = 4, op_id = 17`, which would make each a region of its own.
fn without_counts(name: &[u8]) -> &[u8] {
    fn before<'a>(name: &'a [u8], label: &[u8]) -> Option<&'a [u8]> {
        let digits = name.iter().rev().take_while(|letter| letter.is_ascii_digit()).count();
        name[..name.len() - digits].strip_suffix(label).filter(|_| digits > 0)
    }
    before(name, b", op_id = ").map_or(name, |rest| before(rest, b", seq = ").unwrap_or(rest))
}

fn handle(name: &[u8]) -> *const u8 {
    markers::lasting(name).map_or(UNNAMED.as_ptr().cast(), <[u8]>::as_ptr)
}

/// The modules `CORE` and `CORE2`, each with its functions from id 1 on.
fn modules() -> [(c_int, Vec<*const ()>); 2] {
    let core = vec![
        function!((event: *const Attributes) -> () { markers::mark(&message(0, event)) }),
        function!((name: *const c_char) -> () { markers::mark(&narrow(name)) }),
        function!((name: *const wchar_t) -> () { markers::mark(&wide(name)) }),
        function!((event: *const Attributes) -> u64 { markers::start(&message(0, event)) }),
        function!((name: *const c_char) -> u64 { markers::start(&narrow(name)) }),
        function!((name: *const wchar_t) -> u64 { markers::start(&wide(name)) }),
        function!((id: u64) -> () { markers::stop(id) }),
        function!((event: *const Attributes) -> c_int { markers::push(0, &message(0, event)) }),
        function!((name: *const c_char) -> c_int { markers::push(0, without_counts(&narrow(name))) }),
        function!((name: *const wchar_t) -> c_int { markers::push(0, &wide(name)) }),
        function!(() -> c_int { markers::pop(0) }),
    ];
    let with_domains = vec![
        function!((domain: usize, event: *const Attributes) -> () { markers::mark(&message(domain, event)) }),
        function!((domain: usize, event: *const Attributes) -> u64 { markers::start(&message(domain, event)) }),
        function!((_: usize, id: u64) -> () { markers::stop(id) }),
        function!((domain: usize, event: *const Attributes) -> c_int { markers::push(domain, &message(domain, event)) }),
        function!((domain: usize) -> c_int { markers::pop(domain) }),
        // Resources and the names of categories.
        std::ptr::null(),
        std::ptr::null(),
        std::ptr::null(),
        std::ptr::null(),
        function!((_: usize, name: *const c_char) -> *const u8 { handle(&narrow(name)) }),
        function!((_: usize, name: *const wchar_t) -> *const u8 { handle(&wide(name)) }),
        function!((name: *const c_char) -> *const u8 { handle(&narrow(name)) }),
        function!((name: *const wchar_t) -> *const u8 { handle(&wide(name)) }),
    ];
    [(1, core), (5, with_domains)]
}

/// For `InitializeInjectionNvtx2`. Returns 0 if it fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_attach_nvtx(export: unsafe extern "C" fn(id: u32) -> *const Callbacks) -> c_int {
    const CALLBACKS: u32 = 1;
    // SAFETY: NVTX gives its own tables, which have a place or null for each id up to the last.
    unsafe {
        let Some(callbacks) = export(CALLBACKS).as_ref().filter(|callbacks| callbacks.size >= size_of::<Callbacks>())
        else {
            return 0;
        };
        for (module, functions) in modules() {
            let (mut places, mut last) = (std::ptr::null(), 0);
            if (callbacks.table)(module, &mut places, &mut last) != 0 {
                for (id, function) in (1..=last as usize).zip(functions).filter(|(_, function)| !function.is_null()) {
                    if let Some(place) = (*places.add(id)).as_mut() {
                        *place = function;
                    }
                }
            }
        }
    }
    1
}
