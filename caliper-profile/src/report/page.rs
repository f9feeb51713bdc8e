//! A report as a page.

use std::io::{self, Write};

use super::Report;

impl Report {
    /// Writes one HTML file.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        self.page.write(out)
    }
}
