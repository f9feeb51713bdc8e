//! The section on the time that ranks have waited for each other.

use caliper_query::NO_REGION;

use super::super::layout::Content::{Functions, Numbers, Text};
use super::super::layout::{Table, counted, seconds_up_to};
use super::{Printer, innermost};

impl Printer<'_> {
    pub(super) fn rank_waits(&mut self) {
        let Some(ranks) = &self.report.ranks else { return };
        let Some(greatest) = ranks.waits.first().map(|wait| wait.seconds) else { return };
        let least = self.least(Some(greatest), ranks.waits.iter().map(|wait| wait.seconds).sum());
        let shown = Vec::from_iter(ranks.waits.iter().take(self.top).filter(|wait| wait.seconds >= least));
        let rows = shown.iter().map(|wait| {
            let doing = wait.doing[wait.doing.len().saturating_sub(2)..].join("/");
            let doing = if doing.is_empty() { NO_REGION.to_owned() } else { doing };
            let (time, kind) = (seconds_up_to(greatest)(wait.seconds), wait.kind.replace('_', " "));
            [time, wait.call.clone(), kind, innermost(&wait.region), wait.for_rank.to_string(), doing]
        });
        let columns = [
            ("Time", Numbers),
            ("Call", Functions),
            ("Kind", Text),
            ("Region", Text),
            ("For rank", Numbers),
            ("Which was in", Text),
        ];
        let basis = format!("sum over {}", counted(ranks.count.into(), "rank"));
        self.section(
            "Waits for other ranks",
            &basis,
            Table::new(columns, rows),
            (ranks.waits.len() - shown.len(), "wait"),
        );
    }
}
