//! What `cali-run` prints if it is not told what to measure.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use caliper_format::text::printable;
use caliper_format::{Metadata, read};
use caliper_query::{Query, Run};

use super::supervisor::Ending;

/// A part of the report: the folder of its profiles, its recipe with options, its title and its query.
pub(super) const SECTIONS: [[&str; 5]; 2] = [
    [
        "regions",
        "runtime-profile",
        "region.count,outside_regions",
        "Regions, in seconds summed over all threads and processes",
        "select inclusive_sum(sum#sum#time.duration) as \"Time (I)\", sum(sum#sum#time.duration) as \"Time (E)\",
         percent_total(sum#sum#time.duration) as \"Time % (E)\", sum(sum#rc.count) as Calls where path group by path format tree",
    ],
    [
        "samples",
        "sample-profile",
        "sample.clock=cpu",
        "The functions with the most CPU time, from 200 samples a second",
        "select source.function#cali.sampler.pc as Function, sum(scount) as \"CPU time\", percent_total(count) as \"CPU %\",
         module#cali.sampler.pc as Module
         group by source.function#cali.sampler.pc, module#cali.sampler.pc
         order by sum#scount desc limit 15 format table",
    ],
];

/// The query's result over the profiles in a folder, unless it has no rows but that for the time outside all regions.
fn section(folder: &Path, query: &str) -> Result<Option<Vec<u8>>> {
    let (mut metadata, mut text) = (Metadata::default(), Vec::new());
    let mut run = Run::new(&query.parse::<Query>()?, &mut metadata);
    for file in super::files_in(folder) {
        run.add_all(read::read_all(&std::fs::read(file)?, &mut metadata).snapshots.iter(), &mut metadata, &mut text)?;
    }
    run.finish(&mut metadata, &Default::default(), &mut text)?;
    let has_rows = text
        .trim_ascii()
        .split(|&byte| byte == b'\n')
        .skip(1)
        .any(|row| !row.starts_with(caliper_query::NO_REGION.as_bytes()));
    Ok(has_rows.then_some(text))
}

/// Prints on standard error. `folder` has a folder for each of [`SECTIONS`].
pub(super) fn print(folder: &Path, program: &str, ending: &Ending) -> Result<()> {
    let mut text = Vec::new();
    for [name, .., title, query] in SECTIONS {
        if let Some(rows) = section(&folder.join(name), query)? {
            writeln!(text, "\n{title}:")?;
            text.extend(rows);
        }
    }
    if text.is_empty() && caliper_core::process::launched_rank().is_some_and(|rank| rank > 0) {
        return Ok(());
    }
    write!(text, "\n{} ran for {:.3} s", printable(program), ending.elapsed.as_secs_f64())?;
    if let Some((cpu_time, kibibytes)) = ending.usage {
        let (cpu, memory) = (cpu_time.as_secs_f64(), kibibytes as f64 / 1024.0);
        write!(text, ", with {cpu:.3} s of CPU time and at most {memory:.1} MiB of memory")?;
    }
    writeln!(text, ".")?;
    // If that is closed, there is nobody to tell.
    let _ = io::stderr().write_all(&text);
    Ok(())
}
