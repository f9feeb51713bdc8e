//! The state of the process, which all other files of this module share.
//!
//! [`PROCESS`] is set once and never freed. Nothing here starts the runtime. Any thread may call, and a signal handler
//! may read the state.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use caliper_core::descriptors::StandardStream;
use caliper_core::lock::Lock;
use caliper_core::settings::Sources;
use caliper_core::{Channel, Runtime, tls, warn};
use caliper_format::names::Generation;
use caliper_services::mpi;

/// The settings that the program gives before the start.
pub(super) static SOURCES: Lock<Sources> = Lock::new(Sources::new());
/// Keeps the start, the end, a `fork` and the guardian's jobs from overlapping.
pub(super) static LIFECYCLE_LOCK: Lock<()> = Lock::new(());
pub(super) static PROCESS: OnceLock<Process> = OnceLock::new();
/// Set once the channels of the environment exist, so that no thread annotates without them.
pub(super) static IS_READY: AtomicBool = AtomicBool::new(false);
/// Under `cali-run` the process that the library's memory belongs to, and else 0. The child of a `vfork` shares that
/// memory, and has another id.
pub(super) static LAUNCHED_PID: AtomicU32 = AtomicU32::new(0);

/// The runtime, and what its start has settled.
#[derive(Debug)]
pub(crate) struct Process {
    pub runtime: &'static Runtime,
    pub(super) configured: OnceLock<Vec<Arc<Channel>>>,
    /// How long a signal waits for the output, unless signals are left alone.
    pub(super) signal_deadline: Option<Duration>,
    pub(super) thread_key: libc::pthread_key_t,
    pub(super) mpi_events: &'static mpi::Events,
    pub(super) has_launcher: bool,
    /// Whether the launcher spares short children the cost of measuring.
    pub(super) starts_children_late: bool,
    pub(super) has_ended: AtomicBool,
}

impl Process {
    /// The channels that the environment configured, unless the program has deleted them.
    pub fn configured_channels(&self) -> impl Iterator<Item = &Channel> {
        let all = self.configured.get().into_iter().flatten().map(Arc::as_ref);
        all.filter(|channel| self.runtime.channel(channel.id).is_some())
    }

    /// Whether this is the child of a `fork` that has not annotated, and so has nothing of its own to write.
    pub fn is_idle_child(&self) -> bool {
        self.runtime.is_dormant.load(Ordering::SeqCst)
    }
}

/// Whether the runtime has started.
pub fn is_initialized() -> bool {
    IS_READY.load(Ordering::Acquire)
}

/// The runtime, if this process has one already.
pub(crate) fn running() -> Option<&'static Runtime> {
    PROCESS.get().map(|process| process.runtime).filter(|runtime| !runtime.is_stray_child())
}

pub(super) fn is_launched() -> bool {
    LAUNCHED_PID.load(Ordering::SeqCst) != 0
}

/// The generation of names that the runtime has, or would have if it started now.
pub(crate) fn generation() -> Generation {
    PROCESS.get().map_or_else(|| SOURCES.lock().resolve().0.generation(), |process| process.runtime.generation)
}

/// Has the destructor of the thread key run when the calling thread exits.
pub(super) fn register_thread_destructor() {
    if let Some(process) = PROCESS.get() {
        // SAFETY: the key exists. The value only has to be other than null.
        unsafe { libc::pthread_setspecific(process.thread_key, std::ptr::dangling()) };
    }
}

/// Runs a step that may wait for other threads, unless a signal handler has interrupted the library to ask for it.
pub(super) fn as_controller<R>(act: impl FnOnce() -> R) -> Option<R> {
    if is_stray_child() {
        return None;
    } else if tls::thread().is_some_and(caliper_core::Thread::is_busy) || tls::is_controlling() {
        warn!("A call is ignored, because it came from a signal handler that had interrupted another");
        return None;
    }
    let control = || {
        tls::set_controlling(true);
        let result = tls::guarded(act);
        tls::set_controlling(false);
        result
    };
    tls::on_own_stack(control).flatten()
}

/// Whether calls are ignored, because this is a child that was made without the handlers of `fork`. It says so once.
#[inline]
pub(super) fn is_stray_child() -> bool {
    #[cold]
    fn warn_once() {
        static WARNED_IN: AtomicU32 = AtomicU32::new(0);
        if WARNED_IN.swap(std::process::id(), Ordering::Relaxed) != std::process::id() {
            // Another thread of the parent may have had the heap locked.
            StandardStream::Error.write_at_once(
                b"== CALIPER: A child process is not measured, because it was made by _Fork or clone and not by fork\n",
            );
        }
    }
    let is_stray = PROCESS.get().is_some_and(|process| process.runtime.is_stray_child());
    is_stray.then(warn_once).is_some()
}
