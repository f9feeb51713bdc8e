//! A query as data. Build one directly where names come from users: they need no quoting here.

use crate::{Computation, Format, Operator};

/// The name that stands for all nested attributes together.
pub const PATH: &str = "path";

/// In GROUP BY, the name that stands for every attribute but metrics and the results of aggregating.
pub const CONTEXT: &str = "prop:context";

/// Among the attributes of a tree's path, the name that asks for the rows without a path too.
pub const OUTSIDE: &str = "prop:outside";

/// In a report across ranks, the attribute that says which rank a record is from.
pub const RANK_NUMBER: &str = "rank.number";

/// What stands for the path of a row that has none.
pub const NO_REGION: &str = "(no region)";

/// The limits of [`Query::check_size`].
const MOST_OPERATORS: usize = 1000;
const MOST_SORT_KEYS: usize = 100;
const MOST_NAMES: usize = 5000;

/// What to compute, keep, aggregate and print.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Query {
    /// LET, in order.
    pub lets: Vec<Let>,
    /// WHERE: a record must meet them all.
    pub conditions: Vec<Condition>,
    /// The operators of SELECT and AGGREGATE. Without any, records pass through one by one.
    pub aggregations: Vec<Aggregation>,
    /// GROUP BY. Without it, the key is all that a record has in the tree.
    pub group_by: Option<Vec<String>>,
    /// The columns that SELECT names.
    pub selected: Vec<Selected>,
    /// `SELECT *`.
    pub select_all: bool,
    /// Attributes to leave out of the columns that are not named.
    pub excluded: Vec<String>,
    /// Whether the columns that are not named include global attributes.
    pub shows_globals: bool,
    /// ORDER BY. As in Caliper, each key sorts the result of those before it, so the last one weighs most.
    pub order: Vec<Order>,
    /// LIMIT.
    pub limit: Option<usize>,
    /// Whether its records are the groups of each rank, and its groups are of all ranks.
    pub joins_ranks: bool,
    /// FORMAT. Without it, the output is `.cali`.
    pub format: Option<Format>,
    /// A message for each part of its text that was wrong, and has cost only itself.
    pub warnings: Vec<String>,
}

/// `target = computation(inputs, factor) IF condition`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub struct Let {
    pub target: String,
    pub computation: Computation,
    pub inputs: Vec<String>,
    pub factor: f64,
    pub condition: Option<Condition>,
}

/// `NOT name comparison value`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub struct Condition {
    pub negated: bool,
    pub name: String,
    pub comparison: Comparison,
    pub value: String,
}

/// What a condition asks of an attribute's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Comparison {
    Exists,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// `operator(inputs, factor)`, which gives the attribute `result`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub struct Aggregation {
    pub operator: Operator,
    pub inputs: Vec<String>,
    pub factor: f64,
    pub result: String,
}

/// `name AS alias UNIT unit`. For an aggregation, the name is that of its result.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub struct Selected {
    pub name: String,
    pub alias: Option<String>,
    pub unit: Option<String>,
}

/// `name DESC`.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub struct Order {
    pub name: String,
    pub descending: bool,
}

impl Selected {
    /// The column's heading.
    pub fn label(&self) -> &str {
        self.alias.as_deref().unwrap_or(&self.name)
    }
}

impl Query {
    /// Adds an aggregation unless the query has it, and returns the name of its result.
    ///
    /// Two that differ only in their factor would share a name, so the later one gets a number.
    pub fn aggregate(&mut self, mut aggregation: Aggregation) -> String {
        let same = |other: &&Aggregation| {
            (other.operator, &other.inputs, other.factor)
                == (aggregation.operator, &aggregation.inputs, aggregation.factor)
        };
        if let Some(existing) = self.aggregations.iter().find(same) {
            return existing.result.clone();
        }
        if self.is_result(&aggregation.result) {
            aggregation.result = format!("{}#{}", aggregation.result, self.aggregations.len() + 1);
        }
        self.aggregations.push(aggregation);
        self.aggregations[self.aggregations.len() - 1].result.clone()
    }

    /// Fails if there are too many of anything. Each record, group and node costs time or memory for each of them.
    pub fn check_size(&self) -> Result<(), String> {
        let of_format = self.format.as_ref().map_or(0, |format| format.attributes().len());
        let names = self.selected.len()
            + self.excluded.len()
            + self.conditions.len()
            + self.group_by.as_ref().map_or(0, Vec::len)
            + self.lets.iter().map(|computed| computed.inputs.len()).sum::<usize>()
            + of_format;
        let counts = [
            (self.lets.len() + self.aggregations.len(), MOST_OPERATORS, "operators"),
            (self.order.len(), MOST_SORT_KEYS, "keys to sort by"),
            (names, MOST_NAMES, "columns, conditions and other names"),
        ];
        match counts.into_iter().find(|(count, most, _)| count > most) {
            Some((_, most, what)) => Err(format!("the query has more than {most} {what}")),
            None => Ok(()),
        }
    }

    pub(crate) fn is_result(&self, name: &str) -> bool {
        self.aggregations.iter().any(|aggregation| aggregation.result == name)
    }

    pub(crate) fn is_computed(&self, name: &str) -> bool {
        self.lets.iter().any(|computed| computed.target == name)
    }

    /// The attributes that it reads by name, and [`PATH`] if it needs the regions.
    pub fn inputs(&self) -> Vec<String> {
        let conditions =
            self.conditions.iter().chain(self.lets.iter().filter_map(|computed| computed.condition.as_ref()));
        let named = (self.group_by.iter().flatten())
            .chain(conditions.map(|condition| &condition.name))
            .chain(self.selected.iter().map(|selected| &selected.name))
            .chain(self.lets.iter().flat_map(|computed| &computed.inputs))
            .chain(self.aggregations.iter().flat_map(|aggregation| &aggregation.inputs))
            .chain(self.format.iter().flat_map(|format| format.attributes()));
        let has_own_path = self.format.as_ref().is_some_and(|format| format.path().is_some());
        let implies_path = !has_own_path && ["tree", "folded", "html"].iter().any(|name| self.has_format(name))
            || self.aggregations.iter().any(|aggregation| aggregation.operator.inclusive)
            || self.lets.iter().any(|computed| computed.inputs.is_empty());
        named.cloned().chain(implies_path.then(|| PATH.to_owned())).collect()
    }

    /// Whether WHERE asks for some of the ranks.
    pub fn chooses_ranks(&self) -> bool {
        self.conditions.iter().any(|condition| condition.name == "mpi.rank")
    }

    /// Whether FORMAT names this one.
    pub fn has_format(&self, name: &str) -> bool {
        self.format.as_ref().is_some_and(|format| format.spec.name == name)
    }

    /// Whether it shows the attributes that SELECT does not name.
    pub fn selects_everything(&self) -> bool {
        self.select_all || self.selected.is_empty()
    }

    pub(crate) fn selection(&self, name: &str) -> Option<&Selected> {
        self.selected.iter().rfind(|selected| selected.name == name)
    }

    /// The same query with each use of one of its own aliases replaced by the name behind it.
    pub(crate) fn with_aliases_resolved(&self) -> Query {
        let behind = |name: &str| {
            let aliased = self.selected.iter().find(|selected| selected.alias.as_deref() == Some(name));
            aliased.filter(|_| self.selection(name).is_none()).map(|selected| selected.name.clone())
        };
        let mut query = self.clone();
        for order in &mut query.order {
            order.name = behind(&order.name).unwrap_or_else(|| order.name.clone());
        }
        // These are read before anything is aggregated, so `sum(time) as time` leaves them alone.
        let inputs = query.conditions.iter_mut().map(|condition| &mut condition.name);
        let arguments = query.aggregations.iter_mut().flat_map(|aggregation| &mut aggregation.inputs);
        for name in inputs.chain(arguments).chain(query.group_by.iter_mut().flatten()) {
            if let Some(source) = behind(name).filter(|source| !self.is_result(source) && !self.is_computed(name)) {
                *name = source;
            }
        }
        query
    }
}
