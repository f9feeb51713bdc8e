//! The few instructions that unwinding and the naming of stubs have to read.

use std::ops::Range;

use crate::cpu::{Branch, FrameSize, Memory, Target, is_too_long};

/// `bti c`.
const LANDING_PAD: u32 = 0xd503_245f;
const FP: u32 = 29;
const SP: u32 = 31;

/// Registers are given by their numbers, and the one that is written comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instruction {
    /// `bl`, with its target.
    Call(u64),
    /// `b`.
    Jump(u64),
    /// `blr`.
    CallRegister(u32),
    /// `adrp`, with the address.
    Page(u32, u64),
    /// `ldr` of a word at an offset from a register.
    Load(u32, u32, u64),
    /// `add` or `sub` of a constant, which `mov` is for the stack pointer.
    Add(u32, u32, i64),
    /// `add`, `sub`, `and` or `addvl` that moves the stack pointer by an amount that is not in the instruction.
    MoveStack,
    Other,
}

use Instruction::{Add, Call, CallRegister, Jump, Load, MoveStack, Other, Page};

fn decode(word: u32, address: u64) -> Instruction {
    let bits = |lowest: u32, count: u32| word >> lowest & ((1 << count) - 1);
    let signed = |lowest: u32, count: u32| i64::from((word << (32 - lowest - count)).cast_signed() >> (32 - count));
    let (written, read, constant) = (bits(0, 5), bits(5, 5), i64::from(bits(10, 12)) << (12 * bits(22, 1)));
    let is = |mask: u32, pattern: u32| word & mask == pattern;
    match () {
        () if is(0xfc00_0000, 0x9400_0000) => Call(address.wrapping_add_signed(4 * signed(0, 26))),
        () if is(0xfc00_0000, 0x1400_0000) => Jump(address.wrapping_add_signed(4 * signed(0, 26))),
        () if is(0xffff_fc1f, 0xd63f_0000) => CallRegister(read),
        () if is(0x9f00_0000, 0x9000_0000) => {
            Page(written, (address & !0xfff).wrapping_add_signed((signed(5, 19) << 2 | i64::from(bits(29, 2))) << 12))
        }
        () if is(0xffc0_0000, 0xf940_0000) => Load(written, read, 8 * u64::from(bits(10, 12))),
        () if is(0xff80_0000, 0x9100_0000) => Add(written, read, constant),
        () if is(0xff80_0000, 0xd100_0000) => Add(written, read, -constant),
        () if is(0xbfe0_001f, 0x8b20_001f) || is(0xff80_001f, 0x9200_001f) || is(0xffa0_f81f, 0x0420_501f) => MoveStack,
        () => Other,
    }
}

fn word_at(address: u64, memory: &mut impl Memory) -> Option<u32> {
    address.is_multiple_of(4).then(|| memory.word(address & !7))?.map(|pair| (pair >> (address % 8 * 8)) as u32)
}

fn at(address: u64, memory: &mut impl Memory) -> Option<Instruction> {
    word_at(address, memory).map(|word| decode(word, address))
}

/// Where the call that ends at an address leads, if there is one.
pub fn call_before(address: u64, memory: &mut impl Memory) -> Option<Target> {
    let mut earlier = (1..24).map_while(|count| at(address.checked_sub(4 * count)?, memory));
    let callee = match earlier.next()? {
        Call(target) => return Some(Target::Code(target)),
        CallRegister(callee) => callee,
        _ => return None,
    };
    // A call that does without the PLT loads its slot a little earlier.
    let mut slot = || {
        let mut last_change = |register| {
            earlier.find(|instruction| match *instruction {
                Page(written, _) | Load(written, ..) | Add(written, ..) => written == register,
                Call(_) | CallRegister(_) => register < 19,
                _ => false,
            })
        };
        let Load(_, base, offset) = last_change(callee)? else { return None };
        if let Page(_, page) = last_change(base)? { Some(page + offset) } else { None }
    };
    Some(slot().map_or(Target::Unknown, Target::Slot))
}

fn words(code: &[u8]) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
    code.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes))
}

/// Where the code at an address jumps to, if it is a stub of the linker's.
pub fn stub_target(code: &[u8], address: u64) -> Option<Target> {
    const JUMP_TO_X16: u32 = 0xd61f_0200;
    let mut rest = words(code).zip((address..).step_by(4)).skip_while(|&(word, _)| word == LANDING_PAD);
    match [rest.next()?, rest.next()?].map(|(word, address)| decode(word, address)) {
        [Page(16, page), Load(17, 16, offset)] => Some(Target::Slot(page + offset)),
        // A veneer leads to a function that is too far away for a call.
        [Page(16, page), Add(16, 16, offset)] if rest.next()?.0 == JUMP_TO_X16 => {
            Some(Target::Code(page.wrapping_add_signed(offset)))
        }
        _ => None,
    }
}

/// The start of the entry of a PLT that has an offset. Entries have 16 or 24 bytes, and a head of another size.
pub fn stub_start(table: &[u8], offset: usize) -> Option<usize> {
    let is_start = |word| word == LANDING_PAD || matches!(decode(word, 0), Page(16, _));
    words(table.get(..offset / 4 * 4 + 4)?).rposition(is_start).map(|position| 4 * position)
}

fn instructions(code: Range<u64>, memory: &mut impl Memory) -> impl Iterator<Item = (u64, Instruction)> {
    code.step_by(4).map_while(|address| Some((address, at(address, memory)?)))
}

/// What a function's code says of its frame.
pub fn frame_size(code: Range<u64>, memory: &mut impl Memory) -> Option<FrameSize> {
    let start = instructions(code.clone(), memory).take(64).map(|(_, instruction)| instruction);
    let prologue = start.skip_while(|instruction| !matches!(instruction, Add(FP, SP, _))).take(16);
    let least = prologue.map(|instruction| match instruction {
        Add(FP, SP, above) => above.unsigned_abs(),
        Add(SP, SP, below @ ..0) => below.unsigned_abs(),
        _ => 0,
    });
    let least = least.sum();
    let moves = |(_, instruction)| matches!(instruction, MoveStack | Add(SP, ..FP, _));
    Some(FrameSize { least, varies: is_too_long(&code) || instructions(code, memory).any(moves) })
}

/// A function's first branch from an address on. Only a CPU with a link register needs it.
pub fn next_branch(from: u64, code: &Range<u64>, memory: &mut impl Memory) -> Option<Branch> {
    (!is_too_long(code)).then_some(())?;
    instructions(from..code.end, memory).find_map(|(address, instruction)| match instruction {
        Call(target) => Some(Branch { end: address + 4, is_call: true, target }),
        Jump(target) if !code.contains(&target) => Some(Branch { end: address + 4, is_call: false, target }),
        _ => None,
    })
}

/// Whether code without a description in `.eh_frame` is what a signal handler returns to: `mov x8, #139` and `svc #0`.
/// The address is in one of those, or just before them.
pub fn returns_from_signal(address: u64, memory: &mut impl Memory) -> bool {
    let first = address.saturating_add(1) & !3;
    let mut is_start =
        |at: u64| word_at(at, memory) == Some(0xd280_1168) && word_at(at + 4, memory) == Some(0xd400_0001);
    is_start(first) || first == address && is_start(first.saturating_sub(4))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_read_as_an_assembler_means_them() {
        let known = [
            (0x97ff_fffe, Call(0x1_0ff8)),
            (0x1400_0003, Jump(0x1_100c)),
            (0xd63f_0260, CallRegister(19)),
            (0xb000_0010, Page(16, 0x1_2000)),
            (0xf0ff_fff0, Page(16, 0x1_0000)),
            (0xf947_fe11, Load(17, 16, 4088)),
            (0x9100_03fd, Add(FP, SP, 0)),
            (0xd140_07ff, Add(SP, SP, -4096)),
            (0xcb20_63ff, MoveStack),
            (0x927c_ed7f, MoveStack),
            (0x043f_57df, MoveStack),
            (0xd65f_03c0, Other),
        ];
        assert_eq!(known.map(|(word, _)| (word, decode(word, 0x1_1000))), known);
    }

    #[test]
    fn a_stub_with_a_landing_pad_and_a_check_of_its_slot() {
        let entry = |load| [LANDING_PAD, 0xb000_0010, load, 0x9100_0210, 0xd503_219f, 0xd61f_0220];
        let table: Vec<_> = [0xf940_0211, 0xf940_0611].into_iter().flat_map(entry).flat_map(u32::to_le_bytes).collect();
        for offset in 0..table.len() {
            let start = stub_start(&table, offset).unwrap();
            let slot = 0x1_2000 + 8 * (offset / 24) as u64;
            assert_eq!(stub_target(&table[start..], 0x1_1000 + start as u64), Some(Target::Slot(slot)));
        }
    }
}
