//! Means with Student-t intervals.

use std::f64::consts::FRAC_PI_2;

/// The mean of `values`, and the half-width of its 95% interval if there are two or more.
pub(super) fn mean_and_interval(values: &[f64]) -> (Option<f64>, Option<f64>) {
    let Some(&first) = values.first() else { return (None, None) };
    let n = values.len() as f64;
    // Summing differences keeps the mean of equal values exact, and their interval zero.
    let mean = first + values.iter().map(|value| value - first).sum::<f64>() / n;
    let interval = (values.len() > 1).then(|| {
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0);
        critical_t(values.len() - 1) * (variance / n).sqrt()
    });
    (Some(mean), interval)
}

/// The `t` that Student's distribution exceeds in magnitude with probability 5%.
fn critical_t(degrees: usize) -> f64 {
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..60 {
        let angle = (low + high) / 2.0;
        *(if central_mass(angle, degrees) < 0.95 { &mut low } else { &mut high }) = angle;
    }
    (degrees as f64).sqrt() * libm::tan(low)
}

/// The probability that `|T| < √degrees · tan(angle)`. For whole degrees it is a finite series.
fn central_mass(angle: f64, degrees: usize) -> f64 {
    let (sin, cos) = libm::sincos(angle);
    let is_odd = degrees % 2 == 1;
    let (mut term, mut series) = (if is_odd { cos } else { 1.0 }, 0.0);
    for power in (degrees % 2..degrees - 1).step_by(2) {
        series += term;
        term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
    }
    if is_odd { (angle + sin * series) / FRAC_PI_2 } else { sin * series }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_printed_tables() {
        for (degrees, t) in [(1, 12.7062), (2, 4.3027), (3, 3.1824), (9, 2.2622), (120, 1.9799)] {
            assert!((critical_t(degrees) - t).abs() < 1e-4, "{degrees}: {}", critical_t(degrees));
        }
    }

    #[test]
    fn one_value_has_no_interval_and_equal_values_an_empty_one() {
        assert_eq!(mean_and_interval(&[]), (None, None));
        assert_eq!(mean_and_interval(&[0.1]), (Some(0.1), None));
        assert_eq!(mean_and_interval(&[0.1; 3]), (Some(0.1), Some(0.0)));
    }
}
