//! Messages for the user. Any thread may log, and no lock is taken.

use std::fmt::Arguments;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::os::{HeldSignals, KeepErrno, StandardStream};

enum Sink {
    Nowhere,
    Stream(StandardStream),
    /// Opened for each message, because programs close descriptors that they do not know.
    File(PathBuf),
}

static SINK: OnceLock<Sink> = OnceLock::new();
static VERBOSITY: AtomicU32 = AtomicU32::new(0);

/// Says where messages go, and which are shown. Only the first call counts.
pub(crate) fn configure(destination: &str, verbosity: impl FnOnce() -> u32) {
    if SINK.get().is_none() {
        let _ = SINK.set(match destination.to_lowercase().as_str() {
            "none" => Sink::Nowhere,
            "stdout" => Sink::Stream(StandardStream::Output),
            "stderr" => Sink::Stream(StandardStream::Error),
            _ => Sink::File(std::path::absolute(destination).unwrap_or_else(|_| destination.into())),
        });
        VERBOSITY.store(verbosity(), Ordering::Relaxed);
    }
}

/// Writes a line if the verbosity is at least `level`. Use [`warn!`](crate::warn) and [`inform!`](crate::inform).
pub fn write(level: u32, message: Arguments<'_>) {
    if level > VERBOSITY.load(Ordering::Relaxed) {
        return;
    }
    let (_errno, _signals) = (KeepErrno::now(), HeldSignals::for_writing());
    let line = format!("== CALIPER: {message}\n");
    let to_stream = |mut stream: StandardStream| stream.write_all(line.as_bytes());
    // There is nowhere to report that a message could not be written.
    let _ = match SINK.get() {
        None => to_stream(StandardStream::Error),
        Some(Sink::Nowhere) => Ok(()),
        Some(Sink::Stream(stream)) => to_stream(*stream),
        Some(Sink::File(path)) => (File::options().create(true).append(true).open(path))
            .and_then(|mut file| file.write_all(line.as_bytes()))
            .or_else(|_| to_stream(StandardStream::Error)),
    };
}

/// Whether a warning about `subject` is still due. After 100 subjects, none is.
pub fn is_first(subject: impl Hash) -> bool {
    static SEEN: [AtomicU64; 101] = [const { AtomicU64::new(0) }; 101];
    let hash = foldhash::quality::FixedState::default().hash_one(subject) | 1;
    for (position, slot) in SEEN.iter().enumerate() {
        let earlier = match slot.load(Ordering::Relaxed) {
            0 => slot.compare_exchange(0, hash, Ordering::Relaxed, Ordering::Relaxed).err(),
            earlier => Some(earlier),
        };
        match earlier {
            None if position + 1 < SEEN.len() => return true,
            None => write(0, format_args!("Further warnings are left out.")),
            Some(earlier) if earlier == hash => return false,
            Some(_) => {}
        }
    }
    false
}

/// Tells the user of something that they have to know, at any verbosity.
#[macro_export]
macro_rules! warn {
    ($($message:tt)*) => { $crate::log::write(0, format_args!($($message)*)) };
}

/// Tells what the library is doing, if `CALI_LOG_VERBOSITY` is at least 1.
#[macro_export]
macro_rules! inform {
    ($($message:tt)*) => { $crate::log::write(1, format_args!($($message)*)) };
}
