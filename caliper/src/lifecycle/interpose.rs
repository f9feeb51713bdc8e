//! Puts the library between the program and the ways in which it can end: signals, `_exit` and `exec`.
//!
//! Under `cali-run` the preloaded library's wrappers tell of the program's calls, and otherwise GOT hooks do. The caller
//! is activating a channel.

use caliper_services::interpose::{self, Callbacks};

use super::process::{Process, is_launched};
use super::{leave, signals};

static CALLBACKS: Callbacks = Callbacks {
    on_signal_action: signals::on_signal_action,
    before_exit: leave::before_exit,
    before_exec: leave::before_exec,
    after_exec: leave::after_exec,
};

unsafe extern "C" {
    fn at_quick_exit(handler: extern "C" fn()) -> libc::c_int;
}

extern "C" fn on_quick_exit() {
    leave::before_exit();
}

/// Installs the hooks and the signal handlers, once.
pub(super) fn install(process: &Process) {
    if !signals::are_installed() {
        let is_concealed = is_launched() || interpose::watch_signals_and_exits(process.runtime, &CALLBACKS);
        if signals::install(is_concealed) && !is_launched() {
            // SAFETY: the handler is never unloaded.
            unsafe { at_quick_exit(on_quick_exit) };
        }
    }
    interpose::provide_signal_stacks(process.runtime);
}
