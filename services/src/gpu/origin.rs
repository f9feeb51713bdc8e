//! Where work was launched. A number stands for that on the work's way through the vendor's library.

use caliper_core::lock::Lock;
use caliper_core::{Needs, Runtime, State, Taker};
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

type Key = Vec<u64>;

static ALL: boxcar::Vec<Origin> = boxcar::Vec::new();
/// The numbers by content, and room for a key. It is locked only inside a thread's state.
static NUMBERS: Lock<Option<(HashMap<Key, u32>, Key)>> = Lock::new(None);

pub(super) fn get(number: u32) -> Option<&'static Origin> {
    ALL.get(number.checked_sub(1)? as usize)
}

fn number(state: &State, needs: Needs) -> Option<u32> {
    let channels =
        || state.active_channels().filter(|(channel, _)| channel.needs.has(needs)).map(|(channel, _)| channel.id);
    let (thread, mut numbers) = (state.thread().id().unwrap_or(0), NUMBERS.unless_abandoned()?);
    let (known, key) = numbers.get_or_insert_default();
    key.clear();
    key.extend(state.context().map(|id| u64::from(id.0)).chain([u64::MAX, thread as u64]).chain(channels()));
    let add =
        || ALL.push(Origin { context: state.context().collect(), thread, channels: channels().collect() }) as u32 + 1;
    Some(*known.entry_ref(&key[..]).or_insert_with(add))
}

/// For a thread that launches work which channels with these needs want. Traces get a snapshot with the call's id.
pub(super) fn launch(runtime: &'static Runtime, needs: Needs, correlation: u64) -> u32 {
    let act = |state: &mut State| {
        let traced = needs.with(Needs::LAUNCHES);
        if state.is_needed(traced) {
            let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS | Properties::THREAD;
            let (attribute, mut values) =
                (state.attribute(b"gpu.launch.id", Type::Uint, properties, &[]), RecordBuf::default());
            values.push(attribute.id(), correlation.into());
            state.snapshot_where(|channel| channel.needs.has(traced), Some(values.view()));
        }
        number(state, needs)
    };
    runtime.observe(Taker::Caller, act).flatten().unwrap_or(UNKNOWN)
}
