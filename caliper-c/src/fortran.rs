//! What `caliper_mod` needs beyond `cali.h`.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use caliper::{Attribute, Properties, RegionKind, Value};

use crate::capsule::Capsule;
use crate::convert::{Id, array, bytes, id};

/// The length of a Fortran string without its padding. A NUL ends it too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_trimmed_length(first: *const u8, length: usize) -> usize {
    // SAFETY: the caller has that many bytes.
    let mut text = unsafe { array(first, length) };
    while let Some(rest) = text.strip_suffix(b"        ") {
        text = rest;
    }
    if has_nul(text) {
        text = text.split(|&byte| byte == 0).next().unwrap_or_default();
    }
    text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)
}

/// Names are too short for a call of `memchr` to pay.
#[inline(always)]
fn has_nul(text: &[u8]) -> bool {
    let in_word = |word: u64| word.wrapping_sub(u64::MAX / 255) & !word & (u64::MAX / 255) << 7 != 0;
    match (text.last_chunk(), text.first_chunk().zip(text.last_chunk())) {
        (Some(last), _) => text.as_chunks().0.iter().chain([last]).any(|word| in_word(u64::from_ne_bytes(*word))),
        (_, Some((first, last))) => {
            in_word(u64::from(u32::from_ne_bytes(*first)) << 32 | u64::from(u32::from_ne_bytes(*last)))
        }
        _ => text.contains(&0),
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_fortran_iteration(first: *const u8, length: usize) -> Id {
    // SAFETY: the caller has that many bytes.
    id(Attribute::loop_iteration(unsafe { array(first, cali_impl_trimmed_length(first, length)) }))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ScopeAnnotation_begin(name: *const c_char, capsule: *mut Capsule) -> *mut Capsule {
    // SAFETY: the caller has a C string, and room for a capsule.
    unsafe {
        if let Some(name) = bytes(name).filter(|_| !capsule.is_null()) {
            caliper::begin(RegionKind::Annotation, name);
            Capsule::fill_with_region(capsule);
        }
    }
    capsule
}

/// The values of one attribute, which is created with the type of the first.
struct Annotation {
    name: Vec<u8>,
    properties: Properties,
    attribute: OnceLock<Attribute>,
}

impl Annotation {
    fn attribute_for(&self, value: Value<'_>) -> Attribute {
        *self.attribute.get_or_init(|| Attribute::new(&self.name, value.value_type(), self.properties))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_Annotation_new_with_properties(
    name: *const c_char,
    properties: c_int,
    capsule: *mut Capsule,
) -> *mut Capsule {
    // SAFETY: the caller has a C string, and room for a capsule.
    unsafe {
        let (name, properties) = (bytes(name).unwrap_or_default(), Properties(properties as u32));
        Capsule::fill(capsule, || Annotation { name: name.to_vec(), properties, attribute: OnceLock::new() })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_Annotation_new(name: *const c_char, capsule: *mut Capsule) -> *mut Capsule {
    // SAFETY: as for the caller.
    unsafe { cali_Annotation_new_with_properties(name, 0, capsule) }
}

macro_rules! with_value {
    ($($function:ident($argument:ty) = $act:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(capsule: Option<&Capsule>, argument: $argument) {
            // SAFETY: the caller has a capsule, and a pointer is to a C string.
            let given = unsafe { (Capsule::object::<Annotation>(capsule), crate::annotate::Argument::value(argument)) };
            if let (Some(annotation), Some(value)) = given {
                $act(annotation.attribute_for(value), value);
            }
        }
    )*};
}

with_value! {
    cali_Annotation_begin_int(c_int) = Attribute::begin;
    cali_Annotation_begin_string(*const c_char) = Attribute::begin;
    cali_Annotation_set_int(c_int) = Attribute::set;
    cali_Annotation_set_string(*const c_char) = Attribute::set;
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_Annotation_end(capsule: Option<&Capsule>) {
    // SAFETY: as for the caller.
    let annotation = unsafe { Capsule::object::<Annotation>(capsule) };
    let found = annotation.and_then(|own| own.attribute.get().copied().or_else(|| Attribute::find(&own.name)));
    found.into_iter().for_each(Attribute::end);
}
