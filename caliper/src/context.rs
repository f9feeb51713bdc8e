//! Contexts: placing the work of a thread pool under the region that submitted it.

use std::marker::PhantomData;

use caliper_core::State;

use crate::lifecycle::{is_initialized, with_state};

/// The regions that were open on a thread at some moment. Take it where work is submitted, and enter it where that runs.
///
/// ```
/// caliper::region!("solve");
/// let context = caliper::Context::current();
/// let worker = std::thread::spawn(move || {
///     let _entered = context.enter();
///     caliper::region!("block"); // solve/block
/// });
/// worker.join().unwrap();
/// ```
///
/// It stays valid after those regions have ended, and any number of threads can be in it at once. The default lies
/// outside all regions.
#[derive(Clone, Debug, Default)]
pub struct Context(pub(crate) caliper_core::Context);

impl Context {
    /// That of the calling thread, or of the task that it is running.
    pub fn current() -> Context {
        Context(is_initialized().then(|| with_state(State::current_context)).flatten().unwrap_or_default())
    }

    /// Until the result is dropped, the calling thread's new regions and its time lie inside this context. The regions
    /// that it has open are set aside meanwhile.
    pub fn enter(&self) -> Entered {
        with_state(|state| state.enter_context(self.0.clone()));
        Entered(PhantomData)
    }
}

/// A [`Context`] that a thread is in, until this is dropped.
#[derive(Debug)]
#[must_use = "the context is left as soon as this is dropped"]
pub struct Entered(PhantomData<*const ()>);

impl Drop for Entered {
    fn drop(&mut self) {
        with_state(State::leave_context);
    }
}
