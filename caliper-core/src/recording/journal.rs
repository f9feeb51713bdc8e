//! A thread's journal: its latest traced events, mostly at 8 to 16 bytes each. They become snapshots only at a flush.
//!
//! An entry starts with a [`Word`] of 32 bits. That of an event goes on with these parts:
//!
//! | part | bits | in |
//! | --- | --- | --- |
//! | The ticks since the entry before | 32 | all |
//! | One more than the ticks since the begin, or 0 | 32 | a set and an end |
//! | The number | 64 | the begin and the set of a number that is stored as a value |
//!
//! A reader follows the blackboards from event to event. Where a branch has changed in another way, an entry with the
//! word [`TIPS`] comes first, and has all four. Where a value has, a new segment begins. An event that does not fit,
//! such as one after a second of silence, becomes a snapshot at once.

use caliper_format::{NodeId, Record, RecordBuf};

use super::key::{Mark, TipSource, Word};
use crate::clock::Ticks;
use crate::codec;
use crate::event::EventKind;
use crate::plan::{NO_NODE, Tips};

pub(super) const TIPS: Word = Word::of_branch(NO_NODE);

/// Small enough to stay in the first-level cache beside the program's own data.
const CAPACITY: usize = 16 << 10;
/// The bytes of the longest event, and as many for the tips.
const ENTRY: usize = 20;

/// What holds where a segment begins, besides its values.
#[derive(Clone, Copy, Debug)]
pub(super) struct Opening {
    pub previous: Ticks,
    /// When the collection window opened.
    pub resumed: Ticks,
    pub outer: NodeId,
}

#[derive(Debug)]
pub(crate) struct Journal {
    /// The entries. There is room for more only while the journal is open.
    bytes: Option<Box<[u8; CAPACITY]>>,
    end: usize,
    count: u32,
    /// The tips and the version of the values, as a reader would have them after the last entry.
    pub tips: Tips,
    version: u64,
    opening: Option<Opening>,
    /// The values at the opening, and the nodes of the channel's own blackboard.
    pub rest: RecordBuf,
}

impl Default for Journal {
    fn default() -> Journal {
        let (bytes, count, version, opening, rest) = Default::default();
        Journal { bytes, end: CAPACITY, count, tips: [NO_NODE; 4], version, opening, rest }
    }
}

#[inline(always)]
fn since_begin(mark: &Mark, now: Ticks) -> u64 {
    if mark.began == 0 { 0 } else { now.wrapping_sub(mark.began).wrapping_add(1) }
}

impl Journal {
    pub fn open(&mut self, previous: Ticks, resumed: Ticks, outer: NodeId, version: u64) {
        if self.bytes.is_none() {
            self.bytes = vec![0; CAPACITY].try_into().ok();
        }
        (self.end, self.count, self.tips, self.version) = (0, 0, [NO_NODE; 4], version);
        self.opening = Some(Opening { previous, resumed, outer });
    }

    /// Whether there is room for any event, and the values are those that a reader would have.
    #[inline(always)]
    pub fn is_ready(&self, version: u64) -> bool {
        self.end <= CAPACITY - 2 * ENTRY && self.version == version
    }

    /// Whether an event's times fit in an entry.
    #[inline(always)]
    pub fn fits(mark: &Mark, previous: Ticks, now: Ticks) -> bool {
        now.wrapping_sub(previous) | since_begin(mark, now) <= u32::MAX.into()
    }

    #[inline(always)]
    fn room(&mut self) -> Option<&mut [[u8; 4]]> {
        Some(self.bytes.as_mut()?.get_mut(self.end..self.end + ENTRY)?.as_chunks_mut().0)
    }

    /// Makes a reader have these tips. The journal must be ready.
    #[inline(always)]
    pub fn push_tips(&mut self, tips: Tips) -> Option<()> {
        if !tips.are(&self.tips) {
            let [a, b, c, d] = tips.map(|id| id.0);
            self.room()?.copy_from_slice(&[TIPS.0, a, b, c, d].map(u32::to_ne_bytes));
            (self.end, self.tips) = (self.end + ENTRY, tips);
        }
        Some(())
    }

    /// Adds an event that fits, and makes it the previous one. The journal must be ready, and have the tips.
    #[inline(always)]
    pub fn push(&mut self, mark: &Mark, previous: &mut Ticks, now: Ticks) -> Option<()> {
        let (room, mut words) = (self.room()?, 0);
        let mut put = |word: u32| {
            room[words] = word.to_ne_bytes();
            words += 1;
        };
        put(mark.word.0);
        put(now.wrapping_sub(std::mem::replace(previous, now)) as u32);
        if mark.kind != EventKind::Begin {
            put(since_begin(mark, now) as u32);
        }
        if mark.tip.is_none() && mark.kind != EventKind::End {
            put(mark.bits as u32);
            put((mark.bits >> 32) as u32);
        }
        match mark.tip {
            Some((position, id)) => self.tips[position % 4] = id,
            None => self.version = self.version.wrapping_add(1),
        }
        (self.end, self.count) = (self.end + 4 * words, self.count.wrapping_add(1));
        Some(())
    }

    /// Gives its entries to `keep` if it has any, and closes it.
    #[inline]
    pub fn close(&mut self, keep: impl FnOnce(&Segment<'_>)) {
        /// So few take less time to keep than signals take to be held.
        const FEW: u32 = 32;
        let Some((opening, bytes)) = self.opening.zip(self.bytes.as_ref()) else { return };
        if self.count > FEW {
            crate::os::hold_signals();
        }
        if self.count > 0 {
            let (rest, entries) = (self.rest.view(), &bytes[..self.end]);
            keep(&Segment { snapshot_count: self.count.into(), opening, rest, entries });
        }
        (self.opening, self.end) = (None, CAPACITY);
    }
}

/// The entries of a journal from its opening to its closing, with all that is needed to replay them.
#[derive(Clone, Copy, Debug)]
pub struct Segment<'a> {
    /// How many snapshots it stands for.
    pub snapshot_count: u64,
    opening: Opening,
    rest: Record<'a>,
    entries: &'a [u8],
}

impl Segment<'_> {
    /// Appends it as bytes, for [`crate::RecordSink::segment`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        let Opening { previous, resumed, outer } = self.opening;
        out.extend([previous, resumed].into_iter().flat_map(u64::to_ne_bytes));
        out.extend([outer.0, self.entries.len() as u32].into_iter().flat_map(u32::to_ne_bytes));
        out.extend_from_slice(self.entries);
        codec::encode(self.rest, out);
    }
}

/// Takes an encoded segment off the front of `bytes`, and returns its opening and its entries.
pub(super) fn decode<'a>(bytes: &mut &'a [u8], rest: &mut RecordBuf) -> Option<(Opening, &'a [u8])> {
    let (previous, resumed) = (codec::take_u64(bytes)?, codec::take_u64(bytes)?);
    let (outer, length) = (NodeId(codec::take_u32(bytes)?), codec::take_u32(bytes)?);
    let entries = bytes.split_off(..length as usize)?;
    codec::decode(bytes, rest, |_, value| value).map(|()| (Opening { previous, resumed, outer }, entries))
}
