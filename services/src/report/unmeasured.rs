//! Cells of a report that stay empty because they could not be measured, and the sentences that say why.
//!
//! A column is traced back through the queries to the attributes that it reads. It has a *gap* where no record has
//! those and a service knows why, where it would divide by 0, and in the rows that `CALI_REPORT_EMPTY_IF` picks.

use std::collections::BTreeMap;

use caliper_core::{Setup, Unmeasured};
use caliper_format::globals::UNMEASURED;
use caliper_format::{Metadata, Node, NodeId, Properties, RecordBuf, Records, Type, Value};
use caliper_query::{Aggregation, Computation, Query, Statistic};
use serde::{Deserialize, Serialize};

use crate::SERVICES;
use crate::gpu::rocm;

const QUOTIENTS: [Statistic; 3] = [Statistic::Ratio, Statistic::MeanOver, Statistic::MaxRatio];

/// Results of a report's queries that are missing for one cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Gap {
    names: Vec<String>,
    cause: String,
    /// Whether it is in all rows, and on how many ranks.
    is_whole: bool,
    ranks: u32,
    /// See [`Unmeasured::is_told`].
    is_told: bool,
}

/// Those of a report, on one rank or on several.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Gaps(Vec<Gap>);

/// `INPUTS if RESULT > LIMIT because CAUSE`: in such rows of the first query, the results of those inputs are dropped.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    inputs: Vec<String>,
    result: String,
    limit: f64,
    cause: String,
}

impl Rule {
    pub fn parse(text: &str) -> Option<Rule> {
        let (inputs, rest) = text.split_once(" if ")?;
        let (condition, cause) = rest.split_once(" because ")?;
        let (result, limit) = condition.split_once('>')?;
        let inputs = inputs.split(',').map(|name| name.trim().to_owned()).collect();
        Some(Rule {
            inputs,
            result: result.trim().to_owned(),
            limit: limit.trim().parse().ok()?,
            cause: cause.to_owned(),
        })
    }

    fn drops(&self, aggregation: &Aggregation) -> bool {
        aggregation.inputs.iter().any(|input| self.inputs.contains(input))
    }
}

/// The names that a query reads, some of which it may compute itself.
fn inputs(query: &Query) -> impl Iterator<Item = &String> {
    let of_lets =
        query.lets.iter().flat_map(|own| own.inputs.iter().chain(own.condition.as_ref().map(|test| &test.name)));
    let of_operators = query.aggregations.iter().flat_map(|aggregation| &aggregation.inputs);
    of_lets
        .chain(of_operators)
        .chain(query.selected.iter().map(|column| &column.name).filter(|name| !is_result(query, name)))
}

fn is_result(query: &Query, name: &str) -> bool {
    query.aggregations.iter().any(|aggregation| aggregation.result == name)
}

/// Whether a name starts with one of these, as it is or behind the prefixes of statistics, such as `sum#`.
fn is_among(name: &str, starts: &[&str]) -> bool {
    let base = name.rsplit('#').next().unwrap_or(name);
    starts.iter().any(|start| name.starts_with(start) || base.starts_with(start))
}

/// Adds to the names that are missing, each with its cause, those that the query would make of them.
fn spread<'a>(query: &'a Query, missing: &mut BTreeMap<&'a str, &'a str>) {
    for own in &query.lets {
        let causes: Vec<_> = own.inputs.iter().filter_map(|name| missing.get(name.as_str()).copied()).collect();
        let takes_any = matches!(own.computation, Computation::First | Computation::Sum);
        let of_inputs = causes.last().filter(|_| !takes_any || causes.len() == own.inputs.len());
        let of_test =
            own.condition.as_ref().filter(|test| !test.negated).and_then(|test| missing.get(test.name.as_str()));
        match of_inputs.or(of_test).copied() {
            Some(cause) => missing.insert(&own.target, cause),
            None => missing.remove(own.target.as_str()),
        };
    }
    let results = query
        .aggregations
        .iter()
        .map(|own| (own.result.as_str(), own.inputs.iter().find_map(|name| missing.get(name.as_str()).copied())));
    for (result, cause) in results.collect::<Vec<_>>() {
        match cause {
            Some(cause) => missing.insert(result, cause),
            None => missing.remove(result),
        };
    }
}

/// The services that a channel lacks though these queries read what they measure, each with the reason.
pub(super) fn of_absent_services<'a>(setup: &Setup<'_>, queries: impl Iterator<Item = &'a Query>) -> Vec<Unmeasured> {
    let (present, read) = (setup.settings.services(), Vec::from_iter(queries.flat_map(inputs)));
    let present = Vec::from_iter(SERVICES.iter().filter(|spec| present.iter().any(|name| name == spec.name)));
    // A service can have two names.
    let absent = SERVICES.iter().filter(|spec| present.iter().all(|own| own.measures != spec.measures));
    let needed = absent.filter(|spec| read.iter().any(|name| is_among(name, spec.measures)));
    // The columns of the heap's blocks also serve for those of ROCm.
    let is_of_rocm = |spec: &crate::ServiceSpec| spec.name == "sysalloc" && rocm::wants_allocations(setup);
    let explained = needed.map(|spec| match (if is_of_rocm(spec) { rocm::SPEC.obstacle } else { spec.obstacle })() {
        // The recipe has warned of it at its start.
        Some(cause) => Unmeasured { attributes: spec.measures, cause, is_told: true },
        None if is_of_rocm(spec) => Unmeasured::new(spec.measures, "no allocation by ROCm was seen"),
        None => Unmeasured::new(spec.measures, format!("{} does not run the {} service", setup.channel, spec.name)),
    });
    explained.collect()
}

impl Gaps {
    fn add(&mut self, name: &str, cause: &str, is_whole: bool) {
        let position = self.0.iter().position(|gap| gap.cause == cause).unwrap_or_else(|| {
            self.0.push(Gap { names: Vec::new(), cause: cause.to_owned(), is_whole, ranks: 1, is_told: false });
            self.0.len() - 1
        });
        let gap = &mut self.0[position];
        if !gap.names.iter().any(|own| own == name) {
            gap.names.push(name.to_owned());
        }
    }

    /// Adds the results of a first query whose attributes no record `has`, as far as the `reasons` explain that.
    pub fn add_missing(&mut self, query: &Query, reasons: &[Unmeasured], has: impl Fn(&str) -> bool) {
        let explained =
            |name: &str| reasons.iter().find(|reason| is_among(name, reason.attributes)).filter(|_| !has(name));
        let mut missing =
            inputs(query).filter_map(|name| Some((name.as_str(), explained(name)?.cause.as_str()))).collect();
        spread(query, &mut missing);
        let is_given = |name: &&str| is_result(query, name) || query.selected.iter().any(|column| column.name == *name);
        missing.iter().filter(|(name, _)| is_given(name)).for_each(|(name, cause)| self.add(name, cause, true));
        for gap in &mut self.0 {
            gap.is_told = reasons.iter().any(|reason| reason.is_told && reason.cause == gap.cause);
        }
    }

    /// Takes out of a query's rows the quotients that are no numbers, and what a rule asks for.
    pub fn clean(&mut self, rows: Records, query: &Query, rule: Option<&Rule>, metadata: &Metadata) -> Records {
        let is_broken = |value: Value<'_>| matches!(value, Value::Double(number) if !number.is_finite());
        if rule.is_none() && !rows.iter().any(|row| row.values().any(|(_, value)| is_broken(value))) {
            return rows;
        }
        let name = |id: NodeId| metadata.attribute(id).name.as_str();
        let source = |id| query.aggregations.iter().find(|aggregation| aggregation.result == name(id));
        let (mut cleaned, mut copy, mut dropped) = (Records::default(), RecordBuf::default(), Vec::new());
        for row in rows.iter() {
            let measure = rule.and_then(|rule| row.values().find(|(id, _)| name(*id) == rule.result));
            let met = rule
                .filter(|rule| measure.and_then(|(_, value)| value.as_double()).is_some_and(|own| own > rule.limit));
            dropped.clear();
            dropped.extend(measure.map(|(id, _)| id));
            for (id, value) in row.values().filter(|(_, value)| met.is_some() || is_broken(*value)) {
                let Some(source) = source(id) else { continue };
                let cause = match met.filter(|rule| rule.drops(source)) {
                    Some(rule) => &rule.cause,
                    None if is_broken(value) && QUOTIENTS.contains(&source.operator.statistic) => "the divisor is 0",
                    None => continue,
                };
                self.add(name(id), cause, false);
                dropped.push(id);
            }
            // The row may have lacked some or all of them from the start.
            if let Some(rule) = met {
                let is_explained = |name| self.0.iter().any(|gap| gap.names.contains(name));
                let results = query.aggregations.iter().filter(|own| rule.drops(own) && !is_explained(&own.result));
                Vec::from_iter(results).iter().for_each(|own| self.add(&own.result, &rule.cause, false));
            }
            copy.assign(row, |id| !dropped.contains(&id));
            cleaned.push(copy.view());
        }
        cleaned
    }

    /// Adds those of other ranks.
    pub fn merge(&mut self, other: &Gaps) {
        /// A cause may name its host, and the sentences must not grow with the job.
        const MOST_CAUSES: usize = 32;
        for gap in &other.0 {
            let has_room = self.0.len() < MOST_CAUSES || self.0.iter().any(|own| own.cause == gap.cause);
            let cause = if has_room { &gap.cause } else { "of further causes" };
            let before = self.0.iter().find(|own| own.cause == cause).map_or(0, |own| own.ranks);
            gap.names.iter().for_each(|name| self.add(name, cause, gap.is_whole && has_room));
            self.0
                .iter_mut()
                .filter(|own| own.cause == cause)
                .for_each(|own| (own.ranks, own.is_told) = (before + gap.ranks, gap.is_told));
        }
    }

    /// A sentence for each gap that shows in the columns of the `last` query, in a report of so many ranks.
    /// `reads_groups` says that another query has come before it. With each is whether the user has heard its cause.
    pub fn sentences(&self, last: &Query, reads_groups: bool, ranks: u32) -> Vec<(String, bool)> {
        let sentence = |gap: &Gap| {
            let own = gap.names.iter().map(|name| (name.as_str(), gap.cause.as_str()));
            let mut missing: BTreeMap<_, _> = own.clone().collect();
            if reads_groups {
                spread(last, &mut missing);
                missing.extend(own.filter(|_| !gap.is_whole));
            }
            let shown = last.selected.iter().filter(|column| missing.contains_key(column.name.as_str()));
            let mut labels: Vec<_> = shown.map(|column| format!("\"{}\"", column.label())).collect();
            let (final_label, is_one) = (labels.pop()?, labels.is_empty());
            let subject = if is_one {
                format!("column {final_label}")
            } else {
                format!("columns {} and {final_label}", labels.join(", "))
            };
            let [is, lacks] = if is_one { ["is", "lacks"] } else { ["are", "lack"] };
            let state = match (gap.is_whole, gap.ranks < ranks) {
                (true, false) => format!("{is} empty"),
                (false, false) => format!("{is} empty in some rows"),
                (true, true) => format!("{lacks} {} of {ranks} ranks", gap.ranks),
                (false, true) => format!("{lacks} values in some rows"),
            };
            Some((format!("The {subject} {state}, because {}.", gap.cause.trim_end_matches('.')), gap.is_told))
        };
        self.0.iter().filter_map(sentence).collect()
    }
}

/// Adds the sentences to a report's globals.
pub(super) fn describe(sentences: &[(String, bool)], globals: &mut RecordBuf, metadata: &mut Metadata) {
    globals.nodes.extend(sentences.iter().fold(None, |parent, (sentence, _)| {
        let attribute =
            metadata.create_attribute(UNMEASURED, Type::String, Properties::GLOBAL | Properties::SKIP_EVENTS, &[]);
        Some(metadata.intern(Node { attribute, parent, value: sentence.as_str().into() }))
    }));
}
