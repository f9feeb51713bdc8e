//! The kokkostime service: the kernels, fences and regions of Kokkos as regions, with their `kernel_type`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use caliper_core::{
    Attribute, CallContext, Cause, Declaration, Flush, RecordSink, RegionKind, Runtime, Service, Setup, Target, log,
    process, warn,
};
use caliper_format::{Properties, Type, Value};

use crate::ServiceSpec;
use crate::code::definition;
use crate::library;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "kokkostime",
    description: "Makes each kernel, fence and profiling region of Kokkos a region, with kernel_type.",
    create,
    start_early: offer,
    ..ServiceSpec::PLAIN
};

/// With `kernel_type`.
static RUNTIME: OnceLock<(&'static Runtime, &'static Attribute)> = OnceLock::new();
static SERVICES: AtomicUsize = AtomicUsize::new(0);

/// Whether Kokkos has loaded this library as its tool.
pub static IS_TOOL: AtomicBool = AtomicBool::new(false);

crate::open_stack! {
    /// For each thing that Kokkos has begun: the name of its region, if it has got one.
    fn with_open of Option<Value<'static>>
}

/// The variables that name a tool, from release 3.7 on and before that.
const VARIABLES: [&str; 2] = ["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"];

/// Names this library as the tool of a Kokkos that has yet to start, unless the user has named another.
pub(super) fn offer() {
    let Some(file) = library::own_file() else { return };
    // A wrapper such as `timeout` has named this library too, without knowing which variable its child reads.
    let is_chosen = VARIABLES.iter().filter_map(std::env::var_os).any(|tool| tool != file)
        || process::arguments().iter().any(|argument| argument.starts_with(b"--kokkos-tools-lib"));
    if !is_chosen {
        // Later releases complain of the earlier variable.
        let is_early = definition("_ZN6Kokkos10initializeERKNS_22InitializationSettingsE").is_none()
            && definition("_ZN6Kokkos10initializeERiPPc").is_some();
        process::export_variable(VARIABLES[usize::from(is_early)], &file.to_string_lossy());
    }
}

struct Kokkos;

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, properties) = (setup.runtime, Properties::SKIP_EVENTS | Properties::THREAD);
    RUNTIME.get_or_init(|| (runtime, runtime.tree.create_attribute(b"kernel_type", Type::String, properties, &[])));
    SERVICES.fetch_add(1, Ordering::Relaxed);
    offer();
    Ok(Box::new(Kokkos))
}

impl Drop for Kokkos {
    fn drop(&mut self) {
        SERVICES.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Service for Kokkos {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        warn_unless_tool(flush);
    }
}

pub(super) fn warn_unless_tool(flush: &Flush<'_>) {
    if !IS_TOOL.load(Ordering::Relaxed)
        && matches!(flush.cause, Cause::Exit | Cause::Request | Cause::Finalize)
        && log::is_first(SPEC.name)
    {
        let ([new, old], file) = (VARIABLES, library::own_file().unwrap_or("libcaliper.so".into()));
        warn!(
            "{}: Kokkos has not loaded this library. Set {new}={}, or {old} before Kokkos 3.7",
            flush.channel.name,
            file.display()
        );
    }
}

/// For Kokkos's callbacks. `kind` is the `kernel_type`.
pub fn begin(kind: &str, name: &[u8]) {
    let begun = RUNTIME.get().filter(|_| SERVICES.load(Ordering::Relaxed) > 0).and_then(|&(runtime, kernel_type)| {
        runtime.observe(CallContext::Caller, |state| {
            let region = runtime.builtin.regions[RegionKind::Annotation as usize];
            state.begin(Target::Scope, kernel_type, kind.into());
            state.begin(Target::Scope, region, Value::String(name));
            state.lasting(region, Value::String(name))
        })
    });
    caliper_core::tls::guarded(|| {
        with_open(|open| {
            open.push(begun);
            Some(())
        })
    });
}

/// Ends what the thread has begun last.
pub fn end() {
    let name = caliper_core::tls::guarded(|| with_open(|open| open.pop()?)).flatten();
    if let Some((name, &(runtime, kernel_type))) = name.zip(RUNTIME.get()) {
        runtime.observe(CallContext::Caller, |state| {
            let region = state.node(None, runtime.builtin.regions[RegionKind::Annotation as usize], name);
            state.end_alone(region);
            state.end(Target::Scope, kernel_type, None);
        });
    }
}
