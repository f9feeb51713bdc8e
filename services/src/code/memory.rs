//! Reading memory that may not be there. All of it but [`Noting`] is safe in a signal handler.

use std::sync::atomic::{AtomicUsize, Ordering};

use caliper_core::cpu::Memory;
use caliper_core::os::{self, KeepErrno};

/// Every page's size is a multiple of this, so such a block can be read whole or not at all.
pub const BLOCK: u64 = 4096;

/// The calling thread's own stack, which stays while it is read. A wrong rule could lead anywhere, so each block is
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
        let block = Some(address / BLOCK).filter(|&block| block != 0 && address.is_multiple_of(8))?;
        let known = &mut self.readable[block as usize % 16];
        if *known != block {
            if !os::is_readable(address as usize) {
                return None;
            }
            *known = block;
        }
        // SAFETY: the block can be read.
        Some(unsafe { (address as *const u64).read_volatile() })
    }
}

/// Copies from the process that has a thread, as far as its memory can be read, and returns how many bytes that is.
pub fn copy_from(thread: libc::pid_t, address: u64, room: &mut [u8]) -> std::io::Result<usize> {
    let here = libc::iovec { iov_base: room.as_mut_ptr().cast(), iov_len: room.len() };
    let there = libc::iovec { iov_base: address as *mut _, ..here };
    // SAFETY: the room has this length, and the kernel checks the other address.
    let copied = unsafe { libc::process_vm_readv(thread, &here, 1, &there, 1, 0) };
    copied.try_into().map_err(|_| std::io::Error::last_os_error())
}

/// An address, and what was there.
pub type Word = (u64, u64);

/// Notes what is read.
pub struct Noting<'a>(pub &'a mut OwnStack, pub &'a mut Vec<Word>);

impl Memory for Noting<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.0.word(address).inspect(|&value| self.1.push((address, value)))
    }
}

/// The memory of another thread, which may end at any moment. The kernel copies it, a block at a time.
#[derive(Debug)]
pub struct OtherStack {
    /// A thread of the process, unless that is the caller's.
    process: Option<libc::pid_t>,
    /// Each with its number. A search goes back and forth between the stack, code and the GOT.
    blocks: [(u64, [u64; BLOCK as usize / 8]); 3],
    oldest: usize,
}

impl Default for OtherStack {
    fn default() -> Self {
        OtherStack { process: None, blocks: [(u64::MAX, [0; BLOCK as usize / 8]); 3], oldest: 0 }
    }
}

impl OtherStack {
    /// That of the process which has a thread.
    pub fn of(thread: libc::pid_t) -> Self {
        OtherStack { process: Some(thread), ..OtherStack::default() }
    }
}

impl Memory for OtherStack {
    fn word(&mut self, address: u64) -> Option<u64> {
        let position = self.blocks.iter().position(|(number, _)| *number == address / BLOCK).or_else(|| {
            let (position, (number, words)) = (self.oldest, &mut self.blocks[self.oldest]);
            let thread = self.process.unwrap_or_else(os::thread_id);
            let copied = copy_from(thread, address / BLOCK * BLOCK, object::bytes_of_slice_mut(words));
            *number = (copied.ok()? == BLOCK as usize).then_some(address / BLOCK)?;
            self.oldest = (position + 1) % self.blocks.len();
            Some(position)
        })?;
        Some(self.blocks[position].1[(address % BLOCK / 8) as usize])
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
    !fails_to_access(|| unsafe {
        libc::syscall(libc::SYS_futex, &nobody, operation, 0, 0_usize, address, OR_WITH_ZERO)
    })
}

/// Replaces a word unless another thread has just done so. A page that `is_protected` is read-only before and after.
///
/// # Safety
/// The word is a slot of a loaded object, and the new value can stand in for the old.
pub(super) unsafe fn replace_word(address: usize, old: usize, new: usize, is_protected: bool) {
    let page = (address - address % os::page_size() as usize) as *mut libc::c_void;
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
