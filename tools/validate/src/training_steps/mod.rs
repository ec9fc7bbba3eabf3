//! Training steps against published ones.

mod fit;
mod idle;
mod rows;

use std::collections::BTreeMap;
use std::path::Path;

use packetloom::Document;
use packetloom::collectives::training::{Flops, Training};
use packetloom::command::{self, Environment};
use packetloom::units::{Purpose, Random, Time};

use crate::simulate::scenario;
use crate::{Result, Table};
use fit::{Constants, GENERATIONS, Linear, NAMES};
use idle::{Network, Timer};
pub use rows::Record;
use rows::{Row, SOURCES};

/// Of each source, the quick suite times so many rows.
const SAMPLE: usize = 12;
/// A row is run on every GPU only if they have no more passes through a layer than this between them.
const MOST_PASSES: u32 = 1 << 15;
/// The most that the median error may be, in percent: as it is, and with compute fitted to a series.
const UNCALIBRATED: f64 = 15.0;
const CALIBRATED: f64 = 5.0;
const OVERALL: &str = "median error, each source weighing the same, %";

/// A seeded sample of each source.
pub fn check_sample(folder: &Path, table: &mut Table) -> Result {
    let (all, timer) = (rows::read(folder)?, &mut Timer::default());
    let rows = sample(&Vec::from_iter(&all), SAMPLE);
    table.case("memory", |table| {
        let stated = all.iter().filter(|row| row.states_recompute);
        let needs = stated.map(|row| row.plain.iteration(Some(row.gpus)));
        let needs = needs.collect::<std::result::Result<Vec<_>, _>>()?;
        let too_large = needs.iter().filter(|it| it.memory > it.capacity).count();
        table.equal(&format!("of {} runs, those said not to fit", needs.len()), 0, too_large);
        Ok(())
    });
    table.case("sample", |table| uncalibrated(table, &rows, |row| timer.error(row, Network::Real)));
    Ok(())
}

/// Every row, the fit, and the two examples.
pub fn check_all(folder: &Path, table: &mut Table) -> Result {
    let (all, timer) = (rows::read(folder)?, &mut Timer::default());
    let rows = Vec::from_iter(&all);
    table
        .case("shipped", |table| uncalibrated(table, &rows, |row| timer.error(row, Network::Real)));
    table.case("free network", |table| {
        let overall = by_source(table, &rows, |row| timer.error(row, Network::Free))?;
        table.show(OVERALL, overall);
        Ok(())
    });
    table.case("columns only", |table| {
        uncalibrated(table, &rows, |row| {
            Ok(row.error(timer.seconds(row, &row.plain, Network::Real)?))
        })
    });
    fit_and_leave_out(table, timer, &rows);
    table.case("series", |table| series(table, timer, &rows));
    let spans_servers = |row: &Row| row.gpus > row.cluster.gpus_per_server;
    for source in ["nanotron", "megascale"] {
        let rows = rows.iter().filter(|row| row.source == source && spans_servers(row));
        table.case(format!("network/{source}"), |table| {
            worth_of_the_network(table, timer, &Vec::from_iter(rows.copied()))
        });
    }
    table.case("method", |table| against_whole_runs(table, timer, &rows));
    examples(table, &all, "flow", |document| idle::at_the_flow_level(&document));
    Ok(())
}

/// The two examples as they ship, which takes minutes.
pub fn check_examples(folder: &Path, table: &mut Table) -> Result {
    examples(table, &rows::read(folder)?, "hybrid", |document| {
        Ok(command::run(document, Default::default(), &Environment::default())?.makespan_ns.0)
    });
    Ok(())
}

fn examples(table: &mut Table, rows: &[Row], level: &str, step: fn(Document) -> Result<Time>) {
    for (file, source, gpus) in
        [("llama3-405b.toml", "llama3", 16_384), ("deepseek-v3.toml", "deepseek", 2048)]
    {
        table.case(format!("example/{file}"), |table| {
            let row = rows.iter().rfind(|row| (row.source, row.gpus) == (source, gpus));
            let (published, found) = (row.ok_or("no row")?.seconds, step(scenario(file, &[])?)?);
            table.near(
                &format!("step at the {level} level, s"),
                published,
                found.as_secs_f64(),
                0.15,
            );
            Ok(())
        });
    }
}

impl Row {
    /// In percent.
    fn error(&self, seconds: f64) -> f64 {
        100.0 * (seconds / self.seconds - 1.0)
    }
}

impl Timer {
    fn error(&mut self, row: &Row, network: Network) -> Result<f64> {
        Ok(row.error(self.seconds(row, &row.training, network)?))
    }
}

fn uncalibrated(
    table: &mut Table,
    rows: &[&Row],
    error: impl FnMut(&Row) -> Result<f64>,
) -> Result {
    let overall = by_source(table, rows, error)?;
    table.between(OVERALL, 0.0..=UNCALIBRATED, overall);
    Ok(())
}

/// Shows each source's median error, and returns that of all rows when each source weighs the same.
fn by_source(
    table: &mut Table,
    rows: &[&Row],
    mut error: impl FnMut(&Row) -> Result<f64>,
) -> Result<f64> {
    let mut weighted = Vec::new();
    for (source, _) in SOURCES {
        let own = rows.iter().filter(|row| row.source == source);
        let errors = own.map(|row| error(row)).collect::<Result<Vec<_>>>()?;
        if !errors.is_empty() {
            table.show(
                &format!("{source}: median error of {} rows, %", errors.len()),
                median(&errors),
            );
        }
        weighted.extend(errors.iter().map(|&error| (error, 1.0 / errors.len() as f64)));
    }
    Ok(weighted_median(weighted))
}

fn fit_and_leave_out(table: &mut Table, timer: &mut Timer, rows: &[&Row]) {
    let mut left_out = BTreeMap::new();
    table.case("fit/constants", |table| {
        let lines = Linear::of_all(timer, rows)?;
        let without = |source| {
            Constants::fitted(&Vec::from_iter(lines.iter().filter(|it| it.row.source != source)))
        };
        let fitted = without("");
        for (gpu, _) in GENERATIONS {
            let pairs = fitted.of(gpu).into_iter().zip(fit::shipped(gpu));
            for (name, (fitted, shipped)) in NAMES.iter().zip(pairs) {
                if *name != "fp8" || gpu.data_sheet().fp8_flops.is_some() {
                    table.near(&format!("{:?}: {name}", gpu.generation()), fitted, shipped, 0.03);
                }
            }
        }
        left_out.extend(SOURCES.map(|(source, _)| (source, without(source))));
        Ok(())
    });
    table.case("fit/left out", |table| {
        uncalibrated(table, rows, |row| {
            let constants = left_out.get(row.source).ok_or("this case needs `fit/constants`")?;
            Ok(row.error(fit::seconds(timer, row, constants.of(row.cluster.gpu))?))
        })
    });
}

/// Gives each series the `gpu_flops` that makes its smallest run right, and scores its larger ones.
fn series(table: &mut Table, timer: &mut Timer, rows: &[&Row]) -> Result {
    let mut smallest: BTreeMap<&str, &Row> = BTreeMap::new();
    for &row in rows {
        let known = smallest.entry(&row.series).or_insert(row);
        *known = if row.gpus < known.gpus { row } else { *known };
    }
    let rest =
        Vec::from_iter(rows.iter().copied().filter(|it| it.gpus > smallest[&*it.series].gpus));
    let at = |row: &Row, tera: u32| -> Training {
        let mut training = row.training.clone();
        (training.gpu_flops, training.host_time) = (Some(Flops::from_tera(tera)), None);
        training
    };
    let mut speeds = BTreeMap::new();
    let overall = by_source(table, &rest, |row| {
        let first = smallest[&*row.series];
        if !speeds.contains_key(&first.name) {
            let (mut slow, mut fast) = (1, 4096);
            while fast - slow > 1 {
                let tried = (slow + fast) / 2;
                let is_slow =
                    timer.seconds(first, &at(first, tried), Network::Real)? > first.seconds;
                *(if is_slow { &mut slow } else { &mut fast }) = tried;
            }
            speeds.insert(&first.name, fast);
        }
        Ok(row.error(timer.seconds(row, &at(row, speeds[&first.name]), Network::Real)?))
    })?;
    table.between(OVERALL, 0.0..=CALIBRATED, overall);
    Ok(())
}

fn worth_of_the_network(table: &mut Table, timer: &mut Timer, rows: &[&Row]) -> Result {
    let mut error = |network| -> Result<f64> {
        Ok(median(&rows.iter().map(|row| timer.error(row, network)).collect::<Result<Vec<_>>>()?))
    };
    let (free, free_fabric) = (error(Network::Free)?, error(Network::FreeFabric)?);
    table.show("median error with a free network, %", free);
    table.show("with only the fabric free, %", free_fabric);
    table.between("with the network, %", 0.0..=free * 2.0 / 3.0, error(Network::Real)?);
    Ok(())
}

/// The idle network against the hybrid level, which runs every GPU and has links that fill.
fn against_whole_runs(table: &mut Table, timer: &mut Timer, rows: &[&Row]) -> Result {
    let is_affordable = |row: &&Row| {
        let Training { tp, cp, layers, global_batch, microbatch_size, .. } = row.training;
        let passes = global_batch
            .zip(layers)
            .map(|(batch, layers)| batch / microbatch_size * layers * tp * cp);
        (16..=128).contains(&row.gpus) && passes.is_some_and(|passes| passes <= MOST_PASSES)
    };
    let mut differences = Vec::new();
    for row in sample(&Vec::from_iter(rows.iter().copied().filter(is_affordable)), 3) {
        let mut document = row.scenario()?;
        document.set("fidelity=hybrid")?;
        let whole = command::run(document, Default::default(), &Environment::default())?;
        let idle = timer.seconds(row, &row.training, Network::Real)?;
        differences.push(100.0 * (idle / whole.makespan_ns.0.as_secs_f64() - 1.0));
    }
    let measure =
        format!("median difference from the hybrid level on {} rows, %", differences.len());
    table.between(&measure, 0.0..=3.0, median(&differences));
    table.show("largest, %", differences.iter().fold(0.0, |most, it| it.abs().max(most)));
    Ok(())
}

/// Up to `count` rows of each source.
fn sample<'a>(rows: &[&'a Row], count: usize) -> Vec<&'a Row> {
    let of_source = |(index, (source, _))| {
        let mut own = Vec::from_iter(rows.iter().copied().filter(|row| row.source == source));
        Random::new(1, Purpose::Traffic, index).shuffle(&mut own);
        own.into_iter().take(count)
    };
    (0..).zip(SOURCES).flat_map(of_source).collect()
}

/// Of the sizes of `errors`.
fn median(errors: &[f64]) -> f64 {
    weighted_median(errors.iter().map(|&error| (error, 1.0)).collect())
}

fn weighted_median(mut errors: Vec<(f64, f64)>) -> f64 {
    errors.sort_by(|a, b| a.0.abs().total_cmp(&b.0.abs()));
    let half = errors.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let reaching = |mark: f64| {
        let mut below = 0.0;
        let found = errors.iter().find(|(_, weight)| {
            below += weight;
            below >= mark
        });
        found.map_or(f64::NAN, |(error, _)| error.abs())
    };
    // An even count has two middle values.
    (reaching(half - 1e-9) + reaching(half + 1e-9)) / 2.0
}
