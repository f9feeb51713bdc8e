//! GOT hooks on the functions of the C library that concern signals or skip the exit handlers.
//!
//! They give a linked program what the wrappers in `libcaliper-preload.so` give one under `cali-run`. The hooks run on
//! any thread, in signal handlers and in the child of a `vfork`.
#![allow(unsafe_code, reason = "it stands between the program and the C library")]

mod signal_stack;
pub(crate) mod threads;

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use caliper_core::cpu::{Frame, Next};
use caliper_core::{Runtime, os};
pub use signal_stack::provide_signal_stack;

use crate::code::hooks::{Caught, Hook, hook, hooks, trampolines};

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
    crate::code::watch(Some(runtime), &[HOOKS, LIST_HOOKS, STACK_HOOKS].concat()).is_ok()
}

static STACK_HOOKS: &[&Hook] = &[threads::HOOK, hook!("sigaltstack", signal_stack::exchange)];

static HOOKS: &[&Hook] = hooks! {
    "sigaction" | "__sigaction" => around_sigaction;
    "signal" | "bsd_signal" | "ssignal" | "sysv_signal" | "__sysv_signal" | "sigset" => around_signal;
    "_exit" | "_Exit" => |call| { (callbacks().before_exit)(); call.proceed() };
    "fexecve" | "execveat" => |call| around_exec(Executable::Unknown, || call.proceed());
    "execv" | "execve" => by_name::<false>;
    "execvp" | "execvpe" => by_name::<true>;
};

static LIST_HOOKS: &[&Hook] = trampolines! {
    "execl" 2 => with_list::<false, 0>;
    "execle" 2 => with_list::<false, 1>;
    "execlp" 2 => with_list::<true, 0>;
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
    around_exec(unsafe { Executable::named(call.arguments[0] as *const c_char, IS_SEARCHED) }, || call.proceed())
}

/// For a function like `execl`. A null pointer ends its list, and `MORE` arguments follow that.
fn with_list<const IS_SEARCHED: bool, const MORE: usize>(hook: &'static Hook, frame: &mut Frame) -> Next {
    // SAFETY: the caller has passed all up to there, and the first is a C string.
    let executable = unsafe {
        let mut is_end = |position: usize| {
            frame.set_arity(position + 1);
            frame[position] == 0
        };
        let count = (2..).take_while(|&position| !is_end(position)).count() + 3;
        frame.set_arity(count + MORE);
        Executable::named(frame[0] as *const c_char, IS_SEARCHED)
    };
    Next::give(around_exec(executable, || hook.proceed(frame)))
}

fn around_exec(executable: Executable<'_>, proceed: impl FnOnce() -> usize) -> usize {
    let is_prepared = (callbacks().before_exec)(executable);
    let result = proceed();
    if is_prepared {
        (callbacks().after_exec)();
    }
    result
}
