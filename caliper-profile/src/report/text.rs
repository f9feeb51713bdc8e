//! A report as text for a terminal. It has only the greatest of each list, and no section that would be empty.

use std::collections::BTreeMap;
use std::io::{self, Write};

use caliper_format::measure::Measure;
use caliper_query::NO_REGION;

use super::findings::program;
use super::layout::Content::{Functions, Numbers, Text};
use super::layout::{Table, WIDTH, bytes, count, counted, number, percent, push_wrapped, seconds, seconds_up_to};
use super::names::{clipped, file_name, is_placeless, mpi_call, plain};
use super::{File, Function, Holder, Process, Region, Report};
use crate::overview::Part;

/// Rows with less than this share of their section's whole are shown only on request.
const NEGLIGIBLE: f64 = 0.005;

fn or_blank<T>(value: Option<T>, show: impl Fn(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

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
        let mut shown = Vec::from_iter(functions.iter().take(self.top).filter(|one| one.own > self.negligible * whole));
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

    fn processes(&mut self) {
        let processes = &self.report.processes;
        if processes.iter().all(|process| process.count == 1) && processes.len() < 2 {
            return;
        }
        // Ranks are one row, and so are the processes of one program if there are many.
        let is_crowded = processes.iter().filter(|process| process.rank.is_none()).count() > self.top;
        let mut groups = BTreeMap::<_, Vec<&Process>>::new();
        for process in processes {
            let name = if is_crowded && process.rank.is_none() { program(process) } else { &process.command };
            groups.entry((name, process.rank.is_some())).or_default().push(process);
        }
        let cpu = |group: &[&Process]| group.iter().filter_map(|process| process.cpu).reduce(|sum, cpu| sum + cpu);
        let mut groups = Vec::from_iter(groups);
        groups.sort_by(|one, other| cpu(&other.1).unwrap_or(0.0).total_cmp(&cpu(&one.1).unwrap_or(0.0)));
        let whole = processes.iter().filter_map(|process| process.cpu).sum();
        let row = |group: &[&Process], number: String, command: String| {
            let elapsed = group.iter().filter_map(|one| Some(one.elapsed? / one.count as f64)).reduce(f64::max);
            [
                or_blank(cpu(group), seconds_up_to(whole)),
                or_blank(cpu(group), |cpu| percent(cpu, whole)),
                or_blank(elapsed, seconds_up_to(self.report.elapsed.unwrap_or(whole))),
                or_blank(group.iter().filter_map(|process| process.memory).max(), bytes),
                number,
                command,
            ]
        };
        let mut rows = Vec::new();
        for ((name, are_ranks), group) in groups.iter().take(self.top) {
            let number = group.iter().fold(0_u64, |sum, process| sum.saturating_add(process.count));
            let number =
                if *are_ranks { counted(number, "rank") } else { or_blank((number > 1).then_some(number), count) };
            let is_same = group.iter().all(|process| process.command == group[0].command);
            rows.push(row(group, number, if is_same { group[0].command.clone() } else { format!("{name} ...") }));
            // They come by their CPU time.
            if let (true, &[most, .., least]) = (are_ranks, &group[..])
                && most.cpu > least.cpu.map(|cpu| 1.1 * cpu)
            {
                rows.extend([(most, "most"), (least, "least")].map(|(process, what)| {
                    let (rank, host) =
                        (or_blank(process.rank, count), or_blank(process.host.as_ref(), |host| format!(" on {host}")));
                    row(&[process], String::new(), format!("- rank {rank}{host}, with the {what} CPU time"))
                }));
            }
        }
        let [cpu, share, elapsed, memory, number] =
            ["CPU time", "Share", "Elapsed", "Memory", "Count"].map(|name| (name, Numbers));
        let has_groups = groups.len() < processes.len() || processes.iter().any(|process| process.count > 1);
        let basis =
            if has_groups { "for several, the sum of CPU time and the greatest elapsed time and memory" } else { "" };
        let table = Table::new([cpu, share, elapsed, memory, number, ("Command", Text)], rows);
        self.section("Processes", basis, table, (groups.len().saturating_sub(self.top), "command"));
    }

    fn holders(&mut self, title: &str, holders: &[Holder], whole: u64, process: Option<&str>) {
        let shown = holders.iter().take(self.few()).filter(|one| one.bytes as f64 >= self.negligible * whole as f64);
        let rows = Vec::from_iter(shown.map(|Holder { function, bytes: held, stacks }| {
            let (stack, share) = (stacks.first(), percent(*held as f64, whole as f64));
            let source = stack.and_then(|one| {
                one.call.as_deref().and_then(mpi_call).or(one.source.as_deref().filter(|name| *name != "malloc"))
            });
            let caller = stack.and_then(|stack| stack.callers.iter().find(|caller| *caller != function).cloned());
            let region = or_blank(stack, |stack| innermost(&stack.region));
            [bytes(*held), share, function.clone(), or_blank(source, str::to_owned), caller.unwrap_or_default(), region]
        }));
        let columns = [
            ("Bytes", Numbers),
            ("Share", Numbers),
            ("Function", Functions),
            ("By", Text),
            ("Main caller", Functions),
            ("Region", Text),
        ];
        let largest = process.map(|command| format!("of the largest process, {}", clipped(command, 30)));
        let processes = largest.unwrap_or(if self.process_count() > 1 { "sum over processes" } else { "" }.to_owned());
        let basis = [processes, self.mean(true)].join(", ");
        let hidden = holders.len() - rows.len();
        self.section(
            &format!("{title}: {}", bytes(whole)),
            basis.trim_matches([',', ' ']),
            Table::new(columns, rows),
            (hidden, "function"),
        );
    }

    fn memory(&mut self) {
        let Some(memory) = &self.report.memory else { return };
        self.holders("Memory at the peak", &memory.peak, memory.peak_bytes, memory.process.as_deref());
        let title = match memory.end.as_deref() {
            Some("exit") => "Memory never freed".to_owned(),
            Some("MPI_Finalize") => "Memory still held at MPI_Finalize".to_owned(),
            _ => "Memory still held when the data was written".to_owned(),
        };
        self.holders(&title, &memory.unfreed, memory.unfreed_bytes, None);
    }

    fn files(&mut self) {
        let Some(files) = &self.report.files else { return };
        let time = seconds_up_to(files.first().map_or(0.0, |file| file.time));
        // By time, calls and bytes. Of many files, those that are negligible in all three are left out.
        let sizes = |file: &File| {
            [file.time, file.reads as f64 + file.writes as f64, file.bytes_read as f64 + file.bytes_written as f64]
        };
        let least =
            [0, 1, 2].map(|size| 2.0 * self.negligible * files.iter().map(|file| sizes(file)[size]).sum::<f64>());
        let matters =
            |file: &&File| files.len() <= self.top || sizes(file).iter().zip(&least).any(|(size, least)| size >= least);
        let rows = files.iter().filter(matters).take(self.top).map(|file| {
            let File { reads, writes, other_calls, bytes_read, bytes_written, requests, .. } = file;
            // The requests come by their number.
            let usual = requests.iter().find(|one| one.bytes > 0 && one.calls > 0);
            let size = or_blank(usual, |one| bytes(one.bytes / one.calls) + if one.is_buffered() { "*" } else { "" });
            let moved = |calls: u64, moved| or_blank((calls > 0).then_some(moved), bytes);
            [
                time(file.time),
                count(reads.saturating_add(*writes).saturating_add(*other_calls)),
                moved(*reads, *bytes_read),
                moved(*writes, *bytes_written),
                size,
                end_of_path(&file.path),
                usual
                    .or(requests.first())
                    .and_then(|one| one.mpi_call.clone().or(one.function.clone()))
                    .unwrap_or_default(),
            ]
        });
        let rows = Vec::from_iter(rows);
        let hidden = files.len() - rows.len();
        let [time, calls, read, written, size] =
            ["Time", "Calls", "Read", "Written", "Usual size"].map(|name| (name, Numbers));
        let basis = [
            (self.report.rank_count > 1)
                .then(|| format!("sum over {}", counted(self.report.rank_count as u64, "rank"))),
            (self.process_count() > 1).then(|| "sum over processes".to_owned()),
            (self.report.run_count > 1).then(|| self.mean(false)),
            rows.iter().any(|row| row[4].ends_with('*')).then(|| "* is buffered by stdio".to_owned()),
            rows.iter().any(|row| row[5].ends_with("/*")).then(|| "/* is the rest of a folder".to_owned()),
        ];
        let table = Table::new([time, calls, read, written, size, ("File", Text), ("Mostly from", Functions)], rows);
        let basis = Vec::from_iter(basis.into_iter().flatten()).join(", ");
        self.section("Files", &basis, table, (hidden, "file"));
    }
}

/// A path, or if that is long as many of its last parts as are short together.
fn end_of_path(path: &str) -> String {
    const LONGEST: usize = 30;
    let ends = || path.match_indices('/').map(|(place, _)| &path[place..]);
    let end = ends().find(|end| end.len() <= LONGEST - 3).or(ends().next_back());
    end.filter(|end| path.len() > LONGEST && end.len() + 3 < path.len())
        .map_or(path.to_owned(), |end| format!("...{end}"))
}
