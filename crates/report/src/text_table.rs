//! The one style of table that every command prints.

use std::fmt;

use comfy_table::{CellAlignment, Table, TableComponent, presets};

/// A table for a terminal. The first column is text and the others are numbers, unless told.
#[derive(Clone, Debug)]
pub struct TextTable(Table);

impl TextTable {
    /// A table with these headings and no rows.
    pub fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Self {
        let mut table = Table::new();
        table.load_preset(presets::NOTHING).set_header(headings.into_iter().map(printable));
        table.set_style(TableComponent::HeaderLines, '─');
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        Self(table)
    }

    /// Aligns these columns, counted from 0, to the left.
    pub fn with_text_columns(mut self, columns: impl IntoIterator<Item = usize>) -> Self {
        for index in columns {
            if let Some(column) = self.0.column_mut(index) {
                column.set_cell_alignment(CellAlignment::Left);
            }
        }
        self
    }

    /// Adds a row.
    pub fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.0.add_row(cells.into_iter().map(printable));
    }
}

impl fmt::Display for TextTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.lines().try_for_each(|line| writeln!(f, "{}", line.trim_end()))
    }
}

/// A name from a file must not be able to drive the terminal.
fn printable(text: impl AsRef<str>) -> String {
    text.as_ref().replace(char::is_control, " ")
}
