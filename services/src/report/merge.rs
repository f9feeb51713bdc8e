//! The files that ranks write where they cannot meet, and the report that those make.
//!
//! Such a file is `.cali` with the rank's rows. Its global `cali.merge` is JSON with the report's `plan`, the `rank`
//! and more. `docs/file-format.md` has the rest.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use caliper_core::process;
use caliper_format::read::{Contents, read_all};
use caliper_format::{Metadata, Properties, RecordBuf, Records, Type, Writer};
use caliper_query::{Decoder, Encoder, Notes, Position, Query};
use serde::{Deserialize, Serialize};

use super::gathering::{Facts, Gathering, Rows};
use super::pipeline::Pipeline;
use super::plan::Plan;
use super::run::RunTotals;
use super::unmeasured::Gaps;

const GLOBAL: &str = "cali.merge";
const BETWEEN_COMPACTIONS: usize = 1024;

#[derive(Serialize, Deserialize)]
struct Label {
    plan: String,
    rank: u32,
    size: u32,
    has_unfinished: bool,
    host: String,
    /// Seconds since 1970.
    started: f64,
    written: f64,
    #[serde(default)]
    gaps: Gaps,
    /// The same for all ranks of a run, if their launcher tells that.
    launch: Option<u64>,
}

impl Label {
    /// Whether its file is of a run before that of `later`. Clocks of two hosts count only where nothing else tells.
    fn precedes(&self, later: &Label) -> bool {
        /// How far those may then differ, in seconds.
        const SKEW: f64 = 10.0;
        match self.launch.zip(later.launch) {
            Some((own, other)) if own != other => true,
            _ if self.host == later.host => self.written < later.started,
            Some(_) => false,
            None => self.written + SKEW < later.started,
        }
    }
}

fn label_of(contents: &Contents, metadata: &Metadata) -> Result<Label, String> {
    contents.problems.first().map_or(Ok(()), |(_, problem)| Err(problem.to_string()))?;
    let values = contents.globals.iter().flat_map(|record| record.values());
    let found = values.filter(|(id, _)| metadata.attribute(*id).name == GLOBAL).last();
    found
        .and_then(|(_, text)| serde_json::from_slice(text.parts().2).ok())
        .ok_or_else(|| "it is not the file of one rank of a report".to_owned())
}

/// The text of a rank's file.
pub(super) fn rank_file(rows: &Rows, plan: &str, Position { rank, size }: Position) -> Vec<u8> {
    let (metadata, mut records) = (&mut Metadata::default(), Decoder::new(&rows.records));
    let (mut writer, mut text, mut globals) = (Writer::default(), Vec::new(), RecordBuf::default());
    // This process has encoded them, so they fit.
    while let Ok(Some(batch)) = records.next_batch(metadata) {
        batch.iter().for_each(|record| writer.snapshot(metadata, record, &mut text));
    }
    Decoder::all(&rows.globals, metadata).unwrap_or_default().iter().for_each(|record| globals.extend(record));
    let (started, written) =
        (process::load_time().as_secs_f64(), UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
    let (plan, host, has_unfinished) = (plan.to_owned(), process::System::now().host, rows.facts.has_unfinished);
    let label = serde_json::to_string(&Label {
        plan,
        launch: caliper_core::launch::launch_hash(),
        rank,
        size,
        has_unfinished,
        host,
        started,
        written,
        gaps: rows.facts.gaps.clone(),
    });
    let attribute = metadata.create_attribute(GLOBAL, Type::String, Properties::GLOBAL | Properties::AS_VALUE, &[]);
    globals.push(attribute, label.unwrap_or_default().as_str().into());
    writer.globals(metadata, globals.view(), &mut text);
    text
}

/// Makes a report from the files of its ranks.
#[derive(Default)]
pub struct Merger {
    /// With the label and the globals of the first file.
    begun: Option<(Gathering, Label, Vec<u8>)>,
    ranks: BTreeSet<u32>,
    /// The label of the rank that has started last.
    latest: Option<Label>,
    is_page: bool,
    /// After how many files the gathering drops what they have left in its tree, such as their processes and globals.
    next_compaction: usize,
}

/// Has a report print a page, in the place of its own format.
fn as_page(mut plan: Plan) -> Result<Plan, String> {
    let page = super::parse_query("format html").map_err(|error| error.to_string())?;
    for Pipeline { local, last, .. } in &mut plan.pipelines {
        // A query across ranks would lose which rank has which time.
        *last = if local.is_some() { page.clone() } else { Query { format: page.format.clone(), ..last.clone() } };
    }
    plan.title = Some(String::new());
    Ok(plan)
}

impl Merger {
    /// With `is_page` it makes the HTML page, whatever format the report has.
    pub fn new(is_page: bool) -> Merger {
        Merger { is_page, next_compaction: BETWEEN_COMPACTIONS, ..Merger::default() }
    }

    /// Looks at a file, or says what is wrong with it. Do this for all before any is added.
    pub fn look_at(&mut self, text: &[u8]) -> Result<(), String> {
        let mut metadata = Metadata::default();
        let label = label_of(&read_all(text, &mut metadata), &metadata)?;
        if self.latest.as_ref().is_none_or(|latest| latest.started < label.started) {
            self.latest = Some(label);
        }
        Ok(())
    }

    /// Adds a file, unless it is left from an earlier run.
    pub fn add(&mut self, text: &[u8]) -> Result<bool, String> {
        if self.ranks.len() > self.next_compaction
            && let Some((gathering, label, globals)) = self.begun.take()
        {
            let (gathering, size) = gathering.compacted().map_err(|error| error.to_string())?;
            // If the result grows with the ranks, the steps do too.
            self.next_compaction = self.ranks.len() + BETWEEN_COMPACTIONS.max(size >> 10);
            self.begun = Some((gathering, label, globals));
        }
        let mut fresh = Metadata::default();
        let metadata = self.begun.as_mut().map_or(&mut fresh, |(gathering, ..)| &mut gathering.metadata);
        let contents = read_all(text, metadata);
        let label = label_of(&contents, metadata)?;
        if self.latest.as_ref().is_some_and(|latest| label.precedes(latest)) {
            return Ok(false);
        }
        let (rank, has_unfinished, gaps) = (label.rank, label.has_unfinished, label.gaps.clone());
        let gathering = match &mut self.begun {
            Some((_, first, _)) if (&first.plan, first.size) != (&label.plan, label.size) => {
                return Err("it is of another report".to_owned());
            }
            Some((gathering, ..)) => gathering,
            begun => {
                let (mut globals, mut own) = (Records::default(), RecordBuf::default());
                own.assign(contents.globals.get(0), |id| fresh.attribute(id).name != GLOBAL);
                globals.push(own.view());
                let plan = Plan::from_text(&label.plan)?;
                let plan = if self.is_page { as_page(plan)? } else { plan }.into();
                let globals = Encoder::all(&globals, &fresh);
                &mut begun.insert((Gathering::new(&plan, fresh), label, globals)).0
            }
        };
        self.ranks.insert(rank).then_some(()).ok_or_else(|| format!("it is a second file of rank {rank}"))?;
        let run = RunTotals::of_rank(&contents.globals, &gathering.metadata);
        gathering.facts.merge(&Facts { has_unfinished, run, gaps });
        gathering.add(&contents.snapshots).map(|()| true).map_err(|error| error.to_string())
    }

    /// Prints the report. Ranks that have no file are among the errors.
    pub fn finish(self, out: &mut dyn Write) -> io::Result<Notes> {
        let Some((gathering, Label { size, .. }, globals)) = self.begun else { return Ok(Notes::default()) };
        let remarks = gathering.print(&globals, out)?;
        let mut errors = remarks.notes.errors;
        if let Some(first) = (0..size).find(|rank| !self.ranks.contains(rank)) {
            errors.push(format!(
                "the report has only {} of {size} ranks; the first without a file is {first}",
                self.ranks.len()
            ));
        }
        Ok(Notes { errors, warnings: remarks.unmeasured })
    }
}
