//! The nest_threads service: a worker's outer context is the region that the main thread is in when the worker begins an
//! outermost one. So the main thread's marks cost no more than without it.
//!
//! Hooks on the functions that run a parallel region of OpenMP *pin* the main thread's region meanwhile, since that
//! thread takes part in the work and begins the same regions as the workers.
#![allow(unsafe_code, reason = "it passes the program's calls on")]

use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

use caliper_core::cpu::{Frame, Next};
use caliper_core::{
    Attribute, CallContext, Declaration, EventKind, Node, Notice, Runtime, Service, Thread, ThreadService, os, tls,
};
use caliper_format::{NodeId, Properties};

use crate::ServiceSpec;
use crate::code::hooks::{Demand, Hook, Share, trampolines};
use crate::runtimes::team::TEAMS;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "nest_threads",
    description: "Shows each worker's regions inside the region that the main thread was in when they began.",
    create: |setup| Ok(Box::new(Nesting { runtime: setup.runtime, _share: DEMAND.join(setup.runtime, HOOKS)? })),
    ..ServiceSpec::PLAIN
};

static DEMAND: Demand = Demand::new();
/// The main thread's state, or null until it has one.
static MAIN: AtomicPtr<Thread> = AtomicPtr::new(std::ptr::null_mut());
/// While the main thread runs a parallel region: the node in which it began that, or [`NO_REGION`]. Else 0.
static PINNED: AtomicU32 = AtomicU32::new(0);
const NO_REGION: u32 = u32::MAX;

struct Nesting {
    runtime: &'static Runtime,
    _share: Share,
}

impl Service for Nesting {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&TEAMS])
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Follower { runtime: self.runtime, main: None, followed: None }))
    }

    fn forked(&self) {
        PINNED.store(0, Ordering::Relaxed);
    }
}

struct Follower {
    runtime: &'static Runtime,
    /// For a worker: the main thread's id.
    main: Option<libc::pid_t>,
    /// The outer context that it has given to the thread, and the outermost region that it was for.
    followed: Option<[NodeId; 2]>,
}

impl Follower {
    fn regions_in(&self, tip: Option<&'static Node>) -> impl Iterator<Item = &'static Node> {
        let is_region = |node: &&Node| self.runtime.tree.attribute(node.attribute).has(Properties::NESTED);
        tip.into_iter().flat_map(Node::branch).filter(is_region)
    }

    /// Whether an outer context is not a team's, which goes first.
    fn may_replace(&self, shown: Option<&Node>) -> bool {
        shown.is_none_or(|outer| self.followed.is_some_and(|[given, _]| given == outer.id))
    }

    /// The outer context for an outermost region. A worker that has none is idle.
    fn follow(&mut self, region: Option<&Node>) -> Option<&'static Node> {
        let outer = region.and_then(|region| self.outside(region));
        self.followed = outer.zip(region).map(|(outer, region)| [outer.id, region.id]);
        outer
    }

    /// What lies outside a region that the worker begins.
    fn outside(&self, region: &Node) -> Option<&'static Node> {
        if let id @ 1.. = PINNED.load(Ordering::Acquire) {
            return self.runtime.tree.try_get(NodeId(id));
        }
        // SAFETY: a thread's state is never freed.
        let main = unsafe { MAIN.load(Ordering::Acquire).as_ref() }.filter(|main| main.id() == self.main)?;
        // The main thread may be at the same work, beside this thread and not around it.
        let innermost = main.innermost()?;
        innermost
            .branch()
            .filter(|other| other.value == region.value)
            .last()
            .map_or(Some(innermost), |same| same.parent)
    }
}

impl ThreadService for Follower {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        let main = os::main_thread_id();
        self.main = Some(main).filter(|_| thread.id() != Some(main));
        if let Some(main) = self.runtime.thread_with_id(main) {
            MAIN.store(std::ptr::from_ref(main).cast_mut(), Ordering::Release);
        }
    }

    fn outer_at_start(&mut self, thread: &Thread, shown: Option<&'static Node>) -> Option<&'static Node> {
        let region = self.regions_in(thread.innermost()).last();
        let is_same = self.followed.zip(region).is_some_and(|([_, known], region)| known == region.id);
        if self.main.is_none() || is_same || !self.may_replace(shown) { shown } else { self.follow(region) }
    }

    fn listens_to(&self, attribute: &Attribute, parent: Option<&'static Node>) -> bool {
        self.main.is_some()
            && attribute.has(Properties::NESTED)
            && !attribute.is_process_wide()
            && self.regions_in(parent).next().is_none()
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let event = notice.event;
        let is_outermost = |node: &&Node| self.listens_to(event.attribute, node.parent);
        let Some(region) = event.node.filter(is_outermost).filter(|_| self.may_replace(notice.outer)) else { return };
        notice.next_outer = Some(match event.kind {
            EventKind::End if self.regions_in(event.branch).nth(1).is_some() => return,
            _ if event.is_clipped => return,
            EventKind::End => self.follow(None),
            _ => self.follow(Some(region)),
        });
    }
}

/// The hook of a function that returns when its parallel region has ended.
fn pinned(hook: &'static Hook, frame: &mut Frame) -> Next {
    let is_main = |thread: &&Thread| DEMAND.exists() && std::ptr::eq(*thread, MAIN.load(Ordering::Relaxed));
    let is_pinned = tls::thread().filter(is_main).is_some_and(|main| {
        let region = main.innermost().map_or(NO_REGION, |node| node.id.0);
        PINNED.compare_exchange(0, region, Ordering::AcqRel, Ordering::Relaxed).is_ok()
    });
    let result = hook.proceed(frame);
    if is_pinned {
        PINNED.store(0, Ordering::Release);
    }
    Next::give(result)
}

/// LLVM's and Intel's function has three arguments, of which the second counts the others.
fn fork_call(hook: &'static Hook, frame: &mut Frame) -> Next {
    // SAFETY: the caller has passed so many.
    unsafe { frame.set_arity(3 + usize::try_from(frame[1] as i32).unwrap_or(0)) };
    pinned(hook, frame)
}

static HOOKS: &[&Hook] = trampolines! {
    "GOMP_parallel" 4 | "GOMP_parallel_reductions" 4 | "GOMP_parallel_sections" 5
        | "GOMP_parallel_loop_static" 8 | "GOMP_parallel_loop_dynamic" 8 | "GOMP_parallel_loop_guided" 8
        | "GOMP_parallel_loop_nonmonotonic_dynamic" 8 | "GOMP_parallel_loop_nonmonotonic_guided" 8
        | "GOMP_parallel_loop_runtime" 7 | "GOMP_parallel_loop_nonmonotonic_runtime" 7
        | "GOMP_parallel_loop_maybe_nonmonotonic_runtime" 7 => pinned;
    "__kmpc_fork_call" 3 => fork_call;
};
