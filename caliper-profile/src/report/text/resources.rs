//! The sections of the text on processes, memory and files.

use std::collections::BTreeMap;

use super::{Printer, innermost, or_blank};
use crate::report::findings::program;
use crate::report::layout::Content::{Functions, Numbers, Text};
use crate::report::layout::{Table, bytes, count, counted, percent, seconds_up_to};
use crate::report::names::{clipped, mpi_call};
use crate::report::{File, Holder, Process};

impl Printer<'_> {
    pub(super) fn processes(&mut self) {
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
        // The heading has all that there is to say of ranks that are alike.
        if rows.len() == 1 && groups.len() == 1 && processes[0].rank.is_some() {
            return;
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
        let least = self.least(holders.first().map(|one| one.bytes as f64), whole as f64);
        let shown = holders.iter().take(self.few()).filter(|one| one.bytes as f64 >= least);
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

    pub(super) fn memory(&mut self) {
        let Some(memory) = &self.report.memory else { return };
        self.holders("Memory at the peak", &memory.peak, memory.peak_bytes, memory.process.as_deref());
        let title = match memory.end.as_deref() {
            Some("exit") => "Memory never freed".to_owned(),
            Some("MPI_Finalize") => "Memory still held at MPI_Finalize".to_owned(),
            _ => "Memory still held when the data was written".to_owned(),
        };
        self.holders(&title, &memory.unfreed, memory.unfreed_bytes, None);
    }

    pub(super) fn files(&mut self) {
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
