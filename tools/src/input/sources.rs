//! The files behind a command line.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use caliper_format::read::LONGEST_LINE;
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

/// Whether a name ends so, apart from letter case and gzip.
fn ends_with(name: &OsStr, end: &str) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.strip_suffix(".gz").unwrap_or(&name).ends_with(end)
}

fn in_folder(folder: &Path, end: &str) -> Vec<Source> {
    let is_wanted = |name: &OsStr| !name.as_encoded_bytes().starts_with(b".") && ends_with(name, end);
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

/// The files that a name with a `*` stands for, if there is none with that very name. A shell cannot pass 100,000.
fn matching(pattern: &Path) -> Option<Vec<Source>> {
    let name = pattern.file_name()?.as_encoded_bytes();
    let star = name.iter().rposition(|&byte| byte == b'*').filter(|_| !pattern.exists())?;
    let fits = |own: &OsString| {
        let own = own.as_encoded_bytes();
        own.len() >= name.len() - 1
            && own.starts_with(&name[..star])
            && own.ends_with(&name[star + 1..])
            && (star > 0 || !own.starts_with(b"."))
    };
    let entries = fs::read_dir(pattern.with_file_name(".")).ok()?.flatten();
    let mut names = Vec::from_iter(entries.map(|entry| entry.file_name()).filter(fits));
    names.sort();
    (!names.is_empty()).then(|| names.into_iter().map(|own| Source::File(pattern.with_file_name(own))).collect())
}

impl Source {
    /// Folders are searched with all that is in them, in the order of the names.
    pub fn list(arguments: &[PathBuf]) -> Result<Vec<Source>> {
        if arguments.is_empty() && io::stdin().is_terminal() {
            bail!(Usage("there is no input: name a .cali file or pipe one in, or see --help".to_owned()));
        }
        let expand = |path: &PathBuf| match path {
            _ if path.as_os_str() == "-" => vec![Source::StandardInput],
            _ if path.is_dir() => in_folder(path, ".cali"),
            _ => matching(path).unwrap_or_else(|| vec![Source::File(path.clone())]),
        };
        Ok(if arguments.is_empty() { vec![Source::StandardInput] } else { arguments.iter().flat_map(expand).collect() })
    }

    /// The same, but a folder without `.cali` files gives the traces of rocprofv3 that it has.
    pub fn list_with_tables(arguments: &[PathBuf]) -> Result<Vec<Source>> {
        let or_tables = |source: Source| match &source {
            Source::Barren(folder, _) => {
                Some(in_folder(folder, "_trace.csv")).filter(|found| found[0].is_table()).unwrap_or(vec![source])
            }
            _ => vec![source],
        };
        Ok(Source::list(arguments)?.into_iter().flat_map(or_tables).collect())
    }

    /// Whether it is a CSV file.
    pub fn is_table(&self) -> bool {
        matches!(self, Source::File(path) if ends_with(path.as_os_str(), ".csv"))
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

    /// All of the text, unless a line is too long.
    pub fn whole_text(&self) -> io::Result<Vec<u8>> {
        let (mut reader, mut text) = (BufReader::new(self.open(&ProgressBar::hidden())?), Vec::new());
        loop {
            match reader.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut text)? {
                0 => return Ok(text),
                1..=LONGEST_LINE => {}
                _ => return Err(io::Error::other(format!("a line is longer than {} MiB", LONGEST_LINE >> 20))),
            }
        }
    }

    /// The text, unzipped if need be. `progress` counts the bytes as they are stored.
    pub fn open(&self, progress: &ProgressBar) -> io::Result<Box<dyn Read + Send>> {
        let file = match self {
            Source::StandardInput => standard_input()?,
            Source::File(path) => File::open(path)?,
            Source::Barren(_, why) => return Err(io::Error::other(why.clone())),
        };
        let mut stored = BufReader::with_capacity(4096, progress.wrap_read(file));
        let bytes: Box<dyn Read + Send> = match stored.fill_buf()? {
            [0x1F, 0x8B, ..] => Box::new(MultiGzDecoder::new(BufReader::with_capacity(1 << 16, stored))),
            _ => Box::new(stored),
        };
        Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).build(bytes)))
    }
}
