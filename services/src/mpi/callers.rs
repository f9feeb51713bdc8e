//! Which hook each object gets for each name of MPI, so that a call counts once on whatever way it takes.
//!
//! A call is measured at the first hook on its way, and read at the first that has C's arguments. A Fortran *binding*
//! passes calls on to C, and so does another *tool* of the profiling interface, which defines `MPI_Send` or `mpi_send_`
//! and calls `PMPI_Send` or `pmpi_send_`. Both also make calls for their own ends, which do not count. Where a call can
//! pass several hooks, its thread notes which function it is in.

use std::cell::Cell;
use std::mem::discriminant;
use std::sync::atomic::Ordering;

use caliper_core::cpu::{Frame, Next};
use caliper_core::lock::Lock;
use hashbrown::HashMap;

use super::awaited::Awaited;
use super::calls::{self, Call};
use super::table::{FUNCTIONS, Function, Symbol};
use super::wrappers::{self, Origin};
use crate::code::hooks::{Caller, Handler, Hook, MPI_FAMILY, Replacement};

#[derive(Clone, Copy)]
enum Current {
    Nothing,
    Call {
        function: &'static Function,
        is_read: bool,
    },
    /// A tool's own.
    Uncounted,
}

thread_local!(static CURRENT: Cell<Current> = const { Cell::new(Current::Nothing) });

/// If the call is left by `longjmp` or an exception, the note stays until the thread's next call from the program.
#[inline(always)]
fn during(current: &Cell<Current>, note: Current, act: impl FnOnce() -> usize) -> Next {
    let before = current.replace(note);
    let returned = act();
    current.set(before);
    Next::give(returned)
}

#[inline(always)]
fn count(current: &Cell<Current>, call: &mut Call<'_>) -> Next {
    during(current, Current::Call { function: call.function, is_read: !call.is_fortran() }, || calls::measure_any(call))
}

/// Lets a call go on that an earlier hook has counted, if it is one. A tool's `MPI_Init` may call `PMPI_Init_thread`.
#[inline(always)]
fn resume(current: &Cell<Current>, call: &mut Call<'_>) -> Option<Next> {
    let Current::Call { function, is_read } = current.get() else { return None };
    let is_same_turn = function.shape.is_turn() && discriminant(&function.shape) == discriminant(&call.function.shape);
    (function.number == call.function.number || is_same_turn).then(|| match is_read || call.is_fortran() {
        true => Next::give(call.proceed()),
        false => during(current, Current::Call { function, is_read: true }, || calls::read_any(call)),
    })
}

/// For a call of the program's that may pass further hooks.
fn first(hook: &'static Hook, arguments: &mut Frame) -> Next {
    CURRENT.with(|current| count(current, &mut Call::new(hook, arguments)))
}

/// For a call that may have passed another hook.
fn later(hook: &'static Hook, arguments: &mut Frame) -> Next {
    let call = &mut Call::new(hook, arguments);
    CURRENT.with(|current| match (resume(current, call), current.get()) {
        (Some(next), _) => next,
        (None, Current::Uncounted) => Next::give(call.proceed()),
        (None, _) => count(current, call),
    })
}

/// For a call from an object with a tool in it, which may hold the program too.
fn from_tool(hook: &'static Hook, arguments: &mut Frame) -> Next {
    let call = &mut Call::new(hook, arguments);
    CURRENT.with(|current| {
        let origin = |call: &Call<'_>| wrappers::origin(call.arguments.return_address(), call.function);
        // The program calls by these names, also from a callback inside another call.
        if !call.is_profiling() && origin(call) == Origin::Program {
            return count(current, call);
        }
        if let Some(next) = resume(current, call) {
            return next;
        }
        // No hook lies between the executable and the wrappers that it has itself.
        let is_of_program = |call: &Call<'_>| {
            let may_be_wrapped = !call.is_profiling() || wrappers::executable_wraps(call.function);
            call.function.shape.is_turn() || may_be_wrapped && origin(call) != Origin::OtherWrapper
        };
        if matches!(current.get(), Current::Nothing) && is_of_program(call) {
            count(current, call)
        } else {
            during(current, Current::Uncounted, || call.proceed())
        }
    })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Way {
    Straight,
    First,
    Later,
    FromTool,
}

fn is_mpi(object: &Caller<'_>) -> bool {
    object.file.starts_with(b"mca_") || object.file.starts_with(b"libmca_") || object.defines("PMPI_Init")
}

fn is_binding(object: &Caller<'_>) -> bool {
    ["pmpi_init_", "pmpi_init_f08_", "pmpir_init_f08_"].iter().any(|name| object.defines(name))
}

fn hook(name: &[u8], symbol: Symbol, way: Way) -> Option<&'static Hook> {
    type Made = HashMap<(Vec<u8>, Way), &'static Hook>;
    static MADE: Lock<Option<Made>> = Lock::new(None);
    let handler: Handler = match way {
        _ if symbol.function.name == "MPI_Pcontrol" => calls::variadic,
        Way::Straight => calls::dispatch,
        Way::First => first,
        Way::Later => later,
        Way::FromTool => from_tool,
    };
    let make = || {
        let name = String::from_utf8_lossy(name).into_owned().leak();
        let mut hook = Hook::new(name, Replacement::Trampoline(handler, symbol.words));
        hook.number = symbol.function.number;
        &*Box::leak(Box::new(hook))
    };
    Some(*MADE.unless_abandoned()?.get_or_insert_default().entry((name.to_vec(), way)).or_insert_with(make))
}

/// The executable comes first.
fn choose<'a>(caller: &Caller<'a>, names: &[&'a [u8]]) -> Vec<Option<&'static Hook>> {
    if is_mpi(caller) {
        return Vec::new();
    }
    let (symbols, in_binding) = (Vec::from_iter(names.iter().map(|name| Symbol::parse(name))), is_binding(caller));
    let has_tool = !in_binding && wrappers::find(caller, names, &symbols);
    let way = |name: &[u8], Symbol { function, is_fortran, is_profiling, .. }: Symbol| {
        let (shape, is_variadic) = (function.shape, function.name == "MPI_Pcontrol");
        let is_wrapped = || caller.callee(name).is_some_and(|callee| !is_mpi(&callee) && !is_binding(&callee));
        match () {
            () if in_binding => (!is_fortran && !shape.is_plain()).then_some(Way::Later),
            () if has_tool => {
                let hides_call = caller.is_executable() && wrappers::executable_wraps(function);
                let may_count = if is_profiling { !shape.is_plain() } else { !is_variadic || caller.is_executable() };
                (hides_call || may_count).then_some(Way::FromTool)
            }
            () if is_profiling => shape.is_turn().then_some(Way::Later),
            () if wrappers::are_in_executable() || is_wrapped() => Some(Way::First),
            () if is_fortran && !shape.is_plain() => None,
            () if shape.is_turn() || shape.is_of_session() => Some(Way::First),
            () => Some(Way::Straight),
        }
    };
    let choose_one = |(name, symbol): (&&[u8], &Option<Symbol>)| {
        let symbol = symbol.filter(|symbol| symbol.function.is_hooked.load(Ordering::SeqCst))?;
        hook(name, symbol, way(name, symbol)?)
    };
    names.iter().zip(&symbols).map(choose_one).collect()
}

/// The hooks of the functions that are `wanted`.
pub(super) fn hooks(wanted: impl Fn(&Function) -> bool) -> Vec<&'static Hook> {
    static LATEST: Lock<Option<&'static Hook>> = Lock::new(None);
    let Some(mut latest) = LATEST.unless_abandoned() else { return Vec::new() };
    let awaits_requests = FUNCTIONS.iter().any(|it| matches!(it.awaited, Awaited::Requests { .. }) && wanted(it));
    let is_needed = |function: &&Function| wanted(function) || awaits_requests && function.awaited.makes_request();
    let functions = Vec::from_iter(FUNCTIONS.iter().filter(is_needed));
    if functions.iter().filter(|function| !function.is_hooked.swap(true, Ordering::SeqCst)).count() > 0 {
        *latest = Some(Box::leak(Box::new(Hook::new(MPI_FAMILY, Replacement::Family(choose)))));
    }
    Vec::from_iter(latest.filter(|_| !functions.is_empty()))
}
