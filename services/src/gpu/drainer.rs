//! The thread that has a vendor's library deliver its records.
//!
//! That library allocates and takes locks, which a crashed thread may hold. So whoever needs the records only asks this
//! thread, and waits for a limited time.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::os::{self, HeldSignals};
use caliper_core::settings::Sources;
use caliper_core::{Cause, tls};

use super::device::Device;
use super::service::PATIENCE;

/// How long complete records wait in the vendor's buffers at most.
const INTERVAL: Duration = Duration::from_secs(1);

struct Request {
    /// Until when work that has been launched is waited for. Without one, only what is complete is wanted.
    deadline: Option<Instant>,
    /// Is dropped as the answer.
    _answer: Sender<()>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    /// Exit handlers are running, and the vendor's library may shut down in any of them.
    Exiting,
    ShutDown,
}

pub(super) struct Drainer {
    /// The process that has the thread.
    owner: AtomicU32,
    /// With how long work is waited for.
    requests: Lock<Option<(Sender<Request>, Duration)>>,
    /// It is held during calls to the vendor's library.
    phase: Lock<Phase>,
    /// The thread that runs the exit handlers, once ours has run, or 0.
    exiting: AtomicUsize,
    /// Whether a request has got no answer, so that a further one would only wait too.
    is_stuck: AtomicBool,
}

impl Drainer {
    pub const fn new() -> Drainer {
        Drainer {
            owner: AtomicU32::new(0),
            requests: Lock::new(None),
            phase: Lock::new(Phase::Running),
            exiting: AtomicUsize::new(0),
            is_stuck: AtomicBool::new(false),
        }
    }

    /// Starts the thread, the first time. The vendor's runtime has started by then, so its exit handlers run after ours.
    #[inline]
    pub fn start(&self, device: &'static Device) {
        if self.owner.load(Ordering::Relaxed) == 0 && self.owner.swap(std::process::id(), Ordering::SeqCst) == 0 {
            tls::guarded(|| {
                let ((sender, receiver), _signals) = (mpsc::channel(), HeldSignals::all());
                let thread =
                    std::thread::Builder::new().name("caliper-gpu".to_owned()).spawn(move || serve(device, &receiver));
                let patience = Sources::new().resolve().0.seconds(&PATIENCE).unwrap_or_default();
                *self.requests.lock() = thread.ok().map(|_| (sender, patience));
                // SAFETY: the handler is never unloaded.
                unsafe { libc::atexit(at_exit) };
            });
        }
    }

    /// Whether any work has been launched.
    pub fn has_started(&self) -> bool {
        self.owner.load(Ordering::Relaxed) != 0
    }

    /// Brings in the records of the work that has been launched so far.
    pub fn drain(&self, cause: Cause) {
        if self.owner.load(Ordering::SeqCst) != std::process::id() || self.is_stuck.load(Ordering::SeqCst) {
            return;
        }
        let Some((sender, patience)) = self.requests.unless_abandoned().and_then(|requests| requests.clone()) else {
            return;
        };
        let (patience, is_last) = match cause {
            Cause::Checkpoint => (Duration::ZERO, false),
            Cause::Request | Cause::Finalize => (patience, false),
            Cause::Exit => (patience, true),
            Cause::Signal { deadline, .. } => {
                (patience.min(deadline.saturating_duration_since(Instant::now()) / 3), true)
            }
        };
        let (_answer, answer) = mpsc::channel();
        let deadline = (!matches!(cause, Cause::Checkpoint)).then(|| Instant::now() + patience);
        let _ = sender.send(Request { deadline, _answer });
        let is_late =
            answer.recv_timeout(patience + patience.min(INTERVAL).max(INTERVAL / 4)) == Err(RecvTimeoutError::Timeout);
        self.is_stuck.store(is_late && is_last, Ordering::SeqCst);
    }

    /// Moves on to a later phase. Returns whether this process may call the vendor's library.
    fn enter(&self, later: Phase) -> bool {
        let is_usable =
            self.owner.load(Ordering::SeqCst) == std::process::id() && !self.is_stuck.load(Ordering::SeqCst);
        if is_usable && let Some(mut phase) = self.phase.unless_abandoned().filter(|phase| **phase != Phase::ShutDown) {
            *phase = later;
        }
        is_usable
    }

    /// Runs the last call to the vendor's library.
    pub fn close(&self, act: impl FnOnce()) {
        if self.enter(Phase::ShutDown) {
            act();
        }
    }

    /// Whether the vendor's library is no longer asked for records, because the program is exiting.
    #[inline]
    pub fn has_exited(&self) -> bool {
        self.exiting.load(Ordering::Relaxed) != 0
    }

    /// For a launch, if the vendor's library tells of its shutdown. When a later exit handler launches work, ours runs
    /// once more right after that one. Other threads could keep the exit going for ever in this way.
    #[inline]
    pub fn reopen(&self) {
        if self.has_exited() && self.exiting.load(Ordering::Relaxed) == this_thread() {
            self.exiting.store(0, Ordering::Relaxed);
            // SAFETY: the handler is never unloaded.
            if unsafe { libc::atexit(at_exit) } == 0 {
                self.enter(Phase::Running);
            }
        }
    }
}

fn this_thread() -> usize {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() as usize }
}

extern "C" fn at_exit() {
    for drainer in [&super::rocm::DEVICE, &super::cupti::DEVICE].map(|device| &device.state.drainer) {
        tls::guarded(|| {
            drainer.drain(Cause::Exit);
            if drainer.enter(Phase::Exiting) {
                drainer.exiting.store(this_thread(), Ordering::Relaxed);
            }
        });
    }
}

fn serve(device: &'static Device, requests: &Receiver<Request>) {
    tls::set_unobserved(true);
    let (ledger, drainer) = (&device.state.ledger, &device.state.drainer);
    let flush = |is_forced| {
        let running = Some(drainer.phase.lock()).filter(|phase| **phase == Phase::Running);
        running.map(|_held| (device.flush)(is_forced)).is_some()
    };
    loop {
        let request = requests.recv_timeout(INTERVAL).ok();
        let deadline = request.as_ref().and_then(|request| request.deadline);
        ledger.start_wait();
        while ledger.open() > 0
            && flush(false)
            && ledger.is_waiting()
            && deadline.is_some_and(|deadline| Instant::now() < deadline)
        {
            os::sleep(Duration::from_millis(1));
        }
        if deadline.is_some() && ledger.is_waiting() {
            // CUPTI holds back a whole buffer for one record that is incomplete.
            flush(true);
            ledger.abandon();
        }
    }
}
