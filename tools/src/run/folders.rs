//! The launcher's temporary folders, in which the processes of the run leave what it reads.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use caliper_services::backup;
use caliper_services::storage::{self, Storage};
use rustix::fs::FallocateFlags;
use rustix::io::Errno;
use tempfile::TempDir;

use crate::command::Usage;

const LOG: &str = "log";
/// The room that the log is sure of, so that a disk which fills does not silence the processes.
const LOG_BYTES: u64 = 64 << 10;

pub(super) struct Folders {
    /// On the node's own storage: the log, the backups, and the processes' overviews.
    local: TempDir,
    /// Beside the files to be, since local storage may be small, and is gone with a batch job: the traces.
    beside: Option<TempDir>,
    /// For the overviews of ranks on other hosts, as in `cali-run -- srun`. The first that writes makes it.
    far: PathBuf,
}

fn create_in(place: &Path) -> io::Result<TempDir> {
    fs::create_dir_all(place)?;
    tempfile::Builder::new().prefix("cali-run-").tempdir_in(std::path::absolute(place)?)
}

fn create_local_in(place: &Path) -> io::Result<TempDir> {
    let folder = create_in(place)?;
    // Not every file system has permissions.
    let _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
    fs::create_dir(folder.path().join(backup::FOLDER))?;
    match rustix::fs::fallocate(File::create(folder.path().join(LOG))?, FallocateFlags::KEEP_SIZE, 0, LOG_BYTES) {
        Err(error @ (Errno::NOSPC | Errno::DQUOT)) => Err(error.into()),
        _ => Ok(folder),
    }
}

impl Folders {
    /// `output` is the folder of the launcher's files, if the user has asked for any. It must be writable.
    pub fn new(output: Option<&Path>, has_timeline: bool) -> Result<Folders, Usage> {
        let refuse =
            |place: &Path, error: io::Error| Usage(format!("cannot write in {}: {}", place.display(), error.kind()));
        let beside = output.map(|place| create_in(place).map_err(|error| refuse(place, error))).transpose()?;
        let mut places = [std::env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
        places.sort_by_cached_key(|place| Storage::of(place) == Storage::Network);
        let mut others = places[1..].iter().map(PathBuf::as_path).filter(|place| place.is_dir()).chain(output);
        let local = create_local_in(&places[0]).or_else(|error| {
            others.find_map(|place| create_local_in(place).ok()).ok_or_else(|| refuse(&places[0], error))
        })?;
        let far = storage::common_folder().join(local.path().file_name().unwrap_or_default()).join("far");
        Ok(Folders { local, beside: beside.filter(|_| has_timeline), far })
    }

    /// Those in which the launcher's own recipes write. The paths are absolute.
    pub fn all(&self) -> Vec<&Path> {
        self.beside.iter().chain([&self.local]).map(TempDir::path).collect()
    }

    /// That of the traces if there are any, and else that of the overviews.
    pub fn data(&self) -> &Path {
        self.beside.as_ref().unwrap_or(&self.local).path()
    }

    pub fn local(&self) -> &Path {
        self.local.path()
    }

    pub fn overviews(&self) -> PathBuf {
        self.local.path().join("overview")
    }

    pub fn far_overviews(&self) -> &Path {
        &self.far
    }

    pub fn log(&self) -> PathBuf {
        self.local.path().join(LOG)
    }

    pub fn backups(&self) -> PathBuf {
        self.local.path().join(backup::FOLDER)
    }

    /// Removes all, apart from the data if that is to be kept.
    pub fn remove(self, keeps_data: bool) {
        let overviews = self.overviews();
        let kept = [self.data().to_owned(), if overviews.exists() { self.local.path().into() } else { PathBuf::new() }];
        // At worst they stay behind.
        let _ = (fs::remove_dir_all(self.backups()), fs::remove_file(self.log()));
        if !keeps_data && fs::remove_dir_all(&self.far).is_ok() {
            let _ = self.far.parent().map(fs::remove_dir);
        }
        for mut folder in self.beside.into_iter().chain([self.local]) {
            folder.disable_cleanup(keeps_data && kept.iter().any(|own| own == folder.path()));
        }
    }
}
