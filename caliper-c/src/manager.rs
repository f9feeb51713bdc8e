//! `cali_ConfigManager`. One thread uses a manager at a time.

use std::ffi::{c_char, c_int, c_void};

use caliper::{ConfigManager, Recipe, on_own_stack, reference};
use caliper_core::warn;

use crate::capsule::{Capsule, Message};
use crate::convert::{Sink, send, text};

const ALLOW_EXTRA: c_int = 1;
const ONLY_CHECK: c_int = 2;
const KEEP_KNOWN: c_int = 4;
const ONLY_WARN: c_int = 8;

#[derive(Default)]
struct Managed {
    manager: ConfigManager,
    error: Option<String>,
}

unsafe fn with<R>(capsule: Option<&Capsule>, act: impl FnOnce(&mut Managed) -> R) -> Option<R> {
    // SAFETY: the caller has a capsule from `cali_ConfigManager_new`.
    unsafe { Capsule::object(capsule) }.and_then(|managed| on_own_stack(|| act(managed)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_new(capsule: *mut Capsule) -> *mut Capsule {
    // SAFETY: as for the caller.
    unsafe { Capsule::fill(capsule, Managed::default) }
}

/// What a method returns.
trait Outcome {
    fn error(self) -> Option<String>;
}

impl Outcome for () {
    fn error(self) -> Option<String> {
        None
    }
}

impl<E: ToString> Outcome for Result<(), E> {
    fn error(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}

/// Functions whose other arguments are C strings. The manager keeps the latest error.
macro_rules! methods {
    ($($function:ident($manager:ident $(, $argument:ident)*) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(capsule: Option<&Capsule>, $($argument: *const c_char),*) {
            // SAFETY: the caller has a capsule and C strings.
            unsafe {
                with(capsule, |Managed { manager: $manager, error }| {
                    $(let $argument = &*text($argument);)*
                    *error = $body.error().or(error.take());
                })
            };
        }
    )*};
}

methods! {
    cali_ConfigManager_add(manager, config) = manager.add_known(config);
    cali_ConfigManager_add_config_spec(manager, spec) = manager.add_recipe_spec(spec);
    cali_ConfigManager_add_option_spec(manager, spec) = manager.add_option_spec(spec);
    cali_ConfigManager_set_default_parameter(manager, option, value) = manager.set_default(None, option, value);
    cali_ConfigManager_set_default_parameter_for_config(manager, recipe, option, value) =
        manager.set_default(Some(recipe), option, value);
    cali_ConfigManager_start(manager) = manager.start();
    cali_ConfigManager_stop(manager) = manager.stop();
    cali_ConfigManager_flush(manager) = manager.flush();
    cali_impl_manager_load(manager, file) = manager.load(file);
    cali_impl_manager_fail(_manager, message) = Err::<(), _>(message);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_error(capsule: Option<&Capsule>) -> bool {
    // SAFETY: as for the caller.
    unsafe { with(capsule, |managed| managed.error.is_some()) }.unwrap_or(false)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_ConfigManager_error_msg_bufferify(capsule: Option<&Capsule>, message: *mut Message) {
    // SAFETY: the caller has a capsule, and room for a message.
    unsafe {
        let error = with(capsule, |managed| managed.error.clone()).flatten().unwrap_or_default();
        on_own_stack(|| (!message.is_null()).then(|| message.write(Message::new(&error))));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_manager_read(
    capsule: Option<&Capsule>,
    config: *const c_char,
    flags: c_int,
    take: unsafe extern "C" fn(recipes: *mut c_void, recipe: Box<Recipe>),
    recipes: *mut c_void,
    sink: Sink,
    texts: *mut c_void,
) -> bool {
    let allows_extra = flags & ALLOW_EXTRA != 0;
    // SAFETY: the caller has a capsule, a C string, and functions that take their contexts.
    unsafe {
        let read = with(capsule, |Managed { manager, error }| match flags & (ONLY_CHECK | KEEP_KNOWN) {
            0 => manager.parse(&text(config), allows_extra),
            KEEP_KNOWN => manager.parse_known(&text(config)).inspect(|parsed| match flags & ONLY_WARN {
                0 => *error = parsed.unknown.first().map(ToString::to_string).or(error.take()),
                _ => parsed.unknown.iter().for_each(|unknown| warn!("{unknown}")),
            }),
            _ => manager.check(&text(config), allows_extra),
        });
        match read {
            Some(Ok(parsed)) => {
                parsed.recipes.into_iter().for_each(|recipe| take(recipes, Box::new(recipe)));
                let extra = parsed.extra.iter().flat_map(|(name, value)| [name, value]);
                extra.for_each(|text| send(sink, texts, text.as_bytes()));
                return true;
            }
            Some(Err(error)) => send(sink, texts, error.to_string().as_bytes()),
            None => {}
        }
    }
    false
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_manager_define(
    capsule: Option<&Capsule>,
    spec: *const c_char,
    sink: Sink,
    context: *mut c_void,
) {
    // SAFETY: the caller has a capsule, a C string, and a function that takes its context.
    unsafe {
        let names = with(capsule, |Managed { manager, error }| {
            manager.define_recipes(&text(spec)).map_err(|cause| *error = Some(cause.to_string())).unwrap_or_default()
        });
        names.iter().flatten().for_each(|name| send(sink, context, name.as_bytes()));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_define_global(
    spec: *const c_char,
    has_controller: bool,
    sink: Sink,
    context: *mut c_void,
) {
    // SAFETY: the caller has a C string, and a function that takes its context.
    unsafe {
        let names = on_own_stack(|| {
            let defined = ConfigManager::define_global_recipes(&text(spec), has_controller);
            defined.map_err(|error| warn!("add_global_config_specs: {error}")).unwrap_or_default()
        });
        names.iter().flatten().for_each(|name| send(sink, context, name.as_bytes()));
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_warn(message: *const c_char) {
    // SAFETY: the caller has a C string.
    on_own_stack(|| warn!("{}", unsafe { text(message) }));
}

/// Functions for the bindings that take one C string, and send any number of strings back.
macro_rules! questions {
    ($($function:ident($manager:ident, $argument:ident) = $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $function(
            capsule: Option<&Capsule>,
            $argument: *const c_char,
            sink: Sink,
            context: *mut c_void,
        ) {
            // SAFETY: the caller has a capsule, a C string, and a function that takes its context.
            unsafe {
                let answers: Option<Vec<String>> = with(capsule, |Managed { manager: $manager, .. }| {
                    let $argument = &*text($argument);
                    $body.into_iter().collect()
                });
                answers.iter().flatten().for_each(|answer| send(sink, context, answer.as_bytes()));
            }
        }
    )*};
}

questions! {
    cali_impl_manager_check(manager, config) = manager.check(config, false).err().map(|error| error.to_string());
    cali_impl_manager_recipes(manager, _unused) = manager.recipes().map(|(name, _)| name.to_owned());
    cali_impl_manager_description(manager, name) =
        manager.recipes().find(|(known, _)| *known == name).map(|(_, description)| description.to_owned());
    cali_impl_manager_documentation(manager, name) = reference::recipe(manager, name);
}
