//! The buffer in which the kernel leaves an event's samples.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::cpu::IN_PERF;
use caliper_core::os::page_size;
use perf_event_open_sys::bindings::{self as perf, perf_event_attr, perf_event_mmap_page};

use crate::code::memory::CopiedStack;
use crate::code::unwind::Registers;

/// How much of its stack a sample has, for callpath.
pub(crate) const STACK_BYTES: u32 = 16 << 10;
/// For `sample_regs_user`.
pub(crate) const REGISTERS: u64 = IN_PERF.mask();

/// Opens an event that samples a thread's registers, and so many bytes of its stack, after each `interval` nanoseconds of
/// its CPU time. It sends no signal. `adjust` sets the flags.
pub(crate) fn open_task_clock(
    thread: libc::pid_t,
    interval: u64,
    stack_bytes: u32,
    adjust: impl FnOnce(&mut perf_event_attr),
) -> io::Result<OwnedFd> {
    let mut event = perf_event_attr {
        size: size_of::<perf_event_attr>() as u32,
        type_: perf::PERF_TYPE_SOFTWARE,
        config: perf::PERF_COUNT_SW_TASK_CLOCK.into(),
        sample_type: (perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER).into(),
        sample_regs_user: REGISTERS,
        sample_stack_user: stack_bytes,
        ..Default::default()
    };
    event.sample_period = interval;
    event.set_exclude_hv(1);
    adjust(&mut event);
    // SAFETY: the event is initialised, and a result that is not negative is a new descriptor.
    unsafe {
        match perf_event_open_sys::perf_event_open(&mut event, thread, -1, -1, perf::PERF_FLAG_FD_CLOEXEC.into()) {
            ..0 => Err(io::Error::last_os_error()),
            number => Ok(OwnedFd::from_raw_fd(number)),
        }
    }
}

/// Takes a sample's registers and stack off the front of its words.
pub(crate) fn take_stack<'a>(words: &mut &'a [u64]) -> Option<(Registers, CopiedStack<'a>)> {
    let has_registers = *words.split_off_first()? != 0;
    let registers = words.split_off(..REGISTERS.count_ones() as usize * usize::from(has_registers))?;
    let size = *words.split_off_first()? as usize / 8;
    let (stack, used) = (words.split_off(..size)?, if size > 0 { *words.split_off_first()? as usize / 8 } else { 0 });
    let at = IN_PERF.read(|bit| registers.get((REGISTERS & ((1 << bit) - 1)).count_ones() as usize).copied())?;
    Some((at, CopiedStack { start: at.sp, words: stack.get(..used)? }))
}

pub(crate) struct Ring {
    header: *mut perf_event_mmap_page,
    /// A power of two.
    words: u64,
    /// The child of a `fork` does not have the mapping.
    process: u32,
}

// SAFETY: the mapping belongs to the process, and only `&mut self` changes it.
unsafe impl Send for Ring {}

impl Ring {
    /// It gets fewer pages than it asks for where the limit on locked memory is near. It keeps the event open.
    pub fn new(event: RawFd, pages: u64) -> io::Result<Ring> {
        match Ring::exactly(event, pages) {
            Err(_) if pages > 1 && pages * page_size() > STACK_BYTES.into() => Ring::new(event, pages / 2),
            outcome => outcome,
        }
    }

    /// The same, but it fails there.
    pub fn exactly(event: RawFd, pages: u64) -> io::Result<Ring> {
        let (size, access) = (((pages + 1) * page_size()) as usize, libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the mapping is new.
        match unsafe { libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, event, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            header => Ok(Ring { header: header.cast(), words: pages * page_size() / 8, process: std::process::id() }),
        }
    }

    /// Whether there is no record.
    pub fn is_empty(&self) -> bool {
        // SAFETY: the header is mapped, and both words are aligned.
        unsafe {
            AtomicU64::from_ptr(&raw mut (*self.header).data_head).load(Ordering::Acquire) == (*self.header).data_tail
        }
    }

    /// Takes the oldest record. Returns its type, and leaves what follows its header in `body`.
    pub fn take(&mut self, body: &mut Vec<u64>) -> Option<u32> {
        // SAFETY: the kernel has finished with all up to the head, and does not write past the tail.
        unsafe {
            let [head, tail] = [&raw mut (*self.header).data_head, &raw mut (*self.header).data_tail]
                .map(|at| AtomicU64::from_ptr(at));
            let start = Some(tail.load(Ordering::Relaxed)).filter(|&start| start < head.load(Ordering::Acquire))?;
            let data = self.header.byte_add(page_size() as usize).cast::<u64>();
            let word = |position: u64| *data.add(((start / 8 + position) % self.words) as usize);
            let (kind, size) = (word(0) as u32, (word(0) >> 48).max(8));
            body.clear();
            body.extend((1..size / 8).map(word));
            tail.store(start + size, Ordering::Release);
            Some(kind)
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: the mapping is ours, and has this size.
            unsafe { libc::munmap(self.header.cast(), (self.words * 8 + page_size()) as usize) };
        }
    }
}
