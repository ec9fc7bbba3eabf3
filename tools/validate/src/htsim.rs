//! htsim's inputs, against the table of its results.

use std::ops::RangeInclusive;
use std::path::Path;

use packetloom::Document;
use packetloom::fabric::Outcome;
use packetloom::formats::{TraceOptions, read_trace};

use crate::simulate::{complete, completion_times, mean};
use crate::{Result, Table};

const TOLERANCE: f64 = 0.10;
/// As many as a reference range covers.
const SEEDS: u64 = 3;

/// The preset, on the links and packets of htsim's runs.
const ULTRA_ETHERNET: &str = r#"
preset = "ultra-ethernet"
topology = { kind = "fat-tree", link_rate = "100Gbps", link_latency = "1us" }
switch.latency = "0ns"
nic = { mtu = "4096B", header = "64B", latency = "0ns" }
"#;

type Reference = Option<RangeInclusive<f64>>;

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let inputs = folder.join("reference/htsim");
    for (name, [roce_mean, _, uec_mean, uec_last]) in
        references(&folder.join("reference/README.md"))?
    {
        let plain = inputs.join(format!("{name}.cm"));
        let matrix = if plain.exists() { plain } else { inputs.join(format!("{name}.cm.gz")) };
        table.case(format!("{name} roce"), |table| {
            let roce = Document::open(folder.join("scenarios/htsim-roce.toml"))?;
            compare(roce, &matrix, [roce_mean, None], table)
        });
        table.case(format!("{name} uec"), |table| {
            compare(Document::parse("uec", ULTRA_ETHERNET)?, &matrix, [uec_mean, uec_last], table)
        });
    }
    Ok(())
}

fn compare(
    mut document: Document,
    matrix: &Path,
    [means, lasts]: [Reference; 2],
    table: &mut Table,
) -> Result {
    let Some(means) = means else { return Ok(()) };
    let hosts = read_trace(matrix, &TraceOptions::default())?.value.workload.ranks();
    let radix = (2..).find(|radix| radix * radix * radix / 4 >= hosts).unwrap_or_default();
    document.set(&format!("topology.radix={radix}"))?;
    document.set_trace(&matrix.to_string_lossy())?;
    let seeds = if means.start() == means.end() { 1 } else { SEEDS };
    let runs = (1..=seeds).map(|seed| complete(&document, seed)).collect::<Result<Vec<_>>>()?;
    let over_seeds = |measure: fn(&Outcome) -> f64| mean(&Vec::from_iter(runs.iter().map(measure)));
    table.near_range("mean µs", means, over_seeds(|run| mean(&completion_times(run))), TOLERANCE);
    if let Some(lasts) = lasts {
        table.near_range("last µs", lasts, over_seeds(|run| run.end.as_us_f64()), TOLERANCE);
    }
    Ok(())
}

/// Each input's name, with its mean and last completion under RoCE and then under UEC.
fn references(readme: &Path) -> Result<Vec<(String, [Reference; 4])>> {
    let text = std::fs::read_to_string(readme)?;
    let rows = text.lines().skip_while(|line| !line.contains("| RoCE mean |")).skip(2);
    let rows = rows.take_while(|line| line.starts_with('|')).map(|line| {
        let mut cells = line.split('|').skip(1).map(|cell| cell.trim_matches([' ', '`']));
        let name = cells.next().unwrap_or_default().to_owned();
        (name, std::array::from_fn(|_| cells.next().and_then(range)))
    });
    let rows = Vec::from_iter(rows);
    if rows.is_empty() { Err("found no table of htsim's results".into()) } else { Ok(rows) }
}

fn range(cell: &str) -> Reference {
    let (low, high) = cell.split_once('–').unwrap_or((cell, cell));
    Some(low.parse().ok()?..=high.parse().ok()?)
}
