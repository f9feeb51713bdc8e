//! Text with `%attribute%` fields, as in file names and format strings.

/// Where a value lies in a field that is wider.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Alignment {
    /// None was given. That is to the left, but for the numbers in the library's own lines.
    Natural,
    Left,
    Right,
    Centre,
}

/// A piece of a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    /// Text that stands as it is.
    Text(String),
    /// `%name%`, `%[8]name%` or `%[8r]name%`.
    Field {
        /// The attribute.
        name: String,
        /// The least width.
        width: u16,
        /// The side that the value keeps to.
        alignment: Alignment,
    },
}

/// Splits a template into its pieces. `%%` is a percent sign, and so is a `%` with no partner.
pub fn parse(template: &str) -> Result<Vec<Piece>, String> {
    let mut pieces = Vec::new();
    let mut rest = template;
    while let Some((text, opened)) = rest.split_once('%')
        && let Some((field, after)) = opened.split_once('%')
    {
        pieces.push(Piece::Text(text.to_owned()));
        pieces.push(if field.is_empty() { Piece::Text("%".to_owned()) } else { parse_field(field)? });
        rest = after;
    }
    pieces.push(Piece::Text(rest.to_owned()));
    Ok(pieces)
}

/// [`parse`] for a line of output, whose last field needs no closing `%` if it is one word: `%loop%: %[4]iteration`.
pub fn parse_line(template: &str) -> Result<Vec<Piece>, String> {
    let last = template.rsplit('%').next().unwrap_or_default();
    let is_name = last.starts_with(|first: char| first.is_alphabetic() || first == '[') && !last.contains(' ');
    if is_name && template.matches('%').count() % 2 == 1 { parse(&format!("{template}%")) } else { parse(template) }
}

fn parse_field(field: &str) -> Result<Piece, String> {
    let Some((before, (layout, after))) = field.split_once('[').and_then(|(a, b)| Some((a, b.split_once(']')?))) else {
        return Ok(Piece::Field { name: field.to_owned(), width: 0, alignment: Alignment::Natural });
    };
    let (digits, alignment) = match layout.split_at_checked(layout.len().saturating_sub(1)) {
        Some((digits, "l")) => (digits, Alignment::Left),
        Some((digits, "r")) => (digits, Alignment::Right),
        Some((digits, "c")) => (digits, Alignment::Centre),
        _ => (layout, Alignment::Natural),
    };
    let width = digits.trim().parse().map_err(|_| {
        format!("\"[{layout}]\" in \"%{field}%\" is not a width up to {}, such as [8] or [8r]", u16::MAX)
    })?;
    Ok(Piece::Field { name: [before, after].concat(), width, alignment })
}

impl Alignment {
    /// How many of `spare` columns go before the value, and how many after it.
    pub fn split(self, spare: usize) -> (usize, usize) {
        match self {
            Alignment::Natural | Alignment::Left => (0, spare),
            Alignment::Right => (spare, 0),
            Alignment::Centre => (spare / 2, spare - spare / 2),
        }
    }
}
