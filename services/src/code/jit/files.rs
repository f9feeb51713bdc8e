//! The files in which a JIT compiler names its code for `perf`. They are read as they grow, on the file thread.
//!
//! `/tmp/perf-PID.map` has a line `START SIZE NAME` for each function. `jit-PID.dump` has binary records, and the process
//! maps it so that it can be found.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use caliper_core::{log, process, warn};

use crate::code::origin::Stamp;

/// So many bytes of a line or a record are looked at.
const LONGEST: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Map,
    Dump,
}

#[derive(Debug)]
pub(super) struct Source {
    path: PathBuf,
    format: Format,
    stamp: Option<Stamp>,
    /// How far it has been read, and the bytes just before that. Java writes its map anew each time that it is asked.
    offset: u64,
    tail: [u8; 64],
}

fn parse_line(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut rest = line;
    let [start, size] = [(); 2].map(|()| {
        let text = rest.trim_ascii_start();
        let word;
        (word, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
        let word = str::from_utf8(word).ok()?;
        u64::from_str_radix(word.strip_prefix("0x").unwrap_or(word), 16).ok()
    });
    Some((start?..start?.checked_add(size?)?, rest.trim_ascii()))
}

/// The function of a record that is of the kind `JIT_CODE_LOAD`.
fn parse_record(record: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let number = |at: usize| Some(u64::from_ne_bytes(*record.get(at..)?.first_chunk()?));
    record.starts_with(&[0; 4]).then_some(())?;
    let (start, size) = (number(32)?, number(40)?);
    Some((start..start.checked_add(size)?, record.get(56..)?.split(|&byte| byte == 0).next()?))
}

impl Source {
    pub fn new(path: PathBuf, format: Format) -> Source {
        Source { path, format, stamp: None, offset: 0, tail: [0; 64] }
    }

    /// Whether it is there, and is not as it was last read. This takes no descriptor.
    pub fn has_changed(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|now| Some(Stamp::of(&now)) != self.stamp)
    }

    /// Anybody can write to `/tmp`, and an earlier process may have had the same id.
    fn open(&mut self) -> Option<File> {
        self.stamp = Some(Stamp::of(&self.path.symlink_metadata().ok()?));
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_NOFOLLOW;
        let file = File::options().read(true).custom_flags(flags).open(&self.path).ok();
        let about = file.as_ref().and_then(|file| file.metadata().ok());
        let Some(about) = about.filter(|own| own.is_file() && own.uid() == rustix::process::geteuid().as_raw()) else {
            if log::is_first(&self.path) {
                warn!("{} is not read, because it is no plain file of this user", self.path.display());
            }
            return None;
        };
        file.filter(|_| process::launch_date().is_none_or(|start| about.mtime() + 1 >= start.cast_signed()))
    }

    fn tail_in(&self, file: &File) -> [u8; 64] {
        let (mut tail, length) = ([0; 64], self.offset.min(64));
        _ = file.read_exact_at(&mut tail[..length as usize], self.offset - length);
        tail
    }

    /// Reads the start of the next line or record, and returns its whole length if all of it is there.
    fn next(&self, reader: &mut BufReader<&File>, item: &mut Vec<u8>) -> Option<u64> {
        item.clear();
        if self.format == Format::Map {
            let length = reader.take(LONGEST).read_until(b'\n', item).ok()? as u64;
            if length == LONGEST && !item.ends_with(b"\n") {
                return Some(length + reader.skip_until(b'\n').ok()? as u64);
            }
            return item.ends_with(b"\n").then_some(length);
        }
        reader.take(12).read_to_end(item).ok()?;
        let at = if self.offset == 0 { 8 } else { 4 };
        let length = Some(u32::from_ne_bytes(*item.get(at..)?.first_chunk()?).into()).filter(|&length| length >= 16)?;
        let wanted = LONGEST.min(length);
        reader.take(wanted - 12).read_to_end(item).ok().filter(|_| item.len() as u64 == wanted)?;
        reader.seek_relative((length - wanted).cast_signed()).ok().map(|()| length)
    }

    /// Gives `add` the functions that are new. A last line without its end counts only if the file `is_complete`.
    pub fn read(&mut self, is_complete: bool, mut add: impl FnMut(Range<u64>, &[u8])) -> Option<()> {
        let file = self.open()?;
        if self.tail_in(&file) != self.tail {
            self.offset = 0;
        }
        let (mut reader, mut item) = (BufReader::new(&file), Vec::new());
        let parse = if self.format == Format::Map { parse_line } else { parse_record };
        reader.seek(SeekFrom::Start(self.offset)).ok()?;
        loop {
            let length = self.next(&mut reader, &mut item);
            let counts = length.is_some() || is_complete && self.format == Format::Map;
            if let Some((range, name)) = parse(&item).filter(|(_, name)| counts && !name.is_empty()) {
                add(range, name);
            }
            let Some(length) = length else { break };
            self.offset += length;
        }
        self.tail = self.tail_in(&file);
        Some(())
    }
}
