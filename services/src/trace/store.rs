//! Where a channel's chunks of trace wait for a flush: in memory up to a limit, and beyond it in a file with no name.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caliper_core::descriptors::{KeptFile, privately, privately_within};
use caliper_core::lock::Lock;
use caliper_core::{log, memory, warn};

/// The spill file leaves a quarter of its disk free, or this much if that is less, for the output and the program.
const ROOM_LEFT: u64 = 256 << 20;
/// With more bytes than these in memory, threads wait for the file thread.
const MOST_WAITING: usize = 64 << 20;

#[derive(Clone, Debug)]
enum Storage {
    Memory(Arc<[u8]>),
    Spilled { file: Arc<KeptFile>, offset: u64, length: usize },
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
                // Chunks differ a little in length, which is no reason to move the buffer.
                buffer.reserve_exact(length.next_multiple_of(64 << 10).saturating_sub(buffer.len()));
                buffer.resize(*length, 0);
                privately(|| file.with(|file| file.read_exact_at(buffer, *offset))).map(|()| &buffer[..])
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
    /// The numbers of those that are in memory only because the file thread was busy.
    backlog: Vec<u64>,
    /// Snapshots that had room nowhere, and have not been reported.
    dropped: u64,
    /// Threads that had little to record share a chunk, so that their number costs no memory.
    loose: (Vec<u8>, u64),
    spill: Option<(Arc<KeptFile>, u64)>,
}

impl Contents {
    /// By its number among all that there have been.
    fn chunk(&mut self, number: u64) -> Option<&mut Chunk> {
        self.chunks.get_mut(number.checked_sub(self.cleared)? as usize)
    }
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
        let in_memory = self.contents.lock().in_memory;
        let fits = in_memory + bytes.len() < self.limit / 2;
        // While a flush has the file thread, this one goes on in memory, and only waits once that has grown.
        let patience = Duration::from_millis(if in_memory < MOST_WAITING { 1 } else { 100 });
        let spill = || {
            self.spill_backlog();
            self.spill(bytes).inspect_err(|error| {
                if log::is_first(&self.folder) {
                    warn!("Cannot spill the trace to {}: {error}. It stays in memory.", self.folder.display());
                }
            })
        };
        let attempt = (!fits).then(|| privately_within(patience, spill));
        let (is_put_off, spilled) = (matches!(attempt, Some(None)), attempt.flatten().and_then(Result::ok));
        let mut contents = self.contents.lock();
        // A buffer that the user has asked for may be larger than the limit.
        let has_room = || contents.in_memory < self.limit.max(4 * memory::limit()) && memory::has_room(bytes.len());
        if !fits && spilled.is_none() && !has_room() {
            return contents.dropped += snapshots;
        }
        let number = contents.cleared + contents.chunks.len() as u64;
        contents.backlog.extend(is_put_off.then_some(number));
        contents.in_memory += if spilled.is_none() { bytes.len() } else { 0 };
        contents.chunks.push(Chunk {
            thread,
            snapshots,
            storage: spilled.unwrap_or_else(|| Storage::Memory(bytes.into())),
        });
    }

    /// Spills the chunks that have had to wait in memory. A long flush calls it from time to time.
    pub fn spill_backlog(&self) {
        let backlog = self.contents.unless_abandoned().map(|mut contents| std::mem::take(&mut contents.backlog));
        for number in backlog.into_iter().flatten() {
            let waiting = self.contents.lock().chunk(number).map(|chunk| chunk.storage.clone());
            let Some(Storage::Memory(bytes)) = waiting else { continue };
            let Ok(spilled) = privately(|| self.spill(&bytes)) else { return };
            let mut contents = self.contents.lock();
            if let Some(chunk) = contents.chunk(number) {
                chunk.storage = spilled;
                contents.in_memory -= bytes.len();
            }
        }
    }

    fn spill(&self, bytes: &[u8]) -> io::Result<Storage> {
        let open = self.contents.lock().spill.take().filter(|(file, _)| file.with(|_| Ok(())).is_ok());
        let (file, offset) = match open {
            Some(open) => open,
            None => (Arc::new(KeptFile::new(tempfile::tempfile_in(&self.folder)?)?), 0),
        };
        let written = file.with(|file| {
            let disk = rustix::fs::fstatvfs(file)?;
            let [free, size] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
            match free.saturating_sub(bytes.len() as u64) >= ROOM_LEFT.min(size / 4) {
                true => file.write_all_at(bytes, offset),
                false => Err(io::Error::other("its disk is nearly full")),
            }
        });
        self.contents.lock().spill =
            Some((file.clone(), offset + if written.is_ok() { bytes.len() as u64 } else { 0 }));
        written.map(|()| Storage::Spilled { file, offset, length: bytes.len() })
    }

    pub fn seal(&self) {
        let (bytes, snapshots) = std::mem::take(&mut self.contents.lock().loose);
        if snapshots > 0 {
            self.add_chunk(0, &bytes, snapshots);
        }
        let mut contents = self.contents.lock();
        contents.sealed = contents.chunks.len();
    }

    pub fn take_dropped(&self) -> u64 {
        self.contents.unless_abandoned().map_or(0, |mut contents| std::mem::take(&mut contents.dropped))
    }

    pub fn has_sealed(&self) -> bool {
        self.contents.unless_abandoned().is_some_and(|contents| contents.sealed > 0)
    }

    /// The sealed chunks from `mark` on, thread by thread. Advances the mark.
    pub fn sealed(&self, mark: &mut u64) -> Vec<Chunk> {
        let contents = self.contents.lock();
        let mut chunks = contents.chunks[mark.saturating_sub(contents.cleared) as usize..contents.sealed].to_vec();
        *mark = contents.cleared + contents.sealed as u64;
        chunks.sort_by_key(|chunk| chunk.thread);
        chunks
    }

    /// Drops the sealed chunks. Later ones go to a new file, so that the old one's space comes free.
    pub fn clear(&self) {
        // Closing the file waits for the file thread, which may be waiting for the lock.
        let _file = self.clear_contents();
    }

    fn clear_contents(&self) -> impl Sized + use<> {
        let contents = &mut *self.contents.lock();
        let chunks: Vec<_> = contents.chunks.drain(..contents.sealed).collect();
        for chunk in &chunks {
            if let Storage::Memory(bytes) = &chunk.storage {
                contents.in_memory -= bytes.len();
            }
        }
        (contents.cleared, contents.sealed) = (contents.cleared + contents.sealed as u64, 0);
        (chunks, contents.spill.take())
    }

    pub fn reset(&self) {
        *self.contents.lock() = Contents::default();
    }
}
