//! The kokkoslookup service: Kokkos's allocations as blocks of memory, and a snapshot for each `deep_copy`.

use std::sync::OnceLock;

use caliper_core::{
    Attribute, CallContext, Channel, Declaration, Flush, RecordSink, Runtime, Service, Setup, State, Topic,
};
use caliper_format::{Properties, Type, Value};

use super::kokkos;
use crate::memory::alloc::CLASS;
use crate::{Block, BlockChange, BlockNews, ServiceSpec};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "kokkoslookup",
    description: "Tells alloc and allocstats of Kokkos's views, with kokkos.space, and takes a snapshot with kokkos.size, kokkos.src.addr and kokkos.dst.addr for each deep_copy.",
    create,
    start_early: kokkos::offer,
    ..ServiceSpec::PLAIN
};

static MEMORY: Topic = Topic("the memory of Kokkos");

struct Known {
    runtime: &'static Runtime,
    space: &'static Attribute,
    /// `kokkos.dst.addr`, `kokkos.src.addr` and `kokkos.size`.
    of_copies: [&'static Attribute; 3],
}

static KNOWN: OnceLock<Known> = OnceLock::new();

struct KokkosLookup;

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, tree, properties) = (setup.runtime, setup.runtime.tree, Properties::SKIP_EVENTS | Properties::THREAD);
    KNOWN.get_or_init(|| {
        let class = [(tree.create_attribute(CLASS, Type::Bool, Properties::SKIP_EVENTS, &[]), true.into())];
        let address = |name| tree.create_attribute(name, Type::Addr, properties | Properties::AS_VALUE, &class);
        let size = tree.create_measurement("kokkos.size", Type::Uint, Properties::AGGREGATABLE);
        let space = tree.create_attribute(b"kokkos.space", Type::String, properties, &[]);
        Known { runtime, space, of_copies: [address(b"kokkos.dst.addr"), address(b"kokkos.src.addr"), size] }
    });
    kokkos::offer();
    Ok(Box::new(KokkosLookup))
}

impl Service for KokkosLookup {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&MEMORY])
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, _: &mut dyn RecordSink) {
        kokkos::warn_unless_tool(flush);
    }
}

fn is_wanted(channel: &Channel) -> bool {
    channel.plan.has(&MEMORY)
}

fn observe(act: impl FnOnce(&Known, &mut State)) {
    if let Some(known) = KNOWN.get() {
        known.runtime.observe(CallContext::Caller, |state| act(known, state));
    }
}

/// For Kokkos's callback: a block has been allocated in a memory space.
pub fn allocated(space: &[u8], label: &[u8], address: u64, size: u64) {
    observe(|known, state| {
        if state.is_wanted(&MEMORY) && address != 0 {
            let details = Some(state.node(None, known.space, Value::String(space)));
            let label = state.lasting(known.runtime.builtin.region, Value::String(label)).parts().2;
            let block = Block { label, size, element_size: 1, details, is_fresh: false };
            BlockNews { address, change: BlockChange::Comes(block) }.tell(state, is_wanted);
        }
    });
}

/// For Kokkos's callback: a block is about to be freed.
pub fn deallocated(address: u64) {
    observe(|_, state| BlockNews { address, change: BlockChange::Goes }.tell(state, is_wanted));
}

/// For Kokkos's callback: a `deep_copy` of so many bytes begins.
pub fn copying(destination: u64, source: u64, size: u64) {
    observe(|known, state| {
        let values = [Value::Addr(destination), Value::Addr(source), Value::Uint(size)];
        state.push_snapshot(is_wanted, known.of_copies.iter().map(|attribute| attribute.index).zip(values));
    });
}
