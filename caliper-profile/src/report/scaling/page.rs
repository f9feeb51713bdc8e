//! A report of scaling as a page. It is that of a report without a tree, and `page/report/scaling.js` draws its sections.

use std::io::{self, Write};

use serde_json::json;

use super::model::Scaling;
use crate::report::Report;
use crate::{Frame, Headline, Page};

impl Scaling {
    /// Writes one HTML file.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let (command, warnings, notes) = (self.command.clone(), self.warnings.clone(), self.notes.clone());
        let mut sections = Report { command, warnings, notes, ..Report::default() }.sections();
        sections["findings"] = json!(self.findings);
        sections["scaling"] = json!({
            "axis": self.axis, "mode": self.mode, "elapsed": self.elapsed, "sizes": self.sizes,
            "size_names": Vec::from_iter(self.sizes.iter().map(|size| self.size_name(size))),
            "regions": self.regions, "depths": Vec::from_iter(self.regions.iter().map(|region| region.depth)),
            "functions": self.functions,
        });
        let blank = Page::new([Frame::default()], "Time".to_owned(), &Headline::of_empty_run());
        Page { title: self.title(), total: vec![f64::NAN], own: vec![f64::NAN], ..blank }
            .write_with(Some(sections), out)
    }
}
