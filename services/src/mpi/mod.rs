//! MPI: the mpi and mpiflush services, and the way by which reports meet across ranks.
#![allow(unsafe_code, reason = "hooks, and calls to the shim")]

mod awaited;
mod board;
mod callers;
mod calls;
pub(crate) mod clocks;
mod communicators;
mod job;
mod lineage;
mod link;
pub(crate) mod meeting;
mod messages;
mod peers;
mod presence;
mod published;
pub(crate) mod reading;
mod requests;
mod roll_call;
mod sends;
mod sessions;
mod shapes;
mod shim;
mod table;
mod tool;
mod tracing;
pub(crate) mod traffic;
pub(crate) mod useful;
pub(crate) mod variables;
mod wrappers;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use caliper_core::{
    Attribute, Declaration, Description, Flush, RegionKind, Service, Setup, ThreadService, Topic, Unmeasured, settings,
};
use caliper_format::{Properties, Type, globals};
pub use clocks::expect_trace;
pub use link::Bytes;
pub(crate) use link::{attach, detach};
pub use meeting::{
    align_unless_meeting, expect_meeting, flush_among, leave_world, meet, meet_finally, names_communicators, notice,
    write_waiting,
};
pub use presence::{Events, has_other_ranks, watch, world};
pub(crate) use presence::{has_ended, has_only_sessions, is_loaded};
pub(crate) use table::Choice;
use table::{FUNCTIONS, Function};
pub use tool::Ranks;
pub use useful::is_expected;

pub use crate::report::across::is_of_world;
use tracing::{Attributes, Tracer};

use crate::ServiceSpec;

settings! { SETTINGS:
    INCLUDED = "CALI_MPI_WHITELIST", "", "The functions to measure, or all. If none of these settings is given, none is.";
    EXCLUDED = "CALI_MPI_BLACKLIST", "", "The functions to leave out.";
    TRACING = "CALI_MPI_MSG_TRACING", "false",
        "Takes a snapshot for each message and collective operation, with mpi.msg.*, mpi.coll.*, mpi.comm.* and mpi.call.id.";
    PATTERN = "CALI_MPI_MSG_PATTERN", "false",
        "Takes a snapshot with total.*.count, total.*.ranks and mpi.*.size at the end of each region of communication.";
    ALIGN = "CALI_MPI_ALIGN_CLOCKS", "true",
        "In the environment, for any trace: aligns the hosts' clocks by messages at the start and the end of MPI.";
    BOARD = "CALI_MPI_ROLL_CALL_DIRECTORY", "",
        "In the environment: a shared folder in which ranks find each other if their launcher has no name service. The default is the one that the job was started in.";
    SHIM = "CALI_MPI_SHIM", "", "In the environment, for the whole process: a shim to use in place of those of the build.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "mpi",
    description: "Makes each call to MPI a region with mpi.function, and traces messages.",
    settings: SETTINGS,
    create,
    own_events: &[FUNCTION],
    measures: &[
        FUNCTION,
        "mpi.msg.",
        "mpi.send.",
        "mpi.recv.",
        "mpi.coll.",
        "total.send.",
        "total.recv.",
        "total.coll.",
        "total.dest.",
        "total.src.",
    ],
    ..ServiceSpec::PLAIN
};

pub(crate) const FLUSH_SPEC: ServiceSpec = ServiceSpec {
    name: "mpiflush",
    description: "Writes the channel when MPI is finalized.",
    create: |_| Ok(Box::new(MpiFlush)),
    ..ServiceSpec::PLAIN
};

pub(crate) const FUNCTION: &str = "mpi.function";

/// A channel that has it makes its output with the other ranks, so that cannot wait for the exit.
pub static RANKS: Topic = Topic("a report across ranks");
/// A channel that has it is written when MPI is finalized.
pub static FINALIZE: Topic = Topic("the end of MPI");
static MESSAGES: Topic = Topic("the messages of MPI");

struct MpiFlush;

impl Service for MpiFlush {
    fn declare(&self) -> Declaration {
        Declaration::of_topics([&FINALIZE])
    }
}

struct Mpi {
    choice: Choice,
    traces: bool,
    /// Whether the calls are numbered. A profile shows the numbers only if its key has them.
    numbers_calls: bool,
    /// Whether the channel keeps a trace.
    is_in_trace: bool,
    /// `comm.region`, if its messages are summed.
    summed: Option<&'static Attribute>,
    /// If messages are wanted.
    attributes: Option<Arc<Attributes>>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, choice, traces) = (setup.runtime, Choice::new(setup.settings), setup.settings.flag(&TRACING));
    let summed = setup.settings.flag(&PATTERN).then_some(runtime.builtin.regions[RegionKind::Communication as usize]);
    let attributes = (traces || summed.is_some()).then(|| Arc::new(Attributes::new(runtime)));
    calls::ATTRIBUTE.get_or_init(|| {
        runtime.tree.create_attribute(FUNCTION.as_bytes(), Type::String, Properties::NESTED | Properties::THREAD, &[])
    });
    // A request may be completed by a function that is left out.
    let hooks =
        callers::hooks(|function| choice.has(function.number) || attributes.is_some() && !function.shape.is_plain());
    if !hooks.is_empty() {
        crate::code::watch(Some(runtime), &hooks)?;
    }
    let numbers_calls = traces && !crate::aggregate::is_all_that_keeps(setup);
    let is_in_trace = crate::trace::SPEC.is_in(setup);
    messages::WANTS_AGES.fetch_or(is_in_trace || summed.is_some(), Ordering::Relaxed);
    let service = Mpi { choice, traces, numbers_calls, is_in_trace, summed, attributes };
    service.change_demand(1);
    Ok(Box::new(service))
}

impl Mpi {
    fn change_demand(&self, change: isize) {
        let chosen =
            FUNCTIONS.iter().filter(|function| self.choice.has(function.number)).map(|function| &function.demand);
        chosen
            .chain(self.attributes.as_ref().map(|_| &messages::DEMAND))
            .for_each(|demand| _ = demand.fetch_add(change as usize, Ordering::Relaxed));
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        self.change_demand(-1);
    }
}

impl Service for Mpi {
    fn declare(&self) -> Declaration {
        let hears_hooks = self.attributes.is_some();
        Declaration { hears_hooks, ..Declaration::of_topics(hears_hooks.then_some(&MESSAGES)) }
    }

    fn describe(&self, flush: &Flush<'_>, description: &mut Description) {
        /// They never wait, and a trace leaves them out by default.
        const TRIVIAL: [&str; 4] = ["MPI_Comm_rank", "MPI_Comm_size", "MPI_Wtick", "MPI_Wtime"];
        let is_left_out =
            |function: &Function| !self.choice.has(function.number) && !TRIVIAL.contains(&&*function.name);
        if self.is_in_trace && flush.channel.has_resumed() {
            description.add_changing(globals::MPI_LACKS, "stretches".into());
        } else if self.is_in_trace && FUNCTIONS.iter().any(is_left_out) {
            description.add_changing(globals::MPI_LACKS, "functions".into());
        }
    }

    fn unmeasured(&self) -> Option<Unmeasured> {
        let cause = "the program has not been seen to start MPI";
        world().is_none().then(|| Unmeasured::new(SPEC.measures, cause))
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        let (attributes, choice, totals) =
            (self.attributes.clone()?, self.choice.clone(), self.summed.map(|region| (region.index, Vec::new())));
        let &Mpi { traces, numbers_calls, is_in_trace, .. } = self;
        let is_matched = traces && is_in_trace;
        Some(Box::new(Tracer {
            attributes,
            choice,
            traces,
            numbers_calls,
            is_matched,
            totals,
            call: None,
            counted: [None; 16],
        }))
    }
}
