//! Wait states: for how long ranks were in a call before the rank that they needed had come, and what that one did meanwhile.
//!
//! A call waits from its begin for the last sender or member that it needs, and from then on for the last receiver. So no time
//! counts twice. A call of which anything has no match is left out.

use anyhow::Result;
use caliper_profile::report::RankWait;
use hashbrown::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::calls::Calls;
use super::job::{Arrival, End, Job, Kind, Rule};
use super::matching::Match;
use crate::timeline::sorted::{Reader, Sorted};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
enum State {
    LateSender,
    Collective,
    LateReceiver,
}

/// What the waits of one row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
struct Group {
    /// The function and the region.
    site: [u32; 2],
    state: State,
    for_rank: u32,
}

/// One reason for which a call could not return.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Delay {
    group: Group,
    span: [u64; 2],
    /// That of the other rank.
    thread: u32,
}

/// A wait of a group begins or ends.
type Edge = (u32, bool);

/// The delays by call. `None` says that one is not known.
struct Delays<'a> {
    job: &'a Job<'a>,
    /// The ranks whose times can be compared.
    timed: &'a HashSet<u32>,
    /// By function: whether it waits for other ranks at all.
    blocks: Vec<bool>,
    all: Sorted<Option<Delay>>,
    have_workers_waited: bool,
}

impl Delays<'_> {
    fn lose(&mut self, end: &End) -> Result<()> {
        self.all.push(0, end.call, &None)
    }

    /// The latest time at which another rank can have come that a call has waited for, given the error of the clocks.
    /// Their drift is not quite steady, so a part of the call's length is added.
    fn limit(&self, end: &End) -> u64 {
        let error = self.job.timeline.clock_error;
        let slack = error.saturating_mul(2).saturating_add((end.span[1] - end.span[0]) / 20);
        end.span[1].saturating_add(if error > 0 { slack } else { 0 })
    }

    /// The `other` rank has come at a time.
    fn add(&mut self, waiting: &End, state: State, other: &End, time: u64) -> Result<()> {
        match waiting.site {
            Some(site) if self.blocks[site[0] as usize] && time > waiting.span[0] && other.rank != waiting.rank => {
                let group = Group { site, state, for_rank: other.rank };
                let delay = Delay { group, span: [waiting.span[0], time.min(waiting.span[1])], thread: other.thread };
                self.have_workers_waited |= self.job.ranks[&waiting.rank].main != waiting.thread as usize;
                self.all.push(0, waiting.call, &Some(delay))
            }
            _ => Ok(()),
        }
    }

    fn is_known(&self, end: &End) -> bool {
        end.site.is_some() && self.timed.contains(&end.rank)
    }

    fn add_message(&mut self, send: &End, receive: &End) -> Result<()> {
        if !self.is_known(send) || !self.is_known(receive) {
            return self.lose(receive);
        }
        self.add(receive, State::LateSender, send, send.span[0])?;
        match receive.kind {
            Kind::Receive(posted) if posted <= self.limit(send) => self.add(send, State::LateReceiver, receive, posted),
            _ => Ok(()),
        }
    }

    fn add_collective(&mut self, arrivals: &[(Arrival, End)], completions: &[End]) -> Result<()> {
        let mut ends = arrivals.iter().map(|(_, end)| end).chain(completions);
        if !arrivals.iter().all(|(_, end)| self.is_known(end)) {
            return ends.try_for_each(|end| self.lose(end));
        }
        let find = |rank: u32| arrivals.binary_search_by_key(&rank, |(_, end)| end.rank).ok().map(|at| &arrivals[at]);
        // The members of an intercommunicator wait for those of the other side.
        let is_second = |arrival: &Arrival| arrival.is_inter && arrival.place != arrivals[0].0.place;
        let mut sides = [false, true].map(|second| {
            Vec::from_iter(arrivals.iter().filter(|(arrival, _)| is_second(arrival) == second).map(|(_, end)| end))
        });
        sides.iter_mut().for_each(|side| side.sort_by_key(|end| end.span[0]));
        // By place: the last of those up to it.
        let mut below = Vec::from_iter(arrivals.iter().filter(|(arrival, _)| arrival.rule == Rule::Scan));
        below.sort_by_key(|(arrival, _)| arrival.place);
        for place in 1..below.len() {
            below[place] = std::cmp::max_by_key(below[place - 1], below[place], |(_, end)| end.span[0]);
        }
        for end in ends {
            let Some((arrival, _)) = find(end.rank) else { continue };
            let (limit, others) = (self.limit(end), &sides[usize::from(is_second(arrival) != arrival.is_inter)]);
            // A rank that comes after a call has returned was not needed, as in a sparse `MPI_Alltoallv`.
            let last = || others[..others.partition_point(|other| other.span[0] <= limit)].last().copied();
            let awaited = match arrival.rule {
                Rule::All(_) => last(),
                Rule::RootForAll(root) => last().filter(|_| root == Some(end.rank)),
                Rule::ForRoot(root) => root.and_then(find).map(|(_, root)| root),
                Rule::Scan => below.get(arrival.place as usize).map(|(_, last)| last),
            };
            if let Some(other) = awaited.filter(|other| other.span[0] <= limit) {
                self.add(end, State::Collective, other, other.span[0])?;
            }
        }
        Ok(())
    }
}

/// The waits of a job.
pub(super) struct Waits {
    /// With its nanoseconds.
    groups: Vec<(Group, u64)>,
    /// By the thread that was waited for.
    edges: Sorted<Edge>,
    /// How many calls are left out.
    pub lost: u64,
    /// Whether any wait is of another thread than its rank's main one.
    pub have_workers_waited: bool,
}

/// By group, and by the region and any call of the rank that was waited for: the nanoseconds.
pub(super) type Doing = HashMap<(u32, (u32, Option<u32>)), u64>;

impl Waits {
    /// Between the ranks that are `timed`.
    pub fn of(job: &Job<'_>, timed: &HashSet<u32>) -> Result<Waits> {
        let folder = &job.timeline.folder;
        let is_local =
            |name: &str| ["MPI_I", "MPI_Test", "MPI_Start", "MPI_Bsend"].iter().any(|start| name.starts_with(start));
        let blocks = job.calls.names.iter().map(|name| !is_local(name)).collect();
        let mut delays = Delays { job, timed, blocks, all: Sorted::new(folder, 1), have_workers_waited: false };
        job.matches(|found| match found {
            Match::Message(send, receive) => delays.add_message(send, receive),
            Match::Collective(arrivals, completions) => delays.add_collective(arrivals, completions),
            Match::Lost(end) => delays.lose(end),
        })?;
        let have_workers_waited = delays.have_workers_waited;
        let (delays, mut edges) = (delays.all.closed(), Sorted::new(folder, job.threads.len()));
        let (mut reader, mut groups, mut numbers, mut lost) = (delays.read(0)?, Vec::new(), HashMap::new(), 0);
        while let Some(call) = reader.key() {
            let (mut latest, mut is_lost) = ([None::<Delay>; 2], false);
            while let Some(delay) = reader.take_of(call)? {
                is_lost |= delay.is_none();
                let Some(delay) = delay else { continue };
                let known = &mut latest[usize::from(delay.group.state == State::LateReceiver)];
                *known = known.filter(|known| known.span[1] >= delay.span[1]).or(Some(delay));
            }
            lost += u64::from(is_lost);
            let mut counted = 0;
            for Delay { group, span: [from, until], thread } in latest.into_iter().flatten().filter(|_| !is_lost) {
                let from = from.max(std::mem::replace(&mut counted, until));
                if from < until {
                    let number = *numbers.entry(group).or_insert(groups.len());
                    groups.resize(groups.len().max(number + 1), (group, 0_u64));
                    groups[number].1 = groups[number].1.saturating_add(until - from);
                    edges.push(thread as usize, from, &(number as u32, true))?;
                    edges.push(thread as usize, until, &(number as u32, false))?;
                }
            }
        }
        Ok(Waits { groups, edges: edges.closed(), lost, have_workers_waited })
    }

    pub fn for_thread(&self, thread: usize) -> Result<Waiting<'_>> {
        Ok(Waiting { edges: self.edges.read(thread)?, open: HashMap::new() })
    }

    /// The greatest first.
    pub fn rows(&self, doing: Doing, calls: &Calls<'_>) -> Vec<RankWait> {
        let mut most = vec![None; self.groups.len()];
        for ((group, place), time) in doing {
            most[group as usize] = most[group as usize].max(Some((time, place)));
        }
        let mut groups = Vec::from_iter(self.groups.iter().zip(most));
        groups.sort_by_key(|((group, time), _)| (std::cmp::Reverse(*time), *group));
        let name = |function: u32| calls.names[function as usize].clone();
        let rows =
            groups.into_iter().map(|(&(Group { site: [function, region], state, for_rank }, time), most)| RankWait {
                call: name(function),
                kind: ["late_sender", "collective", "late_receiver"][state as usize],
                region: calls.path(region),
                for_rank,
                doing: most.map_or(Vec::new(), |(_, (region, call))| {
                    calls.path(region).into_iter().chain(call.map(name)).collect()
                }),
                seconds: time as f64 / 1e9,
            });
        rows.collect()
    }
}

/// The waits for one thread, as its time passes.
pub(super) struct Waiting<'a> {
    edges: Reader<'a, Edge>,
    /// By group: how many calls are waiting.
    open: HashMap<u32, u64>,
}

impl Waiting<'_> {
    /// The thread has been at a place for the next stretch of its time.
    pub fn pass(&mut self, [mut from, until]: [u64; 2], place: (u32, Option<u32>), doing: &mut Doing) -> Result<()> {
        loop {
            let edge = self.edges.take_if(|time| time <= until)?;
            let time = edge.map_or(until, |(time, _)| time.max(from));
            for (&group, count) in self.open.iter().filter(|_| time > from) {
                let sum = doing.entry((group, place)).or_default();
                *sum = sum.saturating_add(count.saturating_mul(time - from));
            }
            let Some((_, (group, begins))) = edge else { return Ok(()) };
            from = time;
            let count = self.open.entry(group).or_default();
            *count = if begins { *count + 1 } else { *count - 1 };
            if *count == 0 {
                self.open.remove(&group);
            }
        }
    }
}
