//! Gets the registers of threads, and a copy of the top of each one's stack, without stopping any.
//!
//! A stop by `ptrace` would end a wait in `epoll_wait` with `EINTR`, cut a long `write` short, and last for as long as the
//! caller waits for a CPU. So a thread that waits is read from `/proc`, and one that runs gets one sample of perf.

use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use caliper_core::cpu::{Memory, Registers};
use caliper_core::os;
use hashbrown::HashMap;
use libc::pid_t;
use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;

use crate::code::memory::{CopiedStack, OtherStack, copy_from};
use crate::code::placeless::{self, Reason};
use crate::code::python::Frames;
use crate::code::unwind::{Rules, callee_before};
use crate::counters::ring::{Ring, open_task_clock, take_stack};
use crate::sampler::tasks::{Doing, parse_doing};

/// A sample has to fit in its buffer, and its size in 16 bits.
const STACK_BYTES: u32 = 60 << 10;
const BUFFER_BYTES: u64 = 64 << 10;
/// The nanoseconds of CPU time after which a thread is first sampled. A timer's signal tends to come at the start of a
/// turn on a CPU, so each further round waits as long again.
const INTERVAL: u64 = 100_000;
/// How long threads that cannot be sampled are given to be found waiting.
const PATIENCE_WITHOUT_SAMPLES: Duration = Duration::from_millis(50);

/// Stops a thread for its [`Capture`].
pub type Stopper<'a> = &'a dyn Fn(pid_t) -> Option<Capture>;

/// A thread at one moment.
#[derive(Debug)]
pub struct Capture {
    registers: Registers,
    /// From the stack pointer on.
    words: Vec<u64>,
    was_running: bool,
    python: Option<SeenFrames>,
}

/// A thread's frames of Python, and whether they are of the same calls as its native ones.
pub(super) type SeenFrames = (Frames, bool);

/// The stack of a [`Capture`].
#[derive(Debug, Default)]
pub(super) struct Walk {
    /// One in each frame, innermost first.
    pub addresses: Vec<u64>,
    pub stack_pointers: Vec<u64>,
    pub python: Option<SeenFrames>,
    pub was_running: bool,
    pub is_in_handler: bool,
}

impl Walk {
    /// Whether it reaches the start of its thread.
    pub fn is_whole(&self) -> bool {
        self.addresses.last().is_some_and(|&last| placeless::name(last).is_none())
    }
}

/// The copy, and beyond it what the memory has now.
struct Layers<'a>(CopiedStack<'a>, OtherStack);

impl Memory for Layers<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.word(address).or_else(|| self.1.word(address))
    }
}

impl Capture {
    /// One without a copy.
    pub(super) fn at(registers: Registers) -> Capture {
        Capture { registers, words: Vec::new(), was_running: true, python: None }
    }

    /// For a thread that does not run.
    pub fn of_resting(thread: pid_t, registers: Registers) -> Capture {
        let mut words = vec![0; STACK_BYTES as usize / 8];
        let copied = copy_from(thread, registers.sp, object::bytes_of_slice_mut(&mut words)).unwrap_or(0);
        words.truncate(copied / 8);
        words.shrink_to_fit();
        Capture { registers, words, was_running: false, python: None }
    }

    /// Frames beyond the copy may have changed since, so a stack that does not reach its thread's start keeps only those
    /// that return to a call.
    pub(super) fn unwind(self, memory: OtherStack) -> Walk {
        let mut memory = Layers(CopiedStack { start: self.registers.sp, words: &self.words }, memory);
        let mut rules = Rules::boxed();
        let (mut stack, stack_pointers): (Vec<_>, _) = rules.frames_with_sp(self.registers, &mut memory).collect();
        let is_in_handler = stack.iter().any(|&pc| rules.is_of_signal(pc, &mut memory));
        if stack.last() == Some(&Reason::CallersNotSeen.address()) {
            let is_sound = |&pc: &u64| placeless::name(pc).is_none() && callee_before(pc + 1, &mut memory).is_some();
            let sound = stack.iter().rposition(is_sound).unwrap_or(0);
            stack.splice(sound + 1.., [Reason::CallersNotSeen.address()]);
        }
        Walk { addresses: stack, stack_pointers, python: self.python, was_running: self.was_running, is_in_handler }
    }
}

/// An event that takes one sample, and then costs the thread nothing.
fn open_sample(thread: pid_t, round: u32) -> io::Result<Ring> {
    let open = |excludes_kernel| {
        open_task_clock(thread, INTERVAL * u64::from(round + 1), STACK_BYTES, |event| {
            event.set_disabled(1);
            event.set_exclude_kernel(excludes_kernel);
        })
    };
    // Only some users may sample a thread while it is in the kernel.
    let event = open(0).or_else(|_| open(1))?;
    let ring = Ring::exactly(event.as_raw_fd(), BUFFER_BYTES.div_ceil(os::page_size())).map_err(io::Error::other)?;
    // SAFETY: the descriptor is an event's.
    if unsafe { perf_event_open_sys::ioctls::REFRESH(event.as_raw_fd(), 1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(ring)
}

enum Attempt {
    Done(Option<Capture>),
    Sampling(Ring),
    Again,
    Refused,
}

fn read(thread: pid_t, file: &str) -> Option<Vec<u8>> {
    std::fs::read(format!("/proc/{thread}/task/{thread}/{file}")).ok()
}

fn attempt(thread: pid_t, round: u32, mut earlier: Attempt, refusal: &mut Option<io::Error>) -> Attempt {
    let mut record = Vec::new();
    if let Attempt::Sampling(ring) = &mut earlier
        && ring.take(&mut record) == Some(PERF_RECORD_SAMPLE)
    {
        let Some((registers, copy)) = take_stack(&mut &record[..]) else { return Attempt::Again };
        return Attempt::Done(Some(Capture { words: copy.words.to_vec(), ..Capture::at(registers) }));
    }
    let Some(call) = read(thread, "syscall") else { return Attempt::Done(None) };
    if let Doing::Waiting(registers, _) = parse_doing(&call, |_| true) {
        // The copy counts if the thread has had no turn on a CPU meanwhile.
        let (turns, capture) = (read(thread, "schedstat"), Capture::of_resting(thread, registers));
        if read(thread, "syscall") == Some(call) && read(thread, "schedstat") == turns {
            return Attempt::Done(Some(capture));
        }
    }
    let Attempt::Again = earlier else { return earlier };
    match open_sample(thread, round) {
        Ok(ring) => Attempt::Sampling(ring),
        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Attempt::Done(None),
        // At the limit on locked memory, it waits for the buffer of another thread.
        Err(error) if error.kind() == io::ErrorKind::Other => Attempt::Again,
        Err(error) => {
            *refusal = Some(error);
            Attempt::Refused
        }
    }
}

/// One for each thread that has been found in time, and why the kernel has refused to sample, if that has left any
/// without. `python` gives a thread's frames of Python. It opens files.
pub(super) fn all(
    threads: &[pid_t],
    round: u32,
    deadline: Instant,
    stop: Option<Stopper<'_>>,
    python: impl Fn(pid_t) -> Option<Frames>,
) -> (HashMap<pid_t, Capture>, Option<io::Error>) {
    let (mut attempts, mut refusal) = (Vec::from_iter(threads.iter().map(|_| Attempt::Again)), None);
    let (start, mut rest) = (Instant::now(), Duration::from_micros(200));
    let mut before = HashMap::new();
    let seen_after = |thread, before: &Option<Frames>| {
        let frames = python(thread)?;
        let is_same = Some(&frames) == before.as_ref();
        Some((frames, is_same))
    };
    loop {
        let now = Instant::now();
        for (&thread, latest) in threads.iter().zip(&mut attempts).filter(|(_, it)| !matches!(it, Attempt::Done(_))) {
            let before = before.entry(thread).or_insert_with(|| python(thread));
            *latest = attempt(thread, round, std::mem::replace(latest, Attempt::Again), &mut refusal);
            if let Attempt::Done(Some(capture)) = latest {
                capture.python = seen_after(thread, before);
            }
        }
        let is_open = |attempt: &Attempt| match attempt {
            Attempt::Done(_) => false,
            Attempt::Refused => now - start < PATIENCE_WITHOUT_SAMPLES,
            _ => now < deadline,
        };
        if !attempts.iter().any(is_open) {
            break;
        }
        os::sleep(rest);
        rest = (rest * 2).min(Duration::from_millis(20));
    }
    let mut lacks_any = false;
    let conclude = |(&thread, attempt)| match attempt {
        Attempt::Done(capture) => Some((thread, capture?)),
        Attempt::Refused => {
            let (before, capture) = (python(thread), stop.and_then(|stop| stop(thread)));
            lacks_any |= capture.is_none();
            Some((thread, Capture { was_running: true, python: seen_after(thread, &before), ..capture? }))
        }
        _ => None,
    };
    let captures = threads.iter().zip(attempts).filter_map(conclude).collect();
    (captures, refusal.filter(|_| lacks_any))
}
