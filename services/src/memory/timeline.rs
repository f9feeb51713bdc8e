//! The memtimeline service: resident memory at regular times, as snapshots of the main thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use caliper_core::lock::Lock;
use caliper_core::{
    CallContext, Channel, Declaration, Runtime, Sample, Samples, Service, Setup, Thread, ThreadService, settings,
};
use caliper_format::{NodeId, Properties, Type};

use super::memstat::Pages;
use crate::ServiceSpec;

settings! { SETTINGS:
    INTERVAL = "CALI_MEMTIMELINE_INTERVAL", "0.1", "The seconds between its snapshots, from 0.001.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "memtimeline",
    description: "Takes a snapshot of the main thread at regular times, with the process's resident bytes as mem.rss.",
    settings: SETTINGS,
    create,
    ..ServiceSpec::PLAIN
};

#[derive(Default)]
struct Queue {
    samples: VecDeque<Sample>,
    /// The main thread, if it has a state.
    thread: Option<&'static Thread>,
}

struct Timeline {
    runtime: &'static Runtime,
    interval: Duration,
    pages: Pages,
    attribute: NodeId,
    queue: Arc<Lock<Queue>>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    Ok(Box::new(Timeline {
        runtime: setup.runtime,
        interval: setup
            .settings
            .seconds(&INTERVAL)
            .filter(|time| time.as_millis() > 0)
            .ok_or("its interval is less than 0.001 seconds")?,
        pages: Pages::new()?,
        attribute: setup.runtime.tree.create_measurement("mem.rss", Type::Uint, Properties::AGGREGATABLE).id(),
        queue: Arc::default(),
    }))
}

impl Service for Timeline {
    fn declare(&self) -> Declaration {
        Declaration { samples: Samples::Announced, tick: Some(self.interval), ..Declaration::default() }
    }

    fn tick(&self, _: &Channel) -> Option<Duration> {
        let ([_, resident, _], mut queue) = (self.pages.now()?, self.queue.lock());
        let mut sample = Sample { count: 1, span: [self.runtime.clock.now(); 2], ..Sample::default() };
        sample.values.push(self.attribute, (resident * caliper_core::os::page_size()).into());
        queue.samples.push_back(sample);
        queue.thread.into_iter().for_each(Thread::wake);
        None
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Collector { queue: self.queue.clone(), is_main: false }))
    }

    fn forked(&self) {
        self.pages.reopen();
        *self.queue.lock() = Queue::default();
    }
}

struct Collector {
    queue: Arc<Lock<Queue>>,
    is_main: bool,
}

impl ThreadService for Collector {
    fn start(&mut self, thread: &'static Thread, _: CallContext) {
        self.is_main = thread.id() == Some(caliper_core::os::main_thread_id());
        if let Some(mut queue) = self.queue.unless_abandoned().filter(|_| self.is_main) {
            queue.thread = Some(thread);
        }
    }

    fn next_sample(&mut self, sample: &mut Sample, is_stand_in: bool) -> bool {
        let queue = self.queue.unless_abandoned().filter(|queue| self.is_main || is_stand_in && queue.thread.is_none());
        queue.and_then(|mut queue| queue.samples.pop_front()).map(|next| *sample = next).is_some()
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if let Some(mut queue) = self.queue.unless_abandoned().filter(|_| self.is_main) {
            queue.thread = None;
        }
    }
}
