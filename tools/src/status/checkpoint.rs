//! Asks processes for a checkpoint, and waits for it.
//!
//! The request is one word in the process's memory, which its guardian thread looks at. So only who may debug the process
//! can ask, and a tool that is killed leaves nothing undone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use caliper_core::anchor::{self, Anchor, Checkpoints};
use caliper_core::settings;
use caliper_profile::report::status::State;
use caliper_services::Receipt;
use caliper_services::status::Process;

use super::processes::{Environment, listed};
use super::{Findings, TOOL};
use crate::command::say;
use crate::run::interim;

/// For how long a process may take to begin. It may then write for as long as it needs.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LONGEST_ANSWER: u64 = 16 << 20;
/// Of more files in one folder, only the first is named.
const MOST_FILES: usize = 4;

const NO_LISTENER: &str =
    "nothing with an output is configured, or CALI_SIGNAL_HANDLERS=false has turned the library's thread off";

/// A request to one copy of the library.
struct Request<'a> {
    process: &'a Process,
    /// It stays with the process's present program, whatever becomes of the id.
    memory: File,
    checkpoints: u64,
    /// How many had begun before.
    earlier: u32,
}

impl<'a> Request<'a> {
    fn read<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    }

    fn field(&self, offset: usize) -> Option<u32> {
        self.read(self.checkpoints + offset as u64).map(u32::from_ne_bytes)
    }

    fn make(process: &'a Process, anchor: u64) -> Result<Request<'a>, String> {
        let memory = File::options().read(true).write(true).open(format!("/proc/{}/mem", process.reader));
        let memory = memory.map_err(|error| format!("its memory cannot be written: {error}"))?;
        let mut request =
            Request { process, memory, checkpoints: anchor + offset_of!(Anchor, checkpoints) as u64, earlier: 0 };
        let is_heard = request.read(anchor).map(u64::from_ne_bytes) == Some(anchor::VERSION)
            && request.field(offset_of!(Checkpoints, listener)) == Some(process.own_pid);
        request.earlier = request.field(offset_of!(Checkpoints, begun)).filter(|_| is_heard).ok_or(NO_LISTENER)?;
        let is_asked = request.checkpoints + offset_of!(Checkpoints, is_asked) as u64;
        request.memory.write_all_at(&1_u32.to_ne_bytes(), is_asked).map_err(|error| error.to_string())?;
        Ok(request)
    }

    fn answer(&self) -> Option<Vec<Receipt>> {
        let word = |at: usize| {
            self.read(self.checkpoints + (offset_of!(Checkpoints, answer) + at) as u64).map(u64::from_ne_bytes)
        };
        let mut text = vec![0; word(8).filter(|&length| length <= LONGEST_ANSWER)? as usize];
        self.memory.read_exact_at(&mut text, word(0)?).ok()?;
        serde_json::from_slice(&text).ok()
    }

    fn wait(&self, start: Instant) -> Result<Vec<Receipt>, String> {
        let mut remark = Some(Instant::now() + Duration::from_secs(10));
        loop {
            if remark.take_if(|due| *due < Instant::now()).is_some() {
                say(
                    TOOL,
                    format_args!(
                        "process {} has not finished its checkpoint yet. It is safe to stop waiting",
                        self.process.pid
                    ),
                );
            }
            let counts =
                [offset_of!(Checkpoints, begun), offset_of!(Checkpoints, ended)].map(|offset| self.field(offset));
            let [Some(begun), Some(ended)] = counts else {
                return Err("it has ended, or started another program".to_owned());
            };
            if let Some(answer) = (ended > self.earlier).then(|| self.answer()).flatten() {
                return Ok(answer);
            } else if start.elapsed() > Duration::from_secs(2)
                && self.process.tasks().iter().all(|it| it.state == State::Stopped)
            {
                return Err("it is stopped. It writes one when it goes on".to_owned());
            } else if start.elapsed() > PATIENCE && (begun == self.earlier || ended > self.earlier) {
                return Err(format!("it has not answered in {} s", PATIENCE.as_secs()));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// The folder of the `cali-run` that has started a process, if that is on this host.
fn launcher_folder(process: &Process) -> Option<PathBuf> {
    let log = PathBuf::from(Environment::of(process.reader).get(settings::RUN_LOG.name)?);
    Some(log.parent().filter(|_| log.exists())?.to_owned())
}

/// All processes write at the same time.
pub(super) fn ask(processes: &[Process], found: &mut Findings) {
    let (mut requests, mut failures) = (Vec::new(), BTreeMap::<String, Vec<_>>::new());
    for process in processes {
        let (made, refused): (Vec<_>, Vec<_>) =
            process.anchors().map(|anchor| Request::make(process, anchor)).partition(Result::is_ok);
        if let Some(Err(cause)) = refused.into_iter().next().filter(|_| made.is_empty()) {
            failures.entry(cause).or_default().push(process.pid);
        }
        requests.extend(made.into_iter().flatten());
    }
    let start = Instant::now();
    for request in &requests {
        for receipt in request.wait(start).unwrap_or_else(|cause| vec![Receipt::Failure(cause)]) {
            match receipt {
                Receipt::Failure(cause) => failures.entry(cause).or_default().push(request.process.pid),
                receipt => _ = found.receipts.insert(receipt),
            }
        }
    }
    let folders = BTreeSet::from_iter(requests.iter().filter_map(|request| launcher_folder(request.process)));
    interim::ask(&folders, &mut found.receipts);
    for (cause, pids) in failures {
        // A job's helpers may well have no output.
        let notes =
            if cause == NO_LISTENER && !found.receipts.is_empty() { &mut found.remarks } else { &mut found.failures };
        notes.insert(format!("{}: no checkpoint, because {cause}", listed(&pids)));
    }
    if found.receipts.is_empty() && found.failures.is_empty() && !processes.is_empty() {
        found
            .failures
            .insert("there was nothing to write: no channel with an output is running, or none has data".to_owned());
    }
}

/// The lines that say what has been written. What has not is added to the failures.
pub(super) fn conclude(found: &mut Findings) -> Vec<String> {
    let (mut folders, mut lines) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for receipt in &found.receipts {
        match receipt {
            Receipt::File(path) => folders.entry(path.rsplit_once('/').map(|parts| parts.0)).or_default().push(path),
            Receipt::Printed => lines.push("the report is on the job's standard error".to_owned()),
            Receipt::Merge(command) => lines.push(format!("to make the report from the ranks' files, run: {command}")),
            Receipt::Failure(cause) => _ = found.failures.insert(cause.clone()),
        }
    }
    let files = folders.values().flat_map(|files| match files[..] {
        [first, ..] if files.len() > MOST_FILES => {
            vec![format!("wrote {first}, and {} more files in its folder", files.len() - 1)]
        }
        _ => files.iter().map(|file| format!("wrote {file}")).collect(),
    });
    files.chain(lines).collect()
}
