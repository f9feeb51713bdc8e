//! Reading memory that may not be there. All of it is safe in a signal handler.

use std::sync::atomic::{AtomicUsize, Ordering};

use caliper_core::os::KeepErrno;

pub const PAGE: u64 = 4096;

/// Where a call stack is.
pub trait Memory {
    /// The eight bytes at an address that is a multiple of eight.
    fn word(&mut self, address: u64) -> Option<u64>;
}

/// The calling thread's own stack, which stays while it is read. A wrong rule could lead anywhere, so each page is
/// tried first.
#[derive(Debug, Default)]
pub struct OwnStack {
    readable: [u64; 16],
}

fn fails_to_access(call: impl FnOnce() -> libc::c_long) -> bool {
    let _errno = KeepErrno::now();
    call() < 0 && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT)
}

impl Memory for OwnStack {
    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        let page = Some(address / PAGE).filter(|&page| page != 0 && address.is_multiple_of(8))?;
        let known = &mut self.readable[page as usize % 16];
        if *known != page {
            if !caliper_core::os::is_readable(address as usize) {
                return None;
            }
            *known = page;
        }
        // SAFETY: the page can be read.
        Some(unsafe { (address as *const u64).read_volatile() })
    }
}

/// The memory of another thread, which may end at any moment. The kernel copies it, a page at a time.
#[derive(Debug)]
pub struct OtherStack {
    page: u64,
    words: [u64; PAGE as usize / 8],
}

impl Default for OtherStack {
    fn default() -> Self {
        OtherStack { page: u64::MAX, words: [0; _] }
    }
}

impl Memory for OtherStack {
    fn word(&mut self, address: u64) -> Option<u64> {
        if self.page != address / PAGE {
            let here = libc::iovec { iov_base: self.words.as_mut_ptr().cast(), iov_len: PAGE as usize };
            let there = libc::iovec { iov_base: (address / PAGE * PAGE) as *mut _, ..here };
            // SAFETY: the buffer has a page, and the kernel checks the other address.
            let copied = unsafe { libc::process_vm_readv(caliper_core::os::thread_id(), &here, 1, &there, 1, 0) };
            self.page = (copied == PAGE as isize).then_some(address / PAGE)?;
        }
        Some(self.words[(address % PAGE / 8) as usize])
    }
}

/// A copy of the top of a stack.
#[derive(Debug)]
pub struct CopiedStack<'a> {
    pub start: u64,
    pub words: &'a [u64],
}

impl Memory for CopiedStack<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.words.get(address.checked_sub(self.start)? as usize / 8).copied()
    }
}

/// Whether a word can be written. It is left as it is.
pub(super) fn is_writable(address: usize) -> bool {
    const OR_WITH_ZERO: libc::c_int = libc::FUTEX_OP_OR << 28;
    let (nobody, operation) = (0_u32, libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG);
    // SAFETY: the kernel checks the address, and the change that it makes there is none.
    !fails_to_access(|| unsafe { libc::syscall(libc::SYS_futex, &nobody, operation, 0, 0, address, OR_WITH_ZERO) })
}

/// Replaces a word unless another thread has just done so. A page that `is_protected` is read-only before and after.
///
/// # Safety
/// The word is a slot of a loaded object, and the new value can stand in for the old.
pub(super) unsafe fn replace_word(address: usize, old: usize, new: usize, is_protected: bool) {
    let page = (address / PAGE as usize * PAGE as usize) as *mut libc::c_void;
    // SAFETY: the page is mapped, and is written only while it is writable.
    unsafe {
        if is_protected && libc::mprotect(page, 1, libc::PROT_READ | libc::PROT_WRITE) != 0 || !is_writable(address) {
            return;
        }
        let _ = AtomicUsize::from_ptr(address as *mut usize).compare_exchange(
            old,
            new,
            Ordering::SeqCst,
            Ordering::Relaxed,
        );
        if is_protected {
            libc::mprotect(page, 1, libc::PROT_READ);
        }
    }
}
