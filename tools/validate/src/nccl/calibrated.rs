//! What a calibration predicts of the sizes and the runs that it has not seen.

use std::fs;
use std::path::Path;

use packetloom::Document;
use packetloom::command::{self, CalibrateOptions};

use super::median;
use super::published::{self, Run, one_thread};
use crate::{Result, Table};

/// A log with fewer sizes leaves too few to fit and to check.
const LEAST_SIZES: usize = 12;
/// Larger runs are predicted from smaller ones instead.
const MOST_RANKS: u32 = 128;
/// Of those, only one size in so many is simulated, from the largest down, as each takes seconds.
const SIZES_APART: usize = 4;

/// A cluster, the start of its runs' names, and the most nodes of those that it is calibrated on.
const CLUSTERS: [(&str, &str, u32); 3] =
    [("h100", "h100_ib_b_", 2), ("alps", "gh200_alps_", 4), ("polaris", "a100_polaris_", 2)];

pub fn check_other_sizes(folder: &Path, table: &mut Table) -> Result {
    let (runs, mut all) = (published::read(folder)?, Vec::new());
    for run in runs.iter().filter(|run| run.rows.len() >= LEAST_SIZES && run.ranks <= MOST_RANKS) {
        table.case(&run.name, |table| {
            let errors = on_every_second_size(run)?;
            table.show("median error of the other sizes, %", median(errors.clone()));
            all.extend(errors);
            Ok(())
        });
    }
    table.case("all logs", |table| {
        table.between(
            &format!("median error of {} other sizes, %", all.len()),
            0.0..=10.0,
            median(all),
        );
        Ok(())
    });
    Ok(())
}

/// The errors of the sizes that are left out.
pub fn on_every_second_size(run: &Run) -> Result<Vec<f64>> {
    let [seen, unseen] =
        [0, 1].map(|first| Vec::from_iter(run.rows.iter().copied().skip(first).step_by(2)));
    run.errors(&calibrate(run.scenario()?, &[run.log(&seen)])?, &unseen)
}

pub fn check_larger_runs(folder: &Path, table: &mut Table) -> Result {
    let runs = published::read(folder)?;
    for (cluster, start, most) in CLUSTERS {
        table.case(cluster, |table| {
            let own =
                runs.iter().filter(|run| run.name.starts_with(start) && run.name.ends_with('n'));
            let (small, large): (Vec<_>, Vec<_>) = own.partition(|run| run.nodes <= most);
            let logs = Vec::from_iter(small.iter().map(|run| run.log(&run.rows)));
            let fitted =
                calibrate(small.first().ok_or("it has no runs")?.scenario_for(most)?, &logs)?;
            let mut all = Vec::new();
            for run in large {
                let mut document = fitted.clone();
                document.set(&format!("topology.servers={}", run.nodes))?;
                let step = if run.ranks > MOST_RANKS { SIZES_APART } else { 1 };
                let rows = Vec::from_iter(run.rows.iter().copied().rev().step_by(step));
                let errors = run.errors(&document, &rows)?;
                table.show(&format!("{}, median error, %", run.name), median(errors.clone()));
                all.extend(errors);
            }
            table.between(
                &format!("median error of {} sizes, %", all.len()),
                0.0..=20.0,
                median(all),
            );
            Ok(())
        });
    }
    Ok(())
}

fn calibrate(scenario: Document, logs: &[String]) -> Result<Document> {
    let (folder, mut options) = (tempfile::tempdir()?, CalibrateOptions::default());
    for (number, log) in logs.iter().enumerate() {
        options.logs.push(folder.path().join(format!("{number}.log")));
        fs::write(&options.logs[number], log)?;
    }
    let fitted = command::calibrate(scenario, options, &one_thread())?;
    Ok(Document::parse("the fitted scenario", &fitted.scenario)?)
}
