//! Begin, set, end and get.

use std::ffi::{c_char, c_int, c_uint, c_void};

use caliper::{Attribute, Properties, RegionKind, Type, Value};

use crate::convert::{INVALID_ID, Id, array, attribute, bytes, channel, id, warn_of_null};
use crate::variant::{Variant, cali_make_variant, variant};

/// The macros come here. They pass the name's length, which the compiler knows for a literal.
macro_rules! marks_with_length {
    ($($name:ident = $mark:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(kind: c_uint, name: *const c_char, length: usize) {
            match RegionKind::from_number(kind) {
                // SAFETY: the caller has that many bytes.
                Some(kind) if !name.is_null() => $mark(kind, unsafe { std::slice::from_raw_parts(name.cast::<u8>(), length) }),
                _ => warn_of_null(),
            }
        }
    )*};
}

marks_with_length! {
    cali_impl_begin = caliper::begin;
    cali_impl_end = caliper::end;
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_end_innermost(kind: c_uint) {
    if let Some(kind) = RegionKind::from_number(kind) {
        caliper::end_innermost(kind);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_begin_scope(kind: c_uint, name: *const c_char, length: usize) -> u32 {
    match RegionKind::from_number(kind) {
        Some(kind) if !name.is_null() => {
            // SAFETY: the caller has that many bytes.
            caliper::begin_scope(kind, unsafe { std::slice::from_raw_parts(name.cast::<u8>(), length) })
        }
        _ => {
            warn_of_null();
            caliper::NO_SCOPE
        }
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_end_scope(scope: u32) {
    caliper::end_scope(scope);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_end_loop(name: *const c_char, length: usize) {
    // SAFETY: the caller has that many bytes.
    caliper::end_loop((!name.is_null()).then(|| unsafe { std::slice::from_raw_parts(name.cast::<u8>(), length) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_begin_loop(name: *const c_char) -> Id {
    // SAFETY: the caller has a C string.
    let Some(name) = (unsafe { bytes(name) }) else { return INVALID_ID };
    let iteration = Attribute::loop_iteration(name);
    caliper::begin(RegionKind::Loop, name);
    id(iteration)
}

/// Functions whose only argument is a name.
macro_rules! with_name {
    ($($function:ident($name:ident) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function($name: *const c_char) {
            // SAFETY: the caller has a C string.
            if let Some($name) = unsafe { bytes($name) } {
                $body
            }
        }
    )*};
}

with_name! {
    cali_begin_region(name) = caliper::begin(RegionKind::Annotation, name);
    cali_end_region(name) = caliper::end(RegionKind::Annotation, name);
    cali_begin_phase(name) = caliper::begin(RegionKind::Phase, name);
    cali_end_phase(name) = caliper::end(RegionKind::Phase, name);
    cali_begin_comm_region(name) = caliper::begin(RegionKind::Communication, name);
    cali_end_comm_region(name) = caliper::end(RegionKind::Communication, name);
    cali_begin_byname(name) = begin_by_name(name, true.into());
    cali_end_byname(name) = end_by_name(name);
}

#[inline(always)]
fn begin_by_name(name: &[u8], value: Value<'_>) {
    Attribute::new(name, value.value_type(), Properties::DEFAULT).begin(value);
}

#[inline(always)]
fn end_by_name(name: &[u8]) {
    let warn = || {
        caliper::warn_of_misuse(&format!("The end of \"{}\" is ignored, because it never began", Value::String(name)))
    };
    Attribute::find(name).map_or_else(|| caliper::guarded(warn).unwrap_or(()), Attribute::end);
}

#[inline(always)]
fn set_by_name(name: &[u8], value: Value<'_>) {
    Attribute::new(name, value.value_type(), Properties::UNALIGNED).set(value);
}

/// An argument that is a value.
pub trait Argument: Copy {
    unsafe fn value<'a>(self) -> Option<Value<'a>>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Argument for $number {
            #[inline(always)]
            unsafe fn value<'a>(self) -> Option<Value<'a>> {
                Some(self.into())
            }
        }
    )*};
}

numbers!(c_int, u64, f64);

impl Argument for *const c_char {
    #[inline(always)]
    unsafe fn value<'a>(self) -> Option<Value<'a>> {
        // SAFETY: the caller has a C string.
        unsafe { bytes(self) }.map(Value::String)
    }
}

macro_rules! by_id {
    ($($function:ident($argument:ty) = $act:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(id: Id, argument: $argument) {
            // SAFETY: a pointer is to a C string.
            if let Some(value) = unsafe { argument.value() } {
                $act(attribute(id), value);
            }
        }
    )*};
}

by_id! {
    cali_begin_int(c_int) = Attribute::begin;
    cali_begin_double(f64) = Attribute::begin;
    cali_begin_string(*const c_char) = Attribute::begin;
    cali_set_int(c_int) = Attribute::set;
    cali_set_double(f64) = Attribute::set;
    cali_set_string(*const c_char) = Attribute::set;
    cali_safe_end_string(*const c_char) = Attribute::end_value;
}

macro_rules! by_name {
    ($($function:ident($argument:ty) = $act:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(name: *const c_char, argument: $argument) {
            // SAFETY: each pointer is to a C string.
            if let (Some(name), Some(value)) = unsafe { (bytes(name), argument.value()) } {
                $act(name, value);
            }
        }
    )*};
}

by_name! {
    cali_begin_int_byname(c_int) = begin_by_name;
    cali_begin_double_byname(f64) = begin_by_name;
    cali_begin_string_byname(*const c_char) = begin_by_name;
    cali_set_int_byname(c_int) = set_by_name;
    cali_set_double_byname(f64) = set_by_name;
    cali_set_string_byname(*const c_char) = set_by_name;
    cali_set_global_int_byname(c_int) = caliper::set_global;
    cali_set_global_uint_byname(u64) = caliper::set_global;
    cali_set_global_double_byname(f64) = caliper::set_global;
    cali_set_global_string_byname(*const c_char) = caliper::set_global;
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_begin(id: Id) {
    attribute(id).begin(true);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_end(id: Id) {
    attribute(id).end();
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_set(id: Id, data: *const c_void, size: usize) {
    let value_type = attribute(id).value_type().unwrap_or(Type::Usr);
    // SAFETY: the caller has that many bytes.
    unsafe { cali_impl_set_value(INVALID_ID, id, cali_make_variant(value_type as c_uint, data, size)) };
}

/// Functions for the C++ headers. With an invalid id for the channel, the attribute's scope chooses the blackboard.
///
/// `cali::Caliper` has entries of its own, by which a call path tells its marks from those of `cali::Annotation`. Their
/// arguments are in another order, so that the compiler does not give two entries one address.
macro_rules! with_variant {
    ($($function:ident, $of_caliper:ident = $method:ident;)*) => {$(
        with_variant!($function(channel_id: Id, id: Id, variant: Variant) = $method(channel_id, id, variant));
        with_variant!($of_caliper(id: Id, variant: Variant, channel_id: Id) = $method(channel_id, id, variant));
    )*};
    ($function:ident($($name:ident: $type:ty),*) = $method:ident($channel:ident, $id:ident, $variant:ident)) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function($($name: $type),*) {
            // SAFETY: the caller's variant is valid.
            match unsafe { $variant.value() } {
                None => caliper::warn_of_misuse("A call with an empty value is ignored"),
                Some(value) if $channel == INVALID_ID => attribute($id).$method(value),
                Some(value) => channel($channel).iter().for_each(|channel| channel.$method(attribute($id), value)),
            }
        }
    };
}

with_variant! {
    cali_impl_begin_value, cali_impl_caliper_begin = begin;
    cali_impl_set_value, cali_impl_caliper_set = set;
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_caliper_end(id: Id, channel_id: Id) {
    if channel_id == INVALID_ID { attribute(id).end() } else { cali_impl_channel_end(channel_id, id) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_begin_string(id: Id, text: *const c_char, length: usize) {
    // SAFETY: the caller has that many bytes.
    attribute(id).begin(Value::String(unsafe { array(text.cast(), length) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_end_value(id: Id, expected: Variant) {
    // SAFETY: the caller's variant is valid.
    unsafe { expected.value() }.map_or_else(|| attribute(id).end(), |value| attribute(id).end_value(value));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_channel_end(channel_id: Id, id: Id) {
    channel(channel_id).iter().for_each(|channel| channel.end(attribute(id)));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_get(id: Id) -> Variant {
    variant((id != INVALID_ID).then(|| attribute(id).get()).flatten())
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_channel_get(channel_id: Id, id: Id) -> Variant {
    variant(channel(channel_id).filter(|_| id != INVALID_ID).and_then(|channel| channel.get(attribute(id))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_get_current_region_or(otherwise: *const c_char) -> *const c_char {
    match caliper::is_initialized().then(caliper::current_region).flatten() {
        Some(Value::String(name)) => name.as_ptr().cast(),
        _ => otherwise,
    }
}
