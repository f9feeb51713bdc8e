//! Contexts, and the proxy that tells the library of each step of a coroutine or a generator.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{ffi, intern};

use crate::abi;

/// An object of libcaliper, or null once it has been deleted. Each of its functions takes null too.
struct Handle {
    object: AtomicPtr<c_void>,
    delete: unsafe extern "C" fn(*mut c_void),
}

impl Handle {
    fn new(object: *mut c_void, delete: unsafe extern "C" fn(*mut c_void)) -> Handle {
        Handle { object: object.into(), delete }
    }

    fn get(&self) -> *mut c_void {
        self.object.load(Ordering::Acquire)
    }

    /// Nobody else may be using it.
    unsafe fn delete(&self) {
        // SAFETY: the function is that of the object, which nobody finds again.
        unsafe { (self.delete)(self.object.swap(std::ptr::null_mut(), Ordering::AcqRel)) };
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: nobody else has it.
        unsafe { self.delete() };
    }
}

/// The regions that were open at some moment. In a `with` statement, new regions and the time lie inside them.
///
/// It stays valid after those have ended, and any number of threads can be in it at once.
#[pyclass(frozen, module = "pycaliper")]
pub struct Context(Handle);

/// The context of the calling thread or task. Take it where work is submitted, and enter it where that runs.
#[pyfunction]
pub fn current_context() -> Context {
    Context(Handle::new(abi::cali_impl_context_new(), abi::cali_impl_context_delete))
}

#[pymethods]
impl Context {
    fn __enter__(&self) {
        // SAFETY: it is a context.
        unsafe { abi::cali_impl_context_enter(self.0.get()) };
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) {
        abi::cali_leave_context();
    }

    /// Calls a function in it, as in `pool.submit(context.run, function, argument)`.
    #[pyo3(signature = (function, /, *arguments, **keywords))]
    fn run<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.__enter__();
        let result = function.call(arguments, keywords);
        abi::cali_leave_context();
        result
    }
}

/// The regions of one generator. In a `with` statement they are open.
#[pyclass(module = "pycaliper._native")]
pub struct Generator(Handle);

#[pymethods]
impl Generator {
    #[new]
    fn new() -> Generator {
        Generator(Handle::new(abi::cali_impl_generator_new(), abi::cali_impl_generator_delete))
    }

    fn __enter__(&mut self) {
        // SAFETY: it is a generator, and is borrowed mutably.
        unsafe { abi::cali_impl_generator_resume(self.0.get()) };
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&mut self, _exception: &Bound<'_, PyTuple>) {
        // SAFETY: as above.
        unsafe { abi::cali_impl_generator_suspend(self.0.get()) };
    }
}

thread_local! {
    /// The innermost [`Steps`] of a task that this thread is in a step of.
    static RUNNING: Cell<*mut ffi::PyObject> = const { Cell::new(std::ptr::null_mut()) };
}

/// The proxy of the task that the calling thread is running, if it has one.
#[pyfunction]
pub fn running_task(python: Python<'_>) -> Option<Bound<'_, PyAny>> {
    // SAFETY: the step that has set it is still under way, and has a reference.
    unsafe { Bound::from_borrowed_ptr_or_opt(python, RUNNING.get()) }
}

/// Stands for a coroutine or a generator, and runs each of its steps with its own regions. It adds no frame to a traceback.
#[pyclass(frozen, subclass, weakref, module = "pycaliper._native")]
pub struct Steps {
    /// What it stands for.
    #[pyo3(get, name = "__wrapped__")]
    inner: Py<PyAny>,
    is_task: bool,
    /// Only a step uses it, and only one step is under way at a time.
    handle: Handle,
    is_running: AtomicBool,
    has_run: AtomicBool,
    /// Whether it shares the thread's regions. Its handle is null then.
    is_main: AtomicBool,
}

impl Steps {
    fn step<'py>(
        own: &Bound<'py, Steps>,
        act: impl FnOnce(&Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Steps { inner, is_task, handle, is_running, has_run, is_main } = own.get();
        // Python refuses that step.
        if is_running.swap(true, Ordering::Acquire) {
            return act(inner.bind(own.py()));
        }
        let [resume, suspend] = match is_task {
            true => [abi::cali_impl_task_resume, abi::cali_impl_task_suspend],
            false => [abi::cali_impl_generator_resume, abi::cali_impl_generator_suspend],
        };
        has_run.store(true, Ordering::Relaxed);
        let set_in_main_task = |is_inside| {
            if is_main.load(Ordering::Relaxed) {
                abi::cali_impl_set_in_main_task(is_inside);
            }
        };
        set_in_main_task(true);
        let around = RUNNING.replace(if *is_task { own.as_ptr() } else { RUNNING.get() });
        // SAFETY: the functions are those of the handle's object, and no other step is under way.
        let result = unsafe {
            resume(handle.get());
            let result = act(inner.bind(own.py()));
            // Any exception ends a coroutine, as its return does. Deleting a task also leaves it.
            if result.is_ok() || !is_task {
                suspend(handle.get());
            }
            if result.is_err() {
                handle.delete();
            }
            result
        };
        RUNNING.set(around);
        set_in_main_task(false);
        is_running.store(false, Ordering::Release);
        result
    }
}

#[pymethods]
impl Steps {
    /// A task lies inside the current context. A generator's regions lie inside those of whoever resumes it.
    #[new]
    fn new(inner: Py<PyAny>, is_task: bool) -> Steps {
        let handle = match is_task {
            true => Handle::new(abi::cali_impl_task_new(), abi::cali_impl_task_delete),
            false => Handle::new(abi::cali_impl_generator_new(), abi::cali_impl_generator_delete),
        };
        Steps { inner, is_task, handle, is_running: false.into(), has_run: false.into(), is_main: false.into() }
    }

    /// Lets a task that has yet to run share the regions of the thread that runs it.
    fn make_main(&self) {
        if !self.is_running.swap(true, Ordering::Acquire) {
            if !self.has_run.load(Ordering::Relaxed) {
                // SAFETY: no step is under way, or can begin.
                unsafe { self.handle.delete() };
                self.is_main.store(true, Ordering::Relaxed);
            }
            self.is_running.store(false, Ordering::Release);
        }
    }

    fn send<'py>(own: &Bound<'py, Steps>, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        Steps::step(own, |inner| inner.call_method1(intern!(own.py(), "send"), (value,)))
    }

    #[pyo3(signature = (*exception))]
    fn throw<'py>(own: &Bound<'py, Steps>, exception: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
        Steps::step(own, |inner| inner.call_method1(intern!(own.py(), "throw"), exception))
    }

    fn close<'py>(own: &Bound<'py, Steps>) -> PyResult<Bound<'py, PyAny>> {
        Steps::step(own, |inner| inner.call_method0(intern!(own.py(), "close")))
    }

    fn __next__<'py>(own: &Bound<'py, Steps>) -> PyResult<Bound<'py, PyAny>> {
        Steps::send(own, own.py().None().bind(own.py()))
    }

    fn __iter__(own: Bound<'_, Steps>) -> Bound<'_, Steps> {
        own
    }

    fn __await__(own: Bound<'_, Steps>) -> Bound<'_, Steps> {
        own
    }

    /// Puts what it stands for behind it in the garbage collector's list, so that a cycle's finalizers come in that order.
    fn finalize_first(&self, python: Python<'_>) {
        let inner = self.inner.bind(python).as_ptr();
        // SAFETY: the object is alive, and is tracked again at once.
        unsafe {
            if ffi::PyObject_GC_IsTracked(inner) == 1 {
                ffi::PyObject_GC_UnTrack(inner.cast());
                ffi::PyObject_GC_Track(inner.cast());
            }
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.inner)
    }
}
