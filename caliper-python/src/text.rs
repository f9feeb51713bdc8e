//! Python's strings as libcaliper's, and back.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

/// The bytes of a `str` or a `bytes`. Lone surrogates become replacement characters.
#[inline]
pub fn bytes<'a>(text: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    match text.cast::<PyString>() {
        Ok(text) => Ok(match text.to_string_lossy() {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        }),
        Err(error) => Ok(text.cast::<PyBytes>().map_err(|_| error)?.as_bytes().into()),
    }
}

/// An argument that becomes a C string.
pub struct Text(pub CString);

impl FromPyObject<'_, '_> for Text {
    type Error = PyErr;

    fn extract(text: Borrowed<'_, '_, PyAny>) -> PyResult<Text> {
        Ok(Text(CString::new(bytes(&text)?)?))
    }
}

/// A copy of a C string. A null pointer is as good as an empty one.
pub unsafe fn copied(text: *const c_char) -> String {
    // SAFETY: the caller has a C string.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}
