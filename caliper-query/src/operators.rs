//! The functions of the language. Parsing, help and the names of results all come from these tables.

use std::ops::RangeInclusive;

/// What an aggregation computes for each group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`AGGREGATIONS` describes each")]
pub enum Statistic {
    Count,
    ScaledCount,
    Sum,
    Scale,
    Ratio,
    PercentTotal,
    Min,
    Max,
    Average,
    Any,
    Variance,
    ValueCount,
    MeanOver,
    Imbalance,
    MaxRatio,
    ArgMax,
    MinRank,
    MaxRank,
}

/// An operator of SELECT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operator {
    /// What it computes.
    pub statistic: Statistic,
    /// Whether a group also takes in the groups below it in the path.
    pub inclusive: bool,
    /// How the name of its result starts. These names are public: scripts and option specs rely on them.
    pub prefix: &'static str,
}

impl Operator {
    /// Whether only the formats that show hidden attributes have its result.
    pub fn is_hidden(self) -> bool {
        matches!(self.statistic, Statistic::MinRank | Statistic::MaxRank)
    }

    /// The name of the result, such as `sum#x` or `ratio#x/y`.
    pub fn result_name(self, inputs: &[impl AsRef<str>]) -> String {
        let inputs: Vec<_> = inputs.iter().map(AsRef::as_ref).collect();
        if inputs.is_empty() { self.prefix.to_owned() } else { format!("{}#{}", self.prefix, inputs.join("/")) }
    }
}

/// An operator of LET.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`COMPUTATIONS` describes each")]
pub enum Computation {
    Ratio,
    Scale,
    Truncate,
    First,
    Sum,
    Leaf,
}

/// How a function is called.
#[derive(Clone, Debug)]
pub struct Signature<T> {
    /// Its name in a query.
    pub name: &'static str,
    /// Its parameters, for people. Those in brackets are optional.
    pub parameters: &'static str,
    /// What it does.
    pub description: &'static str,
    /// Which function it is.
    pub meaning: T,
    /// How many attributes it takes.
    pub inputs: RangeInclusive<usize>,
    /// How many numbers follow them.
    pub factors: RangeInclusive<usize>,
}

type Arity = (&'static str, RangeInclusive<usize>, RangeInclusive<usize>);

const NOTHING: Arity = ("", 0..=0, 0..=0);
const FACTOR: Arity = ("factor", 0..=0, 1..=1);
const ONE: Arity = ("x", 1..=1, 0..=0);
const SCALED: Arity = ("x, factor", 1..=1, 1..=1);
const RATIO: Arity = ("x, y[, factor]", 2..=2, 0..=1);
const TWO: Arity = ("x, y", 2..=2, 0..=0);
const SEVERAL: Arity = ("x[, y, ...]", 1..=usize::MAX, 0..=0);

const fn function<T>(name: &'static str, arity: Arity, meaning: T, description: &'static str) -> Signature<T> {
    Signature { name, parameters: arity.0, description, meaning, inputs: arity.1, factors: arity.2 }
}

const fn own(statistic: Statistic, prefix: &'static str) -> Operator {
    Operator { statistic, inclusive: false, prefix }
}

const fn inclusive(statistic: Statistic, prefix: &'static str) -> Operator {
    Operator { statistic, inclusive: true, prefix }
}

/// The operators of SELECT and AGGREGATE.
#[rustfmt::skip]
pub static AGGREGATIONS: [Signature<Operator>; 24] = [
    function("count", NOTHING, own(Statistic::Count, "count"), "The number of records, or the sum of their own count"),
    function("scale_count", FACTOR, own(Statistic::ScaledCount, "scount"), "The number of records times a factor"),
    function("sum", ONE, own(Statistic::Sum, "sum"), "The sum"),
    function("scale", SCALED, own(Statistic::Scale, "scale"), "The sum times a factor"),
    function("ratio", RATIO, own(Statistic::Ratio, "ratio"), "The sum of x over the sum of y, times a factor"),
    function("percent_total", ONE, own(Statistic::PercentTotal, "percent_total"), "The group's share of the sum"),
    function("min", ONE, own(Statistic::Min, "min"), "The least value"),
    function("max", ONE, own(Statistic::Max, "max"), "The greatest value"),
    function("avg", ONE, own(Statistic::Average, "avg"), "The mean"),
    function("any", ONE, own(Statistic::Any, "any"), "The first value"),
    function("variance", ONE, own(Statistic::Variance, "variance"), "The population variance"),
    function("count_values", ONE, own(Statistic::ValueCount, "count_values"), "How many records have a number for x"),
    function("mean_over", TWO, own(Statistic::MeanOver, "mean_over"), "The sum of x over the greatest y"),
    function("imbalance", TWO, own(Statistic::Imbalance, "imbalance"), "The greatest x over mean_over(x, y)"),
    function("max_ratio", TWO, own(Statistic::MaxRatio, "max_ratio"), "The greatest x over the greatest y"),
    function("argmax", TWO, own(Statistic::ArgMax, "argmax"), "The y of the record with the greatest x"),
    function("min_rank", ONE, own(Statistic::MinRank, "min.rank"), "Across ranks: that with the least x, as a hidden attribute"),
    function("max_rank", ONE, own(Statistic::MaxRank, "max.rank"), "The same for the greatest x. The page names both"),
    function("inclusive_sum", ONE, inclusive(Statistic::Sum, "inclusive"), "sum, with the regions inside"),
    function("inclusive_scale", SCALED, inclusive(Statistic::Scale, "iscale"), "scale, with the regions inside"),
    function("inclusive_ratio", RATIO, inclusive(Statistic::Ratio, "iratio"), "ratio, with the regions inside"),
    function("inclusive_percent_total", ONE, inclusive(Statistic::PercentTotal, "ipercent_total"),
        "percent_total, with the regions inside"),
    function("inclusive_min", ONE, inclusive(Statistic::Min, "imin"), "min, with the regions inside"),
    function("inclusive_max", ONE, inclusive(Statistic::Max, "imax"), "max, with the regions inside"),
];

/// The operators of LET.
#[rustfmt::skip]
pub static COMPUTATIONS: [Signature<Computation>; 6] = [
    function("scale", SCALED, Computation::Scale, "x times a factor"),
    function("ratio", RATIO, Computation::Ratio, "x over y, times a factor; nothing where y is 0"),
    function("truncate", ("x[, step]", 1..=1, 0..=1), Computation::Truncate, "x rounded toward 0 to a multiple of step"),
    function("first", SEVERAL, Computation::First, "The first of these that the record has"),
    function("sum", SEVERAL, Computation::Sum, "The sum of those of these that the record has"),
    function("leaf", ("[x]", 0..=1, 0..=0), Computation::Leaf, "The innermost value of x, or of the path"),
];
