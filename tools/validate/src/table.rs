//! The table of comparisons. It prints as Markdown, so that the manual can quote it.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use crate::Result;

const HEADER: [&str; 7] =
    ["Case", "Measure", "Reference", "Packetloom", "Difference", "Allowed", ""];

pub struct Table {
    only: String,
    suite: &'static str,
    case: String,
    rows: Vec<[String; 7]>,
    failures: usize,
}

impl Table {
    pub fn new(only: String) -> Self {
        Self { only, suite: "", case: String::new(), rows: Vec::new(), failures: 0 }
    }

    pub fn suite(&mut self, name: &'static str, add_cases: impl FnOnce(&mut Self) -> Result) {
        self.suite = name;
        if let Err(error) = add_cases(self) {
            self.case = name.into();
            self.fail(&error);
        }
    }

    /// Lets `measure` add the rows of one case, unless it is filtered out. An error fails the case.
    pub fn case(&mut self, name: impl Display, measure: impl FnOnce(&mut Self) -> Result) {
        self.case = format!("{}/{name}", self.suite);
        if self.case.contains(&self.only)
            && let Err(error) = measure(self)
        {
            self.fail(&error);
        }
    }

    /// A row that must match exactly.
    pub fn equal(&mut self, measure: &str, reference: impl Display, found: impl Display) {
        let (reference, found) = (reference.to_string(), found.to_string());
        let passes = reference == found;
        self.push(measure, [reference, found, String::new(), "exact".into()], passes);
    }

    /// A row that may differ from `reference` by the share `tolerance` of it.
    pub fn near(&mut self, measure: &str, reference: f64, found: f64, tolerance: f64) {
        self.near_range(measure, reference..=reference, found, tolerance);
    }

    /// A row that may lie outside `reference` by the share `tolerance` of the nearer end.
    pub fn near_range(
        &mut self,
        measure: &str,
        reference: RangeInclusive<f64>,
        found: f64,
        tolerance: f64,
    ) {
        let (low, high) = reference.into_inner();
        let difference = found / found.max(low).min(high) - 1.0;
        let reference =
            if low == high { number(low) } else { format!("{}–{}", number(low), number(high)) };
        let cells = [
            reference,
            number(found),
            format!("{:+.1}%", 100.0 * difference),
            if tolerance.is_finite() { format!("{}%", 100.0 * tolerance) } else { "any".into() },
        ];
        self.push(measure, cells, difference.abs() <= tolerance);
    }

    /// A row that must lie in `allowed`, one end of which may be infinite.
    pub fn between(&mut self, measure: &str, allowed: RangeInclusive<f64>, found: f64) {
        let limits = match (*allowed.start(), *allowed.end()) {
            (low, f64::INFINITY) => format!("≥ {}", number(low)),
            (f64::NEG_INFINITY | 0.0, high) => format!("≤ {}", number(high)),
            (low, high) => format!("{}–{}", number(low), number(high)),
        };
        self.push(
            measure,
            [String::new(), number(found), String::new(), limits],
            allowed.contains(&found),
        );
    }

    /// A figure that has no limit, and only must exist.
    pub fn show(&mut self, measure: &str, found: f64) {
        let cells = [String::new(), number(found), String::new(), "any".into()];
        self.push(measure, cells, found.is_finite());
    }

    /// Whether something was checked, and all of it held.
    pub fn passes(&self) -> bool {
        self.failures == 0 && !self.rows.is_empty()
    }

    fn fail(&mut self, error: &dyn Display) {
        eprintln!("{}: {error}", self.case);
        self.push("could not be measured", Default::default(), false);
    }

    fn push(
        &mut self,
        measure: &str,
        [reference, found, difference, allowed]: [String; 4],
        passes: bool,
    ) {
        let verdict = if passes { "ok" } else { "FAILED" }.into();
        self.rows.push([
            self.case.clone(),
            measure.into(),
            reference,
            found,
            difference,
            allowed,
            verdict,
        ]);
        self.failures += usize::from(!passes);
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = HEADER.map(String::from);
        let widths: [usize; 7] = std::array::from_fn(|column| {
            let cells = self.rows.iter().chain([&header]).map(|row| row[column].chars().count());
            cells.max().unwrap_or(0)
        });
        let rule = widths.map(|width| "-".repeat(width));
        for row in [&header, &rule].into_iter().chain(&self.rows) {
            for (cell, width) in row.iter().zip(widths) {
                write!(f, "| {cell:width$} ")?;
            }
            writeln!(f, "|")?;
        }
        writeln!(
            f,
            "\n{} of {} rows are within tolerance.",
            self.rows.len() - self.failures,
            self.rows.len()
        )
    }
}

/// At least four significant digits.
fn number(value: f64) -> String {
    let decimals = [1000.0, 100.0, 10.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(measure: impl FnOnce(&mut Table)) -> bool {
        let mut table = Table::new(String::new());
        measure(&mut table);
        table.passes()
    }

    #[test]
    fn only_rows_within_tolerance_pass() {
        assert!(passes(|table| table.near_range("", 100.0..=200.0, 219.0, 0.1)));
        assert!(!passes(|table| table.near_range("", 100.0..=200.0, 89.0, 0.1)));
        assert!(!passes(|table| table.near("", 1.0, f64::NAN, 0.1)));
        assert!(!passes(|table| table.between("", 3.0..=f64::INFINITY, 2.9)));
        assert!(!passes(|table| table.equal("", 1, 2)));
        assert!(!passes(|table| table.case("", |_| Err("missing".into()))));
        assert!(!passes(|_| ()));
    }
}
