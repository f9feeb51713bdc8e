//! What happens when MPI starts and ends, and flushes that meet the other ranks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use caliper_core::settings::{self, Sources};
use caliper_core::{Cause, Channel, Needs};
use caliper_services::mpi::{self, Events};

use super::{Process, control, guarded, is_initialized};
use crate::config;

static EVENTS: Events = Events { on_turn, on_finalize, on_abort };

static IS_FINALIZING: AtomicBool = AtomicBool::new(false);

/// Whether a channel's report has been made for the last time, so that it needs no more checkpoints.
pub(super) fn is_final(channel: &Channel) -> bool {
    channel.needs.has(Needs::RANKS) && IS_FINALIZING.load(Ordering::SeqCst)
}

/// A rank that never marks anything has to come to the last meeting too.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    guarded(|| {
        let (given, _) = Sources::new().resolve();
        if settings::RECIPES.iter().any(|recipes| given.is_set(recipes)) || given.is_set(&settings::SERVICES) {
            mpi::watch(None, &EVENTS);
        }
    });
}

/// Has this rank take part in the last meeting, even if it never starts a channel.
pub(crate) fn expect_meeting() {
    mpi::expect_meeting();
    guarded(|| mpi::watch(None, &EVENTS));
}

fn on_turn(is_last: bool) {
    if is_last || is_initialized() {
        control(|process| mpi::notice(Some(process.runtime)));
    }
    if !is_last {
        // The runtime does not start here, since the program may have settings to give first.
        guarded(|| {
            mpi::notice(None);
            let (given, _) = Sources::new().resolve();
            mpi::connect_early(
                caliper_services::meets_ranks(&given)
                    || settings::RECIPES.iter().any(|recipes| config::meets_ranks(given.text(recipes))),
            );
        });
    }
}

extern "C" fn on_finalize() {
    control(|process| {
        IS_FINALIZING.store(true, Ordering::SeqCst);
        // A checkpoint that is under way must not come after the report.
        drop(super::TURNING.unless_abandoned());
        for channel in process.runtime.channels().iter().filter(|_| !process.is_silent()) {
            let is_configured = process.configured_channels().any(|configured| configured.id() == channel.id);
            let (has_ranks, is_of_world) = (channel.needs.has(Needs::RANKS), mpi::is_of_world(channel));
            let is_due = channel.flushes_on_exit.load(Ordering::Relaxed) && (is_configured || !channel.is_written());
            if is_of_world && is_due || channel.needs.has(Needs::FINALIZE) && has_ranks == is_of_world {
                // The wait for the others may be long.
                if is_of_world && channel.checkpoint_interval.is_some() && mpi::has_other_ranks() {
                    process.runtime.flush(channel, Cause::Checkpoint, false);
                }
                process.runtime.flush(channel, Cause::Finalize, false);
            }
        }
        mpi::meet_finally(process.runtime);
        for channel in
            process.runtime.channels().iter().filter(|channel| channel.needs.has(Needs::RANKS) && channel.is_written())
        {
            channel.flushes_on_exit.store(false, Ordering::Relaxed);
        }
    });
}

fn on_abort() {
    if is_initialized() {
        control(|process| {
            let deadline = Instant::now() + process.signal_deadline.unwrap_or(Duration::from_secs(20));
            process.end(Cause::Signal { name: "MPI_Abort", deadline });
        });
    }
}

/// After the output has been written for a signal. Open MPI kills all ranks as soon as one has died of its SIGTERM, and
/// else after a second.
pub(super) fn let_others_write(cause: Cause, since: Instant) {
    if matches!(cause, Cause::Signal { name: "SIGTERM", .. }) && mpi::has_other_ranks() {
        caliper_core::os::sleep(Duration::from_millis(900).saturating_sub(since.elapsed()));
    }
}

impl Process {
    /// From now on, the start and the end of MPI are seen.
    pub fn follow_mpi(&self) {
        // Naming the constructor keeps the linker from dropping it from a static link.
        std::hint::black_box(&AT_LOAD);
        mpi::watch(Some(self.runtime), &EVENTS);
        mpi::notice(Some(self.runtime));
    }

    /// Writes channels because the program has asked for it.
    pub fn flush<'a>(&self, channels: impl IntoIterator<Item = &'a Channel>, clear: bool) {
        mpi::notice(Some(self.runtime));
        channels.into_iter().for_each(|channel| self.runtime.flush(channel, Cause::Request, clear));
        mpi::meet(self.runtime);
    }
}
