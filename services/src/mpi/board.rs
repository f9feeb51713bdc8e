//! A key-value store that all ranks share, and that needs no communicator.
//!
//! It is the launcher's name service, behind `MPI_Publish_name` and `MPI_Lookup_name`. Where there is none, as under
//! `srun --mpi=pmix` and Flux, it is a hidden folder with a symbolic link for each key. Either way no message reaches
//! another rank, and a key can be found by all once its `post` has returned. Only a thread that may call MPI uses it.

use std::ffi::CString;
use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io::ErrorKind;
use std::path::PathBuf;

use caliper_core::descriptors::privately;
use caliper_core::launch::job_hash;

use super::shim::{NameService, Shim};
use crate::storage::{Storage, submit_folder};

/// Ranks that differ in this do not see each other's keys. Raise it when the keys or the messages change.
const PROTOCOL: u32 = 2;

/// The name of an entry. Its value is a number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key(u64);

impl Key {
    pub fn new(parts: impl Hash) -> Key {
        Key(foldhash::quality::FixedState::default().hash_one((PROTOCOL, env!("CARGO_PKG_VERSION"), parts)))
    }
}

/// The requests that a board answers.
pub(super) trait Store {
    /// Returns whether the key is there now. All who post a key must give it the same meaning.
    fn post(&self, key: Key, value: u32) -> bool;
    fn find(&self, key: Key) -> Option<u32>;
    /// Takes back what this rank has posted.
    fn remove(&self, key: Key, value: u32);
}

pub(super) enum Board {
    /// With the job, since one server can have several.
    Names(&'static NameService, Key),
    Folder(PathBuf),
}

fn c_string(text: String) -> CString {
    CString::new(text).unwrap_or_default()
}

/// Where the hidden folder goes. Ranks may each work in a folder of their own, or on their host's own storage.
fn parent_folder() -> PathBuf {
    let given = |name| std::env::var_os(name).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    given(super::BOARD.name).unwrap_or_else(|| {
        let working = given("PWD").unwrap_or(".".into());
        submit_folder().filter(|folder| Storage::of(folder) >= Storage::of(&working)).unwrap_or(working)
    })
}

impl Board {
    /// The first kind of board on which a key can be posted.
    pub fn open(shim: &'static Shim, first: Key) -> Option<Board> {
        let namespace = std::env::var_os("PMIX_NAMESPACE");
        // Under Hydra, nothing tells one job of `MPI_Comm_spawn` from another.
        if namespace.is_none() && std::env::var_os("PMI_SPAWNED").is_some_and(|flag| flag != "0") {
            return None;
        }
        let folder = || {
            let parent = std::path::absolute(parent_folder()).ok()?;
            Some(Board::Folder(parent.join(format!(".caliper-{:016x}", job_hash()?))))
        };
        let works = |board: &Board| board.post(first, 0);
        shim.names
            .as_ref()
            .map(|names| Board::Names(names, Key::new(namespace)))
            .filter(works)
            .or_else(|| folder().filter(works))
    }

    fn name(&self, key: Key) -> String {
        let Key(number) = if let Board::Names(_, job) = self { Key::new((job, key)) } else { key };
        format!("{number:016x}.caliper")
    }

    /// Takes back a key that nobody will look for, unless the end of the job does that, as under Open MPI's launcher.
    pub fn discard(&self, key: Key, value: u32) {
        if !matches!(self, Board::Names(..)) || std::env::var_os("OMPI_COMM_WORLD_RANK").is_none() {
            self.remove(key, value);
        }
    }
}

impl Store for Board {
    fn post(&self, key: Key, value: u32) -> bool {
        let (name, value) = (self.name(key), value.to_string());
        let is_posted = match self {
            // SAFETY: this thread may call MPI, and both are C strings.
            Board::Names(names, _) => unsafe {
                (names.publish)(c_string(name).as_ptr(), c_string(value).as_ptr()) != 0
            },
            // Whoever removes the last key removes the folder.
            Board::Folder(folder) => (0..100)
                .map(|_| {
                    std::os::unix::fs::symlink(&value, folder.join(&name)).map_err(|error| {
                        error.kind() == ErrorKind::NotFound
                            && fs::create_dir(folder).err().is_none_or(|error| error.kind() == ErrorKind::AlreadyExists)
                    })
                })
                .find(|outcome| *outcome != Err(true))
                .is_some_and(|outcome| outcome.is_ok()),
        };
        is_posted || self.find(key).is_some()
    }

    fn find(&self, key: Key) -> Option<u32> {
        match self {
            Board::Names(names, _) => {
                // SAFETY: this thread may call MPI, and the name is a C string.
                unsafe { (names.lookup)(c_string(self.name(key)).as_ptr()) }.try_into().ok()
            }
            Board::Folder(folder) => {
                // NFS remembers that a name was missing, until its folder is opened.
                privately(|| fs::File::open(folder).map(drop)).ok()?;
                fs::read_link(folder.join(self.name(key))).ok()?.to_str()?.parse().ok()
            }
        }
    }

    fn remove(&self, key: Key, value: u32) {
        match self {
            // SAFETY: this thread may call MPI, and both are C strings.
            Board::Names(names, _) => unsafe {
                (names.unpublish)(c_string(self.name(key)).as_ptr(), c_string(value.to_string()).as_ptr());
            },
            // The folder stays while it has keys.
            Board::Folder(folder) => {
                _ = fs::remove_file(folder.join(self.name(key))).and_then(|()| fs::remove_dir(folder))
            }
        }
    }
}
