//! Steps that may come before there is a file thread. The caller must not hold the dynamic linker's lock.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{file_thread, try_privately};

/// Runs a step that opens files and closes them again. If there is no file thread yet, and other threads could miss a
/// descriptor, one is started for the step. Inside a mark too.
pub fn at_start_up<R>(step: impl Fn() -> R) -> R {
    let mut result = None;
    // The folder has a link for each thread, and two more.
    if file_thread::id() == 0 && Path::new("/proc/self/task").metadata().is_ok_and(|threads| threads.nlink() > 3) {
        file_thread::run_once(&mut || result = Some(step()));
    }
    result.or_else(|| try_privately(&step)).unwrap_or_else(step)
}
