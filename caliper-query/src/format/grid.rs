//! Text in columns, for the table and tree formats. Widths count the cells of a terminal, not bytes.

use caliper_format::template::Alignment;
use caliper_format::text::{printable, push_rounded};
use caliper_format::{Metadata, NodeId, Record};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// How many cells of a terminal a text takes.
#[inline]
pub fn width(text: &[u8]) -> usize {
    if text.is_ascii() { text.len() } else { String::from_utf8_lossy(text).width() }
}

pub(super) fn push_padded(out: &mut Vec<u8>, text: &[u8], least: usize, alignment: Alignment) {
    let (before, after) = alignment.split(least.saturating_sub(width(text)));
    out.resize(out.len() + before, b' ');
    out.extend_from_slice(text);
    out.resize(out.len() + after, b' ');
}

/// The text, with its middle replaced by `~~` if it is wider than `most`.
pub fn shortened(text: &[u8], most: usize) -> std::borrow::Cow<'_, [u8]> {
    fn fitting(characters: impl Iterator<Item = char>, mut room: usize) -> usize {
        let fits =
            |character: &char| room.checked_sub(character.width().unwrap_or(1)).map(|left| room = left).is_some();
        characters.take_while(fits).map(char::len_utf8).sum()
    }
    if width(text) <= most {
        return text.into();
    }
    let characters = String::from_utf8_lossy(text);
    if most < 4 {
        return text[..fitting(characters.chars(), most)].into();
    }
    let (head, tail) = (fitting(characters.chars(), most / 2 - 1), fitting(characters.chars().rev(), most / 2 - 1));
    [&text[..head], b"~~", &text[text.len() - tail..]].concat().into()
}

/// Whether an attribute's values are the names of functions.
pub(super) fn names_functions(attribute: NodeId, metadata: &Metadata) -> bool {
    metadata.attribute(attribute).name.starts_with("source.function#")
}

/// Replaces what the outermost brackets hold by `~`, unless that is as short as the number of a template.
fn emptied(name: &str, [open, close]: [char; 2], most_kept: usize) -> Option<String> {
    let (mut kept, mut depth, mut start) = (String::new(), 0_usize, 0);
    for (place, letter) in name.char_indices() {
        if letter == close && depth == 1 {
            kept.push_str(if place - start > most_kept { "~" } else { &name[start..place] });
        }
        depth -= usize::from(letter == close && depth > 0);
        if depth == 0 {
            kept.push(letter);
            start = place + letter.len_utf8();
        }
        depth += usize::from(letter == open);
    }
    // The bracket of `operator<` is never closed.
    (depth == 0).then_some(kept)
}

/// While a function's name is wider than `most`, takes out its arguments, the `operator()` of lambdas, and the arguments of
/// templates. Its middle, where lambdas and methods differ, can then stay.
pub fn drop_arguments(name: &mut Vec<u8>, most: usize) {
    let steps: [fn(&str) -> Option<String>; 3] = [
        |name| emptied(name, ['(', ')'], 1),
        |name| Some(name.replace("}::operator()", "}").replace(") const", ")")),
        |name| emptied(name, ['<', '>'], 6),
    ];
    for step in steps {
        if let Some(shorter) = (width(name) > most).then(|| step(&String::from_utf8_lossy(name))).flatten() {
            *name = shorter.into_bytes();
        }
    }
}

/// Appends a cell and the space after it.
#[inline]
pub(super) fn push_cell(out: &mut Vec<u8>, text: &[u8], width: usize, is_number: bool) {
    if text.len() <= width && text.is_ascii() {
        let start = out.len() + if is_number { width - text.len() } else { 0 };
        out.resize(out.len() + width + 1, b' ');
        return out[start..][..text.len()].copy_from_slice(text);
    }
    push_padded(out, &shortened(text, width), width, if is_number { Alignment::Right } else { Alignment::Left });
    out.push(b' ');
}

/// The width of a column whose widest text is `widest`. A `limit` of 0 is none.
pub(super) fn column_width(widest: usize, limit: usize) -> usize {
    (if limit > 0 { widest.min(limit) } else { widest }).max(4)
}

/// Appends the run's globals, one to a line.
pub(super) fn push_globals(run: Record<'_>, metadata: &Metadata, out: &mut Vec<u8>) {
    const WIDEST_NAME: usize = 24;
    const WIDEST_TEXT: usize = 52;
    let lines: Vec<_> = (run.entries(metadata))
        .map(|(attribute, value)| {
            let mut text = Vec::new();
            push_rounded(&mut text, value);
            (printable(&metadata.attribute(attribute).name), text, value.value_type().is_number())
        })
        .collect();
    let name_width = lines.iter().map(|(name, ..)| width(name.as_bytes())).max().unwrap_or(0).min(WIDEST_NAME);
    let number_width =
        lines.iter().filter(|(.., is_number)| *is_number).map(|(_, text, _)| text.len()).max().unwrap_or(0);
    for (name, text, is_number) in &lines {
        push_cell(out, name.as_bytes(), name_width, false);
        out.extend_from_slice(b": ");
        if *is_number {
            push_cell(out, text, number_width, true);
        } else {
            out.extend_from_slice(&shortened(text, WIDEST_TEXT));
        }
        out.push(b'\n');
    }
}
