//! Gets one output to its place, or else to a fallback: for a flush, and for `cali-run` when it publishes a backup.
//! Call it inside `privately`.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::draft::close;
use super::file::{Content, OutputFile, Written, create_folder, cut};
use super::names::{Name, Right};

/// What an output has written to its place so far.
#[derive(Default)]
pub(super) struct Delivered {
    pub file: Option<Written>,
    /// If only checkpoints have written that file: how many of its bytes are from before them.
    pub provisional_from: Option<u64>,
    pub has_streamed: bool,
}

impl Delivered {
    /// Takes back what only checkpoints have written.
    pub fn withdraw(&mut self) {
        let Some(kept) = self.provisional_from.take() else { return };
        if let Some(Written { path, .. }) = self.file.take().filter(Written::is_intact) {
            // At worst it stays behind.
            let _ = if kept == 0 { fs::remove_file(path) } else { cut(&path, kept) };
        }
    }

    pub fn stream(&mut self, out: &mut dyn Write, content: &mut dyn Content) -> io::Result<()> {
        let continues = std::mem::take(&mut self.has_streamed) && content.can_continue();
        content.write(out, continues).map(|()| self.has_streamed = true)
    }
}

pub(super) struct Delivery<'a> {
    /// Whose output it is.
    pub process: u32,
    pub appends: bool,
    pub is_checkpoint: bool,
    pub spare_folder: &'a Path,
    /// See [`OutputFile::on_publish`].
    pub on_publish: &'a dyn Fn(&Path),
}

/// A delivery that has failed.
pub(super) struct Failure {
    pub error: io::Error,
    /// Where the output is instead.
    pub fallback: Option<PathBuf>,
}

impl Failure {
    pub fn describe(&self, wanted: &Path) -> String {
        let outcome = self.fallback.as_ref().map_or_else(
            || "There is no other place for the output.".to_owned(),
            |path| format!("The output is in {}.", path.display()),
        );
        format!("Cannot write {}: {}. {outcome}", wanted.display(), self.error)
    }
}

/// Whether something other than a regular file has this name.
pub(super) fn is_special(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|found| !found.is_file())
}

/// The beginning of a file, and then more.
struct Extended<'a> {
    path: &'a Path,
    kept: u64,
    more: &'a mut dyn Content,
}

impl Content for Extended<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<()> {
        // A file that is written in place is gone with the first write.
        let mut beginning = Vec::new();
        if self.kept > 0 {
            File::open(self.path)?.take(self.kept).read_to_end(&mut beginning)?;
        }
        out.write_all(&beginning).and_then(|()| self.more.write(out, false))
    }
}

/// One write, so that processes which share the file do not mix their lines.
fn append(path: &Path, content: &mut dyn Content) -> io::Result<()> {
    let mut text = Vec::new();
    content.write(&mut text, false)?;
    let mut file = File::options().create(true).append(true).open(path)?;
    let before = file.metadata()?.len();
    file.write_all(&text).and_then(|()| close(file)).inspect_err(|_| {
        // Lines that another process has added meanwhile would go too.
        if fs::metadata(path).is_ok_and(|now| now.len() < before + text.len() as u64) {
            let _ = if before == 0 && !path.is_symlink() { fs::remove_file(path) } else { cut(path, before) };
        }
    })
}

impl Delivery<'_> {
    /// Returns the file's path.
    pub fn attempt(&self, name: &Name, delivered: &mut Delivered, content: &mut dyn Content) -> io::Result<PathBuf> {
        let (path, is_own) = (&name.path, matches!(name.right, Right::Own));
        if is_own && is_special(path) {
            if !self.is_checkpoint {
                let mut stream = File::options().write(true).open(path)?;
                delivered.stream(&mut stream, content).and_then(|()| close(stream))?;
            }
            return Ok(path.clone());
        }
        create_folder(path)?;
        let is_same = |earlier: &&Written| is_own && earlier.path == *path;
        let earlier = delivered.file.as_ref().filter(is_same);
        let (is_intact, is_first) = (earlier.is_some_and(Written::is_intact), earlier.is_none());
        let provisional_from = delivered.provisional_from.filter(|_| is_intact);
        let mut file = OutputFile::new(name);
        (file.must_outlast, file.on_publish) = (self.is_checkpoint, self.on_publish);
        let (written, kept) = if !self.appends || !is_own {
            let continues = is_intact && content.can_continue();
            (file.fill(content, continues)?, provisional_from.or(is_first.then_some(0)))
        } else if self.is_checkpoint || provisional_from.is_some() {
            // Each checkpoint replaces the one before, and the first real flush replaces the last.
            let kept = provisional_from.unwrap_or_else(|| fs::metadata(path).map_or(0, |found| found.len()));
            (file.fill(&mut Extended { path, kept, more: content }, false)?, Some(kept))
        } else {
            append(path, content)?;
            (Written::at(path.clone())?, None)
        };
        if is_first {
            delivered.withdraw();
        }
        delivered.provisional_from = kept.filter(|_| self.is_checkpoint);
        Ok(delivered.file.insert(written).path.clone())
    }

    /// After an error: tries the working folder, and then the spare one.
    pub fn fall_back(
        &self,
        (wanted, error): (&Path, io::Error),
        delivered: &mut Delivered,
        content: &mut dyn Content,
    ) -> Failure {
        // An earlier checkpoint stays, since the user will look there first.
        delivered.provisional_from = None;
        let mut names = [Path::new(""), self.spare_folder].into_iter().map(|to| Name::spare(to, wanted, self.process));
        Failure { error, fallback: names.find_map(|name| self.attempt(&name, delivered, content).ok()) }
    }
}
