//! The tree of frames, and where a row lies in it.

use std::hash::BuildHasher;

use caliper_format::{Metadata, NodeId, Record, Tree, Value};
use caliper_query::{Finder, NO_REGION, OUTSIDE, PATH, Wanted};
use foldhash::fast::FixedState;
use hashbrown::{HashMap, HashSet, HashTable};
use serde::Serialize;

use crate::overview::names::FUNCTION;

/// What a frame is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A region, a call to MPI or the like, or a value of the attributes that the user has chosen.
    #[default]
    Region,
    /// Where samples have found the program.
    Function,
    /// Work on a GPU.
    Kernel,
    /// All that has no other frame.
    Outside,
}

/// A place in the tree. Number 0 is the whole.
#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// The number of the one around it, which is less than its own.
    pub parent: usize,
    /// Its name.
    pub name: String,
    /// What it is.
    pub kind: Kind,
}

/// The numbers of a frame and of those around it, innermost first, without the whole.
pub(crate) fn outward(frame: usize, frames: &[Frame]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(frame), |&inner| Some(frames[inner].parent)).take_while(|&outer| outer > 0)
}

pub(crate) const CALL_STACK: &str = "source.function#callpath.address";
/// What can name the place of a sample, the best first.
pub(crate) const SAMPLED: [&str; 4] = [
    "source.function#cali.sampler.pc",
    "source.function#libpfm.ip",
    "sourceloc#cali.sampler.pc",
    "module#cali.sampler.pc",
];
const KERNELS: [&str; 2] = ["cupti.kernel.name", "rocm.kernel.name"];

/// The finder's slots for what lies inside the regions.
#[derive(Clone, Copy, Debug)]
struct Inner {
    call_stack: usize,
    sampled: [usize; SAMPLED.len()],
    kernel: usize,
}

/// See the module.
#[derive(Debug)]
pub(crate) struct Frames {
    pub all: Vec<Frame>,
    by_name: HashTable<u32>,
    /// Where a node leads from a frame.
    by_node: HashMap<(u32, NodeId), u32>,
    finder: Finder,
    /// The slots of the nested attributes, and of those that form the tree. They are one unless the user says otherwise.
    regions: usize,
    path: usize,
    /// None if the user has named the attributes.
    inner: Option<Inner>,
    /// Whether the functions that an overview has inside its regions are frames.
    has_functions: bool,
    /// The regions that are calls to MPI.
    pub mpi_calls: HashSet<usize>,
}

impl Frames {
    pub fn new(path: Option<&[String]>) -> Frames {
        let mut finder = Finder::default();
        let regions = finder.slot(Wanted::name(PATH));
        let inner = path.is_none().then(|| Inner {
            call_stack: finder.slot(Wanted::name(CALL_STACK)),
            sampled: SAMPLED.map(|name| finder.slot(Wanted::name(name))),
            kernel: finder.slot(Wanted::AnyOf(KERNELS.map(str::to_owned).to_vec())),
        });
        let named = |names: &[String]| Wanted::AnyOf(names.iter().filter(|name| *name != OUTSIDE).cloned().collect());
        let has_functions = path.is_none_or(|names| names.iter().any(|name| name == FUNCTION));
        let path = path.map_or(regions, |names| finder.slot(named(names)));
        Frames {
            all: vec![Frame::default()],
            by_name: HashTable::new(),
            by_node: HashMap::new(),
            finder,
            regions,
            path,
            inner,
            has_functions,
            mpi_calls: HashSet::new(),
        }
    }

    /// Frees all but the frames.
    pub fn into_list(self) -> Vec<Frame> {
        self.all
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.finder.catch_up(metadata);
    }

    /// Whether an attribute's values are frames.
    pub fn is_in_path(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        self.finder.answers(attribute, metadata).iter().any(|(slot, _)| *slot == self.path)
    }

    /// Whether each region has a frame of its own, so that an inclusive extreme has a place.
    pub fn has_regions(&self) -> bool {
        self.path == self.regions
    }

    fn child(&mut self, parent: usize, name: Value<'_>, kind: Kind) -> usize {
        let (all, name) = (&mut self.all, name.to_string());
        let frame = Frame { parent, kind: if parent == 0 && name == NO_REGION { Kind::Outside } else { kind }, name };
        fn key(frame: &Frame) -> (usize, &str, Kind) {
            (frame.parent, &frame.name, frame.kind)
        }
        let hash = |frame: &Frame| FixedState::default().hash_one(key(frame));
        let is_it = |&number: &u32| key(&all[number as usize]) == key(&frame);
        let entry = self.by_name.entry(hash(&frame), is_it, |&number| hash(&all[number as usize]));
        let add = || {
            all.push(frame);
            all.len() as u32 - 1
        };
        *entry.or_insert_with(add).get() as usize
    }

    /// Where a value of an attribute leads from a frame.
    fn step(&mut self, from: usize, attribute: &str, name: Value<'_>, kind: Kind) -> usize {
        match attribute {
            FUNCTION if !self.has_functions => from,
            FUNCTION => self.child(if self.all[from].kind == Kind::Outside { 0 } else { from }, name, Kind::Function),
            _ => {
                let frame = self.child(from, name, kind);
                self.mpi_calls.extend((attribute == "mpi.function").then_some(frame));
                frame
            }
        }
    }

    pub fn outside(&mut self) -> usize {
        self.child(0, NO_REGION.into(), Kind::Outside)
    }

    fn or_outside(&mut self, frame: usize) -> usize {
        if frame == 0 { self.outside() } else { frame }
    }

    /// Where a row's values for a slot lead from a frame, but for the node `skipped`. What it lists last is outermost.
    fn descend(&mut self, from: usize, (slot, kind): (usize, Kind), row: Row<'_>, skipped: Option<NodeId>) -> usize {
        let Row { record, metadata } = row;
        let answers = |(id, _): &(NodeId, _)| self.finder.answers(*id, metadata).iter().any(|(own, _)| *own == slot);
        let immediate = Vec::from_iter(record.values().filter(answers));
        let name_of = |attribute| metadata.attribute(attribute).name.as_str();
        let mut frame =
            immediate.into_iter().rfold(from, |parent, (id, name)| self.step(parent, name_of(id), name, kind));
        for &tip in record.nodes.iter().rev() {
            // A node's id is greater than those around it.
            let (start, is_whole) = (frame as u32, |level: NodeId| skipped.is_none_or(|skipped| level < skipped));
            let is_new = |&level: &NodeId| {
                let known = self.by_node.get(&(start, level)).filter(|_| is_whole(level));
                known.inspect(|known| frame = **known as usize).is_none()
            };
            let new: Vec<_> = self.finder.outward(tip, slot, metadata).take_while(is_new).collect();
            for level in new.into_iter().rev().filter(|level| Some(*level) != skipped) {
                frame = self.step(frame, name_of(metadata.node(level).attribute), metadata.node(level).value, kind);
                self.by_node.extend(is_whole(level).then_some(((start, level), frame as u32)));
            }
        }
        frame
    }

    fn has(&self, slot: usize, Row { record, metadata }: Row<'_>) -> bool {
        let answers = |(id, _)| self.finder.answers(id, metadata).iter().any(|(own, _)| *own == slot);
        record.nodes.iter().any(|&tip| self.finder.innermost(tip, slot).is_some()) || record.value_types().any(answers)
    }

    fn place_without(&mut self, row: Row<'_>, is_timed: bool, skipped: Option<NodeId>) -> usize {
        let region = self.descend(0, (self.path, Kind::Region), row, skipped);
        let leaf = self.inner.and_then(|inner| {
            let sampled = inner.sampled.into_iter().find(|&slot| self.has(slot, row));
            // The time before a mark has not been spent in the call stack of that mark.
            let has_stack = (sampled.is_some() || !is_timed) && self.has(inner.call_stack, row);
            let function = has_stack.then_some(inner.call_stack).or(sampled).map(|slot| (slot, Kind::Function));
            function.or_else(|| self.has(inner.kernel, row).then_some((inner.kernel, Kind::Kernel)))
        });
        let from = if self.all[region].kind == Kind::Outside { 0 } else { region };
        let frame = leaf.map_or(region, |leaf| self.descend(from, leaf, row, None));
        self.or_outside(frame)
    }

    /// A row's frame. It `is_timed` if it has a time from the clock.
    pub fn place(&mut self, row: Row<'_>, is_timed: bool) -> usize {
        self.place_without(row, is_timed, None)
    }

    /// The same without the functions and kernels.
    pub fn region(&mut self, row: Row<'_>) -> usize {
        let frame = self.descend(0, (self.path, Kind::Region), row, None);
        let region = outward(frame, &self.all).find(|&outer| self.all[outer].kind != Kind::Function);
        self.or_outside(region.unwrap_or(0))
    }

    /// The frame of the row whose inclusive values cover this one's, if there can be such a row.
    pub fn place_around(&mut self, row: Row<'_>, is_timed: bool) -> Option<usize> {
        let mut levels = row.record.nodes.iter().flat_map(|&tip| self.finder.outward(tip, self.regions, row.metadata));
        let (innermost, _) = (levels.next()?, levels.next()?);
        drop(levels);
        Some(self.place_without(row, is_timed, Some(innermost)))
    }
}

/// A record with its tree.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub record: Record<'a>,
    pub metadata: &'a Metadata,
}
