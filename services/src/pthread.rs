//! The pthread service: says in each snapshot which thread it is of.

use caliper_core::{Attribute, Declaration, Runtime, Service, Setup, State, Target, Thread, os, settings};
use caliper_format::{NodeId, Properties, Type, Value};

use crate::ServiceSpec;
use crate::code::hooks::Share;
use crate::interpose::threads;

settings! { SETTINGS:
    MAIN_ONLY = "CALI_PTHREAD_MAIN_ONLY", "false",
        "allocstats, overhead and thread_statistics count only the main thread, and give their records pthread.is_master.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "pthread",
    description: "Sets pthread.id and pthread.is_master on each thread, when it starts.",
    settings: SETTINGS,
    create,
    own_events: &[ID],
    ..ServiceSpec::PLAIN
};

const ID: &str = "pthread.id";
const IS_MASTER: &str = "pthread.is_master";

struct Pthread {
    id: &'static Attribute,
    is_master: &'static Attribute,
    _share: Share,
}

fn attribute(runtime: &Runtime, name: &str, value_type: Type, properties: Properties) -> &'static Attribute {
    let properties = properties | Properties::THREAD | Properties::UNALIGNED;
    runtime.tree.create_attribute(name.as_bytes(), value_type, properties, &[])
}

fn id(runtime: &Runtime) -> &'static Attribute {
    attribute(runtime, ID, Type::Uint, Properties::DEFAULT)
}

fn is_master(runtime: &Runtime) -> &'static Attribute {
    attribute(runtime, IS_MASTER, Type::Bool, Properties::SKIP_EVENTS)
}

/// If only the main thread counts, the node that says of a record that it is that thread's.
pub(crate) fn only(setup: &Setup<'_>) -> Option<NodeId> {
    let node = || setup.runtime.tree.child(None, is_master(setup.runtime).id(), true.into()).id;
    (SPEC.is_in(setup) && setup.settings.flag(&MAIN_ONLY)).then(node)
}

/// The same node for a record of the thread with this id, if that is the main one and snapshots say so.
pub(crate) fn if_main(runtime: &Runtime, thread: libc::pid_t) -> Option<NodeId> {
    let attribute = runtime.tree.find_attribute(IS_MASTER.as_bytes()).filter(|_| thread == os::main_thread_id())?;
    Some(runtime.tree.child(None, attribute.id(), true.into()).id)
}

/// The same for any thread, with its `pthread.id` too.
pub(crate) fn identity(runtime: &Runtime, thread: &Thread) -> NodeId {
    let is_main = thread.id() == Some(os::main_thread_id());
    let outer = runtime.tree.child(None, is_master(runtime).id(), is_main.into());
    runtime.tree.child(Some(outer), id(runtime).id(), Value::Uint(thread.identity() as u64)).id
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    Ok(Box::new(Pthread {
        id: id(setup.runtime),
        is_master: is_master(setup.runtime),
        _share: threads::ENTRY_DEMAND.join(setup.runtime, &[threads::HOOK])?,
    }))
}

impl Service for Pthread {
    fn declare(&self) -> Declaration {
        Declaration::default()
    }

    fn on_thread_activate(&self, state: &mut State) {
        let Some(id) = state.thread().id() else { return };
        let is_master = id == os::main_thread_id();
        for (attribute, value) in
            [(self.is_master, is_master.into()), (self.id, Value::Uint(state.thread().identity() as u64))]
        {
            if state.get(Target::Scope, attribute) != Some(value) {
                state.set(Target::Scope, attribute, value);
            }
        }
    }
}
