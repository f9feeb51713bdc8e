//! A profile's metrics, by the profiler's numbers of frames, and what each is to a report.

use caliper_format::measure::Measure;
use hashbrown::HashMap;

use super::places::Places;
use crate::overview::names::{region, sample};
use crate::profile::combine;
use crate::ranks::Efficiency;
use crate::{Kind, Profile, rounded};

/// One metric. NaN is no value.
#[derive(Debug)]
pub(super) struct Column {
    pub title: String,
    pub unit: Option<String>,
    pub meaning: String,
    /// As [`crate::Column::combine`].
    pub combine: &'static str,
    pub quantity: String,
    sums_ranks: bool,
    /// By frame. Those that add up are without the frames inside.
    pub own: Vec<f64>,
}

/// Two numbers as one, either of which may be missing.
pub(super) fn combined(how: &str, one: f64, other: f64) -> f64 {
    match how {
        "greatest" => one.max(other),
        "least" => one.min(other),
        "none" => one,
        _ if one.is_nan() => other,
        _ if other.is_nan() => one,
        _ => one + other,
    }
}

impl Column {
    pub fn adds_up(&self) -> bool {
        matches!(self.combine, "sum" | "inclusive")
    }

    /// By frame: a region's value with its functions and kernels. Number 0 has what lies outside all regions.
    pub fn by_region(&self, places: &Places) -> Vec<f64> {
        let mut values = self.own.clone();
        for (frame, place) in places.all.iter().enumerate().filter(|(frame, place)| place.region != *frame) {
            let inner = std::mem::replace(&mut values[frame], f64::NAN);
            let is_whole = places.frames[frame].kind == Kind::Outside && values[0].is_nan();
            values[place.region] = if is_whole { inner } else { combined(self.combine, values[place.region], inner) };
        }
        values
    }

    /// By frame, with all inside it.
    pub fn totals(&self, places: &Places) -> Vec<f64> {
        let mut totals = self.own.clone();
        for (frame, inner) in places.frames.iter().enumerate().skip(1).rev() {
            totals[inner.parent] = combined(self.combine, totals[inner.parent], totals[frame]);
        }
        totals
    }
}

/// What is known of a region's ranks.
#[derive(Clone, Debug, Default)]
pub(super) struct OfRanks {
    pub efficiency: Efficiency,
    pub slowest_host: Option<String>,
    pub greatest_total: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct Columns {
    /// The time of the frames, from samples or the clock.
    pub time: Option<Column>,
    /// That of the regions by the clock, where the former is from samples.
    pub marked: Option<Column>,
    pub calls: Option<Column>,
    pub others: Vec<Column>,
    /// By frame.
    pub of_ranks: HashMap<usize, OfRanks>,
}

impl Columns {
    /// `meaning` is that of the main metric.
    pub fn of(profile: &Profile, meaning: String, frame_count: usize) -> Columns {
        let spread = |values: &[f64]| {
            let mut all = vec![f64::NAN; frame_count];
            profile.origins.iter().zip(values).skip(1).for_each(|(&frame, &value)| all[frame] = value);
            all
        };
        let seconds = |is_time: bool| is_time.then(|| Measure::SECONDS.to_owned());
        let headline = &profile.headline;
        let main = Column {
            title: headline.title.clone(),
            unit: seconds(headline.is_time).or(headline.unit.clone()),
            meaning,
            combine: combine(headline.combining, false),
            quantity: headline.quantity.clone(),
            sums_ranks: headline.sums_ranks,
            own: spread(if headline.combining.is_additive() { &profile.own } else { &profile.total }),
        };
        let others = profile.others.iter().map(|column| {
            let mut own = column.values.clone();
            if column.combine == "inclusive" {
                let inner = profile.frames.iter().zip(&column.values).skip(1).filter(|(_, total)| !total.is_nan());
                inner.for_each(|(frame, total)| own[frame.parent] -= total);
                own.iter_mut().zip(&column.values).for_each(|(own, total)| *own = rounded(*own, *total));
            }
            Column {
                title: column.title.clone(),
                unit: seconds(column.is_time).or(column.unit.clone()),
                meaning: column.meaning.clone(),
                combine: column.combine,
                quantity: column.quantity.clone(),
                sums_ranks: column.sums_ranks,
                own: spread(&own),
            }
        });
        let (time, main) = if headline.is_region_time { (Some(main), None) } else { (None, Some(main)) };
        let mut columns = Columns { time, others: main.into_iter().chain(others).collect(), ..Columns::default() };
        columns.marked = columns.take(&[Measure::MARKED_TIME]);
        columns.calls = columns.take(&[region::CALLS, "rc.count"]);
        columns.take(&[sample::CPU]);
        // The least, the greatest and the sum over ranks say little beside the mean.
        let means = Vec::from_iter(columns.others.iter().map(|column| columns.find(&[&column.quantity])));
        let mut are_kept = means.into_iter().enumerate().map(|(number, mean)| mean.is_none_or(|mean| mean == number));
        columns.others.retain(|_| are_kept.next() == Some(true));
        columns
    }

    /// The mean over ranks of one of these quantities, or else its sum.
    pub fn find(&self, quantities: &[&str]) -> Option<usize> {
        let fits = |(_, column): &(usize, &Column)| column.adds_up() && quantities.contains(&column.quantity.as_str());
        self.others
            .iter()
            .enumerate()
            .filter(fits)
            .min_by_key(|(_, column)| column.sums_ranks)
            .map(|(number, _)| number)
    }

    /// The same, and removes all other figures of them.
    pub fn take(&mut self, quantities: &[&str]) -> Option<Column> {
        let found = self.others.remove(self.find(quantities)?);
        self.others.retain(|column| !quantities.contains(&column.quantity.as_str()));
        Some(found)
    }
}
