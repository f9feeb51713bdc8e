//! `Channel::events`: the way from a channel's subscription to the dispatcher in `ChannelEvents.h`.

use std::any::Any;
use std::ffi::{c_char, c_uint, c_void};

use caliper::{Channel, callbacks, guarded, inspect, on_own_stack};
use caliper_core::{Arguments, Callback, Subscriber, Subscription, log, warn};

use crate::convert::{INVALID_ID, Id, array, channel, text};
use crate::node::Entry;
use crate::tree::{attribute_id, extend_record, mirror};
use crate::variant::{Variant, variant};

/// `cali_impl_block`.
#[repr(C)]
#[derive(Default)]
pub struct Block {
    pub start: usize,
    pub label: *const c_char,
    pub element_size: usize,
    pub rank: usize,
    pub dimensions: *const usize,
    pub count: usize,
    pub attributes: *const Id,
    pub values: *const Variant,
}

/// `cali_impl_call`.
#[repr(C)]
pub struct Call<'a> {
    kind: c_uint,
    attribute: Id,
    value: Variant,
    block: *const Block,
    arguments: *mut Arguments<'a>,
}

type Dispatch = unsafe extern "C" fn(events: *mut c_void, call: &Call<'_>);

/// A channel's `ChannelEvents`.
struct Events {
    address: usize,
    dispatch: Dispatch,
}

impl Events {
    fn of(subscription: &Subscription) -> Option<&Events> {
        (&*subscription.subscriber as &dyn Any).downcast_ref()
    }

    fn dispatch(&self, callback: Callback, mut arguments: Arguments<'_>, block: *const Block) {
        let index = arguments.attribute.map(|attribute| caliper::Attribute::from_index(attribute.index));
        let (attribute, value) = (index.map_or(INVALID_ID, crate::convert::id), variant(arguments.value));
        let call = Call { kind: callback as c_uint, attribute, value, block, arguments: &raw mut arguments };
        // SAFETY: the function came with the object, which is never freed. It catches all exceptions.
        unsafe { (self.dispatch)(std::ptr::with_exposed_provenance_mut(self.address), &call) };
    }
}

impl Subscriber for Events {
    fn call(&self, callback: Callback, arguments: Arguments<'_>) {
        self.dispatch(callback, arguments, std::ptr::null());
    }
}

/// Shows a block of memory to one channel's callbacks, or with an invalid id to those of all.
#[inline]
pub fn tell_of_block(channel: Id, callback: Callback, block: &Block) {
    callbacks::for_each(callback, |subscription| {
        if let Some(events) = Events::of(subscription).filter(|_| [INVALID_ID, subscription.channel].contains(&channel))
        {
            subscription.run(callback, || events.dispatch(callback, Arguments::default(), block));
        }
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_channel_events(id: Id, offered: *mut c_void, dispatch: Option<Dispatch>) -> *mut c_void {
    let subscription = match dispatch {
        None => Channel::find(id).and_then(|channel| callbacks::subscription(&channel)),
        Some(dispatch) => channel(id).and_then(|channel| {
            callbacks::subscribe(&channel, || Box::new(Events { address: offered.expose_provenance(), dispatch }))
        }),
    };
    std::ptr::with_exposed_provenance_mut(subscription.and_then(Events::of).map_or(0, |events| events.address))
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_channel_connect(id: Id, kind: c_uint) {
    if let Some(subscription) = channel(id).and_then(|channel| callbacks::subscription(&channel)) {
        callbacks::connect(subscription, kind);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_call_entries(
    call: &Call<'_>,
    is_record: bool,
    entries: *mut Entry,
    room: usize,
) -> usize {
    // SAFETY: the call is under way.
    let record = unsafe { if is_record { (*call.arguments).record } else { (*call.arguments).info } };
    let fill = || {
        let tree = inspect::tree()?;
        let values = record.values().map(|(attribute, value)| Entry::of_runtime(attribute_id(tree, attribute), value));
        let all = record.nodes.iter().map(|&id| Entry::branch(mirror(tree, id))).chain(values);
        // SAFETY: the caller has that much room.
        all.take(room).enumerate().for_each(|(position, entry)| unsafe { entries.add(position).write(entry) });
        Some(record.nodes.len() + record.values().len())
    };
    guarded(fill).flatten().unwrap_or(0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_call_add_result(call: &Call<'_>, entries: *const Entry, count: usize) {
    // SAFETY: the call is under way, and the caller has the entries.
    guarded(|| unsafe {
        let (tree, results) = (inspect::tree()?, (*call.arguments).results.as_mut()?);
        results.add(|record| extend_record(tree, array(entries, count), record));
        Some(())
    });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_callback_warning(id: Id, message: *const c_char, detail: *const c_char) {
    on_own_stack(|| {
        // SAFETY: the caller has two C strings.
        let (message, detail) = unsafe { (text(message), text(detail)) };
        if let Some(channel) = Channel::find(id).filter(|_| log::is_first((id, &message))) {
            warn!("{}: {message}{detail}", channel.name());
        }
    });
}
