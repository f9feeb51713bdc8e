//! Specs as applications write them: JSON with trailing or missing commas, bare words, and line breaks in strings.

use nom::branch::alt;
use nom::bytes::complete::{take_while, take_while1};
use nom::character::complete::{anychar, char, multispace0, none_of};
use nom::combinator::consumed;
use nom::multi::{fold_many0, many0};
use nom::sequence::{delimited, preceded, separated_pair, terminated};
use nom::{IResult, Parser};
use serde_json::Value;

use super::grammar::excerpt;

const DEEPEST: usize = 64;

/// Every scalar is read as a string.
fn text(input: &str) -> IResult<&str, String> {
    let escape = preceded(char('\\'), anychar).map(|escaped| match escaped {
        'n' => '\n',
        't' => '\t',
        other => other,
    });
    let characters = fold_many0(alt((escape, none_of("\"\\"))), String::new, |mut text, character| {
        text.push(character);
        text
    });
    let bare = take_while1(|character: char| !character.is_whitespace() && !",:[]{}\"".contains(character));
    let quoted = consumed(delimited(char('"'), characters, char('"')));
    let quoted = quoted.map(|(spelled, loosely)| serde_json::from_str(spelled).unwrap_or(loosely));
    // Each start of the library reads the built-in specs, which have few escapes.
    let plain = delimited(char('"'), take_while(|character| !matches!(character, '"' | '\\')), char('"'));
    alt((plain.map(str::to_owned), quoted, bare.map(str::to_owned))).parse(input)
}

fn value(input: &str, depth: usize) -> IResult<&str, Value> {
    if depth > DEEPEST {
        return Err(nom::Err::Failure(nom::error::Error::new(input, nom::error::ErrorKind::TooLarge)));
    }
    let gap = || take_while(|character: char| character.is_whitespace() || character == ',');
    let inner = |input| value(input, depth + 1);
    let colon = (multispace0, char(':'), multispace0);
    let members = preceded(
        gap(),
        many0(terminated(separated_pair(text, nom::combinator::cut(colon), nom::combinator::cut(inner)), gap())),
    );
    let object =
        delimited(char('{'), members, nom::combinator::cut(char('}'))).map(|members| members.into_iter().collect());
    let array = delimited((char('['), gap()), many0(terminated(inner, gap())), nom::combinator::cut(char(']')))
        .map(Value::Array);
    alt((object, array, text.map(Value::String))).parse(input)
}

pub(super) fn parse(spec: &str) -> Result<Value, String> {
    let spec = spec.trim_start_matches('\u{feff}').trim();
    let rest = match value(spec, 0) {
        Ok(("", parsed)) => return Ok(parsed),
        Ok((rest, _)) => rest,
        Err(nom::Err::Error(error) | nom::Err::Failure(error)) => error.input,
        Err(nom::Err::Incomplete(_)) => "",
    };
    let line = spec[..spec.len() - rest.len()].matches('\n').count() + 1;
    Err(format!("parse error in line {line} of the spec, at {}", excerpt(rest)))
}

/// A scalar, or nothing.
pub(super) fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The items of an array. Anything else that is there counts as its only item.
pub(super) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

pub(super) fn strings(value: &Value) -> Vec<String> {
    items(value).iter().map(string).collect()
}

pub(super) fn pairs(value: &Value) -> Vec<(String, String)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), string(value))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_mean_what_they_do_in_json() {
        assert_eq!(super::parse(r#"["Gr\u00f6\u00dfe \ud83d\ude00"]"#).unwrap()[0], "Größe 😀");
    }
}
