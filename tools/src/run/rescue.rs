//! Publishes the backups of processes that have ended without writing their output.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use caliper_core::ProcStatus;
use caliper_services::backup;

use super::TOOL;
use super::flags::Flags;
use crate::command::say;

/// How long processes that were killed with the program get to die.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether any thread of a process still runs.
fn is_alive(process: u32) -> bool {
    let status = ProcStatus::of(process).unwrap_or_default();
    status.state().is_some_and(|state| !matches!(state, 'Z' | 'X') || status.first("Threads") != Some(1))
}

/// Waits a moment for the processes with backups to end, and returns whether they have.
pub(super) fn wait_for_owners(backups: &Path) -> bool {
    let (start, left) = (Instant::now(), backup::left_in(backups));
    while left.iter().any(|left| is_alive(left.process())) {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

/// Returns whether all could be published, and the files outside `data`, where those of the launcher are. Without
/// `have_all_ended`, it finds out which processes have.
pub(super) fn publish(backups: &Path, data: &[&Path], have_all_ended: bool, flags: &Flags) -> (bool, Vec<PathBuf>) {
    let (mut is_whole, mut said, mut files) = (true, HashSet::new(), Vec::new());
    let mut say_once = |line: String| _ = said.insert(line.clone()).then(|| flags.say(line));
    for left in backup::left_in(backups).iter().filter(|left| have_all_ended || !is_alive(left.process())) {
        say_once(format!("process {} ended without writing, so its output is that of its last backup", left.process()));
        match left.publish() {
            Ok(Some(file)) if !data.iter().any(|folder| file.starts_with(folder)) => {
                flags.say(format_args!("wrote {}", file.display()));
                files.push(file);
            }
            Ok(_) => {}
            Err(message) => {
                say(TOOL, message);
                is_whole = false;
            }
        }
        if let Some(remark) = left.remark() {
            say_once(remark.to_owned());
        }
    }
    (is_whole, files)
}
