//! Descriptors in the program's own table, for what a service reads on the program's threads.
#![allow(unsafe_code, reason = "system calls that `pthread_cancel` cannot end")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

static COUNT: AtomicU64 = AtomicU64::new(0);

/// It has a high number, which the program is unlikely to get again if it closes all descriptors.
#[derive(Debug)]
pub(crate) struct Descriptor {
    number: RawFd,
    identity: Option<(u64, u64)>,
}

fn identity(number: RawFd) -> Option<(u64, u64)> {
    // SAFETY: all zeros is a valid status, which the call only writes to.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        (libc::fstat(number, &mut status) == 0).then_some((status.st_dev, status.st_ino))
    }
}

/// A copy of a descriptor, with a number as high as the limit allows.
pub(crate) fn high_copy(opened: RawFd) -> Option<RawFd> {
    // SAFETY: the call only makes a new descriptor.
    let copy = |least: RawFd| unsafe { libc::fcntl(opened, libc::F_DUPFD_CLOEXEC, least) };
    [700, 200, 3].into_iter().map(copy).find(|number| *number >= 0)
}

impl Descriptor {
    /// How many there are.
    pub fn count() -> u64 {
        COUNT.load(Ordering::Relaxed)
    }

    pub fn new(opened: OwnedFd) -> io::Result<Descriptor> {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the limit can be written.
        if unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0 && Descriptor::count() >= limit.rlim_cur / 2
        {
            return Err(io::Error::other("half of all descriptors are left to the program: see ulimit -n"));
        }
        let number = high_copy(opened.as_raw_fd()).ok_or_else(io::Error::last_os_error)?;
        COUNT.fetch_add(1, Ordering::Relaxed);
        Ok(Descriptor { number, identity: identity(number) })
    }

    pub fn number(&self) -> RawFd {
        self.number
    }

    /// Whether the program has left it open.
    pub fn is_intact(&self) -> bool {
        identity(self.number) == self.identity
    }

    /// Reads from the start if it can `seek`, and returns the number of bytes.
    #[inline]
    pub fn read<T: object::Pod>(&self, buffer: &mut [T], seeks: bool) -> Option<usize> {
        let call = if seeks { libc::SYS_pread64 } else { libc::SYS_read };
        // SAFETY: the pointer and the size are those of the buffer, whose items may have any bytes.
        unsafe { libc::syscall(call, self.number, buffer.as_mut_ptr(), size_of_val(buffer), 0_i64) }.try_into().ok()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        COUNT.fetch_sub(1, Ordering::Relaxed);
        if self.is_intact() {
            // SAFETY: nothing uses the number from now on.
            unsafe { libc::syscall(libc::SYS_close, self.number) };
        }
    }
}
