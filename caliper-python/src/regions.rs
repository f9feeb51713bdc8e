//! Regions. These are called often, so no Python code stands between them and the program.

use std::ffi::c_uint;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::abi::{self, Id};
use crate::text::{Text, bytes};

/// The kinds of `cali_impl.h`.
const REGION: c_uint = 0;
const LOOP: c_uint = 3;
const PHASE: c_uint = 4;
const COMMUNICATION: c_uint = 5;

#[inline]
fn mark(
    function: unsafe extern "C" fn(c_uint, *const u8, usize),
    kind: c_uint,
    name: &Bound<'_, PyAny>,
) -> PyResult<()> {
    // SAFETY: the pointer and the length are those of the name.
    bytes(name).map(|name| unsafe { function(kind, name.as_ptr(), name.len()) })
}

macro_rules! marks {
    ($($(#[$doc:meta])* $name:ident = $function:ident($kind:expr);)*) => {$(
        $(#[$doc])*
        #[pyfunction]
        pub fn $name(name: &Bound<'_, PyAny>) -> PyResult<()> {
            mark(abi::$function, $kind, name)
        }
    )*};
}

marks! {
    /// Begins a region.
    begin_region = cali_impl_begin(REGION);
    /// Ends the region with this name.
    end_region = cali_impl_end(REGION);
    /// Begins a phase: a large region that is still measured under level=phase.
    begin_phase = cali_impl_begin(PHASE);
    /// Ends the phase with this name.
    end_phase = cali_impl_end(PHASE);
    /// Begins a region of communication.
    begin_comm_region = cali_impl_begin(COMMUNICATION);
    /// Ends the region of communication with this name.
    end_comm_region = cali_impl_end(COMMUNICATION);
}

/// Begins a loop, and returns the attribute of its iterations.
#[pyfunction]
pub fn begin_loop(name: Text) -> Id {
    // SAFETY: the name is a C string.
    unsafe { abi::cali_impl_begin_loop(name.0.as_ptr()) }
}

/// Ends the innermost loop.
#[pyfunction]
pub fn end_loop() {
    abi::cali_impl_end_innermost(LOOP);
}

/// Marks the block of a `with` statement. It can be kept, and entered any number of times on any thread.
///
/// annotation_type is "region", "phase" or "comm_region".
#[pyclass(frozen, name = "region", module = "pycaliper")]
pub struct Region {
    kind: c_uint,
    name: Py<PyAny>,
}

#[pymethods]
impl Region {
    #[new]
    #[pyo3(signature = (name, annotation_type = "region"))]
    fn new(name: Bound<'_, PyAny>, annotation_type: &str) -> PyResult<Region> {
        let kind = match annotation_type {
            "region" => REGION,
            "phase" => PHASE,
            "comm_region" => COMMUNICATION,
            other => {
                return Err(PyValueError::new_err(format!(
                    "annotation_type is region, phase or comm_region, not {other}"
                )));
            }
        };
        Ok(Region { kind, name: name.unbind() })
    }

    fn __enter__(&self, python: Python<'_>) -> PyResult<()> {
        mark(abi::cali_impl_begin, self.kind, self.name.bind(python))
    }

    fn __exit__(
        &self,
        kind: &Bound<'_, PyAny>,
        _error: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        mark(abi::cali_impl_end, self.kind, self.name.bind(kind.py()))
    }
}
