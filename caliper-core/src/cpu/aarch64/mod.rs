//! aarch64, by Arm's AAPCS64.

mod calls;
mod instructions;

use std::arch::asm;

pub(super) use calls::{ARGUMENT_REGISTERS, call, entry, list};
pub use instructions::{call_before, frame_size, next_branch, returns_from_signal, stub_start, stub_target};

use super::{Numbers, Registers, ThreadWords};

/// The relocations of the GOT's slots for functions: `JUMP_SLOT` and `GLOB_DAT`.
pub const SLOT_RELOCATIONS: &[u32] = &[1026, 1025];
/// The registers in DWARF. The return address has the number of `pc`, unless there is a link register.
pub const IN_DWARF: Numbers = Numbers { pc: 32, sp: 31, fp: 29, lr: Some(30) };
/// Their words in a `ucontext_t`.
pub const IN_CONTEXT: Numbers = Numbers { pc: X0 + 32, sp: X0 + 31, fp: X0 + 29, lr: Some(X0 + 30) };
const X0: u16 = std::mem::offset_of!(libc::ucontext_t, uc_mcontext.regs) as u16 / 8;
/// Their bits in `sample_regs_user` of `perf_event_open`.
pub const IN_PERF: Numbers = IN_DWARF;
/// Their words in what `ptrace` gives as `NT_PRSTATUS`.
pub const IN_PTRACE: Numbers = IN_DWARF;
/// The bytes from the stack pointer that a signal handler returns with to its `ucontext_t`.
pub const CONTEXT_OFFSET: u64 = size_of::<libc::siginfo_t>() as u64;
/// The bytes from glibc's `pthread_t` to the kernel's id of that thread.
pub const ID_IN_PTHREAD: u64 = 208;
/// The kernel's name for the counter as a clock source, if there are machines where it cannot be trusted.
pub const DOUBTFUL_COUNTER: Option<&str> = None;

/// Reads the generic timer, which has one rate and one value on all cores. Linux lets every program read it.
#[inline(always)]
pub fn counter() -> u64 {
    let ticks;
    // SAFETY: it only reads a register.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}

/// The calling function's stack pointer.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// Those of the calling function.
#[inline(always)]
pub fn own_registers() -> Option<Registers> {
    let (pc, sp, fp, lr);
    // SAFETY: it only reads registers.
    unsafe {
        asm!("adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30", out("x0") pc, out("x1") sp, out("x2") fp, out("x3") lr)
    };
    Some(Registers { pc, sp, fp: Some(fp), lr: Some(lr) })
}

/// The value of a register, by its number in DWARF, that is the same in all frames. `VG` has the words of an SVE
/// vector, on which the size of a frame can depend.
pub fn constant_register(number: u16) -> Option<u64> {
    const VG: u16 = 46;
    const PR_SVE_GET_VL: libc::c_long = 51;
    (number == VG).then_some(())?;
    // SAFETY: the call takes no pointers. It cannot fail where code that uses SVE has run.
    let answer = unsafe { libc::syscall(libc::SYS_prctl, PR_SVE_GET_VL, 0_usize, 0_usize, 0_usize, 0_usize) };
    u64::try_from(answer).ok().map(|answer| (answer & 0xffff) / 8)
}

/// A return address as it is stored, without the signature that `-mbranch-protection` puts in its upper bits.
#[inline(always)]
pub fn unsigned(mut address: u64) -> u64 {
    // SAFETY: `xpaclri` changes only that register, and does nothing on a CPU that cannot sign.
    unsafe { asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

#[inline(always)]
pub(crate) fn thread_words() -> *const ThreadWords {
    let words;
    // SAFETY: this is the ABI's initial-exec sequence for the address of a thread's own copy.
    unsafe {
        asm!(
            "adrp {offset}, :gottprel:caliper_thread_words",
            "ldr {offset}, [{offset}, :gottprel_lo12:caliper_thread_words]",
            "mrs {words}, tpidr_el0",
            "add {words}, {words}, {offset}",
            offset = out(reg) _,
            words = out(reg) words,
            options(nostack, pure, readonly, preserves_flags),
        );
    }
    words
}

#[inline(always)]
pub(crate) fn first_thread_word() -> *const () {
    // SAFETY: the words are the thread's own.
    unsafe { *thread_words().cast() }
}
