//! `cali-diff`: what has changed between two profiles, or two sets of repeated runs.

mod comparison;
mod noise;
mod output;
mod runs;
mod summary;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, ValueEnum};
use comparison::Comparison;

use crate::command::{Documents, Output, check_apart, say};
use crate::input::Source;

const TOOL: &str = "cali-diff";

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Format {
    /// A tree and lists, for a terminal
    #[value(alias = "txt")]
    Text,
    /// A list of objects with path, base, new, change_percent and significant
    Json,
    /// For a pull request
    #[value(alias = "md")]
    Markdown,
    /// A page with a flame graph, coloured by change
    #[value(alias = "htm")]
    Html,
}

fn percent(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse::<f64>().ok();
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or("expected a percentage of 0 or more, such as 2.5".to_owned())
}

/// Compares the regions of two profiles or traces. With folders of repeated runs, it tells change from noise.
#[derive(Debug, Parser)]
#[command(name = TOOL, version = caliper::VERSION)]
#[command(after_help = "Example: cali-diff --fail-above 10 base/ new/

The exit status is 1 if --fail-above finds a slowdown, 2 on an error, and else 0.")]
struct Arguments {
    /// A .cali file, or a folder with the files of one run or several
    #[arg(value_name = "BASE", required = true)]
    base: Option<PathBuf>,
    /// The same after the change
    #[arg(value_name = "NEW", required = true)]
    new: Option<PathBuf>,
    /// Compare this attribute, by its name or its displayed name, and not the time
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Exit with 1 if the whole run, or a region that is not negligible, has grown significantly, and by more than this
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// A region with less than this share of the whole, before and after, is negligible
    #[arg(long, value_name = "PERCENT", value_parser = percent, default_value = "1")]
    negligible: f64,
    /// The attributes that form the tree, in place of the regions with their functions and kernels
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    path_attributes: Vec<String>,
    /// Without it, the end of the output's name decides, or else it is text
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<Format>,
    /// End the JSON with the elapsed and the CPU time of the whole run, which the other formats always have
    #[arg(long)]
    whole_run: bool,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    documents: Documents,
}

impl Arguments {
    /// Returns whether all is well.
    fn run(&self) -> Result<bool> {
        let (false, Some(base), Some(new)) = (self.documents.print(Self::command())?, &self.base, &self.new) else {
            return Ok(true);
        };
        let sides = [Source::list(std::slice::from_ref(base))?, Source::list(std::slice::from_ref(new))?];
        self.output.as_ref().map_or(Ok(()), |path| check_apart(path, sides.iter().flatten().map(Source::metadata)))?;
        let comparison =
            Comparison::new(self, [base, new].map(|path| path.display().to_string()), runs::read(&sides, self)?);
        comparison.warnings.iter().for_each(|warning| say(TOOL, format_args!("warning: {warning}")));
        let by_name = || Format::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        let mut destination = Output::open(self.output.as_deref())?;
        let written = destination.with(|out| match self.format.or_else(by_name).unwrap_or(Format::Text) {
            Format::Text => output::text(&comparison, out),
            Format::Markdown => output::markdown(&comparison, out),
            Format::Json => output::json(&comparison, self.whole_run, out),
            Format::Html => output::page(&comparison).write(out),
        });
        // A reader that has seen enough does not change the verdict.
        let is_closed = |error: &anyhow::Error| {
            error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
        };
        written
            .and_then(|()| destination.finish(&[]))
            .or_else(|error| if is_closed(&error) { Ok(()) } else { Err(error) })?;
        if !comparison.failures.is_empty() {
            say(TOOL, output::verdict(&comparison, output::printable));
        }
        Ok(comparison.failures.is_empty())
    }
}

/// The whole command.
pub fn main() -> ExitCode {
    ExitCode::from(
        Arguments::parse()
            .run()
            .inspect_err(|error| say(TOOL, format_args!("{error:#}")))
            .map_or(2, |is_well| (!is_well).into()),
    )
}
