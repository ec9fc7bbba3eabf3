//! One run on two MPI processes, against the same on one.

use crate::contestant::Measurement;
use crate::table::{print_head, print_row};
use crate::{Result, inputs::Bench, large, rounds};

/// Each process has one thread. Memory is that of the larger process.
pub fn measure(bench: &Bench) -> Result<()> {
    print_head(&["Run", "Processes", "Seconds", "MiB", "× one's speed", "× one's memory"]);
    let sizes = [("allreduce_8192", 8, bench.arguments.rounds), ("allreduce_131072", 128, 1)];
    for (name, jobs, rounds) in sizes.into_iter().filter(|(name, ..)| bench.wants(name)) {
        let on = |count: u32| -> Result<_> {
            let flags = "--threads 1 --set job.size=8MiB";
            let run = large::with_jobs(bench, &count.to_string(), jobs, flags)?;
            Ok(run.under(&format!("{} -np {count}", bench.arguments.mpirun)))
        };
        let contestants = [on(1)?, on(2)?];
        let all = rounds::run(bench, &contestants, rounds)?;
        for (contestant, own) in contestants.iter().zip(&all) {
            let figures = [
                own.median(|run| Some(run.seconds)),
                own.median(|run| run.mebibytes),
                own.ratio(&all[0], Measurement::hops_per_s),
                own.ratio(&all[0], |run| run.mebibytes),
            ];
            print_row(&[name, &contestant.name], &figures);
        }
    }
    Ok(())
}
