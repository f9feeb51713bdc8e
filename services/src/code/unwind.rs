//! Walks a call stack, with or without frame pointers. All of it is safe in a signal handler.

use std::ops::Range;

use super::memory::{Memory, OwnStack};
use super::modules::with_loaded;
use super::rules::Base;
pub use super::rules::{Rules, function_range};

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

    /// The same for the handler itself.
    ///
    /// # Safety
    /// It is the context that the kernel has passed.
    pub unsafe fn of_handler(context: *const libc::c_void) -> Registers {
        // SAFETY: as for the caller.
        let [pc, sp, bp] = IN_CONTEXT.map(|word| unsafe { *context.cast::<u64>().add(word as usize) });
        Registers { pc, sp, bp: Some(bp) }
    }

    /// Gives `act` those of a frame of the calling thread that stays meanwhile.
    #[inline(never)]
    pub fn with_own(act: impl FnOnce(Registers)) {
        #[cfg(target_arch = "x86_64")]
        {
            let (pc, sp, bp);
            // SAFETY: this only reads registers.
            unsafe {
                std::arch::asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp", out("rax") pc, out("rcx") sp, out("rdx") bp)
            };
            act(Registers { pc, sp, bp: Some(bp) });
        }
        // A jump in place of the call would give this frame up before it is read.
        std::hint::black_box(());
    }
}

/// Uses the name, without the folder, of the file of the loaded module that has an address.
pub fn with_file_name<R>(address: u64, act: impl FnOnce(&[u8]) -> R) -> Option<R> {
    with_loaded(address, |loaded| Some(act(loaded.module.name.file_name()?.as_encoded_bytes())))
}

impl Rules {
    /// An address in each frame, innermost first: `pc`, and then the last byte of each call. A frame is unwound only
    /// when the next is asked for.
    pub fn frames(&mut self, start: Registers, memory: &mut impl Memory) -> impl Iterator<Item = u64> {
        let mut frame = None;
        let next = move || {
            frame = Some(match frame {
                Some(callee) => self.caller(callee, memory)?,
                None => start,
            });
            frame.map(|frame| frame.pc)
        };
        std::iter::from_fn(next).take(MOST_FRAMES)
    }

    /// Gives `each` the [`Rules::frames`].
    pub fn walk(&mut self, start: Registers, memory: &mut impl Memory, each: impl FnMut(u64)) {
        self.frames(start, memory).for_each(each);
    }

    /// Walks the calling thread's own stack.
    pub fn walk_own(&mut self, memory: &mut OwnStack, each: impl FnMut(u64)) {
        Registers::with_own(|at| self.walk(at, memory, each));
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

/// Whether a function moves the stack pointer by a number in a register, as for `alloca`.
fn has_varying_frame(code: Range<u64>, memory: &mut impl Memory) -> bool {
    const LONGEST: u64 = 1 << 16;
    let mut latest = [0; 3];
    code.end - code.start > LONGEST
        || code.into_iter().any(|address| {
            latest = [latest[1], latest[2], bytes_at(address, memory).map_or(0, |[byte]| byte)];
            let is_from_frame_pointer = latest == [0x48, 0x89, 0xec];
            matches!(latest, [0x48 | 0x4c, 0x29 | 0x89, operands] if operands & 0xc7 == 0xc4) && !is_from_frame_pointer
        })
}

/// If an address follows a call: where that leads, if the instruction tells.
pub fn callee_before(address: u64, memory: &mut impl Memory) -> Option<Option<u64>> {
    let past = |end: u64, distance| end.wrapping_add_signed(i32::from_le_bytes(distance).into());
    function_range(address.wrapping_sub(1))?;
    match bytes_at::<7>(address - 7, memory)? {
        [_, 0xff, 0x15, distance @ ..] => Some(memory.word(past(address, distance))),
        [_, _, 0xe8, distance @ ..] => {
            let callee = past(address, distance);
            let slot = match bytes_at::<11>(callee, memory)? {
                [0xff, 0x25, a, b, c, d, ..] => past(callee + 6, [a, b, c, d]),
                [0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, a, b, c, d, _] => past(callee + 10, [a, b, c, d]),
                [0xf3, 0x0f, 0x1e, 0xfa, 0xf2, 0xff, 0x25, a, b, c, d] => past(callee + 11, [a, b, c, d]),
                _ => return Some(Some(callee)),
            };
            Some(memory.word(slot))
        }
        before => before.windows(2).any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10).then_some(None),
    }
}

/// Finds a frame pointer that no register tells. It is below the first return address past the function's variables.
/// Those may hold old ones, so where their size is not known, only a call of this very function counts.
#[cold]
fn find_frame(frame: Registers, memory: &mut impl Memory) -> Option<u64> {
    const NEAR: u64 = 128;
    const FAR: u64 = 64 << 20;
    let code = function_range(frame.pc)?;
    let lowest = (frame.sp + room_for_variables(&bytes_at::<48>(code.start, memory)?)).next_multiple_of(16);
    let near = if has_varying_frame(code.clone(), memory) { 0 } else { NEAR };
    for bp in (lowest..lowest + FAR).step_by(16) {
        let callee = callee_before(memory.word(bp + 8)?, memory);
        if callee.is_some_and(|callee| bp < lowest + near || callee == Some(code.start)) {
            return Some(bp);
        }
    }
    None
}
