//! The words of config strings and region filters.

use nom::branch::alt;
use nom::character::complete::{anychar, char, multispace0, none_of, satisfy};
use nom::combinator::{eof, not, opt, peek, recognize};
use nom::multi::{fold_many0, fold_many1};
use nom::sequence::{delimited, preceded, terminated};
use nom::{IResult, Parser};

/// Text up to one of `separators`, without the space around it. Quotes and `\` make any character part of it. A
/// quote that is never closed takes all the rest.
pub fn word<'a>(separators: &str, input: &'a str) -> IResult<&'a str, String, ()> {
    let escaped = || preceded(char('\\'), anychar);
    let append = |mut text: String, character| {
        text.push(character);
        text
    };
    let is_plain =
        |character: char| !character.is_whitespace() && !separators.contains(character) && !"\"\\".contains(character);
    let quoted =
        delimited(char('"'), fold_many0(alt((escaped(), none_of("\"\\"))), String::new, append), opt(char('"')));
    let last_backslash = (char('\\'), eof).map(|_| String::new());
    let goes_on = not(peek(alt((eof, recognize(satisfy(|c| separators.contains(c) || c.is_whitespace()))))));
    let inner_space = terminated(nom::character::complete::space1, goes_on).map(str::to_owned);
    let piece =
        alt((quoted, escaped().map(String::from), satisfy(is_plain).map(String::from), inner_space, last_backslash));
    delimited(multispace0, fold_many1(piece, String::new, |text, more| text + &more), multispace0).parse(input)
}

/// The words of a list, without those that are empty. It fails at a quote that is not closed.
pub fn list(separators: &str, mut input: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    loop {
        input = input.trim_start_matches(|character: char| character.is_whitespace() || separators.contains(character));
        if input.is_empty() {
            return Some(words);
        }
        let (rest, item) = word(separators, input).ok()?;
        words.push(item);
        input = rest;
    }
}
