//! Python's frames in the stacks of a look.
//!
//! They are read from a thread that may be running. So they count once two reads agree, and are joined with the native
//! frames only if the thread was in the same calls before and after its capture.

use hashbrown::HashMap;
use libc::pid_t;

use super::process::{Process, Task};
use crate::code::memory::OtherStack;
use crate::code::python::{Frames, MOST_THREADS, Python};
use crate::code::unwind::MOST_FRAMES;

const MOST_READS: usize = 5;

/// A thread that has frames of Python.
pub(super) struct PythonThread {
    python: Python,
    reader: pid_t,
    own_id: pid_t,
    state: u64,
}

/// Those of some processes, by their ids.
pub(super) fn threads(processes: &[Process], tasks: &[Vec<Task>]) -> HashMap<pid_t, PythonThread> {
    let mut all = HashMap::new();
    for (process, tasks) in processes.iter().zip(tasks) {
        let Some(Ok(python)) = &process.python else { continue };
        let (reader, mut states) = (process.reader, HashMap::new());
        python.interpreter.find_state(MOST_THREADS, &mut OtherStack::of(reader), |thread, state| {
            states.entry(thread).or_insert(state);
            false
        });
        all.extend(tasks.iter().filter_map(|task| {
            let own_id = task.own_id.cast_signed();
            Some((task.id, PythonThread { python: python.clone(), reader, own_id, state: *states.get(&own_id)? }))
        }));
    }
    all
}

impl PythonThread {
    /// Those that it has now.
    pub fn frames(&self) -> Option<Frames> {
        let mut last: Option<Frames> = None;
        for _ in 0..MOST_READS {
            let mut frames = Frames::default();
            if self.python.read(self.own_id, self.state, &mut frames, &mut OtherStack::of(self.reader)).is_some()
                && last.replace(frames).is_some_and(|earlier| Some(earlier) == last)
            {
                break;
            }
        }
        last
    }

    /// One stack of its frames and of native ones, each with its stack pointer. There may be none of those.
    pub fn join(&self, mut frames: Frames, native: impl Iterator<Item = (u64, u64)>) -> Vec<u64> {
        let (mut native, mut stack) = (Vec::from_iter(native.map(|frame| self.python.native(frame))), Vec::new());
        self.python.join(&mut frames, &mut native, MOST_FRAMES, |pc| stack.push(pc));
        stack
    }
}
