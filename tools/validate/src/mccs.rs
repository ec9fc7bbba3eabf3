//! The MCCS testbed: the bandwidth of one job, and the completion times of three tenants.

use std::collections::BTreeMap;
use std::path::Path;

use packetloom::Document;

use crate::simulate::{complete, finishes, mean, scenario};
use crate::{Result, Table};

/// As many as the runs that the authors averaged.
const SEEDS: u64 = 20;

const BYTES: u64 = 512 << 20;

/// The authors' name for each column, or its ending, and its settings.
const COLUMNS: [(&str, &str, &str); 3] = [
    ("NCCL BR", "as-given", "none"),
    ("NCCL GR", "locality", "none"),
    ("GPU_FLOW", "locality", "fair"),
];

/// The authors' name for each policy, ours, and its settings. Each builds on the one before.
const POLICIES: [(&str, &str, &str, bool); 4] = [
    ("ecmp-fair", "ECMP", "none", false),
    ("fair", "FFA", "fair", false),
    ("qosv1", "PFA", "priority", false),
    ("qosv2", "PFA+TS", "priority", true),
];

/// The authors' name for each tenant and its iterations, and ours. Sizes and times are theirs.
const TENANTS: [(&str, u32, &str, u32); 3] =
    [("vgg", 101, "a", 2), ("gpt_1", 1501, "b", 30), ("gpt_2", 3001, "c", 60)];
/// Few, for speed.
const TENANT_SEEDS: u64 = 4;

/// A measured change smaller than this is taken for none.
const NOISE: f64 = 0.01;

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let folder = folder.join("reference/mccs");
    for (operation, gpus) in
        [("allreduce", 4), ("allreduce", 8), ("allgather", 4), ("allgather", 8)]
    {
        let name = format!("{operation}_{gpus}gpu");
        table.case(&name, |table| {
            let measurements = std::fs::read_to_string(folder.join(format!("{name}.csv")))?;
            bandwidths(table, &measurements, operation, gpus)
        });
    }
    table
        .case("tenants", |table| tenants(table, &std::fs::read_to_string(folder.join("jct.csv"))?));
    Ok(())
}

fn bandwidths(table: &mut Table, measurements: &str, operation: &str, gpus: u32) -> Result {
    for (solution, rings, flows) in COLUMNS {
        let is_wanted =
            |row: &[&str]| row[0].ends_with(solution) && row.get(2) == Some(&&*BYTES.to_string());
        let document = scenario(
            "mccs-testbed.toml",
            &[
                format!("job.collective={operation}"),
                format!("job.gpus={gpus}"),
                format!("job.size={BYTES}B"),
                format!("mccs.rings={rings}"),
                format!("mccs.flow_assignment={flows}"),
            ],
        )?;
        let (seeds, tolerance) = if flows == "none" { (SEEDS, 0.15) } else { (1, 0.10) };
        let mut found = Vec::new();
        for alike in seeds_by_collisions(&document, seeds)? {
            let bandwidth = BYTES as f64 / finishes(&document, alike[0])?[0] / 1e9;
            found.extend(alike.iter().map(|_| bandwidth));
        }
        let measure = format!("{rings} ring, {} paths, GB/s", flows.replace("none", "ECMP"));
        table.near(&measure, column_mean(measurements, is_wanted, 5)?, mean(&found), tolerance);
    }
    Ok(())
}

/// Gathers the seeds whose hashes load the links alike, so that one run can stand for them all.
fn seeds_by_collisions(document: &Document, seeds: u64) -> Result<Vec<Vec<u64>>> {
    let mut small = document.clone();
    small.set("job.size=64KiB")?;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for seed in 1..=seeds {
        let mut loads = Vec::from_iter(complete(&small, seed)?.links.iter().map(|it| it.payload));
        loads.sort_unstable();
        alike.entry(loads).or_default().push(seed);
    }
    Ok(alike.into_values().collect())
}

/// Only the direction of each change is required. The errors are shown, with no limit.
fn tenants(table: &mut Table, measurements: &str) -> Result {
    let mut before: Option<[[f64; 2]; 3]> = None;
    for (theirs, policy, flows, is_scheduled) in POLICIES {
        let mut settings = vec![
            format!("mccs.flow_assignment={flows}"),
            format!("mccs.traffic_scheduling={is_scheduled}"),
        ];
        settings.extend(TENANTS.map(|(.., name, count)| format!("job.{name}.iterations={count}")));
        let document = scenario("mccs-tenants.toml", &settings)?;
        let seeds = if flows == "none" { TENANT_SEEDS } else { 1 };
        let runs = (1..=seeds).map(|seed| finishes(&document, seed)).collect::<Result<Vec<_>>>()?;
        let mut times = [[0.0; 2]; 3];
        for (job, (model, all, name, simulated)) in TENANTS.into_iter().enumerate() {
            let measured =
                column_mean(measurements, |row| row.starts_with(&[theirs, model]), 2)? / 1e3;
            let found = mean(&Vec::from_iter(runs.iter().map(|run| run[job]))) * f64::from(all)
                / f64::from(simulated);
            table.near(&format!("{policy}: {name}, s"), measured, found, f64::INFINITY);
            times[job] = [measured, found];
            if let Some(before) = before {
                let [measured, found] =
                    [0, 1].map(|side| direction(before[job][side], times[job][side]));
                table.equal(&format!("{policy}: {name} becomes"), measured, found);
            }
        }
        before = Some(times);
    }
    Ok(())
}

fn direction(before: f64, after: f64) -> &'static str {
    match after / before - 1.0 {
        change if change < -NOISE => "faster",
        change if change > NOISE => "slower",
        _ => "no different",
    }
}

fn column_mean(csv: &str, is_wanted: impl Fn(&[&str]) -> bool, column: usize) -> Result<f64> {
    let rows = csv.lines().map(|line| Vec::from_iter(line.split(','))).filter(|row| is_wanted(row));
    let values = rows.map(|row| row.get(column).unwrap_or(&"").parse());
    Ok(mean(&values.collect::<std::result::Result<Vec<f64>, _>>()?))
}
