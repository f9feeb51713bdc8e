//! The log by which the processes of a run tell `cali-run` what they have done. Any thread may append to it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use caliper_core::Channel;
use caliper_core::descriptors::privately;
use caliper_core::settings::{self, Sources};
use caliper_services::Unwritten;

use super::process::Process;

pub(super) fn path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| Sources::new().resolve().0.text(&settings::RUN_LOG).into())
}

/// Adds lines to the launcher's log, in one write.
pub(super) fn append(lines: &str) {
    let path = path();
    // The launcher may have gone.
    let _ = privately(|| File::options().append(true).open(path)?.write_all(lines.as_bytes()));
}

/// Tells the launcher whether the process has had data, what it could not write, and its windows in nanoseconds since
/// 1970.
pub(super) fn report(process: &Process) {
    let (runtime, mut lines) = (process.runtime, String::new());
    if !process.has_launcher {
        return;
    }
    if runtime.has_data.load(Ordering::Relaxed) {
        lines += "data\n";
    }
    for Unwritten { wanted, is_saved } in caliper_services::take_unwritten() {
        let name = wanted.as_os_str().as_encoded_bytes().escape_ascii();
        lines += &format!("{} {name}\n", if is_saved { "moved" } else { "lost" });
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
