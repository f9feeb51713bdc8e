//! Many records that differ only in a few whole numbers, in about a byte for each number. They never leave the process.
//!
//! A row is the number of its *pattern*, and the differences from that pattern's previous row. A pattern is defined where
//! it is first used: a record with all that its rows share, and the attributes of the numbers.

use caliper_format::{NodeId, Record, RecordBuf};

use crate::codec;

/// How many numbers a row has at most.
pub const WIDTH: usize = 5;

/// Rows that are being written.
#[derive(Debug, Default)]
pub struct Rows {
    bytes: Vec<u8>,
    /// By pattern.
    latest: Vec<[u64; WIDTH]>,
    count: u64,
}

#[inline(always)]
fn put(out: &mut [u8], mut length: usize, mut number: u64) -> usize {
    while number >= 0x80 {
        (out[length], number, length) = (number as u8 | 0x80, number >> 7, length + 1);
    }
    out[length] = number as u8;
    length + 1
}

fn take(bytes: &mut &[u8]) -> Option<u64> {
    let digits = bytes.split_off(..=bytes.iter().position(|byte| *byte < 0x80)?)?;
    Some(digits.iter().rfold(0, |number, digit| number << 7 | u64::from(digit & 0x7f)))
}

impl Rows {
    /// Defines a pattern. Its numbers beyond the last attribute are not used.
    pub fn define(&mut self, shared: Record<'_>, attributes: &[NodeId]) -> usize {
        self.bytes.extend([0, attributes.len() as u8]);
        self.bytes.extend(attributes.iter().flat_map(|id| id.0.to_ne_bytes()));
        codec::encode(shared, &mut self.bytes);
        self.latest.push([0; WIDTH]);
        self.latest.len() - 1
    }

    /// Adds a row.
    #[inline]
    pub fn push(&mut self, pattern: usize, numbers: [u64; WIDTH]) {
        let (mut row, start) = ([0; 10 * (WIDTH + 1)], self.bytes.len());
        let mut length = put(&mut row, 0, pattern as u64 + 1);
        for (number, latest) in numbers.into_iter().zip(&mut self.latest[pattern]) {
            let difference = number.wrapping_sub(std::mem::replace(latest, number)) as i64;
            length = put(&mut row, length, (difference << 1 ^ difference >> 63) as u64);
        }
        // A copy of a fixed length needs no call.
        self.bytes.extend_from_slice(&row);
        self.bytes.truncate(start + length);
        self.count += 1;
    }

    /// All so far, and how many rows that is.
    #[inline]
    pub fn written(&self) -> (&[u8], u64) {
        (&self.bytes, self.count)
    }

    /// Forgets all rows and patterns.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.latest.clear();
        self.count = 0;
    }
}

/// Gives the records of what has been [written](Rows::written) to `sink`.
pub fn read(bytes: &[u8], sink: impl FnMut(Record<'_>)) -> Option<()> {
    read_with(bytes, |numbers| numbers, sink)
}

/// The same, with the numbers that `finish` makes of each row's.
pub fn read_with(
    mut bytes: &[u8],
    mut finish: impl FnMut([u64; WIDTH]) -> [u64; WIDTH],
    mut sink: impl FnMut(Record<'_>),
) -> Option<()> {
    let mut patterns: Vec<(RecordBuf, Vec<NodeId>, [u64; WIDTH])> = Vec::new();
    while !bytes.is_empty() {
        let Some(pattern) = take(&mut bytes)?.checked_sub(1) else {
            let attributes =
                (0..take(&mut bytes)?).map(|_| codec::take_u32(&mut bytes).map(NodeId)).collect::<Option<_>>()?;
            let mut shared = RecordBuf::default();
            codec::decode(&mut bytes, &mut shared, |_, value| value)?;
            patterns.push((shared, attributes, [0; WIDTH]));
            continue;
        };
        let (record, attributes, numbers) = patterns.get_mut(pattern as usize)?;
        for number in numbers.iter_mut() {
            let folded = take(&mut bytes)?;
            *number = number.wrapping_add(folded >> 1 ^ (folded & 1).wrapping_neg());
        }
        let shared = record.view().values().len();
        attributes.iter().zip(finish(*numbers)).for_each(|(attribute, number)| record.push(*attribute, number.into()));
        sink(record.view());
        record.truncate(shared);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::default() })]

        #[test]
        fn rows_come_back(given in prop::collection::vec((0_usize..200, any::<[u64; WIDTH]>()), 0..20)) {
            let (mut rows, mut shared, mut found) = (Rows::default(), RecordBuf::default(), Vec::new());
            for pattern in 0..200 {
                shared.nodes = vec![NodeId(pattern)];
                rows.define(shared.view(), &[NodeId(9); WIDTH][..=pattern as usize % WIDTH]);
            }
            given.iter().for_each(|(pattern, numbers)| rows.push(*pattern, *numbers));
            read(rows.written().0, |record| {
                found.push((record.nodes[0].index(), Vec::from_iter(record.values().map(|(_, value)| value.parts().1))));
            });
            let expected = given.iter().map(|(pattern, numbers)| (*pattern, numbers[..=pattern % WIDTH].to_vec()));
            prop_assert_eq!(found, Vec::from_iter(expected));
        }
    }
}
