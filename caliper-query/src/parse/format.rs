//! The FORMAT clause.

use caliper_format::spelling::hint;
use caliper_format::template;

use super::Parsed;
use super::tokens::{Tokens, Word};
use crate::{FORMATS, Format, Grid, Json, JsonLayout, PATH};

/// The options that were given: the name, and the value or, for a switch, the name again.
struct Options<'a> {
    tokens: Tokens<'a>,
    given: Vec<(&'static str, Word)>,
}

impl Options<'_> {
    fn get(&self, name: &str) -> Option<&Word> {
        self.given.iter().rfind(|(given, _)| *given == name).map(|(_, value)| value)
    }

    fn switch(&self, name: &str) -> Parsed<bool> {
        self.get(name).map_or(Ok(false), |value| match value.text.to_lowercase().as_str() {
            text if text == name || text == "true" => Ok(true),
            "false" => Ok(false),
            _ => Err(self.tokens.error_at(value.offset, format!("{name} is true or false, not \"{}\"", value.text))),
        })
    }

    fn path(&self) -> Vec<String> {
        let listed = self.get("path-attributes").map_or(PATH, |value| &value.text);
        listed.split(',').map(|name| name.trim().replace("prop:nested", PATH)).collect()
    }

    fn grid(&self) -> Parsed<Grid> {
        let width = |value: &Word| match value.text.parse::<isize>() {
            Ok(width) => Ok(width.max(0).unsigned_abs()),
            Err(_) => Err(self.tokens.error_at(value.offset, format!("expected a width, not \"{}\"", value.text))),
        };
        let column_width = self.get("column-width").map(width).transpose()?;
        Ok(Grid { column_width, print_globals: self.switch("print-globals")? })
    }

    fn json(&self) -> Parsed<Json> {
        let mut layout = JsonLayout::Records;
        for (name, named) in
            [("object", JsonLayout::Object), ("records", JsonLayout::Records), ("split", JsonLayout::Split)]
        {
            if self.switch(name)? {
                layout = named;
            }
        }
        let (pretty, quote_all) = (self.switch("pretty")?, self.switch("quote-all")?);
        Ok(Json { layout, pretty, quote_all, separate_nested: self.switch("separate-nested")? })
    }
}

fn options<'a>(tokens: &mut Tokens<'a>, format: &str, known: &[&'static str]) -> Parsed<Options<'a>> {
    let mut given = Vec::new();
    tokens.arguments(|tokens| {
        let word = tokens.word("an option")?;
        let named = known.iter().find(|name| name.eq_ignore_ascii_case(&word.text));
        let has_value = tokens.eat("=");
        let positional = known.get(given.len()).filter(|_| !has_value && format != "json");
        let Some(&name) = named.or(positional) else {
            let hint = hint(&word.text, known.iter().copied());
            return Err(
                tokens.error_at(word.offset, format!("the format {format} has no option \"{}\"{hint}", word.text))
            );
        };
        given.push((name, if has_value { tokens.word("a value")? } else { word }));
        Ok(())
    })?;
    Ok(Options { tokens: *tokens, given })
}

pub(super) fn format(tokens: &mut Tokens<'_>) -> Parsed<Format> {
    let word = tokens.word("a format, such as table")?;
    let Some(&(name, known, _)) = FORMATS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(&word.text)) else {
        let hint = hint(&word.text, FORMATS.iter().map(|(name, ..)| *name));
        return Err(tokens.error_at(word.offset, format!("unknown format \"{}\"{hint}", word.text)));
    };
    let options = options(tokens, name, known)?;
    Ok(match name {
        "cali" => Format::Cali,
        "expand" => Format::Expand,
        "json" => Format::Json(options.json()?),
        "json-split" => Format::JsonSplit,
        "table" => Format::Table(options.grid()?),
        "tree" => Format::Tree { path: options.path(), grid: options.grid()? },
        "csv" => Format::Csv,
        "parquet" if crate::PARQUET.get().is_some() => Format::Parquet,
        "parquet" => return Err(tokens.error_at(word.offset, "only cali-query writes parquet".to_owned())),
        "folded" => Format::Folded { path: options.path() },
        "html" => Format::Html { path: options.path() },
        _ => {
            let line =
                options.get("format").ok_or_else(|| tokens.expected("a format string, as in format(\"%region%\")"))?;
            let pieces = template::parse(&line.text).map_err(|message| tokens.error_at(line.offset, message))?;
            Format::Template { pieces, title: options.get("title").map(|title| title.text.clone()) }
        }
    })
}
