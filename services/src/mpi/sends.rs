//! Finds only what a call sends, and to which rank of the world. That is cheap enough for every run.
//!
//! Unlike [`messages`](super::messages) it keeps nothing of a communicator once that is freed.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use caliper_core::{CallContext, State, Topic, tls};
use caliper_profile::ranks::{MOST_BLOCKS, block_size};

use super::calls::Call;
use super::communicators::Communicator;
use super::messages::Reading;
use super::peers::Listed;
use super::presence;
use super::requests::{AllKnown, Known, Requests};
use super::shapes::{Envelope, Shape};
use crate::code::{self, hooks::Demand};

pub(super) static SENDS: Topic = Topic("what is sent through MPI");
pub(super) static DEMAND: Demand = Demand::new();
/// The persistent requests that send.
static PERSISTENT: Requests<Sent> = Requests::new();

/// Until the runtime has started, messages and their bytes are counted here, by block.
static IS_EARLY: AtomicBool = AtomicBool::new(false);
static EARLY: [[AtomicU64; 2]; MOST_BLOCKS as usize] =
    [const { [const { AtomicU64::new(0) }; 2] }; MOST_BLOCKS as usize];

/// For a process whose runtime will start only at its first mark.
pub(super) fn count_early() {
    IS_EARLY.store(true, Relaxed);
}

/// Ends that, and gives the counts.
pub(super) fn take_early() -> Vec<[u64; 2]> {
    let counts = EARLY.iter().filter(|_| IS_EARLY.load(Relaxed)).map(|own| own.each_ref().map(|sum| sum.load(Relaxed)));
    let counts = counts.collect();
    IS_EARLY.store(false, Relaxed);
    counts
}

/// What the channels are told.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// The number of the receiver's block of ranks in the world.
    pub block: usize,
    pub bytes: u64,
}

/// Acts with the calling thread's state, or without one before the runtime has started.
#[inline(always)]
fn observe(act: impl FnOnce(Option<&mut State>)) {
    if !IS_EARLY.load(Relaxed) {
        code::observe(CallContext::Caller, |state| act(Some(state)));
    } else if !tls::is_inside() {
        tls::guarded(|| act(None));
    }
}

fn tell(state: Option<&mut State>, sent: Sent) {
    match (state, EARLY.get(sent.block)) {
        (Some(state), _) => state.notify(|channel, is_active| is_active && channel.plan.has(&SENDS), &sent),
        (None, Some([count, bytes])) => _ = [count.fetch_add(1, Relaxed), bytes.fetch_add(sent.bytes, Relaxed)],
        (None, None) => {}
    }
}

/// It is `None` for `MPI_PROC_NULL`, and for a process of another job.
#[inline]
fn describe(reading: &Reading<'_>, envelope: Envelope, state: Option<&mut State>) -> Option<Sent> {
    static BLOCK_SIZE: OnceLock<u32> = OnceLock::new();
    let (shim, handle) = (reading.shim, reading.call.arguments[envelope.communicator]);
    let peer = Some(reading.int(envelope.peer)).filter(|peer| *peer >= 0)?;
    let rank = match shim.peers {
        _ if shim.is_same(handle, shim.facts.world) => peer as u32,
        Some(_) => Listed::of(shim, handle)?.in_world(peer)?,
        None => Communicator::of(handle, shim, state?)?.in_world(peer).try_into().ok()?,
    };
    let size = BLOCK_SIZE.get_or_init(|| presence::world().map_or(1, |world| block_size(world.size)));
    Some(Sent { block: (rank / size) as usize, bytes: reading.size(envelope).max(0) as u64 })
}

/// Lets a call go on, and tells what it has sent.
#[inline(always)]
pub(super) fn follow(call: &mut Call<'_>, go_on: impl FnOnce(&mut Call<'_>) -> usize) -> usize {
    if !DEMAND.exists() && !IS_EARLY.load(Relaxed) || !call.function.shape.may_send() {
        return go_on(call);
    }
    if matches!(call.function.shape, Shape::Start { .. } | Shape::Free) {
        return with_requests(call, go_on);
    }
    let returned = go_on(call);
    if returned as c_int == 0 {
        after(call);
    }
    returned
}

#[inline(never)]
fn after(call: &Call<'_>) {
    let Some(reading) = presence::shim_in_call().map(|shim| Reading { call, shim }) else { return };
    observe(|mut state| match call.function.shape {
        Shape::Transfer { sent: Some(envelope), .. } | Shape::Exchange { sent: envelope, .. } => {
            if let Some(sent) = describe(&reading, envelope, state.as_deref_mut()) {
                tell(state, sent);
            }
        }
        Shape::Request { envelope, request, .. } => {
            if let Some(sent) = describe(&reading, envelope, state) {
                PERSISTENT.insert(reading.handle_at(request, 0), sent);
            }
        }
        _ => {}
    });
}

/// For a call that starts or frees requests.
#[inline(never)]
fn with_requests(call: &mut Call<'_>, go_on: impl FnOnce(&mut Call<'_>) -> usize) -> usize {
    let Some(shim) = presence::shim_in_call().filter(|_| !tls::is_inside()) else { return go_on(call) };
    let mut known = AllKnown::new();
    tls::guarded(|| PERSISTENT.take_all(Reading { call, shim }.handles(), &mut known));
    let returned = go_on(call);
    let reading = Reading { call, shim };
    let conclude = |request: &mut Known<Sent>, state: Option<&mut State>| {
        let (sent, Shape::Start { has_count }) = (request.get()?, call.function.shape) else {
            request.forget();
            return None;
        };
        // Open MPI gives another to a buffered send that is still on its way.
        let handle = reading.handle_at(reading.requests(has_count).0, request.index);
        if handle != request.handle {
            request.forget();
            PERSISTENT.insert(handle, sent);
        }
        tell(state, sent);
        Some(())
    };
    if returned as c_int == 0 && !known.is_empty() {
        observe(|mut state| known.iter_mut().for_each(|request| _ = conclude(request, state.as_deref_mut())));
    }
    if known.spilled() {
        tls::guarded(|| drop(known));
    }
    returned
}
