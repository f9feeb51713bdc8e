//! The rows of files.

use std::collections::BTreeMap;

use caliper_format::Metadata;

use super::places::Places;
use super::rows::{Lookup, amount, text, whole};
use super::{File, Requests};
use crate::frames::Row;
use crate::overview::names::file;
use crate::rounded;

/// The operation, the interface and the size.
type CallKind = (String, Option<String>, Option<u64>);
/// Calls, bytes and seconds.
type Sums = [f64; 3];

#[derive(Debug)]
pub(super) struct Files {
    lookup: Lookup<7>,
    /// By path, and then by kind and frame.
    sums: BTreeMap<String, BTreeMap<(CallKind, usize), Sums>>,
}

impl Default for Files {
    fn default() -> Files {
        let names = [file::PATH, file::OPERATION, file::INTERFACE, file::SIZE, file::CALLS, file::BYTES, file::TIME];
        Files { lookup: Lookup::new(names), sums: BTreeMap::new() }
    }
}

fn add(sums: &mut Sums, more: Sums) {
    *sums = std::array::from_fn(|number| sums[number] + more[number]);
}

impl Files {
    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.lookup.catch_up(metadata);
    }

    pub fn add(&mut self, frame: usize, row: Row<'_>) {
        let [path, operation, interface, size, numbers @ ..] = self.lookup.find(row);
        let Some((path, operation)) = text(path).zip(text(operation)) else { return };
        let kind = (operation, text(interface), amount(size).map(whole));
        let sums = self.sums.entry(path).or_default().entry((kind, frame)).or_default();
        add(sums, numbers.map(|number| amount(number).unwrap_or(0.0)));
    }

    /// The mean of so many runs.
    pub fn mean(&self, places: &Places, runs: f64) -> Vec<File> {
        let file = |(path, rows): (&String, &BTreeMap<(CallKind, usize), Sums>)| {
            let (mut by_place, mut by_operation) = (BTreeMap::<_, Sums>::new(), [Sums::default(); 3]);
            for ((kind, frame), sums) in rows {
                let (sums, function) = (sums.map(|sum| sum / runs), places.name(places.owner(*frame)));
                let place = places.all[*frame];
                let mpi_call = places.name(place.function).filter(|_| place.is_mpi);
                add(by_place.entry((kind, function, mpi_call, place.region)).or_default(), sums);
                add(&mut by_operation[["read", "write"].iter().position(|name| *name == kind.0).unwrap_or(2)], sums);
            }
            let requests =
                by_place.into_iter().map(|((kind, function, mpi_call, region), [calls, bytes, time])| Requests {
                    operation: kind.0.clone(),
                    interface: kind.1.clone(),
                    size: kind.2,
                    function: function.map(str::to_owned),
                    mpi_call: mpi_call.map(str::to_owned),
                    region: places.path(region),
                    calls: whole(calls),
                    bytes: whole(bytes),
                    time: rounded(time, 0.0),
                });
            let mut requests = Vec::from_iter(requests);
            requests.sort_by_key(|requests| std::cmp::Reverse(requests.calls));
            let [[reads, bytes_read, _], [writes, bytes_written, _], [other_calls, ..]] =
                by_operation.map(|sums| sums.map(whole));
            let time = rounded(by_operation.iter().map(|sums| sums[2]).sum(), 0.0);
            File { path: path.clone(), reads, writes, other_calls, bytes_read, bytes_written, time, requests }
        };
        let mut files = Vec::from_iter(self.sums.iter().map(file));
        files.sort_by(|one, other| other.time.total_cmp(&one.time));
        files
    }
}
