//! The processes of one launch as a family: which reports are of one process, and when each had children.

use hashbrown::HashMap;

use super::{Process, Writing};

/// A program that has used fewer seconds of CPU time before it ran another with `exec` has no row of its own.
const LEAST_CPU: f64 = 0.01;
/// An id is not given out again within so many seconds, and a start is known better than that.
const LEAST_REUSE: f64 = 0.5;

/// What a process has told the launcher as it ended, or ran another program.
#[derive(Clone, Debug)]
pub struct Usage {
    /// Its figures.
    pub process: Process,
    /// The id of its parent.
    pub parent: u32,
    /// The seconds for which it has waited for a CPU, if it had no samples.
    pub queued: f64,
}

impl Process {
    pub(super) fn span(&self) -> [f64; 2] {
        let start = self.start.unwrap_or(0.0);
        [start, start + self.elapsed]
    }
}

/// Makes one row of all that one process has told of itself, or one for each program that it has run. Each report has
/// the times since the start of the process, and an id may be given out again.
pub(super) fn join_reports(mut reports: Vec<Process>) -> Vec<Process> {
    reports.sort_by(|one, other| {
        (one.id, &one.host).cmp(&(other.id, &other.host)).then(one.span()[1].total_cmp(&other.span()[1]))
    });
    // The end and the CPU time of the programs that the last one has replaced.
    let (mut joined, mut before) = (Vec::<Process>::new(), None);
    for mut later in reports {
        let is_same = |last: &Process| {
            last.id.is_some()
                && (last.id, &last.host) == (later.id, &later.host)
                && later.span()[0] < last.span()[1] + LEAST_REUSE
        };
        match joined.pop_if(|last| is_same(last)) {
            None => before = None,
            Some(last) if last.command != later.command && last.cpu >= LEAST_CPU => {
                before = Some((last.span()[1], last.cpu + before.map_or(0.0, |(_, cpu)| cpu)));
                joined.push(last);
            }
            Some(last) => later.rank = later.rank.or(last.rank),
        }
        if let Some((end, cpu)) = before {
            (later.elapsed, later.cpu) = ((later.span()[1] - end).max(0.0), (later.cpu - cpu).max(0.0));
            later.start = Some(end);
        }
        joined.push(later);
    }
    joined
}

/// For each process, the times in which it had a child.
#[derive(Debug, Default)]
pub(super) struct Children(HashMap<u32, Vec<[f64; 2]>>);

impl Children {
    /// A parent also waits while its child writes its output.
    pub fn of(processes: &[Usage], writing: &[Writing]) -> Children {
        let mut all = HashMap::<u32, Vec<[f64; 2]>>::new();
        processes.iter().for_each(|child| all.entry(child.parent).or_default().push(child.process.span()));
        let parents = HashMap::<_, _>::from_iter(processes.iter().map(|child| (child.process.id, child.parent)));
        for Writing { id, span, .. } in writing {
            if let Some(parent) = parents.get(&Some(*id)) {
                all.entry(*parent).or_default().push(*span);
            }
        }
        for spans in all.values_mut() {
            spans.sort_by(|one, other| one[0].total_cmp(&other[0]));
            spans.dedup_by(|later, earlier| {
                let overlaps = later[0] <= earlier[1];
                earlier[1] = earlier[1].max(if overlaps { later[1] } else { 0.0 });
                overlaps
            });
        }
        Children(all)
    }

    /// For how long a process had a child during a span of time.
    pub fn time_with(&self, parent: u32, [from, until]: [f64; 2]) -> f64 {
        let spans = self.0.get(&parent).map_or(&[][..], Vec::as_slice);
        let within = spans[spans.partition_point(|span| span[1] <= from)..].iter().take_while(|span| span[0] < until);
        within.map(|span| span[1].min(until) - span[0].max(from)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(id: u32, command: &str, start: f64, elapsed: f64, cpu: f64) -> Process {
        let (command, id, start) = (command.to_owned(), Some(id), Some(start));
        Process { command, id, start, elapsed, cpu, count: 1, ..Process::default() }
    }

    #[test]
    fn no_time_of_a_process_counts_twice() {
        let reports = vec![
            report(7, "solve", 1.0, 8.0, 7.0),
            report(7, "sh", 1.0, 0.001, 0.001),
            report(7, "prepare", 1.0, 3.0, 2.0),
            report(7, "solve", 1.0, 7.5, 6.5),
            report(7, "later", 20.0, 1.0, 0.5),
        ];
        let rows = [report(7, "prepare", 1.0, 3.0, 2.0), report(7, "solve", 4.0, 5.0, 5.0)];
        assert_eq!(join_reports(reports), [&rows[..], &[report(7, "later", 20.0, 1.0, 0.5)]].concat());
    }

    #[test]
    fn children_that_overlap_count_once() {
        let children = [(1.0, 2.0), (2.0, 2.0), (6.0, 1.0)].map(|(start, length)| Usage {
            process: report(8, "", start, length, 0.0),
            parent: 7,
            queued: 0.0,
        });
        let family = Children::of(&children, &[Writing { id: 8, span: [4.0, 4.5], cpu: 0.5 }]);
        assert_eq!([7, 8].map(|parent| family.time_with(parent, [1.5, 6.5])), [3.5, 0.0]);
    }
}
