//! Files, without the program's descriptors. Any thread may call.
//!
//! Rule: we never hold a low descriptor, even for a moment, and never write to one that has become another file.
//!
//! `open` always takes the lowest free number. So the *file thread* has a descriptor table of its own, and runs the
//! steps that open or use our files, one at a time, while their callers wait. The program cannot close what it has,
//! does not inherit it, and may use up its own table. Where there is no such thread, a step runs on its caller, and
//! what stays open gets a high number.

mod file_thread;
mod kept;
mod start_up;
mod streams;
mod table;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

pub use kept::KeptFile;
pub use start_up::at_start_up;
pub use streams::{StandardStream, flush_stdio, follow_redirections, impatiently};

/// Runs a step that opens or uses files of the library's own. It may wait for another thread's flush, so the caller
/// must hold nothing that one needs. The step must not call the program, MPI or the dynamic linker.
pub fn privately<R>(step: impl FnOnce() -> R) -> R {
    privately_within(Duration::MAX, step).expect("it waits for ever")
}

/// The same for a caller that is inside a mark or holds a lock. It gives up if another step takes long.
pub fn try_privately<R>(step: impl FnOnce() -> R) -> Option<R> {
    privately_within(Duration::from_millis(100), step)
}

/// The same with a patience of the caller's choice.
pub fn privately_within<R>(patience: Duration, step: impl FnOnce() -> R) -> Option<R> {
    let (mut step, mut result) = (Some(step), None);
    let mut messages = Vec::new();
    let is_nested = file_thread::is_calling();
    file_thread::run(patience, &mut || {
        result = step.take().map(|step| step());
        if !is_nested && file_thread::is_calling() {
            messages = streams::take_deferred();
        }
    });
    streams::write_deferred(messages);
    result
}

/// Reads a file of the kernel's. Inside a mark too.
pub fn read(path: impl AsRef<Path>) -> std::io::Result<Vec<u8>> {
    let path = path.as_ref();
    try_privately(|| std::fs::read(path)).unwrap_or_else(|| std::fs::read(path))
}

/// Reads a file of settings, which is mostly done before there is a file thread. If other threads could miss the
/// descriptor, one is started for it.
pub fn read_settings(path: impl AsRef<Path>) -> std::io::Result<Vec<u8>> {
    let (path, mut bytes) = (path.as_ref(), None);
    // Even an `open` that fails has a number for a moment.
    path.metadata()?;
    // The folder has a link for each thread, and two more.
    if Path::new("/proc/self/task").metadata().is_ok_and(|threads| threads.nlink() > 3) {
        file_thread::run_once(&mut || bytes = Some(std::fs::read(path)));
    }
    bytes.unwrap_or_else(|| read(path))
}

/// The same for text. A byte that is not UTF-8, as in a comment in Latin-1, costs only its character.
pub fn read_to_string(path: impl AsRef<Path>) -> std::io::Result<String> {
    Ok(String::from_utf8_lossy(&read_settings(path)?).into_owned())
}

/// Starts the file thread, unless it runs, and has it keep the standard streams as they are now.
pub fn start_thread() -> std::io::Result<()> {
    if file_thread::id() != 0 && streams::are_kept() {
        return Ok(());
    }
    stop_thread();
    streams::keep();
    let started = file_thread::start(kept::numbers, kept::moved_in, kept::close_originals);
    if started.is_err() {
        keep_streams();
    }
    started
}

/// For a process that is to have no file thread: keeps the standard streams as they are now, under high numbers.
pub fn keep_streams() {
    if file_thread::id() == 0 {
        streams::keep();
        privately(kept::copy_borrowed);
    } else {
        _ = start_thread();
    }
}

/// Ends the file thread. What it has open moves to the program's table.
pub fn stop_thread() {
    file_thread::stop(kept::move_out);
}

/// In the child of a `fork`, which has neither the thread nor its files.
pub fn forked() {
    file_thread::forked();
    kept::forked();
    streams::forked();
    GUARDIAN.store(0, Ordering::SeqCst);
}

static GUARDIAN: AtomicI32 = AtomicI32::new(0);

/// The kernel's numbers for the library's threads. One that does not run has 0.
pub fn own_threads() -> [libc::pid_t; 2] {
    [file_thread::id(), GUARDIAN.load(Ordering::SeqCst)]
}

/// Says which thread is the library's other one.
pub fn set_guardian(id: libc::pid_t) {
    GUARDIAN.store(id, Ordering::SeqCst);
}
