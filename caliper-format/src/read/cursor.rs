//! The tokens of a line: keys, numbers and escaped values.

use std::borrow::Cow;

use super::Problem;
use crate::text::ZEROS;
use crate::{Type, Value};

/// The text that is still to be read.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Passes over `expected`, if it is next.
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, expected: &[u8; N]) -> bool {
        match self.0.split_first_chunk() {
            Some((next, rest)) if next == expected => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }

    /// Passes over the end of the line, if that is next.
    #[inline(always)]
    pub fn eat_line_end(&mut self) -> bool {
        if self.eat(b"\n") {
            return true;
        }
        let mut ahead = *self;
        ahead.skip_blanks();
        ahead.eat(b"\n") && {
            *self = ahead;
            true
        }
    }

    pub fn skip_blanks(&mut self) {
        while self.eat(b" ") || self.eat(b"\t") || self.eat(b"\r") {}
    }

    /// Passes over the rest of the line, and says whether it had an end.
    pub fn skip_line(&mut self) -> bool {
        let end = memchr::memchr(b'\n', self.0);
        self.0 = &self.0[end.map_or(self.0.len(), |end| end + 1)..];
        end.is_some()
    }

    /// Reads up to 19 decimal digits, which cannot overflow, and returns their value and count.
    #[inline(always)]
    fn digits(&mut self) -> Option<(u64, usize)> {
        let (mut number, mut length) = (0_u64, 0);
        if let Some(word) = self.0.first_chunk() {
            // Up to eight at once: find the first byte that is no digit, and then join neighbours three times.
            let digits = u64::from_le_bytes(*word) ^ ZEROS;
            let others = (digits.wrapping_add(0x7676_7676_7676_7676) | digits) & 0x8080_8080_8080_8080;
            length = others.trailing_zeros() as usize / 8;
            number = digits.checked_shl(64 - 8 * length as u32)?;
            number = number.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
            number = number.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
            number = number.wrapping_mul(10_000 << 32 | 1) >> 32;
        }
        while let Some(&byte) = self.0.get(length)
            && byte.is_ascii_digit()
        {
            number = number.wrapping_mul(10).wrapping_add((byte - b'0').into());
            length += 1;
        }
        self.0 = &self.0[length..];
        (1..=19).contains(&length).then_some((number, length))
    }

    #[inline(always)]
    pub fn id(&mut self) -> Result<u64, Problem> {
        self.digits().map(|(id, _)| id).ok_or(Problem::Malformed("a node's id"))
    }

    #[inline(always)]
    fn is_at_separator(self) -> bool {
        matches!(self.0.first(), Some(b'=' | b'\n'))
    }

    /// Reads the next value if it is digits alone.
    #[inline(always)]
    pub fn plain_integer(&mut self) -> Option<u64> {
        let mut ahead = *self;
        let (number, _) = ahead.digits().filter(|_| ahead.is_at_separator())?;
        *self = ahead;
        Some(number)
    }

    /// Reads the next value if it is a whole number, or up to 15 digits with a point. Then only one step rounds, so
    /// the result is the nearest double.
    #[inline(always)]
    pub fn plain_double(&mut self) -> Option<f64> {
        let mut ahead = *self;
        let (whole, before) = ahead.digits()?;
        let (fraction, after) = if ahead.eat(b".") { ahead.digits()? } else { (0, 0) };
        let (after, is_whole) = if fraction == 0 { (0, before <= 18) } else { (after, false) };
        let scale =
            *POWERS_OF_TEN.get(after).filter(|_| (is_whole || before + after <= 15) && ahead.is_at_separator())?;
        *self = ahead;
        Some((whole as i64 * scale + fraction as i64) as f64 / scale as f64)
    }

    /// Reads a value up to the next separator, and undoes its escapes.
    #[inline(always)]
    pub fn field(&mut self) -> Cow<'a, [u8]> {
        let plain = self.run();
        if matches!(self.0.first(), Some(b'\\' | b'\r')) { self.escaped_field(plain) } else { Cow::Borrowed(plain) }
    }

    /// Reads up to the next byte that has a meaning.
    #[inline(always)]
    fn run(&mut self) -> &'a [u8] {
        const ONES: u64 = u64::MAX / 255;
        // The high bit of each byte that is below a limit. Those after the first may be wrong.
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & ONES << 7;
        let mut length = 0;
        while let Some(word) = self.0[length..].first_chunk().copied().map(u64::from_le_bytes) {
            let found = [b',', b'=', b'\\']
                .iter()
                .fold(below(word, b'\r' + 1), |found, &byte| found | below(word ^ (ONES * u64::from(byte)), 1));
            length += found.trailing_zeros() as usize / 8;
            if found != 0 {
                break;
            }
        }
        let is_plain = |byte: &&u8| !matches!(byte, b',' | b'=' | b'\n' | b'\r' | b'\\');
        length += self.0[length..].iter().take_while(is_plain).count();
        self.0.split_off(..length).unwrap_or_default()
    }

    #[inline(never)]
    fn escaped_field(&mut self, plain: &'a [u8]) -> Cow<'a, [u8]> {
        let mut field = Cow::Borrowed(plain);
        loop {
            let (byte, length) = match *self.0 {
                [] | [b',' | b'=' | b'\n', ..] | [b'\r', b'\n', ..] | [b'\r'] => return field,
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'x', high, low, ..] if let Some(byte) = hex_byte(&[high, low]) => (byte, 4),
                [b'\\', byte, ..] if byte != b'\n' => (byte, 2),
                [byte, ..] => (byte, 1),
            };
            self.0 = &self.0[length..];
            if let Cow::Borrowed(_) = field {
                let mut owned = Vec::with_capacity(plain.len() + 256);
                owned.extend_from_slice(plain);
                field = Cow::Owned(owned);
            }
            let owned = field.to_mut();
            owned.push(byte);
            owned.extend_from_slice(self.run());
        }
    }
}

const POWERS_OF_TEN: [i64; 15] = {
    let (mut table, mut power) = ([1; 15], 1);
    while power < table.len() {
        table[power] = 10 * table[power - 1];
        power += 1;
    }
    table
};

fn hex_byte(digits: &[u8]) -> Option<u8> {
    digits.iter().try_fold(0_u8, |byte, &digit| Some(byte.checked_mul(16)? + char::from(digit).to_digit(16)? as u8))
}

/// Gives `use_value` the value that a field spells.
///
/// Some releases wrote fractions and negative numbers for attributes whose type cannot hold them. Those are kept.
#[inline(always)]
pub(super) fn with_value<R>(
    field: &[u8],
    expected: Type,
    use_value: impl FnOnce(Value<'_>) -> R,
) -> Result<R, Problem> {
    if expected == Type::String { Ok(use_value(Value::String(field))) } else { with_parsed(field, expected, use_value) }
}

fn with_parsed<R>(field: &[u8], expected: Type, use_value: impl FnOnce(Value<'_>) -> R) -> Result<R, Problem> {
    let text = || std::str::from_utf8(field.trim_ascii()).ok();
    let double = || text()?.parse().ok().map(Value::Double);
    let signed = || text()?.parse().ok().map(Value::Int);
    let unsigned = || text()?.parse().ok().map(Value::Uint);
    let address = || u64::from_str_radix(text()?.trim_start_matches("0x"), 16).ok();
    let blob: Option<Vec<u8>>;
    let value = match expected {
        Type::String => Some(Value::String(field)),
        Type::Double => double(),
        Type::Int => signed().or_else(unsigned).or_else(double),
        Type::Uint => unsigned().or_else(signed).or_else(double),
        Type::Addr => address().map(Value::Addr),
        Type::Ptr => address().map(Value::Ptr),
        Type::Type => Type::from_name(field.trim_ascii()).map(Value::Type),
        Type::Bool => match field.trim_ascii() {
            b"true" | b"1" => Some(Value::Bool(true)),
            b"false" | b"0" => Some(Value::Bool(false)),
            _ => None,
        },
        Type::Usr => {
            blob = field.split(|&byte| byte == b':').filter(|digits| !digits.is_empty()).map(hex_byte).collect();
            Some(Value::Usr(blob.as_deref().unwrap_or(field)))
        }
    };
    let shown = || Value::String(&field[..field.len().min(40)]).to_string();
    value.map(use_value).ok_or_else(|| Problem::BadValue { text: shown(), expected })
}
