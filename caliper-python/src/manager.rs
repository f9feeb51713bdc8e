//! `cali_ConfigManager`. Each method borrows it exclusively, so one thread uses it at a time.

use std::ffi::{CStr, c_void};

use pyo3::prelude::*;

use crate::abi::{self, Capsule, Message, Question};
use crate::text::{Text, copied};

/// What `pycaliper.config_manager.ConfigManager` is made of.
#[pyclass]
pub struct Manager(Capsule);

impl Manager {
    fn ask(&mut self, question: Question, text: &CStr) -> Vec<String> {
        unsafe extern "C" fn collect(answers: *mut c_void, text: *const u8, length: usize) {
            // SAFETY: the context is the list below, and the library has that many bytes.
            let (answers, text) =
                unsafe { (&mut *answers.cast::<Vec<String>>(), std::slice::from_raw_parts(text, length)) };
            answers.push(String::from_utf8_lossy(text).into_owned());
        }
        let mut answers = Vec::<String>::new();
        // SAFETY: the capsule holds a manager, and the sink fits its context.
        unsafe { question(&self.0, text.as_ptr(), collect, (&raw mut answers).cast()) };
        answers
    }
}

impl Drop for Manager {
    fn drop(&mut self) {
        // SAFETY: the capsule holds a manager.
        unsafe { abi::cali_SHROUD_memory_destructor(&mut self.0) };
    }
}

/// The class, with methods that pass their arguments on as C strings.
macro_rules! methods {
    ($($method:ident($($argument:ident),*) = $function:ident;)*) => {
        #[pymethods]
        impl Manager {
            #[new]
            fn new() -> Manager {
                let mut capsule = Capsule::default();
                abi::cali_ConfigManager_new(&mut capsule);
                Manager(capsule)
            }

            $(fn $method(&mut self, $($argument: Text),*) {
                // SAFETY: the capsule holds a manager, and the arguments are C strings.
                unsafe { abi::$function(&self.0, $($argument.0.as_ptr()),*) }
            })*

            fn error(&mut self) -> Option<String> {
                let mut message = Message::default();
                // SAFETY: the capsule holds a manager, and the message is freed after it is copied.
                unsafe {
                    abi::cali_ConfigManager_error_msg_bufferify(&self.0, &mut message);
                    let text = copied(message.text);
                    abi::cali_SHROUD_memory_destructor(&mut message.owner);
                    abi::cali_ConfigManager_error(&self.0).then_some(text)
                }
            }

            fn check(&mut self, config: Text) -> Option<String> {
                self.ask(abi::cali_impl_manager_check, &config.0).pop()
            }

            fn recipes(&mut self) -> Vec<String> {
                self.ask(abi::cali_impl_manager_recipes, c"")
            }

            fn documentation(&mut self, recipe: Text) -> String {
                self.ask(abi::cali_impl_manager_documentation, &recipe.0).concat()
            }
        }
    };
}

methods! {
    add(config) = cali_ConfigManager_add;
    add_config_spec(spec) = cali_ConfigManager_add_config_spec;
    add_option_spec(spec) = cali_ConfigManager_add_option_spec;
    load(file) = cali_impl_manager_load;
    set_default(option, value) = cali_ConfigManager_set_default_parameter;
    set_recipe_default(recipe, option, value) = cali_ConfigManager_set_default_parameter_for_config;
    start() = cali_ConfigManager_start;
    stop() = cali_ConfigManager_stop;
    flush() = cali_ConfigManager_flush;
}
