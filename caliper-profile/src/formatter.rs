//! What the formats of a profile share: they get a [`Profile`] of the rows of a query.

use std::io::{self, Write};

use caliper_format::{Metadata, Record};
use caliper_query::{Ending, Format, Formatter, Intake, Notes, Parameter, Query};

use crate::facts::Origin;
use crate::{Facts, Kind, Profile, Profiler, Purpose, Runs};

pub(crate) const OPTIONS: &[(&str, Parameter)] = &[("path-attributes", Parameter::Attributes)];

type Print = fn(Profile, Facts, &mut Notes, &mut dyn Write) -> io::Result<()>;

#[derive(Debug)]
struct OfProfile {
    profiler: Profiler,
    runs: Runs,
    /// Whether it has heard where files begin and streams end.
    follows_streams: bool,
    is_sorted: bool,
    has_limit: bool,
    print: Print,
}

pub(crate) fn create(format: &Format, query: &Query, purpose: Purpose, print: Print) -> Box<dyn Formatter> {
    Box::new(OfProfile {
        profiler: Profiler::new(query, format.path(), None, purpose),
        runs: Runs::default(),
        follows_streams: false,
        is_sorted: !query.order.is_empty(),
        has_limit: query.limit.is_some(),
        print,
    })
}

impl OfProfile {
    fn gather(&mut self) {
        self.profiler.take_runs().into_iter().for_each(|run| self.runs.add(run, &self.profiler));
    }
}

impl Formatter for OfProfile {
    fn intake(&self) -> Intake {
        Intake::Merged
    }

    fn needs_globals(&self) -> bool {
        true
    }

    fn catch_up(&mut self, metadata: &Metadata) {
        self.profiler.catch_up(metadata);
    }

    fn notice(&mut self, row: Record<'_>, metadata: &Metadata) {
        self.profiler.add(row, metadata);
    }

    fn begin_source(&mut self, name: &str) {
        self.follows_streams = true;
        self.profiler.begin_source(name);
        self.gather();
    }

    fn end_stream(&mut self, globals: Record<'_>, metadata: &Metadata) {
        self.profiler.end_stream(globals, metadata);
        self.gather();
    }

    fn merged_into(&mut self, row: Record<'_>, metadata: &Metadata) -> Option<usize> {
        self.profiler.frame_of(row, metadata).filter(|&frame| self.profiler.frames()[frame].kind != Kind::Outside)
    }

    fn finish(mut self: Box<Self>, ending: Ending<'_>, out: &mut dyn Write) -> io::Result<()> {
        let (Ending { rows, globals, losses, metadata, notes, .. }, mut facts) = (ending, Facts::default());
        globals.iter().for_each(|record| facts.add(record, metadata));
        if !self.follows_streams {
            let origins = globals.iter().map(|record| Origin::of(record, metadata));
            self.profiler.end_with(Origin::of_all(origins));
        }
        self.profiler.end_runs();
        self.gather();
        let mut listed: Vec<_> = rows.iter().filter_map(|&row| self.merged_into(row, metadata)).collect();
        if !self.has_limit {
            listed.push(self.profiler.frames.outside());
        }
        let OfProfile { profiler, runs, is_sorted, has_limit, print, .. } = *self;
        let mut profile = runs.into_profile(profiler, (is_sorted || has_limit).then_some(&listed));
        profile.warnings.splice(..0, losses.iter().cloned().chain(facts.warnings()));
        print(profile, facts, notes, out)
    }
}
