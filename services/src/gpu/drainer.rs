//! The thread that has a vendor's library deliver its records.
//!
//! That library allocates and takes locks, which a crashed thread may hold. So whoever needs the records only asks this
//! thread, and waits for a limited time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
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
    /// Until when work that has been launched is waited for.
    deadline: Instant,
    is_last: bool,
    /// Is dropped as the answer.
    _answer: Sender<()>,
}

pub(super) struct Drainer {
    /// The process that has the thread.
    owner: AtomicU32,
    /// With how long work is waited for.
    requests: Lock<Option<(Sender<Request>, Duration)>>,
    /// Whether the vendor's library may have shut down. It is held during calls to that.
    is_closed: Lock<bool>,
    /// Whether a request has got no answer, so that a further one would only wait too.
    is_stuck: AtomicBool,
}

impl Drainer {
    pub const fn new() -> Drainer {
        Drainer {
            owner: AtomicU32::new(0),
            requests: Lock::new(None),
            is_closed: Lock::new(false),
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
        let _ = sender.send(Request { deadline: Instant::now() + patience, is_last, _answer });
        let is_late =
            answer.recv_timeout(patience + patience.min(INTERVAL).max(INTERVAL / 4)) == Err(RecvTimeoutError::Timeout);
        self.is_stuck.store(is_late && is_last, Ordering::SeqCst);
    }

    /// Runs the last call to the vendor's library.
    pub fn close(&self, act: impl FnOnce()) {
        if self.owner.load(Ordering::SeqCst) == std::process::id() && !self.is_stuck.load(Ordering::SeqCst) {
            self.is_closed.unless_abandoned().into_iter().for_each(|mut is_closed| *is_closed = true);
            act();
        }
    }
}

extern "C" fn at_exit() {
    for drainer in [&super::rocm::DEVICE, &super::cupti::DEVICE].map(|device| &device.state.drainer) {
        tls::guarded(|| {
            drainer.drain(Cause::Exit);
            drainer.close(|| ());
        });
    }
}

fn serve(device: &'static Device, requests: &Receiver<Request>) {
    tls::set_unobserved(true);
    let state = &device.state;
    let flush = |is_forced| {
        Some(state.drainer.is_closed.lock())
            .filter(|is_closed| !**is_closed)
            .map(|_open| (device.flush)(is_forced))
            .is_some()
    };
    // Work that never ends is waited for only once.
    let mut abandoned = 0;
    loop {
        let (request, expected) = (requests.recv_timeout(INTERVAL).ok(), state.expected.load(Ordering::Relaxed));
        let missing = || expected.saturating_sub(state.arrived.load(Ordering::Relaxed));
        while missing() > 0
            && flush(false)
            && missing() > abandoned
            && request.as_ref().is_some_and(|request| Instant::now() < request.deadline)
        {
            os::sleep(Duration::from_millis(1));
        }
        if request.as_ref().is_some_and(|request| request.is_last) && missing() > 0 {
            flush(true);
            abandoned = missing();
        }
    }
}
