//! Reads CPython's strings and tables of lines. All of it is safe in a signal handler, whatever the memory holds.

use caliper_core::cpu::Memory;

use super::layout::Layout;

/// No function has a longer table of lines than so many bytes, or none that is worth its time in a sample.
const LONGEST_TABLE: u64 = 1 << 18;

/// The word that starts with the field at an address. A cast gives the field, which must not reach into the next word.
pub(super) fn field(memory: &mut impl Memory, object: u64, offset: u64) -> Option<u64> {
    let address = object.checked_add(offset).filter(|_| object != 0)?;
    Some(memory.word(address & !7)? >> (address % 8 * 8))
}

/// So many bytes from an address that is a multiple of eight, or as many as can be read.
fn bytes(memory: &mut impl Memory, start: u64, count: u64) -> impl Iterator<Item = u8> {
    let words = (0..count.div_ceil(8)).map_while(move |word| memory.word(start.checked_add(8 * word)?));
    words.flat_map(u64::to_ne_bytes).take(count as usize)
}

/// A string in UTF-8, without the heap.
#[derive(Debug)]
pub(super) struct Text<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Default for Text<N> {
    fn default() -> Self {
        Text { bytes: [0; N], length: 0 }
    }
}

impl<const N: usize> Text<N> {
    /// It is empty before anything has been read.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// Takes as much of a `str` as there is room for.
    pub(super) fn read(&mut self, string: u64, layout: &Layout, memory: &mut impl Memory) -> Option<()> {
        let state = field(memory, string, layout.string_state)? >> layout.string_kind;
        let (width, is_compact, is_ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        let length = field(memory, string, layout.length)?.min(N as u64);
        let start = match (is_compact, is_ascii) {
            (true, true) => string + layout.ascii,
            (true, false) => string + layout.wide,
            // An instance of a subclass has its characters elsewhere.
            (false, _) => field(memory, string, layout.wide)?,
        };
        self.length = 0;
        if is_ascii && width == 1 {
            for (room, word) in self.bytes.chunks_exact_mut(8).zip(0..length.div_ceil(8)) {
                room.copy_from_slice(&field(memory, start, 8 * word)?.to_ne_bytes());
            }
            self.length = length as usize;
            return Some(());
        }
        [1, 2, 4].contains(&width).then_some(())?;
        for position in 0..length {
            let number = field(memory, start, position * width)? & ((1 << (8 * width)) - 1);
            let letter = char::from_u32(number as u32).unwrap_or(char::REPLACEMENT_CHARACTER);
            let Some(room) = self.bytes.get_mut(self.length..self.length + letter.len_utf8()) else { break };
            self.length += letter.encode_utf8(room).len();
        }
        Some(())
    }
}

/// How many lines after its function's first an instruction is. `offset` counts the bytes of the code before it.
pub(super) fn line_of(offset: i64, table: u64, layout: &Layout, memory: &mut impl Memory) -> Option<i64> {
    let length = field(memory, table, layout.length)?.min(LONGEST_TABLE);
    let table = bytes(memory, table.checked_add(layout.bytes)?, length);
    Some(match layout.minor {
        _ if offset < 0 => 0,
        ..=10 => by_pairs(table, offset, layout.minor == 10),
        _ => by_locations(table, offset),
    })
}

/// Each pair has a number of bytes and a change of the line, which comes after those bytes, but in 3.10 before them.
fn by_pairs(mut table: impl Iterator<Item = u8>, offset: i64, changes_first: bool) -> i64 {
    let (mut end, mut line) = (0, 0);
    while let Some((length, change)) = table.next().zip(table.next()) {
        let start = end;
        end += i64::from(length);
        if offset < if changes_first { start } else { end } {
            break;
        }
        // In 3.10 the least number says that the bytes have no line.
        line += if changes_first && change.cast_signed() == i8::MIN { 0 } else { change.cast_signed().into() };
    }
    line
}

/// Only an entry's first byte has the top bit. It has the entry's form, and how many instructions that covers.
fn by_locations(mut table: impl Iterator<Item = u8>, offset: i64) -> i64 {
    let (mut start, mut line) = (0, 0);
    while let Some(head) = table.find(|byte| byte & 0x80 != 0).filter(|_| start <= offset) {
        start += 2 * (i64::from(head & 7) + 1);
        line += match head >> 3 & 15 {
            form @ 10..=12 => i64::from(form - 10),
            13 | 14 => {
                // Six bits in each byte, lowest first. The very lowest is the sign.
                let mut number = 0;
                for (shift, byte) in (0..36).step_by(6).zip(&mut table) {
                    number |= i64::from(byte & 63) << shift;
                    if byte & 64 == 0 {
                        break;
                    }
                }
                if number & 1 == 0 { number >> 1 } else { -(number >> 1) }
            }
            _ => 0,
        };
    }
    line
}
