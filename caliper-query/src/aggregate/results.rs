//! Which cells an operator needs, and how its result follows from them.

use std::cmp::Ordering;

use caliper_format::{Type, Value};

use super::cell::{Cell, Chosen, Moments, SHORT, Sum};
use crate::{Aggregation, RANK_NUMBER, Statistic};

/// What a record adds to a cell.
#[derive(Clone, Debug)]
pub(super) enum Term<Name> {
    Value(Name),
    /// 1, if the record has this.
    OneIf(Name),
    One,
    /// The two as [`add_ranked`] joins them.
    Ranked(Name, Name),
    /// A value. A record that is itself a result has their count as the partial, and these two as their sum and variance.
    Spread(Name, [Name; 2]),
}

/// One cell of each group.
#[derive(Clone, Debug)]
pub(super) struct Need {
    pub blank: Cell,
    pub term: Term<String>,
    /// What a record that is itself a result adds instead, such as `sum#x` to the sum of `x`.
    pub partial: Option<String>,
    pub inclusive: bool,
}

/// Gives a cell a number and a value, joined into bytes that compare as the numbers do, and then the other way round from
/// the values. The type has a low bit that says whether the value's bits fit in four bytes, as a rank's do. The cell then
/// allocates nothing.
#[inline]
pub(super) fn add_ranked(number: Value<'_>, value: Value<'_>, cell: &mut Cell) {
    let Some(bits) = number.as_double().filter(|number| !number.is_nan()).map(f64::to_bits) else { return };
    let (order, (value_type, bits, bytes)) = (if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }, value.parts());
    let (order, value_type) = (order.to_be_bytes(), (value_type as u8) << 1);
    match u32::try_from(bits) {
        Ok(bits) if !matches!(value, Value::String(_) | Value::Usr(_)) => {
            let mut joined = [value_type | 1; SHORT];
            joined[..8].copy_from_slice(&order);
            joined[9..].copy_from_slice(&(!bits).to_be_bytes());
            cell.add(Value::Usr(&joined));
        }
        _ => cell.add(Value::Usr(&[&order[..], &[value_type], &(!bits).to_be_bytes(), bytes].concat())),
    }
}

fn value_in(ranked: Value<'_>) -> Option<Value<'_>> {
    let (&tag, rest) = ranked.parts().2.get(8..)?.split_first()?;
    let (bits, bytes) = match tag & 1 {
        0 => rest.split_first_chunk().map(|(&bits, bytes)| (!u64::from_be_bytes(bits), bytes))?,
        _ => rest.split_first_chunk().map(|(&bits, bytes)| (u64::from(!u32::from_be_bytes(bits)), bytes))?,
    };
    Some(Value::from_parts(Type::from_number((tag >> 1).into())?, bits, bytes))
}

pub(super) fn needs(aggregation: &Aggregation) -> Vec<Need> {
    let (inputs, operator) = (&aggregation.inputs, aggregation.operator);
    let need = |blank, term, partial| Need { blank, term, partial, inclusive: operator.inclusive };
    let sum = || Cell::Sum(Sum::default());
    let value = |position: usize| Term::Value(inputs[position].clone());
    let own_result = || (!operator.inclusive).then(|| operator.result_name(inputs));
    // The terms of `output_names`. An inclusive one has the groups below it already.
    let partial_sum = |prefix: &str, position: usize| {
        need(sum(), value(position), (!operator.inclusive).then(|| format!("{prefix}#{}", inputs[position])))
    };
    let chosen = |wins| vec![need(Cell::Chosen(Chosen::Nothing(wins)), value(0), own_result())];
    let greatest = |term| need(Cell::Chosen(Chosen::Nothing(Some(Ordering::Greater))), term, None);
    let of_rank = || Term::Ranked(inputs[0].clone(), RANK_NUMBER.to_owned());
    match operator.statistic {
        Statistic::Count => vec![need(sum(), Term::One, own_result())],
        Statistic::ScaledCount => vec![need(sum(), Term::One, Some(format!("scount#{}", aggregation.factor)))],
        Statistic::Sum => vec![need(sum(), value(0), own_result())],
        Statistic::Scale => vec![partial_sum("scsum", 0)],
        Statistic::Ratio => vec![partial_sum("sr.sum", 0), partial_sum("sr.sum", 1)],
        Statistic::PercentTotal => {
            let part = need(sum(), value(0), Some(output_names(aggregation).swap_remove(0)));
            vec![Need { inclusive: false, ..part.clone() }, part]
        }
        Statistic::Min => chosen(Some(Ordering::Less)),
        Statistic::Max => chosen(Some(Ordering::Greater)),
        Statistic::Any => chosen(None),
        Statistic::Average => vec![
            need(sum(), value(0), Some(format!("avg.sum#{}", inputs[0]))),
            need(sum(), Term::OneIf(inputs[0].clone()), Some(format!("avg.count#{}", inputs[0]))),
        ],
        Statistic::Variance => {
            let [count, total] = ["var.count", "var.sum"].map(|prefix| format!("{prefix}#{}", inputs[0]));
            let spread = Term::Spread(inputs[0].clone(), [total, operator.result_name(inputs)]);
            vec![need(Cell::Moments(Box::default()), spread, Some(count))]
        }
        Statistic::ValueCount => vec![need(sum(), Term::OneIf(inputs[0].clone()), None)],
        Statistic::MeanOver => vec![need(sum(), value(0), None), greatest(value(1))],
        Statistic::Imbalance => vec![need(sum(), value(0), None), greatest(value(1)), greatest(value(0))],
        Statistic::MaxRatio => vec![greatest(value(0)), greatest(value(1))],
        Statistic::ArgMax => vec![greatest(Term::Ranked(inputs[0].clone(), inputs[1].clone()))],
        Statistic::MinRank => vec![need(Cell::Chosen(Chosen::Nothing(Some(Ordering::Less))), of_rank(), None)],
        Statistic::MaxRank => vec![greatest(of_rank())],
    }
}

/// The names of what an aggregation adds to a group's record: its result, among the terms that Caliper writes with it.
pub(super) fn output_names(aggregation: &Aggregation) -> Vec<String> {
    let marker = if aggregation.operator.inclusive { "i" } else { "" };
    let term = |prefix: &str, position: usize| format!("{marker}{prefix}#{}", aggregation.inputs[position]);
    let result = aggregation.result.clone();
    match aggregation.operator.statistic {
        Statistic::ScaledCount => vec![format!("scount#{}", aggregation.factor), result],
        Statistic::Scale => vec![term("scsum", 0), result],
        Statistic::Ratio => vec![term("sr.sum", 0), term("sr.sum", 1), result],
        Statistic::PercentTotal => vec![term("pct.sum", 0), result],
        Statistic::Average => vec![result, term("avg.sum", 0), term("avg.count", 0)],
        Statistic::Variance => vec![result, term("var.sum", 0), term("var.sqsum", 0), term("var.count", 0)],
        _ => vec![result],
    }
}

/// The values for [`output_names`]. `total` is the sum of the first cell over all groups.
#[inline(always)]
pub(super) fn outputs<'a>(
    aggregation: &Aggregation,
    cells: &'a [Cell],
    total: f64,
    overflowed: &mut bool,
) -> [Option<Value<'a>>; 4] {
    let term = |position: usize| cells[position].value(&mut false);
    let number = |position: usize| cells[position].double();
    let quotient = || number(0).zip(number(1)).map(|(x, y)| Value::Double(aggregation.factor * x / y));
    match (aggregation.operator.statistic, &cells[0]) {
        (Statistic::ScaledCount | Statistic::Scale, _) => {
            [term(0), number(0).map(|sum| Value::Double(sum * aggregation.factor)), None, None]
        }
        (Statistic::Ratio, _) => [term(0), term(1), quotient(), None],
        (Statistic::PercentTotal, _) if total > 0.0 => {
            [term(0), number(1).map(|sum| Value::Double(100.0 * sum / total)), None, None]
        }
        (Statistic::PercentTotal, _) => [None; 4],
        (Statistic::Average, _) => [quotient(), term(0), term(1), None],
        (Statistic::MeanOver | Statistic::MaxRatio, _) => [quotient(), None, None, None],
        (Statistic::Imbalance, _) => {
            let mean = quotient().and_then(Value::as_double).filter(|mean| *mean != 0.0);
            [number(2).zip(mean).map(|(greatest, mean)| Value::Double(greatest / mean)), None, None, None]
        }
        (Statistic::ArgMax | Statistic::MinRank | Statistic::MaxRank, _) => {
            [term(0).and_then(value_in), None, None, None]
        }
        (_, Cell::Moments(moments)) if moments.count > 0 => {
            let Moments { count, mean, deviations } = **moments;
            let sum = mean * count as f64;
            [term(0), Some(sum.into()), Some((deviations + mean * sum).into()), Some(count.into())]
        }
        _ => [cells[0].value(overflowed), None, None, None],
    }
}
