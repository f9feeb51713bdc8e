//! Output before `_exit` and `exec`, which run no exit handler. Any thread may call, and so may a signal handler.
//!
//! The child of a `vfork` shares our memory, so its calls write no output.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use caliper_core::os::KeepErrno;
use caliper_core::{Cause, tls};
use caliper_services::interpose::Executable;

use super::process::{PROCESS, Process, as_controller, is_initialized};
use super::{flush, run_log, signals, wakeup};

/// Nobody waits for a process that leaves of its own accord.
const NO_HURRY: Duration = Duration::from_secs(1 << 24);

fn own_process() -> Option<&'static Process> {
    let process = PROCESS.get().filter(|_| signals::is_owner() && is_initialized())?;
    (!process.runtime.is_stray_child()).then_some(process)
}

/// Before `_exit`: ends the run.
pub fn before_exit() {
    let Some(process) = own_process().filter(|own| !own.is_idle_child() || own.starts_children_late) else { return };
    caliper_core::stop_calling_thread();
    signals::die_if_signalled();
    tls::on_own_stack(|| {
        tls::set_controlling(true);
        flush::end_process(process, Cause::Signal { name: "_exit", deadline: Instant::now() + NO_HURRY });
    });
    signals::die_if_signalled();
}

fn is_executable(path: &CStr) -> bool {
    // SAFETY: it is a C string.
    unsafe { libc::access(path.as_ptr(), libc::X_OK) == 0 }
}

/// It uses no heap, since a signal handler may have interrupted that.
#[inline(never)]
fn is_on_path(name: &CStr) -> bool {
    // SAFETY: `getenv` gives null or a C string.
    let folders =
        unsafe { libc::getenv(c"PATH".as_ptr()).as_ref().map_or(c"/bin:/usr/bin", |text| CStr::from_ptr(text)) };
    folders.to_bytes().split(|&byte| byte == b':').any(|folder| {
        let mut path = [0; 1024];
        let bytes = folder.iter().chain(if folder.is_empty() { &b""[..] } else { b"/" }).chain(name.to_bytes());
        path.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
        // A longer path is taken to be there.
        CStr::from_bytes_until_nul(&path).map_or(true, is_executable)
    })
}

/// Before `exec`: writes the output. If it returns true and the `exec` fails, [`after_exec`] must follow.
pub fn before_exec(executable: Executable<'_>) -> bool {
    let (Some(process), _errno) = (own_process().filter(|own| !own.is_idle_child()), KeepErrno::now()) else {
        return false;
    };
    // Programs try many folders in turn, so nothing is written for a file that cannot be run.
    let can_run = match executable {
        Executable::Searched(name) if !name.to_bytes().contains(&b'/') => is_on_path(name),
        Executable::Searched(path) | Executable::Path(path) => is_executable(path),
        Executable::Unknown => true,
    };
    if !can_run {
        return false;
    } else if tls::is_inside() {
        // A signal handler has interrupted a call, so the data can be had only by ending the run.
        before_exit();
        return false;
    }
    signals::die_if_signalled();
    as_controller(|| {
        let (_lock, runtime) = (flush::lock_for_end(), process.runtime);
        let cause = Cause::Signal { name: "exec", deadline: Instant::now() + NO_HURRY };
        runtime.set_held(true);
        run_log::around_writing(process, || {
            for channel in runtime.channels().iter().filter(|channel| flush::is_due(channel, cause)) {
                runtime.flush(channel, cause, false);
            }
        });
        runtime.keep_output_from_others(true);
    });
    signals::die_if_signalled();
    true
}

/// After an `exec` that has failed.
pub fn after_exec() {
    let (Some(process), _errno) = (own_process().filter(|own| !own.is_idle_child()), KeepErrno::now()) else { return };
    as_controller(|| {
        process.runtime.keep_output_from_others(false);
        process.runtime.set_held(false);
    });
    wakeup::wake();
}
