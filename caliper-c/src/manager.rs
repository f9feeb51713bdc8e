//! `cali_ConfigManager`. The layouts are those that programs put on their stacks. One thread uses a manager at a time.

use std::ffi::{CString, c_char, c_int, c_long, c_void};

use caliper::{ConfigError, ConfigManager, guarded, reference};

use crate::convert::{Sink, send, text};

/// What a capsule holds.
const MANAGER: c_int = 1;
const MESSAGE: c_int = 2;

#[repr(C)]
pub struct Capsule {
    address: *mut c_void,
    holds: c_int,
}

#[repr(C)]
pub struct Array {
    owner: Capsule,
    base: *const c_char,
    element_type: c_int,
    element_length: usize,
    size: usize,
    rank: c_int,
    shape: [c_long; 7],
}

struct Managed {
    manager: ConfigManager,
    error: Option<ConfigError>,
}

/// Calls `act`, and keeps the error that it returns.
unsafe fn with<R>(capsule: Option<&Capsule>, act: impl FnOnce(&mut Managed) -> Result<R, ConfigError>) -> Option<R> {
    // SAFETY: the caller has a capsule from `cali_ConfigManager_new`.
    let managed = unsafe { capsule?.address.cast::<Managed>().as_mut() }?;
    guarded(|| act(managed).map_err(|error| managed.error = Some(error)).ok()).flatten()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_new(capsule: *mut Capsule) -> *mut Capsule {
    if !capsule.is_null() {
        let managed = guarded(|| Box::into_raw(Box::new(Managed { manager: ConfigManager::new(), error: None })));
        // SAFETY: the caller has room for a capsule.
        unsafe { capsule.write(Capsule { address: managed.unwrap_or_default().cast(), holds: MANAGER }) };
    }
    capsule
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_SHROUD_memory_destructor(capsule: Option<&mut Capsule>) {
    let Some(capsule) = capsule.filter(|capsule| !capsule.address.is_null()) else { return };
    let address = std::mem::take(&mut capsule.address);
    // SAFETY: the address came from `into_raw` for the type that the capsule says.
    guarded(|| unsafe {
        match std::mem::take(&mut capsule.holds) {
            MANAGER => drop(Box::from_raw(address.cast::<Managed>())),
            MESSAGE => drop(CString::from_raw(address.cast())),
            _ => {}
        }
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_delete(capsule: Option<&mut Capsule>) {
    // SAFETY: as for the caller.
    unsafe { cali_SHROUD_memory_destructor(capsule) };
}

/// Functions whose other arguments are C strings.
macro_rules! methods {
    ($($function:ident($manager:ident $(, $argument:ident)*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(clippy::unit_arg, reason = "not every method can fail")]
        pub unsafe extern "C" fn $function(capsule: Option<&Capsule>, $($argument: *const c_char),*) {
            // SAFETY: the caller has a capsule and C strings.
            unsafe {
                with(capsule, |Managed { manager: $manager, .. }| {
                    $(let $argument = &*text($argument);)*
                    $body
                })
            };
        }
    )*};
}

methods! {
    cali_ConfigManager_add(manager, config) = manager.add(config);
    cali_ConfigManager_add_config_spec(manager, spec) = manager.add_recipe_spec(spec);
    cali_ConfigManager_add_option_spec(manager, spec) = manager.add_option_spec(spec);
    cali_ConfigManager_set_default_parameter(manager, option, value) = Ok(manager.set_default(None, option, value));
    cali_ConfigManager_set_default_parameter_for_config(manager, recipe, option, value) =
        Ok(manager.set_default(Some(recipe), option, value));
    cali_ConfigManager_start(manager) = Ok(manager.start());
    cali_ConfigManager_stop(manager) = Ok(manager.stop());
    cali_ConfigManager_flush(manager) = Ok(manager.flush());
    cali_impl_manager_load(manager, file) = manager.load(file);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_error(capsule: Option<&Capsule>) -> bool {
    // SAFETY: as for the caller.
    unsafe { with(capsule, |managed| Ok(managed.error.is_some())) }.unwrap_or(false)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_error_msg_bufferify(capsule: Option<&Capsule>, array: *mut Array) {
    const OTHER_TYPE: c_int = 32;
    let message =
        |managed: &mut Managed| Ok(CString::new(managed.error.as_ref().map(ToString::to_string).unwrap_or_default()));
    // SAFETY: the caller has a capsule, and room for an array.
    unsafe {
        let message = with(capsule, message).and_then(Result::ok).unwrap_or_default();
        if !array.is_null() {
            let (element_length, base) = (message.count_bytes(), message.into_raw());
            let owner = Capsule { address: base.cast(), holds: MESSAGE };
            array.write(Array {
                owner,
                base,
                element_type: OTHER_TYPE,
                element_length,
                size: 1,
                rank: 0,
                shape: [0; 7],
            });
        }
    }
}

/// Functions for the C++ header that take one C string, and send any number of strings back.
macro_rules! questions {
    ($($function:ident($manager:ident, $argument:ident) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(capsule: Option<&Capsule>, $argument: *const c_char, sink: Sink, context: *mut c_void) {
            // SAFETY: the caller has a capsule, a C string, and a function that takes its context.
            unsafe {
                let answers: Option<Vec<String>> = with(capsule, |Managed { manager: $manager, .. }| {
                    let $argument = &*text($argument);
                    Ok($body.into_iter().collect())
                });
                answers.iter().flatten().for_each(|answer| send(sink, context, answer.as_bytes()));
            }
        }
    )*};
}

questions! {
    cali_impl_manager_add_with_extra(manager, config) =
        manager.add_with_extra(config)?.into_iter().flat_map(|(name, value)| [name, value]);
    cali_impl_manager_check(manager, config) = manager.check(config, false).err().map(|error| error.to_string());
    cali_impl_manager_check_with_extra(manager, config) = manager.check(config, true).err().map(|error| error.to_string());
    cali_impl_manager_recipes(manager, _unused) = manager.recipes().map(|(name, _)| name.to_owned());
    cali_impl_manager_description(manager, name) =
        manager.recipes().find(|(known, _)| *known == name).map(|(_, description)| description.to_owned());
    cali_impl_manager_documentation(manager, name) = reference::recipe(manager, name);
}
