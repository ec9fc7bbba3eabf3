//! Maps values to positions, and picks round values to label.

/// What an axis measures.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Nanoseconds,
    Seconds,
    Bytes,
    BytesPerSecond,
    /// From 0 to 1.
    Share,
    Plain,
}

impl Unit {
    /// `value` in three significant digits, with the unit that suits it.
    pub(super) fn label(self, value: f64) -> String {
        let (size, name) = self.scale_for(value);
        trimmed(value / size) + name
    }

    /// Round values, each about ten times the last.
    fn powers(self) -> Vec<f64> {
        match self {
            Self::Seconds => vec![0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 36e3, 864e2, 864e3, 864e4],
            _ => (-3..20).map(|power| 10f64.powi(power)).collect(),
        }
    }

    fn scale_for(self, value: f64) -> (f64, &'static str) {
        let scales: &[(f64, &str)] = match self {
            Self::Nanoseconds => &[(1.0, " ns"), (1e3, " µs"), (1e6, " ms"), (1e9, " s")],
            Self::Seconds => &[(1.0, " s"), (60.0, " min"), (3600.0, " h"), (86_400.0, " d")],
            Self::Bytes => &[(1.0, " B"), (1e3, " kB"), (1e6, " MB"), (1e9, " GB")],
            Self::BytesPerSecond => {
                &[(1.0, " B/s"), (1e3, " kB/s"), (1e6, " MB/s"), (1e9, " GB/s")]
            }
            Self::Share => &[(0.01, "%")],
            Self::Plain => &[(1.0, ""), (1e3, " k"), (1e6, " M"), (1e9, " G")],
        };
        *scales.iter().rfind(|scale| value.abs() >= scale.0).unwrap_or(&scales[0])
    }
}

fn trimmed(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    rounded.to_string()
}

/// A range of values, to be drawn along a line.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    unit: Unit,
    low: f64,
    high: f64,
    is_logarithmic: bool,
}

impl Axis {
    /// From zero to the largest of `values`.
    pub(super) fn from_zero(unit: Unit, values: impl IntoIterator<Item = f64>) -> Self {
        let high = finite(values).fold(0.0, f64::max);
        Self { unit, low: 0.0, high: if high > 0.0 { high } else { 1.0 }, is_logarithmic: false }
    }

    /// Just wide enough for `values`, for a time line that may start late.
    pub(super) fn spanning(unit: Unit, values: impl Iterator<Item = f64> + Clone) -> Self {
        let (axis, low) =
            (Self::from_zero(unit, values.clone()), finite(values).fold(f64::MAX, f64::min));
        if low > axis.high / 2.0 && low < axis.high { Self { low, ..axis } } else { axis }
    }

    /// Logarithmic if `values` differ a hundredfold, and otherwise from zero.
    pub(super) fn suiting(unit: Unit, values: impl Iterator<Item = f64> + Clone) -> Self {
        let axis = Self::from_zero(unit, values.clone());
        let low = finite(values).filter(|&value| value > 0.0).fold(axis.high, f64::min);
        if axis.high / low < 100.0 { axis } else { Self { low, is_logarithmic: true, ..axis } }
    }

    /// How far along `value` is, from 0 to 1.
    pub(super) fn share(&self, value: f64) -> f64 {
        let share = match self.is_logarithmic {
            true => (value / self.low).ln() / (self.high / self.low).ln(),
            false => (value - self.low) / (self.high - self.low),
        };
        if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) }
    }

    /// At most five round values: how far along each is, and its label.
    pub(super) fn ticks(&self) -> Vec<(f64, String)> {
        if self.is_logarithmic {
            let round =
                self.unit.powers().into_iter().filter(|at| (self.low..=self.high).contains(at));
            let round: Vec<f64> = round.collect();
            let shown = round.iter().step_by(round.len().div_ceil(5).max(1));
            return shown.map(|&at| (self.share(at), self.unit.label(at))).collect();
        }
        let (size, name) = self.unit.scale_for(self.high - self.low);
        let span = (self.high - self.low) / size;
        let decade = 10f64.powf((span / 5.0).log10().floor());
        let step = [1.0, 2.0, 5.0].map(|m| m * decade).into_iter().find(|step| span / step < 5.0);
        let step = step.unwrap_or(10.0 * decade);
        let label = |offset: f64| match (offset == 0.0, self.low == 0.0) {
            (true, true) => "0".to_owned(),
            (true, false) => self.unit.label(self.low),
            (false, true) => trimmed(offset) + name,
            (false, false) => format!("+{}{name}", trimmed(offset)),
        };
        let offsets =
            (0..5).map(|tick| f64::from(tick) * step).filter(|&offset| offset <= span * 1.001);
        offsets.map(|offset| (offset / span, label(offset))).collect()
    }
}

fn finite(values: impl IntoIterator<Item = f64>) -> impl Iterator<Item = f64> {
    values.into_iter().filter(|value| value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(axis: Axis) -> Vec<String> {
        axis.ticks().into_iter().map(|(_, label)| label).collect()
    }

    #[test]
    fn ticks_are_round_in_the_unit_that_is_shown() {
        let time = Unit::Nanoseconds;
        assert_eq!(labels(Axis::from_zero(time, [641e3])), ["0", "200 µs", "400 µs", "600 µs"]);
        assert_eq!(labels(Axis::from_zero(Unit::Share, [1.0])), ["0", "50%", "100%"]);
        assert_eq!(
            labels(Axis::suiting(time, [900.0, 2e5].into_iter())),
            ["1 µs", "10 µs", "100 µs"]
        );
        assert_eq!(
            labels(Axis::spanning(time, [1e12, 1e12 + 23e3].into_iter()))[..2],
            ["1000 s", "+5 µs"]
        );
    }
}
