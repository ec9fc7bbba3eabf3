//! The page of a calibration.

use super::axis::Unit;
use super::charts::{self, Series};
use super::page::{Fact, Figure, Page};
use super::setup;
use crate::{Calibration, CalibrationRow, human};

/// The most runs that are plotted.
const MOST: usize = 40;

pub(super) fn page(calibration: &Calibration) -> Page {
    let mut page = Page::new("calibration", &calibration.headline(), &[]);
    let runs = Vec::from_iter(calibration.runs().map(|run| run[0].run()));
    let is_approximate = calibration.rows.iter().any(|row| row.approximate);
    let level = setup::level(if is_approximate { "hybrid" } else { "packet" });
    let facts = [Fact::new("Measured", [human::list(&runs)])].into_iter();
    let facts = facts.chain(setup::described(&calibration.setup));
    page.open_with(facts.chain([level, setup::version(&calibration.version, None)]), None);
    page.list("warnings", &calibration.warnings);
    page.table(&Calibration::PARAMETER_HEADINGS, &calibration.parameter_texts());
    for run in calibration.runs().take(MOST) {
        let plot = |unit, value: fn(&CalibrationRow, f64) -> f64| {
            let line = |name, time: fn(&CalibrationRow) -> f64| {
                let points = run.iter().map(|row| (row.size_bytes as f64, value(row, time(row))));
                Series::new(name, &Vec::from_iter(points))
            };
            let lines =
                [line("measured", |row| row.measured_us), line("simulated", |row| row.time_us)];
            charts::by_size(&lines, unit)
        };
        let time = plot(Unit::Nanoseconds, |_, time| 1e3 * time);
        let bandwidth = plot(Unit::BytesPerSecond, |row, time| 1e6 * row.size_bytes as f64 / time);
        let figures = [
            Figure::new("Time", "Of one call, by its size.", &time),
            Figure::new("Bandwidth", "The size over the time.", &bandwidth),
        ];
        page.figures(&run[0].run(), figures);
        page.table(&Calibration::ROW_HEADINGS, &Calibration::row_texts(run));
    }
    page
}
