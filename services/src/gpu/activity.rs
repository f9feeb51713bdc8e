//! What a GPU has done, whoever has made it.

use caliper_format::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    #[default]
    Kernel,
    Copy,
}

/// All that the runs of one kernel or one kind of copy in one queue have in common.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Work {
    pub kind: Kind,
    /// The kernel's id, or the vendor's number for the direction of the copy.
    pub subject: u64,
    /// In the vendor's terms: the device, the queue, and the devices that a copy is from and to.
    pub places: [u64; 4],
}

impl Work {
    /// Among its places, for one that it does not have.
    pub const NOWHERE: u64 = u64::MAX;
}

/// The attributes of [`Activity::sizes`]. A grid counts work-items, and not their groups.
pub(super) const SIZES: [&str; 8] = [
    "gpu.workgroup.x",
    "gpu.workgroup.y",
    "gpu.workgroup.z",
    "gpu.grid.x",
    "gpu.grid.y",
    "gpu.grid.z",
    "gpu.private.bytes",
    "gpu.group.bytes",
];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Activity {
    pub work: Work,
    /// See [`super::origin`].
    pub origin: u32,
    /// In nanoseconds of the vendor's clock.
    pub span: [u64; 2],
    /// The id of the call that has launched it.
    pub correlation: u64,
    /// A kernel's number among all dispatches, or the bytes of a copy.
    pub amount: u64,
    /// Of a kernel.
    pub sizes: [u64; 8],
}

/// What one instance of a hardware counter has counted in a kernel.
#[derive(Debug)]
pub(super) struct CounterValue<'a> {
    pub attribute: &'a str,
    /// Which instance it is: attributes with positions.
    pub dimensions: Vec<(&'a str, u64)>,
    pub value: f64,
}

/// Takes the name of an attribute, and a value.
type Describer<'a> = &'a mut dyn FnMut(&str, Value<'_>);

/// A vendor's names of attributes, which are Caliper's where that has any.
#[derive(Debug)]
pub(super) struct Names {
    pub span: [&'static str; 2],
    pub duration: &'static str,
    /// It is 1 in each record.
    pub count: Option<&'static str>,
    /// By [`Kind`].
    pub amounts: [&'static str; 2],
    /// See [`Work::places`].
    pub places: [&'static str; 4],
    /// What snapshots can have: the time by the activities' clock, and that since the last one.
    pub host: [&'static str; 2],
    /// Gives the attributes and values that say what some work is.
    pub describe: fn(&Work, Describer<'_>),
}
