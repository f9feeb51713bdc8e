//! The quick path gives the records that the general path gives, for any annotations, threads and channels. And it is
//! the one that runs, once a program repeats itself.

#[path = "paths/program.rs"]
mod program;
#[path = "paths/setup.rs"]
mod setup;

use std::cell::Cell;

use program::{ATTRIBUTES, Case, KINDS, NAMES, Outcome, Path, Step, THREADS};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

const PROFILE: &str = "EVENT_ENABLE_SNAPSHOT_INFO=false";

/// The services and the settings of channels for which no repeated mark leaves the quick path.
const QUICK_CHANNELS: &[(&str, &[&str])] = &[
    ("event,timer,trace", &[]),
    ("event,timestamp,trace", &["TIMER_OFFSET=true"]),
    ("event,timer,trace", &["EVENT_EXCLUDE_REGIONS=b", "TIMER_INCLUSIVE_DURATION=true"]),
    ("event,timer,trace", &[PROFILE, "CHANNEL_SNAPSHOT_SCOPES=thread,process,channel"]),
    ("event,timer,aggregate", &[PROFILE]),
    ("event,timer,aggregate", &[]),
    ("event,timestamp,aggregate", &[]),
    ("event,timer,aggregate", &[PROFILE, "EVENT_REGION_LEVEL=phase"]),
    ("event,timer,aggregate", &[PROFILE, "TIMER_INCLUSIVE_DURATION=true", "CHANNEL_SNAPSHOT_SCOPES=thread"]),
    ("event,timer,aggregate,loop_statistics,thread_statistics", &[PROFILE]),
    ("event,timer,aggregate,allocstats", &[PROFILE, "ALLOCSTATS_RECORD_HIGHWATERMARK=true"]),
    ("event,timer,aggregate,alloc", &[PROFILE]),
    ("loop_monitor,timer,trace", &["LOOP_MONITOR_TARGET_LOOPS=none"]),
];

const OTHER_CHANNELS: &[(&str, &[&str])] = &[
    ("event,timer,trace", &["EVENT_TRIGGER=function,step"]),
    ("event,timer,trace,loop_statistics,alloc", &["EVENT_INCLUDE_BRANCHES=solve"]),
    ("event,timer,trace,nest_threads", &[]),
    ("event,timer,trace", &["CHANNEL_SNAPSHOT_SCOPES=process"]),
    ("event,timer,aggregate", &[PROFILE, "AGGREGATE_KEY=step,region"]),
    ("event,timer,aggregate,alloc", &["AGGREGATE_KEY=event.end#step,alloc.address"]),
    ("event,timer,aggregate", &[PROFILE, "EVENT_INCLUDE_BRANCHES=solve"]),
    ("event,timer,aggregate,nest_threads", &[PROFILE]),
    ("event,timer,aggregate,nest_threads,allocstats", &[PROFILE, "EVENT_INCLUDE_BRANCHES=a"]),
    ("event,timer,aggregate,loop_monitor", &[PROFILE, "LOOP_MONITOR_ITERATION_INTERVAL=2"]),
    ("loop_monitor,timer,trace,loop_statistics", &["LOOP_MONITOR_TARGET_LOOPS=b"]),
    ("loop_monitor,timer,trace", &["LOOP_MONITOR_ITERATION_INTERVAL=3", "LOOP_MONITOR_TIME_INTERVAL=4"]),
];

fn any_step() -> impl Strategy<Value = Step> {
    let number = || prop_oneof![12 => -1..3_i64, 1 => any::<i64>()];
    let (kind, name, attribute) = (0..KINDS.len(), 0..NAMES.len(), 0..ATTRIBUTES.len());
    prop_oneof![
        24 => (kind.clone(), name.clone()).prop_map(|(kind, name)| Step::Begin(kind, name)),
        40 => Just(Step::End),
        2 => (kind, name).prop_map(|(kind, name)| Step::EndNamed(kind, name)),
        2 => attribute.clone().prop_map(Step::EndValue),
        8 => (attribute.clone(), number()).prop_map(|(which, number)| Step::BeginValue(which, number)),
        6 => number().prop_map(|number| Step::BeginValue(0, number)),
        6 => (attribute, number()).prop_map(|(which, number)| Step::Set(which, number)),
        1 => (0..3_i64).prop_map(Step::SetMany),
        2 => prop_oneof![0..1000_u64, 1 << 32..1_u64 << 33].prop_map(Step::Wait),
        4 => (0..THREADS).prop_map(Step::SwitchTo),
        3 => select(&[Step::FormTeam, Step::JoinTeam, Step::EndTeam, Step::LeaveTeam][..]),
        3 => (1..4_u64, proptest::option::of(0..40_000_u64)).prop_map(|(address, size)| Step::Block(address, size)),
        1 => (0..9_u64).prop_map(Step::Call),
        1 => (0..3_usize).prop_map(Step::Toggle),
        1 => any::<bool>().prop_map(Step::Pause),
        1 => Just(Step::Snapshot),
        1 => (0..3_usize).prop_map(Step::Flush),
        1 => Just(Step::EndThread),
    ]
}

/// Marks that pair up, as a program's loop makes them.
fn orderly_steps() -> impl Strategy<Value = Vec<Step>> {
    let attribute_with = |names: &'static [&str]| {
        let which = select(names).prop_map(|name| ATTRIBUTES.iter().position(|(own, _)| *own == name).unwrap());
        (which, 0..3_i64)
    };
    let set = attribute_with(&["step", "aside", "beside"]).prop_map(|(which, number)| vec![Step::Set(which, number)]);
    let body = prop_oneof![Just(Vec::new()), set].prop_recursive(4, 20, 3, move |inner| {
        let begin = prop_oneof![
            (0..KINDS.len(), 0..NAMES.len()).prop_map(|(kind, name)| Step::Begin(kind, name)),
            attribute_with(&["block", "shared"]).prop_map(|(which, number)| Step::BeginValue(which, number)),
        ];
        (begin, prop::collection::vec(inner, 0..3))
            .prop_map(|(begin, inside)| [vec![begin], inside.concat(), vec![Step::End]].concat())
    });
    let iteration = |(number, body)| [vec![Step::BeginValue(0, number)], body, vec![Step::End]].concat();
    prop::collection::vec((0..9_i64, body).prop_map(iteration), 1..4)
        .prop_map(|iterations| [vec![Step::Begin(3, 0)], iterations.concat(), vec![Step::End]].concat())
}

fn cases(
    channels: Vec<(&'static str, &'static [&'static str])>,
    steps: impl Strategy<Value = Vec<Step>>,
) -> impl Strategy<Value = Case> {
    let channels = prop::collection::vec(select(channels), 0..4);
    (channels, steps, any::<[bool; 3]>()).prop_map(
        |(channels, steps, [is_process_wide, has_current_names, has_real_clock])| Case {
            channels,
            steps,
            is_process_wide,
            has_current_names,
            has_real_clock,
        },
    )
}

fn check<S: Strategy>(cases: u32, strategy: S, test: impl Fn(S::Value) -> Result<(), TestCaseError>) {
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 20_000,
        ..Default::default()
    };
    let config = std::env::var("PATHS_CASES")
        .map_or(config.clone(), |cases| ProptestConfig { cases: cases.parse().unwrap(), ..config });
    TestRunner::new(config).run(&strategy, test).unwrap_or_else(|error| panic!("{error}"));
}

fn same_records(case: &Case) -> Result<Outcome, TestCaseError> {
    let [quick, slow, general] = [Path::Quick, Path::Slow, Path::General].map(|path| case.run(path));
    for other in [&quick, &slow] {
        for (flush, expected) in other.flushes.iter().zip(&general.flushes) {
            for (record, expected) in flush.iter().zip(expected) {
                prop_assert_eq!(record, expected);
            }
            prop_assert_eq!(flush.len(), expected.len());
        }
    }
    Ok(quick)
}

fn every_path_gives_the_same_records() {
    // Frames and tallies serve only what repeats.
    let steps = (prop::collection::vec(any_step(), 0..30), 1..8_usize).prop_map(|(steps, times)| steps.repeat(times));
    let (inline, full) = (Cell::new(0), Cell::new(0));
    check(2000, cases([QUICK_CHANNELS, OTHER_CHANNELS].concat(), steps), |case| {
        let outcome = same_records(&case)?;
        if !case.channels.is_empty() {
            inline.update(|count| count + outcome.inline);
            full.update(|count| count + outcome.full);
        }
        Ok(())
    });
    assert!(
        inline.get() > 100 && full.get() > 100,
        "{inline:?} marks were inline, and {full:?} on the full quick path"
    );
}

fn repeated_marks_take_the_quick_path() {
    check(500, cases(QUICK_CHANNELS.to_vec(), orderly_steps()), |case| {
        // The first round begins with nothing set, and the process's blackboard has an owner only after a few changes.
        let steps = [case.steps.repeat(4), vec![Step::Count], case.steps.clone()].concat();
        let marks = case.steps.len();
        let outcome = same_records(&Case { steps, ..case })?;
        prop_assert_eq!((outcome.inline + outcome.full, outcome.slow), (marks, 0));
        Ok(())
    });
}

fn main() {
    every_path_gives_the_same_records();
    repeated_marks_take_the_quick_path();
    println!("paths: ok");
}
