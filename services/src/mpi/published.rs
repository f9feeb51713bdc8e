//! What a rank keeps for `cali-status` beside each thread's [`CurrentCall`](caliper_core::anchor::CurrentCall): its place,
//! the constants of its MPI, and what its requests are for. Any thread writes, and another process reads.
//!
//! A request's entry stays when the request ends, and the next request with that handle replaces it. The table has a fixed
//! size, and a *seal* on each entry. So one that is lost, torn or outdated is unknown to the reader, and never wrong.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caliper_core::anchor;
use caliper_query::Position;

use super::shim::Shim;

const REQUESTS: usize = 4096;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// The words before the table.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// The child of a `fork` is no rank.
    Process,
    Rank,
    Size,
    World,
    HandleSize,
    /// Whether the next two are known, which earlier shims do not tell.
    HasConstants,
    RequestNull,
    AnySource,
    /// Counts the requests whose handles were not seen. Each voids all entries.
    Epoch,
}

pub(super) const WORDS: usize = Word::Epoch as usize + 1;

/// The words, and then the seal and the content of each entry.
static ALL: [AtomicU64; WORDS + 2 * REQUESTS] = [const { AtomicU64::new(0) }; WORDS + 2 * REQUESTS];

pub(super) fn publish(shim: &Shim, world: Position) {
    // SAFETY: it only returns constants.
    let constants = shim.peers.as_ref().map(|calls| unsafe { (calls.constants)() });
    let [request_null, any_source] =
        constants.as_ref().map_or([0; 2], |it| [it.request_null as u64, it.any_source as u64]);
    for (word, value) in [
        (Word::Process, std::process::id().into()),
        (Word::Rank, world.rank.into()),
        (Word::Size, world.size.into()),
        (Word::World, shim.facts.world as u64),
        (Word::HandleSize, shim.facts.handle_size as u64),
        (Word::HasConstants, constants.is_some().into()),
        (Word::RequestNull, request_null),
        (Word::AnySource, any_source),
    ] {
        ALL[word as usize].store(value, Relaxed);
    }
    anchor::own().extension.store(ALL.as_ptr().addr(), std::sync::atomic::Ordering::Release);
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub sends: bool,
    /// A rank in the world, or one of MPI's negative constants.
    pub peer: i32,
    /// It is negative for any.
    pub tag: i32,
}

impl Request {
    #[inline]
    fn packed(self) -> u64 {
        (self.peer as u64) << 33 | u64::from(self.sends) << 32 | u64::from(self.tag as u32)
    }

    /// That with a handle, if an entry is for it.
    pub fn of_entry([sealed, packed]: [u64; 2], handle: u64, epoch: u64) -> Option<Request> {
        let (peer, sends, tag) = ((packed as i64 >> 33) as i32, packed >> 32 & 1 == 1, packed as i32);
        (sealed == seal(handle, packed, epoch)).then_some(Request { sends, peer, tag })
    }
}

#[inline]
fn seal(handle: u64, packed: u64, epoch: u64) -> u64 {
    !handle ^ packed.wrapping_mul(GOLDEN_RATIO) ^ epoch.rotate_left(48)
}

/// The position of a handle's entry among all words.
#[inline]
pub(super) fn entry_of(handle: u64) -> usize {
    WORDS + 2 * (handle.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - REQUESTS.ilog2())) as usize
}

/// For a new request. Without a description it is unknown.
#[inline]
pub(super) fn note_request(handle: u64, request: Option<Request>) {
    let (position, packed) = (entry_of(handle), request.map(Request::packed));
    ALL[position]
        .store(packed.map_or(0, |packed| seal(handle, packed, ALL[Word::Epoch as usize].load(Relaxed))), Relaxed);
    ALL[position + 1].store(packed.unwrap_or(0), Relaxed);
}

/// For a new request whose handle is not seen.
pub(super) fn forget_requests() {
    ALL[Word::Epoch as usize].fetch_add(1, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_the_latest_of_its_handle_or_unknown() {
        let (mut random, mut latest) = (fastrand::Rng::with_seed(1), std::collections::HashMap::new());
        let read = |handle| {
            let entry = [0, 1].map(|word| ALL[entry_of(handle) + word].load(Relaxed));
            Request::of_entry(entry, handle, ALL[Word::Epoch as usize].load(Relaxed))
        };
        for _ in 0..50_000 {
            let [handle, other] = [(); 2].map(|()| 0xac00_0000 + random.u64(..20_000));
            let request = Request { sends: random.bool(), peer: random.i32(-3..1 << 30), tag: random.i32(-2..) };
            let request = Some(request).filter(|_| random.u8(..10) > 0);
            note_request(handle, request);
            latest.insert(handle, request);
            assert_eq!(read(handle), request);
            if random.u32(..10_000) == 0 {
                forget_requests();
                latest.clear();
            }
            assert!(read(other).is_none() || read(other) == latest.get(&other).copied().flatten());
        }
    }
}
