//! PAPI's functions, and what it says of an event.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use caliper_core::os;

use super::components::{Behavior, Component};
use crate::library::{Library, file_of, functions};

/// The start of `PAPI_event_info_t`, and more than enough room for the rest.
#[repr(C)]
pub(super) struct Information {
    code: u32,
    texts: [u8; 1024 + 64 + 1024],
    component: c_int,
    unit: [u8; 64],
    location: c_int,
    data_type: c_int,
    value_type: c_int,
    time_scope: c_int,
    rest: [u64; 4096],
}

functions! {
    pub(super) struct Papi {
        initialize = c"PAPI_library_init": fn(c_int) -> c_int;
        allow_threads = c"PAPI_thread_init": fn(extern "C" fn() -> c_ulong) -> c_int;
        forget_thread = c"PAPI_unregister_thread": fn() -> c_int;
        allow_multiplexing = c"PAPI_multiplex_init": fn() -> c_int;
        message = c"PAPI_strerror": fn(c_int) -> *const c_char;
        code = c"PAPI_event_name_to_code": fn(*const c_char, *mut c_int) -> c_int;
        query = c"PAPI_query_event": fn(c_int) -> c_int;
        describe = c"PAPI_get_event_info": fn(c_int, *mut Information) -> c_int;
        component = c"PAPI_get_event_component": fn(c_int) -> c_int;
        component_name = c"PAPI_get_component_info": fn(c_int) -> *const c_char;
        create = c"PAPI_create_eventset": fn(*mut c_int) -> c_int;
        assign = c"PAPI_assign_eventset_component": fn(c_int, c_int) -> c_int;
        multiplex = c"PAPI_set_multiplex": fn(c_int) -> c_int;
        add = c"PAPI_add_event": fn(c_int, c_int) -> c_int;
        start = c"PAPI_start": fn(c_int) -> c_int;
        stop = c"PAPI_stop": fn(c_int, *mut i64) -> c_int;
        read = c"PAPI_read": fn(c_int, *mut i64) -> c_int;
        reset = c"PAPI_reset": fn(c_int) -> c_int;
        empty = c"PAPI_cleanup_eventset": fn(c_int) -> c_int;
        destroy = c"PAPI_destroy_eventset": fn(*mut c_int) -> c_int;
    }
}

/// PAPI's releases as major and minor numbers, newest first. It must be told its own, and cannot be asked.
fn releases() -> impl Iterator<Item = (c_int, c_int)> {
    (5..=9).rev().flat_map(|major| (0..10).rev().map(move |minor| (major, minor)))
}

extern "C" fn thread_number() -> c_ulong {
    os::thread_id() as c_ulong
}

impl Papi {
    /// PAPI, ready for this process, which may be the child of a `fork`.
    pub fn ready() -> Result<&'static Papi, String> {
        static LIBRARY: OnceLock<Option<Papi>> = OnceLock::new();
        static READY_IN: AtomicU32 = AtomicU32::new(0);
        let files = releases()
            .flat_map(|(major, minor)| [format!("libpapi.so.{major}.{minor}"), format!("libpapi.so.{major}")]);
        let find = || {
            Library::with(c"PAPI_library_init")
                .or_else(|| Library::open(["libpapi.so".to_owned()].into_iter().chain(files)))
        };
        let missing = "libpapi.so cannot be loaded: install libpapi-dev (Debian) or papi (Red Hat), or load its module";
        let load = || Papi::load(find()?).inspect(|papi| super::descriptors::keep_high(papi.read as usize));
        let papi = LIBRARY.get_or_init(load).as_ref().ok_or(missing)?;
        if READY_IN.load(Ordering::Acquire) != std::process::id() {
            let mut versions = releases().map(|(major, minor)| major << 24 | minor << 16);
            // SAFETY: a version that is not PAPI's own is refused with no other effect, and the function stays.
            unsafe {
                versions.find(|&version| (papi.initialize)(version) == version).ok_or("PAPI does not start")?;
                (papi.allow_threads)(thread_number);
            }
            READY_IN.store(std::process::id(), Ordering::Release);
        }
        Ok(papi)
    }

    pub fn check(&self, status: c_int) -> Result<c_int, String> {
        // SAFETY: a message is null, or a C string that stays.
        let message = || unsafe { (self.message)(status).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
        if status >= 0 { Ok(status) } else { Err(format!("PAPI says: {}", message().unwrap_or_default())) }
    }

    pub fn code_of(&self, name: &str) -> Result<c_int, String> {
        let (name, mut code) = (CString::new(name).map_err(|error| error.to_string())?, 0);
        // SAFETY: the name is a C string, and the code can be written.
        self.check(unsafe { (self.code)(name.as_ptr(), &mut code) }).map(|_| code)
    }
}

/// What the 64 bits of a value are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum DataType {
    Signed,
    Unsigned,
    Double,
}

/// An event that PAPI can count here.
#[derive(Clone, Debug)]
pub(super) struct Event {
    pub name: String,
    pub data_type: DataType,
    pub behavior: Behavior,
    pub component: &'static Component,
    pub component_index: c_int,
}

impl Event {
    pub fn find(name: &str) -> Result<Event, String> {
        const ABSOLUTE: c_int = 1;
        const POINT_IN_TIME: c_int = 3;
        let papi = Papi::ready()?;
        let code = papi.code_of(name)?;
        // SAFETY: all zeros is valid information, which has room for all that PAPI writes. That of a component is null,
        // or starts with its name.
        let (information, component_index, component) = unsafe {
            let mut information = Box::new(std::mem::zeroed::<Information>());
            papi.check((papi.query)(code)).and_then(|_| papi.check((papi.describe)(code, &mut *information)))?;
            let index = papi.check((papi.component)(code))?;
            let name = (papi.component_name)(index).as_ref().map(|name| CStr::from_ptr(name).to_string_lossy());
            (information, index, Component::named(&name.unwrap_or_default()))
        };
        let is_level = information.value_type == ABSOLUTE || information.time_scope == POINT_IN_TIME;
        let behavior = if is_level { Behavior::Level } else { component.behavior(name) };
        let data_type = match information.data_type {
            0 => DataType::Signed,
            2 => DataType::Double,
            _ => DataType::Unsigned,
        };
        let event = Event { name: name.to_owned(), data_type, behavior, component, component_index };
        event.obstacle(papi).map_or(Ok(event), |obstacle| Err(obstacle.to_owned()))
    }

    /// Such an event wraps, and is the raw counter until it first changes.
    pub fn is_powercap_energy(&self) -> bool {
        self.component.name == "powercap" && self.behavior == Behavior::Total
    }

    /// Why its values would be wrong, if they would.
    fn obstacle(&self, papi: &Papi) -> Option<&'static str> {
        let has_wrappers = || {
            let write = Library::with(c"write").and_then(|all| all.address(c"write"));
            write.and_then(|write| file_of(write)) == file_of(papi.read as *const c_void)
        };
        match self.component.name {
            "topdown" => Some("PAPI's topdown component can be read only once: use the service perf_topdown"),
            "appio" if !has_wrappers() => Some(
                "the program does not call appio's wrappers: link it with libpapi or preload that, or use the service io",
            ),
            _ => None,
        }
    }
}
