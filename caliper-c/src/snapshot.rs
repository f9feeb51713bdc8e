//! Snapshots that the program triggers or reads itself.
//!
//! A pulled snapshot is the count of its entries and then their numbers, each in groups of seven bits, low ones first.

use std::ffi::{c_char, c_int, c_void};

use caliper::{AsyncEvent, Channel, Snapshot, guarded};

use crate::attribute::pairs;
use crate::convert::{Id, array, bytes, channel, id};
use crate::variant::Variant;

type Visitor = Option<unsafe extern "C" fn(context: *mut c_void, attribute: Id, value: Variant) -> c_int>;

pub fn packed(number: u64) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
    rests.map(|rest| rest as u8 & 0x7F | if rest > 0x7F { 0x80 } else { 0 })
}

/// Reads the number at `position`, and advances that.
pub unsafe fn unpacked(buffer: *const u8, position: &mut usize) -> u64 {
    let mut number = 0;
    for shift in (0..64).step_by(7).take_while(|_| !buffer.is_null()) {
        // SAFETY: the caller has a whole number there.
        let byte = unsafe { buffer.add(*position).read() };
        (number, *position) = (number | u64::from(byte & 0x7F) << shift, *position + 1);
        if byte < 0x80 {
            break;
        }
    }
    number
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_push_snapshot(_scope: c_int, count: c_int, ids: *const Id, values: *const Variant) {
    // SAFETY: the caller has the two arrays.
    caliper::push_snapshot(unsafe { pairs(count, ids, values) });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_channel_push_snapshot(
    channel_id: Id,
    _scope: c_int,
    count: c_int,
    ids: *const Id,
    values: *const Variant,
) {
    // SAFETY: the caller has the two arrays.
    channel(channel_id).iter().for_each(|channel| channel.push_snapshot(unsafe { pairs(count, ids, values) }));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_channel_pull_snapshot(
    channel_id: Id,
    _scope: c_int,
    size: usize,
    buffer: *mut u8,
) -> usize {
    let pull = || {
        let Snapshot(entries) = channel(channel_id)?.pull_snapshot();
        let bytes: Vec<_> =
            packed(entries.len() as u64).chain(entries.into_iter().flatten().flat_map(packed)).collect();
        // A buffer that is too small is left with an empty snapshot.
        let fitting = if bytes.len() <= size { &bytes[..] } else { &[0][..size.min(1)] };
        if !buffer.is_null() {
            // SAFETY: the caller has `size` bytes.
            unsafe { buffer.copy_from_nonoverlapping(fitting.as_ptr(), fitting.len()) };
        }
        Some(bytes.len())
    };
    guarded(pull).flatten().unwrap_or(0)
}

unsafe fn entries(buffer: *const u8, read: Option<&mut usize>) -> Vec<(Id, Variant)> {
    let mut position = 0;
    // SAFETY: the caller has what `cali_channel_pull_snapshot` wrote.
    let mut next = || unsafe { unpacked(buffer, &mut position) };
    let entries = guarded(|| exported(&Snapshot((0..next()).map(|_| [next(), next(), next()]).collect())));
    if let Some(read) = read {
        *read += position;
    }
    entries.unwrap_or_default()
}

fn exported(snapshot: &Snapshot) -> Vec<(Id, Variant)> {
    snapshot.values().into_iter().map(|(attribute, value)| (id(attribute), value.into())).collect()
}

/// The program's function runs outside the library, so it may do anything.
unsafe fn visit(entries: impl IntoIterator<Item = (Id, Variant)>, visitor: Visitor, context: *mut c_void) {
    // SAFETY: the caller's function takes its own context.
    visitor.map(|visitor| entries.into_iter().all(|(id, value)| unsafe { visitor(context, id, value) } != 0));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_unpack_snapshot(
    buffer: *const u8,
    read: Option<&mut usize>,
    visitor: Visitor,
    context: *mut c_void,
) {
    // SAFETY: as for the caller.
    unsafe { visit(entries(buffer, read), visitor, context) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_find_all_in_snapshot(
    buffer: *const u8,
    wanted: Id,
    read: Option<&mut usize>,
    visitor: Visitor,
    context: *mut c_void,
) {
    // SAFETY: as for the caller.
    unsafe { visit(entries(buffer, read).into_iter().filter(|(id, _)| is_meant(wanted, *id)), visitor, context) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_find_first_in_snapshot(
    buffer: *const u8,
    wanted: Id,
    read: Option<&mut usize>,
) -> Variant {
    // SAFETY: as for the caller.
    unsafe { entries(buffer, read) }
        .into_iter()
        .find(|(id, _)| is_meant(wanted, *id))
        .map(|(_, value)| value)
        .unwrap_or_default()
}

fn is_meant(wanted: Id, present: Id) -> bool {
    crate::convert::attribute(wanted).includes(crate::convert::attribute(present))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_visit_globals(channel_id: Id, visitor: Visitor, context: *mut c_void) {
    let globals = || Channel::find(channel_id).map_or_else(caliper::globals, |channel| channel.globals());
    // SAFETY: as for the caller.
    unsafe { visit(guarded(|| exported(&globals())).unwrap_or_default(), visitor, context) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_visit_snapshot(channel_id: Id, visitor: Visitor, context: *mut c_void) {
    let entries = guarded(|| Some(exported(&channel(channel_id)?.pull_snapshot())));
    // SAFETY: as for the caller.
    unsafe { visit(entries.flatten().unwrap_or_default(), visitor, context) };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_push_async(count: c_int, ids: *const Id, values: *const Variant) {
    // SAFETY: the caller has the two arrays.
    caliper::push_async_event(unsafe { pairs(count, ids, values) });
}

/// `cali_impl_async`. The name is null unless it has begun.
#[repr(C)]
pub struct Begun {
    name: *const u8,
    length: usize,
    began: u64,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_async_begin(name: *const c_char, event: &mut Begun) {
    // SAFETY: the caller has a C string.
    if let Some(AsyncEvent { name, began }) = unsafe { bytes(name) }.map(AsyncEvent::begin) {
        *event = Begun { name: name.as_ptr(), length: name.len(), began };
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_async_end(event: &Begun) {
    if !event.name.is_null() {
        // SAFETY: the name is the library's copy, which is never freed.
        AsyncEvent { name: unsafe { array(event.name, event.length) }, began: event.began }.end();
    }
}
