//! A thread's own index of attributes by name, which the quick path can search.

use hashbrown::HashMap;

use crate::blackboard::same_bytes;
use crate::tree::Attribute;

const GUESSES: usize = 64;

#[derive(Default)]
pub(super) struct Names {
    pub attributes: NameIndex,
    /// By the name of the loop.
    pub iterations: NameIndex,
}

pub(super) struct NameIndex {
    /// By the length and three bytes of the name.
    guesses: [Option<(&'static [u8], &'static Attribute)>; GUESSES],
    all: HashMap<&'static [u8], &'static Attribute>,
}

impl Default for NameIndex {
    fn default() -> NameIndex {
        NameIndex { guesses: [None; GUESSES], all: HashMap::new() }
    }
}

impl NameIndex {
    #[inline(always)]
    pub fn find(&mut self, name: &[u8]) -> Option<&'static Attribute> {
        let sample = u32::from_le_bytes([name.len() as u8, *name.first()?, name[name.len() / 2], *name.last()?]);
        let slot = (sample.wrapping_mul(0x9e37_79b9) >> (u32::BITS - GUESSES.ilog2())) as usize;
        match self.guesses[slot] {
            Some((known, attribute)) if same_bytes(known, name) => Some(attribute),
            _ => self.search(slot, name),
        }
    }

    #[inline(never)]
    fn search(&mut self, slot: usize, name: &[u8]) -> Option<&'static Attribute> {
        let (&known, &attribute) = self.all.get_key_value(name)?;
        *self.guesses.get_mut(slot)? = Some((known, attribute));
        Some(attribute)
    }

    /// Lists an attribute under so many bytes from the end of its name.
    pub fn add(&mut self, length: usize, attribute: &'static Attribute) -> &'static Attribute {
        let name = attribute.node.value.parts().2;
        self.all.insert(&name[name.len() - length..], attribute);
        attribute
    }
}
