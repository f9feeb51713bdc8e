//! Hooks for functions like `fprintf` on x86-64. Each makes a `va_list` and calls the counterpart, such as `vfprintf`.

use crate::code::hooks::{Function, Hook};

/// The registers that can hold arguments, as a `va_list` expects them: six whole numbers, and then eight vectors.
pub(super) type Saved = [usize; 22];

#[repr(C)]
struct List {
    next_number: u32,
    next_vector: u32,
    on_stack: *mut u8,
    saved: *const Saved,
}

/// Calls the counterpart's hook with the `fixed` arguments and a list of the others.
pub(super) fn call(counterpart: &Hook, fixed: usize, saved: &Saved, on_stack: *mut u8) -> usize {
    let mut list = List { next_number: 8 * fixed as u32, next_vector: 48, on_stack, saved };
    let [a, b, c, d, e, f] =
        std::array::from_fn(
            |position| if position == fixed { (&raw mut list).expose_provenance() } else { saved[position] },
        );
    // SAFETY: the replacement is such a function, and the list is as the ABI describes it.
    unsafe { std::mem::transmute::<*const (), Function>(counterpart.replacement)(a, b, c, d, e, f) }
}

/// Pairs of hooks, from lines of `"name" "counterpart" count of fixed arguments | ... => handler;`.
macro_rules! list {
    ($($($name:literal $counterpart:literal $fixed:literal)|+ => $handler:expr;)*) => { &[$($({
        static COUNTERPART: &Hook = $crate::code::hooks::hook!($counterpart, $handler);
        extern "C-unwind" fn with_saved(saved: &$crate::io::variadic::Saved, on_stack: *mut u8) -> usize {
            $crate::io::variadic::call(COUNTERPART, $fixed, saved, on_stack)
        }
        #[unsafe(naked)]
        extern "C-unwind" fn entry() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "sub rsp, 184; .cfi_adjust_cfa_offset 184",
                "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
                "movups [rsp + 48], xmm0; movups [rsp + 64], xmm1; movups [rsp + 80], xmm2; movups [rsp + 96], xmm3",
                "movups [rsp + 112], xmm4; movups [rsp + 128], xmm5; movups [rsp + 144], xmm6; movups [rsp + 160], xmm7",
                "mov rdi, rsp; lea rsi, [rsp + 192]",
                "call {with_saved}",
                "add rsp, 184; .cfi_adjust_cfa_offset -184",
                "ret",
                ".cfi_endproc",
                with_saved = sym with_saved,
            )
        }
        static HOOK: Hook = Hook::new($name, entry as _, Some(COUNTERPART));
        [&HOOK, COUNTERPART]
    }),+),*] };
}

pub(super) use list as hooks;
