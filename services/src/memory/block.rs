//! Blocks of memory that come and go, as news for the services that track them.

use caliper_core::{Channel, Node, State, Topic};

/// Only a channel that has it reads [`Block::label`].
pub static LABELS: Topic = Topic("the names of blocks of memory");

/// A block of memory.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// Its name.
    pub label: &'static [u8],
    /// Its bytes.
    pub size: u64,
    /// The bytes of each of its elements.
    pub element_size: u64,
    /// More values that describe it.
    pub details: Option<&'static Node>,
    /// Whether it has just been allocated, so that no other can start at its address.
    pub is_fresh: bool,
}

/// What happens at an address.
#[derive(Clone, Copy, Debug)]
pub enum BlockChange {
    /// A block starts there, in place of any other.
    Comes(Block),
    /// The block that starts there, if any does, goes.
    Goes,
    /// The same, unless [`BlockChange::Stays`] follows.
    MayGo,
    /// The block stays after all, as when `realloc` fails.
    Stays,
}

/// A change of memory.
#[derive(Clone, Copy, Debug)]
pub struct BlockNews {
    /// Where the block starts.
    pub address: u64,
    /// What happens there.
    pub change: BlockChange,
}

impl BlockNews {
    /// Tells each channel that `is_wanted`. One that is stopped only hears of blocks that go.
    #[inline(always)]
    pub fn tell(&self, state: &mut State, is_wanted: impl Fn(&Channel) -> bool) {
        let comes = matches!(self.change, BlockChange::Comes(_));
        state.notify(|channel, is_active| (is_active || !comes) && is_wanted(channel), self);
    }
}
