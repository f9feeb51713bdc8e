//! PAPI, and each thread's sets of events.
//!
//! A thread can run one set for each of PAPI's components, so all channels share its sets. Only that thread calls PAPI
//! about them, and all but reading allocates.

use std::ffi::{CStr, CString, c_char, c_int, c_ulong};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use caliper_core::lock::Lock;
use caliper_core::os::{self, NoCancellation};
use hashbrown::HashMap;

use crate::library::{Library, functions};

/// The start of `PAPI_event_info_t`, and more than enough room for the rest.
#[repr(C)]
struct Information {
    code: u32,
    texts: [u8; 1024 + 64 + 1024],
    component: c_int,
    unit: [u8; 64],
    location: c_int,
    data_type: c_int,
    rest: [u64; 4096],
}

functions! {
    struct Papi {
        initialize = c"PAPI_library_init": fn(c_int) -> c_int;
        allow_threads = c"PAPI_thread_init": fn(extern "C" fn() -> c_ulong) -> c_int;
        forget_thread = c"PAPI_unregister_thread": fn() -> c_int;
        allow_multiplexing = c"PAPI_multiplex_init": fn() -> c_int;
        message = c"PAPI_strerror": fn(c_int) -> *const c_char;
        code = c"PAPI_event_name_to_code": fn(*const c_char, *mut c_int) -> c_int;
        query = c"PAPI_query_event": fn(c_int) -> c_int;
        describe = c"PAPI_get_event_info": fn(c_int, *mut Information) -> c_int;
        component = c"PAPI_get_event_component": fn(c_int) -> c_int;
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
    fn ready() -> Result<&'static Papi, String> {
        static LIBRARY: OnceLock<Option<Papi>> = OnceLock::new();
        static READY_IN: AtomicU32 = AtomicU32::new(0);
        let files = releases()
            .flat_map(|(major, minor)| [format!("libpapi.so.{major}.{minor}"), format!("libpapi.so.{major}")]);
        let find = || {
            Library::with(c"PAPI_library_init")
                .or_else(|| Library::open(["libpapi.so".to_owned()].into_iter().chain(files)))
        };
        let missing = "libpapi.so cannot be loaded: install libpapi-dev (Debian) or papi (Red Hat), or load its module";
        let papi = LIBRARY.get_or_init(|| Papi::load(find()?)).as_ref().ok_or(missing)?;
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

    fn check(&self, status: c_int) -> Result<c_int, String> {
        // SAFETY: a message is null, or a C string that stays.
        let message = || unsafe { (self.message)(status).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
        if status >= 0 { Ok(status) } else { Err(format!("PAPI says: {}", message().unwrap_or_default())) }
    }
}

/// An event that PAPI can count here.
#[derive(Clone, Debug)]
pub(super) struct Event {
    pub name: String,
    pub is_fraction: bool,
    component: c_int,
}

fn code_of(papi: &Papi, name: &str) -> Result<c_int, String> {
    let (name, mut code) = (CString::new(name).map_err(|error| error.to_string())?, 0);
    // SAFETY: the name is a C string, and the code can be written.
    papi.check(unsafe { (papi.code)(name.as_ptr(), &mut code) }).map(|_| code)
}

impl Event {
    pub fn find(name: &str) -> Result<Event, String> {
        const DOUBLE: c_int = 2;
        let papi = Papi::ready()?;
        let code = code_of(papi, name)?;
        // SAFETY: all zeros is valid information, which has room for all that PAPI writes.
        unsafe {
            let mut information = Box::<Information>::new_zeroed().assume_init();
            papi.check((papi.query)(code)).and_then(|_| papi.check((papi.describe)(code, &mut *information)))?;
            Ok(Event {
                name: name.to_owned(),
                is_fraction: information.data_type == DOUBLE,
                component: papi.check((papi.component)(code))?,
            })
        }
    }
}

/// The events of one component.
struct Set {
    papi: &'static Papi,
    handle: c_int,
    component: c_int,
    events: Vec<Event>,
    /// What each had counted when PAPI last began again from 0.
    bases: Vec<i64>,
    values: Vec<i64>,
}

impl Set {
    /// Keeps what has been read, since PAPI is about to begin again. A fraction is a level, and is not added up.
    fn rebase(&mut self) {
        for ((base, value), _) in
            self.bases.iter_mut().zip(&mut self.values).zip(&self.events).filter(|(_, event)| !event.is_fraction)
        {
            *base = base.wrapping_add(std::mem::take(value));
        }
    }

    fn add(&mut self, event: &Event) -> Result<(), String> {
        let (papi, code) = (self.papi, code_of(self.papi, &event.name)?);
        // SAFETY: the set is this thread's, and there is a value for each of its events.
        unsafe {
            if !self.events.is_empty() && (papi.stop)(self.handle, self.values.as_mut_ptr()) == 0 {
                self.rebase();
            }
            let added = papi.check((papi.add)(self.handle, code)).map(|_| self.events.push(event.clone()));
            [&mut self.bases, &mut self.values].into_iter().for_each(|numbers| numbers.resize(self.events.len(), 0));
            added.and(papi.check(if self.events.is_empty() { 0 } else { (papi.start)(self.handle) }).map(drop))
        }
    }
}

/// One thread's sets.
#[derive(Default)]
pub(super) struct Sets(Vec<Set>);

/// An event's set, and its position in that.
pub(super) type EventIndex = (usize, usize);

static THREADS: Lock<Option<HashMap<libc::pid_t, Arc<Lock<Sets>>>>> = Lock::new(None);

impl Sets {
    /// Those of the calling thread.
    pub fn own() -> Arc<Lock<Sets>> {
        THREADS.lock().get_or_insert_default().entry(os::thread_id()).or_default().clone()
    }

    /// Stops the sets, if they are the calling thread's and nobody else uses them.
    pub fn release(sets: Arc<Lock<Sets>>) {
        let Some(mut threads) = THREADS.unless_abandoned() else { return };
        let threads = threads.get_or_insert_default();
        if Arc::strong_count(&sets) > 2 || !threads.get(&os::thread_id()).is_some_and(|own| Arc::ptr_eq(own, &sets)) {
            return;
        }
        threads.remove(&os::thread_id());
        let mut last = None;
        // SAFETY: the sets are this thread's, and each has a value for each of its events.
        unsafe {
            for Set { papi, mut handle, mut values, .. } in sets.lock().0.drain(..) {
                (papi.stop)(handle, values.as_mut_ptr());
                (papi.empty)(handle);
                (papi.destroy)(&mut handle);
                last = Some(papi);
            }
            // The main thread stays, since the program may use PAPI on it.
            last.filter(|_| os::thread_id() != os::main_thread_id()).map(|papi| (papi.forget_thread)());
        }
    }

    /// Counts an event from now on, unless that is being done.
    pub fn include(&mut self, event: &Event, multiplexes: bool) -> Result<EventIndex, String> {
        let (_cancellation, papi) = (NoCancellation::now(), Papi::ready()?);
        let number = self.0.iter().position(|set| set.component == event.component).unwrap_or(self.0.len());
        if number == self.0.len() {
            let mut handle = -1;
            // SAFETY: the handle can be written, and is then a set of this thread.
            unsafe {
                papi.check((papi.create)(&mut handle))
                    .and_then(|_| papi.check((papi.assign)(handle, event.component)))?;
                if multiplexes && event.component == 0 {
                    papi.check((papi.allow_multiplexing)()).and_then(|_| papi.check((papi.multiplex)(handle)))?;
                }
            }
            self.0.push(Set {
                papi,
                handle,
                component: event.component,
                events: Vec::new(),
                bases: Vec::new(),
                values: Vec::new(),
            });
        }
        let set = &mut self.0[number];
        let known = set.events.iter().position(|known| known.name == event.name);
        known.map_or_else(|| set.add(event).map(|()| set.events.len() - 1), Ok).map(|position| (number, position))
    }

    /// Reads all sets, and says whether that has worked.
    #[inline]
    pub fn read(&mut self) -> bool {
        let _cancellation = NoCancellation::now();
        self.0.iter_mut().filter(|set| !set.events.is_empty()).all(|set| {
            // SAFETY: the set is this thread's, and has a value for each of its events.
            unsafe {
                let is_read = (set.papi.read)(set.handle, set.values.as_mut_ptr()) == 0;
                // The CPU's counters only grow. Other components also have levels, which only a reset tells apart.
                if is_read && set.component != 0 && (set.papi.reset)(set.handle) == 0 {
                    set.rebase();
                }
                is_read
            }
        })
    }

    /// The count as of the last reading, or the bits of a fraction.
    #[inline]
    pub fn total(&self, (set, position): EventIndex) -> i64 {
        self.0[set].bases[position].wrapping_add(self.0[set].values[position])
    }
}
