//! The file that a module was loaded from. Any thread may call, but no signal handler.
//!
//! Rule: names never come from another build, whatever has become of the path since.
//!
//! When a module is first seen, one page of its file is mapped. That keeps the file without a descriptor, also once it
//! is deleted or replaced, and a flush that needs it enlarges the mapping with `mremap`.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use caliper_core::lock::Lock;
use caliper_core::mappings::MappedFile;
use memmap2::{Mmap, MmapOptions, RemapOptions};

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

    /// Whether the file has been changed in place, as by `cp`, which a mapping of it would show.
    pub fn is_overwritten(&self, path: &Path) -> bool {
        path.metadata().map(|now| Stamp::of(&now)).is_ok_and(|now| now.file == self.file && now != *self)
    }
}

#[derive(Debug)]
pub(super) struct Origin {
    /// What the user knows the module as.
    pub path: PathBuf,
    /// It is missing if the file could not be opened.
    pub stamp: Option<Stamp>,
    /// NFS keeps a deleted file under another name while it is mapped, so that its folder cannot be removed.
    pub is_on_nfs: bool,
    first_page: Lock<Option<Mmap>>,
}

impl Origin {
    /// For a module whose file cannot be had.
    pub fn without_file(path: PathBuf) -> Origin {
        Origin { path, stamp: None, is_on_nfs: false, first_page: Lock::new(None) }
    }

    /// Opens a file, so it has to be a step of [`caliper_core::descriptors`]. `name` is the dynamic linker's, which is
    /// empty for the program. Where the kernel's word is not given, only a build id can show that the file is right.
    pub fn hold(name: &Path, mapped: Option<&MappedFile>) -> Origin {
        let path = mapped.filter(|_| name.is_relative()).map_or(name, |mapped| &mapped.path);
        // These lead to files that have no path, as after `memfd_create`.
        let other = if name.as_os_str().is_empty() { Path::new("/proc/thread-self/exe") } else { name };
        let by_path = mapped.filter(|mapped| !mapped.is_deleted).and_then(|mapped| File::open(&mapped.path).ok());
        let is_mapped = |file: Metadata| file.is_file() && mapped.is_none_or(|mapped| mapped.inode == file.ino());
        let file = by_path.or_else(|| other.metadata().is_ok_and(is_mapped).then(|| File::open(other).ok())?);
        let Some(file) = file else { return Origin::without_file(path.into()) };
        Origin {
            path: path.into(),
            stamp: file.metadata().ok().as_ref().map(Stamp::of),
            is_on_nfs: rustix::fs::fstatfs(&file).is_ok_and(|system| system.f_type == rustix::fs::NFS_SUPER_MAGIC),
            // SAFETY: it is read only through `take_file`.
            first_page: Lock::new(unsafe { MmapOptions::new().len(1).map_copy_read_only(&file) }.ok()),
        }
    }

    /// The whole file, unless it has been let go or overwritten.
    pub fn take_file(&self) -> Option<Mmap> {
        let (mut map, stamp) = (self.first_page.unless_abandoned()?.take()?, self.stamp?);
        let length = usize::try_from(stamp.length).ok().filter(|&length| length >= 8)?;
        // SAFETY: nothing refers to the mapping, and it is returned only if the file still reaches to its end.
        unsafe { map.remap(length, RemapOptions::new().may_move(true)) }.ok()?;
        let is_whole = caliper_core::os::is_readable(map.as_ptr().addr() + length - 8);
        (is_whole && !stamp.is_overwritten(&self.path)).then_some(map)
    }

    /// Lets the file go.
    pub fn release(&self) {
        if let Some(mut page) = self.first_page.unless_abandoned() {
            *page = None;
        }
    }
}
