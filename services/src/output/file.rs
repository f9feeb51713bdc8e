//! Writes one output to a file, so that SIGKILL leaves a valid file under its name whenever it comes.
//!
//! Content waits in memory, goes to a [`Draft`], and gets its name when it is whole. Content that takes long to write,
//! and is valid at each step, [publishes](OutputFile::publish) its beginning and then grows under its name. Any old
//! file is `NAME.PID.old` meanwhile, and comes back after an error. Call it inside `privately`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::draft::{Draft, close, sibling};
use super::names::{self, Identity, Name};

/// How much waits in memory. A smaller file has a draft only for the time of one write.
const MOST_WAITING: usize = 4 << 20;

/// What a service has to write. It may be asked more than once for the same flush.
pub(crate) trait Content {
    /// Whether it can add to what it wrote last time, instead of writing everything again.
    fn can_continue(&self) -> bool;

    /// Whether it stands for all ranks, so that the file's name needs no rank.
    fn is_of_all_ranks(&self) -> bool {
        false
    }

    /// Writes everything, or what is new if it `continues`.
    fn write(&mut self, out: &mut dyn Write, continues: bool) -> io::Result<()>;

    /// The same for a regular file.
    fn write_file(&mut self, file: &mut OutputFile<'_>, continues: bool) -> io::Result<()> {
        self.write(file, continues)
    }
}

/// A file as this process last left it.
#[derive(Clone, Debug)]
pub(super) struct Written {
    pub path: PathBuf,
    pub identity: Identity,
}

impl Written {
    pub fn at(path: PathBuf) -> io::Result<Written> {
        Ok(Written { identity: names::identity(&fs::metadata(&path)?), path })
    }

    /// Whether nobody has changed the file since.
    pub fn is_intact(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| names::identity(&now) == self.identity)
    }
}

pub(super) fn create_folder(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Drops what follows the first `length` bytes of a file.
pub(super) fn cut(file: &Path, length: u64) -> io::Result<()> {
    File::options().write(true).open(file)?.set_len(length)
}

/// What is left of a file that has grown under its name, if that fails.
enum Undo {
    Remove(PathBuf),
    Restore { old: PathBuf, file: PathBuf },
    Cut { file: PathBuf, length: u64 },
}

enum Stage {
    Waiting(Vec<u8>),
    Drafting { draft: Draft, is_new: bool },
    Growing { file: File, path: PathBuf },
}

/// One attempt to write a regular file.
pub(crate) struct OutputFile<'a> {
    name: &'a Name,
    stage: Stage,
    undo: Option<Undo>,
    /// How many more bytes may be written.
    pub(super) room: u64,
    /// See [`Draft::finish_for`].
    pub(super) must_outlast: bool,
    /// Hears under which name the file grows.
    pub(super) on_publish: &'a dyn Fn(&Path),
}

impl<'a> OutputFile<'a> {
    /// Nothing is created yet.
    pub(super) fn new(name: &'a Name) -> OutputFile<'a> {
        let stage = Stage::Waiting(Vec::new());
        OutputFile { name, stage, undo: None, room: u64::MAX, must_outlast: false, on_publish: &|_| () }
    }

    fn take_draft(&mut self) -> io::Result<(Draft, bool)> {
        match std::mem::replace(&mut self.stage, Stage::Waiting(Vec::new())) {
            Stage::Waiting(bytes) => {
                let is_new = !self.name.replaces();
                let mut draft = if is_new { Draft::beside(&self.name.path) } else { Draft::create(&self.name.path) }?;
                draft.write_all(&bytes).map(|()| (draft, is_new))
            }
            Stage::Drafting { draft, is_new } => Ok((draft, is_new)),
            Stage::Growing { .. } => Err(ErrorKind::InvalidInput.into()),
        }
    }

    fn give_name(&self, mut draft: Draft, is_new: bool) -> io::Result<PathBuf> {
        names::stamp(draft.file()?);
        match is_new {
            true => draft.finish_as_new(self.name.choices()),
            false => draft.finish_for(self.must_outlast).map(|()| self.name.path.clone()),
        }
    }

    /// Gives the file its name now. What has been written must be valid, and must say that it is not all.
    pub fn publish(&mut self) -> io::Result<()> {
        let (draft, is_new) = self.take_draft()?;
        let (mut file, replaced) = (draft.reopen()?, draft.replaces().filter(|_| !is_new).map(Path::to_owned));
        self.undo = replaced.as_ref().filter(|file| file.exists()).and_then(|file| {
            let old = sibling(file, "old");
            let is_kept = fs::hard_link(file, &old).or_else(|_| fs::rename(file, &old)).is_ok();
            is_kept.then(|| Undo::Restore { old, file: file.clone() })
        });
        let path = self.give_name(draft, is_new)?;
        let created = if is_new { Some(path.clone()) } else { replaced };
        self.undo = self.undo.take().or(created.map(Undo::Remove));
        (self.on_publish)(&path);
        file.seek(SeekFrom::End(0))?;
        self.stage = Stage::Growing { file, path };
        Ok(())
    }

    /// The length of the file that has the name.
    pub fn present_length(&self) -> Option<u64> {
        fs::metadata(&self.name.path).ok().map(|found| found.len())
    }

    /// Goes on with the file that has the name, after its first `length` bytes. Before the rest is cut off, `notice`
    /// is written at `offset`, to say that the file is not whole.
    pub fn resume(&mut self, length: u64, (offset, notice): (u64, &[u8])) -> io::Result<()> {
        let path = self.name.path.clone();
        let mut file = File::options().write(true).open(&path)?;
        file.write_all_at(notice, offset)?;
        file.set_len(length)?;
        file.seek(SeekFrom::End(0))?;
        self.undo = Some(Undo::Cut { file: path.clone(), length });
        self.stage = Stage::Growing { file, path };
        Ok(())
    }

    /// Changes some bytes of a file that grows.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let Stage::Growing { file, .. } = &self.stage else { return Err(ErrorKind::InvalidInput.into()) };
        file.write_all_at(bytes, offset)
    }

    /// Writes all that `content` has, and closes the file.
    pub(super) fn fill(mut self, content: &mut dyn Content, continues: bool) -> io::Result<Written> {
        content.write_file(&mut self, continues)?;
        let path = match std::mem::replace(&mut self.stage, Stage::Waiting(Vec::new())) {
            Stage::Growing { file, path } => {
                names::stamp(&file);
                close(file).map(|()| path)?
            }
            stage => {
                self.stage = stage;
                self.take_draft().and_then(|(draft, is_new)| self.give_name(draft, is_new))?
            }
        };
        if let Some(Undo::Restore { old, .. }) = self.undo.take() {
            // At worst it stays behind.
            let _ = fs::remove_file(old);
        }
        self.name.settle(&path);
        Written::at(path)
    }
}

impl Drop for OutputFile<'_> {
    fn drop(&mut self) {
        // The error that has led here is the one to report.
        let _ = match self.undo.take() {
            // A rename between two names of one file leaves both.
            Some(Undo::Restore { old, file }) => fs::rename(&old, file).and_then(|()| fs::remove_file(old)),
            Some(Undo::Remove(file)) => fs::remove_file(file),
            Some(Undo::Cut { file, length }) => cut(&file, length),
            None => Ok(()),
        };
    }
}

impl Write for OutputFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.room = self.room.checked_sub(bytes.len() as u64).ok_or(ErrorKind::StorageFull)?;
        match &mut self.stage {
            Stage::Waiting(waiting) if waiting.len() + bytes.len() <= MOST_WAITING => waiting.extend_from_slice(bytes),
            Stage::Waiting(_) => {
                let (mut draft, is_new) = self.take_draft()?;
                draft.write_all(bytes)?;
                self.stage = Stage::Drafting { draft, is_new };
            }
            Stage::Drafting { draft, .. } => draft.write_all(bytes)?,
            Stage::Growing { file, .. } => file.write_all(bytes)?,
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
