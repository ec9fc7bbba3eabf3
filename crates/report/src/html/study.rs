//! The page of a study.

use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Figure, Page};
use super::svg::COLOURS;
use crate::{Estimate, Study, StudyRow, StudyTable};

/// The most plots of one table, and bars of one plot.
const MOST: usize = 40;

pub(super) fn page(study: &Study) -> Page {
    let mut page = Page::new("study", &study.question, &study.sentences());
    page.note(&study.method);
    for table in &study.tables {
        page.figures(&table.title, figures(table));
        let (headings, rows) = table.texts();
        page.table(&headings, &rows);
    }
    page.note(&format!("Packetloom {}, study {}.", study.version, study.study));
    page
}

/// A plot for each row, if its cells can be compared, and otherwise for each column.
fn figures(table: &StudyTable) -> Vec<Figure> {
    if table.is_one_measure {
        let of_row =
            |row: &StudyRow| figure(&row.label, table, table.columns.iter().zip(&row.cells));
        return table.rows.iter().take(MOST).map(of_row).collect();
    }
    let of_column = |(index, column): (usize, &String)| {
        figure(
            column,
            table,
            table.rows.iter().filter_map(|row| Some((&row.label, row.cells.get(index)?))),
        )
    };
    table.columns.iter().enumerate().take(MOST).map(of_column).collect()
}

fn figure<'a>(
    title: &str,
    table: &StudyTable,
    cells: impl Iterator<Item = (&'a String, &'a Estimate)>,
) -> Figure {
    let bars = cells.take(MOST).filter_map(|(label, cell)| {
        let mean = cell.mean?;
        Some(Bar {
            tip: format!("{label}: {}", table.text(cell)),
            label: label.clone(),
            colour: COLOURS[0],
            from: mean.min(0.0),
            to: mean.max(0.0),
            marks: cell.ci95.map_or(Vec::new(), |half| vec![mean - half, mean + half]),
            ..Bar::default()
        })
    });
    Figure::new(title, &table.title, &charts::bars(&Vec::from_iter(bars), Unit::Plain))
}
