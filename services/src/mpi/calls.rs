//! The hooks for the functions of MPI.
//!
//! One handler serves any function in any ABI. A call from Fortran is seen once: where its binding calls C if the
//! arguments matter, and else where the program calls the binding, since bindings call functions such as `MPI_Comm_size`
//! for their own ends too.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use caliper_core::cpu::{Frame, Next};
use caliper_core::{Attribute, CallContext, Ending, QuickMarks, Target, Which, tls};
use caliper_format::Value;

use super::presence::EVENTS;
use super::shapes::Shape;
use super::table::{FUNCTIONS, Function};
use super::useful::{self, Turn};
use crate::code::hooks::{Caller, Handler, Hook, Replacement};

/// `mpi.function`, once a channel wants it.
pub(super) static ATTRIBUTE: OnceLock<&'static Attribute> = OnceLock::new();

/// For each function, the hooks of the names that it can have.
static HOOKS: OnceLock<Vec<[OnceLock<Hook>; 4]>> = OnceLock::new();

/// A call on its way.
pub(super) struct Call<'a> {
    pub function: &'static Function,
    pub arguments: &'a mut Frame,
    hook: &'static Hook,
}

impl Call<'_> {
    #[inline(always)]
    pub fn proceed(&mut self) -> usize {
        self.hook.proceed(self.arguments)
    }
}

fn is_mpi(caller: &Caller<'_>) -> bool {
    caller.file.starts_with(b"mca_") || caller.file.starts_with(b"libmca_") || caller.defines("PMPI_Init")
}

fn is_binding(caller: &Caller<'_>) -> bool {
    ["pmpi_init_", "pmpi_init_f08_"].iter().any(|name| caller.defines(name))
}

/// The hooks of the functions that are `wanted`.
pub(super) fn hooks(wanted: impl Fn(&Function) -> bool) -> Vec<&'static Hook> {
    let all = HOOKS.get_or_init(|| FUNCTIONS.iter().map(|_| Default::default()).collect());
    let mut hooks = Vec::new();
    for Function { number, name, shape, arity, .. } in FUNCTIONS.iter().filter(|function| wanted(function)) {
        let handler: Handler = if name == "MPI_Pcontrol" { variadic } else { dispatch };
        let mut add = |spelling: usize, name: String, words: usize, is_for| {
            hooks.push(all[*number][spelling].get_or_init(|| {
                let mut hook = Hook::new(name.leak(), Replacement::Trampoline(handler, words));
                (hook.number, hook.is_for) = (*number, is_for);
                hook
            }));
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

fn dispatch(hook: &'static Hook, arguments: &mut Frame) -> Next {
    let mut call = Call { function: &FUNCTIONS[hook.number], arguments, hook };
    if call.function.shape.is_turn() {
        return Next::give(turn(&mut call));
    }
    let begun = begin(call.function);
    let timing = useful::start(call.function);
    let returned = super::messages::follow(&mut call);
    useful::stop(timing);
    end(begun);
    Next::give(returned)
}

/// Only a jump passes on any number of arguments, so the call is counted before it. MPI itself does nothing in it.
fn variadic(hook: &'static Hook, _: &mut Frame) -> Next {
    end(begin(&FUNCTIONS[hook.number]));
    Next::jump(hook.original())
}

#[cold]
fn turn(call: &mut Call<'_>) -> usize {
    let Some(events) = EVENTS.get().filter(|_| !tls::is_inside()) else { return call.proceed() };
    match call.function.shape {
        Shape::Init => {
            let (begun, timing, returned) = (begin(call.function), useful::start(call.function), call.proceed());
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
            let (timing, returned) = (useful::start(call.function), call.proceed());
            useful::stop(timing);
            return returned;
        }
        _ => (events.on_abort)(),
    }
    call.proceed()
}
