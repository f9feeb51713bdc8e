//! Which arguments of a function of MPI say whom it waits for, and what a hook notes of them for `cali-status`.
//!
//! The reader takes the arguments from the hook's own frame, so a call on `MPI_COMM_WORLD` only sets a flag. For any other
//! communicator, the hook first has its peers translated. Only a thread that is in a call to MPI uses this.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Release;

use caliper_core::cpu::Frame;
use caliper_core::tls;

use super::peers::Listed;
use super::presence;
use super::published::{self, Request};
use super::shapes::{Among, Pattern, Shape};

/// The [detail](caliper_core::anchor::CurrentCall::detail) of a call that has C's arguments, and no communicator but
/// `MPI_COMM_WORLD`. Any greater number is the address of a `PeerList`.
pub(super) const IN_WORLD: usize = 1;

/// The numbers are positions of arguments in C. A tag follows its peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Awaited {
    Nothing,
    /// The source of what it receives or probes, and the destination of what it sends.
    Messages {
        communicator: u8,
        source: Option<u8>,
        destination: Option<u8>,
    },
    /// With `needs_all`, no rank can leave before all have entered.
    Collective {
        communicator: u8,
        root: Option<u8>,
        needs_all: bool,
    },
    /// All ranks of the world.
    Finalize,
    Requests {
        has_count: bool,
    },
    /// It makes a request for a message.
    NewRequest {
        request: u8,
        communicator: u8,
        peer: u8,
        sends: bool,
    },
    /// It makes another kind of request, perhaps at a known position.
    OtherRequest(Option<u8>),
}

/// How the names of the functions start that make a request, and whose shapes do not say so.
const OTHER_REQUESTS: [&str; 9] = [
    "Comm_idup",
    "Comm_iflush",
    "Buffer_iflush",
    "Session_iflush",
    "File_i",
    "Grequest_start",
    "Rput",
    "Rget",
    "Raccumulate",
];

impl Awaited {
    /// `name` lacks the prefix.
    pub fn of(name: &str, shape: Shape) -> Awaited {
        let (is_immediate, at) = (name.starts_with('I'), |position: usize| position as u8);
        let new = |request, envelope: super::shapes::Envelope, sends| Awaited::NewRequest {
            request: at(request),
            communicator: at(envelope.communicator),
            peer: at(envelope.peer),
            sends,
        };
        let is_of_neighbors = name.starts_with("Ineighbor") || name.starts_with("Neighbor") && name.ends_with("_init");
        match shape {
            _ if is_of_neighbors || OTHER_REQUESTS.iter().any(|start| name.starts_with(start)) => {
                Awaited::OtherRequest(None)
            }
            Shape::Transfer { sent: Some(sent), communicator, .. } if is_immediate => new(communicator + 1, sent, true),
            Shape::Transfer { sent, status, communicator } => Awaited::Messages {
                communicator: at(communicator),
                source: status.map(|_| at(communicator - 2)),
                destination: sent.map(|sent| at(sent.peer)),
            },
            Shape::Probe | Shape::Match { flag: None, .. } => {
                Awaited::Messages { communicator: 2, source: Some(0), destination: None }
            }
            Shape::Request { envelope, request, sends, .. } => new(request, envelope, sends),
            Shape::Exchange { received, .. } => Awaited::OtherRequest(Some(at(received.communicator + 1))),
            Shape::Matched { waits: false } => Awaited::OtherRequest(Some(4)),
            Shape::Collective { communicator, persists, .. } if persists || is_immediate => {
                Awaited::OtherRequest(Some(at(communicator + 1 + usize::from(persists))))
            }
            Shape::Collective { communicator, pattern, .. } => {
                let is_prefix = matches!(name, "Scan" | "Exscan");
                let needs_all = matches!(pattern, Pattern::Barrier | Pattern::AllToAll) && !is_prefix;
                let root = matches!(pattern, Pattern::OneToAll | Pattern::AllToOne).then(|| at(communicator - 1));
                Awaited::Collective { communicator: at(communicator), root, needs_all }
            }
            Shape::Create { among: Among::Parent, .. } => {
                Awaited::Collective { communicator: 0, root: None, needs_all: true }
            }
            Shape::Complete { has_count, .. } if name.starts_with("Wait") => Awaited::Requests { has_count },
            Shape::Finalize => Awaited::Finalize,
            _ => Awaited::Nothing,
        }
    }

    /// Whether it makes a request. Where any waiting for one is hooked, all of these must be.
    pub fn makes_request(self) -> bool {
        matches!(self, Awaited::NewRequest { .. } | Awaited::OtherRequest(_))
    }

    /// Before a call with C's arguments.
    #[inline(always)]
    pub fn before(self, arguments: &Frame) {
        let detail = match self {
            Awaited::Messages { communicator, .. } | Awaited::Collective { communicator, .. } => {
                let Some(shim) = presence::shim_if_up() else { return };
                let handle = arguments[communicator.into()];
                if shim.is_same(handle, shim.facts.world) { IN_WORLD } else { self.translate(handle, arguments) }
            }
            Awaited::Requests { .. } => IN_WORLD,
            _ => return,
        };
        if let Some(thread) = tls::thread() {
            thread.call.detail.store(detail, Release);
        }
    }

    #[inline(never)]
    fn translate(self, handle: usize, arguments: &Frame) -> usize {
        let shim = presence::shim_if_up().filter(|_| !tls::is_inside());
        let Some(listed) = shim.and_then(|shim| Listed::of(shim, handle)) else { return 0 };
        let peers = match self {
            Awaited::Messages { source, destination, .. } => [source, destination],
            Awaited::Collective { root, .. } => {
                listed.complete();
                [root, None]
            }
            _ => [None; 2],
        };
        peers.into_iter().flatten().for_each(|at| _ = listed.in_world(arguments[at.into()] as c_int));
        listed.address()
    }

    /// After one that has succeeded. Those whose shape is plain may have had Fortran's arguments.
    #[inline(always)]
    pub fn after(self, arguments: &Frame) {
        if self.makes_request() {
            self.note_request(arguments);
        }
    }

    #[inline(never)]
    fn note_request(self, arguments: &Frame) {
        let (Awaited::NewRequest { request, .. } | Awaited::OtherRequest(Some(request)), Some(shim)) =
            (self, presence::shim_if_up())
        else {
            return published::forget_requests();
        };
        let describe = || {
            let Awaited::NewRequest { communicator, peer: at, sends, .. } = self else { return None };
            let (handle, [peer, tag]) =
                (arguments[communicator.into()], [at, at + 1].map(|at| arguments[at.into()] as c_int));
            if peer < 0 || shim.is_same(handle, shim.facts.world) {
                return Some(Request { sends, peer, tag });
            }
            let rank = (!tls::is_inside()).then(|| Listed::of(shim, handle))??.in_world(peer)?;
            Some(Request { sends, peer: rank as c_int, tag })
        };
        // SAFETY: the call has put a request there.
        published::note_request(unsafe { shim.handle_at(arguments[request.into()]) } as u64, describe());
    }
}
