//! A thread's calls to MPI, with the messages and collective operations in them, and where it was in between.
//!
//! Regions come from each record's context, which is that of the time before it. So no begin of a region is needed.

use std::hash::BuildHasher;

use anyhow::Result;
use caliper_core::EventKind;
use caliper_format::{Attribute, Metadata, NodeId, Properties, Record, Tree, Value};
use foldhash::quality::FixedState;
use hashbrown::HashMap;

use crate::timeline::Timeline;
use crate::timeline::roles::Roles;
use crate::timeline::samples;
use crate::timeline::sorting::LineKey;

#[derive(Clone, Copy, Debug)]
enum Role {
    Event(EventKind),
    Function,
    /// The begin or the end is not the call's own.
    Clipped,
    Sample,
    Members,
    Number(Number),
}

/// A position in [`Values::numbers`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Destination,
    Source,
    Root,
    RootInWorld,
    ProbedSource,
    Tag,
    Size,
    Order,
    Age,
    Pattern,
    Completed,
    CommunicatorSize,
    CommunicatorId,
    Communicator,
}

fn role(attribute: &Attribute) -> Option<Role> {
    Some(Role::Number(match attribute.name.as_str() {
        "event.begin#mpi.function" => return Some(Role::Event(EventKind::Begin)),
        "event.end#mpi.function" => return Some(Role::Event(EventKind::End)),
        "mpi.function" => return Some(Role::Function),
        "region.unfinished" | "region.clipped" => return Some(Role::Clipped),
        samples::PC => return Some(Role::Sample),
        "mpi.comm.list" => return Some(Role::Members),
        "mpi.msg.dst" => Number::Destination,
        "mpi.msg.src" => Number::Source,
        "mpi.coll.root" => Number::Root,
        "mpi.coll.root.world" => Number::RootInWorld,
        "mpi.probe.src.world" => Number::ProbedSource,
        "mpi.msg.tag" | "mpi.probe.tag" => Number::Tag,
        "mpi.msg.size" => Number::Size,
        "mpi.order" => Number::Order,
        "mpi.recv.age.ns" => Number::Age,
        "mpi.coll.type" => Number::Pattern,
        "mpi.coll.completed" => Number::Completed,
        "mpi.comm.size" => Number::CommunicatorSize,
        "mpi.comm.id" => Number::CommunicatorId,
        "mpi.comm" => Number::Communicator,
        _ => return None,
    }))
}

/// What a record says of a message or a collective operation.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Values<'a> {
    pub time: u64,
    numbers: [Option<i64>; Number::Communicator as usize + 1],
    /// The ranks in the world of the communicator's peers, unless they are the same.
    pub members: Option<&'a [u8]>,
}

impl Values<'_> {
    pub fn get(&self, number: Number) -> Option<i64> {
        self.numbers[number as usize]
    }

    /// The rank in the world of a peer in the communicator.
    pub fn in_world(&self, peer: i64) -> Option<u32> {
        let peer = u32::try_from(peer).ok()?;
        let listed = |list: &[u8]| i32::from_ne_bytes(*list.as_chunks().0.get(peer as usize)?).try_into().ok();
        self.members.map_or(Some(peer), listed)
    }

    /// The same on all ranks of the communicator. Traces without ids tell only its members.
    pub fn communicator(&self) -> u64 {
        let by_members = || self.members.map_or(0, |list| FixedState::default().hash_one(list));
        self.get(Number::CommunicatorId).map_or_else(by_members, |id| id as u64)
    }
}

/// A call to MPI.
#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    /// In [`Calls::names`]. Messages whose call was not traced have none.
    pub name: Option<u32>,
    /// In [`Calls::regions`].
    pub region: u32,
    pub span: [u64; 2],
    /// Whether the trace has its begin and its end.
    pub is_whole: bool,
}

pub(super) enum Item<'a> {
    /// Between two records the thread was in this region, and perhaps in this call.
    Stretch([u64; 2], u32, Option<u32>),
    /// It follows the call's last stretch.
    Call(Call, &'a [Values<'a>]),
}

/// A path of regions.
#[derive(Debug, Default)]
pub(super) struct Region {
    pub parent: u32,
    name: String,
}

/// Reads the lines of a timeline.
pub(super) struct Calls<'a> {
    timeline: &'a Timeline,
    roles: Roles<Role>,
    nested: Roles<()>,
    /// Of the functions.
    pub names: Vec<String>,
    by_name: HashMap<Vec<u8>, u32>,
    /// The first is outside all, and each comes after its parent.
    pub regions: Vec<Region>,
    by_parent: HashMap<(u32, String), u32>,
    /// By the region around a branch, and its innermost node that is a region.
    by_node: HashMap<(u32, NodeId), u32>,
}

/// The lines of a process that are threads or tasks.
pub(super) fn threads(timeline: &Timeline, process: usize) -> impl Iterator<Item = usize> {
    let lines = timeline.processes[process].lines.iter().enumerate();
    lines
        .filter(|(_, line)| matches!(line.key, LineKey::Thread(_) | LineKey::Unnamed(_) | LineKey::Task(_)))
        .map(|(number, _)| number)
}

impl<'a> Calls<'a> {
    pub fn new(timeline: &'a Timeline) -> Calls<'a> {
        let is_region = |attribute: &Attribute| {
            let has = |flags| attribute.properties.has(flags);
            (has(Properties::NESTED) && !has(Properties::AS_VALUE) && attribute.name != "mpi.function").then_some(())
        };
        let (roles, nested) = (Roles::new(&timeline.metadata, role), Roles::new(&timeline.metadata, is_region));
        let (names, by_name, by_parent, by_node) = Default::default();
        Calls { timeline, roles, nested, names, by_name, regions: vec![Region::default()], by_parent, by_node }
    }

    /// Outermost first.
    pub fn path(&self, region: u32) -> Vec<String> {
        let inside_out = std::iter::successors(Some(region), |&region| Some(self.regions[region as usize].parent));
        let mut names = Vec::from_iter(inside_out.take_while(|&region| region != 0));
        names.reverse();
        names.into_iter().map(|region| self.regions[region as usize].name.clone()).collect()
    }

    fn name(&mut self, value: Value<'_>) -> u32 {
        *self.by_name.entry_ref(value.parts().2).or_insert_with(|| {
            self.names.push(value.to_string());
            self.names.len() as u32 - 1
        })
    }

    fn region(&mut self, record: Record<'_>, metadata: &Metadata) -> u32 {
        record.nodes.iter().fold(0, |outer, &tip| {
            let Some(innermost) = self.nested.branch(tip, metadata).next() else { return outer };
            *self.by_node.entry((outer, innermost)).or_insert_with(|| {
                Vec::from_iter(self.nested.branch(tip, metadata)).into_iter().rev().fold(outer, |parent, id| {
                    let name = metadata.node(id).value.to_string();
                    *self.by_parent.entry((parent, name.clone())).or_insert_with(|| {
                        self.regions.push(Region { parent, name });
                        self.regions.len() as u32 - 1
                    })
                })
            })
        })
    }

    /// Gives `act` the items of a thread, with the names of the functions. The first thread also has the regions of the process.
    pub fn read(
        &mut self,
        (process, line): (usize, usize),
        mut act: impl FnMut(Item<'_>, &[String]) -> Result<()>,
    ) -> Result<()> {
        let (timeline, metadata) = (self.timeline, &self.timeline.metadata);
        let lines = timeline.processes[process].lines.iter().enumerate();
        let own = lines.filter(|(number, other)| *number == line || line == 0 && other.key == LineKey::Shared);
        let (mut open, mut inside, mut previous) = (None::<Call>, Vec::<Values<'a>>::new(), None);
        timeline.records(process, own.flat_map(|(_, line)| &line.chunks), |time, record| {
            let (mut values, mut event) = (Values { time, ..Values::default() }, None);
            let (mut depth, mut is_clipped, mut is_sample) = (0, false, false);
            self.roles.each(record, metadata, |role, field| match role {
                Role::Event(kind) => event = event.or(Some((kind, field.value))),
                Role::Function => depth += 1,
                Role::Clipped => is_clipped = true,
                Role::Sample => is_sample = true,
                Role::Members => values.members = field.node.map(|id| metadata.node(id).value.parts().2),
                Role::Number(number) => values.numbers[number as usize] = field.value.as_integer().map(|n| n as i64),
            });
            if is_sample {
                return Ok(());
            }
            let region = self.region(record, metadata);
            if let Some(from) = previous.replace(time) {
                act(Item::Stretch([from, time], region, open.and_then(|call| call.name)), &self.names)?;
            }
            // A call that a callback makes belongs to the one around it.
            match event {
                Some((EventKind::Begin, name)) if depth == 0 => {
                    let call = Call { name: Some(self.name(name)), region, span: [time; 2], is_whole: !is_clipped };
                    if let Some(unended) = open.replace(call) {
                        act(Item::Call(Call { is_whole: false, ..unended }, &inside), &self.names)?;
                    }
                    inside.clear();
                }
                Some((EventKind::End, name)) if depth <= 1 => {
                    let name = Some(self.name(name));
                    let call = open.take().unwrap_or(Call { name, region, span: [time; 2], is_whole: false });
                    let is_whole = call.is_whole && call.name == name && !is_clipped;
                    act(Item::Call(Call { span: [call.span[0], time], is_whole, ..call }, &inside), &self.names)?;
                    inside.clear();
                }
                None if values.get(Number::Communicator).is_some() && open.is_some() => inside.push(values),
                None if values.get(Number::Communicator).is_some() => act(
                    Item::Call(Call { name: None, region, span: [time; 2], is_whole: false }, &[values]),
                    &self.names,
                )?,
                _ => {}
            }
            Ok(())
        })?;
        open.map_or(Ok(()), |unended| act(Item::Call(Call { is_whole: false, ..unended }, &inside), &self.names))
    }
}
