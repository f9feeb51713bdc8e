//! The quick paths give the records that the general path gives, for any annotations and any channels.

use std::cell::Cell;

use caliper_core::clock::Clock;
use caliper_core::settings::Sources;
use caliper_core::{Cause, RegionKind, Runtime, Service, ServiceSpec, State, Target, Thread, Which};
use caliper_format::{Properties, Type, Value};
use caliper_services::{SERVICES, run_query};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NAMES: [&str; 4] = ["a", "b", "solve", "a name of more than thirty-two bytes"];
const KINDS: [RegionKind; 3] = [RegionKind::Annotation, RegionKind::Function, RegionKind::Phase];
const ATTRIBUTES: [(&str, Properties); 5] = [
    ("iteration", Properties::AS_VALUE),
    ("step", Properties::AS_VALUE),
    ("block", Properties::DEFAULT),
    ("aside", Properties::UNALIGNED),
    ("shared", Properties::PROCESS),
];
const CHANNELS: [&[(&str, &str)]; 8] = [
    &[("SERVICES_ENABLE", "event,timer,trace")],
    &[("SERVICES_ENABLE", "event,timestamp,trace"), ("TIMER_OFFSET", "true")],
    &[("SERVICES_ENABLE", "event,timer,trace"), ("EVENT_EXCLUDE_REGIONS", "b")],
    &[("SERVICES_ENABLE", "event,timer,trace"), ("EVENT_TRIGGER", "function,iteration")],
    &[("SERVICES_ENABLE", "event,timer,aggregate"), ("EVENT_ENABLE_SNAPSHOT_INFO", "false")],
    &[
        ("SERVICES_ENABLE", "event,timer,aggregate"),
        ("EVENT_ENABLE_SNAPSHOT_INFO", "false"),
        ("EVENT_REGION_LEVEL", "phase"),
    ],
    &[
        ("SERVICES_ENABLE", "event,timer,aggregate"),
        ("EVENT_ENABLE_SNAPSHOT_INFO", "false"),
        ("AGGREGATE_KEY", "step,region"),
    ],
    &[("SERVICES_ENABLE", "event,timer,aggregate")],
];

#[derive(Clone, Copy, Debug)]
enum Step {
    Begin(usize, usize),
    /// Ends the latest begin.
    End,
    /// Ends a region that may not be innermost, or open at all.
    EndNamed(usize, usize),
    BeginValue(usize, i64),
    Set(usize, i64),
    Wait(u64),
    Toggle(usize),
    Snapshot,
    Flush(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let number = || prop_oneof![9 => -1..3_i64, 1 => any::<i64>()];
    let step = prop_oneof![
        12 => (0..KINDS.len(), 0..NAMES.len()).prop_map(|(kind, name)| Step::Begin(kind, name)),
        18 => Just(Step::End),
        1 => (0..KINDS.len(), 0..NAMES.len()).prop_map(|(kind, name)| Step::EndNamed(kind, name)),
        5 => (0..ATTRIBUTES.len(), number()).prop_map(|(which, number)| Step::BeginValue(which, number)),
        1 => (0..ATTRIBUTES.len(), number()).prop_map(|(which, number)| Step::Set(which, number)),
        2 => prop_oneof![0..1000_u64, 1 << 32..1_u64 << 33].prop_map(Step::Wait),
        1 => (0..3_usize).prop_map(Step::Toggle),
        1 => Just(Step::Snapshot),
        1 => (0..3_usize).prop_map(Step::Flush),
    ];
    // The forecast and the stencils serve only what repeats.
    (prop::collection::vec(step, 0..30), 1..6_usize).prop_map(|(steps, times)| steps.repeat(times))
}

/// Its role is the default one, which rules the quick paths out.
struct Bystander;

impl Service for Bystander {}

thread_local!(static NOW: Cell<u64> = const { Cell::new(1000) });

fn annotate(runtime: &'static Runtime, step: Step, open: &mut Vec<Step>) {
    let with = |act: &dyn Fn(&mut State)| runtime.with_thread(act);
    let region = |kind: usize| runtime.builtin.regions[KINDS[kind] as usize];
    let attribute = |which: usize| {
        runtime.tree.create_attribute(ATTRIBUTES[which].0.as_bytes(), Type::Int, ATTRIBUTES[which].1, &[])
    };
    let end_named = |kind: usize, name: usize| {
        Thread::try_end_named(Which::Region(KINDS[kind]), NAMES[name].as_bytes())
            .or_else(|| with(&|state| state.end(Target::Scope, region(kind), Some(NAMES[name].into()))))
    };
    open.extend(matches!(step, Step::Begin(..) | Step::BeginValue(..)).then_some(step));
    let done = match step {
        Step::Begin(kind, name) => Thread::try_begin(Which::Region(KINDS[kind]), NAMES[name].as_bytes())
            .map(drop)
            .or_else(|| with(&|state| state.begin(Target::Scope, region(kind), NAMES[name].into()))),
        Step::BeginValue(which, number) => (number.try_into().ok())
            .and_then(|number| Thread::try_begin_integer(attribute(which).index, number))
            .or_else(|| with(&|state| state.begin(Target::Scope, attribute(which), Value::Int(number)))),
        Step::End => match open.pop() {
            Some(Step::Begin(kind, name)) => end_named(kind, name),
            Some(Step::BeginValue(which, _)) => Thread::try_end(Which::Index(attribute(which).index))
                .or_else(|| with(&|state| state.end(Target::Scope, attribute(which), None))),
            _ => Some(()),
        },
        Step::EndNamed(kind, name) => end_named(kind, name),
        Step::Set(which, number) => with(&|state| state.set(Target::Scope, attribute(which), Value::Int(number))),
        _ => with(&|state| state.push_snapshot(|_| true, std::iter::empty())),
    };
    assert!(done.is_some());
}

/// Each flush's records, as sorted pairs. With the real clock, which alone opens the quickest path, times are left out.
fn outcome(channels: &[usize], steps: &[Step], has_real_clock: bool, is_general: bool) -> Vec<Vec<Vec<String>>> {
    let settings = |pairs: &[(&str, &str)]| {
        let mut sources = Sources::new();
        sources.ignores_environment = true;
        for (name, value) in pairs {
            let more = if is_general && *name == "SERVICES_ENABLE" { ",bystander" } else { "" };
            sources.set(&format!("CALI_{name}"), &format!("{value}{more}"));
        }
        sources.resolve().0
    };
    caliper_core::log::configure(&settings(&[("LOG_LOGFILE", "none")]));
    let clock = if has_real_clock { Clock::best() } else { Clock::from_function(|| NOW.get()) };
    let runtime = Runtime::new(&settings(&[]), clock, caliper_core::Callbacks { on_first: || (), on_refresh: || () });
    let bystander =
        ServiceSpec { name: "bystander", description: "", settings: &[], create: |_| Ok(Box::new(Bystander)) };
    let registry = [SERVICES, &[bystander]].concat();
    let channels: Vec<_> = channels
        .iter()
        .map(|&which| {
            runtime.create_channel(caliper_core::ChannelPlan {
                name: "test",
                settings: &settings(CHANNELS[which]),
                registry: &registry,
                companion: None,
            })
        })
        .collect();
    channels.iter().for_each(|channel| runtime.set_active(channel, true));

    let records = |position: usize| {
        let (mut text, query) = (Vec::new(), "format expand".parse().unwrap());
        runtime
            .collect(&channels[position % channels.len()], Cause::Request, false, |flush| {
                run_query(flush, &query, &mut text)
            })
            .unwrap();
        let pairs = |line: &str| {
            let mut pairs: Vec<_> =
                line.split(',').filter(|pair| !has_real_clock || !pair.contains("time.")).map(str::to_owned).collect();
            pairs.sort();
            pairs
        };
        String::from_utf8(text).unwrap().lines().map(pairs).collect()
    };
    let (mut flushes, mut open) = (Vec::new(), Vec::new());
    for (&step, number) in steps.iter().zip(1..) {
        NOW.set(NOW.get() + number * 7 % 23 + 1);
        match step {
            Step::Wait(time) => NOW.set(NOW.get() + time),
            Step::Flush(position) => flushes.push(records(position)),
            Step::Toggle(position) => {
                channels.get(position).into_iter().for_each(|channel| runtime.set_active(channel, !channel.is_active()))
            }
            _ => annotate(runtime, step, &mut open),
        }
    }
    runtime.end_run(true);
    flushes.extend((0..channels.len()).map(records));
    flushes
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn quick_equals_general(channels in prop::collection::vec(0..CHANNELS.len(), 1..4), steps in steps(), has_real_clock: bool) {
        // A thread belongs to one runtime.
        let [quick, general] = [false, true].map(|is_general| {
            std::thread::scope(|scope| scope.spawn(|| outcome(&channels, &steps, has_real_clock, is_general)).join().unwrap())
        });
        prop_assert_eq!(quick, general);
    }
}
