//! Stacks of the library's own. Any thread or signal handler may call.
//!
//! Rule: an entry uses a few KiB of the program's stack, which may be a fiber's or a signal handler's. Start-up,
//! flushes and exits run on one of ours, with signals held.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use super::held::{HeldSignals, change_mask};
use super::words::with_words;

/// As much as a thread of glibc has where no limit is set. Pages that nobody touches cost no memory.
pub(super) const SIZE: usize = 2 << 20;
/// The bytes at the bottom that cannot be used. It is a multiple of any size of page.
const GUARD: usize = 64 << 10;

static SPARE: [AtomicPtr<u8>; 4] = [const { AtomicPtr::new(null_mut()) }; 4];

struct Stack(*mut u8);

impl Stack {
    fn take() -> Option<Stack> {
        let spare = SPARE.iter().map(|spare| spare.swap(null_mut(), Ordering::Acquire)).find(|stack| !stack.is_null());
        spare.map(Stack).or_else(|| {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
            // SAFETY: the mapping is new.
            unsafe {
                let memory = libc::mmap(null_mut(), SIZE, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
                (memory != libc::MAP_FAILED).then_some(())?;
                libc::mprotect(memory, GUARD, libc::PROT_NONE);
                Some(Stack(memory.cast()))
            }
        })
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let takes = |spare: &AtomicPtr<u8>| {
            spare.compare_exchange(null_mut(), self.0, Ordering::Release, Ordering::Relaxed).is_ok()
        };
        if !SPARE.iter().any(takes) {
            // SAFETY: the mapping is ours, and no longer in use.
            unsafe { libc::munmap(self.0.cast(), SIZE) };
        }
    }
}

const NO_STACK: libc::stack_t = libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

/// Sets the thread's stack for signal handlers, if one is given, and returns the old.
fn swap_signal_stack(new: Option<&libc::stack_t>) -> libc::stack_t {
    let mut old = NO_STACK;
    // SAFETY: the old one can be written, and a new one is none or what the thread had before.
    unsafe { libc::syscall(libc::SYS_sigaltstack, new.map_or(std::ptr::null(), std::ptr::from_ref), &mut old) };
    old
}

/// Whether the calling thread is in a signal handler that has a stack of its own.
#[cold]
pub fn is_on_signal_stack() -> bool {
    swap_signal_stack(None).ss_flags & libc::SS_ONSTACK != 0
}

/// Runs a step on a stack of ours, or on the present one if the system gives no memory for that.
#[inline]
pub fn on_own_stack<R>(step: impl FnOnce() -> R) -> R {
    let (mut step, mut result) = (Some(step), None);
    switch(&mut || result = step.take().map(|step| step()));
    result.expect("the step has run")
}

fn switch(step: &mut dyn FnMut()) {
    let _signals = HeldSignals::all();
    // A signal handler may have come on top of a step, on a stack of its own.
    let earlier = with_words(|words| words.own_stack.get());
    let is_on_it = earlier == usize::MAX || earlier != 0 && crate::cpu::stack_pointer().wrapping_sub(earlier) < SIZE;
    let Some(stack) = (!is_on_it).then(Stack::take).flatten() else { return step() };
    // The kernel would take the signal stack for unused, and run the next handler over the frames of this one.
    let mask = is_on_signal_stack().then(|| change_mask(libc::SIG_BLOCK, !0));
    let run = || {
        let signal_stack = mask.map(|mask| (swap_signal_stack(Some(&NO_STACK)), change_mask(libc::SIG_SETMASK, mask)));
        let outcome = catch_unwind(AssertUnwindSafe(step));
        if let Some((signal_stack, _)) = signal_stack {
            change_mask(libc::SIG_BLOCK, !0);
            swap_signal_stack(Some(&signal_stack));
        }
        outcome
    };
    with_words(|words| words.own_stack.set(stack.0.addr()));
    // SAFETY: the stack is aligned and nobody else's, and no panic leaves it.
    let outcome = unsafe { psm::on_stack(stack.0, SIZE, run) };
    with_words(|words| words.own_stack.set(earlier));
    if let Some(mask) = mask {
        change_mask(libc::SIG_SETMASK, mask);
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}
