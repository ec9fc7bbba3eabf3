//! Four rings of different periods on one uplink: the replay at each fidelity against a run.

use std::path::Path;

use packetloom::command::{self, Environment, ReplayOptions, RunOptions};

use crate::simulate::mean;
use crate::{Result, Table};

pub fn check(folder: &Path, table: &mut Table) -> Result {
    let (case, env) = (folder.join("cases/use-out-of-step"), Environment::default());
    table.case("out-of-step", |table| {
        let mut options = RunOptions::default();
        options.explain = true;
        let jobs = command::run(command::open(case.join("scenario.toml"))?, options, &env)?.jobs;
        let slowdown = mean(&Vec::from_iter(jobs.iter().filter_map(|job| job.slowdown)));
        for fidelity in ["flow", "sampled", "hybrid", "packet"] {
            let mut options = ReplayOptions::default();
            options.fidelity = Some(fidelity.into());
            let replay = command::replay(command::open(case.join("replay.toml"))?, options, &env)?;
            table.near(
                &format!("slowdown at {fidelity}"),
                slowdown,
                replay.mean_network_slowdown,
                0.1,
            );
        }
        Ok(())
    });
    Ok(())
}
