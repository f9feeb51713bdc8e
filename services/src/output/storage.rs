//! Which hosts of a job can see a folder, as far as its file system tells. Any thread may ask.

use std::path::{Path, PathBuf};

use caliper_core::process;

/// The `f_type` of NFS, Lustre, GPFS, BeeGFS, PanFS, CephFS, OrangeFS, Weka, SMB 1 and 2, AFS, 9P and FUSE.
const NETWORK: [u32; 13] = [
    0x6969, 0x0bd00bd0, 0x47504653, 0x19830326, 0xaad7aaea, 0x00c36400, 0x20030528, 0x18031977, 0xff534d42, 0xfe534d42,
    0x5346414f, 0x01021997, 0x65735546,
];

/// A kind of file system. The greater is the more likely to be shared, and to outlast a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Storage {
    /// tmpfs.
    Memory,
    /// Mostly a disk of the host.
    Other,
    /// A network or parallel file system.
    Network,
}

impl Storage {
    /// That of a folder, which need not exist yet.
    pub fn of(place: &Path) -> Storage {
        match place.ancestors().find_map(|known| rustix::fs::statfs(known).ok()).map(|system| system.f_type) {
            Some(libc::TMPFS_MAGIC) => Storage::Memory,
            Some(kind) if NETWORK.contains(&(kind as u32)) => Storage::Network,
            _ => Storage::Other,
        }
    }
}

/// The folder from which Slurm, LSF or PBS was given the job. A job often works in another, on its hosts' own storage.
pub(crate) fn submit_folder() -> Option<PathBuf> {
    let given = ["SLURM_SUBMIT_DIR", "LS_SUBCWD", "PBS_O_WORKDIR"].into_iter().find_map(std::env::var_os);
    given.map(PathBuf::from).filter(|folder| folder.is_absolute() && process::may_write(folder).is_ok())
}

/// For files of ranks that have no folder named: the working one, unless that of the submission is more likely shared.
pub fn common_folder() -> PathBuf {
    let working = std::env::current_dir().ok().filter(|folder| process::may_write(folder).is_ok());
    let is_better = |folder: &PathBuf| working.as_ref().is_none_or(|own| Storage::of(folder) > Storage::of(own));
    submit_folder().filter(is_better).or(working).unwrap_or_else(std::env::temp_dir)
}
