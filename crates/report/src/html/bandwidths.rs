//! The page of one collective at several sizes.

use super::Result;
use super::axis::Unit;
use super::charts::{self, Bar};
use super::page::{Figure, Page};
use super::setup::{self, Setup};
use super::stored::Stored;
use super::svg::COLOURS;
use crate::{BandwidthRow, Bandwidths, Status, human};

const BARS: usize = 40;

pub(super) fn page(stored: &Stored<'_>) -> Result<Page> {
    let table: Bandwidths = stored.summary()?;
    let size = |row: &BandwidthRow| human::bytes(row.size_bytes);
    let fastest = table.rows.iter().max_by(|a, b| a.bus_bandwidth.total_cmp(&b.bus_bandwidth));
    let findings = [
        table.fidelity.caveat(),
        table.scale.caveat(),
        (table.status != Status::Complete)
            .then(|| format!("It ended early: {}.", table.status.name())),
        table.stuck.as_ref().map(|cause| format!("The cause: {cause}.")),
        fastest.map(|row| {
            format!("Bus bandwidth is highest at {}: {:.2} GB/s.", size(row), row.bus_bandwidth)
        }),
    ];
    let headline = format!("{} on {}", table.collective, human::counted(table.gpus.into(), "GPU"));
    let mut page =
        Page::new("collective", &headline, &Vec::from_iter(findings.into_iter().flatten()));
    let (sizes, scenario) = (human::counted(table.rows.len() as u64, "size"), Setup::read(stored)?);
    let facts = scenario.of_collective(format!("{headline}, at {sizes}"));
    let version =
        (!table.version.is_empty()).then(|| setup::version(&table.version, scenario.seed()));
    page.open_with(
        facts.into_iter().chain([setup::level(table.fidelity.name())]).chain(version),
        None,
    );
    page.list("warnings", &table.warnings);
    if table.rows.is_empty() {
        return Ok(page);
    }
    let shown = table.rows.iter().step_by(table.rows.len().div_ceil(BARS).max(1));
    let bars = Vec::from_iter(shown.map(|row| Bar {
        label: size(row),
        colour: COLOURS[0],
        to: row.bus_bandwidth,
        tip: format!("{}: {:.2} GB/s", size(row), row.bus_bandwidth),
        ..Bar::default()
    }));
    let caption = "In GB/s, as nccl-tests counts it.";
    page.figures(
        "Sizes",
        [Figure::new("Bus bandwidth", caption, &charts::bars(&bars, Unit::Plain))],
    );
    let row = |row: &BandwidthRow| {
        let values = [row.time_us, row.algorithm_bandwidth, row.bus_bandwidth];
        let choice =
            [row.algorithm.clone(), row.protocol.clone()].map(|it| it.unwrap_or("-".into()));
        Vec::from_iter([size(row)].into_iter().chain(values.map(human::number)).chain(choice))
    };
    page.table(
        &["size", "time (µs)", "algbw (GB/s)", "busbw (GB/s)", "algorithm", "protocol"],
        &Vec::from_iter(table.rows.iter().map(row)),
    );
    Ok(page)
}
