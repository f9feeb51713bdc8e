//! The functions of libcaliper that Python needs. Its headers document them.

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};

pub type Id = u64;

pub const INVALID_ID: Id = Id::MAX;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Variant([u64; 2]);

#[repr(C)]
#[derive(Default)]
pub struct Capsule {
    address: usize,
    holds: c_int,
}

#[repr(C)]
#[derive(Default)]
pub struct Message {
    pub owner: Capsule,
    pub text: *const c_char,
    element_type: c_int,
    length: usize,
    size: usize,
    rank: c_int,
    shape: [c_long; 7],
}

pub type Sink = unsafe extern "C" fn(context: *mut c_void, text: *const u8, length: usize);
pub type Question = unsafe extern "C" fn(manager: &Capsule, text: *const c_char, sink: Sink, context: *mut c_void);

unsafe extern "C" {
    pub safe fn cali_init();
    pub safe fn cali_pause();
    pub safe fn cali_resume();
    pub safe fn cali_is_initialized() -> c_int;
    pub safe fn cali_caliper_version() -> *const c_char;
    pub safe fn cali_flush(options: c_int);
    pub safe fn cali_impl_finish(signal: c_int);
    pub fn cali_config_preset(name: *const c_char, value: *const c_char);

    pub fn cali_impl_begin(kind: c_uint, name: *const u8, length: usize);
    pub fn cali_impl_end(kind: c_uint, name: *const u8, length: usize);
    pub fn cali_impl_end_loop(name: *const c_char, length: usize);
    pub fn cali_impl_begin_loop(name: *const c_char) -> Id;

    pub safe fn cali_impl_context_new() -> *mut c_void;
    pub fn cali_impl_context_enter(context: *mut c_void);
    pub safe fn cali_leave_context();
    pub fn cali_impl_context_delete(context: *mut c_void);
    pub safe fn cali_impl_task_new() -> *mut c_void;
    pub fn cali_impl_task_resume(task: *mut c_void);
    pub fn cali_impl_task_suspend(task: *mut c_void);
    pub fn cali_impl_task_delete(task: *mut c_void);
    pub safe fn cali_impl_set_in_main_task(is_running: bool);
    pub safe fn cali_impl_generator_new() -> *mut c_void;
    pub fn cali_impl_generator_resume(generator: *mut c_void);
    pub fn cali_impl_generator_suspend(generator: *mut c_void);
    pub fn cali_impl_generator_delete(generator: *mut c_void);

    pub fn cali_create_attribute(name: *const c_char, value_type: c_uint, properties: c_int) -> Id;
    pub fn cali_find_attribute(name: *const c_char) -> Id;
    pub safe fn cali_attribute_name(attribute: Id) -> *const c_char;
    pub safe fn cali_attribute_type(attribute: Id) -> c_uint;
    pub safe fn cali_attribute_properties(attribute: Id) -> c_int;

    pub safe fn cali_make_variant_from_bool(value: bool) -> Variant;
    pub safe fn cali_make_variant_from_int64(value: i64) -> Variant;
    pub safe fn cali_make_variant_from_uint(value: u64) -> Variant;
    pub safe fn cali_make_variant_from_double(value: f64) -> Variant;
    pub fn cali_make_variant(value_type: c_uint, data: *const u8, size: usize) -> Variant;
    pub safe fn cali_variant_get_type(variant: Variant) -> c_uint;
    pub fn cali_impl_begin_value(channel: Id, attribute: Id, value: Variant);
    pub fn cali_impl_set_value(channel: Id, attribute: Id, value: Variant);
    pub safe fn cali_end(attribute: Id);
    pub fn cali_end_byname(name: *const c_char);

    pub fn cali_SHROUD_memory_destructor(capsule: &mut Capsule);
    pub safe fn cali_ConfigManager_new(manager: &mut Capsule) -> *mut Capsule;
    pub fn cali_ConfigManager_add(manager: &Capsule, config: *const c_char);
    pub fn cali_ConfigManager_add_config_spec(manager: &Capsule, spec: *const c_char);
    pub fn cali_ConfigManager_add_option_spec(manager: &Capsule, spec: *const c_char);
    pub fn cali_impl_manager_load(manager: &Capsule, file: *const c_char);
    pub fn cali_ConfigManager_set_default_parameter(manager: &Capsule, option: *const c_char, value: *const c_char);
    pub fn cali_ConfigManager_set_default_parameter_for_config(
        manager: &Capsule,
        recipe: *const c_char,
        option: *const c_char,
        value: *const c_char,
    );
    pub fn cali_ConfigManager_error(manager: &Capsule) -> bool;
    pub fn cali_ConfigManager_error_msg_bufferify(manager: &Capsule, message: &mut Message);
    pub fn cali_ConfigManager_start(manager: &Capsule);
    pub fn cali_ConfigManager_stop(manager: &Capsule);
    pub fn cali_ConfigManager_flush(manager: &Capsule);
    pub fn cali_impl_manager_check(manager: &Capsule, config: *const c_char, sink: Sink, context: *mut c_void);
    pub fn cali_impl_manager_recipes(manager: &Capsule, unused: *const c_char, sink: Sink, context: *mut c_void);
    pub fn cali_impl_manager_documentation(manager: &Capsule, name: *const c_char, sink: Sink, context: *mut c_void);
}
