//! What the run's names have taken, for `CALI_LOG_VERBOSITY=2`. The lines have LLNL Caliper's headings, which scripts
//! look for. The thread that ends the run calls, from outside its own state.

use super::Runtime;
use crate::{log, memory};

const LEVEL: u32 = 2;

impl Runtime {
    /// Tells the sizes of the tree and of the blackboards, if the verbosity asks for that.
    pub fn log_usage(&self) {
        if log::verbosity() < LEVEL {
            return;
        }
        let _control = self.control.take();
        let mut threads = Vec::new();
        self.visit_threads(|state, _| threads.push((state.thread().id(), state.frame_count())));
        let process = self.process.lock().map(|process| process.frames.count());

        let tell = |line: String| log::write(LEVEL, format_args!("{line}"));
        tell(format!("Metadata tree: {} nodes", self.tree.node_count()));
        tell(format!("Metadata memory pool: {} KiB of CALI_MEMORY_LIMIT taken", memory::taken().div_ceil(1024)));
        if let Some(frames) = process {
            tell(format!("Process blackboard: {frames} paths seen"));
        }
        tell(format!("Releasing Caliper thread data: {} threads at the end of the run", threads.len()));
        for (id, frames) in threads {
            let thread = id.map(|id| format!(" by thread {id}")).unwrap_or_default();
            tell(format!("  Thread blackboard: {frames} paths seen{thread}"));
        }
    }
}
