//! Objects that C and Fortran programs hold. The layouts are those that programs put on their stacks.

use std::any::Any;
use std::ffi::{CString, c_char, c_int, c_long, c_void};

use caliper::{RegionKind, guarded};

use crate::convert::array;

/// What a capsule holds: a `Box<dyn Any>`, or an open region, which needs no memory. Fortran's `set_instance` gives 0.
const OBJECT: c_int = 0;
const REGION: c_int = 2;

#[repr(C)]
pub struct Capsule {
    address: *mut c_void,
    holds: c_int,
}

impl Capsule {
    fn new<T: Any>(make: impl FnOnce() -> T) -> Capsule {
        let object = guarded(|| Box::into_raw(Box::new(Box::new(make()) as Box<dyn Any>)));
        Capsule { address: object.unwrap_or_default().cast(), holds: OBJECT }
    }

    /// Puts a new object in the caller's capsule, and returns that.
    pub unsafe fn fill<T: Any>(capsule: *mut Capsule, make: impl FnOnce() -> T) -> *mut Capsule {
        if !capsule.is_null() {
            // SAFETY: the caller has room for a capsule.
            unsafe { capsule.write(Capsule::new(make)) };
        }
        capsule
    }

    /// Makes the caller's capsule stand for the innermost region.
    pub unsafe fn fill_with_region(capsule: *mut Capsule) {
        // SAFETY: the caller has room for a capsule. The address only has to be other than null.
        unsafe { capsule.write(Capsule { address: capsule.cast(), holds: REGION }) };
    }

    /// The object. One that was never made, or has been deleted, gets a warning.
    pub unsafe fn object<'a, T: Any>(capsule: Option<&Capsule>) -> Option<&'a mut T> {
        let capsule = capsule.filter(|capsule| capsule.holds == OBJECT);
        // SAFETY: such a capsule comes from `new`, and one thread uses it at a time.
        let object = capsule.and_then(|capsule| unsafe { capsule.address.cast::<Box<dyn Any>>().as_mut() });
        object.and_then(|object| object.downcast_mut()).or_else(|| {
            caliper::warn_of_misuse("A call on an object that was never created, or has been deleted, is ignored");
            None
        })
    }
}

macro_rules! destructors {
    ($($function:ident),*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(capsule: Option<&mut Capsule>) {
            // SAFETY: as for the caller.
            unsafe { empty(capsule) }
        }
    )*};
}

destructors!(
    cali_SHROUD_memory_destructor,
    cali_Annotation_delete,
    cali_BufferedRegionProfile_delete,
    cali_ConfigManager_delete,
    cali_ScopeAnnotation_end
);

unsafe fn empty(capsule: Option<&mut Capsule>) {
    let Some(capsule) = capsule.filter(|capsule| !capsule.address.is_null()) else { return };
    match (std::mem::take(&mut capsule.address), std::mem::take(&mut capsule.holds)) {
        // SAFETY: the address comes from `Capsule::new`.
        (address, OBJECT) => _ = guarded(|| drop(unsafe { Box::from_raw(address.cast::<Box<dyn Any>>()) })),
        (_, REGION) => caliper::end_innermost(RegionKind::Annotation),
        _ => {}
    }
}

/// `cali_SHROUD_array`, which here is always a text.
#[repr(C)]
pub struct Message {
    owner: Capsule,
    base: *const c_char,
    element_type: c_int,
    length: usize,
    size: usize,
    rank: c_int,
    shape: [c_long; 7],
}

impl Message {
    pub fn new(text: &str) -> Message {
        const OTHER_TYPE: c_int = 32;
        let text = CString::new(text.replace('\0', " ")).unwrap_or_default();
        let (base, length) = (text.as_ptr(), text.count_bytes());
        Message {
            owner: Capsule::new(|| text),
            base,
            element_type: OTHER_TYPE,
            length,
            size: 1,
            rank: 0,
            shape: [0; 7],
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ShroudCopyStringAndFree(message: Option<&mut Message>, place: *mut c_char, room: usize) {
    let Some(message) = message else { return };
    // SAFETY: the message comes from `Message::new`, and the caller has that much room.
    unsafe {
        let text = array(message.base, message.length.min(room));
        if !place.is_null() {
            place.copy_from_nonoverlapping(text.as_ptr(), text.len());
        }
        empty(Some(&mut message.owner));
    }
}
