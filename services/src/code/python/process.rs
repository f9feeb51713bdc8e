//! The Python of one process, with its frames as the addresses of [`generated`] code. The modules that are known have to
//! be that process's.

use std::ops::Range;

use caliper_core::cpu::Memory;
use libc::pid_t;

use super::interpreter::{Code, Interpreter};
use super::join::{Frames, Native, Owner};
use crate::code::generated::{self, Language};
use crate::code::headers::SYSTEM;
use crate::code::placeless::{self, Reason};
use crate::code::unwind::{MOST_FRAMES, with_file_name};

/// See the module.
#[derive(Clone, Debug)]
pub struct Python {
    pub interpreter: Interpreter,
    /// Those of `libpython` and the program `python`.
    objects: Vec<Range<u64>>,
}

/// Whether a file, by its name without the folder, has the interpreter and nothing else.
fn is_interpreter(file: &[u8]) -> bool {
    let name = file.strip_prefix(b"lib").or(file.strip_prefix(b"platform-")).unwrap_or(file);
    name.strip_prefix(b"python").is_some_and(|version| version.first().is_none_or(u8::is_ascii_digit))
}

impl Python {
    /// `objects` are the names of the process's files, without their folders, and their addresses.
    pub fn new<'a>(interpreter: Interpreter, objects: impl Iterator<Item = (&'a [u8], Range<usize>)>) -> Python {
        generated::prepare();
        let objects = objects.filter(|(file, _)| is_interpreter(file)).map(|(_, at)| at.start as u64..at.end as u64);
        Python { interpreter, objects: objects.collect() }
    }

    /// This and all that follows is safe in a signal handler, if the frames have room.
    pub(super) fn owner(&self, pc: u64) -> Owner {
        let is_system =
            |file: &[u8]| SYSTEM.iter().chain(&["libcaliper"]).any(|start| file.starts_with(start.as_bytes()));
        match () {
            () if self.objects.iter().any(|object| object.contains(&pc)) => Owner::Interpreter,
            () if with_file_name(pc, is_system) == Some(true) => Owner::System,
            () => Owner::Other,
        }
    }

    /// A frame, by its address and its stack pointer.
    pub fn native(&self, (pc, sp): (u64, u64)) -> Native {
        Native { pc, sp, owner: self.owner(pc) }
    }

    /// Reads a thread's frames from a state, if that is its own. The id is that in its own PID namespace.
    pub fn read(&self, thread: pid_t, state: u64, frames: &mut Frames, memory: &mut impl Memory) -> Option<()> {
        let name = |code: &Code, line| {
            generated::address(Language::Python, code.name.as_bytes(), code.file.as_bytes(), code.namesake, line)
        };
        (self.interpreter.thread_of(state, memory)? == thread).then_some(())?;
        frames.read(&self.interpreter, state, memory, name)
    }

    /// Gives `each` up to `depth` addresses of the stack that has both kinds of frames, innermost first.
    pub fn join(&self, frames: &mut Frames, native: &mut [Native], depth: usize, mut each: impl FnMut(u64)) {
        // With `-X perf`, a stub in no module calls the evaluator for each function.
        for at in 1..native.len() {
            let (pc, evaluates) = (native[at].pc, self.interpreter.evaluator.contains(&native[at - 1].pc));
            if evaluates && placeless::name(pc).is_none() && with_file_name(pc, |_| ()).is_none() {
                native[at].owner = Owner::Interpreter;
            }
        }
        let mut count = 0;
        frames.join(&self.interpreter, native, |pc| {
            count += 1;
            if count <= depth.min(MOST_FRAMES) {
                each(if count == MOST_FRAMES { Reason::CallersNotSeen.address() } else { pc });
            }
        });
    }
}
