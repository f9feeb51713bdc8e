//! How ranks find out that all of them are inside the library at once, so that they can make a communicator.
//!
//! Invariant: **no call of ours can meet one of the program's, and no wait of ours is endless.** A rank may lack the
//! library, so until all are known to be here, none is sent anything: they only use the [`Board`]. Then they all call
//! `MPI_Comm_create_group`, with a tag that the program cannot match, and all later messages use that communicator.
//!
//! A rank *announces* a kind of report as soon as it has one. That tells a late rank, which is worth waiting for, from
//! an *absent* one. Each rank looks only at its neighbours in a tree, so the work for each does not grow with the job.
//!
//! A roll call has *rounds*. A rank posts `Ready` once its children have, and must then stay until the round has a
//! `Verdict`. To leave earlier it posts `Veto` and then looks for `Closing`, whereas the root posts `Closing` and then
//! looks for `Veto`. As in Dekker's algorithm, at least one sees the other, so no rank leaves a round that succeeds.
//!
//! Only a thread that may call MPI uses this.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::{os, tls};
use caliper_query::Position;

use super::board::{Board, Key, Store};
use super::link::{Link, Pause};
use super::shim::Shim;

const FAN_OUT: u32 = 16;

/// How long the root may take from `Closing` to its `Verdict`, which is two requests to the board.
const LONGEST_CLOSING: Duration = Duration::from_secs(120);

/// A late rank can still become absent, by finalizing MPI without the flush.
const RECHECK_AFTER: Duration = Duration::from_secs(5);

static BOARD: OnceLock<Option<Board>> = OnceLock::new();
/// The kinds that this rank has announced, and their keys.
static ANNOUNCED: Lock<Vec<(Kind, Key)>> = Lock::new(Vec::new());
/// What it has posted for roll calls that have failed, which late ranks have yet to see.
static LEFT: Lock<Vec<(Key, u32)>> = Lock::new(Vec::new());

/// What a rank has to have in order to take part.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// Any report of all ranks.
    World,
    /// The reports with this hash, for which the program names a communicator.
    Directed(u64),
    /// A trace, for which the ranks align their clocks.
    Clocks,
}

fn board() -> Option<&'static Board> {
    BOARD.get()?.as_ref()
}

pub(super) fn announce(shim: &'static Shim, world: Position, kind: Kind) {
    let Some(mut announced) = ANNOUNCED.unless_abandoned() else { return };
    if announced.iter().all(|(known, _)| *known != kind) {
        let key = Key::new((kind, world.rank));
        match BOARD.get() {
            Some(board) => _ = board.as_ref().map(|board| board.post(key, 0)),
            None => _ = BOARD.set(Board::open(shim, key)),
        }
        announced.push((kind, key));
    }
}

/// Makes this rank absent for the kinds that `is_over`.
pub(super) fn withdraw(is_over: impl Fn(Kind) -> bool) {
    if let Some((board, mut announced)) = board().zip(ANNOUNCED.unless_abandoned()) {
        announced.extract_if(.., |(kind, _)| is_over(*kind)).for_each(|(_, key)| board.remove(key, 0));
    }
}

/// Once the ranks have met for the last time.
pub(super) fn discard_announcements() {
    if let Some((board, mut announced)) = board().zip(ANNOUNCED.unless_abandoned()) {
        announced.drain(..).for_each(|(_, key)| board.discard(key, 0));
    }
}

/// At the end of the process: takes its keys from a board that would outlast the job. Unless MPI `is_finalized`, late ranks
/// have yet to see those of failed roll calls. Any thread may call.
pub(super) fn tidy(is_finalized: bool) {
    let Some(board @ Board::Folder(_)) = board() else { return };
    if let Some(mut announced) = ANNOUNCED.try_lock() {
        announced.drain(..).for_each(|(_, key)| board.remove(key, 0));
    }
    if let Some(mut left) = LEFT.try_lock().filter(|_| is_finalized) {
        left.drain(..).for_each(|(key, value)| board.remove(key, value));
    }
}

/// Why the ranks will never meet.
#[derive(Clone, Copy)]
pub(super) enum Failure {
    /// With its rank in `MPI_COMM_WORLD`.
    Absent(u32),
    TooLate,
    NoBoard,
    NoCommunicator,
}

impl Failure {
    pub fn reason(self) -> String {
        match self {
            Failure::Absent(rank) => format!("rank {rank} runs without this report"),
            Failure::TooLate => "not all of them have flushed".to_owned(),
            Failure::NoCommunicator => "MPI has no communicator left".to_owned(),
            Failure::NoBoard => {
                format!("their launcher has no name service for them, and {} cannot serve", super::BOARD.name)
            }
        }
    }
}

/// How long a rank stays.
#[derive(Clone, Copy)]
pub(super) enum Stay {
    /// So long, after which it can try again.
    For(Duration),
    /// Until all have come. It ends the roll call for all if a neighbour is absent after the first time, or has not come
    /// after the second.
    ToTheEnd(Duration, Duration),
}

#[derive(Clone, Copy, Hash)]
enum Entry {
    /// With the round and the rank.
    Ready(u32, u32),
    Veto(u32),
    Closing(u32),
    /// 1 if all are there, and else 0.
    Verdict(u32),
    /// There will be no further round. The value is the absent rank, if that is why.
    Cancelled,
}

pub(super) struct RollCall {
    topic: Key,
    kind: Kind,
    position: Position,
    /// The members' ranks in `MPI_COMM_WORLD`, unless they are all of them.
    members: Option<Vec<u32>>,
    round: u32,
    ready_children: usize,
    is_ready: bool,
    posted: Vec<(Key, u32)>,
    failure: Option<Failure>,
}

impl RollCall {
    /// The same `number` must not be used twice for the same kind and members.
    pub fn new(kind: Kind, position: Position, members: Option<Vec<u32>>, number: u64) -> RollCall {
        let (topic, posted) = (Key::new((kind, &members, number)), Vec::new());
        RollCall { topic, kind, position, members, round: 0, ready_children: 0, is_ready: false, posted, failure: None }
    }

    fn key(&self, entry: Entry) -> Key {
        Key::new((self.topic, entry))
    }

    fn post(&mut self, board: &impl Store, entry: Entry, value: u32) {
        self.posted.push((self.key(entry), value));
        board.post(self.key(entry), value);
    }

    fn children(&self) -> std::ops::Range<u32> {
        let first = self.position.rank.saturating_mul(FAN_OUT).saturating_add(1);
        first..first.saturating_add(FAN_OUT).min(self.position.size)
    }

    fn absent_neighbour(&self, board: &Board) -> Option<u32> {
        let parent = self.position.rank.checked_sub(1).map(|before| before / FAN_OUT);
        (self.children().skip(self.ready_children).chain(parent))
            .map(|rank| self.members.as_ref().map_or(rank, |members| members[rank as usize]))
            .find(|&rank| board.find(Key::new((self.kind, rank))).is_none())
    }

    /// Goes on from a round that has failed.
    fn next_round(&mut self, board: &impl Store) {
        let ready = self.key(Entry::Ready(self.round, self.position.rank));
        self.posted.extract_if(.., |(key, _)| *key == ready).for_each(|(key, value)| board.remove(key, value));
        (self.round, self.ready_children, self.is_ready) = (self.round + 1, 0, false);
        let failure = |rank| if rank == u32::MAX { Failure::TooLate } else { Failure::Absent(rank) };
        self.failure = self.failure.or_else(|| board.find(self.key(Entry::Cancelled)).map(failure));
    }

    /// Takes the steps that can be taken, and returns whether all are there.
    fn advance(&mut self, board: &impl Store) -> bool {
        while let Some(verdict) = board.find(self.key(Entry::Verdict(self.round))) {
            // A verdict in which this rank had no part is left from another program.
            if verdict == 1 && self.is_ready {
                return true;
            }
            self.next_round(board);
        }
        let round = self.round;
        if self.is_ready || self.failure.is_some() {
            return false;
        }
        let is_ready = |child: &u32| board.find(self.key(Entry::Ready(round, *child))).is_some();
        self.ready_children += self.children().skip(self.ready_children).take_while(is_ready).count();
        if self.ready_children < self.children().len() {
            return false;
        }
        if self.position.rank > 0 {
            self.is_ready = true;
            self.post(board, Entry::Ready(round, self.position.rank), 0);
            return false;
        }
        self.post(board, Entry::Closing(round), 0);
        let are_all_there = board.find(self.key(Entry::Veto(round))).is_none();
        self.post(board, Entry::Verdict(round), are_all_there.into());
        are_all_there
    }

    /// Ends the round, and returns whether it has succeeded after all.
    fn veto(&mut self, board: &Board) -> bool {
        let (round, start, mut pause) = (self.round, Instant::now(), Pause::default());
        self.post(board, Entry::Veto(round), 0);
        if board.find(self.key(Entry::Closing(round))).is_none() {
            self.post(board, Entry::Verdict(round), 0);
        } else {
            while start.elapsed() < LONGEST_CLOSING {
                match board.find(self.key(Entry::Verdict(round))) {
                    Some(1) if self.is_ready => return true,
                    Some(_) => break,
                    None => pause.wait(),
                }
            }
        }
        self.next_round(board);
        false
    }

    /// How long until it asks again. One server answers all ranks, so the more there are, the less often each asks. All wait
    /// for the few that still lack a child, so those count only the ranks before them.
    fn pause(&self, waited: Duration) -> Duration {
        let Position { rank, size } = self.position;
        let ranks = if self.is_ready { size } else { size.min(rank + FAN_OUT) };
        (waited / 4).clamp(Duration::from_micros(50) * ranks, Duration::from_micros(250) * ranks.saturating_add(200))
    }

    /// Returns whether all are there.
    fn attend(&mut self, shim: &Shim, stay: Stay) -> Result<bool, Failure> {
        // A shim of the first release has no other way under Hydra than to count on all ranks, as that release did.
        if board().is_none() && shim.names.is_none() {
            return Ok(matches!(stay, Stay::ToTheEnd(..)));
        }
        let (board, start) = (board().ok_or(Failure::NoBoard)?, Instant::now());
        let mut checked = None;
        while self.failure.is_none() {
            if self.advance(board) {
                return Ok(true);
            }
            let waited = start.elapsed();
            let failure = match stay {
                Stay::For(time) if waited >= time => return Ok(self.is_ready && self.veto(board)),
                Stay::ToTheEnd(_, limit) if waited >= limit => Some(Failure::TooLate),
                Stay::ToTheEnd(time, _)
                    if waited >= time && checked.is_none_or(|then| waited >= then + RECHECK_AFTER) =>
                {
                    checked = Some(waited);
                    self.absent_neighbour(board).map(Failure::Absent)
                }
                _ => None,
            };
            if let Some(failure) = failure {
                self.post(board, Entry::Cancelled, if let Failure::Absent(rank) = failure { rank } else { u32::MAX });
                // Others may have gone on to a later round before that.
                return if self.advance(board) || self.veto(board) {
                    Ok(true)
                } else {
                    Err(*self.failure.get_or_insert(failure))
                };
            }
            let until = Instant::now() + self.pause(waited);
            while let Some(rest) = until.checked_duration_since(Instant::now()) {
                // Another rank may be waiting for the rest of a message from this one.
                if let Some(names) = &shim.names {
                    // SAFETY: this thread may call MPI.
                    unsafe { (names.progress)() };
                }
                // The launcher's server needs a CPU too.
                tls::outside(|| os::sleep(rest.min(Duration::from_millis(2))));
            }
        }
        self.failure.map_or(Ok(false), Err)
    }

    /// A communicator with the ranks of the one that is given, if they all come.
    pub fn connect(&mut self, shim: &'static Shim, communicator: usize, stay: Stay) -> Result<Option<Link>, Failure> {
        let are_all_there = self.attend(shim, stay);
        let leave_keys = |_: &Failure| LEFT.lock().append(&mut self.posted);
        if !are_all_there.inspect_err(leave_keys)? {
            return Ok(None);
        }
        let link = Link::new(shim, communicator, self.position);
        // All ranks have read the verdict, or that call would not have returned.
        if let Some(board) = board() {
            self.posted.drain(..).for_each(|(key, value)| board.discard(key, value));
        }
        link.map(Some).ok_or_else(|| *self.failure.insert(Failure::NoCommunicator))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};
    use std::cmp::Reverse;
    use std::collections::{BinaryHeap, HashMap};

    use super::*;

    /// How long the one server takes for a request.
    const REQUEST: Duration = Duration::from_micros(10);

    #[derive(Default)]
    struct Server {
        keys: RefCell<HashMap<Key, u32>>,
        requests: Cell<u32>,
    }

    impl Server {
        fn answer<R>(&self, request: impl FnOnce(&mut HashMap<Key, u32>) -> R) -> R {
            self.requests.set(self.requests.get() + 1);
            request(&mut self.keys.borrow_mut())
        }
    }

    impl Store for Server {
        fn post(&self, key: Key, value: u32) -> bool {
            self.answer(|keys| keys.insert(key, value).is_none())
        }

        fn find(&self, key: Key) -> Option<u32> {
            self.answer(|keys| keys.get(&key).copied())
        }

        fn remove(&self, key: Key, _: u32) {
            self.answer(|keys| keys.remove(&key));
        }
    }

    /// For ranks that come within 10 ms: the root's requests, those of all, and when the last knows that all are there.
    fn simulate(size: u32) -> (u32, u32, Duration) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut calls =
            Vec::from_iter((0..size).map(|rank| RollCall::new(Kind::World, Position { rank, size }, None, 0)));
        let mut due =
            BinaryHeap::from_iter((0..size).map(|rank| Reverse((Duration::from_micros(random.u64(..10_000)), rank))));
        let (server, mut now, mut of_root) = (Server::default(), Duration::ZERO, 0);
        while let Some(Reverse((time, rank))) = due.pop() {
            let (call, before) = (&mut calls[rank as usize], server.requests.get());
            let (is_done, requests) = (call.advance(&server), server.requests.get() - before);
            now = now.max(time) + REQUEST * requests;
            of_root += if rank == 0 { requests } else { 0 };
            due.extend((!is_done).then(|| Reverse((now + call.pause(now), rank))));
            assert!(!is_done || server.keys.borrow().len() > size as usize, "one has left early");
        }
        (of_root, server.requests.get(), now)
    }

    #[test]
    fn the_requests_of_a_rank_do_not_grow_with_the_job() {
        for size in [100, 10_000, 100_000] {
            let (of_root, all, time) = simulate(size);
            println!("{size} ranks: {of_root} requests of the root, {all} of all, {time:.2?}");
            assert!(of_root < 100 && all < 12 * size);
            // That is what a flush waits.
            assert!(time < Duration::from_secs(10));
        }
    }
}
