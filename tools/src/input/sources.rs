//! The files behind a command line.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use crate::command::Usage;

#[derive(Clone, Debug)]
pub(crate) enum Source {
    StandardInput,
    File(PathBuf),
    /// A folder that gave no file, and why.
    Barren(PathBuf, String),
}

fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn in_folder(folder: &Path) -> Vec<Source> {
    let is_wanted = |name: &std::ffi::OsStr| {
        let name = name.to_string_lossy().to_lowercase();
        !name.starts_with('.') && name.strip_suffix(".gz").unwrap_or(&name).ends_with(".cali")
    };
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_map(|entry| match entry {
        Ok(entry) => {
            (!entry.file_type().is_dir() && is_wanted(entry.file_name())).then(|| Source::File(entry.into_path()))
        }
        Err(error) => {
            Some(Source::Barren(error.path().unwrap_or(folder).to_owned(), io::Error::from(error).to_string()))
        }
    });
    let sources: Vec<_> = entries.collect();
    if sources.is_empty() {
        vec![Source::Barren(folder.to_owned(), "the folder has no .cali or .cali.gz file".to_owned())]
    } else {
        sources
    }
}

impl Source {
    /// Folders are searched with all that is in them, in the order of the names.
    pub fn list(arguments: &[PathBuf]) -> Result<Vec<Source>> {
        if arguments.is_empty() && io::stdin().is_terminal() {
            bail!(Usage("there is no input: name a .cali file or pipe one in, or see --help".to_owned()));
        }
        let expand = |path: &PathBuf| match path {
            _ if path.as_os_str() == "-" => vec![Source::StandardInput],
            _ if path.is_dir() => in_folder(path),
            _ => vec![Source::File(path.clone())],
        };
        Ok(if arguments.is_empty() { vec![Source::StandardInput] } else { arguments.iter().flat_map(expand).collect() })
    }

    pub fn name(&self) -> String {
        match self {
            Source::StandardInput => "standard input".to_owned(),
            Source::File(path) | Source::Barren(path, _) => path.display().to_string(),
        }
    }

    pub fn metadata(&self) -> io::Result<fs::Metadata> {
        match self {
            Source::StandardInput => standard_input()?.metadata(),
            Source::File(path) | Source::Barren(path, _) => fs::metadata(path),
        }
    }

    /// The text, unzipped if need be. `progress` counts the bytes as they are stored.
    pub fn open(&self, progress: &ProgressBar) -> io::Result<Box<dyn Read>> {
        let file = match self {
            Source::StandardInput => standard_input()?,
            Source::File(path) => File::open(path)?,
            Source::Barren(_, why) => return Err(io::Error::other(why.clone())),
        };
        let mut stored = BufReader::with_capacity(4096, progress.wrap_read(file));
        let bytes: Box<dyn Read> = match stored.fill_buf()? {
            [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, stored))),
            _ => Box::new(stored),
        };
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes)))
    }
}
