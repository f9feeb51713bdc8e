//! The traffic to and from memory, from the counters of Intel's memory controllers that PCP's perfevent agent has.

use std::ffi::c_int;

use caliper_core::{Amender, SharedTree, descriptors};
use caliper_format::{Properties, Type, Value};
use hashbrown::{HashMap, HashSet};

use super::library::{Description, Pcp};

const FOLDER: &std::ffi::CStr = c"perfevent.hwcounters";
/// How the names of the counters end, and the attribute for their bytes.
const DIRECTIONS: [(&str, &str); 2] =
    [("__UNC_M_CAS_COUNT_RD.value", "mem.bytes.read"), ("__UNC_M_CAS_COUNT_WR.value", "mem.bytes.written")];
/// A CAS command moves one cache line.
const LINE_BYTES: f64 = 64.0;

pub(super) const NO_COUNTERS: &str = "PCP has no counters of the memory controllers. \
    Its perfevent agent needs UNC_M_CAS_COUNT:RD and UNC_M_CAS_COUNT:WR for each unc_imc in perfevent.conf";

/// The position in [`DIRECTIONS`] of a metric that is such a counter.
pub(super) fn direction(metric: &str) -> Option<usize> {
    DIRECTIONS.iter().position(|(end, _)| metric.ends_with(end) && metric.contains("_unc_imc"))
}

/// The counters that this host has, whatever its CPU and however many channels that has.
pub(super) fn counters(pcp: &Pcp) -> Vec<String> {
    let all = pcp.children(FOLDER).into_iter().map(|name| format!("{}.{name}.value", FOLDER.to_string_lossy()));
    all.filter(|name| direction(name).is_some()).collect()
}

/// The instances that repeat an earlier one. Each is a CPU on which the agent reads the counter of that CPU's socket.
pub(super) fn repeats(pcp: &Pcp, metric: &Description, instances: impl Iterator<Item = c_int>) -> Vec<c_int> {
    let mut sockets = HashSet::new();
    let socket = |instance| {
        let cpu = pcp.instance_name(metric, instance)?.strip_prefix("cpu")?.parse::<u32>().ok()?;
        descriptors::read(format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id")).ok()
    };
    instances.filter(|&instance| socket(instance).is_some_and(|socket| !sockets.insert(socket))).collect()
}

/// Adds the bytes to each record that has the counters, as they are or as the sums of `aggregate`.
pub(super) fn amender(tree: &'static SharedTree) -> Amender<'static> {
    let attributes =
        DIRECTIONS.map(|(_, name)| tree.create_measurement(name, Type::Double, Properties::AGGREGATABLE).id());
    let mut directions = HashMap::new();
    Box::new(move |record| {
        let mut lines = [None; 2];
        for (id, value) in record.view().values() {
            let of_name = || {
                let name: &str = &tree.attribute(id).name;
                direction(name.strip_prefix("sum#").unwrap_or(name).strip_prefix("pcp.")?)
            };
            if let Some(direction) = *directions.entry(id).or_insert_with(of_name) {
                *lines[direction].get_or_insert(0.0) += value.as_double().unwrap_or(0.0);
            }
        }
        for (attribute, lines) in attributes.into_iter().zip(lines) {
            if let Some(lines) = lines {
                record.push(attribute, Value::Double(LINE_BYTES * lines));
            }
        }
    })
}
