//! Whether the program has MPI, and how far that has got.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use caliper_core::{Runtime, log, os, warn};
use caliper_query::Position;

use super::shim::{Group, Shim};
use crate::code;

/// What the runtime's owner does at the turns of MPI's life, on the thread that calls MPI.
#[derive(Debug)]
pub struct Events {
    /// MPI has started, or is about to be finalized: [`notice`](super::notice) is due.
    pub on_turn: fn(is_last: bool),
    /// MPI is being finalized, and still works.
    pub on_finalize: extern "C" fn(),
    /// `MPI_Abort` has been called.
    pub on_abort: fn(),
}

pub(super) static EVENTS: OnceLock<&'static Events> = OnceLock::new();
/// With the process that has started it, since the child of a `fork` must leave it alone.
static UP: OnceLock<Option<(Shim, Position, u32)>> = OnceLock::new();
static IS_LOADED: AtomicBool = AtomicBool::new(false);
static IS_ATTACHED: AtomicBool = AtomicBool::new(false);
static FINALIZING_THREAD: AtomicUsize = AtomicUsize::new(0);
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

impl From<Group> for Position {
    fn from(group: Group) -> Position {
        Position { rank: group.rank as u32, size: group.size as u32 }
    }
}

fn up() -> Option<(&'static Shim, Position)> {
    UP.get()?.as_ref().filter(|(.., process)| *process == std::process::id()).map(|(shim, world, _)| (shim, *world))
}

/// The process's place in `MPI_COMM_WORLD`, from when MPI has been noticed on.
pub fn world() -> Option<Position> {
    up().map(|(_, world)| world)
}

/// Whether `MPI_COMM_WORLD` is known to have other ranks than this one.
pub fn has_other_ranks() -> bool {
    world().is_some_and(|world| world.size > 1)
}

/// For a hook, in a call that the program makes to MPI.
#[inline]
pub(super) fn shim_in_call() -> Option<&'static Shim> {
    UP.get()?.as_ref().map(|(shim, ..)| shim)
}

/// The shim, if the calling thread may use MPI now.
pub(super) fn shim() -> Option<&'static Shim> {
    let is_finalizing = FINALIZING_THREAD.load(Ordering::SeqCst) == os::thread_identity();
    up().map(|(shim, _)| shim).filter(|shim| {
        // SAFETY: MPI is up, and any thread may ask.
        !has_ended() && (is_finalizing || unsafe { (shim.call.may_call)(shim.names.is_none().into()) } != 0)
    })
}

/// Says that the calling thread is inside `MPI_Finalize`, and so may use MPI even if it has not started it.
pub(super) fn begin_end() {
    FINALIZING_THREAD.store(os::thread_identity(), Ordering::SeqCst);
}

/// Whether the ranks have met for the last time, or can meet no more.
pub(crate) fn has_ended() -> bool {
    HAS_ENDED.load(Ordering::SeqCst)
}

pub(super) fn end() {
    HAS_ENDED.store(true, Ordering::SeqCst);
}

/// Asks one of the two functions that are the same in every ABI, and that any thread may call at any time.
fn ask(function: &str) -> Option<(bool, String)> {
    let ((address, library), mut answer) = (code::definition(function)?, 0);
    // SAFETY: as above.
    unsafe { std::mem::transmute::<usize, unsafe extern "C" fn(&mut c_int) -> c_int>(address)(&mut answer) };
    Some((answer != 0, library))
}

/// Whether [`watch`] has found an MPI library, started or not.
pub(crate) fn is_loaded() -> bool {
    IS_LOADED.load(Ordering::Relaxed)
}

/// Sees to it that the `events` come, if the program has MPI or its launcher suggests that it will load one.
pub fn watch(runtime: Option<&'static Runtime>, events: &'static Events) {
    EVENTS.get_or_init(|| events);
    IS_LOADED.fetch_or(code::definition("PMPI_Init").is_some(), Ordering::Relaxed);
    if is_loaded() || caliper_core::process::launched_rank().is_some() {
        // Without hooks, MPI is still noticed when a channel starts or is flushed.
        let _ = code::watch(runtime, &super::calls::hooks(|function| function.shape.is_turn()));
    }
}

/// Catches up with MPI.
pub(super) fn notice(runtime: Option<&'static Runtime>) {
    let Some((true, library)) = ask("PMPI_Initialized") else { return };
    if ask("PMPI_Finalized").is_some_and(|(is_finalized, _)| is_finalized) {
        end();
    }
    UP.get_or_init(|| {
        (!has_ended()).then_some(())?;
        let loaded = Shim::load(&library, libc::RTLD_LOCAL, |names| names.contains(&library));
        if let Err(cause) = &loaded
            && log::is_first(&library)
        {
            warn!("Each rank writes its own output, because {cause}");
        }
        let shim = loaded.ok()?;
        let world = Position::from(shim.group(shim.facts.world)?);
        if world.size > 1 {
            log::set_rank(world.rank);
        }
        Some((shim, world, std::process::id()))
    });
    if let Some((runtime, world)) = runtime.zip(world()) {
        runtime.feed(|| runtime.provide_rank(world.rank, world.size));
    }
    if let Some((shim, events)) = shim().zip(EVENTS.get()).filter(|_| !IS_ATTACHED.swap(true, Ordering::SeqCst)) {
        // SAFETY: this thread may call MPI, and the function is never unloaded.
        unsafe { (shim.call.at_finalize)(events.on_finalize) };
    }
}
