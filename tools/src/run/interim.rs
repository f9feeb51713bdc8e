//! The launcher's overview of a run that goes on, after a checkpoint that `cali-status` or `hang_after` has asked for.
//!
//! The request and the answer are files in the launcher's own folder, which only its user can write. The answer also tells
//! the launcher, or its standby, which file of the user's is only a checkpoint, and is to be replaced at the end.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use caliper_core::settings::RUN_REQUEST;
use caliper_services::Receipt;
use serde::{Deserialize, Serialize};

use super::overview::Version;
use crate::command::Output;

/// The request has this name while it is served.
const SERVED: &str = "served";
const ANSWER: &str = "answer";
/// For how long a launcher may take to see a request. One of an earlier release never does.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Answer {
    /// How the names of the run's files start, and the state in which the overview was left.
    pub kept: Option<(OsString, Option<Version>)>,
    pub receipts: Vec<Receipt>,
}

/// The latest in a launcher's folder.
pub(super) fn answer(folder: &Path) -> Answer {
    fs::read(folder.join(ANSWER)).ok().and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or_default()
}

/// For the launcher: has `make` answer a request, if there is one.
pub(super) fn serve(folder: &Path, make: impl FnOnce() -> Answer) {
    let served = folder.join(SERVED);
    if fs::rename(folder.join(RUN_REQUEST), &served).is_ok() {
        let text = serde_json::to_vec(&make()).unwrap_or_default();
        // Without an answer, the checkpoint stays beside the last overview. The request may be root's.
        _ = Output::open(Some(&folder.join(ANSWER))).and_then(|answer| answer.finish(&text));
        _ = fs::remove_file(&served);
    }
}

/// For `cali-status`: asks launchers and waits for them. What each makes takes the place of the files in its folder.
pub(crate) fn ask(folders: &BTreeSet<PathBuf>, receipts: &mut BTreeSet<Receipt>) {
    let has_file = |folder: &Path, receipt: &Receipt| matches!(receipt, Receipt::File(file) if Path::new(file).starts_with(folder));
    let is_asked = |folder: &&PathBuf| {
        receipts.iter().any(|it| has_file(folder, it)) && File::create(folder.join(RUN_REQUEST)).is_ok()
    };
    let (asked, start) = (Vec::from_iter(folders.iter().filter(is_asked)), Instant::now());
    for folder in asked {
        while folder.join(RUN_REQUEST).exists() && start.elapsed() < PATIENCE || folder.join(SERVED).exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        if !folder.join(RUN_REQUEST).exists() {
            receipts.retain(|receipt| !has_file(folder, receipt));
            receipts.extend(answer(folder).receipts);
        }
    }
}
