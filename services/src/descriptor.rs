//! Descriptors that a service keeps open while the program runs.
#![allow(unsafe_code, reason = "system calls that `pthread_cancel` cannot end")]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// It has a high number, which the program is unlikely to get again if it closes all descriptors.
#[derive(Debug)]
pub(crate) struct Descriptor(RawFd);

impl Descriptor {
    pub fn new(opened: OwnedFd) -> io::Result<Descriptor> {
        // SAFETY: the descriptor is open.
        let copies = [700, 200, 3].map(|least| move |of| unsafe { libc::fcntl(of, libc::F_DUPFD_CLOEXEC, least) });
        let number = copies.into_iter().map(|copy| copy(opened.as_raw_fd())).find(|number| *number >= 0);
        number.map(Descriptor).ok_or_else(io::Error::last_os_error)
    }

    pub fn number(&self) -> RawFd {
        self.0
    }

    /// Reads from the start if it can `seek`, and returns the number of bytes.
    #[inline]
    pub fn read<T: object::Pod>(&self, buffer: &mut [T], seeks: bool) -> Option<usize> {
        let call = if seeks { libc::SYS_pread64 } else { libc::SYS_read };
        // SAFETY: the pointer and the size are those of the buffer, whose items may have any bytes.
        unsafe { libc::syscall(call, self.0, buffer.as_mut_ptr(), size_of_val(buffer), 0) }.try_into().ok()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: nothing uses the number from now on.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}
