//! Messages for the user. Any thread may log, and no lock is taken.
//!
//! Under MPI a message names its rank, and a warning that many ranks have is printed by one on each host. Control
//! characters are spelled out, since messages quote names.

use std::fmt::Arguments;
use std::fs::File;
use std::hash::{BuildHasher, Hash};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use caliper_format::text::printable;

use crate::descriptors::{StandardStream, try_privately};
use crate::os::{self, HeldSignals, KeepErrno};
use crate::{launch, repeats};

enum Sink {
    Nowhere,
    Stream(StandardStream),
    /// Opened for each message, because programs close descriptors that they do not know.
    File(PathBuf),
}

static SINK: OnceLock<Sink> = OnceLock::new();
static VERBOSITY: AtomicU32 = AtomicU32::new(0);

static RANK: OnceLock<u32> = OnceLock::new();

/// Gives the rank that MPI has told. Until then, the launcher's variables are asked.
pub fn set_rank(rank: u32) {
    RANK.get_or_init(|| rank);
}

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

/// Whether the settings have said where messages go.
pub fn is_configured() -> bool {
    SINK.get().is_some()
}

/// The greatest level of the messages that are shown.
pub fn verbosity() -> u32 {
    VERBOSITY.load(Ordering::Relaxed)
}

/// See [`verbosity`].
pub fn set_verbosity(level: u32) {
    VERBOSITY.store(level, Ordering::Relaxed);
}

/// Writes a line if the verbosity is at least `level`. Use [`warn!`](crate::warn) and [`inform!`](crate::inform).
pub fn write(level: u32, message: Arguments<'_>) {
    if level <= VERBOSITY.load(Ordering::Relaxed) {
        let (_errno, _signals) = (KeepErrno::now(), HeldSignals::for_writing());
        os::on_own_stack(|| print(message));
    }
}

fn print(message: Arguments<'_>) {
    let text = Vec::from_iter(message.to_string().split('\n').map(|line| printable(line).into_owned())).join("\n");
    let file = if let Some(Sink::File(path)) = SINK.get() { Some(path) } else { None };
    let line = match RANK.get().copied().or_else(launch::launched_rank) {
        _ if matches!(SINK.get(), Some(Sink::Nowhere)) => return,
        Some(rank) if VERBOSITY.load(Ordering::Relaxed) == 0 && repeats::is_repeat(&text, file, rank) => return,
        Some(rank) => format!("== CALIPER: rank {rank}: {text}\n"),
        None => format!("== CALIPER: {text}\n"),
    };
    let to_stream = |mut stream: StandardStream| stream.write_all(line.as_bytes());
    // There is nowhere to report that a message could not be written.
    let _ = match SINK.get() {
        None | Some(Sink::Nowhere) => to_stream(StandardStream::Error),
        Some(Sink::Stream(stream)) => to_stream(*stream),
        Some(Sink::File(path)) => {
            let append = || File::options().create(true).append(true).open(path)?.write_all(line.as_bytes());
            try_privately(append).unwrap_or_else(append).or_else(|_| to_stream(StandardStream::Error))
        }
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
