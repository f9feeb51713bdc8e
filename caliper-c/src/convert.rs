//! C's strings and ids as the Rust API's types, and back.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_void};

use caliper::{Attribute, Channel};

pub type Id = u64;

pub const INVALID_ID: Id = Id::MAX;

/// `cali.attribute.name`, the first attribute, has the id 8 in Caliper too.
const FIRST_ID: Id = 8;

/// Receives text that the library owns.
pub type Sink = Option<unsafe extern "C" fn(context: *mut c_void, text: *const c_char, length: usize)>;

#[inline(always)]
pub fn attribute(id: Id) -> Attribute {
    Attribute::from_index(id.wrapping_sub(FIRST_ID).try_into().unwrap_or(u32::MAX))
}

pub const fn id(attribute: Attribute) -> Id {
    if attribute.index() == Attribute::INVALID.index() { INVALID_ID } else { attribute.index() as Id + FIRST_ID }
}

pub fn channel(id: Id) -> Option<Channel> {
    Channel::find(id).or_else(|| {
        caliper::warn_of_misuse("An invalid channel id is ignored");
        None
    })
}

#[cold]
#[inline(never)]
pub extern "C" fn warn_of_null() {
    caliper::warn_of_misuse("A call with a null pointer for a name or value is ignored");
}

/// The bytes of a C string. A null pointer gets a warning.
#[inline(always)]
pub unsafe fn bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    if text.is_null() {
        warn_of_null();
        return None;
    }
    // SAFETY: the caller has a C string.
    Some(unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// A C string as text. A null pointer is as good as an empty string.
pub unsafe fn text<'a>(text: *const c_char) -> Cow<'a, str> {
    // SAFETY: the caller has a C string.
    if text.is_null() { "".into() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy() }
}

/// A C array. It is empty if the pointer is null or the count is negative.
pub unsafe fn array<'a, T>(first: *const T, count: impl TryInto<usize>) -> &'a [T] {
    match count.try_into() {
        // SAFETY: the caller has that many elements.
        Ok(count) if !first.is_null() => unsafe { std::slice::from_raw_parts(first, count) },
        _ => &[],
    }
}

pub unsafe fn send(sink: Sink, context: *mut c_void, text: &[u8]) {
    if let Some(sink) = sink {
        // SAFETY: the caller's function takes its own context.
        unsafe { sink(context, text.as_ptr().cast(), text.len()) };
    }
}
