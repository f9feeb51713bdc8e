//! The heap_profile service: what held the memory at its peak and what was never freed, by region and call stack.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use caliper_core::lock::Lock;
use caliper_core::{
    Attribute, Cause, Declaration, Description, Flush, HookNotice, RecordSink, Service, Setup, ThreadService, clock,
    inform, log, memory, os, settings, uptime, warn,
};
use caliper_format::{Properties, RecordBuf, Type, Value};
use caliper_profile::overview::names::{self, heap, heap_level};

use super::calls;
use super::sampled::profile::{Reading, Site, Sites, Source};
use super::sampled::stack::Runtimes;
use super::sampled::{self, Growth, Heap, News, Rate, UsableSize, mappings};
use crate::ServiceSpec;
use crate::code::hooks::Share;
use crate::code::memory::OwnStack;
use crate::code::mpi::CallSites;
use crate::code::placeless::Reason;
use crate::code::python::own as python;
use crate::code::unwind::{MOST_FRAMES, Rules};
use crate::code::{definition, own};
use crate::symbollookup::address_attribute;

settings! { SETTINGS:
    INTERVAL = "CALI_HEAP_PROFILE_INTERVAL", "65536",
        "The most bytes of small blocks for each sample, up to 1 GiB. With 0 all blocks are exact, as the first 20,000 always are.";
    THRESHOLD = "CALI_HEAP_PROFILE_THRESHOLD", "65536", "The bytes from which a block is exact. One that is larger than the interval is too.";
    MOST_STACKS = "CALI_HEAP_PROFILE_MAX_STACKS", "10000",
        "How many whole call stacks are kept, and as many again for large blocks and mappings. Further ones keep their innermost 8 frames.";
    MOST_BLOCKS = "CALI_HEAP_PROFILE_MAX_BLOCKS", "4000000", "How many samples and mappings can be held at once. Further ones are only counted.";
}

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "heap_profile",
    description: "Samples malloc and follows mmap. Gives heap.peak, heap.unfreed, heap.allocated and heap.blocks for each region and call stack, and heap.level over time.",
    settings: SETTINGS,
    create,
    obstacle: crate::code::hooks::obstacle,
    measures: &["heap."],
    ..ServiceSpec::PLAIN
};

/// A stack counts towards the limit once more for each so many frames.
const USUAL_FRAMES: usize = 128;
/// What a stack keeps past the limit, and how many such sites there can be.
const SHORT_FRAMES: usize = 8;
const MOST_SHORT_STACKS: usize = 20_000;
/// How many stacks are remembered that differ from another only in frames that are taken off, such as those inside MPI.
const MOST_SYNONYMS: usize = 100_000;

struct Shared {
    channel: u64,
    address: &'static Attribute,
    runtimes: Runtimes,
    shows_python: bool,
    threshold: u64,
    most_stacks: usize,
    most_blocks: usize,
}

struct HeapProfile {
    shared: Arc<Shared>,
    sealed: Lock<Arc<Reading>>,
    _share: Share,
}

/// The allocator's `malloc_usable_size`. A sanitizer's ends the program at a block that it does not know.
#[allow(unsafe_code, reason = "the function is found by its name")]
fn usable_size() -> Option<UsableSize> {
    let address =
        calls::of_allocator("malloc_usable_size").filter(|_| definition("__sanitizer_get_ownership").is_none());
    // SAFETY: it is that function.
    address.map(|address| unsafe { std::mem::transmute::<usize, UsableSize>(address) })
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let (runtime, settings) = (setup.runtime, setup.settings);
    let parse = |text: &str| text.parse().ok().filter(|&bytes: &u64| bytes <= 1 << 30);
    let interval = settings.parsed(&INTERVAL, "a number of bytes up to 1073741824", parse);
    let rate = Rate { interval, threshold: settings.number(&THRESHOLD) };
    crate::code::keep_addresses_unique(runtime)?;
    own::find();
    crate::code::hooks::include_pointers();
    let shared = Arc::new(Shared {
        channel: setup.id,
        address: address_attribute(runtime, crate::callpath::ADDRESS, Properties::DEFAULT),
        runtimes: Runtimes::find(),
        shows_python: crate::symbollookup::shows_python(setup),
        threshold: rate.threshold,
        most_stacks: settings.number(&MOST_STACKS),
        most_blocks: settings.number(&MOST_BLOCKS),
    });
    Heap::start(runtime, rate, usable_size());
    if !memory::HAS_OWN_HEAP.load(Ordering::Relaxed) {
        // A Rust program's own global allocator is ours too, and cannot be called from inside its `mmap`.
        let _share = sampled::DEMAND.join(runtime, &calls::hooks())?;
        mappings::SPARES_PROGRAM.store(!sampled::sees_own_blocks(), Ordering::Relaxed);
    }
    let _share = sampled::DEMAND.join(runtime, &[&calls::hooks(), mappings::HOOKS].concat())?;
    Ok(Box::new(HeapProfile { shared, sealed: Lock::default(), _share }))
}

/// Whether any channel has the service. The last flush then has to follow the destructors of all libraries.
pub fn profiles_heap() -> bool {
    sampled::DEMAND.exists()
}

fn tell_of_losses(flush: &Flush<'_>, reading: &Reading) {
    let channel = &flush.channel.name;
    let is_news = |count, kind: &str| count > 0 && flush.cause != Cause::Checkpoint && log::is_first((channel, kind));
    let (left_out, missed) = (reading.left_out, Heap::get().map_or(0, Heap::missed));
    if is_news(left_out, MOST_BLOCKS.name) {
        warn!(
            "{channel}: the memory profile lacks {left_out} blocks, because more were held at once than {} or the system allows",
            MOST_BLOCKS.name
        );
    }
    if is_news(missed, SPEC.name) {
        warn!("{channel}: the memory profile has missed {missed} calls, because a thread was stuck inside one");
    }
    if is_news(reading.shortened, MOST_STACKS.name) {
        inform!(
            "{channel}: {} samples of memory lack their outer frames, because there are more call stacks than {}",
            reading.shortened,
            MOST_STACKS.name
        );
    }
}

impl HeapProfile {
    fn sealed(&self) -> Arc<Reading> {
        self.sealed.unless_abandoned().map(|sealed| sealed.clone()).unwrap_or_default()
    }
}

impl Drop for HeapProfile {
    fn drop(&mut self) {
        if let Some(heap) = Heap::get() {
            caliper_core::tls::guarded(|| heap.discard(self.shared.channel));
        }
    }
}

impl Service for HeapProfile {
    fn declare(&self) -> Declaration {
        Declaration { hears_hooks: true, revises_records: true, ..Declaration::of_topics([&sampled::SAMPLES]) }
    }

    fn for_thread(&self) -> Option<Box<dyn ThreadService>> {
        Some(Box::new(Walker {
            shared: self.shared.clone(),
            rules: None,
            memory: OwnStack::default(),
            mpi_calls: CallSites::default(),
            python: python::Stacks::default(),
            stack: Vec::new(),
        }))
    }

    fn seal(&self) {
        let reading = Heap::get().and_then(|heap| heap.with_profile(self.shared.channel, |profile| profile.read()));
        if let Some((reading, mut sealed)) = reading.zip(self.sealed.unless_abandoned()) {
            *sealed = Arc::new(reading);
        }
    }

    fn has_records(&self) -> bool {
        self.sealed().rows.iter().any(|row| row.at_peak > 0 || row.blocks > 0.0)
    }

    fn records(&self, flush: &Flush<'_>, _: &mut u64, sink: &mut dyn RecordSink) {
        let (tree, reading, mut record) = (flush.runtime.tree, self.sealed(), RecordBuf::default());
        let text = |outer, name: &str, value: &str| tree.string_node(outer, name, value);
        let metric = |name, value_type| tree.create_measurement(name, value_type, Properties::AGGREGATABLE).id();
        let [malloc, mmap] =
            ["malloc", "mmap"].map(|name| text(Some(text(None, names::KIND, heap::KIND)), heap::SOURCE, name));
        let metrics = [heap::PEAK, heap::UNFREED, heap::ALLOCATED, heap::BLOCKS].map(|name| metric(name, Type::Uint));
        for row in &reading.rows {
            let Site { regions, stack, source, is_kept_by_runtime } = row.site;
            let values =
                [row.at_peak, if is_kept_by_runtime { 0 } else { row.held }, row.allocated, (row.blocks + 0.5) as u64];
            if values != [0; 4] {
                record.clear();
                record.nodes.extend(regions.into_iter().flatten().chain(stack));
                record.nodes.push(if source == Source::Malloc { malloc.id } else { mmap.id });
                metrics.into_iter().zip(values).for_each(|(attribute, value)| record.push(attribute, value.into()));
                sink.record(record.view());
            }
        }

        let (kind, bytes) = (text(None, names::KIND, heap_level::KIND), metric(heap_level::BYTES, Type::Uint));
        let edges = [heap_level::FROM, heap_level::UNTIL].map(|name| metric(name, Type::Double));
        let (elapsed, now) =
            (uptime::elapsed().saturating_sub(flush.origin()[0]).as_nanos() as u64, clock::monotonic());
        for &(span, level) in &reading.levels {
            record.clear();
            record.nodes.push(kind.id);
            for (attribute, time) in edges.into_iter().zip(span) {
                record.push(attribute, Value::Double((time + elapsed).saturating_sub(now) as f64 / 1e9));
            }
            record.push(bytes, level.into());
            sink.record(record.view());
        }
        tell_of_losses(flush, &reading);
    }

    fn describe(&self, _: &Flush<'_>, description: &mut Description) {
        let reading = self.sealed();
        let blocks = reading.left_out + Heap::get().map_or(0, Heap::missed);
        for (name, count) in [("cali.dropped.blocks", blocks), ("cali.shortened.stacks", reading.shortened)] {
            if count > 0 {
                description.add_changing(name, count.into());
            }
        }
    }

    fn clear(&self) {
        let reading = self.sealed.unless_abandoned().map(|mut sealed| std::mem::take(&mut *sealed));
        if let Some((heap, reading)) = Heap::get().zip(reading) {
            heap.with_profile(self.shared.channel, |profile| profile.restart(&reading));
        }
    }

    fn forked(&self) {
        Heap::forked();
        *self.sealed.lock() = Arc::default();
    }
}

struct Walker {
    shared: Arc<Shared>,
    rules: Option<Box<Rules>>,
    memory: OwnStack,
    mpi_calls: CallSites,
    python: python::Stacks,
    stack: Vec<u64>,
}

impl Walker {
    /// The row for a stack that has not been seen, or that there was no room for.
    #[cold]
    #[inline(never)]
    fn new_row(
        &mut self,
        sites: &mut Sites,
        notice: &HookNotice<'_>,
        (hash, source, is_large): (u64, Source, bool),
    ) -> u32 {
        let (shared, tree, mut regions) = (&*self.shared, notice.runtime.tree, notice.regions);
        let mut stack = self.stack.clone();
        let is_kept_by_runtime = shared.runtimes.trim(&mut stack, &mut self.memory, &mut self.mpi_calls);
        let is_whole = sites.stacks < shared.most_stacks.saturating_mul(1 + usize::from(is_large));
        if !is_whole && stack.len() > SHORT_FRAMES {
            sites.shortened += 1;
            stack.splice(SHORT_FRAMES.., [Reason::CallersNotSeen.address()]);
        }
        // Past the last limit only the innermost frame is left, of which a program has no more than its code has calls.
        if !is_whole && sites.count() >= sites.stacks + MOST_SHORT_STACKS {
            stack.truncate(1);
            stack.push(Reason::CallersNotSeen.address());
            regions = [None; 3];
        }
        let add = |outer, &pc: &u64| Some(tree.child(outer, shared.address.id(), Value::Addr(pc)));
        let tip = stack.iter().rev().fold(None, add).map(|tip| tip.id);
        let known = sites.count();
        let row = sites.position(Site { regions, stack: tip, source, is_kept_by_runtime });
        if is_whole && sites.count() > known {
            sites.stacks += 1 + stack.len() / USUAL_FRAMES;
        }
        if is_whole && sites.by_hash.len() < sites.count() + MOST_SYNONYMS {
            sites.by_hash.insert(hash, row);
        }
        row
    }
}

impl ThreadService for Walker {
    fn on_hook_event(&mut self, notice: &mut HookNotice<'_>) {
        let Some((News { growth, frame }, heap)) = notice.news.downcast_ref().zip(Heap::get()) else { return };
        let (source, is_large) = match growth {
            Growth::Sample(_, weight) => (Source::Malloc, weight.bytes - weight.excess >= self.shared.threshold),
            _ => (Source::Mmap, true),
        };
        if source == Source::Mmap {
            os::hold_signals();
        }
        self.stack.clear();
        let (rules, add) = (self.rules.get_or_insert_with(Rules::for_small_stack), |pc| self.stack.push(pc));
        if self.shared.shows_python && python::exists() {
            let (memory, python) = (&mut self.memory, &mut self.python);
            os::on_own_stack(|| python.join(os::thread_id(), rules.frames_with_sp(*frame, memory), MOST_FRAMES, add));
        } else {
            rules.walk(*frame, &mut self.memory, add);
        }
        let hash = foldhash::quality::FixedState::default().hash_one((notice.regions, source, &self.stack));
        heap.add((self.shared.channel, self.shared.most_blocks), growth, |sites| {
            let known = sites.by_hash.get(&hash).copied();
            known.unwrap_or_else(|| os::on_own_stack(|| self.new_row(sites, notice, (hash, source, is_large))))
        });
    }
}
