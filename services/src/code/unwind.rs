//! Walks a call stack, with or without frame pointers. All of it is safe in a signal handler.

use super::memory::{Memory, OwnStack};
use super::modules::with_loaded;
pub use super::rules::Rules;
use super::rules::{Base, function_start};

/// The most frames of a stack. The outer ones of a deeper one are left out.
pub const MOST_FRAMES: usize = 1024;

/// Where a thread is.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    pub pc: u64,
    pub sp: u64,
    /// The kernel does not tell that of a thread which waits.
    pub bp: Option<u64>,
}

/// The words of a `ucontext_t` that hold the instruction, stack and frame pointers.
const IN_CONTEXT: [u64; 3] = [21, 20, 15];

impl Registers {
    /// Those that the kernel has saved for a signal handler, in the `ucontext_t` at an address.
    pub fn in_context(address: u64, memory: &mut impl Memory) -> Option<Registers> {
        let [pc, sp, bp] = IN_CONTEXT.map(|word| memory.word(address.wrapping_add(8 * word)));
        Some(Registers { pc: pc?, sp: sp?, bp })
    }
}

impl Rules {
    /// Gives `each` an address in each frame, innermost first: `pc`, and then the last byte of each call.
    pub fn walk(&mut self, start: Registers, memory: &mut impl Memory, mut each: impl FnMut(u64)) {
        let frames = std::iter::successors(Some(start), |&frame| self.caller(frame, memory));
        frames.take(MOST_FRAMES).for_each(|frame| each(frame.pc));
    }

    /// Walks the calling thread's own stack.
    #[inline(never)]
    pub fn walk_own(&mut self, memory: &mut OwnStack, each: impl FnMut(u64)) {
        #[cfg(target_arch = "x86_64")]
        {
            let (pc, sp, bp);
            // SAFETY: this only reads registers.
            unsafe {
                std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") bp)
            };
            self.walk(Registers { pc, sp, bp: Some(bp) }, memory, each);
        }
        // A jump in place of the call would give this frame up before it is read.
        std::hint::black_box(());
    }

    #[inline]
    fn caller(&mut self, frame: Registers, memory: &mut impl Memory) -> Option<Registers> {
        let rule = self.at(frame.pc);
        let distance = 8 * u64::from(rule.distance);
        let (top, mut bp) = match rule.base {
            Base::End => return None,
            Base::Signal => return Registers::in_context(frame.sp, memory),
            Base::StackPointer => (frame.sp.wrapping_add(distance), frame.bp),
            Base::Guess => (frame.bp?.wrapping_add(distance), None),
            Base::FramePointer => (frame.bp.or_else(|| find_frame(frame, memory))?.wrapping_add(distance), frame.bp),
            Base::Saved => {
                let bp = frame.bp.or_else(|| find_frame(frame, memory))?;
                (memory.word(bp.wrapping_sub(distance))?, memory.word(bp))
            }
        };
        if rule.saved_at != 0 {
            bp = memory.word(top.wrapping_sub(8 * u64::from(rule.saved_at)));
        }
        let pc = memory.word(top.checked_sub(8).filter(|_| top > frame.sp)?)?.checked_sub(1)?;
        (rule.base != Base::Guess || with_loaded(pc, |_| Some(())).is_some()).then_some(Registers { pc, sp: top, bp })
    }
}

fn bytes_at<const N: usize>(address: u64, memory: &mut impl Memory) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    for (byte, address) in bytes.iter_mut().zip(address..) {
        *byte = memory.word(address & !7)?.to_le_bytes()[address as usize % 8];
    }
    Some(bytes)
}

/// How far the first instructions of a function move the stack pointer for its variables.
fn room_for_variables(code: &[u8]) -> u64 {
    let room = code.windows(7).find_map(|instruction| match *instruction {
        [0x48, 0x83, 0xec, bytes, ..] => Some(bytes.into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    });
    room.unwrap_or(0)
}

/// Finds a frame pointer that no register tells: it is the address below the first return address past the
/// function's variables. Further up, where `alloca` may have left old ones, the call has to fit the function.
#[cold]
fn find_frame(frame: Registers, memory: &mut impl Memory) -> Option<u64> {
    const NEAR: u64 = 64;
    const FAR: u64 = 1 << 20;
    let start = function_start(frame.pc)?;
    let lowest = (frame.sp + room_for_variables(&bytes_at::<48>(start, memory)?)).next_multiple_of(16);
    for bp in (lowest..lowest + FAR).step_by(16) {
        let target = memory.word(bp + 8)?;
        let Some(before) = function_start(target.wrapping_sub(1)).and_then(|_| bytes_at::<7>(target - 7, memory))
        else {
            continue;
        };
        let is_indirect = before.windows(2).any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10);
        let fits = match before {
            [_, _, 0xe8, a, b, c, d] => {
                let callee = target.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                let is_stub = |code: [u8; 7]| code.windows(2).any(|pair| pair == [0xff, 0x25]);
                bp < lowest + NEAR || callee == start || bytes_at(callee, memory).is_some_and(is_stub)
            }
            _ => is_indirect,
        };
        if fits {
            return Some(bp);
        }
    }
    None
}
