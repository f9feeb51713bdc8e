//! A file's next content, which gets the file's name only when it is whole. The library and the tools share it.
//!
//! NFS and Lustre may report a full disk or quota only at `close`, so that is checked before the old file is touched.
//! Nothing is synced. A draft is `NAME.PID.part`, beside the file, and is removed unless it is finished.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use caliper_format::text::floor_char_boundary;
use rustix::fs::{AtFlags, CWD, PROC_SUPER_MAGIC, RenameFlags, StatxAttributes, StatxFlags};
use tempfile::TempPath;

/// Closes a file, and gives the error that dropping it would ignore.
#[allow(unsafe_code, reason = "std has no such function")]
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is owned, and is not used again.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// `NAME.PID.END`, beside a file.
pub(super) fn sibling(path: &Path, end: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!("{}.{}.{end}", &name[..floor_char_boundary(&name, 200)], std::process::id()))
}

/// `run.cali` with `3` is `run.3.cali`.
pub(super) fn numbered(path: &Path, number: impl Into<u64>) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{}", number.into()));
    name.extend(path.extension().into_iter().flat_map(|end| [".".as_ref(), end]));
    path.with_file_name(name)
}

/// A name, and then the same with each counter.
pub(super) fn counted(path: PathBuf) -> impl Iterator<Item = PathBuf> {
    (0_u64..).map(move |counter| if counter == 0 { path.clone() } else { numbered(&path, counter) })
}

/// Creates the first of some files that does not exist.
pub(super) fn create_first(names: impl Iterator<Item = PathBuf>) -> io::Result<(File, PathBuf)> {
    let mut attempts = names.map(|name| File::create_new(&name).map(|file| (file, name)));
    let is_taken = |error: &io::Error| error.kind() == ErrorKind::AlreadyExists;
    attempts.find(|attempt| !attempt.as_ref().is_err_and(is_taken)).unwrap_or(Err(ErrorKind::AlreadyExists.into()))
}

/// Whether a file is a mount point, as in a container, or another user's in a folder with the sticky bit.
fn is_fixed(path: &Path, found: &Metadata) -> bool {
    let details = rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::empty());
    let is_sticky = || fs::metadata(path.with_file_name(".")).is_ok_and(|folder| folder.mode() & libc::S_ISVTX != 0);
    details.is_ok_and(|details| details.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
        || found.uid() != rustix::process::geteuid().as_raw() && is_sticky()
}

/// The file behind any symbolic links, unless a rename would part it from its users: it is no regular file, has
/// other names, is read-only, stands for a descriptor as `/dev/stdout` does, or [is fixed](is_fixed).
fn replaceable(path: &Path) -> Option<PathBuf> {
    /// As many as the kernel follows.
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(found) = fs::symlink_metadata(&path) else { return Some(path) };
        if !found.is_symlink() {
            let is_plain = found.is_file() && found.nlink() == 1 && caliper_core::process::may_write(&path).is_ok();
            return (is_plain && !is_fixed(&path, &found)).then_some(path);
        }
        rustix::fs::statfs(path.with_file_name(".")).ok().filter(|system| system.f_type != PROC_SUPER_MAGIC)?;
        path = path.with_file_name("").join(fs::read_link(&path).ok()?);
    }
    None
}

/// A file's next content, while it is written.
#[derive(Debug)]
pub struct Draft {
    /// Until it is closed.
    file: Option<File>,
    /// Its name for now, unless it is written in place.
    temporary: Option<TempPath>,
    target: PathBuf,
}

impl Draft {
    /// Begins to replace or create a file. One that no rename can replace is written in place.
    pub fn create(path: &Path) -> io::Result<Draft> {
        match replaceable(path).map(|target| Draft::beside(&target)) {
            // A file may be writable in a folder that is not.
            Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied => {}
            Some(draft) => return draft,
            None => {}
        }
        File::create(path).map(|file| Draft { target: path.to_owned(), ..Draft::from(file) })
    }

    /// One in the folder of `target`, whatever that is.
    pub(super) fn beside(target: &Path) -> io::Result<Draft> {
        // A process on another host may have the same id.
        let (file, name) = create_first(counted(sibling(target, "part")))?;
        Ok(Draft { file: Some(file), temporary: Some(TempPath::try_from_path(name)?), target: target.to_owned() })
    }

    /// The open file.
    pub fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or_else(|| io::Error::other("the file has been closed"))
    }

    /// Another descriptor of it, which outlasts [`Draft::finish`].
    pub(super) fn reopen(&self) -> io::Result<File> {
        File::options().write(true).open(self.temporary.as_deref().unwrap_or(&self.target))
    }

    /// The file that it will replace or create by a rename, if it is not written in place.
    pub(super) fn replaces(&self) -> Option<&Path> {
        self.temporary.as_ref().map(|_| &*self.target)
    }

    /// Closes it, and puts it in the place of any old file. After an error that is as it was.
    pub fn finish(&mut self) -> io::Result<()> {
        self.finish_for(false)
    }

    /// ext4 answers a rename over a file by starting to write the new one out, which can take as long as making it did.
    /// That is wanted only where the file `must_outlast` a failure of the machine.
    pub(super) fn finish_for(&mut self, must_outlast: bool) -> io::Result<()> {
        let file = self.file.take();
        let Some(temporary) = self.temporary.take() else { return file.map_or(Ok(()), close) };
        if let (Some(file), Ok(old)) = (&file, fs::metadata(&self.target)) {
            // Not every file system has permissions.
            let _ = file.set_permissions(old.permissions());
        }
        file.map_or(Ok(()), close)?;
        let exchange = || rustix::fs::renameat_with(CWD, &*temporary, CWD, &self.target, RenameFlags::EXCHANGE);
        // After an exchange, it is the old file that goes with the temporary name.
        if !must_outlast && exchange().is_ok() { Ok(()) } else { Ok(temporary.persist(&self.target)?) }
    }

    /// Closes one that is [`Draft::beside`] some names, and gives it the first of them that no file has.
    pub(super) fn finish_as_new(&mut self, names: impl Iterator<Item = PathBuf>) -> io::Result<PathBuf> {
        let mut temporary = self.temporary.take().ok_or(ErrorKind::InvalidInput)?;
        self.file.take().map_or(Ok(()), close)?;
        for name in names {
            let Err(failure) = temporary.persist_noclobber(&name) else { return Ok(name) };
            temporary = failure.path;
            // A file system without hard links needs two steps.
            match (failure.error.kind() != ErrorKind::AlreadyExists).then(|| File::create_new(&name)) {
                Some(Ok(_)) => return Ok(temporary.persist(&name).map(|()| name)?),
                Some(Err(error)) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Err(ErrorKind::AlreadyExists.into())
    }
}

impl From<File> for Draft {
    /// A stream, or another file that is written in place.
    fn from(file: File) -> Draft {
        Draft { file: Some(file), temporary: None, target: PathBuf::new() }
    }
}

impl Write for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
