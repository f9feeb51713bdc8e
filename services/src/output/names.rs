//! File names that no other process of the run has.
//!
//! A *run* is an MPI job, or a process with its descendants and later images. The first process to ask for a name has
//! it. It says so in the variable `CALI_RUN`, which the others inherit: the run's start, and a hash of each name. Where
//! a process has not inherited that, it goes by time: a file that was written since the run's start is another's.
//! Where a file system keeps only whole seconds, as Lustre does, the exact time is in an extended attribute.

use std::fs::{self, File, Metadata};
use std::hash::BuildHasher;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use caliper_core::lock::Lock;
use caliper_core::process;
use hashbrown::HashSet;
use rustix::fs::XattrFlags;
use serde::{Deserialize, Serialize};

use super::draft::{counted, create_first, numbered};

const TOKEN: &str = caliper_core::settings::RUN.name;
/// The extended attribute with the time of writing, in nanoseconds since 1970.
const WRITTEN: &str = "user.caliper.written";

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
    is_first: bool,
    rank: Option<u32>,
}

fn run() -> &'static Run {
    static RUN: OnceLock<Run> = OnceLock::new();
    RUN.get_or_init(|| {
        let (start, inherited_names) = (process::run_start(), process::run_token().into_iter().skip(1).collect());
        let is_first = process::run_token().is_empty();
        Run { start: UNIX_EPOCH + start, inherited_names, is_first, rank: process::launched_rank() }
    })
}

fn hash(name: &Path, process: u32) -> u64 {
    let absolute = std::path::absolute(name).unwrap_or_else(|_| name.to_owned());
    foldhash::quality::FixedState::default().hash_one((absolute, process))
}

/// Gives a file the exact time by this machine's clock. Its file system's lags, or is another machine's.
pub(super) fn stamp(file: &File) {
    let now = SystemTime::now();
    // Only a file's owner may, and for anybody else the file system's time has to do.
    let _ = file.set_modified(now);
    if file.metadata().is_ok_and(|found| found.mtime_nsec() == 0) {
        let exact = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        // Without such attributes, a file of the second in which a run starts may be taken for one of that run.
        let _ = rustix::fs::fsetxattr(file, WRITTEN, &exact.to_le_bytes(), XattrFlags::empty());
    }
}

/// The earliest and the latest time at which a file may have been written.
fn time_of_writing(file: &File, found: &Metadata) -> io::Result<[SystemTime; 2]> {
    let (time, mut bytes) = (found.modified()?, [0; 8]);
    if found.mtime_nsec() != 0 {
        return Ok([time; 2]);
    }
    let second = time..time + Duration::from_secs(1);
    let noted = rustix::fs::fgetxattr(file, WRITTEN, &mut bytes[..]).ok();
    let exact = noted.map(|_| UNIX_EPOCH + Duration::from_nanos(u64::from_le_bytes(bytes)));
    Ok(exact.filter(|exact| second.contains(exact)).map_or([second.start, second.end], |exact| [exact; 2]))
}

/// Tells one file from the next under a name: its inode and its length.
pub(super) type Identity = (u64, u64);

pub(super) fn identity(file: &Metadata) -> Identity {
    (file.ino(), file.len())
}

/// Takes a file that exists, unless another process has written it during the run. `before` was there at its start.
fn take(path: &Path, before: Option<Identity>) -> bool {
    let is_free = |file: File| {
        // Not every file system has locks.
        let _ = rustix::fs::flock(&file, rustix::fs::FlockOperation::LockExclusive);
        let is_new = file.metadata().is_ok_and(|found| {
            time_of_writing(&file, &found).is_ok_and(|[earliest, latest]| {
                let is_in_doubt = earliest < run().start && latest >= run().start;
                (run().start..=SystemTime::now()).contains(&earliest) || is_in_doubt && before != Some(identity(&found))
            })
        });
        (!is_new).then(|| stamp(&file)).is_some()
    };
    File::options().write(true).open(path).map_or(true, is_free)
}

/// What a process may do with a name.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Right {
    /// Replace the file.
    Own,
    /// Take it, unless another of the run has, and else add its id.
    First { process: u32, before: Option<Identity> },
    /// Create the file, with a counter if need be.
    New,
}

/// The name that an output will have, as far as that is known before it is written.
#[derive(Clone, Debug)]
pub(super) struct Name {
    pub path: PathBuf,
    pub right: Right,
}

impl Name {
    /// Whether the file that has the name is to be replaced.
    pub fn replaces(&self) -> bool {
        match self.right {
            Right::Own => true,
            Right::First { before, .. } => fs::symlink_metadata(&self.path).is_ok() && take(&self.path, before),
            Right::New => false,
        }
    }

    /// Otherwise the names for a new file, from the best on.
    pub fn choices(&self) -> impl Iterator<Item = PathBuf> {
        let (plain, other) = match self.right {
            Right::First { process, .. } => (Some(self.path.clone()), numbered(&self.path, process)),
            Right::Own | Right::New => (None, self.path.clone()),
        };
        plain.into_iter().chain(counted(other))
    }

    /// Notes which file it has come to.
    pub fn settle(&self, file: &Path) {
        if let (Right::First { process, .. }, Some(mut taken)) = (self.right, TAKEN.unless_abandoned()) {
            taken.get_or_insert_default().insert(hash(file, process));
        }
    }

    /// Makes an empty file, for output that is written line by line.
    pub fn create(&self) -> io::Result<PathBuf> {
        let (file, path) = if self.replaces() {
            (File::create(&self.path)?, self.path.clone())
        } else {
            create_first(self.choices())?
        };
        stamp(&file);
        self.settle(&path);
        Ok(path)
    }

    /// The name under which output goes to another folder, if `wanted` cannot be written.
    pub fn spare(folder: &Path, wanted: &Path, process: u32) -> Name {
        let name = numbered(Path::new(wanted.file_name().unwrap_or("caliper".as_ref())), process);
        Name { path: folder.join(name), right: Right::New }
    }
}

/// An output's place in the queue for a name.
#[derive(Debug)]
pub(super) struct Claim {
    /// The process that has the plain name through this claim, if any has.
    owner: Option<u32>,
    name: Arc<u64>,
    /// The file that had the name when the run's first process asked for it.
    before: Option<Identity>,
    /// Whether something other than a regular file had the name when it was claimed.
    pub was_special: bool,
}

impl Claim {
    /// Claims a name, before its fields are filled in. An output that `appends` keeps no other from it.
    pub fn new(name: &Path, appends: bool) -> Claim {
        /// Keeps the variable short in a process that writes a file for each step.
        const MOST_EXPORTED: usize = 64;
        let found = fs::metadata(name).ok();
        let was_special = found.as_ref().is_some_and(|found| !found.is_file());
        let before = found.as_ref().filter(|_| run().is_first).map(identity);
        let name = Arc::new(hash(name, 0));
        if appends {
            return Claim { owner: None, name, before, was_special };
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
        Claim { owner: (!is_taken).then(std::process::id), name, before, was_special }
    }

    /// For an output that appends: whether another of this process replaces the file, so that it cannot be shared.
    pub fn is_contested(&self) -> bool {
        CLAIMED.unless_abandoned().is_some_and(|claimed| claimed.iter().any(|(known, _)| *known == *self.name))
    }

    /// The name for `wanted`. `names_rank` says that it already differs between MPI ranks.
    pub fn name(&self, wanted: &Path, names_rank: bool) -> Name {
        let rank = crate::mpi::world().map(|world| world.rank).or(run().rank).filter(|rank| *rank > 0 && !names_rank);
        let (path, process) =
            (rank.map_or_else(|| wanted.to_owned(), |rank| numbered(wanted, rank)), std::process::id());
        let key = hash(&path, process);
        if self.owner != Some(process) {
            Name { path: numbered(&path, process), right: Right::New }
        } else if TAKEN.unless_abandoned().is_some_and(|taken| taken.as_ref().is_some_and(|taken| taken.contains(&key)))
        {
            Name { path, right: Right::Own }
        } else {
            Name { path, right: Right::First { process, before: self.before } }
        }
    }
}
