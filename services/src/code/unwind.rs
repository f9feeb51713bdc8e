//! Walks a call stack, with or without frame pointers. All of it is safe in a signal handler.

pub use caliper_core::cpu::Registers;
use caliper_core::cpu::{self, IN_CONTEXT, IN_DWARF, Memory};

use super::memory::{BLOCK, OwnStack};
use super::modules::with_loaded;
use super::placeless::Reason;
use super::rules::{Base, Rule};
pub use super::rules::{Rules, function_range};
pub use super::search::callee_before;
use super::search::{Found, find_frame, is_in_stub, record_near};

/// The most frames of a stack, with the one that stands for the outer ones of a deeper stack.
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

/// How a walk has come to a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reached {
    Exactly,
    /// Its stack pointer may be higher. With a link register, a frame record need not be at its frame's top.
    Nearly,
    /// The same, and past a function that is not known.
    PastUnknown,
}

type Step = (Registers, Reached);

#[inline(always)]
fn returning_to(address: u64, sp: u64, fp: Option<u64>) -> Option<Registers> {
    Some(Registers { pc: cpu::unsigned(address).checked_sub(1)?, sp, fp, lr: None })
}

#[inline(always)]
fn callers_fp(frame: Registers, top: u64, rule: Rule, memory: &mut impl Memory) -> Option<u64> {
    if rule.fp_at == 0 { frame.fp } else { memory.word(top.wrapping_sub(8 * u64::from(rule.fp_at))) }
}

/// The caller of a frame that has its return address on the stack.
#[inline(always)]
fn above(frame: Registers, top: u64, rule: Rule, memory: &mut impl Memory) -> Option<Registers> {
    let address = memory.word(top.checked_sub(8 * u64::from(rule.return_at)).filter(|_| top > frame.sp)?)?;
    returning_to(address, top, callers_fp(frame, top, rule, memory))
}

#[cold]
fn interrupted(handler: Registers, memory: &mut impl Memory) -> Option<Step> {
    let context = handler.sp.wrapping_add(cpu::CONTEXT_OFFSET);
    IN_CONTEXT
        .read(|word| memory.word(context.wrapping_add(8 * u64::from(word))))
        .map(|frame| (frame, Reached::Exactly))
}

/// The stack pointer at which a frame's chain of records reaches code with a description, if it does. Nothing else shows
/// that the records in code of a JIT compiler are what they seem.
fn end_of_records(mut frame: Registers, memory: &mut impl Memory) -> Option<u64> {
    for _ in 0..MOST_FRAMES {
        let record = frame.fp.filter(|&record| record >= frame.sp && frame.pc >= BLOCK)?;
        frame = returning_to(memory.word(record.checked_add(8)?)?, record + 16, memory.word(record))?;
        if function_range(frame.pc).is_some() {
            break;
        }
    }
    Some(frame.sp)
}

/// The caller of code that has no description: a stub, the vDSO, assembly code, or what a JIT compiler has made.
#[cold]
fn guess(frame: Registers, records_end: &mut u64, memory: &mut impl Memory) -> Option<Step> {
    if cpu::returns_from_signal(frame.pc, memory) {
        return interrupted(frame, memory);
    }
    let fp = frame.fp.filter(|&fp| fp.wrapping_add(16) > frame.sp);
    let record = fp.map(|fp| if HAS_LINK_REGISTER { record_near(fp, memory) } else { fp });
    let by_record = record.and_then(|at| returning_to(memory.word(at.checked_add(8)?)?, at + 16, memory.word(at)));
    // If the link register leads into code with a description, this code has called nothing yet.
    let by_register = frame.lr.and_then(|lr| returning_to(lr, frame.sp, frame.fp));
    let caller = match by_register.filter(|caller| function_range(caller.pc).is_some()) {
        Some(caller) if is_in_stub(frame.pc, memory) => return Some((caller, Reached::Exactly)),
        Some(caller) if by_record.is_none_or(|other| other.pc != caller.pc) => caller,
        _ => by_record.filter(|caller| {
            caller.sp < *records_end
                || with_loaded(caller.pc, |_| Some(())).is_some()
                || end_of_records(*caller, memory).map(|end| *records_end = end).is_some()
        })?,
    };
    Some((caller, if HAS_LINK_REGISTER { Reached::Nearly } else { Reached::Exactly }))
}

/// The top of a frame by its record, if it seems to have one.
fn top_by_record(frame: Registers, rule: Rule) -> Option<u64> {
    const LARGEST_UNDESCRIBED: u64 = 1 << 20;
    let top = frame.fp.filter(|_| rule.fp_at == rule.return_at + 1)?.checked_add(8 * u64::from(rule.fp_at))?;
    (top.checked_sub(frame.sp + 8 * u64::from(rule.distance))? < LARGEST_UNDESCRIBED).then_some(top)
}

impl Rules {
    /// An address in each frame, innermost first: `pc`, and then the last byte of each call. A frame is unwound only
    /// when the next is asked for. If the outermost is not reached, the last is [`Reason::CallersNotSeen`].
    pub fn frames(&mut self, start: Registers, memory: &mut impl Memory) -> impl Iterator<Item = u64> {
        self.frames_with_sp(start, memory).map(|(pc, _)| pc)
    }

    /// The same, each with its stack pointer.
    #[inline]
    pub fn frames_with_sp(&mut self, start: Registers, memory: &mut impl Memory) -> impl Iterator<Item = (u64, u64)> {
        let (mut frame, mut reached, mut is_told, mut left) = (start, Reached::Exactly, false, MOST_FRAMES);
        self.records_end = 0;
        std::iter::from_fn(move || {
            left = left.checked_sub(1)?;
            if is_told {
                match self.go_to_caller(&mut frame, HAS_LINK_REGISTER && reached == Reached::Nearly, memory) {
                    Some(how) if left > 0 => reached = how,
                    step => {
                        left = 0;
                        let is_cut = step.is_some() || !self.is_outermost(frame.pc);
                        return is_cut.then_some((Reason::CallersNotSeen.address(), frame.sp));
                    }
                }
            }
            is_told = !HAS_LINK_REGISTER || reached != Reached::PastUnknown;
            if !is_told {
                reached = Reached::Nearly;
            }
            Some((if is_told { frame.pc } else { Reason::CallerNotSeen.address() }, frame.sp))
        })
    }

    /// Whether a frame is the first of its thread. The dynamic linker's entry, which runs constructors, does not say so.
    #[inline(never)]
    fn is_outermost(&mut self, pc: u64) -> bool {
        match self.at(pc).base {
            Base::Guess => with_file_name(pc, |file| file.starts_with(b"ld-linux")) == Some(true),
            base => base == Base::Outermost,
        }
    }

    /// Whether a frame is one that the kernel has made for a signal handler.
    pub fn is_of_signal(&mut self, pc: u64, memory: &mut impl Memory) -> bool {
        match self.at(pc).base {
            Base::Guess => cpu::returns_from_signal(pc, memory),
            base => base == Base::Signal,
        }
    }

    /// Gives `each` the [`Rules::frames`].
    pub fn walk(&mut self, start: Registers, memory: &mut impl Memory, each: impl FnMut(u64)) {
        self.frames(start, memory).for_each(each);
    }

    /// Walks the calling thread's own stack.
    pub fn walk_own(&mut self, memory: &mut OwnStack, each: impl FnMut(u64)) {
        with_own_registers(|at| self.walk(at, memory, each));
    }

    /// Most frames take this way, which keeps the registers out of memory.
    #[inline(always)]
    fn go_to_caller(&mut self, frame: &mut Registers, is_near: bool, memory: &mut impl Memory) -> Option<Reached> {
        let rule = self.at(frame.pc);
        let base = match rule.base {
            Base::StackPointer if !is_near => Some(frame.sp),
            Base::FramePointer => frame.fp,
            _ => None,
        };
        let Some(base) = base.filter(|_| rule.return_at != 0) else {
            let (caller, reached) = self.unusual_caller(*frame, rule, is_near, memory)?;
            *frame = caller;
            return Some(reached);
        };
        *frame = above(*frame, base.wrapping_add(8 * u64::from(rule.distance)), rule, memory)?;
        Some(Reached::Exactly)
    }

    #[inline(never)]
    fn unusual_caller(
        &mut self,
        frame: Registers,
        rule: Rule,
        is_near: bool,
        memory: &mut impl Memory,
    ) -> Option<Step> {
        let distance = 8 * u64::from(rule.distance);
        let (top, fp) = match rule.base {
            Base::End | Base::Outermost => return None,
            Base::Signal => return interrupted(frame, memory),
            Base::Guess => return guess(frame, &mut self.records_end, memory),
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
        let frame = Registers { fp, ..frame };
        if HAS_LINK_REGISTER && rule.return_at == 0 {
            return self
                .caller_of_leaf(Registers { sp: top, fp: callers_fp(frame, top, rule, memory), ..frame }, memory);
        }
        Some((above(frame, top, rule, memory)?, Reached::Exactly))
    }

    /// For a function whose return address is in the link register. The other registers are already its caller's.
    fn caller_of_leaf(&mut self, leaf: Registers, memory: &mut impl Memory) -> Option<Step> {
        match leaf.lr {
            Some(lr) => returning_to(lr, leaf.sp, leaf.fp).map(|frame| (frame, Reached::Exactly)),
            None if leaf.fp.is_some() => guess(leaf, &mut self.records_end, memory),
            None => match self.find_caller(leaf, memory)? {
                Found::Caller(caller) => Some((caller, Reached::Exactly)),
                Found::NextCaller(caller) => Some((caller, Reached::PastUnknown)),
            },
        }
    }
}
