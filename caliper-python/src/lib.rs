//! `pycaliper._native`. It calls `libcaliper.so`, so that Python shares one runtime with the compiled code of its process.

mod abi;
mod manager;
mod regions;
mod tasks;
mod text;
mod values;

/// The compiled part of pycaliper.
#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    use crate::abi;
    #[pymodule_export]
    use crate::manager::Manager;
    #[pymodule_export]
    use crate::regions::{begin_loop, end_loop, marks};
    #[pymodule_export]
    use crate::tasks::{Context, Generator, Steps, current_context, running_task};
    use crate::text::{Text, copied};
    #[pymodule_export]
    use crate::values::{
        attribute_for, begin, create_attribute, describe_attribute, end, end_byname, find_attribute, set,
    };

    #[pymodule_init]
    fn complete(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::regions::add_marks(module)
    }

    /// Starts the library and the channels that the environment configures. The first annotation does this too.
    #[pyfunction]
    fn init() {
        abi::cali_init();
    }

    /// Stops collecting, on every thread, until `resume`. The time in between is charged to no region.
    #[pyfunction]
    fn pause() {
        abi::cali_pause();
    }

    /// Goes on collecting after `pause`, or starts to with the option `selected_regions`.
    #[pyfunction]
    fn resume() {
        abi::cali_resume();
    }

    /// Whether the library has started.
    #[pyfunction]
    fn is_initialized() -> bool {
        abi::cali_is_initialized() != 0
    }

    /// Writes the output of the channels that the environment configured, and goes on measuring.
    #[pyfunction]
    fn flush() {
        abi::cali_flush(0);
    }

    /// Writes the output as the end of the program would, before an end by this signal, or with 0 by `os._exit`.
    #[pyfunction]
    fn finish(signal: i32) {
        abi::cali_impl_finish(signal);
    }

    #[pyfunction]
    fn preset(name: Text, value: Text) {
        // SAFETY: both are C strings.
        unsafe { abi::cali_config_preset(name.0.as_ptr(), value.0.as_ptr()) };
    }

    #[pyfunction]
    fn version() -> String {
        // SAFETY: it is a C string that is never freed.
        unsafe { copied(abi::cali_caliper_version()) }
    }
}
