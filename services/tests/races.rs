//! Threads that really run at once lose no mark: one changes the process's blackboard, workers nest under it and take that
//! blackboard away at times, and another thread flushes. `make sanitizer-tests` runs this under ThreadSanitizer.

#[path = "paths/setup.rs"]
mod setup;

use std::sync::atomic::{AtomicBool, Ordering};

use caliper_core::clock::Clock;
use caliper_core::{Attribute, Cause, Channel, Ending, QuickMarks, RegionKind, Runtime, Target, Which};
use caliper_format::{Properties, Type, Value};
use caliper_services::run_query;

const STEPS: u64 = 20_000;
const WORKERS: u64 = 3;

/// Marks a region around `inside`, and says whether it began on the quick path.
fn region(runtime: &'static Runtime, attribute: &'static Attribute, name: &str, inside: impl FnOnce()) -> bool {
    let (which, value) = (Which::Index(attribute.index), Value::from(name));
    let is_quick = QuickMarks::get().and_then(|marks| marks.begin(which, value)).is_some();
    if !is_quick {
        runtime.with_thread(|state| state.begin(Target::Scope, attribute, value)).unwrap();
    }
    inside();
    if QuickMarks::get().and_then(|marks| marks.end(Ending::Value(which, None))).is_none() {
        runtime.with_thread(|state| state.end(Target::Scope, attribute, None)).unwrap();
    }
    is_quick
}

fn query(runtime: &'static Runtime, channel: &Channel, query: &str) -> String {
    let (mut text, query) = (Vec::new(), format!("{query} format expand").parse().unwrap());
    runtime.collect(channel, Cause::Request, false, |flush| run_query(flush, &query, &mut text)).unwrap();
    String::from_utf8(text).unwrap().trim().to_owned()
}

fn no_mark_is_lost(services: &str, count: &str) {
    let runtime = setup::runtime([], Clock::best());
    let channel = &setup::channel(runtime, services, &[], caliper_services::create);
    let attribute =
        |name: &str, value_type, scope| runtime.tree.create_attribute(name.as_bytes(), value_type, scope, &[]);
    let shared = attribute("stage", Type::String, Properties::PROCESS | Properties::NESTED);
    let progress = attribute("progress", Type::Uint, Properties::PROCESS | Properties::AS_VALUE);
    let (own, is_done) = (runtime.builtin.regions[RegionKind::Annotation as usize], &AtomicBool::new(false));
    let work = || {
        for step in 0..STEPS {
            region(runtime, own, "task", || _ = region(runtime, own, "kernel", || ()));
            if step % 500 == 0 {
                runtime.with_thread(|state| state.set(Target::Scope, progress, step.into())).unwrap();
                std::thread::yield_now();
            }
        }
        runtime.release_thread();
    };
    let step = || region(runtime, shared, "step", || _ = region(runtime, own, "solve", || ()));
    let mut steps = 0;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                runtime.collect(channel, Cause::Request, false, |_| ());
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        });
        let workers: Vec<_> = (0..WORKERS).map(|_| scope.spawn(work)).collect();
        while steps < STEPS || steps < 10 * STEPS && !workers.iter().all(|worker| worker.is_finished()) {
            step();
            steps += 1;
        }
        workers.into_iter().for_each(|worker| worker.join().unwrap());
        is_done.store(true, Ordering::Relaxed);
    });
    // Left alone, the thread gets the process's blackboard back, unless it was ever found asleep in a mark.
    // Only ThreadSanitizer, whose atomics take locks, puts it to sleep there.
    let may_have_slept = option_env!("RUSTFLAGS").is_some_and(|flags| flags.contains("sanitizer=thread"));
    let is_owner = (0..5).any(|_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        steps += 1000;
        (0..1000).filter(|_| step()).count() > 990
    });
    assert!(is_owner || may_have_slept);
    let ends = |name| query(runtime, channel, &format!("select {count} as ends where event.end#{name} group by none"));
    for (name, expected) in [("stage", steps), ("annotation=solve", steps), ("annotation=kernel", WORKERS * STEPS)] {
        assert!(ends(name).ends_with(&format!("={expected}")), "{services}: {name}: {} for {expected}", ends(name));
    }
    runtime.delete_channel(channel);
    runtime.release_thread();
}

fn main() {
    no_mark_is_lost("event,timer,aggregate,nest_threads", "sum(count)");
    no_mark_is_lost("event,timer,trace,nest_threads", "count()");
    println!("races: ok");
}
