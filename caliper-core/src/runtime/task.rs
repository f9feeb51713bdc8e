//! What threads share about tasks: the contexts in which they start, and the tasks that no thread is running.
//!
//! A *task* is work that is suspended and resumed, perhaps on another thread. A *job* is work that a thread does for
//! another, from start to end. Both have regions of their own, and the [`Context`] of what started them as their outer
//! context. `thread/flows.rs` switches between them.
//!
//! The locks here are taken inside a thread's gate. They hold no signals back, which would cost more than all the rest
//! of a switch, so a wait for one has a limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::thread::Flow;
use crate::Stopwatch;
use crate::clock::Ticks;
use crate::lock::Lock;
use crate::tree::Node;

/// The tasks and jobs that one task or thread has started in one region, and for how long any of them has been *busy*:
/// running, or suspended in a region. That time is theirs, and does not count again for a parent that waits.
#[derive(Debug, Default)]
pub(super) struct Children {
    busy: Lock<u64>,
    stopwatch: Stopwatch,
}

impl Children {
    /// One of them becomes busy, or ceases to be. Returns whether that has been counted.
    pub fn count(&self, is_busy: bool, now: Ticks) -> bool {
        let Some(mut busy) = self.busy.unless_stuck() else { return false };
        match (*busy, is_busy) {
            (0, true) => self.stopwatch.start(now),
            (1, false) => self.stopwatch.stop(now),
            _ => {}
        }
        *busy = if is_busy { *busy + 1 } else { busy.saturating_sub(1) };
        true
    }

    pub fn time(&self, now: Ticks) -> Ticks {
        self.stopwatch.read(|| now)
    }
}

/// The regions that were open at some moment, as a place for other work. The default lies outside all regions.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The innermost of them.
    pub regions: Option<&'static Node>,
    pub(super) children: Option<Arc<Children>>,
}

impl Context {
    /// One for jobs only. A task that waits for those is charged for that time too.
    pub fn of_regions(regions: Option<&'static Node>) -> Context {
        Context { regions, children: None }
    }
}

/// A task. Its copies are the same task. Its owner has to [finish](super::State::finish_task) it.
#[derive(Clone)]
pub struct Task(Arc<Lock<Option<Box<Flow>>>>);

impl std::fmt::Debug for Task {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Task").finish_non_exhaustive()
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Task) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Task {
    /// One that has yet to run.
    pub fn new(context: Context) -> Task {
        Task(Arc::new(Lock::new(Some(Box::new(Flow::new(context))))))
    }

    /// Its flows, if it is suspended and they are wanted.
    pub(super) fn take(&self, is_wanted: impl FnOnce(&Flow) -> bool) -> Option<Box<Flow>> {
        self.0.unless_stuck()?.take_if(|flow| is_wanted(flow))
    }

    pub(super) fn put(&self, flow: Box<Flow>) {
        if let Some(mut place) = self.0.unless_stuck() {
            *place = Some(flow);
        }
    }

    /// Lets `act` borrow its flows, if it is suspended. A thread that wants to resume it waits meanwhile.
    pub(super) fn borrow(&self, act: impl FnOnce(Box<Flow>) -> Option<Box<Flow>>) {
        if let Some(mut place) = self.0.unless_stuck() {
            *place = place.take().and_then(act);
        }
    }
}

#[derive(Debug, Default)]
struct Table {
    tasks: Vec<Option<Task>>,
    /// With the times at which they became so.
    free: Vec<(u32, Ticks)>,
    /// How many of the numbers are those of tasks.
    live: usize,
    has_had_two: bool,
}

/// The tasks that a flush has to know of, by their numbers. A number is also a track of the timeline. It is given out
/// again when its task has ended, so there are only as many as have been needed at once.
#[derive(Debug, Default)]
pub(super) struct Tasks {
    table: Lock<Table>,
    /// How many `fork`s lie behind the process.
    forks: AtomicU32,
}

impl Tasks {
    /// A number, from 1, that nobody has had after `since`. A job gets one with no task.
    pub fn add(&self, task: Option<Task>, since: Ticks) -> Option<u32> {
        let mut table = self.table.unless_stuck()?;
        let free = table.free.iter().rposition(|&(_, freed)| freed <= since);
        let number = free.map(|position| table.free.remove(position).0).unwrap_or_else(|| {
            table.tasks.push(None);
            table.tasks.len() as u32
        });
        table.live += usize::from(task.is_some());
        table.has_had_two |= table.live > 1;
        table.tasks[number as usize - 1] = task;
        Some(number)
    }

    pub fn remove(&self, number: u32, now: Ticks) {
        if let Some(mut table) = self.table.unless_stuck() {
            table.live -= usize::from(table.tasks[number as usize - 1].take().is_some());
            table.free.push((number, now));
        }
    }

    pub fn all(&self) -> Vec<Task> {
        self.table.unless_stuck().map(|table| table.tasks.iter().flatten().cloned().collect()).unwrap_or_default()
    }

    /// A main task runs in a region. It has no number, and overlaps with any task that has one.
    pub fn note_main_task(&self) {
        if let Some(mut table) = self.table.unless_stuck() {
            table.has_had_two |= table.live > 0;
        }
    }

    /// Whether two have ever had numbers at once.
    pub fn have_overlapped(&self) -> bool {
        self.table.unless_stuck().is_some_and(|table| table.has_had_two)
    }

    pub fn forks(&self) -> u32 {
        self.forks.load(Ordering::Relaxed)
    }

    /// In the child of a `fork`: the tasks that wait are the parent's to report.
    pub fn forked(&self) {
        self.forks.fetch_add(1, Ordering::Relaxed);
        if let Some(mut table) = self.table.try_lock() {
            table.tasks.iter_mut().for_each(|task| std::mem::forget(task.take()));
            (table.live, table.has_had_two) = (0, false);
        }
    }
}
