//! Runs a program of steps on a runtime of its own. Its threads take turns, and a made-up clock gives each step its time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use caliper_core::clock::Clock;
use caliper_core::{
    Attribute, Call, Cause, Channel, Declaration, Ending, Flush, QuickMarks, RecordSink, RegionKind, Replay, Runtime,
    Service, Setup, SharedTree, State, Target, Topic, Which, tier,
};
use caliper_format::{NodeId, Properties, Record, Type, Value, Writer};
use caliper_services::runtimes::team::{self, Team};
use caliper_services::{Block, BlockChange, BlockNews, run_query};

use crate::setup;

pub const THREADS: usize = 3;
pub const NAMES: [&str; 4] = ["a", "b", "solve", "a name of more than thirty-two bytes"];
pub const KINDS: [RegionKind; 4] = [RegionKind::Annotation, RegionKind::Function, RegionKind::Phase, RegionKind::Loop];
pub const ATTRIBUTES: [(&str, Properties); 10] = [
    ("iteration#a", Properties::AS_VALUE),
    ("step", Properties::AS_VALUE),
    ("cells", Properties(Properties::AS_VALUE.0 | Properties::AGGREGATABLE.0)),
    ("epoch", Properties(Properties::AS_VALUE.0 | Properties::PROCESS.0)),
    ("block", Properties::DEFAULT),
    ("own", Properties::THREAD),
    ("aside", Properties::UNALIGNED),
    ("beside", Properties::UNALIGNED),
    ("shared", Properties::PROCESS),
    ("secret", Properties::HIDDEN),
];

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Begin(usize, usize),
    /// Ends the thread's latest begin.
    End,
    /// These end what may not be innermost, or open at all.
    EndNamed(usize, usize),
    EndValue(usize),
    BeginValue(usize, i64),
    Set(usize, i64),
    /// Sets so many attributes that those before are buried.
    SetMany(i64),
    Wait(u64),
    SwitchTo(usize),
    EndThread,
    FormTeam,
    JoinTeam,
    EndTeam,
    LeaveTeam,
    /// A block comes at an address with this size, or goes.
    Block(u64, Option<u64>),
    /// A call that a hook sees, with an amount.
    Call(u64),
    Toggle(usize),
    Pause(bool),
    Snapshot,
    Flush(usize),
    /// The marks are counted from here on.
    Count,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Path {
    /// As the API does it.
    Quick,
    /// With tallies and journals, but no quick step.
    Slow,
    /// Each snapshot passes through every service.
    General,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub channels: Vec<(&'static str, &'static [&'static str])>,
    pub steps: Vec<Step>,
    pub is_process_wide: bool,
    pub has_current_names: bool,
    /// Only with that do the inline steps record. Times are then left out of the records.
    pub has_real_clock: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// Each flush's records, as sorted pairs.
    pub flushes: Vec<Vec<Vec<String>>>,
    /// How many marks took each way.
    pub inline: usize,
    pub full: usize,
    pub slow: usize,
}

static NOW: AtomicU64 = AtomicU64::new(1000);
static CALLS: Topic = Topic("made-up calls");

struct Bystander {
    measures: bool,
}

impl Service for Bystander {
    fn declare(&self) -> Declaration {
        Declaration { measures: self.measures, ..Declaration::of_topics([&CALLS]) }
    }
}

fn create_services<const IS_GENERAL: bool>(setup: &Setup<'_>) -> Vec<Box<dyn Service>> {
    caliper_services::create(setup).into_iter().chain([Box::new(Bystander { measures: IS_GENERAL }) as _]).collect()
}

/// A journal's snapshots can be written without becoming records first, and that gives the same text.
fn assert_lines_are_the_records(flush: &Flush<'_>) {
    struct Lines(&'static SharedTree, Writer, Vec<u8>);
    impl RecordSink for Lines {
        fn record(&mut self, record: Record<'_>) {
            self.1.snapshot(self.0, record, &mut self.2);
        }

        fn segment(&mut self, replay: &mut Replay<'_>, bytes: &mut &[u8], extra: Option<NodeId>) {
            replay.write(bytes, extra, (&mut self.1, &mut self.2), |_| ());
        }
    }
    let [mut direct, mut expected] = [(); 2].map(|()| Lines(flush.runtime.tree, Writer::default(), Vec::new()));
    flush.records_into(&mut 0, &mut direct);
    flush.records(&mut 0, &mut |record| expected.record(record));
    assert_eq!(String::from_utf8(direct.2), String::from_utf8(expected.2));
}

struct Run {
    runtime: &'static Runtime,
    path: Path,
    has_real_clock: bool,
    channels: Vec<Arc<Channel>>,
    team: Option<Arc<Team>>,
    open: [Vec<Step>; THREADS],
    outcome: Outcome,
}

/// Makes a mark by the first way that takes it.
macro_rules! mark {
    ($run:expr, $quick:ident($($argument:expr),*), $slow:expr) => {{
        let is_quick = $run.path == Path::Quick;
        let marks = QuickMarks::get().filter(|_| is_quick);
        let inline = |marks: QuickMarks| match marks.likely_tier() {
            tier::IDLE => marks.at::<{ tier::IDLE }>().$quick($($argument),*),
            tier::TALLY => marks.at::<{ tier::TALLY }>().$quick($($argument),*),
            tier::JOURNAL => marks.at::<{ tier::JOURNAL }>().$quick($($argument),*),
            _ => None,
        };
        if marks.and_then(inline).is_some() {
            $run.outcome.inline += 1;
        } else if marks.and_then(|marks| marks.$quick($($argument),*)).is_some() {
            $run.outcome.full += 1;
        } else {
            $run.with_state($slow);
            $run.outcome.slow += 1;
        }
    }};
}

impl Run {
    fn with_state<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        self.runtime.with_thread(act).unwrap()
    }

    fn attribute(&self, which: usize) -> &'static Attribute {
        let ((name, properties), class) = (ATTRIBUTES[which], self.runtime.builtin.iteration_class);
        let metadata = (which == 0).then_some((class, true.into()));
        self.runtime.tree.create_attribute(name.as_bytes(), Type::Int, properties, metadata.as_slice())
    }

    fn set(&mut self, attribute: &'static Attribute, value: Value<'_>) {
        mark!(self, set(attribute.index, value), |state| state.set(Target::Scope, attribute, value));
    }

    fn records(&self, channel: &Channel) -> Vec<Vec<String>> {
        let (mut text, query) = (Vec::new(), "format expand".parse().unwrap());
        self.runtime.collect(channel, Cause::Request, false, |flush| {
            assert_lines_are_the_records(flush);
            run_query(flush, &query, &mut text).unwrap();
        });
        let is_time = |pair: &str| ["time.", ".duration", "thread.elapsed"].iter().any(|name| pair.contains(name));
        let is_exact = |pair: &str| !(pair.starts_with("starttime.") || self.has_real_clock && is_time(pair));
        let pairs = |line: &str| {
            let mut pairs: Vec<_> = line.split(',').filter(|pair| is_exact(pair)).map(str::to_owned).collect();
            pairs.sort();
            pairs
        };
        // These records are in the order of the nodes, which the paths make at different times.
        let (mut of_threads, mut records): (Vec<_>, Vec<_>) = String::from_utf8(text)
            .unwrap()
            .lines()
            .map(pairs)
            .partition(|pairs| pairs.concat().contains("thread.count"));
        of_threads.sort();
        records.append(&mut of_threads);
        records
    }

    fn step(&mut self, thread: usize, step: Step) {
        let (runtime, region) = (self.runtime, |kind: usize| self.runtime.builtin.regions[KINDS[kind] as usize]);
        self.open[thread].extend(matches!(step, Step::Begin(..) | Step::BeginValue(..)).then_some(step));
        match step {
            Step::Begin(kind, name) => {
                let (attribute, name) = (region(kind), NAMES[name].into());
                mark!(self, begin(Which::Region(KINDS[kind]), name), |state| state.begin(
                    Target::Scope,
                    attribute,
                    name
                ));
            }
            Step::EndNamed(kind, name) => {
                let (attribute, name) = (region(kind), NAMES[name]);
                let ending = Ending::Value(Which::Region(KINDS[kind]), Some(name.as_bytes()));
                mark!(self, end(ending), |state| state.end(Target::Scope, attribute, Some(name.into())));
            }
            Step::BeginValue(which, number) => {
                let (attribute, value) = (self.attribute(which), Value::Int(number));
                mark!(self, begin(Which::Index(attribute.index), value), |state| state.begin(
                    Target::Scope,
                    attribute,
                    value
                ));
            }
            Step::EndValue(which) => {
                let attribute = self.attribute(which);
                let ending = Ending::Value(Which::Index(attribute.index), None);
                mark!(self, end(ending), |state| state.end(Target::Scope, attribute, None));
            }
            Step::End => match self.open[thread].pop() {
                Some(Step::Begin(kind, name)) => self.step(thread, Step::EndNamed(kind, name)),
                Some(Step::BeginValue(which, _)) => self.step(thread, Step::EndValue(which)),
                _ => {}
            },
            Step::Set(which, number) => self.set(self.attribute(which), Value::Int(number)),
            Step::SetMany(number) => (0..18).for_each(|position| {
                let (name, properties) = (format!("many{position}"), Properties::UNALIGNED | Properties::SKIP_EVENTS);
                self.set(
                    runtime.tree.create_attribute(name.as_bytes(), Type::Int, properties, &[]),
                    Value::Int(number),
                );
            }),
            Step::FormTeam => self.team = Some(self.with_state(Team::form)),
            Step::JoinTeam => _ = self.team.clone().map(|team| self.with_state(|state| team.join(state))),
            Step::EndTeam => _ = self.team.take().map(|team| self.with_state(|state| team.end(state))),
            Step::LeaveTeam => self.with_state(team::leave_if_ended),
            Step::Block(address, size) => {
                let block = |size| Block { label: b"block", size, element_size: 1, details: None, is_fresh: false };
                let news = BlockNews { address, change: size.map(block).map_or(BlockChange::Goes, BlockChange::Comes) };
                self.with_state(|state| news.tell(state, |_| true));
            }
            Step::Call(amount) => self.with_state(|state| {
                let bytes = runtime.tree.create_measurement("bytes", Type::Uint, Properties::AGGREGATABLE).id();
                let attribute = state.attribute(b"call", Type::String, Properties::THREAD, &[]);
                let node = state.node(None, attribute, "read".into());
                let began = Some(state.mark_call(&CALLS, Call { node, began: None, amount: None }));
                state.mark_call(&CALLS, Call { node, began, amount: (amount > 0).then_some((bytes, amount)) });
            }),
            Step::Snapshot => self.with_state(|state| state.push_snapshot(|_| true, std::iter::empty())),
            Step::Toggle(position) => {
                _ = self.channels.get(position).map(|own| runtime.set_active(own, !own.is_started()))
            }
            Step::Pause(is_paused) => runtime.set_paused(is_paused),
            Step::Flush(position) => {
                self.outcome.flushes.extend(self.channels.get(position).map(|own| self.records(own)))
            }
            Step::EndThread => runtime.release_thread(),
            Step::Wait(time) => _ = NOW.fetch_add(time, Ordering::Relaxed),
            Step::Count => self.outcome = Outcome::default(),
            Step::SwitchTo(_) => {}
        }
    }
}

impl Case {
    fn start(&self, path: Path) -> Run {
        let scope = self.is_process_wide.then_some("CALIPER_ATTRIBUTE_DEFAULT_SCOPE=process");
        let clock =
            if self.has_real_clock { Clock::best() } else { Clock::from_function(|| NOW.load(Ordering::Relaxed)) };
        let runtime = setup::runtime(scope.into_iter().chain(self.has_current_names.then_some("NAMES=current")), clock);
        let create_services = if path == Path::General { create_services::<true> } else { create_services::<false> };
        let create = |(services, more): &(&str, &[&str])| setup::channel(runtime, services, more, create_services);
        let (channels, (team, open, outcome)) = (self.channels.iter().map(create).collect(), Default::default());
        Run { runtime, path, has_real_clock: self.has_real_clock, channels, team, open, outcome }
    }

    /// The first thread is the calling one, which has to be the main one.
    pub fn run(&self, path: Path) -> Outcome {
        let run = &Mutex::new(self.start(path));
        std::thread::scope(|scope| {
            let (report, done) = mpsc::channel();
            let workers = [1, 2].map(|thread| {
                let ((sender, steps), report) = (mpsc::channel(), report.clone());
                scope.spawn(move || {
                    let step = |step| std::panic::catch_unwind(|| run.lock().unwrap().step(thread, step)).is_ok();
                    steps.iter().map(step).for_each(|is_done| report.send(is_done).unwrap())
                });
                sender
            });
            let mut thread = 0;
            for (&step, number) in self.steps.iter().zip(1..) {
                NOW.fetch_add(number * 7 % 23 + 1, Ordering::Relaxed);
                match (step, thread) {
                    (Step::SwitchTo(next), _) => thread = next,
                    (_, 0) => run.lock().unwrap().step(0, step),
                    _ => assert!(workers[thread - 1].send(step).is_ok() && done.recv().unwrap()),
                }
            }
            let mut run = run.lock().unwrap();
            run.runtime.end_run(true, Cause::Exit);
            (0..run.channels.len()).for_each(|position| run.step(0, Step::Flush(position)));
            run.channels.iter().for_each(|channel| run.runtime.delete_channel(channel));
            run.runtime.release_thread();
            std::mem::take(&mut run.outcome)
        })
    }
}
