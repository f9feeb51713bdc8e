//! Matches the ends of messages and of collective operations. What may be matched wrongly is not matched at all.

use anyhow::Result;

use super::job::{Arrival, COLLECTIVES, End, Job, Kind, RECEIVES, Rule, SENDS};
use crate::timeline::sorted::Reader;

/// With aligned clocks, a message that comes so many nanoseconds before it was sent is another one.
const TOO_EARLY: u64 = 1_000_000;

pub(super) enum Match<'a> {
    /// A send, and the receive or a probe of its message.
    Message(&'a End, &'a End),
    /// The arrival of each member by rank, and the completions.
    Collective(&'a [(Arrival, End)], &'a [End]),
    /// A receive, a probe or a part in a collective operation that has no match.
    Lost(&'a End),
}

/// The sends and the receives.
type Ends<'a> = [Reader<'a, End>; 2];

impl Job<'_> {
    /// Reads a route, and returns for how many of its messages the first send is for the first receive, and so on.
    fn sound_count(&self, route: u64, [sends, receives]: &mut Ends<'_>) -> Result<u64> {
        let (mut firsts, mut counts) = ([None::<End>; 2], [0_u64; 2]);
        let (mut agrees, mut earliest) = (!self.is_mixed, 0);
        // The last requests that were open together: how many receives came before them, and when they were done.
        let (mut last_requests, mut done) = (None, 0);
        loop {
            let mut receive = receives.take_of(route)?;
            while let Some(probe) = receive.filter(|end| matches!(end.kind, Kind::Probe)) {
                agrees &= firsts[1].get_or_insert(probe).communicator == probe.communicator;
                receive = receives.take_of(route)?;
            }
            if let Some(End { kind: Kind::Receive(posted), span, .. }) = receive {
                if posted > done {
                    last_requests = (posted < span[0]).then_some(counts[1]);
                }
                done = done.max(span[1]);
            }
            let pair = [sends.take_of(route)?, receive];
            for (side, end) in pair.iter().enumerate().filter_map(|(side, end)| Some((side, (*end)?))) {
                agrees &= firsts[side].get_or_insert(end).communicator == end.communicator;
                counts[side] += 1;
            }
            match pair {
                [Some(send), Some(receive)] => {
                    agrees &= send.size == receive.size;
                    earliest = earliest.max(send.span[0].saturating_sub(receive.span[1]));
                }
                [None, None] => break,
                _ => {}
            }
        }
        let [Some(sender), Some(receiver)] = firsts.map(|end| self.ranks.get(&end?.rank)) else { return Ok(0) };
        let processes = [sender, receiver].map(|rank| self.process(rank));
        let have_start = sender.initialized.and(receiver.initialized).is_some();
        let counts_fit = if have_start && processes.iter().all(|process| !process.lacks_functions) {
            // Only the end of a trace can be why it has fewer.
            counts[0] == counts[1] || if counts[0] < counts[1] { sender } else { receiver }.finalized.is_none()
        } else {
            let error = processes[0].clock_error.zip(processes[1].clock_error).map(|(one, other)| one + other);
            let is_in_time = error.is_none_or(|error| earliest <= error.saturating_add(TOO_EARLY));
            counts[0] == counts[1] && !sender.is_cut && !receiver.is_cut && is_in_time
        };
        // The trace may end before one of those is completed, whose message the next would seem to have got.
        let is_unfinished = receiver.is_cut || counts[0] > counts[1];
        let count = last_requests.filter(|_| is_unfinished).unwrap_or(u64::MAX);
        Ok(if agrees && counts_fit && processes.iter().all(|process| !process.has_gaps) { count } else { 0 })
    }

    fn match_messages(&self, act: &mut impl FnMut(Match<'_>) -> Result<()>) -> Result<()> {
        let read = || anyhow::Ok([self.ends.read(SENDS)?, self.ends.read(RECEIVES)?]);
        let (mut ahead, [mut sends, mut receives]) = (read()?, read()?);
        while let Some(route) = sends.key().into_iter().chain(receives.key()).min() {
            let mut sound = self.sound_count(route, &mut ahead)?;
            while let Some(receive) = receives.take_of(route)? {
                match sends.peek().filter(|(own, _)| sound > 0 && *own == route) {
                    Some((_, send)) => act(Match::Message(send, &receive))?,
                    None => act(Match::Lost(&receive))?,
                }
                if !matches!(receive.kind, Kind::Probe) {
                    sound = sound.saturating_sub(1);
                    sends.take_of(route)?;
                }
            }
            while sends.take_of(route)?.is_some() {}
        }
        Ok(())
    }

    /// Whether the arrivals, by rank, are those of all members of one operation.
    fn are_all(&self, arrivals: &[(Arrival, End)]) -> bool {
        let Some((first, _)) = arrivals.first() else { return false };
        let root = |arrival: &Arrival| {
            if let Rule::ForRoot(root) | Rule::RootForAll(root) = arrival.rule { root } else { None }
        };
        let any_root = arrivals.iter().find_map(|(arrival, _)| root(arrival));
        let agrees = |(arrival, _): &(Arrival, End)| {
            std::mem::discriminant(&arrival.rule) == std::mem::discriminant(&first.rule)
                && root(arrival).is_none_or(|root| Some(root) == any_root)
                && arrival.count as usize == arrivals.len()
        };
        let are_distinct = arrivals.windows(2).all(|pair| pair[0].1.rank != pair[1].1.rank);
        !self.is_mixed && self.counts_alike(first.communicator) && are_distinct && arrivals.iter().all(agrees)
    }

    fn match_collectives(&self, act: &mut impl FnMut(Match<'_>) -> Result<()>) -> Result<()> {
        let (mut ends, mut arrivals, mut completions) = (self.ends.read(COLLECTIVES)?, Vec::new(), Vec::new());
        while let Some(operation) = ends.key() {
            arrivals.clear();
            completions.clear();
            while let Some(end) = ends.take_of(operation)? {
                if let Kind::Arrival(arrival) = end.kind {
                    arrivals.push((arrival, end))
                } else {
                    completions.push(end)
                }
            }
            arrivals.sort_by_key(|(_, end)| end.rank);
            if self.are_all(&arrivals) {
                act(Match::Collective(&arrivals, &completions))?;
            } else {
                arrivals.iter().map(|(_, end)| end).chain(&completions).try_for_each(|end| act(Match::Lost(end)))?;
            }
        }
        Ok(())
    }

    /// In no order of time, but each time in the same.
    pub fn matches(&self, mut act: impl FnMut(Match<'_>) -> Result<()>) -> Result<()> {
        self.match_messages(&mut act)?;
        self.match_collectives(&mut act)
    }
}
