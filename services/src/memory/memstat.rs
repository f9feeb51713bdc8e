//! The memstat service: the process's pages.

use std::fs::File;
use std::sync::RwLock;

use caliper_core::{Moment, Service, Setup};
use caliper_format::{NodeId, Properties, RecordBuf, Type};

use crate::ServiceSpec;
use crate::descriptor::Descriptor;

pub(crate) const SPEC: ServiceSpec = ServiceSpec {
    name: "memstat",
    description: "Adds the process's pages: memstat.vmsize in all, memstat.vmrss in memory, and memstat.data for data and stacks.",
    create,
    measures: &["memstat."],
    reads_the_present: true,
    ..ServiceSpec::PLAIN
};

/// The kernel's counts of pages.
pub(super) struct Pages(RwLock<Descriptor>);

fn open() -> std::io::Result<Descriptor> {
    Descriptor::new(File::open("/proc/self/statm")?.into())
}

impl Pages {
    pub fn new() -> Result<Pages, String> {
        open().map(|file| Pages(file.into())).map_err(|error| format!("/proc/self/statm cannot be read: {error}"))
    }

    /// All, those in memory, and those for data.
    pub fn now(&self) -> Option<[u64; 3]> {
        self.read().or_else(|| {
            self.reopen();
            self.read()
        })
    }

    fn read(&self) -> Option<[u64; 3]> {
        let mut line = [0_u8; 160];
        let length = self.0.try_read().ok()?.read(&mut line, true)?;
        let mut numbers = str::from_utf8(&line[..length]).ok()?.split(' ');
        let mut after = |skipped| numbers.nth(skipped)?.parse().ok();
        Some([after(0)?, after(0)?, after(3)?])
    }

    /// The open file is the parent's, or the program has closed it.
    pub fn reopen(&self) {
        if let (Ok(mut old), Ok(new)) = (self.0.try_write(), open()) {
            *old = new;
        }
    }
}

struct MemStat {
    pages: Pages,
    attributes: [NodeId; 3],
}

fn create(setup: &Setup<'_>) -> Result<Box<dyn Service>, String> {
    let attribute = |name| setup.runtime.tree.create_measurement(name, Type::Uint, Properties::AGGREGATABLE).id();
    Ok(Box::new(MemStat {
        pages: Pages::new()?,
        attributes: ["memstat.vmsize", "memstat.vmrss", "memstat.data"].map(attribute),
    }))
}

impl Service for MemStat {
    fn measure(&self, moment: &mut Moment<'_>, snapshot: &mut RecordBuf) {
        if moment.defers_readings {
            return;
        }
        let values = self.attributes.into_iter().zip(self.pages.now().into_iter().flatten());
        values.for_each(|(attribute, pages)| snapshot.push(attribute, pages.into()));
    }

    fn forked(&self) {
        self.pages.reopen();
    }
}
