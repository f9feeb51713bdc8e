//! Finds only what a call sends, and to which rank of the world. That is cheap enough for every run.
//!
//! Unlike [`messages`](super::messages) it keeps nothing of a communicator once that is freed, and translates only the
//! ranks that are sent to. Open MPI searches a group for each, so a whole communicator takes quadratic time.

use std::ffi::c_int;

use caliper_core::lock::Lock;
use caliper_core::{CallContext, State, Topic, tls};
use hashbrown::HashMap;

use super::calls::Call;
use super::communicators::Communicator;
use super::messages::Reading;
use super::shapes::{Envelope, Shape};
use super::{presence, sessions};
use crate::code::{self, hooks::Demand};

pub(super) static SENDS: Topic = Topic("what is sent through MPI");
pub(super) static DEMAND: Demand = Demand::new();
/// By the handles of the persistent requests that send.
static PERSISTENT: Lock<Option<HashMap<usize, Sent>>> = Lock::new(None);

/// What the channels are told.
#[derive(Clone, Copy)]
pub(super) struct Sent {
    /// A rank of the world.
    pub to: u32,
    pub bytes: u64,
}

fn with_persistent<R>(act: impl FnOnce(&mut HashMap<usize, Sent>) -> R) -> Option<R> {
    PERSISTENT.unless_abandoned().map(|mut all| act(all.get_or_insert_default()))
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
    let taken = matches!(call.function.shape, Shape::Start { .. } | Shape::Free).then(|| take_requests(call)).flatten();
    let returned = go_on(call);
    after(call, returned as c_int == 0, taken);
    returned
}

/// Takes out the call's persistent sends, with their indexes. `MPI_Start` may change a handle, as Open MPI does that of a
/// buffered send which is still on its way.
#[inline(never)]
fn take_requests(call: &Call<'_>) -> Option<Vec<(usize, Sent)>> {
    let reading = Reading { call, shim: presence::shim_in_call().filter(|_| !tls::is_inside())? };
    let (position, count) = reading.requests(matches!(call.function.shape, Shape::Start { has_count: true }));
    let take = |all: &mut HashMap<usize, Sent>| {
        (0..count).filter_map(|index| Some((index, all.remove(&reading.handle_at(position, index))?))).collect()
    };
    tls::guarded(|| with_persistent(take))?
}

#[inline(never)]
fn after(call: &Call<'_>, has_succeeded: bool, taken: Option<Vec<(usize, Sent)>>) {
    let Some(shim) = presence::shim_in_call() else { return };
    let reading = Reading { call, shim };
    code::observe(CallContext::Caller, |state| {
        match call.function.shape {
            Shape::Start { has_count } => {
                let (taken, (position, _)) = (taken?, reading.requests(has_count));
                with_persistent(|all| {
                    all.extend(taken.iter().map(|&(index, sent)| (reading.handle_at(position, index), sent)))
                });
                taken.into_iter().filter(|_| has_succeeded).for_each(|(_, sent)| tell(state, sent));
            }
            _ if !has_succeeded => drop(taken),
            Shape::Transfer { sent: Some(envelope), .. } | Shape::Exchange { sent: envelope, .. } => {
                let sent = describe(&reading, envelope, state)?;
                tell(state, sent);
            }
            Shape::Request { envelope, request, .. } => {
                let sent = describe(&reading, envelope, state)?;
                with_persistent(|all| all.insert(reading.handle_at(request, 0), sent));
            }
            _ => drop(taken),
        }
        Some(())
    });
}
