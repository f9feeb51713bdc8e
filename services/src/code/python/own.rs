//! The Python of this process, and stacks with its frames as the addresses of [`generated`] code.
//!
//! Rule: no read faults. A thread reads its own frames directly, since nobody else frees them before Python ends, and
//! tries each page first. The kernel copies all else: other threads' frames, the list of states, and all from the end on.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use caliper_core::cpu::Memory;
use caliper_core::os::{self, KeepErrno};

use super::join::{Native, Owner};
use super::{Frames, Interpreter, MOST_THREADS, Python};
use crate::code::generated;
use crate::code::memory::{Noting, OtherStack, OwnStack, Word};
use crate::code::object::Object;
use crate::code::placeless::Reason;
use crate::code::unwind::MOST_FRAMES;

/// How many states are searched for a thread whose stack does not show the interpreter, and is cut short.
const SHORT_SEARCH: usize = 32;
/// If the frames could not be read so many times and never otherwise, they are not understood.
const MOST_FAILURES: u32 = 10;

static PYTHON: OnceLock<Result<Python, String>> = OnceLock::new();
static FAILURES: AtomicU32 = AtomicU32::new(0);
static HAS_SUCCEEDED: AtomicBool = AtomicBool::new(false);

/// The state that a thread had last, or one with the same low bits in its id.
fn last_state(thread: libc::pid_t) -> &'static AtomicU64 {
    static STATES: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];
    &STATES[thread as usize % STATES.len()]
}

/// Looks for Python among the objects that are loaded now. The program is the first.
pub(in crate::code) fn notice(objects: &[Object<'_>]) {
    if PYTHON.get().is_some() {
        return;
    }
    let symbol = |name: &str| objects.iter().find_map(|object| object.tables()?.definition(name.as_bytes()));
    let Some(found) = Interpreter::find(symbol, &mut OwnStack::default()) else { return };
    let program = std::env::current_exe().unwrap_or_default();
    let program = program.file_name().unwrap_or_default().as_encoded_bytes();
    let objects =
        objects.iter().map(|object| (if object.name.is_empty() { program } else { object.file() }, object.range()));
    _ = PYTHON.set(found.map(|interpreter| Python::new(interpreter, objects)));
}

/// That which the process has, or why it cannot be read.
pub fn found() -> Option<&'static Result<Python, String>> {
    PYTHON.get()
}

/// Why stacks lack the frames of the process's Python, if they do.
pub fn obstacle() -> Option<&'static str> {
    match PYTHON.get()? {
        Err(reason) => Some(reason),
        Ok(_) if FAILURES.load(Relaxed) < MOST_FAILURES || HAS_SUCCEEDED.load(Relaxed) => None,
        Ok(python) if OtherStack::default().word(python.interpreter.evaluator.start & !7).is_none() => {
            Some("Python's frames are not shown, because the system does not allow process_vm_readv.")
        }
        Ok(_) => Some("Python's frames are not shown, because this build of Python is not understood."),
    }
}

fn python() -> Option<&'static Python> {
    PYTHON.get()?.as_ref().ok()
}

/// Whether the process has a Python that can be read.
pub fn exists() -> bool {
    python().is_some()
}

#[inline(never)]
fn read_copied(python: &Python, thread: libc::pid_t, steps: usize, frames: &mut Frames) -> Option<()> {
    let (_errno, memory, last) = (KeepErrno::now(), &mut OtherStack::default(), last_state(thread));
    let mut state = last.load(Relaxed);
    if python.interpreter.thread_of(state, memory) != Some(thread) {
        state = python.interpreter.find_state(steps, memory, |other, _| other == thread)?;
        last.store(state, Relaxed);
    }
    python.read(thread, state, frames, memory)
}

/// What the frames of Python in a stack have come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The native frames show that there are none.
    Nothing,
    /// The [`Stacks::words`], of the thread's state at this address.
    Words(u64),
    Other,
}

/// The room to make a stack with Python's frames in.
#[derive(Debug, Default)]
pub struct Stacks {
    native: Vec<Native>,
    frames: Frames,
    /// If there is a list, it gets the words that a thread reads for its own frames. While all of them are the same, so
    /// are the frames, and each can be read if the state can and those before it are the same.
    pub words: Option<Vec<Word>>,
}

impl Stacks {
    /// One that has [`Stacks::words`].
    pub fn noting() -> Stacks {
        Stacks { words: Some(Vec::new()), ..Stacks::default() }
    }

    fn read(&mut self, python: &Python, thread: libc::pid_t, steps: usize) -> Option<Source> {
        fn directly(
            python: &Python,
            (thread, state): (libc::pid_t, u64),
            frames: &mut Frames,
            memory: &mut impl Memory,
        ) -> bool {
            !python.interpreter.is_finalizing(memory) && python.read(thread, state, frames, memory).is_some()
        }
        let (frames, memory, state) = (&mut self.frames, &mut OwnStack::default(), last_state(thread).load(Relaxed));
        let is_read = thread == os::thread_id()
            && match &mut self.words {
                Some(words) => directly(python, (thread, state), frames, &mut Noting(memory, words)),
                None => directly(python, (thread, state), frames, memory),
            };
        if is_read {
            Some(Source::Words(state))
        } else {
            read_copied(python, thread, steps, frames).map(|()| Source::Other)
        }
    }

    /// After this, [`Stacks::join`] is safe in a signal handler.
    pub fn reserve(&mut self) {
        self.native.clear();
        self.native.reserve_exact(MOST_FRAMES);
        self.frames.reserve();
    }

    /// Gives `each` up to `depth` addresses of a thread's stack. `native` has its frames with their stack pointers, and
    /// is of this very moment.
    pub fn join(
        &mut self,
        thread: libc::pid_t,
        native: impl Iterator<Item = (u64, u64)>,
        depth: usize,
        mut each: impl FnMut(u64),
    ) -> Source {
        let Some(python) = python() else {
            native.take(depth).for_each(|(pc, _)| each(pc));
            return Source::Nothing;
        };
        if let Some(words) = &mut self.words {
            words.clear();
        }
        self.native.clear();
        self.native.extend(native.take(MOST_FRAMES).map(|frame| python.native(frame)));
        let (native, cut) = (&self.native[..], Reason::CallersNotSeen.address());
        let evaluates = native.iter().any(|frame| python.interpreter.evaluator.contains(&frame.pc));
        let is_python = evaluates || native.iter().any(|frame| frame.owner == Owner::Interpreter);
        let may_be_python = is_python || native.last().is_some_and(|frame| frame.pc == cut);
        let steps = if is_python { MOST_THREADS } else { SHORT_SEARCH };
        let source = may_be_python.then(|| self.read(python, thread, steps)).flatten();
        let native = &mut self.native;
        let Some(source) = source else {
            if evaluates && !HAS_SUCCEEDED.load(Relaxed) {
                FAILURES.fetch_add(1, Relaxed);
            }
            native.iter().take(depth).for_each(|frame| each(frame.pc));
            return if evaluates { Source::Other } else { Source::Nothing };
        };
        HAS_SUCCEEDED.store(true, Relaxed);
        python.join(&mut self.frames, native, depth, each);
        source
    }

    /// For a stack of a short while ago: if it was in Python, replaces it by the frames that Python has now. Its native
    /// frames may have been called by other ones, so they become [`Reason::RunNotSeen`].
    pub fn replace(&mut self, thread: libc::pid_t, stack: &mut Vec<u64>, depth: usize) {
        let Some(python) = python() else { return };
        let Some(inside) = stack.iter().position(|&pc| python.owner(pc) == Owner::Interpreter) else { return };
        let is_in_library = stack[..inside].iter().any(|&pc| python.owner(pc) == Owner::Other);
        let mut now = Vec::from_iter(is_in_library.then_some(Reason::RunNotSeen.address()));
        let native = [stack[inside], Reason::CallersNotSeen.address()].map(|pc| (pc, 0));
        self.join(thread, native.into_iter(), depth - now.len(), |pc| now.push(pc));
        if now.iter().any(|&pc| generated::contains(pc)) {
            *stack = now;
        }
    }
}
