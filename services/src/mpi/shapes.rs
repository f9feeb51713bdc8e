//! Where the functions of MPI have what message tracing needs. The numbers are positions of arguments in C.

/// A datatype follows the count, and a tag the peer. In a partitioned operation, the number of partitions precedes it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope {
    pub count: usize,
    pub peer: usize,
    pub communicator: usize,
    pub is_partitioned: bool,
}

/// Which requests a call has completed.
#[derive(Clone, Copy, Debug)]
pub(super) enum Completed {
    All,
    /// The one whose index is here.
    Any(usize),
    /// The number is here, and the indexes follow.
    Some(usize),
}

/// The values of `mpi.coll.type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pattern {
    Barrier = 1,
    AllToAll,
    OneToAll,
    AllToOne,
}

/// Which ranks make a communicator together.
#[derive(Clone, Copy, Debug)]
pub(super) enum Among {
    /// All of the one that it is made from.
    Parent,
    /// Only its members, with the tag at this position.
    Members(usize),
    /// Two groups, each from a communicator of its own, with the tag at this position.
    Sides(usize),
    /// The members of one or two groups, with no communicator to start from.
    Groups,
}

/// How many bytes a rank gives to a collective operation.
#[derive(Clone, Copy, Debug)]
pub(super) enum Amount {
    /// A count, and a datatype.
    Once(usize, usize),
    ForEachPeer(usize, usize),
    /// An array of counts, and a datatype: the rank's own entry, or all.
    Own(usize, usize),
    Sum(usize, usize),
    /// Arrays of counts and of datatypes.
    TypedSum(usize, usize),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Shape {
    Plain,
    Init,
    Finalize,
    Abort,
    SessionInit,
    SessionFinalize,
    /// It sends, receives with this status, or both.
    Transfer {
        sent: Option<Envelope>,
        status: Option<usize>,
        communicator: usize,
    },
    /// It makes a request.
    Request {
        envelope: Envelope,
        request: usize,
        sends: bool,
        persists: bool,
    },
    /// It sends, and makes the request for a receive, which follows the communicator.
    Exchange {
        sent: Envelope,
        received: Envelope,
    },
    /// It finds a message on the communicator at 2.
    Match {
        flag: Option<usize>,
        message: usize,
    },
    /// It waits for a message on the communicator at 2, and has its status at 3.
    Probe,
    /// It makes a communicator, from the one at 0.
    Create {
        new: usize,
        among: Among,
    },
    /// It receives the message at 3, with a status or a request at 4.
    Matched {
        waits: bool,
    },
    Start {
        has_count: bool,
    },
    Free,
    Complete {
        has_count: bool,
        which: Completed,
        flag: Option<usize>,
        statuses: usize,
    },
    /// The communicator follows any root. The second amount holds with `MPI_IN_PLACE` for the first argument.
    Collective {
        pattern: Pattern,
        communicator: usize,
        amounts: Option<[Amount; 2]>,
        /// Whether it only makes a persistent request, which follows the communicator and an info.
        persists: bool,
    },
}

const COMMON: Envelope = Envelope { count: 1, peer: 3, communicator: 5, is_partitioned: false };
const PARTITIONED: Envelope = Envelope { count: 2, peer: 4, communicator: 6, is_partitioned: true };

impl Shape {
    /// By its name in `functions.txt`.
    pub fn named(name: &str) -> Shape {
        use Amount::{ForEachPeer, Once, Own, Sum, TypedSum};
        use Pattern::{AllToAll, AllToOne, OneToAll};
        let exchange = |communicator, status| Shape::Transfer {
            sent: Some(Envelope { communicator, ..COMMON }),
            status,
            communicator,
        };
        let complete = |has_count, which, flag, statuses| Shape::Complete { has_count, which, flag, statuses };
        let request = |envelope, request, sends, persists| Shape::Request { envelope, request, sends, persists };
        let begin_exchange = |count, peer, communicator| Shape::Exchange {
            sent: Envelope { communicator, ..COMMON },
            received: Envelope { count, peer, communicator, ..COMMON },
        };
        let persists = name.ends_with("_init");
        let either = |pattern, communicator, amounts| Shape::Collective {
            pattern,
            communicator,
            amounts: Some(amounts),
            persists,
        };
        let collective = |pattern, communicator, amount| either(pattern, communicator, [amount; 2]);
        match name {
            "init" => Shape::Init,
            "finalize" => Shape::Finalize,
            "abort" => Shape::Abort,
            "session_init" => Shape::SessionInit,
            "session_finalize" => Shape::SessionFinalize,
            "send" => exchange(5, None),
            "sendrecv" => exchange(10, Some(11)),
            "sendrecv_replace" => exchange(7, Some(8)),
            "recv" => Shape::Transfer { sent: None, status: Some(6), communicator: 5 },
            "isendrecv" => begin_exchange(6, 8, 10),
            "isendrecv_replace" => begin_exchange(1, 5, 7),
            "send_init" => request(COMMON, 6, true, true),
            "recv_init" => request(COMMON, 6, false, true),
            "irecv" => request(COMMON, 6, false, false),
            "psend_init" => request(PARTITIONED, 8, true, true),
            "precv_init" => request(PARTITIONED, 8, false, true),
            "mprobe" => Shape::Match { flag: None, message: 3 },
            "improbe" => Shape::Match { flag: Some(3), message: 4 },
            "mrecv" => Shape::Matched { waits: true },
            "imrecv" => Shape::Matched { waits: false },
            "start" => Shape::Start { has_count: false },
            "startall" => Shape::Start { has_count: true },
            "request_free" => Shape::Free,
            "wait" => complete(false, Completed::All, None, 1),
            "test" => complete(false, Completed::All, Some(1), 2),
            "waitall" => complete(true, Completed::All, None, 2),
            "testall" => complete(true, Completed::All, Some(2), 3),
            "waitany" => complete(true, Completed::Any(2), None, 3),
            "testany" => complete(true, Completed::Any(2), Some(3), 4),
            "waitsome" => complete(true, Completed::Some(2), None, 4),
            "barrier" | "barrier_init" => {
                Shape::Collective { pattern: Pattern::Barrier, communicator: 0, amounts: None, persists }
            }
            "bcast" | "bcast_init" => collective(OneToAll, 4, Once(1, 2)),
            "scatter" | "scatter_init" => collective(OneToAll, 7, Once(1, 2)),
            "scatterv" | "scatterv_init" => collective(OneToAll, 8, Sum(1, 3)),
            "gather" | "gather_init" => collective(AllToOne, 7, Once(1, 2)),
            "gatherv" | "gatherv_init" => collective(AllToOne, 8, Once(1, 2)),
            "reduce" | "reduce_init" => collective(AllToOne, 6, Once(2, 3)),
            "allreduce" | "allreduce_init" => collective(AllToAll, 5, Once(2, 3)),
            "reduce_scatter" | "reduce_scatter_init" => collective(AllToAll, 5, Own(2, 3)),
            "allgather" | "allgather_init" => either(AllToAll, 6, [Once(1, 2), Once(4, 5)]),
            "allgatherv" | "allgatherv_init" => either(AllToAll, 7, [Once(1, 2), Own(4, 6)]),
            "alltoall" | "alltoall_init" => either(AllToAll, 6, [ForEachPeer(1, 2), ForEachPeer(4, 5)]),
            "alltoallv" | "alltoallv_init" => either(AllToAll, 8, [Sum(1, 3), Sum(5, 7)]),
            "alltoallw" | "alltoallw_init" => either(AllToAll, 8, [TypedSum(1, 3), TypedSum(5, 7)]),
            "probe" => Shape::Probe,
            "create_group" => Shape::Create { new: 3, among: Among::Members(2) },
            "from_group" => Shape::Create { new: 4, among: Among::Groups },
            "from_groups" => Shape::Create { new: 7, among: Among::Groups },
            "intercomm_create" => Shape::Create { new: 5, among: Among::Sides(4) },
            _ => match name.strip_prefix("create_").and_then(|position| position.parse().ok()) {
                Some(new) => Shape::Create { new, among: Among::Parent },
                None => Shape::Plain,
            },
        }
    }

    /// Whether it starts or ends MPI.
    pub fn is_turn(self) -> bool {
        matches!(self, Shape::Init | Shape::Finalize | Shape::Abort)
    }

    /// Whether it takes part in sending a message, or in the life of a request that does.
    pub fn may_send(self) -> bool {
        matches!(
            self,
            Shape::Transfer { sent: Some(_), .. }
                | Shape::Request { sends: true, .. }
                | Shape::Exchange { .. }
                | Shape::Start { .. }
                | Shape::Free
        )
    }

    /// Whether it opens or closes a session.
    pub fn is_of_session(self) -> bool {
        matches!(self, Shape::SessionInit | Shape::SessionFinalize)
    }

    pub fn is_plain(self) -> bool {
        matches!(self, Shape::Plain)
    }
}
