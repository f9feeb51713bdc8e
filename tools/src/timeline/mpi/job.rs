//! The ranks of one MPI job in a timeline, with the ends of their messages and collective operations sorted for matching.
//!
//! A *route* is a sender, a receiver, a communicator and a tag. Its messages go to its receives in the order in which both were
//! posted. A collective operation is known by its communicator and its place in that one's order.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};

use anyhow::Result;
use caliper_profile::ranks::{Messages, Traffic, block_size};
use foldhash::quality::FixedState;
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::calls::{self, Call, Calls, Item, Number, Values};
use crate::timeline::layout::span;
use crate::timeline::sorted::Sorted;
use crate::timeline::{Process, Timeline};

/// The lists of [`Job::ends`].
pub(super) const SENDS: usize = 0;
pub(super) const RECEIVES: usize = 1;
pub(super) const COLLECTIVES: usize = 2;

/// For whom the members of a collective operation have to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Rule {
    /// All for all. It says whether MPI cannot let any return earlier.
    All(bool),
    /// Each for the ranks below it.
    Scan,
    /// With the root's rank in the world, which the others of its side of an intercommunicator do not know.
    ForRoot(Option<u32>),
    RootForAll(Option<u32>),
}

/// A rank's entry into a collective operation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Arrival {
    pub communicator: u64,
    pub rule: Rule,
    /// How many ranks take part.
    pub count: u32,
    /// Its rank in the communicator, or in an intercommunicator the first rank of the other side.
    pub place: u32,
    pub is_inter: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Kind {
    Send,
    /// With the time at which it was posted.
    Receive(u64),
    Probe,
    Arrival(Arrival),
    /// Of a nonblocking collective operation.
    Completion,
}

/// One rank's part in a message or a collective operation.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub kind: Kind,
    pub rank: u32,
    /// In [`Job::threads`].
    pub thread: u32,
    /// The number of its call, with that one's function and region if the trace has the whole call.
    pub call: u64,
    pub site: Option<[u32; 2]>,
    /// When the call began, and when MPI had done this.
    pub span: [u64; 2],
    /// The rank's own number for the communicator.
    pub communicator: i64,
    pub size: i64,
}

#[derive(Debug, Default)]
pub(super) struct Rank {
    /// In the timeline.
    pub process: usize,
    /// In [`Job::threads`]: the one that has started MPI, or else the first that has called it.
    pub main: usize,
    /// The end of `MPI_Init` and the begin of `MPI_Finalize`, if the trace has them.
    pub initialized: Option<u64>,
    pub finalized: Option<u64>,
    /// Whether its trace ends before the program meant it to.
    pub is_cut: bool,
}

/// What the ranks have said of the order of a communicator's collective operations.
#[derive(Debug, Default)]
struct Counting {
    /// The last number of the first rank.
    last: i64,
    differs: bool,
    /// Whether a rank may have begun to count later than another.
    is_late: bool,
    is_unsure: bool,
}

pub(super) struct Job<'a> {
    pub timeline: &'a Timeline,
    pub calls: Calls<'a>,
    pub ranks: BTreeMap<u32, Rank>,
    /// That of the world, and at least one more than any rank.
    pub size: u32,
    /// The process and the line of each.
    pub threads: Vec<(usize, usize)>,
    /// By route or operation.
    pub ends: Sorted<End>,
    pub traffic: Traffic,
    pub has_ends: bool,
    /// Whether the input has a rank's calls twice, so that nothing can be matched.
    pub is_mixed: bool,
    countings: HashMap<u64, Counting>,
    call_count: u64,
}

fn key(parts: impl Hash) -> u64 {
    FixedState::default().hash_one(parts)
}

/// What is kept while one rank is read.
struct Reading {
    rank: u32,
    block: u32,
    /// Its sends and its receives with their routes, by when they were posted.
    posted: Sorted<(u64, End)>,
    /// By communicator: the rank's own number for it, its last operation, its own place in it, and whether that is unsure.
    collectives: HashMap<u64, (i64, i64, Option<u32>, bool)>,
    /// Whether operations are numbered by counting their records.
    counts: bool,
}

impl Reading {
    /// The number of a collective operation, and the rank's part in it.
    fn arrival(&mut self, values: &Values<'_>, pattern: i64, name: &str) -> (i64, Arrival) {
        let (communicator, own) = (values.communicator(), values.get(Number::Communicator).unwrap_or(0));
        let list = values.members.map(|list| list.as_chunks::<4>().0);
        let find = |list: &[[u8; 4]]| Some(list.iter().position(|rank| *rank == self.rank.to_ne_bytes())? as u32);
        let (number, last, place, is_unsure) = (self.collectives.entry(communicator))
            .or_insert_with(|| (own, -1, list.map_or(Some(self.rank), find), false));
        let order = values.get(Number::Order).unwrap_or(last.saturating_add(1));
        (*last, *is_unsure) = (order.max(*last), *is_unsure || *number != own);
        self.counts |= values.get(Number::Order).is_none();
        let root = values.get(Number::RootInWorld).and_then(|root| root.try_into().ok());
        let root = root.or_else(|| values.in_world(values.get(Number::Root)?));
        let has_data = values.get(Number::Size).is_some_and(|size| size > 0);
        let rule = match pattern {
            3 => Rule::ForRoot(root),
            4 => Rule::RootForAll(root),
            _ if name.to_lowercase().contains("scan") => Rule::Scan,
            _ => Rule::All(place.is_some() && (name == "MPI_Barrier" || name.starts_with("MPI_Allreduce") && has_data)),
        };
        let size = values.get(Number::CommunicatorSize).unwrap_or(0) as u32;
        let count = size.saturating_add(list.filter(|_| place.is_none()).map_or(0, |others| others.len() as u32));
        let (place, is_inter) = (place.or(values.in_world(0)).unwrap_or(0), place.is_none());
        (order, Arrival { communicator, rule, count, place, is_inter })
    }
}

impl<'a> Job<'a> {
    /// Of several runs it is the first.
    pub fn read(timeline: &'a Timeline) -> Result<Job<'a>> {
        let (ranks, threads, traffic, countings) = Default::default();
        let (mut calls, ends) = (Calls::new(timeline), Sorted::new(&timeline.folder, 3));
        let mut job = Job {
            timeline,
            calls: Calls::new(timeline),
            ranks,
            size: 0,
            threads,
            ends,
            traffic,
            has_ends: false,
            is_mixed: false,
            countings,
            call_count: 0,
        };
        for (index, process) in timeline.processes.iter().enumerate() {
            if let Some(rank) = process.rank.filter(|&rank| !job.is_of_other_run(rank, process)) {
                job.read_rank(rank, index, &mut calls)?;
            }
        }
        Ok(Job { calls, ends: job.ends.closed(), ..job })
    }

    pub fn process(&self, rank: &Rank) -> &'a Process {
        &self.timeline.processes[rank.process]
    }

    pub fn host(&self, rank: u32) -> Option<String> {
        self.process(self.ranks.get(&rank)?).host.clone()
    }

    fn is_of_other_run(&self, rank: u32, process: &Process) -> bool {
        let Some(first) = self.ranks.values().next().map(|first| self.process(first)) else { return false };
        let [one, other] = [first, process].map(|process| span(process.lines.iter().flat_map(|line| &line.chunks)));
        let are_apart = one.zip(other).is_some_and(|(one, other)| one[1] < other[0] || other[1] < one[0]);
        let have_one_clock = first.clock_error.and(process.clock_error).is_some() || first.host == process.host;
        let have_starts = first.start.and(process.start).is_some();
        first.world_size.zip(process.world_size).is_some_and(|(one, other)| one != other)
            || are_apart && (have_one_clock && have_starts || self.ranks.contains_key(&rank))
    }

    fn read_rank(&mut self, rank: u32, index: usize, calls: &mut Calls<'_>) -> Result<()> {
        let (timeline, process) = (self.timeline, &self.timeline.processes[index]);
        let size = process.world_size.unwrap_or(0).max(self.size).max(rank.saturating_add(1));
        let (posted, collectives) = (Sorted::new(&timeline.folder, 2), HashMap::new());
        let mut reading = Reading { rank, block: block_size(size), posted, collectives, counts: false };
        let (mut own, mut callers) = (Rank { process: index, ..Rank::default() }, HashSet::new());
        for line in calls::threads(timeline, index) {
            let (thread, before) = (self.threads.len(), self.call_count);
            self.threads.push((index, line));
            calls.read((index, line), |item, names| {
                let Item::Call(call, inside) = item else { return Ok(()) };
                let name = call.name.map_or("", |name| &names[name as usize]);
                match name {
                    "MPI_Init" | "MPI_Init_thread" => (own.main, own.initialized) = (thread, Some(call.span[1])),
                    "MPI_Finalize" => own.finalized = own.finalized.or(Some(call.span[0])),
                    _ => {}
                }
                self.call_count += 1;
                inside.iter().try_for_each(|values| self.add(&mut reading, (call, name, thread), values))
            })?;
            if self.call_count > before {
                own.main = if callers.is_empty() { thread } else { own.main };
                self.is_mixed |= !callers.insert(process.lines[line].key);
            }
        }
        if callers.is_empty() {
            return Ok(());
        }
        own.is_cut = own.finalized.is_none() && !process.has_end;
        for (communicator, (_, last, _, is_unsure)) in reading.collectives {
            let counting = self.countings.entry(communicator).or_insert(Counting { last, ..Counting::default() });
            counting.differs |= counting.last != last || own.is_cut;
            counting.is_late |= own.initialized.is_none();
            counting.is_unsure |= is_unsure || reading.counts && (process.has_gaps || process.lacks_functions);
        }
        self.size = size;
        self.is_mixed |= self.ranks.insert(rank, own).is_some();
        let posted = reading.posted.closed();
        for list in [SENDS, RECEIVES] {
            let mut reader = posted.read(list)?;
            while let Some((_, (route, end))) = reader.take()? {
                self.ends.push(list, route, &end)?;
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        reading: &mut Reading,
        (call, name, thread): (Call, &str, usize),
        values: &Values<'_>,
    ) -> Result<()> {
        let (rank, communicator) = (reading.rank, values.communicator());
        let end = |kind| End {
            kind,
            rank,
            thread: thread as u32,
            call: self.call_count,
            site: call.name.filter(|_| call.is_whole).map(|name| [name, call.region]),
            span: [call.span[0], values.time],
            communicator: values.get(Number::Communicator).unwrap_or(0),
            size: values.get(Number::Size).unwrap_or(0),
        };
        let route = |from: Option<u32>, to: Option<u32>| key((from, to, communicator, values.get(Number::Tag)));
        let order = values.get(Number::Order).map_or(values.time, |order| order as u64);
        self.has_ends = true;
        if let Some(peer) = values.get(Number::Destination) {
            let Some(to) = values.in_world(peer) else { return Ok(()) };
            let send = end(Kind::Send);
            self.traffic.add(Messages { from: rank, to, count: 1, bytes: send.size.max(0) as u64 }, reading.block);
            reading.posted.push(SENDS, call.span[0], &(route(Some(rank), Some(to)), send))
        } else if let Some(peer) = values.get(Number::Source).filter(|peer| *peer >= 0) {
            let posted = values.get(Number::Age).map_or(call.span[0], |age| values.time.saturating_sub(age as u64));
            // Traces without an order do not say when a request was made.
            let posted = if values.get(Number::Order).is_some() || name == "MPI_Recv" { posted } else { 0 };
            reading.posted.push(
                RECEIVES,
                order,
                &(route(values.in_world(peer), Some(rank)), end(Kind::Receive(posted))),
            )
        } else if let Some(from) = values.get(Number::ProbedSource) {
            reading.posted.push(RECEIVES, order, &(route(from.try_into().ok(), Some(rank)), end(Kind::Probe)))
        } else if let Some(order) = values.get(Number::Completed) {
            self.ends.push(COLLECTIVES, key((communicator, order)), &end(Kind::Completion))
        } else if let Some(pattern @ 1..=4) = values.get(Number::Pattern) {
            let (order, arrival) = reading.arrival(values, pattern, name);
            self.ends.push(COLLECTIVES, key((communicator, order)), &end(Kind::Arrival(arrival)))
        } else {
            Ok(())
        }
    }

    /// Whether a number means the same collective operation on all ranks of a communicator.
    pub fn counts_alike(&self, communicator: u64) -> bool {
        self.countings.get(&communicator).is_some_and(|own| !(own.is_unsure || own.is_late && own.differs))
    }
}
