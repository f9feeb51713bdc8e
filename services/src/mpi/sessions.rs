//! The sessions of MPI 4. With them, MPI can be up without `MPI_COMM_WORLD`, and can start again after it has ended.
//!
//! The hooks keep a list of the open ones. It lacks those from before the hooks, so an empty list proves nothing. Any
//! thread may call.

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::SeqCst};

use caliper_core::lock::Lock;
use caliper_core::{log, tls, warn};

use super::shim::{Group, Shim};
use crate::code::{self, SymbolSearch};

/// The handles. It is held while the shim uses one, so that no thread closes that.
static OPEN: Lock<Vec<usize>> = Lock::new(Vec::new());
static HAS_SEEN_ANY: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_INIT: AtomicBool = AtomicBool::new(false);
static IS_ASSUMED: AtomicBool = AtomicBool::new(false);
/// How many threads are closing what may be the last of MPI.
static CLOSING: AtomicUsize = AtomicUsize::new(0);
const NO_KEY: i64 = i64::MIN;
/// By [`Note`].
static KEYS: [AtomicI64; 2] = [const { AtomicI64::new(NO_KEY) }; 2];

/// Our attributes of communicators.
#[derive(Clone, Copy)]
pub(super) enum Note {
    Communicator,
    /// The ranks in the world of its peers, as far as they have been needed.
    Peers,
}

/// How far `MPI_COMM_WORLD` has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    NotStarted,
    Up,
    Ended,
}

/// Asks one of the two functions that are the same in every ABI, and that any thread may call at any time.
fn ask(function: &str) -> Option<bool> {
    let ((address, _), mut answer) = (code::definition(function)?, 0);
    // SAFETY: as above.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(&mut c_int) -> c_int>(address)(&mut answer) };
    Some(answer != 0)
}

/// Intel MPI has `MPI_COMM_WORLD` from the first session to the end of the last. Afterwards it still says that it is
/// initialized and not finalized, and ends the process at any other call. Only a function that it does not export tells.
fn has_intel_ended() -> bool {
    static IS_INTEL: LazyLock<bool> = LazyLock::new(|| code::definition("I_MPI_Check_image_status").is_some());
    static MAY_HAVE_HAD_ANY: LazyLock<bool> = LazyLock::new(|| code::is_imported("MPI_Session_finalize"));
    static IS_UP: LazyLock<Option<usize>> =
        LazyLock::new(|| SymbolSearch::default().next(&["MPIR_Errutil_is_initialized"])?.1[0]);
    // It refuses `MPI_Init` after any session.
    let (has_seen_any, has_seen_init) = (HAS_SEEN_ANY.load(SeqCst), HAS_SEEN_INIT.load(SeqCst));
    if !*IS_INTEL || are_open() || !has_seen_any && (has_seen_init || !*MAY_HAVE_HAD_ANY) {
        return false;
    }
    // SAFETY: it has this type, and only reads a variable.
    let is_down = |address| unsafe { std::mem::transmute::<usize, unsafe extern "C" fn() -> c_int>(address)() == 0 };
    IS_UP.map_or(has_seen_any, is_down)
}

/// `None` if no MPI is loaded.
pub(super) fn stage_of_world() -> Option<Stage> {
    Some(match ask("PMPI_Initialized")? {
        false => Stage::NotStarted,
        true if ask("PMPI_Finalized") == Some(true) || has_intel_ended() => Stage::Ended,
        true => Stage::Up,
    })
}

/// While MPI is up in any way.
fn is_world_up() -> bool {
    ask("PMPI_Initialized") == Some(true) && ask("PMPI_Finalized") == Some(false)
}

/// Whether a session is known to be open.
pub(super) fn are_open() -> bool {
    IS_ASSUMED.load(SeqCst) || OPEN.unless_abandoned().is_some_and(|open| !open.is_empty())
}

/// For a thread that is in a call which needs a session.
pub(super) fn assuming_one(act: impl FnOnce()) {
    IS_ASSUMED.store(true, SeqCst);
    act();
    IS_ASSUMED.store(false, SeqCst);
}

/// Before `MPI_Init` or `MPI_Session_init`. If that starts MPI afresh, the keys of the earlier start are void.
pub(super) fn before_start(is_of_session: bool) {
    if is_of_session { &HAS_SEEN_ANY } else { &HAS_SEEN_INIT }.store(true, SeqCst);
    let has_any = KEYS.iter().any(|key| key.load(SeqCst) != NO_KEY);
    if has_any && tls::guarded(|| !are_open() && !is_world_up()) == Some(true) {
        KEYS.iter().for_each(|key| key.store(NO_KEY, SeqCst));
    }
}

/// Changes the list, and has the shim use the first on it. Returns whether it is empty.
fn change(shim: &Shim, act: impl FnOnce(&mut Vec<usize>)) -> bool {
    let Some(mut open) = OPEN.unless_abandoned() else { return false };
    act(&mut open);
    if let Some(sessions) = &shim.sessions {
        // SAFETY: the shim only keeps the handle.
        unsafe { (sessions.choose)(open.first().copied().unwrap_or(0)) };
    }
    open.is_empty()
}

/// After `MPI_Session_init` has put a handle at an address.
pub(super) fn add(shim: &Shim, address: usize) {
    // SAFETY: as above.
    change(shim, |open| open.push(unsafe { shim.handle_at(address) }));
}

/// Around the `MPI_Session_finalize` of the handle at an address.
pub(super) fn close(shim: Option<&Shim>, address: usize, proceed: impl FnOnce() -> usize) -> usize {
    HAS_SEEN_ANY.store(true, SeqCst);
    let remove = |shim: &Shim| {
        // SAFETY: MPI is about to read it too.
        let handle = unsafe { shim.handle_at(address) };
        change(shim, |open| open.retain(|&other| other != handle)) && !is_world_up()
    };
    let may_be_last = usize::from(shim.and_then(|shim| tls::guarded(|| remove(shim))) == Some(true));
    CLOSING.fetch_add(may_be_last, SeqCst);
    let returned = proceed();
    CLOSING.fetch_sub(may_be_last, SeqCst);
    returned
}

/// The key of an attribute, for a thread that is in a call to MPI.
#[inline]
pub(super) fn key(note: Note, create: impl FnOnce() -> c_int) -> c_int {
    let mut key = KEYS[note as usize].load(SeqCst);
    if key == NO_KEY {
        let new = create().into();
        key = KEYS[note as usize].compare_exchange(NO_KEY, new, SeqCst, SeqCst).err().unwrap_or(new);
    }
    key as c_int
}

/// Runs what has the shim compare a communicator with the group of all ranks, unless that could end the process.
pub(super) fn with_world<R>(shim: &Shim, communicator: usize, act: impl FnOnce() -> Option<R>) -> Option<R> {
    static IS_IMPORTED: LazyLock<bool> = LazyLock::new(|| code::is_imported("MPI_Session_init"));
    let open = OPEN.unless_abandoned()?;
    let is_safe = match &shim.sessions {
        // A session of ours would wait for the lock that MPICH holds as it ends.
        Some(_) => !open.is_empty() || CLOSING.load(SeqCst) == 0,
        None if shim.is_same(communicator, shim.facts.world) => true,
        None => {
            let may_have_any = HAS_SEEN_ANY.load(SeqCst) || !HAS_SEEN_INIT.load(SeqCst) && *IS_IMPORTED;
            is_world_up() && !(shim.is_open_mpi && may_have_any)
        }
    };
    if !is_safe && shim.sessions.is_none() && log::is_first("sessions") {
        warn!("mpi: Messages are left out, because CALI_MPI_SHIM names a shim from before sessions: build it again");
    }
    is_safe.then(act)?
}

/// The process's place in `mpi://WORLD`. A session must be open.
pub(super) fn place_in_world(shim: &Shim) -> Option<Group> {
    let (sessions, _open, mut group) = (shim.sessions.as_ref()?, OPEN.unless_abandoned()?, Group::default());
    // SAFETY: MPI is up.
    (unsafe { (sessions.place_in_world)(&mut group) } != 0).then_some(group)
}
