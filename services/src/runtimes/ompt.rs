//! The ompt service: the parallel regions, work and waiting of OpenMP, from a runtime that has the tools interface.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use caliper_core::settings::Sources;
use caliper_core::{
    Attribute, CallContext, Cause, Declaration, Flush, RecordSink, Runtime, Service, Setup, State, Target, Unmeasured,
    log, settings, warn,
};
use caliper_format::{Properties, Type, Value};

use super::team::{self, TEAMS, Team};
use crate::ServiceSpec;
use crate::library::{self, Library};

settings! { pub SETTINGS:
    USE = "CALI_USE_OMPT", "", "In the environment: true joins the OpenMP runtime for a recipe that comes after its start, and false never does.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "ompt",
    description: "Marks OpenMP's constructs with omp.parallel, omp.work and omp.sync, and its threads with omp.thread.id.",
    settings: SETTINGS,
    create,
    obstacle,
    own_events: &EVENTS,
    measures: &["omp."],
    ..ServiceSpec::PLAIN
};

/// The attributes that have events.
const EVENTS: [&str; 3] = ["omp.parallel", "omp.work", "omp.sync"];

/// By the number of the kind, from 1 on. Loops with a known schedule have numbers from 10 on.
const WORKS: [&str; 8] =
    ["loop", "sections", "single_executor", "single_other", "workshare", "distribute", "taskloop", "scope"];
const SYNCS: [&str; 10] = [
    "barrier",
    "barrier_implicit",
    "barrier_explicit",
    "barrier_implementation",
    "taskwait",
    "taskgroup",
    "reduction",
    "barrier_implicit_workshare",
    "barrier_implicit_parallel",
    "barrier_teams",
];
const SINGLE_EXECUTOR: c_int = 3;
const TASKLOOP: c_int = 7;
const TASKGROUP: c_int = 6;
/// The kinds of [`SYNCS`] that do not involve the whole team.
const NO_BARRIERS: [c_int; 3] = [5, TASKGROUP, 7];
const BEGIN: c_int = 1;
const END: c_int = 2;

struct Attributes {
    runtime: &'static Runtime,
    parallel: &'static Attribute,
    work: &'static Attribute,
    sync: &'static Attribute,
    thread_type: &'static Attribute,
    thread: &'static Attribute,
    threads: &'static Attribute,
}

/// Set once the runtime has been joined.
static ATTRIBUTES: OnceLock<Attributes> = OnceLock::new();
static SERVICES: AtomicUsize = AtomicUsize::new(0);
static HAS_DECLINED: AtomicBool = AtomicBool::new(false);

const WITHOUT_OMPT: &str =
    "GCC's OpenMP runtime has no interface for tools. Run with LLVM's in its place: LD_PRELOAD=libomp.so.5";

fn has_only_gcc_runtime() -> bool {
    crate::code::definition("GOMP_parallel").is_some() && crate::code::definition("__kmpc_fork_call").is_none()
}

/// Why the service cannot work in this process.
fn obstacle() -> Option<String> {
    let too_late =
        "the OpenMP runtime has started without this library. Start the recipe earlier, or set CALI_USE_OMPT=true";
    let cause =
        if HAS_DECLINED.load(Ordering::SeqCst) { too_late } else { has_only_gcc_runtime().then_some(WITHOUT_OMPT)? };
    Some(cause.to_owned())
}

struct Ompt {
    is_profile: bool,
    /// Whether a recipe's report says what is not measured.
    has_report: bool,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    obstacle().map_or(Ok(()), Err)?;
    // The runtime looks for `ompt_start_tool` among the global symbols, and Python or cali-run loads this library apart.
    library::own_file().and_then(|file| {
        Library::open_with(file.into_os_string().into_encoded_bytes(), libc::RTLD_NOLOAD | libc::RTLD_GLOBAL)
    });
    SERVICES.fetch_add(1, Ordering::SeqCst);
    let has_report = setup.settings.is_recipe && crate::report::SPEC.is_in(setup);
    Ok(Box::new(Ompt { is_profile: !crate::trace::SPEC.is_in(setup), has_report }))
}

impl Drop for Ompt {
    fn drop(&mut self) {
        SERVICES.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Service for Ompt {
    fn declare(&self) -> Declaration {
        Declaration::of_topics(self.is_profile.then_some(&TEAMS))
    }

    fn on_thread_flush(&self, state: &mut State) {
        team::leave_if_ended(state);
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        let is_due = !self.has_report
            && ATTRIBUTES.get().is_none()
            && matches!(flush.cause, Cause::Exit | Cause::Request | Cause::Finalize);
        if let Some(Unmeasured { cause, .. }) = self.unmeasured().filter(|_| is_due && log::is_first(SPEC.name)) {
            warn!("{}: OpenMP is not measured, because {cause}", flush.channel.name);
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        let unheard = "no OpenMP runtime has reported to this library. If the program uses OpenMP before the recipe \
                       starts, set CALI_USE_OMPT=true";
        Some(match ATTRIBUTES.get() {
            Some(_) => Unmeasured::new(
                &["omp.work"],
                "the OpenMP runtime has reported no work. It cannot see GCC's static loops",
            ),
            None => Unmeasured::new(SPEC.measures, if has_only_gcc_runtime() { WITHOUT_OMPT } else { unheard }),
        })
    }
}

/// `ompt_start_tool_result_t`.
#[repr(C)]
#[derive(Debug)]
pub struct Tool {
    initialize: extern "C" fn(
        unsafe extern "C" fn(*const c_char) -> Option<unsafe extern "C" fn(c_int, *const ()) -> c_int>,
        c_int,
        *mut u64,
    ) -> c_int,
    finalize: extern "C" fn(*mut u64),
    /// The runtime may write it.
    data: AtomicUsize,
}

/// The answer to `ompt_start_tool`. `start` gives the runtime, and is told whether to start that if it has not.
pub fn tool(start: impl FnOnce(bool) -> Option<&'static Runtime>) -> Option<&'static Tool> {
    static TOOL: Tool = Tool { initialize, finalize, data: AtomicUsize::new(0) };
    let (given, _) = Sources::new().resolve();
    let choice = given.is_set(&USE).then(|| given.flag(&USE));
    let runtime = start(choice == Some(true)).filter(|_| choice.unwrap_or(SERVICES.load(Ordering::SeqCst) > 0));
    HAS_DECLINED.store(runtime.is_none(), Ordering::SeqCst);
    let runtime = runtime?;
    let attribute = |name: &str, value_type, properties| {
        runtime.tree.create_attribute(name.as_bytes(), value_type, properties | Properties::THREAD, &[])
    };
    let (quiet, [parallel, work, sync]) = (Properties::UNALIGNED | Properties::SKIP_EVENTS, EVENTS);
    let construct = |name, value_type| {
        let attribute = attribute(name, value_type, Properties::DEFAULT);
        attribute.has_visits.store(false, Ordering::Relaxed);
        attribute
    };
    ATTRIBUTES.get_or_init(|| Attributes {
        runtime,
        parallel: construct(parallel, Type::Uint),
        work: construct(work, Type::String),
        sync: construct(sync, Type::String),
        thread_type: attribute("omp.thread.type", Type::String, quiet),
        thread: attribute("omp.thread.id", Type::Int, quiet),
        threads: attribute("omp.num.threads", Type::Int, quiet),
    });
    Some(&TOOL)
}

extern "C" fn initialize(
    look_up: unsafe extern "C" fn(*const c_char) -> Option<unsafe extern "C" fn(c_int, *const ()) -> c_int>,
    _: c_int,
    _: *mut u64,
) -> c_int {
    const SET_CALLBACK: &CStr = c"ompt_set_callback";
    let callbacks = [
        (1, on_thread_begin as *const ()),
        (3, on_parallel_begin as _),
        (4, on_parallel_end as _),
        (6, on_task_schedule as _),
        (7, on_implicit_task as _),
        (16, on_wait as _),
        (20, on_work as _),
        (23, on_sync as _),
    ];
    // SAFETY: each callback has the type that the specification gives to its number, or leaves out its last arguments.
    unsafe {
        look_up(SET_CALLBACK.as_ptr())
            .map(|set| callbacks.map(|(event, callback)| set(event, callback)))
            .is_some()
            .into()
    }
}

extern "C" fn finalize(_: *mut u64) {}

fn observe(act: impl FnOnce(&mut State, &Attributes)) {
    if let Some(attributes) = ATTRIBUTES.get() {
        attributes.runtime.observe(CallContext::Caller, |state| act(state, attributes));
    }
}

/// Ends a value, unless the end of the thread's team has done that.
fn end(state: &mut State, attribute: &'static Attribute) {
    if state.get(Target::Scope, attribute).is_some() {
        state.end(Target::Scope, attribute, None);
    }
}

extern "C" fn on_thread_begin(kind: c_int) {
    let name = ["initial", "worker", "other"].get((kind - 1) as usize).unwrap_or(&"unknown");
    observe(|state, attributes| state.set(Target::Scope, attributes.thread_type, (*name).into()));
}

/// An `ompt_data_t` of a parallel region.
type Region = Option<Arc<Team>>;

extern "C" fn on_parallel_begin(_: *mut c_void, _: *mut c_void, region: *mut Region, threads: c_uint) {
    observe(|state, attributes| {
        state.begin(Target::Scope, attributes.parallel, threads.into());
        // SAFETY: the word is the tool's.
        unsafe { region.write(Some(Team::form(state))) };
    });
}

extern "C" fn on_parallel_end(region: *mut Region) {
    observe(|state, attributes| {
        // SAFETY: the word is 0, or as the begin has left it. All threads have joined by now.
        if let Some(team) = unsafe { region.replace(None) } {
            team.end(state);
        }
        end(state, attributes.parallel);
    });
}

/// An `ompt_data_t` of a task: whether it is executing a `single`.
type Task = AtomicUsize;

/// Ends the task's `single`, if it is in one. Code from GCC never tells the runtime of that end.
fn end_single(task: Option<&Task>) {
    if let Some(task) = task.filter(|task| task.load(Ordering::Relaxed) != 0) {
        task.store(0, Ordering::Relaxed);
        observe(|state, attributes| {
            let single = state.node(None, attributes.work, WORKS[SINGLE_EXECUTOR as usize - 1].into());
            state.end_alone(single);
        });
    }
}

extern "C" fn on_implicit_task(
    edge: c_int,
    region: *const Region,
    task: Option<&Task>,
    threads: c_uint,
    index: c_uint,
    flags: c_int,
) {
    // That is the task of the whole program, whose region has no team, or that of one team in a league.
    let is_initial = flags & 1 != 0;
    if edge == END {
        end_single(task);
    }
    observe(|state, attributes| {
        if edge == END {
            team::leave_if_ended(state);
            let own = [attributes.thread, attributes.threads].into_iter().filter(|_| !is_initial);
            return own.for_each(|attribute| end(state, attribute));
        }
        // SAFETY: the region has begun, and cannot end before this task does.
        if let Some(Some(team)) = unsafe { region.as_ref() }.filter(|_| index > 0) {
            team.clone().join(state);
        }
        if !is_initial {
            state.begin(Target::Scope, attributes.threads, Value::Int(threads.into()));
            state.begin(Target::Scope, attributes.thread, Value::Int(index.into()));
        }
    });
}

fn mark(edge: c_int, name: &str, attribute: fn(&Attributes) -> &'static Attribute) {
    observe(|state, attributes| match edge {
        BEGIN => state.begin(Target::Scope, attribute(attributes), name.into()),
        END => {
            // A worker hears of the end of a region's last barrier only when the next region begins.
            team::leave_if_ended(state);
            end(state, attribute(attributes));
        }
        _ => {}
    });
}

extern "C" fn on_work(kind: c_int, edge: c_int, _: *mut c_void, task: Option<&Task>) {
    if edge == BEGIN && kind != TASKLOOP {
        end_single(task);
    }
    if let Some(task) = task.filter(|_| kind == SINGLE_EXECUTOR) {
        task.store((edge == BEGIN).into(), Ordering::Relaxed);
    }
    let other = if (10..=13).contains(&kind) { WORKS[0] } else { "UNKNOWN" };
    mark(edge, WORKS.get((kind - 1) as usize).unwrap_or(&other), |attributes| attributes.work);
}

extern "C" fn on_sync(kind: c_int, edge: c_int, _: *mut c_void, task: Option<&Task>) {
    if edge == BEGIN && !NO_BARRIERS.contains(&kind) {
        end_single(task);
    }
    if kind != TASKGROUP {
        mark(edge, SYNCS.get((kind - 1) as usize).unwrap_or(&"UNKNOWN"), |attributes| attributes.sync);
    }
}

/// The body of a task group is the program's own work, so only the wait at its end is marked.
extern "C" fn on_wait(kind: c_int, edge: c_int) {
    if kind == TASKGROUP {
        mark(edge, SYNCS[TASKGROUP as usize - 1], |attributes| attributes.sync);
    }
}

// The tasks that the thread has left for others, each by the address of its word, and with the wait that it was in.
thread_local!(static SUSPENDED: RefCell<Vec<(usize, Option<Value<'static>>)>> = const { RefCell::new(Vec::new()) });

/// A thread runs tasks while it waits. That is work, so the wait is interrupted for each.
extern "C" fn on_task_schedule(prior: *const Task, status: c_int, next: *const Task) {
    /// The states of a task that has yielded, and of one that has made way for another cause.
    const UNFINISHED: [c_int; 2] = [2, 7];
    observe(|state, attributes| {
        let _ = SUSPENDED.try_with(|suspended| {
            let mut suspended = suspended.borrow_mut();
            if let Some((_, wait)) = suspended.pop_if(|(task, _)| *task == next.addr()) {
                end(state, attributes.work);
                if let Some(wait) = wait {
                    state.begin(Target::Scope, attributes.sync, wait);
                }
            } else if UNFINISHED.contains(&status) && !next.is_null() {
                suspended.push((prior.addr(), state.get(Target::Scope, attributes.sync)));
                end(state, attributes.sync);
                state.begin(Target::Scope, attributes.work, "task".into());
            }
        });
    });
}
