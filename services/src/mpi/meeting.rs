//! How the ranks' shares of a report meet, whichever ranks flush and whenever they do.
//!
//! A *job* is one flush of one report, with the same name on all ranks. A rank that joins a job tells its neighbours in
//! the tree, merges its children's data into its own share, and passes that up. The root writes, and word of that goes
//! down. No step waits, so a rank can go back to the program and take the rest at a later flush. When MPI is finalized,
//! each rank joins every job that it hears of, and stays until all ranks' own jobs are done.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::{Cause, Channel, Runtime, log, tls, warn};
use serde::{Deserialize, Serialize};

use super::link::{Bytes, Link, Pause};
use super::presence;
use crate::report::across::{self, JobName, Share};
use crate::report::gathering::Gathering;

/// After so long, a rank says what it waits for.
const REMARK_AFTER: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
enum Note {
    /// With the report's plan, so that a rank which lacks the report can still merge for others, and the number of the
    /// latest earlier flush that has cleared any rank's buffers.
    Joined(String, u64),
    Data(Bytes),
    Done {
        is_written: bool,
    },
}

#[derive(Default)]
struct Job {
    plan: String,
    cleared: u64,
    share: Option<Share>,
    /// From when this rank joins until it has passed that on.
    gathering: Option<Gathering>,
    has_joined: bool,
    has_told: bool,
    /// What children have sent, until it is their turn.
    arrived: BTreeMap<u32, Bytes>,
    merged: usize,
    is_written: Option<bool>,
}

struct Meeting {
    link: Link,
    jobs: BTreeMap<JobName, Job>,
}

/// The shares that flushes have made, and no meeting has yet.
static WAITING: Lock<Vec<Share>> = Lock::new(Vec::new());
static OF_WORLD: Lock<Option<Meeting>> = Lock::new(None);
/// How many reports have been made for all of `MPI_COMM_WORLD`.
static REPORTS: AtomicIsize = AtomicIsize::new(0);
static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
static NAMES_COMMUNICATORS: AtomicBool = AtomicBool::new(false);

/// Whether a flush has gone back to the program while `MPI_COMM_WORLD` was still being copied.
pub(super) static IS_CONNECTING: AtomicBool = AtomicBool::new(false);

pub(crate) fn count_reports(change: isize) {
    REPORTS.fetch_add(change, Ordering::SeqCst);
}

/// Says that the process has read a config with a report across ranks, which others may start although it does not.
pub fn expect_meeting() {
    IS_EXPECTED.store(true, Ordering::SeqCst);
}

/// Says that the program chooses communicators for its reports, so that reading a config tells nothing of other ranks.
pub fn names_communicators() {
    NAMES_COMMUNICATORS.store(true, Ordering::SeqCst);
}

pub(crate) fn offer(share: Share) {
    WAITING.unless_abandoned().into_iter().zip([share]).for_each(|(mut waiting, share)| waiting.push(share));
}

impl Job {
    fn join(&mut self, share: Option<Share>) {
        share
            .iter()
            .for_each(|share| (self.plan, self.cleared) = (share.plan().to_owned(), self.cleared.max(share.cleared)));
        self.gathering = share.as_ref().map_or_else(|| Gathering::for_plan(&self.plan).ok(), Share::gathering);
        (self.share, self.has_joined) = (share, true);
    }

    /// Takes the steps that can be taken, and returns whether it is over.
    fn advance(&mut self, name: JobName, link: &mut Link, runtime: &'static Runtime) -> bool {
        let position = link.position;
        if !std::mem::replace(&mut self.has_told, true) {
            let note = (name, Note::Joined(self.plan.clone(), self.cleared));
            position.children().chain(position.parent()).for_each(|rank| link.post(rank, &note));
        }
        while let Some(Bytes(data)) = position.children().nth(self.merged).and_then(|child| self.arrived.remove(&child))
        {
            self.gathering =
                self.gathering.take().and_then(|mut gathering| gathering.import(&data).ok().map(|()| gathering));
            self.merged += 1;
        }
        if self.merged == position.children().count() {
            self.merged += 1;
            match (position.parent(), self.gathering.take()) {
                // No data at all fails the parent's import in turn.
                (Some(parent), all) => {
                    link.post(parent, &(name, Note::Data(Bytes(all.map(Gathering::export).unwrap_or_default()))))
                }
                (None, all) => {
                    self.is_written =
                        Some(self.share.as_ref().zip(all).is_some_and(|(share, all)| share.publish(all, runtime)))
                }
            }
        }
        let Some(is_written) = self.is_written else { return false };
        position.children().for_each(|child| link.post(child, &(name, Note::Done { is_written })));
        if let Some(share) = self.share.take() {
            share.conclude(is_written, runtime);
        }
        true
    }
}

impl Meeting {
    fn join(&mut self, shares: impl IntoIterator<Item = Share>) {
        shares.into_iter().for_each(|share| self.jobs.entry(share.name).or_default().join(Some(share)));
    }

    /// Returns whether all that this rank has joined is over.
    fn advance(&mut self, runtime: &'static Runtime, pause: &mut Pause) -> bool {
        if !self.link.is_connected() {
            return false;
        }
        while let Some((rank, message)) = self.link.poll(None) {
            *pause = Pause::default();
            match message.map(|(name, note)| (self.jobs.entry(name).or_default(), note)) {
                Some((job, Note::Joined(plan, cleared))) => (job.plan, job.cleared) = (plan, job.cleared.max(cleared)),
                Some((job, Note::Data(data))) => drop(job.arrived.insert(rank, data)),
                Some((job, Note::Done { is_written })) => job.is_written = Some(is_written),
                None => warn!("Rank {rank} has another release of Caliper, so its data cannot be read"),
            }
        }
        self.jobs.retain(|&name, job| !job.has_joined || !job.advance(name, &mut self.link, runtime));
        self.link.has_sent_all() && !self.has_joined_any()
    }

    fn remark_if_alone(&self, waiting_since: Instant) {
        if waiting_since.elapsed() > REMARK_AFTER && !self.link.is_connected() && log::is_first("waits for ranks") {
            warn!(
                "Rank {} waits for the others. All ranks need a report across ranks, and have to flush it or finalize \
                 MPI. For a report that only some have, use aggregate_across_ranks=false.",
                self.link.position.rank
            );
        }
    }

    fn has_joined_any(&self) -> bool {
        self.jobs.values().any(|job| job.has_joined)
    }
}

/// Takes a step with the meeting of all ranks. The lock is free in between, for the sake of a signal.
fn with_world<R>(step: impl FnOnce(&mut Meeting) -> R) -> Option<R> {
    let (shim, world, mut meeting) = (presence::shim(false)?, presence::world()?, OF_WORLD.unless_abandoned()?);
    // Only on the main thread does the copy have the same place among the collective operations of all ranks.
    presence::shim(meeting.is_none())?;
    Some(step(
        meeting
            .get_or_insert_with(|| Meeting { link: Link::new(shim, shim.facts.world, world), jobs: BTreeMap::new() }),
    ))
}

/// Waits until `MPI_COMM_WORLD` has been copied.
fn connect() {
    let (start, mut pause) = (Instant::now(), Pause::default());
    let step = |meeting: &mut Meeting| {
        meeting.remark_if_alone(start);
        meeting.link.is_connected()
    };
    while with_world(step) == Some(false) {
        pause.wait();
    }
}

fn is_awaited() -> bool {
    let is_expected = IS_EXPECTED.load(Ordering::SeqCst) && !NAMES_COMMUNICATORS.load(Ordering::SeqCst);
    presence::has_other_ranks() && (is_expected || REPORTS.load(Ordering::SeqCst) > 0)
}

/// Right after `MPI_Init`, where all ranks are at the same point: makes the copy, if it is known to be needed.
pub fn connect_early(is_configured: bool) {
    if is_configured && presence::has_other_ranks() || is_awaited() && !NAMES_COMMUNICATORS.load(Ordering::SeqCst) {
        connect();
    }
}

/// Before a call of the program that must not overlap with the copying of its communicator.
#[cold]
pub(super) fn make_way(communicator: usize) {
    if presence::shim(false).is_some_and(|shim| shim.is_same(communicator, shim.facts.world)) && !tls::is_inside() {
        tls::guarded(connect);
        IS_CONNECTING.store(false, Ordering::SeqCst);
    }
}

fn take_waiting() -> Vec<Share> {
    WAITING.unless_abandoned().map(|mut waiting| std::mem::take(&mut *waiting)).unwrap_or_default()
}

/// After a flush: makes its reports with the other ranks. If they do not come, the work goes on at a later flush, or
/// when MPI is finalized.
pub fn meet(runtime: &'static Runtime) {
    let patience = WAITING.unless_abandoned().and_then(|waiting| waiting.iter().map(Share::patience).max());
    let Some(patience) = patience else { return };
    // Ranks that have not come to an earlier flush are not waited for again.
    let is_alone = |meeting: &mut Meeting| {
        let is_alone = !meeting.advance(runtime, &mut Pause::default()) && meeting.has_joined_any();
        meeting.join(take_waiting());
        is_alone
    };
    let (patience, mut pause) =
        (if with_world(is_alone) == Some(true) { Duration::ZERO } else { patience }, Pause::default());
    let start = Instant::now();
    while with_world(|meeting| meeting.advance(runtime, &mut pause)) == Some(false) && start.elapsed() < patience {
        pause.wait();
    }
    if with_world(|meeting| meeting.link.is_connected()) == Some(false) && !IS_CONNECTING.swap(true, Ordering::SeqCst) {
        let rivals = super::calls::hooks(|function| function.conflicts_with_comm_dup().is_some());
        crate::code::watch(Some(runtime), &rivals).unwrap_or_else(|_| connect());
    }
}

/// While MPI is being finalized: ends all jobs, those that only other ranks have begun too.
pub fn meet_finally(runtime: &'static Runtime) {
    let (mut barrier, mut pause, start) = (None, Pause::default(), Instant::now());
    let mut step = |meeting: &mut Meeting, pause: &mut Pause| {
        meeting.join(take_waiting());
        let is_idle = meeting.advance(runtime, pause);
        if let Some((&name, job)) = meeting.jobs.iter_mut().find(|(_, job)| !job.has_joined && !job.plan.is_empty()) {
            if !across::catch_up(name, job.cleared, runtime) {
                job.join(None);
            }
            return false;
        }
        meeting.remark_if_alone(start);
        is_idle && barrier.get_or_insert_with(|| meeting.link.barrier()).is_done()
    };
    if is_awaited() {
        while with_world(|meeting| step(meeting, &mut pause)) == Some(false) {
            pause.wait();
        }
    }
    if let Some(meeting) = presence::shim(false).and_then(|_| OF_WORLD.unless_abandoned()?.take()) {
        meeting.link.close();
    }
    presence::end();
}

/// At the end of the process: writes the shares that have not met, each as its rank's file.
pub fn write_waiting(runtime: &'static Runtime, cause: Cause) {
    let mut meeting = presence::world().and_then(|_| OF_WORLD.try_lock());
    let joined =
        meeting.iter_mut().flat_map(|meeting| meeting.iter_mut()).flat_map(|meeting| meeting.jobs.values_mut());
    let waiting = presence::world().map(|_| take_waiting()).unwrap_or_default();
    joined.filter_map(|job| job.share.take()).chain(waiting).for_each(|share| share.write_apart(runtime, cause));
}

/// Says that the program names the communicator for a channel's report, unless that is one like `MPI_COMM_WORLD`.
/// Returns whether it is another.
pub fn leave_world(channel: &Channel, communicator: Option<usize>) -> bool {
    let is_world = presence::shim(false)
        .zip(communicator)
        .and_then(|(shim, handle)| shim.group(handle))
        .is_some_and(|group| group.is_world != 0);
    across::of_channel(channel.id).iter().filter(|_| !is_world).for_each(|report| report.leave_world());
    !is_world
}

/// Flushes a channel, and makes its report with all ranks of a communicator, which must call this too. With
/// `wants_text` the first of them gets the report in place of the channel's output.
pub fn flush_among(runtime: &'static Runtime, channel: &Channel, communicator: usize, wants_text: bool) -> Vec<u8> {
    let group = presence::shim(false).map(|shim| (shim, shim.group(communicator)));
    let (reports, text) = (across::of_channel(channel.id), wants_text.then(std::sync::Arc::<Lock<Vec<u8>>>::default));
    let position = match group {
        Some((_, None)) => return Vec::new(),
        Some((_, Some(group))) if group.is_inter == 0 => Some(group.into()),
        _ => None,
    };
    reports.iter().for_each(|report| report.direct(Some(across::Direction { position, text: text.clone() })));
    runtime.flush(channel, Cause::Request, false);
    reports.iter().for_each(|report| report.direct(None));
    let own = |mut waiting: std::sync::MutexGuard<'_, Vec<Share>>| {
        waiting.extract_if(.., |share| share.is_directed()).collect()
    };
    let shares: Vec<_> = WAITING.unless_abandoned().map(own).unwrap_or_default();
    if let Some(((shim, _), position)) = group.zip(position).filter(|_| !shares.is_empty()) {
        let (mut meeting, mut pause) =
            (Meeting { link: Link::new(shim, communicator, position), jobs: BTreeMap::new() }, Pause::default());
        // The ranks may differ in how often they have flushed before.
        meeting.join((0..).zip(shares).map(|(number, mut share)| {
            share.name = (0, number);
            share
        }));
        while !meeting.advance(runtime, &mut pause) {
            pause.wait();
        }
        meeting.link.close();
    }
    text.map(|text| std::mem::take(&mut *text.lock())).unwrap_or_default()
}
