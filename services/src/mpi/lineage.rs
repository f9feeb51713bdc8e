//! Gives each communicator an id that is the same on all its ranks, without a message.
//!
//! Ranks make communicators together, and those from one parent in one order. So the id is a hash of the members, the
//! parent's id, and the number of its earlier children. A communicator whose making was not seen has only its members to go
//! by: two such can share an id, which a reader tells from their different `mpi.comm`.
//!
//! Only a thread that is in a call to MPI uses this.

use std::ffi::c_int;
use std::hash::{BuildHasher, Hash};

use caliper_core::lock::Lock;
use hashbrown::HashMap;

use super::shim::{Group, Shim};

#[derive(Default)]
struct Made {
    /// By handle, until it is first used. That of `MPI_Comm_idup` must not be touched before.
    origins: HashMap<usize, u64>,
    /// How many have been made by their members alone, for each parent, tag and members.
    counts: HashMap<u64, u64>,
}

static MADE: Lock<Option<Made>> = Lock::new(None);

fn hash(parts: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(parts)
}

fn with_made<R>(act: impl FnOnce(&mut Made) -> R) -> Option<R> {
    MADE.unless_abandoned().map(|mut made| act(made.get_or_insert_default()))
}

/// Without the bits of a register that are no part of a handle.
fn key(handle: usize, shim: &Shim) -> usize {
    handle << (8 * (size_of::<usize>() - shim.facts.handle_size))
}

/// It is the same for both sides of an intercommunicator.
fn members(handle: usize, group: &Group, shim: &Shim) -> u64 {
    let of = |group: &Group| hash(shim.world_ranks(handle, group));
    match group {
        Group { is_world: 1.., .. } => 0,
        Group { is_inter: 0, .. } => of(group),
        _ => of(group) ^ of(&Group { is_inter: 0, peer_count: group.size, ..*group }),
    }
}

/// All ranks of the `parent` have made their child with this `number`.
pub(super) fn note_child(handle: usize, parent: u64, number: u64, shim: &Shim) {
    with_made(|made| made.origins.insert(key(handle, shim), hash((parent, number))));
}

/// The members of a communicator have made it by themselves.
pub(super) fn note_group(handle: usize, parent: Option<u64>, tag: c_int, shim: &Shim) -> Option<()> {
    let kind = hash((parent, tag, members(handle, &shim.group(handle)?, shim)));
    with_made(|made| {
        let count = made.counts.entry(kind).and_modify(|count| *count += 1).or_default();
        made.origins.insert(key(handle, shim), hash((kind, *count)));
    })
}

/// Once for each communicator. `MPI_COMM_WORLD` has 0.
pub(super) fn identify(handle: usize, group: &Group, shim: &Shim) -> u64 {
    let origin = with_made(|made| made.origins.remove(&key(handle, shim))).flatten();
    // Readers that keep all numbers as doubles must not merge two.
    if shim.is_same(handle, shim.facts.world) { 0 } else { hash((origin, members(handle, group, shim))) >> 11 }
}
