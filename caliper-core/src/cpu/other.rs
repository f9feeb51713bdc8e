//! Any other CPU. Marks work, and what needs more finds [`obstacle`](super::obstacle).
#![allow(missing_docs, reason = "the CPUs that are served have them")]

use std::cell::UnsafeCell;
use std::ops::Range;

use super::{Branch, Frame, FrameSize, Memory, Numbers, Registers, Target, ThreadWords};

pub const SLOT_RELOCATIONS: &[u32] = &[];
pub const IN_DWARF: Numbers = Numbers { pc: 0, sp: 0, fp: 0, lr: None };
pub const IN_CONTEXT: Numbers = IN_DWARF;
pub const IN_PERF: Numbers = IN_DWARF;
pub const IN_PTRACE: Numbers = IN_DWARF;
pub const CONTEXT_OFFSET: u64 = 0;
pub const ID_IN_PTHREAD: u64 = 208;
pub const DOUBTFUL_COUNTER: Option<&str> = None;
pub(super) const ARGUMENT_REGISTERS: usize = 8;

#[inline(always)]
pub fn counter() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` can be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// An address near it.
#[inline(always)]
pub fn stack_pointer() -> usize {
    std::ptr::from_ref(&std::hint::black_box(0_u8)).addr()
}

#[inline(always)]
pub(crate) fn thread_words() -> *const ThreadWords {
    thread_local!(static WORDS: UnsafeCell<ThreadWords> = const { UnsafeCell::new([0; 15]) });
    WORDS.with(UnsafeCell::get)
}

#[inline(always)]
pub(crate) fn first_thread_word() -> *const () {
    // SAFETY: the words are the thread's own.
    unsafe { *thread_words().cast() }
}

pub fn own_registers() -> Option<Registers> {
    None
}

pub fn constant_register(_: u16) -> Option<u64> {
    None
}

pub fn unsigned(address: u64) -> u64 {
    address
}

pub fn call_before(_: u64, _: &mut impl Memory) -> Option<Target> {
    None
}

pub fn stub_target(_: &[u8], _: u64) -> Option<Target> {
    None
}

pub fn stub_start(_: &[u8], _: usize) -> Option<usize> {
    None
}

pub fn frame_size(_: Range<u64>, _: &mut impl Memory) -> Option<FrameSize> {
    None
}

pub fn next_branch(_: u64, _: &Range<u64>, _: &mut impl Memory) -> Option<Branch> {
    None
}

pub fn returns_from_signal(_: u64, _: &mut impl Memory) -> bool {
    false
}

pub(super) fn entry(_: usize) -> Option<usize> {
    None
}

pub(super) unsafe fn call(_: &mut Frame, _: usize) -> usize {
    unreachable!("only a trampoline makes a frame")
}

pub(super) fn list(_: &Frame, _: usize) -> usize {
    unreachable!("only a trampoline makes a frame")
}
