//! Config strings: `name`, `name=value` and `name(text)`, with commas between them.

use caliper_format::text::floor_char_boundary;
use caliper_services::words::word;

use super::remarks::Remarks;

/// Names with their values, in order.
pub(super) type Pairs = Vec<(String, String)>;

/// The start of the text where something went wrong.
pub(super) fn excerpt(text: &str) -> String {
    match floor_char_boundary(text, 32) {
        0 => "the end".to_owned(),
        end => format!("\"{}{}\"", &text[..end], if end < text.len() { "..." } else { "" }),
    }
}

/// What follows a name.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Argument<'a> {
    None,
    /// `=` with nothing after it.
    Missing,
    Value(String),
    /// What lies between the parentheses, as it was typed.
    Nested(&'a str),
}

impl Argument<'_> {
    /// Empty if there is none.
    pub fn text(&self) -> &str {
        match self {
            Argument::None | Argument::Missing => "",
            Argument::Value(value) => value,
            Argument::Nested(text) => text,
        }
    }

    /// A name alone, or with nothing in its parentheses, turns an option on.
    pub fn into_value(self) -> String {
        match self {
            Argument::Value(value) => value,
            other => Some(other.text().trim()).filter(|text| !text.is_empty()).unwrap_or("true").to_owned(),
        }
    }
}

/// Splits text that follows an opening bracket at the one that closes it.
pub(super) fn split_nested(text: &str, [open, close]: [char; 2]) -> Option<(&str, &str)> {
    let (mut depth, mut is_quoted, mut characters) = (0_usize, false, text.char_indices());
    while let Some((position, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            _ if character == open => depth += 1,
            _ if character == close && depth == 0 => return Some((&text[..position], &text[position + 1..])),
            _ if character == close => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The item at the start of `text`, and what follows it.
fn item(text: &str) -> Result<((String, Argument<'_>), &str), String> {
    let (after, name) = word(",=()", text).unwrap_or((text, String::new()));
    let nested = |inside| split_nested(inside, ['(', ')']).ok_or_else(|| format!("Missing ')' at {}", excerpt(text)));
    let (after, argument) = if let Some(typed) = after.strip_prefix('=') {
        let (after, value) = word(",()", typed).unwrap_or((typed, String::new()));
        match after.strip_prefix('(').map(nested).transpose()? {
            Some((inside, after)) => (after, Argument::Value(format!("{value}({inside})"))),
            None if after.len() == typed.len() => (after, Argument::Missing),
            None => (after, Argument::Value(value)),
        }
    } else if let Some(inside) = after.strip_prefix('(') {
        nested(inside).map(|(inside, after)| (after, Argument::Nested(inside)))?
    } else {
        (after, Argument::None)
    };
    let rest = after.trim_start();
    let ends_line = text[..text.len() - rest.len()].trim_end_matches([' ', '\t']).ends_with('\n');
    if !rest.is_empty() && !rest.starts_with(',') && !ends_line {
        return Err(format!("Expected a comma at {}", excerpt(rest)));
    }
    Ok(((name, argument), rest))
}

/// The items up to the first error of syntax, and that error.
pub(super) fn items<'a>(text: &'a str, remarks: &mut Remarks) -> (Vec<(String, Argument<'a>)>, Option<String>) {
    let (mut items, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|character: char| character == ',' || character.is_whitespace());
        match item(rest) {
            _ if rest.is_empty() => return (items, None),
            Ok((item, after)) => {
                if after.is_empty() && split_nested(&format!("{rest} )"), ['(', ')']).is_none() {
                    remarks.tolerate(format!("A quote is never closed at {}, so it takes all the rest", excerpt(rest)));
                }
                items.extend(Some(item).filter(|item| *item != (String::new(), Argument::None)));
                rest = after;
            }
            Err(error) => return (items, Some(error)),
        }
    }
}

/// Words with commas between them, in which `=` means nothing.
pub(super) fn words(mut text: &str) -> Result<Vec<String>, String> {
    let mut words = Vec::new();
    loop {
        text = text.trim_start_matches(|character: char| character == ',' || character.is_whitespace());
        if text.is_empty() {
            return Ok(words);
        }
        let (rest, found) = word(",", text).map_err(|_| format!("Expected a name at {}", excerpt(text)))?;
        words.push(found);
        text = rest;
    }
}
