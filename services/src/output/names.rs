//! File names that no other process of the run has.
//!
//! A *run* is an MPI job, or a process with its descendants and later images. The first process to ask for a name has
//! it. It says so in the variable `CALI_RUN`, which the others inherit: the run's start, and a hash of each name. Where
//! a process has not inherited that, it goes by time: a file that was written since the run's start is another's.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{SystemTime, UNIX_EPOCH};

use caliper_core::lock::Lock;
use caliper_core::process;
use hashbrown::HashSet;

const TOKEN: &str = caliper_core::settings::RUN.name;

/// The hash of each name, and the claims on it that are still in use.
static CLAIMED: Lock<Vec<(u64, Weak<u64>)>> = Lock::new(Vec::new());
/// A hash of each file that a process has taken, with that process.
static TAKEN: Lock<Option<HashSet<u64>>> = Lock::new(None);

static IS_GUEST: AtomicBool = AtomicBool::new(false);

/// Says that the process probably has nothing to write, so that it keeps no name from those that it starts.
pub fn leave_names_to_children() {
    IS_GUEST.store(true, Ordering::Relaxed);
}

/// What the process knew of its run when it first asked for a name.
struct Run {
    start: SystemTime,
    inherited_names: Vec<u64>,
    rank: Option<u32>,
}

fn run() -> &'static Run {
    static RUN: OnceLock<Run> = OnceLock::new();
    RUN.get_or_init(|| {
        let (start, inherited_names) = (process::run_start(), process::run_token().into_iter().skip(1).collect());
        Run { start: UNIX_EPOCH + start, inherited_names, rank: process::launched_rank() }
    })
}

fn hash(name: &Path, process: u32) -> u64 {
    let absolute = std::path::absolute(name).unwrap_or_else(|_| name.to_owned());
    foldhash::quality::FixedState::default().hash_one((absolute, process))
}

/// Gives a file the exact time by this machine's clock. Its file system's lags, or is another machine's.
pub(super) fn stamp(file: &File) {
    // Only a file's owner may, and for anybody else the file system's time has to do.
    let _ = file.set_modified(SystemTime::now());
}

/// Takes a file, unless another process has written it during the run.
fn take(path: &Path) -> bool {
    let is_free = |file: File| {
        // Not every file system has locks.
        let _ = file.lock();
        let changed = file.metadata().and_then(|file| file.modified());
        let is_old = !changed.is_ok_and(|time| (run().start..=SystemTime::now()).contains(&time));
        is_old.then(|| stamp(&file)).is_some()
    };
    let (key, mut taken) = (hash(path, std::process::id()), TAKEN.unless_abandoned());
    let is_ours = taken.as_deref().and_then(Option::as_ref).is_some_and(|taken| taken.contains(&key))
        || File::create_new(path).inspect(stamp).is_ok()
        || File::options().write(true).open(path).map_or(true, is_free);
    taken.iter_mut().filter(|_| is_ours).for_each(|taken| _ = taken.get_or_insert_default().insert(key));
    is_ours
}

/// An output's place in the queue for a name.
#[derive(Debug)]
pub(super) struct Claim {
    /// The process that has the plain name through this claim, if any has.
    owner: Option<u32>,
    name: Arc<u64>,
}

impl Claim {
    /// Claims a name, before its fields are filled in. An output that `appends` keeps no other from it.
    pub fn new(name: &Path, appends: bool) -> Claim {
        /// Keeps the variable short in a process that writes a file for each step.
        const MOST_EXPORTED: usize = 64;
        let name = Arc::new(hash(name, 0));
        if appends {
            return Claim { owner: None, name };
        }
        let mut claimed = CLAIMED.lock();
        let is_known = claimed.iter().any(|(known, _)| *known == *name);
        let is_taken = run().inherited_names.contains(&name)
            || claimed.iter().any(|(known, user)| *known == *name && user.strong_count() > 0);
        let mut position = 0..;
        claimed.retain(|(known, user)| {
            position.next() < Some(MOST_EXPORTED) && *known != *name || user.strong_count() > 0
        });
        claimed.push((*name, Arc::downgrade(&name)));
        if !is_known && claimed.len() <= MOST_EXPORTED && !IS_GUEST.load(Ordering::Relaxed) {
            let names = run().inherited_names.iter().chain(claimed.iter().map(|(name, _)| name));
            let start = run().start.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos();
            process::export_variable(
                TOKEN,
                &names.fold(format!("{start:x}"), |token, name| format!("{token}:{name:x}")),
            );
        }
        Claim { owner: (!is_taken).then(std::process::id), name }
    }

    /// For an output that appends: whether another of this process replaces the file, so that it cannot be shared.
    pub fn is_contested(&self) -> bool {
        CLAIMED.unless_abandoned().is_some_and(|claimed| claimed.iter().any(|(known, _)| *known == *self.name))
    }

    /// The file for `wanted`. `names_rank` says that the name already differs between MPI ranks.
    pub fn file(&self, wanted: &Path, names_rank: bool) -> io::Result<PathBuf> {
        let own =
            match crate::mpi::world().map(|world| world.rank).or(run().rank).filter(|rank| *rank > 0 && !names_rank) {
                Some(rank) => numbered(wanted, &rank.to_string()),
                None => wanted.to_owned(),
            };
        if self.owner == Some(std::process::id()) && take(&own) {
            return Ok(own);
        }
        unused(&numbered(&own, &std::process::id().to_string()))
    }
}

/// `run.cali` with `3` is `run.3.cali`.
pub(super) fn numbered(path: &Path, number: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.extend(
        [".".as_ref(), number.as_ref()]
            .into_iter()
            .chain(path.extension().into_iter().flat_map(|end| [".".as_ref(), end])),
    );
    path.with_file_name(name)
}

/// The name under which output goes to another folder, if `wanted` cannot be written.
pub(super) fn spare(wanted: &Path) -> PathBuf {
    numbered(Path::new(wanted.file_name().unwrap_or("caliper".as_ref())), &std::process::id().to_string())
}

/// Creates an empty file with this name, or with the first counter that makes it new.
pub(super) fn unused(path: &Path) -> io::Result<PathBuf> {
    let (mut candidate, mut counter) = (path.to_owned(), 0_u64);
    loop {
        match File::create_new(&candidate) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => counter += 1,
            created => return created.map(|_| candidate),
        }
        candidate = numbered(path, &counter.to_string());
    }
}
