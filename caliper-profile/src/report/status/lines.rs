//! A line for each place that threads are in.

use std::collections::{BTreeMap, BTreeSet};

use caliper_format::text::printable;
use caliper_query::width;

use super::super::names::{
    abridged, clipped, file_name, is_join, is_libc_start, is_library, is_placeless, is_start_up, of_python, plain,
};
use super::{Direction, Message, MpiCall, RankSet, State, Thread};

/// Threads that differ only in their iterations or their peers get a line for each, unless there are more than so many.
const MOST_VARIANTS: usize = 8;
/// A longer path keeps so many at its start and at its end.
const KEPT_REGIONS: [usize; 2] = [2, 6];
const KEPT_FUNCTIONS: [usize; 2] = [1, 5];
const NAME_WIDTH: usize = 40;

/// How much of the stacks is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// The program's part, in one line, where regions and a call to MPI do not say enough.
    Brief,
    /// Each frame with its source line.
    Stacks,
}

fn path(mut names: Vec<String>, [first, last]: [usize; 2], separator: &str) -> String {
    if names.len() > first + last + 1 {
        let left_out = first..names.len() - last;
        names.splice(left_out.clone(), [format!("({} more)", left_out.len())]);
    }
    names.join(separator)
}

pub(super) fn duration(seconds: f64) -> String {
    match seconds {
        9.95.. => format!("{seconds:.0} s"),
        0.1.. => format!("{seconds:.1} s"),
        _ => format!("{:.1} ms", seconds * 1e3),
    }
}

impl Thread {
    fn call_name(&self) -> Option<&str> {
        self.mpi.as_ref().map(|call| call.call.as_str())
    }

    /// The functions that are the program's, innermost first.
    fn program_frames(&self) -> &[String] {
        let frames = self.stack.get(self.library_frames..).unwrap_or_default();
        let end = frames.iter().position(|name| is_libc_start(name)).unwrap_or(frames.len());
        &frames[..frames[..end].iter().rposition(|name| !is_start_up(name)).map_or(0, |outermost| outermost + 1)]
    }

    /// The function of a library that those have called.
    fn callee(&self) -> Option<&str> {
        let frames = self.stack.get(..self.library_frames).unwrap_or_default();
        let outermost =
            || frames.iter().rev().find(|name| !is_start_up(name)).map(|name| name.trim_start_matches("__GI_"));
        self.call_name().or_else(outermost)
    }

    /// The innermost line of the program's own source, without its folder. An extension of Python may have no lines.
    fn source_line(&self) -> Option<&str> {
        let frames = self.program_frames().iter().zip(self.lines.get(self.library_frames..)?);
        let own = frames.filter(|(name, _)| !is_library(&plain(name), name));
        let of_python = own.clone().find(|(name, _)| of_python(name).is_some());
        of_python.or_else(|| own.clone().next())?.1.as_deref().map(file_name)
    }

    /// The program's frames without those of its language's library.
    fn own_functions(&self) -> impl DoubleEndedIterator<Item = String> {
        let all = self.program_frames().iter().map(|symbol| (plain(symbol), symbol));
        all.filter(|(name, symbol)| is_placeless(name) || !is_library(name, symbol)).map(|(name, _)| name)
    }

    /// Whether its stack has a function of Python.
    pub fn has_python(&self) -> bool {
        self.stack.iter().any(|name| of_python(name).is_some())
    }

    /// Whether it waits for another thread to end.
    pub(super) fn is_joining(&self) -> bool {
        self.callee().is_some_and(|callee| is_join(&plain(callee)))
    }

    /// The program's functions, outermost first, and the one that they have called.
    fn brief_stack(&self) -> String {
        path(
            self.own_functions()
                .rev()
                .chain(self.callee().map(plain))
                .map(|name| abridged(&name, NAME_WIDTH))
                .collect(),
            KEPT_FUNCTIONS,
            " → ",
        )
    }

    /// Whether it is at work, so that its function and line are chance.
    fn is_moving(&self) -> bool {
        self.state == State::Running && self.mpi.is_none()
    }

    /// Its regions, or else its innermost function, for a sentence.
    pub(super) fn whereabouts(&self) -> Option<String> {
        let function = || self.own_functions().next().map(|name| abridged(&name, NAME_WIDTH));
        (!self.regions.is_empty()).then(|| path(regions(&[self]), KEPT_REGIONS, " > ")).or_else(function)
    }
}

/// The regions that threads have in common, each with its iteration or with the range of those.
fn regions(threads: &[&Thread]) -> Vec<String> {
    let name = |(depth, name): (usize, &String)| {
        let numbers = threads.iter().filter_map(|thread| *thread.iterations.get(depth)?);
        let name = clipped(name, 2 * NAME_WIDTH);
        match numbers.clone().min().zip(numbers.max()) {
            Some((least, greatest)) if least < greatest => format!("{name}[{least} to {greatest}]"),
            Some((only, _)) => format!("{name}[{only}]"),
            None => name,
        }
    };
    threads[0].regions.iter().enumerate().map(name).collect()
}

/// `from 0, tag 77` or `to 1,3`.
fn peers(messages: &[Message], direction: Direction) -> Option<String> {
    let messages = Vec::from_iter(messages.iter().filter(|message| message.direction == direction));
    let tag = messages.first()?.tag.filter(|&tag| messages.iter().all(|message| message.tag == Some(tag)));
    let ranks = messages.iter().map(|message| message.peer).collect::<Option<RankSet>>();
    Some(format!(
        "{} {}{}",
        if direction == Direction::Send { "to" } else { "from" },
        ranks.map_or("any rank".to_owned(), |ranks| ranks.to_string()),
        tag.map(|tag| format!(", tag {tag}")).unwrap_or_default()
    ))
}

fn calls(calls: &[&MpiCall]) -> String {
    let messages = Vec::from_iter(calls.iter().flat_map(|call| call.messages.iter().copied()));
    let mut parts =
        Vec::from_iter([Direction::Receive, Direction::Send].into_iter().filter_map(|way| peers(&messages, way)));
    if !parts.is_empty() && calls.iter().any(|call| call.has_others) {
        parts.push("other requests".to_owned());
    }
    let collective =
        calls[0].collective.as_ref().filter(|it| calls.iter().all(|call| call.collective.as_ref() == Some(it)));
    parts.extend(collective.filter(|it| !it.is_world).map(|it| format!("of {}", it.ranks.named())));
    parts.extend(collective.and_then(|it| it.root).map(|root| format!("with root {root}")));
    let least = calls.iter().map(|call| call.seconds).reduce(|one, other| Some(one?.min(other?))).flatten();
    let comma = if parts.is_empty() { "" } else { "," };
    let parts = if parts.is_empty() {
        String::new()
    } else {
        format!(" {}", parts.join(if messages.is_empty() { " " } else { ", and " }))
    };
    format!(
        "{}{parts}{}",
        calls[0].call,
        least.map(|least| format!("{comma} for {}", duration(least))).unwrap_or_default()
    )
}

fn activity(threads: &[&Thread]) -> String {
    let (first, in_mpi) = (threads[0], Vec::from_iter(threads.iter().filter_map(|thread| thread.mpi.as_ref())));
    let state = match first.state {
        State::Running => "running",
        State::Waiting => "waiting",
        State::Uninterruptible => "waiting in the kernel",
        State::Stopped => "stopped",
    };
    let least = threads.iter().map(|thread| thread.seconds).reduce(|one, other| Some(one?.min(other?))).flatten();
    match least.zip(regions(threads).pop()) {
        _ if !in_mpi.is_empty() && first.state == State::Stopped => format!("stopped in {}", calls(&in_mpi)),
        _ if !in_mpi.is_empty() => calls(&in_mpi),
        Some((least, innermost)) => format!("{state}, in {innermost} for {}", duration(least)),
        None => state.to_owned(),
    }
}

/// The kind, and the numbers.
pub(super) fn who(threads: &[&Thread], names_hosts: bool) -> [String; 2] {
    let processes = BTreeSet::from_iter(threads.iter().map(|thread| (&thread.host, thread.pid)));
    let (ranks, first) = (threads.iter().map(|thread| thread.rank).collect::<Option<RankSet>>(), threads[0]);
    let (kind, mut numbers) = match ranks {
        Some(ranks) => (if ranks.count() == 1 { "rank" } else { "ranks" }, ranks.to_string()),
        None => {
            let ids = RankSet::from_iter(threads.iter().map(|thread| thread.pid));
            (if processes.len() == 1 { "pid" } else { "pids" }, format!("{ids} ({})", first.program))
        }
    };
    if names_hosts && threads.iter().all(|thread| thread.host == first.host) {
        numbers += &format!(" on {}", first.host);
    }
    match threads {
        [only] if only.tid != only.pid => numbers += &format!(", thread {}", only.tid),
        _ if threads.iter().any(|thread| thread.tid != thread.pid) => {
            numbers += &format!(", {} threads", threads.len())
        }
        _ => {}
    }
    [kind.to_owned(), numbers]
}

/// Groups in the order of their first items.
pub(super) fn grouped<'a, K: Ord>(threads: &[&'a Thread], key: impl Fn(&'a Thread) -> K) -> Vec<Vec<&'a Thread>> {
    let (mut positions, mut groups) = (BTreeMap::new(), Vec::<Vec<_>>::new());
    for &thread in threads {
        let position = *positions.entry(key(thread)).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(thread);
    }
    groups
}

fn places<'a>(threads: &[&'a Thread], detail: Detail) -> Vec<Vec<&'a Thread>> {
    let place = |thread: &'a Thread| {
        let (frames, is_moving) = (thread.program_frames(), thread.is_moving());
        let code = match detail {
            Detail::Stacks if thread.mpi.is_none() => (&thread.stack[..], None, None),
            Detail::Brief if is_moving => (&frames[..frames.len().min(thread.regions.is_empty().into())], None, None),
            _ => (frames, thread.callee(), thread.source_line()),
        };
        // MPI polls, and may sleep in between.
        let state = Some(thread.state).filter(|&state| thread.mpi.is_none() || state == State::Stopped);
        (thread.rank.is_some(), &thread.program, &thread.regions, code, state)
    };
    let variant = |thread: &'a Thread| {
        let iterations = Some(&thread.iterations).filter(|_| !thread.is_moving());
        (iterations, thread.mpi.as_ref().map(|call| (&call.messages, &call.collective)))
    };
    let split =
        |group: Vec<_>| Some(grouped(&group, variant)).filter(|all| all.len() <= MOST_VARIANTS).unwrap_or(vec![group]);
    let mut places = Vec::from_iter(grouped(threads, place).into_iter().flat_map(split));
    places.sort_by_key(|group| order(group[0]));
    places
}

fn order(thread: &Thread) -> impl Ord + use<'_> {
    (thread.rank.is_none(), thread.rank, &thread.host, thread.pid, thread.tid != thread.pid, thread.tid)
}

/// The threads of each job, and last those of no job, each in order.
pub(super) fn jobs(threads: &[Thread]) -> Vec<Vec<&Thread>> {
    let mut sorted = Vec::from_iter(threads);
    sorted.sort_by_key(|thread| order(thread));
    grouped(&sorted, |thread| thread.rank.map(|_| &thread.job))
}

/// What stands under a line.
fn stack_lines(threads: &[&Thread], detail: Detail) -> Vec<String> {
    let alike = grouped(threads, |thread| (thread.program_frames(), thread.stack.is_empty()));
    let usual =
        alike.iter().rev().max_by_key(|group| (!group[0].stack.is_empty(), group.len())).map_or(threads, Vec::as_slice);
    let (first, share) =
        (usual[0], if alike.len() > 1 { format!(" ({} of {})", usual.len(), threads.len()) } else { String::new() });
    let with_line = |(depth, name): (usize, &String)| match first.lines.get(depth) {
        Some(Some(line)) => format!("{name} at {line}"),
        _ => name.clone(),
    };
    let says_enough = first.mpi.is_some() && !first.regions.is_empty() && first.source_line().is_some();
    match detail {
        _ if first.stack.is_empty() => vec!["(stack not seen)".to_owned()],
        Detail::Stacks => first.stack.iter().enumerate().map(with_line).collect(),
        Detail::Brief => {
            Vec::from_iter(Some(first.brief_stack()).filter(|it| !says_enough && !it.is_empty()).map(|it| it + &share))
        }
    }
}

/// Appends cells in columns. A column without any value is left out. `below` gives the lines that follow a row.
pub(super) fn push_columns<const N: usize>(
    out: &mut String,
    rows: &[[String; N]],
    below: impl Fn(usize) -> Vec<String>,
) {
    let rows = Vec::from_iter(rows.iter().map(|row| row.each_ref().map(|cell| printable(cell).into_owned())));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| width(row[column].as_bytes())).max().unwrap_or(0));
    for (number, row) in rows.iter().enumerate() {
        let cells = row.iter().zip(widths).filter(|(_, most)| *most > 0);
        let line =
            String::from_iter(cells.map(|(cell, most)| cell.clone() + &" ".repeat(most - width(cell.as_bytes()) + 3)));
        *out += &format!("{}\n", line.trim_end());
        below(number).iter().for_each(|line| *out += &format!("    {}\n", printable(line)));
    }
}

/// For each job: its lines, and then what `conclude` says of its threads.
pub fn lines(threads: &[Thread], detail: Detail, conclude: impl Fn(&[&Thread]) -> Vec<String>) -> String {
    let names_hosts = threads.iter().any(|thread| thread.host != threads[0].host);
    let text = |job: Vec<&Thread>| {
        let (places, mut out) = (places(&job, detail), String::new());
        let names = Vec::from_iter(places.iter().map(|group| who(group, names_hosts)));
        let kind_width = names.iter().map(|[kind, _]| kind.len()).max().unwrap_or(0);
        let row = |(group, [kind, numbers]): (&Vec<&Thread>, [String; 2])| {
            let line =
                group[0].source_line().filter(|line| group.iter().all(|thread| thread.source_line() == Some(line)));
            let name = format!("{kind:kind_width$} {numbers}");
            [name, path(regions(group), KEPT_REGIONS, " > "), activity(group), line.unwrap_or_default().to_owned()]
        };
        let rows = Vec::from_iter(places.iter().zip(names).map(row));
        push_columns(&mut out, &rows, |number| stack_lines(&places[number], detail));
        conclude(&job).iter().for_each(|sentence| out += &format!("{}\n", printable(sentence)));
        out
    };
    Vec::from_iter(jobs(threads).into_iter().map(text)).join("\n")
}
