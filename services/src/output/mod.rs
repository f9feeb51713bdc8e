//! Where an output service writes: a standard stream or a file, and a fallback if that file cannot be written.

mod file;
mod log_file;
mod names;
mod place;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use caliper_core::descriptors::privately;
use caliper_core::lock::Lock;
use caliper_core::os::{self, StandardStream};
use caliper_core::process::launched_rank;
use caliper_core::{Cause, Flush, Setup, inform, log, settings, warn};
use caliper_format::template::Piece;
use file::Written;
pub(crate) use log_file::LogFile;
use names::Claim;
pub use names::leave_names_to_children;
pub use place::Place;

use crate::fields;

/// What a service has to write. It may be asked more than once for the same flush.
pub(crate) trait Content {
    /// Whether it can add to what it wrote last time, instead of writing everything again.
    fn can_continue(&self) -> bool;

    /// Whether it stands for all ranks, so that the file's name needs no rank.
    fn is_of_all_ranks(&self) -> bool {
        false
    }

    /// Returns how many of the bytes can stay if a later flush `continues`.
    fn write(&mut self, out: &mut dyn Write, continues: bool) -> io::Result<u64>;
}

enum Destination {
    Stream(StandardStream),
    File { name: Vec<Piece>, claim: Claim },
}

/// What the last flush left behind.
#[derive(Default)]
struct History {
    /// The name that was asked for, and the file that stands for it.
    file: Option<(PathBuf, PathBuf)>,
    written: Option<Written>,
    has_streamed: bool,
    /// Names whose data has been cleared from the buffers, so that writing them again would lose it.
    preserved: Vec<PathBuf>,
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
        Some(self.history.unless_abandoned()?.file.as_ref()?.1.clone())
    }

    /// Writes a flush. Failures are reported here.
    pub fn write(&self, flush: &Flush<'_>, content: &mut dyn Content) {
        // If `exit` interrupts this, the flush that follows finds no history and no lock, and starts afresh.
        let mut history =
            self.history.unless_abandoned().map(|mut history| std::mem::take(&mut *history)).unwrap_or_default();
        match &self.destination {
            Destination::Stream(_) if flush.cause == Cause::Checkpoint => {}
            &Destination::Stream(mut stream) => {
                if !matches!(flush.cause, Cause::Signal { .. }) {
                    os::flush_stdio();
                }
                if let Err(error) = privately(|| write_stream(&mut stream, &mut history, content)) {
                    warn!(
                        "{}: The output is incomplete, because its stream cannot be written: {error}",
                        flush.channel.name
                    );
                }
            }
            Destination::File { name, claim } => {
                privately(|| self.write_named(flush, name, claim, &mut history, content))
            }
        }
        if let Some(mut kept) = self.history.unless_abandoned() {
            std::mem::swap(&mut *kept, &mut history);
        }
    }

    fn write_named(
        &self,
        flush: &Flush<'_>,
        name: &[Piece],
        claim: &Claim,
        history: &mut History,
        content: &mut dyn Content,
    ) {
        let (wanted, names_rank) = filled_in(name, flush);
        let names_rank = names_rank || content.is_of_all_ranks();
        if history.file.as_ref().is_some_and(|(earlier, _)| *earlier != wanted) {
            history.written.take().iter_mut().for_each(Written::remove_shadow);
            history.file = None;
        }
        let preserved = history.preserved.contains(&wanted);
        let mut attempt = |choose: &dyn Fn(&History) -> io::Result<PathBuf>| {
            let path = choose(history)?;
            let written = self.write_file(&path, flush.cause, history, content);
            if written.is_ok() {
                history.file = Some((wanted.clone(), path.clone()));
            } else if fs::symlink_metadata(&path).is_ok_and(|left| left.is_file() && left.len() == 0) {
                // It was only reserved, and would pass for a run with no data.
                let _ = fs::remove_file(&path);
            }
            written.map(|()| path)
        };
        let first = attempt(&|history| match &history.file {
            Some((_, path)) => Ok(path.clone()),
            None if self.appends && !claim.is_contested()
                || fs::metadata(&wanted).is_ok_and(|found| !found.is_file()) =>
            {
                create_folder(&wanted).map(|()| wanted.clone())
            }
            None => create_folder(&wanted)
                .and_then(|()| claim.file(&wanted, names_rank))
                .and_then(|own| if preserved { names::unused(&own) } else { Ok(own) }),
        });
        let channel = &flush.channel.name;
        let Err(error) = first.map(|path| inform!("{channel}: Wrote {}", path.display())) else { return };
        let spare_name = names::spare(&wanted);
        let mut folders = [Path::new(""), &self.spare_folder].into_iter();
        let saved = folders.find_map(|folder| attempt(&|_| names::unused(&folder.join(&spare_name))).ok());
        let outcome = saved.map_or_else(
            || "There is no other place for the output.".to_owned(),
            |path| format!("The output is in {}.", path.display()),
        );
        warn!("{channel}: Cannot write {}: {error}. {outcome}", wanted.display());
    }

    fn write_file(
        &self,
        path: &Path,
        cause: Cause,
        history: &mut History,
        content: &mut dyn Content,
    ) -> io::Result<()> {
        let is_checkpoint = cause == Cause::Checkpoint;
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return if is_checkpoint {
                Ok(())
            } else {
                write_stream(&mut File::options().write(true).open(path)?, history, content)
            };
        }
        let mut earlier = history.written.take();
        if earlier.as_ref().is_some_and(|earlier| !earlier.is_intact(path) || !self.appends && !content.can_continue())
        {
            earlier.take().iter_mut().for_each(Written::remove_shadow);
        }
        if !self.appends {
            let continues = earlier.is_some();
            history.written = Some(file::write(path, earlier, is_checkpoint, |out| content.write(out, continues))?);
        } else if is_checkpoint || earlier.is_some() {
            // Each checkpoint replaces the one before, and the first real flush replaces the last.
            let earlier = earlier.or_else(|| Written::existing(path));
            let written = file::write(path, earlier, is_checkpoint, |out| content.write(out, false).map(|_| 0))?;
            history.written = is_checkpoint.then_some(written);
        } else {
            // One write, so that processes which share the file do not mix their lines.
            let mut text = Vec::new();
            content.write(&mut text, false)?;
            File::options().create(true).append(true).open(path)?.write_all(&text)?;
        }
        Ok(())
    }

    /// The buffers have been cleared: what was written must not be replaced.
    pub fn cleared(&self) {
        let mut history = self.history.lock();
        history.written.take().iter_mut().for_each(Written::remove_shadow);
        let name = history.file.take().map(|(wanted, _)| wanted).filter(|name| !history.preserved.contains(name));
        history.preserved.extend(name);
    }

    /// This is the child of a `fork`: what was written is the parent's.
    pub fn forked(&self) {
        *self.history.lock() = History::default();
    }
}

fn write_stream(out: &mut dyn Write, history: &mut History, content: &mut dyn Content) -> io::Result<()> {
    let continues = std::mem::take(&mut history.has_streamed) && content.can_continue();
    content.write(out, continues).map(|_| history.has_streamed = true)
}

fn create_folder(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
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
