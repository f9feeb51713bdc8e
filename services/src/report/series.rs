//! The time series of loops: the snapshots of loop_monitor, in blocks of iterations.

use std::io;

use caliper_core::{Attribute, Flush, Runtime};
use caliper_format::{Metadata, Properties, Record, Records, Type, Value};
use caliper_query::{Notes, Query, Run};
use hashbrown::HashMap;

use super::pipeline::{Tag, Work, extended, tag_record};
use crate::loop_monitor;

/// The first iteration of a record's block.
const BLOCK: &str = "loop.block";
/// Which loop a record is of, counting from 0.
const POSITION: &str = "loop.position";

#[derive(Debug)]
pub(super) struct Series {
    pub local: Query,
    pub last: Query,
    /// For each loop. 0 is no limit.
    pub most_rows: u64,
}

/// A loop that has been watched.
struct Watched {
    name: &'static [u8],
    iteration: Option<&'static Attribute>,
    /// The first iteration of each stretch, in the order of the records, and how many of those have been read again.
    starts: Vec<i64>,
    passed: usize,
    /// The least and the greatest iteration that began a snapshot's stretch, and the end of the last stretch.
    least: i128,
    greatest: i128,
    end: i128,
}

impl Watched {
    fn block(&self, iteration: i128, most_rows: u64) -> i64 {
        if most_rows == 0 || self.starts.len() as u64 <= most_rows {
            return iteration as i64;
        }
        let size = (self.end.max(self.greatest + 1) - self.least).unsigned_abs().div_ceil(most_rows.into()) as i128;
        (iteration - (iteration - self.least).rem_euclid(size)) as i64
    }
}

fn integer(record: Record<'_>, attribute: Option<&Attribute>) -> Option<i128> {
    let wanted = attribute?.id();
    record.values().find(|(id, _)| *id == wanted)?.1.as_integer()
}

/// The names of the loops around a record, innermost first.
fn loops_around(record: Record<'_>, runtime: &'static Runtime) -> impl Iterator<Item = &'static [u8]> {
    let nodes = record.nodes.iter().flat_map(|&id| runtime.tree.get(id).branch());
    nodes.filter(|node| node.attribute == runtime.builtin.loops().id()).map(|node| node.value.parts().2)
}

impl Series {
    /// Each loop's name, with the groups of the first query.
    pub fn local_groups(&self, flush: &Flush<'_>, work: &mut Work<'_>) -> io::Result<Vec<(&'static [u8], Records)>> {
        let (runtime, mut loops, mut positions) = (flush.runtime, Vec::<Watched>::new(), HashMap::new());
        let [start, count] =
            [loop_monitor::START, loop_monitor::COUNT].map(|name| runtime.tree.find_attribute(name.as_bytes()));
        flush.records(&mut 0, &mut |record| {
            let Some((name, first)) = loops_around(record, runtime).next().zip(integer(record, start)) else { return };
            let position = *positions.entry(name).or_insert_with(|| {
                let iteration = runtime.tree.find_attribute(&[b"iteration#", name].concat());
                loops.push(Watched {
                    name,
                    iteration,
                    starts: Vec::new(),
                    passed: 0,
                    least: first,
                    greatest: first,
                    end: first,
                });
                loops.len() - 1
            });
            let watched = &mut loops[position];
            watched.starts.push(first as i64);
            (watched.least, watched.greatest) = (watched.least.min(first), watched.greatest.max(first));
            watched.end = watched.end.max(first + integer(record, count).unwrap_or(1));
        });

        let properties = Properties::AS_VALUE | Properties::SKIP_EVENTS;
        let [block, place] =
            [BLOCK, POSITION].map(|name| work.metadata.create_attribute(name, Type::Int, properties, &[]));
        let mut local = self.local.clone();
        local.group_by.get_or_insert_default().push(POSITION.to_owned());
        let mut run = Run::new(&local, &mut work.metadata);
        work.feed(&mut run, flush, |record, copy| {
            // Other services' snapshots have part of the time, and belong to the block of the stretch that ends next.
            let placed = loops_around(record, runtime).find_map(|name| {
                let position = *positions.get(name)?;
                let watched = &mut loops[position];
                let Some(first) = integer(record, start) else {
                    let iteration = integer(record, watched.iteration)?;
                    return Some((
                        position,
                        watched.starts.get(watched.passed).map_or(iteration, |&first| first.into()),
                    ));
                };
                watched.passed += 1;
                Some((position, first))
            });
            let Some((position, iteration)) = placed else { return false };
            copy.push(block, Value::Int(loops[position].block(iteration, self.most_rows)));
            copy.push(place, Value::Int(position as i64));
            true
        })?;

        let mut by_loop: Vec<_> = loops.iter().map(|watched| (watched.name, Records::default())).collect();
        let notes = run.into_groups(&mut work.metadata, |groups, metadata| {
            for group in groups.iter() {
                let position = group.values().find(|(id, _)| metadata.attribute(*id).name == POSITION);
                if let Some((_, position)) = position {
                    by_loop[position.parts().1 as usize].1.push(group);
                }
            }
            Ok(())
        })?;
        work.remarks.notes.extend(notes);
        Ok(by_loop)
    }

    /// For each loop, the last query with all its records.
    pub fn runs(&self, flush: &Flush<'_>, work: &mut Work<'_>) -> io::Result<Vec<(Vec<u8>, Run)>> {
        let loops = self.local_groups(flush, work)?.into_iter().map(|(name, groups)| {
            let mut run = Run::new(&self.last, &mut work.metadata);
            run.add_all(groups.iter(), &mut work.metadata, work.out).map(|()| (name.to_vec(), run))
        });
        loops.collect()
    }
}

pub(super) fn print_title(name: &[u8], out: &mut dyn io::Write) -> io::Result<()> {
    write!(out, "\nIteration summary ({}):\n-----------------\n\n", caliper_format::text::printable(name))
}

/// Adds the rows of all loops to the result of a query that has this `tag`.
pub(super) fn append(
    loops: Vec<(Vec<u8>, Run)>,
    result: &mut Run,
    tag: &Tag,
    metadata: &mut Metadata,
    notes: &mut Notes,
) -> io::Result<()> {
    let tag = tag_record(&tag.as_ref().map(|(name, _)| (name.clone(), "timeseries".to_owned())), metadata);
    for (_, run) in loops {
        notes.extend(run.into_groups(metadata, |rows, _| {
            result.append(extended(&rows, &tag));
            Ok(())
        })?);
    }
    Ok(())
}
