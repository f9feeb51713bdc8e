//! The memusage service: the size of the C library's heap.
#![allow(unsafe_code, reason = "a function of the C library")]

use std::sync::atomic::{AtomicU64, Ordering};

use caliper_core::{CallContext, Moment, Service, Setup};
use caliper_format::{NodeId, Properties, RecordBuf, Type, Value};

use crate::ServiceSpec;
use crate::library::{Library, functions};

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "memusage",
    description: "Adds malloc.total.bytes, which malloc has from the system, and malloc.bytes, their growth since the previous snapshot.",
    create,
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

functions! {
    /// glibc has it from release 2.33 on.
    struct Wide { information = c"mallinfo2": fn() -> libc::mallinfo2; }
}

struct MemUsage {
    wide: Option<Wide>,
    last: AtomicU64,
    total: NodeId,
    growth: NodeId,
}

impl MemUsage {
    fn bytes(&self) -> u64 {
        // SAFETY: neither call takes anything.
        unsafe {
            let Some(wide) = &self.wide else {
                let narrow = libc::mallinfo();
                return u64::from(narrow.arena as u32) + u64::from(narrow.hblkhd as u32);
            };
            let information = (wide.information)();
            (information.arena + information.hblkhd) as u64
        }
    }
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let attribute =
        |name, value_type| setup.runtime.tree.create_measurement(name, value_type, Properties::AGGREGATABLE).id();
    let service = MemUsage {
        wide: Library::with(c"mallinfo2").and_then(Wide::load),
        last: 0.into(),
        total: attribute("malloc.total.bytes", Type::Uint),
        growth: attribute("malloc.bytes", Type::Int),
    };
    service.last.store(service.bytes(), Ordering::Relaxed);
    Ok(Box::new(service))
}

impl Service for MemUsage {
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        // Asking takes the heap's locks, which a thread that is anywhere in the program may hold already.
        if moment.context == CallContext::Caller && !moment.defers_readings {
            let bytes = self.bytes();
            snapshot.push(self.total, bytes.into());
            snapshot.push(self.growth, Value::Int(bytes.wrapping_sub(self.last.swap(bytes, Ordering::Relaxed)) as i64));
        }
    }
}
