//! Blocks of memory that the program names, for the services alloc and allocstats.

use caliper_core::{Block, BlockChange};
use caliper_format::Value;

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
            let block = Block {
                label: label.as_ref(),
                size: self.size,
                element_size: self.element_size,
                details,
                is_fresh: false,
            };
            state.track(|channel| self.is_for(channel), self.address, &BlockChange::Comes(block));
        });
    }

    /// Says that the block at its address has gone.
    pub fn untrack(self) {
        with_state(|state| state.track(|channel| self.is_for(channel), self.address, &BlockChange::Goes));
    }

    fn is_for(self, channel: &caliper_core::Channel) -> bool {
        self.address != 0 && self.channel.is_none_or(|id| id == channel.id)
    }
}
