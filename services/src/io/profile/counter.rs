//! One thread's counts. That thread calls, or a flush that has stopped it.
//!
//! A call like an earlier one only adds to its row. Any other holds signals first, so that no handler can jump out of a
//! table that is half changed. The tables are small, and move to the channel's when they are full.

use std::ptr::with_exposed_provenance;
use std::sync::Arc;

use caliper_core::clock::Ticks;
use caliper_core::{CallContext, HookNotice, NO_NODE, Thread, ThreadService, os};
use caliper_profile::overview::files::{Counts, Request};
use hashbrown::HashMap;
use libc::c_int;

use super::paths::Paths;
use super::stacks::Stacks;
use super::{Caller, Shared};
use crate::io::counting::{self, News, Subject};

/// How many names and rows a thread has, besides a few for each descriptor.
const MOST_NAMES: usize = 1024;
const MOST_ROWS: usize = 2048;
/// Higher descriptors share their places with lower ones.
const MOST_DESCRIPTORS: usize = 1 << 16;

/// The number of a path in [`Counter::names`].
type FileId = u32;

/// What a descriptor was when the thread last looked.
#[derive(Clone, Copy, Default)]
struct Known {
    descriptor: c_int,
    version: u64,
    /// None if it was not open.
    file: Option<FileId>,
}

pub(super) struct Counter {
    shared: Arc<Shared>,
    process: libc::pid_t,
    /// It is made at the first call, since most threads make none.
    paths: Option<Paths>,
    stacks: Stacks,
    descriptors: Vec<Known>,
    names: HashMap<Box<[u8]>, FileId>,
    rows: HashMap<(FileId, Caller, Request), Counts>,
    /// When the collection window opened, if the thread was there.
    resumed: Ticks,
}

/// The bytes of a name that a call was given. It is empty if that was null.
///
/// # Safety
/// Unless the call has failed, the name is null or a C string. It stays while the result is used.
unsafe fn bytes_of<'a>(name: usize, has_failed: bool) -> Option<&'a [u8]> {
    if name == 0 {
        return Some(&[]);
    }
    // The kernel may have refused the call before it came to the name.
    (!has_failed || os::is_readable(name & !7)).then_some(())?;
    let start = with_exposed_provenance(name);
    // SAFETY: as for the caller.
    Some(unsafe { std::slice::from_raw_parts(start, libc::strnlen(start.cast(), libc::PATH_MAX as usize)) })
}

impl Counter {
    pub fn new(shared: Arc<Shared>, process: libc::pid_t) -> Counter {
        let (stacks, (paths, descriptors, names, rows)) =
            (Stacks::new(shared.address, shared.shows_python), Default::default());
        Counter { shared, process, paths, stacks, descriptors, names, rows, resumed: 0 }
    }

    #[inline]
    fn known(&self, descriptor: c_int) -> Option<Known> {
        self.descriptors.get(descriptor as usize % MOST_DESCRIPTORS).copied().filter(|it| it.descriptor == descriptor)
    }

    #[inline]
    fn file_of(&mut self, subject: Subject) -> Option<FileId> {
        match subject {
            Subject::Descriptor(descriptor, version) => self.file_of_descriptor(descriptor, version),
            Subject::Closed(descriptor) => self.known(descriptor)?.file,
            Subject::Path { folder, name, follows_link, has_failed } => {
                // SAFETY: the program's call has not returned yet.
                match unsafe { bytes_of(name, has_failed) }? {
                    [] => self.file_of_descriptor(folder, counting::version(folder)),
                    name => self.file_named(folder, name, follows_link),
                }
            }
        }
    }

    #[inline]
    fn file_of_descriptor(&mut self, descriptor: c_int, version: u64) -> Option<FileId> {
        let known = self.known(descriptor).filter(|known| known.version == version);
        known.and_then(|known| known.file).or_else(|| self.look_up(descriptor))
    }

    fn paths(&mut self) -> &mut Paths {
        self.paths.get_or_insert_with(|| Paths::new(self.process))
    }

    #[inline(never)]
    fn look_up(&mut self, descriptor: c_int) -> Option<FileId> {
        // The child of a `vfork` has this memory, but descriptors of its own.
        let version = if os::main_thread_id() == self.process { counting::version(descriptor) } else { 0 };
        let file = self.paths().of_descriptor(descriptor).then(|| self.file_of_path());
        let position = descriptor as usize % MOST_DESCRIPTORS;
        if self.descriptors.len() <= position {
            file?;
            os::hold_signals();
            self.descriptors.resize(position + 1, Known::default());
        }
        self.descriptors[position] = Known { descriptor, version, file };
        file
    }

    #[inline(never)]
    fn file_named(&mut self, folder: c_int, name: &[u8], follows_link: bool) -> Option<FileId> {
        self.paths().of_name(folder, name, follows_link);
        Some(self.file_of_path())
    }

    /// The number of the path that was worked out last.
    fn file_of_path(&mut self) -> FileId {
        let path = self.paths.as_ref().map_or(&[][..], Paths::path);
        if let Some(&file) = self.names.get(path) {
            return file;
        }
        os::hold_signals();
        let path = path.into();
        if self.names.len() >= MOST_NAMES + self.descriptors.len() {
            self.hand_over();
            self.descriptors.fill(Known::default());
            self.names.clear();
        }
        let file = self.names.len() as FileId;
        self.names.insert(path, file);
        file
    }

    #[cold]
    fn add_row(&mut self, key: (FileId, Caller, Request), counts: Counts) {
        os::hold_signals();
        if self.rows.len() >= MOST_ROWS + 4 * self.descriptors.len() {
            self.hand_over();
        }
        self.rows.insert(key, counts);
    }
}

impl ThreadService for Counter {
    fn start(&mut self, _: &'static Thread, context: CallContext) {
        // A thread that starts here itself may be at the end of its first call.
        if context == CallContext::Visitor {
            self.resumed = self.shared.runtime.clock.now();
        }
    }

    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let Some(&News { subject, request, calls, bytes, span: [began, ended] }) = notice.news.downcast_ref() else {
            return;
        };
        let Some(file) = self.file_of(subject) else { return };
        let [own, outer, shared] = notice.regions.map(|branch| branch.unwrap_or(NO_NODE).0);
        let key = (file, [own, outer, shared, self.stacks.tip(notice).0], request);
        let counts = Counts { calls, bytes, time: ended.saturating_sub(began.max(self.resumed)) };
        match self.rows.get_mut(&key) {
            Some(row) => row.add(counts),
            None => self.add_row(key, counts),
        }
    }

    fn hand_over(&mut self) {
        if self.rows.is_empty() {
            return;
        }
        os::on_own_stack(|| {
            let mut paths = vec![&[][..]; self.names.len()];
            self.names.iter().for_each(|(path, &file)| paths[file as usize] = path);
            let mut files = self.shared.incoming.unless_abandoned();
            for ((file, caller, request), counts) in self.rows.drain() {
                if let Some(files) = &mut files {
                    files.add(paths[file as usize], caller, request, counts);
                }
            }
        });
    }
}
