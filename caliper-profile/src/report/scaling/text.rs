//! A report of scaling as text for a terminal.

use std::collections::BTreeSet;
use std::io::{self, Write};

use super::findings::as_percent;
use super::model::{Point, Scaling, Series, Size};
use crate::report::layout::Content::{Functions, Numbers, Text};
use crate::report::layout::{Content, Table, WIDTH, counted, or_blank, push_wrapped, seconds_up_to};
use crate::report::names::clipped;

/// How many sizes have a column in a table of regions. Of more, it has the first and the last ones.
const MOST_COLUMNS: usize = 3;
/// Rows with less than this share of the whole run's time are shown only on request.
const NEGLIGIBLE: f64 = 0.005;

fn as_speedup(speedup: f64) -> String {
    format!("{speedup:.2}")
}

struct Printer<'a> {
    scaling: &'a Scaling,
    top: Option<usize>,
    text: String,
}

impl Scaling {
    /// Writes it for a terminal. With `top`, each table has so many rows, however small they are.
    pub fn write_text(&self, top: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        let mut printer = Printer { scaling: self, top, text: String::new() };
        printer.heading();
        printer.whole();
        printer.efficiencies();
        printer.regions();
        printer.functions();
        printer.text.push('\n');
        self.notes.iter().for_each(|note| push_wrapped(&mut printer.text, "", note));
        out.write_all(printer.text.as_bytes())
    }
}

impl Printer<'_> {
    fn section(&mut self, title: &str, table: Table, hidden: (usize, &str)) {
        if !table.is_empty() {
            self.text.push('\n');
            push_wrapped(&mut self.text, "", title);
            table.push_to(&mut self.text);
            if hidden.0 > 0 {
                self.text += &format!("  and {}\n", counted(hidden.0 as u64, &format!("more {}", hidden.1)));
            }
        }
    }

    /// Writes times in a unit that suits the quickest size.
    fn time(&self) -> impl Fn(Option<f64>) -> String + use<> {
        let least = self.scaling.sizes.iter().filter_map(|size| size.point.time).reduce(f64::min);
        let show = seconds_up_to(least.unwrap_or(0.0));
        // A loss may be negative, and must not be shown as -0.
        move |time| or_blank(time, |time| if show(time.abs()) == show(0.0) { show(0.0) } else { show(time) })
    }

    fn size_label(&self, size: &Size) -> String {
        clipped(&self.scaling.size_name(size), 30)
    }

    fn heading(&mut self) {
        let Scaling { command, sizes, warnings, findings, .. } = self.scaling;
        self.text += &or_blank(command.as_ref(), |command| clipped(command, WIDTH) + "\n");
        let runs = counted(sizes.iter().map(|size| size.runs.len() as u64).sum(), "run");
        push_wrapped(&mut self.text, "", &format!("{}: {} sizes, {runs}", self.scaling.title(), sizes.len()));
        self.text += if warnings.is_empty() { "" } else { "\n" };
        warnings.iter().for_each(|warning| push_wrapped(&mut self.text, "Warning: ", warning));
        self.text += if findings.is_empty() { "" } else { "\nFindings\n" };
        for (finding, number) in findings.iter().zip(1..) {
            push_wrapped(&mut self.text, &format!("  {number}. "), &finding.text);
        }
    }

    fn whole(&mut self) {
        const LONGEST_BAR: f64 = 20.0;
        let (sizes, time) = (&self.scaling.sizes, self.time());
        let has_repeats = sizes.iter().any(|size| size.runs.len() > 1);
        let most = sizes.iter().flat_map(|size| [size.point.speedup, size.ideal_speedup]).flatten().fold(1.0, f64::max);
        let length = |speedup: Option<f64>| (LONGEST_BAR * speedup.unwrap_or(0.0) / most + 0.5) as usize;
        let rows = sizes.iter().map(|size| {
            let Point { least, greatest, speedup, efficiency, lost, .. } = size.point;
            let spread = (size.runs.len() > 1).then(|| format!("{} to {}", time(least), time(greatest)));
            let short = length(size.ideal_speedup).saturating_sub(length(speedup));
            [
                self.size_label(size),
                or_blank(has_repeats.then_some(size.runs.len()), |count| count.to_string()),
                time(size.point.time),
                spread.filter(|_| least.is_some()).unwrap_or_default(),
                or_blank(speedup, as_speedup),
                or_blank(efficiency, as_percent),
                time(lost),
                "#".repeat(length(speedup)) + &".".repeat(short),
            ]
        });
        let [runs, total, range, speedup, efficiency, lost] =
            ["Runs", "Time", "Range", "Speed-up", "Efficiency", "Lost"].map(|name| (name, Numbers));
        let bar = if sizes[0].value.is_some() { "# reached, . ideal" } else { "" };
        let table = Table::new([("Size", Text), runs, total, range, speedup, efficiency, lost, (bar, Text)], rows);
        let what = if self.scaling.elapsed { "elapsed time" } else { "time in regions" };
        self.section(
            &format!("The whole run ({what}{})", if has_repeats { ", mean of the runs" } else { "" }),
            table,
            (0, ""),
        );
    }

    fn efficiencies(&mut self) {
        let rows = self.scaling.sizes.iter().filter(|size| size.point.parallel_efficiency.is_some()).map(|size| {
            let Point { load_balance, communication_efficiency, parallel_efficiency, .. } = size.point;
            let [balance, communication, parallel] =
                [load_balance, communication_efficiency, parallel_efficiency].map(|share| or_blank(share, as_percent));
            [self.size_label(size), balance, communication, parallel]
        });
        let [balance, communication, parallel] =
            ["Load balance", "Communication efficiency", "Parallel efficiency"].map(|name| (name, Numbers));
        let table = Table::new([("Size", Text), balance, communication, parallel], rows);
        self.section("Between the ranks (from MPI_Init to MPI_Finalize)", table, (0, ""));
    }

    /// Each row has its times by size, its figures at the greatest size, and its name.
    fn table(&self, rows: &[(&Series, String)], names: (&str, Content)) -> Table {
        let (sizes, time) = (&self.scaling.sizes, self.time());
        let shown = Vec::from_iter((0..sizes.len()).filter(|size| *size == 0 || size + MOST_COLUMNS > sizes.len()));
        let has_inner = rows.iter().any(|(series, _)| series.depth > 0);
        let row = |(series, name): &(&Series, String)| {
            let Point { speedup, efficiency, lost, self_lost, .. } = series.last();
            let figures = [
                or_blank(speedup, as_speedup),
                or_blank(efficiency, as_percent),
                time(lost),
                time(self_lost.filter(|_| has_inner)),
            ];
            shown.iter().map(|&size| time(series.sizes[size].time)).chain(figures).chain([name.clone()]).collect()
        };
        let heading = |size: &Size| {
            Some(self.size_label(size)).filter(|name| name.len() <= 10).unwrap_or(clipped(&size.label, 10))
        };
        let times = shown.iter().map(|&size| heading(&sizes[size]));
        let numbers = times.chain(["Speed-up", "Efficiency", "Lost", "By itself"].map(str::to_owned));
        let columns = numbers.map(|name| (name, Numbers)).chain([(names.0.to_owned(), names.1)]);
        Table::of_lists(columns.collect(), rows.iter().map(row).collect())
    }

    fn least(&self) -> f64 {
        if self.top.is_some() { 0.0 } else { NEGLIGIBLE * self.scaling.last().point.time.unwrap_or(0.0) }
    }

    /// Those that lose the most by themselves, and then the greatest.
    fn ranked(&self, list: &[Series]) -> Vec<usize> {
        let time = |&number: &usize| list[number].sizes.iter().rev().find_map(|point| point.time).unwrap_or(0.0);
        let mut greatest = Vec::from_iter((0..list.len()).filter(|number| time(number) >= self.least()));
        greatest.sort_by(|one, other| time(other).total_cmp(&time(one)));
        let losers = Scaling::losers(list, self.least()).into_iter().take(self.top.unwrap_or(10).div_ceil(3) * 2);
        losers.chain(greatest).collect()
    }

    fn basis(&self, list: &[Series]) -> String {
        let has_ranks = self.scaling.sizes.iter().any(|size| size.ranks > 1);
        let inner = || list.iter().filter(|series| series.name != caliper_query::NO_REGION);
        let ranks = match (inner().all(|one| one.slowest_rank), inner().any(|one| one.slowest_rank)) {
            _ if !has_ranks => "",
            (true, _) => " on the slowest rank",
            (_, true) => " on the slowest rank, or else the mean of the ranks",
            _ => ", mean of the ranks",
        };
        format!("time{ranks}; speed-up and loss at {}", self.size_label(self.scaling.last()))
    }

    fn regions(&mut self) {
        const DEEPEST_INDENT: usize = 8;
        let regions = &self.scaling.regions;
        let (mut parents, mut path) = (Vec::new(), Vec::new());
        for (number, region) in regions.iter().enumerate() {
            path.truncate(region.depth);
            parents.push(path.last().copied());
            path.push(number);
        }
        // Each is shown with those around it, or in a deep tree with the nearest of them.
        let mut shown = BTreeSet::<usize>::new();
        for region in self.ranked(regions) {
            if shown.len() < self.top.unwrap_or(15) {
                shown.extend(std::iter::successors(Some(region), |&inner| parents[inner]).take(DEEPEST_INDENT + 1));
            }
        }
        let indent = if shown.iter().any(|&number| regions[number].depth > 3) { " " } else { "  " };
        let named = |&number: &usize| {
            let region = &regions[number];
            (region, indent.repeat(region.depth.min(DEEPEST_INDENT)) + &region.name)
        };
        let table = self.table(&Vec::from_iter(shown.iter().map(named)), ("Region", Text));
        self.section(&format!("Regions ({})", self.basis(regions)), table, (regions.len() - shown.len(), "region"));
    }

    fn functions(&mut self) {
        let (functions, mut shown) = (&self.scaling.functions, BTreeSet::new());
        for function in self.ranked(functions) {
            shown.extend((shown.len() < self.top.unwrap_or(10)).then_some(function));
        }
        let named = |&number: &usize| (&functions[number], functions[number].name.clone());
        let table = self.table(&Vec::from_iter(shown.iter().map(named)), ("Function", Functions));
        let title = format!("Functions (own {})", self.basis(functions));
        self.section(&title, table, (functions.len() - shown.len(), "function"));
    }
}
