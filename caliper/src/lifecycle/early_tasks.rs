//! Tasks that run before the runtime has started.
//!
//! Python resumes every task of an event loop through the library, and that must not start it, or the program could no
//! longer give it settings. Such a task is only noted, and its thread takes it up at its first mark.

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::lock::Lock;
use caliper_core::{State, Task, os};

/// With the identities of their threads, outermost first.
static NOTED: Lock<Vec<(usize, Task)>> = Lock::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

fn change<R>(act: impl FnOnce(&mut Vec<(usize, Task)>) -> R) -> Option<R> {
    let mut noted = NOTED.unless_stuck()?;
    let result = act(&mut noted);
    HAS_ANY.store(!noted.is_empty(), Ordering::Relaxed);
    Some(result)
}

/// The calling thread resumes a task.
pub(crate) fn note(task: &Task) {
    change(|noted| noted.push((os::thread_identity(), task.clone())));
}

/// It has suspended one.
pub(crate) fn forget(task: &Task) {
    if HAS_ANY.load(Ordering::Relaxed) {
        change(|noted| noted.retain(|(_, other)| other != task));
    }
}

#[inline]
pub(super) fn take_up(state: &mut State) {
    #[cold]
    fn resume_own(state: &mut State) {
        let is_own = |(thread, _): &mut (usize, Task)| *thread == os::thread_identity();
        let own = change(|noted| noted.extract_if(.., is_own).collect::<Vec<_>>());
        own.iter().flatten().for_each(|(_, task)| _ = state.resume_task(task));
    }
    if HAS_ANY.load(Ordering::Relaxed) {
        resume_own(state);
    }
}
