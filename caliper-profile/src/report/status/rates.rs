//! What threads have done while they were watched: iterations per second, the busiest regions, and the growth of memory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::super::layout::{bytes, number, percent};
use super::super::names::clipped;
use super::Thread;
use super::lines::{duration, grouped, jobs, push_columns, who};

const MOST_REGIONS: usize = 8;
const MOST_GROWING: usize = 3;

/// What the looks at one thread have found in one interval.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rates {
    /// The outermost loop that has advanced, or else the outermost.
    pub iterations: Option<LoopRate>,
    /// Each path of regions, which ends with any call to MPI, with its share of the looks.
    pub regions: Vec<(Vec<String>, f64)>,
    /// The bytes per second by which its process has grown.
    pub memory_growth: Option<f64>,
}

/// How fast a loop goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoopRate {
    /// The loop's name.
    pub name: String,
    /// It is known once two iterations have been seen to begin, and until one takes twice as long as the others.
    pub per_second: Option<f64>,
    /// Its latest iteration.
    pub number: i64,
    /// For how long that has been seen.
    pub seconds: f64,
}

/// The numbers that one loop has had.
#[derive(Debug)]
struct Course {
    /// The time and the number of the first change, and of the latest change or else the first look.
    first: Option<(f64, i64)>,
    latest: (f64, i64),
    /// Whether it has gone up, and whether down.
    turns: [bool; 2],
}

fn per_second(earlier: (f64, i64), later: (f64, i64)) -> Option<f64> {
    (later.0 > earlier.0).then(|| later.1.abs_diff(earlier.1) as f64 / (later.0 - earlier.0))
}

/// What a watcher keeps from one interval to the next, for loops whose iterations take longer than one.
#[derive(Debug, Default)]
pub struct Paces(BTreeMap<(String, u32, String), Pace>);

#[derive(Debug)]
struct Pace {
    /// The time from which the latest iteration has been seen, and its number.
    latest: (f64, i64),
    /// Whether it has been seen to begin.
    is_exact: bool,
    per_second: Option<f64>,
}

impl Paces {
    /// Completes the rates of an interval that has ended at so many seconds.
    pub fn complete(&mut self, threads: &mut [Thread], now: f64) {
        let mut earlier = std::mem::take(&mut self.0);
        for thread in threads {
            let Some(own) = thread.rates.as_mut().and_then(|rates| rates.iterations.as_mut()) else { continue };
            let (key, latest) = ((thread.host.clone(), thread.tid, own.name.clone()), (now - own.seconds, own.number));
            let pace = match earlier.remove(&key) {
                Some(pace) if pace.latest.1 == own.number && own.per_second.is_none() => pace,
                Some(pace) => {
                    let between =
                        per_second(pace.latest, latest).filter(|_| pace.is_exact && own.number > pace.latest.1);
                    Pace { latest, is_exact: true, per_second: own.per_second.or(between) }
                }
                None => Pace { latest, is_exact: own.per_second.is_some(), per_second: own.per_second },
            };
            own.seconds = now - pace.latest.0;
            own.per_second = own.per_second.or(pace.per_second.filter(|rate| own.seconds * rate < 2.0));
            self.0.insert(key, pace);
        }
    }
}

/// The looks at one thread.
#[derive(Debug, Default)]
pub struct History {
    counts: BTreeMap<Vec<String>, u32>,
    /// By the path of the loop.
    loops: BTreeMap<Vec<String>, Course>,
    /// That of the latest look.
    time: f64,
}

impl History {
    /// Adds a look, at so many seconds.
    pub fn add(&mut self, time: f64, mut regions: Vec<String>, iterations: &[Option<i64>], call: Option<String>) {
        for (depth, number) in iterations.iter().enumerate().filter_map(|(depth, number)| Some((depth, (*number)?))) {
            let new = Course { first: None, latest: (time, number), turns: [false; 2] };
            let course = self.loops.entry(regions[..regions.len().min(depth + 1)].to_vec()).or_insert(new);
            if number != course.latest.1 {
                course.turns[usize::from(number < course.latest.1)] = true;
                course.latest = (time, number);
                course.first.get_or_insert(course.latest);
            }
        }
        self.time = time;
        regions.extend(call);
        *self.counts.entry(regions).or_default() += 1;
    }

    /// A loop that has started again has no rate, since looks can miss whole rounds of it.
    fn iterations(&self) -> Option<LoopRate> {
        let outermost = self.loops.iter().min_by_key(|(path, course)| (course.first.is_none(), path.len()));
        // An inner loop that starts again and again says less than the outer one that has not advanced.
        let (path, course) = outermost.filter(|(_, it)| it.turns != [true; 2]).or_else(|| {
            self.loops.iter().filter(|(_, course)| course.first.is_none()).min_by_key(|(path, _)| path.len())
        })?;
        let per_second = course.first.and_then(|first| per_second(first, course.latest));
        Some(LoopRate {
            name: path.last()?.clone(),
            per_second,
            number: course.latest.1,
            seconds: self.time - course.latest.0,
        })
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

fn loop_rate(thread: &Thread) -> Option<&LoopRate> {
    thread.rates.as_ref()?.iterations.as_ref()
}

fn loop_rows(threads: &[&Thread], names_hosts: bool) -> Vec<[String; 3]> {
    let with_loops = Vec::from_iter(threads.iter().copied().filter(|thread| loop_rate(thread).is_some()));
    let row = |group: Vec<&Thread>| {
        let loops = Vec::from_iter(group.iter().copied().filter_map(loop_rate));
        let rates = loops.iter().filter_map(|own| own.per_second);
        let text = match [rates.clone().reduce(f64::min), rates.reduce(f64::max)].map(|rate| rate.map(number)) {
            [Some(least), Some(most)] if least != most => format!("{least} to {most} iterations/s"),
            [Some(only), _] => format!("{only} iterations/s"),
            _ => format!(
                "in one iteration for at least {}",
                duration(loops.iter().fold(f64::MAX, |least, own| own.seconds.min(least)))
            ),
        };
        [who(&group, names_hosts).join(" "), clipped(&loops[0].name, 48), text]
    };
    grouped(&with_loops, |thread| loop_rate(thread).map(|own| (&own.name, own.per_second.is_some())))
        .into_iter()
        .map(row)
        .collect()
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
