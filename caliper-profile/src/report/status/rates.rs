//! What threads have done while they were watched: iterations per second, the busiest regions, and the growth of memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::super::layout::{bytes, number, percent};
use super::super::names::clipped;
use super::Thread;
use super::lines::{grouped, jobs, push_columns, who};

const MOST_REGIONS: usize = 8;
const MOST_GROWING: usize = 3;

/// What the looks at one thread have found in one interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rates {
    /// The outermost loop that has advanced, or else the outermost, with its iterations per second.
    pub iterations: Option<(String, f64)>,
    /// Each path of regions, which ends with any call to MPI, with its share of the looks.
    pub regions: Vec<(Vec<String>, f64)>,
    /// The bytes per second by which its process has grown.
    pub memory_growth: Option<f64>,
}

/// The numbers that one loop has had.
#[derive(Debug)]
struct Course {
    /// The time and the number at the first look, and at the latest.
    ends: [(f64, i64); 2],
    /// Whether it has gone up, and whether down.
    turns: [bool; 2],
}

/// The looks at one thread.
#[derive(Debug, Default)]
pub struct History {
    counts: BTreeMap<Vec<String>, u32>,
    /// By the path of the loop.
    loops: BTreeMap<Vec<String>, Course>,
}

impl History {
    /// Adds a look, at so many seconds.
    pub fn add(&mut self, time: f64, mut regions: Vec<String>, iterations: &[Option<i64>], call: Option<String>) {
        for (depth, number) in iterations.iter().enumerate().filter_map(|(depth, number)| Some((depth, (*number)?))) {
            let new = Course { ends: [(time, number); 2], turns: [false; 2] };
            let course = self.loops.entry(regions[..regions.len().min(depth + 1)].to_vec()).or_insert(new);
            let before = std::mem::replace(&mut course.ends[1], (time, number)).1;
            course.turns = [course.turns[0] || number > before, course.turns[1] || number < before];
        }
        regions.extend(call);
        *self.counts.entry(regions).or_default() += 1;
    }

    /// A loop that has started again has no rate, since looks can miss whole rounds of it.
    fn iterations(&self) -> Option<(String, f64)> {
        let mut loops = Vec::from_iter(self.loops.iter().filter(|(_, it)| it.ends[1].0 > it.ends[0].0));
        loops.sort_by_key(|(path, course)| (course.turns == [false; 2], path.len()));
        let (path, Course { ends: [first, last], .. }) = loops.first().filter(|(_, it)| it.turns != [true; 2])?;
        Some((path.last()?.clone(), last.1.abs_diff(first.1) as f64 / (last.0 - first.0)))
    }

    /// All that it has found.
    pub fn rates(self, memory_growth: Option<f64>) -> Rates {
        let (iterations, looks) = (self.iterations(), f64::from(self.counts.values().sum::<u32>()));
        let regions = self.counts.into_iter().map(|(path, count)| (path, f64::from(count) / looks)).collect();
        Rates { iterations, regions, memory_growth }
    }
}

fn growth(bytes_per_second: f64) -> String {
    format!("{}{}/s", if bytes_per_second < 0.0 { '-' } else { '+' }, bytes(bytes_per_second.abs() as u64))
}

fn loop_rows(threads: &[&Thread], names_hosts: bool) -> Vec<[String; 3]> {
    let rate = |thread: &Thread| thread.rates.as_ref()?.iterations.clone();
    let with_loops = Vec::from_iter(threads.iter().copied().filter(|thread| rate(thread).is_some()));
    let row = |group: Vec<&Thread>| {
        let rates = group.iter().filter_map(|thread| Some(rate(thread)?.1));
        let [least, most] = [rates.clone().fold(f64::MAX, f64::min), rates.fold(0.0, f64::max)].map(number);
        let (rates, name) =
            (if least == most { most } else { format!("{least} to {most}") }, rate(group[0]).unwrap_or_default().0);
        [who(&group, names_hosts).join(" "), clipped(&name, 48), format!("{rates} iterations/s")]
    };
    grouped(&with_loops, |thread| rate(thread).map(|(name, rate)| (name, rate > 0.0))).into_iter().map(row).collect()
}

fn region_rows(threads: &[&Thread]) -> Vec<[String; 2]> {
    let (all, mut shares) =
        (Vec::from_iter(threads.iter().filter_map(|thread| thread.rates.as_ref())), BTreeMap::new());
    // A thread that is never in a region or in MPI would only thin the shares out.
    let marking =
        Vec::from_iter(all.into_iter().filter(|rates| rates.regions.iter().any(|(path, _)| !path.is_empty())));
    for (path, share) in marking.iter().flat_map(|rates| &rates.regions) {
        *shares.entry(path).or_insert(0.0) += share;
    }
    let mut shares = Vec::from_iter(shares);
    shares.sort_by(|one, other| other.1.total_cmp(&one.1));
    let row = |(path, share): (&Vec<String>, f64)| {
        let name = if path.is_empty() { "(outside regions)".to_owned() } else { clipped(&path.join(" > "), 90) };
        [format!("{:>6}", percent(share, marking.len() as f64)), name]
    };
    shares.into_iter().take(MOST_REGIONS).map(row).collect()
}

fn memory_rows(threads: &[&Thread], names_hosts: bool) -> Vec<[String; 3]> {
    let processes = grouped(threads, |thread| (&thread.host, thread.pid));
    let figures = |group: &Vec<&Thread>| {
        let main = Thread { tid: group[0].pid, ..group[0].clone() };
        Some((who(&[&main], names_hosts).join(" "), main.memory?, main.rates?.memory_growth?))
    };
    let mut all = Vec::from_iter(processes.iter().filter_map(figures));
    all.sort_by(|one, other| other.2.total_cmp(&one.2));
    if all.len() > 1 {
        let sums = all.iter().fold((0_u64, 0.0), |sums, own| (sums.0.saturating_add(own.1), sums.1 + own.2));
        all.insert(0, (format!("{} processes", all.len()), sums.0, sums.1));
    }
    let shown =
        all.into_iter().enumerate().filter(|(position, own)| *position == 0 || own.2 > 0.0).take(MOST_GROWING + 1);
    shown.map(|(_, (name, memory, rate))| [name, bytes(memory), growth(rate)]).collect()
}

impl Rates {
    /// The tables for those of these threads that have been watched.
    pub fn tables(threads: &[Thread]) -> String {
        fn push<const N: usize>(out: &mut String, heading: &str, rows: Vec<[String; N]>) {
            if !rows.is_empty() {
                *out += &format!("\n{heading}\n");
                push_columns(out, &rows, |_| Vec::new());
            }
        }
        let (names_hosts, jobs) = (threads.iter().any(|thread| thread.host != threads[0].host), jobs(threads));
        let (all, mut out) = (jobs.concat(), String::new());
        push(&mut out, "Loops", jobs.iter().flat_map(|job| loop_rows(job, names_hosts)).collect());
        push(&mut out, "Busiest regions, by their share of the threads' time", region_rows(&all));
        push(&mut out, "Memory", memory_rows(&all, names_hosts));
        out
    }
}
