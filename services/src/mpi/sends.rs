//! Finds only what a call sends, and to which rank of the world. That is cheap enough for every run.
//!
//! Unlike [`messages`](super::messages) it keeps nothing of a communicator once that is freed, and translates only the
//! ranks that are sent to. Open MPI searches a group for each, so a whole communicator takes quadratic time.

use std::ffi::c_int;

use caliper_core::{CallContext, State, Topic, tls};

use super::calls::Call;
use super::communicators::Communicator;
use super::messages::Reading;
use super::requests::{AllKnown, Known, Requests};
use super::shapes::{Envelope, Shape};
use super::{presence, sessions};
use crate::code::{self, hooks::Demand};

pub(super) static SENDS: Topic = Topic("what is sent through MPI");
pub(super) static DEMAND: Demand = Demand::new();
/// The persistent requests that send.
static PERSISTENT: Requests<Sent> = Requests::new();

/// What the channels are told.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// A rank of the world.
    pub to: u32,
    pub bytes: u64,
}

fn tell(state: &mut State, sent: Sent) {
    state.notify(|channel, is_active| is_active && channel.plan.has(&SENDS), &sent);
}

/// It is `None` for `MPI_PROC_NULL`, and for a process of another job.
#[inline]
fn describe(reading: &Reading<'_>, envelope: Envelope, state: &mut State) -> Option<Sent> {
    let (shim, handle) = (reading.shim, reading.call.arguments[envelope.communicator]);
    let peer = Some(reading.int(envelope.peer)).filter(|peer| *peer >= 0)?;
    let rank = match &shim.peers {
        _ if shim.is_same(handle, shim.facts.world) => peer,
        // SAFETY: the call has accepted the communicator and the peer, and `with_world` lets one thread add at a time.
        Some(peers) => unsafe {
            let key = sessions::key(sessions::Note::Peers, || (peers.new_key)());
            match (peers.known)(handle, key, peer) {
                ..0 => sessions::with_world(shim, handle, || Some((peers.find)(handle, key, peer)))?,
                known => known,
            }
        },
        None => Communicator::of(handle, shim, state)?.in_world(peer),
    };
    Some(Sent { to: rank.try_into().ok()?, bytes: reading.size(envelope).max(0) as u64 })
}

/// Lets a call go on, and tells what it has sent.
#[inline(always)]
pub(super) fn follow(call: &mut Call<'_>, go_on: impl FnOnce(&mut Call<'_>) -> usize) -> usize {
    if !DEMAND.exists() || !call.function.shape.may_send() {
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
fn after(call: &Call<'_>) -> Option<()> {
    let reading = Reading { call, shim: presence::shim_in_call()? };
    code::observe(CallContext::Caller, |state| match call.function.shape {
        Shape::Transfer { sent: Some(envelope), .. } | Shape::Exchange { sent: envelope, .. } => {
            describe(&reading, envelope, state).map(|sent| tell(state, sent))
        }
        Shape::Request { envelope, request, .. } => {
            describe(&reading, envelope, state).map(|sent| PERSISTENT.insert(reading.handle_at(request, 0), sent))
        }
        _ => None,
    })?
}

/// For a call that starts or frees requests.
#[inline(never)]
fn with_requests(call: &mut Call<'_>, go_on: impl FnOnce(&mut Call<'_>) -> usize) -> usize {
    let Some(shim) = presence::shim_in_call().filter(|_| !tls::is_inside()) else { return go_on(call) };
    let mut known = AllKnown::new();
    tls::guarded(|| PERSISTENT.take_all(Reading { call, shim }.handles(), &mut known));
    let returned = go_on(call);
    let reading = Reading { call, shim };
    let conclude = |request: &mut Known<Sent>, state: &mut State| {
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
        code::observe(CallContext::Caller, |state| known.iter_mut().for_each(|request| _ = conclude(request, state)));
    }
    if known.spilled() {
        tls::guarded(|| drop(known));
    }
    returned
}
