//! The regions, and the numbers that have no section of their own.

use caliper_format::measure::Measure;

use super::columns::{Column, Columns, combined};
use super::functions::by_time;
use super::places::{Places, depth_first};
use super::{Metric, Named, Region, RegionTime};
use crate::{Kind, Profile, rounded};

fn known(number: f64) -> Option<f64> {
    number.is_finite().then(|| rounded(number, 0.0))
}

/// `time` is the column that has their times. Siblings come by their totals.
pub(super) fn regions(places: &Places, profile: &Profile, columns: &Columns, time: Option<&Column>) -> Vec<Region> {
    let is_region = |&frame: &usize| places.frames[frame].kind == Kind::Region;
    let mut listed = Vec::from_iter(profile.origins[1..].iter().copied().filter(is_region));
    let (own, totals) = time.map(|time| (time.by_region(places), time.totals(places))).unwrap_or_default();
    let of = |values: &[f64], frame: usize| values.get(frame).copied().and_then(known);
    listed.sort_by(|&one, &other| of(&totals, other).unwrap_or(0.0).total_cmp(&of(&totals, one).unwrap_or(0.0)));
    let mut greatest = vec![f64::NAN; places.all.len()];
    if let Some(spread) = profile.spread.as_ref().filter(|_| columns.time.is_some() && columns.marked.is_none()) {
        profile.origins.iter().zip(&spread.greatest).for_each(|(&frame, &total)| greatest[frame] = total);
    }
    let calls = columns.calls.as_ref().map(|calls| calls.by_region(places)).unwrap_or_default();
    let shown =
        |other: &Column| if other.combine == "inclusive" { other.totals(places) } else { other.by_region(places) };
    let others = Vec::from_iter(columns.others.iter().map(|other| (&other.title, shown(other))));
    let region = |(frame, depth): (usize, usize)| Region {
        name: places.frames[frame].name.clone(),
        depth,
        own: of(&own, frame),
        total: of(&totals, frame),
        greatest_total: of(&greatest, frame).or_else(|| columns.of_ranks.get(&frame)?.greatest_total),
        calls: of(&calls, frame),
        efficiency: columns.of_ranks.get(&frame).map(|own| own.efficiency).unwrap_or_default(),
        slowest_host: columns.of_ranks.get(&frame).and_then(|own| own.slowest_host.clone()),
        metrics: others.iter().filter_map(|(title, values)| Some((title.to_string(), of(values, frame)?))).collect(),
    };
    depth_first(&listed, |frame| places.all[places.frames[frame].parent].region).into_iter().map(region).collect()
}

/// `is_whole` if the input has the time outside all regions.
pub(super) fn region_time(places: &Places, time: &Column, sampled: bool, is_whole: bool) -> Option<RegionTime> {
    let own = time.by_region(places);
    let inside = known(own[1..].iter().fold(f64::NAN, |sum, own| combined("sum", sum, *own)))?;
    Some(RegionTime { sampled, inside, outside: known(own[0]).filter(|_| is_whole) })
}

pub(super) fn kernels(places: &Places, columns: &Columns) -> Vec<Named> {
    let quantities = ["cupti.activity.duration", "rocm.activity.duration", "t.gpu.c", "t.gpu.r"];
    let column = columns.find(&quantities).map(|number| &columns.others[number]);
    let seconds =
        column.filter(|column| column.unit.as_deref() == Some(Measure::SECONDS)).map_or(&[][..], |time| &time.own);
    let kernels = places.frames.iter().zip(seconds).filter(|(frame, _)| frame.kind == Kind::Kernel);
    by_time(kernels.map(|(frame, seconds)| (frame.name.as_str(), *seconds)))
}

pub(super) fn metrics(places: &Places, columns: &Columns) -> Vec<Metric> {
    let metric = |column: &Column| {
        let values = column.by_region(places).into_iter().enumerate().filter(|(_, value)| value.is_finite());
        let (region, greatest) = values.rev().max_by(|one, other| one.1.total_cmp(&other.1))?;
        let meaning = column.meaning.trim_start_matches("own").trim_start_matches("inclusive");
        Some(Metric {
            name: column.title.clone(),
            unit: column.unit.clone(),
            meaning: meaning.trim_start_matches(", ").to_owned(),
            value: known(column.totals(places)[0]),
            greatest_in: places.path(region),
            greatest: rounded(greatest, 0.0),
        })
    };
    columns.others.iter().filter_map(metric).collect()
}
