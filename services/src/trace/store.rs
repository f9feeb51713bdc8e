//! Where a channel's chunks of trace wait for a flush: in memory up to a limit, and beyond it in a file with no name.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::os::HeldSignals;
use caliper_core::{log, warn};

/// A file that is checked before each use, because a program may close the descriptor and get its number back.
#[derive(Debug)]
struct SpillFile {
    file: Option<File>,
    identity: (u64, u64),
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl SpillFile {
    fn file(&self) -> io::Result<&File> {
        let is_ours = |file: &&File| {
            identity(file).is_ok_and(|now| now == self.identity) && file.metadata().is_ok_and(|m| m.nlink() == 0)
        };
        self.file.as_ref().filter(is_ours).ok_or_else(|| io::Error::other("the program has closed the spill file"))
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        if self.file().is_err() {
            std::mem::forget(self.file.take());
        }
    }
}

#[derive(Clone, Debug)]
enum Storage {
    Memory(Arc<[u8]>),
    Spilled { file: Arc<SpillFile>, offset: u64, length: usize },
}

/// Encoded snapshots and segments of one thread, in order.
#[derive(Clone, Debug)]
pub(super) struct Chunk {
    /// 0 for the beginnings of any number of threads.
    pub thread: u64,
    pub snapshots: u64,
    storage: Storage,
}

impl Chunk {
    pub fn bytes<'a>(&'a self, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        match &self.storage {
            Storage::Memory(bytes) => Ok(bytes),
            Storage::Spilled { file, offset, length } => {
                buffer.resize(*length, 0);
                file.file()?.read_exact_at(buffer, *offset).map(|()| &buffer[..])
            }
        }
    }
}

#[derive(Debug, Default)]
struct Contents {
    chunks: Vec<Chunk>,
    /// How many chunks have been cleared, and how many of those that remain are sealed.
    cleared: u64,
    sealed: usize,
    in_memory: usize,
    /// Threads that had little to record share a chunk, so that their number costs no memory.
    loose: (Vec<u8>, u64),
    spill: Option<(Arc<SpillFile>, u64)>,
}

#[derive(Debug)]
pub(super) struct Store {
    /// How many bytes a thread keeps, and how many the store keeps in memory.
    pub limit: usize,
    folder: PathBuf,
    contents: Lock<Contents>,
}

impl Store {
    pub fn new(limit: usize, folder: PathBuf) -> Store {
        Store { limit, folder, contents: Lock::default() }
    }

    /// Takes what a thread has recorded since it last gave any, which `is_first` says that it never has.
    pub fn add(&self, thread: u64, is_first: bool, bytes: &[u8], snapshots: u64) {
        let _signals = HeldSignals::all();
        if !is_first || bytes.len() >= self.limit / 2 {
            return self.add_chunk(thread, bytes, snapshots);
        }
        let mut contents = self.contents.lock();
        contents.loose.0.extend_from_slice(bytes);
        contents.loose.1 += snapshots;
        if contents.loose.0.len() >= self.limit {
            let (bytes, snapshots) = std::mem::take(&mut contents.loose);
            drop(contents);
            self.add_chunk(0, &bytes, snapshots);
        }
    }

    fn add_chunk(&self, thread: u64, bytes: &[u8], snapshots: u64) {
        let fits = self.contents.lock().in_memory + bytes.len() < self.limit / 2;
        let spilled = (!fits).then(|| self.spill(bytes)).transpose().unwrap_or_else(|error| {
            if log::is_first(&self.folder) {
                warn!("Cannot spill the trace to {}: {error}. It stays in memory.", self.folder.display());
            }
            None
        });
        let mut contents = self.contents.lock();
        contents.in_memory += if spilled.is_none() { bytes.len() } else { 0 };
        contents.chunks.push(Chunk {
            thread,
            snapshots,
            storage: spilled.unwrap_or_else(|| Storage::Memory(bytes.into())),
        });
    }

    /// Threads write at once, each to a place of its own.
    fn spill(&self, bytes: &[u8]) -> io::Result<Storage> {
        let mut contents = self.contents.lock();
        let (file, offset) = match contents.spill.take().filter(|(file, _)| file.file().is_ok()) {
            Some(open) => open,
            None => {
                let file = tempfile::tempfile_in(&self.folder)?;
                (Arc::new(SpillFile { identity: identity(&file)?, file: Some(file) }), 0)
            }
        };
        contents.spill = Some((file.clone(), offset + bytes.len() as u64));
        drop(contents);
        let _signals = HeldSignals::for_writing();
        file.file()?.write_all_at(bytes, offset)?;
        Ok(Storage::Spilled { file, offset, length: bytes.len() })
    }

    pub fn seal(&self) {
        let (bytes, snapshots) = std::mem::take(&mut self.contents.lock().loose);
        if snapshots > 0 {
            self.add_chunk(0, &bytes, snapshots);
        }
        let mut contents = self.contents.lock();
        contents.sealed = contents.chunks.len();
    }

    pub fn has_sealed(&self) -> bool {
        self.contents.unless_abandoned().is_some_and(|contents| contents.sealed > 0)
    }

    /// The sealed chunks from `mark` on, thread by thread. Advances the mark.
    pub fn sealed(&self, mark: &mut u64) -> Vec<Chunk> {
        let _signals = HeldSignals::all();
        let contents = self.contents.lock();
        let mut chunks = contents.chunks[mark.saturating_sub(contents.cleared) as usize..contents.sealed].to_vec();
        *mark = contents.cleared + contents.sealed as u64;
        chunks.sort_by_key(|chunk| chunk.thread);
        chunks
    }

    /// Drops the sealed chunks. Later ones go to a new file, so that the old one's space comes free.
    pub fn clear(&self) {
        let contents = &mut *self.contents.lock();
        for chunk in contents.chunks.drain(..contents.sealed) {
            if let Storage::Memory(bytes) = chunk.storage {
                contents.in_memory -= bytes.len();
            }
        }
        (contents.cleared, contents.sealed, contents.spill) = (contents.cleared + contents.sealed as u64, 0, None);
    }

    pub fn reset(&self) {
        *self.contents.lock() = Contents::default();
    }
}
