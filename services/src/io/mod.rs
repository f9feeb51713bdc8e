//! The io service: a snapshot before and after each call that opens, reads, writes or closes. It shares its hooks with
//! the service `io_profile`.
#![allow(unsafe_code, reason = "hooks")]

mod arguments;
mod calls;
mod counting;
mod mounts;
pub(crate) mod profile;
mod streams;

use std::sync::OnceLock;

use caliper_core::{Attribute, Call, Declaration, Node, Service, Setup, Topic};
use caliper_format::{NodeId, Properties, Type};
use caliper_profile::overview::files::Operation;
use libc::c_int;

use crate::ServiceSpec;
use crate::code::hooks::{self, Demand, Share};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "io",
    description: "Takes a snapshot before and after each call for input and output, with io.region (read, write or metadata), io.filesystem, io.mount.point, and io.bytes.read or io.bytes.written.",
    create,
    obstacle: hooks::obstacle,
    measures: &["io.bytes.", REGION],
    ..ServiceSpec::PLAIN
};

pub(crate) const REGION: &str = "io.region";

static IO: Topic = Topic("input and output");
static DEMAND: Demand = Demand::new();
static ATTRIBUTES: OnceLock<Attributes> = OnceLock::new();

struct Attributes {
    region: &'static Attribute,
    filesystem: &'static Attribute,
    mount_point: &'static Attribute,
    /// By [`Operation`].
    bytes: [NodeId; 2],
    /// By [`Operation`]: the nodes for a call whose file is not known yet.
    nowhere: [&'static Node; 3],
}

struct Io(#[allow(dead_code, reason = "it counts until it is dropped")] Share);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let tree = setup.runtime.tree;
    ATTRIBUTES.get_or_init(|| {
        let text = |name: &str, properties| {
            tree.create_attribute(name.as_bytes(), Type::String, properties | Properties::THREAD, &[])
        };
        let region = text(REGION, Properties::DEFAULT);
        Attributes {
            region,
            filesystem: text("io.filesystem", Properties::SKIP_EVENTS),
            mount_point: text("io.mount.point", Properties::SKIP_EVENTS),
            bytes: ["io.bytes.read", "io.bytes.written"]
                .map(|name| tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id()),
            nowhere: Operation::ALL.map(|kind| tree.child(None, region.id(), kind.name().into())),
        }
    });
    let share = DEMAND.join(setup.runtime, &calls::shared())?;
    // While no service wanted them, the hooks did not see descriptors change.
    mounts::forget_all();
    Ok(Box::new(Io(share)))
}

impl Service for Io {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&IO])
    }
}

/// The descriptor may be another file from now on. A signal handler may call it.
fn forget(descriptor: c_int) {
    mounts::forget(descriptor);
    counting::forget_name(descriptor);
}

fn forget_all() {
    if DEMAND.exists() {
        mounts::forget_all();
    }
    counting::forget_names();
}

/// What a call has done.
#[derive(Clone, Copy, Default)]
struct Outcome {
    bytes: u64,
    /// The descriptor that it has opened.
    opened: Option<c_int>,
}

/// Lets a call on a descriptor go on, between two snapshots. `outcome` is asked only if any channel wants to know.
#[inline]
fn measured(
    proceed: impl FnOnce() -> usize,
    kind: Operation,
    descriptor: Option<c_int>,
    outcome: impl FnOnce(usize) -> Outcome,
) -> usize {
    let begun = DEMAND.observe(|state| {
        let attributes = ATTRIBUTES.get().filter(|_| state.is_wanted(&IO))?;
        let node = descriptor.map_or(&attributes.nowhere, |descriptor| mounts::nodes(descriptor, attributes, state))
            [kind as usize];
        Some((attributes, node, state.mark_call(&IO, Call { node, began: None, amount: None })))
    });
    let result = proceed();
    if let Some((attributes, node, began)) = begun.flatten() {
        DEMAND.observe(|state| {
            let Outcome { bytes, opened } = outcome(result);
            opened.into_iter().for_each(mounts::forget);
            let node = opened.map_or(node, |descriptor| mounts::nodes(descriptor, attributes, state)[kind as usize]);
            let amount = attributes.bytes.get(kind as usize).filter(|_| bytes > 0).map(|&id| (id, bytes));
            state.mark_call(&IO, Call { node, began: Some(began), amount });
        });
    }
    result
}
