//! The names of events, which libpfm turns into what `perf_event_open` takes.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;

use perf_event_open_sys::bindings::perf_event_attr;

use crate::library::{Library, functions};

#[repr(C)]
struct Request {
    event: *mut perf_event_attr,
    full_name: *mut *mut c_char,
    size: usize,
    index: c_int,
    cpu: c_int,
    reserved: [c_int; 2],
}

functions! {
    struct Libpfm {
        initialize = c"pfm_initialize": fn() -> c_int;
        encode = c"pfm_get_os_event_encoding": fn(*const c_char, c_int, c_int, *mut Request) -> c_int;
        message = c"pfm_strerror": fn(c_int) -> *const c_char;
    }
}

fn library() -> Result<&'static Libpfm, String> {
    static LIBRARY: OnceLock<Option<Libpfm>> = OnceLock::new();
    let load = || {
        let library = Libpfm::load(Library::open(["libpfm.so.4", "libpfm.so"])?)?;
        // SAFETY: the call takes nothing, and may be repeated.
        (unsafe { (library.initialize)() } == 0).then_some(library)
    };
    let missing = "libpfm.so.4 cannot be loaded: install libpfm4 (Debian) or libpfm (Red Hat)";
    LIBRARY.get_or_init(load).as_ref().ok_or_else(|| missing.to_owned())
}

/// Says why no name can be encoded, if none can.
pub(super) fn check() -> Result<(), String> {
    library().map(drop)
}

/// The event with this name. Unless the name says otherwise, it counts outside the kernel only.
pub(super) fn encode(name: &str) -> Result<perf_event_attr, String> {
    const USER_LEVEL: c_int = 8;
    const FOR_PERF_WITH_ALL_MODIFIERS: c_int = 2;
    let (library, name) = (library()?, CString::new(name).map_err(|error| error.to_string())?);
    // Without a size, libpfm leaves out all from config2 on.
    let mut event = perf_event_attr { size: size_of::<perf_event_attr>() as u32, ..Default::default() };
    let mut request = Request {
        event: &mut event,
        full_name: std::ptr::null_mut(),
        size: size_of::<Request>(),
        index: 0,
        cpu: -1,
        reserved: [0; 2],
    };
    // SAFETY: the name is a C string, the request is as libpfm declares it, and a message is a C string that stays.
    unsafe {
        match (library.encode)(name.as_ptr(), USER_LEVEL, FOR_PERF_WITH_ALL_MODIFIERS, &mut request) {
            0 if request.cpu >= 0 => Err("its cpu= cannot be served: a counter follows a thread".to_owned()),
            0 => Ok(event),
            error => Err(format!("libpfm says: {}", CStr::from_ptr((library.message)(error)).to_string_lossy())),
        }
    }
}
