//! The page of whole files, for `cali-export`, which takes no query.

use anyhow::Result;
use caliper_format::Metadata;
use caliper_query::{Query, Run};

use crate::command::{Output, say};
use crate::input::{self, Source};

/// Returns whether all input was whole.
pub(crate) fn write_page(sources: &[Source], options: &input::Options, mut output: Output) -> Result<bool> {
    let mut metadata = Metadata::default();
    let mut run = Run::new(&"format html".parse::<Query>()?, &mut metadata);
    let read = super::read_into(&mut run, sources, options, &mut metadata, &mut output.stream)?;
    run.losses = read.losses;
    let notes = output.with(|out| run.finish(&mut metadata, &read.globals, out))?;
    output.finish(&[])?;
    notes.errors.iter().for_each(|error| say(options.tool, error));
    Ok(!read.has_errors && notes.errors.is_empty())
}
