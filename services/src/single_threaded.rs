//! Hooks on the calls that a thread of ours would upset, so that there is none while they run.
//!
//! - glibc makes every thread repeat `setuid` and its relatives, and aborts if they fare differently, as they do once
//!   the caller has changed its own capabilities.
//! - The kernel lets only a process with one thread enter a user namespace, or join a mount namespace.
//! - ThreadSanitizer ends the child of a `fork` if that starts a thread and its parent had several.
#![allow(unsafe_code, reason = "hooks")]

use std::ffi::c_int;
use std::sync::OnceLock;

use caliper_core::{Runtime, descriptors, os, sanitizer};

use crate::code::hooks::{Caught, Hook, hooks};

/// Makes a call while the library has no thread.
pub type Alone = fn(call: &mut dyn FnMut());

static ALONE: OnceLock<Alone> = OnceLock::new();

static HOOKS: &[&Hook] = hooks! {
    "setuid" | "seteuid" | "setreuid" | "setresuid" | "setgid" | "setegid" | "setregid" | "setresgid" | "setgroups"
        | "initgroups" => |call| alone_if(!os::own_threads_have_callers_rights(descriptors::own_threads()), call);
    "capset" => |call| alone_if(true, call);
    "unshare" => |call| alone_if(concerns_us(call.arguments[0] as c_int), call);
    "setns" => |call| alone_if(call.arguments[1] as c_int == 0 || concerns_us(call.arguments[1] as c_int), call);
};
static OF_THREAD_SANITIZER: &[&Hook] = hooks! { "fork" => |call| alone_if(true, call); };

/// Whether the kernel wants a single thread for these flags, or the main thread gets other folders by them, in which
/// the output then belongs.
fn concerns_us(flags: c_int) -> bool {
    const CLONE_NEWTIME: c_int = 0x80;
    flags & (libc::CLONE_NEWUSER | libc::CLONE_THREAD | libc::CLONE_SIGHAND | libc::CLONE_VM | CLONE_NEWTIME) != 0
        || flags & (libc::CLONE_NEWNS | libc::CLONE_FS) != 0 && os::thread_id() == os::main_thread_id()
}

fn alone_if(is_needed: bool, call: Caught) -> usize {
    if !is_needed {
        return call.proceed();
    }
    let mut result = 0;
    ALONE.wait()(&mut || result = call.proceed());
    result
}

/// Why the program must never have a thread of ours, if that is so.
pub fn obstacle() -> Option<&'static str> {
    let is_linked_in = || crate::code::definition("fork").is_some_and(|(_, library)| !library.contains(".so"));
    (sanitizer::has_thread_sanitizer() && is_linked_in()).then_some(
        "ThreadSanitizer is linked statically, and would end the children of fork. Link with -shared-libsan.",
    )
}

/// Puts the hooks in place.
pub fn watch(runtime: &'static Runtime, alone: Alone) {
    if ALONE.set(alone).is_ok() {
        let others = if sanitizer::has_thread_sanitizer() { OF_THREAD_SANITIZER } else { &[] };
        // On a CPU without hooks, those programs need CALI_SIGNAL_HANDLERS=false.
        _ = crate::code::watch(Some(runtime), &[HOOKS, others].concat());
    }
}
