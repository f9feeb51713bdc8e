//! The figures of a kernel or a copy, under either vendor's names.

use caliper_format::{Attribute, Metadata, Record, Value};

use super::roles::Roles;

/// Ids beyond this count as it, so that those of several processes can be set side by side.
pub(super) const GREATEST_ID: u64 = 1 << 40;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Figure {
    Correlation,
    Thread,
    Agent,
    Queue,
    Dispatch,
    Kernel,
    Source,
    Destination,
    PrivateBytes,
    GroupBytes,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    GridX,
    GridY,
    GridZ,
}

/// The column of rocprofv3 that has each figure, and the attribute that does for AMD's GPUs.
pub(crate) const FIGURES: [(Figure, &str, &str); 16] = [
    (Figure::Correlation, "Correlation_Id", "gpu.correlation.id"),
    (Figure::Thread, "Thread_Id", "gpu.thread.id"),
    (Figure::Agent, "Agent_Id", "rocm.agent"),
    (Figure::Queue, "Queue_Id", "rocm.activity.queue"),
    (Figure::Dispatch, "Dispatch_Id", "rocm.dispatch_id"),
    (Figure::Kernel, "Kernel_Id", "gpu.kernel.id"),
    (Figure::Source, "Source_Agent_Id", "rocm.src.agent"),
    (Figure::Destination, "Destination_Agent_Id", "rocm.dst.agent"),
    (Figure::PrivateBytes, "Private_Segment_Size", "gpu.private.bytes"),
    (Figure::GroupBytes, "Group_Segment_Size", "gpu.group.bytes"),
    (Figure::WorkgroupX, "Workgroup_Size_X", "gpu.workgroup.x"),
    (Figure::WorkgroupY, "Workgroup_Size_Y", "gpu.workgroup.y"),
    (Figure::WorkgroupZ, "Workgroup_Size_Z", "gpu.workgroup.z"),
    (Figure::GridX, "Grid_Size_X", "gpu.grid.x"),
    (Figure::GridY, "Grid_Size_Y", "gpu.grid.y"),
    (Figure::GridZ, "Grid_Size_Z", "gpu.grid.z"),
];

#[derive(Clone, Copy, Debug)]
pub(super) enum Detail {
    /// With what is added to it.
    Figure(Figure, u64),
    Direction,
}

pub(super) fn detail(attribute: &Attribute) -> Option<Detail> {
    /// The host is agent 0, as it is with one CPU under ROCm.
    const FIRST_DEVICE: u64 = 1;
    Some(match attribute.name.as_str() {
        "cupti.memcpy.kind" => Detail::Direction,
        "cupti.device.id" => Detail::Figure(Figure::Agent, FIRST_DEVICE),
        "cupti.src.device" => Detail::Figure(Figure::Source, FIRST_DEVICE),
        "cupti.dst.device" => Detail::Figure(Figure::Destination, FIRST_DEVICE),
        "cupti.stream.id" => Detail::Figure(Figure::Queue, 0),
        "cupti.dispatch.id" => Detail::Figure(Figure::Dispatch, 0),
        "os.tid" => Detail::Figure(Figure::Thread, 0),
        name => Detail::Figure(FIGURES.iter().find(|(.., known)| *known == name)?.0, 0),
    })
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Activity {
    figures: [Option<u64>; FIGURES.len()],
    /// Of a copy by CUDA: whether it is from the host, and whether to it.
    pub host_ends: Option<[bool; 2]>,
}

impl Activity {
    /// `first_id` is what the ids of its process are raised by.
    pub(super) fn read(record: Record<'_>, details: &Roles<Detail>, metadata: &Metadata, first_id: u64) -> Activity {
        let mut activity = Activity::default();
        details.each(record, metadata, |detail, field| match (detail, field.value) {
            (Detail::Direction, Value::String(kind)) => {
                activity.host_ends = Some([kind.starts_with(b"H"), kind.ends_with(b"H")])
            }
            (Detail::Direction, _) => {}
            (Detail::Figure(figure, added), value) => {
                activity.figures[figure as usize] =
                    value.as_integer().map(|number| (number as u64).saturating_add(added))
            }
        });
        let id = &mut activity.figures[Figure::Correlation as usize];
        *id = id.map(|id| if id == 0 { 0 } else { first_id + id.min(GREATEST_ID) });
        activity
    }

    /// One that the record lacks is 1 if it is an id of the GPU's, and else 0, which as an end of a copy is the host.
    pub fn get(&self, figure: Figure) -> u64 {
        let is_id = matches!(figure, Figure::Agent | Figure::Queue | Figure::Kernel);
        self.figures[figure as usize].unwrap_or(is_id.into())
    }

    /// The id that it shares with its launch, if that is known.
    pub fn flow(&self) -> Option<u64> {
        Some(self.get(Figure::Correlation)).filter(|id| *id != 0)
    }
}
