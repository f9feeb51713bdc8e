//! The start and the end of the process's runtime, and the ways into it.
//!
//! The first call starts it, whichever thread makes it and however early. It ends after the program's own exit
//! handlers and destructors. Nothing is freed then, so later calls are harmless.

pub(crate) mod early;
mod fork;
mod guardian;
pub mod launched;
pub(crate) mod mpi;
mod signals;
mod stack;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use caliper_core::clock::{self, Clock};
use caliper_core::lock::Lock;
use caliper_core::os::{HeldSignals, NoCancellation};
use caliper_core::settings::{self, Settings, Sources};
pub use caliper_core::tls::guarded;
use caliper_core::{Callbacks, Cause, Runtime, State, inform, log, tls, warn};
use caliper_format::names::Generation;

use crate::{Channel, advice, config};

/// The exit status that `CALI_STRICT` gives: `EX_SOFTWARE`.
const STRICT_STATUS: libc::c_int = 70;

static SOURCES: Lock<Sources> = Lock::new(Sources::new());
/// Held while the runtime starts, and while it ends.
static TURNING: Lock<()> = Lock::new(());
static PROCESS: OnceLock<Process> = OnceLock::new();
/// Set once the channels of the environment exist, so that no thread annotates without them.
static IS_READY: AtomicBool = AtomicBool::new(false);

/// The runtime, and what its start has settled.
#[derive(Debug)]
pub(crate) struct Process {
    pub runtime: &'static Runtime,
    configured: OnceLock<Vec<Channel>>,
    /// How long a signal waits for the output, unless signals are left alone.
    signal_deadline: Option<Duration>,
    thread_key: libc::pthread_key_t,
    has_launcher: bool,
    has_ended: AtomicBool,
}

/// Uses the calling thread's state.
#[inline]
pub(crate) fn with_state<R>(act: impl FnOnce(&mut State) -> R) -> Option<R> {
    tls::recover();
    let enter = || match process().runtime {
        // A signal handler has interrupted a step that may hold the locks which this would need.
        runtime if tls::is_controlling() => runtime.drop_call(),
        runtime => runtime.with_thread(act),
    };
    guarded(enter).flatten()
}

/// Uses the runtime from outside the calling thread's state, as all must that waits for other threads.
pub(crate) fn control<R>(act: impl FnOnce(&'static Process) -> R) -> Option<R> {
    tls::recover();
    if tls::thread().is_some_and(caliper_core::Thread::is_busy) || tls::is_controlling() {
        warn!("A call is ignored, because it came from a signal handler that had interrupted another");
        return None;
    }
    let _cancellation = NoCancellation::now();
    tls::set_controlling(true);
    let result = guarded(|| act(process()));
    tls::set_controlling(false);
    result
}

#[inline]
fn process() -> &'static Process {
    match PROCESS.get() {
        Some(process) if IS_READY.load(Ordering::Acquire) => process,
        _ => start(),
    }
}

/// The settings that `sources` lead to. Each fault of a configuration file or a name is reported once.
pub(crate) fn resolve(sources: &Sources) -> Settings {
    let (settings, problems) = sources.resolve();
    log::configure(&settings);
    let problems = [problems, advice::on_names(&settings)].concat();
    problems.iter().filter(|problem| log::is_first(problem)).for_each(|problem| warn!("{problem}"));
    settings
}

/// The generation of names that the runtime has, or would have if it started now.
pub(crate) fn generation() -> Generation {
    PROCESS.get().map_or_else(|| SOURCES.lock().resolve().0.generation(), |process| process.runtime.generation)
}

#[cold]
fn start() -> &'static Process {
    let _signals = HeldSignals::all();
    fork::register();
    early::provide_markers();
    let _turning = TURNING.lock();
    let mut new_settings = None;
    let process = PROCESS.get_or_init(|| {
        let settings = new_settings.insert(resolve(&SOURCES.lock()));
        let clock = [Clock::best, || Clock::from_function(clock::monotonic)]
            [settings.choice(&settings::CLOCK, &["auto", "monotonic"])];
        let mut thread_key = 0;
        // SAFETY: the key can be written, and the destructor is never unloaded.
        unsafe { libc::pthread_key_create(&mut thread_key, Some(thread_exits)) };
        // Keeps the linker from dropping the destructor from a static link.
        std::hint::black_box(&AT_EXIT);
        Process {
            runtime: Runtime::new(
                settings,
                clock(),
                Callbacks { on_first: watch_for_thread_exit, on_refresh: thread_catches_up },
            ),
            configured: OnceLock::new(),
            signal_deadline: settings
                .seconds(&settings::SIGNAL_DEADLINE)
                .filter(|_| settings.flag(&settings::SIGNAL_HANDLERS)),
            thread_key,
            has_launcher: settings.is_set(&settings::RUN_LOG),
            has_ended: false.into(),
        }
    });
    if let Some(settings) = new_settings {
        process.configured.get_or_init(|| process.create_configured_channels(&settings));
        IS_READY.store(true, Ordering::Release);
    }
    process
}

impl Process {
    fn create_configured_channels(&'static self, settings: &Settings) -> Vec<Channel> {
        let mut channels =
            Vec::from_iter((!settings.services().is_empty()).then(|| Channel::new(self, "default", settings, 0, None)));
        for recipes in settings::RECIPES.iter().filter(|recipes| settings.is_set(recipes)) {
            channels.extend(config::channels_of_environment(self, settings.text(recipes)));
        }
        channels.iter().for_each(|channel| channel.activate(self));
        channels
    }

    /// The channels that the environment configured, unless the program has deleted them.
    pub fn configured_channels(&self) -> impl Iterator<Item = &Channel> {
        self.configured.get().into_iter().flatten().filter(|channel| self.runtime.channel(channel.id()).is_some())
    }

    /// Sees to it that an active channel's data survives a signal, and that it gets its checkpoints, ticks and windows.
    pub fn protect(&'static self, channel: &caliper_core::Channel) {
        let survives_signals = channel.has_output() && self.signal_deadline.is_some();
        let has_checkpoints = channel.has_output() && channel.checkpoint_interval.is_some();
        if survives_signals || has_checkpoints || !channel.ticks.is_empty() || channel.has_schedule() {
            guardian::start();
            watch_for_thread_exit();
        }
        if survives_signals {
            signals::install();
            stack::provide();
        }
    }

    /// Whether this is the child of a `fork` that has not annotated, and so has nothing of its own to write.
    pub fn is_silent(&self) -> bool {
        self.runtime.is_dormant.load(Ordering::SeqCst)
    }

    fn tick(&self, channel: &caliper_core::Channel, service: usize) {
        if let Some(_turning) = TURNING.try_lock().filter(|_| channel.is_active()) {
            self.runtime.tick(channel, service);
        }
    }

    fn follow_windows(&self) {
        let _turning = TURNING.unless_abandoned();
        self.runtime.follow_windows();
    }

    fn checkpoint(&self, channel: &caliper_core::Channel) {
        let _turning = TURNING.unless_abandoned();
        if channel.is_started() && !mpi::is_final(channel) {
            // A checkpoint is never the last word.
            channel.flushes_on_exit.store(true, Ordering::Relaxed);
            self.runtime.flush(channel, Cause::Checkpoint, false);
        }
    }

    /// Closes what is open and writes the channels, once.
    fn end(&self, cause: Cause) {
        let _turning = TURNING.unless_abandoned();
        if self.has_ended.swap(true, Ordering::SeqCst) && !caliper_core::lock::is_abandoned() || self.is_silent() {
            return;
        }
        let (channels, start) = (self.runtime.channels(), std::time::Instant::now());
        let mut due: Vec<_> = channels.iter().filter(|channel| is_due(channel, cause)).collect();
        self.runtime.end_run(!due.is_empty());
        if cause == Cause::Exit && !due.is_empty() {
            caliper_services::mpi::notice(Some(self.runtime));
        }
        caliper_services::mpi::write_waiting(self.runtime, cause);
        // Where time is short, a long trace must not keep the profiles from being written.
        due.sort_by_key(|channel| cause != Cause::Exit && channel.only_appends());
        for channel in due {
            self.runtime.flush(channel, cause, false);
            channel.flushes_on_exit.store(false, Ordering::Relaxed);
        }
        launched::report(self);
        inform!("Finished");
        mpi::let_others_write(cause, start);
    }
}

/// Whether a channel is written when the process ends for this cause.
fn is_due(channel: &caliper_core::Channel, cause: Cause) -> bool {
    channel.flushes_on_exit.load(Ordering::Relaxed) || channel.is_started() && cause != Cause::Exit
}

fn watch_for_thread_exit() {
    if let Some(process) = PROCESS.get() {
        // SAFETY: the key exists. The value only has to be other than null.
        unsafe { libc::pthread_setspecific(process.thread_key, std::ptr::dangling()) };
    }
}

extern "C" fn thread_exits(_: *mut libc::c_void) {
    guarded(|| {
        process().runtime.release_thread();
        stack::release();
        guardian::thread_exits();
    });
}

fn thread_catches_up() {
    if let Some(process) = PROCESS.get() {
        fork::child_annotates(process);
        caliper_services::notice_libraries();
        if signals::are_installed() {
            stack::provide();
        }
    }
}

/// The lowest number runs last, so this follows the program's own destructors in a static link too.
#[used]
#[unsafe(link_section = ".fini_array.00001")]
static AT_EXIT: extern "C" fn() = process_exits;

extern "C" fn process_exits() {
    let Some(process) = PROCESS.get().filter(|_| IS_READY.load(Ordering::Acquire)) else { return };
    // A signal handler of the program may have called `exit` in the middle of a call to the library.
    tls::recover();
    caliper_core::stop_calling_thread();
    signals::die_if_signalled();
    let _cancellation = NoCancellation::now();
    tls::set_controlling(true);
    guarded(|| process.end(Cause::Exit));
    tls::set_controlling(false);
    signals::die_if_signalled();
    if process.runtime.must_fail() {
        warn!("The exit status is {STRICT_STATUS}, because CALI_STRICT is set and annotations were wrong");
        // SAFETY: the handler is never unloaded. Registered now, and for no library, it runs after all destructors.
        unsafe { __cxa_atexit(fail, std::ptr::null_mut(), std::ptr::null_mut()) };
    }
}

unsafe extern "C" {
    fn __cxa_atexit(
        handler: extern "C" fn(*mut libc::c_void),
        argument: *mut libc::c_void,
        library: *mut libc::c_void,
    ) -> libc::c_int;
}

extern "C" fn fail(_: *mut libc::c_void) {
    // SAFETY: this is what `exit` has left to do, with another status.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(STRICT_STATUS);
    }
}

/// Starts the runtime and the channels that the environment configures. The first annotation does this too.
pub fn init() {
    with_state(|_| ());
}

fn set_paused(is_paused: bool) {
    // The caller needs a state, to have the regions of the process.
    init();
    control(|process| process.runtime.set_paused(is_paused));
    if !is_paused {
        guardian::wake();
    }
}

/// Stops collecting, in every channel and on every thread, until [`resume`]. Calls do not nest.
///
/// The time in between is charged to no region, and the regions that are open end here as far as the data goes.
pub fn pause() {
    set_paused(true);
}

/// Goes on collecting after [`pause`], or starts to with the option `selected_regions`.
pub fn resume() {
    set_paused(false);
}

/// Writes the output now, as the end of the program would. Nothing is written after that unless the program asks.
///
/// Call it before leaving by a way that runs no exit handler, such as `_exit` or `exec`. `signal` is the one that the
/// program is about to end itself with, if any.
pub fn finish(signal: Option<i32>) {
    if is_initialized() {
        control(|process| {
            process.end(signal.and_then(|signal| signals::cause(process, signal)).unwrap_or(Cause::Exit))
        });
    }
}

/// Whether the runtime has started.
pub fn is_initialized() -> bool {
    IS_READY.load(Ordering::Acquire)
}

fn configure(what: &str, change: impl FnOnce(&mut Sources)) {
    guarded(|| {
        if is_initialized() {
            return warn!("Caliper is already initialized, so {what} has no effect");
        }
        change(&mut SOURCES.lock());
    });
}

/// Gives a setting a value that the user can change. Call it before anything starts the runtime.
pub fn preset(name: &str, value: &str) {
    configure(name, |sources| sources.preset(name, value));
}

/// Gives a setting a value that the user cannot change. Call it before anything starts the runtime.
pub fn set(name: &str, value: &str) {
    configure(name, |sources| sources.set(name, value));
}

/// Says whether `CALI_*` variables are read. Call it before anything starts the runtime.
pub fn read_environment(allowed: bool) {
    configure("the choice to read the environment", |sources| sources.ignores_environment = !allowed);
}

/// For bindings to other languages: warns once of wrong use that only they can see, and counts it for `CALI_STRICT`.
pub fn warn_of_misuse(message: &str) {
    with_state(|state| state.runtime().misuse(message, || message.to_owned()));
}
