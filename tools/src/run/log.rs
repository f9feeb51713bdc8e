//! What the measured processes have told the launcher, in the file that `CALI_RUN_LOG` names.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use caliper_profile::overview::{Process, Usage, Writing};

#[derive(Debug, Default)]
pub(super) struct Log {
    /// Whether the library was preloaded into any process, and whether any had records.
    pub has_started: bool,
    pub has_data: bool,
    /// Whether any was a rank of MPI.
    pub has_ranks: bool,
    /// Whether a process could not write in the launcher's folder.
    pub lacks_own_data: bool,
    /// Whether that was for more than a lack of rights, after which the data is in another place.
    pub has_failed: bool,
    /// The folders of backups that are outdated, and that their processes could not remove.
    pub written: BTreeSet<String>,
    /// The user's files that could not be written in any place.
    pub lost: BTreeSet<String>,
    /// The times in which any process was collecting, in nanoseconds since 1970.
    windows: Vec<[u64; 2]>,
    /// Whether a report has ended at `MPI_Finalize`.
    pub has_finalized: bool,
    /// The processes whose output stands for their whole life until then, and those times by the monotonic clock.
    covered_processes: BTreeSet<u32>,
    covered: Vec<[u64; 2]>,
    /// What each process had used when it ended or ran another program.
    pub processes: Vec<Usage>,
    /// What each has then taken to write its output.
    pub writing: Vec<Writing>,
}

fn seconds(nanoseconds: u64) -> f64 {
    Duration::from_nanos(nanoseconds).as_secs_f64()
}

/// `origin` is the start of the run in nanoseconds since 1970.
fn usage(words: &[&str], origin: u64, host: &str) -> Option<Usage> {
    let (numbers, command) = words.split_first_chunk::<7>()?;
    let [id, parent, start, elapsed, cpu, queued, kibibytes] = numbers.map(|number| number.parse::<u64>().ok());
    let process = Process {
        command: Process::command_of(command),
        id: Some(id? as u32),
        rank: None,
        host: Some(host.to_owned()),
        start: Some(seconds(start?.saturating_sub(origin))),
        elapsed: seconds(elapsed?),
        cpu: seconds(cpu?),
        memory: kibibytes.filter(|count| *count > 0).map(|count| count as f64 * 1024.0),
        count: 1,
    };
    Some(Usage { process, parent: parent? as u32, queued: seconds(queued?) })
}

fn writing(words: [&str; 4], origin: u64) -> Option<Writing> {
    let [id, from, until, cpu] = words.map(|number| number.parse::<u64>().ok());
    let span = [from?, until?].map(|time| seconds(time.saturating_sub(origin)));
    Some(Writing { id: id? as u32, span, cpu: seconds(cpu?) })
}

fn interval(from: &str, until: &str) -> Option<[u64; 2]> {
    Some([from.parse().ok()?, until.parse().ok()?])
}

/// Sorts intervals, and makes one of those that overlap.
fn join(intervals: &mut Vec<[u64; 2]>) {
    intervals.sort_unstable();
    intervals.dedup_by(|later, earlier| {
        let overlaps = later[0] <= earlier[1];
        earlier[1] = earlier[1].max(if overlaps { later[1] } else { 0 });
        overlaps
    });
}

impl Log {
    /// `data` has the folders of the launcher's own recipes, and the run began at `origin` nanoseconds since 1970.
    pub fn read(path: &Path, data: &[&Path], origin: u64) -> Log {
        let own =
            Vec::from_iter(data.iter().map(|folder| folder.as_os_str().as_encoded_bytes().escape_ascii().to_string()));
        let (mut log, text) = (Log::default(), std::fs::read(path).unwrap_or_default());
        let text = caliper_format::Value::String(&text).to_string();
        let host = caliper_core::process::System::now().host;
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["start"] => log.has_started = true,
                ["data"] => log.has_data = true,
                ["rank"] => log.has_ranks = true,
                ["written", folder] => _ = log.written.insert(folder.to_owned()),
                [kind @ ("moved" | "denied" | "lost"), ref words @ ..] => {
                    let name = words.join(" ");
                    if own.iter().any(|folder| name.starts_with(folder)) {
                        log.lacks_own_data = true;
                        log.has_failed |= kind != "denied";
                    } else if kind == "lost" {
                        log.lost.insert(name);
                    }
                }
                ["window", from, until] => log.windows.extend(interval(from, until)),
                ["usage", ref words @ ..] => log.processes.extend(usage(words, origin, &host)),
                ["writing", id, from, until, cpu] => log.writing.extend(writing([id, from, until, cpu], origin)),
                ["finalized"] => log.has_finalized = true,
                ["covered", process, from, until] => {
                    log.covered_processes.extend(process.parse::<u32>());
                    log.covered.extend(interval(from, until));
                }
                _ => {}
            }
        }
        join(&mut log.windows);
        join(&mut log.covered);
        log
    }

    /// The time that the profiles stand for, unless there are none or they have the whole life of the `program`.
    pub fn covered_part(&self, program: u32) -> Option<Duration> {
        let is_part = self.has_finalized || !self.covered.is_empty() && !self.covered_processes.contains(&program);
        is_part
            .then(|| Duration::from_nanos(self.covered.iter().map(|[from, until]| until.saturating_sub(*from)).sum()))
    }

    /// The text of `NAME_collection_periods.log`: a line with the start and the end of each window.
    pub fn periods(&self) -> String {
        self.windows.iter().map(|[from, until]| format!("{from}:{until}\n")).collect()
    }
}
