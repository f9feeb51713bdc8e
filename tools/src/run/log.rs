//! What the measured processes have told the launcher, in the file that `CALI_RUN_LOG` names.

use std::collections::BTreeSet;
use std::path::Path;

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
}

impl Log {
    /// `data` is the folder of the launcher's own recipes.
    pub fn read(path: &Path, data: &Path) -> Log {
        let own = data.as_os_str().as_encoded_bytes().escape_ascii().to_string();
        let (mut log, text) = (Log::default(), std::fs::read_to_string(path).unwrap_or_default());
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["start"] => log.has_started = true,
                ["data"] => log.has_data = true,
                ["rank"] => log.has_ranks = true,
                ["written", folder] => _ = log.written.insert(folder.to_owned()),
                [kind @ ("moved" | "denied" | "lost"), ref words @ ..] => {
                    let name = words.join(" ");
                    if name.starts_with(&own) {
                        log.lacks_own_data = true;
                        log.has_failed |= kind != "denied";
                    } else if kind == "lost" {
                        log.lost.insert(name);
                    }
                }
                ["window", from, until] => {
                    log.windows.extend(from.parse().ok().zip(until.parse().ok()).map(<[u64; 2]>::from))
                }
                _ => {}
            }
        }
        log.windows.sort_unstable();
        log.windows.dedup_by(|later, earlier| {
            let overlaps = later[0] <= earlier[1];
            earlier[1] = earlier[1].max(if overlaps { later[1] } else { 0 });
            overlaps
        });
        log
    }

    /// The text of `NAME_collection_periods.log`: a line with the start and the end of each window.
    pub fn periods(&self) -> String {
        self.windows.iter().map(|[from, until]| format!("{from}:{until}\n")).collect()
    }
}
