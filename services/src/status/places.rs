//! Reads the regions, the iterations and the call to MPI of each thread of a process, by way of its [`Anchor`].
//!
//! Frames and nodes never change, so a branch is that of the moment at which its tip was read. Values and calls do, and
//! count only if two readings agree.

use std::mem::offset_of;
use std::sync::LazyLock;
use std::time::Duration;

use caliper_core::anchor::{Anchor, CurrentCall, Layout, List, NamedAttribute};
use caliper_core::clock::{self, Clock};
use caliper_core::cpu::{self, Frame, Registers};
use caliper_format::{Type, Value};
use caliper_profile::report::status::MpiCall;
use hashbrown::HashMap;
use libc::pid_t;

use crate::code::memory::{OtherStack, copy_from};
use crate::mpi::reading::Rank;

/// No list, branch or name is longer. One that seems so is torn.
const LONGEST: usize = 1 << 22;
/// Of a blackboard's values, only so many of the first are read.
const MOST_VALUES: u64 = 1024;

/// Where a thread is, in the program's own words.
#[derive(Clone, Debug, Default)]
pub struct Place {
    /// Outermost first.
    pub regions: Vec<String>,
    /// For each of those.
    pub iterations: Vec<Option<i64>>,
    /// Since the innermost region or iteration began.
    pub seconds: Option<f64>,
    /// The call that a hook is passing on.
    pub mpi: Option<MpiCall>,
    pub(super) has_own_regions: bool,
    pub(super) has_measured_calls: bool,
    /// The frame that has made that call.
    pub(super) caller: Option<Registers>,
}

/// The memory of the process that has a thread.
#[derive(Clone, Copy, Debug)]
pub(super) struct Peek(pub pid_t);

impl Peek {
    fn bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(length).filter(|&length| length <= LONGEST)?];
        (length == 0 || copy_from(self.0, address, &mut bytes).ok()? == length).then_some(bytes)
    }

    fn field<const N: usize>(self, address: u64, offset: usize) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (copy_from(self.0, address.checked_add(offset as u64)?, &mut bytes).ok()? == N).then_some(bytes)
    }

    pub fn word(self, address: u64, offset: usize) -> Option<u64> {
        self.field(address, offset).map(u64::from_ne_bytes)
    }

    fn id(self, address: u64, offset: usize) -> Option<u32> {
        self.field(address, offset).map(u32::from_ne_bytes)
    }

    /// The addresses of a chain that ends with null.
    fn chain(self, first: Option<u64>, next_at: usize) -> impl Iterator<Item = u64> {
        std::iter::successors(first, move |&own| self.word(own, next_at)).take_while(|&own| own != 0).take(LONGEST)
    }
}

fn part<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// A node on a branch.
#[derive(Clone)]
struct Entry {
    id: u32,
    /// Its value, if it is a region.
    name: Option<String>,
    is_call: bool,
    iteration: Option<i64>,
    /// In ticks, or 0 if that is not known.
    began: u64,
}

/// An iteration that is open.
#[derive(Clone, Copy)]
struct Iteration {
    attribute: u32,
    number: i64,
    began: u64,
    /// The innermost node at its begin.
    region: u32,
}

/// What an attribute holds.
#[derive(Debug, PartialEq, Eq)]
enum Kind {
    Region,
    /// Of the loop with this name.
    Iteration(String),
    /// The name of a call to MPI that is measured as a region.
    Call,
}

/// One copy of the library in a process.
#[derive(Debug)]
pub(super) struct Reader {
    memory: Peek,
    pub anchor: u64,
    /// By id.
    attributes: HashMap<u32, Kind>,
    newest_attribute: u64,
}

impl Reader {
    pub fn new(memory: Peek, anchor: u64) -> Reader {
        Reader { memory, anchor, attributes: HashMap::new(), newest_attribute: 0 }
    }

    /// `None` until the runtime has started.
    fn layout(&self) -> Option<Layout> {
        let bytes =
            self.memory.bytes(self.memory.word(self.anchor, offset_of!(Anchor, layout))?, size_of::<Layout>())?;
        // SAFETY: it has only numbers.
        Some(unsafe { bytes.as_ptr().cast::<Layout>().read_unaligned() })
    }

    /// `own_pid` is the process's id by its own count.
    pub fn rank(&self, own_pid: u32) -> Option<Rank> {
        let address = self.memory.word(self.anchor, offset_of!(Anchor, extension)).filter(|&address| address != 0)?;
        Rank::read(&mut OtherStack::of(self.memory.0), address, own_pid)
    }

    fn with_value<R>(&self, layout: &Layout, node: u64, act: impl FnOnce(Value<'_>) -> R) -> Option<R> {
        let words = self.memory.field::<24>(node, layout.node_value)?;
        let [kind, bits, length] = [0, 8, 16].map(|offset| part(&words, offset).map_or(0, u64::from_ne_bytes));
        let kind = Type::from_number(kind)?;
        let bytes =
            if matches!(kind, Type::String | Type::Usr) { self.memory.bytes(bits, length as usize)? } else { vec![] };
        Some(act(Value::from_parts(kind, bits, &bytes)))
    }

    fn read_new_attributes(&mut self, layout: &Layout) -> Option<()> {
        let (memory, known) = (self.memory, self.newest_attribute);
        self.newest_attribute = memory.word(self.anchor, offset_of!(Anchor, attributes))?;
        for link in memory.chain(Some(self.newest_attribute), 0).take_while(|&link| link != known) {
            let field = |offset| memory.word(link, List::<NamedAttribute>::ITEM_AT + offset);
            let (node, is_iteration) =
                (field(offset_of!(NamedAttribute, node))?, field(offset_of!(NamedAttribute, is_iteration))?);
            let kind = match self.with_value(layout, node, |name| name.to_string())? {
                name if is_iteration == 1 => Kind::Iteration(name.trim_start_matches("iteration#").to_owned()),
                name if name == crate::mpi::FUNCTION => Kind::Call,
                _ => Kind::Region,
            };
            self.attributes.insert(memory.id(node, layout.node_id)?, kind);
        }
        Some(())
    }

    /// Outermost first, from pairs of a node and its time that are innermost first. A setting can put iterations there too.
    fn branch(
        &self,
        layout: &Layout,
        nodes: impl Iterator<Item = Option<(u64, u64)>>,
    ) -> Option<(Vec<Entry>, Vec<Iteration>)> {
        let (mut entries, mut iterations) = (Vec::<Entry>::new(), Vec::new());
        for pair in nodes {
            let (node, began) = pair?;
            let (id, attribute) = (self.memory.id(node, layout.node_id)?, self.memory.id(node, layout.node_attribute)?);
            // A parent is older than its children.
            entries.last().is_none_or(|child| id < child.id).then_some(())?;
            let mut entry = Entry { id, name: None, is_call: false, iteration: None, began };
            match self.attributes.get(&attribute) {
                Some(Kind::Call) => entry.is_call = true,
                Some(Kind::Region) => entry.name = Some(self.with_value(layout, node, |value| value.to_string())?),
                Some(Kind::Iteration(_)) => {
                    let number = self.with_value(layout, node, |value| value.as_integer())?;
                    iterations.extend(number.map(|number| Iteration {
                        attribute,
                        number: number as i64,
                        began,
                        region: id,
                    }));
                }
                None => {}
            }
            entries.push(entry);
        }
        entries.reverse();
        iterations.reverse();
        Some((entries, iterations))
    }

    fn held_iterations(&self, layout: &Layout, blackboard: u64) -> Option<Vec<Iteration>> {
        let (memory, at) = (self.memory, &layout.blackboard);
        let count = memory.word(blackboard, at.value_count)?.min(MOST_VALUES) as usize;
        let bytes = memory.bytes(memory.word(blackboard, at.values)?, count.checked_mul(at.held_size)?)?;
        let iterations = bytes.chunks_exact(at.held_size.max(1)).filter_map(|held| {
            let [attribute, region] =
                [at.held_attribute, at.held_region].map(|at| part(held, at).map(u32::from_ne_bytes));
            let [bits, began] = [at.held_bits, at.held_began].map(|at| part(held, at).map(u64::from_ne_bytes));
            let kind = Type::from_number((*held.get(at.held_type)?).into())?;
            (matches!(kind, Type::Int | Type::Uint) && matches!(self.attributes.get(&attribute?)?, Kind::Iteration(_)))
                .then_some(())?;
            Some(Iteration { attribute: attribute?, number: bits? as i64, began: began?, region: region? })
        });
        Some(iterations.collect())
    }

    fn blackboard(&self, layout: &Layout, address: u64) -> Option<(Vec<Entry>, Vec<Iteration>)> {
        let (memory, at) = (self.memory, &layout.blackboard);
        let mut tip = memory.word(address, at.tip)?;
        let [earlier, later] = [(); 2].map(|()| self.held_iterations(layout, address).unwrap_or_default());
        if memory.id(tip, at.frame_id)? == u32::MAX {
            tip = memory.word(address, at.built_tip)?;
        }
        let read = |frame| memory.word(frame, at.frame_node).zip(memory.word(frame, at.frame_began));
        let nodes = memory.chain(Some(tip), at.frame_parent).map(read).filter(|pair| !matches!(pair, Some((0, _))));
        let (entries, mut iterations) = self.branch(layout, nodes)?;
        let is_same =
            |(one, other): &(Iteration, Iteration)| (one.attribute, one.region) == (other.attribute, other.region);
        iterations.extend(earlier.into_iter().zip(later).take_while(is_same).map(|(_, later)| later));
        Some((entries, iterations))
    }

    /// Gives each iteration to the loop of its name, or else to the region that it began in.
    fn attach(&self, entries: &mut [Entry], iterations: &[Iteration]) {
        for iteration in iterations.iter().rev() {
            let began_in = entries.iter().rposition(|entry| entry.id == iteration.region);
            let Kind::Iteration(name) = &self.attributes[&iteration.attribute] else { continue };
            let outer = began_in.map_or(entries.len(), |position| position + 1);
            let mut free =
                entries[..outer].iter().enumerate().rev().filter(|(_, it)| it.name.is_some() && it.iteration.is_none());
            let named = free.clone().find(|(_, entry)| entry.name.as_ref() == Some(name));
            if let Some((position, _)) = named.or_else(|| began_in.and_then(|_| free.next())) {
                (entries[position].iteration, entries[position].began) = (Some(iteration.number), iteration.began);
            }
        }
    }

    /// The seconds since a time in the process's ticks.
    fn age(&self, time: u64) -> Option<f64> {
        static CLOCK: LazyLock<Clock> = LazyLock::new(|| {
            // The length of a tick is measured from here on.
            (Clock::best(), caliper_core::os::sleep(Duration::from_millis(1))).0
        });
        let nanoseconds =
            match self.memory.word(self.anchor, offset_of!(Anchor, ticks_are_counted)).filter(|_| time > 1)? {
                0 => clock::monotonic().checked_sub(time)?,
                _ => CLOCK.is_counter().then(|| CLOCK.rate().nanoseconds(cpu::counter().saturating_sub(time)))?,
            };
        Some(Duration::from_micros(nanoseconds / 1000).as_secs_f64())
    }

    /// With the time of its begin, and its caller.
    fn call(&self, address: u64, rank: Option<&Rank>) -> Option<(MpiCall, u64, Option<Registers>)> {
        let before = self.memory.bytes(address, size_of::<CurrentCall>())?;
        let field = |offset| part(&before, offset).map_or(0, u64::from_ne_bytes);
        let name = Some(field(offset_of!(CurrentCall, name))).filter(|&name| name != 0)?;
        let name = self.memory.bytes(name, field(offset_of!(CurrentCall, name_length)).min(64) as usize)?;
        let (mut call, frame) =
            (MpiCall::named(String::from_utf8(name).ok()?), field(offset_of!(CurrentCall, arguments)));
        let memory = &mut OtherStack::of(self.memory.0);
        rank.and_then(|rank| rank.add_awaited(&mut call, memory, frame, field(offset_of!(CurrentCall, detail))));
        let caller = Frame::caller_in(memory, frame).map(|(pc, sp)| Registers {
            pc: pc.wrapping_sub(1),
            sp,
            fp: None,
            lr: None,
        });
        let is_same = self.memory.bytes(address, before.len())? == before;
        is_same.then(|| (call, field(offset_of!(CurrentCall, began)), caller))
    }

    fn place(
        &self,
        layout: &Layout,
        thread: u64,
        shared: &(Vec<Entry>, Vec<Iteration>),
        rank: Option<&Rank>,
    ) -> Option<Place> {
        let call = self.call(thread.checked_add(layout.thread_call as u64)?, rank);
        let (own, own_iterations) = self.blackboard(layout, thread.checked_add(layout.thread_blackboard as u64)?)?;
        let outer = self.memory.chain(self.memory.word(thread, layout.thread_outer), layout.node_parent);
        let (outer, _) = self.branch(layout, outer.map(|node| Some((node, 0))))?;
        let has_own_regions = own.iter().any(|entry| entry.name.is_some());
        let mut entries = [&shared.0[..], &outer, &own].concat();
        self.attach(&mut entries, &[&shared.1[..], &own_iterations].concat());
        let call_began = entries.iter().rfind(|entry| entry.is_call).map(|entry| entry.began);
        entries.retain(|entry| entry.name.is_some());
        // Hooks see `MPI_Init` and `MPI_Finalize` with any config.
        let finished = self.memory.word(thread, layout.thread_call + offset_of!(CurrentCall, finished))?;
        let has_measured_calls = finished > 1 || call.as_ref().is_some_and(|(call, ..)| call.call != "MPI_Finalize");
        let mut place = Place { has_own_regions, has_measured_calls, ..Place::default() };
        if let Some((mut call, began, caller)) = call {
            call.seconds = self.age(began).or_else(|| self.age(call_began?));
            (place.mpi, place.caller) = (Some(call), caller);
        }
        place.seconds = entries.last().and_then(|innermost| self.age(innermost.began));
        (place.regions, place.iterations) = entries.into_iter().filter_map(|it| Some((it.name?, it.iteration))).unzip();
        Some(place)
    }

    /// By the process's own ids of its threads. Under 0 is the place of a thread that has no state.
    pub fn places(&mut self, own_pid: u32) -> Option<HashMap<u32, Place>> {
        let (layout, memory, rank) = (&self.layout()?, self.memory, self.rank(own_pid));
        self.read_new_attributes(layout)?;
        let mut shared = self.blackboard(layout, memory.word(self.anchor, offset_of!(Anchor, process_blackboard))?)?;
        let links = memory.chain(memory.word(self.anchor, offset_of!(Anchor, threads)), 0);
        let threads = links.filter_map(|link| memory.word(link, List::<usize>::ITEM_AT));
        let places = threads.filter_map(|thread| {
            let owner = || {
                memory
                    .id(thread, layout.thread_id)
                    .filter(|_| memory.field(thread, layout.thread_is_owned) == Some([1]))
            };
            let (id, place) = (owner()?, self.place(layout, thread, &shared, rank.as_ref())?);
            (owner() == Some(id)).then_some((id, place))
        });
        let mut places: HashMap<_, _> = places.collect();
        self.attach(&mut shared.0, &shared.1);
        let (regions, iterations) = shared.0.into_iter().filter_map(|it| Some((it.name?, it.iteration))).unzip();
        places.insert(0, Place { regions, iterations, ..Place::default() });
        Some(places)
    }
}
