//! Keeps names from giving orders to a terminal, in formats that hold them exactly wherever else they are written.

use std::io::{self, Write};

use caliper_format::text::printable;

/// Passes text on. While it is on, all control characters but line ends and tabs are spelled out.
pub(crate) struct TerminalGuard<W> {
    pub inner: W,
    pub is_on: bool,
    /// The start of a character whose other bytes have not come yet.
    partial: Vec<u8>,
}

impl<W> TerminalGuard<W> {
    pub fn new(inner: W, is_on: bool) -> Self {
        TerminalGuard { inner, is_on, partial: Vec::new() }
    }
}

impl<W: Write> Write for TerminalGuard<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_on {
            return self.inner.write(bytes);
        }
        let mut text = [&self.partial, bytes].concat();
        let partial = text.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        self.partial = text.split_off(text.len() - partial);
        let (is_layout, mut shown) = (|byte: &u8| b"\n\t".contains(byte), Vec::new());
        for piece in text.split_inclusive(is_layout) {
            let (words, layout) = piece.split_at(piece.len() - usize::from(piece.last().is_some_and(is_layout)));
            shown.extend_from_slice(printable(words).as_bytes());
            shown.extend_from_slice(layout);
        }
        self.inner.write_all(&shown).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_may_come_in_pieces() {
        let mut guard = TerminalGuard::new(Vec::new(), true);
        "計\u{9b}\t\x1b\n".bytes().for_each(|byte| guard.write_all(&[byte]).unwrap());
        assert_eq!(String::from_utf8(guard.inner).unwrap(), "計\\xC2\\x9B\t\\x1B\n");
    }
}
