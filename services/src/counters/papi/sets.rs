//! PAPI's event sets.
//!
//! A thread can run one set for each component, and some components have one state for the process. So all channels
//! share their sets: each thread has its own for the components that count a thread, and the process has the others.
//! `PAPI_reset` does nothing in many components, so a set is reset only where an event needs that.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::os::{self, NoCancellation};
use caliper_core::{log, warn};
use hashbrown::HashMap;

use super::counter::Counter;
use super::library::{Event, Papi};
use super::net;

/// The events of one component.
struct Set {
    papi: &'static Papi,
    handle: c_int,
    component: c_int,
    counters: Vec<Counter>,
    values: Vec<i64>,
    /// A set that does not run would give its last values again.
    is_running: bool,
}

impl Set {
    fn new(event: &Event, multiplexes: bool) -> Result<Set, String> {
        let (papi, mut handle, component) = (Papi::ready()?, -1, event.component_index);
        // SAFETY: the handle can be written, and is then a set.
        unsafe {
            papi.check((papi.create)(&mut handle)).and_then(|_| papi.check((papi.assign)(handle, component)))?;
            if multiplexes && event.component.name == "perf_event" {
                papi.check((papi.allow_multiplexing)()).and_then(|_| papi.check((papi.multiplex)(handle)))?;
            }
        }
        Ok(Set { papi, handle, component, counters: Vec::new(), values: Vec::new(), is_running: false })
    }

    /// Fills `values`, and says whether that has worked.
    #[inline]
    fn fetch(&mut self) -> bool {
        if self.counters[0].event.component.name == "net" {
            let table = net::table().unwrap_or_default();
            let mut pairs = self.counters.iter().zip(&mut self.values);
            return pairs.all(|(counter, to)| net::value(&table, &counter.event.name).map(|now| *to = now).is_some());
        }
        // SAFETY: the set has a value for each of its events, and its lock keeps other threads out.
        unsafe { (self.papi.read)(self.handle, self.values.as_mut_ptr()) == 0 }
    }

    #[inline]
    fn read(&mut self) {
        if self.counters.is_empty() {
            return;
        } else if !(self.is_running && self.fetch()) {
            self.counters.iter_mut().for_each(Counter::miss);
            if log::is_first(("PAPI_read", self.component)) {
                warn!("papi: Some snapshots lack {}, because PAPI cannot read it", self.counters[0].event.name);
            }
            return;
        }
        for (counter, &value) in self.counters.iter_mut().zip(&self.values) {
            counter.take(value, counter.range.map(|range| self.values[range]));
        }
        self.reset_if_needed();
    }

    fn reset_if_needed(&mut self) {
        // SAFETY: the handle is a set.
        if self.counters.iter().any(Counter::needs_reset) && unsafe { (self.papi.reset)(self.handle) } == 0 {
            self.counters.iter_mut().for_each(Counter::reset);
            if self.counters.iter().any(Counter::needs_proof) && self.fetch() {
                self.counters.iter_mut().zip(&self.values).for_each(|(counter, &value)| counter.prove(value));
            }
        }
    }

    /// The event's position. A set that runs has to be stopped for a new one.
    fn include(&mut self, event: &Event) -> Result<usize, String> {
        if let Some(position) = self.counters.iter().position(|known| known.event.name == event.name) {
            return if self.is_running { Ok(position) } else { self.start().map(|()| position) };
        }
        let zone = event.name.rsplit(':').next().filter(|_| event.is_powercap_energy());
        let range = zone.and_then(|zone| Event::find(&format!("powercap:::MAX_ENERGY_RANGE_UJ:{zone}")).ok());
        let range = range.and_then(|range| self.include(&range).ok());
        let (papi, code) = (self.papi, self.papi.code_of(&event.name)?);
        if self.is_running {
            self.read();
        }
        // SAFETY: the set has a value for each of its events.
        let added = unsafe {
            if std::mem::take(&mut self.is_running) {
                (papi.stop)(self.handle, self.values.as_mut_ptr());
            }
            papi.check((papi.add)(self.handle, code))
        };
        if added.is_ok() {
            let mut counter = Counter::new(event);
            counter.range = range;
            self.counters.push(counter);
            self.values.push(0);
        }
        let started = if self.counters.is_empty() { Ok(()) } else { self.start() };
        added.and(started).map(|()| self.counters.len() - 1)
    }

    fn start(&mut self) -> Result<(), String> {
        // SAFETY: the handle is a set.
        self.papi.check(unsafe { (self.papi.start)(self.handle) })?;
        self.is_running = true;
        if !self.fetch() {
            return Err("PAPI cannot read it".to_owned());
        }
        self.counters.iter_mut().zip(&self.values).for_each(|(counter, &value)| counter.start(value));
        self.reset_if_needed();
        Ok(())
    }
}

/// The sets of a thread, or of the process.
#[derive(Default)]
pub(super) struct Sets(Vec<Set>);

/// An event's set, and its position in that.
pub(super) type EventIndex = (usize, usize);

/// By the id of the thread, or by the negated id of the process.
static OWNERS: Lock<Option<HashMap<libc::pid_t, Arc<Lock<Sets>>>>> = Lock::new(None);
/// The threads that have made a set of the process. PAPI keeps its state with theirs.
static MAKERS: Lock<BTreeSet<libc::pid_t>> = Lock::new(BTreeSet::new());

impl Sets {
    pub fn of_thread() -> Arc<Lock<Sets>> {
        OWNERS.lock().get_or_insert_default().entry(os::thread_id()).or_default().clone()
    }

    /// They run until it ends. The caller may add to them.
    pub fn of_process() -> Arc<Lock<Sets>> {
        MAKERS.lock().insert(os::thread_id());
        OWNERS.lock().get_or_insert_default().entry(-std::process::id().cast_signed()).or_default().clone()
    }

    /// Stops the sets, if they are the calling thread's and nobody else uses them.
    pub fn release(sets: Arc<Lock<Sets>>) {
        let (Some(mut owners), thread) = (OWNERS.unless_abandoned(), os::thread_id()) else { return };
        let owners = owners.get_or_insert_default();
        if Arc::strong_count(&sets) > 2 || !owners.get(&thread).is_some_and(|own| Arc::ptr_eq(own, &sets)) {
            return;
        }
        owners.remove(&thread);
        // The main thread stays, since the program may use PAPI on it.
        let stays = thread == os::main_thread_id() || MAKERS.unless_abandoned().is_none_or(|all| all.contains(&thread));
        let mut last = None;
        // SAFETY: the sets are this thread's, and each has a value for each of its events.
        unsafe {
            for Set { papi, mut handle, mut values, .. } in sets.lock().0.drain(..) {
                (papi.stop)(handle, values.as_mut_ptr());
                (papi.empty)(handle);
                (papi.destroy)(&mut handle);
                last = Some(papi);
            }
            last.filter(|_| !stays).map(|papi| (papi.forget_thread)());
        }
    }

    /// Counts an event from now on, unless that is being done.
    pub fn include(&mut self, event: &Event, multiplexes: bool) -> Result<EventIndex, String> {
        let _cancellation = NoCancellation::now();
        let number = self.0.iter().position(|set| set.component == event.component_index).unwrap_or(self.0.len());
        if number == self.0.len() {
            self.0.push(Set::new(event, multiplexes)?);
        }
        Ok((number, self.0[number].include(event)?))
    }

    #[inline]
    pub fn read(&mut self) {
        let _cancellation = NoCancellation::now();
        self.0.iter_mut().for_each(Set::read);
    }

    #[inline]
    pub fn counter(&self, (set, position): EventIndex) -> &Counter {
        &self.0[set].counters[position]
    }
}
