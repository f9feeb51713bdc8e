//! The hardware counters of each kernel, from ROCm 7 on. A process collects one list of them at a time.

use std::ffi::{c_char, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock, Weak};

use caliper_core::lock::Lock;
use caliper_core::{log, tls, warn};
use hashbrown::HashMap;

use super::super::activity::{CounterValue, Kind, Work};
use super::super::ledger::Ticket;
use super::super::origin::{self, COUNTERS};
use super::super::text;
use super::sdk::{self, Handle, Status, check};
use super::{DEVICE, driver, tables};
use crate::library::{self, functions};

type Receiver<T> = extern "C" fn(Handle, *const T, usize, &mut Vec<T>) -> Status;

functions! {
    extern "C-unwind" struct Functions {
        configure = c"rocprofiler_configure_callback_dispatch_counting_service": fn(Handle, extern "C" fn(Dispatch, &mut Handle, &mut u64, *mut c_void), *mut c_void, extern "C" fn(Dispatch, *const Record, usize, u64, *mut c_void), *mut c_void) -> Status;
        supported = c"rocprofiler_iterate_agent_supported_counters": fn(Handle, Receiver<Handle>, &mut Vec<Handle>) -> Status;
        info = c"rocprofiler_query_counter_info": fn(Handle, c_int, &mut Info) -> Status;
        dimensions = c"rocprofiler_iterate_counter_dimensions": fn(Handle, Receiver<Dimension>, &mut Vec<Dimension>) -> Status;
        create_config = c"rocprofiler_create_counter_config": fn(Handle, *const Handle, usize, &mut Handle) -> Status;
        counter_of = c"rocprofiler_query_record_counter_id": fn(u64, &mut Handle) -> Status;
        position = c"rocprofiler_query_record_dimension_position": fn(u64, u64, &mut u64) -> Status;
        stop_context = c"rocprofiler_stop_context": fn(Handle) -> Status;
    }
}

/// `rocprofiler_dispatch_counting_service_data_t`.
#[repr(C)]
struct Dispatch {
    before: [u64; 6],
    agent: Handle,
    queue: Handle,
    kernel: u64,
    id: u64,
    after: [u64; 11],
}

/// `rocprofiler_counter_record_t`.
#[repr(C)]
struct Record {
    id: u64,
    value: f64,
    rest: [u64; 3],
}

/// `rocprofiler_counter_info_v0_t`. The layout of the next version differs between releases.
#[repr(C)]
struct Info {
    id: Handle,
    name: *const c_char,
    rest: [u64; 4],
}

/// `rocprofiler_counter_record_dimension_info_t`.
#[derive(Clone)]
#[repr(C)]
struct Dimension {
    name: *const c_char,
    size: usize,
    id: u64,
}

#[derive(Clone)]
struct Counter {
    attribute: String,
    /// The attribute and the id of each.
    dimensions: Vec<(String, u64)>,
}

/// The counters are collected while a service holds this.
pub(super) struct Collection {
    names: Vec<String>,
    /// By agent, from its first kernel on. 0 collects nothing.
    configs: Lock<HashMap<Handle, Handle>>,
}

static FUNCTIONS: OnceLock<Result<Functions, String>> = OnceLock::new();
static COLLECTION: Lock<Weak<Collection>> = Lock::new(Weak::new());
/// By id. A kernel may end after its collection.
static KNOWN: Lock<Option<HashMap<Handle, Counter>>> = Lock::new(None);

extern "C" fn append<T: Clone>(_: Handle, items: *const T, count: usize, list: &mut Vec<T>) -> Status {
    // SAFETY: there are so many.
    list.extend((0..count).map(|position| unsafe { (*items.add(position)).clone() }));
    0
}

/// Adds the service to its context, the first time. The SDK prepares only later queues for counting.
pub(super) fn prepare() -> Result<(), String> {
    let prepare = || {
        let (context, loaded) = (sdk::attach()?.counters, sdk::load()?);
        let functions = Functions::load(loaded.library()).filter(|_| sdk::is_second_generation());
        let functions = functions.ok_or("they need ROCm 7.0 or later")?;
        let beside =
            || Some(library::file_of(functions.info as *const c_void)?.parent()?.join("../share/rocprofiler-sdk"));
        let folder = std::env::var_os("ROCPROFILER_METRICS_PATH").map(PathBuf::from).or_else(beside);
        // SAFETY: the callback gets the list.
        let is_served = |&agent: &_| unsafe { (functions.supported)(agent, append, &mut Vec::new()) } == 0;
        let list = || loaded.agents.iter().filter(|agent| is_served(agent)).count() > 0;
        if !folder.is_some_and(|folder| folder.join("counter_defs.yaml").exists())
            && driver::try_in_child(list).is_none()
        {
            return Err(
                "rocprofiler-sdk cannot read counter_defs.yaml: name its folder in ROCPROFILER_METRICS_PATH".to_owned()
            );
        }
        // SAFETY: the callbacks are never unloaded.
        check(unsafe { (functions.configure)(context, on_dispatch, null_mut(), on_values, null_mut()) })?;
        Ok(functions)
    };
    FUNCTIONS.get_or_init(prepare).as_ref().map(drop).map_err(String::clone)
}

fn functions() -> Option<&'static Functions> {
    FUNCTIONS.get()?.as_ref().ok()
}

/// `has_queues` says whether the program may have launched work.
pub(super) fn start(channel: &str, mut names: Vec<String>, has_queues: bool) -> Result<Arc<Collection>, String> {
    let is_late = FUNCTIONS.get().is_none() && has_queues && tables::has(tables::HSA);
    prepare()?;
    if is_late {
        warn!(
            "{channel}: counters may read 0 in the streams that HIP has used so far. Name them in CALI_ROCPROFILER_COUNTERS too, with CALI_ROCPROFILER_EARLY=true"
        );
    }
    names.sort_unstable();
    names.dedup();
    let mut current = COLLECTION.lock();
    match current.upgrade() {
        Some(running) if running.names == names => Ok(running),
        Some(running) => Err(format!("another channel is collecting {}", running.names.join(","))),
        None => {
            sdk::start_context(sdk::attach()?.counters)?;
            let new = Arc::new(Collection { names, configs: Lock::default() });
            *current = Arc::downgrade(&new);
            Ok(new)
        }
    }
}

impl Drop for Collection {
    /// While the context runs, the SDK runs one kernel at a time.
    fn drop(&mut self) {
        if let Some((functions, contexts)) = functions().zip(sdk::attach().ok()) {
            // SAFETY: the context exists.
            unsafe { (functions.stop_context)(contexts.counters) };
        }
    }
}

impl Collection {
    /// The SDK knows a GPU's counters in full only once HSA runs.
    fn create_config(&self, sdk: &Functions, agent: Handle) -> Handle {
        const INFO_VERSION: c_int = 1;
        let (mut supported, mut chosen, mut config) = (Vec::new(), Vec::new(), 0);
        let complain = |message: String| log::is_first(&message).then(|| warn!("rocprofiler: {message}"));
        // SAFETY: each callback gets its list, all else can be written, and the names are static.
        unsafe {
            (sdk.supported)(agent, append, &mut supported);
            let name_of = |id| {
                let mut info = Info { id, name: std::ptr::null(), rest: [0; 4] };
                (sdk.info)(id, INFO_VERSION, &mut info);
                (text(info.name), id)
            };
            let supported: HashMap<_, _> = supported.into_iter().map(name_of).collect();
            for name in &self.names {
                let alike = || supported.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.as_bytes()));
                let Some((spelling, &id)) = supported.get_key_value(name.as_bytes()).or_else(alike) else {
                    complain(format!(
                        "the GPU has no counter {name}, so it is left out. rocprofv3 --list-avail names its counters"
                    ));
                    continue;
                };
                if chosen.contains(&id) {
                    continue;
                }
                chosen.push(id);
                if (sdk.create_config)(agent, chosen.as_ptr(), chosen.len(), &mut 0) != 0 {
                    complain(format!(
                        "the GPU cannot count {name} beside the other counters, so it is left out. Give it a run of its own"
                    ));
                    chosen.pop();
                    continue;
                }
                let mut dimensions = Vec::new();
                (sdk.dimensions)(id, append, &mut dimensions);
                let named = |one: &Dimension| (format!("rocm.dim.{}", String::from_utf8_lossy(text(one.name))), one.id);
                let (attribute, dimensions) =
                    (format!("rocm.{}", String::from_utf8_lossy(spelling)), dimensions.iter().map(named).collect());
                KNOWN.lock().get_or_insert_default().insert(id, Counter { attribute, dimensions });
            }
            if !chosen.is_empty() {
                (sdk.create_config)(agent, chosen.as_ptr(), chosen.len(), &mut config);
            }
        }
        config
    }
}

/// On the launching thread. `launch` comes back with the values: the ticket above the origin.
extern "C" fn on_dispatch(dispatch: Dispatch, config: &mut Handle, launch: &mut u64, _: *mut c_void) {
    let Some((sdk, runtime)) = functions().zip(DEVICE.runtime()) else { return };
    let number = origin::here(runtime, &COUNTERS);
    let choose = || {
        let collection = COLLECTION.unless_abandoned()?.upgrade()?;
        let mut configs = collection.configs.unless_abandoned()?;
        Some(*configs.entry(dispatch.agent).or_insert_with(|| collection.create_config(sdk, dispatch.agent)))
    };
    let is_wanted = origin::get(number).is_none_or(|origin| !origin.channels.is_empty());
    if let Some(chosen @ 1..) = is_wanted.then(|| tls::guarded(choose)).flatten().flatten() {
        tables::watch_exit();
        DEVICE.state.drainer.reopen();
        (*config, *launch) = (chosen, u64::from(DEVICE.expect().0) << 32 | u64::from(number));
    }
}

/// On a thread of the SDK.
extern "C" fn on_values(dispatch: Dispatch, records: *const Record, count: usize, launch: u64, _: *mut c_void) {
    let Some(sdk) = functions() else { return };
    let places = [sdk::agent_number(dispatch.agent), dispatch.queue, Work::NOWHERE, Work::NOWHERE];
    let work = Work { kind: Kind::Kernel, subject: dispatch.kernel, places };
    tls::guarded(|| {
        let Some(known) = KNOWN.unless_abandoned().and_then(|known| known.clone()) else { return };
        let read = |position| {
            // SAFETY: there are so many records, and the results can be written.
            unsafe {
                let (&Record { id, value, .. }, mut counter) = (&*records.add(position), 0);
                (sdk.counter_of)(id, &mut counter);
                let (counter, mut place) = (known.get(&counter)?, 0);
                let places = counter.dimensions.iter().filter_map(|(attribute, dimension)| {
                    ((sdk.position)(id, *dimension, &mut place) == 0).then_some((attribute.as_str(), place))
                });
                Some(CounterValue { attribute: &counter.attribute, dimensions: places.collect(), value })
            }
        };
        let values: Vec<_> = (0..count).filter_map(read).collect();
        DEVICE.deliver_counters(launch as u32, work, dispatch.id, &values);
    });
    DEVICE.state.ledger.keep(std::iter::once(Some(Ticket((launch >> 32) as u32))));
}
