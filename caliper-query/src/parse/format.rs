//! The FORMAT clause.

use caliper_format::spelling::hint;
use caliper_format::template;

use super::Parsed;
use super::tokens::{Tokens, Word};
use crate::{Argument, Format, PATH, Parameter, formats};

/// The value of a switch that has none is its name.
fn argument(tokens: &Tokens<'_>, (name, parameter): (&str, Parameter), value: Word) -> Parsed<Argument> {
    let (text, error) = (value.text, |message| tokens.error_at(value.offset, message));
    Ok(match parameter {
        Parameter::Switch => match text.to_lowercase().as_str() {
            small if small == name || small == "true" => Argument::Switch(true),
            "false" => Argument::Switch(false),
            _ => return Err(error(format!("{name} is true or false, not \"{text}\""))),
        },
        Parameter::Width => match text.parse::<isize>() {
            Ok(width) => Argument::Width(width.max(0).unsigned_abs()),
            Err(_) => return Err(error(format!("expected a width, not \"{text}\""))),
        },
        Parameter::Attributes => {
            Argument::Attributes(text.split(',').map(|name| name.trim().replace("prop:nested", PATH)).collect())
        }
        Parameter::Template => Argument::Template(template::parse(&text).map_err(error)?),
        Parameter::Text => Argument::Text(text),
    })
}

pub(super) fn format(tokens: &mut Tokens<'_>) -> Parsed<Format> {
    let word = tokens.word("a format, such as table")?;
    let Some(mut format) = Format::named(&word.text) else {
        let hint = hint(&word.text, formats().map(|spec| spec.name));
        return Err(tokens.error_at(word.offset, format!("unknown format \"{}\"{hint}", word.text)));
    };
    let (spec, mut count) = (format.spec, 0);
    spec.create.map_err(|reason| tokens.error_at(word.offset, reason))?;
    let has_only_switches = spec.options.iter().all(|(_, parameter)| *parameter == Parameter::Switch);
    tokens.arguments(|tokens| {
        let word = tokens.word("an option")?;
        let named = spec.options.iter().find(|(name, _)| name.eq_ignore_ascii_case(&word.text));
        let has_value = tokens.eat("=");
        let Some(&option) = named.or(spec.options.get(count).filter(|_| !has_value && !has_only_switches)) else {
            let hint = hint(&word.text, spec.options.iter().map(|(name, _)| *name));
            let message = format!("the format {} has no option \"{}\"{hint}", spec.name, word.text);
            return Err(tokens.error_at(word.offset, message));
        };
        let value = if has_value { tokens.word("a value")? } else { word };
        format.set(option.0, argument(tokens, option, value)?);
        count += 1;
        Ok(())
    })?;
    if spec.options.iter().any(|(name, parameter)| *parameter == Parameter::Template && format.get(name).is_none()) {
        return Err(tokens.expected("a format string, as in format(\"%region%\")"));
    }
    Ok(format)
}
