//! The work for each record: LET, WHERE, and then aggregating, rendering or keeping it.
//!
//! Where the reader says that records share a shape, all that follows from the shape alone is worked out once.

use caliper_format::{Metadata, NodeId, Record, RecordBuf, Records};

use crate::Run;
use crate::aggregate::{Step, Table};
use crate::compute::Formula;
use crate::finder::ValueLocation;
use crate::format::{Intake, Lines};
use crate::variables::Variables;

/// What was noticed about the records.
#[derive(Debug, Default)]
pub(crate) struct Observed {
    pub any_record: bool,
    /// By slot.
    pub seen: Vec<bool>,
    /// The attributes of LET that carried a value.
    pub computed: Vec<NodeId>,
    pub overflowed: bool,
}

/// What a batch came to.
#[derive(Debug, Default)]
pub struct Part {
    pub(crate) groups: Table,
    pub(crate) lines: Lines,
    pub(crate) records: Records,
    /// The globals that end a stream, after the number of `records` before them.
    pub(crate) stream_ends: Vec<(usize, RecordBuf)>,
    pub(crate) observed: Observed,
}

/// What holds for all records of one shape.
#[derive(Clone, Copy, Debug)]
struct Plan {
    /// The first of its entries in [`Batch::places`].
    places: usize,
    /// The answer of WHERE, unless it depends on the values.
    passes: Option<bool>,
    /// Whether the group or the line is the same for all, and if so, which it is once that is known.
    is_settled: bool,
    outcome: Option<usize>,
}

/// What is done with a record of one shape.
#[derive(Debug, Default)]
enum Way {
    #[default]
    Unknown,
    Dropped,
    /// The plan is followed. Only a shape that comes again is worth a search for steps.
    Planned {
        plan: Plan,
        may_have_steps: bool,
    },
    Steps {
        steps: Vec<Step>,
        group: usize,
    },
}

/// Some of the input, being processed.
#[derive(Debug)]
pub struct Batch<'a> {
    run: &'a Run,
    metadata: &'a Metadata,
    part: Part,
    /// By shape.
    ways: Vec<Way>,
    /// For the latest record that has no shape, and then for each plan.
    places: Vec<ValueLocation>,
    /// The places that LET changes, as the shape has them.
    replaced: Vec<ValueLocation>,
    computed: Vec<bool>,
    key: Vec<u8>,
    extended: RecordBuf,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(run: &'a Run, metadata: &'a Metadata) -> Self {
        /// About as many shapes and groups as a small profile has. Growing to that would cost as much as reading it.
        const USUAL: usize = 56;
        let slots = run.finder.slot_count();
        let groups = run.aggregator.as_ref().map(|aggregator| aggregator.table(USUAL)).unwrap_or_default();
        let mut places = Vec::with_capacity(slots * USUAL);
        places.resize(slots, ValueLocation::Missing);
        let observed = Observed { seen: vec![false; slots], ..Observed::default() };
        Batch {
            run,
            metadata,
            part: Part { groups, lines: run.printer.empty_lines(), observed, ..Part::default() },
            ways: Vec::with_capacity(USUAL),
            places,
            replaced: vec![ValueLocation::Missing; run.formulas.len()],
            computed: vec![false; slots],
            key: Vec::with_capacity(64),
            extended: RecordBuf::default(),
        }
    }

    #[inline(never)]
    fn plan(&mut self, has_shape: bool, record: Record<'_>) -> Plan {
        let (run, metadata, slots) = (self.run, self.metadata, self.computed.len());
        let first = if has_shape { self.places.len() } else { 0 };
        self.places.resize(self.places.len().max(first + slots), ValueLocation::Missing);
        let places = &mut self.places[first..first + slots];
        run.finder.locate(record, metadata, places);
        self.part.observed.any_record = true;
        self.part
            .observed
            .seen
            .iter_mut()
            .zip(&*places)
            .for_each(|(seen, place)| *seen |= !matches!(place, ValueLocation::Missing));
        let is_settled = run
            .aggregator
            .as_ref()
            .map_or(run.formulas.is_empty(), |groups| groups.is_settled(places, &run.is_computed));
        let has_settled_tests = run.tests.iter().all(|test| test.is_settled(places, &run.is_computed));
        let variables = Variables { record, metadata, finder: &run.finder, places, computed: &mut self.computed };
        let passes = has_settled_tests.then(|| run.tests.iter().all(|test| test.passes(&variables)));
        Plan { places: first, passes, is_settled, outcome: None }
    }

    /// The steps that do all that the plan does for its group.
    #[inline(never)]
    fn steps(&self, plan: Plan, record: Record<'_>) -> Option<Way> {
        let (aggregator, group) = self.run.aggregator.as_ref().zip(plan.outcome).filter(|_| plan.passes.is_some())?;
        let step = |place: &ValueLocation| match *place {
            ValueLocation::Missing => Some(Step::Nothing),
            ValueLocation::Immediate { position, factor: 1.0 } => Some(Step::Value(position)),
            _ => None,
        };
        let mut by_slot: Vec<_> = self.places[plan.places..][..self.computed.len()].iter().map(step).collect();
        for formula in &self.run.formulas {
            by_slot[formula.target] = Some(formula.step(&by_slot, record)?);
        }
        Some(Way::Steps { steps: aggregator.steps(&by_slot, record)?, group })
    }

    /// Processes a record.
    #[inline]
    pub fn add(&mut self, record: Record<'_>) {
        self.add_shaped(record, None);
    }

    /// Processes a record. Those of a batch that share a `shape` must have the same branches, attributes and types.
    #[inline(always)]
    pub fn add_shaped(&mut self, record: Record<'_>, shape: Option<usize>) {
        match shape.and_then(|shape| self.ways.get(shape)) {
            Some(Way::Dropped) => {}
            Some(Way::Steps { steps, group }) => self.part.groups.take_steps(steps, record, *group),
            _ => self.add_by_plan(record, shape),
        }
    }

    #[inline(never)]
    fn add_by_plan(&mut self, record: Record<'_>, shape: Option<usize>) {
        let way = shape.and_then(|shape| self.ways.get(shape));
        let (mut plan, is_new, seeks_steps) = match way {
            Some(&Way::Planned { plan, may_have_steps }) => (plan, false, may_have_steps),
            _ => (self.plan(shape.is_some(), record), true, false),
        };
        let known = plan.outcome;
        if plan.passes != Some(false) {
            let outcome = self.follow(plan, record);
            plan.outcome = outcome.filter(|_| plan.is_settled).or(plan.outcome);
        }
        if let Some(shape) = shape.filter(|_| is_new || seeks_steps || plan.outcome != known) {
            self.ways.resize_with(self.ways.len().max(shape + 1), Way::default);
            let steps = if seeks_steps { self.steps(plan, record) } else { None };
            self.ways[shape] = match steps {
                Some(steps) => steps,
                None if plan.passes == Some(false) => Way::Dropped,
                None => Way::Planned { plan, may_have_steps: is_new },
            };
        }
    }

    /// Returns the record's group or the layout of its line, if it passes.
    #[inline(always)]
    fn follow(&mut self, plan: Plan, record: Record<'_>) -> Option<usize> {
        let Batch { run, metadata, part, .. } = self;
        let places = &mut self.places[plan.places..plan.places + self.computed.len()];
        let mut variables = Variables { record, metadata, finder: &run.finder, places, computed: &mut self.computed };
        for (formula, replaced) in run.formulas.iter().zip(&mut self.replaced) {
            *replaced = variables.places[formula.target];
            formula.apply(&mut variables, &mut part.observed.overflowed);
        }
        let mut outcome = None;
        if plan.passes.is_some() || run.tests.iter().all(|test| test.passes(&variables)) {
            outcome = match &run.aggregator {
                Some(aggregator) => {
                    let group =
                        plan.outcome.unwrap_or_else(|| aggregator.group(&variables, &mut part.groups, &mut self.key));
                    aggregator.add(&variables, &mut part.groups, group);
                    Some(group)
                }
                None => print(run, &variables, plan.outcome, part, &mut self.extended),
            };
        }
        for (formula, replaced) in run.formulas.iter().zip(&self.replaced) {
            (variables.places[formula.target], variables.computed[formula.target]) = (*replaced, false);
        }
        outcome
    }

    /// Notes that a stream ends here, with these globals.
    pub fn end_stream(&mut self, globals: Record<'_>) {
        if self.run.follows_streams() {
            let mut copy = RecordBuf::default();
            copy.extend(globals);
            self.part.stream_ends.push((self.part.records.len(), copy));
        }
    }

    /// Ends the batch.
    pub fn finish(self) -> Part {
        self.part
    }
}

/// A record with what LET has added.
#[inline]
pub(crate) fn with_computed<'a>(
    formulas: &[Formula],
    variables: &Variables<'a>,
    observed: &mut Observed,
    extended: &'a mut RecordBuf,
) -> Record<'a> {
    if formulas.is_empty() {
        return variables.record;
    }
    let answers = |id| variables.finder.answers(id, variables.metadata).iter();
    extended.assign(variables.record, |id| !answers(id).any(|&(slot, found)| found.is_own && variables.computed[slot]));
    for attribute in formulas.iter().filter_map(|formula| formula.append(variables, extended)) {
        if !observed.computed.contains(&attribute) {
            observed.computed.push(attribute);
        }
    }
    extended.view()
}

/// Renders or keeps a record with what LET has added. `line` and the result are the number of its line's layout.
#[inline]
fn print(
    run: &Run,
    variables: &Variables<'_>,
    line: Option<usize>,
    part: &mut Part,
    extended: &mut RecordBuf,
) -> Option<usize> {
    let (record, metadata) =
        (with_computed(&run.formulas, variables, &mut part.observed, extended), variables.metadata);
    // Records that are kept come after the lines, and are rendered as they are printed.
    if run.printer.streams && run.printer.intake == Intake::Lines && part.lines.has_room() {
        return Some(run.printer.render(record, line, metadata, &mut part.lines));
    }
    part.records.push(record);
    None
}
