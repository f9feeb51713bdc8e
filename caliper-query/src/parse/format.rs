//! The FORMAT clause. An argument that is unknown or wrong gets a warning, and costs only itself.

use caliper_format::spelling::hint;
use caliper_format::template;
use caliper_format::text::{leading_number, parse_flag};

use super::tokens::Tokens;
use super::{Parsed, warn};
use crate::{Argument, Format, FormatSpec, PATH, Parameter, Query, formats};

/// The value of a switch that has none is its name.
fn argument((name, parameter): (&str, Parameter), text: &str) -> Result<Argument, String> {
    Ok(match parameter {
        Parameter::Switch => {
            let is_on = parse_flag(text).or(text.eq_ignore_ascii_case(name).then_some(true));
            Argument::Switch(is_on.ok_or_else(|| format!("{name} is true or false, not \"{text}\""))?)
        }
        Parameter::Width => {
            let width = leading_number(text).ok_or_else(|| format!("{name} is a number, not \"{text}\""))?;
            Argument::Width(width as usize)
        }
        Parameter::Attributes if text.is_empty() => return Err(format!("{name} names no attribute")),
        Parameter::Attributes => {
            Argument::Attributes(text.split(',').map(|name| name.trim().replace("prop:nested", PATH)).collect())
        }
        Parameter::Template => Argument::Template(template::parse_line(text)?),
        Parameter::Text => Argument::Text(text.to_owned()),
    })
}

/// The option that an argument is for, and its text. One without a name is for the option at its `position`.
fn option<'a>(
    spec: &FormatSpec,
    (word, value): (&'a str, Option<&'a str>),
    position: usize,
) -> Result<((&'static str, Parameter), &'a str), String> {
    let named = |word: &str| spec.options.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
    let has_only_switches = spec.options.iter().all(|(_, parameter)| *parameter == Parameter::Switch);
    let quoted_pair = || word.split_once('=').and_then(|(name, value)| Some((named(name)?, value)));
    let placed = || Some((spec.options.get(position).filter(|_| !has_only_switches)?, word));
    let found = match (named(word), value) {
        (Some(option), value) => Some((option, value.unwrap_or(word))),
        (None, None) => quoted_pair().or_else(placed),
        (None, Some(_)) => None,
    };
    found.map(|(option, text)| (*option, text)).ok_or_else(|| {
        let hint = hint(word, spec.options.iter().map(|(name, _)| *name));
        format!("the format {} has no option \"{word}\"{hint}", spec.name)
    })
}

pub(super) fn format(tokens: &mut Tokens<'_>, query: &mut Query) -> Parsed<Format> {
    let word = tokens.word("a format, such as table")?;
    let Some(mut format) = Format::named(&word.text) else {
        let hint = hint(&word.text, formats().map(|spec| spec.name));
        return Err(tokens.error_at(word.offset, format!("unknown format \"{}\"{hint}", word.text)));
    };
    let (spec, mut position) = (format.spec, 0);
    spec.create.map_err(|reason| tokens.error_at(word.offset, reason))?;
    tokens.arguments(|tokens| {
        let text = |tokens: &mut Tokens<'_>, signs| tokens.try_word(signs).map(|word| word.text).unwrap_or_default();
        let (offset, word) = (tokens.offset(), text(tokens, "="));
        let value = tokens.eat("=").then(|| text(tokens, ""));
        match option(spec, (&word, value.as_deref()), position).map(|(option, text)| (option, argument(option, text))) {
            Ok(((name, _), Ok(argument))) => _ = format.set(name, argument),
            // Without its line, the format has nothing to print.
            Ok(((_, Parameter::Template), Err(cause))) => return Err(tokens.error_at(offset, cause)),
            Ok((_, Err(cause))) | Err(cause) => warn(query, format!("{cause}, so that is left out")),
        }
        position += 1;
        Ok(())
    })?;
    if spec.options.iter().any(|(name, parameter)| *parameter == Parameter::Template && format.get(name).is_none()) {
        return Err(tokens.expected("a format string, as in format(\"%region%\")"));
    }
    Ok(format)
}
