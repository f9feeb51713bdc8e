//! The metrics of the input, and which of them a row has.

use caliper_format::measure::{Combining, Measure};
use caliper_format::{Attribute, Metadata, NodeId, Properties, Tree};
use caliper_query::{Finder, Query, Selected, ValueLocation, Wanted};
use hashbrown::HashMap;

use crate::frames::Row;

/// The number of the metric that a profile is shown by. Each stream's choice is moved there.
pub(crate) const MAIN: usize = 0;
/// That of the number of rows, which serves if there is no other.
pub(crate) const RECORDS: usize = 1;

#[derive(Clone, Debug)]
pub(crate) struct Metric {
    pub name: String,
    pub title: String,
    /// Times have been turned into seconds.
    pub measure: Measure,
    /// What to print beside its numbers, unless they are seconds.
    pub unit: Option<String>,
    /// Its position in SELECT, if it is named there or is the one that the user has asked for.
    pub named: Option<usize>,
    /// Whether it only says more about another.
    pub is_hidden: bool,
    /// Whether its rows have come as sums over ranks.
    pub sums_ranks: bool,
}

/// What an attribute's values are good for.
#[derive(Clone, Copy, Debug)]
enum Role {
    None,
    /// They are of this metric, after this factor.
    Metric(usize, f64),
    /// They say of how many values this metric's mean is.
    Weight(usize),
}

/// One number of a row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub metric: usize,
    pub value: f64,
    /// For a mean, of how many values it is.
    pub weight: f64,
}

#[derive(Debug)]
pub(crate) struct Metrics {
    pub all: Vec<Metric>,
    by_name: HashMap<String, usize>,
    /// By attribute, once it has been seen.
    roles: Vec<Option<Role>>,
    finder: Finder,
    /// The slot of each name in SELECT.
    selected: Vec<(usize, Selected)>,
    /// That of what `*` stands for.
    rest: Option<usize>,
    /// The name or title that the user has asked for, in small letters.
    wanted: Option<String>,
    places: Vec<ValueLocation>,
}

impl Metric {
    pub fn is(&self, quantity: &str) -> bool {
        self.measure.quantity == quantity
    }

    /// How well it stands for the time of a region on one rank. The least is best.
    fn rank_as_time(&self, prefers_own: bool) -> Option<impl Ord + use<>> {
        let Measure { combining, is_inclusive, .. } = self.measure;
        let times = [Measure::TIME, Measure::SAMPLED_TIME, Measure::VISIT_TIME, Measure::MARKED_TIME];
        let quantity = times.into_iter().position(|time| self.is(time) && combining.is_additive())?;
        self.measure.seconds().map(|_| (quantity, combining != Combining::MeanOfSums, is_inclusive == prefers_own))
    }

    /// Whether it is the time of regions, as a sum.
    pub fn is_region_time(&self) -> bool {
        self.rank_as_time(false).is_some()
    }
}

impl Metrics {
    pub fn new(query: &Query, wanted: Option<&str>) -> Metrics {
        let (mut finder, wanted) = (Finder::default(), wanted.map(str::trim));
        let asked = wanted.map(|name| Selected { name: name.to_owned(), ..Selected::default() });
        let selected = asked.into_iter().chain(query.selected.iter().cloned());
        let selected = selected.map(|selected| (finder.slot(Wanted::name(&selected.name)), selected)).collect();
        let rest = query.selects_everything().then(|| finder.slot(Wanted::NoneOf(query.excluded.clone())));
        let records = Metric {
            name: String::new(),
            title: "Records".to_owned(),
            measure: Measure::new("records", Combining::Increment),
            unit: None,
            named: None,
            is_hidden: true,
            sums_ranks: false,
        };
        let (by_name, roles, places) = Default::default();
        let wanted = wanted.map(str::to_lowercase);
        Metrics { all: vec![records.clone(), records], by_name, roles, finder, selected, rest, wanted, places }
    }

    pub fn catch_up(&mut self, metadata: &Metadata) {
        self.finder.catch_up(metadata);
        self.roles.resize(metadata.attributes().len(), None);
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    fn add(&mut self, metric: Metric) -> usize {
        *self.by_name.entry_ref(&metric.name.clone()).or_insert_with(|| {
            self.all.push(metric);
            self.all.len() - 1
        })
    }

    /// The role of the hidden attributes that go with the result of an operator.
    fn role_of_term(&mut self, name: &str, metadata: &Metadata) -> Option<Role> {
        let (prefix, input) = name.split_once('#')?;
        let (operator, term @ ("count" | "rank")) = prefix.split_once('.')? else { return None };
        let result = metadata.find_attribute(&format!("{operator}#{input}"))?;
        let Role::Metric(number, _) = self.role(result.id, metadata) else { return None };
        if term == "count" {
            return (self.all[number].measure.combining != Combining::Compound).then_some(Role::Weight(number));
        }
        let measure = Measure { combining: Combining::Identity, unit: None, ..self.all[number].measure.clone() };
        let rank = Metric { name: name.to_owned(), measure, named: None, is_hidden: true, ..self.all[number].clone() };
        Some(Role::Metric(self.add(rank), 1.0))
    }

    fn new_role(&mut self, attribute: &Attribute, metadata: &Metadata) -> Option<Role> {
        let (name, has) = (&attribute.name, |flag| attribute.properties.has(flag));
        let answers = |slot| self.finder.answers(attribute.id, metadata).iter().any(|(own, _)| *own == slot);
        let described = |key| metadata.described(attribute.id, key).map(|value| value.to_string());
        let (alias, mut measure) = (described(Metadata::ALIAS), Measure::of(attribute, metadata));
        let is_wanted = alias.iter().chain([name]).any(|name| Some(name.to_lowercase()) == self.wanted);
        let named = is_wanted.then_some(0).or(self.selected.iter().position(|(slot, _)| answers(*slot)));
        if named.is_none() && has(Properties::HIDDEN) {
            return self.role_of_term(name, metadata);
        }
        let is_of_interest = match measure.combining {
            // A time series repeats the iterations of an interval in each of its rows.
            _ if name == "loop.iterations" => metadata.find_attribute("timeseries.snapshot").is_none(),
            Combining::Unknown => has(Properties::AGGREGATABLE),
            // The aggregate service sums all that it sees, and nobody has asked for that.
            Combining::SumOfLevels | Combining::Identity => alias.is_some(),
            _ => true,
        };
        let is_shown = named.is_some() || is_of_interest && !has(Properties::GLOBAL) && self.rest.is_some_and(answers);
        if !is_shown || !attribute.value_type.is_number() || name == "mpi.rank" || measure.quantity == Measure::ORDER {
            return None;
        }
        if measure.combining == Combining::Unknown {
            // It is added up only for a user who asks for a profile of it.
            let is_first = named.is_some() && self.all.iter().all(|other| other.named.is_none());
            let is_amount = is_first && has(Properties::AS_VALUE) && has(Properties::AGGREGATABLE) || is_wanted;
            measure.combining = if is_amount { Combining::Increment } else { Combining::Level };
        }
        let (factor, selected) = (measure.seconds(), named.map(|position| &self.selected[position].1));
        let plain_unit = measure.unit.clone().filter(|(_, scale)| *scale == 1.0).map(|(unit, _)| unit);
        let unit = selected.and_then(|selected| selected.unit.clone()).or(described(Metadata::UNIT)).or(plain_unit);
        let title = selected.and_then(|selected| selected.alias.clone()).or(alias).unwrap_or(name.clone());
        let unit = unit.filter(|unit| factor.is_none() && !unit.eq_ignore_ascii_case("count"));
        let metric = Metric { name: name.clone(), title, measure, unit, named, is_hidden: false, sums_ranks: false };
        Some(Role::Metric(self.add(metric), factor.unwrap_or(1.0)))
    }

    fn role(&mut self, attribute: NodeId, metadata: &Metadata) -> Role {
        let attribute = metadata.attribute(attribute);
        self.roles[attribute.index].unwrap_or_else(|| {
            let role = self.new_role(attribute, metadata).unwrap_or(Role::None);
            *self.roles[attribute.index].insert(role)
        })
    }

    /// Fills in the numbers of a row. Of those in the tree, it has only the ones that are named.
    pub fn read(&mut self, Row { record, metadata }: Row<'_>, readings: &mut Vec<Reading>) {
        let mut places = std::mem::take(&mut self.places);
        places.resize(if self.selected.is_empty() { 0 } else { self.finder.slot_count() }, ValueLocation::Missing);
        if !places.is_empty() {
            self.finder.locate(record, metadata, &mut places);
            self.rest.into_iter().for_each(|rest| places[rest] = ValueLocation::Missing);
        }
        let in_tree = places.iter().filter_map(|place| match *place {
            ValueLocation::Node(id) => Some((metadata.node(id).attribute, metadata.node(id).value)),
            _ => None,
        });
        let values = record.values().chain(in_tree);
        let numbers = values.filter_map(|(id, value)| Some((id, value.as_double().filter(|value| value.is_finite())?)));
        readings.clear();
        let mut has_mean = false;
        for (attribute, value) in numbers.clone() {
            if let Role::Metric(metric, factor) = self.role(attribute, metadata) {
                has_mean |= matches!(self.all[metric].measure.combining, Combining::Mean | Combining::MeanOfSums);
                readings.push(Reading { metric, value: value * factor, weight: 1.0 });
            }
        }
        if has_mean {
            // The means of the aggregate service have no count of their own.
            let count =
                readings.iter().find(|reading| self.all[reading.metric].name == "count").map(|count| count.value);
            let means =
                readings.iter_mut().filter(|reading| self.all[reading.metric].measure.combining == Combining::Mean);
            means.for_each(|mean| mean.weight = count.filter(|count| *count > 0.0).unwrap_or(1.0));
            for (attribute, weight) in numbers.filter(|(_, weight)| *weight > 0.0) {
                if let Role::Weight(metric) = self.role(attribute, metadata) {
                    readings.iter_mut().filter(|mean| mean.metric == metric).for_each(|mean| mean.weight = weight);
                }
            }
        }
        self.places = places;
    }

    /// Of the metrics that a stream has: the wanted one, or else the time, the first that is selected, or the first sum.
    /// If rows have been left out, an inclusive time would give theirs to the regions around them.
    pub fn choose(&self, present: &[usize], is_filtered: bool) -> Option<usize> {
        let shown =
            || present.iter().map(|&number| (number, &self.all[number])).filter(|(_, metric)| !metric.is_hidden);
        if let Some(wanted) = &self.wanted {
            let is_it =
                |metric: &Metric| [&metric.name, &metric.title].iter().any(|name| name.to_lowercase() == *wanted);
            let asked = shown().filter(|(_, metric)| metric.named == Some(0));
            return asked.min_by_key(|(_, metric)| !is_it(metric)).map(|(number, _)| number);
        }
        let time = shown().filter_map(|(number, metric)| Some((metric.rank_as_time(is_filtered)?, number))).min();
        // A key of GROUP BY is a level, and yields to the results.
        let named = shown().filter_map(|(number, metric)| {
            Some((matches!(metric.measure.combining, Combining::Level | Combining::Identity), metric.named?, number))
        });
        let sum = || shown().find(|(_, metric)| metric.measure.combining.is_additive()).map(|(number, _)| number);
        time.map(|(_, number)| number).or(named.min().map(|(.., number)| number)).or_else(sum).or(Some(RECORDS))
    }
}
