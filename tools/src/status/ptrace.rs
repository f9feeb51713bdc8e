//! Stops a thread for the length of one copy, for `--ptrace`. If the tool is killed meanwhile, the kernel lets it go on.
#![allow(unsafe_code, reason = "ptrace")]

use caliper_core::cpu::IN_PTRACE;
use caliper_services::status::Capture;
use libc::pid_t;

/// More than any CPU has in `NT_PRSTATUS`.
const REGISTER_WORDS: usize = 64;

/// `None` if another debugger has the thread, or it has ended.
pub(super) fn capture(thread: pid_t) -> Option<Capture> {
    let (mut words, mut status) = ([0_u64; REGISTER_WORDS], 0);
    let mut room = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    // SAFETY: only `PTRACE_GETREGSET` writes, and no more than there is room for.
    unsafe {
        (libc::ptrace(libc::PTRACE_SEIZE, thread, 0_usize, 0_usize) == 0).then_some(())?;
        libc::ptrace(libc::PTRACE_INTERRUPT, thread, 0_usize, 0_usize);
        (libc::waitpid(thread, &mut status, libc::__WALL) == thread && libc::WIFSTOPPED(status)).then_some(())?;
        let is_read = libc::ptrace(libc::PTRACE_GETREGSET, thread, libc::NT_PRSTATUS as usize, &raw mut room) == 0;
        let registers = IN_PTRACE.read(|word| words.get(usize::from(word)).copied()).filter(|_| is_read);
        let capture = registers.map(|registers| Capture::of_resting(thread, registers));
        // A signal of the program's may have come first, and must still arrive.
        let signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
        libc::ptrace(libc::PTRACE_DETACH, thread, 0_usize, signal as usize);
        capture
    }
}
