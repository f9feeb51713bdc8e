//! Settings, channels and flushes.

use std::ffi::{c_char, c_int, c_void};

use caliper::{Channel, ChannelOptions, on_own_stack};
use caliper_core::warn;

use crate::convert::{INVALID_ID, Id, Sink, channel, send, text};

const CLEAR_BUFFERS: c_int = 1;
const LEAVE_INACTIVE: c_int = 1;
const ALLOW_READ_ENV: c_int = 2;

pub type ConfigSet = Vec<(String, String)>;

#[unsafe(no_mangle)]
pub extern "C" fn cali_caliper_version() -> *const c_char {
    static VERSION: [u8; caliper::VERSION.len() + 1] = {
        let mut bytes = [0; caliper::VERSION.len() + 1];
        bytes.split_at_mut(caliper::VERSION.len()).0.copy_from_slice(caliper::VERSION.as_bytes());
        bytes
    };
    VERSION.as_ptr().cast()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_init() {
    caliper::init();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_finish(signal: c_int) {
    caliper::finish(Some(signal).filter(|signal| *signal != 0));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_pause() {
    caliper::pause();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_resume() {
    caliper::resume();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_is_initialized() -> c_int {
    caliper::is_initialized().into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_config_preset(name: *const c_char, value: *const c_char) {
    // SAFETY: the caller has two C strings.
    on_own_stack(|| unsafe { caliper::preset(&text(name), &text(value)) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_config_set(name: *const c_char, value: *const c_char) {
    // SAFETY: the caller has two C strings.
    on_own_stack(|| unsafe { caliper::set(&text(name), &text(value)) });
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_config_allow_read_env(allowed: c_int) {
    caliper::read_environment(allowed != 0);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_create_configset(list: *const [*const c_char; 2]) -> Option<Box<ConfigSet>> {
    // SAFETY: the caller has pairs of C strings, up to one with a null pointer.
    on_own_stack(|| unsafe {
        let pairs = (0..).take_while(|_| !list.is_null()).map(|position| list.add(position).read());
        let pairs = pairs.take_while(|pair| !pair.contains(&std::ptr::null()));
        Box::new(pairs.map(|[name, value]| (text(name).into_owned(), text(value).into_owned())).collect())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_delete_configset(set: Option<Box<ConfigSet>>) {
    on_own_stack(|| drop(set));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_configset_set(set: Option<&mut ConfigSet>, name: *const c_char, value: *const c_char) {
    // SAFETY: the caller has two C strings.
    on_own_stack(|| set.map(|set| unsafe { set.push((text(name).into_owned(), text(value).into_owned())) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_create_channel(name: *const c_char, flags: c_int, set: Option<&ConfigSet>) -> Id {
    let options =
        ChannelOptions { leave_inactive: flags & LEAVE_INACTIVE != 0, read_environment: flags & ALLOW_READ_ENV != 0 };
    // SAFETY: the caller has a C string.
    let create = || Channel::create(&unsafe { text(name) }, set.into_iter().flatten().cloned(), options);
    on_own_stack(create).flatten().map_or(INVALID_ID, |channel| channel.id())
}

macro_rules! with_channel {
    ($($function:ident = $act:expr;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $function(id: Id) {
            on_own_stack(|| channel(id).map($act));
        }
    )*};
}

with_channel! {
    cali_delete_channel = Channel::delete;
    cali_impl_channel_close = Channel::close;
    cali_activate_channel = |channel| channel.start();
    cali_deactivate_channel = |channel| channel.stop();
    cali_impl_channel_clear = |channel| channel.clear();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_channel_is_active(id: Id) -> c_int {
    channel(id).is_some_and(|channel| channel.is_active()).into()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_flush(options: c_int) {
    caliper::flush(options & CLEAR_BUFFERS != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_channel_flush(id: Id, options: c_int) {
    on_own_stack(|| channel(id).map(|channel| channel.flush(options & CLEAR_BUFFERS != 0)));
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_channel_from(least: Id) -> Id {
    on_own_stack(|| Channel::all().iter().map(Channel::id).find(|&id| id >= least)).flatten().unwrap_or(INVALID_ID)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_channel_name(id: Id, sink: Sink, context: *mut c_void) {
    // SAFETY: as for the caller.
    channel(id).iter().for_each(|channel| unsafe { send(sink, context, channel.name().as_bytes()) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_channel_describe(id: Id, name: *const c_char, value: *const c_char) {
    // SAFETY: the caller has two C strings.
    on_own_stack(|| channel(id).map(|channel| unsafe { channel.describe(&text(name), &*text(value)) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_write_report(
    id: Id,
    query: *const c_char,
    options: c_int,
    sink: Sink,
    context: *mut c_void,
) {
    let mut report = Vec::new();
    // SAFETY: the caller has a C string, and a function that takes its context.
    unsafe {
        let write = |channel: Channel| channel.write_report(&text(query), options & CLEAR_BUFFERS != 0, &mut report);
        on_own_stack(|| channel(id).map(write)?.inspect_err(|error| warn!("write_report_for_query: {error}")).ok());
        send(sink, context, &report);
    }
}
