//! Intel's ITT API. Its static part loads the collector that VTune names in a variable, and leads each call there.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use caliper_core::Attribute;
use caliper_core::os::{self, KeepErrno};
use hashbrown::HashMap;
use ittapi_sys as itt;

use crate::meter::exit;

const VARIABLE: &str = "INTEL_LIBITTNOTIFY64";
const ALL_GROUPS: c_int = -1;

unsafe extern "C" {
    fn __itt_init_ittlib(library: *const c_char, groups: c_int) -> c_int;
}

/// The collector frees its domains and names at `exit`, before the program's last regions may end.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

extern "C" fn end() {
    HAS_ENDED.store(true, Ordering::SeqCst);
}

/// Loads and starts the collector, the first time.
pub(super) fn attach() -> Result<(), String> {
    static OUTCOME: OnceLock<Result<(), String>> = OnceLock::new();
    let attach = || {
        let path = std::env::var_os(VARIABLE).ok_or(format!("no tool such as VTune has set {VARIABLE}"))?;
        // SAFETY: only the first call changes the pointers, and they are read after it.
        let has_tasks = unsafe {
            __itt_init_ittlib(std::ptr::null(), ALL_GROUPS);
            libc::dlerror();
            let (begin, end) = (itt::__itt_task_begin_ptr__3_0, itt::__itt_task_end_ptr__3_0);
            begin.is_some() && end.is_some()
        };
        exit::before_main_thread_exits(end);
        exit::before_earlier_handlers(end);
        has_tasks.then_some(()).ok_or(format!("{}, which {VARIABLE} names, is no collector of tasks", path.display()))
    };
    OUTCOME.get_or_init(attach).clone()
}

/// The addresses of the collector's objects, by name. It searches a list for each that it is asked for.
struct Handles(RwLock<Option<HashMap<Box<[u8]>, usize>>>);

static DOMAINS: Handles = Handles(RwLock::new(None));
static NAMES: Handles = Handles(RwLock::new(None));

impl Handles {
    fn get<T>(&self, name: &[u8], create: Option<unsafe extern "C" fn(*const c_char) -> *mut T>) -> Option<*mut T> {
        let known = self.0.try_read().ok().and_then(|known| known.as_ref()?.get(name).copied());
        let create = || {
            let text = CString::new(name).ok()?;
            // SAFETY: it is a C string, which the collector copies.
            let handle = unsafe { create?(text.as_ptr()) }.expose_provenance();
            let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
            known.get_or_insert_default().insert(name.into(), handle);
            Some(handle)
        };
        let handle = known.or_else(|| os::on_own_stack(create)).filter(|handle| *handle != 0)?;
        Some(std::ptr::with_exposed_provenance_mut(handle))
    }
}

/// An attribute's domain, if the collector wants it.
fn domain(attribute: &Attribute) -> Option<*mut itt::__itt_domain> {
    (!HAS_ENDED.load(Ordering::Relaxed)).then_some(())?;
    // SAFETY: the pointer to the function no longer changes, and a domain lasts until the end.
    unsafe {
        let domain = DOMAINS.get(attribute.name.as_bytes(), itt::__itt_domain_create_ptr__3_0)?;
        ((&raw const (*domain).flags).read_volatile() != 0).then_some(domain)
    }
}

pub(super) fn begin_task(attribute: &Attribute, name: &CStr) {
    let (_errno, no_id) = (KeepErrno::now(), itt::__itt_id { d1: 0, d2: 0, d3: 0 });
    // SAFETY: the pointers to the functions no longer change, and the domain and the name are the collector's.
    unsafe {
        if let Some((domain, begin)) = domain(attribute).zip(itt::__itt_task_begin_ptr__3_0)
            && let Some(name) = NAMES.get(name.to_bytes(), itt::__itt_string_handle_create_ptr__3_0)
        {
            begin(domain, no_id, no_id, name);
        }
    }
}

pub(super) fn end_task(attribute: &Attribute) {
    let _errno = KeepErrno::now();
    // SAFETY: as for the begin.
    unsafe {
        if let Some((domain, end)) = domain(attribute).zip(itt::__itt_task_end_ptr__3_0) {
            end(domain);
        }
    }
}
