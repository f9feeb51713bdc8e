//! The trampolines' code.

use std::arch::naked_asm;
use std::mem::offset_of;

use crate::cpu::trampoline::{COUNT, Frame, dispatch};

pub const ARGUMENT_REGISTERS: usize = 8;
const ENTRY_SIZE: usize = 12;
/// The frame record comes after the [`Frame`].
const RECORD_AT: usize = size_of::<Frame>().next_multiple_of(16);
const _: () = assert!(offset_of!(Frame, extra) == 192 && offset_of!(Frame, on_stack) == 200);

/// Loads or stores the arguments, in the frame that a register points to.
macro_rules! transfer {
    ($one:literal, $pair:literal, $frame:literal) => {
        concat!(
            $pair,
            " x0, x1, [",
            $frame,
            "]\n",
            $pair,
            " x2, x3, [",
            $frame,
            ", #16]\n",
            $pair,
            " x4, x5, [",
            $frame,
            ", #32]\n",
            $pair,
            " x6, x7, [",
            $frame,
            ", #48]\n",
            $pair,
            " q0, q1, [",
            $frame,
            ", #64]\n",
            $pair,
            " q2, q3, [",
            $frame,
            ", #96]\n",
            $pair,
            " q4, q5, [",
            $frame,
            ", #128]\n",
            $pair,
            " q6, q7, [",
            $frame,
            ", #160]\n",
            $one,
            " x8, [",
            $frame,
            ", #192]",
        )
    };
}

/// An entry for each trampoline, which puts its number in `x17`, and then the code that they share.
#[unsafe(naked)]
extern "C-unwind" fn entries() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lcaliper_number, 0",
        ".rept {count}",
        "bti c",
        "movz w17, #.Lcaliper_number",
        "b 2f",
        ".set .Lcaliper_number, .Lcaliper_number + 1",
        ".endr",
        "2: sub sp, sp, #{record} + 16; .cfi_def_cfa_offset {record} + 16",
        "stp x29, x30, [sp, #{record}]; .cfi_offset x29, -16; .cfi_offset x30, -8",
        "add x29, sp, #{record}",
        transfer!("str", "stp", "sp"),
        "add x9, x29, #16; stp x9, xzr, [sp, #200]",
        "mov w0, w17; mov x1, sp",
        "bl {dispatch}",
        "ldp x29, x30, [sp, #{record}]; .cfi_restore x29; .cfi_restore x30",
        "cbnz x1, 3f",
        "ldr q0, [sp, #64]",
        "add sp, sp, #{record} + 16; .cfi_def_cfa_offset 0",
        "ret",
        // A function that starts with `bti c` takes a jump only through `x16` or `x17`.
        "3: .cfi_def_cfa_offset {record} + 16",
        "mov x16, x0",
        transfer!("ldr", "ldp", "sp"),
        "add sp, sp, #{record} + 16; .cfi_def_cfa_offset 0",
        "br x16",
        ".cfi_endproc",
        count = const COUNT,
        record = const RECORD_AT,
        dispatch = sym dispatch,
    )
}

pub fn entry(number: usize) -> Option<usize> {
    Some((entries as *const ()).addr() + number * ENTRY_SIZE)
}

#[unsafe(naked)]
pub unsafe extern "C-unwind" fn call(frame: &mut Frame, function: usize) -> usize {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-32]!; .cfi_def_cfa_offset 32; .cfi_offset x29, -32; .cfi_offset x30, -24",
        "mov x29, sp; .cfi_def_cfa_register x29",
        "str x0, [sp, #16]; mov x17, x0; mov x16, x1",
        "ldp x9, x10, [x17, #200]; cbz x10, 3f",
        // The stack stays aligned.
        "sub x11, x29, x10, lsl #3; and sp, x11, #-16",
        "2: subs x10, x10, #1; ldr x11, [x9, x10, lsl #3]; str x11, [sp, x10, lsl #3]; b.ne 2b",
        "3:",
        transfer!("ldr", "ldp", "x17"),
        "blr x16",
        "ldr x9, [x29, #16]; str q0, [x9, #64]",
        "mov sp, x29; .cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], #32; .cfi_def_cfa_offset 0; .cfi_restore x29; .cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// A `va_list`. The offsets count up to 0 at the end of their registers.
#[repr(C)]
pub struct List {
    on_stack: *mut usize,
    end_of_words: *const usize,
    end_of_vectors: *const [u64; 2],
    next_word: i32,
    next_vector: i32,
}

pub fn list(frame: &Frame, fixed: usize) -> List {
    List {
        on_stack: frame.on_stack,
        end_of_words: frame.words.as_ptr_range().end,
        end_of_vectors: frame.vectors.as_ptr_range().end,
        next_word: -8 * (ARGUMENT_REGISTERS - fixed) as i32,
        next_vector: -(size_of_val(&frame.vectors) as i32),
    }
}
