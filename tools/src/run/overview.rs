//! The overview that `cali-run` keeps of a run, with its report or its page.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use caliper_profile::overview::{Launch, ProcessTree};
use caliper_profile::report::Report;

use super::flags::Flags;
use super::log::Log;
use super::results::Results;
use super::supervisor::Ending;
use crate::command::Output;

/// What a program measures in its place if its own library is from before overviews: recipes, with their options.
pub(super) const FORMER_RECIPES: [[&str; 2]; 2] =
    [["runtime-profile", "region.count,outside_regions"], ["sample-profile", "callpath,sample.clock=cpu"]];

fn written_at(file: &Path) -> Option<SystemTime> {
    fs::metadata(file).and_then(|found| found.modified()).ok()
}

/// `SIGTERM`, if that has ended the program.
fn signal_name(ending: &Ending) -> Option<String> {
    let (number, described) = (ending.status.signal()?, ending.status.to_string());
    let name = described.split(['(', ')']).find(|part| part.starts_with("SIG"));
    Some(name.map_or_else(|| format!("SIG{number}"), str::to_owned))
}

/// The backup of a killed rank is its file for `cali-query --merge`. If this is one, its overview goes into `folder`.
pub(super) fn adopt_rank(file: &Path, folder: &Path) -> Option<()> {
    let name = file.file_name().filter(|name| name.as_encoded_bytes().starts_with(b"overview-"))?;
    let (text, mut merger, mut overview) = (fs::read(file).ok()?, caliper_services::Merger::new(false), Vec::new());
    merger.look_at(&text).and_then(|()| merger.add(&text)).ok()?;
    merger.finish(&mut overview).ok()?;
    fs::create_dir_all(folder).and_then(|()| fs::write(folder.join(name), overview)).ok()
}

/// Adds up the files in `folders`. There is no overview for a rank that has passed its data to the first.
pub(super) fn gather(
    folders: &[&Path],
    flags: &Flags,
    pid: u32,
    log: &Log,
    ending: &Ending,
) -> Result<Option<Vec<u8>>> {
    let mut tree = ProcessTree::new(Launch {
        arguments: flags.command.iter().map(|argument| argument.to_string_lossy().into_owned()).collect(),
        id: pid,
        elapsed: ending.elapsed.as_secs_f64(),
        cpu: ending.cpu.map(|time| time.as_secs_f64()),
        queued: ending.queued.map(|time| time.as_secs_f64()),
        signal: signal_name(ending),
        processes: log.processes.clone(),
        writing: log.writing.clone(),
    });
    let mut files = Vec::from_iter(folders.iter().flat_map(|folder| super::files_in(folder)));
    files.sort_by_cached_key(|file| written_at(file));
    for file in files {
        tree.add(&fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?);
    }
    let is_later_rank = caliper_core::process::launched_rank().is_some_and(|rank| rank > 0);
    Ok((tree.has_job() || !(log.has_ranks && is_later_rank)).then(|| tree.finish()))
}

/// Tells one state of a file from the next with no clock of this host, from which that of a file server may differ.
pub(super) type Version = (u64, u64, Option<SystemTime>);

/// That of `NAME.cali`, if it is a file.
pub(super) fn version(results: &Results<'_>) -> Option<Version> {
    let found = fs::metadata(results.with_extension("cali")).ok().filter(fs::Metadata::is_file)?;
    Some((found.ino(), found.len(), found.modified().ok()))
}

/// `NAME.cali`, or with the program's id if the run has written a file of that name itself.
fn file_name(results: &Results<'_>, pid: u32, before: Option<Version>) -> PathBuf {
    let usual = results.with_extension("cali");
    let is_taken = version(results).is_some_and(|now| Some(now) != before);
    if is_taken { results.with_extension(&format!("{pid}.cali")) } else { usual }
}

/// Keeps the overview of a run that goes on, and writes its page if that is asked for. Returns the files.
pub(super) fn keep_interim(
    overview: &[u8],
    results: &Results<'_>,
    pid: u32,
    before: Option<Version>,
) -> Result<Vec<PathBuf>> {
    let (file, page) = (file_name(results, pid, before), results.flags.name().1);
    Output::open(Some(&file))?.finish(overview)?;
    results.flags.say(format_args!("wrote {}, as a checkpoint", file.display()));
    page.map_or(Ok(()), |extension| results.write_page(&Report::of_cali(overview), extension))?;
    Ok([file].into_iter().chain(page.map(|extension| results.with_extension(extension))).collect())
}

/// Prints the report on standard error, or writes its page, and keeps the overview. If its folder cannot be written,
/// that goes to the temporary one.
pub(super) fn publish(overview: &[u8], results: &Results<'_>, pid: u32, before: Option<Version>) -> Result<()> {
    let (flags, report, mut text) = (results.flags, Report::of_cali(overview), b"\n".to_vec());
    let page = flags.name().1.map(|extension| results.write_page(&report, extension));
    if page.is_none() {
        report.write_text(&mut text)?;
        text.push(b'\n');
        // If that is closed, there is nobody to tell.
        let _ = io::stderr().write_all(&text);
    }
    let (file, keep) = (file_name(results, pid, before), |file: &Path| Output::open(Some(file))?.finish(overview));
    match keep(&file) {
        Ok(()) => flags.say(format_args!("wrote {}", file.display())),
        Err(error) => {
            let spare = tempfile::Builder::new().prefix("cali-run-").suffix(".cali").tempfile();
            let saved = spare.ok().filter(|spare| keep(spare.path()).is_ok()).and_then(|spare| spare.keep().ok());
            let Some((_, spare)) = saved else { return Err(error) };
            crate::command::say(super::TOOL, format_args!("{error:#}, so it is in {}", spare.display()));
        }
    }
    page.unwrap_or(Ok(()))
}
