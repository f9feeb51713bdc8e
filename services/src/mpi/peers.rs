//! The ranks in the world of a communicator's peers. Only a thread that is in a call to MPI uses this.
//!
//! Each is looked for when it is first needed, and kept in a note that goes with the communicator. Open MPI searches a
//! group for each, so a whole communicator takes quadratic time.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use caliper_core::tls;

use super::shim::{PeerList, Peers, Shim};
use super::{presence, sessions};

/// All peers are looked for only where their number times that of the ranks is at most this. It takes a few milliseconds.
const MOST_COMPARISONS: i64 = 1 << 22;

/// A communicator other than `MPI_COMM_WORLD`. It is in use, so nobody frees it.
pub(super) struct Listed<'a> {
    shim: &'a Shim,
    calls: &'a Peers,
    handle: usize,
    key: c_int,
    list: *const PeerList,
}

impl<'a> Listed<'a> {
    /// `None` with an earlier shim, and for a handle that is invalid. MPICH 5 returns success for one if the
    /// program has an error handler.
    #[inline]
    pub fn of(shim: &'a Shim, handle: usize) -> Option<Listed<'a>> {
        let calls = shim.peers.as_ref()?;
        // SAFETY: see the module. A new key empties the table, and so comes first.
        let (key, list) =
            unsafe { (sessions::key(sessions::Note::Peers, || (calls.new_key)()), (calls.known)(handle)) };
        let mut listed = Listed { shim, calls, handle, key, list };
        if list.is_null() {
            listed.list = listed.find(0, 0)?;
        }
        Some(listed)
    }

    #[cold]
    fn find(&self, first: c_int, count: c_int) -> Option<*const PeerList> {
        // SAFETY: see the module. `with_world` lets one thread add at a time.
        let find = || Some(unsafe { (self.calls.find)(self.handle, self.key, first, count) });
        tls::guarded(|| sessions::with_world(self.shim, self.handle, find))?.filter(|list| !list.is_null())
    }

    fn list(&self) -> &PeerList {
        // SAFETY: see the struct.
        unsafe { &*self.list }
    }

    /// Where another process can read the list.
    pub fn address(&self) -> usize {
        self.list.addr()
    }

    /// `None` for a number that is no peer's, and for a process of another job.
    #[inline]
    pub fn in_world(&self, peer: c_int) -> Option<u32> {
        (0..self.list().count).contains(&peer).then_some(())?;
        // SAFETY: the list is followed by a word for each peer.
        let known = unsafe { &*self.list.add(1).cast::<AtomicI32>().add(peer as usize) };
        if known.load(Relaxed) == 0 {
            self.find(peer, 1);
        }
        (known.load(Relaxed) as u32).checked_sub(1)
    }

    /// Looks for all peers, unless that takes long, or they are all ranks anyway.
    #[inline]
    pub fn complete(&self) {
        let (list, ranks) = (self.list(), presence::world_size());
        let is_worthwhile = list.count != ranks && i64::from(list.count) * i64::from(ranks) <= MOST_COMPARISONS;
        if list.is_whole.load(Relaxed) == 0 && list.is_inter == 0 && is_worthwhile {
            self.find(0, list.count);
        }
    }
}
