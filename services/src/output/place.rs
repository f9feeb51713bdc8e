//! Where the settings say that output goes.

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use caliper_core::descriptors::StandardStream;
use caliper_core::{process, warn};
use caliper_format::template::{self, Piece};

use super::names::Claim;

/// A standard stream or a file.
#[derive(Clone, Debug)]
pub enum Place {
    /// Standard output or standard error.
    Stream(StandardStream),
    /// A path, in which `%attribute%` stands for a value.
    File(PathBuf),
    /// A file in this folder with a name that no other run has, and this extension.
    NewFile(PathBuf, &'static str),
}

/// A place that has been claimed.
pub(super) enum Destination {
    Stream(StandardStream),
    File { name: Vec<Piece>, claim: Claim },
}

/// Whether a file can be created or replaced, judging by the part of its path that exists.
fn check(path: &Path) -> io::Result<()> {
    for (depth, place) in path.ancestors().enumerate() {
        let place = if place.as_os_str().is_empty() { Path::new(".") } else { place };
        match std::fs::metadata(place) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Ok(found) if found.is_dir() == (depth == 0) => {
                return Err(if depth == 0 { ErrorKind::IsADirectory } else { ErrorKind::NotADirectory }.into());
            }
            found => return found.and_then(|_| process::may_write(place)),
        }
    }
    Ok(())
}

/// The time, the process and twelve random characters.
fn new_name() -> String {
    let mut random = fastrand::Rng::with_seed(caliper_core::clock::monotonic() ^ u64::from(std::process::id()) << 40);
    let random: String = (0..12).map(|_| random.alphanumeric()).collect();
    format!("{}_{}_{random}", process::LocalTime::now().for_file_name(), std::process::id())
}

impl Place {
    /// `name` is `stdout`, `stderr`, or a path in `folder`.
    pub(crate) fn named(folder: &str, name: &str) -> Place {
        match name.to_lowercase().as_str() {
            "stdout" => Place::Stream(StandardStream::Output),
            "stderr" => Place::Stream(StandardStream::Error),
            _ => Place::File(Path::new(folder).join(name)),
        }
    }

    /// What is wrong with it, as far as that shows before the run.
    pub fn check(&self) -> io::Result<()> {
        match self {
            Place::Stream(_) => Ok(()),
            Place::File(path) => template::parse(&path.to_string_lossy()).map_err(io::Error::other).and(check(path)),
            Place::NewFile(folder, _) => check(&folder.join("new")),
        }
    }

    /// Claims the name, and warns if the file cannot be written.
    pub(super) fn destination(&self, channel: &str, appends: bool) -> Result<Destination, String> {
        let path = match self {
            Place::Stream(stream) => {
                stream.claim();
                return Ok(Destination::Stream(*stream));
            }
            Place::File(path) => path.clone(),
            Place::NewFile(folder, extension) => folder.join(new_name() + "." + extension),
        };
        if let Err(error) = check(&path) {
            let fallback = match check(Path::new("_")) {
                Ok(()) => "the working folder".to_owned(),
                Err(_) => std::env::temp_dir().display().to_string(),
            };
            warn!(
                "{channel}: Cannot write {}: {error}. Unless that changes, the output will go to {fallback}.",
                path.display()
            );
        }
        Ok(Destination::File { name: template::parse(&path.to_string_lossy())?, claim: Claim::new(&path, appends) })
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Stream(StandardStream::Output) => formatter.write_str("stdout"),
            Place::Stream(StandardStream::Error) => formatter.write_str("stderr"),
            Place::File(path) => path.display().fmt(formatter),
            Place::NewFile(folder, extension) => {
                folder.join(format!("<date>-<time>_<pid>_<random>.{extension}")).display().fmt(formatter)
            }
        }
    }
}
