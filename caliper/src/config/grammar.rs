//! Config strings: `name`, `name=value` and `name(text)`, with commas between them.

use caliper_services::words::word;

/// Names with their values, in order.
pub(super) type Pairs = Vec<(String, String)>;

/// The start of the text where something went wrong.
pub(super) fn excerpt(text: &str) -> String {
    match text.floor_char_boundary(32) {
        0 => "the end".to_owned(),
        end => format!("\"{}{}\"", &text[..end], if end < text.len() { "..." } else { "" }),
    }
}

/// What follows a name.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Argument<'a> {
    None,
    Value(String),
    /// What lies between the parentheses, as it was typed.
    Nested(&'a str),
}

impl Argument<'_> {
    /// A name alone turns an option on.
    pub fn into_value(self) -> String {
        match self {
            Argument::None => "true".to_owned(),
            Argument::Value(value) => value,
            Argument::Nested(text) => text.trim().to_owned(),
        }
    }
}

/// Splits text that follows a `(` at the `)` that closes it.
fn split_nested(text: &str) -> Option<(&str, &str)> {
    let (mut depth, mut is_quoted, mut characters) = (0_usize, false, text.char_indices());
    while let Some((position, character)) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            '"' => is_quoted = !is_quoted,
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted && depth == 0 => return Some((&text[..position], &text[position + 1..])),
            ')' if !is_quoted => depth -= 1,
            _ => {}
        }
    }
    None
}

pub(super) fn items(text: &str) -> Result<Vec<(String, Argument<'_>)>, String> {
    let (mut items, mut rest) = (Vec::new(), text);
    loop {
        rest = rest.trim_start_matches(|character: char| character == ',' || character.is_whitespace());
        if rest.is_empty() {
            return Ok(items);
        }
        let (after, name) = word(",=()", rest).map_err(|_| format!("Expected a name at {}", excerpt(rest)))?;
        let nested = |inside| split_nested(inside).ok_or_else(|| format!("Missing ')' at {}", excerpt(rest)));
        let (after, argument) = if let Some(typed) = after.strip_prefix('=') {
            let (after, value) = word(",()", typed).map_err(|_| format!("Expected a value after \"{name}=\""))?;
            match after.strip_prefix('(').map(nested).transpose()? {
                Some((inside, after)) => (after, Argument::Value(format!("{value}({inside})"))),
                None => (after, Argument::Value(value)),
            }
        } else if let Some(inside) = after.strip_prefix('(') {
            nested(inside).map(|(inside, after)| (after, Argument::Nested(inside)))?
        } else {
            (after, Argument::None)
        };
        rest = after.trim_start();
        let ends_line = text[..text.len() - rest.len()].trim_end_matches([' ', '\t']).ends_with('\n');
        if !rest.is_empty() && !rest.starts_with(',') && !ends_line {
            return Err(format!("Expected a comma at {}", excerpt(rest)));
        }
        items.push((name, argument));
    }
}
