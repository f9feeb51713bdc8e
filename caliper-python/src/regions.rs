//! Regions. Their marks are plain C functions of Python, because pyo3's entry and exit cost more than a mark does.

use std::ffi::{CStr, c_uint};

use pyo3::exceptions::PyValueError;
use pyo3::ffi::{self, PyMethodDef, PyMethodDefPointer, PyObject};
use pyo3::prelude::*;

use crate::abi::{self, Id};
use crate::text::{Text, bytes};

/// The kinds of `cali_impl.h`.
const REGION: c_uint = 0;
const PHASE: c_uint = 4;
const COMMUNICATION: c_uint = 5;

/// A begin or an end, with its argument for the name.
unsafe extern "C" fn of_argument<const KIND: c_uint, const BEGINS: bool>(
    _: *mut PyObject,
    name: *mut PyObject,
) -> *mut PyObject {
    let mark = if BEGINS { abi::cali_impl_begin } else { abi::cali_impl_end };
    // SAFETY: Python calls this on an attached thread, with an object. Each pointer and length are those of a text.
    unsafe {
        let (python, mut length) = (Python::assume_attached(), 0);
        let text = ffi::PyUnicode_AsUTF8AndSize(name, &mut length);
        if text.is_null() {
            ffi::PyErr_Clear();
            let marked = Python::attach(|python| {
                let marked = bytes(&Borrowed::from_ptr(python, name)).map(|name| mark(KIND, name.as_ptr(), name.len()));
                marked.map_err(|error| error.restore(python))
            });
            return marked.map_or(std::ptr::null_mut(), |()| python.None().into_ptr());
        }
        mark(KIND, text.cast(), length as usize);
        python.None().into_ptr()
    }
}

/// The same, with the name that it is bound to. It takes any arguments, so that it can be `__exit__`.
unsafe extern "C" fn of_own_name<const KIND: c_uint, const BEGINS: bool>(
    name: *mut PyObject,
    _: *mut *mut PyObject,
    _: ffi::Py_ssize_t,
) -> *mut PyObject {
    // SAFETY: as for the caller.
    unsafe { of_argument::<KIND, BEGINS>(name, name) }
}

/// One mark, with a name for an argument and with one that it is bound to.
struct Mark {
    free: PyMethodDef,
    bound: PyMethodDef,
}

// SAFETY: Python only reads the definitions.
unsafe impl Sync for Mark {}

const fn mark<const KIND: c_uint, const BEGINS: bool>(name: &'static CStr, doc: &'static CStr) -> Mark {
    let (ml_name, ml_doc) = (name.as_ptr(), doc.as_ptr());
    let free = PyMethodDefPointer { PyCFunction: of_argument::<KIND, BEGINS> };
    let bound = PyMethodDefPointer { PyCFunctionFast: of_own_name::<KIND, BEGINS> };
    Mark {
        free: PyMethodDef { ml_name, ml_meth: free, ml_flags: ffi::METH_O, ml_doc },
        bound: PyMethodDef { ml_name, ml_meth: bound, ml_flags: ffi::METH_FASTCALL, ml_doc },
    }
}

static MARKS: [(&str, [Mark; 2]); 3] = [
    (
        "region",
        [
            mark::<REGION, true>(c"begin_region", c"Begins a region."),
            mark::<REGION, false>(c"end_region", c"Ends the region with this name."),
        ],
    ),
    (
        "phase",
        [
            mark::<PHASE, true>(c"begin_phase", c"Begins a large region that is still measured under level=phase."),
            mark::<PHASE, false>(c"end_phase", c"Ends the phase with this name."),
        ],
    ),
    (
        "comm_region",
        [
            mark::<COMMUNICATION, true>(c"begin_comm_region", c"Begins a region of communication."),
            mark::<COMMUNICATION, false>(c"end_comm_region", c"Ends the region of communication with this name."),
        ],
    ),
];

fn function<'py>(definition: &'static PyMethodDef, owner: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let definition = std::ptr::from_ref(definition).cast_mut();
    // SAFETY: the definition lasts, and the call returns a new reference or sets an error.
    unsafe {
        Bound::from_owned_ptr_or_err(
            owner.py(),
            ffi::PyCFunction_NewEx(definition, owner.as_ptr(), std::ptr::null_mut()),
        )
    }
}

/// Adds `begin_region` and its siblings.
pub fn add_marks(module: &Bound<'_, PyModule>) -> PyResult<()> {
    for mark in MARKS.iter().flat_map(|(_, pair)| pair) {
        let function = function(&mark.free, module)?;
        module.setattr(function.getattr("__name__")?.extract::<String>()?, function)?;
    }
    Ok(())
}

/// The begin and the end of one region, as functions that need no argument.
#[pyfunction]
pub fn marks<'py>(name: &Bound<'py, PyAny>, annotation_type: &str) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
    let wrong =
        || PyValueError::new_err(format!("annotation_type is region, phase or comm_region, not {annotation_type}"));
    let (_, [begin, end]) = MARKS.iter().find(|(kind, _)| *kind == annotation_type).ok_or_else(wrong)?;
    bytes(name)?;
    Ok((function(&begin.bound, name)?, function(&end.bound, name)?))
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
    // SAFETY: a null name means the innermost.
    unsafe { abi::cali_impl_end_loop(std::ptr::null(), 0) };
}
