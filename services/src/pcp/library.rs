//! libpcp, the client library of Performance Co-Pilot, and a connection to this host's pmcd.
#![allow(unsafe_code, reason = "its interface is in C")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use crate::library::{Library, functions};
use crate::meter::Count;
use crate::meter::guest::Guest;

/// `pmDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(super) struct Description {
    pub id: u32,
    value_type: c_int,
    instance_domain: u32,
    semantics: c_int,
    units: u32,
}

/// `pmValue`.
#[repr(C)]
struct InstanceValue {
    instance: c_int,
    _value: *const c_void,
}

/// `pmValueSet`.
#[repr(C)]
struct ValueSet {
    id: u32,
    count: c_int,
    format: c_int,
    values: [InstanceValue; 0],
}

/// `pmResult`. Its time is in microseconds or nanoseconds, by the library's release.
#[repr(C)]
struct Fetched {
    _time: libc::timespec,
    count: c_int,
    sets: [*const ValueSet; 0],
}

const CONTEXT_HOST: c_int = 1;
const SEMANTICS_COUNTER: c_int = 1;
/// The last type that is a number.
const TYPE_DOUBLE: c_int = 5;

functions! {
    extern "C-unwind" struct Functions {
        setting = c"pmGetConfig": fn(*const c_char) -> *const c_char;
        new_context = c"pmNewContext": fn(c_int, *const c_char) -> c_int;
        use_context = c"pmUseContext": fn(c_int) -> c_int;
        destroy_context = c"pmDestroyContext": fn(c_int) -> c_int;
        error_text = c"pmErrStr_r": fn(c_int, *mut u8, c_int) -> *const c_char;
        look_up_name = c"pmLookupName": fn(c_int, &*const c_char, &mut u32) -> c_int;
        look_up_description = c"pmLookupDesc": fn(u32, &mut Description) -> c_int;
        children = c"pmGetChildren": fn(*const c_char, &mut *mut *const c_char) -> c_int;
        instance_name = c"pmNameInDom": fn(u32, c_int, &mut *mut c_char) -> c_int;
        fetch = c"pmFetch": fn(c_int, *const u32, &mut *mut Fetched) -> c_int;
        free_result = c"pmFreeResult": fn(*mut Fetched);
        extract = c"pmExtractValue": fn(c_int, *const InstanceValue, c_int, &mut [u64; 2], c_int) -> c_int;
    }
}

pub(super) struct Pcp {
    call: Functions,
    /// All other methods run inside its `call`.
    pub guest: Guest,
}

impl Description {
    pub fn is_number(&self) -> bool {
        (0..=TYPE_DOUBLE).contains(&self.value_type)
    }

    pub fn is_counter(&self) -> bool {
        self.semantics == SEMANTICS_COUNTER
    }

    /// The unit, and how many of that the value 1 is, for a size or a time.
    pub fn unit(&self) -> Option<(String, f64)> {
        let [space, time, count, space_scale, time_scale] =
            [28, 24, 20, 16, 12].map(|shift| (self.units >> shift) & 15);
        match (space, time, count) {
            (1, 0, 0) => Some(("Byte".to_owned(), (1_u128 << (10 * space_scale.min(8))) as f64)),
            (0, 1, 0) => Some(("sec".to_owned(), *[1e-9, 1e-6, 1e-3, 1.0, 60.0, 3600.0].get(time_scale as usize)?)),
            _ => None,
        }
    }
}

impl Pcp {
    pub fn load() -> Result<&'static Pcp, String> {
        static LOADED: OnceLock<Option<Pcp>> = OnceLock::new();
        Guest::can_be_contained()?;
        let load = || {
            let library = Library::with(c"pmNewContext").or_else(|| Library::open(["libpcp.so.4", "libpcp.so.3"]))?;
            let call = Functions::load(library)?;
            Some(Pcp { guest: Guest::new("libpcp", call.new_context as usize), call })
        };
        LOADED.get_or_init(load).as_ref().ok_or_else(|| "libpcp.so.3 of Performance Co-Pilot was not found".to_owned())
    }

    fn checked(&self, status: c_int) -> Result<usize, String> {
        status.try_into().map_err(|_| {
            let mut text = [0; 256];
            // SAFETY: the buffer has that length.
            unsafe { (self.call.error_text)(status, text.as_mut_ptr(), text.len() as c_int) };
            CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into_owned()
        })
    }

    /// Opens pmcd's Unix socket in the calling thread's table of descriptors, and makes that the thread's context.
    pub fn connect(&self) -> Result<c_int, String> {
        // SAFETY: the names are C strings.
        let context = unsafe {
            // Without a pcp.conf it gives up, which it must do before it has a socket.
            (self.call.setting)(c"PCP_RUN_DIR".as_ptr());
            (self.call.new_context)(CONTEXT_HOST, c"unix:".as_ptr())
        };
        let explained =
            |error| format!("pmcd, the daemon of Performance Co-Pilot, cannot be reached on this host: {error}");
        self.checked(context).map(|_| context).map_err(explained)
    }

    pub fn disconnect(&self, context: c_int) {
        // SAFETY: the library checks the number.
        unsafe { (self.call.destroy_context)(context) };
    }

    pub fn describe(&self, metric: &str) -> Result<Description, String> {
        let (name, mut id, mut description) = (CString::new(metric).unwrap_or_default(), 0, Description::default());
        // SAFETY: there is one C string, and room for each answer.
        unsafe {
            self.checked((self.call.look_up_name)(1, &name.as_ptr(), &mut id))?;
            self.checked((self.call.look_up_description)(id, &mut description))?;
        }
        Ok(description)
    }

    /// The last parts of the names directly below one.
    pub fn children(&self, parent: &CStr) -> Vec<String> {
        let mut list = null_mut();
        // SAFETY: the answer is one block from `malloc`, which starts with so many C strings.
        unsafe {
            let count = self.checked((self.call.children)(parent.as_ptr(), &mut list)).unwrap_or(0);
            let names = (0..count).map(|position| CStr::from_ptr(*list.add(position)).to_string_lossy().into_owned());
            let names = Vec::from_iter(names);
            if count > 0 {
                libc::free(list.cast());
            }
            names
        }
    }

    pub fn instance_name(&self, metric: &Description, instance: c_int) -> Option<String> {
        let mut text = null_mut();
        // SAFETY: the answer is a C string from `malloc`.
        unsafe {
            self.checked((self.call.instance_name)(metric.instance_domain, instance, &mut text)).ok()?;
            let name = CStr::from_ptr(text).to_string_lossy().into_owned();
            libc::free(text.cast());
            Some(name)
        }
    }

    /// For each metric, the value of each instance that has one now.
    pub fn fetch(&self, context: c_int, metrics: &[Description]) -> Result<Vec<Vec<(c_int, Count)>>, String> {
        let (ids, mut fetched) = (Vec::from_iter(metrics.iter().map(|metric| metric.id)), null_mut());
        // SAFETY: the result has as many sets, and each as many values, as it says. A negative count is an error.
        unsafe {
            self.checked((self.call.use_context)(context))?;
            self.checked((self.call.fetch)(ids.len() as c_int, ids.as_ptr(), &mut fetched))?;
            let sets = (&raw const (*fetched).sets).cast::<*const ValueSet>();
            let values = |(position, metric): (usize, &Description)| {
                let set = *sets.add(position);
                let first = (&raw const (*set).values).cast::<InstanceValue>();
                let number = |position| {
                    let (value, kind, mut atom) = (first.add(position), metric.value_type, [0; 2]);
                    self.checked((self.call.extract)((*set).format, value, kind, &mut atom, kind)).ok()?;
                    Some(((*value).instance, count_of(kind, atom[0])))
                };
                (0..(*set).count.max(0) as usize).filter_map(number).collect()
            };
            let all = metrics.iter().take((*fetched).count as usize).enumerate().map(values).collect();
            (self.call.free_result)(fetched);
            Ok(all)
        }
    }
}

/// The number in a `pmAtomValue`.
fn count_of(value_type: c_int, bits: u64) -> Count {
    let [a, b, c, d, ..] = bits.to_ne_bytes();
    match value_type {
        0 => Count::I32(i32::from_ne_bytes([a, b, c, d])),
        1 => Count::U32(u32::from_ne_bytes([a, b, c, d])),
        2 => Count::I64(bits.cast_signed()),
        3 => Count::U64(bits),
        4 => Count::F64(f32::from_ne_bytes([a, b, c, d]).into()),
        _ => Count::F64(f64::from_bits(bits)),
    }
}
