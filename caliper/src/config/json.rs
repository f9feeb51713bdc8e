//! JSON as applications write it: with trailing or missing commas, bare words, and line breaks in strings.
//!
//! Every scalar is read as a string. Only the brackets have to be right. A member that cannot be read is a *flaw*, and
//! costs only itself, since LLNL Caliper never looks at the parts of a spec that it has no use for.

use caliper_core::settings::split_list;
use serde_json::{Map, Value};

use super::grammar::{excerpt, split_nested};

const DEEPEST: usize = 64;

/// What a list becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lists {
    Items,
    /// Its text as it was typed, which is how LLNL Caliper stores a list of metadata.
    Verbatim,
}

/// A part of the text that was passed over.
#[derive(Debug)]
pub(super) struct Flaw {
    /// How many brackets lie around it.
    pub depth: usize,
    pub message: String,
}

struct Reader<'a> {
    text: &'a str,
    lists: Lists,
    flaws: Vec<Flaw>,
}

/// The text between quotes. An escape that JSON lacks stands for its second character.
fn unescaped(quoted: &str) -> String {
    serde_json::from_str(&format!("\"{quoted}\"")).unwrap_or_else(|_| {
        let mut characters = quoted.chars();
        let next = || match characters.next()? {
            '\\' => characters.next().map(|escaped| match escaped {
                'n' => '\n',
                't' => '\t',
                other => other,
            }),
            plain => Some(plain),
        };
        std::iter::from_fn(next).collect()
    })
}

/// Quoted and bare pieces up to white space or one of `ends`. It may be empty, and fails if a quote is never closed.
fn scalar<'a>(mut rest: &'a str, ends: &[char]) -> Option<(String, &'a str)> {
    let mut text = String::new();
    loop {
        let is_end = |character: char| character.is_whitespace() || ends.contains(&character);
        let (bare, after) =
            rest.split_at(rest.find(|character| character == '"' || is_end(character)).unwrap_or(rest.len()));
        text += bare;
        let Some(inside) = after.strip_prefix('"') else { return Some((text, after)) };
        let mut is_escaped = false;
        let length = inside.find(|character| {
            let is_quote = character == '"' && !is_escaped;
            is_escaped = character == '\\' && !is_escaped;
            is_quote
        })?;
        text += &unescaped(&inside[..length]);
        rest = &inside[length + 1..];
    }
}

impl<'a> Reader<'a> {
    /// `place` is a part of the text.
    fn error_at(&self, place: &str) -> String {
        let (before, after) = self.text.split_at(place.as_ptr().addr() - self.text.as_ptr().addr());
        format!("parse error in line {}, at {}", before.matches('\n').count() + 1, excerpt(after))
    }

    fn value(&mut self, input: &'a str, depth: usize) -> Option<(Value, &'a str)> {
        let Some(brackets) = [['{', '}'], ['[', ']']].into_iter().find(|[open, _]| input.starts_with(*open)) else {
            return scalar(input, &[',']).map(|(text, rest)| (Value::String(text), rest));
        };
        let (inside, rest) = split_nested(&input[1..], brackets).filter(|_| depth < DEEPEST)?;
        let value = match (brackets[0], self.lists) {
            ('{', _) => Value::Object(Map::from_iter(self.each(inside, depth + 1, Reader::member))),
            (_, Lists::Items) => Value::Array(self.each(inside, depth + 1, Reader::value)),
            (_, Lists::Verbatim) => input[..inside.len() + 2].into(),
        };
        Some((value, rest))
    }

    fn member(&mut self, input: &'a str, depth: usize) -> Option<((String, Value), &'a str)> {
        let (key, rest) = scalar(input, &[':', ','])?;
        let (value, rest) = self.value(rest.trim_start().strip_prefix(':')?.trim_start(), depth)?;
        Some(((key, value), rest))
    }

    /// Reads all that lies between two brackets. After a flaw, it goes on at the next comma or line.
    fn each<T>(
        &mut self,
        mut rest: &'a str,
        depth: usize,
        read: fn(&mut Self, &'a str, usize) -> Option<(T, &'a str)>,
    ) -> Vec<T> {
        const MOST_FLAWS: usize = 20;
        let mut all = Vec::new();
        loop {
            rest = rest.trim_start_matches(|character: char| character.is_whitespace() || character == ',');
            if rest.is_empty() || self.flaws.len() >= MOST_FLAWS {
                return all;
            }
            match read(self, rest, depth) {
                Some((item, after)) => {
                    all.push(item);
                    rest = after;
                }
                None => {
                    self.flaws.push(Flaw { depth, message: self.error_at(rest) });
                    rest = &rest[rest.find([',', '\n']).unwrap_or(rest.len())..];
                }
            }
        }
    }
}

/// The objects or lists of a text, with commas between them, and its flaws. It fails if the text starts with neither.
pub(super) fn parse(text: &str, lists: Lists) -> Result<(Vec<Value>, Vec<Flaw>), String> {
    // Line ends also reach the values, in strings and in verbatim lists.
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    let (mut reader, mut values) = (Reader { text, lists, flaws: Vec::new() }, Vec::new());
    let mut rest = text.trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_start_matches(|character: char| character.is_whitespace() || ",;".contains(character));
        if rest.is_empty() {
            return Ok((values, reader.flaws));
        }
        match rest.starts_with(['{', '[']).then(|| reader.value(rest, 0)).flatten() {
            Some((value, after)) => {
                values.push(value);
                rest = after;
            }
            None if values.is_empty() => return Err(reader.error_at(rest)),
            None => {
                reader.flaws.push(Flaw { depth: 0, message: reader.error_at(rest) });
                return Ok((values, reader.flaws));
            }
        }
    }
}

/// A value as text. `{}` needs no quotes to stand for an option's value.
pub(super) fn string(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(string).collect::<Vec<_>>().join(","),
        Value::Object(members) if members.is_empty() => "{}".to_owned(),
        _ => String::new(),
    }
}

/// The items of an array. Anything else that is there counts as its only item.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::String(text) if text.is_empty() => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Names, from an array or from one string that lists them.
pub(super) fn names(value: &Value) -> Vec<String> {
    split_list(&string(value), &[',', '[', ']']).map(str::to_owned).collect()
}

pub(super) fn pairs(value: &Value) -> Vec<(String, String)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), string(value))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn escapes_mean_what_they_do_in_json() {
        assert_eq!(parse(r#"["Gr\u00f6\u00dfe \ud83d\ude00"]"#, Lists::Items).unwrap().0[0][0], "Größe 😀");
    }

    #[test]
    fn a_flaw_costs_only_itself() {
        let (values, flaws) = parse("{a: x:y, // why\n \"b\": [1,, \"2\"\"3\",] c: , d: {e}} }", Lists::Items).unwrap();
        assert_eq!(values, [json!({"a": "x:y", "b": ["1", "23"], "c": "", "d": {}})]);
        assert_eq!(Vec::from_iter(flaws.iter().map(|flaw| flaw.depth)), [1, 2, 0]);
        assert!(flaws[1].message.starts_with("parse error in line 2, at \"e}}"));
    }
}
