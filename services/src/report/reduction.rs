//! What ranks do for a report once they have their rows, for a caller that plays all of them and needs no MPI.

use std::io;
use std::sync::Arc;

use caliper_format::{Metadata, Records};
use caliper_query::{Encoder, Position};

use super::gathering::Rows;
use super::merge;
use super::plan::Plan;

/// The rows and the globals of one rank, as its file for `cali-query --merge` has them.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the names say it all")]
pub struct RankData {
    pub metadata: Metadata,
    pub records: Records,
    pub globals: Records,
}

impl RankData {
    fn rows(&self) -> Rows {
        Rows::new(Encoder::all(&self.records, &self.metadata), &self.globals, &self.metadata, false)
    }
}

/// One report across ranks.
pub struct Reduction(Arc<Plan>);

impl Reduction {
    /// The report with the `plan` of a rank's file.
    pub fn new(plan: &str) -> Result<Reduction, String> {
        Plan::from_text(plan).map(|plan| Reduction(plan.into()))
    }

    /// Takes a rank's part, with the messages of its children in order. Returns its own message, or the root's report.
    pub fn step(
        &self,
        position: Position,
        data: &RankData,
        mut messages: impl Iterator<Item = Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let (rows, mut report) = (data.rows(), Vec::new());
        if position.is_leaf() {
            return rows.export(&self.0);
        }
        let mut gathering = rows.gathering(&self.0)?;
        messages.try_for_each(|message| gathering.import(message))?;
        match position.parent() {
            Some(_) => Ok(gathering.export()),
            None => gathering.print(&rows.globals, &mut report).map(|_| report),
        }
    }

    /// The file that a rank writes where it cannot meet the others.
    pub fn file(&self, position: Position, data: &RankData) -> Vec<u8> {
        merge::rank_file(&data.rows(), &self.0.text, position)
    }
}
