//! x86-64, by its System V ABI.

mod calls;
mod instructions;

use std::arch::asm;

pub(super) use calls::{ARGUMENT_REGISTERS, call, entry, list};
pub use instructions::{call_before, frame_size, next_branch, returns_from_signal, stub_start, stub_target};

use super::{Numbers, Registers, ThreadWords};

/// The relocations of the GOT's slots for functions: `JUMP_SLOT` and `GLOB_DAT`.
pub const SLOT_RELOCATIONS: &[u32] = &[7, 6];
/// The registers in DWARF. The return address has the number of `pc`, unless there is a link register.
pub const IN_DWARF: Numbers = Numbers { pc: 16, sp: 7, fp: 6, lr: None };
/// Their words in a `ucontext_t`.
pub const IN_CONTEXT: Numbers = Numbers { pc: 21, sp: 20, fp: 15, lr: None };
/// Their bits in `sample_regs_user` of `perf_event_open`.
pub const IN_PERF: Numbers = Numbers { pc: 8, sp: 7, fp: 6, lr: None };
/// Their words in what `ptrace` gives as `NT_PRSTATUS`.
pub const IN_PTRACE: Numbers = Numbers { pc: 16, sp: 19, fp: 4, lr: None };
/// The bytes from the stack pointer that a signal handler returns with to its `ucontext_t`.
pub const CONTEXT_OFFSET: u64 = 0;
/// The bytes from glibc's `pthread_t` to the kernel's id of that thread.
pub const ID_IN_PTHREAD: u64 = 720;
/// The kernel's name for the counter as a clock source, if there are machines where it cannot be trusted.
pub const DOUBTFUL_COUNTER: Option<&str> = Some("tsc");

/// Reads the time stamp counter.
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

/// The calling function's stack pointer.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Those of the calling function.
#[inline(always)]
pub fn own_registers() -> Option<Registers> {
    let (pc, sp, fp);
    // SAFETY: it only reads registers.
    unsafe { asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") fp) };
    Some(Registers { pc, sp, fp: Some(fp), lr: None })
}

/// The value of a register, by its number in DWARF, that is the same in all frames.
pub fn constant_register(_: u16) -> Option<u64> {
    None
}

/// A return address as it is stored, without any signature.
#[inline(always)]
pub fn unsigned(address: u64) -> u64 {
    address
}

#[inline(always)]
pub(crate) fn thread_words() -> *const ThreadWords {
    let words;
    // SAFETY: this is the ABI's initial-exec sequence for the address of a thread's own copy.
    unsafe {
        asm!(
            "mov {words}, qword ptr fs:0",
            "add {words}, qword ptr [rip + caliper_thread_words@GOTTPOFF]",
            words = out(reg) words,
            options(nostack, pure, readonly),
        );
    }
    words
}

#[inline(always)]
pub(crate) fn first_thread_word() -> *const () {
    let word;
    // SAFETY: this reads it in one instruction less than it takes to have its address.
    unsafe {
        asm!(
            "mov {word}, qword ptr [rip + caliper_thread_words@GOTTPOFF]",
            "mov {word}, qword ptr fs:[{word}]",
            word = out(reg) word,
            options(nostack, pure, readonly, preserves_flags),
        );
    }
    word
}
