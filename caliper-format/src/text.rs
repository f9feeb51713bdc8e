//! Values as text. All that is written here is valid UTF-8.

use std::borrow::Cow;
use std::io::Write;

use crate::{Type, Value};

/// The number that a text starts with, such as 20 for `20px`. That is how LLNL Caliper reads what users type.
pub fn leading_number(text: &str) -> Option<f64> {
    const LONGEST: usize = 64;
    let text = text.trim_start();
    if let Some(digits) = text.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok().map(f64::from);
    }
    let longest = (1..=text.len().min(LONGEST)).rev().find_map(|length| text.get(..length)?.parse::<f64>().ok());
    longest.filter(|number| number.is_finite())
}

/// The truth value that a word spells. Any number but 0 is true.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "on" => Some(true),
        "false" | "f" | "no" | "off" => Some(false),
        other => leading_number(other).map(|number| number.abs() >= 1.0),
    }
}

/// Appends a value with nothing lost: a double has six decimals if those give it back, and else all its digits.
#[inline(always)]
pub fn push_exact(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Uint(number) => push_integer(out, number),
        _ => push_any(out, value),
    }
}

/// Whether a terminal would obey a character: C0, DEL, C1, and those that break a line or reverse its direction.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Text that is safe to show on a terminal, as part of one line. Control characters are spelled `\n`, `\r`, `\t` or
/// `\xHH`, and so are bytes that are not UTF-8. A second pass changes nothing.
pub fn printable<Text: AsRef<[u8]> + ?Sized>(text: &Text) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(text.as_ref())
        && !text.contains(is_control)
    {
        return text.into();
    }
    let mut shown = String::new();
    let spell = |shown: &mut String, bytes: &[u8]| shown.extend(bytes.iter().map(|byte| format!("\\x{byte:02X}")));
    for chunk in text.as_ref().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '\n' | '\r' | '\t' => shown.extend(character.escape_default()),
                _ if is_control(character) => spell(&mut shown, character.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => shown.push(character),
            }
        }
        spell(&mut shown, chunk.invalid());
    }
    shown.into()
}

/// The last place up to `index` where a text can be cut. `str` has such a method from Rust 1.91 on.
pub fn floor_char_boundary(text: &str, index: usize) -> usize {
    (0..=index.min(text.len())).rfind(|&index| text.is_char_boundary(index)).unwrap_or(0)
}

/// Appends a value for a person to read: a double has six decimals, and a string is [`printable`].
pub fn push_rounded(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Double(number) if number.is_finite() => {
            let Some(millionths) = millionths(number) else { return push_formatted(out, format_args!("{number:.6}")) };
            push_integer(out, millionths / 1_000_000);
            let point = out.len();
            push_integer(out, millionths % 1_000_000 + 1_000_000);
            out[point] = b'.';
        }
        // Nearly all names are of this kind, which the compiler can check many bytes at a time.
        Value::String(bytes) if bytes.iter().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) => {
            out.extend_from_slice(bytes)
        }
        Value::String(bytes) => out.extend_from_slice(printable(bytes).as_bytes()),
        _ => push_exact(out, value),
    }
}

/// The nearest count of millionths, where the product's own error cannot change which that is.
fn millionths(number: f64) -> Option<u64> {
    let (scaled, rounded) = (number * 1e6, (number * 1e6 + 0.5) as u64);
    (number.is_sign_positive() && number < 1e6 && (scaled - rounded as f64).abs() < 0.499).then_some(rounded)
}

/// Appends a value as a `.cali` file holds it.
#[inline(always)]
pub fn push_escaped(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Uint(number) => push_integer(out, number),
        Value::Double(number) => push_shortest_double(out, number),
        Value::String(bytes) => push_escaped_text(out, bytes),
        _ => push_any(out, value),
    }
}

/// Appends an integer in decimal.
///
/// Output is mostly short integers, and a general routine spends more on copying their digits than on finding them.
/// Here eight digits are one word, which is stored whole; the vector then gives back what is too much.
#[inline(always)]
pub fn push_integer(out: &mut Vec<u8>, number: u64) {
    if number >= 100_000_000 {
        return push_long_integer(out, number);
    }
    let digits = eight_digits(number);
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * zeros)).to_le_bytes());
    out.truncate(out.len() - zeros as usize);
}

fn push_long_integer(out: &mut Vec<u8>, number: u64) {
    push_integer(out, number / 100_000_000);
    out.extend_from_slice(&(eight_digits(number % 100_000_000) | ZEROS).to_le_bytes());
}

/// `0` in each byte.
pub(crate) const ZEROS: u64 = 0x3030_3030_3030_3030;

/// A digit in each byte, the first in the lowest. Each step halves all groups at once, dividing by multiplication.
#[inline(always)]
const fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7F_0000_007F;
    let twos = hundreds | (fours - 100 * hundreds) << 16;
    let tens = (twos * 103) >> 10 & 0x000F_000F_000F_000F;
    tens | (twos - 10 * tens) << 8
}

fn push_formatted(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    // Writing to a vector cannot fail.
    let _ = out.write_fmt(text);
}

fn push_any(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Uint(number) => push_integer(out, number),
        Value::Int(number) => {
            out.extend((number < 0).then_some(b'-'));
            push_integer(out, number.unsigned_abs());
        }
        Value::Double(number) => push_padded_double(out, number),
        Value::String(bytes) => push_text(out, bytes),
        Value::Bool(truth) => push_formatted(out, format_args!("{truth}")),
        Value::Type(named) => out.extend_from_slice(named.name().as_bytes()),
        Value::Usr(bytes) => bytes.iter().for_each(|byte| push_formatted(out, format_args!("{byte:02x}:"))),
        _ => push_formatted(out, format_args!("{:x}", value.parts().1)),
    }
}

/// The digits of each number below 1000, at least so many, and in the last byte how many they are.
const fn thousand(least: u64) -> [[u8; 4]; 1000] {
    let (mut table, mut number) = ([[0; 4]; 1000], 0);
    while number < table.len() {
        let needed = 1 + (number >= 10) as u64 + (number >= 100) as u64;
        let count = if needed > least { needed } else { least };
        table[number] =
            (((eight_digits(number as u64) | ZEROS) >> (64 - 8 * count) | count << 24) as u32).to_le_bytes();
        number += 1;
    }
    table
}

static FIRST_GROUPS: [[u8; 4]; 1000] = thousand(1);
static LATER_GROUPS: [[u8; 4]; 1000] = thousand(3);

/// Puts a number that has so many groups of three digits at the start of `place`, and returns its length.
#[inline(always)]
fn put_groups<const COUNT: usize>(place: &mut [u8; 16], number: u64) -> usize {
    let groups: [[u8; 4]; COUNT] = std::array::from_fn(|position| {
        let upper = number / 1000_u64.pow((COUNT - 1 - position) as u32);
        if position == 0 { FIRST_GROUPS[upper as usize] } else { LATER_GROUPS[(upper % 1000) as usize] }
    });
    let length = usize::from(groups[0][3] & 3);
    place[..4].copy_from_slice(&groups[0]);
    for (position, digits) in groups[1..].iter().enumerate() {
        place[length + 3 * position..][..4].copy_from_slice(digits);
    }
    length + 3 * (COUNT - 1)
}

/// The same for any number of at most 15 digits, which are 11 days in nanoseconds.
#[inline(always)]
fn put(place: &mut [u8; 16], number: u64) -> Option<usize> {
    Some(if number < 1_000 {
        put_groups::<1>(place, number)
    } else if number < 1_000_000 {
        put_groups::<2>(place, number)
    } else if number < 1_000_000_000 {
        put_groups::<3>(place, number)
    } else if number < 1_000_000_000_000 {
        put_groups::<4>(place, number)
    } else {
        (number < 1_000_000_000_000_000).then(|| put_groups::<5>(place, number))?
    })
}

/// The same for a short time, as a double in seconds.
#[inline(always)]
pub(crate) fn put_nanoseconds(place: &mut [u8; 16], nanoseconds: u64) -> Option<usize> {
    (1..100_000).contains(&nanoseconds).then_some(())?;
    let length = put(place, nanoseconds)?;
    place[length..length + 3].copy_from_slice(b"e-9");
    Some(length + 3)
}

/// The same for a value as a `.cali` file holds it, if it is a number of the kinds that traces have millions of.
#[inline(always)]
pub(crate) fn put_common(place: &mut [u8; 16], value_type: Type, bits: u64) -> Option<usize> {
    if value_type == Type::Double {
        // A short time in seconds is whole nanoseconds, which spares the search for the shortest digits. Adding 2^52 rounds
        // to a whole number, which is then in the low bits.
        const ROUNDER: f64 = (1_u64 << 52) as f64;
        let rounded = f64::from_bits(bits) * 1e9 + ROUNDER;
        (((rounded - ROUNDER) / 1e9).to_bits() == bits).then_some(())?;
        return put_nanoseconds(place, rounded.to_bits().wrapping_sub(ROUNDER.to_bits()));
    }
    matches!(value_type, Type::Uint | Type::Int).then_some(())?;
    put(place, bits)
}

fn push_shortest_double(out: &mut Vec<u8>, number: f64) {
    let mut buffer = zmij::Buffer::new();
    let text = if number.is_nan() { "nan" } else { buffer.format(number) };
    out.extend_from_slice(text.as_bytes());
}

fn push_padded_double(out: &mut Vec<u8>, number: f64) {
    let millionths = (number.abs() * 1e6).round();
    if millionths < 1e15 && millionths / 1e6 == number.abs() {
        if number.is_sign_negative() {
            out.push(b'-');
        }
        push_integer(out, millionths as u64 / 1_000_000);
        let point = out.len();
        push_integer(out, 1_000_000 + millionths as u64 % 1_000_000);
        out[point] = b'.';
        return;
    }
    let start = out.len();
    push_shortest_double(out, number);
    if let Some(decimals) = out[start..].rsplit(|&byte| byte == b'.').next()
        && decimals.iter().all(u8::is_ascii_digit)
    {
        out.resize(out.len() + 6_usize.saturating_sub(decimals.len()), b'0');
    }
}

fn push_byte_code(out: &mut Vec<u8>, byte: u8) {
    push_formatted(out, format_args!("\\x{byte:02X}"));
}

fn push_text(out: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        out.extend_from_slice(chunk.valid().as_bytes());
        chunk.invalid().iter().for_each(|&byte| push_byte_code(out, byte));
    }
}

fn push_escaped_text(out: &mut Vec<u8>, bytes: &[u8]) {
    for chunk in bytes.utf8_chunks() {
        for byte in chunk.valid().bytes() {
            match byte {
                b'\\' | b',' | b'=' => out.extend_from_slice(&[b'\\', byte]),
                b'\n' => out.extend_from_slice(b"\\n"),
                0..=8 | 11..=31 | 127 => push_byte_code(out, byte),
                _ => out.push(byte),
            }
        }
        chunk.invalid().iter().for_each(|&byte| push_byte_code(out, byte));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_have_six_decimals_unless_digits_would_be_lost() {
        let cases = [
            (2.5, "2.500000"),
            (-0.000004, "-0.000004"),
            (4363695795.6007, "4363695795.600700"),
            (0.1234567, "0.1234567"),
            (1e-20, "1e-20"),
            (f64::NEG_INFINITY, "-inf"),
            (f64::NAN, "nan"),
        ];
        for (number, text) in cases {
            assert_eq!(Value::Double(number).to_string(), text);
        }
    }

    #[test]
    fn integers_of_every_length_are_right() {
        let powers = (0..20).flat_map(|power| [10_u64.pow(power) - 1, 10_u64.pow(power), 10_u64.pow(power) + 1]);
        for number in (0..10_000).map(|low| low * 10_001).chain(powers).chain([u64::MAX]) {
            assert_eq!(Value::Uint(number).to_string(), format!("{number}"));
        }
        assert_eq!(Value::Int(i64::MIN).to_string(), "-9223372036854775808");
    }

    #[test]
    fn common_numbers_are_stored_exactly() {
        let stored = |value: Value<'_>| {
            let (mut place, (value_type, bits, _)) = ([0; 16], value.parts());
            put_common(&mut place, value_type, bits).map(|length| String::from_utf8(place[..length].to_vec()).unwrap())
        };
        for number in (1..100_000).map(|count| f64::from(count) / 1e9) {
            assert_eq!(stored(number.into()).unwrap().parse(), Ok(number));
            assert_eq!(stored(number.next_up().into()), None);
        }
        let edges = (0..15).flat_map(|power| [10_u64.pow(power), 10_u64.pow(power + 1) - 1]);
        for number in
            edges.chain((1..15).flat_map(|power| (0..1000).map(move |low| low * 7_u64.pow(power)))).chain(0..1000)
        {
            assert_eq!(stored(number.into()), Some(number.to_string()));
        }
        for other in [
            Value::Int(-1),
            Value::Double(-1e-9),
            Value::Double(0.0),
            Value::Double(f64::NAN),
            true.into(),
            10_u64.pow(15).into(),
        ] {
            assert_eq!(stored(other), None);
        }
    }

    #[test]
    fn printable_text_has_no_control_characters() {
        assert_eq!(printable("größe 計算 a\\b"), "größe 計算 a\\b");
        assert_eq!(printable("\x1b[2J\0\x7f\n\r\t"), r"\x1B[2J\x00\x7F\n\r\t");
        assert_eq!(printable("\u{9b}1m\u{202e}"), r"\xC2\x9B1m\xE2\x80\xAE");
        assert_eq!(printable(b"\x9b\xc3\xb6\xc3"), r"\x9Bö\xC3");
    }

    #[test]
    fn escapes_keep_utf8_and_tabs() {
        let mut out = Vec::new();
        push_escaped(&mut out, Value::String(b"a,b=c\\\n\t\r\xff\xc3\xb6"));
        assert_eq!(String::from_utf8(out).unwrap(), "a\\,b\\=c\\\\\\n\t\\x0D\\xFFö");
    }
}
