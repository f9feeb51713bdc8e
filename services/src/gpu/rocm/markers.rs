//! The program's calls to ROCTx, as the SDK tells of them.

use std::sync::OnceLock;

use caliper_core::lock::Lock;
use caliper_core::tls;
use hashbrown::HashMap;

use super::super::{field, text};

/// What those calls do.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are named after the calls")]
pub struct Markers {
    pub push: fn(&[u8]),
    pub pop: fn(),
    pub mark: fn(&[u8]),
    pub start: fn(&[u8]) -> u64,
    pub stop: fn(u64),
    pub pause: fn(),
    pub resume: fn(),
}

/// The runtime's owner sets it.
pub static MARKERS: OnceLock<Markers> = OnceLock::new();

/// Our id of each range that has been started, by ROCTx's.
static STARTED: Lock<Option<HashMap<u64, u64>>> = Lock::new(None);

/// # Safety
/// The payload is the function's `rocprofiler_callback_tracing_marker_api_data_t`.
pub(super) unsafe fn hear(function: &[u8], enters: bool, payload: *const u8) {
    const ARGUMENT: usize = 8;
    const RESULT: usize = 24;
    // The roctx service's own calls come from inside.
    let Some(markers) = MARKERS.get().filter(|_| !tls::is_inside()) else { return };
    // SAFETY: each is used only where the function has it.
    let (name, id) = (|| unsafe { text(field(payload, ARGUMENT)) }, |offset| unsafe { field::<u64>(payload, offset) });
    let started = |act: &dyn Fn(&mut HashMap<u64, u64>) -> Option<u64>| {
        tls::guarded(|| act(STARTED.unless_abandoned()?.get_or_insert_default())).flatten()
    };
    match (function, enters) {
        (b"roctxRangePushA", false) => (markers.push)(name()),
        (b"roctxRangePop", true) => (markers.pop)(),
        (b"roctxMarkA", true) => (markers.mark)(name()),
        (b"roctxRangeStartA", false) => {
            let ours = (markers.start)(name());
            started(&|all| all.insert(id(RESULT), ours));
        }
        (b"roctxRangeStop", true) => started(&|all| all.remove(&id(ARGUMENT))).into_iter().for_each(markers.stop),
        (b"roctxProfilerPause", true) => (markers.pause)(),
        (b"roctxProfilerResume", false) => (markers.resume)(),
        _ => {}
    }
}
