//! Where records wait between reading and writing: in strands, each of which is read back in the order of time.
//!
//! Beyond a limit they go to a file with no name, as sorted chunks that reading merges. An entry is its time, the length
//! of its record, and that record.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use caliper_core::codec;
use caliper_format::{Record, RecordBuf};

const HEAD: usize = 12;
const READ_AHEAD: usize = 64 << 10;

/// Turns the offsets of a stream into times.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Axis {
    /// The time of offset 0.
    pub start: u64,
    /// By how much time runs faster than offsets.
    pub drift: f64,
}

impl Axis {
    #[inline]
    pub fn at(self, offset: i64) -> u64 {
        self.start.saturating_add_signed(offset.saturating_add((offset as f64 * self.drift) as i64)).min(1 << 63)
    }
}

/// Entries in the order of time.
#[derive(Debug)]
pub(crate) struct Chunk {
    /// The times of the first and the last.
    span: [u64; 2],
    /// What reading adds to each time, and the axis on which it then is an offset.
    pub placement: Option<(i64, Axis)>,
    /// Where it is in the file, unless it has its bytes.
    offset: u64,
    length: usize,
    bytes: Vec<u8>,
}

impl Chunk {
    pub fn span(&self) -> [u64; 2] {
        self.span.map(|time| self.placed(time))
    }

    #[inline]
    fn placed(&self, time: u64) -> u64 {
        self.placement.map_or(time, |(shift, axis)| axis.at(shift.saturating_add_unsigned(time)))
    }
}

#[derive(Debug, Default)]
struct Strand {
    bytes: Vec<u8>,
    latest: u64,
    is_unsorted: bool,
    chunks: Vec<Chunk>,
}

/// The time of the entry that the bytes start with, and its whole length.
#[inline]
fn head(mut bytes: &[u8]) -> Option<(u64, usize)> {
    Some((codec::take_u64(&mut bytes)?, HEAD + codec::take_u32(&mut bytes)? as usize))
}

impl Strand {
    fn take_chunk(&mut self) -> Option<Chunk> {
        let mut bytes = std::mem::take(&mut self.bytes);
        if std::mem::take(&mut self.is_unsorted) {
            let mut rest = &bytes[..];
            let mut entries: Vec<_> = std::iter::from_fn(|| rest.split_off(..head(rest)?.1)).collect();
            entries.sort_by_key(|entry| head(entry).map(|(time, _)| time));
            bytes = entries.concat();
        }
        let span = [head(&bytes)?.0, std::mem::take(&mut self.latest)];
        Some(Chunk { span, placement: None, offset: 0, length: bytes.len(), bytes })
    }
}

#[derive(Debug)]
pub(crate) struct Spool {
    folder: PathBuf,
    /// How many bytes wait in memory at most, and now.
    limit: usize,
    waiting: usize,
    file: Option<File>,
    file_length: u64,
    strands: Vec<Strand>,
}

impl Spool {
    /// The file goes to `folder`, if one is needed.
    pub fn new(folder: PathBuf) -> Spool {
        Spool { folder, limit: 8 << 20, waiting: 0, file: None, file_length: 0, strands: Vec::new() }
    }

    pub fn new_strand(&mut self) -> usize {
        self.strands.push(Strand::default());
        self.strands.len() - 1
    }

    /// Adds a record that [`codec::encode`] has written.
    #[inline]
    pub fn push(&mut self, strand: usize, time: u64, record: &[u8]) -> Result<()> {
        let strand = &mut self.strands[strand];
        strand.is_unsorted |= time < strand.latest;
        strand.latest = strand.latest.max(time);
        strand.bytes.extend_from_slice(&time.to_ne_bytes());
        strand.bytes.extend_from_slice(&(record.len() as u32).to_ne_bytes());
        strand.bytes.extend_from_slice(record);
        self.waiting += HEAD + record.len();
        if self.waiting > self.limit {
            self.spill().with_context(|| format!("cannot write a temporary file in {}", self.folder.display()))?;
        }
        Ok(())
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(&self.folder)?),
        };
        for strand in &mut self.strands {
            let Some(chunk) = strand.take_chunk() else { continue };
            file.write_all(&chunk.bytes)?;
            strand.chunks.push(Chunk { offset: self.file_length, bytes: Vec::new(), ..chunk });
            self.file_length += chunk.length as u64;
        }
        self.waiting = 0;
        Ok(())
    }

    /// Once all has been pushed: the chunks of a strand.
    pub fn take(&mut self, strand: usize) -> Vec<Chunk> {
        let strand = &mut self.strands[strand];
        let last = strand.take_chunk();
        std::mem::take(&mut strand.chunks).into_iter().chain(last).collect()
    }

    /// The entries of some chunks in the order of time, and else of the chunks.
    pub fn entries<'a>(&'a self, chunks: impl IntoIterator<Item = &'a Chunk>) -> Entries<'a> {
        let chunks = Vec::from_iter(chunks.into_iter().map(|chunk| (chunk, Cursor::default())));
        let queue = (0..).zip(&chunks).map(|(number, (chunk, _))| Reverse((chunk.span()[0], number))).collect();
        Entries { file: self.file.as_ref(), chunks, queue, current: None }
    }

    /// Calls `act` with their records.
    pub fn read<'a>(
        &'a self,
        chunks: impl IntoIterator<Item = &'a Chunk>,
        mut act: impl FnMut(u64, Record<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut entries, mut record) = (self.entries(chunks), RecordBuf::default());
        while let Some((time, mut bytes)) = entries.next()? {
            codec::decode(&mut bytes, &mut record, |_, value| value);
            act(time, record.view())?;
        }
        Ok(())
    }
}

pub(crate) struct Entries<'a> {
    file: Option<&'a File>,
    chunks: Vec<(&'a Chunk, Cursor)>,
    /// The next time of each chunk but the current one.
    queue: BinaryHeap<Reverse<(u64, usize)>>,
    current: Option<usize>,
}

impl Entries<'_> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>> {
        while let Some(number) = self.current.take().or_else(|| self.queue.pop().map(|next| next.0.1)) {
            let (chunk, cursor) = &mut self.chunks[number];
            let Some((time, length)) = cursor.peek(chunk, self.file).context("cannot read a temporary file")? else {
                *cursor = Cursor::default();
                continue;
            };
            let time = chunk.placed(time);
            if self.queue.peek().is_some_and(|next| (time, number) > next.0) {
                self.queue.push(Reverse((time, number)));
                continue;
            }
            self.current = Some(number);
            let (chunk, cursor) = &mut self.chunks[number];
            cursor.position += length;
            let end = cursor.position - cursor.start;
            let bytes = if chunk.bytes.is_empty() { &cursor.window } else { &chunk.bytes };
            return Ok(Some((time, &bytes[end - length + HEAD..end])));
        }
        Ok(None)
    }
}

/// How far a chunk has been read.
#[derive(Default)]
struct Cursor {
    position: usize,
    /// A part of a chunk in the file, and where that starts.
    window: Vec<u8>,
    start: usize,
}

impl Cursor {
    /// The time and the length of the next entry, all of which is in memory then.
    #[inline]
    fn peek(&mut self, chunk: &Chunk, file: Option<&File>) -> io::Result<Option<(u64, usize)>> {
        let bytes = match file.filter(|_| chunk.bytes.is_empty()) {
            None => &chunk.bytes[self.position..],
            Some(file) => loop {
                let rest = &self.window[self.position - self.start..];
                let needed = head(rest).map_or(HEAD, |(_, length)| length);
                if needed <= rest.len() || self.position == chunk.length {
                    break &self.window[self.position - self.start..];
                }
                self.start = self.position;
                self.window.resize(needed.max(READ_AHEAD).min(chunk.length - self.start), 0);
                file.read_exact_at(&mut self.window, chunk.offset + self.start as u64)?;
            },
        };
        Ok(head(bytes))
    }
}

#[cfg(test)]
mod tests {
    use caliper_format::{NodeId, Value};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn each_strand_comes_back_as_a_stable_sort_would_give_it(
            entries in prop::collection::vec((0_usize..3, 0_u64..50, prop::sample::select(&[0, 1, 9, READ_AHEAD + 5][..])), 0..80),
            limit in prop::sample::select(&[1, 200, 3 * READ_AHEAD, usize::MAX][..]),
        ) {
            let mut spool = Spool { limit, ..Spool::new(std::env::temp_dir()) };
            let strands = [(); 3].map(|()| spool.new_strand());
            for (number, &(strand, time, length)) in (0..).zip(&entries) {
                let (mut record, mut bytes) = (RecordBuf::default(), Vec::new());
                record.push(NodeId(number), Value::String(&vec![b'x'; length]));
                codec::encode(record.view(), &mut bytes);
                spool.push(strand, time, &bytes).unwrap();
            }
            for strand in strands {
                let own = (0..).zip(&entries).filter(|(_, entry)| entry.0 == strand);
                let mut expected: Vec<_> = own.map(|(number, &(_, time, length))| (time, number, length)).collect();
                expected.sort_unstable();
                let (chunks, mut found) = (spool.take(strand), Vec::new());
                spool.read(&chunks, |time, record| {
                    found.extend(record.values().map(|(id, value)| (time, id.0, value.parts().2.len())));
                    Ok(())
                }).unwrap();
                prop_assert_eq!(found, expected);
            }
        }
    }
}
