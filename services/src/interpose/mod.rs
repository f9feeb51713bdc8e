//! GOT hooks on the functions of the C library that concern signals or skip the exit handlers.
//!
//! They give a linked program what the wrappers in `libcaliper-preload.so` give one under `cali-run`. The hooks run on
//! any thread, in signal handlers and in the child of a `vfork`.
#![allow(unsafe_code, reason = "it stands between the program and the C library")]

mod signal_stack;
pub(crate) mod threads;

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use caliper_core::{Runtime, os};
pub use signal_stack::provide_signal_stack;

use crate::code::hooks::{Caught, Hook, hook, hooks};

/// The program that an `exec` is to start.
#[derive(Clone, Copy, Debug)]
pub enum Executable<'a> {
    /// The file at this path.
    Path(&'a CStr),
    /// The file with this name in a folder of `PATH`, or at this path if it has a slash.
    Searched(&'a CStr),
    /// One that is given by a descriptor.
    Unknown,
}

impl Executable<'_> {
    /// # Safety
    /// The name is null or a C string that lives long enough.
    pub unsafe fn named(name: *const c_char, is_searched: bool) -> Self {
        // SAFETY: as for the caller.
        let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) });
        name.map_or(Executable::Unknown, if is_searched { Executable::Searched } else { Executable::Path })
    }
}

/// What the hooks call. Each must be safe in a signal handler, and keep `errno`.
#[derive(Debug)]
pub struct Callbacks {
    /// After the program has asked what a signal did, and perhaps changed that. It may correct the answer.
    pub on_signal_action: fn(c_int, bool, Option<&mut libc::sigaction>),
    /// Before `_exit`.
    pub before_exit: fn(),
    /// Returns whether `after_exec` has to follow a failure.
    pub before_exec: fn(Executable<'_>) -> bool,
    /// After an `exec` that has failed.
    pub after_exec: fn(),
}

static CALLBACKS: OnceLock<&'static Callbacks> = OnceLock::new();

fn callbacks() -> &'static Callbacks {
    CALLBACKS.wait()
}

/// Gives the calling thread a signal stack, and all that start from now on.
pub fn provide_signal_stacks(runtime: &'static Runtime) {
    // Without hooks, each thread gets its stack at its first mark.
    _ = crate::code::watch(Some(runtime), STACK_HOOKS);
    provide_signal_stack();
}

/// Has the callbacks called from now on. Returns false if the program has no GOT, or this CPU no hooks.
pub fn watch_signals_and_exits(runtime: &'static Runtime, callbacks: &'static Callbacks) -> bool {
    let Some((sigaction, _)) = crate::code::definition("sigaction") else { return false };
    // SAFETY: it is that function. In a program with the static library, our own calls would get the hook too.
    os::use_sigaction(unsafe { std::mem::transmute::<usize, os::Sigaction>(sigaction) });
    CALLBACKS.get_or_init(|| callbacks);
    // Each call with new hooks goes through all objects, so there is one for all.
    crate::code::watch(Some(runtime), &[HOOKS, EXEC_HOOKS, STACK_HOOKS].concat()).is_ok()
}

static STACK_HOOKS: &[&Hook] = &[threads::HOOK, hook!("sigaltstack", signal_stack::exchange)];

static HOOKS: &[&Hook] = hooks! {
    "sigaction" | "__sigaction" => around_sigaction;
    "signal" | "bsd_signal" | "ssignal" | "sysv_signal" | "__sysv_signal" | "sigset" => around_signal;
    "_exit" | "_Exit" => |call| { (callbacks().before_exit)(); call.proceed() };
    "fexecve" | "execveat" => |call| around_exec(call, Executable::Unknown);
    "execvpe" => by_name::<true>;
};

fn around_sigaction(call: Caught) -> usize {
    let (result, [signal, new, old, ..]) = (call.proceed(), call.arguments);
    if result as c_int == 0 {
        // SAFETY: the call has written the old action, if there is a place for it.
        (callbacks().on_signal_action)(signal as c_int, new != 0, unsafe { (old as *mut libc::sigaction).as_mut() });
    }
    result
}

fn around_signal(call: Caught) -> usize {
    // SAFETY: all zeros is a valid action.
    let mut old = libc::sigaction { sa_sigaction: call.proceed(), ..unsafe { std::mem::zeroed() } };
    if old.sa_sigaction != libc::SIG_ERR {
        (callbacks().on_signal_action)(call.arguments[0] as c_int, true, Some(&mut old));
    }
    old.sa_sigaction
}

fn by_name<const IS_SEARCHED: bool>(call: Caught) -> usize {
    // SAFETY: the first argument of these functions is a C string.
    around_exec(call, unsafe { Executable::named(call.arguments[0] as *const c_char, IS_SEARCHED) })
}

fn around_exec(call: Caught, executable: Executable<'_>) -> usize {
    let is_prepared = (callbacks().before_exec)(executable);
    let result = call.proceed();
    if is_prepared {
        (callbacks().after_exec)();
    }
    result
}

static EXECV: &Hook = hook!("execv", by_name::<false>);
static EXECVE: &Hook = hook!("execve", by_name::<false>);
static EXECVP: &Hook = hook!("execvp", by_name::<true>);

/// A hook for a function like `execl`, which calls its counterpart with an array. The arguments in registers are pushed
/// where the return address was, which joins them to those on the stack.
#[cfg(target_arch = "x86_64")]
macro_rules! list_hook {
    ($name:literal, $counterpart:ident, $is_searched:literal, $has_environment:literal) => {{
        #[unsafe(naked)]
        extern "C" fn entry() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "endbr64",
                "pop r11; .cfi_def_cfa_offset 0; .cfi_register rip, r11",
                "sub rsp, 40; .cfi_def_cfa_offset 40",
                "mov [rsp], rsi; mov [rsp + 8], rdx; mov [rsp + 16], rcx; mov [rsp + 24], r8; mov [rsp + 32], r9",
                "mov rsi, rsp",
                "push r11; .cfi_def_cfa_offset 48; .cfi_offset rip, -48",
                "call {with_array}",
                "mov r11, [rsp]; mov [rsp + 40], r11; .cfi_offset rip, -8",
                "add rsp, 40; .cfi_def_cfa_offset 8",
                "ret",
                ".cfi_endproc",
                with_array = sym with_array,
            )
        }
        extern "C" fn with_array(name: usize, array: *const usize) -> usize {
            // SAFETY: a null pointer ends the arguments, and the environment follows that.
            let environment = || unsafe { *array.add((0..).take_while(|&at| *array.add(at) != 0).count() + 1) };
            let arguments = [name, array.expose_provenance(), if $has_environment { environment() } else { 0 }, 0, 0, 0];
            by_name::<$is_searched>(Caught { hook: $counterpart, arguments })
        }
        static HOOK: Hook = Hook::new($name, entry as _, Some($counterpart));
        &HOOK
    }};
}

static EXEC_HOOKS: &[&Hook] = &[
    EXECV,
    EXECVE,
    EXECVP,
    #[cfg(target_arch = "x86_64")]
    list_hook!("execl", EXECV, false, false),
    #[cfg(target_arch = "x86_64")]
    list_hook!("execle", EXECVE, false, true),
    #[cfg(target_arch = "x86_64")]
    list_hook!("execlp", EXECVP, true, false),
];
