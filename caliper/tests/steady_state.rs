//! Once a program's regions have been seen, annotating allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use caliper::{Attribute, ConfigManager, Context, Loop, Properties, Type};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as for the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as for the caller.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting;

/// The allocations in `count` iterations of 7 events each.
fn allocations(count: usize, names: &[String]) -> u64 {
    let before = ALLOCATIONS.get();
    let (steps, size) = (Loop::begin("steps"), Attribute::new("size", Type::Double, Properties::AS_VALUE));
    for step in 0..count {
        let _iteration = steps.iteration(step);
        caliper::region!("outer");
        caliper::region!(&names[step * step % names.len()]);
        size.set(step as f64);
    }
    ALLOCATIONS.get() - before
}

/// Those in `count` jobs.
fn allocations_of_jobs(count: usize) -> u64 {
    let before = ALLOCATIONS.get();
    for _ in 0..count {
        caliper::region!("submit");
        let _entered = Context::current().enter();
        caliper::region!("job");
    }
    ALLOCATIONS.get() - before
}

#[test]
fn annotations_allocate_nothing_in_steady_state() {
    let names: Vec<_> = (0..100).map(|number| format!("kernel {number}")).collect();
    for config in ["", "runtime-report", "runtime-report,region.stats", "event-trace", "event-trace,spot"] {
        let mut manager = ConfigManager::new();
        manager.add(&format!("{config},output=/dev/null")).unwrap();
        manager.start();
        // The second pass begins with `size` set, which the first did not.
        for _ in 0..2 {
            allocations(20_000, &names);
        }
        // A trace lists each MiB that it spills, in a vector that doubles.
        let allowed = if config.contains("trace") { 4 } else { 0 };
        let counted = allocations(20_000, &names);
        assert!(counted <= allowed, "{config}: {counted}");
        allocations_of_jobs(20_000);
        let counted = allocations_of_jobs(20_000);
        assert!(counted <= allowed, "jobs with {config}: {counted}");
        manager.added().iter().filter_map(caliper::Recipe::channel).for_each(caliper::Channel::clear);
    }
}
