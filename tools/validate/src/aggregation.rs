//! In-network allreduce against its closed forms.

use std::path::Path;

use packetloom::Document;
use packetloom::aggregation::Usage;
use packetloom::fabric::Outcome;

use crate::simulate::complete;
use crate::{Result, Table};

const SIZE: u64 = 64 << 20;

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let run = |settings: &[&str]| -> Result<Outcome> {
        let mut document = Document::open(folder.join("scenarios/aggregation.toml"))?;
        settings.iter().try_for_each(|setting| document.set(setting))?;
        complete(&document, 1)
    };
    let time = |outcome: &Outcome| outcome.jobs[0].finish.unwrap_or_default().as_us_f64();
    table.case("aggregation.toml", |table| {
        let (tree, ring) = (run(&[])?, run(&["job.a.algorithm=ring"])?);
        let exact = tree.links.iter().filter(|link| link.payload.get() == SIZE).count();
        table.equal("links that carry the buffer", 2 * (32 + 4), exact);
        table.between("ring over in-network", 1.8..=2.0, time(&ring) / time(&tree));
        Ok(())
    });
    table.case("a pool of 16 slots", |table| {
        let pool = ["aggregation.style=switchml", "aggregation.slots_per_job=16"];
        let [round_trip, all] = ["job.a.size=4KiB", "job.a.size=8MiB"]
            .map(|size| run(&[pool[0], pool[1], "signal_delay=100ns", size]));
        table.near("µs", time(&round_trip?) * 2048.0 / 16.0, time(&all?), 0.1);
        Ok(())
    });
    table.case("two jobs, one tree", |table| {
        let two = ["aggregation.trees=1", "job.a.count=2", "job.a.gpus=16", "job.a.size=1MiB"];
        let jobs = Usage::of(&run(&two)?).jobs;
        let fallbacks: Vec<usize> = jobs.values().map(|job| job.fallbacks.len()).collect();
        table.equal("fallbacks", "[0, 1]", format!("{fallbacks:?}"));
        Ok(())
    });
    Ok(())
}
