//! Samples of the heap's blocks, and the program's mappings. Any thread or signal handler may call.
//!
//! A block that is no sample costs a thread-local countdown when it comes, and one load from a filter when it goes. What
//! comes passes the thread's gate, since it needs the regions. What goes does not: a block is also freed while its channel
//! is stopped, and by a thread that has ended as far as the runtime knows.
//!
//! For a sample, the profiles' lock holds no signals, which would take four system calls. So a thread that is inside the
//! library already never waits for it, and no other waits for ever. For a mapping it does: a handler may leave `mmap` by
//! `longjmp`, as it may not `malloc`.
#![allow(unsafe_code, reason = "it asks the program's allocator")]

mod countdown;
mod filter;
pub mod mappings;
mod peak;
pub mod profile;
pub mod stack;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering, Ordering::Relaxed};

use caliper_core::lock::Lock;
use caliper_core::{Channel, Runtime, Topic, os, tls};

use self::countdown::Countdown;
pub use self::countdown::{Rate, Weight};
use self::filter::Filter;
use self::profile::{Profile, Serial, Sites, Source};
use crate::code::hooks::Demand;
use crate::code::unwind::{Registers, with_own_registers};

pub static SAMPLES: Topic = Topic("samples of the heap's blocks, and mappings");
/// Counts the services that want [`SAMPLES`].
pub static DEMAND: Demand = Demand::new();

static HEAP: AtomicPtr<Heap> = AtomicPtr::new(std::ptr::null_mut());

/// So many blocks are exact at first. The interval then starts at the least, and doubles after each step of samples.
const EXACT_BLOCKS: u64 = 20_000;
const LEAST_INTERVAL: u64 = 256;
const STEP: u64 = 4096;

/// `malloc_usable_size`.
pub type UsableSize = unsafe extern "C" fn(usize) -> usize;

/// News for the channels that are active.
#[derive(Debug)]
pub struct News {
    pub growth: Growth,
    /// A frame of the hook. A walk from there spares the frames on the way to the services.
    pub frame: Registers,
}

/// What comes.
#[derive(Clone, Debug)]
pub enum Growth {
    Sample(usize, Weight),
    /// With whether it counts, or is only reserved.
    Mapping(Range<usize>, bool),
    /// Addresses that have been made writable.
    Commit(Range<usize>),
}

#[derive(Default)]
struct Profiles {
    /// By the ids of their channels.
    all: Vec<(u64, Profile)>,
    /// The usable bytes of all blocks, as far as threads have told.
    gauge: i64,
}

/// What the threads of a process share.
pub struct Heap {
    filter: Filter,
    usable_size: Option<UsableSize>,
    runtime: &'static Runtime,
    process: u32,
    counts: Counts,
    profiles: Lock<Profiles>,
}

/// What changes, apart from the cache lines that each `malloc` reads.
#[derive(Default)]
#[repr(align(256))]
struct Counts {
    /// The finest that any channel has asked for.
    interval: AtomicU64,
    threshold: AtomicU64,
    /// How many blocks below the threshold have been samples, until the interval has grown fully.
    samples: AtomicU64,
    serial: AtomicU64,
    /// How often the lock could not be had.
    missed: AtomicU64,
}

/// A block that `realloc` is about to free.
#[derive(Clone, Copy)]
pub struct Outgoing {
    address: usize,
    usable_size: u64,
    /// It is missing if the block is no sample.
    serial: Option<Serial>,
}

/// Uses the calling thread's countdown, and the growth of the gauge that it has not yet told.
#[inline(always)]
fn with_words<R>(act: impl FnOnce(Countdown<'_>, &Cell<u64>) -> R) -> R {
    tls::with_heap_words(|[countdown @ .., growth]| act(Countdown::new(countdown), growth))
}

fn tell(growth: Growth) {
    let is_wanted = |channel: &Channel, is_active| is_active && channel.plan.has(&SAMPLES);
    with_own_registers(|frame| _ = DEMAND.observe(|state| state.notify(is_wanted, &News { growth, frame })));
}

/// Whether the library's own blocks come from a hooked `malloc`. The hooks have to be in place.
pub fn sees_own_blocks() -> bool {
    tls::with_heap_words(|words| {
        let (before, countdown) = (words.each_ref().map(Cell::get), [1 << 40, 1 << 40, 0, 0, 0]);
        words.iter().zip(countdown).for_each(|(word, value)| word.set(value));
        drop(std::hint::black_box(Box::new(0_u64)));
        let is_seen = words[0].get() != countdown[0];
        words.iter().zip(before).for_each(|(word, value)| word.set(value));
        is_seen
    })
}

impl Heap {
    /// That of the process, once a service has asked for it. It is never freed.
    #[inline(always)]
    pub fn get() -> Option<&'static Heap> {
        // SAFETY: it is null or leaked.
        unsafe { HEAP.load(Ordering::Acquire).as_ref() }
    }

    /// The same, if a service still wants it.
    #[inline(always)]
    fn in_use() -> Option<&'static Heap> {
        if DEMAND.exists() { Heap::get() } else { None }
    }

    /// The same, if there is a block at an address.
    #[inline(always)]
    pub fn of_block(address: usize) -> Option<&'static Heap> {
        if address != 0 { Heap::in_use() } else { None }
    }

    fn install(runtime: &'static Runtime, rate: Rate, usable_size: Option<UsableSize>) {
        let counts = Counts { interval: rate.interval.into(), threshold: rate.threshold.into(), ..Counts::default() };
        let (filter, profiles, process) = (Filter::default(), Lock::default(), std::process::id());
        let heap = Heap { filter, usable_size, runtime, process, counts, profiles };
        HEAP.store(Box::leak(Box::new(heap)), Ordering::Release);
    }

    /// Samples at this rate from now on, or at a finer one that has been asked for.
    pub fn start(runtime: &'static Runtime, rate: Rate, usable_size: Option<UsableSize>) {
        static STARTING: Lock<()> = Lock::new(());
        let _starting = STARTING.lock();
        let Some(heap) = Heap::get() else { return Heap::install(runtime, rate, usable_size) };
        heap.counts.interval.fetch_min(rate.interval, Relaxed);
        heap.counts.threshold.fetch_min(rate.threshold, Relaxed);
    }

    /// In the child of a `fork`: starts afresh. A thread that the child lacks may have the lock of the parent's.
    pub fn forked() {
        if let Some(old) = Heap::get().filter(|heap| heap.process != std::process::id()) {
            Heap::install(old.runtime, old.coarsest_rate(), old.usable_size);
            tls::with_heap_words(|words| words.iter().for_each(|word| word.set(0)));
        }
    }

    fn coarsest_rate(&self) -> Rate {
        Rate { interval: self.counts.interval.load(Relaxed), threshold: self.counts.threshold.load(Relaxed) }
    }

    /// How many changes no profile has heard of.
    pub fn missed(&self) -> u64 {
        self.counts.missed.load(Relaxed)
    }

    fn serial(&self) -> Serial {
        self.counts.serial.load(Ordering::Acquire)
    }

    #[inline(always)]
    fn usable_size(&self, address: usize) -> u64 {
        // SAFETY: the program has a block there, from the allocator whose function this is.
        self.usable_size.map_or(0, |function| unsafe { function(address) } as u64)
    }

    /// Takes note of a new block.
    #[inline(always)]
    pub fn allocated(&self, address: usize, size: u64) {
        let usable_size = self.usable_size(address);
        let is_skipped = with_words(|countdown, growth| {
            growth.set(growth.get().wrapping_add(usable_size));
            countdown.skips(size)
        });
        // An earlier block there may have been freed by a call without a hook.
        if self.filter.may_have(address) {
            self.remove(address, Serial::MAX);
        }
        if !is_skipped {
            self.sample(address, size);
        }
    }

    #[inline(never)]
    fn sample(&self, address: usize, size: u64) {
        let (coarsest, samples) = (self.coarsest_rate(), self.counts.samples.load(Relaxed));
        let grown = samples.checked_sub(EXACT_BLOCKS).map_or(0, |more| LEAST_INTERVAL << (more / STEP).min(32));
        let rate = Rate { interval: grown.min(coarsest.interval), ..coarsest };
        if let Some(weight) = with_words(|countdown, _| countdown.weigh(size, rate)) {
            if grown < coarsest.interval && size < rate.threshold && !tls::seems_inside(false) {
                self.counts.samples.fetch_add(1, Relaxed);
            }
            tell(Growth::Sample(address, weight));
        }
    }

    /// Takes note of a block that is about to be freed.
    #[inline(always)]
    pub fn before_free(&self, address: usize) {
        let serial = self.filter.may_have(address).then_some(Serial::MAX);
        self.freed(Outgoing { address, usable_size: self.usable_size(address), serial });
    }

    /// What [`Heap::freed`] has to know, if the call succeeds.
    #[inline(always)]
    pub fn before_realloc(&self, address: usize) -> Outgoing {
        let serial = self.filter.may_have(address).then(|| self.serial());
        Outgoing { address, usable_size: self.usable_size(address), serial }
    }

    #[inline(always)]
    pub fn freed(&self, Outgoing { address, usable_size, serial }: Outgoing) {
        with_words(|_, growth| growth.set(growth.get().wrapping_sub(usable_size)));
        if let Some(serial) = serial {
            self.remove(address, serial);
        }
    }

    #[inline(never)]
    fn remove(&self, address: usize, serial: Serial) {
        self.with_each(Source::Malloc, |profile| profile.remove(address, serial, &self.filter));
    }

    fn locked<R>(&self, may_wait: bool, act: impl FnOnce(&mut Vec<(u64, Profile)>, Option<i64>) -> R) -> Option<R> {
        let guard = if may_wait { self.profiles.unless_stuck() } else { self.profiles.try_lock() };
        if guard.is_none() && may_wait {
            self.counts.missed.fetch_add(1, Relaxed);
        }
        let Profiles { all, gauge } = &mut *guard?;
        *gauge = gauge.wrapping_add(with_words(|_, growth| growth.take()) as i64);
        Some(act(all, self.usable_size.map(|_| *gauge)))
    }

    /// For a hook, outside any gate: uses each profile.
    fn with_each(&self, source: Source, mut act: impl FnMut(&mut Profile)) {
        let (may_wait, is_stray) = (!tls::seems_inside(false), self.runtime.is_stray_child());
        let each = |all: &mut Vec<(u64, Profile)>, gauge: Option<i64>| {
            for (_, profile) in all {
                act(profile);
                profile.set_gauge(gauge);
            }
        };
        if !is_stray {
            tls::guarded(|| {
                if source == Source::Mmap {
                    os::hold_signals();
                }
                self.locked(may_wait, each)
            });
        }
    }

    /// Inside the library: uses a channel's profile, if it has one.
    pub fn with_profile<R>(&self, channel: u64, act: impl FnOnce(&mut Profile) -> R) -> Option<R> {
        self.locked(true, |all, _| all.iter_mut().find(|(id, _)| *id == channel).map(|(_, profile)| act(profile)))?
    }

    /// Inside the library: drops a channel's profile.
    pub fn discard(&self, channel: u64) {
        self.locked(true, |all, _| {
            all.extract_if(.., |(id, _)| *id == channel).for_each(|(_, profile)| profile.discard(&self.filter));
        });
    }

    /// Inside the library: adds to a channel's profile, which is made if it is new. `row` finds the site.
    pub fn add(&self, (channel, most_blocks): (u64, usize), growth: &Growth, mut row: impl FnMut(&mut Sites) -> u32) {
        self.locked(true, |all, gauge| {
            let position = all.iter().position(|(id, _)| *id == channel).unwrap_or_else(|| {
                all.push((channel, Profile::new(most_blocks)));
                all.len() - 1
            });
            let (profile, serial) = (&mut all[position].1, self.serial() + 1);
            self.counts.serial.store(serial, Ordering::Release);
            profile.set_gauge(gauge);
            match growth.clone() {
                Growth::Sample(address, weight) => {
                    let row = row(&mut profile.sites);
                    profile.add(address, weight, (row, serial), &self.filter);
                }
                Growth::Mapping(range, counts) => {
                    let row = counts.then(|| row(&mut profile.sites));
                    profile.map(range, row, serial);
                }
                Growth::Commit(range) => profile.commit(range, row, serial),
            }
        });
    }
}
