//! Aggregation. Batches fill tables of their own, which are merged in the order of the input. Records that come on one
//! thread go straight to their groups.

mod cell;
pub(crate) mod export;
mod key;
mod results;
mod steps;
mod table;

use std::io;

use caliper_format::measure::Measure;
use caliper_format::{Metadata, NodeId, Properties, RecordBuf, Records, Tree, Type, Value};
use cell::Cell;
pub use cell::Moments;
pub(crate) use cell::Sum;
use key::Keys;
use results::Term;
pub(crate) use steps::Step;
pub(crate) use table::Table;

use crate::finder::{Finder, ValueLocation, Wanted};
use crate::measures::Measures;
use crate::variables::Variables;
use crate::{Query, Statistic};

/// The attribute of a value that the query makes, with its measure, and the alias and unit that SELECT gives it.
pub(crate) fn describe(
    (name, value_type, extra): (&str, Type, Properties),
    measure: Option<&Measure>,
    query: &Query,
    metadata: &mut Metadata,
) -> NodeId {
    let measured = measure.filter(|_| value_type.is_number()).into_iter().flat_map(Measure::described);
    let mut described: Vec<_> = measured.map(|(key, value)| (metadata.create_key(key, value), value)).collect();
    let given =
        query.selection(name).map(|selected| [(Metadata::UNIT, &selected.unit), (Metadata::ALIAS, &selected.alias)]);
    described.extend(given.into_iter().flatten().filter_map(|(key, text)| {
        let value = Value::from(text.as_deref()?);
        Some((metadata.create_attribute(key, Type::String, Properties::SKIP_EVENTS, &[]), value))
    }));
    metadata.create_attribute(name, value_type, Properties::AS_VALUE | Properties::SKIP_EVENTS | extra, &described)
}

/// The names of the attributes that can carry an input of an aggregation in a record that is itself a result.
pub(crate) fn partial_names(aggregation: &crate::Aggregation) -> impl Iterator<Item = String> {
    results::needs(aggregation).into_iter().filter_map(|need| need.partial)
}

#[derive(Debug)]
struct Input {
    term: Term<usize>,
    partial: Option<usize>,
    inclusive: bool,
}

#[derive(Debug)]
pub(crate) struct Aggregator {
    keys: Keys,
    /// By cell.
    inputs: Vec<Input>,
    blank: Vec<Cell>,
    groups: Table,
    /// By group: 1 more than the one whose path is a level shorter, once inclusive values need it.
    parents: Vec<u32>,
    /// The latest key as a record gives it, and settled.
    key: Vec<u8>,
    settled: Vec<u8>,
}

impl Aggregator {
    pub fn new(query: &Query, finder: &mut Finder) -> Aggregator {
        let keys = Keys::new(query, finder);
        let mut slot = |name: &String| finder.slot(Wanted::name(name));
        let (mut inputs, mut blank) = (Vec::new(), Vec::new());
        for need in query.aggregations.iter().flat_map(results::needs) {
            let (term, is_computed) = match &need.term {
                Term::Value(name) => (Term::Value(slot(name)), query.is_computed(name)),
                Term::OneIf(name) => (Term::OneIf(slot(name)), query.is_computed(name)),
                Term::One => (Term::One, false),
                Term::Spread(name, parts) => {
                    (Term::Spread(slot(name), parts.each_ref().map(&mut slot)), query.is_computed(name))
                }
                Term::Ranked(number, value) => (Term::Ranked(slot(number), slot(value)), false),
            };
            let partial = need.partial.as_ref().filter(|_| !is_computed).map(&mut slot);
            inputs.push(Input { term, partial, inclusive: need.inclusive });
            blank.push(need.blank);
        }
        let (groups, parents, key, settled) = Default::default();
        Aggregator { keys, inputs, blank, groups, parents, key, settled }
    }

    pub fn catch_up(&mut self, finder: &Finder, metadata: &mut Metadata) {
        self.keys.catch_up(metadata.node_count(), finder, metadata);
    }

    /// Whether an attribute is in the key without being named.
    pub fn groups_by_class_of(&self, attribute: NodeId, metadata: &Metadata) -> bool {
        self.keys.by_class[metadata.attribute(attribute).index]
    }

    /// Whether all records of one shape have the same group, given where that shape has each value.
    pub fn is_settled(&self, places: &[ValueLocation], is_computed: &[bool]) -> bool {
        self.keys.is_settled(places, is_computed)
    }

    /// An empty table for a batch, with room for so many groups.
    pub fn table(&self, groups: usize) -> Table {
        Table::with_capacity(groups, self.blank.len())
    }

    /// A record's group in a batch's table. `key` is scratch space.
    pub fn group(&self, variables: &Variables<'_>, table: &mut Table, key: &mut Vec<u8>) -> usize {
        self.keys.encode(variables, key);
        table.group(key, &self.blank)
    }

    #[inline(always)]
    pub fn add(&self, variables: &Variables<'_>, table: &mut Table, group: usize) {
        Self::add_to_cells(&self.inputs, variables, &mut table.cells[group * self.blank.len()..]);
    }

    /// The first of the three steps of a record that has no batch. Only the second can add to the tree.
    #[inline]
    pub fn take_key(&mut self, variables: &Variables<'_>) {
        self.keys.encode(variables, &mut self.key);
    }

    /// The group of the latest key.
    #[inline]
    pub fn settle(&mut self, metadata: &mut Metadata) -> usize {
        self.keys.settle(&self.key, metadata, &mut self.settled);
        self.groups.settled_group(&self.settled, &self.blank)
    }

    /// Adds the record to that group.
    pub fn add_settled(&mut self, variables: &Variables<'_>, group: usize) {
        Self::add_to_cells(&self.inputs, variables, &mut self.groups.cells[group * self.blank.len()..]);
        self.link_upward(group, variables.metadata);
    }

    #[inline(always)]
    fn add_to_cells(inputs: &[Input], variables: &Variables<'_>, cells: &mut [Cell]) {
        for (input, cell) in inputs.iter().zip(cells) {
            let slot = match (input.partial, &input.term) {
                (Some(count), &Term::Spread(_, [sum, variance])) if variables.get(count).is_some() => {
                    if let ([Some(count), Some(sum), Some(variance)], Cell::Moments(moments)) =
                        ([count, sum, variance].map(|slot| variables.get(slot)?.as_double()), cell)
                    {
                        moments.merge(&Moments {
                            count: count as u64,
                            mean: sum / count,
                            deviations: variance * count,
                        });
                    }
                    continue;
                }
                (Some(slot), _) if !matches!(variables.places[slot], ValueLocation::Missing) => slot,
                (_, &Term::Value(slot) | &Term::Spread(slot, _)) => slot,
                (_, &Term::OneIf(slot)) if variables.get(slot).and_then(Value::as_double).is_none() => continue,
                (_, &Term::Ranked(number, value)) => {
                    if let Some((number, value)) = variables.get(number).zip(variables.get(value)) {
                        results::add_ranked(number, value, cell);
                    }
                    continue;
                }
                _ => {
                    cell.add(Value::Uint(1));
                    continue;
                }
            };
            if let Some(value) = variables.get(slot) {
                cell.add(value);
            }
        }
    }

    pub fn merge(&mut self, table: &Table, metadata: &mut Metadata) {
        let width = self.blank.len();
        for (number, cells) in table.cells.chunks(width).enumerate() {
            self.keys.settle(table.key(number), metadata, &mut self.settled);
            let group = self.groups.settled_group(&self.settled, &self.blank);
            self.groups.cells[group * width..].iter_mut().zip(cells).for_each(|(cell, other)| cell.merge(other));
            self.link_upward(group, metadata);
        }
    }

    #[inline]
    fn is_linked(&self, group: usize) -> bool {
        self.parents.get(group).is_some_and(|&parent| parent > 0)
    }

    /// If the group of the latest key has inclusive values, makes sure that each shorter path has one, even if no record
    /// of its own.
    #[inline]
    fn link_upward(&mut self, mut group: usize, metadata: &Metadata) {
        let mut cells = self.inputs.iter().zip(&self.groups.cells[group * self.blank.len()..]);
        let is_needed =
            !self.is_linked(group) && cells.any(|(input, cell)| input.inclusive && cell.value(&mut false).is_some());
        while is_needed
            && !self.is_linked(group)
            && let Some(shorter) = key::path(&self.settled).and_then(|path| metadata.node(path).parent)
        {
            key::set_path(&mut self.settled, shorter);
            let parent = self.groups.settled_group(&self.settled, &self.blank);
            self.parents.resize(self.groups.len(), 0);
            self.parents[group] = parent as u32 + 1;
            group = parent;
        }
    }

    /// Passes inclusive values up the path. A node's id is greater than its parent's, so one sorted pass does it.
    fn include_children(&mut self) {
        let (width, linked) = (self.blank.len(), (0..self.parents.len()).filter(|&group| self.is_linked(group)));
        let mut links = Vec::from_iter(linked.map(|group| (key::path(self.groups.key(group)), group as u32)));
        links.sort_by_key(|&(path, _)| std::cmp::Reverse(path));
        let inclusive = Vec::from_iter((0..width).filter(|&cell| self.inputs[cell].inclusive));
        for group in links.into_iter().map(|(_, group)| group as usize) {
            let parent = self.parents[group] as usize - 1;
            for cell in &inclusive {
                let child = self.groups.cells[group * width + cell].clone();
                self.groups.cells[parent * width + cell].merge(&child);
            }
        }
    }

    /// Makes a record for each group, and gives them to `each` some at a time. The names of results that 64 bits
    /// cannot hold go to `overflowed`. No group is left.
    pub fn finish(
        &mut self,
        query: &Query,
        metadata: &mut Metadata,
        overflowed: &mut Vec<String>,
        mut each: impl FnMut(Records, &mut Metadata) -> io::Result<()>,
    ) -> io::Result<()> {
        self.groups.drop_index();
        self.include_children();
        let (width, mut first_cell, measures) = (self.blank.len(), 0, Measures::new(query, metadata));
        let columns: Vec<_> = (query.aggregations.iter())
            .map(|aggregation| {
                let cells = first_cell..first_cell + results::needs(aggregation).len();
                first_cell = cells.end;
                let mut total = Sum::default();
                if aggregation.operator.statistic == Statistic::PercentTotal {
                    let own = self.groups.cells.iter().skip(cells.start).step_by(width);
                    own.filter_map(|cell| cell.value(&mut false)).for_each(|value| total.add(value));
                }
                let measure = measures.of_result(aggregation, metadata);
                (aggregation, cells, total.double().unwrap_or(0.0), results::output_names(aggregation), measure)
            })
            .collect();
        let (mut records, mut record) = (Records::default(), RecordBuf::default());
        // By column, output and type.
        let mut attributes = vec![[[None; Type::ALL.len()]; 4]; columns.len()];
        for (group, cells) in self.groups.cells.chunks(width).enumerate() {
            self.keys.decode(self.groups.key(group), query, metadata, &mut record);
            for ((aggregation, own_cells, total, names, measure), attributes) in columns.iter().zip(&mut attributes) {
                let mut is_too_large = false;
                let values = results::outputs(aggregation, &cells[own_cells.clone()], *total, &mut is_too_large);
                for ((name, value), attributes) in names.iter().zip(values).zip(attributes) {
                    let Some(value) = value else { continue };
                    let attribute = *attributes[value.value_type() as usize - 1].get_or_insert_with(|| {
                        let is_shown = *name == aggregation.result && !aggregation.operator.is_hidden();
                        let hidden = if is_shown { Properties::DEFAULT } else { Properties::HIDDEN };
                        let definition = (name.as_str(), value.value_type(), Properties::AGGREGATABLE | hidden);
                        describe(definition, is_shown.then_some(measure), query, metadata)
                    });
                    record.push(attribute, value);
                }
                if is_too_large && !overflowed.contains(&aggregation.result) {
                    overflowed.push(aggregation.result.clone());
                }
            }
            records.push(record.view());
            if records.len() == 1024 {
                each(std::mem::take(&mut records), metadata)?;
            }
        }
        (self.groups, self.parents) = Default::default();
        each(records, metadata)
    }
}
