//! How to get from a frame to its caller's, from `.eh_frame`. All of it is safe in a signal handler.

use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::cpu::{self, IN_DWARF};
use caliper_core::os;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice, Evaluation, EvaluationResult,
    EvaluationStorage, FrameDescriptionEntry, Location, NativeEndian, Piece, Pointer, Register, RegisterRule,
    UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow, Value, Vendor,
};

use super::modules::{self, Loaded};

/// What a frame's top, which is its caller's stack pointer, is worked out from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    /// Nothing: there is no way to the caller.
    End,
    StackPointer,
    FramePointer,
    /// A word below the frame pointer, as in a function that aligns its stack.
    Saved,
    /// The kernel has made the frame, for a signal handler.
    Signal,
    /// There is no description, so a frame pointer is hoped for.
    Guess,
    /// The description says that there is no caller.
    Outermost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rule {
    pub base: Base,
    /// The distance from the base, in words.
    pub distance: u32,
    /// How many words below the top the caller's frame pointer is, or 0 if it is still in its register.
    pub fp_at: u32,
    /// The same for the return address.
    pub return_at: u32,
}

impl Rule {
    const BITS: u32 = 20;

    const fn of(base: Base) -> Rule {
        Rule { base, distance: 0, fp_at: 0, return_at: 0 }
    }

    fn packed(self) -> Option<u64> {
        let numbers = [self.distance, self.fp_at, self.return_at];
        let all = numbers.iter().fold(0, |all, &number| all << Self::BITS | u64::from(number));
        numbers.iter().all(|number| number >> Self::BITS == 0).then_some(all << 3 | self.base as u64)
    }

    #[inline]
    fn unpacked(packed: u64) -> Rule {
        const BASES: [Base; 8] = {
            use Base::*;
            [End, StackPointer, FramePointer, Saved, Signal, Guess, Outermost, End]
        };
        let number = |position| (packed >> (3 + position * Self::BITS)) as u32 & ((1 << Self::BITS) - 1);
        Rule { base: BASES[packed as usize & 7], distance: number(2), fp_at: number(1), return_at: number(0) }
    }
}

/// Each entry has a packed rule, and the [`seal`] of that and its address, which words of two different writers fail.
static KNOWN: [[AtomicU64; 2]; 4096] = [const { [AtomicU64::new(0), AtomicU64::new(0)] }; 4096];

#[inline]
fn seal(address: u64, packed: u64) -> u64 {
    address ^ packed.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Empties the cache, because addresses may get another meaning.
pub(super) fn forget() {
    KNOWN.as_flattened().iter().for_each(|word| word.store(0, Ordering::Relaxed));
}

#[derive(Debug, PartialEq, Eq)]
struct Small;

impl UnwindContextStorage<usize> for Small {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Small>; 4];
}

impl<'a> EvaluationStorage<Bytes<'a>> for Small {
    type Stack = [Value; 6];
    type ExpressionStack = [(Bytes<'a>, Bytes<'a>); 0];
    type Result = [Piece<Bytes<'a>>; 1];
}

/// Room for working out rules, which is too much for a small stack.
#[derive(Debug)]
pub struct Rules {
    context: UnwindContext<usize, Small>,
    /// Whether a new rule, which takes 5 KiB of stack, is worked out on a stack of ours.
    switches_stacks: bool,
    /// Up to this stack pointer, the frame records of the present walk are known to lead to a module's code.
    pub(super) records_end: u64,
}

impl Default for Rules {
    fn default() -> Self {
        Rules { context: UnwindContext::new_in(), switches_stacks: false, records_end: 0 }
    }
}

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// Where the `.eh_frame` of a loaded `.eh_frame_hdr` is.
pub(super) fn frames_address(header: &[u8]) -> Option<u64> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(header.as_ptr() as u64);
    let parsed = EhFrameHdr::new(header, NativeEndian::default()).parse(&bases, 8).ok()?;
    if let Pointer::Direct(address) = parsed.eh_frame_ptr() { Some(address) } else { None }
}

type CieRoom = [u8; 64];

/// A copy of a CIE without the letters of its augmentation that gimli refuses and unwinding does not need: `B` for
/// Arm's second key, and `G` for tagged frames.
fn without_flags<'a>(entry: &[u8], room: &'a mut CieRoom) -> Option<&'a [u8]> {
    const LETTERS_AT: usize = 9;
    let entry = entry.get(..4 + u32::from_ne_bytes(*entry.first_chunk()?) as usize)?;
    let letters = LETTERS_AT..LETTERS_AT + entry.get(LETTERS_AT..)?.iter().position(|&byte| byte == 0)?;
    let kept = entry.iter().enumerate().filter(|(at, byte)| !(letters.contains(at) && b"BG".contains(byte)));
    // The zeros that stay at its end do nothing.
    room.iter_mut().zip(kept).for_each(|(place, (_, byte))| *place = *byte);
    room.get(..entry.len())
}

/// A function's entry in `.eh_frame`.
struct Description<'a> {
    frames: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    entry: FrameDescriptionEntry<Bytes<'a>>,
}

/// Rules are worked out for a frame whose pointers have these values. They are so far apart that a result shows which
/// it has come from.
const SOME_SP: u64 = 1 << 40;
const SOME_FP: u64 = 1 << 41;

fn value_of(Register(number): Register, pc: u64) -> Option<u64> {
    let known = [(IN_DWARF.sp, SOME_SP), (IN_DWARF.fp, SOME_FP), (IN_DWARF.pc, pc)];
    known.iter().find(|(own, _)| *own == number).map(|(_, value)| *value).or_else(|| cpu::constant_register(number))
}

/// The words from one address up to another.
fn words_between(low: u64, high: u64) -> Option<u32> {
    (high.checked_sub(low)? / 8).try_into().ok()
}

/// What an expression gives.
enum Outcome {
    Value(u64),
    /// The word at this address.
    Stored(u64),
}

impl<'a> Description<'a> {
    fn of(loaded: &'a Loaded, address: u64, room: &'a mut CieRoom) -> Option<Self> {
        let [(header_address, header), (frames_address, bytes)] = loaded.frames.as_ref()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(*header_address).set_eh_frame(*frames_address);
        let header = EhFrameHdr::new(header, NativeEndian::default()).parse(&bases, 8).ok()?;
        let mut frames = EhFrame::new(bytes, NativeEndian::default());
        // It only makes gimli accept the operation that marks a return address as signed.
        frames.set_vendor(Vendor::AArch64);
        let mut room = Some(room);
        let cie = |frames: &EhFrame<_>, bases: &_, offset: EhFrameOffset| {
            frames.cie_from_offset(bases, offset).or_else(|error| {
                let copy = room.take().and_then(|room| without_flags(bytes.get(offset.0..)?, room)).ok_or(error)?;
                EhFrame::new(copy, NativeEndian::default()).cie_from_offset(bases, EhFrameOffset(0))
            })
        };
        let entry = header.table()?.fde_for_address(&frames, &bases, address, cie).ok()?;
        Some(Description { frames, bases, entry })
    }

    /// Expressions describe stubs of the PLT, frames that are aligned, and those with room for vectors of SVE.
    #[inline(never)]
    fn evaluate(&self, expression: UnwindExpression<usize>, pc: u64, top: Option<u64>) -> Option<Outcome> {
        let code = expression.get(&self.frames).ok()?.0;
        let mut evaluation = Evaluation::<_, Small>::new_in(code, self.entry.cie().encoding());
        evaluation.set_max_iterations(100);
        top.into_iter().for_each(|top| evaluation.set_initial_value(top));
        let mut step = evaluation.evaluate().ok()?;
        while let EvaluationResult::RequiresRegister { register, .. } = step {
            step = evaluation.resume_with_register(Value::Generic(value_of(register, pc)?)).ok()?;
        }
        match step {
            EvaluationResult::RequiresMemory { address, .. } => Some(Outcome::Stored(address)),
            EvaluationResult::Complete => match evaluation.as_result().first()?.location {
                Location::Address { address } => Some(Outcome::Value(address)),
                _ => None,
            },
            _ => None,
        }
    }

    fn rule(&self, row: &UnwindTableRow<usize, Small>, pc: u64) -> Option<Rule> {
        let top = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Outcome::Value(value_of(register, pc)?.wrapping_add_signed(offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, pc, None)?,
        };
        let (base, distance, top) = match top {
            Outcome::Value(top @ SOME_FP..) => (Base::FramePointer, words_between(SOME_FP, top)?, top),
            Outcome::Value(top) => (Base::StackPointer, words_between(SOME_SP, top)?, top),
            Outcome::Stored(at) => (Base::Saved, words_between(at, SOME_FP)?, SOME_SP),
        };
        let place = |number| match row.register(Register(number)) {
            None | Some(RegisterRule::SameValue) => Some(0),
            Some(RegisterRule::Offset(offset)) => words_between(top.wrapping_add_signed(offset), top),
            Some(RegisterRule::Expression(expression)) => match self.evaluate(expression, pc, Some(top))? {
                Outcome::Value(at) => words_between(at, top),
                Outcome::Stored(_) => None,
            },
            Some(_) => None,
        };
        let return_at = place(IN_DWARF.lr.unwrap_or(IN_DWARF.pc)).filter(|&at| at != 0 || IN_DWARF.lr.is_some())?;
        Some(Rule { base, distance, fp_at: place(IN_DWARF.fp).unwrap_or(0), return_at })
    }
}

/// The code of the function that has an address.
pub fn function_range(address: u64) -> Option<std::ops::Range<u64>> {
    modules::with_loaded(address, |loaded| {
        Description::of(loaded, address, &mut [0; 64]).map(|it| it.entry.initial_address()..it.entry.end_address())
    })
}

impl Rules {
    /// They pass through the stack on their way to the heap, which must not make the caller's frame larger.
    #[cold]
    #[inline(never)]
    pub fn boxed() -> Box<Rules> {
        Box::default()
    }

    /// For walks that run on the program's stack, of which little may be left.
    #[cold]
    pub fn for_small_stack() -> Box<Rules> {
        let mut rules = os::on_own_stack(Rules::boxed);
        rules.switches_stacks = true;
        rules
    }

    #[inline]
    pub(super) fn at(&mut self, address: u64) -> Rule {
        let slot = &KNOWN[(address ^ address >> 12) as usize % KNOWN.len()];
        let (packed, sealed) = (slot[0].load(Ordering::Relaxed), slot[1].load(Ordering::Relaxed));
        if sealed == seal(address, packed) { Rule::unpacked(packed) } else { self.learn(address, slot) }
    }

    #[cold]
    fn learn(&mut self, address: u64, slot: &[AtomicU64; 2]) -> Rule {
        const GUESS: Rule = Rule::of(Base::Guess);
        let rule = modules::with_loaded(address, |loaded| {
            let switches_stacks = self.switches_stacks;
            let mut work_out = || self.work_out(loaded, address).unwrap_or(GUESS);
            Some(if switches_stacks { os::on_own_stack(work_out) } else { work_out() })
        });
        let Some(rule) = rule else { return GUESS };
        if let Some(packed) = rule.packed() {
            slot[0].store(packed, Ordering::Relaxed);
            slot[1].store(seal(address, packed), Ordering::Relaxed);
        }
        rule
    }

    #[inline(never)]
    fn work_out(&mut self, loaded: &Loaded, address: u64) -> Option<Rule> {
        let mut room = [0; 64];
        let it = Description::of(loaded, address, &mut room)?;
        if it.entry.is_signal_trampoline() {
            return Some(Rule::of(Base::Signal));
        }
        let row = it.entry.unwind_info_for_address(&it.frames, &it.bases, &mut self.context, address).ok()?;
        if row.register(Register(IN_DWARF.lr.unwrap_or(IN_DWARF.pc))) == Some(RegisterRule::Undefined) {
            return Some(Rule::of(Base::Outermost));
        }
        Some(it.rule(row, address).unwrap_or(Rule::of(Base::End)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_has_a_rule_for_any_address_and_for_no_other() {
        let rule = Rule { base: Base::FramePointer, distance: 0xf_ffff, fp_at: 70_000, return_at: 69_999 };
        let (packed, mut rules) = (rule.packed().unwrap(), Rules::boxed());
        for address in [0xffff_f7a0_1234_u64, 0xf_ffff_f7a0_5678] {
            let [first, second] = &KNOWN[(address ^ address >> 12) as usize % KNOWN.len()];
            first.store(packed, Ordering::Relaxed);
            second.store(seal(address, packed), Ordering::Relaxed);
            assert_eq!((rules.at(address), rules.at(address ^ 1 << 47).base), (rule, Base::Guess));
        }
        assert_eq!(Rule { distance: 1 << 20, ..rule }.packed(), None);
    }
}
