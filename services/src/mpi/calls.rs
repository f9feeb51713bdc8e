//! What the hooks for the functions of MPI do with a call. One handler serves any function in any ABI.
//!
//! A call has two parts here: it is *measured* as a region, and *read* for its messages, which takes C's arguments. Most
//! calls come straight from the program, to [`dispatch`]. [`callers`](super::callers) has the others.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use caliper_core::clock::Ticks;
use caliper_core::cpu::{Frame, Next};
use caliper_core::{Attribute, CallContext, Ending, QuickMarks, Target, Thread, Which, tls};
use caliper_format::Value;

use super::messages;
use super::presence::{self, EVENTS};
use super::sessions;
use super::shapes::Shape;
use super::table::{FUNCTIONS, Function};
use super::useful::{self, Timing, Turn};
use crate::code::hooks::Hook;

/// `mpi.function`, once a channel wants it.
pub(super) static ATTRIBUTE: OnceLock<&'static Attribute> = OnceLock::new();

/// A call on its way.
pub(super) struct Call<'a> {
    pub function: &'static Function,
    pub arguments: &'a mut Frame,
    hook: &'static Hook,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(hook: &'static Hook, arguments: &'a mut Frame) -> Self {
        Call { function: &FUNCTIONS[hook.number], arguments, hook }
    }

    #[inline(always)]
    pub fn proceed(&mut self) -> usize {
        self.hook.proceed(self.arguments)
    }

    /// Whether it is of the function's large-count form in C.
    #[inline]
    pub fn is_large(&self) -> bool {
        self.hook.name.ends_with("_c")
    }

    #[inline]
    pub fn is_fortran(&self) -> bool {
        self.hook.name.ends_with('_')
    }

    #[inline]
    pub fn is_profiling(&self) -> bool {
        self.hook.name.starts_with(['P', 'p'])
    }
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

/// Says that the calling thread is in a call until this is dropped.
struct Shown(Option<&'static Thread>);

impl Shown {
    #[inline(always)]
    fn begin(call: &Call<'_>, began: Ticks) -> Shown {
        Shown(tls::thread().inspect(|thread| thread.call.begin(&call.function.name, began, call.arguments)))
    }
}

impl Drop for Shown {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(thread) = self.0 {
            thread.call.end();
        }
    }
}

/// Ends a call's measuring, also if an error handler leaves the call by an exception.
struct Open(Option<&'static Attribute>, Option<Timing>);

impl Drop for Open {
    #[inline(always)]
    fn drop(&mut self) {
        useful::stop(self.1);
        end(self.0);
    }
}

#[inline(always)]
fn measure(call: &mut Call<'_>, go_on: impl FnOnce(&mut Call<'_>) -> usize) -> usize {
    let open = Open(begin(call.function), useful::start(call.function));
    let _shown = Shown::begin(call, open.1.map_or(0, Timing::began));
    go_on(call)
}

/// For a call that passes no other hook, of a function that neither starts nor ends anything.
pub(super) fn dispatch(hook: &'static Hook, arguments: &mut Frame) -> Next {
    Next::give(measure(&mut Call::new(hook, arguments), messages::follow))
}

/// Measures any call, and reads it unless it has Fortran's arguments.
#[inline]
pub(super) fn measure_any(call: &mut Call<'_>) -> usize {
    if call.function.shape.is_turn() { turn(call) } else { measure(call, read_any) }
}

/// Reads a call that is being measured, unless it has Fortran's arguments.
#[inline]
pub(super) fn read_any(call: &mut Call<'_>) -> usize {
    match call.function.shape {
        shape if call.is_fortran() && !shape.is_plain() || shape.is_turn() => call.proceed(),
        shape if shape.is_of_session() => session_turn(call),
        _ => messages::follow(call),
    }
}

/// Only a jump passes on any number of arguments, so the call is counted before it. MPI itself does nothing in it.
pub(super) fn variadic(hook: &'static Hook, _: &mut Frame) -> Next {
    end(begin(&FUNCTIONS[hook.number]));
    Next::jump(hook.original())
}

#[cold]
fn turn(call: &mut Call<'_>) -> usize {
    let Some(events) = EVENTS.get().filter(|_| !tls::is_inside()) else { return call.proceed() };
    match call.function.shape {
        Shape::Init => {
            sessions::before_start(false);
            let (begun, timing) = (begin(call.function), useful::start(call.function));
            let (_shown, returned) = (Shown::begin(call, tls::thread().map_or(0, Thread::now)), call.proceed());
            (events.on_turn)(false);
            useful::stop(timing);
            useful::note(Turn::Started);
            end(begun);
            return returned;
        }
        // The output is written inside it.
        Shape::Finalize => {
            useful::note(Turn::Ending);
            (events.on_turn)(true);
            end(begin(call.function));
            let _shown = Shown::begin(call, tls::thread().map_or(0, Thread::now));
            presence::before_finalize();
            let (timing, returned) = (useful::start(call.function), call.proceed());
            useful::stop(timing);
            return returned;
        }
        _ => (events.on_abort)(),
    }
    call.proceed()
}

#[cold]
fn session_turn(call: &mut Call<'_>) -> usize {
    let Some(events) = EVENTS.get().filter(|_| !tls::is_inside()) else { return call.proceed() };
    if matches!(call.function.shape, Shape::SessionFinalize) {
        return sessions::close(presence::loaded_shim(), call.arguments[0], || call.proceed());
    }
    sessions::before_start(true);
    let (handle, returned) = (call.arguments[2], call.proceed());
    if returned as std::ffi::c_int == 0 {
        tls::on_own_stack(|| presence::load_shim().map(|shim| sessions::add(shim, handle)));
        (events.on_turn)(false);
    }
    returned
}
