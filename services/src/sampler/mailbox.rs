//! Asks a running thread where it is.
//!
//! A timer on the thread's CPU time expires only while that runs, so its signal interrupts no call that waits. The
//! handler writes to a mailbox that is there beforehand, and does nothing else.

use std::cell::UnsafeCell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU8, AtomicUsize, Ordering};

use caliper_core::clock::Ticks;
use caliper_core::lock::Lock;
use caliper_core::os::{self, KeepErrno};
use caliper_core::{Runtime, Sample, Thread, tls};
use caliper_format::NodeId;
use libc::{c_int, c_void, siginfo_t};

use crate::code::memory::OwnStack;
use crate::code::unwind::{MOST_FRAMES, Registers, Rules};

/// Few programs use it, and by default it does nothing, so one that is still pending at an `exec` does no harm.
pub(super) const SIGNAL: c_int = libc::SIGURG;
/// The upper half of the value of our timers' signals. The lower is the mailbox's number.
const TAG: usize = 0xca11 << 32;

/// The bytes of stack for unwinding, enough for a build without optimisation.
const ROOM: usize = 128 << 10;

const IDLE: u8 = 0;
const ASKED: u8 = 1;
const WRITING: u8 = 2;
const ANSWERED: u8 = 3;

struct Answer {
    time: Ticks,
    cpu: Option<[u32; 2]>,
    process_regions: Option<NodeId>,
    /// It has room for all that the handler adds.
    stack: Vec<u64>,
    /// With a stack to use them on, since the program's may have little room.
    rules: Option<(Box<Rules>, Vec<u128>)>,
}

struct Mailbox {
    state: AtomicU8,
    thread: AtomicI32,
    answer: UnsafeCell<Answer>,
}

// SAFETY: the state says who may use the answer: the handler while it writes, and else the one holder of the alarm.
unsafe impl Sync for Mailbox {}

/// They are never freed, because a signal may still be on its way.
static MAILBOXES: boxcar::Vec<Mailbox> = boxcar::Vec::new();
static SPARE: Lock<Vec<usize>> = Lock::new(Vec::new());
static INSTALLED: OnceLock<&'static Runtime> = OnceLock::new();
/// The handler and the flags that the program has for the signal.
static EARLIER: (AtomicUsize, AtomicI32) = (AtomicUsize::new(0), AtomicI32::new(0));

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

pub(super) fn install(runtime: &'static Runtime) {
    if INSTALLED.set(runtime).is_ok() {
        take_signal();
    }
}

fn take_signal() {
    let earlier = os::signal_action(SIGNAL);
    EARLIER.1.store(earlier.sa_flags, Ordering::SeqCst);
    EARLIER.0.store(earlier.sa_sigaction, Ordering::SeqCst);
    let mut action = libc::sigaction { sa_sigaction: handle as Handler as usize, ..earlier };
    action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | earlier.sa_flags & libc::SA_ONSTACK;
    // SAFETY: the handler is never unloaded. Nothing can leave it by `longjmp`, since all signals are held back.
    // `sigfillset` would leave out the one of `pthread_cancel`.
    unsafe {
        (&raw mut action.sa_mask).write_bytes(0xff, 1);
        os::sigaction()(SIGNAL, &action, null_mut());
    }
}

fn earlier() -> libc::sigaction {
    let (sa_sigaction, sa_flags) = (EARLIER.0.load(Ordering::SeqCst), EARLIER.1.load(Ordering::SeqCst));
    // SAFETY: all zeros is a valid action.
    libc::sigaction { sa_sigaction, sa_flags, ..unsafe { std::mem::zeroed() } }
}

/// The sampler's signal, if it has taken one.
pub fn sampling_signal() -> Option<c_int> {
    INSTALLED.get().map(|_| SIGNAL)
}

/// After the program has asked what a signal did `before`, and perhaps `changed` that: lets it see its own handler, and
/// keeps the sampler's in front of it. A signal handler may call it.
pub fn share_sampling_signal(signal: c_int, changed: bool, before: Option<&mut libc::sigaction>) {
    if sampling_signal() == Some(signal) {
        let is_ours = |action: &libc::sigaction| action.sa_sigaction == handle as Handler as usize;
        if let Some(before) = before.filter(|before| is_ours(before)) {
            *before = earlier();
        }
        if changed && !is_ours(&os::signal_action(SIGNAL)) {
            take_signal();
        }
    }
}

/// Runs a step with the spare capacity of `room` as its stack.
#[cfg(target_arch = "x86_64")]
fn on_stack(room: &mut Vec<u128>, mut step: &mut dyn FnMut()) {
    extern "C" fn call(step: &mut &mut dyn FnMut()) {
        step();
    }
    // SAFETY: the end of the room is aligned, the call keeps r12, and no signal can come meanwhile.
    unsafe {
        std::arch::asm!(
            "xchg r12, rsp", "call {call}", "mov rsp, r12",
            call = sym call, in("rdi") &mut step, inout("r12") room.spare_capacity_mut().as_mut_ptr_range().end => _,
            clobber_abi("C"),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn on_stack(_: &mut Vec<u128>, step: &mut dyn FnMut()) {
    step();
}

extern "C" fn handle(signal: c_int, details: *mut siginfo_t, context: *mut c_void) {
    let Some(runtime) = INSTALLED.get() else { return };
    // A later handler of the program may pass the signal on, with anything for the details.
    let mut memory = OwnStack::default();
    // SAFETY: the details can be read.
    let value = memory
        .can_read(details.addr() as u64)
        .then(|| unsafe { ((*details).si_code, (*details).si_value().sival_ptr.addr()) });
    let Some(mailbox) =
        value.filter(|(code, _)| *code == libc::SI_TIMER).and_then(|(_, value)| MAILBOXES.get(value ^ TAG))
    else {
        // SAFETY: it is the program's handler.
        return unsafe { os::call_handler(&earlier(), signal, details, context) };
    };
    let _errno = KeepErrno::now();
    if mailbox.thread.load(Ordering::Relaxed) != os::thread_id()
        || mailbox.state.compare_exchange(ASKED, WRITING, Ordering::Acquire, Ordering::Relaxed).is_err()
    {
        return;
    }
    // SAFETY: the state gives the answer to this handler.
    let Answer { time, cpu, process_regions, stack, rules } = unsafe { &mut *mailbox.answer.get() };
    (*time, *cpu, *process_regions) = (runtime.clock.now(), crate::cpuinfo::whereabouts(), runtime.process_regions());
    stack.clear();
    match (Registers::in_context(context.addr() as u64, &mut memory), rules) {
        (Some(at), Some((rules, room))) => on_stack(room, &mut || rules.walk(at, &mut memory, |pc| stack.push(pc))),
        (at, _) => stack.extend(at.map(|at| at.pc)),
    }
    mailbox.state.store(ANSWERED, Ordering::Release);
    tls::thread().into_iter().for_each(Thread::wake);
}

/// A timer for one thread, with its mailbox.
pub(super) struct Alarm {
    timer: c_int,
    number: usize,
}

impl Alarm {
    pub fn new(id: libc::pid_t, wants_stack: bool) -> Option<Alarm> {
        let empty = || Answer { time: 0, cpu: None, process_regions: None, stack: Vec::new(), rules: None };
        let new = || MAILBOXES.push(Mailbox { state: IDLE.into(), thread: 0.into(), answer: empty().into() });
        let mut alarm = Alarm { timer: -1, number: SPARE.lock().pop().unwrap_or_else(new) };
        let (stack, rules) = (
            Vec::with_capacity(if wants_stack { MOST_FRAMES } else { 1 }),
            wants_stack.then(|| (Box::default(), Vec::with_capacity(ROOM / 16))),
        );
        MAILBOXES[alarm.number].thread.store(id, Ordering::Relaxed);
        // SAFETY: the mailbox is idle, all zeros is a valid event, and the timer's number can be written.
        let result = unsafe {
            *MAILBOXES[alarm.number].answer.get() = Answer { stack, rules, ..empty() };
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) = (libc::SIGEV_THREAD_ID, SIGNAL, id);
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(TAG | alarm.number);
            libc::syscall(libc::SYS_timer_create, super::tasks::cpu_clock(id), &event, &mut alarm.timer)
        };
        (result == 0).then_some(alarm)
    }

    /// Asks for an answer when the thread has run a little, unless the signal is no longer ours.
    pub fn set(&self) -> bool {
        let never = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // If the time had passed before the kernel has set the timer, it would send the signal at once.
        let soon = libc::itimerspec { it_interval: never, it_value: libc::timespec { tv_nsec: 10_000, ..never } };
        let _ = MAILBOXES[self.number].state.compare_exchange(IDLE, ASKED, Ordering::Release, Ordering::Relaxed);
        os::signal_action(SIGNAL).sa_sigaction == handle as Handler as usize
            // SAFETY: the timer is ours, and the time is initialised.
            && unsafe { libc::syscall(libc::SYS_timer_settime, self.timer, 0, &soon, 0) } == 0
    }

    /// The answer, if it has come.
    pub fn answer(&self) -> Option<Sample> {
        let mailbox =
            Some(&MAILBOXES[self.number]).filter(|mailbox| mailbox.state.load(Ordering::Acquire) == ANSWERED)?;
        // SAFETY: the handler has finished.
        let &Answer { time, cpu, process_regions, ref stack, .. } = unsafe { &*mailbox.answer.get() };
        let sample = Sample { span: [0, time], cpu, process_regions, stack: stack.clone(), ..Sample::default() };
        mailbox.state.store(IDLE, Ordering::Release);
        Some(sample)
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, or there is none with the number.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.timer) };
        let unless_writing = |state| (state != WRITING).then_some(IDLE);
        if MAILBOXES[self.number].state.try_update(Ordering::AcqRel, Ordering::Acquire, unless_writing).is_ok() {
            SPARE.lock().push(self.number);
        }
    }
}
