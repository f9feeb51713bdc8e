//! The absolute and real path of a descriptor, or of a name that a call was given. A hook may call.
//!
//! It opens nothing, makes only raw system calls, and allocates nothing for a path that the kernel would take.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::BorrowedFd;

use libc::c_int;
use rustix::fs::{self, CWD, FileType};
use rustix::io::Errno;

const PATH_MAX: usize = libc::PATH_MAX as usize;
/// As many as the kernel follows in one name.
const MOST_LINKS: usize = 40;
/// A file whose path the kernel does not tell: there is no `/proc`, it is too long, or the working folder has gone.
const UNKNOWN: &[u8] = b"(unknown)";

/// Room for working out paths, which is too much for a small stack.
pub(super) struct Paths {
    path: Vec<u8>,
    /// What is left of a name, backwards, so that a link's target can be put in front.
    rest: Vec<u8>,
    target: Vec<u8>,
    /// `/proc/PID/`.
    own_folder: String,
}

/// Uses a path as a C string.
fn terminated<R>(path: &mut Vec<u8>, act: impl FnOnce(&CStr) -> R) -> R {
    path.push(0);
    let result = act(CStr::from_bytes_until_nul(path).unwrap_or_default());
    path.pop();
    result
}

fn read_link(link: &CStr, target: &mut Vec<u8>) -> Result<(), Errno> {
    target.clear();
    target.reserve(PATH_MAX);
    let length = fs::readlinkat_raw(CWD, link, target.spare_capacity_mut())?.0.len();
    // SAFETY: the kernel has written so many.
    unsafe { target.set_len(length) };
    Ok(())
}

fn without_last_part(path: &mut Vec<u8>) {
    path.truncate(path.iter().rposition(|&byte| byte == b'/').unwrap_or(0));
}

/// The name that stands for all files of a kind, if the kernel's name is of such a kind.
fn summary_name(name: &[u8]) -> Option<&'static [u8]> {
    const KINDS: [(&str, &str); 7] = [
        ("pipe:", "(pipe)"),
        ("socket:", "(socket)"),
        ("/memfd:", "(memory)"),
        ("/dev/pts/", "(terminal)"),
        ("/dev/tty", "(terminal)"),
        ("/dev/ptmx", "(terminal)"),
        ("/dev/console", "(terminal)"),
    ];
    let known = KINDS.iter().find(|(start, _)| name.starts_with(start.as_bytes())).map(|(_, kind)| kind.as_bytes());
    known.or((!name.starts_with(b"/")).then_some(b"(other)"))
}

impl Paths {
    pub fn new(process: libc::pid_t) -> Paths {
        let [path, rest, target] = [(); 3].map(|()| Vec::with_capacity(PATH_MAX + 1));
        Paths { path, rest, target, own_folder: format!("/proc/{process}/") }
    }

    /// The path that was worked out last.
    pub fn path(&self) -> &[u8] {
        &self.path
    }

    fn set(&mut self, path: &[u8]) {
        self.path.clear();
        self.path.extend(path);
    }

    /// Returns whether the descriptor is open.
    pub fn of_descriptor(&mut self, descriptor: c_int) -> bool {
        if descriptor < 0 {
            return false;
        }
        let is_open = self.ask_kernel(descriptor);
        if let Some(name) = summary_name(&self.path).filter(|_| self.path != UNKNOWN) {
            self.set(name);
        }
        self.share_among_processes();
        is_open
    }

    fn ask_kernel(&mut self, descriptor: c_int) -> bool {
        const DELETED: &[u8] = b" (deleted)";
        // SAFETY: it is only asked about.
        let status = || fs::fstat(unsafe { BorrowedFd::borrow_raw(descriptor) });
        self.rest.clear();
        // The process's own folder has no descriptors once its first thread has ended.
        _ = write!(self.rest, "/proc/thread-self/fd/{descriptor}");
        if terminated(&mut self.rest, |link| read_link(link, &mut self.path)).is_err() {
            let kind = status().map(|status| FileType::from_raw_mode(status.st_mode));
            self.set(match kind {
                Ok(FileType::Fifo) => b"pipe:",
                Ok(FileType::Socket) => b"socket:",
                _ => UNKNOWN,
            });
            return kind != Err(Errno::BADF);
        }
        let Some(Ok(own)) = self.path.ends_with(DELETED).then(status) else { return true };
        let is_its_name =
            |path: &CStr| fs::lstat(path).is_ok_and(|it| (it.st_dev, it.st_ino) == (own.st_dev, own.st_ino));
        if !terminated(&mut self.path, is_its_name) {
            self.path.truncate(self.path.len() - DELETED.len());
            // That is the kernel's name for a file of `O_TMPFILE`.
            self.rest.clear();
            _ = write!(self.rest, "/#{}", own.st_ino);
            if self.path.ends_with(&self.rest) {
                without_last_part(&mut self.path);
                self.path.extend(b"/(unnamed)");
            }
        }
        true
    }

    /// Ranks and processes that read their own files in `/proc` get one row for each.
    fn share_among_processes(&mut self) {
        if self.path.starts_with(self.own_folder.as_bytes()) {
            self.path.splice(..self.own_folder.len(), *b"/proc/self/");
        }
    }

    fn of_working_folder(&mut self) {
        self.path.clear();
        // SAFETY: the path has so much room, and the kernel says how much it has written, with a NUL.
        unsafe {
            let length = libc::syscall(libc::SYS_getcwd, self.path.as_mut_ptr(), self.path.capacity());
            self.path.set_len((length - 1).max(0) as usize);
        }
    }

    /// A name as the kernel resolves it from a folder, as far as it exists. The rest stays as it was asked for.
    pub fn of_name(&mut self, folder: c_int, name: &[u8], follows_last_link: bool) {
        match folder {
            _ if name.starts_with(b"/") => self.set(b"/"),
            libc::AT_FDCWD => self.of_working_folder(),
            _ if self.of_descriptor(folder) => {}
            _ => self.path.clear(),
        }
        if !self.path.starts_with(b"/") {
            return self.set(UNKNOWN);
        }
        self.path.truncate(self.path.len() - usize::from(self.path == b"/"));
        self.rest.clear();
        self.rest.extend(name.iter().rev());
        let mut links_left = MOST_LINKS;
        while !self.rest.is_empty() {
            // What `/proc` has as links are no names of files.
            let may_be_link = self.take_part() && !self.path.starts_with(b"/proc/") && links_left > 0;
            if !may_be_link || !follows_last_link && self.rest.is_empty() {
                continue;
            }
            match terminated(&mut self.path, |link| read_link(link, &mut self.target)) {
                Ok(()) if self.target.starts_with(b"/") => self.path.clear(),
                Ok(()) => without_last_part(&mut self.path),
                Err(Errno::INVAL) => continue,
                // The kernel has not come further either.
                Err(_) => links_left = 1,
            }
            links_left -= 1;
            self.rest.extend(self.target.iter().rev());
        }
        if self.path.is_empty() {
            self.path.push(b'/');
        }
        self.share_among_processes();
    }

    /// Applies the next part of the name to the path, and returns whether that has grown.
    fn take_part(&mut self) -> bool {
        while self.rest.pop_if(|byte| *byte == b'/').is_some() {}
        let start = self.rest.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
        let grows = !matches!(&self.rest[start..], b"" | b"." | b"..");
        if grows {
            self.path.push(b'/');
            self.path.extend(self.rest[start..].iter().rev());
        } else if &self.rest[start..] == b".." {
            without_last_part(&mut self.path);
        }
        self.rest.truncate(start);
        grows
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::symlink;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Paths;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]
        #[test]
        fn a_name_that_exists_is_resolved_as_realpath_does(name in r"(/+(a|b|up|deep|absolute|loop|\.|\.\.)){0,4}/?") {
            let folder = tempfile::tempdir().unwrap();
            let root = folder.path().join("a/b/a/b");
            std::fs::create_dir_all(root.join("a/b")).unwrap();
            for (link, target) in [("up", "..".into()), ("deep", "a//b/".into()), ("absolute", root.join("deep")), ("loop", "loop".into())] {
                symlink::<std::path::PathBuf, _>(target, root.join(link)).unwrap();
            }
            let (name, mut paths) = (format!("{}{name}", root.display()), Paths::new(1));
            paths.of_name(libc::AT_FDCWD, name.as_bytes(), true);
            prop_assert!(paths.path().starts_with(b"/"));
            if let Ok(real) = std::fs::canonicalize(name) {
                prop_assert_eq!(paths.path(), real.as_os_str().as_bytes());
            }
        }
    }
}
