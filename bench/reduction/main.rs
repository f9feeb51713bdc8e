//! `reduction FILE WAY RANKS...`: simulates a report over many ranks in one process, and prints what the root needs.
//!
//! FILE is one that a rank has written for `cali-query --merge`, with any report. WAY is `plain`, or for an overview `halo`
//! or `all-to-all`, which adds such messages. With `merge-` before it, the ranks' files are merged instead. The last
//! report is written to `simulated.out`. `bench/reduction/run.py` runs it for the usual reports.

mod ranks;
mod simulation;

use std::error::Error;

use caliper_format::read::read_all;
use caliper_format::{Metadata, RecordBuf, Records};
use caliper_services::{RankData, Reduction};
use ranks::{Job, Pattern};

fn read(path: &str) -> Result<(Reduction, RankData), Box<dyn Error>> {
    let (mut metadata, mut own, mut globals) = (Metadata::default(), RecordBuf::default(), Records::default());
    let contents = read_all(&std::fs::read(path)?, &mut metadata);
    let is_label = |id| metadata.attribute(id).name == "cali.merge";
    let label = contents.globals.iter().flat_map(|record| record.values()).find(|(id, _)| is_label(*id));
    let label: serde_json::Value = serde_json::from_slice(label.ok_or("it is not the file of a rank")?.1.parts().2)?;
    own.assign(contents.globals.get(0), |id| !is_label(id));
    globals.push(own.view());
    let report = Reduction::new(label["plan"].as_str().unwrap_or_default())?;
    Ok((report, RankData { metadata, records: contents.snapshots, globals }))
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [path, way, sizes @ ..] = &arguments[..] else { return Err("usage: reduction FILE WAY RANKS...".into()) };
    let pattern = match way.trim_start_matches("merge-") {
        "plain" => Pattern::None,
        "halo" => Pattern::Halo,
        "all-to-all" => Pattern::AllToAll,
        _ => return Err(format!("{way} is not plain, halo or all-to-all").into()),
    };
    let (report, real) = read(path)?;
    println!("{} rows for each rank", real.records.len());
    println!("  ranks  received KiB  memory KiB    CPU ms  critical path ms  report KiB");
    for size in sizes {
        let job = Job::new(real.clone(), size.parse()?, pattern);
        let root = match way.starts_with("merge-") {
            true => simulation::merge_files(&report, &job)?,
            false => simulation::reduce(&report, &job, 0)?,
        };
        let [received, memory, written] =
            [root.received, root.memory, root.bytes.len()].map(|bytes| bytes.div_ceil(1024));
        let [cpu, path] = [root.cpu, root.critical_path].map(|seconds| seconds * 1e3);
        println!("{size:>7}{received:14}{memory:12}{cpu:10.1}{path:18.1}{written:12}");
        std::fs::write("simulated.out", root.bytes)?;
    }
    Ok(())
}
