//! Means with Student-t intervals.

use statrs::distribution::{ContinuousCDF, StudentsT};

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    let first = values.first()?;
    // Summing differences keeps the mean of equal values exact, and their interval zero.
    Some(first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64)
}

/// The mean of `values`, and the half-width of its 95% interval if there are two or more.
pub(crate) fn mean_and_interval(values: &[f64]) -> (Option<f64>, Option<f64>) {
    let (mean, n) = (mean(values), values.len() as f64);
    let interval = mean.filter(|_| values.len() > 1).map(|mean| {
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (n - 1.0);
        critical_t(values.len() - 1) * (variance / n).sqrt()
    });
    (mean, interval)
}

/// The `t` that Student's distribution exceeds in magnitude with probability 5%. It is rounded, as
/// its last digits depend on the platform's mathematical library.
fn critical_t(degrees: usize) -> f64 {
    let student = StudentsT::new(0.0, 1.0, degrees as f64).expect("there is a degree of freedom");
    (student.inverse_cdf(0.975) * 1e9).round() / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_match_the_printed_tables() {
        let few = [(1, 12.7062), (2, 4.3027), (3, 3.1824), (9, 2.2622)];
        for (degrees, t) in few.into_iter().chain([(120, 1.9799), (99_999, 1.96)]) {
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
