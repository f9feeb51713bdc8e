//! Words and punctuation, and errors that point at them.

use nom::Parser;
use nom::branch::alt;
use nom::character::complete::{anychar, char, none_of, satisfy};
use nom::combinator::{consumed, eof, not, opt};
use nom::multi::{fold_many0, fold_many1};
use nom::sequence::{delimited, preceded, terminated};

use super::SyntaxError;

/// A name, keyword or number.
pub(super) struct Word {
    /// What it spells, without quotes and escapes.
    pub text: String,
    /// Its byte offset in the query.
    pub offset: usize,
    /// Whether it has neither quotes nor escapes, as NOT must.
    pub is_bare: bool,
}

/// A place in a query.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    query: &'a str,
    rest: &'a str,
}

/// What ends a word besides white space, `,;()` and the end of the query. In an argument, no sign compares.
pub(super) const SIGNS: &str = "=<>";

/// A quote that is never closed takes all the rest.
fn spelled<'a>(input: &'a str, signs: &str) -> nom::IResult<&'a str, (&'a str, String), ()> {
    let escaped = || preceded(char('\\'), anychar);
    let append = |mut text: String, character| {
        text.push(character);
        text
    };
    let quoted =
        delimited(char('"'), fold_many0(alt((escaped(), none_of("\"\\"))), String::new, append), opt(char('"')));
    let not_before_equals = terminated(char('!'), not(satisfy(|c| c == '=' && signs.contains(c))));
    let is_plain = |c: char| !c.is_whitespace() && !",;()\"\\!".contains(c) && !signs.contains(c);
    let bare = alt((escaped(), not_before_equals, satisfy(is_plain))).map(String::from);
    let last_backslash = (char('\\'), eof).map(|_| String::new());
    consumed(fold_many1(alt((quoted, bare, last_backslash)), String::new, |text, more| text + &more)).parse(input)
}

/// Whether the last quote is never closed.
pub(super) fn has_open_quote(query: &str) -> bool {
    let (mut characters, mut is_open) = (query.chars(), false);
    while let Some(character) = characters.next() {
        match character {
            '\\' => drop(characters.next()),
            other => is_open ^= other == '"',
        }
    }
    is_open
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
        self.error_at(self.offset(), format!("expected {what}"))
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
        let is_next = ahead.try_word(SIGNS).is_some_and(|word| {
            // Only NOT stands where a name could.
            (word.is_bare || keyword != "not") && word.text.eq_ignore_ascii_case(keyword)
        });
        if is_next {
            *self = ahead;
        }
        is_next
    }

    /// The next word, which one of `signs` can end.
    pub fn try_word(&mut self, signs: &str) -> Option<Word> {
        let (rest, (typed, text)) = spelled(self.rest, signs).ok()?;
        let word = Word { is_bare: typed == text, text, offset: self.offset() };
        self.rest = rest.trim_start();
        Some(word)
    }

    pub fn word(&mut self, what: &str) -> Result<Word, SyntaxError> {
        self.try_word(SIGNS).ok_or_else(|| self.expected(what))
    }

    /// One or more items with commas between them.
    pub fn list(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), SyntaxError>) -> Result<(), SyntaxError> {
        item(self)?;
        while self.eat(",") {
            item(self)?;
        }
        Ok(())
    }

    /// Any number of items with commas between them, of which some may be empty.
    pub fn sparse_list(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<(), SyntaxError>,
    ) -> Result<(), SyntaxError> {
        self.list(
            |tokens| {
                if tokens.is_at_end() || tokens.is_next(",") || tokens.is_next(")") { Ok(()) } else { item(tokens) }
            },
        )
    }

    /// Such a list in parentheses. No parentheses are as good as empty ones.
    pub fn arguments(&mut self, item: impl FnMut(&mut Self) -> Result<(), SyntaxError>) -> Result<(), SyntaxError> {
        if self.eat("(") {
            self.sparse_list(item)?;
            if !self.eat(")") {
                return Err(self.expected("\",\" or \")\""));
            }
        }
        Ok(())
    }
}
