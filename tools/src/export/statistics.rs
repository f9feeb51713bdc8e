//! The number and the lengths of the slices with each name, as rocprofv3 sums them up. Those of samples are no
//! calls, and are left out.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::Result;
use caliper_format::text::printable;
use caliper_query::as_text;

use super::csv::push_texts;
use crate::timeline::{Arguments, Domain, Name, Sink, Track};

/// Of lengths in nanoseconds.
#[derive(Clone, Copy, Debug)]
struct Tally {
    calls: u64,
    total: u128,
    min: u64,
    max: u64,
    /// The sum of the squared distances from the mean.
    spread: f64,
}

impl Tally {
    fn mean(&self) -> f64 {
        self.total as f64 / self.calls as f64
    }

    fn merged(self, other: Tally) -> Tally {
        let (calls, distance) = (self.calls + other.calls, self.mean() - other.mean());
        let spread =
            self.spread + other.spread + distance * distance * self.calls as f64 * other.calls as f64 / calls as f64;
        Tally {
            calls,
            total: self.total + other.total,
            min: self.min.min(other.min),
            max: self.max.max(other.max),
            spread,
        }
    }

    /// The cells after the name, among rows whose totals add up to `whole`.
    fn cells(&self, whole: u128) -> [String; 7] {
        let (percent, variance) =
            (100.0 * self.total as f64 / whole.max(1) as f64, self.spread / (self.calls - 1).max(1) as f64);
        let [calls, total, min, max] =
            [self.calls.into(), self.total, self.min.into(), self.max.into()].map(|number: u128| number.to_string());
        [
            calls,
            total,
            format!("{:.3}", self.mean()),
            format!("{percent:.2}"),
            min,
            max,
            format!("{:.3}", variance.sqrt()),
        ]
    }
}

const COLUMNS: [&str; 8] = ["Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage", "MinNs", "MaxNs", "StdDev"];

/// Names with their tallies.
pub(crate) struct Table(Vec<(String, [String; 7])>);

impl Table {
    /// Rows with one name become one, and the largest total comes first.
    fn new<'a>(rows: impl Iterator<Item = (&'a str, Tally)>) -> Table {
        let mut merged = BTreeMap::<_, Tally>::new();
        for (name, tally) in rows {
            merged.entry(name).and_modify(|known| *known = known.merged(tally)).or_insert(tally);
        }
        let (whole, mut rows) = (merged.values().map(|tally| tally.total).sum(), Vec::from_iter(merged));
        rows.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.total));
        Table(rows.into_iter().map(|(name, tally)| (name.to_owned(), tally.cells(whole))).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn csv(&self) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        push_texts(&mut out, COLUMNS);
        for (name, cells) in &self.0 {
            writeln!(out)?;
            push_texts(&mut out, [&*as_text(name)]);
            write!(out, ",{}", cells.join(","))?;
        }
        writeln!(out)?;
        Ok(out)
    }

    /// For a terminal. The name comes last, so that one of any length or script leaves the numbers in line.
    pub fn text(&self) -> String {
        let headings = COLUMNS[1..].iter().map(|heading| heading.to_string()).collect::<Vec<_>>();
        let rows = || {
            std::iter::once((COLUMNS[0], &headings[..]))
                .chain(self.0.iter().map(|(name, cells)| (name.as_str(), &cells[..])))
        };
        let widths: Vec<_> =
            (0..headings.len()).map(|column| rows().map(|(_, cells)| cells[column].len()).max().unwrap_or(0)).collect();
        let line = |(name, cells): (&str, &[String])| {
            let numbers: String =
                cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$} | ")).collect();
            numbers + &printable(name) + "\n"
        };
        rows().map(line).collect()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Statistics {
    /// By name.
    tallies: Vec<Option<(Domain, String, Option<Tally>)>>,
    /// By track and name: the length so far of a region that a collection window has clipped.
    pieces: BTreeMap<(usize, u32), u64>,
}

impl Statistics {
    fn rows(&self) -> impl Iterator<Item = (Domain, &str, Tally)> {
        self.tallies.iter().flatten().filter_map(|(domain, name, tally)| Some((*domain, name.as_str(), (*tally)?)))
    }

    pub fn of_domain(&self, wanted: Domain) -> Table {
        Table::new(self.rows().filter(|(domain, ..)| *domain == wanted).map(|(_, name, tally)| (name, tally)))
    }

    /// A row for each domain.
    pub fn of_domains(&self) -> Table {
        let titles = Domain::ALL.map(Domain::title);
        Table::new(self.rows().map(|(domain, _, tally)| (titles[domain as usize].as_str(), tally)))
    }

    fn add_call(&mut self, name: u32, length: u64) {
        let one = Tally { calls: 1, total: length.into(), min: length, max: length, spread: 0.0 };
        if let Some((.., tally)) = &mut self.tallies[name as usize] {
            *tally = Some(tally.map_or(one, |tally| tally.merged(one)));
        }
    }
}

fn is_clipped(arguments: Arguments<'_>) -> bool {
    arguments.iter().any(|(name, _)| name == "region.clipped")
}

impl Sink for Statistics {
    fn begin(&mut self, track: &Track, _: u64, name: &Name, arguments: Arguments<'_>) -> Result<()> {
        if !self.pieces.is_empty()
            && !is_clipped(arguments)
            && let Some(length) = self.pieces.remove(&(track.index, name.id))
        {
            self.add_call(name.id, length);
        }
        Ok(())
    }

    fn end(&mut self, track: &Track, [began, time]: [u64; 2], name: &Name, arguments: Arguments<'_>) -> Result<()> {
        if name.domain == Domain::Samples {
            return Ok(());
        }
        self.tallies.resize(self.tallies.len().max(name.id as usize + 1), None);
        self.tallies[name.id as usize].get_or_insert_with(|| (name.domain, name.text.clone(), None));
        let length = time - began + self.pieces.remove(&(track.index, name.id)).unwrap_or(0);
        if is_clipped(arguments) {
            self.pieces.insert((track.index, name.id), length);
        } else {
            self.add_call(name.id, length);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        std::mem::take(&mut self.pieces).into_iter().for_each(|((_, name), length)| self.add_call(name, length));
        Ok(())
    }
}
