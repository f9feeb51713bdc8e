//! Makes the files of a timeline from the traces that the processes have left.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use caliper_profile::report::Report;

use super::TOOL;
use super::flags::{Flags, LogLevel, OutputFormat};
use crate::command::{Output, say};
use crate::export::statistics::Statistics;
use crate::export::{self, Csv, Format};
use crate::input::{self, Source};
use crate::timeline::{Domain, Timeline};

pub(super) struct Results<'a> {
    pub flags: &'a Flags,
    /// `DIR/NAME`.
    pub start: &'a OsStr,
}

impl Results<'_> {
    pub fn path(&self, end: &str) -> PathBuf {
        [self.start, end.as_ref()].join("_".as_ref()).into()
    }

    /// The file by which a format is opened.
    pub fn main_file(&self, format: OutputFormat) -> PathBuf {
        match format.described() {
            (Some(Format::Csv), _) => self.path("marker_api_trace.csv"),
            (_, extension) => self.path(&format!("results.{extension}")),
        }
    }

    /// Removes the files that a launcher was writing when it was killed.
    pub fn remove_drafts_of(&self, launcher: u32) {
        let (start, end) = (Path::new(self.start), format!(".{launcher}.part"));
        let is_draft = |name: &[u8]| {
            name.ends_with(end.as_bytes()) && name.starts_with(start.file_name().unwrap_or_default().as_encoded_bytes())
        };
        let entries = start.with_file_name(".").read_dir().into_iter().flatten().flatten();
        for draft in entries.filter(|entry| is_draft(entry.file_name().as_encoded_bytes())) {
            // At worst it stays behind.
            let _ = fs::remove_file(draft.path());
        }
    }

    fn with(&self, path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        write(path).map(|()| self.flags.say(format_args!("wrote {}", path.display())))
    }

    pub fn write(&self, end: &str, text: &[u8]) -> Result<()> {
        self.with(&self.path(end), |path| Output::open(Some(path))?.finish(text))
    }

    /// `DIR/NAME.EXTENSION`, where the name may have had `.cali` already.
    pub fn with_extension(&self, extension: &str) -> PathBuf {
        let start = self.start.as_bytes();
        [OsStr::from_bytes(start.strip_suffix(b".cali").unwrap_or(start)), extension.as_ref()].join(".".as_ref()).into()
    }

    pub fn write_page(&self, report: &Report, extension: &str) -> Result<()> {
        self.with(&self.with_extension(extension), |path| {
            let mut output = Output::open(Some(path))?;
            output.with(|out| report.write_html(out))?;
            output.finish(&[])
        })
    }

    /// Ranks share a terminal.
    fn shows_progress(&self) -> bool {
        self.flags.log_level >= LogLevel::Warning && caliper_core::process::launched_rank().is_none()
    }

    fn convert(&self, format: Format, path: &Path, timeline: &Timeline) -> Result<()> {
        if format != Format::Csv {
            return self.with(path, |path| {
                export::write(timeline, &mut *format.create(Some(path), timeline)?, self.shows_progress())
            });
        }
        for domain in timeline.domains() {
            self.with(&self.path(&format!("{}_trace.csv", domain.name())), |path| {
                export::write(
                    timeline,
                    &mut Csv::new(Output::open(Some(path))?, Some(domain), timeline)?,
                    self.shows_progress(),
                )
            })?;
        }
        Ok(())
    }

    fn sum_up(&self, timeline: &Timeline) -> Result<()> {
        let mut statistics = Statistics::default();
        export::write(timeline, &mut statistics, self.shows_progress())?;
        let tables = Domain::ALL.map(|domain| (domain, statistics.of_domain(domain)));
        for (domain, table) in tables.iter().filter(|(domain, table)| *domain == Domain::Marker || !table.is_empty()) {
            let (title, file) = (domain.title(), domain.name());
            if self.flags.summary {
                let rank =
                    caliper_core::process::launched_rank().map(|rank| format!(" of rank {rank}")).unwrap_or_default();
                // If that is closed, there is nobody to tell.
                let _ = io::stderr().write_all(format!("\nSummary of {title}{rank}:\n{}\n", table.text()).as_bytes());
            }
            if self.flags.stats {
                self.write(&format!("{file}_stats.csv"), &table.csv()?)?;
            }
        }
        if self.flags.stats { self.write("domain_stats.csv", &statistics.of_domains().csv()?) } else { Ok(()) }
    }

    /// One trace is moved, and several are joined.
    fn keep(&self, traces: &[PathBuf]) -> Result<()> {
        self.with(&self.main_file(OutputFormat::Cali), |path| {
            let mut output = Output::open(Some(path))?;
            if let [trace] = traces
                && fs::rename(trace, path).is_ok()
            {
                return Ok(());
            }
            traces.iter().try_for_each(|trace| output.with(|out| io::copy(&mut File::open(trace)?, out).map(drop)))?;
            output.finish(&[])
        })
    }

    /// A format that fails does not keep the others from being written.
    pub fn make(&self, traces: &[PathBuf], folder: &Path) -> Result<()> {
        let (flags, formats) = (self.flags, self.flags.formats());
        let bytes: u64 = traces
            .iter()
            .map(|trace| Ok(fs::metadata(trace)?.len()))
            .sum::<io::Result<_>>()
            .context("cannot read a trace")?;
        if let Some(least) = flags.minimum_output_data.filter(|least| bytes / 1024 < *least) {
            flags.say(format_args!(
                "no timeline is written, because its records take {} KiB and --minimum-output-data is {least}",
                bytes / 1024
            ));
            return Ok(());
        }
        let mut outcomes = Vec::new();
        if formats != [OutputFormat::Cali] || flags.summary || flags.stats {
            let sources: Vec<_> = traces.iter().cloned().map(Source::File).collect();
            // Ranks mostly have one core each.
            let threads = caliper_core::process::launched_rank().map(|_| 1);
            let options =
                input::Options { tool: TOOL, threads, is_verbose: false, allows_progress_bar: self.shows_progress() };
            let timeline = Timeline::read(&sources, &options, folder.to_owned())?;
            outcomes
                .extend(timeline.has_errors.then(|| Err(anyhow::anyhow!("a part of the traces could not be read"))));
            for format in &formats {
                outcomes.extend(
                    format.described().0.map(|converted| self.convert(converted, &self.main_file(*format), &timeline)),
                );
            }
            outcomes.extend((flags.summary || flags.stats).then(|| self.sum_up(&timeline)));
        }
        if formats.contains(&OutputFormat::Cali) && outcomes.iter().all(Result::is_ok) {
            return self.keep(traces);
        }
        let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        if errors.inspect(|error| say(TOOL, format_args!("{error:#}"))).count() > 0 {
            bail!("not all files were written");
        }
        Ok(())
    }
}
