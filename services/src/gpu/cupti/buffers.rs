//! The buffers that CUPTI fills with records. CUPTI calls on any thread.
//!
//! It has one pair of callbacks for the whole process. So it may return a buffer that an earlier client has given it,
//! and a later client, such as PyTorch's profiler, takes all records from then on.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{Cause, tls, warn};
use hashbrown::HashMap;

use super::super::ledger::Ticket;
use super::library::{self, Pointer, Status};
use super::{DEVICE, records};
use crate::code::hooks::{Caught, Hook, hooks};

const WORDS: usize = 1 << 17;
/// If CUPTI has so many buffers it gets no more, and counts what it drops. It takes one for each launching thread.
const MOST: u64 = 512;
/// The version of CUDA 12.9. An earlier CUPTI can crash if it is refused a buffer.
const TAKES_REFUSAL: u32 = 27;

#[derive(Default)]
struct Buffers {
    /// By address. One without a ticket was asked for after the last flush.
    lent: HashMap<usize, (Vec<u64>, Option<Ticket>)>,
    spare: Vec<Vec<u64>>,
}

static BUFFERS: Lock<Option<Buffers>> = Lock::new(None);
/// One more than the ticket for the launches since the last flush, or 0.
static LAUNCHED: AtomicU64 = AtomicU64::new(0);
static IS_CUT_OFF: AtomicBool = AtomicBool::new(false);

/// Kineto first changes the clock, also for the records that are still to come.
pub(super) static TAKEOVER: &[&Hook] = hooks! {
    "cuptiActivityRegisterCallbacks" | "cuptiActivityRegisterTimestampCallback" => on_takeover;
};

fn with_buffers<R>(act: impl FnOnce(&mut Buffers) -> Option<R>) -> Option<R> {
    tls::guarded(|| act(BUFFERS.unless_abandoned()?.get_or_insert_default())).flatten()
}

/// Whether CUPTI gives no more records to this library.
#[inline]
pub(super) fn is_cut_off() -> bool {
    IS_CUT_OFF.load(Ordering::Relaxed)
}

pub(super) fn cut_off(why: &str) {
    if !IS_CUT_OFF.swap(true, Ordering::Relaxed) {
        warn!("{why}, so the work on NVIDIA's GPUs is not recorded from here on");
    }
}

fn on_takeover(call: Caught) -> usize {
    tls::on_own_stack(|| {
        if !is_cut_off() {
            DEVICE.state.drainer.drain(Cause::Request);
            cut_off("another profiler in the program, such as torch.profiler, has taken CUPTI's records");
        }
    });
    call.proceed()
}

/// After a launch. CUPTI need not have asked for a buffer yet, and without a promise it would not be flushed.
#[inline]
pub(super) fn expect_records() {
    if LAUNCHED.load(Ordering::Relaxed) == 0 {
        let ticket = DEVICE.expect();
        if LAUNCHED.compare_exchange(0, u64::from(ticket.0) + 1, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            tls::guarded(|| DEVICE.state.ledger.keep([Some(ticket)].into_iter()));
        }
    }
}

pub(super) fn flush(is_forced: bool) {
    let launched = LAUNCHED.swap(0, Ordering::Relaxed).checked_sub(1).map(|bits| Ticket(bits as u32));
    if let Some(cupti) = library::functions().filter(|_| !is_cut_off()) {
        // SAFETY: it takes flags.
        unsafe { (cupti.flush_all)(is_forced.into()) };
    }
    DEVICE.state.ledger.keep(launched.map(Some).into_iter());
}

pub(super) extern "C" fn provide(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    (*buffer, *size, *most_records) = (null_mut(), 0, 0);
    if DEVICE.state.ledger.open() >= MOST && library::version() >= TAKES_REFUSAL {
        return;
    }
    let ticket = (!DEVICE.state.drainer.has_exited()).then(|| DEVICE.expect());
    with_buffers(|buffers| {
        let mut words = buffers.spare.pop().unwrap_or_else(|| vec![0; WORDS]);
        (*buffer, *size) = (words.as_mut_ptr().cast(), 8 * WORDS);
        buffers.lent.insert(buffer.addr(), (words, ticket))
    });
}

pub(super) extern "C" fn receive(context: Pointer, stream: u32, buffer: *mut u8, _: usize, filled: usize) {
    const NO_MORE: Status = 12;
    let Some(cupti) = library::functions() else { return };
    let own = with_buffers(|buffers| buffers.lent.remove(&buffer.addr()));
    let (mut record, mut status, mut dropped) = (std::ptr::null(), NO_MORE, 0);
    // The launches of a buffer without a ticket have been counted as dropped.
    if filled > 0 && own.as_ref().is_some_and(|(_, ticket)| ticket.is_some()) {
        let next = || {
            // SAFETY: the buffer is filled that far, and the record is null or the last one that was given.
            status = unsafe { (cupti.next_record)(buffer, filled, &mut record) };
            (status == 0).then_some(record)
        };
        // SAFETY: each is a record of CUPTI.
        unsafe { records::deliver(std::iter::from_fn(next)) };
    }
    // SAFETY: the count can be written. CUPTI starts it again.
    unsafe { (cupti.dropped)(context, stream, &mut dropped) };
    // An incomplete record ends the walk with another status, and hides how many follow it.
    DEVICE.state.dropped.fetch_add(dropped as u64 + u64::from(status != NO_MORE), Ordering::Relaxed);
    if let Some((words, ticket)) = own {
        with_buffers(|buffers| (buffers.spare.len() < 4).then(|| buffers.spare.push(words)));
        DEVICE.state.ledger.keep(ticket.map(Some).into_iter());
    }
}
