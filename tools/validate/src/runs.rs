//! Public traces run to completion, and placement costs what the oversubscription says it must.

use std::path::Path;

use packetloom::Document;
use packetloom::fabric::Outcome;

use crate::samples::{MATRICES, SCHEDULES};
use crate::simulate::complete;
use crate::{Result, Table};

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let matrices = MATRICES.map(|(file, [.., bytes])| (file, bytes));
    for (file, bytes) in
        matrices.into_iter().chain(SCHEDULES.map(|(file, counts)| (file, counts[2])))
    {
        table.case(file, |table| {
            let mut document = Document::default();
            document.set_trace(&folder.join("data").join(file).to_string_lossy())?;
            table.equal(
                "bytes delivered",
                bytes,
                complete(&document, 1)?.totals.payload_bytes_delivered,
            );
            Ok(())
        });
    }
    table.case("placement.toml", |table| {
        let makespan = |policy: &str| -> Result<f64> {
            let mut document = Document::open(folder.join("scenarios/placement.toml"))?;
            document.set(&format!("placement.policy={policy}"))?;
            Ok(last_finish(&complete(&document, 1)?))
        };
        let packed = makespan("first-fit")?;
        table.between("first-fit µs", 0.0..=760.0, packed);
        table.between("random over first-fit", 3.0..=f64::INFINITY, makespan("random")? / packed);
        Ok(())
    });
    Ok(())
}

fn last_finish(outcome: &Outcome) -> f64 {
    outcome.jobs.iter().filter_map(|job| job.finish).max().unwrap_or_default().as_us_f64()
}
