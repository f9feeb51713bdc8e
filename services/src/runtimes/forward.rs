//! The nvtx, roctx and vtune services: regions as the ranges that the vendors' own tools show.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Arc, OnceLock};

use caliper_core::settings::split_list;
use caliper_core::{
    Attribute, CallContext, Declaration, EventKind, Node, Notice, Runtime, Service, Setup, Thread, ThreadService, os,
    settings,
};
use caliper_format::{Properties, Type, Value};

use super::{itt, nvtx};
use crate::library::{Library, functions};
use crate::{RegionFilter, ServiceSpec};

pub(crate) const NVTX: ServiceSpec = ServiceSpec {
    name: "nvtx",
    description: "Makes each region a range of NVTX.",
    create: |_| nvtx::attach().map(|()| Forward::of_all(|_, name| nvtx::push(name), |_| nvtx::pop())),
    ..ServiceSpec::PLAIN
};

pub(crate) const ROCTX: ServiceSpec = ServiceSpec {
    name: "roctx",
    description: "Makes each region a range of ROCTx.",
    create: |_| roctx().map(|_| Forward::of_all(|_, name| push_roctx(name), |_| pop_roctx())),
    ..ServiceSpec::PLAIN
};

settings! { VTUNE_SETTINGS:
    TRIGGERS = "CALI_VTUNE_BINDING_TRIGGER_ATTRIBUTES", "", "The string attributes whose values become tasks. Without any, those of regions do.";
    INCLUDE = "CALI_VTUNE_BINDING_INCLUDE_REGIONS", "", "A filter: only these regions become tasks.";
    EXCLUDE = "CALI_VTUNE_BINDING_EXCLUDE_REGIONS", "", "A filter: these regions do not become tasks.";
}

pub(crate) const VTUNE: ServiceSpec = ServiceSpec {
    name: "vtune",
    description: "Makes each region a task of Intel's ITT API, which VTune shows, with its attribute as the domain.",
    settings: VTUNE_SETTINGS,
    create: create_vtune,
    ..ServiceSpec::PLAIN
};

fn create_vtune(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    itt::attach()?;
    let listed = setup.settings.text(&TRIGGERS);
    let selection = Selection {
        attributes: split_list(listed, &[',']).chain(split_list(listed, &[',', ':'])).map(str::to_owned).collect(),
        needs_strings: true,
        include: RegionFilter::of_setting(setup, &INCLUDE),
        exclude: RegionFilter::of_setting(setup, &EXCLUDE),
    };
    Ok(Box::new(Forward { push: itt::begin_task, pop: itt::end_task, selection: Arc::new(selection) }))
}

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

#[derive(Clone)]
struct Forward {
    push: fn(&Attribute, &CStr),
    pop: fn(&Attribute),
    selection: Arc<Selection>,
}

impl Forward {
    fn of_all(push: fn(&Attribute, &CStr), pop: fn(&Attribute)) -> Box<dyn Service> {
        Box::new(Forward { push, pop, selection: Arc::default() })
    }
}

/// What is forwarded. The default is every region.
#[derive(Default)]
struct Selection {
    attributes: Vec<String>,
    needs_strings: bool,
    include: Option<RegionFilter>,
    exclude: Option<RegionFilter>,
}

impl Selection {
    fn has_attribute(&self, attribute: &Attribute) -> bool {
        // The vendors' tools know the calls to their own runtimes.
        let is_region = attribute.has(Properties::NESTED)
            && !["rocm.", "cupti."].iter().any(|start| attribute.name.starts_with(start));
        let is_chosen = if self.attributes.is_empty() { is_region } else { self.attributes.contains(&attribute.name) };
        is_chosen
            && !attribute.has(Properties::SKIP_EVENTS)
            && (!self.needs_strings || attribute.value_type == Type::String)
    }

    fn has_name(&self, name: &CStr) -> bool {
        let matches = |filter: &RegionFilter| filter.matches(name.to_bytes());
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}

impl Service for Forward {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Ranges { tool: self.clone(), owner: 0, open: Vec::new() }))
    }
}

struct Ranges {
    tool: Forward,
    /// The identity of the thread.
    owner: usize,
    /// The attributes and values of the regions that are open, also of those that the filters keep back.
    open: Vec<(&'static Attribute, CString)>,
}

fn range_name(value: Value<'_>) -> CString {
    CString::new(value.to_string().replace('\0', " ")).unwrap_or_default()
}

impl ThreadService for Ranges {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.owner = thread.identity();
    }

    fn listens_to(&self, attribute: &Attribute, _: Option<&'static Node>) -> bool {
        self.tool.selection.has_attribute(attribute)
    }

    /// A thread's ranges are those of the task that it runs.
    fn on_switch(&mut self, runtime: &Runtime, tip: Option<&'static Node>) {
        if self.owner != os::thread_identity() {
            return;
        }
        self.shown_from(0).rev().for_each(|(attribute, _)| (self.tool.pop)(attribute));
        let nodes = tip.into_iter().flat_map(Node::branch).map(|node| (runtime.tree.attribute(node.attribute), node));
        let chosen = nodes.filter(|(attribute, _)| self.tool.selection.has_attribute(attribute));
        self.open = chosen.map(|(attribute, node)| (attribute, range_name(node.value))).collect();
        self.open.reverse();
        self.show_from(0);
    }

    fn on_event(&mut self, notice: &mut Notice<'_>) {
        let event = &notice.event;
        // A range can be pushed and popped only by its own thread.
        if !self.tool.selection.has_attribute(event.attribute) || self.owner != os::thread_identity() {
            return;
        }
        let name = range_name(event.value);
        let ended = self.open.iter().rposition(|(attribute, open)| {
            attribute.id() == event.attribute.id() && (event.kind == EventKind::Set || *open == name)
        });
        if let Some(depth) = ended.filter(|_| event.kind != EventKind::Begin) {
            // Ranges must nest, so those inside it go too, and come again.
            self.shown_from(depth).rev().for_each(|(attribute, _)| (self.tool.pop)(attribute));
            self.open.remove(depth);
            self.show_from(depth);
        }
        if event.kind != EventKind::End {
            self.open.push((event.attribute, name));
            self.show_from(self.open.len() - 1);
        }
    }
}

impl Ranges {
    fn shown_from(&self, depth: usize) -> impl DoubleEndedIterator<Item = &(&'static Attribute, CString)> {
        self.open[depth..].iter().filter(|(_, name)| self.tool.selection.has_name(name))
    }

    fn show_from(&self, depth: usize) {
        self.shown_from(depth).for_each(|(attribute, name)| (self.tool.push)(attribute, name));
    }
}
