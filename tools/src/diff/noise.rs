//! Tells change from noise.
//!
//! Each region gets Student's t-test on the logarithms of its values, since the noise of a time grows with the time. The
//! procedure of Benjamini and Hochberg then allows for the number of regions.

use caliper_query::Moments;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of false alarms among all alarms, on average. If nothing has changed, it is the probability of any alarm.
pub(super) const FALSE_ALARMS: f64 = 0.05;

/// What the test needs of a region's values in some runs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    sum: f64,
    values: Moments,
    /// Of those that are positive.
    logarithms: Moments,
}

impl Sample {
    pub fn add(&mut self, value: f64) {
        self.sum += value;
        self.values.add(value, 1);
        self.logarithms.add(value.ln(), u64::from(value > 0.0));
    }

    /// Over so many runs, of which those that were not added count as 0, unless that is all of them.
    pub fn mean(&self, runs: usize) -> Option<f64> {
        (self.values.count > 0).then(|| self.sum / runs as f64)
    }
}

/// The probability of so great a difference between two sets of runs if nothing has changed. Runs that a sample lacks
/// count as 0. One set must have two runs.
pub(super) fn p_value(samples: [Sample; 2], runs: [usize; 2]) -> f64 {
    let is_positive = [0, 1].iter().all(|&side| samples[side].logarithms.count == runs[side] as u64);
    let [(base, base_spread), (new, new_spread)] = [0, 1].map(|side| {
        let mut moments = if is_positive { samples[side].logarithms } else { samples[side].values };
        moments.add(0.0, runs[side] as u64 - moments.count);
        (moments.mean, moments.deviations)
    });
    let [first, second] = runs.map(|runs| runs as f64);
    let freedom = first + second - 2.0;
    let error = ((base_spread + new_spread) / freedom * (first.recip() + second.recip())).sqrt();
    match (new - base).abs() / error {
        score if score.is_finite() => StudentsT::new(0.0, 1.0, freedom).map_or(1.0, |scores| 2.0 * scores.sf(score)),
        score => f64::from(score.is_nan()),
    }
}

/// The greatest p-value that counts as a change, among these.
pub(super) fn threshold(mut p_values: Vec<f64>) -> f64 {
    p_values.sort_by(f64::total_cmp);
    let step = FALSE_ALARMS / p_values.len() as f64;
    let passed = (1..=p_values.len()).rev().find(|&rank| p_values[rank - 1] <= rank as f64 * step);
    passed.unwrap_or(1) as f64 * step
}

#[cfg(test)]
mod tests {
    use super::*;

    fn p_value(sides: [&[f64]; 2]) -> f64 {
        let samples = sides.map(|values| {
            let mut sample = Sample::default();
            values.iter().filter(|value| **value != 0.0).for_each(|value| sample.add(*value));
            sample
        });
        super::p_value(samples, sides.map(<[f64]>::len))
    }

    #[test]
    fn the_p_value_is_that_of_the_tables() {
        // With 4 degrees of freedom, 2.776 leaves 5% in both tails.
        let shift = 2.776_f64 * (2.0_f64 / 3.0).sqrt();
        let [base, new] = [0.0, shift].map(|mean| [-1.0, 0.0, 1.0].map(|distance: f64| (mean + distance).exp()));
        assert!((p_value([&base, &new]) - 0.05).abs() < 1e-4);
        // A run that lacks the region counts as 0, and then the values themselves are compared.
        assert!((p_value([&[0.0, 1.0, 2.0], &[shift, 1.0 + shift, 2.0 + shift]]) - 0.05).abs() < 1e-4);
        assert_eq!([p_value([&[2.0, 2.0], &[2.0]]), p_value([&[0.0, 0.0], &[3.0]])], [1.0, 0.0]);
    }

    #[test]
    fn more_changes_let_greater_p_values_count() {
        assert_eq!(threshold(vec![0.9, 0.02, 0.5, 0.6]), 0.0125);
        assert_eq!(threshold(vec![0.9, 0.02, 0.024, 0.6]), 0.025);
    }
}
