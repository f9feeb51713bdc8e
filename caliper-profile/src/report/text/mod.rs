//! A report as text for a terminal. It has only the greatest of each list, and no section that would be empty.

mod rank_waits;
mod ranks;
mod resources;

use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::measure::Measure;
use caliper_query::NO_REGION;

use super::layout::Content::{Functions, Numbers, Text};
use super::layout::{Table, WIDTH, bytes, counted, number, or_blank, percent, push_wrapped, seconds, seconds_up_to};
use super::names::{clipped, file_name, is_placeless, plain};
use super::{Function, Region, Report};
use crate::overview::Part;

/// Rows with less than this share of their section's whole are shown only on request.
const NEGLIGIBLE: f64 = 0.005;

fn innermost(region: &[String]) -> String {
    region.last().cloned().unwrap_or_default()
}

struct Printer<'a> {
    report: &'a Report,
    /// The most rows of a main table. The others have half as many.
    top: usize,
    negligible: f64,
    text: String,
}

impl Report {
    /// Writes it for a terminal, on a screen or two.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_text_with(None, out)
    }

    /// The same. With `top`, each main table has so many rows, however small they are.
    pub fn write_text_with(&self, top: Option<usize>, out: &mut dyn Write) -> io::Result<()> {
        /// Two screens. The tables get shorter until the text fits.
        const MOST_LINES: usize = 100;
        let mut text = Printer::print(self, top.unwrap_or(10), if top.is_some() { 0.0 } else { NEGLIGIBLE });
        for fewer in [8, 6, 4] {
            if top.is_none() && text.lines().count() > MOST_LINES {
                text = Printer::print(self, fewer, NEGLIGIBLE);
            }
        }
        out.write_all(text.trim_start_matches('\n').as_bytes())
    }
}

impl Printer<'_> {
    fn print(report: &Report, top: usize, negligible: f64) -> String {
        let mut printer = Printer { report, top, negligible, text: String::new() };
        printer.heading();
        printer.time();
        printer.waits();
        printer.rank_waits();
        printer.ranks();
        printer.regions();
        printer.functions();
        printer.lines();
        printer.kernels();
        printer.metrics();
        printer.processes();
        printer.memory();
        printer.files();
        printer.text += if report.notes.is_empty() { "" } else { "\n" };
        report.notes.iter().for_each(|note| push_wrapped(&mut printer.text, "", note));
        printer.text
    }

    fn few(&self) -> usize {
        self.top.div_ceil(2)
    }

    /// What a row must have to be shown. Where all are small, the greatest are shown all the same.
    fn least(&self, greatest: Option<f64>, whole: f64) -> f64 {
        (self.negligible * whole).min(greatest.unwrap_or(0.0) / 2.0)
    }

    fn process_count(&self) -> u64 {
        let others = self.report.processes.iter().filter(|process| process.rank.is_none());
        let has_ranks = self.report.processes.iter().any(|process| process.rank.is_some());
        others.fold(has_ranks.into(), |sum, process| sum.saturating_add(process.count))
    }

    /// `mean of 4 ranks and 2 runs`, or nothing for one of each.
    fn mean(&self, has_ranks: bool) -> String {
        let counts = [(if has_ranks { self.report.rank_count } else { 1 }, "rank"), (self.report.run_count, "run")];
        let several =
            counts.into_iter().filter(|(number, _)| *number > 1).map(|(number, what)| counted(number as u64, what));
        or_blank(several.reduce(|ranks, runs| format!("{ranks} and {runs}")), |what| format!("mean of {what}"))
    }

    /// What a time of regions or functions is of.
    fn sum(&self) -> String {
        let sum = if self.process_count() > 1 { "sum over threads and processes" } else { "sum over threads" };
        [sum, &self.mean(true)].join(", ").trim_end_matches(", ").to_owned()
    }

    /// `hidden` says how many rows of what are left out.
    fn section(&mut self, title: &str, basis: &str, table: Table, hidden: (usize, &str)) {
        if !table.is_empty() {
            let title = if basis.is_empty() { title.to_owned() } else { format!("{title} ({basis})") };
            self.text.push('\n');
            push_wrapped(&mut self.text, "", &title);
            table.push_to(&mut self.text);
            if hidden.0 > 0 {
                self.text += &format!("  and {}\n", counted(hidden.0 as u64, &format!("more {}", hidden.1)));
            }
        }
    }

    fn heading(&mut self) {
        let Report { command, elapsed, cpu, rank_count, run_count, processes, warnings, findings, .. } = self.report;
        self.text += &or_blank(command.as_ref(), |command| clipped(command, WIDTH) + "\n");
        let each = if *rank_count > 1 { " per rank" } else { "" };
        let memory = processes.iter().filter_map(|process| process.memory).max();
        let largest = if processes.len() > 1 { "greatest " } else { "" };
        let figures = [
            (*run_count > 1).then(|| self.mean(false).replacen('m', "M", 1)),
            (*rank_count > 1).then(|| counted(*rank_count as u64, "rank")),
            elapsed.map(|time| format!("{} elapsed", seconds(time))),
            cpu.map(|time| format!("{} of CPU time{each}", seconds(time))),
            memory.map(|memory| format!("{largest}peak RSS {}", bytes(memory))),
        ];
        if let Some(line) = figures.into_iter().flatten().reduce(|line, figure| format!("{line}, {figure}")) {
            push_wrapped(&mut self.text, "", &line);
        }
        self.text += if warnings.is_empty() { "" } else { "\n" };
        warnings.iter().for_each(|warning| push_wrapped(&mut self.text, "Warning: ", warning));
        self.text += if findings.is_empty() { "" } else { "\nFindings\n" };
        for (finding, number) in findings.iter().zip(1..) {
            push_wrapped(&mut self.text, &format!("  {number}. "), &finding.text);
        }
    }

    fn time(&mut self) {
        const LABELS: [&str; 5] = ["Computing", "In MPI", "In I/O", "Blocked otherwise", "Waiting for a CPU"];
        const LONGEST_BAR: f64 = 50.0;
        let Some((time, whole)) = self.report.time.zip(self.report.whole_time()).filter(|(_, whole)| *whole > 0.0)
        else {
            return;
        };
        let mut parts =
            Vec::from_iter(LABELS.into_iter().zip(Part::ALL).filter_map(|(label, part)| Some((label, time.of(part)?))));
        let (title, basis) = if time.compute.is_some() {
            parts.retain(|(label, time)| *time > 0.0 || *label != LABELS[Part::Mpi as usize]);
            ("Where the elapsed time went", self.mean(true))
        } else {
            parts.push(("All else", (whole - parts.iter().map(|(_, time)| time).sum::<f64>()).max(0.0)));
            ("Where the time went", self.sum())
        };
        let rows = parts.into_iter().map(|(label, time)| {
            let bar = "#".repeat((LONGEST_BAR * (time / whole).min(1.0) + 0.5) as usize);
            [label.to_owned(), seconds_up_to(whole)(time), percent(time, whole), bar]
        });
        self.section(title, &basis, Table::new([("", Text), ("", Numbers), ("", Numbers), ("", Text)], rows), (0, ""));
    }

    fn waits(&mut self) {
        let (waits, whole) = (&self.report.waits, self.report.whole_time().unwrap_or(0.0));
        let shown = waits.iter().take(self.few()).filter(|wait| wait.time >= 2.0 * self.negligible * whole);
        let rows = shown.filter(|wait| wait.call.is_some() || !wait.region.is_empty()).map(|wait| {
            let state = [("mpi", "MPI"), ("io", "I/O")].into_iter().find(|(part, _)| *part == wait.part);
            let [call, function] = [&wait.call, &wait.function].map(|name| name.clone().unwrap_or_default());
            let state = state.map_or(wait.part, |(_, state)| state).to_owned();
            [seconds_up_to(whole)(wait.time), state, call, function, innermost(&wait.region)]
        });
        let columns = [("Time", Numbers), ("State", Text), ("Call", Functions), ("From", Functions), ("Region", Text)];
        self.section("Where it waited", &self.sum(), Table::new(columns, rows), (0, ""));
    }

    fn regions(&mut self) {
        const DEEPEST_INDENT: usize = 12;
        let Report { regions, region_time, elapsed, .. } = self.report;
        let outside = region_time.as_ref().and_then(|time| time.outside);
        let whole =
            region_time.as_ref().map_or(0.0, |time| (time.inside + outside.unwrap_or(0.0)).max(elapsed.unwrap_or(0.0)));
        // No region has more than the one around it, which comes first. So those that are shown make a tree.
        let total = |&number: &usize| regions[number].total.unwrap_or(0.0);
        let mut shown = Vec::from_iter(0..regions.len());
        shown.sort_by(|one, other| total(other).total_cmp(&total(one)));
        let most = self.top.saturating_add(self.few());
        if shown.len() > most {
            shown.truncate(most);
            shown.retain(|number| total(number) >= self.negligible * whole || whole == 0.0);
        }
        shown.sort();
        let time = |time| or_blank(time, seconds_up_to(whole));
        let row = |Region { name, depth, own, total, greatest_total, calls, .. }: &Region| {
            let (share, indent) =
                (or_blank(*total, |total| percent(total, whole)), "  ".repeat(DEEPEST_INDENT.min(*depth)));
            [time(*total), share, time(*own), time(*greatest_total), or_blank(*calls, number), indent + name]
        };
        let outside =
            outside.filter(|outside| !regions.is_empty() && *outside > self.negligible * whole).map(|outside| {
                [
                    time(Some(outside)),
                    percent(outside, whole),
                    time(Some(outside)),
                    "".into(),
                    "".into(),
                    NO_REGION.into(),
                ]
            });
        let rows = shown.iter().map(|&number| row(&regions[number])).chain(outside);
        let [total, share, own, greatest, calls] =
            ["Total", "Share", "Self", "Slowest rank", "Calls"].map(|name| (name, Numbers));
        let source = |sampled| if sampled { "from samples" } else { "by the clock" };
        let basis = or_blank(region_time.as_ref(), |time| format!("{}, {}", source(time.sampled), self.sum()));
        let table = Table::new([total, share, own, greatest, calls, ("Region", Text)], rows);
        self.section("Regions", &basis, table, (regions.len() - shown.len(), "region"));
    }

    /// Those with the most time of their own, and then a few in which the time parts ways.
    fn chosen_functions(&self, whole: f64) -> Vec<&Function> {
        let functions = &self.report.functions;
        let least = self.least(functions.first().map(|one| one.own), whole);
        let mut shown = Vec::from_iter(functions.iter().take(self.top).filter(|one| one.own > least));
        let mut greatest_callee = BTreeMap::<&str, f64>::new();
        for caller in functions.iter().flat_map(|function| &function.callers) {
            let known = greatest_callee.entry(&caller.name).or_default();
            *known = known.max(caller.time);
        }
        let total = |function: &Function| function.total.unwrap_or(0.0);
        let branches = |one: &&Function| {
            !is_placeless(&one.name) && greatest_callee.get(&*one.name).is_some_and(|most| *most < 0.9 * total(one))
        };
        let mut outer =
            Vec::from_iter(functions[shown.len()..].iter().filter(|one| total(one) >= 0.1 * whole).filter(branches));
        outer.sort_by(|one, other| total(other).total_cmp(&total(one)));
        shown.extend(outer.into_iter().take(self.top.div_ceil(4)));
        shown
    }

    fn functions(&mut self) {
        let Some(samples) = &self.report.samples else { return };
        let (whole, time) = (samples.total, seconds_up_to(samples.total));
        let (shown, mut rows) = (self.chosen_functions(whole), Vec::new());
        for Function { name, own, total, callers, symbols, .. } in &shown {
            let caller = or_blank(callers.first().zip(*total), |(caller, total)| match 100.0 * caller.time / total {
                99.5.. => caller.name.clone(),
                share => format!("{} {share:.0}%", caller.name),
            });
            rows.push([time(*own), percent(*own, whole), or_blank(*total, time), name.clone(), caller]);
            // Overloads and namesakes are different code.
            let large = Vec::from_iter(symbols.iter().take(3).filter(|symbol| symbol.time >= 0.02 * whole));
            for symbol in large.iter().filter(|_| large.len() > 1) {
                rows.push([
                    time(symbol.time),
                    percent(symbol.time, whole),
                    "".into(),
                    format!("- {}", symbol.name),
                    "".into(),
                ]);
            }
        }
        let columns = [
            ("Self", Numbers),
            ("Share", Numbers),
            ("Total", Numbers),
            ("Function", Functions),
            ("Main caller", Functions),
        ];
        let basis = format!("{}, {}", if samples.cpu_time { "CPU time" } else { "running or waiting" }, self.sum());
        let hidden = self.report.functions.len() - shown.len();
        self.section("Functions", &basis, Table::new(columns, rows), (hidden, "function"));
    }

    fn lines(&mut self) {
        let whole = self.report.samples.as_ref().map_or(0.0, |samples| samples.total);
        let all = self.report.functions.iter().flat_map(|one| one.lines.iter().map(move |line| (line, &one.name)));
        let mut lines = Vec::from_iter(all.filter(|(line, _)| line.time >= 2.0 * self.negligible * whole));
        lines.sort_by(|one, other| other.0.time.total_cmp(&one.0.time));
        let rows = lines.into_iter().take(self.few()).map(|(line, function)| {
            [
                seconds_up_to(whole)(line.time),
                percent(line.time, whole),
                file_name(&line.name).to_owned(),
                function.clone(),
            ]
        });
        let table = Table::new([("Self", Numbers), ("Share", Numbers), ("Line", Text), ("Function", Functions)], rows);
        self.section("Hottest lines", "as the functions", table, (0, ""));
    }

    fn kernels(&mut self) {
        let kernels = &self.report.kernels;
        let whole = kernels.iter().map(|kernel| kernel.time).sum();
        let rows = kernels
            .iter()
            .take(self.top)
            .map(|one| [seconds_up_to(whole)(one.time), percent(one.time, whole), plain(&one.name)]);
        let table = Table::new([("Time", Numbers), ("Share", Numbers), ("Kernel", Functions)], rows);
        self.section("Kernels on the GPU", &self.mean(true), table, (kernels.len().saturating_sub(self.top), "kernel"));
    }

    fn metrics(&mut self) {
        let metrics = &self.report.metrics;
        let rows = metrics.iter().take(self.top).map(|metric| {
            let show = |value: f64| match metric.unit.as_deref() {
                Some(Measure::SECONDS) if value >= 0.0 => seconds(value),
                Some("Byte" | "byte" | "bytes") if value >= 0.0 => bytes(super::rows::whole(value)),
                Some(unit) => format!("{} {}", number(value), clipped(unit, 8)),
                None => number(value),
            };
            let region = metric.greatest_in.last().map_or(NO_REGION, String::as_str).to_owned();
            let (most, region) = if self.report.regions.is_empty() && metric.value.is_some() {
                Default::default()
            } else {
                (show(metric.greatest), region)
            };
            [metric.name.clone(), or_blank(metric.value, show), metric.meaning.clone(), most, region]
        });
        let columns = [("Metric", Text), ("Whole run", Numbers), ("As", Text), ("Most", Numbers), ("In region", Text)];
        self.section(
            "Other metrics",
            "",
            Table::new(columns, rows),
            (metrics.len().saturating_sub(self.top), "metric"),
        );
    }
}
