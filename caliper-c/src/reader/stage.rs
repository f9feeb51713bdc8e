//! A query, or one of its steps, with a tree of its own. C++ lets one thread use it at a time.
//!
//! Records may come from any tree, and are imported. The rows that go back are entries of this one's mirror.

use std::ffi::{c_char, c_int};
use std::io;

use caliper::{guarded, on_own_stack};
use caliper_core::{log, os, warn};
use caliper_format::{Metadata, RecordBuf, Records};
use caliper_query::{Feed, Notes, Query, Run, parse_aggregations};

use super::database::{Mirror, Strings};
use super::import::Importer;
use super::spec::parse;
use super::{Kind, NEEDS_KEYS, Outcome, Results};
use crate::convert::array;
use crate::node::Entry;

/// `cali_impl_step`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "C++ makes them")]
pub enum Step {
    All,
    Let,
    Where,
    Aggregate,
    Format,
}

/// `cali_impl_action`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "C++ makes them")]
pub enum Action {
    Add,
    Test,
    Compute,
    Define,
    Print,
    Groups,
    Export,
}

#[derive(Debug)]
pub struct Stage {
    step: Step,
    /// The whole query, and what this step does of it.
    whole: Query,
    own: Query,
    /// There is none after a flush, until it is needed. It then starts with the groups so far.
    feed: Option<Feed>,
    groups: Option<Vec<u8>>,
    metadata: Metadata,
    importer: Importer,
    record: RecordBuf,
    mirror: Mirror,
    strings: Strings,
    results: Results,
}

impl Stage {
    fn new(whole: Query, step: Step) -> Stage {
        let (all, none) = (whole.clone(), Query::default());
        let mut own = match step {
            Step::All => all,
            Step::Let => Query { lets: all.lets, ..none },
            Step::Where => Query { conditions: all.conditions, ..none },
            Step::Aggregate => Query { aggregations: all.aggregations, group_by: all.group_by, ..none },
            Step::Format => none,
        };
        if step == Step::Aggregate && own.aggregations.is_empty() {
            parse_aggregations("count()", &mut own).expect("that is an operator");
        }
        let (metadata, importer, record, mirror, strings, results) = Default::default();
        Stage { step, whole, own, feed: None, groups: None, metadata, importer, record, mirror, strings, results }
    }

    #[cold]
    fn start(&mut self) -> io::Result<()> {
        let mut run = Run::new(&self.own, &mut self.metadata);
        if self.step == Step::Format {
            run.print_as(&self.whole);
        }
        self.groups.take().map_or(Ok(()), |groups| run.import(&groups, &mut self.metadata))?;
        self.feed = Some(Feed::new(run));
        Ok(())
    }

    /// The run, for good. Its groups stay for the next.
    fn take_run(&mut self) -> io::Result<Run> {
        let feed = self.feed.take().expect("it has been started");
        let mut run = feed.into_run(&mut self.metadata, &mut self.results.text)?;
        self.groups = (!self.own.aggregations.is_empty()).then(|| run.export(&mut self.metadata));
        Ok(run)
    }

    fn tell(&self, notes: Notes) {
        // A single step does not know what the others have made.
        let warnings = notes.warnings.iter().filter(|_| self.step == Step::All);
        notes.errors.iter().chain(warnings).filter(|note| log::is_first(note)).for_each(|note| warn!("query: {note}"));
    }

    /// With the record as the globals.
    fn print(&mut self) -> io::Result<()> {
        let mut globals = Records::default();
        globals.push(self.record.view());
        let notes = self.take_run()?.finish(&mut self.metadata, &globals, &mut self.results.text)?;
        self.tell(notes);
        Ok(())
    }

    fn give_groups(&mut self) -> io::Result<()> {
        let (run, has_only_keys) = (self.take_run()?, self.whole.aggregations.is_empty());
        let Stage { metadata, mirror, strings, results, record, .. } = self;
        let notes = run.into_groups(metadata, |groups, metadata| {
            mirror.catch_up(metadata, strings);
            for group in groups.iter() {
                record.assign(group, |_| true);
                record.truncate(group.values().len() - usize::from(has_only_keys));
                mirror.entries(record.view(), strings, &mut results.entries);
                results.end_row(Kind::Snapshot);
            }
            Ok(())
        })?;
        self.tell(notes);
        Ok(())
    }

    /// Returns whether the record passes, if that is asked.
    fn act(&mut self, action: Action) -> io::Result<bool> {
        if self.feed.is_none() {
            os::on_own_stack(|| self.start())?;
        }
        let Stage { feed: Some(feed), metadata, record, mirror, strings, results, .. } = self else { return Ok(false) };
        match action {
            Action::Add if feed.add(record.view(), metadata, &mut results.text)? => {
                os::on_own_stack(|| feed.settle(metadata, &mut results.text).map(drop))?
            }
            Action::Add | Action::Define => {}
            Action::Test => return Ok(feed.passes(record.view(), metadata)),
            Action::Compute => {
                let computed = feed.computed(record.view(), metadata);
                mirror.catch_up(metadata, strings);
                mirror.entries(computed, strings, &mut results.entries);
                results.end_row(Kind::Snapshot);
            }
            Action::Export => os::on_own_stack(|| {
                feed.settle(metadata, &mut Vec::new()).map(|run| results.text = run.export(metadata))
            })?,
            Action::Print => os::on_own_stack(|| self.print())?,
            Action::Groups => os::on_own_stack(|| self.give_groups())?,
        }
        Ok(false)
    }

    fn import(&mut self, groups: &[u8]) -> io::Result<()> {
        self.act(Action::Define)?;
        let feed = self.feed.as_mut().expect("it has been started");
        feed.settle(&mut self.metadata, &mut Vec::new())?.import(groups, &mut self.metadata)
    }
}

fn reported<T: Default>(result: io::Result<T>) -> T {
    result.inspect_err(|error| warn!("query: {error}")).unwrap_or_default()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_stage_new(text: *const c_char, length: usize, step: Step) -> Option<Box<Stage>> {
    let create = || {
        // SAFETY: the caller has that many bytes.
        let parsed = parse(&String::from_utf8_lossy(unsafe { array(text.cast(), length) }));
        let query = parsed.inspect_err(|error| warn!("This query gives no result: {error}")).ok()?;
        Some(Box::new(Stage::new(query, step)))
    };
    on_own_stack(create).flatten()
}

#[unsafe(no_mangle)]
pub extern "C" fn cali_impl_stage_delete(stage: Option<Box<Stage>>) {
    on_own_stack(|| drop(stage));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_stage_act(
    stage: &mut Stage,
    action: Action,
    entries: *const Entry,
    count: usize,
    outcome: &mut Outcome,
) -> c_int {
    let act = || {
        stage.results.clear();
        // SAFETY: the caller has these entries.
        match unsafe { stage.importer.record(array(entries, count), &mut stage.metadata, &mut stage.record) } {
            true => reported(stage.act(action)).into(),
            false => NEEDS_KEYS,
        }
    };
    let answer = guarded(act).unwrap_or(0);
    *outcome = stage.results.outcome();
    answer
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cali_impl_stage_import(stage: &mut Stage, groups: *const c_char, length: usize) {
    // SAFETY: the caller has that many bytes.
    on_own_stack(|| reported(stage.import(unsafe { array(groups.cast(), length) })));
}
