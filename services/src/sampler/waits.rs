//! Whether a blocked thread waits for a file, by the system call that it is in. Only the file thread calls.
//!
//! Nothing here asks the program's file system, which may be the very thing that hangs.

use libc::{c_long, pid_t};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use super::tasks::{self, SystemCall};

/// Calls whose first argument is a descriptor of any kind.
const TRANSFERS: [c_long; 11] = [
    libc::SYS_read,
    libc::SYS_write,
    libc::SYS_pread64,
    libc::SYS_pwrite64,
    libc::SYS_readv,
    libc::SYS_writev,
    libc::SYS_preadv,
    libc::SYS_pwritev,
    libc::SYS_preadv2,
    libc::SYS_pwritev2,
    libc::SYS_sendfile,
];
/// Calls that wait only for files. The C library's wrappers tell the rest, whose numbers not all CPUs have.
const OF_FILES: [c_long; 12] = [
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    libc::SYS_close,
    libc::SYS_newfstatat,
    libc::SYS_statx,
    libc::SYS_getdents64,
    libc::SYS_unlinkat,
    libc::SYS_renameat2,
    libc::SYS_copy_file_range,
    libc::SYS_io_submit,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
];
/// The kernel's number for no call at all, as in a page fault.
const NONE: c_long = -1;
/// Opening a named pipe waits for its other end.
const FOR_PIPE: [&str; 3] = ["wait_for_partner", "fifo_open", "pipe_wait"];
/// Outside a call a thread also waits for the lock on its mappings, for memory from a hypervisor, or for a debugger.
const FOR_NO_FILE: [&str; 7] = ["rwsem", "mmap_lock", "vma", "async_pf", "migration", "userfault", "stop"];

fn is_file(thread: pid_t, descriptor: u32) -> Option<bool> {
    let path = format!("{}/{thread}/fd/{descriptor}", tasks::FOLDER);
    let mode = statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE).ok()?.stx_mode;
    let kind = FileType::from_raw_mode(mode.into());
    Some(matches!(kind, FileType::RegularFile | FileType::BlockDevice | FileType::Directory))
}

/// Whether the name of the kernel's function in which a thread waits has any of these words.
fn waits_in(thread: pid_t, words: &[&str]) -> bool {
    let mut room = [0; 64];
    let function = str::from_utf8(tasks::read(thread, "wchan", &mut room)).unwrap_or_default();
    words.iter().any(|word| function.contains(word))
}

/// `None` if only the function that has made the call can tell, or the descriptor has been closed since.
pub(super) fn is_for_file(thread: pid_t, call: SystemCall) -> Option<bool> {
    match call.number {
        libc::SYS_openat | libc::SYS_openat2 => Some(!waits_in(thread, &FOR_PIPE)),
        NONE => Some(!waits_in(thread, &FOR_NO_FILE)),
        number if TRANSFERS.contains(&number) => is_file(thread, call.first_argument as u32),
        number => OF_FILES.contains(&number).then_some(true),
    }
}
