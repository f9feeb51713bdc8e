//! The io service: a snapshot before and after each call that opens, reads, writes or closes.
#![allow(unsafe_code, reason = "hooks")]

mod calls;
mod mounts;

use std::sync::OnceLock;

use caliper_core::{Attribute, Call, Declaration, Node, Service, Setup, Topic};
use caliper_format::{NodeId, Properties, Type};
use libc::c_int;

use crate::ServiceSpec;
use crate::code::hooks::{self, Caught, Demand, Share};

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
    /// By [`Kind`].
    bytes: [NodeId; 2],
    /// By [`Kind`]: the nodes for a call whose file is not known yet.
    nowhere: [&'static Node; 3],
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Write,
    Metadata,
}

const REGIONS: [&str; 3] = ["read", "write", "metadata"];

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
            nowhere: REGIONS.map(|name| tree.child(None, region.id(), name.into())),
        }
    });
    let share = DEMAND.join(setup.runtime, &calls::all())?;
    // While no service wanted them, the hooks did not see descriptors change.
    mounts::forget_all();
    Ok(Box::new(Io(share)))
}

impl Service for Io {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&IO])
    }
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
fn measured(call: Caught, kind: Kind, descriptor: Option<c_int>, outcome: impl FnOnce(usize) -> Outcome) -> usize {
    let begun = DEMAND.observe(|state| {
        let attributes = ATTRIBUTES.get().filter(|_| state.is_wanted(&IO))?;
        let node = descriptor.map_or(&attributes.nowhere, |descriptor| mounts::nodes(descriptor, attributes, state))
            [kind as usize];
        Some((attributes, node, state.mark_call(&IO, Call { node, began: None, amount: None })))
    });
    let result = call.proceed();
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
