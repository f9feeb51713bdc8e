//! Writes a file so that it is whole at every moment, and so that adding to it costs only what is added.
//!
//! New content goes to a hidden file, which is then renamed over the old one. Between checkpoints the old one lives on
//! under a hidden name as the *shadow*. The next checkpoint brings the shadow up to date and renames it in turn.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A file as this process last left it.
#[derive(Debug)]
pub(super) struct Written {
    /// How many bytes the next write keeps.
    pub body: u64,
    identity: (u64, u64),
    /// An earlier version, and how many of its bytes are the same.
    shadow: Option<(PathBuf, u64)>,
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::metadata(path).map(|file| (file.ino(), file.len()))
}

impl Written {
    /// A file that is to be kept whole.
    pub fn existing(path: &Path) -> Option<Written> {
        identity(path).ok().map(|identity| Written { body: identity.1, identity, shadow: None })
    }

    /// Whether nobody has changed the file since.
    pub fn is_intact(&self, path: &Path) -> bool {
        identity(path).is_ok_and(|now| now == self.identity)
    }

    pub fn remove_shadow(&mut self) {
        // At worst a hidden file stays behind.
        let _ = self.shadow.take().map(|(shadow, _)| fs::remove_file(shadow));
    }
}

fn hidden(path: &Path, letter: char) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.with_file_name(format!(".{}.{}.{letter}", &name[..name.floor_char_boundary(200)], std::process::id()))
}

/// Drops what follows the first `length` bytes, and goes to the end, which it returns.
fn cut(file: &mut File, length: u64) -> io::Result<u64> {
    // ext4 writes a file out when it is closed, if it was cut to nothing: even one that was empty.
    if file.metadata()?.len() > length {
        file.set_len(length)?;
    }
    file.seek(SeekFrom::End(0))
}

/// Replaces the file with the body of `earlier` and what `produce` writes. That returns how many of its bytes belong
/// to the body from now on. With `expects_more`, a shadow is kept.
pub(super) fn write(
    path: &Path,
    mut earlier: Option<Written>,
    expects_more: bool,
    produce: impl FnOnce(&mut dyn Write) -> io::Result<u64>,
) -> io::Result<Written> {
    let kept = earlier.as_ref().map_or(0, |earlier| earlier.body);
    let (draft, same) =
        earlier.as_mut().and_then(|earlier| earlier.shadow.take()).unwrap_or_else(|| (hidden(path, 'a'), 0));
    let old = fs::symlink_metadata(path).ok();
    let can_replace = old
        .as_ref()
        .is_none_or(|old| old.is_file() && old.nlink() == 1 && caliper_core::process::may_write(path).is_ok());
    let open_draft = || {
        // A new draft must not follow a link that somebody has put in its place.
        let _ = (same == 0).then(|| fs::remove_file(&draft));
        File::options().write(true).create_new(same == 0).open(&draft).ok()
    };
    let Some(mut file) = can_replace.then(open_draft).flatten() else {
        let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
        cut(&mut file, kept)?;
        let body = kept + produce(&mut file)?;
        super::names::stamp(&file);
        return Ok(Written { body, identity: identity(path)?, shadow: None });
    };
    let publish = || {
        let start = cut(&mut file, same)?;
        if kept > start {
            let mut current = File::open(path)?;
            current.seek(SeekFrom::Start(start))?;
            io::copy(&mut current.take(kept - start), &mut file)?;
        }
        let body = kept + produce(&mut file)?;
        super::names::stamp(&file);
        old.as_ref().map_or(Ok(()), |old| file.set_permissions(old.permissions()))?;
        let shadow = hidden(path, if draft == hidden(path, 'a') { 'b' } else { 'a' });
        let has_shadow = expects_more && kept > 0 && fs::hard_link(path, &shadow).is_ok();
        // ext4 answers a rename over a file by starting to write the new one out, which can take as long as making it
        // did. A checkpoint wants that, in case the machine fails.
        if !expects_more && caliper_core::os::exchange(&draft, path).is_ok() {
            // At worst the old file stays behind, hidden.
            let _ = fs::remove_file(&draft);
        } else {
            fs::rename(&draft, path)?;
        }
        Ok(Written { body, identity: identity(path)?, shadow: has_shadow.then_some((shadow, kept)) })
    };
    publish().inspect_err(|_| drop(fs::remove_file(&draft)))
}
