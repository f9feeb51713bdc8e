//! The few instructions that unwinding and the naming of stubs have to read.

use std::ops::Range;

use crate::cpu::{Branch, FrameSize, Memory, Target, is_too_long};

const LANDING_PAD: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];

fn past(end: u64, distance: [u8; 4]) -> u64 {
    end.wrapping_add_signed(i32::from_le_bytes(distance).into())
}

/// Where the call that ends at an address leads, if there is one.
pub fn call_before(address: u64, memory: &mut impl Memory) -> Option<Target> {
    match memory.bytes::<7>(address.checked_sub(7)?)? {
        [_, 0xff, 0x15, distance @ ..] => Some(Target::Slot(past(address, distance))),
        [_, _, 0xe8, distance @ ..] => Some(Target::Code(past(address, distance))),
        before => before.windows(2).any(|pair| pair[0] == 0xff && pair[1] & 0x38 == 0x10).then_some(Target::Unknown),
    }
}

/// Where the code at an address jumps to, if it is a stub of the linker's.
pub fn stub_target(code: &[u8], address: u64) -> Option<Target> {
    // mold's stubs first put their number in `r11`.
    let jump = match code.strip_prefix(LANDING_PAD).unwrap_or(code) {
        [0x41, 0xbb, _, _, _, _, jump @ ..] | [0xf2, jump @ ..] | jump => jump,
    };
    let &[0xff, 0x25, a, b, c, d, ..] = jump else { return None };
    Some(Target::Slot(past(address + (code.len() - jump.len()) as u64 + 6, [a, b, c, d])))
}

/// The start of the entry of a PLT that has an offset.
pub fn stub_start(table: &[u8], offset: usize) -> Option<usize> {
    // An entry has 8 bytes if it is only the jump and a `nop`.
    let size = if matches!(table, [0xff, 0x25, _, _, _, _, 0x66, ..]) { 8 } else { 16 };
    Some(offset / size * size)
}

/// What a function's code says of its frame.
pub fn frame_size(code: Range<u64>, memory: &mut impl Memory) -> Option<FrameSize> {
    let least = memory.bytes::<48>(code.start)?.windows(7).find_map(|instruction| match *instruction {
        [0x48, 0x83, 0xec, bytes, ..] => Some(bytes.into()),
        [0x48, 0x83, 0xc4, 0x80, ..] => Some(128),
        [0x48, 0x81, 0xec, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d]).into()),
        _ => None,
    });
    let mut latest = [0; 3];
    let moves_by_register = |address| {
        latest = [latest[1], latest[2], memory.bytes(address).map_or(0, |[byte]| byte)];
        let is_from_frame_pointer = latest == [0x48, 0x89, 0xec];
        matches!(latest, [0x48 | 0x4c, 0x29 | 0x89, operands] if operands & 0xc7 == 0xc4) && !is_from_frame_pointer
    };
    Some(FrameSize { least: least.unwrap_or(0), varies: is_too_long(&code) || code.into_iter().any(moves_by_register) })
}

/// A function's first branch from an address on. Only a CPU with a link register needs it.
pub fn next_branch(_: u64, _: &Range<u64>, _: &mut impl Memory) -> Option<Branch> {
    None
}

/// Whether code without a description in `.eh_frame` is what a signal handler returns to. glibc describes its own.
pub fn returns_from_signal(_: u64, _: &mut impl Memory) -> bool {
    false
}
