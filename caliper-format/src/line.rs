//! The lines that a trace has millions of: a known beginning and a few common numbers, put together in place.

use crate::Type;
use crate::text::{put_common, put_nanoseconds};

/// Room for such a line. It is copied without a call, and the values are then put into it.
const ROOM: usize = 128;

/// A record's line up to its values, from [`crate::Writer::beginning`].
#[derive(Clone, Debug)]
pub struct Beginning {
    text: [u8; ROOM],
    length: usize,
}

/// A line that is getting its values. Each step fails if the value is not common, or does not fit.
#[derive(Debug)]
pub struct Line<'a> {
    text: &'a mut [u8; ROOM],
    length: usize,
}

impl Beginning {
    pub(crate) fn new(given: &[u8]) -> Option<Beginning> {
        let mut text = [0; ROOM];
        text.get_mut(..given.len())?.copy_from_slice(given);
        Some(Beginning { text, length: given.len() })
    }

    /// Appends a line to `out`, unless `fill` fails to give it all its values.
    #[inline(always)]
    pub fn push_line(&self, out: &mut Vec<u8>, fill: impl FnOnce(&mut Line<'_>) -> Option<()>) -> Option<()> {
        let start = out.len();
        out.extend_from_slice(&self.text);
        let mut line = Line { text: out.last_chunk_mut()?, length: self.length };
        let length = fill(&mut line).and_then(|()| line.end());
        out.truncate(start + length.unwrap_or(0));
        length.map(drop)
    }
}

impl Line<'_> {
    #[inline(always)]
    fn put(&mut self, put: impl FnOnce(&mut [u8; 16]) -> Option<usize>) -> Option<()> {
        (self.length <= ROOM - 18).then_some(())?;
        self.text[self.length] = b'=';
        self.length += 1 + put(self.text[self.length + 1..].first_chunk_mut()?)?;
        Some(())
    }

    /// Adds a value by its type and its bits.
    #[inline(always)]
    pub fn number(&mut self, value_type: Type, bits: u64) -> Option<()> {
        self.put(
            #[inline(always)]
            |place| put_common(place, value_type, bits),
        )
    }

    /// Adds a time as a double, in seconds.
    #[inline(always)]
    pub fn seconds(&mut self, nanoseconds: u64) -> Option<()> {
        self.put(
            #[inline(always)]
            |place| put_nanoseconds(place, nanoseconds),
        )
    }

    #[inline(always)]
    fn end(self) -> Option<usize> {
        *self.text.get_mut(self.length)? = b'\n';
        Some(self.length + 1)
    }
}
