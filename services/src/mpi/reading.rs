//! Reads, from the memory of a running process, which call to MPI a thread is in and whom that waits for.
//!
//! The call may end at any moment, so the caller checks afterwards that it is still the same.

use std::mem::offset_of;

use caliper_core::cpu::{Frame, Memory};
use caliper_profile::report::status::{Collective, Direction, Message, MpiCall, RankSet};

use super::awaited::{Awaited, IN_WORLD};
use super::published::{Request, WORDS, Word, entry_of};
use super::shim::PeerList;
use super::table;

/// Further requests of a call count as unknown.
const MOST_REQUESTS: usize = 4096;

/// What a process has [published](super::published).
pub(crate) struct Rank {
    address: u64,
    words: [u64; WORDS],
}

fn int_at(memory: &mut impl Memory, address: u64) -> Option<i32> {
    memory.bytes(address).map(i32::from_ne_bytes)
}

impl Rank {
    /// `None` unless it is of the process with this id, by its own count.
    pub fn read(memory: &mut impl Memory, address: u64, process: u32) -> Option<Rank> {
        let words: Vec<_> = (0..WORDS as u64).map_while(|word| memory.word(address + 8 * word)).collect();
        let rank = Rank { address, words: words.try_into().ok()? };
        let is_sound = rank.get(Word::Rank) < rank.get(Word::Size) && [4, 8].contains(&rank.get(Word::HandleSize));
        (rank.get(Word::Process) == u64::from(process) && is_sound).then_some(rank)
    }

    fn get(&self, word: Word) -> u64 {
        self.words[word as usize]
    }

    /// Its number, and how many there are.
    pub fn position(&self) -> (u32, u32) {
        (self.get(Word::Rank) as u32, self.get(Word::Size) as u32)
    }

    fn as_handle(&self, word: u64) -> u64 {
        word & u64::MAX >> (64 - 8 * self.get(Word::HandleSize))
    }

    /// `Some(None)` for `MPI_PROC_NULL`. A peer that is no rank of the world is unknown.
    fn message(&self, Request { sends, peer, tag }: Request) -> Option<Option<Message>> {
        let (direction, tag) = (if sends { Direction::Send } else { Direction::Receive }, (tag >= 0).then_some(tag));
        match u32::try_from(peer) {
            Ok(peer) => (peer < self.position().1).then_some(Some(Message { direction, peer: Some(peer), tag })),
            Err(_) if self.get(Word::HasConstants) == 0 => None,
            Err(_) => {
                Some((peer == self.get(Word::AnySource) as i32).then_some(Message { direction, peer: None, tag }))
            }
        }
    }

    /// A negative `peer` stays as it is.
    fn in_world(memory: &mut impl Memory, detail: u64, peer: i32) -> Option<i32> {
        if peer < 0 || detail == IN_WORLD as u64 {
            return Some(peer);
        }
        (peer < int_at(memory, detail.checked_add(offset_of!(PeerList, count) as u64)?)?).then_some(())?;
        int_at(memory, detail + size_of::<PeerList>() as u64 + 4 * peer as u64)
            .filter(|&rank| rank > 0)
            .map(|rank| rank - 1)
    }

    fn members(&self, memory: &mut impl Memory, detail: u64) -> Option<RankSet> {
        let size = self.position().1;
        if detail == IN_WORLD as u64 {
            return Some(RankSet::all(size));
        }
        let mut field = |offset: usize| int_at(memory, detail.checked_add(offset as u64)?);
        let (count, is_inter) = (field(offset_of!(PeerList, count))?, field(offset_of!(PeerList, is_inter))?);
        (is_inter == 0 && (1..=size as i32).contains(&count)).then_some(())?;
        if count == size as i32 {
            return Some(RankSet::all(size));
        }
        (0..count)
            .map(|peer| Rank::in_world(memory, detail, peer).map(|rank| rank as u32).filter(|&rank| rank < size))
            .collect()
    }

    /// Those that are not null, each unless it is unknown.
    fn requests(&self, memory: &mut impl Memory, first: u64, count: usize) -> Vec<Option<Request>> {
        let size = self.get(Word::HandleSize);
        let mut handle = |index| match size {
            4 => int_at(memory, first.checked_add(size * index)?).map(|handle| u64::from(handle as u32)),
            _ => memory.word(first.checked_add(size * index)?),
        };
        let mut handles: Vec<_> = (0..count.min(MOST_REQUESTS) as u64).map(&mut handle).collect();
        handles.sort_unstable();
        // An MPI has one handle for all sends that were complete at once.
        let single = handles.chunk_by(|one, other| one.is_some() && one == other).filter(|same| same.len() == 1);
        let null = (self.get(Word::HasConstants) == 1).then(|| self.as_handle(self.get(Word::RequestNull)));
        let describe = |handle: Option<u64>| {
            let entry = self.address + 8 * entry_of(handle?) as u64;
            Request::of_entry([memory.word(entry)?, memory.word(entry + 8)?], handle?, self.get(Word::Epoch))
        };
        let open = single.map(|same| same[0]).filter(|handle| handle.is_none() || *handle != null);
        open.map(describe).chain((count > MOST_REQUESTS).then_some(None)).collect()
    }

    /// Adds to a call whom it waits for, as far as its `frame` and its `detail` tell.
    pub fn add_awaited(&self, call: &mut MpiCall, memory: &mut impl Memory, frame: u64, detail: u64) -> Option<()> {
        let awaited = table::named(&call.call)?.awaited;
        (detail != 0 || awaited == Awaited::Finalize).then_some(())?;
        let requests = match awaited {
            Awaited::Messages { source, destination, .. } => {
                let describe = |(at, sends): (u8, bool)| {
                    let [peer, tag] = [at, at + 1].map(|at| Frame::argument_in(memory, frame, at.into()));
                    Some(Request { sends, peer: Rank::in_world(memory, detail, peer? as i32)?, tag: tag? as i32 })
                };
                source.zip(Some(false)).into_iter().chain(destination.zip(Some(true))).map(describe).collect()
            }
            Awaited::Requests { has_count } => {
                let count = if has_count { Frame::argument_in(memory, frame, 0)? as i32 } else { 1 };
                let first = Frame::argument_in(memory, frame, has_count.into())?;
                self.requests(memory, first, count.try_into().ok()?)
            }
            Awaited::Collective { root, needs_all, .. } => {
                let (ranks, is_world) = (self.members(memory, detail)?, detail == IN_WORLD as u64);
                let root = root.and_then(|at| {
                    let root = Frame::argument_in(memory, frame, at.into())? as i32;
                    Rank::in_world(memory, detail, root)?.try_into().ok()
                });
                call.collective = Some(Collective { ranks, is_world, root, needs_all });
                return Some(());
            }
            Awaited::Finalize => {
                call.collective = Some(Collective {
                    ranks: RankSet::all(self.position().1),
                    is_world: true,
                    root: None,
                    needs_all: true,
                });
                return Some(());
            }
            _ => return None,
        };
        let messages: Vec<_> = requests.into_iter().map(|request| self.message(request?)).collect();
        call.set_messages(messages.iter().flatten().flatten().copied().collect(), messages.contains(&None));
        Some(())
    }
}
