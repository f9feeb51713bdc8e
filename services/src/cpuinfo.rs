//! The cpuinfo service: where the thread runs.

use caliper_core::{CallContext, Moment, Service, Setup};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use crate::ServiceSpec;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "cpuinfo",
    description: "Adds cpuinfo.cpu and cpuinfo.numa_node.",
    create,
    ..ServiceSpec::PLAIN
};

struct CpuInfo([NodeId; 2]);

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let attribute = |name| setup.runtime.tree.create_measurement(name, Type::Uint, Properties::DEFAULT).id();
    Ok(Box::new(CpuInfo(["cpuinfo.cpu", "cpuinfo.numa_node"].map(attribute))))
}

/// The calling thread's CPU and NUMA node. A signal handler may ask.
#[allow(unsafe_code, reason = "a system call")]
pub(crate) fn whereabouts() -> Option<[u32; 2]> {
    let (mut cpu, mut node) = (0, 0);
    // SAFETY: both can be written.
    (unsafe { libc::syscall(libc::SYS_getcpu, &mut cpu, &mut node, 0_usize) } == 0).then_some([cpu, node])
}

impl Service for CpuInfo {
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        let now = || (moment.context != CallContext::Visitor).then(whereabouts).flatten();
        for (attribute, number) in
            self.0.into_iter().zip(moment.sample.map_or_else(now, |sample| sample.cpu).into_iter().flatten())
        {
            snapshot.push(attribute, Value::Uint(number.into()));
        }
    }
}
