//! Matches the ends of MPI's messages. Between two ranks, those with one tag and communicator arrive in order.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use hashbrown::HashMap;

use super::Message;
use super::meaning::Meaning;

/// What one process has sent and received so far.
#[derive(Debug, Default)]
pub(super) struct Messages {
    /// Its rank, if its messages can be matched.
    rank: Option<u32>,
    counts: HashMap<(u64, bool), u64>,
    /// The latest communicator, as the trace has it, and its members.
    listed: Vec<u8>,
    members: Vec<u32>,
    identity: u64,
}

impl Messages {
    pub fn new(rank: Option<u32>) -> Messages {
        Messages { rank, ..Messages::default() }
    }

    /// The message of a record, unless it has none or that is to `MPI_PROC_NULL`.
    pub fn read(&mut self, meaning: &Meaning<'_>, recorded: u64, call: Option<u64>) -> Option<Message<'_>> {
        let (is_sent, peer) = meaning.peer.and_then(|(is_sent, peer)| Some((is_sent, u32::try_from(peer).ok()?)))?;
        if let Some(listed) = meaning.members.filter(|listed| *listed != self.listed) {
            listed.clone_into(&mut self.listed);
            self.members = listed.as_chunks().0.iter().map(|rank| u32::from_ne_bytes(*rank)).collect();
            self.identity = FixedState::default().hash_one(listed);
        }
        let members = meaning.members.map(|_| &self.members[..]);
        let other = members.map_or(Some(peer), |members| members.get(peer as usize).copied());
        let flow = self.rank.zip(other).map(|(own, other)| {
            let ends = if is_sent { (own, other) } else { (other, own) };
            // The two sides of an intercommunicator list different members.
            let communicator = meaning.communicator.map(|id| id as u64).or(members.map(|_| self.identity));
            let route = FixedState::default().hash_one((ends, meaning.tag, communicator));
            let count = self.counts.entry((route, is_sent)).or_default();
            *count += 1;
            FixedState::default().hash_one((route, *count))
        });
        Some(Message { is_sent, peer, members, tag: meaning.tag, size: meaning.size, flow, call, recorded })
    }
}
