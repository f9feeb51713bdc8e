//! The hook of `pthread_create`. Each new thread gets a signal stack before the program's function runs on it.
//!
//! It takes no lock, since a handler of `fork` may wait for a thread that is just starting.

use std::ptr::NonNull;

use caliper_core::{CallContext, tls};

use super::signal_stack::{self, SignalStack};
use crate::code::hooks::{Caught, Demand, Hook, hook};

pub(crate) static HOOK: &Hook = hook!("pthread_create", create_thread);
/// Counts the services that want each thread to enter the runtime when it starts.
pub(crate) static ENTRY_DEMAND: Demand = Demand::new();

fn create_thread(mut call: Caught) -> usize {
    let Some(stack) = (!tls::is_inside()).then(|| tls::guarded(signal_stack::map)).flatten().flatten() else {
        return call.proceed();
    };
    // SAFETY: no other thread has the mapping yet.
    unsafe { (*stack.as_ptr()).start = [call.arguments[2], call.arguments[3]] };
    call.arguments[2..4].copy_from_slice(&[(run as *const ()).addr(), stack.as_ptr().expose_provenance()]);
    let error = call.proceed();
    if error as libc::c_int != 0 {
        signal_stack::release(stack.as_ptr().cast());
    }
    error
}

extern "C-unwind" fn run(stack: NonNull<SignalStack>) -> usize {
    // SAFETY: the mapping is this thread's, and has what the program gave to `pthread_create`.
    let (function, argument) = unsafe {
        let [function, argument] = (*stack.as_ptr()).start;
        (std::mem::transmute::<usize, extern "C-unwind" fn(usize) -> usize>(function), argument)
    };
    tls::guarded(|| signal_stack::take(stack));
    if ENTRY_DEMAND.exists() {
        crate::code::observe(CallContext::Caller, |_| ());
    }
    function(argument)
}
