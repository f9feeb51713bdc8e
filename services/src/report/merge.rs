//! The files that ranks write where they cannot meet, and the report that those make.
//!
//! Such a file is `.cali` with the rank's rows. Its global `cali.merge` is JSON with the report's `plan`, the `rank`
//! and the `size` of those that would have met, and whether the rank `has_unfinished` regions.

use std::collections::BTreeSet;
use std::io::{self, Write};

use caliper_format::read::read_all;
use caliper_format::{Metadata, Properties, RecordBuf, Records, Type, Writer};
use caliper_query::{Notes, Position};
use serde::{Deserialize, Serialize};

use super::gathering::{Gathering, Rows};

const GLOBAL: &str = "cali.merge";

#[derive(Serialize, Deserialize)]
struct Label {
    plan: String,
    rank: u32,
    size: u32,
    has_unfinished: bool,
}

/// The text of a rank's file.
pub(super) fn rank_file(rows: &Rows, plan: &str, Position { rank, size }: Position) -> Vec<u8> {
    let metadata = &mut rows.metadata.clone();
    let (mut writer, mut text, mut globals) = (Writer::default(), Vec::new(), RecordBuf::default());
    rows.records.iter().for_each(|record| writer.snapshot(metadata, record, &mut text));
    rows.globals.iter().for_each(|record| globals.extend(record));
    let label =
        serde_json::to_string(&Label { plan: plan.to_owned(), rank, size, has_unfinished: rows.has_unfinished });
    let attribute = metadata.create_attribute(GLOBAL, Type::String, Properties::GLOBAL | Properties::AS_VALUE, &[]);
    globals.push(attribute, label.unwrap_or_default().as_str().into());
    writer.globals(metadata, globals.view(), &mut text);
    text
}

/// Makes a report from the files of its ranks.
#[derive(Default)]
pub struct Merger {
    /// With the label and the globals of the first file.
    begun: Option<(Gathering, Label, Records)>,
    ranks: BTreeSet<u32>,
}

impl Merger {
    /// Adds a file, or says what is wrong with it.
    pub fn add(&mut self, text: &[u8]) -> Result<(), String> {
        let mut fresh = Metadata::default();
        let metadata = self.begun.as_mut().map_or(&mut fresh, |(gathering, ..)| &mut gathering.metadata);
        let contents = read_all(text, metadata);
        contents.problems.first().map_or(Ok(()), |(_, problem)| Err(problem.to_string()))?;
        let is_label = |id| metadata.attribute(id).name == GLOBAL;
        let found = contents.globals.iter().flat_map(|record| record.values()).find(|(id, _)| is_label(*id));
        let label: Label = found
            .and_then(|(_, text)| serde_json::from_slice(text.parts().2).ok())
            .ok_or("it is not the file of one rank of a report")?;
        let (rank, has_unfinished) = (label.rank, label.has_unfinished);
        let gathering = match &mut self.begun {
            Some((_, first, _)) if (&first.plan, first.size) != (&label.plan, label.size) => {
                return Err("it is of another report".to_owned());
            }
            Some((gathering, ..)) => gathering,
            begun => {
                let (mut globals, mut own) = (Records::default(), RecordBuf::default());
                own.assign(contents.globals.get(0), |id| fresh.attribute(id).name != GLOBAL);
                globals.push(own.view());
                let plan = super::Plan::from_text(&label.plan)?.into();
                &mut begun.insert((Gathering::new(&plan, fresh), label, globals)).0
            }
        };
        self.ranks.insert(rank).then_some(()).ok_or_else(|| format!("it is a second file of rank {rank}"))?;
        gathering.has_unfinished |= has_unfinished;
        gathering.add(&contents.snapshots).map_err(|error| error.to_string())
    }

    /// Prints the report. Ranks that have no file are among the errors.
    pub fn finish(self, out: &mut dyn Write) -> io::Result<Notes> {
        let Some((gathering, Label { size, .. }, globals)) = self.begun else { return Ok(Notes::default()) };
        let mut errors = gathering.print(&globals, out)?.errors;
        if let Some(first) = (0..size).find(|rank| !self.ranks.contains(rank)) {
            errors.push(format!(
                "the report has only {} of {size} ranks; the first without a file is {first}",
                self.ranks.len()
            ));
        }
        Ok(Notes { errors, warnings: Vec::new() })
    }
}
