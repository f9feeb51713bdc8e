//! Asks a running thread where it is.
//!
//! A timer on the thread's CPU time expires only while that runs, so its signal interrupts no call that waits. The
//! handler writes to a mailbox that is there beforehand, and does nothing else. It runs on the thread's signal stack.

use std::cell::UnsafeCell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};

use caliper_core::clock::Ticks;
use caliper_core::lock::Lock;
use caliper_core::os::{self, KeepErrno};
use caliper_core::{Runtime, Sample, tls};
use caliper_format::NodeId;
use libc::{c_int, c_void, siginfo_t};

use super::signal;
use crate::code::memory::OwnStack;
use crate::code::unwind::{MOST_FRAMES, Registers, Rules};

/// The bytes of stack for unwinding. A build without optimisation needs more.
const ROOM: usize = if cfg!(debug_assertions) { 128 << 10 } else { 32 << 10 };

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
static RUNTIME: OnceLock<&'static Runtime> = OnceLock::new();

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

extern "C" fn handle(_: c_int, details: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid details.
    let (code, number) = unsafe { ((*details).si_code, (*details).si_value().sival_ptr.addr()) };
    if code != libc::SI_TIMER {
        return signal::pass_on(details, context);
    }
    let (Some(runtime), Some(mailbox)) = (RUNTIME.get(), MAILBOXES.get(number)) else { return };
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
    let mut memory = OwnStack::default();
    match (Registers::in_context(context.addr() as u64, &mut memory), rules) {
        (Some(at), Some((rules, room))) => on_stack(room, &mut || rules.walk(at, &mut memory, |pc| stack.push(pc))),
        (at, _) => stack.extend(at.map(|at| at.pc)),
    }
    mailbox.state.store(ANSWERED, Ordering::Release);
    if let Some(thread) = tls::thread() {
        thread.wake();
    }
}

/// A timer for one thread, with its mailbox.
pub(super) struct Alarm {
    timer: c_int,
    number: usize,
}

impl Alarm {
    pub fn new(runtime: &'static Runtime, id: libc::pid_t, wants_stack: bool) -> Option<Alarm> {
        RUNTIME.get_or_init(|| runtime);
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
            (event.sigev_notify, event.sigev_signo, event.sigev_notify_thread_id) =
                (libc::SIGEV_THREAD_ID, signal::NUMBER, id);
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(alarm.number);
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
        signal::take(handle)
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
