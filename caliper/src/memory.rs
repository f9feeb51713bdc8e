//! Blocks of memory that the program names, for the services alloc and allocstats.

use caliper_core::State;
use caliper_format::Value;
use caliper_services::{Block, BlockChange, BlockNews, LABELS};

use crate::lifecycle::with_state;
use crate::{Attribute, Channel};

/// A block of memory. The library never reads it.
///
/// ```
/// let field = vec![0.0_f64; 1000];
/// let block = caliper::MemoryBlock::of(&field);
/// block.track("field", []);
/// block.untrack();
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MemoryBlock {
    address: u64,
    element_size: u64,
    size: u64,
    channel: Option<u64>,
}

impl MemoryBlock {
    /// So many elements from an address on.
    pub fn new(address: usize, element_size: usize, count: usize) -> MemoryBlock {
        let (address, size) = (address as u64, element_size.saturating_mul(count) as u64);
        MemoryBlock { address, element_size: element_size as u64, size, channel: None }
    }

    /// The memory of a slice.
    pub fn of<T>(elements: &[T]) -> MemoryBlock {
        MemoryBlock::new(elements.as_ptr().addr(), size_of::<T>(), elements.len())
    }

    /// The same block, of which only one channel hears.
    pub fn only_in(self, channel: &Channel) -> MemoryBlock {
        MemoryBlock { channel: Some(channel.id()), ..self }
    }

    /// Says that it exists from now on. The `details` go with its label into snapshots.
    pub fn track<'a>(self, label: impl AsRef<[u8]>, details: impl IntoIterator<Item = (Attribute, Value<'a>)>) {
        with_state(|state| {
            let details = details.into_iter().fold(None, |outer, (attribute, value)| {
                let attribute = state.attribute_at(attribute.index());
                attribute.map(|attribute| state.node(outer, attribute, value)).or(outer)
            });
            let label = state
                .is_wanted(&LABELS)
                .then(|| state.lasting(state.runtime().builtin.region, Value::String(label.as_ref())));
            let (label, MemoryBlock { size, element_size, .. }) =
                (label.map_or(&[][..], |label| label.parts().2), self);
            self.tell(state, BlockChange::Comes(Block { label, size, element_size, details, is_fresh: false }));
        });
    }

    /// Says that the block at its address has gone.
    pub fn untrack(self) {
        with_state(|state| self.tell(state, BlockChange::Goes));
    }

    fn tell(self, state: &mut State, change: BlockChange) {
        let news = BlockNews { address: self.address, change };
        news.tell(state, |channel| self.address != 0 && self.channel.is_none_or(|id| id == channel.id));
    }
}
