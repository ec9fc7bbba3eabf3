//! The figures of a study's runs, and their means over the seeds.

use packetloom_report::{Estimate, StudyRow, StudyTable};

use crate::compare::mean_and_interval;

/// Some figures for each row, column and seed.
pub(super) struct Grid {
    pub rows: Vec<String>,
    pub columns: Vec<String>,
    /// By seed, then by row, then by column. `None` for a run that was not made.
    pub figures: Vec<Option<Vec<f64>>>,
}

/// The runs of one row with one seed.
pub(super) struct Runs<'a>(&'a [Option<Vec<f64>>]);

impl Runs<'_> {
    pub fn figure(&self, column: usize, figure: usize) -> Option<f64> {
        self.0[column].as_ref()?.get(figure).copied()
    }
}

impl Grid {
    /// The mean over the seeds of what `value` makes of the runs of `row`.
    pub fn estimate(&self, row: usize, value: impl Fn(Runs) -> Option<f64>) -> Estimate {
        let seeds = self.figures.chunks(self.columns.len()).skip(row).step_by(self.rows.len());
        let (values, mut estimate) =
            (Vec::from_iter(seeds.map(Runs).filter_map(value)), Estimate::default());
        (estimate.n, (estimate.mean, estimate.ci95)) = (values.len(), mean_and_interval(&values));
        estimate
    }

    /// One `figure` of each cell.
    pub fn table(&self, title: &str, decimals: usize, figure: usize) -> StudyTable {
        let columns = Vec::from_iter(self.columns.iter().map(String::as_str));
        let mut table =
            self.derived(title, decimals, &columns, |_, column, runs| runs.figure(column, figure));
        table.is_one_measure = true;
        table
    }

    /// A table with other `columns`, whose cells `value` works out from their row and column.
    pub fn derived(
        &self,
        title: &str,
        decimals: usize,
        columns: &[&str],
        value: impl Fn(usize, usize, Runs) -> Option<f64>,
    ) -> StudyTable {
        let mut table = StudyTable::default();
        (table.title, table.decimals) = (title.to_owned(), decimals);
        table.columns = columns.iter().map(|&column| column.to_owned()).collect();
        for (index, label) in self.rows.iter().enumerate() {
            let (mut row, cells) = (StudyRow::default(), 0..columns.len());
            row.label.clone_from(label);
            row.cells = cells
                .map(|column| self.estimate(index, |runs| value(index, column, runs)))
                .collect();
            table.rows.push(row);
        }
        table
    }

    /// Of `columns`, the one whose mean `figure` is least in `row`.
    pub fn least(&self, row: usize, columns: impl Iterator<Item = usize>, figure: usize) -> usize {
        let mean = |column| {
            self.estimate(row, |runs| runs.figure(column, figure)).mean.unwrap_or(f64::INFINITY)
        };
        columns.min_by(|&a, &b| mean(a).total_cmp(&mean(b))).unwrap_or(0)
    }
}

/// The rows of `table` in which the interval of `column` lies wholly on the side of zero that
/// `sign` has, each with that cell. What would show as zero is left out.
pub(super) fn significant(table: &StudyTable, column: usize, sign: f64) -> String {
    super::list(table.rows.iter().filter_map(|row| {
        let cell = &row.cells[column];
        let shown = 0.5 * 0.1f64.powi(table.decimals as i32);
        (sign * cell.mean? > cell.ci95?.max(shown))
            .then(|| format!("{} ({})", row.label, table.text(cell)))
    }))
}
