//! Counters of one thread that the kernel runs together, and that one system call reads. Any thread may read them.

use std::io::{self, ErrorKind};
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::Arc;

use caliper_core::os::{self, NoCancellation};
use caliper_core::{CallContext, Moment, Thread, ThreadService, log, warn};
use caliper_format::{NodeId, RecordBuf, Value};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};

use crate::descriptor::Descriptor;

/// An event, with the attribute that gets its count.
#[derive(Clone)]
pub(super) struct Counter {
    pub name: String,
    pub event: perf_event_attr,
    pub attribute: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Group {
    pub descriptors: Vec<Descriptor>,
    /// As the kernel gives them: their number, the times for which they were wanted and ran, and the counts.
    latest: Vec<u64>,
    previous: Vec<u64>,
}

fn reason(error: &io::Error, event: &perf_event_attr, is_first: bool) -> String {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::Unsupported if event.precise_ip() > 0 => {
            let others = if is_first { "" } else { ", or not together with those before it" };
            format!("the CPU cannot sample it with a precise_ip of {}{others}", event.precise_ip())
        }
        ErrorKind::NotFound | ErrorKind::Unsupported => {
            "this machine does not have it; virtual machines often have no hardware counters".to_owned()
        }
        ErrorKind::PermissionDenied => {
            "it is not allowed: see /proc/sys/kernel/perf_event_paranoid, and a container's rules".to_owned()
        }
        ErrorKind::InvalidInput if !is_first => "the CPU cannot count it together with those before it".to_owned(),
        ErrorKind::Other => error.to_string(),
        _ => format!("the kernel says: {error}"),
    }
}

impl Group {
    const HEADER: usize = 3;

    /// Adds a counter, which runs from now on.
    fn add(&mut self, mut event: perf_event_attr, thread: libc::pid_t) -> io::Result<()> {
        let (_cancellation, leader) = (NoCancellation::now(), self.descriptors.first().map_or(-1, Descriptor::number));
        event.size = size_of_val(&event) as u32;
        event.read_format =
            (perf::PERF_FORMAT_GROUP | perf::PERF_FORMAT_TOTAL_TIME_ENABLED | perf::PERF_FORMAT_TOTAL_TIME_RUNNING)
                .into();
        event.set_disabled(0);
        // SAFETY: the event is initialised, and a result that is not negative is a new descriptor.
        let opened = unsafe {
            match perf_event_open_sys::perf_event_open(
                &mut event,
                thread,
                -1,
                leader,
                perf::PERF_FLAG_FD_CLOEXEC.into(),
            ) {
                ..0 => Err(io::Error::last_os_error()),
                number => Descriptor::new(OwnedFd::from_raw_fd(number)),
            }
        };
        self.descriptors.push(opened?);
        self.latest.resize(Self::HEADER + self.descriptors.len(), 0);
        self.previous.clone_from(&self.latest);
        Ok(())
    }

    /// Starts the counters, and stops at the first that cannot be.
    pub fn open(counters: &[Counter], thread: libc::pid_t) -> Group {
        let mut group = Group::default();
        let failure = counters.iter().find_map(|counter| {
            let error = group.add(counter.event, thread).err()?;
            Some((&counter.name, reason(&error, &counter.event, group.descriptors.is_empty())))
        });
        if let Some((name, reason)) = failure.filter(|failure| log::is_first(failure)) {
            warn!("A thread lacks the counter {name} and those after it, because {reason}");
        }
        // The kernel starts a counter that joins a running group only when the thread is next switched in.
        if let Some(leader) = group.descriptors.first().filter(|_| counters.len() > 1) {
            // SAFETY: the descriptor is a counter's.
            unsafe {
                perf_event_open_sys::ioctls::DISABLE(leader.number(), 0);
                perf_event_open_sys::ioctls::ENABLE(leader.number(), 0);
            }
        }
        group
    }

    /// How much each has grown since the last call.
    #[inline]
    pub fn growth(&mut self) -> Option<impl Iterator<Item = u64>> {
        std::mem::swap(&mut self.latest, &mut self.previous);
        let length = self.descriptors.first()?.read(&mut self.latest, false);
        if length != Some(size_of_val(&*self.latest)) || self.latest[0] != self.descriptors.len() as u64 {
            // The numbers are no longer ours to read or to close.
            self.descriptors.drain(..).for_each(std::mem::forget);
            warn!("A thread's counters have stopped, because the program has closed their descriptors");
            return None;
        }
        if self.latest[2] < self.latest[1] / 100 * 99 && log::is_first("counters are shared") {
            warn!("Counts are too low, because something else has had the CPU's counters for part of the time");
        }
        Some(self.latest.iter().zip(&self.previous).skip(Self::HEADER).map(|(now, before)| now.wrapping_sub(*before)))
    }
}

/// From Sapphire Rapids on, Linux gives the `data_src` of loads only if this event comes before theirs in the group.
fn mem_loads_aux(loads: &perf_event_attr) -> Counter {
    let mut event = *loads;
    (event.config, event.config1, event.sample_type, event.sample_period) = (0x8203, 0, 0, 0);
    event.set_freq(0);
    event.set_precise_ip(0);
    Counter { name: "mem-loads-aux".to_owned(), event, attribute: None }
}

/// Chooses the counters that this machine can run together.
#[derive(Default)]
pub(super) struct Trial {
    group: Group,
    counters: Vec<Counter>,
}

impl Trial {
    pub fn add(&mut self, counter: Counter) -> Result<(), String> {
        let (event, is_first) = (counter.event, self.counters.is_empty());
        let added = self.try_add(counter.clone()).or_else(|error| match error.raw_os_error() {
            Some(libc::ENODATA) => self.try_add(mem_loads_aux(&event)).and_then(|()| self.try_add(counter)),
            _ => Err(error),
        });
        added.map_err(|error| reason(&error, &event, is_first))
    }

    fn try_add(&mut self, counter: Counter) -> io::Result<()> {
        self.group.add(counter.event, os::thread_id()).map(|()| self.counters.push(counter))
    }

    pub fn finish(self) -> Arc<[Counter]> {
        self.counters.into()
    }
}

/// Adds the growth of each counter to a thread's snapshots.
pub(super) struct Counting {
    counters: Arc<[Counter]>,
    pub group: Option<Group>,
}

impl Counting {
    pub fn new(counters: &Arc<[Counter]>) -> Counting {
        Counting { counters: counters.clone(), group: None }
    }

    /// What was counted while the channel was stopped belongs to no region.
    pub fn resume(&mut self) {
        self.add_growth(&mut RecordBuf::default());
    }

    pub fn add_growth(&mut self, snapshot: &mut RecordBuf) {
        let is_wanted = self.counters.iter().any(|counter| counter.attribute.is_some());
        let growth = self.group.as_mut().filter(|_| is_wanted).and_then(Group::growth);
        for (counter, count) in self.counters.iter().zip(growth.into_iter().flatten()) {
            if let Some(attribute) = counter.attribute {
                snapshot.push(attribute, Value::Uint(count));
            }
        }
    }
}

impl ThreadService for Counting {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        match self.group {
            Some(_) => self.resume(),
            None => self.group = thread.id().map(|id| Group::open(&self.counters, id)),
        }
    }

    fn measure(&mut self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if !moment.defers_readings {
            self.add_growth(snapshot);
        }
    }
}
