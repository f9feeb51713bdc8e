//! `mpi-caliquery`: the ranks read consecutive files, and merge their groups along a tree.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;

use anyhow::{Context, Result, anyhow};
use caliper_format::read::read_all;
use caliper_format::{Metadata, Writer};
use caliper_query::Run;
use caliper_services::mpi::{Bytes, Ranks};
use clap::{CommandFactory, FromArgMatches};

use super::Arguments;
use crate::input::{Outcome, Source};

const TOOL: &str = "mpi-caliquery";

/// The files of a rank, and of each that is below it.
type Portions = Vec<Vec<Vec<u8>>>;
/// What a rank passes up: its groups, the globals of its streams, whether any input was damaged, and what is missing.
type Findings = (Bytes, Bytes, bool, Vec<String>);

/// The other ranks, and how far this one has got with them.
pub(super) struct Team {
    ranks: Ranks,
    has_dealt: bool,
    /// The children that have files and have not been heard yet, in order.
    busy: Vec<u32>,
}

/// Runs the command line as `cali-query` would, with the ranks that a launcher has started.
pub fn run_with_mpi() -> Result<bool> {
    let command = Arguments::command()
        .name(TOOL)
        .about("cali-query on the ranks of an MPI job, which share the files of a query that aggregates.");
    let arguments = Arguments::from_arg_matches(&command.clone().get_matches())?;
    let ranks = arguments.common.inputs.first().map(|_| Ranks::join()).transpose().map_err(|cause| anyhow!(cause))?;
    match ranks.flatten().map(|ranks| Team { ranks, has_dealt: false, busy: Vec::new() }) {
        Some(team) if team.ranks.position().rank > 0 => team.help(&arguments),
        mut team => arguments.run_as(command, team.as_mut()),
    }
}

impl Team {
    /// Passes the portions on, and returns this rank's own.
    fn deal(&mut self, mut portions: Portions) -> Vec<Source> {
        let position = self.ranks.position();
        for child in position.children().collect::<Vec<_>>().into_iter().rev() {
            let below = portions.split_off(portions.len().min((child - position.rank) as usize));
            self.busy.splice(..0, (!below.is_empty()).then_some(child));
            self.ranks.send(child, &below);
        }
        self.has_dealt = true;
        portions.into_iter().flatten().map(|path| Source::File(OsString::from_vec(path).into())).collect()
    }

    /// For the root: gives each rank about the same number of bytes, and returns what is left for this one.
    pub fn share(&mut self, sources: Vec<Source>) -> Vec<Source> {
        let weighed = |source: &Source| match (source, source.metadata()) {
            (Source::File(path), Ok(file)) if file.is_file() => {
                Some((path.clone().into_os_string().into_vec(), file.len() + 4096))
            }
            _ => None,
        };
        let Some(files) = sources.iter().map(weighed).collect::<Option<Vec<_>>>() else { return sources };
        let each = files.iter().map(|(_, bytes)| bytes).sum::<u64>().div_ceil(self.ranks.position().size.into());
        let (mut portions, mut before, mut latest) = (Portions::new(), 0, None);
        for (path, bytes) in files {
            if latest.replace(before / each) != Some(before / each) {
                portions.push(Vec::new());
            }
            portions.last_mut().into_iter().zip([path]).for_each(|(portion, path)| portion.push(path));
            before += bytes;
        }
        self.deal(portions)
    }

    /// Adds the findings of the ranks below.
    pub fn gather(&mut self, run: &mut Run, read: &mut Outcome, metadata: &mut Metadata) -> Result<()> {
        while !self.busy.is_empty() {
            let child = self.busy.remove(0);
            let findings = self.ranks.receive::<Option<Findings>>(child).flatten();
            let (Bytes(groups), Bytes(globals), has_errors, losses) =
                findings.with_context(|| format!("rank {child} has no result"))?;
            run.import(&groups, metadata)?;
            read_all(&globals, metadata).globals.iter().for_each(|record| read.globals.push(record));
            read.has_errors |= has_errors;
            read.losses.extend(losses);
        }
        Ok(())
    }

    fn help(mut self, arguments: &Arguments) -> Result<bool> {
        // The root says what is wrong with it.
        let manager = arguments.start_profiling().ok().flatten();
        let _processing = manager.as_ref().map(|_| caliper::region("Processing"));
        let parent = self.ranks.position().parent().unwrap_or(0);
        let sources = self.deal(self.ranks.receive(parent).unwrap_or_default());
        if sources.is_empty() {
            return Ok(true);
        }
        let mut find = || -> Result<Findings> {
            let (query, mut metadata) = (arguments.query().map_err(|cause| anyhow!(cause))?, Metadata::default());
            let (mut run, options) = (Run::new(&query, &mut metadata), arguments.reading(TOOL, true));
            let mut read = super::read_into(&mut run, &sources, &options, &mut metadata, &mut io::sink())?;
            self.gather(&mut run, &mut read, &mut metadata)?;
            let (mut writer, mut globals) = (Writer::default(), Vec::new());
            read.globals.iter().for_each(|record| writer.globals(&metadata, record, &mut globals));
            Ok((Bytes(run.export(&mut metadata)), Bytes(globals), read.has_errors, read.losses))
        };
        let findings = find();
        self.ranks.send(parent, &findings.as_ref().ok());
        findings.map(|_| true)
    }
}

impl Drop for Team {
    /// After an error, too, no rank is left waiting.
    fn drop(&mut self) {
        if !self.has_dealt {
            self.deal(Portions::new());
        }
        self.busy.iter().for_each(|&child| drop(self.ranks.receive::<Option<Findings>>(child)));
    }
}
