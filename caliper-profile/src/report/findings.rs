//! The rules that find what stands out. `docs/report.md` states their thresholds.

use std::collections::BTreeMap;

use super::layout::{bytes, count, counted, seconds};
use super::names::{abridged, clipped, file_name, is_join, is_placeless, mpi_call, plain, unsampled_program};
use super::rows::whole;
use super::{File, Finding, Function, Holder, Named, Process, Region, Report, Requests, Wait};
use crate::overview::Part;
use crate::ranks::Efficiency;

const MOST: usize = 5;
/// No time below this stands out, nor one of fewer samples.
const LEAST_SECONDS: f64 = 0.1;
const LEAST_SAMPLES: f64 = 20.0;
/// The share of the elapsed time from which MPI, I/O or being blocked stands out, and that for waiting for a CPU.
const LARGE_PART: f64 = 0.2;
const LARGE_WAIT_FOR_CPU: f64 = 0.1;
/// The share of all functions, regions or kernels from which one dominates.
const DOMINANT: f64 = 0.3;
/// The load balance below which that stands out.
const POOR_BALANCE: f64 = 0.85;
/// The share of all ranks' time from which their waits for one of them stand out.
const LARGE_WAIT_FOR_RANK: f64 = 0.1;
/// So many system calls on one file, of at most so many bytes each.
const MANY_REQUESTS: u64 = 1000;
const SMALL_REQUEST: u64 = 512;
/// So many bytes, and such a share of the peak, that were never freed.
const LARGE_LEAK: (u64, f64) = (10_000_000, 0.05);
/// A peak of so many bytes, of which one function holds such a share.
const LARGE_PEAK: (u64, f64) = (100_000_000, 0.5);
/// So many processes that run for less than so many seconds.
const MANY_PROCESSES: u64 = 100;
const SHORT_PROCESS: f64 = 0.05;

/// Findings come in the order of the share of the time that they are about. One that is about no time ranks as this share.
const WITHOUT_TIME: f64 = 0.15;
const WIDEST_NAME: usize = 60;

/// A finding's share and its sentence.
type Found = Option<(f64, String)>;
type Rule = (&'static str, fn(&Report) -> Found);

const RULES: [Rule; 13] = [
    ("function", function),
    ("region", region),
    ("kernel", kernel),
    ("load_balance", load_balance),
    ("waited_for", waited_for),
    ("mpi", mpi),
    ("io", io),
    ("blocked", blocked),
    ("waiting_for_cpu", waiting_for_cpu),
    ("small_requests", small_requests),
    ("unfreed", unfreed),
    ("peak", peak),
    ("short_processes", short_processes),
];

pub(super) fn of(report: &Report) -> Vec<Finding> {
    let mut found = Vec::from_iter(RULES.iter().filter_map(|(rule, find)| Some((*rule, find(report)?))));
    found.sort_by(|(_, one), (_, other)| other.0.total_cmp(&one.0));
    found.into_iter().take(MOST).map(|(rule, (_, text))| Finding { rule, text }).collect()
}

fn quoted(name: &str) -> String {
    format!("`{}`", abridged(name, WIDEST_NAME))
}

/// ` from `f` in `region``, as far as those are known.
fn from(function: Option<&str>, region: &[String]) -> String {
    let region = region.last().map(|name| format!(" in the region `{}`", clipped(name, WIDEST_NAME)));
    function.map(|name| format!(" from {}", quoted(name))).into_iter().chain(region).collect()
}

/// The program of a command.
pub(super) fn program(process: &Process) -> &str {
    file_name(process.command.split(' ').next().unwrap_or_default())
}

impl Report {
    /// What the parts of the time are shares of.
    pub(super) fn whole_time(&self) -> Option<f64> {
        let of_regions = self.region_time.as_ref().map(|time| time.inside + time.outside.unwrap_or(0.0));
        let measured = of_regions.or(self.samples.as_ref().map(|samples| samples.total));
        match self.time.and_then(|time| Part::ALL.into_iter().map(|part| time.of(part)).sum()) {
            Some(of_parts) => Some(of_parts),
            // These parts are sums over threads, and so must the whole be.
            None => measured.into_iter().chain(self.elapsed).reduce(f64::max),
        }
    }

    fn is_enough(&self, time: f64) -> bool {
        let frequency = self.samples.as_ref().and_then(|samples| samples.frequency);
        let copies = (self.rank_count * self.run_count) as f64;
        time >= LEAST_SECONDS && frequency.is_none_or(|frequency| time * frequency * copies >= LEAST_SAMPLES)
    }

    /// The share of a time in a whole, if it stands out.
    fn share(&self, time: f64, whole: f64, least: f64) -> Option<f64> {
        (self.is_enough(time) && time >= least * whole).then(|| (time / whole).min(1.0))
    }

    /// `0.600 s` or `0.600 s per rank`.
    fn per_rank(&self, time: f64) -> String {
        format!("{}{}", seconds(time), if self.rank_count > 1 { " per rank" } else { "" })
    }

    /// The time of a part and its share, with both as text, if it stands out.
    fn part(&self, part: Part, least: f64) -> Option<(f64, f64, String)> {
        let time = self.time?.of(part)?;
        let share = self.share(time, self.whole_time()?, least)?;
        Some((time, share, format!("{} ({:.0}% of the time)", self.per_rank(time), 100.0 * share)))
    }

    fn waits_of(&self, part: Part) -> impl Iterator<Item = &Wait> {
        self.waits.iter().filter(move |wait| wait.part == part.name())
    }
}

/// The end of a sentence about a part of so many seconds.
fn place(wait: Option<&Wait>, time: f64) -> String {
    let Some(wait) = wait else { return String::new() };
    let call = wait.call.as_deref().and_then(|call| match unsampled_program(call) {
        Some(program) => Some(format!(" in the program `{}`", clipped(program, WIDEST_NAME))),
        None => (!is_placeless(call)).then(|| format!(" in {}", quoted(call))),
    });
    match call.unwrap_or_default() + &from(wait.function.as_deref(), &wait.region) {
        place if place.is_empty() => place,
        // It is a sum over threads, which may be more than the part.
        place if wait.time >= 0.9 * time => format!(", mostly{place}"),
        place => format!(", {} of that{place}", seconds(wait.time)),
    }
}

fn function(report: &Report) -> Found {
    let samples = report.samples.as_ref()?;
    let is_code = |one: &&Function| !is_placeless(&one.name) && mpi_call(&one.name).is_none();
    let function = report.functions.iter().find(is_code)?;
    let share = report.share(function.own, samples.total, DOMINANT)?;
    let is_most = |part: &&Named, whole: f64| part.time >= 0.5 * whole && !is_placeless(&part.name);
    let line = function.lines.first().filter(|line| is_most(line, function.own));
    let caller = function.callers.first().filter(|caller| is_most(caller, function.total.unwrap_or(0.0)));
    let line = line.map(|line| format!(", mostly at {}", clipped(file_name(&line.name), WIDEST_NAME)));
    // A line of a library is no place that the user can change.
    let owner = function.owners.first().filter(|owner| is_most(owner, function.own));
    let owner = owner.map(|owner| format!(", mostly under {}", quoted(&owner.name)));
    let caller = caller.map(|caller| format!(", mostly called from {}", quoted(&caller.name)));
    let place = owner.or(line).or(caller).unwrap_or_default();
    let (name, time) = (quoted(&function.name), report.per_rank(function.own));
    let what = if samples.cpu_time { "CPU time" } else { "time" };
    let weight = share * (samples.total / report.whole_time()?).min(1.0);
    Some((weight, format!("{name} took {time} by itself ({:.0}% of the {what}){place}.", 100.0 * share)))
}

fn region(report: &Report) -> Found {
    let time = report.region_time.as_ref().filter(|_| report.regions.len() > 1 && function(report).is_none())?;
    let owns =
        report.regions.iter().filter(|one| mpi_call(&one.name).is_none()).filter_map(|one| Some((one, one.own?)));
    let (region, own) = owns.max_by(|one, other| one.1.total_cmp(&other.1))?;
    let whole = (time.inside + time.outside.unwrap_or(0.0)).max(report.elapsed.unwrap_or(0.0));
    let (share, name) = (report.share(own, whole, DOMINANT)?, clipped(&region.name, WIDEST_NAME));
    Some((
        share,
        format!("The region `{name}` took {} by itself ({:.0}% of the time).", report.per_rank(own), 100.0 * share),
    ))
}

fn kernel(report: &Report) -> Found {
    let (kernel, all) = (report.kernels.first()?, report.kernels.iter().map(|kernel| kernel.time).sum::<f64>());
    let share = report.share(kernel.time, all, DOMINANT).filter(|_| report.kernels.len() > 1)?;
    let (name, time) = (quoted(&plain(&kernel.name)), report.per_rank(kernel.time));
    let weight = share * (all / report.whole_time().unwrap_or(all)).min(1.0);
    Some((weight, format!("The kernel {name} took {time} ({:.0}% of the time of all kernels).", 100.0 * share)))
}

fn load_balance(report: &Report) -> Found {
    let ranks = report.ranks.as_ref()?;
    let Efficiency { load_balance, communication_efficiency, slowest, .. } = ranks.efficiency;
    let (balance, slowest) = (load_balance.filter(|balance| *balance < POOR_BALANCE)?, slowest?);
    let greatest = communication_efficiency? * ranks.elapsed?;
    let lost = Some(greatest * (1.0 - balance)).filter(|lost| *lost >= LEAST_SECONDS)?;
    // The innermost region in which that rank has had most of its lead.
    let has_lead = |region: &&Region| {
        let own = region.efficiency;
        let lead = region.greatest_total.or(region.total).zip(own.communication_efficiency).zip(own.load_balance);
        own.slowest == Some(slowest)
            && lead.is_some_and(|((total, share), balance)| total * share * (1.0 - balance) >= 0.5 * lost)
    };
    let region = report.regions.iter().filter(has_lead).max_by_key(|region| region.depth);
    let place =
        region.map(|own| format!(", mostly in the region `{}`", clipped(&own.name, WIDEST_NAME))).unwrap_or_default();
    let host =
        ranks.slowest_host.as_ref().map(|host| format!(" on {}", clipped(host, WIDEST_NAME))).unwrap_or_default();
    let [greatest, mean] = [greatest, greatest - lost].map(seconds);
    Some((
        // It is the cause of what the rule for MPI finds, so it comes before that.
        (lost / ranks.elapsed?).max(mpi(report).map_or(0.0, |(share, _)| share)),
        format!(
            "Rank {slowest}{host} holds the others up: it worked for {greatest} and the mean rank for {mean} (load balance {:.0}%){place}.",
            100.0 * balance
        ),
    ))
}

fn waited_for(report: &Report) -> Found {
    let (ranks, mut by_rank) = (report.ranks.as_ref()?, BTreeMap::<_, f64>::new());
    // A rank that was in MPI itself only passes a delay on.
    let waits = || ranks.waits.iter().filter(|wait| wait.doing.last().is_none_or(|name| mpi_call(name).is_none()));
    waits().for_each(|wait| *by_rank.entry(wait.for_rank).or_default() += wait.seconds);
    let (rank, time) = by_rank.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
    let share = (time / (ranks.elapsed.or(report.elapsed)? * f64::from(ranks.count))).min(1.0);
    let most = waits().find(|wait| wait.for_rank == rank)?;
    let part =
        if most.seconds >= 0.9 * time { "mostly".to_owned() } else { format!("{} of that", seconds(most.seconds)) };
    let doing = most.doing.last().map(|name| format!(", while it was in `{}`", clipped(name, WIDEST_NAME)));
    let place = format!("{part} in {}{}{}", quoted(&most.call), from(None, &most.region), doing.unwrap_or_default());
    (time >= LEAST_SECONDS && share >= LARGE_WAIT_FOR_RANK).then(|| {
        let measure = match ranks.have_workers_waited {
            true => "sum over threads".to_owned(),
            false => format!("{:.0}% of all ranks' time", 100.0 * share),
        };
        (
            // It is the cause of what the rule for MPI finds, so it comes before that.
            share.max(mpi(report).map_or(0.0, |(share, _)| share)),
            format!("The other ranks waited for rank {rank} for {} in all ({measure}), {place}.", seconds(time)),
        )
    })
}

fn mpi(report: &Report) -> Found {
    let (time, share, text) = report.part(Part::Mpi, LARGE_PART)?;
    Some((share, format!("MPI took {text}{}.", place(report.waits_of(Part::Mpi).next(), time))))
}

fn io(report: &Report) -> Found {
    let slowest = named_files(report).next().map(|file| (file, file.time / report.rank_count as f64));
    let large = |(file, time)| Some((file, time, report.share(time, report.whole_time()?, LARGE_PART)?));
    if let Some((file, time, share)) = slowest.and_then(large) {
        let most = file.requests.iter().max_by(|one, other| one.time.total_cmp(&other.time))?;
        let (name, place) = (name_of(file), from(most.function.as_deref(), &most.region));
        let place = if place.is_empty() { place } else { format!(", mostly{place}") };
        let (time, moved) = (report.per_rank(time), bytes(file.bytes_read.saturating_add(file.bytes_written)));
        return Some((share, format!("{name} took {time} ({:.0}% of the time) for {moved}{place}.", 100.0 * share)));
    }
    let (time, share, text) = report.part(Part::Io, LARGE_PART)?;
    Some((share, format!("I/O took {text}{}.", place(report.waits_of(Part::Io).next(), time))))
}

fn blocked(report: &Report) -> Found {
    let (time, share, text) = report.part(Part::Blocked, LARGE_PART)?;
    // A shell that waits for its child is blocked for longer than the run is. The cause is a wait as long as the part.
    let distance = |wait: &&Wait| (wait.time - time).abs();
    let tells = |call: &str| !is_join(call) && (!is_placeless(call) || unsampled_program(call).is_some());
    let has_only_region = |wait: &Wait| wait.call.as_deref().is_some_and(is_placeless) && !wait.region.is_empty();
    let causes =
        report.waits_of(Part::Blocked).filter(|wait| wait.call.as_deref().is_none_or(tells) || has_only_region(wait));
    let cause =
        causes.filter(|wait| wait.time >= 0.1 * time).min_by(|one, other| distance(one).total_cmp(&distance(other)));
    Some((
        share,
        format!("The run was blocked for {text}{}.", place(cause.or(report.waits_of(Part::Blocked).next()), time)),
    ))
}

fn waiting_for_cpu(report: &Report) -> Found {
    let (_, share, text) = report.part(Part::WaitingForCpu, LARGE_WAIT_FOR_CPU)?;
    Some((share, format!("The run waited for a CPU for {text}: it had too few cores, or had to share them.")))
}

/// The others are sums for pipes, sockets and the like, whose time is mostly that of the other end.
fn named_files(report: &Report) -> impl Iterator<Item = &File> {
    report.files.iter().flatten().filter(|file| file.path.starts_with('/'))
}

fn name_of(file: &File) -> String {
    match file.path.strip_suffix("/*") {
        Some(folder) => format!("The files in {}", clipped(folder, WIDEST_NAME)),
        None => clipped(file_name(&file.path), WIDEST_NAME),
    }
}

fn small_requests(report: &Report) -> Found {
    let of_files = named_files(report).flat_map(|file| {
        // What MPI reads for itself is nothing that the program could change.
        let is_own = |one: &Requests| one.mpi_call.as_ref().is_none_or(|call| call.starts_with("MPI_File_"));
        let is_small =
            |one: &&Requests| one.size.is_some_and(|size| size <= SMALL_REQUEST) && !one.is_buffered() && is_own(one);
        let small = |operation| file.requests.iter().filter(is_small).filter(move |one| one.operation == operation);
        ["read", "write"].map(|operation| (file, Vec::from_iter(small(operation))))
    });
    let calls = |requests: &[&Requests]| requests.iter().fold(0_u64, |sum, one| sum.saturating_add(one.calls));
    let (file, requests) =
        of_files.max_by_key(|(_, requests)| calls(requests)).filter(|(_, all)| calls(all) >= MANY_REQUESTS)?;
    let (calls, most) = (calls(&requests), requests[0]);
    let size = whole(requests.iter().map(|one| one.bytes as f64).sum::<f64>() / calls as f64);
    let is_exact = requests.iter().all(|one| Some(one.bytes) == one.calls.checked_mul(size));
    let is_one_place = requests.iter().all(|one| (&one.function, &one.region) == (&most.function, &most.region));
    let place = from(most.function.as_deref(), &most.region);
    let place = if is_one_place || place.is_empty() { place } else { format!(", mostly{place}") };
    let size = format!("{}{}", if is_exact { "" } else { "about " }, counted(size, "byte"));
    let ranks = if report.rank_count > 1 { " on all ranks together" } else { "" };
    let time = requests.iter().map(|one| one.time).sum::<f64>() / report.rank_count as f64;
    let share = report.whole_time().filter(|whole| *whole >= LEAST_SECONDS).map_or(0.0, |whole| time / whole);
    Some((
        share.max(WITHOUT_TIME),
        format!("{} took {} of {size}{ranks}{place}.", name_of(file), counted(calls, &most.operation)),
    ))
}

fn holder(holder: &Holder) -> String {
    let region = holder.stacks.first().filter(|stack| stack.bytes >= holder.bytes / 2).map(|stack| &stack.region[..]);
    from(Some(holder.function.as_str()).filter(|name| !is_placeless(name)), region.unwrap_or_default())
}

fn bytes_per_rank(report: &Report, number: u64) -> String {
    format!("{}{}", bytes(number), if report.rank_count > 1 { " per rank" } else { "" })
}

fn unfreed(report: &Report) -> Found {
    let memory = report.memory.as_ref().filter(|memory| memory.end.as_deref() == Some("exit"))?;
    let (all, most) = (memory.unfreed_bytes, memory.unfreed.first()?);
    (all >= LARGE_LEAK.0 && all as f64 >= LARGE_LEAK.1 * memory.peak_bytes as f64).then_some(())?;
    let part = if bytes(most.bytes) == bytes(all) { "all".to_owned() } else { bytes(most.bytes) };
    let place = Some(holder(most)).filter(|place| !place.is_empty()).map(|place| format!(", {part} of them{place}"));
    Some((WITHOUT_TIME, format!("{} were never freed{}.", bytes_per_rank(report, all), place.unwrap_or_default())))
}

fn peak(report: &Report) -> Found {
    let memory = report.memory.as_ref()?;
    let (all, most) = (memory.peak_bytes, memory.peak.first().filter(|most| !is_placeless(&most.function))?);
    let share = Some(most.bytes as f64 / all as f64).filter(|share| all >= LARGE_PEAK.0 && *share >= LARGE_PEAK.1)?;
    let (all, part, place) = (bytes_per_rank(report, all), bytes(most.bytes), holder(most));
    Some((WITHOUT_TIME, format!("Of the {all} at the peak of memory, {part} ({:.0}%) came{place}.", 100.0 * share)))
}

fn short_processes(report: &Report) -> Found {
    let is_short = |process: &&Process| {
        process.rank.is_none() && process.elapsed.is_some_and(|time| time < SHORT_PROCESS * process.count as f64)
    };
    let (mut counts, mut all, mut time) = (BTreeMap::<_, u64>::new(), 0_u64, 0.0);
    for process in report.processes.iter().filter(is_short) {
        let known = counts.entry(program(process)).or_default();
        (*known, all) = (known.saturating_add(process.count), all.saturating_add(process.count));
        time += process.elapsed?;
    }
    let (name, most) = counts.into_iter().max_by_key(|(_, count)| *count).filter(|_| all >= MANY_PROCESSES)?;
    let (share, name) = (report.whole_time().map_or(0.0, |whole| time / whole), clipped(name, WIDEST_NAME));
    let (most, limit) = (if most == all { "all".to_owned() } else { count(most) }, SHORT_PROCESS * 1e3);
    Some((
        share.clamp(WITHOUT_TIME, 1.0),
        format!("{} processes ran for less than {limit} ms each, {most} of them `{name}`.", count(all)),
    ))
}
