//! Numbers with their units, and text in columns and lines of at most [`WIDTH`] cells.

use caliper_format::text::printable;
use caliper_query::width;

use super::names::{abridged, clipped};

pub(super) const WIDTH: usize = 100;
const GAP: &str = "  ";

/// `20,000`.
pub(super) fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    Vec::from_iter(groups).join(",")
}

/// `1 write` or `20,000 writes`.
pub(super) fn counted(number: u64, what: &str) -> String {
    let ending = if what.ends_with('s') { "es" } else { "s" };
    format!("{} {what}{}", count(number), if number == 1 { "" } else { ending })
}

/// How many decimals give three digits.
fn decimals(number: f64) -> usize {
    [9.995, 99.95].into_iter().filter(|limit| number.abs() < *limit).count()
}

/// Any number, with at least three digits unless it is whole.
pub(super) fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || size < 1e-3 && size > 0.0 => format!("{value:.2e}"),
        size if size >= 99.95 || size.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count((size + 0.5) as u64))
        }
        size if size < 1.0 => format!("{value:.3}"),
        _ => format!("{value:.*}", decimals(value)),
    }
}

/// `16.0 MB`. A megabyte is a million bytes.
pub(super) fn bytes(number: u64) -> String {
    let (mut value, mut unit) = (number as f64, None);
    for next in ["kB", "MB", "GB", "TB", "PB", "EB"] {
        if value >= 999.5 {
            (value, unit) = (value / 1000.0, Some(next));
        }
    }
    unit.map_or(format!("{number} B"), |unit| format!("{value:.*} {unit}", decimals(value)))
}

/// Writes times with one unit and one number of decimals, which suit the greatest of them.
pub(super) fn seconds_up_to(greatest: f64) -> impl Fn(f64) -> String + Copy {
    let (factor, unit) = match greatest {
        ..=0.0 | 0.1.. => (1.0, "s"),
        1e-4.. => (1e3, "ms"),
        _ => (1e6, "us"),
    };
    let decimals = [10.0, 100.0, 1000.0].into_iter().filter(|limit| greatest * factor < *limit).count();
    move |time| if time < 1e12 { format!("{:.decimals$} {unit}", time * factor) } else { format!("{time:.2e} s") }
}

pub(super) fn seconds(time: f64) -> String {
    seconds_up_to(time)(time)
}

pub(super) fn or_blank<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

pub(super) fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 { format!("{:.1}%", 100.0 * part / whole) } else { String::new() }
}

/// Appends a sentence, after `first` on its first line and as many spaces on the others.
pub(super) fn push_wrapped(out: &mut String, first: &str, sentence: &str) {
    let mut line = first.to_owned();
    for word in printable(sentence).split(' ').map(|word| clipped(word, WIDTH - first.len())) {
        if line.len() > first.len() && width(line.as_bytes()) + width(word.as_bytes()) > WIDTH {
            *out += line.trim_end();
            out.push('\n');
            line = " ".repeat(first.len());
        }
        line += &(word + " ");
    }
    *out += line.trim_end();
    out.push('\n');
}

/// What a column holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// They are to the right, and never shortened.
    Numbers,
    Text,
    Functions,
}

/// Rows under headings. A column without any value is left out.
pub(super) struct Table {
    columns: Vec<(String, Content)>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<const N: usize>(
        columns: [(&'static str, Content); N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Table {
        let columns = columns.map(|(heading, content)| (heading.to_owned(), content));
        Table::of_lists(columns.into(), rows.into_iter().map(Vec::from).collect())
    }

    /// Each row has a cell for each column.
    pub fn of_lists(columns: Vec<(String, Content)>, rows: Vec<Vec<String>>) -> Table {
        Table { columns, rows }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// By column, with 0 for one that is left out. The widest texts give way until all fit.
    fn widths(&self) -> Vec<usize> {
        let of_column = |(number, (heading, _)): (usize, &(String, _))| {
            let widest = self.rows.iter().map(|row| width(printable(&row[number]).as_bytes())).max().unwrap_or(0);
            if widest == 0 { 0 } else { widest.max(heading.len()).min(WIDTH) }
        };
        let mut widths = Vec::from_iter(self.columns.iter().enumerate().map(of_column));
        let texts = Vec::from_iter((0..widths.len()).filter(|&number| self.columns[number].1 != Content::Numbers));
        while widths.iter().filter(|width| **width > 0).map(|width| width + GAP.len()).sum::<usize>() > WIDTH {
            // The first text names the row, and so keeps more.
            let size = |&number: &usize| widths[number] * if number == texts[0] { 2 } else { 3 };
            let Some(widest) = texts.iter().copied().filter(|&number| widths[number] > 8).max_by_key(size) else {
                break;
            };
            widths[widest] -= 1;
        }
        widths
    }

    pub fn push_to(&self, out: &mut String) {
        let (widths, headings) = (self.widths(), Vec::from_iter(self.columns.iter().map(|column| column.0.clone())));
        let has_headings = headings.iter().any(|heading| !heading.is_empty());
        for row in has_headings.then_some(&headings).into_iter().chain(&self.rows) {
            let mut line = String::new();
            for ((cell, (_, content)), &most) in
                row.iter().zip(&self.columns).zip(&widths).filter(|(_, most)| **most > 0)
            {
                let cell = if *content == Content::Functions { abridged(cell, most) } else { clipped(cell, most) };
                let padding = " ".repeat(most.saturating_sub(width(cell.as_bytes())));
                line.extend(if *content == Content::Numbers { [GAP, &padding, &cell] } else { [GAP, &cell, &padding] });
            }
            *out += line.trim_end();
            out.push('\n');
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_their_units() {
        assert_eq!(
            [8, 999, 1000, 160_000, 999_600, 16_000_000].map(bytes),
            ["8 B", "999 B", "1.00 kB", "160 kB", "1.00 MB", "16.0 MB"]
        );
        assert_eq!(
            [0.0, 2.5e-6, 0.0123, 0.9, 17.0, 4000.4].map(seconds),
            ["0.000 s", "2.500 us", "12.30 ms", "0.900 s", "17.00 s", "4000 s"]
        );
        assert_eq!([0.0, 0.25, -12.345, 1234567.8, 2e-7].map(number), ["0", "0.250", "-12.3", "1,234,568", "2.00e-7"]);
    }
}
