//! Tells change from noise.
//!
//! Each region gets Student's t-test on the logarithms of its values, since the noise of a time grows with the time. The
//! procedure of Benjamini and Hochberg then allows for the number of regions.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// The share of false alarms among all alarms, on average. If nothing has changed, it is the probability of any alarm.
pub(super) const FALSE_ALARMS: f64 = 0.05;

/// The probability of so great a difference between two sets of runs if nothing has changed.
/// One set must have two runs.
pub(super) fn p_value(sides: [&[f64]; 2]) -> f64 {
    let is_positive = sides.iter().flat_map(|runs| runs.iter()).all(|value| *value > 0.0);
    let [(base, base_spread), (new, new_spread)] = sides.map(|runs| {
        let values = || runs.iter().map(|value| if is_positive { value.ln() } else { *value });
        let mean = values().mean();
        (mean, values().map(|value| (value - mean).powi(2)).sum::<f64>())
    });
    let [first, second] = sides.map(|runs| runs.len() as f64);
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

    #[test]
    fn the_p_value_is_that_of_the_tables() {
        // With 4 degrees of freedom, 2.776 leaves 5% in both tails.
        let shift = 2.776_f64 * (2.0_f64 / 3.0).sqrt();
        let [base, new] = [0.0, shift].map(|mean| [-1.0, 0.0, 1.0].map(|distance: f64| (mean + distance).exp()));
        assert!((p_value([&base, &new]) - 0.05).abs() < 1e-4);
        assert_eq!([p_value([&[2.0, 2.0], &[2.0]]), p_value([&[0.0, 0.0], &[3.0]])], [1.0, 0.0]);
    }

    #[test]
    fn more_changes_let_greater_p_values_count() {
        assert_eq!(threshold(vec![0.9, 0.02, 0.5, 0.6]), 0.0125);
        assert_eq!(threshold(vec![0.9, 0.02, 0.024, 0.6]), 0.025);
    }
}
