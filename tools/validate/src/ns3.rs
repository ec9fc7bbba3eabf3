//! The ns-3 RDMA model's own config files, against its own results.

use std::path::Path;

use packetloom::Document;
use serde::{Deserialize, de::DeserializeOwned};

use crate::simulate::{complete, completion_times, mean};
use crate::{Result, Table};

/// A row of `results.csv`.
#[derive(Deserialize)]
struct Case {
    scenario: String,
    alg: String,
    flows: usize,
    fct_mean_ns: f64,
    victim_fct_ns: Option<f64>,
    slow_p99: f64,
}

/// A row of `dcqcn_seed_spread.csv`. Under congestion DCQCN depends on the luck of its marks.
#[derive(Deserialize)]
struct Spread {
    scenario: String,
    metric: String,
    seeds: u64,
    mean: f64,
}

/// A row of a case's `fct_*.csv`.
#[derive(Deserialize)]
struct Flow {
    flow: usize,
    ideal_ns: f64,
}

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let folder = folder.join("reference/ns3");
    let spreads: Vec<Spread> = rows(&folder.join("dcqcn_seed_spread.csv"))?;
    for case in rows::<Case>(&folder.join("results.csv"))? {
        let spreads =
            spreads.iter().filter(|row| row.scenario == case.scenario && case.alg == "dcqcn");
        table.case(format!("{} {}", case.scenario, case.alg), |table| {
            compare(&folder.join(&case.scenario), &case, &Vec::from_iter(spreads), table)
        });
    }
    Ok(())
}

fn compare(folder: &Path, case: &Case, spreads: &[&Spread], table: &mut Table) -> Result {
    let config = Document::open(folder.join(format!("config_{}.txt", case.alg)))?;
    let seeds = spreads.first().map_or(1, |spread| spread.seeds);
    let runs = (1..=seeds).map(|seed| Ok(completion_times(&complete(&config, seed)?)));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let mut row = |measure: &str, metric, single_ns: f64, of_run: fn(&[f64]) -> f64, tolerance| {
        let reference = spreads
            .iter()
            .find(|spread| spread.metric == metric)
            .map_or(single_ns, |spread| spread.mean);
        let found = mean(&Vec::from_iter(runs.iter().map(|times| of_run(times))));
        let over = if seeds > 1 { format!(", {seeds} seeds") } else { String::new() };
        table.near(&format!("{measure}{over}"), reference / 1000.0, found, tolerance);
    };
    let is_fat_tree = case.scenario.starts_with("fat");
    row("mean µs", "mean_fct_ns", case.fct_mean_ns, mean, if is_fat_tree { 0.10 } else { 0.05 });
    if let Some(victim) = case.victim_fct_ns.filter(|_| case.flows > 1) {
        // The victim is the list's last flow.
        row("victim µs", "victim_fct_ns", victim, |times| times[times.len() - 1], 0.15);
    }
    if is_fat_tree {
        let flows: Vec<Flow> = rows(&folder.join(format!("fct_{}.csv", case.alg)))?;
        table.near("p99 slowdown", case.slow_p99, p99_slowdown(&runs[0], &flows), 0.20);
    }
    Ok(())
}

/// As the model's analysis script has it, with ns-3's own ideal times.
fn p99_slowdown(times_us: &[f64], flows: &[Flow]) -> f64 {
    let slowdowns =
        flows.iter().map(|flow| (1000.0 * times_us[flow.flow] / flow.ideal_ns).max(1.0));
    let mut slowdowns = Vec::from_iter(slowdowns);
    slowdowns.sort_by(f64::total_cmp);
    slowdowns[slowdowns.len() * 99 / 100]
}

fn rows<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    Ok(csv::Reader::from_path(path)?.deserialize().collect::<csv::Result<_>>()?)
}
