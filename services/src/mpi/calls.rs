//! The hooks for the functions of MPI.
//!
//! All their arguments are whole numbers or pointers, so one entry serves any function in any ABI. A call from Fortran
//! is seen once: where its binding calls C if the arguments matter, and else where the program calls the binding,
//! since bindings call functions such as `MPI_Comm_size` for their own ends too.
//!
//! A hook reads only those words of the caller's stack that are arguments, since a fiber's stack can end right above
//! them. Of the variadic `MPI_Pcontrol` it passes on the six words that are in registers.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use caliper_core::{Attribute, CallContext, Ending, QuickMarks, Target, Which, tls};
use caliper_format::Value;

use super::presence::EVENTS;
use super::shapes::Shape;
use super::table::{FUNCTIONS, Function};
use crate::code::hooks::{Caller, Hook};

/// `mpi.function`, once a channel wants it.
pub(super) static ATTRIBUTE: OnceLock<&'static Attribute> = OnceLock::new();

/// The names that a function can have.
const SPELLINGS: usize = 4;
const ENTRIES: usize = 448 * SPELLINGS;
const ENTRY_SIZE: usize = 16;

/// How many arguments are passed in registers.
const REGISTERS: usize = 6;

/// The hook of one spelling of a function.
struct Spelling {
    hook: Hook,
    /// How many of its arguments are on the stack.
    stack_words: usize,
}

static HOOKS: OnceLock<Vec<OnceLock<Spelling>>> = OnceLock::new();

/// Fortran's `MPI_Rget_accumulate` has the most.
pub(super) type Arguments = [usize; 14];

/// Both registers that can hold a result.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Returned(pub usize, f64);

/// A call on its way.
pub(super) struct Call {
    pub function: &'static Function,
    pub arguments: Arguments,
    original: usize,
}

impl Call {
    #[inline(always)]
    pub fn proceed(&self) -> Returned {
        type W = usize;
        type Any = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> Returned;
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] = self.arguments;
        // SAFETY: these are the program's arguments, and a function takes no notice of more.
        unsafe { std::mem::transmute::<usize, Any>(self.original)(a, b, c, d, e, f, g, h, i, j, k, l, m, n) }
    }
}

/// An entry for each hook, which puts its number in a register, and then the code that they share.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
extern "C-unwind" fn entries() {
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".set .Lcaliper_number, 0",
        ".rept {count}",
        "endbr64",
        ".byte 0x41, 0xbb; .long .Lcaliper_number",
        ".byte 0xe9; .long 2f - . - 4; nop",
        ".set .Lcaliper_number, .Lcaliper_number + 1",
        ".endr",
        "2: sub rsp, 56; .cfi_adjust_cfa_offset 56",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "mov edi, r11d; mov rsi, rsp; lea rdx, [rsp + 64]",
        "call {dispatch}",
        "add rsp, 56; .cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
        count = const ENTRIES,
        dispatch = sym dispatch,
    )
}

#[cfg(not(target_arch = "x86_64"))]
use dispatch as entries;

fn is_mpi(caller: &Caller<'_>) -> bool {
    caller.file.starts_with(b"mca_") || caller.file.starts_with(b"libmca_") || caller.defines("PMPI_Init")
}

fn is_binding(caller: &Caller<'_>) -> bool {
    ["pmpi_init_", "pmpi_init_f08_"].iter().any(|name| caller.defines(name))
}

/// The hooks of the functions that are `wanted`.
pub(super) fn hooks(wanted: impl Fn(&Function) -> bool) -> Vec<&'static Hook> {
    assert!(FUNCTIONS.len() * SPELLINGS <= ENTRIES, "each function has its entries");
    let (all, mut hooks) = (HOOKS.get_or_init(|| (0..ENTRIES).map(|_| OnceLock::new()).collect()), Vec::new());
    for Function { number, name, shape, arity, .. } in FUNCTIONS.iter().filter(|function| wanted(function)) {
        let mut add = |spelling: usize, name: String, words: usize, is_for| {
            let entry = number * SPELLINGS + spelling;
            let replacement = (entries as *const ()).wrapping_byte_add(entry * ENTRY_SIZE);
            let new = || Spelling {
                hook: Hook { is_for, ..Hook::new(name.leak(), replacement, None) },
                stack_words: words.saturating_sub(REGISTERS),
            };
            hooks.push(&all[entry].get_or_init(new).hook);
        };
        let in_program: fn(&Caller<'_>) -> bool = |caller| !is_mpi(caller) && !is_binding(caller);
        if shape.is_plain() {
            add(0, name.clone(), arity.c, in_program);
            if let Some(words) = arity.fortran {
                for (spelling, end) in (1..).zip(["_", "_f08_", "_f08ts_"]) {
                    add(spelling, name.to_lowercase() + end, words, in_program);
                }
            }
        } else {
            add(0, name.clone(), arity.c, |caller| !is_mpi(caller));
            add(1, format!("P{name}"), arity.c, if shape.is_turn() { |caller| !is_mpi(caller) } else { is_binding });
        }
    }
    hooks
}

#[inline(always)]
fn begin(function: &Function) -> Option<&'static Attribute> {
    let (&attribute, name) =
        (ATTRIBUTE.get().filter(|_| function.demand.load(Ordering::Relaxed) > 0)?, function.name.as_bytes());
    let slowly = || {
        crate::code::observe(CallContext::Caller, |state| state.begin(Target::Scope, attribute, Value::String(name)))
    };
    QuickMarks::get()
        .and_then(|marks| marks.begin(Which::Index(attribute.index), Value::String(name)))
        .map(drop)
        .or_else(slowly)
        .map(|()| attribute)
}

#[inline(always)]
fn end(begun: Option<&'static Attribute>) {
    if let Some(attribute) = begun.filter(|attribute| {
        QuickMarks::get().and_then(|marks| marks.end(Ending::Value(Which::Index(attribute.index), None))).is_none()
    }) {
        crate::code::observe(CallContext::Caller, |state| state.end(Target::Scope, attribute, None));
    }
}

extern "C-unwind" fn dispatch(entry: usize, registers: &[usize; REGISTERS], stack: *const usize) -> Returned {
    let Spelling { hook, stack_words } =
        HOOKS.get().and_then(|all| all[entry].get()).expect("only a hook leads to an entry");
    // SAFETY: it is a reference. The registers have just been stored one by one, so a wider load would stall.
    let register = |position| registers.get(position).map_or(0, |word| unsafe { std::ptr::read_volatile(word) });
    let (function, original) = (&FUNCTIONS[entry / SPELLINGS], hook.original.load(Ordering::Relaxed));
    let mut call = Call { function, arguments: std::array::from_fn(register), original };
    for (position, argument) in call.arguments[REGISTERS..].iter_mut().enumerate().take(*stack_words) {
        // SAFETY: the caller has put so many arguments on the stack.
        *argument = unsafe { stack.add(position).read_volatile() };
    }
    if function.shape.is_turn() {
        return turn(&call);
    }
    let begun = begin(function);
    let returned = if super::messages::are_wanted() { super::messages::traced(&mut call) } else { call.proceed() };
    end(begun);
    returned
}

#[cold]
fn turn(call: &Call) -> Returned {
    let Some(events) = EVENTS.get().filter(|_| !tls::is_inside()) else { return call.proceed() };
    match call.function.shape {
        Shape::Init => {
            let (begun, returned) = (begin(call.function), call.proceed());
            (events.on_turn)(false);
            end(begun);
            return returned;
        }
        // The output is written inside it.
        Shape::Finalize => {
            (events.on_turn)(true);
            end(begin(call.function));
        }
        _ => (events.on_abort)(),
    }
    call.proceed()
}
