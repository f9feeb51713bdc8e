//! Where work was launched. A number stands for that on the work's way through the vendor's library.

use caliper_core::lock::Lock;
use caliper_core::{CallContext, Channel, Runtime, State, Topic};
use caliper_format::{NodeId, Properties, RecordBuf, Type};
use hashbrown::HashMap;

#[derive(Debug)]
pub(super) struct Origin {
    pub context: Vec<NodeId>,
    pub thread: libc::pid_t,
    /// Those that were collecting.
    pub channels: Vec<u64>,
}

/// In place of a number: the launch was not seen.
pub(super) const UNKNOWN: u32 = 0;

pub(super) static LAUNCHES: Topic = Topic("a snapshot of each launch on a GPU");

pub(super) static COUNTERS: Topic = Topic("the hardware counters of kernels");

type Key = Vec<u64>;

static ALL: boxcar::Vec<Origin> = boxcar::Vec::new();
/// The numbers by content, and room for a key. It is locked only inside a thread's state.
static NUMBERS: Lock<Option<(HashMap<Key, u32>, Key)>> = Lock::new(None);

pub(super) fn get(number: u32) -> Option<&'static Origin> {
    ALL.get(number.checked_sub(1)? as usize)
}

fn number(state: &mut State, topic: &'static Topic) -> Option<u32> {
    let context = state.context();
    let channels =
        || state.active_channels().filter(|(channel, _)| channel.plan.has(topic)).map(|(channel, _)| channel.id);
    let (thread, mut numbers) = (state.thread().id().unwrap_or(0), NUMBERS.unless_stuck()?);
    let (known, key) = numbers.get_or_insert_default();
    key.clear();
    key.extend(context.clone().map(|id| u64::from(id.0)).chain([u64::MAX, thread as u64]).chain(channels()));
    let add = || ALL.push(Origin { context: context.collect(), thread, channels: channels().collect() }) as u32 + 1;
    Some(*known.entry_ref(&key[..]).or_insert_with(add))
}

/// The calling thread's origin, for the channels with this topic.
pub(super) fn here(runtime: &'static Runtime, topic: &'static Topic) -> u32 {
    runtime.observe(CallContext::Caller, |state| number(state, topic)).flatten().unwrap_or(UNKNOWN)
}

/// For a thread that launches work which channels with this topic want. Traces get a snapshot with the call's id.
pub(super) fn launch(runtime: &'static Runtime, topic: &'static Topic, correlation: u64) -> u32 {
    let act = |state: &mut State| {
        let is_traced = |channel: &Channel| channel.plan.has(topic) && channel.plan.has(&LAUNCHES);
        if state.active_channels().any(|(channel, _)| is_traced(channel)) {
            let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
            let (attribute, mut values) =
                (state.attribute(b"gpu.launch.id", Type::Uint, properties, &[]), RecordBuf::default());
            values.push(attribute.id(), correlation.into());
            state.snapshot_where(is_traced, Some(values.view()));
        }
        number(state, topic)
    };
    runtime.observe(CallContext::Caller, act).flatten().unwrap_or(UNKNOWN)
}
