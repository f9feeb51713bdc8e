//! Walks a call stack, with or without frame pointers. All of it is safe in a signal handler.

pub use caliper_core::cpu::Registers;
use caliper_core::cpu::{self, IN_CONTEXT, IN_DWARF, Memory};

use super::memory::OwnStack;
use super::modules::with_loaded;
use super::placeless::Reason;
use super::rules::{Base, Rule};
pub use super::rules::{Rules, function_range};
pub use super::search::callee_before;
use super::search::{Found, find_frame, is_in_stub, record_near};

/// The most frames of a stack. The outer ones of a deeper one are left out.
pub const MOST_FRAMES: usize = 1024;

const HAS_LINK_REGISTER: bool = IN_DWARF.lr.is_some();

/// The registers that the kernel has saved for a signal handler.
///
/// # Safety
/// It is the context that the kernel has passed.
pub unsafe fn registers_in(context: *const libc::c_void) -> Option<Registers> {
    // SAFETY: as for the caller.
    IN_CONTEXT.read(|word| Some(unsafe { *context.cast::<u64>().add(word.into()) }))
}

/// Gives `act` the registers of a frame of the calling thread that stays meanwhile.
#[inline(never)]
pub fn with_own_registers(act: impl FnOnce(Registers)) {
    if let Some(registers) = cpu::own_registers() {
        act(registers);
    }
    // A jump in place of the call would give this frame up before it is read.
    std::hint::black_box(());
}

/// Uses the name, without the folder, of the file of the loaded module that has an address.
pub fn with_file_name<R>(address: u64, act: impl FnOnce(&[u8]) -> R) -> Option<R> {
    with_loaded(address, |loaded| Some(act(loaded.module.name.file_name()?.as_encoded_bytes())))
}

/// One step of a walk.
#[derive(Clone, Copy)]
enum Step {
    At(Registers),
    /// The frame's stack pointer may be higher. With a link register, a frame record need not be at its frame's top.
    Near(Registers),
    /// A function that is not known, and the frame that has called it.
    Unknown(Registers),
}

fn returning_to(address: u64, sp: u64, fp: Option<u64>) -> Option<Registers> {
    Some(Registers { pc: cpu::unsigned(address).checked_sub(1)?, sp, fp, lr: None })
}

#[cold]
fn interrupted(handler: Registers, memory: &mut impl Memory) -> Option<Step> {
    let context = handler.sp.wrapping_add(cpu::CONTEXT_OFFSET);
    IN_CONTEXT.read(|word| memory.word(context.wrapping_add(8 * u64::from(word)))).map(Step::At)
}

/// The caller of code that has no description: a stub, the vDSO, assembly code, or what a JIT compiler has made.
#[cold]
fn guess(frame: Registers, memory: &mut impl Memory) -> Option<Step> {
    if cpu::returns_from_signal(frame.pc, memory) {
        return interrupted(frame, memory);
    }
    let fp = frame.fp.filter(|&fp| fp.wrapping_add(16) > frame.sp);
    let record = fp.map(|fp| if HAS_LINK_REGISTER { record_near(fp, memory) } else { fp });
    let by_record = record.and_then(|at| returning_to(memory.word(at.checked_add(8)?)?, at + 16, memory.word(at)));
    // If the link register leads into code with a description, this code has called nothing yet.
    let by_register = frame.lr.and_then(|lr| returning_to(lr, frame.sp, frame.fp));
    let caller = match by_register.filter(|caller| function_range(caller.pc).is_some()) {
        Some(caller) if is_in_stub(frame.pc, memory) => return Some(Step::At(caller)),
        Some(caller) if by_record.is_none_or(|other| other.pc != caller.pc) => caller,
        _ => by_record.filter(|caller| with_loaded(caller.pc, |_| Some(())).is_some())?,
    };
    Some(if HAS_LINK_REGISTER { Step::Near(caller) } else { Step::At(caller) })
}

/// The top of a frame by its record, if it seems to have one.
fn top_by_record(frame: Registers, rule: Rule) -> Option<u64> {
    const LARGEST_UNDESCRIBED: u64 = 1 << 20;
    let top = frame.fp.filter(|_| rule.fp_at == rule.return_at + 1)?.checked_add(8 * u64::from(rule.fp_at))?;
    (top.checked_sub(frame.sp + 8 * u64::from(rule.distance))? < LARGEST_UNDESCRIBED).then_some(top)
}

impl Rules {
    /// An address in each frame, innermost first: `pc`, and then the last byte of each call. A frame is unwound only
    /// when the next is asked for.
    pub fn frames(&mut self, start: Registers, memory: &mut impl Memory) -> impl Iterator<Item = u64> {
        let mut step = None;
        let next = move || {
            let next = match step {
                None => Step::At(start),
                Some(Step::Unknown(caller)) => Step::Near(caller),
                Some(step @ (Step::At(frame) | Step::Near(frame))) => {
                    self.caller(frame, HAS_LINK_REGISTER && matches!(step, Step::Near(_)), memory)?
                }
            };
            step = Some(next);
            Some(match next {
                Step::At(frame) | Step::Near(frame) => frame.pc,
                Step::Unknown(_) => Reason::CallerNotSeen.address(),
            })
        };
        std::iter::from_fn(next).take(MOST_FRAMES)
    }

    /// Gives `each` the [`Rules::frames`].
    pub fn walk(&mut self, start: Registers, memory: &mut impl Memory, each: impl FnMut(u64)) {
        self.frames(start, memory).for_each(each);
    }

    /// Walks the calling thread's own stack.
    pub fn walk_own(&mut self, memory: &mut OwnStack, each: impl FnMut(u64)) {
        with_own_registers(|at| self.walk(at, memory, each));
    }

    #[inline]
    fn caller(&mut self, frame: Registers, is_near: bool, memory: &mut impl Memory) -> Option<Step> {
        let rule = self.at(frame.pc);
        let distance = 8 * u64::from(rule.distance);
        let (top, mut fp) = match rule.base {
            Base::End => return None,
            Base::Signal => return interrupted(frame, memory),
            Base::Guess => return guess(frame, memory),
            Base::StackPointer => {
                let by_record = is_near.then(|| top_by_record(frame, rule)).flatten();
                (by_record.unwrap_or(frame.sp.wrapping_add(distance)), frame.fp)
            }
            Base::FramePointer => (frame.fp.or_else(|| find_frame(frame, memory))?.wrapping_add(distance), frame.fp),
            Base::Saved => {
                let fp = frame.fp.or_else(|| find_frame(frame, memory))?;
                (memory.word(fp.wrapping_sub(distance))?, memory.word(fp))
            }
        };
        if rule.fp_at != 0 {
            fp = memory.word(top.wrapping_sub(8 * u64::from(rule.fp_at)));
        }
        if HAS_LINK_REGISTER && rule.return_at == 0 {
            return self.caller_of_leaf(Registers { sp: top, fp, ..frame }, memory);
        }
        let address = memory.word(top.checked_sub(8 * u64::from(rule.return_at)).filter(|_| top > frame.sp)?)?;
        returning_to(address, top, fp).map(Step::At)
    }

    /// For a function whose return address is in the link register. The other registers are already its caller's.
    fn caller_of_leaf(&mut self, leaf: Registers, memory: &mut impl Memory) -> Option<Step> {
        match leaf.lr {
            Some(lr) => returning_to(lr, leaf.sp, leaf.fp).map(Step::At),
            None if leaf.fp.is_some() => guess(leaf, memory),
            None => match self.find_caller(leaf, memory)? {
                Found::Caller(caller) => Some(Step::At(caller)),
                Found::NextCaller(caller) => Some(Step::Unknown(caller)),
            },
        }
    }
}
