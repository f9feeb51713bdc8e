//! The processes of an overview. Their number is bounded: beyond it, those with the least CPU time share a row for each
//! program.

use std::collections::BTreeMap;

use caliper_format::text::floor_char_boundary;

use super::fields::{Fields, RowWriter};
use super::names::process::*;

/// So many keep a row of their own.
const MOST_ROWS: usize = 1000;
/// The most bytes of a command.
const LONGEST_COMMAND: usize = 1024;

/// One process or rank, or several of one program. [`names::process`](super::names::process) describes the fields.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the attributes describe them")]
pub struct Process {
    pub command: String,
    pub id: Option<u32>,
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub start: Option<f64>,
    pub elapsed: f64,
    pub cpu: f64,
    pub memory: Option<f64>,
    pub count: u64,
}

impl Process {
    /// The command that some arguments make, on one line. A very long one is cut.
    pub fn command_of<T: AsRef<[u8]>>(arguments: impl IntoIterator<Item = T>) -> String {
        let each = arguments.into_iter().map(|argument| caliper_format::Value::String(argument.as_ref()).to_string());
        let command = Vec::from_iter(each).join(" ").replace(|letter| letter < ' ', " ");
        match floor_char_boundary(&command, LONGEST_COMMAND) {
            end if end < command.len() => format!("{}...", &command[..end]),
            _ => command,
        }
    }

    /// The name of its program, without the folder.
    pub fn program(&self) -> &str {
        let first = self.command.split(' ').next().unwrap_or_default();
        first.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or("(unnamed)")
    }

    pub(super) fn read(row: Fields<'_>) -> Process {
        Process {
            command: row.text(COMMAND).unwrap_or_default(),
            id: row.number(ID).map(|id| id as u32),
            rank: row.number(RANK).map(|rank| rank as u32),
            host: row.text(HOST),
            start: row.number(START),
            elapsed: row.number(ELAPSED).unwrap_or(0.0),
            cpu: row.number(CPU).unwrap_or(0.0),
            memory: row.number(MEMORY),
            count: row.number(COUNT).map_or(1, |count| count as u64),
        }
    }

    pub(super) fn write(&self, rows: &mut RowWriter<'_>) {
        let microseconds = |seconds: f64| (seconds * 1e6 + 0.5) as u64 as f64 / 1e6;
        let numbers = [
            (ID, self.id.map(f64::from)),
            (RANK, self.rank.map(f64::from)),
            (START, self.start.map(microseconds)),
            (ELAPSED, Some(microseconds(self.elapsed))),
            (CPU, Some(microseconds(self.cpu))),
            (MEMORY, self.memory),
            (COUNT, Some(self.count as f64)),
        ];
        let texts = [(HOST, self.host.as_deref()), (COMMAND, Some(&*self.command))];
        rows.write(KIND, &texts, &numbers);
    }
}

/// Brings a list down to the most rows. Ranks go before other processes. Those that stay are in the order of their starts.
pub(super) fn bound(processes: &mut Vec<Process>) {
    let weight = |process: &Process| (process.id.is_some(), process.rank.is_some());
    processes.sort_by(|one, other| weight(other).cmp(&weight(one)).then(other.cpu.total_cmp(&one.cpu)));
    let own = processes.iter().take(MOST_ROWS).take_while(|process| process.id.is_some()).count();
    let mut groups = BTreeMap::<String, Process>::new();
    for process in processes.drain(own..) {
        let is_known = groups.len() < MOST_ROWS || groups.contains_key(process.program());
        let name = if is_known { process.program() } else { "(others)" }.to_owned();
        let group = groups.entry(name.clone()).or_insert(Process { command: name, ..Process::default() });
        group.count += process.count;
        group.elapsed += process.elapsed;
        group.cpu += process.cpu;
        group.memory = group.memory.into_iter().chain(process.memory).reduce(f64::max);
    }
    let start = |process: &Process| process.start.unwrap_or(0.0);
    processes.sort_by(|one, other| one.rank.cmp(&other.rank).then(start(one).total_cmp(&start(other))));
    processes.extend(groups.into_values());
}
