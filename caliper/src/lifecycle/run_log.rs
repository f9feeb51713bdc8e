//! The log by which the processes of a run tell `cali-run` what they have done. Any thread may append to it.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use caliper_core::descriptors::{KeptFile, at_start_up, privately, try_privately};
use caliper_core::lock::Lock;
use caliper_core::settings::{self, Sources};
use caliper_core::{Channel, clock, uptime};
use caliper_services::Unwritten;

use super::process::Process;

/// It is used only within a step on files.
static KEPT: Lock<Option<KeptFile>> = Lock::new(None);
/// By the monotonic clock, when the reports across ranks have ended, or 0.
static FINALIZED: AtomicU64 = AtomicU64::new(0);

pub(super) fn path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| Sources::new().resolve().0.text(&settings::RUN_LOG).into())
}

/// Adds lines to the launcher's log, in one write.
pub(super) fn append(lines: &str) {
    let (path, write) = (path(), |mut file: &File| file.write_all(lines.as_bytes()));
    let kept = || KEPT.try_lock()?.as_ref()?.with(write).ok();
    // The launcher may have gone.
    let _ = privately(|| kept().map_or_else(|| write(&File::options().append(true).open(path)?), Ok));
}

/// Whether a file is in the launcher's own folder.
pub(super) fn is_launchers(file: &str) -> bool {
    path().parent().is_some_and(|folder| Path::new(file).starts_with(folder))
}

/// After a checkpoint: has the launcher make its results from what there is so far.
pub(super) fn ask_for_results(process: &Process) {
    if process.has_launcher {
        // The launcher may have gone, or be on another host.
        let _ = privately(|| File::create(path().with_file_name(settings::RUN_REQUEST)).map(drop));
    }
}

fn first_lines() -> String {
    format!("start\nprocess {}\n", std::process::id())
}

/// Tells the launcher that the library is in this process.
pub(super) fn start() {
    // A child's library may start while the program runs.
    at_start_up(|| append(&first_lines()));
}

/// For a report across ranks that has been written in `MPI_Finalize`.
pub(super) fn note_final_report() {
    FINALIZED.store(clock::monotonic(), Ordering::Relaxed);
}

/// Whether this is the process that the launcher has started, and no profile has covered any other, nor the program
/// that this one was before `exec`.
pub(super) fn is_only_one_to_cover() -> bool {
    let (path, first) = (path(), first_lines());
    let read = || {
        let (mut file, mut text) = (File::open(path).ok()?, String::new());
        (&file).take(first.len() as u64).read_to_string(&mut text).ok()?;
        (text == first).then(|| file.read_to_string(&mut text).ok())??;
        let ((earlier, later), own) = (text.rsplit_once(&first)?, format!("covered {} ", std::process::id()));
        let mut of_others = earlier.lines().chain(later.lines().filter(|line| !line.starts_with(&own)));
        Some(!of_others.any(|line| line.starts_with("covered ")))
    };
    privately(read).unwrap_or(false)
}

/// Keeps the log open, for a process that gives up its rights or changes its root.
pub(super) fn keep_open() {
    let path = path();
    try_privately(|| {
        if let Some(mut kept) =
            KEPT.try_lock().filter(|kept| kept.as_ref().is_none_or(|file| file.with(|_| Ok(())).is_err()))
        {
            *kept = File::options().append(true).open(path).and_then(KeptFile::new).ok();
        }
    });
}

/// Tells the launcher what the process has used, as it ends or runs another program: its id and its parent's, its start
/// since 1970, its elapsed time, its CPU time and its wait for a CPU, all in nanoseconds, its most KiB, and its command.
/// The wait is left to the samples here.
pub(super) fn report_usage(process: &Process) {
    if process.has_launcher {
        let (parent, own) = (std::os::unix::process::parent_id(), caliper_services::own_process(Some(Duration::ZERO)));
        let [start, elapsed, cpu] = [own.start.unwrap_or(0.0), own.elapsed, own.cpu].map(|time| (time * 1e9) as u64);
        let (id, memory) = (std::process::id(), own.memory.unwrap_or(0.0) as u64 / 1024);
        append(&format!("usage {id} {parent} {start} {elapsed} {cpu} 0 {memory} {}\n", own.command));
    }
}

/// Writes the last output of a program. The launcher hears of its usage without that, and then of what that has taken.
pub(super) fn around_writing(process: &Process, write: impl FnOnce()) {
    let clocks = || [UNIX_EPOCH.elapsed().unwrap_or_default(), uptime::cpu_time()].map(|time| time.as_nanos());
    report_usage(process);
    let [start, cpu] = clocks();
    write();
    report(process);
    if process.has_launcher {
        let [end, later_cpu] = clocks();
        append(&format!("writing {} {start} {end} {}\n", std::process::id(), later_cpu - cpu));
    }
}

/// Tells the launcher whether the process is a rank and has had data, what its output covers by the monotonic clock,
/// what it could not write, and its windows in nanoseconds since 1970.
pub(super) fn report(process: &Process) {
    let (runtime, mut lines) = (process.runtime, String::new());
    if !process.has_launcher {
        return;
    }
    if caliper_services::mpi::world().is_some() {
        lines += "rank\n";
    }
    if runtime.has_data.load(Ordering::Relaxed) {
        lines += "data\n";
    }
    let finalized = Some(FINALIZED.load(Ordering::Relaxed)).filter(|&time| time > 0);
    if runtime.has_covered.load(Ordering::Relaxed) || finalized.is_some() {
        let (elapsed, now) = (uptime::elapsed().as_nanos() as u64, clock::monotonic());
        lines +=
            &format!("covered {} {} {}\n", std::process::id(), now.saturating_sub(elapsed), finalized.unwrap_or(now));
        lines.extend(finalized.map(|_| "finalized\n"));
    }
    for Unwritten { wanted, is_saved, is_denied } in caliper_services::take_unwritten() {
        let name = wanted.as_os_str().as_encoded_bytes().escape_ascii();
        let kind = if !is_saved {
            "lost"
        } else if is_denied {
            "denied"
        } else {
            "moved"
        };
        lines += &format!("{kind} {name}\n");
    }
    let windows = |channel: &Channel| Some((channel.created, runtime.windows(channel, &runtime.clock.rate())?));
    for (created, windows) in process.configured_channels().filter_map(windows).take(1) {
        let start = created.as_nanos() as u64;
        lines.extend(windows.iter().map(|[from, until]| format!("window {} {}\n", start + from, start + until)));
    }
    if !lines.is_empty() {
        append(&lines);
    }
}
