//! The log by which the processes of a run tell `cali-run` what they have done. Any thread may append to it.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use caliper_core::Channel;
use caliper_core::settings::{self, Sources};

use super::process::Process;

/// Adds lines to the launcher's log, in one write.
pub(super) fn append(lines: &str) {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    let path = PATH.get_or_init(|| Sources::new().resolve().0.text(&settings::RUN_LOG).into());
    // The launcher may have gone.
    let _ = File::options().append(true).open(path).and_then(|mut file| file.write_all(lines.as_bytes()));
}

/// Tells the launcher whether the process has had data, and its windows in nanoseconds since 1970.
pub(super) fn report(process: &Process) {
    let (runtime, mut lines) = (process.runtime, String::new());
    if !process.has_launcher {
        return;
    }
    if runtime.has_data.load(Ordering::Relaxed) {
        lines += "data\n";
    }
    let windows = |channel: &Channel| Some((channel.created, runtime.windows(channel, &runtime.clock.rate())?));
    for (created, windows) in process.configured_channels().filter_map(windows).take(1) {
        let start = created.as_nanos() as u64;
        lines.extend(windows.iter().map(|[from, until]| format!("window {} {}\n", start + from, start + until)));
    }
    append(&lines);
}
