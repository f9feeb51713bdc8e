//! Who waits for whom among the ranks of a job, in sentences.
//!
//! The *wait-for graph* has a node for each rank, and one for each group that ranks wait for together, so that it grows
//! with the ranks and not with their square. An edge is *sure* if its call cannot end before its target acts. Of several
//! messages, some may be complete, so their edges are not. Nor are those of a rank with another thread that may act.

use std::collections::{BTreeMap, BTreeSet};

use super::lines::grouped;
use super::{Collective, Direction, Message, MpiCall, RankSet, State, Thread};

/// Ranks are not read at one moment, so a call counts as a wait only after so many seconds.
const STUCK: f64 = 1.0;
/// The most sentences of one kind, and the most ranks of a circle that are named in turn.
const MOST: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Node<'a> {
    Rank(u32),
    /// The members that are not in a collective operation.
    Missing(&'a str, &'a Collective),
    AnyRank,
    /// Ranks that were not seen, and requests of which nothing is known.
    Unseen,
}

fn stuck_call(thread: &Thread) -> Option<&MpiCall> {
    thread.mpi.as_ref().filter(|call| call.seconds.is_some_and(|seconds| seconds >= STUCK))
}

fn is_active(thread: &Thread) -> bool {
    let is_fresh = thread.seconds.is_some_and(|seconds| seconds < STUCK);
    stuck_call(thread).is_none() && (thread.state == State::Running || thread.mpi.is_some() || is_fresh)
}

/// The thread that speaks for a rank: the main one, unless that only waits while another is in MPI. With it comes whether
/// a further thread may end its wait.
fn speaker<'a>(threads: &[&'a Thread]) -> (&'a Thread, bool) {
    let main = threads.iter().find(|thread| thread.tid == thread.pid);
    let busy = main.filter(|main| main.mpi.is_some() || main.state != State::Waiting || is_active(main));
    let chosen =
        busy.or_else(|| threads.iter().find(|thread| stuck_call(thread).is_some())).or(main).unwrap_or(&threads[0]);
    let may_act = |other: &&Thread| is_active(other) || other.tid == other.pid && !other.is_joining();
    (chosen, threads.iter().filter(|other| other.tid != chosen.tid).any(may_act))
}

impl MpiCall {
    fn is_single(&self) -> bool {
        self.messages.len() == 1 && !self.has_others
    }
}

fn targets(call: &MpiCall) -> BTreeSet<Node<'_>> {
    let peers = call.messages.iter().map(|message| message.peer.map_or(Node::AnyRank, Node::Rank));
    let others = (call.has_others && !call.messages.is_empty()).then_some(Node::Unseen);
    peers.chain(others).chain(call.collective.iter().map(|it| Node::Missing(&call.call, it))).collect()
}

struct Graph<'a> {
    ranks: BTreeMap<u32, &'a Thread>,
    /// Those whose wait may end by itself: another of their threads may end it, or a message is on its way.
    doubtful: BTreeSet<u32>,
    /// Each with whether it is sure.
    edges: BTreeMap<Node<'a>, Vec<(Node<'a>, bool)>>,
    waiters: BTreeMap<Node<'a>, Vec<(Node<'a>, bool)>>,
}

impl<'a> Graph<'a> {
    fn new(threads: &[&'a Thread]) -> Graph<'a> {
        let by_rank = grouped(threads, |thread| thread.rank);
        let speakers = Vec::from_iter(by_rank.iter().filter_map(|threads| Some((threads[0].rank?, speaker(threads)))));
        let ranks = speakers.iter().map(|&(rank, (thread, _))| (rank, thread)).collect();
        let mut graph = Graph { ranks, doubtful: BTreeSet::new(), edges: BTreeMap::new(), waiters: BTreeMap::new() };
        for (rank, (thread, has_help)) in speakers {
            let Some(call) = stuck_call(thread).and(graph.call_of(rank)) else { continue };
            let matches = Vec::from_iter(call.messages.iter().filter_map(|message| graph.other_end(rank, message)));
            // Two calls that are about nothing else are in a long transfer. In any other, the match may be complete.
            if call.is_single() && matches.iter().any(|other| other.is_single()) {
                continue;
            }
            let (targets, is_doubtful) = (targets(call), has_help || !matches.is_empty());
            graph.doubtful.extend(is_doubtful.then_some(rank));
            targets
                .iter()
                .for_each(|&target| graph.add(Node::Rank(rank), (target, targets.len() == 1 && !is_doubtful)));
        }
        for group in Vec::from_iter(graph.waiters.keys().copied()) {
            graph.members(group).into_iter().for_each(|edge| graph.add(group, edge));
        }
        graph
    }

    fn add(&mut self, from: Node<'a>, (to, is_sure): (Node<'a>, bool)) {
        self.edges.entry(from).or_default().push((to, is_sure));
        self.waiters.entry(to).or_default().push((from, is_sure));
    }

    /// A rank that is stopped takes no part in its call.
    fn call_of(&self, rank: u32) -> Option<&'a MpiCall> {
        self.ranks.get(&rank).filter(|thread| thread.state != State::Stopped)?.mpi.as_ref()
    }

    /// The call that the peer of a rank's message is in, if that has its other end.
    fn other_end(&self, rank: u32, message: &Message) -> Option<&'a MpiCall> {
        let is_other_end = |other: &Message| {
            let (sent, received) =
                if message.direction == Direction::Send { (message, other) } else { (other, message) };
            other.direction != message.direction
                && other.peer.is_none_or(|peer| peer == rank)
                && received.tag.is_none_or(|tag| sent.tag == Some(tag))
        };
        self.call_of(message.peer?).filter(|call| call.messages.iter().any(is_other_end))
    }

    fn members(&self, group: Node<'a>) -> Vec<(Node<'a>, bool)> {
        let size = self.ranks.values().find_map(|thread| thread.ranks).unwrap_or(u32::MAX);
        let (all, needs_all) = match group {
            Node::Missing(_, collective) => (&collective.ranks, collective.needs_all),
            Node::AnyRank => (&RankSet::all(size), false),
            _ => return Vec::new(),
        };
        let seen = Vec::from_iter(all.runs().flat_map(|run| self.ranks.range(run)).map(|(&rank, _)| rank));
        let is_in_it = |rank| {
            let own = self.call_of(rank).and_then(|call| Some(Node::Missing(&call.call, call.collective.as_ref()?)));
            own == Some(group)
        };
        let mut missing = Vec::from_iter(seen.iter().filter(|&&rank| !is_in_it(rank)).map(|&rank| Node::Rank(rank)));
        let (is_sure, has_unseen) = (needs_all, (seen.len() as u64) < all.count());
        // Those that were not seen may all be in it.
        let is_unseen_sure = missing.is_empty();
        missing.extend(has_unseen.then_some(Node::Unseen));
        let is_only = missing.len() == 1 && group != Node::AnyRank;
        missing
            .into_iter()
            .map(|node| (node, if node == Node::Unseen { is_unseen_sure } else { is_sure || is_only }))
            .collect()
    }

    /// The ranks that wait for any of these, at once or through others.
    fn behind(&self, ends: impl IntoIterator<Item = Node<'a>>, only_surely: bool) -> BTreeSet<u32> {
        let (mut due, mut found) = (Vec::from_iter(ends), BTreeSet::new());
        while let Some(node) = due.pop() {
            let waiters = self.waiters.get(&node).into_iter().flatten().filter(|(_, is_sure)| *is_sure || !only_surely);
            due.extend(waiters.map(|&(waiter, _)| waiter).filter(|&waiter| found.insert(waiter)));
        }
        found.into_iter().filter_map(|node| if let Node::Rank(rank) = node { Some(rank) } else { None }).collect()
    }

    /// Circles of sure edges that have no node in common.
    fn circles(&self) -> Vec<Vec<Node<'a>>> {
        let sure = |edges: Option<&Vec<(Node<'a>, bool)>>| {
            Vec::from_iter(edges.into_iter().flatten().filter(|it| it.1).map(|it| it.0))
        };
        // Only nodes that lead to a circle keep an edge.
        let all = self.edges.keys().chain(self.waiters.keys());
        let mut left = BTreeMap::from_iter(all.map(|node| (*node, sure(self.edges.get(node)).len())));
        let mut due = Vec::from_iter(left.iter().filter(|(_, count)| **count == 0).map(|(node, _)| *node));
        while let Some(node) = due.pop() {
            for waiter in sure(self.waiters.get(&node)) {
                due.extend((*left.entry(waiter).and_modify(|count| *count -= 1).or_default() == 0).then_some(waiter));
            }
        }
        let (mut visited, mut circles) = (BTreeSet::new(), Vec::new());
        for mut node in left.iter().filter(|(_, count)| **count > 0).map(|(node, _)| *node) {
            let mut walk = Vec::new();
            while visited.insert(node) {
                walk.push(node);
                node = sure(self.edges.get(&node)).into_iter().find(|next| left[next] > 0).unwrap_or(node);
            }
            circles.extend(walk.iter().position(|&earlier| earlier == node).map(|start| walk.split_off(start)));
        }
        circles
    }
}

fn capitalized(text: String) -> String {
    text[..1].to_uppercase() + &text[1..]
}

fn circle_sentence(circle: &[Node<'_>]) -> String {
    // Each rank, with the collective operation in which it waits for the next.
    let mut steps = Vec::from_iter(circle.iter().zip(circle.iter().cycle().skip(1)).filter_map(|pair| match pair {
        (&Node::Rank(rank), &Node::Missing(call, _)) => Some((rank, Some(call))),
        (&Node::Rank(rank), _) => Some((rank, None)),
        _ => None,
    }));
    let (count, has_collective) = (steps.len(), steps.iter().any(|(_, call)| call.is_some()));
    let after_collective = (0..count).find(|&at| steps[at].1.is_none() && steps[(at + count - 1) % count].1.is_some());
    steps.rotate_left(after_collective.unwrap_or(0));
    if let [(only, _)] = steps[..] {
        return format!("Rank {only} waits for itself.");
    }
    let mut text = format!("rank {}", steps[0].0);
    for (position, &(_, call)) in steps.iter().enumerate().take(MOST) {
        let (next, is_last) = (steps[(position + 1) % count].0, position + 1 == count.min(MOST));
        text += &match call {
            None => format!(" waits for rank {next}"),
            Some("MPI_Barrier") => format!(" is in a barrier that rank {next} has not entered"),
            Some(call) => format!(" is in an {call} that rank {next} has not entered"),
        };
        text += &match call {
            _ if is_last => if count > MOST { ", and so on." } else { "." }.to_owned(),
            None => ", which".to_owned(),
            Some(_) => format!(", and rank {next}"),
        };
    }
    let ranks = RankSet::from_iter(steps.iter().map(|&(rank, _)| rank));
    if has_collective && count <= MOST { capitalized(text) } else { format!("Ranks {ranks} wait in a circle: {text}") }
}

/// Says who waits for some `ends`, which are `what`.
fn end_sentence<'a>(graph: &Graph<'a>, ends: &[Node<'a>], what: &str) -> String {
    let (sure, all) = (graph.behind(ends.to_vec(), true), graph.behind(ends.to_vec(), false));
    let (perhaps, sure) = (RankSet::from_iter(&all - &sure), RankSet::from_iter(sure));
    capitalized(match (sure.count(), perhaps.count()) {
        (0, _) => format!("{} may be waiting for {what}.", perhaps.named()),
        (count, others) => {
            let also = if others > 0 { format!(" So may {}.", perhaps.named()) } else { String::new() };
            format!("{} wait{} for {what}.{also}", sure.named(), if count == 1 { "s" } else { "" })
        }
    })
}

/// `rank 3, which is elsewhere: in main > output`, for ranks that wait for no other.
fn describe(threads: &[&Thread]) -> String {
    let (first, ranks) = (threads[0], RankSet::from_iter(threads.iter().filter_map(|thread| thread.rank)));
    let place = first.whereabouts().filter(|place| threads.iter().all(|it| it.whereabouts().as_ref() == Some(place)));
    let state = match (&first.mpi, place) {
        _ if first.state == State::Stopped => "stopped".to_owned(),
        (Some(call), _) => format!("in {}", call.call),
        (None, Some(place)) => format!("elsewhere: in {place}"),
        (None, None) => "elsewhere".to_owned(),
    };
    format!("{}, which {} {state}", ranks.named(), if ranks.count() == 1 { "is" } else { "are" })
}

/// For the threads of one job: the circles in which ranks wait, and the ranks that others wait for.
pub fn sentences(threads: &[&Thread]) -> Vec<String> {
    let graph = Graph::new(threads);
    let circles = graph.circles();
    let mut sentences = Vec::from_iter(circles.iter().take(MOST).map(|circle| circle_sentence(circle)));
    if circles.len() > MOST {
        sentences.push(format!("There are {} such circles.", circles.len()));
    }
    let ends = Vec::from_iter(graph.waiters.keys().copied().filter(|node| !graph.edges.contains_key(node)));
    let ranks = || ends.iter().filter_map(|node| if let Node::Rank(rank) = node { Some(*rank) } else { None });
    let seen = Vec::from_iter(ranks().filter_map(|rank| graph.ranks.get(&rank).copied()));
    let mut groups =
        grouped(&seen, |it| (it.state == State::Stopped, it.mpi.as_ref().map(|call| &call.call), &it.regions));
    // The odd rank is the likeliest cause.
    groups.sort_by_key(Vec::len);
    for group in groups.iter().take(MOST) {
        let nodes = Vec::from_iter(group.iter().filter_map(|thread| thread.rank.map(Node::Rank)));
        sentences.push(end_sentence(&graph, &nodes, &describe(group)));
    }
    let unseen = Vec::from_iter(ranks().filter(|rank| !graph.ranks.contains_key(rank)));
    if !unseen.is_empty() {
        let what = format!("{}, not seen here: on another host, or ended", RankSet::from_iter(unseen.clone()).named());
        sentences.push(end_sentence(&graph, &Vec::from_iter(unseen.into_iter().map(Node::Rank)), &what));
    } else if !graph.behind([Node::Unseen], true).is_empty() {
        sentences.push(end_sentence(&graph, &[Node::Unseen], "ranks that are not seen here: on other hosts, or ended"));
    }
    for group in ends.iter().filter(|node| matches!(node, Node::Missing(_, it) if !it.is_world)).take(MOST) {
        let (Node::Missing(call, Collective { ranks, .. }), waiters) = (group, &graph.waiters[group]) else { continue };
        if waiters.len() as u64 == ranks.count() && waiters.len() > 1 {
            sentences
                .push(format!("Ranks {ranks} are all in {call}: it is slow, or they use different communicators."));
        }
    }
    let explained = graph.behind(ends.iter().chain(circles.iter().flatten()).copied(), false);
    let waits = |rank: &&u32| graph.edges.contains_key(&Node::Rank(**rank)) && !explained.contains(rank);
    let rest = Vec::from_iter(graph.ranks.keys().filter(waits).copied());
    if rest.len() > 1 {
        let verb = if rest.iter().any(|rank| graph.doubtful.contains(rank)) { "may be waiting" } else { "wait" };
        sentences.push(format!(
            "Ranks {} {verb} in a circle: each waits only for others of them.",
            RankSet::from_iter(rest)
        ));
    }
    sentences
}
