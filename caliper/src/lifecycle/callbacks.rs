//! The start and the end of the program's own services and callbacks.
//!
//! Callbacks use the program's static objects, so they finish before those are destroyed: at the very start of `exit`,
//! as in LLNL Caliper. The rest of the run ends after them.

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::{Arguments, Callback, Channel, as_program, os, tls};
use caliper_services::added::{self, Register};
use caliper_services::mpi;

use super::process::{PROCESS, Process, as_controller};

/// The services of the program's own that a channel has, in the order of its setting.
pub(super) fn added_services(channel: &Channel) -> Vec<Register> {
    channel.settings.services().iter().filter_map(|name| added::find(name)).collect()
}

/// Lets those services connect their callbacks to a channel. The caller holds no lock.
pub(crate) fn register(channel: &Channel, services: &[Register]) {
    services.iter().for_each(|register| as_program(|| register(channel.id)));
    if let Some(subscription) = channel.subscription(&[Callback::PostInit]) {
        subscription.call_last_time(Callback::PostInit, Arguments::default());
    }
}

/// Has [`finish`] run when the program begins to exit.
pub(crate) fn finish_at_exit() {
    static HAS_DESTRUCTOR: AtomicBool = AtomicBool::new(false);
    static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
    extern "C" fn at_exit() {
        if let Some(process) = PROCESS.get().filter(|process| !process.runtime.is_stray_child() && !tls::is_inside()) {
            as_controller(|| finish(process));
        }
    }
    if os::thread_id() == os::main_thread_id() && !HAS_DESTRUCTOR.swap(true, Ordering::Relaxed) {
        caliper_services::before_main_thread_exits(at_exit);
    }
    if !HAS_HANDLER.swap(true, Ordering::Relaxed) {
        caliper_services::before_earlier_handlers(at_exit);
    }
}

/// Runs the last callbacks of all channels.
pub(super) fn finish(process: &Process) {
    if process.is_idle_child() || process.has_ended.load(Ordering::SeqCst) {
        return;
    }
    for channel in process.runtime.channels() {
        if channel.subscription(Callback::OF_FLUSHES).is_some() && channel.flushes_on_exit.load(Ordering::Relaxed) {
            mpi::notice(Some(process.runtime));
            process.runtime.call_for_last_flush(&channel);
        }
        process.runtime.finish_callbacks(&channel);
    }
}
