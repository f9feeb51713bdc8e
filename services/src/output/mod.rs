//! Where an output service writes: a standard stream or a file, a fallback if that file cannot be written, and under
//! `cali-run` a backup.
//!
//! A relative path is of the working folder at the time of each flush, as in LLNL Caliper. Only a flush calls.

pub mod backup;
mod delivery;
mod draft;
mod file;
mod log_file;
mod names;
mod place;
pub mod receipts;
pub mod storage;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use backup::{Address, Backup, Label};
use caliper_core::descriptors::{StandardStream, flush_stdio, privately};
use caliper_core::lock::Lock;
use caliper_core::process::launched_rank;
use caliper_core::{Cause, Flush, Setup, inform, log, settings, warn};
use caliper_format::template::Piece;
use delivery::{Delivered, Delivery, is_special};
pub use draft::{Draft, close};
pub(crate) use file::{Content, OutputFile};
pub(crate) use log_file::LogFile;
pub use names::leave_names_to_children;
use names::{Claim, Name, Right};
use place::Destination;
pub use place::Place;
use receipts::Receipt;

use crate::fields;

/// An output that could not be written under its name.
#[derive(Debug)]
pub struct Unwritten {
    /// The name.
    pub wanted: PathBuf,
    /// Whether it is in another place.
    pub is_saved: bool,
    /// Whether the process lacked the right.
    pub is_denied: bool,
}

static UNWRITTEN: Lock<Vec<Unwritten>> = Lock::new(Vec::new());

/// Those since the last call, each name once.
pub fn take_unwritten() -> Vec<Unwritten> {
    UNWRITTEN.unless_abandoned().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default()
}

/// Notes how the latest attempt at a name has ended.
fn note_outcome(wanted: &Path, failure: Option<Unwritten>) {
    /// Nobody may ever ask for them.
    const MOST: usize = 64;
    if let Some(mut all) = UNWRITTEN.unless_abandoned() {
        all.retain(|earlier| earlier.wanted != wanted);
        all.extend(failure);
        all.truncate(MOST);
    }
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// A stream cannot take a checkpoint back. So only a report is printed, and only where people read it and no program does.
fn print_checkpoint(channel: &str, mut stream: StandardStream, content: &mut dyn Content) -> Receipt {
    if matches!(stream, StandardStream::Output) || content.can_continue() {
        let cause =
            "which cannot take a checkpoint back. It is written at the end. Give it a file next time: output=FILE";
        return Receipt::Failure(format!("the output of {channel} goes to a stream, {cause}"));
    }
    let failure = |error| Receipt::Failure(format!("the report of {channel} cannot be printed: {error}"));
    content.write(&mut stream, false).map_or_else(failure, |()| Receipt::Printed)
}

/// What the flushes so far have left behind.
#[derive(Default)]
struct History {
    /// The absolute name that was last asked for, which the delivered file stands for.
    wanted: Option<PathBuf>,
    delivered: Delivered,
    backup: Backup,
    /// Absolute names whose data has been cleared from the buffers, so that writing them again would lose it.
    preserved: Vec<PathBuf>,
    remark: Option<String>,
}

pub(crate) struct Output {
    destination: Destination,
    appends: bool,
    spare_folder: PathBuf,
    history: Lock<History>,
}

impl Output {
    /// Nothing is created yet.
    pub fn new(setup: &Setup<'_>, place: &Place, appends: bool) -> Result<Output, String> {
        let (destination, spare_folder) = (place.destination(setup.channel, appends)?, std::env::temp_dir());
        let has_rank_files = crate::meets_ranks(setup.settings) && launched_rank().is_some();
        if matches!(destination, Destination::Stream(_))
            && !has_rank_files
            && setup.settings.seconds(&settings::CHECKPOINT).is_some()
        {
            warn!("{}: There will be no checkpoints, because the output is {place} and not a file", setup.channel);
        }
        Ok(Output { destination, appends, spare_folder, history: Lock::default() })
    }

    /// A file whose name no other rank has.
    pub fn of_rank(channel: &str, path: PathBuf) -> Result<Output, String> {
        let destination = Place::File(path).destination(channel, false)?;
        Ok(Output { destination, appends: false, spare_folder: std::env::temp_dir(), history: Lock::default() })
    }

    /// The file that the last flush has written.
    pub fn file(&self) -> Option<PathBuf> {
        Some(self.history.unless_abandoned()?.delivered.file.as_ref()?.path.clone())
    }

    /// Gives a line for `cali-run` to print if it has to publish a later backup.
    pub fn set_remark(&self, remark: String) {
        if let Some(mut history) = self.history.unless_abandoned() {
            history.remark = Some(remark);
        }
    }

    /// Writes a flush. Failures are reported here.
    pub fn write(&self, flush: &Flush<'_>, content: &mut dyn Content) {
        // If `exit` interrupts this, the flush that follows finds no history and no lock, and starts afresh.
        let mut history =
            self.history.unless_abandoned().map(|mut history| std::mem::take(&mut *history)).unwrap_or_default();
        match &self.destination {
            _ if flush.is_backup => privately(|| self.back_up(flush, &mut history, content)),
            &Destination::Stream(stream) if flush.cause == Cause::Checkpoint => {
                if receipts::are_wanted() {
                    let receipt = print_checkpoint(&flush.channel.name, stream, content);
                    receipts::add(|| receipt);
                }
            }
            &Destination::Stream(mut stream) => {
                if !matches!(flush.cause, Cause::Signal { .. }) {
                    flush_stdio();
                }
                if let Err(error) = history.delivered.stream(&mut stream, content) {
                    warn!(
                        "{}: The output is incomplete, because its stream cannot be written: {error}",
                        flush.channel.name
                    );
                }
                history.backup.supersede();
            }
            Destination::File { name, claim } => {
                privately(|| self.write_named(flush, name, claim, &mut history, content))
            }
        }
        if let Some(mut kept) = self.history.unless_abandoned() {
            std::mem::swap(&mut *kept, &mut history);
        }
    }

    /// The name that the settings ask for now, and the one that this process has for it.
    fn names(
        &self,
        flush: &Flush<'_>,
        (pattern, claim): (&[Piece], &Claim),
        history: &History,
        content: &dyn Content,
    ) -> (PathBuf, Name) {
        let (wanted, names_rank) = filled_in(pattern, flush);
        let (key, own) = (absolute(&wanted), |path: &Path| Name { path: path.to_owned(), right: Right::Own });
        // A backup does not ask the output's file system, which may be shared.
        let is_special = || if flush.is_backup { claim.was_special } else { is_special(&wanted) };
        let name = match &history.delivered.file {
            Some(file) if history.wanted.as_ref() == Some(&key) => own(&file.path),
            _ if self.appends && !claim.is_contested() || is_special() => own(&wanted),
            _ => match claim.name(&wanted, names_rank || content.is_of_all_ranks()) {
                Name { path, right: Right::Own } if history.preserved.contains(&key) => {
                    Name { path, right: Right::New }
                }
                name => name,
            },
        };
        (wanted, name)
    }

    fn back_up(&self, flush: &Flush<'_>, history: &mut History, content: &mut dyn Content) {
        let address = match &self.destination {
            // The backup would repeat what has been printed, or what a checkpoint has added.
            _ if history.delivered.has_streamed && content.can_continue() => return,
            _ if self.appends && history.delivered.provisional_from.is_some() => return,
            Destination::Stream(StandardStream::Output) => Address::Output,
            Destination::Stream(StandardStream::Error) => Address::Error,
            Destination::File { name, claim } => {
                let (_, Name { path, right }) = self.names(flush, (name, claim), history, content);
                Address::File { path: absolute(&path).into(), right, appends: self.appends }
            }
        };
        let label = Label { process: std::process::id(), address, is_begun: false, remark: history.remark.clone() };
        history.backup.write(label, content);
    }

    fn write_named(
        &self,
        flush: &Flush<'_>,
        pattern: &[Piece],
        claim: &Claim,
        history: &mut History,
        content: &mut dyn Content,
    ) {
        let (wanted, name) = self.names(flush, (pattern, claim), history, content);
        let (History { delivered, backup, .. }, channel) = (&mut *history, &flush.channel.name);
        let is_checkpoint = flush.cause == Cause::Checkpoint;
        let delivery = Delivery {
            process: std::process::id(),
            appends: self.appends,
            is_checkpoint,
            spare_folder: &self.spare_folder,
            on_publish: &|file| backup.is_for(file),
        };
        let mut written = delivery.attempt(&name, delivered, content);
        let lacks_room =
            |error: &std::io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        if written.as_ref().is_err_and(lacks_room) && backup::remove_all() {
            written = delivery.attempt(&name, delivered, content);
        }
        let failure = written.map(|path| inform!("{channel}: Wrote {}", path.display())).err().map(|error| {
            let is_denied = error.kind() == ErrorKind::PermissionDenied;
            let failure = delivery.fall_back((&wanted, error), delivered, content);
            warn!("{channel}: {}", failure.describe(&wanted));
            if is_checkpoint && failure.fallback.is_none() {
                receipts::add(|| {
                    Receipt::Failure(format!("{} cannot be written: {}", wanted.display(), failure.error))
                });
            }
            Unwritten { wanted: absolute(&wanted), is_saved: failure.fallback.is_some(), is_denied }
        });
        if failure.as_ref().is_none_or(|failure| failure.is_saved) {
            // The program may go to another folder.
            if let Some(file) = &mut delivered.file {
                file.path = absolute(&file.path);
                if is_checkpoint {
                    receipts::add(|| Receipt::File(file.path.display().to_string()));
                }
            }
            history.wanted = Some(absolute(&wanted));
            if !is_checkpoint || !is_special(&wanted) {
                history.backup.supersede();
            }
        }
        note_outcome(&absolute(&wanted), failure);
    }

    /// Takes back the backup, and what only checkpoints have written: the data will be in another output.
    pub fn withdraw(&self) {
        if let Some(mut history) = self.history.unless_abandoned() {
            history.backup.remove();
            if history.delivered.provisional_from.is_some() {
                privately(|| history.delivered.withdraw());
            }
        }
    }

    /// The buffers have been cleared: what was written must not be replaced.
    pub fn cleared(&self) {
        let mut history = self.history.lock();
        history.backup.remove();
        (history.delivered.file, history.delivered.provisional_from) = (None, None);
        let name = history.wanted.take().filter(|name| !history.preserved.contains(name));
        history.preserved.extend(name);
    }

    /// This is the child of a `fork`: what was written is the parent's.
    pub fn forked(&self) {
        *self.history.lock() = History::default();
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(mut history) = self.history.try_lock() {
            history.backup.remove();
        }
    }
}

/// The name with its fields filled in, and whether one of them was the MPI rank.
fn filled_in(name: &[Piece], flush: &Flush<'_>) -> (PathBuf, bool) {
    let has_fields = name.iter().any(|piece| matches!(piece, Piece::Field { .. }));
    let (globals, context) = if has_fields { (flush.globals(), flush.context()) } else { Default::default() };
    let mut names_rank = false;
    let path = fields::fill(name, &[globals.view(), context.view()], flush.runtime.tree, |field, has_value| {
        names_rank |= has_value && field == "mpi.rank";
        if !has_value && flush.cause != Cause::Checkpoint && log::is_first(field) {
            warn!("{}: %{field}% in the file name stays empty, because the attribute has no value", flush.channel.name);
        }
    });
    (path.into(), names_rank)
}
