//! A report as a page. The scripts in `page/report` draw its sections.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::json;

use super::{Region, Report};

/// A region with its depth in place of its path, since the paths of a deep tree are far larger than the tree.
#[derive(Serialize)]
struct Placed<'a> {
    name: &'a str,
    depth: usize,
    #[serde(flatten)]
    region: &'a Region,
}

impl Report {
    /// Adds what the tree cannot know by itself: that an overview's rows are of several processes, or have no samples.
    pub(super) fn describe_tree(&mut self, is_overview: bool) {
        let count = self.processes.iter().fold(0_u64, |sum, process| sum.saturating_add(process.count));
        if is_overview && count > 1 && self.rank_count == 1 && self.run_count == 1 {
            self.page.notes = vec![format!("Time is the sum over the threads of {count} processes.")];
        }
        if self.samples.is_none() && (is_overview || self.page.names.len() < 2 && self.metrics.is_empty()) {
            self.page.warnings.push("There are no samples: the run was too short for one, or not sampled.".to_owned());
        }
    }

    /// Writes one HTML file.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        self.page.write_with(Some(self.sections()), out)
    }

    /// What the page's scripts get.
    pub(super) fn sections(&self) -> serde_json::Value {
        let regions = self.regions.iter().map(|region| Placed { name: &region.name, depth: region.depth, region });
        json!({
            "command": self.command, "run_count": self.run_count, "rank_count": self.rank_count,
            "elapsed": self.elapsed, "cpu": self.cpu, "whole_time": self.whole_time(),
            "warnings": self.warnings, "notes": self.notes, "findings": self.findings,
            "time": self.time, "activity": self.activity, "waits": self.waits, "ranks": self.ranks,
            "region_time": self.region_time, "regions": Vec::from_iter(regions),
            "samples": self.samples, "functions": self.functions, "kernels": self.kernels, "metrics": self.metrics,
            "processes": self.processes, "memory": self.memory, "files": self.files,
        })
    }
}
