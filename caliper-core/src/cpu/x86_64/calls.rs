//! The trampolines' code.

use std::arch::naked_asm;
use std::mem::offset_of;

use crate::cpu::trampoline::{COUNT, Frame, dispatch};

pub const ARGUMENT_REGISTERS: usize = 6;
const ENTRY_SIZE: usize = 16;
/// With the return address it keeps the stack aligned.
const FRAME_SIZE: usize = size_of::<Frame>().next_multiple_of(16) - 8;
const _: () = assert!(FRAME_SIZE >= size_of::<Frame>() && offset_of!(Frame, extra) == 176);

/// Loads the arguments from the frame that a register points to.
macro_rules! load {
    ($frame:literal) => {
        concat!(
            ".irp n, 0,1,2,3,4,5,6,7\n movups xmm\\n, [",
            $frame,
            " + 48 + 16 * \\n]\n .endr\n",
            "mov rdi, [",
            $frame,
            "]; mov rsi, [",
            $frame,
            " + 8]; mov rdx, [",
            $frame,
            " + 16]\n",
            "mov rcx, [",
            $frame,
            " + 24]; mov r8, [",
            $frame,
            " + 32]; mov r9, [",
            $frame,
            " + 40]\n",
            "mov rax, [",
            $frame,
            " + 176]",
        )
    };
}

/// An entry for each trampoline, which puts its number in `r11`, and then the code that they share.
#[unsafe(naked)]
extern "C-unwind" fn entries() {
    naked_asm!(
        ".cfi_startproc",
        ".set .Lcaliper_number, 0",
        ".rept {count}",
        "endbr64",
        // The assembler would give some of the jumps a shorter form.
        ".byte 0x41, 0xbb; .long .Lcaliper_number",
        ".byte 0xe9; .long 2f - . - 4; nop",
        ".set .Lcaliper_number, .Lcaliper_number + 1",
        ".endr",
        "2: sub rsp, {size}; .cfi_adjust_cfa_offset {size}",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        ".irp n, 0,1,2,3,4,5,6,7\n movups [rsp + 48 + 16 * \\n], xmm\\n\n .endr",
        "mov [rsp + 176], rax",
        "lea rax, [rsp + {size} + 8]; mov [rsp + {on_stack}], rax; mov qword ptr [rsp + {stack_words}], 0",
        "mov edi, r11d; mov rsi, rsp",
        "call {dispatch}",
        "test rdx, rdx; jnz 3f",
        "movups xmm0, [rsp + 48]",
        "add rsp, {size}; .cfi_adjust_cfa_offset -{size}",
        "ret",
        "3: .cfi_adjust_cfa_offset {size}",
        "mov r11, rax",
        load!("rsp"),
        "add rsp, {size}; .cfi_adjust_cfa_offset -{size}",
        "jmp r11",
        ".cfi_endproc",
        count = const COUNT,
        size = const FRAME_SIZE,
        on_stack = const offset_of!(Frame, on_stack),
        stack_words = const offset_of!(Frame, stack_words),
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
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "push rdi; push rdi",
        "mov r10, rdi; mov r11, rsi",
        "mov rcx, [r10 + {stack_words}]; test rcx, rcx; jnz 3f",
        "2:",
        load!("r10"),
        "call r11",
        "mov rdi, [rbp - 8]; movups [rdi + 48], xmm0",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        // The stack stays aligned.
        "3: .cfi_def_cfa rbp, 16",
        "mov rax, [r10 + {on_stack}]; test cl, 1; jz 4f; push 0",
        "4: push qword ptr [rax + 8 * rcx - 8]; dec rcx; jnz 4b",
        "jmp 2b",
        ".cfi_endproc",
        on_stack = const offset_of!(Frame, on_stack),
        stack_words = const offset_of!(Frame, stack_words),
    )
}

/// A `va_list`.
#[repr(C)]
pub struct List {
    next_word: u32,
    next_vector: u32,
    on_stack: *mut usize,
    saved: *const Frame,
}

pub fn list(frame: &Frame, fixed: usize) -> List {
    let next_vector = offset_of!(Frame, vectors) as u32;
    List { next_word: 8 * fixed as u32, next_vector, on_stack: frame.on_stack, saved: frame }
}
