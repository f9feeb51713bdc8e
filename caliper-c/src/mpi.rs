//! Reports that the program flushes with a communicator of MPI.

use std::ffi::{c_int, c_void};

use caliper::guarded;

use crate::convert::{Id, Sink, channel, send};

#[unsafe(no_mangle)]
pub extern "C" fn cali_mpi_init() {
    caliper::init();
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_names_communicators() -> c_int {
    caliper_services::mpi::names_communicators();
    0
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_leave_world(id: Id, communicator: Option<&usize>) -> c_int {
    // SAFETY: the caller has a communicator, if it gives one.
    guarded(|| channel(id).is_some_and(|channel| unsafe { channel.leave_world(communicator.copied()) }))
        .unwrap_or(false)
        .into()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_flush_among(id: Id, communicator: usize, sink: Sink, context: *mut c_void) {
    // SAFETY: the caller has a communicator, and a function that takes its context.
    unsafe {
        let text = guarded(|| channel(id).map(|channel| channel.flush_among(communicator, sink.is_some())));
        send(sink, context, &text.flatten().unwrap_or_default());
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_meets_ranks(set: Option<&crate::channel::ConfigSet>) -> c_int {
    let mut sources = caliper_core::settings::Sources::new();
    let meets = || {
        set.into_iter().flatten().for_each(|(name, value)| sources.set(name, value));
        caliper_services::meets_ranks(&std::mem::take(&mut sources).as_set())
    };
    guarded(meets).unwrap_or(false).into()
}
