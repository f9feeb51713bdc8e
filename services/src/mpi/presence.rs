//! Whether the program has MPI, and how far that has got.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use caliper_core::{Runtime, log, os, tls, warn};
use caliper_query::Position;

use super::sessions::{self, Stage};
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
static SHIM: OnceLock<Option<Shim>> = OnceLock::new();
/// With the process that has started it, since the child of a `fork` must leave it alone.
static UP: OnceLock<(&'static Shim, Position, u32)> = OnceLock::new();
/// Whether `MPI_COMM_WORLD` has come to exist. A program with sessions need not have it.
static HAS_WORLD: AtomicBool = AtomicBool::new(false);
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
    UP.get().filter(|(.., process)| *process == std::process::id()).map(|&(shim, world, _)| (shim, world))
}

/// The process's place in `MPI_COMM_WORLD` or `mpi://WORLD`, from when MPI has been noticed on.
pub fn world() -> Option<Position> {
    up().map(|(_, world)| world)
}

/// The size of that, without a system call. For a hook, in a call that the program makes to MPI.
#[inline]
pub(super) fn world_size() -> std::ffi::c_int {
    UP.get().map_or(0, |(_, world, _)| world.size as _)
}

/// The shim, if MPI is known to be up. For a hook, before a call that the program makes to MPI.
#[inline]
pub(super) fn shim_if_up() -> Option<&'static Shim> {
    UP.get().map(|&(shim, ..)| shim).filter(|_| !HAS_ENDED.load(Ordering::Relaxed))
}

/// Whether `MPI_COMM_WORLD` is known to have other ranks than this one.
pub fn has_other_ranks() -> bool {
    world().is_some_and(|world| world.size > 1)
}

/// For a hook, in a call that the program makes to MPI.
#[inline]
pub(super) fn shim_in_call() -> Option<&'static Shim> {
    UP.get().or_else(notice_in_call).map(|&(shim, ..)| shim)
}

/// The program communicates although no start of MPI has been seen, so it has opened a session before the hooks came.
#[cold]
fn notice_in_call() -> Option<&'static (&'static Shim, Position, u32)> {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    let events = EVENTS.get().filter(|_| !tls::is_inside() && !HAS_TRIED.swap(true, Ordering::SeqCst))?;
    sessions::assuming_one(|| (events.on_turn)(false));
    UP.get()
}

/// Whether the process is a rank, and has not called `MPI_Init`.
pub(crate) fn has_only_sessions() -> bool {
    up().is_some() && !HAS_WORLD.load(Ordering::SeqCst)
}

/// The shim, if the calling thread may use `MPI_COMM_WORLD` now.
pub(super) fn shim() -> Option<&'static Shim> {
    let is_finalizing = FINALIZING_THREAD.load(Ordering::SeqCst) == os::thread_identity();
    up().map(|(shim, _)| shim).filter(|_| HAS_WORLD.load(Ordering::SeqCst)).filter(|shim| {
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
        let _ = code::watch(runtime, &super::callers::hooks(|it| it.shape.is_turn() || it.shape.is_of_session()));
    }
}

pub(super) fn loaded_shim() -> Option<&'static Shim> {
    SHIM.get()?.as_ref()
}

/// The shim for the MPI that is loaded.
pub(super) fn load_shim() -> Option<&'static Shim> {
    let (_, library) = code::definition("PMPI_Initialized")?;
    let load = || {
        let loaded = Shim::load(&library, libc::RTLD_LOCAL, |names| names.contains(&library));
        loaded.inspect_err(|cause| warn!("Each rank writes its own output, because {cause}")).ok()
    };
    SHIM.get_or_init(load).as_ref()
}

/// Finds the process's rank.
fn join(has_world: bool) -> Option<()> {
    let shim = load_shim()?;
    let world = Position::from(if has_world { shim.group(shim.facts.world) } else { sessions::place_in_world(shim) }?);
    if UP.set((shim, world, std::process::id())).is_ok() {
        super::published::publish(shim, world);
        if world.size > 1 {
            log::set_rank(world.rank);
        }
    }
    Some(())
}

extern "C" fn finalize_once() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if let Some(events) = EVENTS.get().filter(|_| !HAS_RUN.swap(true, Ordering::SeqCst)) {
        (events.on_finalize)();
    }
}

/// At the start of `MPI_Finalize`. While a session is open, MPICH puts off deleting the attributes of `MPI_COMM_SELF`.
pub(super) fn before_finalize() {
    if IS_ATTACHED.load(Ordering::SeqCst) && up().is_some() && sessions::are_open() {
        finalize_once();
    }
}

/// Catches up with MPI.
pub(super) fn notice(runtime: Option<&'static Runtime>) {
    let Some(stage) = sessions::stage_of_world() else { return };
    if stage == Stage::Ended {
        end();
    }
    if UP.get().is_none() && (stage == Stage::Up || sessions::are_open()) {
        join(stage == Stage::Up);
    }
    HAS_WORLD.fetch_or(stage != Stage::NotStarted, Ordering::SeqCst);
    if let Some((runtime, world)) = runtime.zip(world()) {
        runtime.feed(|| runtime.provide_rank(world.rank, world.size));
    }
    if let Some(shim) = shim().filter(|_| EVENTS.get().is_some() && !IS_ATTACHED.swap(true, Ordering::SeqCst)) {
        // SAFETY: this thread may call MPI, and the function is never unloaded.
        unsafe { (shim.call.at_finalize)(finalize_once) };
    }
}
