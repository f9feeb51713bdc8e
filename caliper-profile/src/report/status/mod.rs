//! The status of a running job: a list of threads, as `cali-status` reads and writes it in JSON, and its text.
//!
//! `docs/status.md` describes the fields. Times are seconds, and sizes are bytes. A list may come from a file, so nothing
//! here relies on its fields agreeing with each other.

mod lines;
mod ranks;
mod rates;
mod waits;

pub use lines::{Detail, lines};
pub use ranks::RankSet;
pub use rates::{History, LoopRate, Paces, Rates};
use serde::{Deserialize, Serialize};
pub use waits::sentences;

/// What the kernel says of a thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It runs, or would if it had a CPU.
    #[default]
    Running,
    /// It is blocked.
    Waiting,
    /// It is blocked, and no signal can wake it, as on a file system that hangs.
    Uninterruptible,
    /// A signal or a debugger has stopped it.
    Stopped,
}

/// One thread at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Thread {
    /// The id of its process.
    pub pid: u32,
    /// Its own, which for the main thread is the same.
    pub tid: u32,
    /// In `MPI_COMM_WORLD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rank: Option<u32>,
    /// Outermost first.
    pub regions: Vec<String>,
    /// Its functions, innermost first.
    pub stack: Vec<String>,
    /// The call that it is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mpi: Option<MpiCall>,
    /// For each region: its open iteration.
    #[serde(default)]
    pub iterations: Vec<Option<i64>>,
    /// Since the innermost region, or its iteration, began.
    pub seconds: Option<f64>,
    /// For each function: `FILE:LINE`.
    #[serde(default)]
    pub lines: Vec<Option<String>>,
    /// How many of the first functions are inside a call to MPI, to the C library or to another runtime.
    #[serde(default)]
    pub library_frames: usize,
    /// See the type.
    #[serde(default)]
    pub state: State,
    /// The thread's name.
    #[serde(default)]
    pub name: String,
    /// The name of the program's file.
    #[serde(default)]
    pub program: String,
    /// The name of its host.
    #[serde(default)]
    pub host: String,
    /// It is the same for the ranks that were started together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The size of `MPI_COMM_WORLD`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// What its process has in memory.
    pub memory: Option<u64>,
    /// What it has done while it was watched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rates: Option<Rates>,
}

/// Which way a message goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the peer.
    Receive,
    /// To the peer.
    Send,
}

/// A message that a call may be waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Message {
    /// See the type.
    pub direction: Direction,
    /// A rank in `MPI_COMM_WORLD`, or `None` for any.
    pub peer: Option<u32>,
    /// `None` is any.
    pub tag: Option<i32>,
}

/// What the ranks in one collective operation have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Collective {
    /// Its members in `MPI_COMM_WORLD`.
    pub ranks: RankSet,
    /// Whether it is that communicator itself.
    pub is_world: bool,
    /// In `MPI_COMM_WORLD`, if the operation has one.
    pub root: Option<u32>,
    /// Whether no rank can leave the operation before all have entered it.
    pub needs_all: bool,
}

/// A call to MPI that is under way.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MpiCall {
    /// Its name in C.
    pub call: String,
    /// That of its only message, or of its only receive.
    pub peer: Option<u32>,
    /// The tag of that.
    pub tag: Option<i32>,
    /// Since it began. It is `None` unless the call is measured.
    pub seconds: Option<f64>,
    /// Of several, some may be complete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message>,
    /// Whether it has further ones, or other requests, of which nothing is known.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_others: bool,
    /// See the type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collective: Option<Collective>,
}

impl MpiCall {
    /// One of which only the name is known.
    pub fn named(call: String) -> MpiCall {
        MpiCall { call, ..MpiCall::default() }
    }

    /// For a list that has only the peer and the tag: the message that those stand for.
    pub fn add_only_message(&mut self) {
        let is_send = self.call.ends_with("end");
        let direction = if is_send { Direction::Send } else { Direction::Receive };
        if self.messages.is_empty()
            && self.peer.is_some()
            && (is_send || self.call.contains("ecv") || self.call.ends_with("robe"))
        {
            self.messages.push(Message { direction, peer: self.peer, tag: self.tag });
        }
    }

    /// Sets these fields, and the peer and the tag that follow from them.
    pub fn set_messages(&mut self, mut messages: Vec<Message>, has_others: bool) {
        messages.sort_unstable();
        messages.dedup();
        if let (
            [only] | [only @ Message { direction: Direction::Receive, .. }, Message { direction: Direction::Send, .. }],
            false,
        ) = (&messages[..], has_others)
        {
            (self.peer, self.tag) = (only.peer, only.tag);
        }
        (self.messages, self.has_others) = (messages, has_others);
    }
}
