//! Collectives against the nccl-tests results that the owners of real clusters published.

mod calibrated;
mod cases;
mod defaults;
mod published;

use std::ops::RangeInclusive;
use std::path::Path;

use crate::{Result, Table};
pub use calibrated::{check_larger_runs, check_other_sizes};
pub use defaults::check_defaults;

/// A run that is known to be a ring, a range of its sizes in MiB, and the tolerance there.
const RINGS: [(&str, RangeInclusive<u64>, f64); 4] = [
    ("h100_ib_b_2n_ring", 1..=128, 0.25),
    ("h100_ib_b_2n_ring", 256..=1024, 0.05),
    ("h100_ib_b_8n_tuned", 1024..=1024, 0.15),
    ("h200_8gpu_nvls_off", 8192..=8192, 0.05),
];

/// The cases, the known rings and one calibration.
pub fn check_sample(folder: &Path, table: &mut Table) -> Result {
    let runs = published::read(folder)?;
    cases::check(folder, table);
    for (name, sizes, tolerance) in RINGS {
        table.case(name, |table| {
            let run = published::named(&runs, name)?;
            let mut document = run.scenario()?;
            document.set("job.algorithm=ring")?;
            for &(size, measured) in
                run.rows.iter().filter(|it| sizes.contains(&(it.0.get() >> 20)))
            {
                let found = run.simulate(&document, size)?;
                let [measured, found] = [measured, found].map(|time| run.bus_bandwidth(size, time));
                table.near(&format!("busbw at {size}, GB/s"), measured, found, tolerance);
            }
            Ok(())
        });
    }
    table.case("a100_polaris_all_gather_2n", |table| {
        let errors = calibrated::on_every_second_size(published::named(
            &runs,
            "a100_polaris_all_gather_2n",
        )?)?;
        table.between("calibrated, median error of the other sizes, %", 0.0..=10.0, median(errors));
        Ok(())
    });
    Ok(())
}

/// Of errors without their sign, in percent.
fn median(mut errors: Vec<f64>) -> f64 {
    errors.iter_mut().for_each(|error| *error = 100.0 * error.abs());
    errors.sort_by(f64::total_cmp);
    let middle = |at: usize| errors.get(at / 2).copied().unwrap_or(f64::NAN);
    middle(errors.len().saturating_sub(1)).midpoint(middle(errors.len()))
}
