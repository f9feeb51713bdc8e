//! The mpi_traffic service: how many point-to-point messages and bytes this rank has sent to each block of ranks.

use std::sync::Arc;

use caliper_core::lock::Lock;
use caliper_core::{Declaration, Flush, HookNotice, RecordSink, Service, Setup, ThreadService};
use caliper_format::{Properties, RecordBuf, Type};
use caliper_profile::overview::names::{self, messages};
use caliper_profile::ranks::{MOST_BLOCKS, block_size};

use super::sends::{self, DEMAND, SENDS, Sent};
use super::useful;
use crate::ServiceSpec;
use crate::code::hooks::Share;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "mpi_traffic",
    description: "Gives a record for each rank of MPI_COMM_WORLD that this one has sent to, with messages.from, messages.to, messages.count and messages.bytes. Above 256 ranks, those are blocks of ranks.",
    create,
    start_early: sends::count_early,
    measures: &["messages."],
    ..ServiceSpec::PLAIN
};

/// By the receiver's block: the messages and their bytes. It is empty until there is one.
#[derive(Clone, Default)]
struct Counts(Vec<[u64; 2]>);

impl Counts {
    fn add(&mut self, block: usize, [count, bytes]: [u64; 2]) {
        self.0.resize(MOST_BLOCKS as usize, [0; 2]);
        if let Some(sums) = self.0.get_mut(block) {
            *sums = [sums[0] + count, sums[1].saturating_add(bytes)];
        }
    }

    fn take_from(&mut self, other: &mut Counts) {
        std::mem::take(other).0.into_iter().enumerate().for_each(|(block, sums)| self.add(block, sums));
    }
}

struct Traffic {
    /// What threads have handed over since the last flush began.
    incoming: Arc<Lock<Counts>>,
    sealed: Lock<Counts>,
    /// What was sent before the runtime started.
    early: Counts,
    share: Option<Share>,
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let join = || DEMAND.join(setup.runtime, &super::callers::hooks(|function| function.shape.may_send()));
    let share = useful::is_expected().then(join).transpose()?;
    Ok(Box::new(Traffic {
        incoming: Arc::default(),
        sealed: Lock::default(),
        early: Counts(sends::take_early()),
        share,
    }))
}

impl Service for Traffic {
    fn declare(&self) -> Declaration {
        let hears_hooks = self.share.is_some();
        Declaration { hears_hooks, revises_records: true, ..Declaration::of_topics([&SENDS]) }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        self.share.as_ref()?;
        Some(Box::new(Counter { incoming: self.incoming.clone(), counts: Counts::default() }))
    }

    fn seal(&self) {
        if let Some((mut sealed, mut incoming)) = self.sealed.unless_abandoned().zip(self.incoming.unless_abandoned()) {
            sealed.take_from(&mut incoming);
        }
    }

    fn has_records(&self) -> bool {
        self.sealed
            .unless_abandoned()
            .is_some_and(|counts| counts.0.iter().chain(&self.early.0).any(|[count, _]| *count > 0))
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let Some((mut counts, world)) = self.sealed.unless_abandoned().map(|own| own.clone()).zip(super::world())
        else {
            return;
        };
        if !flush.lead_in()[0].is_zero() {
            counts.take_from(&mut self.early.clone());
        }
        let (tree, mut record, block) = (flush.runtime.tree, RecordBuf::default(), block_size(world.size));
        let kind = tree.string_node(None, names::KIND, messages::KIND).id;
        let attributes =
            messages::NUMBERS.map(|name| tree.create_measurement(name, Type::Uint, Properties::DEFAULT).id());
        for (to, [count, bytes]) in (0..).zip(counts.0).filter(|(_, [count, _])| *count > 0) {
            record.clear();
            record.nodes.push(kind);
            let values = [(world.rank - world.rank % block).into(), u64::from(to * block), count, bytes];
            attributes.iter().zip(values).for_each(|(&attribute, value)| record.push(attribute, value.into()));
            sink.record(record.view());
        }
    }

    fn clear(&self) {
        *self.sealed.lock() = Counts::default();
    }

    fn forked(&self) {
        self.clear();
        *self.incoming.lock() = Counts::default();
    }
}

struct Counter {
    incoming: Arc<Lock<Counts>>,
    counts: Counts,
}

impl ThreadService for Counter {
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        if let Some(&Sent { block, bytes }) = notice.news.downcast_ref() {
            self.counts.add(block, [1, bytes]);
        }
    }

    fn hand_over(&mut self) {
        if let Some(mut incoming) = self.incoming.unless_abandoned() {
            incoming.take_from(&mut self.counts);
        }
    }
}
