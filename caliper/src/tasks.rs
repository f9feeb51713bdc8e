//! Tasks, generators and contexts for the bindings to other languages, and for this crate's futures.

use caliper_core::State;
use caliper_format::NodeId;

use crate::Context;
use crate::lifecycle::{early_tasks, guarded, is_initialized, with_state};

/// Work that is suspended and resumed, with regions of its own. Dropping it ends those that are still open.
#[derive(Debug)]
pub struct Task(caliper_core::Task);

impl Task {
    /// One that has yet to run.
    pub fn new(context: Context) -> Task {
        Task(caliper_core::Task::new(context.0))
    }

    /// Runs it on the calling thread. Returns false if a thread is running it already. It does not start the library.
    pub fn resume(&self) -> bool {
        if !is_initialized() {
            return guarded(|| early_tasks::note(&self.0)).is_some();
        }
        with_state(|state| state.resume_task(&self.0)) == Some(true)
    }

    fn leave(&self, act: fn(&mut State, &caliper_core::Task)) {
        guarded(|| early_tasks::forget(&self.0));
        if is_initialized() {
            with_state(|state| act(state, &self.0));
        }
    }

    /// Goes back to what the calling thread ran before.
    pub fn suspend(&self) {
        self.leave(State::suspend_task);
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.leave(State::finish_task);
    }
}

/// Before and after each step of a task that shares the thread's regions. It does not start the library.
pub fn set_in_main_task(is_running: bool) {
    if is_initialized() {
        with_state(|state| state.set_in_main_task(is_running));
    }
}

/// Code that its caller resumes, and whose regions are open only while it runs.
#[derive(Debug, Default)]
pub struct Generator(caliper_core::Generator);

impl Generator {
    /// Before each step.
    pub fn resume(&mut self) {
        with_state(|state| state.resume_generator(&mut self.0));
    }

    /// After each.
    pub fn suspend(&mut self) {
        with_state(|state| state.suspend_generator(&mut self.0));
    }
}

/// The upper half of a context's id, so that most other numbers are told from one.
const TAG: u64 = 0x0CA1_1C07 << 32;

/// The current context as a number that needs no freeing. That of no region is 0.
pub fn current_context_id() -> u64 {
    Context::current().0.regions.map_or(0, |node| TAG | u64::from(node.id.0))
}

/// Enters the context with that number. A wrong one gets a warning, and counts as 0.
pub fn enter_context_id(id: u64) {
    with_state(|state| {
        let node = u32::try_from(id ^ TAG).ok().and_then(|node| state.runtime().tree.try_get(NodeId(node)));
        if node.is_none() && id != 0 {
            state.runtime().misuse("context id", || "An invalid context counts as one outside all regions".to_owned());
        }
        state.enter_context(caliper_core::Context::of_regions(node));
    });
}

/// Leaves the context that was entered last.
pub fn leave_context() {
    with_state(State::leave_context);
}
