//! Attributes, by their ids, and their values.

use std::ffi::{c_int, c_uint};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyString, PyTuple};

use crate::abi::{self, INVALID_ID, Id, Variant};
use crate::text::{Text, bytes, copied};

const STRING: c_uint = 4;

/// Calls `act` with a value as a variant. `None` is the value of a bare begin, and a tuple is a type and its bytes.
/// A `bool` counts as an integer, as in Caliper.
fn with_variant<R>(value: &Bound<'_, PyAny>, act: impl FnOnce(Variant) -> R) -> PyResult<R> {
    if value.is_instance_of::<PyString>() || value.is_instance_of::<PyBytes>() {
        // SAFETY: the pointer and the length are those of the text, which outlives the variant.
        return bytes(value).map(|text| act(unsafe { abi::cali_make_variant(STRING, text.as_ptr(), text.len()) }));
    }
    if value.is_instance_of::<PyTuple>() {
        let (value_type, data): (c_uint, Bound<'_, PyAny>) = value.extract()?;
        // SAFETY: as above.
        return bytes(&data).map(|data| act(unsafe { abi::cali_make_variant(value_type, data.as_ptr(), data.len()) }));
    }
    let whole = || {
        let signed = value.extract().map(|number| abi::cali_make_variant_from_int64(number));
        signed.or_else(|_| value.extract().map(|number| abi::cali_make_variant_from_uint(number))).ok()
    };
    let variant = match value.is_none() {
        true => Some(abi::cali_make_variant_from_bool(true)),
        false if value.is_instance_of::<PyFloat>() => None,
        false => whole(),
    };
    let variant = variant.or_else(|| value.extract().ok().map(|number| abi::cali_make_variant_from_double(number)));
    variant
        .map(act)
        .ok_or_else(|| PyTypeError::new_err(format!("a value is an int, a float or a str, not {}", value.get_type())))
}

/// The attribute with this name, which is created if it is new.
#[pyfunction]
pub fn create_attribute(name: Text, value_type: c_uint, properties: c_int) -> Option<Id> {
    // SAFETY: the name is a C string.
    Some(unsafe { abi::cali_create_attribute(name.0.as_ptr(), value_type, properties) }).filter(|id| *id != INVALID_ID)
}

/// The same, with the type of a value.
#[pyfunction]
pub fn attribute_for(name: Text, value: &Bound<'_, PyAny>, properties: c_int) -> PyResult<Id> {
    with_variant(value, |variant| {
        create_attribute(name, abi::cali_variant_get_type(variant), properties).unwrap_or(INVALID_ID)
    })
}

/// The attribute with this name, if there is one.
#[pyfunction]
pub fn find_attribute(name: Text) -> Option<Id> {
    // SAFETY: the name is a C string.
    Some(unsafe { abi::cali_find_attribute(name.0.as_ptr()) }).filter(|id| *id != INVALID_ID)
}

/// An attribute's name, type and properties.
#[pyfunction]
pub fn describe_attribute(attribute: Id) -> (String, c_uint, c_int) {
    // SAFETY: a name is a C string that is never freed.
    let name = unsafe { copied(abi::cali_attribute_name(attribute)) };
    (name, abi::cali_attribute_type(attribute), abi::cali_attribute_properties(attribute))
}

/// Adds a value inside the attribute's present one.
#[pyfunction]
pub fn begin(attribute: Id, value: &Bound<'_, PyAny>) -> PyResult<()> {
    // SAFETY: the variant is valid during the call.
    with_variant(value, |variant| unsafe { abi::cali_impl_begin_value(INVALID_ID, attribute, variant) })
}

/// Replaces the attribute's innermost value.
#[pyfunction]
pub fn set(attribute: Id, value: &Bound<'_, PyAny>) -> PyResult<()> {
    // SAFETY: the variant is valid during the call.
    with_variant(value, |variant| unsafe { abi::cali_impl_set_value(INVALID_ID, attribute, variant) })
}

/// Removes the attribute's innermost value.
#[pyfunction]
pub fn end(attribute: Id) {
    abi::cali_end(attribute);
}

/// Removes the innermost value of the attribute with this name.
#[pyfunction]
pub fn end_byname(name: Text) {
    // SAFETY: the name is a C string.
    unsafe { abi::cali_end_byname(name.0.as_ptr()) };
}
