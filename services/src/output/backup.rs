//! Backups, by which a run under `cali-run` survives SIGKILL without load on a shared file system.
//!
//! Each process has a folder in one of the launcher's, on the node's own storage. For each output that has `N.data`,
//! with what a checkpoint would write, and `N.label`, with where that belongs. The label goes when the output itself is
//! written, and the folder when the process ends. The launcher [publishes](Left::publish) what is left. Call it inside
//! `privately`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use caliper_core::descriptors::StandardStream;
use caliper_core::descriptors::privately;
use caliper_core::{log, process, warn};
use serde::{Deserialize, Serialize};

use super::delivery::{Delivered, Delivery, is_special};
use super::draft::Draft;
use super::file::{Content, OutputFile, Written};
use super::names::{Name, Right};

/// The name of the folder with all backups, beside the launcher's log.
pub const FOLDER: &str = "backups";

static ALL: OnceLock<PathBuf> = OnceLock::new();
/// The process that has made its folder. The child of a `fork` has not.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Says where the launcher's log is. Only the first call counts.
pub fn keep_beside(log: &Path) {
    ALL.get_or_init(|| log.with_file_name(FOLDER));
}

/// The time tells the images of one process apart, and processes that have had the same id.
fn own_folder() -> Option<PathBuf> {
    Some(ALL.get()?.join(format!("{}-{:x}", std::process::id(), process::load_time().as_nanos())))
}

/// Removes this process's backups, and returns whether it had any.
pub fn remove_all() -> bool {
    let folder = own_folder().filter(|_| OWNER.swap(0, Ordering::SeqCst) == std::process::id());
    folder.is_some_and(|folder| privately(|| fs::remove_dir_all(folder)).is_ok())
}

/// At the end: removes them, or returns the name of their folder if the process no longer may.
pub fn discard() -> Option<String> {
    let had_any = OWNER.load(Ordering::SeqCst) == std::process::id();
    Some(own_folder()?.file_name()?.to_str()?.to_owned()).filter(|_| had_any && !remove_all())
}

/// How many bytes a backup may add to the `held` ones. It leaves room for others, and most of all in memory.
fn room(folder: &Path, held: u64) -> io::Result<u64> {
    const ALWAYS: u64 = 1 << 20;
    let system = rustix::fs::statfs(folder)?;
    let [size, free] = [system.f_blocks, system.f_bavail].map(|blocks| blocks.saturating_mul(system.f_bsize as u64));
    let reserve = if system.f_type == libc::TMPFS_MAGIC { size / 4 * 3 } else { (size / 4).min(1 << 30) };
    Ok(free.saturating_sub(reserve).max(ALWAYS.saturating_sub(held)))
}

/// Where an output belongs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Address {
    Output,
    Error,
    /// The path is absolute.
    File {
        path: OsString,
        right: Right,
        appends: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Label {
    pub process: u32,
    pub address: Address,
    /// Whether the process was writing the file itself, which then may have more than the backup.
    pub is_begun: bool,
    pub remark: Option<String>,
}

/// One output's backup.
#[derive(Default)]
pub(super) struct Backup {
    data: Option<Written>,
    label: Option<Label>,
    /// A backup that grows has no room for more.
    is_full: bool,
}

impl Backup {
    /// Failures are reported here, and leave the backup before.
    pub fn write(&mut self, label: Label, content: &mut dyn Content) {
        let Some(Err(error)) = own_folder().filter(|_| !self.is_full).map(|to| self.write_in(&to, label, content))
        else {
            return;
        };
        // Otherwise the launcher has gone.
        if error.kind() == ErrorKind::PermissionDenied && log::is_first(FOLDER) {
            warn!("SIGKILL would lose what is measured from now on, because the process has given up its rights");
        } else if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge) {
            self.is_full = content.can_continue();
            if let Some(all) = ALL.get().filter(|_| log::is_first(FOLDER)) {
                warn!("SIGKILL would lose what is measured from now on, because {} has no more room", all.display());
            }
        }
    }

    fn write_in(&mut self, folder: &Path, label: Label, content: &mut dyn Content) -> io::Result<()> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        if OWNER.load(Ordering::SeqCst) != std::process::id() {
            fs::create_dir(folder)?;
            OWNER.store(std::process::id(), Ordering::SeqCst);
        }
        let new = || folder.join(format!("{}.data", COUNT.fetch_add(1, Ordering::Relaxed)));
        let name = Name { path: self.data.as_ref().map_or_else(new, |data| data.path.clone()), right: Right::Own };
        let continued = self.data.as_ref().filter(|data| data.is_intact() && content.can_continue());
        let mut file = OutputFile::new(&name);
        file.room = room(folder, continued.map_or(0, |data| data.identity.1))?;
        self.data = Some(file.fill(content, continued.is_some())?);
        self.write_label(&label).map(|()| self.label = Some(label))
    }

    fn write_label(&self, label: &Label) -> io::Result<()> {
        let Some(data) = &self.data else { return Ok(()) };
        let mut draft = Draft::create(&data.path.with_extension("label"))?;
        draft.write_all(&postcard::to_stdvec(label).map_err(io::Error::other)?).and_then(|()| draft.finish())
    }

    /// The process has begun to write the output to this file.
    pub fn is_for(&self, file: &Path) {
        if let (Some(label), Ok(path)) = (&self.label, std::path::absolute(file)) {
            let address = Address::File { path: path.into(), right: Right::Own, appends: false };
            // At worst there will be two files.
            let _ = self.write_label(&Label { address, is_begun: true, ..label.clone() });
        }
    }

    /// The output has been written. The data stays, for the next backup to add to.
    pub fn supersede(&mut self) {
        // The child of a `fork` may still have its parent's.
        let own = self.label.take().filter(|label| label.process == std::process::id());
        if let Some((_, data)) = own.zip(self.data.as_ref()) {
            // At worst the output will be there twice.
            let _ = fs::remove_file(data.path.with_extension("label"));
        }
    }

    /// The data is no longer the output's.
    pub fn remove(&mut self) {
        self.supersede();
        let is_own = |data: &Written| data.path.parent() == own_folder().as_deref();
        if let Some(data) = std::mem::take(self).data.filter(is_own) {
            // At worst it takes room until the process ends.
            let _ = fs::remove_file(data.path);
        }
    }
}

struct Copy<'a>(&'a Path);

impl Content for Copy<'_> {
    fn can_continue(&self) -> bool {
        false
    }

    fn write(&mut self, out: &mut dyn Write, _: bool) -> io::Result<()> {
        io::copy(&mut io::BufReader::with_capacity(128 << 10, File::open(self.0)?), out).map(drop)
    }
}

/// A backup that a process has left.
#[derive(Debug)]
pub struct Left {
    label: Label,
    data: PathBuf,
}

/// The backups in the launcher's [`FOLDER`] whose output has not been written, in the order of their making.
pub fn left_in(folder: &Path) -> Vec<Left> {
    let entries = |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let labels =
        entries(folder).flat_map(|own| entries(&own)).filter(|path| path.extension() == Some("label".as_ref()));
    let read = |path: PathBuf| {
        Some(Left { label: postcard::from_bytes(&fs::read(&path).ok()?).ok()?, data: path.with_extension("data") })
    };
    let mut all: Vec<_> = labels.filter_map(read).collect();
    all.sort_by_key(|left| (left.label.process, left.data.as_os_str().len(), left.data.clone()));
    all
}

impl Left {
    /// The process that has made it.
    pub fn process(&self) -> u32 {
        self.label.process
    }

    /// What the user should be told when it is published.
    pub fn remark(&self) -> Option<&str> {
        self.label.remark.as_deref()
    }

    /// Writes the output as its process would have, and returns the file, if it has one. An error is a message.
    pub fn publish(&self) -> Result<Option<PathBuf>, String> {
        let (Label { process, address, is_begun, .. }, content) = (&self.label, &mut Copy(&self.data));
        let mut print = |mut stream: StandardStream| {
            content.write(&mut stream, false).map(|()| None).map_err(|error| format!("Cannot print a backup: {error}"))
        };
        let length = |path: &Path| fs::metadata(path).map_or(0, |found| found.len());
        let outcome = match address {
            Address::Output => print(StandardStream::Output),
            Address::Error => print(StandardStream::Error),
            Address::File { path, .. } if *is_begun && length(path.as_ref()) >= length(&self.data) => {
                Ok(Some(path.into()))
            }
            &Address::File { ref path, right, appends } => {
                let (name, delivered, spare) =
                    (Name { path: path.into(), right }, &mut Delivered::default(), std::env::temp_dir());
                let delivery = Delivery {
                    process: *process,
                    appends,
                    is_checkpoint: false,
                    spare_folder: &spare,
                    on_publish: &|_| (),
                };
                // The reader of a named pipe may have gone with the program, and opening it would then wait for ever.
                let open = || File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path);
                let probe = is_special(&name.path).then(open).transpose();
                let written = probe.and_then(|_open| delivery.attempt(&name, delivered, content));
                written
                    .map(Some)
                    .map_err(|error| delivery.fall_back((&name.path, error), delivered, content).describe(&name.path))
            }
        };
        // Its room may be needed. The launcher removes the rest.
        let _ = fs::remove_file(self.data.with_extension("label")).and_then(|()| fs::remove_file(&self.data));
        outcome
    }
}
