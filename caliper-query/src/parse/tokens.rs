//! Words and punctuation, and errors that point at them.

use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{anychar, char, none_of, satisfy};
use nom::combinator::consumed;
use nom::multi::{fold_many0, fold_many1};
use nom::sequence::{delimited, preceded};

use super::SyntaxError;

/// A name, keyword or number.
pub(super) struct Word {
    /// What it spells, without quotes and escapes.
    pub text: String,
    /// Its byte offset in the query.
    pub offset: usize,
    /// Whether it has neither quotes nor escapes, as a keyword must.
    pub is_bare: bool,
}

/// A place in a query.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    query: &'a str,
    rest: &'a str,
}

fn spelled(input: &str) -> nom::IResult<&str, (&str, String), ()> {
    let escaped = || preceded(char('\\'), anychar);
    let append = |mut text: String, character| {
        text.push(character);
        text
    };
    let quoted = delimited(char('"'), fold_many0(alt((escaped(), none_of("\"\\"))), String::new, append), char('"'));
    let not_before_equals = nom::sequence::terminated(char('!'), nom::combinator::not(char('=')));
    let bare = alt((escaped(), not_before_equals, satisfy(|c| !c.is_whitespace() && !",;=<>()\"\\!".contains(c))));
    consumed(fold_many1(alt((quoted, bare.map(String::from))), String::new, |text, more| text + &more)).parse(input)
}

impl<'a> Tokens<'a> {
    pub fn new(query: &'a str) -> Self {
        Tokens { query, rest: query.trim_start() }
    }

    pub fn offset(self) -> usize {
        self.query.len() - self.rest.len()
    }

    pub fn is_at_end(self) -> bool {
        self.rest.is_empty()
    }

    pub fn error_at(self, offset: usize, message: impl Into<String>) -> SyntaxError {
        SyntaxError { message: message.into(), query: self.query.to_owned(), offset }
    }

    /// An error that says what should have come here.
    pub fn expected(self, what: &str) -> SyntaxError {
        let is_unclosed = self.rest.starts_with('"') && spelled(self.rest).is_err();
        self.error_at(
            self.offset(),
            if is_unclosed { "this quote is never closed".into() } else { format!("expected {what}") },
        )
    }

    /// Passes over punctuation, if it is next.
    pub fn eat(&mut self, punctuation: &str) -> bool {
        self.rest.strip_prefix(punctuation).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    pub fn is_next(self, punctuation: &str) -> bool {
        self.rest.starts_with(punctuation)
    }

    /// Passes over a keyword in any letter case, if it is next.
    pub fn keyword(&mut self, keyword: &str) -> bool {
        let mut ahead = *self;
        let is_next = ahead.try_word().is_some_and(|word| word.is_bare && word.text.eq_ignore_ascii_case(keyword));
        if is_next {
            *self = ahead;
        }
        is_next
    }

    fn try_word(&mut self) -> Option<Word> {
        let (rest, (typed, text)) = spelled(self.rest).ok()?;
        let word = Word { is_bare: typed == text, text, offset: self.offset() };
        self.rest = rest.trim_start();
        Some(word)
    }

    pub fn word(&mut self, what: &str) -> Result<Word, SyntaxError> {
        self.try_word().ok_or_else(|| self.expected(what))
    }

    /// One or more items with commas between them.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), SyntaxError>) -> Result<(), SyntaxError> {
        item(self)?;
        while self.eat(",") {
            item(self)?;
        }
        Ok(())
    }

    /// Any number of items in parentheses. No parentheses are as good as empty ones.
    pub fn arguments(&mut self, item: impl FnMut(&mut Self) -> Result<(), SyntaxError>) -> Result<(), SyntaxError> {
        if self.eat("(") && !self.eat(")") {
            self.list(item)?;
            if !self.eat(")") {
                return Err(self.expected("\",\" or \")\""));
            }
        }
        Ok(())
    }
}
