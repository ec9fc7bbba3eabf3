//! CSV in which numbers are exact and text stays text.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

/// Spreadsheets run a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// The text that was given for a `field` that [`Cell::Text`] wrote.
pub(crate) fn unguarded(field: &str) -> &str {
    field.strip_prefix('\'').filter(|text| text.starts_with(FORMULA_STARTS)).unwrap_or(field)
}

/// Writes rows as they come.
pub struct CsvFile<W: Write> {
    writer: csv::Writer<W>,
    field: String,
}

/// One field of a row.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Cell<'a> {
    /// Text. What a spreadsheet would take for a formula gets a leading `'`.
    Text(&'a str),
    /// A number, written as it displays.
    Number(&'a dyn Display),
    /// No value.
    Empty,
}

impl<'a> Cell<'a> {
    /// A number, or an empty field.
    pub fn optional(number: &'a Option<impl Display>) -> Self {
        number.as_ref().map_or(Self::Empty, |number| Self::Number(number))
    }
}

impl<W: Write> CsvFile<W> {
    /// Starts a file with its header.
    pub fn new(output: W, columns: &[&str]) -> io::Result<Self> {
        let mut file = Self::continued(output);
        file.row(&columns.iter().map(|column| Cell::Text(column)).collect::<Vec<_>>())?;
        Ok(file)
    }

    /// For rows that follow a header which was written apart.
    pub fn continued(output: W) -> Self {
        Self { writer: csv::Writer::from_writer(output), field: String::new() }
    }

    /// Adds a row, which has a cell for each column.
    pub fn row(&mut self, cells: &[Cell<'_>]) -> io::Result<()> {
        for cell in cells {
            self.field.clear();
            match cell {
                Cell::Text(text) if text.starts_with(FORMULA_STARTS) => {
                    write!(self.field, "'{text}")
                }
                Cell::Text(text) => self.field.write_str(text),
                Cell::Number(number) => write!(self.field, "{number}"),
                Cell::Empty => Ok(()),
            }
            .map_err(io::Error::other)?;
            self.writer.write_field(&self.field)?;
        }
        Ok(self.writer.write_record(None::<&[u8]>)?)
    }

    /// Writes what is buffered. Dropping the file instead would hide a failure.
    pub fn finish(mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_stay_text_and_negative_numbers_stay_numbers() {
        let mut bytes = Vec::new();
        let mut file = CsvFile::new(&mut bytes, &["job", "delta", "end"]).unwrap();
        file.row(&[Cell::Text("=SUM(1,2)"), Cell::Number(&-1.5), Cell::optional(&None::<u8>)])
            .unwrap();
        file.finish().unwrap();
        assert_eq!(String::from_utf8(bytes).unwrap(), "job,delta,end\n\"'=SUM(1,2)\",-1.5,\n");
    }
}
