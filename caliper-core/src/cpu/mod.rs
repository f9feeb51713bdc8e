//! All that depends on the kind of CPU: its counter, thread-local storage, registers, calling convention and
//! instructions. Any thread or signal handler may call.
//!
//! Each CPU has a folder that gives the same names. `other.rs` gives them for the rest, where only marks work.

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), path = "other.rs")]
mod native;
mod trampoline;

use std::ops::Range;

pub use native::*;
pub use trampoline::{Frame, Next, trampoline};

/// Why hooks and unwinding do not work on this CPU.
pub fn obstacle() -> Option<String> {
    let own = std::env::consts::ARCH;
    cfg!(not(any(target_arch = "x86_64", target_arch = "aarch64")))
        .then(|| format!("it needs an x86-64 or aarch64 CPU, and this one is {own}"))
}

/// Whether SIGTRAP is what `__builtin_trap` raises, each time that the thread goes on. Elsewhere that is SIGILL.
pub const TRAP_IS_FAULT: bool = cfg!(target_arch = "aarch64");

/// A hint that the branch which calls it is seldom taken. `std::hint` has one from Rust 1.95 on.
#[cold]
#[inline(always)]
pub fn cold_path() {}

/// The room for the library's thread-local words, which starts as zeros.
pub(crate) type ThreadWords = [u64; 15];

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
std::arch::global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl caliper_thread_words",
    ".hidden caliper_thread_words",
    ".type caliper_thread_words,%object",
    "caliper_thread_words:",
    ".zero {size}",
    ".size caliper_thread_words,{size}",
    ".popsection",
    size = const size_of::<ThreadWords>(),
);

/// Whether [`assemble_data!`](crate::assemble_data) does anything. Rust lacks an assembler for some CPUs.
pub const ASSEMBLES_DATA: bool = cfg!(not(any(target_arch = "powerpc64", target_arch = "powerpc")));

/// `global_asm!` for directives that are the same on every CPU.
#[macro_export]
macro_rules! assemble_data {
    ($($directives:tt)*) => {
        #[cfg(not(any(target_arch = "powerpc64", target_arch = "powerpc")))]
        std::arch::global_asm!($($directives)*);
    };
}

/// Where a thread is, in one frame of its call stack.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// An address in the instruction.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer. The kernel does not tell that of a thread which waits.
    pub fp: Option<u64>,
    /// The link register, where the CPU has one. It is known only in a frame that has been interrupted.
    pub lr: Option<u64>,
}

/// The numbers that some format has for the [`Registers`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are those of `Registers`")]
pub struct Numbers {
    pub pc: u16,
    pub sp: u16,
    pub fp: u16,
    pub lr: Option<u16>,
}

impl Numbers {
    /// The registers, from a function that gives each by its number.
    pub fn read(self, mut value: impl FnMut(u16) -> Option<u64>) -> Option<Registers> {
        Some(Registers { pc: value(self.pc)?, sp: value(self.sp)?, fp: value(self.fp), lr: self.lr.and_then(value) })
    }

    /// One bit for each.
    pub const fn mask(self) -> u64 {
        1 << self.pc | 1 << self.sp | 1 << self.fp | if let Some(lr) = self.lr { 1 << lr } else { 0 }
    }
}

/// Memory that may not be there: a call stack, or code.
pub trait Memory {
    /// The eight bytes at an address that is a multiple of eight.
    fn word(&mut self, address: u64) -> Option<u64>;

    /// The bytes at any address.
    fn bytes<const N: usize>(&mut self, address: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        for (byte, offset) in bytes.iter_mut().zip(0..) {
            let address = address.checked_add(offset)?;
            *byte = self.word(address & !7)?.to_ne_bytes()[address as usize % 8];
        }
        Some(bytes)
    }
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// To this address.
    Code(u64),
    /// To the address that is in this slot of the GOT.
    Slot(u64),
    /// The instructions do not tell.
    Unknown,
}

/// A call, or a jump out of a function, that names its target.
#[derive(Clone, Copy, Debug)]
pub struct Branch {
    /// The address after the instruction.
    pub end: u64,
    /// Whether it returns.
    pub is_call: bool,
    /// It may be a stub of the PLT.
    pub target: u64,
}

/// What the instructions of a function with a frame pointer say of its frame.
#[derive(Clone, Copy, Debug)]
pub struct FrameSize {
    /// The least number of bytes from the stack pointer up to the frame pointer.
    pub least: u64,
    /// Whether there may be many more, as with `alloca`.
    pub varies: bool,
}

/// The instructions of a longer function are not searched.
#[allow(dead_code, reason = "only some CPUs have it")]
fn is_too_long(code: &Range<u64>) -> bool {
    code.end - code.start > 1 << 16
}
