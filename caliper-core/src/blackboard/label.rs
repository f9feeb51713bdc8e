//! Labels: an attribute and a value in two words, which the quick path compares in a few instructions.

use std::hash::{BuildHasher, Hasher};
use std::marker::PhantomData;

use caliper_format::{NodeId, Type, Value};
use foldhash::fast::FixedState;

/// In place of a length: the value has a fixed size, and the lowest bits are its type.
const FIXED: u32 = u32::MAX << 4;
/// Beside the index: the bytes are not a string.
const BLOB: u32 = 1 << 31;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Label<'a> {
    /// That of the attribute.
    index: u32,
    /// That of the value's bytes, or [`FIXED`].
    length: u32,
    /// The bits of the value, or the address of its bytes.
    word: u64,
    bytes: PhantomData<&'a [u8]>,
}

/// Compares with no call and few registers, and without reading past either end.
#[inline(always)]
pub(crate) fn same_bytes(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn same_ends<const N: usize>(left: &[u8], right: &[u8]) -> bool {
        left.first_chunk::<N>() == right.first_chunk() && left.last_chunk::<N>() == right.last_chunk()
    }
    match left.len() {
        length if length != right.len() => false,
        8..=16 => same_ends::<8>(left, right),
        17..=32 => same_ends::<16>(left, right),
        4..=7 => same_ends::<4>(left, right),
        mut end @ 33.. => loop {
            if left[..end].last_chunk::<16>() != right[..end].last_chunk() {
                return false;
            }
            end -= 16;
            if end <= 16 {
                return left.first_chunk::<16>() == right.first_chunk();
            }
        },
        2..=3 => same_ends::<2>(left, right),
        0..=1 => left.first() == right.first(),
    }
}

impl<'a> Label<'a> {
    /// That of no attribute.
    pub const NONE: Label<'static> = Label { index: u32::MAX, length: FIXED, word: 0, bytes: PhantomData };

    /// Of a name, only the length modulo 2 GiB counts.
    #[inline(always)]
    pub fn new(index: u32, value: Value<'a>) -> Label<'a> {
        let of_bytes = |bytes: &[u8]| (bytes.len() as u32 & u32::MAX >> 1, bytes.as_ptr().expose_provenance() as u64);
        let fixed = |value_type: Type, bits| (FIXED | value_type as u32, bits);
        let (length, word) = match value {
            Value::String(bytes) | Value::Usr(bytes) => of_bytes(bytes),
            Value::Int(number) => fixed(Type::Int, number as u64),
            Value::Double(number) => fixed(Type::Double, number.to_bits()),
            _ => fixed(value.value_type(), value.parts().1),
        };
        let blob = if matches!(value, Value::Usr(_)) { BLOB } else { 0 };
        Label { index: index | blob, length, word, bytes: PhantomData }
    }

    /// The index of the attribute.
    #[inline(always)]
    pub fn index(self) -> u32 {
        self.index & !BLOB
    }

    #[inline(always)]
    fn has_bytes(self) -> bool {
        self.length <= i32::MAX as u32
    }

    /// # Safety
    /// It has bytes, and that many.
    #[inline(always)]
    unsafe fn bytes(self, length: u32) -> &'a [u8] {
        // SAFETY: the label was made of those bytes, which live as long as it.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.word as usize), length as usize) }
    }

    /// A name's address proves nothing, because programs reuse buffers.
    #[inline(always)]
    pub fn is(&self, other: Label<'_>) -> bool {
        if self.index != other.index || self.length != other.length {
            false
        } else if other.has_bytes() {
            // SAFETY: both have that length.
            unsafe { same_bytes(self.bytes(other.length), other.bytes(other.length)) }
        } else {
            self.word == other.word
        }
    }

    /// A number for guessing, which is quick to have and mostly the same each time: a name goes by its address.
    #[inline(always)]
    pub fn guess(self) -> usize {
        match self.has_bytes() {
            // A factor of 32 bits needs no register.
            true => ((self.word as u32 ^ self.index).wrapping_mul(0x9e37_79b9) >> 22) as usize,
            false => {
                (self.word ^ u64::from(self.index) << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).swap_bytes() as usize
            }
        }
    }

    /// A hash of its content, inside a node.
    #[inline(always)]
    pub fn hash(self, parent: NodeId) -> u64 {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write_u64(u64::from(self.index) << 32 | u64::from(parent.0));
        match self.has_bytes() {
            // SAFETY: that is its length.
            true => hasher.write(unsafe { self.bytes(self.length) }),
            false => hasher.write_u64(self.word),
        }
        hasher.finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_seen_at_every_place_of_every_length() {
        let same =
            |left: &[u8], right: &[u8]| Label::new(7, Value::String(left)).is(Label::new(7, Value::String(right)));
        for length in 0..80 {
            let name: Vec<u8> = (0..length).collect();
            assert!(same(&name, &name.clone()));
            assert!(!same(&name, &[&name[..], &[0]].concat()));
            for place in 0..name.len() {
                let mut other = name.clone();
                other[place] = 255;
                assert!(!same(&name, &other), "{length} {place}");
            }
        }
    }

    #[test]
    fn attributes_and_types_tell_labels_apart() {
        let values =
            [Value::Int(1), Value::Uint(1), Value::Int(2), true.into(), "".into(), "a".into(), Value::Usr(b"a")];
        let labels: Vec<_> =
            [3, 4].into_iter().flat_map(|index| values.map(|value| Label::new(index, value))).collect();
        for (position, label) in labels.iter().enumerate() {
            assert_eq!(labels.iter().position(|other| label.is(*other)), Some(position));
            assert_eq!(label.index(), 3 + (position / values.len()) as u32);
        }
    }
}
