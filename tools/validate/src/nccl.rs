//! A ring allreduce against nccl-tests on H100 servers, and within an H200 one. The largest sizes are left out for speed.

use std::ops::RangeInclusive;
use std::path::Path;

use packetloom::collectives::Operation;
use packetloom::units::Bytes;

use crate::simulate::{finishes, scenario};
use crate::{Result, Table};

/// A published run, a range of its sizes in MiB, and the tolerance there.
const RUNS: [(&str, RangeInclusive<u64>, f64); 4] = [
    ("h100_ib_b_2n_ring", 1..=128, 0.25),
    ("h100_ib_b_2n_ring", 256..=1024, 0.05),
    ("h100_ib_b_8n_tuned", 1024..=1024, 0.15),
    ("h200_8gpu_nvls_off", 8192..=8192, 0.05),
];

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let points = std::fs::read_to_string(folder.join("reference/nccl/points.csv"))?;
    for (name, sizes, tolerance) in RUNS {
        table.case(name, |table| {
            for line in points.lines() {
                let cells: Vec<_> = line.split(',').collect();
                let [run, _, _, ranks, size, _, measured, ..] = cells[..] else { continue };
                if run == name && sizes.contains(&(size.parse::<u64>()? >> 20)) {
                    let size = Bytes::new(size.parse()?);
                    let found = bus_bandwidth(ranks.parse()?, size)?;
                    table.near(
                        &format!("busbw at {size}, GB/s"),
                        measured.parse()?,
                        found,
                        tolerance,
                    );
                }
            }
            Ok(())
        });
    }
    Ok(())
}

fn bus_bandwidth(ranks: u32, size: Bytes) -> Result<f64> {
    let settings =
        [format!("job.gpus={ranks}"), format!("job.size={size}"), "job.algorithm=ring".into()];
    let seconds = finishes(&scenario("h100-infiniband.toml", &settings)?, 1)?[0];
    Ok(size.get() as f64 / seconds / 1e9 * Operation::Allreduce.bus_factor(ranks))
}
