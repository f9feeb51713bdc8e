//! The grammar of CalQL. Clauses come in any order and may be repeated, which is how option specs add to a query.
//!
//! An error turns a report off. So what LLNL Caliper lets through is no error, but at most one of the query's warnings.

mod format;
mod tokens;

use std::fmt;
use std::str::FromStr;

use caliper_format::spelling::hint;
use caliper_format::text::{floor_char_boundary, leading_number, printable};
use tokens::{Tokens, Word};
use unicode_width::UnicodeWidthStr;

use crate::{
    AGGREGATIONS, Aggregation, COMPUTATIONS, Comparison, Computation, Condition, Let, Order, PATH, Query, Selected,
    Signature,
};

/// The longest query, in bytes.
const LONGEST: usize = 1 << 18;

/// Why a text is not a query. It displays as the message, the line around the place, and a caret under that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct SyntaxError {
    /// The cause.
    pub message: String,
    /// The text.
    pub query: String,
    /// The place, in bytes.
    pub offset: usize,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// The bytes that are shown on each side.
        const AROUND: usize = 200;
        let (before, after) = self.query.split_at(self.offset);
        let before = before.rsplit('\n').next().unwrap_or_default();
        let after = after.lines().next().unwrap_or_default();
        let (start, end) =
            (floor_char_boundary(before, before.len().saturating_sub(AROUND)), floor_char_boundary(after, AROUND));
        let cut = |is_cut| if is_cut { "..." } else { "" };
        let [before, after] = [[cut(start > 0), &before[start..]], [&after[..end], cut(end < after.len())]]
            .map(|parts| printable(&parts.concat().replace('\t', " ")).into_owned());
        write!(formatter, "{}\n  {before}{after}\n  {}^", printable(&self.message), " ".repeat(before.width()))
    }
}

type Parsed<T> = Result<T, SyntaxError>;
type Clause = fn(&mut Tokens<'_>, &mut Query) -> Parsed<()>;

const CLAUSES: [(&str, Clause); 8] = [
    ("let", |tokens, query| list(tokens, query, computation)),
    ("select", |tokens, query| list(tokens, query, selection)),
    ("aggregate", aggregations),
    ("where", conditions),
    ("group", grouping),
    ("order", ordering),
    ("limit", limit),
    ("format", |tokens, query| format::format(tokens, query).map(|format| query.format = Some(format))),
];

impl FromStr for Query {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Query> {
        if text.len() > LONGEST {
            return Err(Tokens::new("").error_at(0, format!("the query is longer than {LONGEST} bytes")));
        }
        let (mut tokens, mut query) = (Tokens::new(text), Query::default());
        if tokens::has_open_quote(text) {
            warn(&mut query, "a quote is never closed, so it takes the rest of the query".to_owned());
        }
        while !tokens.is_at_end() {
            if let Some((_, clause)) = CLAUSES.iter().find(|(keyword, _)| tokens.keyword(keyword)) {
                checked(&mut tokens, &mut query, *clause)?;
            } else if !tokens.eat(";") && !tokens.keyword("") {
                let word = tokens.word("a clause, such as SELECT or WHERE")?;
                let hint = hint(&word.text, CLAUSES.map(|(keyword, _)| keyword));
                return Err(
                    tokens.error_at(word.offset, format!("expected a comma or a clause, not \"{}\"{hint}", word.text))
                );
            }
        }
        Ok(query)
    }
}

fn warn(query: &mut Query, warning: String) {
    const MOST: usize = 20;
    if query.warnings.len() < MOST && !query.warnings.contains(&warning) {
        query.warnings.push(warning);
    }
}

/// Adds a list such as `count(),sum(x)` to a query's aggregations.
pub fn parse_aggregations(text: &str, query: &mut Query) -> Parsed<()> {
    let mut tokens = Tokens::new(text);
    aggregations(&mut tokens, query)?;
    if tokens.is_at_end() { Ok(()) } else { Err(tokens.expected("a comma")) }
}

/// Parses a part of the query, and stops there if that makes it too large.
fn checked(tokens: &mut Tokens<'_>, query: &mut Query, part: Clause) -> Parsed<()> {
    let start = tokens.offset();
    part(tokens, query)?;
    query.check_size().map_err(|message| tokens.error_at(start, message))
}

fn list(tokens: &mut Tokens<'_>, query: &mut Query, item: Clause) -> Parsed<()> {
    tokens.list(|tokens| checked(tokens, query, item))
}

fn attribute_name(word: Word) -> String {
    if word.text == "prop:nested" { PATH.to_owned() } else { word.text }
}

/// The arguments of a call, checked against the function's signature: what it means, its attributes and its factor.
fn call<T: Copy>(
    tokens: &mut Tokens<'_>,
    name: &Word,
    functions: &[Signature<T>],
    query: &mut Query,
) -> Parsed<(T, Vec<String>, f64)> {
    let Some(function) = functions.iter().find(|function| function.name.eq_ignore_ascii_case(&name.text)) else {
        let hint = hint(&name.text, functions.iter().map(|function| function.name));
        return Err(tokens.error_at(name.offset, format!("unknown operator \"{}\"{hint}", name.text)));
    };
    let mut inputs = Vec::new();
    tokens.arguments(|tokens| {
        tokens.try_word("").map(|word| inputs.push(word)).ok_or_else(|| tokens.expected("an argument"))
    })?;
    let factors = inputs.split_off(inputs.len().min(*function.inputs.end()));
    if !function.inputs.contains(&inputs.len()) || !function.factors.contains(&factors.len()) {
        let usage = format!("{}({})", function.name, function.parameters);
        return Err(tokens.error_at(name.offset, format!("wrong number of arguments: the operator is {usage}")));
    }
    let number = |word: &Word| {
        let factor = leading_number(&word.text);
        if let Some(factor) = factor.filter(|&factor| word.text.parse() != Ok(factor)) {
            warn(query, format!("\"{}\" in {} is taken as {factor:?}", word.text, function.name));
        }
        factor.ok_or_else(|| tokens.error_at(word.offset, format!("expected a number, not \"{}\"", word.text)))
    };
    let factor = factors.first().map_or(Ok(1.0), number)?;
    Ok((function.meaning, inputs.into_iter().map(attribute_name).collect(), factor))
}

/// Adds the aggregation that starts with `name`, and returns the name of its result.
fn aggregation(tokens: &mut Tokens<'_>, name: &Word, query: &mut Query) -> Parsed<String> {
    let (operator, inputs, factor) = call(tokens, name, &AGGREGATIONS, query)?;
    Ok(query.aggregate(Aggregation { operator, result: operator.result_name(&inputs), inputs, factor }))
}

fn aggregations(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    list(tokens, query, |tokens, query| {
        let name = tokens.word("an operator, such as count()")?;
        aggregation(tokens, &name, query).map(drop)
    })
}

/// An attribute, or an aggregation that stands for its result.
fn column(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<String> {
    let name = tokens.word("an attribute or an operator")?;
    if tokens.is_next("(") { aggregation(tokens, &name, query) } else { Ok(attribute_name(name)) }
}

fn selection(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    let name = (!tokens.eat("*")).then(|| column(tokens, query)).transpose()?;
    let mut after = |keyword, signs, what| {
        let word = tokens.keyword(keyword).then(|| tokens.try_word(signs).ok_or_else(|| tokens.expected(what)));
        word.map(|word| word.map(|word| word.text)).transpose()
    };
    let (alias, unit) = (after("as", tokens::SIGNS, "a name for the column")?, after("unit", "=", "a unit")?);
    let Some(name) = name else {
        query.select_all = true;
        if alias.is_some() || unit.is_some() {
            warn(query, "AS and UNIT have no effect on *".to_owned());
        }
        return Ok(());
    };
    let selected = Selected { name, alias, unit };
    if !query.selected.contains(&selected) {
        query.selected.push(selected);
    }
    Ok(())
}

fn computation(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    let target = tokens.word("a name for the new attribute")?;
    if query.is_computed(&target.text) {
        return Err(tokens.error_at(target.offset, format!("\"{}\" is defined twice", target.text)));
    }
    if !tokens.eat("=") {
        return Err(tokens.expected("\"=\""));
    }
    let name = tokens.word("an operator, such as scale")?;
    let (computation, inputs, factor) = call(tokens, &name, &COMPUTATIONS, query)?;
    let condition = tokens.keyword("if").then(|| condition(tokens)).transpose()?;
    if computation == Computation::Truncate && factor == 0.0 {
        warn(query, format!("the step of truncate cannot be 0, so \"{}\" is left out", target.text));
        return Ok(());
    }
    query.lets.push(Let { target: target.text, computation, inputs, factor, condition });
    Ok(())
}

fn condition(tokens: &mut Tokens<'_>) -> Parsed<Condition> {
    const SIGNS: [(&str, Comparison); 7] = [
        ("!=", Comparison::Equal),
        ("==", Comparison::Equal),
        ("=", Comparison::Equal),
        ("<=", Comparison::LessOrEqual),
        ("<", Comparison::Less),
        (">=", Comparison::GreaterOrEqual),
        (">", Comparison::Greater),
    ];
    let negated = tokens.keyword("not");
    let name = attribute_name(tokens.word("an attribute")?);
    Ok(match SIGNS.into_iter().find(|(sign, _)| tokens.eat(sign)) {
        Some((sign, comparison)) => {
            Condition { negated: negated != (sign == "!="), name, comparison, value: tokens.word("a value")?.text }
        }
        None => Condition { negated, name, comparison: Comparison::Exists, value: String::new() },
    })
}

fn conditions(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    loop {
        query.conditions.push(condition(tokens)?);
        if !tokens.eat(",") && !tokens.keyword("and") {
            return Ok(());
        }
    }
}

fn by(tokens: &mut Tokens<'_>) -> Parsed<()> {
    if tokens.keyword("by") { Ok(()) } else { Err(tokens.expected("BY")) }
}

fn grouping(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    by(tokens)?;
    tokens.sparse_list(|tokens| {
        tokens.word("an attribute").map(|word| query.group_by.get_or_insert_default().push(attribute_name(word)))
    })
}

fn ordering(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    by(tokens)?;
    list(tokens, query, |tokens, query| {
        let name = column(tokens, query)?;
        query.order.push(Order { name, descending: !tokens.keyword("asc") && tokens.keyword("desc") });
        Ok(())
    })
}

fn limit(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<()> {
    const WHAT: &str = "a number of records";
    let word = tokens.word(WHAT)?;
    query.limit = Some(word.text.parse().map_err(|_| tokens.error_at(word.offset, format!("expected {WHAT}")))?);
    Ok(())
}
