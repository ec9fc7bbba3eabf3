//! What `packetloom study` found.

use std::fmt;
use std::io::{self, Write};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, CsvFile, Estimate, Status, TextTable};

/// The tables of one study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Study {
    /// The version of Packetloom that made it.
    pub version: String,
    /// The version of this format, which rises only when a field changes its meaning or goes.
    pub schema_version: u32,
    /// `complete`, or `interrupted` with some cells empty.
    pub status: Status,
    /// Its name on the command line.
    pub study: String,
    /// What it asks.
    pub question: String,
    /// How it is set up, and what of that is our own.
    pub method: String,
    /// The seeds of each cell.
    pub seeds: u32,
    /// What the tables show, in plain sentences.
    pub findings: Vec<String>,
    /// The figures.
    pub tables: Vec<StudyTable>,
}

/// One table of a study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct StudyTable {
    /// What its cells are, with their unit.
    pub title: String,
    /// The heading of each column.
    pub columns: Vec<String>,
    /// Whether the columns are one measure, so that a row's cells can be compared.
    pub is_one_measure: bool,
    /// The decimals that are shown.
    pub decimals: usize,
    /// Its rows.
    pub rows: Vec<StudyRow>,
}

/// One row of such a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct StudyRow {
    /// What tells it from the others.
    pub label: String,
    /// One for each column.
    pub cells: Vec<Estimate>,
}

impl Study {
    /// The file with a line for each cell.
    pub const FILE: &str = "study.csv";

    /// Writes [`FILE`](Self::FILE).
    pub fn write_csv(&self, output: impl Write) -> io::Result<()> {
        let mut file = CsvFile::new(output, &["table", "row", "column", "mean", "ci95", "n"])?;
        for table in &self.tables {
            for row in &table.rows {
                for (column, cell) in table.columns.iter().zip(&row.cells) {
                    let [title, label, column] =
                        [&table.title, &row.label, column].map(|it| Cell::Text(it));
                    let (mean, half) = (Cell::optional(&cell.mean), Cell::optional(&cell.ci95));
                    file.row(&[title, label, column, mean, half, Cell::Number(&cell.n)])?;
                }
            }
        }
        file.finish()
    }

    /// The findings, and how to read the cells.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let cut_short = "The study was interrupted, so some cells are empty or have fewer seeds.";
        let cut_short = (self.status != Status::Complete).then(|| cut_short.to_owned());
        let intervals = match self.seeds {
            1 => "Each cell is one seed.".to_owned(),
            seeds => format!("± is a 95% interval over {seeds} seeds."),
        };
        cut_short.into_iter().chain(self.findings.iter().cloned()).chain([intervals]).collect()
    }
}

impl StudyTable {
    /// A cell as it is shown. An interval that rounds to nothing is left out.
    pub fn text(&self, cell: &Estimate) -> String {
        let rounded = |value: f64| format!("{value:.0$}", self.decimals);
        let half = cell.ci95.map(rounded).filter(|half| *half != rounded(0.0));
        let half = half.map_or(String::new(), |half| format!(" ± {half}"));
        cell.mean.map_or("-".to_owned(), |mean| rounded(mean) + &half)
    }

    /// Its headings and its rows.
    pub(crate) fn texts(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let row = |row: &StudyRow| {
            [row.label.clone()]
                .into_iter()
                .chain(row.cells.iter().map(|it| self.text(it)))
                .collect()
        };
        ([&[String::new()], &self.columns[..]].concat(), self.rows.iter().map(row).collect())
    }
}

impl fmt::Display for Study {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}\n", self.question, self.method)?;
        for table in &self.tables {
            let (headings, rows) = table.texts();
            let mut text = TextTable::new(&headings);
            rows.iter().for_each(|row| text.row(row));
            writeln!(f, "{}\n\n{text}", table.title)?;
        }
        self.sentences().iter().try_for_each(|sentence| writeln!(f, "{sentence}"))
    }
}
