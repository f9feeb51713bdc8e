//! Output that is written line by line while the program runs. Any thread may add a line.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use caliper_core::descriptors::{flush_stdio, try_privately};
use caliper_core::lock::Lock;
use caliper_core::os::HeldSignals;
use caliper_core::{Setup, SharedTree, log, warn};
use caliper_format::Record;
use caliper_format::template::Piece;

use super::draft::close;
use super::file::create_folder;
use super::names::{Claim, Name};
use super::place::{Destination, Place};
use crate::fields;

pub(crate) struct LogFile {
    destination: Destination,
    /// The file, once it has a line. It is opened for each, because programs close descriptors that they do not know.
    path: Lock<Option<PathBuf>>,
}

impl LogFile {
    pub fn new(setup: &Setup<'_>, place: &Place) -> Result<LogFile, String> {
        Ok(LogFile { destination: place.destination(setup.channel, false)?, path: Lock::default() })
    }

    /// The first line's `context` fills the fields of the file's name. Failures are reported here.
    pub fn add(&self, line: &str, context: Record<'_>, tree: &SharedTree) {
        if let Err(error) = self.write(line, context, tree)
            && log::is_first(std::ptr::from_ref(self))
        {
            warn!("textlog: Lines are missing, because they cannot be written: {error}");
        }
    }

    fn write(&self, line: &str, context: Record<'_>, tree: &SharedTree) -> io::Result<()> {
        let (name, claim) = match &self.destination {
            &Destination::Stream(mut stream) => {
                flush_stdio();
                return stream.write_all(line.as_bytes());
            }
            Destination::File { name, claim } => (name, claim),
        };
        let append = || self.append(line, name, claim, context, tree);
        try_privately(append).unwrap_or_else(|| {
            let _signals = HeldSignals::for_writing();
            append()
        })
    }

    fn append(
        &self,
        line: &str,
        name: &[Piece],
        claim: &Claim,
        context: Record<'_>,
        tree: &SharedTree,
    ) -> io::Result<()> {
        let mut known = self.path.unless_abandoned().ok_or(io::ErrorKind::ResourceBusy)?;
        let path = match &mut *known {
            Some(path) => path,
            unknown => {
                let mut names_rank = false;
                let on_field = |field: &str, has_value| names_rank |= has_value && field == "mpi.rank";
                let wanted = PathBuf::from(fields::fill(name, &[context], tree, on_field));
                let is_special = wanted.metadata().is_ok_and(|found| !found.is_file());
                let own = create_folder(&wanted).and_then(|()| match is_special {
                    true => File::create(&wanted).map(|_| wanted.clone()),
                    false => claim.name(&wanted, names_rank).create(),
                });
                let spare = |folder: &Path| Name::spare(folder, &wanted, std::process::id()).create();
                let own = own.or_else(|_| spare(Path::new(""))).or_else(|_| spare(&std::env::temp_dir()))?;
                unknown.insert(std::path::absolute(own)?)
            }
        };
        let mut file = File::options().append(true).open(path)?;
        file.write_all(line.as_bytes()).and_then(|()| close(file))
    }

    /// This is the child of a `fork`: the file is the parent's.
    pub fn forked(&self) {
        *self.path.lock() = None;
    }
}
