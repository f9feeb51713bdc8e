//! Collection windows: the stretches of time in which a channel that has been started is active.
//!
//! A window is open while the channel's schedule says so and the program has not paused. At an edge all threads are
//! stopped, so that it is one moment for all, and the regions that cross it are ended or begun for the channel.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::stopping::visit;
use super::{Channel, Runtime};
use crate::clock::{Rate, Ticks};
use crate::event::EventKind;
use crate::lock::Lock;
use crate::schedule::Schedule;
use crate::settings::{self, Settings};
use crate::{log, process, warn};

/// How many windows are remembered. The last one then stands for all later ones.
const MOST_WINDOWS: usize = 10_000;

const UNTOUCHED: u8 = 0;
const PAUSED: u8 = 1;
const RESUMED: u8 = 2;

/// What the settings of the process or of a channel say about windows.
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    /// With the time from which it counts.
    schedule: Option<(Schedule, Instant)>,
    starts_paused: bool,
}

impl Rules {
    fn read(settings: &Settings, start: Instant) -> Rules {
        let (periods, unit) = (&settings::COLLECTION_PERIOD, &settings::COLLECTION_PERIOD_UNIT);
        let parsed = settings.is_set(periods).then(|| Schedule::parse(settings.text(periods), settings.text(unit)));
        let schedule = parsed.transpose().unwrap_or_else(|cause| {
            if log::is_first(&cause) {
                warn!("{} is not used, because {cause}", periods.name);
            }
            None
        });
        Rules {
            schedule: schedule.map(|schedule| (schedule, start)),
            starts_paused: settings.flag(&settings::SELECTED_REGIONS),
        }
    }

    /// The process's periods count from the start of the run, so that its children have the same windows.
    pub fn of_process(settings: &Settings) -> Rules {
        let age = SystemTime::now().duration_since(UNIX_EPOCH + process::run_start_on_host()).unwrap_or_default();
        Rules::read(settings, Instant::now().checked_sub(age).unwrap_or_else(Instant::now))
    }

    /// A channel has the process's rules, unless it has others of its own. Those count from now.
    fn of_channel(&self, settings: &Settings) -> Rules {
        let own = Rules::read(settings, Instant::now());
        let is_new = |(own, _): &(Schedule, Instant)| self.schedule.as_ref().is_none_or(|(shared, _)| shared != own);
        Rules {
            schedule: own.schedule.filter(is_new).or_else(|| self.schedule.clone()),
            starts_paused: if settings.is_set(&settings::SELECTED_REGIONS) {
                own.starts_paused
            } else {
                self.starts_paused
            },
        }
    }
}

/// The process's side: its rules, and what the program has asked for.
#[derive(Debug)]
pub(super) struct Switch {
    rules: Rules,
    position: AtomicU8,
    is_held: AtomicBool,
}

impl Switch {
    pub fn new(settings: &Settings) -> Switch {
        Switch { rules: Rules::of_process(settings), position: UNTOUCHED.into(), is_held: false.into() }
    }
}

/// A channel's side.
#[derive(Debug)]
pub(super) struct Windows {
    rules: Rules,
    /// When the channel has become active and inactive, in turn.
    edges: Lock<Vec<Ticks>>,
    /// Whether the last edge is only the end of the run.
    lasts_to_end: AtomicBool,
}

impl Windows {
    pub fn new(switch: &Switch, settings: &Settings) -> Windows {
        Windows { rules: switch.rules.of_channel(settings), edges: Lock::default(), lasts_to_end: false.into() }
    }

    pub fn note_edge(&self, now: Ticks) {
        match self.edges.unless_abandoned() {
            Some(mut edges) if edges.len() == 2 * MOST_WINDOWS => _ = edges.pop(),
            Some(mut edges) => edges.push(now),
            None => {}
        }
    }
}

impl Channel {
    /// Whether it has collection periods.
    pub fn has_schedule(&self) -> bool {
        self.windows.rules.schedule.is_some()
    }

    /// Stops it because the run has ended.
    pub(super) fn end(&self, now: Ticks) {
        self.windows.lasts_to_end.fetch_or(self.is_active(), Ordering::Relaxed);
        self.stop(now);
    }

    /// The windows until `now` whose data has not been cleared. The first begins earlier by the `lead_in`.
    pub(super) fn kept_windows(&self, now: Ticks, lead_in: Ticks) -> Vec<[Ticks; 2]> {
        let edges = self.windows.edges.unless_abandoned().map(|edges| edges.clone()).unwrap_or_default();
        let (mut left, mut windows) = (self.coverage.kept(self.active_time(now)), Vec::new());
        for window in edges.chunks(2).rev() {
            let until = window.get(1).map_or(now, |&edge| edge.min(now));
            let length = until.saturating_sub(window[0]).min(left);
            left -= length;
            windows.extend((length > 0).then_some([until - length, until]));
        }
        windows.reverse();
        if let Some([from, _]) = windows.first_mut() {
            *from = from.saturating_sub(lead_in);
        }
        if let Some([_, until]) = windows.last_mut().filter(|_| self.windows.lasts_to_end.load(Ordering::Relaxed)) {
            *until = now;
        }
        windows
    }

    /// The time until its schedule may next open or close a window.
    pub fn next_edge(&self) -> Option<Duration> {
        let (schedule, start) = self.windows.rules.schedule.as_ref().filter(|_| self.is_started())?;
        let (is_open, rest) = schedule.at(start.elapsed());
        rest.or_else(|| (!is_open && self.is_active()).then_some(Duration::ZERO))
    }
}

impl Runtime {
    /// Whether a channel that has been started is to be active now.
    pub(super) fn is_in_window(&self, channel: &Channel) -> bool {
        let Rules { schedule, starts_paused } = &channel.windows.rules;
        let is_on = match self.switch.position.load(Ordering::Relaxed) {
            UNTOUCHED => !starts_paused,
            position => position == RESUMED,
        };
        is_on
            && !self.switch.is_held.load(Ordering::Relaxed)
            && schedule.as_ref().is_none_or(|(schedule, start)| schedule.at(start.elapsed()).0)
    }

    /// Pauses or resumes every channel of the process. Calls do not nest.
    pub fn set_paused(&self, is_paused: bool) {
        self.switch.position.store(if is_paused { PAUSED } else { RESUMED }, Ordering::Relaxed);
        self.follow_windows();
    }

    /// The same for the library itself, around a flush after which the process may be replaced.
    pub fn set_held(&self, is_held: bool) {
        self.switch.is_held.store(is_held, Ordering::Relaxed);
        self.follow_windows();
    }

    /// Opens and closes the windows that are due.
    pub fn follow_windows(&self) {
        let (_control, channels) = (self.control.take(), self.channels());
        let is_companion =
            |channel: &Channel| channels.iter().flat_map(|other| &other.companion).any(|other| other.id == channel.id);
        let due = channels.iter().filter(|channel| channel.is_started() && !is_companion(channel));
        let (closing, opening): (Vec<_>, Vec<_>) = due
            .filter(|channel| channel.is_active() != self.is_in_window(channel))
            .partition(|channel| channel.is_active());
        if closing.is_empty() && opening.is_empty() {
            return;
        }
        let mut stopped = self.stop_all(None);
        stopped.iter_mut().for_each(|thread| visit(thread, |state, _| state.refresh()));
        let now = self.clock.now();
        let mut clip = |channels: &[&std::sync::Arc<Channel>], kind| {
            for (position, thread) in stopped.iter_mut().enumerate() {
                visit(thread, |state, _| {
                    state.refresh();
                    let members = channels.iter().flat_map(|channel| channel.family());
                    for member in members {
                        state.visit_other_flows(now, position == 0, |state| state.clip(member, kind, now, false));
                        state.clip(member, kind, now, position == 0);
                    }
                });
            }
        };
        clip(&closing, EventKind::End);
        self.change_channels(|_| {
            for (channels, active) in [(&closing, false), (&opening, true)] {
                channels.iter().flat_map(|channel| channel.family()).for_each(|member| member.set_active(active, now));
            }
        });
        clip(&opening, EventKind::Begin);
        // A visit does not do all that a thread does when it catches up itself.
        self.mark_threads_stale(None);
    }

    /// A channel's windows until now, in nanoseconds since it was created, if it has a schedule or there was a pause.
    pub fn windows(&self, channel: &Channel, rate: &Rate) -> Option<Vec<[u64; 2]>> {
        let Windows { rules, edges, .. } = &channel.windows;
        let is_touched = self.switch.position.load(Ordering::Relaxed) != UNTOUCHED;
        let edges =
            edges.unless_abandoned().filter(|_| is_touched || rules.starts_paused || rules.schedule.is_some())?;
        let offset = |edge: Option<&Ticks>| {
            rate.nanoseconds(edge.map_or(self.clock.now(), |edge| *edge).saturating_sub(channel.plan.origin))
        };
        Some(edges.chunks(2).map(|window| [offset(window.first()), offset(window.get(1))]).collect())
    }
}
