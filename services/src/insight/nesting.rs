//! The nest_threads service. The core does the nesting, and these hooks tell it where a parallel region of OpenMP begins.
#![allow(unsafe_code, reason = "it passes the program's calls on")]

use std::sync::atomic::Ordering;

use caliper_core::{Needs, Role, Service, ServiceSpec, State};

use crate::code::hooks::{Demand, Hook, Share};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "nest_threads",
    description: "Shows each worker's regions inside the region that the main thread was in when they began.",
    settings: &[],
    create: |setup| Ok(Box::new(Nesting { _share: DEMAND.join(setup.runtime, HOOKS)? })),
};

struct Nesting {
    _share: Share,
}

impl Service for Nesting {
    fn role(&self) -> Role {
        Role::Aside
    }

    fn needs(&self) -> Needs {
        Needs::NESTING.with(Needs::TEAMS)
    }
}

static DEMAND: Demand = Demand::new();

/// The arguments after the eighth. x86-64 passes this on the stack, as it does those.
#[repr(C)]
#[derive(Clone, Copy)]
struct Rest([usize; if cfg!(target_arch = "x86_64") { 56 } else { 1 }]);

/// A function that returns when the parallel region has ended.
type Parallel = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize, usize, usize, Rest) -> usize;

/// The function for a hook, which passes all arguments on.
macro_rules! entry {
    ($hook:ident) => {
        #[allow(clippy::too_many_arguments, reason = "they are the caller's")]
        unsafe extern "C-unwind" fn entry(
            a: usize,
            b: usize,
            c: usize,
            d: usize,
            e: usize,
            f: usize,
            g: usize,
            h: usize,
            rest: Rest,
        ) -> usize {
            let is_pinned = DEMAND.observe(State::pin_workers) == Some(true);
            let original = $hook.original.load(Ordering::Relaxed);
            // SAFETY: a slot leads to the hook only once the original is known, and these are the program's arguments.
            let result = unsafe { std::mem::transmute::<usize, Parallel>(original)(a, b, c, d, e, f, g, h, rest) };
            if is_pinned {
                crate::code::observe(caliper_core::Taker::Hook, State::unpin_workers);
            }
            result
        }
    };
}

/// LLVM's and Intel's function has three arguments, of which the second counts the others.
#[cfg(target_arch = "x86_64")]
mod llvm {
    use super::*;

    entry!(HOOK);

    #[unsafe(naked)]
    extern "C-unwind" fn sort() {
        std::arch::naked_asm!(
            "endbr64",
            "cmp esi, {most}",
            "jbe {entry}",
            "jmp qword ptr [rip + {hook} + {original}]",
            most = const 8 + size_of::<Rest>() / 8 - 3,
            entry = sym entry,
            hook = sym HOOK,
            original = const std::mem::offset_of!(Hook, original),
        )
    }

    pub(super) static HOOK: Hook = Hook::new("__kmpc_fork_call", sort as _, None);
}

macro_rules! hooks {
    ($($name:literal),*) => {
        &[$({
            entry!(HOOK);
            static HOOK: Hook = Hook::new($name, entry as _, None);
            &HOOK
        },)*
        #[cfg(target_arch = "x86_64")]
        &llvm::HOOK]
    };
}

static HOOKS: &[&Hook] = hooks![
    "GOMP_parallel",
    "GOMP_parallel_reductions",
    "GOMP_parallel_sections",
    "GOMP_parallel_loop_static",
    "GOMP_parallel_loop_dynamic",
    "GOMP_parallel_loop_guided",
    "GOMP_parallel_loop_runtime",
    "GOMP_parallel_loop_nonmonotonic_dynamic",
    "GOMP_parallel_loop_nonmonotonic_guided",
    "GOMP_parallel_loop_nonmonotonic_runtime",
    "GOMP_parallel_loop_maybe_nonmonotonic_runtime"
];
