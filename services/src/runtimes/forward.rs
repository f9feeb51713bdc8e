//! The nvtx and roctx services: regions as the ranges that the vendors' own tools show.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::OnceLock;

use caliper_core::{Attribute, CallContext, Declaration, EventKind, Node, Notice, Service, Thread, ThreadService, os};
use caliper_format::{NodeId, Properties};

use super::nvtx;
use crate::ServiceSpec;
use crate::library::{Library, functions};

pub(crate) const NVTX: ServiceSpec = ServiceSpec {
    name: "nvtx",
    description: "Makes each region a range of NVTX.",
    create: |_| nvtx::attach().map(|()| Box::new(Forward { push: nvtx::push, pop: nvtx::pop }) as _),
    ..ServiceSpec::PLAIN
};

pub(crate) const ROCTX: ServiceSpec = ServiceSpec {
    name: "roctx",
    description: "Makes each region a range of ROCTx.",
    create: |_| roctx().map(|_| Box::new(Forward { push: push_roctx, pop: pop_roctx }) as _),
    ..ServiceSpec::PLAIN
};

functions! {
    struct Roctx {
        push = c"roctxRangePushA": fn(*const c_char) -> c_int;
        pop = c"roctxRangePop": fn() -> c_int;
    }
}

/// The library that rocprofv3 listens to, or else the earlier one.
fn roctx() -> Result<&'static Roctx, String> {
    static FUNCTIONS: OnceLock<Option<Roctx>> = OnceLock::new();
    let files = ["librocprofiler-sdk-roctx.so.1", "librocprofiler-sdk-roctx.so.0", "libroctx64.so.4"];
    let paths = || {
        let folder = std::env::var("ROCM_PATH").unwrap_or("/opt/rocm".to_owned());
        files.into_iter().flat_map(move |file| [file.to_owned(), format!("{folder}/lib/{file}")])
    };
    let found = FUNCTIONS.get_or_init(|| Library::open(paths()).and_then(Roctx::load));
    found.as_ref().ok_or_else(|| "neither librocprofiler-sdk-roctx nor libroctx64 was found: set ROCM_PATH".to_owned())
}

fn push_roctx(name: &CStr) {
    // SAFETY: it is a C string.
    roctx().into_iter().for_each(|roctx| _ = unsafe { (roctx.push)(name.as_ptr()) });
}

fn pop_roctx() {
    // SAFETY: a range is open.
    roctx().into_iter().for_each(|roctx| _ = unsafe { (roctx.pop)() });
}

#[derive(Clone, Copy)]
struct Forward {
    push: fn(&CStr),
    pop: fn(),
}

/// The vendors' tools know the calls to their own runtimes.
fn is_forwarded(attribute: &Attribute) -> bool {
    attribute.has(Properties::NESTED)
        && !attribute.has(Properties::SKIP_EVENTS)
        && !["rocm.", "cupti."].iter().any(|start| attribute.name.starts_with(start))
}

impl Service for Forward {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Ranges { tool: *self, owner: 0, open: Vec::new() }))
    }
}

struct Ranges {
    tool: Forward,
    /// The identity of the thread.
    owner: usize,
    /// The attributes and values of the regions that have been pushed.
    open: Vec<(NodeId, CString)>,
}

impl ThreadService for Ranges {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.owner = thread.identity();
    }

    fn listens_to(&self, attribute: &Attribute, _: Option<&'static Node>) -> bool {
        is_forwarded(attribute)
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let event = &notice.event;
        // A range can be pushed and popped only by its own thread.
        if !is_forwarded(event.attribute) || self.owner != os::thread_identity() {
            return;
        }
        let region =
            (event.attribute.id(), CString::new(event.value.to_string().replace('\0', " ")).unwrap_or_default());
        let ended = self
            .open
            .iter()
            .rposition(|open| if event.kind == EventKind::Set { open.0 == region.0 } else { *open == region });
        if let Some(depth) = ended.filter(|_| event.kind != EventKind::Begin) {
            // Ranges must nest, so those inside it go too, and come again.
            self.open[depth..].iter().for_each(|_| (self.tool.pop)());
            self.open.remove(depth);
            self.open[depth..].iter().for_each(|(_, name)| (self.tool.push)(name));
        }
        if event.kind != EventKind::End {
            (self.tool.push)(&self.open.push_mut(region).1);
        }
    }
}
