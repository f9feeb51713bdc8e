//! Makes processes and threads of the strands, on one axis of time.

use std::collections::BTreeMap;

use hashbrown::{HashMap, HashSet};

use super::clocks;
use super::samples::Sampling;
use super::sorting::{LineKey, Part, Run};
use super::spool::{Axis, Chunk, Spool};

/// The records of a thread, or of another place in a process.
#[derive(Debug)]
pub(super) struct Line {
    pub key: LineKey,
    /// The number of its thread, which no other thread has.
    pub thread: u32,
    pub chunks: Vec<Chunk>,
    /// Whether each end is known to have its begin.
    pub is_whole: bool,
    pub sampling: Option<Sampling>,
    /// The span of the streams that have more than samples.
    marked: Option<[u64; 2]>,
}

#[derive(Debug, Default)]
pub(crate) struct Process {
    /// The kernel's number, unless that is not known or another process has it too.
    pub id: u32,
    pub rank: Option<u32>,
    pub host: Option<String>,
    pub name: String,
    /// Its collection windows, if it had any.
    pub windows: Option<Vec<[u64; 2]>>,
    /// Whether it is made of rocprofv3's rows.
    pub is_imported: bool,
    pub(super) world_size: Option<u32>,
    /// When its first stream began, if that is known.
    pub(super) start: Option<u64>,
    /// By how much its times can be off from those of rank 0, if they are aligned.
    pub(super) clock_error: Option<u64>,
    /// As [`Facts`](super::sorting::Facts) has them: the first of its last stream, and the others of any.
    pub(super) has_end: bool,
    pub(super) has_gaps: bool,
    pub(super) lacks_functions: bool,
    pub(super) lines: Vec<Line>,
}

/// Gives out numbers for processes, threads and tracks, each once.
#[derive(Clone, Debug, Default)]
pub(super) struct Numbers {
    taken: HashSet<u32>,
    made_up: u32,
}

impl Numbers {
    pub fn take(&mut self, wanted: Option<u32>) -> u32 {
        /// Linux gives out none this high.
        const BEYOND_KERNEL: u32 = 1 << 22;
        wanted.filter(|&number| (1..BEYOND_KERNEL).contains(&number) && self.taken.insert(number)).unwrap_or_else(
            || {
                self.made_up += 1;
                BEYOND_KERNEL + self.made_up
            },
        )
    }
}

/// The first and the last time of some chunks.
pub(super) fn span<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Option<[u64; 2]> {
    chunks.into_iter().map(Chunk::span).reduce(joined)
}

fn joined(one: [u64; 2], other: [u64; 2]) -> [u64; 2] {
    [one[0].min(other[0]), one[1].max(other[1])]
}

/// The runs of each thread, from those that name none. Caliper writes a thread's buffers newest first. A run goes on
/// the thread whose last record it links to, or else on the one that has been silent for the shortest time.
fn chained(mut runs: Vec<Run>) -> Vec<Vec<Run>> {
    runs.sort_by_key(|run| run.span[0]);
    let (mut threads, mut ends) = (Vec::<Vec<Run>>::new(), BTreeMap::<(u64, usize), ()>::new());
    let links: HashSet<_> = runs.iter().filter_map(|run| run.link).collect();
    for run @ Run { span: [first, last], link, .. } in runs {
        let linked = link.and_then(|link| ends.range((link.saturating_sub(1), 0)..(link + 2, 0)).next());
        let is_free = |((end, _), ()): &(&(u64, usize), &())| !links.contains(end);
        let closest = || ends.range(..(first + 1, 0)).rfind(is_free).filter(|_| link != Some(0));
        let earlier = linked.or_else(closest).map(|(key, ())| *key);
        let thread = earlier.inspect(|key| _ = ends.remove(key)).map_or(threads.len(), |(_, thread)| thread);
        threads.resize_with(threads.len().max(thread + 1), Vec::new);
        threads[thread].push(run);
        ends.insert((last, thread), ());
    }
    threads
}

impl Process {
    /// Adds a stream's records. They continue the lines of earlier ones, unless they overlap those. Samples
    /// from a channel of their own join their thread's line in any case.
    fn add(&mut self, part: Part, start: u64, spool: &mut Spool, known: &mut HashMap<LineKey, usize>) {
        let facts = &part.facts;
        let axis = facts.alignment.map_or(Axis { start, drift: 0.0 }, |alignment| alignment.axis(start));
        let at = |offset: u64| axis.at(offset.min(1 << 62) as i64);
        self.start = self.start.or(facts.start.map(|_| axis.start));
        self.clock_error = self.clock_error.max(facts.alignment.map(|alignment| alignment.error));
        (self.world_size, self.has_end) = (facts.world_size.or(self.world_size), facts.has_end);
        self.has_gaps |= facts.has_gaps;
        self.lacks_functions |= facts.lacks_functions;
        if let Some(windows) = &part.facts.windows {
            let own = self.windows.get_or_insert_default();
            // Each flush repeats the windows so far.
            own.retain(|[from, _]| *from < axis.start);
            own.extend(windows.iter().map(|window| window.map(at)));
        }
        let mut keyed_runs: Vec<_> = part.named.into_iter().map(|(key, run)| (key, vec![run])).collect();
        keyed_runs.sort_by_key(|(key, _)| *key);
        keyed_runs.extend((0..).map(LineKey::Unnamed).zip(chained(part.unnamed)));
        for (key, runs) in keyed_runs {
            let shift = match key {
                LineKey::Queue(_) => part.device_shift.unwrap_or(0),
                _ => 0,
            };
            let is_whole = runs.iter().all(|run| !run.is_tangled);
            let mut chunks: Vec<_> = runs.iter().flat_map(|run| spool.take(run.strand)).collect();
            chunks.iter_mut().for_each(|chunk| chunk.placement = Some((shift, axis)));
            let Some([first, last]) = span(&chunks) else { continue };
            let marked = runs.iter().any(|run| run.has_others).then_some([first, last]);
            let first_sample = runs.iter().filter_map(|run| run.first_sample).min();
            let sampling =
                first_sample.map(|first| Sampling::new(axis.start, at(first) - axis.start, part.facts.period));
            let is_apart = |line: &usize| {
                let other = self.lines[*line].marked.filter(|_| marked.is_some());
                other.is_none_or(|[from, until]| until <= first || last <= from)
            };
            match known.get(&key).copied().filter(is_apart) {
                Some(line) => {
                    let line = &mut self.lines[line];
                    line.chunks.extend(chunks);
                    line.is_whole &= is_whole;
                    line.sampling = line.sampling.into_iter().chain(sampling).min_by_key(|sampling| sampling.from);
                    line.marked = line.marked.into_iter().chain(marked).reduce(joined);
                }
                None => {
                    known.insert(key, self.lines.len());
                    self.lines.push(Line { key, thread: 0, chunks, is_whole, sampling, marked });
                }
            }
        }
    }

    /// Makes all its times so much later.
    pub(super) fn delay(&mut self, by: u64) {
        let of_lines = self.lines.iter_mut().flat_map(|line| {
            let axes = line.chunks.iter_mut().flat_map(|chunk| &mut chunk.placement).map(|(_, axis)| &mut axis.start);
            axes.chain(line.sampling.as_mut().map(|sampling| &mut sampling.from))
        });
        for time in of_lines.chain(&mut self.start).chain(self.windows.iter_mut().flatten().flatten()) {
            *time = time.saturating_add(by);
        }
    }

    /// Numbers the threads. The main one, or else the first, has the number of the process.
    fn number_threads(&mut self, pid: Option<u32>, numbers: &mut Numbers) {
        let main = pid.map(|pid| LineKey::Thread((pid.into(), true)));
        self.lines.sort_by_key(|line| {
            (Some(line.key) != main, !matches!(line.key, LineKey::Thread(_) | LineKey::Unnamed(_)))
        });
        let mut threads = HashMap::new();
        for (position, line) in self.lines.iter_mut().enumerate() {
            line.thread = match line.key {
                LineKey::Thread((_, false)) | LineKey::Unnamed(_) if position == 0 => self.id,
                LineKey::Thread(_) if position == 0 && Some(line.key) == main => self.id,
                LineKey::Thread((id, is_kernels)) => numbers.take(u32::try_from(id).ok().filter(|_| is_kernels)),
                LineKey::Unnamed(_) | LineKey::Task(_) => numbers.take(None),
                LineKey::Spans(Some((id, true))) => {
                    threads.get(&LineKey::Thread((id, true))).copied().unwrap_or(id as u32)
                }
                LineKey::Spans(_) | LineKey::Shared | LineKey::Queue(_) => self.id,
            };
            threads.entry(line.key).or_insert(line.thread);
        }
    }
}

/// The processes, by rank and then in the order of their starts. A stream that does not say when it began is taken to
/// have begun with the earliest that does.
pub(super) fn processes(mut parts: Vec<Part>, spool: &mut Spool, numbers: &mut Numbers) -> Vec<Process> {
    clocks::share(&mut parts);
    let aligned =
        |part: &Part| part.facts.start.map(|start| part.facts.alignment.map_or(start, |own| own.axis(start).start));
    let earliest = parts.iter().filter_map(aligned).min().unwrap_or(0);
    parts.iter_mut().for_each(|part| part.rank = part.rank.or(part.facts.rank));
    parts.sort_by_key(|part| part.facts.start);
    let (mut all, mut by_identity) = (Vec::<(Process, Option<u32>, HashMap<LineKey, usize>)>::new(), HashMap::new());
    for (number, part) in parts.into_iter().enumerate() {
        let (facts, start) = (part.facts.clone(), part.facts.start.unwrap_or(earliest));
        let identity = match (facts.pid, facts.start) {
            (Some(pid), _) => (facts.host.clone(), Some(pid), None, None, facts.is_imported.into()),
            (None, Some(start)) => (facts.host.clone(), None, part.rank, Some(start), 0),
            (None, None) => (None, None, None, None, number),
        };
        let position = *by_identity.entry(identity).or_insert(all.len());
        all.resize_with(all.len().max(position + 1), Default::default);
        let (process, pid, known) = &mut all[position];
        (process.rank, process.host, *pid) = (part.rank.or(process.rank), facts.host, facts.pid);
        process.is_imported = facts.is_imported;
        let words = [
            process.rank.map(|rank| format!("rank {rank}")),
            facts.program.or_else(|| process.rank.is_none().then(|| "process".to_owned())),
            process.host.as_ref().map(|host| format!("on {host}")),
        ];
        process.name = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
        process.add(part, start, spool, known);
    }
    all.retain(|(process, ..)| !process.lines.is_empty());
    all.sort_by_key(|(process, ..)| process.rank.unwrap_or(u32::MAX));
    for (process, pid, _) in &mut all {
        process.id = numbers.take(pid.or(process.rank.unwrap_or(0).checked_add(1)));
    }
    all.iter_mut().for_each(|(process, pid, _)| process.number_threads(*pid, numbers));
    all.into_iter().map(|(process, ..)| process).collect()
}
