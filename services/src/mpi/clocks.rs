//! Aligns the clocks of a job's hosts for its traces, by messages at the start and at the end of MPI.
//!
//! The *reference* is the time of day of rank 0 at the first alignment, from where it follows that rank's monotonic clock. An
//! alignment gives each rank a [`Reading`] of it. Readers take the offset from one, and the drift from two.
//!
//! The ranks' hosts are gathered at rank 0. The first ranks of the hosts then form a tree, in which a parent times round
//! trips to one child after the other, and keeps the shortest (Cristian's method). The other ranks of a host get its
//! reading as it is, once one round trip has shown that they have the same clock.
//!
//! No rank is sent anything before a [roll call](super::roll_call) has found all, and that at the start has a deadline.
//! At the end a rank waits only for those that are known to come. Only a thread that may call MPI aligns.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use caliper_core::clock::{Clock, Ticks, monotonic, paired_reading};
use caliper_core::lock::Lock;
use caliper_core::settings::{Settings, Sources};
use caliper_core::{Description, Flush, inform, process};
use caliper_format::globals;
use caliper_query::Position;
use serde::{Deserialize, Serialize};

use super::link::{Link, Pause};
use super::presence;
use super::roll_call::{self, Failure, Kind, RollCall, Stay};
use super::shim::Shim;

const FAN_OUT: usize = 16;
/// The most round trips to a host, and after how long a few will do.
const ROUND_TRIPS: u32 = 24;
const ENOUGH: (u32, Duration) = (4, Duration::from_millis(20));
/// At the start, an absent rank is waited for so long, and for so much longer for each rank of the job.
const ABSENT_AFTER: (Duration, Duration) = (Duration::from_secs(1), Duration::from_millis(1));

static IS_WANTED: AtomicBool = AtomicBool::new(false);
/// Its lock is held while a thread aligns.
static STAGE: Lock<Stage> = Lock::new(Stage::Due);
static READINGS: Lock<Vec<Reading>> = Lock::new(Vec::new());

enum Stage {
    Due,
    /// Not all ranks have come at the start.
    Missed,
    Linked(Aligner),
    Over,
}

/// One moment by a rank's clocks and by the reference. All but the ticks are nanoseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Reading {
    ticks: Ticks,
    monotonic: u64,
    reference: u64,
    /// By how much the reference can be off.
    error: u64,
}

impl Reading {
    /// The reference shortly after, at a time by the monotonic clock.
    fn reference_at(&self, monotonic: u64) -> u64 {
        self.reference.wrapping_add(monotonic.wrapping_sub(self.monotonic))
    }
}

/// The ranks of each host, by the hash of its name.
type Hosts = BTreeMap<u64, Vec<u32>>;

#[derive(Serialize, Deserialize)]
enum Note {
    Hosts(Hosts),
    Ping,
    /// The ticks and the monotonic time.
    Pong(Ticks, u64),
    /// With the ranks that are to get theirs from this one, by host. The first list has the others of its own.
    Aligned(Reading, Vec<Vec<u32>>),
}

struct Aligner {
    link: Link,
    clock: Clock,
    /// What children have sent for the coming alignment, which can overtake the last notes of the one before.
    gathered: Vec<Hosts>,
    /// Of rank 0: its first reading.
    origin: Option<Reading>,
}

impl Aligner {
    /// The next note from one rank or any, unless that is one of hosts. `wait` is called while there is none.
    fn receive(&mut self, rank: Option<u32>, mut wait: impl FnMut()) -> Option<(u32, Note)> {
        loop {
            match self.link.poll(rank) {
                Some((_, Some(Note::Hosts(hosts)))) => {
                    self.gathered.push(hosts);
                    return None;
                }
                Some((rank, note)) => return note.map(|note| (rank, note)),
                None => wait(),
            }
        }
    }

    fn now(&self) -> (Ticks, u64) {
        paired_reading(|| self.clock.now(), monotonic)
    }

    /// The hosts of this rank and of those below it in the tree of ranks.
    fn gather(&mut self) -> Hosts {
        let (position, mut pause) = (self.link.position, Pause::default());
        while self.gathered.len() < position.children().count() {
            self.receive(None, || pause.wait());
        }
        let host = foldhash::quality::FixedState::default().hash_one(process::System::now().host);
        let mut hosts = Hosts::from([(host, vec![position.rank])]);
        for (host, ranks) in self.gathered.drain(..).flatten() {
            hosts.entry(host).or_default().extend(ranks);
        }
        hosts
    }

    /// What rank 0 starts with.
    fn lead(&mut self, hosts: Hosts) -> (Reading, Vec<Vec<u32>>) {
        let (ticks, monotonic) = self.now();
        let day = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        let origin = *self.origin.get_or_insert(Reading { ticks, monotonic, reference: day, error: 0 });
        let mut hosts = Vec::from_iter(hosts.into_values());
        hosts.iter_mut().for_each(|ranks| ranks.sort_unstable());
        hosts.sort_unstable();
        hosts[0].remove(0);
        (Reading { ticks, monotonic, reference: origin.reference_at(monotonic), error: 0 }, hosts)
    }

    /// Answers the rank that aligns this one, until it has done so.
    fn follow(&mut self) -> (Reading, Vec<Vec<u32>>) {
        loop {
            let mut pause = Pause::default();
            match self.receive(None, || pause.wait()) {
                Some((rank, Note::Ping)) => self.link.post(rank, &Note::Pong(self.clock.now(), monotonic())),
                Some((_, Note::Aligned(reading, hosts))) => return (reading, hosts),
                _ => {}
            }
        }
    }

    fn pong(&mut self, rank: u32) -> (Ticks, u64) {
        let mut pause = Pause::default();
        loop {
            if let Some((_, Note::Pong(ticks, monotonic))) = self.receive(Some(rank), || pause.wait()) {
                return (ticks, monotonic);
            }
        }
    }

    /// A reading for another rank, from the shortest of some round trips.
    fn measure(&mut self, rank: u32, own: &Reading) -> Reading {
        let (start, mut best) = (Instant::now(), Reading { error: u64::MAX, ..*own });
        for _ in (0..ROUND_TRIPS).take_while(|&trip| trip < ENOUGH.0 || start.elapsed() < ENOUGH.1) {
            let sent = monotonic();
            self.link.post(rank, &Note::Ping);
            let ((ticks, theirs), returned) = (self.pong(rank), monotonic());
            let error = own.error + returned.saturating_sub(sent) / 2 + 1;
            if error < best.error {
                best =
                    Reading { ticks, monotonic: theirs, reference: own.reference_at(sent.midpoint(returned)), error };
            }
        }
        best
    }

    /// Passes a reading on to the other ranks of the host. Hosts may share a name, and a time namespace has its own clock.
    fn share(&mut self, ranks: &[u32], own: &Reading) {
        let sent = self.clock.now();
        ranks.iter().for_each(|&rank| self.link.post(rank, &Note::Ping));
        let answers = Vec::from_iter(ranks.iter().map(|&rank| (rank, self.pong(rank).0)));
        let meanwhile = sent..=self.clock.now();
        for (rank, ticks) in answers {
            let reading = if meanwhile.contains(&ticks) { *own } else { self.measure(rank, own) };
            self.link.post(rank, &Note::Aligned(reading, Vec::new()));
        }
    }

    fn align(&mut self) {
        let hosts = self.gather();
        let (own, hosts) = match self.link.position.parent() {
            Some(parent) => {
                self.link.post(parent, &Note::Hosts(hosts));
                self.follow()
            }
            None => self.lead(hosts),
        };
        if let Some((neighbours, others)) = hosts.split_first() {
            for part in others.chunks(others.len().div_ceil(FAN_OUT).max(1)) {
                let mut part = part.to_vec();
                let child = part[0].remove(0);
                let reading = self.measure(child, &own);
                self.link.post(child, &Note::Aligned(reading, part));
            }
            self.share(neighbours, &own);
        }
        let mut pause = Pause::default();
        while !self.link.has_sent_all() {
            pause.wait();
        }
        if let Some(mut readings) = READINGS.unless_abandoned() {
            readings.push(own);
        }
    }

    /// Holds the roll call with this number, and aligns the clocks if all ranks come.
    fn connect(shim: &'static Shim, world: Position, number: u64, stay: Stay) -> Option<Aligner> {
        let outcome = RollCall::new(Kind::Clocks, world, None, number).connect(shim, shim.facts.world, stay);
        match outcome {
            Err(Failure::Absent(rank)) => inform!("The clocks are not aligned, because rank {rank} has no trace"),
            Err(Failure::TooLate) => inform!("The clocks are not aligned, because not all ranks have come in time"),
            Err(failure) => inform!("The clocks of the ranks are not aligned, because {}", failure.reason()),
            Ok(_) => {}
        }
        let mut aligner = Aligner { link: outcome.ok()??, clock: Clock::best(), gathered: Vec::new(), origin: None };
        roll_call::withdraw(|kind| kind == Kind::Clocks);
        aligner.align();
        Some(aligner)
    }
}

/// Says that the process has settings, which may be those of a trace. [`notice`](super::notice) is due then.
pub fn expect_trace(settings: &Settings) {
    let services = settings.services();
    let is_trace = ["trace", "recorder"].iter().all(|name| services.iter().any(|own| own == name));
    if is_trace && Sources::new().resolve().0.flag(&super::ALIGN) {
        IS_WANTED.store(true, Ordering::SeqCst);
    }
}

/// A shim of the first release has no safe way to make a communicator while the program runs.
fn job() -> Option<(&'static Shim, Position)> {
    let job = presence::shim().filter(|_| IS_WANTED.load(Ordering::SeqCst)).zip(presence::world());
    job.filter(|(shim, world)| world.size > 1 && shim.names.is_some())
}

/// Aligns for the first time, once there is both MPI and a trace.
pub(super) fn align_first() {
    let Some((shim, world)) = job() else { return };
    let Some(mut stage) = STAGE.try_lock().filter(|stage| matches!(**stage, Stage::Due)) else { return };
    roll_call::announce(shim, world, Kind::Clocks);
    let patience = ABSENT_AFTER.0 + ABSENT_AFTER.1 * world.size;
    *stage =
        Aligner::connect(shim, world, 0, Stay::ToTheEnd(patience, 10 * patience)).map_or(Stage::Missed, Stage::Linked);
}

/// While MPI is being finalized: aligns for the last time. If a rank was late for the first, this one is the only one.
pub(super) fn align_last() {
    let Some((shim, world)) = job() else { return };
    let Some(mut stage) = STAGE.unless_abandoned() else { return };
    let aligner = match std::mem::replace(&mut *stage, Stage::Over) {
        Stage::Linked(mut aligner) => {
            aligner.align();
            Some(aligner)
        }
        Stage::Over => None,
        Stage::Due | Stage::Missed => {
            roll_call::announce(shim, world, Kind::Clocks);
            Aligner::connect(shim, world, 1, Stay::ToTheEnd(Duration::ZERO, Duration::MAX))
        }
    };
    if let Some(aligner) = aligner {
        aligner.link.close();
    }
}

/// Adds the readings to the globals of a trace, on the axis of its offsets.
pub(crate) fn describe(flush: &Flush<'_>, description: &mut Description) {
    let Some(readings) = presence::world().and_then(|_| READINGS.unless_abandoned()) else { return };
    let origin = flush.channel.plan.origin;
    let described = |&Reading { ticks, reference, error, .. }: &Reading| {
        let (sign, offset) = (if ticks < origin { "-" } else { "" }, flush.rate.nanoseconds(ticks.abs_diff(origin)));
        format!("{sign}{offset}:{reference}:{error}")
    };
    if !readings.is_empty() {
        let text = Vec::from_iter(readings.iter().map(described)).join(" ");
        description.add_changing(globals::CLOCK, text.as_str().into());
    }
}
