//! When the ranks meet to make a report, whichever of them flush and whenever they do, and how long they wait.
//!
//! A flush leaves this rank's *share* here. The first meeting begins with a [roll call](super::roll_call), and the
//! communicator that it yields serves all later ones. A flush waits for a limited time, and leaves the rest to the next.
//! When MPI is finalized, each rank joins every job that it hears of, and stays until all ranks' own jobs are done. That
//! waits only for ranks that are known to come, as `MPI_Finalize` itself does. If one is absent, each writes its own file.
//!
//! Any thread may call. One that may not use MPI leaves its shares to the next that may.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::time::{Duration, Instant};

use caliper_core::lock::Lock;
use caliper_core::{Cause, Channel, Runtime};
use caliper_query::Position;

use super::job::Meeting;
use super::link::{Link, Pause};
use super::roll_call::{self, Failure, Kind, RollCall, Stay};
use super::shim::{Group, Shim};
use super::{clocks, presence, useful};
use crate::report::across::{self, Share};

/// How long an absent rank is waited for: at least, and by a rank that has no report to say so.
const LEAST_WAIT: Duration = Duration::from_secs(2);
const DEFAULT_WAIT: Duration = Duration::from_secs(10);
/// How long a collective flush waits for a rank that has its report.
const COLLECTIVE_WAIT: Duration = Duration::from_secs(600);

/// The shares that flushes have made, and no meeting has yet.
static WAITING: Lock<Vec<Share>> = Lock::new(Vec::new());
/// The roll call of all ranks, and how many flushes have come to it. Its lock is held while a thread attends.
static ROLL_CALL: Lock<(Option<RollCall>, u64)> = Lock::new((None, 0));
static OF_WORLD: Lock<Option<Meeting>> = Lock::new(None);
/// How many reports have been made for all of `MPI_COMM_WORLD`.
static REPORTS: AtomicIsize = AtomicIsize::new(0);
/// The hashes of the others.
static DIRECTED: Lock<Vec<u64>> = Lock::new(Vec::new());
static IS_EXPECTED: AtomicBool = AtomicBool::new(false);
static IS_IN_ENVIRONMENT: AtomicBool = AtomicBool::new(false);
static NAMES_COMMUNICATORS: AtomicBool = AtomicBool::new(false);

pub(crate) fn count_reports(change: isize) {
    REPORTS.fetch_add(change, Ordering::SeqCst);
}

/// Says that the process has read a config with a report across ranks, which others may start although it does not.
/// [`notice`] is due then.
pub fn expect_meeting(is_in_environment: bool) {
    if is_in_environment { &IS_IN_ENVIRONMENT } else { &IS_EXPECTED }.store(true, Ordering::SeqCst);
}

/// Says that the program chooses communicators for its reports, so that reading a config tells nothing of other ranks.
pub fn names_communicators() {
    NAMES_COMMUNICATORS.store(true, Ordering::SeqCst);
}

pub(crate) fn offer(share: Share) {
    if let Some(mut waiting) = WAITING.unless_abandoned() {
        waiting.push(share);
    }
}

/// Whether this rank takes part in the meeting of all.
fn is_awaited() -> bool {
    let is_expected = IS_EXPECTED.load(Ordering::SeqCst) && !NAMES_COMMUNICATORS.load(Ordering::SeqCst);
    is_expected || IS_IN_ENVIRONMENT.load(Ordering::SeqCst) || REPORTS.load(Ordering::SeqCst) > 0
}

/// Catches up with MPI, and tells the other ranks which reports this one has.
pub fn notice(runtime: Option<&'static Runtime>) {
    presence::notice(runtime);
    crate::meter::read_all();
    announce();
    clocks::align_first();
}

fn announce() {
    if let Some((shim, world)) = presence::shim().zip(presence::world()).filter(|(_, world)| world.size > 1) {
        let directed = DIRECTED.unless_abandoned().map(|directed| directed.clone()).unwrap_or_default();
        for kind in directed.into_iter().map(Kind::Directed).chain(is_awaited().then_some(Kind::World)) {
            roll_call::announce(shim, world, kind);
        }
    }
}

/// Takes a step with the meeting of all ranks, if that has begun. The lock is free in between, for the sake of a signal.
fn with_world<R>(step: impl FnOnce(&mut Meeting) -> R) -> Option<R> {
    presence::shim()?;
    OF_WORLD.unless_abandoned()?.as_mut().map(step)
}

/// Begins the meeting of all ranks, if it has not begun and they come. `stay` is given the number of the attempt.
fn connect_world(stay: impl FnOnce(u64) -> Option<Stay>) -> Result<(), Failure> {
    let Some((shim, world)) = presence::shim().zip(presence::world()) else { return Ok(()) };
    let Some(mut state) = ROLL_CALL.unless_abandoned().filter(|_| with_world(|_| ()).is_none()) else { return Ok(()) };
    let (call, attempts) = &mut *state;
    *attempts += 1;
    let Some(stay) = stay(*attempts) else { return Ok(()) };
    let call = call.get_or_insert_with(|| RollCall::new(Kind::World, world, None, 0));
    if let Some((link, mut meeting)) = call.connect(shim, shim.facts.world, stay)?.zip(OF_WORLD.unless_abandoned()) {
        *meeting = Some(Meeting::new(link));
    }
    Ok(())
}

fn take_waiting() -> Vec<Share> {
    WAITING.unless_abandoned().map(|mut waiting| std::mem::take(&mut *waiting)).unwrap_or_default()
}

/// The longest `flush.wait` of the shares that are waiting.
fn patience() -> Option<Duration> {
    WAITING.unless_abandoned()?.iter().map(Share::patience).max()
}

/// After a flush: makes its reports with the other ranks. If they do not come, the work goes on at a later flush, or
/// when MPI is finalized.
pub fn meet(runtime: &'static Runtime) {
    if let Some(patience) = patience() {
        useful::while_meeting(|| meet_within(patience, runtime));
    }
}

fn meet_within(patience: Duration, runtime: &'static Runtime) {
    let (start, mut pause) = (Instant::now(), Pause::default());
    // Ranks that have not come to an earlier flush may never do so. Those that flush in step try at the same flushes.
    let stay = |attempt: u64| attempt.is_power_of_two().then(|| Stay::For(patience / if attempt > 1 { 10 } else { 1 }));
    // A failure is dealt with when MPI is finalized.
    let _ = connect_world(stay);
    let is_alone = |meeting: &mut Meeting| {
        let is_alone = !meeting.advance(runtime, &mut Pause::default()) && meeting.has_joined_any();
        meeting.join(take_waiting());
        is_alone
    };
    let patience = if with_world(is_alone) == Some(true) { Duration::ZERO } else { patience };
    while with_world(|meeting| meeting.advance(runtime, &mut pause)) == Some(false) && start.elapsed() < patience {
        pause.wait();
    }
}

/// While MPI is being finalized: aligns the clocks before any trace is written, unless ranks may be waiting for this one's
/// share of a report. [`meet_finally`] does it then.
pub fn align_unless_meeting() {
    presence::begin_end();
    if !is_awaited() && patience().is_none() {
        roll_call::withdraw(|kind| kind != Kind::Clocks);
        clocks::align_last();
    }
}

/// While MPI is being finalized: ends all jobs, those that only other ranks have begun too.
pub fn meet_finally(runtime: &'static Runtime) {
    presence::begin_end();
    announce();
    let takes_part = presence::has_other_ranks() && (is_awaited() || patience().is_some());
    roll_call::withdraw(|kind| kind != Kind::Clocks && (kind != Kind::World || !takes_part));
    let stay = Stay::ToTheEnd(patience().unwrap_or(DEFAULT_WAIT).max(LEAST_WAIT), Duration::MAX);
    if let Err(failure) = connect_world(|_| takes_part.then_some(stay)) {
        take_waiting().into_iter().for_each(|share| share.write_apart(runtime, Cause::Finalize, &failure.reason()));
    }
    let (mut barrier, mut pause) = (None, Pause::default());
    let mut step = |meeting: &mut Meeting, pause: &mut Pause| {
        meeting.join(take_waiting());
        let is_idle = meeting.advance(runtime, pause);
        !meeting.catch_up(runtime) && is_idle && barrier.get_or_insert_with(|| meeting.link.barrier()).is_done()
    };
    while with_world(|meeting| step(meeting, &mut pause)) == Some(false) {
        pause.wait();
    }
    clocks::align_last();
    if let Some(meeting) = presence::shim().and_then(|_| OF_WORLD.unless_abandoned()?.take()) {
        meeting.link.close();
        roll_call::discard_announcements();
    }
    roll_call::withdraw(|_| true);
    super::variables::close();
    presence::end();
}

/// At the end of the process: writes the shares that have not met, each as its rank's file.
pub fn write_waiting(runtime: &'static Runtime, cause: Cause) {
    if presence::world().is_some() {
        roll_call::tidy(presence::has_ended() && cause == Cause::Exit);
        let joined = OF_WORLD.try_lock().and_then(|mut meeting| meeting.as_mut().map(Meeting::take_shares));
        for share in joined.into_iter().flatten().chain(take_waiting()) {
            share.write_apart(runtime, cause, "MPI_Finalize has been called");
        }
    }
}

/// Has the other ranks know that this one has a channel's reports, for a flush that names a communicator.
fn announce_directed(channel: &Channel) -> u64 {
    let hash = across::hash_of_channel(channel.id);
    if let Some(mut directed) = DIRECTED.unless_abandoned().filter(|directed| !directed.contains(&hash)) {
        directed.push(hash);
    }
    announce();
    hash
}

/// Says that the program names the communicator for a channel's report, unless that is one like `MPI_COMM_WORLD`.
/// Returns whether it is another.
pub fn leave_world(channel: &Channel, communicator: Option<usize>) -> bool {
    let group = presence::shim().zip(communicator).and_then(|(shim, handle)| shim.group(handle));
    let (is_world, reports) = (group.is_some_and(|group| group.is_world != 0), across::of_channel(channel.id));
    if !is_world && !reports.is_empty() {
        reports.iter().for_each(|report| report.leave_world());
        announce_directed(channel);
    }
    !is_world
}

/// Makes a communicator for one collective flush of a channel.
fn connect_among(
    shim: &'static Shim,
    (communicator, group): (usize, Group),
    channel: &Channel,
    patience: Duration,
) -> Result<Option<Link>, Failure> {
    /// The hash of some reports, and the ranks that flush them.
    type Subject = (u64, Vec<u32>);
    /// How many roll calls each has had, and whether the last has failed.
    static CALLS: Lock<BTreeMap<Subject, (u64, bool)>> = Lock::new(BTreeMap::new());
    let members = shim.world_ranks(communicator, &group).into_iter().map(u32::try_from).collect::<Result<Vec<_>, _>>();
    // The ranks of several jobs share no board, so the program's word that all make this call has to do.
    let Ok(members) = members else {
        return Link::new(shim, communicator, group.into()).map(Some).ok_or(Failure::NoCommunicator);
    };
    let hash = announce_directed(channel);
    let key = (hash, members.clone());
    let (number, has_failed) = CALLS.lock().get(&key).copied().unwrap_or_default();
    let wait = if has_failed { Duration::ZERO } else { patience.max(LEAST_WAIT) };
    let mut call = RollCall::new(Kind::Directed(hash), group.into(), Some(members), number);
    let outcome = call.connect(shim, communicator, Stay::ToTheEnd(wait, patience.max(COLLECTIVE_WAIT)));
    CALLS.lock().insert(key, (number + 1, outcome.is_err()));
    outcome
}

/// Flushes a channel, and makes its report with all ranks of a communicator, which must call this too. With
/// `wants_text` the first of them gets the report in place of the channel's output.
pub fn flush_among(runtime: &'static Runtime, channel: &Channel, communicator: usize, wants_text: bool) -> Vec<u8> {
    let among = match presence::shim().map(|shim| (shim, shim.group(communicator))) {
        Some((_, None)) => return Vec::new(),
        Some((shim, Some(group))) if group.is_inter == 0 => Some((shim, group)),
        _ => None,
    };
    let (reports, text) = (across::of_channel(channel.id), wants_text.then(Arc::<Lock<Vec<u8>>>::default));
    let position = among.map(|(_, group)| Position::from(group));
    for (number, report) in (0..).zip(&reports) {
        report.direct(Some(across::Direction { position, number, text: text.clone() }));
    }
    runtime.flush(channel, Cause::Request, false);
    reports.iter().for_each(|report| report.direct(None));
    let own = |mut waiting: std::sync::MutexGuard<'_, Vec<Share>>| {
        waiting.extract_if(.., |share| share.is_directed_from(channel)).collect()
    };
    let shares: Vec<_> = WAITING.unless_abandoned().map(own).unwrap_or_default();
    let patience = reports.iter().map(|report| report.patience).max();
    if let Some(((shim, group), patience)) = among.filter(|(_, group)| group.size > 1).zip(patience) {
        let link = useful::while_meeting(|| connect_among(shim, (communicator, group), channel, patience));
        match link.map(|link| link.map(Meeting::new)) {
            Ok(Some(mut meeting)) => {
                for (number, report) in (0..).zip(&reports) {
                    meeting.join_empty((0, number), report.plan());
                }
                meeting.join(shares);
                let mut pause = Pause::default();
                while !meeting.advance(runtime, &mut pause) {
                    pause.wait();
                }
                meeting.link.close();
            }
            outcome => {
                let reason = outcome.err().unwrap_or(Failure::TooLate).reason();
                shares.into_iter().for_each(|share| share.write_apart(runtime, Cause::Request, &reason));
            }
        }
    }
    text.map(|text| std::mem::take(&mut *text.lock())).unwrap_or_default()
}
