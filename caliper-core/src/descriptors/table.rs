//! The file thread's table of descriptors. Only that thread calls.

use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The numbers below this have placeholders, unless they are kept files.
static FIRST: AtomicI32 = AtomicI32::new(0);

/// Gives the calling thread a table of its own, with only these numbers open, which are sorted.
pub(super) fn leave_table(kept: &[RawFd]) -> io::Result<()> {
    const CLOSE_RANGE_UNSHARE: libc::c_uint = 2;
    let end = kept.last().map_or(0, |last| last + 1);
    // SAFETY: once the table is this thread's own, nobody uses what is closed. They are raw calls, since tools that
    // follow the program's descriptors must not see them.
    unsafe {
        // Docker allows only the first, and Linux before 5.9 has only the second.
        if libc::syscall(libc::SYS_close_range, end, libc::c_uint::MAX, CLOSE_RANGE_UNSHARE) == 0 {
            let gaps = [0].into_iter().chain(kept.iter().map(|number| number + 1)).zip(kept);
            for (first, next) in gaps.filter(|(first, next)| first < next) {
                libc::syscall(libc::SYS_close_range, first, next - 1, 0);
            }
        } else if libc::syscall(libc::SYS_unshare, libc::CLONE_FILES) == 0 {
            libc::syscall(libc::SYS_close, end);
            let entries = std::fs::read_dir("/proc/thread-self/fd")?.flatten();
            let rest: Vec<RawFd> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
            for number in (0..end).chain(rest).filter(|number| !kept.contains(number)) {
                libc::syscall(libc::SYS_close, number);
            }
        } else {
            return Err(io::Error::last_os_error());
        }
        // Such a tool takes the same number in two tables for the same file, so ours start above the program's. And
        // what anybody prints on this thread must not land in our files.
        let placeholder = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, c"/".as_ptr(), libc::O_PATH);
        let first = if crate::sanitizer::has_foreign_open() { super::kept::high_number() } else { 3 };
        for number in (0..first).filter(|number| !kept.contains(number)) {
            libc::syscall(libc::SYS_dup3, placeholder, number, 0);
        }
        FIRST.store(first, Ordering::Relaxed);
    }
    Ok(())
}

/// Free numbers for a step, even if the program has lowered its limit to forbid itself any. The limit is that of the
/// process, and is put back when this is dropped.
pub(super) struct Room(Option<Rlimit>);

impl Room {
    pub fn ensure() -> Room {
        const ENOUGH: u64 = 16;
        let (limit, first) = (getrlimit(Resource::Nofile), FIRST.load(Ordering::Relaxed));
        if limit.current.is_none_or(|current| current >= first as u64 + ENOUGH) {
            return Room(None);
        }
        // SAFETY: the calls only ask, or close what nobody uses.
        unsafe {
            let is_placeholder =
                |&number: &RawFd| libc::syscall(libc::SYS_fcntl, number, libc::F_GETFL) == libc::O_PATH.into();
            (0..first).filter(is_placeholder).for_each(|number| _ = libc::syscall(libc::SYS_close, number));
        }
        FIRST.store(0, Ordering::Relaxed);
        let raised = Rlimit { current: Some(limit.maximum.map_or(ENOUGH, |most| most.min(ENOUGH))), ..limit };
        Room((raised.current > limit.current && setrlimit(Resource::Nofile, raised).is_ok()).then_some(limit))
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if let Some(limit) = self.0 {
            // Lowering it cannot fail, unless the program has meanwhile lowered it further.
            _ = setrlimit(Resource::Nofile, limit);
        }
    }
}
