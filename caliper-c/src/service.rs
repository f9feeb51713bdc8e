//! Services in C++, and the settings that they read.

use std::ffi::{c_char, c_int, c_void};

use caliper::{callbacks, guarded, on_own_stack};
use caliper_core::settings::parse_flag;
use caliper_core::warn;
use caliper_services::{RegionFilter, words};

use crate::convert::{Id, Sink, array, attribute, channel, send, text};

type Function = unsafe extern "C" fn();

/// The texts are made on a stack of ours, and sent on the program's.
unsafe fn send_all(make: impl FnOnce() -> Option<Vec<String>>, sink: Sink, context: *mut c_void) -> bool {
    let Some(texts) = on_own_stack(make).flatten() else { return false };
    // SAFETY: as for the caller.
    texts.iter().for_each(|text| unsafe { send(sink, context, text.as_bytes()) });
    guarded(|| drop(texts)).is_some()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_add_service(
    spec: *const c_char,
    run: unsafe extern "C" fn(Function, Id),
    function: Function,
) {
    // SAFETY: the caller has a C string, and `run` takes that function and catches all exceptions.
    on_own_stack(|| unsafe {
        callbacks::add_service(&text(spec), Box::leak(Box::new(move |channel| run(function, channel))))
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_service_spec(spec: *const c_char, sink: Sink, context: *mut c_void) {
    let read = || {
        // SAFETY: the caller has a C string.
        let (name, defaults) = callbacks::read_spec(&unsafe { text(spec) })?;
        Some(["name".to_owned(), name].into_iter().chain(defaults.into_iter().flat_map(<[String; 2]>::from)).collect())
    };
    // SAFETY: as for the caller.
    unsafe { send_all(read, sink, context) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_channel_settings(id: Id, sink: Sink, context: *mut c_void) {
    let read = || Some(callbacks::settings(&channel(id)?).flat_map(<[&str; 2]>::from).map(str::to_owned).collect());
    // SAFETY: as for the caller.
    unsafe { send_all(read, sink, context) };
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_attribute_includes(id: Id, other: Id) -> bool {
    attribute(id).includes(attribute(other))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_parse_flag(word: *const c_char) -> c_int {
    // SAFETY: the caller has a C string.
    guarded(|| parse_flag(&unsafe { text(word) })).flatten().map_or(-1, c_int::from)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_split_list(
    list: *const c_char,
    separators: *const c_char,
    sink: Sink,
    context: *mut c_void,
) -> bool {
    // SAFETY: the caller has two C strings, and a function that takes its context.
    unsafe { send_all(|| words::list(&text(separators), &text(list)), sink, context) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_filter_new(
    setting: *const c_char,
    list: *const c_char,
) -> Option<Box<RegionFilter>> {
    on_own_stack(|| {
        // SAFETY: the caller has two C strings.
        let (setting, list) = unsafe { (text(setting), text(list)) };
        let filter = (!list.trim().is_empty()).then(|| list.parse())?;
        filter.inspect_err(|error| warn!("{setting} is ignored: {error}")).ok().map(Box::new)
    })?
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_filter_matches(filter: &RegionFilter, name: *const c_char, length: usize) -> bool {
    // SAFETY: the caller has that many bytes.
    guarded(|| filter.matches(unsafe { array(name.cast(), length) })) == Some(true)
}

/// Unlike `cali_is_initialized`, it is true while the services of the first channels are registered.
#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_has_runtime() -> bool {
    callbacks::has_runtime()
}
