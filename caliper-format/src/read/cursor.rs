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

    #[inline]
    pub fn skip_blanks(&mut self) {
        while self.eat(b" ") || self.eat(b"\t") || self.eat(b"\r") {}
    }

    /// Passes over the rest of the line, and says whether it had an end.
    #[inline]
    pub fn skip_line(&mut self) -> bool {
        let end = memchr::memchr(b'\n', self.0);
        self.0 = &self.0[end.map_or(self.0.len(), |end| end + 1)..];
        end.is_some()
    }

    /// Reads up to 19 decimal digits, which cannot overflow, and returns their value and count.
    #[inline(always)]
    fn digits(&mut self) -> Option<(u64, usize)> {
        if let Some((&first, rest)) = self.0.split_first_chunk()
            && let Some(&second) = rest.first_chunk()
        {
            let (first, second) = (Digits::new(first), Digits::new(second));
            if let count @ ..8 = first.count() {
                self.0 = &self.0[count..];
                return (count > 0).then(|| (first.value(count), count));
            }
            if let count @ ..8 = second.count() {
                self.0 = &rest[count..];
                let number = first.value(8) * POWERS_OF_TEN[count] as u64;
                return Some((if count > 0 { number + second.value(count) } else { number }, 8 + count));
            }
        }
        let (digits, rest) = digits_one_by_one(self.0);
        self.0 = rest;
        digits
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

    /// Reads an exponent of two digits below 0, as all small times have. Returns the places by which it moves the point.
    #[inline(always)]
    fn exponent(&mut self) -> usize {
        let [b'e', b'-', tens @ b'0'..=b'9', ones @ b'0'..=b'9', rest @ ..] = self.0 else { return 0 };
        self.0 = rest;
        usize::from(10 * (tens - b'0') + (ones - b'0'))
    }

    /// Reads the next value if it is a whole number, or up to 15 digits over a power of ten that a double holds exactly.
    /// Then only one step rounds, so the result is the nearest double.
    #[inline(always)]
    pub fn plain_double(&mut self) -> Option<f64> {
        let mut ahead = *self;
        let (whole, before) = ahead.digits()?;
        let (fraction, after) = if ahead.eat(b".") { ahead.digits()? } else { (0, 0) };
        let (after, exponent) = (if fraction == 0 { 0 } else { after }, ahead.exponent());
        let is_exact = before + after <= 15 || after + exponent == 0 && before <= 18;
        let divisor = DIVISORS.get(after + exponent).filter(|_| is_exact && ahead.is_at_separator())?;
        let digits = whole as i64 * POWERS_OF_TEN.get(after)? + fraction as i64;
        *self = ahead;
        Some(digits as f64 / divisor)
    }

    /// Passes over `=` and the next value, if that is digits with at most one point, and perhaps an exponent.
    #[inline(always)]
    pub fn skip_decimal(&mut self) -> bool {
        // Within a window of known size, no step needs a check of its own.
        let Some(window @ [b'=', ..]) = self.0.first_chunk::<64>() else { return false };
        let digits = |start: usize| Digits::new(*window[start & 31..].first_chunk().unwrap_or(&[0; 8])).count();
        let mut end = 1 + digits(1);
        end += if end == 9 { digits(end) } else { 0 };
        if window[end] == b'.' && (2..=13).contains(&end) {
            let start = end + 1;
            end = start + digits(start);
            if end == start + 8 {
                end += digits(end);
                end += if end == start + 16 { digits(end) } else { 0 };
            }
            if let [b'e', b'-', b'0'..=b'9', b'0'..=b'9', ..] = window[end..] {
                end += 4;
            }
        }
        end > 1 && matches!(window[end], b'=' | b'\n') && {
            self.0 = &self.0[end..];
            true
        }
    }

    /// Reads a value up to the next separator, and undoes its escapes.
    #[inline(always)]
    pub fn field(&mut self) -> Cow<'a, [u8]> {
        let plain = self.run();
        if !matches!(self.0.first(), Some(b'\\' | b'\r')) {
            return Cow::Borrowed(plain);
        }
        let field;
        (field, *self) = self.escaped_field(plain);
        field
    }

    /// Reads up to the next byte that has a meaning.
    #[inline(always)]
    fn run(&mut self) -> &'a [u8] {
        let mut rest = self.0;
        while let Some((next, more)) = rest.split_first_chunk::<16>() {
            // With no way out of the middle, this is compiled to vector instructions.
            let mut marks = [0; 16];
            for (mark, &byte) in marks.iter_mut().zip(next) {
                *mark = 0xFF * u8::from((byte == b',') | (byte == b'=') | (byte == b'\\') | (byte <= b'\r'));
            }
            if let marks @ 1.. = u128::from_le_bytes(marks) {
                rest = &rest[marks.trailing_zeros() as usize / 8..];
                break;
            }
            rest = more;
        }
        while let [byte, more @ ..] = rest
            && !matches!(byte, b',' | b'=' | b'\n' | b'\r' | b'\\')
        {
            rest = more;
        }
        let run = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        run
    }

    #[inline(never)]
    fn escaped_field(mut self, plain: &'a [u8]) -> (Cow<'a, [u8]>, Self) {
        let mut field = Cow::Borrowed(plain);
        loop {
            let (byte, length) = match *self.0 {
                [] | [b',' | b'=' | b'\n', ..] | [b'\r', b'\n', ..] | [b'\r'] => return (field, self),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'x', high, low, ..] => hex_byte(&[high, low]).map_or((b'x', 2), |byte| (byte, 4)),
                [b'\\', byte, ..] if byte != b'\n' => (byte, 2),
                [byte, ..] => (byte, 1),
            };
            self.0 = &self.0[length..];
            if let Cow::Borrowed(_) = field {
                let mut owned =
                    Vec::with_capacity(plain.len() + memchr::memchr(b'\n', self.0).unwrap_or(0).min(1 << 12));
                owned.extend_from_slice(plain);
                field = Cow::Owned(owned);
            }
            let owned = field.to_mut();
            owned.push(byte);
            owned.extend_from_slice(self.run());
        }
    }
}

/// Eight bytes that are looked at together, each less `0`.
#[derive(Clone, Copy)]
struct Digits(u64);

impl Digits {
    #[inline(always)]
    fn new(bytes: [u8; 8]) -> Digits {
        Digits(u64::from_le_bytes(bytes) ^ ZEROS)
    }

    /// How many come before the first that is no digit.
    #[inline(always)]
    fn count(self) -> usize {
        ((self.0.wrapping_add(0x7676_7676_7676_7676) | self.0) & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8
    }

    /// The value of the first 1 to 8. Neighbours are joined three times.
    #[inline(always)]
    fn value(self, count: usize) -> u64 {
        let twos = (self.0 << (64 - 8 * count)).wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
        let fours = twos.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    }
}

/// The value and count of up to 19 digits, and what follows them.
#[cold]
#[inline(never)]
pub(super) fn digits_one_by_one(text: &[u8]) -> (Option<(u64, usize)>, &[u8]) {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let value = || digits.iter().fold(0, |number, digit| 10 * number + u64::from(digit - b'0'));
    ((1..=19).contains(&digits.len()).then(|| (value(), digits.len())), rest)
}

const POWERS_OF_TEN: [i64; 15] = {
    let (mut table, mut power) = ([1; 15], 1);
    while power < table.len() {
        table[power] = 10 * table[power - 1];
        power += 1;
    }
    table
};

/// The powers of ten that a double holds exactly.
const DIVISORS: [f64; 23] = {
    let (mut table, mut power) = ([1.0; 23], 1);
    while power < table.len() {
        table[power] = 10.0 * table[power - 1];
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
pub(super) fn with_value<R>(
    field: &[u8],
    expected: Type,
    use_value: impl FnOnce(Value<'_>) -> R,
) -> Result<R, Problem> {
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
