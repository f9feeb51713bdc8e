//! Where a thread tells of itself: in the signal handler while it runs, and in the hook of `sched_yield`.
//!
//! A timer on the thread's CPU time expires only while that runs, so its signal interrupts no call that waits. The
//! handler adds to a mailbox that has room beforehand, and does nothing else. It runs on the thread's signal stack.

use std::cell::UnsafeCell;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};

use caliper_core::clock::{self, Ticks};
use caliper_core::lock::Lock;
use caliper_core::os::{self, KeepErrno};
use caliper_core::{Runtime, tls};
use caliper_format::NodeId;
use libc::{c_int, c_void, siginfo_t};

use super::ledger::{Reading, Yields};
use super::{signal, tasks};
use crate::code::memory::OwnStack;
use crate::code::own;
use crate::code::python::own as python;
use crate::code::unwind::{MOST_FRAMES, Registers, Rules, registers_in};

/// The bytes of stack for unwinding. A build without optimisation needs more.
const ROOM: usize = if cfg!(debug_assertions) { 192 << 10 } else { 64 << 10 };
/// A mailbox has room for so many answers, and for their stacks if those are of a usual depth. Most of it is never touched.
const MOST_ANSWERS: usize = 128;
const USUAL_FRAMES: usize = 48;
/// Without call paths, so many frames are enough to see whether the library has called a function.
pub(super) const FEW_FRAMES: usize = 3;

/// What a thread has told of itself at one moment.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub reading: Reading,
    pub ticks: Ticks,
    pub cpu: Option<[u32; 2]>,
    pub process_regions: Option<NodeId>,
    /// Whether it was in a call to the library.
    pub is_inside: bool,
    /// For a call of `sched_yield`, the periods that have ended in it. It is 0 for the timer.
    pub yielded: u64,
    frames: usize,
}

#[derive(Default)]
struct Contents {
    answers: Vec<Answer>,
    /// The stacks of the answers, one after another.
    frames: Vec<u64>,
    depth: usize,
    rules: Box<Rules>,
    /// It is there if the stacks are to have Python's frames.
    python: Option<python::Stacks>,
    /// A stack to unwind on, since the program's may have little room.
    room: Vec<u128>,
}

#[derive(Default)]
pub(super) struct Mailbox {
    /// Whoever sets it may use the contents. Nobody waits for it.
    is_taken: AtomicBool,
    contents: UnsafeCell<Contents>,
    /// Whose it is, or 0.
    pub thread: AtomicI32,
    timer: AtomicI32,
    is_armed: AtomicBool,
    /// How many signals have come.
    signals: AtomicU32,
    /// The period of the wall clock, or 0 if yields are not sampled.
    pub period: AtomicU64,
    /// When the present call of `sched_yield` began, or 0. Only the thread changes this and the next.
    pub yield_start: AtomicU64,
    /// The fields of [`Yields`].
    pub yields: [AtomicU64; 3],
}

// SAFETY: only the one who has set `is_taken` uses the contents.
unsafe impl Sync for Mailbox {}

/// They are never freed, because a signal may still be on its way.
pub(super) static MAILBOXES: boxcar::Vec<Mailbox> = boxcar::Vec::new();
/// Counts how often a mailbox has been given to a thread.
pub(super) static ASSIGNMENTS: AtomicU32 = AtomicU32::new(0);
static SPARE: Lock<Vec<usize>> = Lock::new(Vec::new());
static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();

/// Runs a step with the spare capacity of `room` as its stack.
fn on_stack(room: &mut Vec<u128>, step: impl FnOnce()) {
    let room = room.spare_capacity_mut();
    // SAFETY: the room is aligned, the step does not panic, and no handler of the program's can run meanwhile.
    unsafe { psm::on_stack(room.as_mut_ptr().cast(), size_of_val(room), step) }
}

impl Mailbox {
    fn with_contents<R>(&self, act: impl FnOnce(&mut Contents) -> R) -> Option<R> {
        (!self.is_taken.swap(true, Acquire)).then(|| {
            // SAFETY: the flag gives them to this caller.
            let result = act(unsafe { &mut *self.contents.get() });
            self.is_taken.store(false, Release);
            result
        })
    }

    /// What the thread has yielded until a time, with the call that it is in.
    fn yields(&self, now: u64) -> Yields {
        let [time, cpu_time, switches] = self.yields.each_ref().map(|counter| counter.load(Acquire));
        let start = Some(self.yield_start.load(Acquire)).filter(|&start| start != 0);
        Yields { time: time + start.map_or(0, |start| now.saturating_sub(start)), cpu_time, switches }
    }

    fn set_timer(&self, interval: u64) -> bool {
        let time = libc::timespec { tv_sec: (interval / 1_000_000_000) as _, tv_nsec: (interval % 1_000_000_000) as _ };
        let times = libc::itimerspec { it_interval: time, it_value: time };
        // SAFETY: the timer is ours, and the times are initialised.
        let is_set = unsafe { libc::syscall(libc::SYS_timer_settime, self.timer.load(Relaxed), 0, &times, 0) } == 0;
        self.is_armed.store(is_set && interval > 0, Relaxed);
        is_set
    }

    /// For the thread itself, while the program's signals are held: adds an answer. `callee` is a function that the
    /// frame `at` has just called. A full mailbox stops its timer, since nobody seems to be looking.
    pub fn answer(&self, callee: Option<u64>, at: Registers, is_inside: bool, yielded: u64) {
        let Some(runtime) = RUNTIME.get() else { return };
        self.with_contents(|Contents { answers, frames, depth, rules, python, room }| {
            // A yield needs its whole stack, which tells whether the thread is idle.
            let (before, depth) = (frames.len(), if yielded > 0 { MOST_FRAMES } else { *depth });
            if self.thread.load(Relaxed) != os::thread_id() {
                return;
            } else if answers.len() == answers.capacity() || before + depth >= frames.capacity() {
                self.set_timer(0);
                return;
            }
            on_stack(room, || {
                let (mut reading, mut memory) = (tasks::own_reading(), OwnStack::default());
                reading.yields = self.yields(reading.time);
                frames.extend(callee);
                let (native, mut add) = (rules.frames_with_sp(at, &mut memory), |pc| frames.push(pc));
                match python {
                    Some(python) => _ = python.join(self.thread.load(Relaxed), native, depth, add),
                    None => native.take(depth).for_each(|(pc, _)| add(pc)),
                }
                answers.push(Answer {
                    reading,
                    ticks: runtime.clock.now(),
                    cpu: crate::cpuinfo::whereabouts(),
                    process_regions: runtime.process_regions(),
                    is_inside,
                    yielded,
                    frames: frames.len() - before,
                });
            });
        });
        if let Some(thread) = tls::thread() {
            thread.wake();
        }
    }
}

extern "C" fn handle(_: c_int, details: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid details.
    let (code, number) = unsafe { ((*details).si_code, (*details).si_value().sival_ptr.addr()) };
    if code != libc::SI_TIMER {
        return signal::pass_on(details, context);
    }
    let _errno = KeepErrno::now();
    let Some(mailbox) = MAILBOXES.get(number).filter(|mailbox| mailbox.thread.load(Relaxed) == os::thread_id()) else {
        return;
    };
    mailbox.signals.fetch_add(1, Relaxed);
    // The hook counts the time of a yield. The mark is cleared, in case the thread has left that by `longjmp`.
    if mailbox.yield_start.swap(0, Relaxed) == 0 {
        // SAFETY: the kernel passes a valid context.
        let Some(at) = (unsafe { registers_in(context) }) else { return };
        // The stack shows a quick mark, if the library's code is known.
        mailbox.answer(None, at, own::contains(at.pc) || tls::seems_inside(!own::is_known()), 0);
    }
}

/// A thread's mailbox, with its timer if it has one.
pub(super) struct Alarm {
    number: usize,
}

impl Alarm {
    /// Samples have up to `depth` frames. See [`Mailbox::period`].
    pub fn new(runtime: &'static Runtime, id: libc::pid_t, depth: usize, shows_python: bool, period: u64) -> Alarm {
        RUNTIME.get_or_init(|| runtime);
        let number = SPARE.lock().pop().unwrap_or_else(|| MAILBOXES.push(Mailbox::default()));
        let mailbox = &MAILBOXES[number];
        mailbox.with_contents(|contents| {
            contents.answers.reserve_exact(MOST_ANSWERS);
            contents.frames.reserve_exact(MOST_ANSWERS * depth.min(USUAL_FRAMES) + 2 * MOST_FRAMES);
            contents.room.reserve_exact(ROOM / size_of::<u128>());
            contents.depth = depth;
            contents.python = shows_python.then(|| contents.python.take().unwrap_or_default());
            if let Some(python) = &mut contents.python {
                python.reserve();
            }
        });
        mailbox.yields.iter().chain([&mailbox.yield_start]).for_each(|counter| counter.store(0, Relaxed));
        mailbox.timer.store(-1, Relaxed);
        mailbox.period.store(period, Relaxed);
        mailbox.thread.store(id, Release);
        ASSIGNMENTS.fetch_add(1, Release);
        Alarm { number }
    }

    fn mailbox(&self) -> &'static Mailbox {
        &MAILBOXES[self.number]
    }

    /// Has the thread answer after each `interval` of its CPU time. Fails if there is no timer, or the signal is not ours.
    pub fn arm(&self, interval: u64) -> bool {
        let mailbox = self.mailbox();
        if !signal::take(handle) {
            self.disarm();
            return false;
        } else if mailbox.timer.load(Relaxed) < 0 {
            let (id, mut timer) = (mailbox.thread.load(Relaxed), -1);
            // SAFETY: all zeros is a valid event, and the timer's number can be written.
            unsafe {
                let mut event: libc::sigevent = std::mem::zeroed();
                (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) =
                    (libc::SIGEV_THREAD_ID, signal::NUMBER, id);
                event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(self.number);
                libc::syscall(libc::SYS_timer_create, tasks::cpu_clock(id), &event, &mut timer);
            }
            mailbox.timer.store(timer, Relaxed);
        }
        self.is_armed() || mailbox.set_timer(interval)
    }

    /// Deletes the timer. Recent kernels then discard its pending signal.
    pub fn disarm(&self) {
        self.mailbox().is_armed.store(false, Relaxed);
        if let timer @ 0.. = self.mailbox().timer.swap(-1, Relaxed) {
            // SAFETY: the timer is ours.
            unsafe { libc::syscall(libc::SYS_timer_delete, timer) };
        }
    }

    pub fn is_armed(&self) -> bool {
        self.mailbox().is_armed.load(Relaxed)
    }

    /// How many signals have reached the thread.
    pub fn signals(&self) -> u32 {
        self.mailbox().signals.load(Relaxed)
    }

    /// A reading for another thread, which lacks the switches.
    pub fn reading(alarm: Option<&Alarm>, cpu_time: u64) -> Reading {
        let time = clock::monotonic();
        let yields = alarm.map(|alarm| alarm.mailbox().yields(time)).unwrap_or_default();
        Reading { time, cpu_time, yields, switches: None }
    }

    /// Takes the answers that have come, oldest first, each with its stack.
    pub fn collect(&self) -> Vec<(Answer, Vec<u64>)> {
        let take = |Contents { answers, frames, .. }: &mut Contents| {
            let mut frames = frames.drain(..);
            answers.drain(..).map(|answer| (answer, frames.by_ref().take(answer.frames).collect())).collect()
        };
        self.mailbox().with_contents(take).unwrap_or_default()
    }

    /// In the child of a `fork`: the timer is the parent's, and its number may be given out again.
    pub fn forked(self) {
        self.mailbox().timer.store(-1, Relaxed);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.disarm();
        self.mailbox().thread.store(0, Release);
        let empty = |contents: &mut Contents| (contents.answers.clear(), contents.frames.clear());
        if self.mailbox().with_contents(empty).is_some() {
            SPARE.lock().push(self.number);
        }
    }
}
