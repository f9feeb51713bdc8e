//! What the values of PAPI's components mean. PAPI calls nearly all of them running sums, so this table has to say.

/// What `PAPI_read` gives for an event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Behavior {
    /// A running total, from any start. `PAPI_reset` may do nothing to it.
    Total,
    /// The present value of a sensor or a limit.
    Level,
    /// A count since the last `PAPI_reset`.
    Interval,
    /// A mean, an extreme or a ratio since the last `PAPI_reset`.
    Statistic,
    /// A total or a level, as the program has chosen. Only a total is 0 after `PAPI_reset`.
    Undeclared,
}

/// Whose events a component counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    Thread,
    Process,
    Host,
}

#[derive(Debug)]
pub(super) struct Component {
    pub name: &'static str,
    pub scope: Scope,
    usual: Behavior,
    /// Parts of events' names, in lower case. The first that fits counts.
    exceptions: &'static [(&'static [&'static str], Behavior)],
}

use Behavior::*;
use Scope::*;

const fn component(
    name: &'static str,
    scope: Scope,
    usual: Behavior,
    exceptions: &'static [(&'static [&'static str], Behavior)],
) -> Component {
    Component { name, scope, usual, exceptions }
}

const GPU_STATISTICS: &[(&[&str], Behavior)] = &[(
    &["avg", "average", ".min", ".max", "=min", "=max", "pct", "ratio", "per_", "utiliz", "efficiency", "occupancy"],
    Statistic,
)];

#[rustfmt::skip]
const AMD_RATIOS: &[(&[&str], Behavior)] = &[(
    &[
        "avg", "mean", "percent", "util", "occupancy", "ubusy", "unitbusy", "unitstalled", "alustalled", "cachehit",
        "bankconflict", "aluinsts", "fetchinsts", "writeinsts", "vmeminsts", "dsinsts",
    ],
    Level,
)];

/// The last stands for all others, such as lustre, mx, pcp, stealtime and perf_event_uncore.
#[rustfmt::skip]
static COMPONENTS: &[Component] = &[
    component("perf_event", Thread, Total, &[]),
    component("perfnec", Thread, Total, &[]),
    component("topdown", Thread, Statistic, &[]),
    component("appio", Thread, Total, &[(&["_size", "open_fds"], Level)]),
    component("example", Thread, Total, &[(&["constant"], Level)]),
    component("io", Process, Total, &[]),
    component("sde", Process, Undeclared, &[]),
    component("cuda", Process, Interval, GPU_STATISTICS),
    // In their usual mode, their PAPI_reset clears only a copy of the GPU's counters.
    component("rocm", Process, Total, AMD_RATIOS),
    component("rocp_sdk", Process, Total, AMD_RATIOS),
    component("intel_gpu", Process, Interval, GPU_STATISTICS),
    component("net", Host, Total, &[]),
    component("infiniband", Host, Total, &[(&["lifespan"], Level)]),
    component("rapl", Host, Level, &[(&["energy"], Total)]),
    component("powercap", Host, Level, &[(&["energy_uj"], Total)]),
    component("libmsr", Host, Level, &[(&["delta_energy", "elapsed"], Interval), (&["energy"], Total)]),
    // Its PAPI_reset would set the GPUs' power limits back.
    component("nvml", Host, Level, &[(&["ecc_errors", "total_energy"], Total)]),
    component("rocm_smi", Host, Level, &[
        (&["energy_count", "ecc_count", "replay_counter"], Total),
        (&["internode_bw"], Level),
        (&["xgmi_"], Interval),
    ]),
    component("amd_smi", Host, Level, &[
        (&["energy_resolution", "energy_timestamp", "_access"], Level),
        (&["energy", "correctable", "deferred", "_acc", "replay_", "_nak_", "recovery_count"], Total),
    ]),
    component("sensors_ppc", Host, Level, &[(&[":accumulator"], Total)]),
    component("vmware", Host, Level, &[(&["host_tsc", "elapsed", "_used_ms", "_stolen"], Total)]),
    component("coretemp", Host, Level, &[]),
    component("lmsensors", Host, Level, &[(&["energy"], Total)]),
    component("powercap_ppc", Host, Level, &[]),
    component("micpower", Host, Level, &[]),
    component("host_micpower", Host, Level, &[]),
    component("", Host, Total, &[]),
];

impl Component {
    pub fn named(name: &str) -> &'static Component {
        COMPONENTS.iter().find(|known| known.name == name).unwrap_or(&COMPONENTS[COMPONENTS.len() - 1])
    }

    pub fn behavior(&self, event: &str) -> Behavior {
        let event = event.to_lowercase();
        let exception = self.exceptions.iter().find(|(parts, _)| parts.iter().any(|part| event.contains(part)));
        exception.map_or(self.usual, |(_, behavior)| *behavior)
    }
}
