//! The thread that has a descriptor table of its own, and how a step gets to it.
//!
//! A caller takes the *turn*, posts its step, and waits. The thread itself gives the turn back, so a caller that never
//! goes on, because a signal handler has called `exit` on top of it, keeps nobody out.

use std::io;
use std::os::fd::RawFd;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use super::table::{Room, leave_table};
use crate::lock::Lock;
use crate::os::{self, HeldSignals, Inside, OwnThread, ThreadRole, futex_wait, futex_wake, with_words};

/// A step, on its caller's stack.
struct Errand<'a> {
    step: &'a mut dyn FnMut(),
    outcome: std::thread::Result<()>,
    keeps_turn: bool,
    is_last: bool,
}

/// 1 while somebody has the turn.
static TURN: AtomicU32 = AtomicU32::new(0);
static ERRAND: AtomicPtr<Errand<'static>> = AtomicPtr::new(std::ptr::null_mut());
/// How many errands have been posted, and how many done.
static POSTED: AtomicU32 = AtomicU32::new(0);
static DONE: AtomicU32 = AtomicU32::new(0);
/// They change only on a turn.
static ID: AtomicI32 = AtomicI32::new(0);
static THREAD: Lock<Option<OwnThread>> = Lock::new(None);

static ROLE: ThreadRole = ThreadRole { name: c"caliper-files", run: serve };

/// The kernel's number for the thread, or 0 if there is none.
pub(super) fn id() -> libc::pid_t {
    ID.load(SeqCst)
}

/// Whether the calling thread is the file thread.
pub(super) fn is_calling() -> bool {
    with_words(|words| words.uses_files.get()) && id() == os::thread_id()
}

/// Sleeps until a word passes a test, or for as long as the caller is patient. Returns whether it has passed.
fn wait_until(word: &AtomicU32, patience: Duration, passes: impl Fn(u32) -> bool) -> bool {
    /// A signal that ends the program waits for this long, since it cannot be served during a flush anyway.
    const UNDISTURBED: Duration = Duration::from_secs(1);
    let start = Instant::now();
    loop {
        let (value, waited) = (word.load(SeqCst), start.elapsed());
        if passes(value) {
            return true;
        } else if waited >= patience {
            return false;
        } else if waited < UNDISTURBED {
            futex_wait(word, value, patience.min(UNDISTURBED) - waited);
        } else {
            os::interruptibly(|| futex_wait(word, value, patience - waited));
        }
    }
}

fn take_turn(patience: Duration) -> bool {
    wait_until(&TURN, patience, |turn| turn == 0 && TURN.swap(1, SeqCst) == 0)
}

fn end_turn() {
    TURN.store(0, SeqCst);
    futex_wake(&TURN);
}

/// Has the thread run a step. The caller has the turn.
fn send(step: &mut dyn FnMut(), keeps_turn: bool, is_last: bool) {
    let mut errand = Errand { step, outcome: Ok(()), keeps_turn, is_last };
    ERRAND.store((&raw mut errand).cast(), SeqCst);
    let number = POSTED.fetch_add(1, SeqCst);
    futex_wake(&POSTED);
    wait_until(&DONE, Duration::MAX, |done| done != number);
    errand.outcome.unwrap_or_else(|panic| resume_unwind(panic));
}

fn serve() {
    let _inside = Inside::enter();
    let _ignored = crate::sanitizer::Ignored::now();
    with_words(|words| words.uses_files.set(true));
    loop {
        let done = DONE.load(SeqCst);
        wait_until(&POSTED, Duration::MAX, |posted| posted != done);
        // SAFETY: its caller waits until it is counted as done.
        let errand = unsafe { &mut *ERRAND.load(SeqCst) };
        let _room = Room::ensure();
        errand.outcome = catch_unwind(AssertUnwindSafe(&mut errand.step));
        drop(_room);
        let Errand { keeps_turn, is_last, .. } = *errand;
        DONE.fetch_add(1, SeqCst);
        if !keeps_turn {
            end_turn();
        }
        futex_wake(&DONE);
        if is_last {
            return;
        }
    }
}

/// Runs a step on the thread, or on the caller if there is none. It is left out if the turn does not come in time.
pub(super) fn run(patience: Duration, step: &mut dyn FnMut()) {
    if with_words(|words| words.uses_files.get()) {
        return step();
    }
    let _signals = HeldSignals::all();
    if !take_turn(patience) {
    } else if id() != 0 {
        send(step, false, false);
    } else {
        let _signals = HeldSignals::for_writing();
        with_words(|words| words.uses_files.set(true));
        let outcome = os::on_own_stack(|| {
            let mut run = || catch_unwind(AssertUnwindSafe(&mut *step));
            if patience == Duration::MAX { os::interruptibly(run) } else { run() }
        });
        with_words(|words| words.uses_files.set(false));
        end_turn();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
    }
}

/// Starts the thread, which gets copies of the descriptors with the `numbers`. Then it calls `moved_in`, and the caller
/// `close_originals`.
pub(super) fn start(numbers: fn() -> Vec<RawFd>, moved_in: fn(), close_originals: fn(&[RawFd])) -> io::Result<()> {
    let _signals = HeldSignals::all();
    take_turn(Duration::MAX);
    let attempt = || {
        let (thread, numbers, mut own_id, mut left) = (OwnThread::spawn(&ROLE)?, numbers(), 0, Ok(()));
        send(&mut || (own_id, left) = (os::thread_id(), leave_table(&numbers).map(|()| moved_in())), true, false);
        if left.is_ok() {
            close_originals(&numbers);
            ID.store(own_id, SeqCst);
            *THREAD.lock() = Some(thread);
        } else {
            send(&mut || (), true, true);
            thread.join(|| own_id);
        }
        left
    };
    let started = if id() == 0 { attempt() } else { Ok(()) };
    end_turn();
    started
}

/// While there is no file thread: runs a step on one that is started for it alone, if that can be done.
pub(super) fn run_once(step: &mut dyn FnMut()) {
    let _signals = HeldSignals::all();
    if id() == 0 && take_turn(Duration::ZERO) {
        if let Some(thread) = (id() == 0).then(|| OwnThread::spawn(&ROLE).ok()).flatten() {
            let mut own_id = 0;
            send(&mut || (own_id, _) = (os::thread_id(), leave_table(&[]).map(|()| step())), true, true);
            thread.join(|| own_id);
        }
        end_turn();
    }
}

/// Runs a step on the thread, for a caller that keeps the turn.
pub(super) type OnFileThread = fn(&mut dyn FnMut());

/// Ends the thread. Before that, the caller runs `move_out`.
pub(super) fn stop(move_out: fn(OnFileThread)) {
    let _signals = HeldSignals::all();
    take_turn(Duration::MAX);
    if let Some(thread) = { THREAD.lock().take() } {
        move_out(|step| send(step, true, false));
        send(&mut || (), true, true);
        thread.join(|| ID.swap(0, SeqCst));
    }
    end_turn();
}

pub(super) fn forked() {
    ID.store(0, SeqCst);
    if let Some(mut thread) = THREAD.try_lock() {
        *thread = None;
    }
    [&TURN, &POSTED, &DONE].into_iter().for_each(|word| word.store(0, SeqCst));
}
