//! One metric's numbers for each region.

use hashbrown::HashMap;

use crate::format::metric::{Merging, Metric};

#[derive(Debug)]
pub(super) struct Column {
    pub name: String,
    pub title: String,
    pub unit: Option<String>,
    /// What turns a time into seconds.
    pub seconds: Option<f64>,
    pub merging: Merging,
    /// By region: what its rows have merged to, and their weight.
    pub values: Vec<(f64, f64)>,
    /// By rank and region, if it may be the metric.
    pub of_ranks: Option<HashMap<(i64, usize), f64>>,
}

impl Column {
    /// The `weight` of a mean is how many ranks it is of.
    pub fn add(&mut self, region: usize, rank: Option<i64>, value: f64, weight: f64) {
        self.values.resize(self.values.len().max(region + 1), (0.0, 0.0));
        let (known, count) = &mut self.values[region];
        *known = match self.merging {
            Merging::Least if *count > 0.0 => known.min(value),
            Merging::Greatest if *count > 0.0 => known.max(value),
            _ => *known + value * weight,
        };
        *count += weight;
        if let Some((of_ranks, rank)) = self.of_ranks.as_mut().zip(rank) {
            *of_ranks.entry((rank, region)).or_default() += value;
        }
    }

    /// For a mean over ranks: how many there are in all, given how many were `outside` all regions.
    pub fn ranks(&self, outside: &HashMap<String, f64>) -> Option<f64> {
        let least = outside.get(&Metric(&self.name).count_of_ranks()?).copied().unwrap_or(0.0);
        Some(self.values.iter().fold(least, |most, (_, count)| most.max(*count)))
    }

    /// A mean is of all `ranks`, if they are given: one that was not in a region counts as 0 there.
    pub fn merged(&self, regions: usize, ranks: Option<f64>) -> Vec<f64> {
        let value = |&(value, count): &(f64, f64)| {
            if self.merging == Merging::Mean { value / ranks.unwrap_or(count) } else { value }
        };
        (0..regions)
            .map(|region| self.values.get(region).filter(|(_, count)| *count > 0.0).map_or(f64::NAN, value))
            .collect()
    }
}
