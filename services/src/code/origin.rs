//! The file that a module was loaded from. Any thread may call, but no signal handler.
//!
//! Rule: names never come from another build, whatever has become of the path since.
//!
//! When a library is first seen, the file thread keeps its file open, so that it may be deleted or replaced. A mapping
//! would do that too, but programs that look for a library's base in `/proc/self/maps` would take it for that.

use std::fs::{File, Metadata};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use caliper_core::descriptors::{self, KeptFile};
use caliper_core::mappings::MappedFile;
use memmap2::Mmap;
use rustix::process::{Resource, getrlimit};

/// It leads to the program's file whatever has become of that, unless the dynamic linker was started in its place.
const EXECUTABLE: &str = "/proc/thread-self/exe";

/// How many files are kept open, and how many bytes of them. The program may have deleted them to make room.
const MOST_FILES: u64 = 64;
const MOST_BYTES: u64 = 1 << 30;

/// What tells one file from another, and from itself after a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stamp {
    /// The device and the inode.
    file: (u64, u64),
    pub length: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Stamp {
        Stamp { file: (file.dev(), file.ino()), length: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }

    pub fn inode(&self) -> u64 {
        self.file.1
    }

    /// Whether the file has been changed in place, as by `cp`, which a mapping of it would show.
    pub fn is_overwritten(&self, path: &Path) -> bool {
        path.metadata().map(|now| Stamp::of(&now)).is_ok_and(|now| now.file == self.file && now != *self)
    }
}

/// Opens a file unless it is special, as a pipe is.
pub(super) fn open_regular(path: &Path) -> Option<(File, Stamp)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path).ok()?;
    let stamp = Stamp::of(&file.metadata().ok().filter(Metadata::is_file)?);
    Some((file, stamp))
}

#[derive(Debug)]
pub(super) struct Origin {
    /// What the user knows the module as.
    pub path: PathBuf,
    /// It is missing if the file could not be opened.
    pub stamp: Option<Stamp>,
    kept: Option<&'static KeptFile>,
}

/// Keeps a file open for good, if it may well be rebuilt during a run and that does no harm.
fn keep(file: File, path: &Path, stamp: Stamp) -> Option<&'static KeptFile> {
    static FILES: AtomicU64 = AtomicU64::new(0);
    static BYTES: AtomicU64 = AtomicU64::new(0);
    let is_of_system = ["/usr", "/lib", "/lib64"].iter().any(|folder| path.starts_with(folder));
    let is_program = Path::new(EXECUTABLE).metadata().is_ok_and(|program| Stamp::of(&program).file == stamp.file);
    // NFS keeps a deleted file under another name while it is open, so that its folder cannot be removed.
    let is_on_nfs = || rustix::fs::fstatfs(&file).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC);
    let most_files = || getrlimit(Resource::Nofile).current.map_or(MOST_FILES, |limit| MOST_FILES.min(limit / 16));
    let add = |used: &AtomicU64, more, most| {
        used.fetch_update(Relaxed, Relaxed, |used| Some(used + more).filter(|sum| *sum <= most)).is_ok()
    };
    let is_kept = !is_of_system
        && !is_program
        && !is_on_nfs()
        && add(&BYTES, stamp.length, MOST_BYTES)
        && add(&FILES, 1, most_files());
    is_kept.then(|| KeptFile::new(file).ok()).flatten().map(|kept| &*Box::leak(Box::new(kept)))
}

impl Origin {
    /// For a module whose file cannot be had.
    pub fn without_file(path: PathBuf) -> Origin {
        Origin { path, stamp: None, kept: None }
    }

    /// Opens a file, so it has to be a step of [`caliper_core::descriptors`]. `name` is the dynamic linker's, which is
    /// empty for the program. Where the kernel's word is not given, only a build id can show that the file is right.
    pub fn hold(name: &Path, mapped: Option<&MappedFile>) -> Origin {
        let path = mapped.filter(|_| name.is_relative()).map_or(name, |mapped| &mapped.path);
        // These lead to files that have no path, as after `memfd_create`.
        let other = if name.as_os_str().is_empty() { Path::new(EXECUTABLE) } else { name };
        let by_path = mapped.filter(|mapped| !mapped.is_deleted).and_then(|mapped| open_regular(&mapped.path));
        let is_mapped = |(_, stamp): &(File, Stamp)| mapped.is_none_or(|mapped| mapped.inode == stamp.file.1);
        match by_path.or_else(|| open_regular(other).filter(is_mapped)) {
            Some((file, stamp)) => Origin { path: path.into(), stamp: Some(stamp), kept: keep(file, path, stamp) },
            None => Origin::without_file(path.into()),
        }
    }

    /// The whole file, if it can be had without its path and has not been overwritten.
    pub fn map(&self) -> Option<Mmap> {
        let map = |file: &File| match Some(Stamp::of(&file.metadata()?)) == self.stamp {
            // SAFETY: each flush asks whether the file has been overwritten before it reads the mapping.
            true => unsafe { Mmap::map(file) },
            false => Err(std::io::ErrorKind::NotFound.into()),
        };
        let step = || self.kept.map_or_else(|| map(&File::open(EXECUTABLE)?), |kept| kept.with(map)).ok();
        descriptors::try_privately(step).unwrap_or_else(step)
    }
}
